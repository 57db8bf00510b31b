// Finding ocml.bc, the bitcode of ROCm's mathematical functions.
#pragma once

#include "gpu/BackEnd.h"

namespace tensorc::rocm {

/// \p Need is a function that the model calls, for the error.
Expected<std::string> findMathLibrary(const gpu::DeviceFlags &Flags,
                                      StringRef Need);
/// Lists the places in order, and marks the one that wins.
void printSearch(const gpu::DeviceFlags &Flags, raw_ostream &OS);

} // namespace tensorc::rocm
