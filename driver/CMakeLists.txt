add_executable(tensorc
  CommandLine.cpp Compare.cpp Compile.cpp Input.cpp Inspect.cpp Launch.cpp
  Main.cpp Opt.cpp Plan.cpp Programs.cpp Report.cpp Run.cpp Runner.cpp Targets.cpp)
target_link_libraries(tensorc PRIVATE
  tensorcCpu tensorcLink tensorcMxnet tensorcTensorIO tensorcTransforms
  CLI11::CLI11)
