// The steps that all attention operators share.
#pragma once

#include "Ops/Definition.h"

namespace tensorc::ops {

/// The axes of queries, keys and values, once their heads are split.
enum : uint8_t { BatchAxis, HeadAxis, PositionAxis, ChannelAxis };
/// The scores have the same first two axes, and then these.
enum : uint8_t { QueryAxis = 2, KeyAxis };

/// \p Count heads of \p Size channels, which lie side by side in the last of
/// the three axes of \p X, from channel \p First on.
Value takeHeads(Definition &D, const Value &X, const Expr &Count,
                const Expr &Size, const Expr &First = 0);
/// The same for heads that fill that axis.
Expected<Value> splitHeads(Definition &D, const Value &X, int64_t Count);
/// Undoes splitHeads.
Value joinHeads(Definition &D, const Value &X);

/// \p New appended to the KV cache \p Past, if there is one.
Expected<Value> appendToCache(Definition &D, const Value &Past,
                              const Value &New);

/// Half the number of channels that the table \p Cosines rotates.
Expected<int64_t> countAngles(Definition &D, const Value &Cosines);
/// Rotates \p X, whose heads are split, by the tables' rows at \p Positions.
Expected<Value> rotateHeads(Definition &D, const Value &X, const Value &Cosines,
                            const Value &Sines, const Value &Positions,
                            int64_t Channels, int64_t Interleaved);

/// The queries, keys and values of a node, with their heads split.
struct Heads {
  /// Requires that the three shapes fit each other, and sets Sharing.
  Error match(Definition &D);
  /// Sets Scale from the node's attribute, where zero means the default.
  void readScale(Definition &D);
  [[nodiscard]] Scalar defaultScale() const;
  [[nodiscard]] Expr keyHead(const Expr &QueryHead) const {
    return sym::floorDiv(QueryHead, Sharing);
  }

  /// The scaled product of each query with each key.
  Value scores(Definition &D) const;
  /// For each query, the sum of the values under its row of \p Weights.
  Value weigh(Definition &D, const Value &Weights) const;

  Value Queries;
  Value Keys;
  Value Values;
  Expr Sharing = 1; ///< How many query heads have one head of keys.
  Scalar Scale;
};

/// \p Score squeezed to within \p Cap of zero, if that is positive.
inline Scalar softCapped(const Scalar &Score, double Cap) {
  return Cap > 0 ? apply(Op::Tanh, Score / Cap) * Cap : Score;
}

} // namespace tensorc::ops
