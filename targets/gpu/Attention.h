// Attention as one expression, whose scores are never stored.
#pragma once

#include "Product/Attention.h"
#include "gpu/Schedules.h"

namespace tensorc::gpu {

/// Attention whose weights read a softmax's peak and divisor, in any way.
struct Attention : AttentionProducts {
  /// Nothing unless \p Value, over \p Axes, is such attention and its tiles
  /// fit the device.
  static std::optional<Attention>
  match(const Scalar &Value, ArrayRef<sym::Symbol> Axes, const Context &Ctx);

  Scalar Total; ///< The softmax's divisor.
  /// The dot product, as it stands in the terms of Peak and of Weighted.
  Scalar DotInPeak;
  Scalar DotInWeight;

  std::vector<sym::Symbol> Batches;
  std::vector<sym::Symbol> Rows; ///< The axes that keys and values ignore.
  sym::Symbol Channel;           ///< Of the values.

  /// What the two products take their factors as.
  DType ScoreElement = DType::F32;
  DType WeightElement = DType::F32;
  /// The queries of a block, and the keys that it takes at a time.
  int64_t TileQueries = 0;
  int64_t TileKeys = 0;

  /// The channels of the keys and of the values, padded to whole instructions.
  [[nodiscard]] int64_t keyWidth() const {
    return sym::alignTo(Depth.extent(), 16).offset();
  }
  [[nodiscard]] int64_t valueWidth() const {
    return sym::alignTo(Channel.extent(), 16).offset();
  }
};

} // namespace tensorc::gpu
