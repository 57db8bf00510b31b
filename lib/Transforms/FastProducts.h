// What Winograd's and Strassen's algorithms share. Each trades multiplications
// for larger weights and for passes over the data.
#pragma once

#include "Target/Settings.h"

namespace tensorc::graph {

/// They also spread a NaN across a tile.
inline bool allowsFastProducts(const Settings &Options) {
  return Options.unrolls() && !Options.StrictMath &&
         Options.Machine.Device.empty();
}

/// The cycles in which each of \p Rows is multiplied with all the f32 weights.
inline double productCycles(double Rows, double Weights, const Target &T) {
  constexpr double MemoryBytesPerCycle = 5;
  return Weights * sizeof(float) *
         std::max(Rows / static_cast<double>(T.VectorBytes * T.FmaPerCycle),
                  1 / MemoryBytesPerCycle);
}

/// The same for \p Count products, whose factors and results are transformed.
inline double fastProductCycles(double Count, double Rows, double Depth,
                                double Columns, const Target &T,
                                double TransformBytesPerCycle) {
  return productCycles(Rows, Count * Depth * Columns, T) +
         (Count * Rows * (Depth + Columns) * sizeof(float) /
          TransformBytesPerCycle);
}

} // namespace tensorc::graph
