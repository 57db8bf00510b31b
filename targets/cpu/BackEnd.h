// What the CPU back end gives code generation.
#pragma once

#include "CodeGen/CodeGen.h"

namespace tensorc::cpu {

/// The runtime with the thread pool, and the CPU features that it must check.
codegen::HostRuntime hostRuntime(const Target &T);

/// The program that `tensorc run` loads artifacts in, as bitcode.
StringRef runnerBitcode();

} // namespace tensorc::cpu
