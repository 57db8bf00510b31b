// Following small tensors element by element, which dissolves shape arithmetic.
#pragma once

#include "Graph/Builder.h"

namespace tensorc::graph {

/// A size that mentions the one before it twice doubles with each node. A long
/// one is computed at run time instead, under a name of its own.
bool isTooLong(const Scalar &Size);

/// The element at \p At, if it is known at compile time.
Scalar knownElement(const Tensor &T, Indices At);

using Elements = std::optional<std::vector<Scalar>>;
/// Tensor::Elements for the result of \p N.
Elements trackCompute(const Node &N);
Elements trackUpdate(const Node &N);

} // namespace tensorc::graph
