// What a compilation is asked to do. Nearly every field is one flag.
#pragma once

#include "Compile/BackEnd.h"
#include "Compile/Pixels.h"
#include "Frontend/Frontend.h"
#include "Pass/PassRunner.h"

namespace tensorc {

struct CompileOptions {
  /// The back ends and libraries to choose from.
  const BuiltIns *Available = nullptr;
  std::string Input;
  std::string Params;
  std::string Output;
  std::optional<Stage> Emit;
  TargetName Machine;
  bool DropsDevice = false; ///< --device cpu, which overrides a stage's GPU.
  DeviceFlags Device;
  ShapeOverrides Shapes;
  Cut Part;
  Preprocessing Pixels;
  std::vector<std::string> State;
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
  std::optional<bool> DebugInfo;
  std::optional<Precision> AllowedPrecision;
  std::vector<std::string> KeptPrecise;
  std::string Depfile; ///< Empty for none.
  bool PhonyDependencies = false;
  bool DryRun = false;
  bool Verbose = false;
  bool SaveTemps = false;
  std::string TempsName; ///< What the saved files' names start with.
  PassOptions Passes;
};

} // namespace tensorc
