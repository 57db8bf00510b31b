// Conversions between element types.
#include "Ops/Elementwise.h"
#include "Scalar/Arithmetic.h"

namespace tensorc::ops {

Scalar saturate(const Scalar &X, DType Type) {
  if (isFloat(Type) && bitsOf(Type) != 8)
    return X;
  double Largest = largestOf(Type);
  double Lowest = isSigned(Type) ? -Largest - 1 : 0;
  return clamp(cast(X->Type == DType::F64 ? DType::F64 : DType::F32, X),
               isFloat(Type) ? -Largest : Lowest, Largest);
}

/// The exponent of \p X as an f32, rounded by its fraction.
static Scalar toPowerOfTwo(const Scalar &X, StringRef Mode, bool Saturates) {
  Scalar Bits = bitcast(DType::U32, apply(Op::Abs, cast(DType::F32, X)));
  Scalar Carry = constant(DType::U32, Mode == "up" ? 0x7fffff : 0);
  if (Mode == "nearest")
    Carry = select(less(Bits, 0x800000), constant(DType::U32, 0x3fffff),
                   constant(DType::U32, 0x400000));
  Scalar Exponent = apply(Op::Shr, {Bits + Carry, constant(DType::U32, 23)});
  Exponent =
      select(less(Bits, 0x7f800000), minimum(Exponent, Saturates ? 254 : 255),
             constant(DType::U32, 255));
  return bitcast(DType::F8E8M0, cast(DType::U8, Exponent));
}

static Error castTo(Definition &D, DType Type) {
  bool Saturates = D.flag("saturate", true);
  StringRef Mode = D.choice("round_mode", {"up", "down", "nearest"});
  Value X = D.input(0);
  return D.yield(Type, X->shape(), [&](Indices I) {
    Scalar Element = D.raw(X, I);
    if (Type == X->element())
      return Element;
    if (Type == DType::F8E8M0)
      return toPowerOfTwo(Element, Mode, Saturates);
    // ONNX has the 4- and 2-bit integers wrap, even from floats.
    if (isInteger(Type) && isPacked(Type))
      return cast(DType::I64, Element);
    return isFloat(Type) && Saturates ? saturate(Element, Type) : Element;
  });
}

static Error castOperator(Definition &D) { return castTo(D, D.type("to")); }

static Error castLike(Definition &D) {
  return castTo(D, D.input(1)->element());
}

static Error bitCast(Definition &D) {
  Value X = D.input(0);
  DType Type = D.type("to");
  if (bitsOf(Type) != bitsOf(X->element()))
    return D.fail(
        text("{0} and {1} differ in size", nameOf(X->element()), nameOf(Type)));
  auto AsNumber = [](DType T) { return T == DType::Bool ? DType::U8 : T; };
  return D.yield(Type, X->shape(), [&](Indices I) {
    return bitcast(AsNumber(Type), cast(AsNumber(X->element()), D.raw(X, I)));
  });
}

ArrayRef<Operator> castOperators() {
  static constexpr Operator Table[] = {
      {"BitCast", 1, 1, bitCast},
      {"Cast", 1, 1, castOperator},
      {"CastLike", 2, 2, castLike},
  };
  return Table;
}

} // namespace tensorc::ops
