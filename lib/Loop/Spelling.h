// The keywords that the loop IR's printer and parser share.
#pragma once

#include "Support/LLVM.h"

namespace tensorc::loop {

/// Indexed by Role.
inline constexpr StringRef RoleNames[] = {
    "in", "out", "shared", "input", "output", "constant", "temp"};
/// Indexed by LoopKind.
inline constexpr StringRef LoopNames[] = {"for", "unrolled", "parallel",
                                          "block", "thread"};

} // namespace tensorc::loop
