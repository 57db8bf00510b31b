// The parts of `tensorc run`.
#pragma once

#include "Options.h"

#include "CodeGen/Description.h"
#include "TensorIO/TensorFiles.h"

namespace tensorc::driver {

struct RunJob {
  Target Machine;
  Site At;
  std::string Library;
  std::string WeightsFile;
  codegen::Description About;
  std::vector<Array> Inputs;
  sym::Substitution Dimensions;
  int Threads = 0;
  int Repeat = 0;
  bool Profile = false;
  bool VerifyWeights = false;
  std::string Python; ///< The file that registers packed functions, if any.
  std::string Runner; ///< Built for each run if it is empty.
};

struct RunResult {
  std::vector<Array> Outputs;
  std::vector<int64_t> CallNanoseconds;
  std::vector<int64_t> KernelNanoseconds; ///< Over all the timed calls.
};

/// Sets the inputs and the dimensions of \p Job, whose About is known.
Error gatherInputs(RunJob &Job, const RunOptions &O,
                   const ShapeOverrides &Shapes);

/// Runs the artifact in a process of its own.
Expected<RunResult> runInChild(const RunJob &Job, ScratchFolder &Scratch,
                               Watch *Watcher = nullptr);

/// An error for each output that is not within the tolerances of its
/// counterpart in \p Expected, which may be missing.
Error compareOutputs(ArrayRef<Array> Outputs,
                     ArrayRef<std::optional<Array>> Expected,
                     const RunOptions &O);

void printReport(const RunJob &Job, const RunResult &Result,
                 const RunOptions &O);
llvm::json::Object jsonReport(const RunJob &Job, const RunResult &Result,
                              const RunOptions &O);

} // namespace tensorc::driver
