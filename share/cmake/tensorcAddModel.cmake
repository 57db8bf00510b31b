# tensorc_add_model(NAME MODEL [STATIC|SHARED] [TARGET target] [CPU cpu]
#                   [CONFIG file] [PARAMS file] [WEIGHTS file] [MODULE_NAME name]
#                   [OPTIONS flag...] [DEPENDS file-or-target...])
#
# Makes NAME a library to link with, which brings its header.
function(tensorc_add_model name model)
  cmake_parse_arguments(PARSE_ARGV 2 arg "STATIC;SHARED"
    "TARGET;CPU;CONFIG;PARAMS;WEIGHTS;MODULE_NAME" "OPTIONS;DEPENDS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    list(GET arg_UNPARSED_ARGUMENTS 0 word)
    message(FATAL_ERROR "tensorc_add_model: unknown argument '${word}'; flags go after OPTIONS")
  endif()
  list(REMOVE_ITEM arg_KEYWORDS_MISSING_VALUES OPTIONS DEPENDS)
  if(arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "tensorc_add_model: ${arg_KEYWORDS_MISSING_VALUES} needs a value")
  endif()
  if(arg_STATIC AND arg_SHARED)
    message(FATAL_ERROR "tensorc_add_model: give STATIC or SHARED, not both")
  endif()

  set(kind STATIC)
  if(arg_SHARED OR (BUILD_SHARED_LIBS AND NOT arg_STATIC))
    set(kind SHARED)
  endif()
  string(TOLOWER ${kind} stage)
  if(NOT DEFINED arg_MODULE_NAME)
    string(MAKE_C_IDENTIFIER "${name}" arg_MODULE_NAME)
  endif()
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.tensorc")
  set(file_name "${CMAKE_${kind}_LIBRARY_PREFIX}${name}${CMAKE_${kind}_LIBRARY_SUFFIX}")
  set(library "${folder}/${file_name}")
  set(header "${folder}/${arg_MODULE_NAME}.h")
  set(depfile "${folder}/${name}.d")
  set(toolchain "${folder}/toolchain.toml")
  _tensorc_write_toolchain("${toolchain}")

  add_library(${name} ${kind} IMPORTED GLOBAL)
  set_target_properties(${name} PROPERTIES
    IMPORTED_LOCATION "${library}" INTERFACE_INCLUDE_DIRECTORIES "${folder}")

  cmake_path(ABSOLUTE_PATH model NORMALIZE)
  set(inputs "${model}" "${toolchain}")
  set(outputs "${library}" "${header}")
  set(flags --emit ${stage} --module-name "${arg_MODULE_NAME}" --header "${header}"
    --config "${toolchain}")
  foreach(keyword CONFIG PARAMS TARGET CPU)
    if(DEFINED arg_${keyword})
      if(keyword MATCHES "^(CONFIG|PARAMS)$" OR arg_${keyword} MATCHES "\\.toml$")
        cmake_path(ABSOLUTE_PATH arg_${keyword} NORMALIZE)
        list(APPEND inputs "${arg_${keyword}}")
      endif()
      string(TOLOWER ${keyword} flag)
      list(APPEND flags --${flag} "${arg_${keyword}}")
    endif()
  endforeach()
  if(DEFINED arg_WEIGHTS)
    cmake_path(ABSOLUTE_PATH arg_WEIGHTS BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}" NORMALIZE)
    cmake_path(GET arg_WEIGHTS PARENT_PATH weights_folder)
    file(MAKE_DIRECTORY "${weights_folder}")
    list(APPEND flags --weights "${arg_WEIGHTS}")
    list(APPEND outputs "${arg_WEIGHTS}")
  endif()

  if(kind STREQUAL "SHARED" AND WIN32)
    set(implib "${folder}/${CMAKE_IMPORT_LIBRARY_PREFIX}${name}${CMAKE_IMPORT_LIBRARY_SUFFIX}")
    list(APPEND flags --implib "${implib}")
    list(APPEND outputs "${implib}")
    set_target_properties(${name} PROPERTIES IMPORTED_IMPLIB "${implib}")
  elseif(kind STREQUAL "SHARED")
    if(APPLE)
      string(PREPEND file_name "@rpath/")
    endif()
    list(APPEND flags "--soname=${file_name}")
    set_target_properties(${name} PROPERTIES IMPORTED_SONAME "${file_name}")
  elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    target_link_libraries(${name} INTERFACE -lm -lpthread -ldl)
  elseif(NOT WIN32)
    target_link_libraries(${name} INTERFACE -lm)
  endif()

  add_custom_command(OUTPUT ${outputs}
    COMMAND tensorc::tensorc compile "${model}" -o "${library}" ${flags} ${arg_OPTIONS} -MF "${depfile}"
    COMMAND "${CMAKE_COMMAND}" "-DDEPFILE=${depfile}" -DOWNER=${name}_tensorc
            -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/tensorcDepfile.cmake"
    DEPENDS tensorc::tensorc ${inputs} ${arg_DEPENDS}
    DEPFILE "${depfile}"
    COMMENT "Compiling model ${name}" VERBATIM)
  # One target owns the command, so that it runs once however many link the model.
  add_custom_target(${name}_tensorc ALL DEPENDS ${outputs})
  add_dependencies(${name} ${name}_tensorc)
endfunction()
