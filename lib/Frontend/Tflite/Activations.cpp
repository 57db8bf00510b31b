// The functions of one operand. On bytes, most are a table of 256 results that
// is worked out when compiling.
#include "Frontend/Tflite/Call.h"

#include <cmath>

namespace tensorc::tflite {

using Function = function_ref<Scalar(const Scalar &)>;

/// Yields \p Fn of each element less its zero point.
static Error mapIntegers(Call &C, Function Fn) {
  return C.yield(C.map(C.resultType(), C.input(0), [&](ArrayRef<Scalar> X) {
    return Fn(C.centered(0, X[0]));
  }));
}

/// The same, through a table if the elements are bytes.
static Error tabulate(Call &C, Function Fn) {
  if (bitsOf(C.input(0)->element()) > 8)
    return mapIntegers(C, Fn);
  sym::Interval Range = fixed::limitsOf(C.input(0)->element());
  std::vector<Number> Results;
  for (int64_t X = Range.Low; X <= Range.High; ++X)
    Results.push_back(cast(C.resultType(), Fn(C.centered(0, word(X))))->Value);
  Value Table =
      graph::makeConstant(C.resultType(), {std::ssize(Results)}, Results);
  return C.yield(C.map(C.resultType(), C.input(0), [&](ArrayRef<Scalar> X) {
    return C.rawAt(Table, cast(DType::I64, X[0]) - index(Range.Low));
  }));
}

/// Yields \p Fn of the real numbers. A table holds them rounded to the nearest.
static Error mapReals(Call &C, Function Fn, unsigned Classes = ops::Floats) {
  if (C.isQuantized() && bitsOf(C.input(0)->element()) <= 8)
    return tabulate(C, [&](const Scalar &X) {
      auto Real = static_cast<float>(
          Fn(cast(DType::F32, X) * C.operand(0).scale())->Value.Real);
      float Steps =
          std::round(Real * (1 / static_cast<float>(C.result().scale())));
      return C.stored(cast(
          DType::I32, clamp(constant(DType::F32, Steps), -0x1p30, 0x1p30)));
    });
  TC_TRY(Value X, C.real(0));
  TC_CHECK(C.requireAlike(X, Classes));
  return C.yieldReal(
      C.map(X->element(), X, [&](ArrayRef<Scalar> Own) { return Fn(Own[0]); }));
}

template <Op Kind> static Error plainly(Call &C) {
  return mapReals(
      C, [](const Scalar &X) { return apply(Kind, X); }, infoOf(Kind).Types);
}

static Error named(Call &C, StringRef Name, graph::Attributes Attrs = {}) {
  TC_TRY(Value X, C.real(0));
  return C.yieldReal(C.op(Name, {X}, std::move(Attrs)));
}

/// From the input's scale to the result's.
static Factor scaleRatio(const Call &C) {
  return Factor::of(C.operand(0).scale() / C.result().scale());
}

template <Activation Kind> static Error relu(Call &C) {
  if (!C.isQuantized())
    return C.yieldReal(C.real(0), Kind);
  return mapIntegers(C, [&](const Scalar &X) {
    bool IsSame = C.operand(0).scale() == C.result().scale();
    return C.stored(IsSame ? X : fixed::rescale(X, scaleRatio(C)), Kind);
  });
}

static Error leakyRelu(Call &C) {
  auto Slope = C.Options.get<float>(0);
  if (!C.isQuantized())
    return named(C, "LeakyRelu", {{"alpha", double{Slope}}});
  Factor Below =
      Factor::of(C.operand(0).scale() * std::abs(Slope) / C.result().scale());
  return tabulate(C, [&](const Scalar &X) {
    Scalar Leak = fixed::rescale(X, Below);
    return C.stored(select(less(X, 0), Slope < 0 ? -Leak : Leak,
                           fixed::rescale(X, scaleRatio(C))));
  });
}

static Error absolute(Call &C) {
  if (!C.isQuantized())
    return plainly<Op::Abs>(C);
  return tabulate(C, [&](const Scalar &X) {
    return C.stored(fixed::rescale(apply(Op::Abs, X), scaleRatio(C)));
  });
}

static Error inverseRoot(Call &C) {
  if (!C.isQuantized())
    return mapReals(C, [](const Scalar &X) { return 1 / apply(Op::Sqrt, X); });
  constexpr int FractionBits = 20;
  Factor By =
      Factor::of(1.0 / (std::sqrt(C.operand(0).scale()) * C.result().scale()));
  return tabulate(C, [&](const Scalar &X) {
    auto [Multiplier, Shift] = fixed::inverseRoot(maximum(X, 1));
    Scalar Root = fixed::rescale(word(1), Multiplier, Shift + FractionBits);
    return select(
        lessEqual(X, 0), word(C.range().High),
        C.stored(fixed::rescale(
            Root, {By.Multiplier, std::max(By.Shift - FractionBits, -31)})));
  });
}

/// TFLite computes this one in 16 bits.
static Error hardSwish(Call &C) {
  if (!C.isQuantized() || bitsOf(C.input(0)->element()) != 8)
    return named(C, "HardSwish");
  double Fine = C.operand(0).scale() / 128;
  Factor ToGate = Factor::of(Fine / (3.0 / 32768));
  Factor ToResult = Factor::of(Fine / C.result().scale());
  auto Times = [](const Scalar &X, Factor By) {
    int64_t Short =
        std::min<int64_t>((By.Multiplier + 0x8000LL) >> 16, INT16_MAX);
    return fixed::shiftRight(X * word(Short) + 0x4000, word(15));
  };
  auto Doubled = [](const Scalar &X, int Count) {
    return fixed::clampTo(fixed::scaleUp(X, word(std::max(Count, 0))),
                          fixed::limitsOf(DType::I16));
  };
  return tabulate(C, [&](const Scalar &Steps) {
    Scalar X = Steps * 128;
    Scalar Gate = Times(Doubled(X, ToGate.Shift - 1), ToGate);
    Gate = ToGate.Shift > 0 ? Doubled(Gate, 1)
                            : fixed::scaleDown(Gate, word(-ToGate.Shift));
    Gate = fixed::shiftRight(Gate + 0x8000, word(1));
    Scalar Product =
        Doubled(Gate * Times(X, ToResult) / 0x8000, ToResult.Shift);
    return C.stored(
        fixed::scaleDown(Product, word(std::max(-ToResult.Shift, 0))));
  });
}

/// An i16 input of the logistic function or of tanh, in the table's steps.
static Scalar inTableSteps(const Scalar &X, float Scale, int MostDoublings) {
  // A scale that is nearly a power of two counts as that power.
  float Power = std::log(Scale) * (1 / std::log(2.0F));
  float Doublings = std::round(Power) + 12;
  if (std::abs(Power - std::round(Power)) < 1e-3F && Doublings >= 0 &&
      Doublings <= static_cast<float>(MostDoublings))
    return X * (3 << static_cast<int>(Doublings));
  double Multiplier = Scale * 4096.0 * 3;
  int Shift = 0;
  for (; Multiplier <= 32767.0 / 2 && Shift <= 30; ++Shift)
    Multiplier *= 2;
  return fixed::shiftRight(X * std::floor(std::min(Multiplier, 0x1p30)) +
                               word((int64_t{1} << Shift) / 2),
                           word(Shift));
}

template <bool IsTanh> static Error sigmoidal(Call &C) {
  DType Type = C.input(0)->element();
  if (!C.isQuantized() || Type != C.resultType() ||
      (Type != DType::I8 && Type != DType::I16))
    return C.isQuantized()
               ? mapReals(C,
                          [](const Scalar &X) {
                            return IsTanh ? apply(Op::Tanh, X)
                                          : 1 / (1 + apply(Op::Exp, -X));
                          })
               : named(C, IsTanh ? "Tanh" : "Sigmoid");
  auto Scale = static_cast<float>(C.operand(0).scale());
  if (Type == DType::I16)
    return mapIntegers(C, [&](const Scalar &X) {
      return IsTanh ? fixed::hyperbolicTangent16(C, inTableSteps(X, Scale, 1))
                    : fixed::logistic16(C, inTableSteps(X, Scale, 0));
    });
  Factor ToQ4 = Factor::of(Scale * 0x1p27);
  double Radius = std::min(std::floor(std::ldexp(15, 27 - ToQ4.Shift)), 256.0);
  return tabulate(C, [&](const Scalar &X) {
    Scalar Q4 = fixed::rescale(X, ToQ4);
    Scalar Y = IsTanh
                   ? fixed::scaleDown(fixed::hyperbolicTangent(Q4, 4), word(24))
                   : fixed::scaleDown(fixed::logistic(Q4, 4), word(23)) - 128;
    return select(lessEqual(X, -Radius), word(INT8_MIN),
                  select(lessEqual(Radius, X), word(INT8_MAX),
                         fixed::clampTo(Y, C.range())));
  });
}

static Error elu(Call &C) {
  if (!C.isQuantized())
    return named(C, "Elu");
  return mapReals(C, [](const Scalar &X) {
    return select(less(X, 0), apply(Op::Exp, X) - 1, X);
  });
}

static Error gelu(Call &C) {
  bool UsesTanh = C.Options.flag(0);
  if (!C.isQuantized())
    return named(C, "Gelu", {{"approximate", UsesTanh ? "tanh" : "none"}});
  return mapReals(C, [&](const Scalar &X) {
    Scalar Curve =
        UsesTanh
            ? apply(Op::Tanh, (X + X * X * X * 0.044715) * std::sqrt(M_2_PI))
            : apply(Op::Erf, X * M_SQRT1_2);
    return X * 0.5 * (Curve + 1);
  });
}

static Error quantize(Call &C) {
  if (isFloat(C.input(0)->element()))
    return C.yield(C.quantize(C.input(0), C.result()));
  if (C.operand(0).Scales.size() > 1 || C.result().Scales.size() > 1) {
    TC_TRY(Value Real, C.dequantize(C.input(0), C.operand(0)));
    return C.yield(C.quantize(Real, C.result()));
  }
  if (!isInteger(C.resultType()))
    return C.fail("it cannot quantise to " + nameOf(C.resultType()));
  double Ratio = C.operand(0).scale() / C.result().scale();
  return mapIntegers(C, [&](const Scalar &X) {
    return C.stored(Ratio == 1 ? X : fixed::rescale(X, Factor::of(Ratio)));
  });
}

static Error dequantize(Call &C) {
  return C.yield(C.dequantize(C.input(0), C.operand(0)));
}

/// Rounds to one of 2^Bits levels, whose range is moved so that zero is one.
static Error fakeQuantize(Call &C) {
  enum : uint8_t { Least, Most, Bits, IsNarrow };
  auto Low = C.Options.get<float>(Least);
  auto High = C.Options.get<float>(Most);
  if (C.option(Bits) < 2 || C.option(Bits) > 16 || !(Low < High))
    return C.fail("it needs 2 to 16 bits, and a range that is not empty");
  auto Steps = static_cast<float>((1 << C.option(Bits)) - 1 -
                                  (C.Options.flag(IsNarrow) ? 1 : 0));
  float Step = (High - Low) / Steps;
  float Zero = std::round(std::clamp(-Low / Step, 0.0F, Steps));
  return mapReals(C, [&](const Scalar &X) {
    float First = -Zero * Step;
    Scalar Level =
        (clamp(X, First, (Steps - Zero) * Step) - First) * (1 / Step);
    return apply(Op::Floor, Level + 0.5) * Step + First;
  });
}

/// How many of the boundaries each element has reached.
static Error bucketize(Call &C) {
  TC_CHECK(C.requireAlike(C.input(0), ops::Numbers));
  std::vector<Number> Listed;
  for (double Boundary : C.Options.list<float, double>(0))
    Listed.push_back({.Real = Boundary});
  Expr Count = std::ssize(Listed);
  DType Type = C.input(0)->element() == DType::F64 ? DType::F64 : DType::F32;
  Value Boundaries = graph::makeConstant(Type, {Count}, Listed);
  return C.yield(C.map(DType::I32, C.input(0), [&](ArrayRef<Scalar> X) {
    return Call::sum(Count, [&](Indices K) {
      return cast(DType::I32,
                  logicalNot(less(cast(Type, X[0]), C.read(Boundaries, K))));
    });
  }));
}

ArrayRef<Builtin> activationBuiltins() {
  static constexpr Builtin Table[] = {
      {101, "ABS", 1, absolute},
      {147, "BUCKETIZE", 1, bucketize},
      {104, "CEIL", 1, plainly<Op::Ceil>},
      {108, "COS", 1, plainly<Op::Cos>},
      {6, "DEQUANTIZE", 1, dequantize},
      {111, "ELU", 1, elu},
      {47, "EXP", 1, plainly<Op::Exp>},
      {80, "FAKE_QUANT", 1, fakeQuantize},
      {8, "FLOOR", 1, plainly<Op::Floor>},
      {150, "GELU", 1, gelu},
      {117, "HARD_SWISH", 1, hardSwish},
      {98, "LEAKY_RELU", 1, leakyRelu},
      {73, "LOG", 1, plainly<Op::Log>},
      {87, "LOGICAL_NOT", 1, [](Call &C) { return named(C, "Not"); }},
      {14, "LOGISTIC", 1, sigmoidal<false>},
      {59, "NEG", 1, plainly<Op::Neg>},
      {114, "QUANTIZE", 1, quantize},
      {19, "RELU", 1, relu<Activation::Relu>},
      {21, "RELU6", 1, relu<Activation::Relu6>},
      {152, "RELU_0_TO_1", 1,
       [](Call &C) {
         return mapReals(C, [](const Scalar &X) { return clamp(X, 0, 1); });
       }},
      {20, "RELU_N1_TO_1", 1, relu<Activation::ReluWithinOne>},
      {116, "ROUND", 1, plainly<Op::Round>},
      {76, "RSQRT", 1, inverseRoot},
      {158, "SIGN", 1, [](Call &C) { return named(C, "Sign"); }},
      {66, "SIN", 1, plainly<Op::Sin>},
      {75, "SQRT", 1, plainly<Op::Sqrt>},
      {92, "SQUARE", 1,
       [](Call &C) {
         return mapReals(
             C, [](const Scalar &X) { return X * X; }, ops::Numbers);
       }},
      {28, "TANH", 1, sigmoidal<true>},
  };
  return Table;
}

} // namespace tensorc::tflite
