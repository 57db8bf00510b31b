// Turning a model's inputs and outputs into state. Tensor/State.h says what
// that is.
#pragma once

#include "Graph/Graph.h"

namespace tensorc::graph {

/// Adds \p Pairs to the state of \p G, and moves their ports to the end. A pair
/// that it already has is passed over.
Error keepAsState(Graph &G, ArrayRef<StatePair> Pairs);

/// A size that only the state has starts at zero. That suits a length, but not
/// a batch or a width to which an exporter has given a name of its own. These
/// are the ones that \p G requires to be a number, or one of the caller's
/// dimensions.
struct TiedSize {
  sym::Symbol Size;
  sym::Expr Value;
};
std::vector<TiedSize> findTiedSizes(const Graph &G);
/// An error if such a size would stay zero for ever.
Error refuseUnknownSizes(const Graph &G);

/// A merged decoder computes its keys for the encoder's output in one branch,
/// and the other gives an empty constant in their place. This makes such a
/// placeholder leave its state as it is.
Error keepOverPlaceholders(Graph &G);

/// The pairs that the values of `--state` ask for. In `past.*=present.*`, each
/// star stands for the same text on both sides.
Expected<std::vector<StatePair>> matchState(ArrayRef<std::string> Patterns,
                                            const Signature &Ports);

} // namespace tensorc::graph
