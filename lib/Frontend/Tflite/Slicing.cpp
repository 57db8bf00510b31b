// The operators that cut, join and pad tensors.
#include "Frontend/Tflite/Call.h"

namespace tensorc::tflite {

static Error concatenate(Call &C) {
  TC_TRY(Activation Then, C.activation(1));
  std::vector<Value> Parts = C.inputs();
  for (auto [I, Part] : llvm::enumerate(Parts)) {
    if (Part && C.operand(I).isQuantized() && C.result().isQuantized() &&
        (C.operand(I).scale() != C.result().scale() ||
         C.operand(I).zero() != C.result().zero())) {
      TC_TRY(Part, C.dequantize(Part, C.operand(I)));
      TC_TRY(Part, C.quantize(Part, C.result()));
    }
  }
  Expected<Value> Whole = C.op("Concat", Parts, {{"axis", C.option(0)}});
  return C.yieldReal(std::move(Whole),
                     C.isQuantized() ? Activation::None : Then);
}

static Error pack(Call &C) {
  TC_TRY(int64_t Axis, C.axis(C.option(1), C.input(0)->rank() + 1));
  std::vector<Value> Parts;
  for (const Value &Part : C.inputs()) {
    TC_TRY(Parts.emplace_back(), C.op("Unsqueeze", {Part, C.list({Axis})}));
  }
  return C.yield(C.op("Concat", Parts, {{"axis", Axis}}));
}

static Expected<std::vector<Value>>
splitAlong(Call &C, const Value &X, size_t Axis, const Shape &Lengths) {
  return ops::addOperator(C, "Split", {X, C.list(Lengths)},
                          {{"axis", static_cast<int64_t>(Axis)}},
                          C.outputCount());
}

static Error yieldAll(Call &C, Expected<std::vector<Value>> Parts) {
  TC_CHECK(Parts.takeError());
  for (const Value &Part : *Parts)
    TC_CHECK(C.yield(Part));
  return Error::success();
}

static Error unpack(Call &C) {
  Value X = C.input(0);
  TC_TRY(size_t Axis, C.axis(C.option(1), X->rank()));
  TC_TRY(auto Parts, splitAlong(C, X, Axis, Shape(C.outputCount(), 1)));
  for (const Value &Part : Parts)
    TC_CHECK(
        C.yield(C.reshape(Part, ops::spliced(X->shape(), Axis, Axis + 1, {}))));
  return Error::success();
}

static Error splitEvenly(Call &C) {
  Value X = C.input(1);
  TC_TRY(size_t Axis, C.knownAxis(0, X->rank()));
  TC_TRY(Expr Each,
         C.divide(X->shape()[Axis], static_cast<int64_t>(C.outputCount()),
                  "size of the axis"));
  return yieldAll(C, splitAlong(C, X, Axis, Shape(C.outputCount(), Each)));
}

static Error splitBySizes(Call &C) {
  Value X = C.input(0);
  TC_TRY(size_t Axis, C.knownAxis(2, X->rank()));
  TC_TRY(auto Listed, C.known(1, "lengths"));
  // One length may be -1, for all that the others leave.
  Expr Rest = X->shape()[Axis];
  for (int64_t Length : Listed)
    Rest += -std::max<int64_t>(Length, 0);
  Shape Lengths;
  for (int64_t Length : Listed)
    Lengths.push_back(Length == -1 ? Rest : Length);
  return yieldAll(C, splitAlong(C, X, Axis, Lengths));
}

/// A vector of \p Items, which may depend on data.
static Value vectorOf(Call &C, ArrayRef<Scalar> Items) {
  if (Items.empty())
    return C.list({});
  return C.compute(DType::I64, {std::ssize(Items)},
                   [&](Indices I) { return choose(I[0], Items); });
}

static Error slice(Call &C) {
  Value X = C.input(0);
  TC_TRY(Shape Starts, C.sizes(C.input(1), "starts", X->rank()));
  TC_TRY(auto Lengths, C.elements(C.input(2), "lengths", X->rank()));
  if (Starts.size() != X->rank() || Lengths.size() != X->rank())
    return C.fail("each axis needs a start and a length");
  Shape Dims;
  for (auto [Start, Length, Size] : llvm::zip(Starts, Lengths, X->shape())) {
    TC_TRY(Dims.emplace_back(),
           C.size(select(equal(Length, -1), index(Size - Start), Length)));
    TC_CHECK(C.require(lessEqual(index(Start + Dims.back()), index(Size)),
                       "the slice does not lie inside the input"));
  }
  return C.yield(X->element(), Dims, [&](Indices I) {
    Shape At;
    for (auto [Index, Start] : llvm::zip(I, Starts))
      At.push_back(Index + Start);
    return C.raw(X, At);
  });
}

namespace {
/// NumPy's indexing. Each option is a mask, with a bit for each entry.
class StridedSlice {
public:
  explicit StridedSlice(Call &C) : C(C), X(C.input(0)) {}

  Error run() {
    TC_TRY(auto Begins, C.elements(C.input(1), "starts"));
    TC_TRY(auto Stops, C.elements(C.input(2), "ends"));
    TC_TRY(auto Strides, C.known(3, "strides"));
    if (Begins.size() != Strides.size() || Stops.size() != Strides.size() ||
        Strides.size() >= 32)
      return C.fail("the starts, ends and strides must have one short length");
    auto Naming = llvm::count_if(llvm::seq(Strides.size()), [&](size_t Entry) {
      return !has(Ellipsis, Entry) && !has(NewAxis, Entry);
    });
    int64_t Unnamed = std::ssize(X->shape()) - Naming;
    if (Unnamed < 0)
      return C.fail("there are more indices than axes");
    for (size_t Entry = 0; Entry < Strides.size(); ++Entry) {
      if (has(Ellipsis, Entry))
        keep(std::exchange(Unnamed, 0));
      else if (has(NewAxis, Entry))
        Dims.emplace_back(1);
      else
        TC_CHECK(has(Shrinks, Entry)
                     ? pickOne(Entry, Begins[Entry], Strides[Entry])
                     : pickRange(Entry, Begins[Entry], Stops[Entry],
                                 Strides[Entry]));
    }
    keep(Unnamed);
    return C.yield(C.reshape(X, Dims));
  }

private:
  enum : uint8_t { NoBegin, NoEnd, Ellipsis, NewAxis, Shrinks, EndIsOffset };

  [[nodiscard]] bool has(unsigned Mask, size_t Entry) const {
    return ((C.option(Mask) >> Entry) & 1) != 0;
  }

  void keep(int64_t Count) {
    llvm::append_range(Dims, ArrayRef(X->shape()).slice(Axis, Count));
    Axis += Count;
  }

  Error pickOne(size_t Entry, Scalar Place, int64_t Stride) {
    if (has(NoBegin, Entry))
      Place = index(Stride > 0 ? 0 : -1);
    const Expr Size = X->shape()[Axis];
    Scalar Counted = select(less(Place, 0), Place + index(Size), Place);
    TC_CHECK(C.require(inRange(Counted, Size), "an index is out of range"));
    TC_TRY(Expr At, C.size(Counted));
    Value From = X;
    X = C.compute(
        From->element(), ops::replaced(From->shape(), Axis, 1),
        [&](Indices I) { return C.raw(From, ops::replaced(I, Axis, At)); });
    ++Axis;
    return Error::success();
  }

  Error pickRange(size_t Entry, Scalar Begin, Scalar End, int64_t Stride) {
    auto Far = [](bool IsAhead) {
      return constant(DType::I64, IsAhead ? 0x1p62 : -0x1p62);
    };
    if (C.Options.flag(EndIsOffset))
      End = End + Begin;
    Begin = has(NoBegin, Entry) ? Far(Stride < 0) : Begin;
    End = has(NoEnd, Entry) ? Far(Stride > 0) : End;
    if (Stride != 1 || !has(NoBegin, Entry) || !has(NoEnd, Entry)) {
      TC_TRY(X, C.op("Slice", {X, vectorOf(C, Begin), vectorOf(C, End),
                               C.list({Axis}), C.list({Stride})}));
    }
    keep(1);
    return Error::success();
  }

  Call &C;
  Value X;
  int64_t Axis = 0; ///< The next of the input's axes.
  Shape Dims;
};
} // namespace

static Error reverse(Call &C) {
  Value X = C.input(0);
  TC_TRY(auto Listed, C.known(1, "axes"));
  TC_TRY(auto IsReversed, C.axisSet(Listed, X->rank()));
  return C.yield(X->element(), X->shape(), [&](Indices I) {
    Shape At = I;
    for (size_t Axis = 0; Axis < At.size(); ++Axis)
      if (IsReversed[Axis])
        At[Axis] = X->shape()[Axis] - 1 - At[Axis];
    return C.raw(X, At);
  });
}

static Error reverseSequences(Call &C) {
  return C.yield(
      C.op("ReverseSequence", {C.input(0), C.input(1)},
           {{"time_axis", C.option(0)}, {"batch_axis", C.option(1)}}));
}

/// The margins as Pad takes them: all that go before, and then all after.
static Expected<Value> marginsOf(Call &C) {
  return C.flattened(C.transpose(C.input(1), {1, 0}));
}

static Error pad(Call &C) {
  TC_TRY(Value Margins, marginsOf(C));
  Value Filler = C.input(2);
  if (!Filler && C.result().isQuantized())
    Filler = C.scalar(cast(C.resultType(), word(C.result().zero())));
  return C.yield(C.op("Pad", {C.input(0), Margins, Filler}));
}

static Error mirror(Call &C) {
  Value X = C.input(0);
  TC_TRY(Value Listed, marginsOf(C));
  TC_TRY(Shape Margins, C.sizes(Listed, "margins"));
  if (Margins.size() != 2 * X->rank())
    return C.fail("each axis needs two margins");
  // In one mode the edge itself is mirrored too.
  int64_t Skipped = C.Options.flag(0) ? 0 : 1;
  Shape Dims = X->shape();
  for (auto [Place, Margin] : llvm::enumerate(Margins)) {
    const Expr &Size = X->shape()[Place % X->rank()];
    TC_CHECK(
        C.require(lessEqual(index(Margin), index(sym::max(Size - Skipped, 0))),
                  "a margin is wider than what it mirrors"));
    Dims[Place % X->rank()] += Margin;
  }
  return C.yield(X->element(), Dims, [&](Indices I) {
    Shape At;
    for (auto [Index, Before, Size] : llvm::zip(I, Margins, X->shape())) {
      Expr Own = Index - Before;
      At.push_back(sym::min(sym::max(Own, Skipped - 1 - Own),
                            Size * 2 - 1 - Skipped - Own));
    }
    return C.raw(X, At);
  });
}

static Error updateSlice(Call &C) {
  Value X = C.input(0);
  Value Part = C.input(1);
  TC_CHECK(C.requireAlike({X, Part}, ops::AnyType));
  TC_TRY(auto Listed, C.elements(C.input(2), "starts", X->rank()));
  if (Listed.size() != X->rank() || Part->rank() != X->rank())
    return C.fail("the update and the starts must have the input's rank");
  Shape Starts;
  for (auto [Start, Size, Length] :
       llvm::zip(Listed, X->shape(), Part->shape())) {
    TC_TRY(Expr Room, C.size(index(Size - Length)));
    TC_TRY(Starts.emplace_back(), C.size(clamp(Start, 0, index(Room))));
  }
  return C.yield(C.update(X, Part->shape(), [&](const Value &SoFar, Indices I) {
    Shape At;
    for (auto [Index, Start] : llvm::zip(I, Starts))
      At.push_back(Index + Start);
    return graph::Assignment{C.raw(SoFar, At), C.raw(Part, I)};
  }));
}

ArrayRef<Builtin> slicingBuiltins() {
  static constexpr Builtin Table[] = {
      {2, "CONCATENATION", 1, concatenate},
      {151, "DYNAMIC_UPDATE_SLICE", 3, updateSlice},
      {100, "MIRROR_PAD", 2, mirror},
      {83, "PACK", 1, pack},
      {34, "PAD", 2, pad},
      {60, "PADV2", 2, pad},
      {112, "REVERSE_SEQUENCE", 2, reverseSequences},
      {105, "REVERSE_V2", 2, reverse},
      {65, "SLICE", 3, slice},
      {49, "SPLIT", 2, splitEvenly},
      {102, "SPLIT_V", 3, splitBySizes},
      {45, "STRIDED_SLICE", 4, [](Call &C) { return StridedSlice(C).run(); }},
      {88, "UNPACK", 1, unpack},
  };
  return Table;
}

} // namespace tensorc::tflite
