// What a compilation will do, decided before any of it is done.
#pragma once

#include "Input.h"

namespace tensorc::driver {

struct Plan {
  /// The stages that are reached, in order. The last is the output's.
  std::vector<Stage> Stages;
  /// What the input remembers, with the flags on top.
  Settings Build;
  Target Machine;
  const gpu::BackEnd *Device = nullptr;
  std::string ModuleName;
  std::string Header; ///< Empty for none.
  std::string Soname;
  std::string ImportLibrary; ///< Empty for none.

  static Expected<Plan> make(const Input &In, const CompileOptions &O);

  /// One line on how \p Next is reached.
  [[nodiscard]] std::string describe(Stage Next, const CompileOptions &O) const;
};

/// Applies the flags that choose a target and a level of optimisation.
Settings withFlags(Settings Remembered, const CompileOptions &O);
/// Checks the names in \p Passes.
Error checkPassNames(const PassOptions &Passes);
/// An error for \p Name, which is no pass's.
Error unknownPass(StringRef Name);
/// Where --save-temps keeps \p S.
std::string temporaryPath(StringRef Output, Stage S);

/// Takes \p In as far as plain loops, and writes nothing.
Expected<loop::Module> lowerInput(Input &In, CompileOptions O);
/// Compiles an input that is already open.
Error compile(Input &In, const CompileOptions &O);

} // namespace tensorc::driver
