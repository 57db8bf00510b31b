// The ways in which a tensor of indices, a node's second input, addresses its
// first. Gathering reads there, and scattering writes.
#pragma once

#include "Ops/Definition.h"

namespace tensorc::ops {

/// Each index replaces its own position along one axis.
struct ElementLookup {
  static Expected<ElementLookup> read(Definition &D);
  /// For position \p At of the indices.
  std::vector<Scalar> place(Definition &D, Indices At) const;

  size_t Axis;
};

/// The last axis of the indices holds the leading coordinates of a slice.
struct SliceLookup {
  static Expected<SliceLookup> read(Definition &D, int64_t BatchAxes);
  /// For position \p At of Slices.
  std::vector<Scalar> place(Definition &D, Indices At) const;

  size_t BatchAxes;
  size_t Depth;
  Shape Slices; ///< Of all of them together.
};

} // namespace tensorc::ops
