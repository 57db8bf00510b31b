// The programs that tensorc links for a target: the runner, and --emit=exe.
#pragma once

#include "Link/Link.h"
#include "Run/Launch.h"

namespace tensorc::run {

/// The text of `Runner.mjs`, of `runner.py`, or of the loader that it uses,
/// `tensorc.py`.
StringRef scriptSource(StringRef Name);

/// Writes the runner for \p At in \p Scratch, and returns its path.
Expected<std::string> buildRunner(Target Machine, const Site &At,
                                  ScratchFolder &Scratch);

/// The objects that, linked with a model's, make a program that times it.
Expected<std::vector<std::string>>
timerObjects(const Target &Machine, const codegen::Description &About,
             ScratchFolder &Scratch);

/// The objects that let tvm_ffi.load_module call a shared library for Linux.
Expected<std::vector<std::string>>
tvmFfiObjects(const Target &Machine, const codegen::Description &About,
              ScratchFolder &Scratch);

} // namespace tensorc::run
