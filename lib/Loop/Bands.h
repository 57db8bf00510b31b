// Chains of computes that run a band of rows at a time, so that what they pass
// to each other stays in cache. This is how attention never stores its scores.
#pragma once

#include "Graph/Graph.h"

namespace tensorc::loop {

/// An axis of a compute that the band's position runs along. One step along it
/// covers Divisor steps of the chain's result.
struct BandAxis {
  unsigned Axis;
  int64_t Divisor = 1;
  bool operator==(const BandAxis &) const = default;
};

struct Link {
  const graph::Node *Compute;
  /// A band has one place along each of these, but Rows along the last.
  SmallVector<BandAxis, 4> Axes;
};

struct Chain {
  /// In the order in which they run. Only the last one's result is used
  /// elsewhere, and its band is one piece of memory.
  std::vector<Link> Links;
  int64_t Rows;

  /// The type of one band of \p L's result.
  [[nodiscard]] TensorType bandOf(const Link &L) const;
};

using ChainsByNode = DenseMap<const graph::Node *, std::shared_ptr<Chain>>;

/// The chains that a cost model expects to gain from bands.
ChainsByNode findChains(const graph::Region &R,
                        const DenseMap<const graph::Tensor *, unsigned> &Uses,
                        const Target &T);

} // namespace tensorc::loop
