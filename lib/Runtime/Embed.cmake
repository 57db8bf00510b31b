# Building the runtime as bitcode, and embedding files in tensorc.

if(CMAKE_SCRIPT_MODE_FILE)
  file(READ ${INPUT} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  file(WRITE ${OUTPUT}
    "#include <string_view>\n"
    "namespace tensorc::embedded {\n"
    "static const char Bytes[] = \"${bytes}\";\n"
    "extern const std::string_view ${NAME}(Bytes, sizeof Bytes - 1);\n"
    "}\n")
  return()
endif()

find_program(TENSORC_CLANG clang REQUIRED NO_DEFAULT_PATH PATHS ${LLVM_TOOLS_BINARY_DIR})
find_program(TENSORC_LLVM_LINK llvm-link REQUIRED NO_DEFAULT_PATH PATHS ${LLVM_TOOLS_BINARY_DIR})

# Defines tensorc::embedded::NAME in TARGET as the contents of FILE.
function(tensorc_embed target name file)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  add_custom_command(OUTPUT ${source}
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} -DINPUT=${file} -DOUTPUT=${source}
            -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${file} ${CMAKE_CURRENT_FUNCTION_LIST_FILE} VERBATIM)
  target_sources(${target} PRIVATE ${source})
endfunction()

# The same, for C files compiled to one module of bitcode. They see no system
# header, and use only the baseline instruction set.
function(tensorc_embed_bitcode target name)
  set(modules)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source STEM stem)
    set(module ${CMAKE_CURRENT_BINARY_DIR}/${name}-${stem}.bc)
    add_custom_command(OUTPUT ${module}
      COMMAND ${TENSORC_CLANG} --target=x86_64-unknown-linux-gnu -std=c11 -Os
              -ffreestanding -nostdlibinc -fPIC -fno-ident -fno-stack-protector
              -fno-unroll-loops -fno-vectorize -Wall -Wextra
              -Wno-missing-field-initializers -Werror
              -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -I${PROJECT_SOURCE_DIR}/lib
              -MD -MF ${module}.d -emit-llvm -c ${source} -o ${module}
      DEPENDS ${source} DEPFILE ${module}.d VERBATIM)
    list(APPEND modules ${module})
  endforeach()
  set(linked ${CMAKE_CURRENT_BINARY_DIR}/${name}.bc)
  add_custom_command(OUTPUT ${linked}
    COMMAND ${TENSORC_LLVM_LINK} ${modules} -o ${linked}
    DEPENDS ${modules} VERBATIM)
  tensorc_embed(${target} ${name} ${linked})
endfunction()
