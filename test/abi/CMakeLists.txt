# Each promise of docs/c-api.md, tested by a C program that links the models.

set(libraries)
function(abi_model name source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "FLAGS;WRITES")
  set(library ${CMAKE_CURRENT_BINARY_DIR}/lib${name}.so)
  add_custom_command(OUTPUT ${library} ${name}.h ${arg_WRITES}
    COMMAND tensorc ${CMAKE_CURRENT_SOURCE_DIR}/models/${source}.graph -o ${library} ${arg_FLAGS}
    DEPENDS tensorc models/${source}.graph VERBATIM)
  set(libraries ${libraries} ${library} PARENT_SCOPE)
endfunction()

abi_model(dense dense)
abi_model(cache cache)
abi_model(range range)
abi_model(types types)
abi_model(lookup lookup)
# No CPU made since 2016 has this one's XOP and TBM.
abi_model(alien dense FLAGS --cpu bdver2)
abi_model(parted dense FLAGS --weights parted.weights WRITES parted.weights)
abi_model(other lookup FLAGS --weights other.weights WRITES other.weights)
add_custom_target(abi-models DEPENDS ${libraries})

foreach(source Arena.c Buffers.c Errors.c Header.c HeaderInCxx.cpp Invoke.c Run.c Threads.c Weights.c)
  cmake_path(GET source STEM name)
  add_executable(abi-${name} ${source} Check.c)
  add_dependencies(abi-${name} abi-models)
  set_target_properties(abi-${name} PROPERTIES
    C_STANDARD 99 C_EXTENSIONS OFF RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_definitions(abi-${name} PRIVATE _GNU_SOURCE)
  target_compile_options(abi-${name} PRIVATE -Wall -Wextra -pedantic -Werror)
  target_include_directories(abi-${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(abi-${name} PRIVATE ${libraries} pthread)
  add_test(NAME abi-${name} COMMAND abi-${name})
  # An artifact never prints.
  set_tests_properties(abi-${name} PROPERTIES FAIL_REGULAR_EXPRESSION "." TIMEOUT 120)
endforeach()
