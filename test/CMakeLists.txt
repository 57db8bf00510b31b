find_package(GTest REQUIRED)
find_program(TENSORC_LIT lit REQUIRED HINTS ${LLVM_TOOLS_BINARY_DIR})
find_program(TENSORC_PYTHON python3 REQUIRED
  DOC "A Python with the packages of utils/requirements-checks.txt")

add_executable(unit-tests
  unit/InterpreterTest.cpp unit/PassTest.cpp unit/PlanMemoryTest.cpp unit/SymTest.cpp)
target_link_libraries(unit-tests PRIVATE tensorcPass GTest::gtest_main)
target_precompile_headers(unit-tests REUSE_FROM tensorcPrecompiled)
add_test(NAME unit COMMAND unit-tests --gtest_brief=1)

add_subdirectory(abi)

# Every build compiles the fuzzer's source, so that it cannot rot.
add_library(readers OBJECT fuzz/Readers.cpp)
target_link_libraries(readers PUBLIC tensorcBuiltIns)
target_precompile_headers(readers REUSE_FROM tensorcPrecompiled)
set_target_properties(readers PROPERTIES UNITY_BUILD OFF)
if(TENSORC_SANITIZE)
  add_executable(fuzz-readers)
  target_link_libraries(fuzz-readers PRIVATE readers)
  target_link_options(fuzz-readers PRIVATE -fsanitize=fuzzer)
endif()

add_test(NAME lit COMMAND ${TENSORC_LIT} --verbose --succinct --no-progress-bar
  --param tensorc=$<TARGET_FILE:tensorc> --param llvm=${LLVM_TOOLS_BINARY_DIR}
  --param output=${CMAKE_CURRENT_BINARY_DIR}/lit ${CMAKE_CURRENT_SOURCE_DIR}/lit)

add_test(NAME e2e COMMAND ${TENSORC_PYTHON} -m pytest --quiet -rfEs --numprocesses=auto --dist=worksteal
  -p no:cacheprovider -o tmp_path_retention_policy=failed ${CMAKE_CURRENT_SOURCE_DIR}/e2e)
# The workers already use every core, so the threads of NumPy's OpenBLAS would only spin.
set_tests_properties(e2e PROPERTIES TIMEOUT 9000
  ENVIRONMENT "TENSORC=$<TARGET_FILE:tensorc>;PYTHONDONTWRITEBYTECODE=1;OPENBLAS_NUM_THREADS=1")
