# Builds the digit classifier:
#
#   cmake -B build [--toolchain aarch64-linux-gnu.cmake]
#   cmake --build build
#
# Add -DCMAKE_PREFIX_PATH=PREFIX unless tensorc is on the PATH.
cmake_minimum_required(VERSION 3.21)
project(classify C)

# tensorc runs on the build machine, so it is not in a toolchain's sysroot.
find_package(tensorc REQUIRED NO_CMAKE_FIND_ROOT_PATH)

tensorc_add_model(digits ../digits/digits.onnx)

add_executable(classify ../digits/classify.c)
target_link_libraries(classify PRIVATE digits)
