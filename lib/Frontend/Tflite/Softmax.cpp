// Softmax, its logarithm, and the normalisations along the last axis.
#include "Frontend/Tflite/Call.h"

#include <cmath>

namespace tensorc::tflite {
namespace {

/// The rows of a tensor, and numbers that are worked out once for each.
class Rows {
public:
  Rows(Call &C, const Value &X) : C(C), X(X) {}

  /// \p Each of each row, as an i32.
  Value map(graph::ElementFn Each) {
    return C.compute(DType::I32, ArrayRef(X->shape()).drop_back(), Each);
  }
  Value reduce(Op Combine, graph::ElementFn Term) {
    return map([&](Indices Row) {
      return Call::reduce(Combine, X->shape().back(), [&](Indices K) {
        return Term(ops::spliced(K, 0, 0, Row));
      });
    });
  }
  /// What \p PerRow has for the row of the element at \p I.
  Scalar of(const Value &PerRow, Indices I) {
    return C.read(PerRow, I.drop_back());
  }
  Scalar element(Indices I) { return cast(DType::I32, C.read(X, I)); }
  /// How far the element lies below its row's greatest.
  Scalar gap(Indices I) {
    if (!Peaks)
      Peaks = reduce(Op::Max, [&](Indices K) { return element(K); });
    return of(Peaks, I) - element(I);
  }

private:
  Call &C;
  Value X;
  Value Peaks;
};

/// The exponentials of the 256 gaps that bytes can have.
struct GapTable {
  explicit GapTable(double Step)
      : ToQ5(Factor::of(std::min(Step * 0x1p26, 0x1p31 - 1))),
        Widest(std::clamp(std::floor(std::ldexp(31, 26 - ToQ5.Shift)), 0.0,
                          255.0)) {
    std::vector<Number> Entries(static_cast<size_t>(Widest) + 1);
    for (auto [Gap, Entry] : llvm::enumerate(Entries))
      Entry = fixed::exponential(
                  fixed::rescale(word(-static_cast<int64_t>(Gap)), ToQ5), 5)
                  ->Value;
    // Any wider gap counts for nothing.
    Entries.push_back({});
    Exponentials =
        graph::makeConstant(DType::I32, {std::ssize(Entries)}, Entries);
  }

  Scalar at(Call &C, const Scalar &Gap) const {
    return C.readAt(Exponentials, cast(DType::I64, minimum(Gap, Widest + 1)));
  }
  /// Each row's sum, as a Q12.
  Value sums(Call &C, Rows &R) const {
    return R.reduce(Op::Add, [&](Indices K) {
      return fixed::scaleDown(at(C, R.gap(K)), word(12));
    });
  }

  Factor ToQ5;
  double Widest;
  Value Exponentials;
};

/// A function at 513 points of an i16's range, to interpolate between. Each
/// entry is moved by half the error in the middle of its step.
class Curve {
public:
  Curve(float Scale, int Zero, float (*Function)(float)) {
    constexpr int Steps = 512;
    float First = Scale * static_cast<float>(INT16_MIN - Zero);
    float Last = Scale * static_cast<float>(INT16_MAX - Zero);
    float Step = (Last - First) / Steps;
    float Unit = 2.0F / UINT16_MAX;
    float Gain = 65536 / ((Unit * INT16_MAX) - (Unit * INT16_MIN));
    std::vector<Number> Entries;
    auto Add = [&](float Entry) {
      Entries.push_back({.Int = static_cast<int64_t>(
                             std::clamp<float>(Entry, INT16_MIN, INT16_MAX))});
    };
    for (int I = 0; I < Steps; ++I) {
      float X = First + (static_cast<float>(I) * Step);
      float Own = std::round(Function(X) * Gain);
      float Next = Function(First + (static_cast<float>(I + 1) * Step)) * Gain;
      float Error = std::round((Next + Own) / 2) -
                    std::round(Function(X + (Step / 2)) * Gain);
      Add(Own - std::round(Error / 2));
    }
    Add(std::round(Function(Last) * Gain));
    Table = graph::makeConstant(DType::I16, {Steps + 1}, Entries);
  }

  Scalar at(Call &C, const Scalar &X) const {
    Scalar Place = fixed::clampTo(X, fixed::limitsOf(DType::I16)) + 0x8000;
    auto Entry = [&](int Next) {
      Scalar Step = fixed::shiftRight(Place, word(7)) + Next;
      return cast(DType::I32, C.readAt(Table, cast(DType::I64, Step)));
    };
    Scalar Low = Entry(0);
    Scalar Rise = (Entry(1) - Low) * apply(Op::And, {Place, word(127)});
    return Low + fixed::shiftRight(Rise + 64, word(7));
  }

private:
  Value Table;
};

} // namespace

static Error softmaxOfBytes(Call &C, double Step) {
  Rows R(C, C.input(0));
  GapTable Gaps(Step);
  Value Sums = Gaps.sums(C, R);
  auto Inverse = [&](Indices Row) {
    return fixed::reciprocal(C.read(Sums, Row), 12);
  };
  Value Multipliers =
      R.map([&](Indices Row) { return Inverse(Row).Multiplier; });
  Value Shifts = R.map([&](Indices Row) {
    return 31 - bitsOf(C.resultType()) - Inverse(Row).Shift;
  });
  return C.yield(C.resultType(), C.input(0)->shape(), [&](Indices I) {
    Scalar Share = fixed::multiply(R.of(Multipliers, I), Gaps.at(C, R.gap(I)));
    Scalar Shift = R.of(Shifts, I);
    Share = select(less(31, Shift), word(0), fixed::scaleDown(Share, Shift));
    return fixed::clampTo(Share + word(C.range().Low), C.range());
  });
}

static Error softmaxOfShorts(Call &C, double Step) {
  Curve Exponential(10.0F / UINT16_MAX, INT16_MAX,
                    [](float X) { return std::exp(X); });
  Curve Inverse(1.0F / UINT16_MAX, INT16_MIN,
                [](float X) { return 1 / (1 + X); });
  Factor ToCurve = Factor::of(Step / (10.0 / UINT16_MAX));
  Rows R(C, C.input(0));
  Value Terms = C.compute(DType::I16, C.input(0)->shape(), [&](Indices I) {
    return Exponential.at(C, fixed::rescale(-R.gap(I), ToCurve) + INT16_MAX);
  });
  auto Term = [&](Indices I) { return cast(DType::I32, C.read(Terms, I)); };
  Value Sums = R.reduce(Op::Add, Term);
  Value Zeros = R.map(
      [&](Indices Row) { return fixed::leadingZeros(C.read(Sums, Row)); });
  Value Inverses = R.map([&](Indices Row) {
    Scalar Normal = fixed::shiftLeft(C.read(Sums, Row), C.read(Zeros, Row) - 1);
    return Inverse.at(C, fixed::scaleDown(Normal, word(14)) - (3 << 15));
  });
  return C.yield(DType::I16, C.input(0)->shape(), [&](Indices I) {
    return clamp(
        fixed::scaleDown(Term(I) * R.of(Inverses, I), 31 - R.of(Zeros, I)), 0,
        INT16_MAX);
  });
}

static Error softmax(Call &C) {
  TC_CHECK(C.requireRank(C.input(0), 1, "input"));
  auto Beta = C.Options.get<float>(0);
  double Step = Beta * C.operand(0).scale();
  if (C.isQuantized() && Step > 0 && bitsOf(C.input(0)->element()) == 8)
    return softmaxOfBytes(C, Step);
  if (C.isQuantized() && Step > 0 && C.resultType() == DType::I16)
    return softmaxOfShorts(C, Step);
  TC_TRY(Value X, C.real(0));
  if (Beta != 1) {
    TC_TRY(X, C.op("Mul", {X, C.scalar(constant(X->element(), Beta))}));
  }
  return C.yieldReal(C.op("Softmax", {X}));
}

static Error logSoftmax(Call &C) {
  TC_CHECK(C.requireRank(C.input(0), 1, "input"));
  if (!C.isQuantized() || bitsOf(C.input(0)->element()) != 8) {
    TC_TRY(Value X, C.real(0));
    return C.yieldReal(C.op("LogSoftmax", {X}));
  }
  Rows R(C, C.input(0));
  GapTable Gaps(C.operand(0).scale());
  Value Sums = Gaps.sums(C, R);
  Value Logs =
      R.map([&](Indices Row) { return fixed::logarithm(C.read(Sums, Row)); });
  // The result has four integer bits, and its greatest value stands for zero.
  return C.yield(C.resultType(), C.input(0)->shape(), [&](Indices I) {
    Scalar Gap = R.gap(I);
    Scalar Log = R.of(Logs, I);
    Scalar Steps = fixed::scaleDown(
        maximum(fixed::rescale(-Gap, Gaps.ToQ5), Log + INT32_MIN) - Log,
        word(22));
    return select(less(Gaps.Widest, Gap), word(C.range().Low),
                  fixed::clampTo(Steps + word(C.range().High), C.range()));
  });
}

static Error normalizeL2(Call &C) {
  TC_CHECK(C.requireRank(C.input(0), 1, "input"));
  if (C.isQuantized() && bitsOf(C.input(0)->element()) == 8) {
    Rows R(C, C.input(0));
    Value Squares = R.reduce(Op::Add, [&](Indices K) {
      Scalar X = C.centered(0, R.element(K));
      return X * X;
    });
    auto Root = [&](Indices Row) {
      return fixed::inverseRoot(C.read(Squares, Row));
    };
    Value Multipliers =
        R.map([&](Indices Row) { return Root(Row).Multiplier; });
    // The result has seven bits of fraction. The u8 kernel adds them first.
    int Early = C.resultType() == DType::U8 ? 7 : 0;
    Value Shifts =
        R.map([&](Indices Row) { return Root(Row).Shift + (7 - Early); });
    return C.yield(C.resultType(), C.input(0)->shape(), [&](Indices I) {
      return C.stored(fixed::rescale(C.centered(0, R.element(I)) * (1 << Early),
                                     R.of(Multipliers, I), R.of(Shifts, I)));
    });
  }
  constexpr double LeastNorm = 1e-6;
  TC_TRY(Value X, C.real(0));
  TC_CHECK(C.requireAlike(X, ops::Floats));
  TC_TRY(Value Norms, C.op("ReduceL2", {X, C.list({-1})}));
  return C.yieldReal(C.map(X->element(), {X, Norms}, [&](ArrayRef<Scalar> Own) {
    return Own[0] / maximum(Own[1], LeastNorm);
  }));
}

static Error normalizeLocally(Call &C) {
  enum : uint8_t { Radius, Bias, Alpha, Beta };
  int64_t Size = (2 * C.option(Radius)) + 1;
  auto Real = [&](unsigned Field) {
    return double{C.Options.get<float>(Field)};
  };
  TC_TRY(Value X, C.real(0));
  TC_TRY(X, C.transpose(X, {0, 3, 1, 2}));
  TC_TRY(X, C.op("LRN", {X},
                 {{"size", Size},
                  {"bias", Real(Bias)},
                  {"alpha", Real(Alpha) * static_cast<double>(Size)},
                  {"beta", Real(Beta)}}));
  return C.yieldReal(C.transpose(X, {0, 2, 3, 1}));
}

ArrayRef<Builtin> softmaxBuiltins() {
  static constexpr Builtin Table[] = {
      {11, "L2_NORMALIZATION", 1, normalizeL2},
      {13, "LOCAL_RESPONSE_NORMALIZATION", 1, normalizeLocally},
      {50, "LOG_SOFTMAX", 1, logSoftmax},
      {25, "SOFTMAX", 1, softmax},
  };
  return Table;
}

} // namespace tensorc::tflite
