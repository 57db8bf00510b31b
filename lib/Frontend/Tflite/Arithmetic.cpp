// The operators that combine tensors element by element, and complex numbers.
#include "Frontend/Tflite/Call.h"

#include <cmath>

namespace tensorc::tflite {

using Elements = ArrayRef<Scalar>;
using PairFn = function_ref<Scalar(const Scalar &, const Scalar &)>;

/// The operator \p Name of the real numbers.
static Error onReals(Call &C, StringRef Name,
                     Activation Then = Activation::None) {
  std::vector<Value> Operands;
  for (size_t I = 0; I < C.inputs().size(); ++I) {
    TC_TRY(Operands.emplace_back(), C.real(I));
  }
  return C.yieldReal(C.op(Name, Operands), Then);
}

static Error combineReals(Call &C, unsigned Classes, PairFn Fn) {
  TC_TRY(Value A, C.real(0));
  TC_TRY(Value B, C.real(1));
  TC_CHECK(C.requireAlike({A, B}, Classes));
  return C.yieldReal(
      C.map(A->element(), {A, B}, [&](Elements X) { return Fn(X[0], X[1]); }));
}

/// Yields \p Fn of the two inputs less their zero points.
static Error combineIntegers(Call &C, PairFn Fn) {
  return C.yield(
      C.map(C.resultType(), C.inputs().take_front(2), [&](Elements X) {
        return Fn(C.centered(0, X[0]), C.centered(1, X[1]));
      }));
}

/// \p A + \p B or \p A - \p B, each with \p Bits more bits, in steps of twice
/// the larger scale.
static Scalar alignedSum(const Call &C, Op Kind, const Scalar &A,
                         const Scalar &B, int Bits) {
  double Step = 2 * std::max(C.operand(0).scale(), C.operand(1).scale());
  auto Aligned = [&](size_t I, const Scalar &X) {
    return fixed::rescale(X * (1 << Bits),
                          Factor::of(C.operand(I).scale() / Step));
  };
  return apply(Kind, {Aligned(0, A), Aligned(1, B)});
}

template <Op Kind> static Error addOrSubtract(Call &C) {
  TC_TRY(Activation Then, C.activation(0));
  if (!C.isQuantized(2))
    return onReals(C, Kind == Op::Add ? "Add" : "Sub", Then);
  int Bits = bitsOf(C.resultType()) == 16 ? 15 : 20;
  double Step = 2 * std::max(C.operand(0).scale(), C.operand(1).scale());
  Factor By = Factor::of(Step / std::ldexp(C.result().scale(), Bits));
  return combineIntegers(C, [&](const Scalar &A, const Scalar &B) {
    return C.stored(fixed::rescale(alignedSum(C, Kind, A, B, Bits), By), Then);
  });
}

static Error squaredDifference(Call &C) {
  if (!C.isQuantized(2))
    return combineReals(C, ops::Numbers, [](const Scalar &A, const Scalar &B) {
      return (A - B) * (A - B);
    });
  int Bits = bitsOf(C.resultType()) == 16 ? 0 : 7;
  double Step = 2 * std::max(C.operand(0).scale(), C.operand(1).scale());
  Factor By =
      Factor::of(Step * Step / std::ldexp(C.result().scale(), 2 * Bits));
  return combineIntegers(C, [&](const Scalar &A, const Scalar &B) {
    Scalar Gap = alignedSum(C, Op::Sub, A, B, Bits);
    return C.stored(fixed::rescale(Gap * Gap, By));
  });
}

static Factor productFactor(const Call &C) {
  return Factor::of(C.operand(0).scale() * C.operand(1).scale() /
                    C.result().scale());
}

static Error multiplyComplex(Call &C);

static Error multiply(Call &C) {
  TC_TRY(Activation Then, C.activation(0));
  if (C.operand(0).isComplex() || C.operand(1).isComplex())
    return multiplyComplex(C);
  if (!C.isQuantized(2))
    return onReals(C, "Mul", Then);
  return combineIntegers(C, [&](const Scalar &A, const Scalar &B) {
    return C.stored(fixed::rescale(A * B, productFactor(C)), Then);
  });
}

static Error divide(Call &C) {
  TC_TRY(Activation Then, C.activation(0));
  if (!C.isQuantized(2))
    return onReals(C, "Div", Then);
  Factor By = Factor::of(C.operand(0).scale() /
                         (C.operand(1).scale() * C.result().scale()));
  return combineIntegers(C, [&](const Scalar &A, const Scalar &B) {
    Scalar Above = select(less(B, 0), -A, A);
    auto [Inverse, Shift] = fixed::reciprocal(apply(Op::Abs, B), 31);
    Scalar Room =
        fixed::leadingZeros(select(less(Above, 0), -1 - Above, Above)) - 1;
    Scalar Quotient = fixed::multiply(fixed::shiftLeft(Above, Room), Inverse);
    Shift = Shift + By.Shift - Room;
    return C.stored(
        select(less(Shift, -31), word(0),
               fixed::rescale(Quotient, word(By.Multiplier), Shift)),
        Then);
  });
}

static Error prelu(Call &C) {
  if (!C.isQuantized(2))
    return combineReals(C, ops::Floats,
                        [](const Scalar &X, const Scalar &Slope) {
                          return select(less(X, 0), X * Slope, X);
                        });
  Factor Above = Factor::of(C.operand(0).scale() / C.result().scale());
  return combineIntegers(C, [&](const Scalar &X, const Scalar &Slope) {
    return C.stored(select(less(X, 0),
                           fixed::rescale(X * Slope, productFactor(C)),
                           fixed::rescale(X, Above)));
  });
}

static Error addAll(Call &C) {
  if (llvm::is_contained(C.inputs(), nullptr))
    return C.fail("an input is missing");
  if (!C.isQuantized(C.inputs().size()) || bitsOf(C.input(0)->element()) > 8)
    return onReals(C, "Sum");
  // All the inputs are quantised as the first is. TFLite's sum starts from a
  // stored zero, and not from a real one.
  constexpr int Bits = 20;
  double Step = 2.0 * C.operand(0).scale();
  Factor By = Factor::of(Step / std::ldexp(C.result().scale(), Bits));
  return C.yield(C.map(C.resultType(), C.inputs(), [&](Elements X) {
    Scalar Sum = C.centered(0, word(0)) * (1 << (Bits - 1));
    for (const Scalar &Each : X)
      Sum = Sum + C.centered(0, Each) * (1 << (Bits - 1));
    return C.stored(fixed::rescale(Sum, By));
  }));
}

template <Op Kind, bool Swaps = false> static Error compare(Call &C) {
  TC_CHECK(C.requireAlike(C.inputs().take_front(2),
                          Kind == Op::Eq || Kind == Op::Ne ? ops::AnyType
                                                           : ops::Numbers));
  auto Comparable = [&](size_t I, const Scalar &X) {
    if (!C.operand(0).isQuantized())
      return X;
    if (bitsOf(X->Type) != 8)
      return cast(DType::F32, C.centered(I, X)) * C.operand(I).scale();
    return fixed::rescale(C.centered(I, X) * 256,
                          Factor::of(C.operand(I).scale()));
  };
  return C.yield(C.map(DType::Bool, C.inputs().take_front(2), [&](Elements X) {
    Scalar A = Comparable(0, X[0]);
    Scalar B = Comparable(1, X[1]);
    return Swaps ? apply(Kind, {B, A}) : apply(Kind, {A, B});
  }));
}

/// The operator \p Name of the elements as they are stored.
static Error onStored(Call &C, StringRef Name) {
  return C.yield(C.op(Name, C.inputs()));
}

static Error floorDivide(Call &C) {
  return combineReals(C, ops::Numbers, [](const Scalar &A, const Scalar &B) {
    return isFloat(A->Type) ? apply(Op::Floor, A / B)
                            : apply(Op::FloorDiv, {A, B});
  });
}

static Error floorModulo(Call &C) {
  return combineReals(C, ops::Numbers, [](const Scalar &A, const Scalar &B) {
    Scalar Rest = apply(Op::Rem, {A, B});
    return select(both(notEqual(Rest, 0), notEqual(less(Rest, 0), less(B, 0))),
                  Rest + B, Rest);
  });
}

static Error arcTangent(Call &C) {
  return combineReals(C, ops::Floats, [](const Scalar &Y, const Scalar &X) {
    // A reciprocal shows the sign of a zero.
    auto IsNegative = [](const Scalar &V) {
      return either(less(V, 0), less(1 / V, 0));
    };
    Scalar Angle =
        apply(Op::Atan, select(both(equal(Y, 0), equal(X, 0)), Y, Y / X));
    return select(IsNegative(X),
                  select(IsNegative(Y), Angle - M_PI, Angle + M_PI), Angle);
  });
}

static Error shiftBitsRight(Call &C) {
  return combineReals(
      C, ops::Integers, [](const Scalar &X, const Scalar &Count) {
        return apply(Op::Shr, {X, clamp(Count, 0, bitsOf(X->Type) - 1)});
      });
}

/// The first version also takes a condition for each row.
static Error selectRows(Call &C) {
  Value Condition = C.input(0);
  if (Condition->rank() == 1 && C.input(1)->rank() > 1) {
    Shape Dims(C.input(1)->rank(), 1);
    Dims[0] = Condition->shape()[0];
    TC_TRY(Condition, C.reshape(Condition, Dims));
  }
  return C.yield(C.op("Where", {Condition, C.input(1), C.input(2)}));
}

// A complex number is a u64, with its real part in the low half.

static Scalar partOf(const Scalar &Complex, int Half) {
  return bitcast(DType::F32, cast(DType::U32, fixed::shiftRight(
                                                  Complex, word(32L * Half))));
}

static Scalar complexOf(const Scalar &Real, const Scalar &Imaginary) {
  auto Bits = [](const Scalar &X) {
    return cast(DType::U64, bitcast(DType::U32, cast(DType::F32, X)));
  };
  return either(Bits(Real), fixed::shiftLeft(Bits(Imaginary), word(32)));
}

static Error multiplyComplex(Call &C) {
  if (!C.operand(0).isComplex() || !C.operand(1).isComplex())
    return C.fail("only one of its inputs is complex");
  return C.yield(C.map(DType::U64, C.inputs().take_front(2), [](Elements X) {
    auto Times = [&](int Left, int Right) {
      return partOf(X[0], Left) * partOf(X[1], Right);
    };
    return complexOf(Times(0, 0) - Times(1, 1), Times(0, 1) + Times(1, 0));
  }));
}

static Error fromComplex(Call &C, PairFn Fn) {
  if (!C.operand(0).isComplex())
    return C.fail("it takes only complex64");
  return C.yield(C.map(C.resultType(), C.input(0), [&](Elements X) {
    return Fn(partOf(X[0], 0), partOf(X[0], 1));
  }));
}

static Error realPart(Call &C) {
  return fromComplex(C,
                     [](const Scalar &Real, const Scalar &) { return Real; });
}

static Error imaginaryPart(Call &C) {
  return fromComplex(C,
                     [](const Scalar &, const Scalar &Other) { return Other; });
}

static Error magnitude(Call &C) {
  return fromComplex(C, [](const Scalar &A, const Scalar &B) {
    return apply(Op::Sqrt, A * A + B * B);
  });
}

static Error convert(Call &C) {
  if (C.operand(0).isComplex() == C.result().isComplex())
    return C.yield(
        C.op("Cast", {C.input(0)}, {{"to", nameOf(C.resultType()).str()}}));
  if (C.operand(0).isComplex())
    return realPart(C);
  return C.yield(C.map(DType::U64, C.input(0), [](Elements X) {
    return complexOf(X[0], constant(DType::F32, 0));
  }));
}

static Error reinterpret(Call &C) {
  return C.yield(
      C.op("BitCast", {C.input(0)}, {{"to", nameOf(C.resultType()).str()}}));
}

static Error realFourier(Call &C) {
  Value X = C.input(0);
  TC_CHECK(C.requireRank(X, 2, "input"));
  TC_TRY(auto Lengths, C.known(1, "lengths"));
  if (Lengths.size() != 2)
    return C.fail("there must be two lengths");
  int64_t Rank = std::ssize(X->shape());
  TC_TRY(X, C.reshape(X, ops::spliced(X->shape(), Rank, Rank, Expr(1))));
  auto Number = [&](int64_t N) { return C.scalar(index(N)); };
  TC_TRY(X, C.op("DFT", {X, Number(Lengths[1]), Number(Rank - 1)},
                 {{"onesided", 1}}));
  if (Lengths[0] != 1 || X->shape()[Rank - 2] != 1) {
    TC_TRY(X, C.op("DFT", {X, Number(Lengths[0]), Number(Rank - 2)}));
  }
  return C.yield(DType::U64, ArrayRef(X->shape()).drop_back(), [&](Indices I) {
    return complexOf(C.read(X, ops::spliced(I, Rank, Rank, Expr(0))),
                     C.read(X, ops::spliced(I, Rank, Rank, Expr(1))));
  });
}

ArrayRef<Builtin> arithmeticBuiltins() {
  static constexpr Builtin Table[] = {
      {0, "ADD", 2, addOrSubtract<Op::Add>},
      {106, "ADD_N", 1, addAll},
      {156, "ATAN2", 2, arcTangent},
      {159, "BITCAST", 1, reinterpret},
      {160, "BITWISE_XOR", 2,
       [](Call &C) { return onStored(C, "BitwiseXor"); }},
      {53, "CAST", 1, convert},
      {135, "COMPLEX_ABS", 1, magnitude},
      {42, "DIV", 2, divide},
      {71, "EQUAL", 2, compare<Op::Eq>},
      {90, "FLOOR_DIV", 2, floorDivide},
      {95, "FLOOR_MOD", 2, floorModulo},
      {61, "GREATER", 2, compare<Op::Lt, true>},
      {62, "GREATER_EQUAL", 2, compare<Op::Le, true>},
      {133, "IMAG", 1, imaginaryPart},
      {58, "LESS", 2, compare<Op::Lt>},
      {63, "LESS_EQUAL", 2, compare<Op::Le>},
      {86, "LOGICAL_AND", 2, [](Call &C) { return onStored(C, "And"); }},
      {84, "LOGICAL_OR", 2, [](Call &C) { return onStored(C, "Or"); }},
      {55, "MAXIMUM", 2, [](Call &C) { return onStored(C, "Max"); }},
      {57, "MINIMUM", 2, [](Call &C) { return onStored(C, "Min"); }},
      {18, "MUL", 2, multiply},
      {72, "NOT_EQUAL", 2, compare<Op::Ne>},
      {78, "POW", 2, [](Call &C) { return onReals(C, "Pow"); }},
      {54, "PRELU", 2, prelu},
      {134, "REAL", 1, realPart},
      {131, "RFFT2D", 2, realFourier},
      {161, "RIGHT_SHIFT", 2, shiftBitsRight},
      {64, "SELECT", 3, selectRows},
      {123, "SELECT_V2", 3, [](Call &C) { return onStored(C, "Where"); }},
      {99, "SQUARED_DIFFERENCE", 2, squaredDifference},
      {41, "SUB", 2, addOrSubtract<Op::Sub>},
  };
  return Table;
}

} // namespace tensorc::tflite
