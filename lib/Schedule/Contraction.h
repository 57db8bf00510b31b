// Matmul and convolution, recognised from a nest's indices.
#pragma once

#include "Schedule/Nest.h"

namespace tensorc::loop {

/// One sum of products, and whatever follows from it. The result's innermost
/// axis gives the columns.
struct Contraction {
  static std::optional<Contraction> match(Nest N, Op Product = Op::Mul);

  Nest N;
  Scalar Sum;
  Scalar Broadcast; ///< The factor that is the same across the columns.
  Scalar Streamed;  ///< The one that is not.
  sym::Symbol Column;
  std::vector<sym::Symbol> Rows;    ///< The axes that Streamed ignores.
  std::vector<sym::Symbol> Batches; ///< The rest.
};

} // namespace tensorc::loop
