// Finds where a rounding error that is harmless in a trained layer would
// change the answer, as when a mask's sum is compared with zero.
#pragma once

#include "Graph/Graph.h"

namespace tensorc::graph {

/// The values that reach a comparison, a rounding, a clip, a divisor or the
/// like with no layer of weights and no normalisation in between.
DenseSet<const Tensor *> findSensitiveValues(const Graph &G);

/// Whether f32 \p Weights look designed and not trained: they have one sign, as
/// a blur's do, or are all round numbers. Sums with them are often exact.
bool looksDesigned(const ConstantRef &Weights);

} // namespace tensorc::graph
