// Reductions, scans and selections.
#include "Frontend/Tflite/Call.h"

#include <cfloat>

namespace tensorc::tflite {

/// The reduction \p Name of \p X along the axes that the second input lists.
static Expected<Value> reduceAlong(Call &C, StringRef Name, const Value &X) {
  TC_TRY(auto Listed, C.known(1, "axes"));
  if (X->rank() == 0)
    return X;
  Shape Axes;
  for (int64_t Each : Listed) {
    TC_TRY(int64_t Axis, C.axis(Each, X->rank()));
    if (!llvm::is_contained(Axes, Axis))
      Axes.emplace_back(Axis);
  }
  if (Axes.empty())
    return X;
  return C.op(Name, {X, C.list(Axes)},
              {{"keepdims", C.Options.flag(0) ? 1 : 0}});
}

static Error reduceReals(Call &C, StringRef Name) {
  TC_TRY(Value X, C.real(0));
  return C.yieldReal(reduceAlong(C, Name, X));
}

static Error reduceStored(Call &C, StringRef Name) {
  return C.yield(reduceAlong(C, Name, C.input(0)));
}

template <bool IsMean> static Error sumOrMean(Call &C) {
  Value X = C.input(0);
  if (!C.isQuantized())
    return reduceReals(C, IsMean ? "ReduceMean" : "ReduceSum");
  TC_TRY(Value Steps, C.map(DType::I32, X, [&](ArrayRef<Scalar> Own) {
    return C.centered(0, Own[0]);
  }));
  TC_TRY(Value Sums, reduceAlong(C, "ReduceSum", Steps));
  Factor By = Factor::of(C.operand(0).scale() / C.result().scale());
  Scalar Multiplier = word(By.Multiplier);
  Scalar Shift = word(By.Shift);
  if (IsMean) {
    // The count's whole powers of two go into the shift.
    Scalar Count = cast(
        DType::I32,
        maximum(index(sym::floorDiv(X->Type.count(), Sums->Type.count())), 1));
    Scalar Bits = minimum(31 - fixed::leadingZeros(Count), Shift + 31);
    Multiplier =
        cast(DType::I32, fixed::shiftLeft(cast(DType::I64, Multiplier), Bits) /
                             cast(DType::I64, Count));
    Shift = Shift - Bits;
  }
  return C.yield(C.map(C.resultType(), Sums, [&](ArrayRef<Scalar> Sum) {
    return C.stored(fixed::rescale(Sum[0], Multiplier, Shift));
  }));
}

static Error placeOfExtreme(Call &C, StringRef Name) {
  TC_TRY(int64_t Axis, C.knownAxis(1, C.input(0)->rank()));
  Value X = C.input(0);
  if (X->element() == DType::Bool) {
    TC_TRY(X, C.op("Cast", {X}, {{"to", "u8"}}));
  }
  return C.yield(C.op(Name, {X}, {{"axis", Axis}, {"keepdims", 0}}));
}

static Error cumulativeSum(Call &C) {
  auto Scan = [&](const Value &X) {
    return C.op("CumSum", {X, C.input(1)},
                {{"exclusive", C.Options.flag(0) ? 1 : 0},
                 {"reverse", C.Options.flag(1) ? 1 : 0}});
  };
  if (!C.isQuantized() || bitsOf(C.input(0)->element()) > 8) {
    TC_TRY(Value X, C.real(0));
    return C.yieldReal(Scan(X));
  }
  constexpr int Bits = 19;
  Factor By =
      Factor::of(C.operand(0).scale() / (1 << Bits) / C.result().scale());
  TC_TRY(Value Steps, C.map(DType::I32, C.input(0), [&](ArrayRef<Scalar> X) {
    return C.centered(0, X[0]) * (1 << Bits);
  }));
  TC_TRY(Value Sums, Scan(Steps));
  // TFLite's sum starts from a stored zero, and not from a real one.
  Scalar Start = C.centered(0, word(0)) * (1 << Bits);
  return C.yield(C.map(C.resultType(), Sums, [&](ArrayRef<Scalar> Sum) {
    return C.stored(fixed::rescale(Start + Sum[0], By));
  }));
}

static Error largest(Call &C) {
  TC_TRY(Value Count, C.reshape(C.input(1), {1}));
  TC_TRY(auto Results, ops::addOperator(C, "TopK", {C.input(0), Count}, {}, 2));
  TC_CHECK(C.yield(Results[0]));
  return C.yield(Results[1]);
}

static Error placesOfTrue(Call &C) {
  TC_TRY(Value Places, C.op("NonZero", {C.input(0)}));
  return C.yield(C.transpose(Places, {1, 0}));
}

static Error distinct(Call &C) {
  enum : uint8_t { Values, FirstPlaces, Inverse, Count };
  TC_TRY(auto Results,
         ops::addOperator(C, "Unique", {C.input(0)}, {{"sorted", 0}}, Count));
  TC_CHECK(C.yield(Results[Values]));
  return C.yield(Results[Inverse]);
}

/// Combines the parts of the first input that the second gives the same number,
/// which is below \p Count. A part with a negative number is left out.
static Error reduceSegments(Call &C, Op Combine, const Scalar &Count) {
  Value X = C.input(0);
  Value Numbers = C.input(1);
  DType Type = X->element();
  if (Type != DType::F32 && Type != DType::I32)
    return C.fail("it takes only f32 and i32");
  size_t Leading = Numbers->rank();
  TC_CHECK(C.requireRank(X, Leading, "input"));
  TC_CHECK(C.requireShape(Numbers,
                          Shape(ArrayRef(X->shape()).take_front(Leading)),
                          "segments' numbers"));
  TC_TRY(Expr Segments, C.size(Count));
  TC_CHECK(C.requireIndexable(Segments, Numbers));
  // An empty segment has the most extreme finite number, and not an infinity.
  Scalar Empty = identityOf(Combine, Type);
  if (isFloat(Type))
    Empty = clamp(Empty, -FLT_MAX, FLT_MAX);
  Value Start = C.compute(Type, ops::spliced(X->shape(), 0, Leading, Segments),
                          [&](Indices) { return Empty; });
  return C.yield(C.update(Start, X->shape(), [&](const Value &Out, Indices I) {
    Scalar Number = C.read(Numbers, I.take_front(Leading));
    std::vector<Scalar> At =
        ops::asScalars(ops::spliced(I, 0, Leading, Expr(0)));
    At[0] = C.checkedIndex(maximum(Number, 0), Segments, 0);
    Scalar SoFar = C.rawAt(Out, At);
    return graph::Assignment{
        SoFar,
        select(less(Number, 0), SoFar, apply(Combine, {SoFar, C.read(X, I)}))};
  }));
}

template <Op Combine> static Error unsortedSegments(Call &C) {
  TC_TRY(Scalar Count, C.singleInteger(C.input(2), "number of segments"));
  return reduceSegments(C, Combine, Count);
}

static Error sumSegments(Call &C) {
  TC_TRY(Value Greatest, C.op("ReduceMax", {C.input(1)}));
  TC_TRY(Scalar Last, C.singleInteger(Greatest, "segments' numbers"));
  return reduceSegments(C, Op::Add, maximum(Last + 1, 0));
}

ArrayRef<Builtin> reductionBuiltins() {
  static constexpr Builtin Table[] = {
      {56, "ARG_MAX", 2, [](Call &C) { return placeOfExtreme(C, "ArgMax"); }},
      {79, "ARG_MIN", 2, [](Call &C) { return placeOfExtreme(C, "ArgMin"); }},
      {128, "CUMSUM", 2, cumulativeSum},
      {40, "MEAN", 2, sumOrMean<true>},
      {140, "REDUCE_ALL", 2,
       [](Call &C) { return reduceStored(C, "ReduceMin"); }},
      {91, "REDUCE_ANY", 2,
       [](Call &C) { return reduceStored(C, "ReduceMax"); }},
      {82, "REDUCE_MAX", 2,
       [](Call &C) { return reduceStored(C, "ReduceMax"); }},
      {89, "REDUCE_MIN", 2,
       [](Call &C) { return reduceStored(C, "ReduceMin"); }},
      {81, "REDUCE_PROD", 2,
       [](Call &C) { return reduceReals(C, "ReduceProd"); }},
      {125, "SEGMENT_SUM", 2, sumSegments},
      {74, "SUM", 2, sumOrMean<false>},
      {48, "TOPK_V2", 2, largest},
      {103, "UNIQUE", 1, distinct},
      {154, "UNSORTED_SEGMENT_MAX", 3, unsortedSegments<Op::Max>},
      {157, "UNSORTED_SEGMENT_MIN", 3, unsortedSegments<Op::Min>},
      {153, "UNSORTED_SEGMENT_PROD", 3, unsortedSegments<Op::Mul>},
      {155, "UNSORTED_SEGMENT_SUM", 3, unsortedSegments<Op::Add>},
      {109, "WHERE", 1, placesOfTrue},
  };
  return Table;
}

} // namespace tensorc::tflite
