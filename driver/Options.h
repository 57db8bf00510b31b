// What the command line asks for.
#pragma once

#include "Config.h"
#include "Launch.h"

#include "Frontend/Frontend.h"
#include "Support/Pass.h"
#include "gpu/BackEnd.h"

namespace tensorc::driver {

struct CompileOptions {
  std::string Input;
  std::string Params;
  std::string Output;
  std::optional<Stage> Emit;
  TargetName Machine;
  gpu::DeviceFlags Device;
  ShapeOverrides Shapes;
  std::string ModuleName;
  std::string Header;
  bool NoHeader = false;
  std::string Soname;
  std::string ImportLibrary;
  std::string Weights;
  std::string Kernels;
  std::string Offload;
  bool DumpOffloads = false;
  bool PrintStats = false;
  std::string TuningRecords;
  std::optional<char> OptLevel;
  std::optional<bool> StrictMath;
  std::optional<bool> FlushSubnormals;
  /// Whether the command line itself, not a config file, says how to compile.
  bool HasCodeFlags = false;
  std::string Depfile; ///< Empty for none.
  bool PhonyDependencies = false;
  bool DryRun = false;
  bool Verbose = false;
  bool SaveTemps = false;
  std::string TempsName; ///< What the saved files' names start with.
  PassOptions Passes;
};

struct RunOptions {
  std::vector<std::string> Inputs;
  std::string Outputs;
  std::string FillMode;
  std::vector<std::string> Expect;
  double RelativeTolerance = 1e-3;
  double AbsoluteTolerance = 1e-5;
  int Threads = 0;
  std::optional<int> Repeat;
  bool PrintTime = false;
  bool PrintTop = false;
  bool Profile = false;
  bool VerifyWeights = false;
  std::string Python;
  Site At;
};

struct TuneOptions {
  unsigned Trials = 1000;
  unsigned TimeLimit = 0; ///< In seconds, or zero for none.
  unsigned Timeout = 0;   ///< For one run of a candidate.
  std::vector<std::string> Remotes;
};

enum class Command : uint8_t {
  None,
  Compile,
  Run,
  Opt,
  Inspect,
  Operators,
  Targets,
  Tune
};

struct Options {
  Command Job = Command::None; ///< None after --help or --version.
  CompileOptions Compile;
  RunOptions Run;
  TuneOptions Tune;
  std::vector<std::string> PassNames;
  bool Json = false;
  bool Dot = false;
  std::vector<FlagDefault> Defaults; ///< Those that came from --config.
};

Expected<Options> parseCommandLine(ArrayRef<const char *> Given);

Error compile(const CompileOptions &O);
Error run(const Options &O);
Error tuneKernels(const Options &O);
Error opt(const Options &O);
Error inspect(const Options &O);
Error listTargets();

} // namespace tensorc::driver
