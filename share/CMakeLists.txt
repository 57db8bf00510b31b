# What is installed and packaged. The layout under the prefix is fixed, because
# the CMake package and the make rules find the program relative to themselves.

# The build folder has the same layout, so it can serve as a prefix too.
set(package share/cmake/tensorc)
foreach(part AddModel Config Depfile Toolchain)
  configure_file(cmake/tensorc${part}.cmake
    ${PROJECT_BINARY_DIR}/${package}/tensorc${part}.cmake COPYONLY)
endforeach()
include(CMakePackageConfigHelpers)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/${package}/tensorcConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
configure_file(make/tensorc.mk ${PROJECT_BINARY_DIR}/include/tensorc.mk COPYONLY)
# The types of the C API, for kernels that are compiled before any model is.
configure_file(../lib/Runtime/Abi.h ${PROJECT_BINARY_DIR}/include/tensorc.h COPYONLY)

set(manual ${CMAKE_CURRENT_BINARY_DIR}/tensorc.1)
add_custom_command(OUTPUT ${manual}
  COMMAND tensorc --print-manual > ${manual} DEPENDS tensorc VERBATIM)
add_custom_target(manual ALL DEPENDS ${manual})

if(NOT TENSORC_STATIC)
  set_target_properties(tensorc PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
    # Otherwise CMake pads the path with a colon, which stands for the current folder.
    BUILD_WITH_INSTALL_RPATH ON)
endif()
# pip puts the three parts of a wheel in the same places under an environment's prefix.
if(SKBUILD)
  set(programs ${SKBUILD_SCRIPTS_DIR})
  set(modules ${SKBUILD_PLATLIB_DIR})
  set(prefix ${SKBUILD_DATA_DIR})
else()
  set(programs bin)
  set(modules lib/python3/dist-packages)
  set(prefix .)
endif()
install(TARGETS tensorc DESTINATION ${programs})
install(FILES python/tensorc.py DESTINATION ${modules})
install(DIRECTORY ${PROJECT_BINARY_DIR}/${package}/ DESTINATION ${prefix}/${package})
# make looks for included files in /usr/include and /usr/local/include.
install(FILES make/tensorc.mk DESTINATION ${prefix}/include)
install(FILES ../lib/Runtime/Abi.h DESTINATION ${prefix}/include RENAME tensorc.h)
install(FILES ${manual} DESTINATION ${prefix}/share/man/man1)
install(FILES completion/tensorc.bash DESTINATION ${prefix}/share/bash-completion/completions
  RENAME tensorc)
install(FILES completion/tensorc.zsh DESTINATION ${prefix}/share/zsh/vendor-completions RENAME _tensorc)
install(DIRECTORY examples DESTINATION ${prefix}/share/tensorc PATTERN build EXCLUDE)
# The presets are built in. These copies are for starting a description from.
install(DIRECTORY targets DESTINATION ${prefix}/share/tensorc)
install(DIRECTORY ../docs DESTINATION ${prefix}/share/doc/tensorc)
install(FILES ../LICENSE ../README.md DESTINATION ${prefix}/share/doc/tensorc)
# The terms of the libraries that are inside a static program, as Debian has them.
if(TENSORC_STATIC)
  foreach(library libc6-dev libcli11-dev libexif-dev libflatbuffers-dev libjpeg62-turbo-dev
          libminizip-dev libpng-dev libprotozero-dev libstb-dev libstdc++-12-dev libtomlplusplus-dev libzstd-dev
          llvm-${LLVM_VERSION_MAJOR}-dev zlib1g-dev)
    install(FILES /usr/share/doc/${library}/copyright OPTIONAL
      DESTINATION ${prefix}/share/doc/tensorc/licenses RENAME ${library})
  endforeach()
endif()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_FILE_NAME tensorc-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Compiler of trained models into self-contained libraries")
set(CPACK_PACKAGE_DESCRIPTION "tensorc compiles an ONNX or TFLite model or an MXNet checkpoint into a library
that needs nothing but the C library, with no other compiler or linker.")
set(CPACK_PACKAGE_CONTACT "The tensorc maintainers")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
if(NOT TENSORC_STATIC)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # dpkg-shlibdeps does not always find this one.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS libllvm${LLVM_VERSION_MAJOR})
endif()
set(CPACK_DEBIAN_PACKAGE_SUGGESTS python3-numpy)
include(CPack)
