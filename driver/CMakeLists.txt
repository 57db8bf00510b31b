add_executable(tensorc
  Cli11.cpp CommandLine.cpp Compare.cpp Compile.cpp Completion.cpp Config.cpp Crash.cpp Inspect.cpp Labels.cpp
  Main.cpp Manual.cpp Opt.cpp OtherTools.cpp Rates.cpp Report.cpp ResponseFiles.cpp Run.cpp Targets.cpp Tune.cpp)
target_link_libraries(tensorc PRIVATE tensorcBuiltIns tensorcTune CLI11::CLI11)
set_source_files_properties(Crash.cpp PROPERTIES
  COMPILE_DEFINITIONS TENSORC_VERSION="${PROJECT_VERSION}")
target_precompile_headers(tensorc REUSE_FROM tensorcPrecompiled)
# In a unity file, clang-tidy would follow every call from main into CLI11 in search of exceptions.
set_source_files_properties(Main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
