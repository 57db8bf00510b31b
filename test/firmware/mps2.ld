/* Arm's MPS2 boards and the MPS3's AN547, as qemu has them. */
SECTIONS {
  .text 0 : { KEEP(*(.vectors)) *(.text*) *(.rodata*) }
  .ARM.exidx : { *(.ARM.exidx*) }
  .data 0x21000000 : { *(.data*) *(.bss*) }
}
