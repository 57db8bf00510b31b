cmake_minimum_required(VERSION 3.25)
project(tensorc VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

option(TENSORC_TESTS "Build the tests" OFF)
option(TENSORC_WERROR "Treat warnings as errors" OFF)
option(TENSORC_SANITIZE "Build with ASan, UBSan and assertions, and build the fuzzers" OFF)
include(CMakeDependentOption)
cmake_dependent_option(TENSORC_STATIC "Link a program that needs no other file" ON "NOT TENSORC_SANITIZE" OFF)

# LLVM rejects a version without its minor number.
find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/llvm)
find_package(LLD REQUIRED CONFIG HINTS ${LLVM_DIR}/../lld)
find_package(CLI11 REQUIRED CONFIG)
find_path(TOMLPLUSPLUS_INCLUDE_DIR toml++/toml.h REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
find_path(STB_INCLUDE_DIR stb/stb_image_resize.h REQUIRED)
include(lib/Linking.cmake)

# What every part of tensorc is compiled with.
add_library(tensorcOptions INTERFACE)
target_include_directories(tensorcOptions INTERFACE lib targets)
target_include_directories(tensorcOptions SYSTEM INTERFACE
  ${LLVM_INCLUDE_DIRS} ${PROTOZERO_INCLUDE_DIR} ${TOMLPLUSPLUS_INCLUDE_DIR} ${STB_INCLUDE_DIR})
# Folded constants must not depend on whether the host has FMA. The stable_sort
# of libstdc++ 12 calls a function that the library itself deprecates.
target_compile_options(tensorcOptions INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers -Wno-deprecated-declarations
  -ffp-contract=off
  $<$<BOOL:${TENSORC_WERROR}>:-Werror>)
target_link_libraries(tensorcOptions INTERFACE tensorcLlvm)
if(TENSORC_SANITIZE)
  target_compile_options(tensorcOptions INTERFACE -O1 -gline-tables-only -UNDEBUG
    -D_GLIBCXX_ASSERTIONS -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=vptr
    -fno-sanitize-recover=all -fno-sanitize-coverage=stack-depth)
  target_link_options(tensorcOptions INTERFACE -fsanitize=address,undefined)
  target_sources(tensorcOptions INTERFACE
    $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:${PROJECT_SOURCE_DIR}/test/fuzz/Sanitizers.cpp>)
endif()

# The headers of LLVM and the standard library that most files use are parsed once.
file(CONFIGURE OUTPUT Precompiled.cpp CONTENT "")
add_library(tensorcPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(tensorcPrecompiled PRIVATE tensorcOptions)
set_target_properties(tensorcPrecompiled PROPERTIES UNITY_BUILD OFF)
target_precompile_headers(tensorcPrecompiled PRIVATE
  <llvm/ADT/DenseSet.h> <llvm/ADT/STLExtras.h> <llvm/ADT/Sequence.h> <llvm/ADT/SmallVectorExtras.h>
  <llvm/ADT/StringExtras.h> <llvm/ADT/StringSet.h> <llvm/Support/Error.h> <llvm/Support/FileSystem.h>
  <llvm/Support/FormatVariadic.h> <llvm/Support/JSON.h> <llvm/Support/MemoryBuffer.h>
  <llvm/Support/Path.h> <chrono> <cmath> <functional> <map> <mutex> <numeric> <set> <variant>)
# With timestamps in it, the precompiled header would be stale when ccache gave it back.
target_compile_options(tensorcPrecompiled PRIVATE
  "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")

# With CMAKE_UNITY_BUILD, a whole target is one file, so that whether two private names clash
# does not depend on where a batch ends.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# tensorc_library(NAME SOURCES file... DEPENDS name...)
function(tensorc_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEPENDS")
  list(TRANSFORM arg_DEPENDS PREPEND tensorc)
  add_library(tensorc${name} STATIC ${arg_SOURCES})
  target_link_libraries(tensorc${name} PUBLIC tensorcOptions ${arg_DEPENDS})
  target_precompile_headers(tensorc${name} REUSE_FROM tensorcPrecompiled)
  # A library's folder is that of its first source.
  list(GET arg_SOURCES 0 folder)
  cmake_path(ABSOLUTE_PATH folder)
  cmake_path(GET folder PARENT_PATH folder)
  tensorc_layer(tensorc${name} ${folder} ${arg_DEPENDS})
endfunction()

include(lib/Layers.cmake)
include(lib/Runtime/Embed.cmake)
add_subdirectory(lib)
add_subdirectory(targets)
tensorc_check_layers()
add_subdirectory(driver)
add_subdirectory(share)
if(TENSORC_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
