tensorc_library(Dnnl DEPENDS Offload Ops SOURCES Encode.cpp Library.cpp Steps.cpp)

foreach(platform linux-x86_64 linux-aarch64 linux-riscv64)
  tensorc_bitcode(files dnnl ${platform} Runtime/Build.c Runtime/Regions.c)
endforeach()
tensorc_embed(tensorcDnnl DnnlFiles ${files})
