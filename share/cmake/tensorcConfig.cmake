# What find_package(tensorc) gives: the program tensorc::tensorc, and
# tensorc_add_model(). See build-systems.md in tensorc's manual.

if(CMAKE_VERSION VERSION_LESS 3.21)
  set(tensorc_FOUND FALSE)
  set(tensorc_NOT_FOUND_MESSAGE "tensorc needs CMake 3.21 or later")
  return()
endif()
cmake_policy(VERSION 3.21...3.25)

get_filename_component(tensorc_EXECUTABLE "${CMAKE_CURRENT_LIST_DIR}/../../../bin/tensorc" ABSOLUTE)
if(NOT TARGET tensorc::tensorc)
  add_executable(tensorc::tensorc IMPORTED GLOBAL)
  set_target_properties(tensorc::tensorc PROPERTIES IMPORTED_LOCATION "${tensorc_EXECUTABLE}")
endif()

include("${CMAKE_CURRENT_LIST_DIR}/tensorcToolchain.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/tensorcAddModel.cmake")
