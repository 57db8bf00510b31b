// What the CPU back end gives code generation.
#pragma once

#include "CodeGen/CodeGen.h"

namespace tensorc::cpu {

/// The runtime with the thread pool, and the CPU features that it must check.
codegen::HostRuntime hostRuntime(const Target &T);

/// Those of \p T's features that a kernel may use and that a CPU may lack.
std::vector<CpuFeature> featuresToCheck(const Target &T);

/// The bitcode of `runner` or `timer`, from Runtime/Programs. Empty if \p On
/// has no operating system.
StringRef programBitcode(StringRef Name, const Platform &On);
/// The runner for WebAssembly.
StringRef runnerScript();
/// The text of `runner.py`, or of the loader that it uses, `tensorc.py`.
StringRef pythonSource(StringRef Name);

} // namespace tensorc::cpu
