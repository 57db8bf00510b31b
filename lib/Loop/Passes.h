// The loop IR passes that do not depend on the target.
#pragma once

#include "Loop/Loop.h"

namespace tensorc::loop {

/// Keeps one of each set of kernels that are the same.
Error mergeKernels(Module &M);

/// Removes the kernels, constants and temporaries that nothing uses, and puts
/// the constants in the order of their first use.
void removeUnused(Module &M);

/// Places each temporary, so that those alive at once do not overlap.
Error planMemory(Module &M);
constexpr int64_t ArenaAlignment = 64;

/// The size of a block that is to hold each of \p Sizes in turn.
sym::Expr largestOf(ArrayRef<sym::Expr> Sizes);

} // namespace tensorc::loop
