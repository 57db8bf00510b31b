// Running an artifact on arrays, and comparing what it returns.
#pragma once

#include "CodeGen/Description.h"
#include "Frontend/Frontend.h"
#include "Run/Launch.h"
#include "TensorIO/TensorFiles.h"

namespace tensorc::run {

struct InputOptions {
  std::vector<std::string> Files{}; ///< As --inputs takes them.
  std::string FillMode{};           ///< For the inputs that no file has.
  /// A file for each further call of the same session, from --then.
  std::vector<std::string> LaterCalls{};
  /// Inputs that stand for state. If no file has one, it is as after a reset.
  std::vector<std::string> State{};
  /// Whether a size that nothing gives is the compiler's guess, or an error.
  bool GuessesSizes = false;
};

struct Tolerances {
  double Relative = 1e-3;
  double Absolute = 1e-5;
};

/// All that one run of an artifact needs.
struct RunJob {
  Target Machine;
  Site At;
  std::string Library; ///< The path of the shared library.
  std::string WeightsFile;
  codegen::Description About;
  /// The inputs of the calls that build up the state before the last one.
  std::vector<std::vector<Array>> EarlierCalls;
  std::vector<Array> Inputs;
  sym::Substitution Dimensions; ///< Of the last call.
  int Threads = 0;
  int Repeat = 0; ///< Timed calls, after one that is not.
  bool Profile = false;
  bool VerifyWeights = false;
  std::string Python; ///< The file that registers packed functions, if any.
  std::string Runner; ///< The runner's path. If empty, each run builds one.
};

struct RunResult {
  std::vector<Array> Outputs;
  std::vector<int64_t> CallNanoseconds;
  std::vector<int64_t> KernelNanoseconds; ///< Over all the timed calls.
};

/// Reads the files \p Arguments, and assigns each array to one of \p Ports, by
/// name or in order. \p Role is "input" or "output".
Expected<std::vector<std::optional<Array>>>
assignArrays(ArrayRef<std::string> Arguments, ArrayRef<Port> Ports,
             StringRef Role);
/// Sets the inputs and the dimensions of \p Job, whose About is known.
Error gatherInputs(RunJob &Job, const InputOptions &O,
                   const ShapeOverrides &Shapes);

/// Runs the artifact in a process of its own.
Expected<RunResult> runInChild(const RunJob &Job, ScratchFolder &Scratch,
                               Watchdog *Limit = nullptr);

/// An error for each output that is not within the tolerances of its
/// counterpart in \p Expected, which may be missing.
Error compareOutputs(ArrayRef<Array> Outputs,
                     ArrayRef<std::optional<Array>> Expected,
                     Tolerances Within);

/// The L2 norm of the difference, over that of \p Wanted. It is infinite if the
/// shapes differ, or if only one of the two has a NaN or an infinity somewhere.
double relativeError(const Array &Got, const Array &Wanted);

} // namespace tensorc::run
