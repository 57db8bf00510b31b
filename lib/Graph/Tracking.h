// Constant propagation for the elements of small tensors. An element may be a
// symbolic size, so the chains of Shape, Gather and Concat that exporters write
// become plain shapes as the graph is built.
#pragma once

#include "Graph/Builder.h"

namespace tensorc::graph {

/// Whether the expression \p Size is too long to keep symbolic, and should be
/// computed at run time under a fresh symbol. Without such a limit, a size that
/// mentions the one before it twice would double in length with each node.
bool isTooLongToTrack(const Scalar &Size);

/// The element at \p At, if it is known at compile time.
Scalar knownElement(const Tensor &T, Indices At);

/// The two sizes that \p N requires to be equal, if it is a check of that.
std::optional<std::pair<sym::Expr, sym::Expr>>
sizesRequiredEqual(const Node &N);

using Elements = std::optional<std::vector<Scalar>>;
/// Tensor::Elements for the result of \p N.
Elements trackCompute(const Node &N);
Elements trackUpdate(const Node &N);

} // namespace tensorc::graph
