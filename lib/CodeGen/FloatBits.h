// Shorthands for expressions that take an f32 apart.
#pragma once

#include "Scalar/Scalar.h"

namespace tensorc::codegen {

inline Scalar real(double Value) { return constant(DType::F32, Value); }
inline Scalar bits(const Scalar &X) { return bitcast(DType::U32, X); }
inline Scalar fromBits(const Scalar &X) { return bitcast(DType::F32, X); }
inline Scalar bitwise(Op Kind, const Scalar &X, double With) {
  return apply(Kind, {X, constant(X->Type, With)});
}
inline Scalar abs(const Scalar &X) { return apply(Op::Abs, X); }

/// \p Magnitude, which is not negative, with the sign of \p Sign.
inline Scalar withSign(const Scalar &Magnitude, const Scalar &Sign) {
  return fromBits(
      apply(Op::Or, {bits(Magnitude), bitwise(Op::And, bits(Sign), 0x1p31)}));
}

} // namespace tensorc::codegen
