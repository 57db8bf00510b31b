# Builds program.c with one shared model and one static one.
cmake_minimum_required(VERSION 3.21)
project(program C)

find_package(tensorc 0.1 REQUIRED NO_CMAKE_FIND_ROOT_PATH)

get_target_property(compiler tensorc::tensorc LOCATION)
cmake_path(GET compiler PARENT_PATH bin)
configure_file(kernels.toml kernels.toml COPYONLY)
add_custom_command(OUTPUT kernels.o DEPENDS kernels.c VERBATIM
  COMMAND ${CMAKE_C_COMPILER} -fPIC -I${bin}/../include -c ${PROJECT_SOURCE_DIR}/kernels.c)
add_custom_target(kernels DEPENDS kernels.o)

tensorc_add_model(digits digits.onnx SHARED
  TARGET x86_64-linux-gnu CPU x86-64 WEIGHTS digits.weights OPTIONS -Os)
tensorc_add_model(custom custom.onnx STATIC MODULE_NAME model CONFIG config.toml
  OPTIONS --kernels ${PROJECT_BINARY_DIR}/kernels.toml DEPENDS kernels)

add_executable(program program.c)
target_link_libraries(program PRIVATE digits custom)
