// How much larger than the model's weights an artifact's may be.
#pragma once

#include "Target/Settings.h"

namespace tensorc {

/// The share by which f32 weights may grow for speed. With the padding of
/// panels and the code, that keeps a library under twice its model. Flash and
/// downloads are too scarce for any growth.
inline double allowedWeightGrowth(const Settings &Options) {
  const Platform *On = findPlatform(Options.Machine.Triple);
  return Options.OptLevel == 's' || (On && !On->hasSystem()) ? 0 : 0.85;
}

} // namespace tensorc
