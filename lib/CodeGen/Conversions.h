// Casts to and from the storage types, as integer and f32 arithmetic, so that
// they vectorise and need no helper library.
#pragma once

#include "Scalar/Scalar.h"

namespace tensorc::codegen {

/// With \p HasHalfConversions, casts between f16 and f32 stay as they are.
Scalar expandCast(DType To, Scalar Value, bool HasHalfConversions);

} // namespace tensorc::codegen
