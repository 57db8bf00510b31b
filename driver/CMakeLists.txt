add_executable(tensorc
  CommandLine.cpp Compare.cpp Compile.cpp Input.cpp Inspect.cpp Main.cpp Opt.cpp
  Plan.cpp Report.cpp Run.cpp Runner.cpp)
target_link_libraries(tensorc PRIVATE
  tensorcCpu tensorcLink tensorcMxnet tensorcTensorIO tensorcTransforms
  CLI11::CLI11)
