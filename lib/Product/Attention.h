// The one analysis of attention. It finds the two products and the scores
// between them. Each back end adds what its schedule needs of the softmax and
// the axes.
#pragma once

#include "Scalar/Scalar.h"

namespace tensorc {

/// A sum of values under weights that come from scores and their maximum. Each
/// score comes from the dot product of a query and a key. All sums are in f32.
struct AttentionProducts {
  /// Nothing unless \p Value is such a sum, with an epilogue that holds no
  /// other reduction.
  static std::optional<AttentionProducts> match(const Scalar &Value);

  Scalar Weighted; ///< The sum of Weight times Values.
  Scalar Weight;
  Scalar Values;
  Scalar Peak;  ///< The greatest score, as Weight holds it.
  Scalar Score; ///< Peak's term, at Key. It holds Dot.
  Scalar Dot;   ///< The sum of Queries times Keys.
  Scalar Queries;
  Scalar Keys;

  sym::Symbol Key; ///< What Weighted runs along.
  /// What Dot runs along. Its extent is fixed, and not zero.
  sym::Symbol Depth;

  /// Peak's term at \p Axis, which has the extent of Key.
  [[nodiscard]] Scalar scoreAt(const sym::Symbol &Axis) const;
};

} // namespace tensorc
