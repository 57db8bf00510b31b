// Attention as one nest: a sum of values, weighted by the softmax of scores
// that are products of queries and keys.
#pragma once

#include "Graph/Graph.h"
#include "Product/Attention.h"
#include "Schedule/Nest.h"

namespace tensorc::cpu {

struct Attention : AttentionProducts {
  /// Nothing unless \p N is attention in f32 whose innermost axis is the
  /// values' channel, and whose heads have a fixed and modest size.
  static std::optional<Attention> match(loop::Nest N);

  /// The channels of a key and of a value together are at most so many.
  static constexpr int64_t MostChannels = 768;

  loop::Nest N;

  sym::Symbol Channel; ///< Of the values and the result.
  /// These two have an extent of one if N lacks them.
  sym::Symbol Query;
  sym::Symbol Group; ///< The heads that share keys and values.
  std::vector<sym::Symbol> Batches;

  /// A condition without which a key is hidden, as in a causal mask or a
  /// window. Along Key and along Query it changes at most once.
  struct Bound {
    Scalar Holds;
    bool FavorsLaterKeys;
    bool FavorsLaterQueries;
  };
  std::vector<Bound> Bounds;

  /// What a row gives where the softmax would give NaN.
  enum class Fallback : uint8_t { None, ZeroIfAllHidden, ZeroIfNan };
  Fallback Otherwise;
};

/// The same for a compute that `fuse-attention` has made.
std::optional<Attention> matchAttention(const graph::Node &N);

} // namespace tensorc::cpu
