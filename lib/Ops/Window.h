// The geometry that convolution and pooling share.
#pragma once

#include "Ops/Definition.h"

namespace tensorc::ops {

/// A window that slides over the axes after the batch and the channels.
struct Window {
  Shape Input;
  Shape Kernel;
  Shape Strides;
  Shape Dilations;
  Shape Before; ///< Padding.
  Shape After;
  Shape Output;

  /// Reads the geometry from \p D's attributes and first input.
  static Expected<Window> read(Definition &D, const Shape &Kernel,
                               bool RoundUp);

  /// Where tap \p Tap of the window at \p Position lies in the padded input.
  [[nodiscard]] Shape padded(Indices Position, Indices Tap) const;
  /// \p Padded in the input's own coordinates.
  [[nodiscard]] Shape unpadded(Indices Padded) const;
  /// Whether those coordinates lie inside the input.
  [[nodiscard]] Scalar inside(Indices Unpadded) const;
};

} // namespace tensorc::ops
