# Writes FILE, a config for tensorc that names the machine which the project's
# compiler builds for. As the first --config, it yields to every other choice.
function(_tensorc_write_toolchain file)
  if(CMAKE_C_COMPILER_LOADED)
    set(language C)
  elseif(CMAKE_CXX_COMPILER_LOADED)
    set(language CXX)
  else()
    message(FATAL_ERROR "tensorc_add_model: the project must enable C or CXX")
  endif()

  string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
  separate_arguments(flags UNIX_COMMAND
    "${CMAKE_${language}_COMPILER_ARG1} ${CMAKE_${language}_FLAGS} ${CMAKE_${language}_FLAGS_${type}}")
  set(triple "${CMAKE_${language}_COMPILER_TARGET}")
  if(NOT triple)
    execute_process(COMMAND "${CMAKE_${language}_COMPILER}" ${flags} -dumpmachine
      OUTPUT_VARIABLE triple OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  endif()
  if(NOT triple MATCHES "^[A-Za-z0-9_.-]+$")
    message(FATAL_ERROR "tensorc_add_model: cannot tell which machine ${CMAKE_${language}_COMPILER} "
      "builds for; set CMAKE_${language}_COMPILER_TARGET in the toolchain file")
  endif()

  get_directory_property(options COMPILE_OPTIONS)
  list(APPEND flags ${options})
  if(triple MATCHES "eabi$" AND "-mfloat-abi=hard" IN_LIST flags)
    string(APPEND triple hf)
  endif()
  # Only on x86 does -march name a CPU.
  set(cpu_flag -mcpu)
  if(triple MATCHES "^x86_64")
    set(cpu_flag -march)
  endif()
  set(cpu "")
  foreach(flag IN LISTS flags)
    if(flag MATCHES "^${cpu_flag}=([A-Za-z0-9_-]+)")
      set(cpu "cpu = \"${CMAKE_MATCH_1}\"\n")
    endif()
  endforeach()
  file(CONFIGURE OUTPUT "${file}" CONTENT "format = 1\ntarget = \"${triple}\"\n${cpu}")
endfunction()
