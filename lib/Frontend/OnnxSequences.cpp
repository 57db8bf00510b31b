// Sequences and optionals. They exist only while importing, so a sequence's
// length must be known by then.
#include "Frontend/OnnxImporter.h"
#include "Ops/Operators.h"

namespace tensorc::onnx {
using graph::Builder;
using graph::Value;
using Values = std::vector<Value>;

static Expected<Values> sequenceOf(const Site &At) {
  if (const auto *Sequence =
          At.Inputs.empty() ? nullptr : &At.Inputs[0].Sequence;
      Sequence && *Sequence)
    return **Sequence;
  return At.fail("its first input must be a sequence");
}

static Items asSequence(Values Tensors) {
  return {{.Sequence = std::move(Tensors)}};
}

/// Input \p I counted from the front. It must be less than \p Limit.
static Expected<Scalar> readPosition(Site &At, size_t I, int64_t Length,
                                     int64_t Limit) {
  Value V = At.tensor(I);
  if (V && (!isInteger(V->element()) || V->Type.count() != 1))
    return At.fail("the position must be one integer, not " + V->Type.str());
  Scalar Written =
      V ? cast(DType::I64, At.B.read(V, Shape(V->rank()))) : index(Limit - 1);
  Scalar Position = select(less(Written, 0), Written + index(Length), Written);
  TC_CHECK(At.B.require(
      inRange(Position, Limit),
      text("the position is out of range for a sequence of {0}", Length)));
  return Position;
}

static Expected<int64_t> readFixedPosition(Site &At, size_t I, int64_t Length,
                                           int64_t Limit) {
  TC_TRY(Scalar Position, readPosition(At, I, Length, Limit));
  if (!Position.is(Op::Const))
    return At.fail(
        "a position that is only known at run time is not supported");
  return Position->Value.Int;
}

/// Finds element \p Position, which counts from \p First, by halving.
static Expected<Value> pickAtRunTime(Builder B, ArrayRef<Value> Tensors,
                                     const sym::Expr &Position, int64_t First) {
  if (Tensors.size() == 1)
    return Tensors[0];
  int64_t Half = std::ssize(Tensors) / 2;
  graph::Region Front;
  graph::Region Back;
  TC_TRY(Front.Results.emplace_back(),
         pickAtRunTime(Builder(Front, B.Loc), Tensors.take_front(Half),
                       Position, First));
  TC_TRY(Back.Results.emplace_back(),
         pickAtRunTime(Builder(Back, B.Loc), Tensors.drop_front(Half), Position,
                       First + Half));
  TC_TRY(Values Picked,
         B.branch(B.scalar(less(index(Position), index(First + Half))),
                  std::move(Front), std::move(Back)));
  return Picked[0];
}

static Expected<Items> sequenceAt(Site &At) {
  TC_TRY(Values Tensors, sequenceOf(At));
  TC_TRY(Scalar Position,
         readPosition(At, 1, std::ssize(Tensors), std::ssize(Tensors)));
  if (Position.is(Op::Const))
    return asItems(Tensors[Position->Value.Int]);
  if (Tensors.empty())
    return At.fail("the sequence is empty");
  TC_TRY(sym::Expr Named, At.B.size(Position));
  TC_TRY(Value Picked, pickAtRunTime(At.B, Tensors, Named, 0));
  return asItems(Picked);
}

static Expected<Items> sequenceConstruct(Site &At) {
  TC_TRY(Values Tensors, At.tensors());
  return asSequence(Tensors);
}

static Expected<Items> sequenceInsert(Site &At) {
  TC_TRY(Values Tensors, sequenceOf(At));
  TC_TRY(int64_t Position, readFixedPosition(At, 2, std::ssize(Tensors),
                                             std::ssize(Tensors) + 1));
  if (!At.tensor(1))
    return At.fail("it needs a tensor to insert");
  Tensors.insert(Tensors.begin() + Position, At.tensor(1));
  return asSequence(Tensors);
}

static Expected<Items> sequenceErase(Site &At) {
  TC_TRY(Values Tensors, sequenceOf(At));
  TC_TRY(int64_t Position,
         readFixedPosition(At, 1, std::ssize(Tensors), std::ssize(Tensors)));
  Tensors.erase(Tensors.begin() + Position);
  return asSequence(Tensors);
}

static Expected<Items> sequenceLength(Site &At) {
  TC_TRY(Values Tensors, sequenceOf(At));
  return asItems(At.B.scalar(index(std::ssize(Tensors))));
}

static Expected<Items> sequenceMap(Site &At) {
  TC_TRY(Values Tensors, sequenceOf(At));
  TC_TRY(const Graph *Body, At.body("body"));
  std::vector<Values> Columns(Body->Outputs.size());
  for (size_t Position = 0; Position < Tensors.size(); ++Position) {
    Items Arguments;
    for (const Item &Input : At.Inputs) {
      if (Input.Sequence && Input.Sequence->size() != Tensors.size())
        return At.fail("the sequences differ in length");
      Arguments.push_back(
          {Input.Sequence ? (*Input.Sequence)[Position] : Input.Tensor});
    }
    TC_TRY(Items Row, At.Names.runInner(At, *Body, At.B, Arguments));
    for (auto [Column, Result] : llvm::zip(Columns, Row)) {
      if (Result.IsUnknown)
        return Items(Row.size(), Result);
      if (!Column.emplace_back(Result.Tensor))
        return At.fail("its body must give tensors");
    }
  }
  Items Results;
  for (const Values &Column : Columns)
    Results.push_back({.Sequence = Column});
  return Results;
}

static Expected<Items> concatFromSequence(Site &At) {
  TC_TRY(Values Tensors, sequenceOf(At));
  TC_TRY(int64_t Axis, At.integer("axis"));
  TC_TRY(int64_t IsNew, At.integer("new_axis", 0));
  for (Value &V : Tensors)
    if (IsNew != 0) {
      TC_TRY(V, ops::call(At.B, "Unsqueeze",
                          {V, ops::sizes(At.B, sym::Expr(Axis))}));
    }
  TC_TRY(Value Joined, ops::call(At.B, "Concat", Tensors, {{"axis", Axis}}));
  return asItems(Joined);
}

static Expected<Items> splitToSequence(Site &At) {
  constexpr int64_t MostParts = 4096;
  Value X = At.tensor(0);
  Value Lengths = At.tensor(1);
  TC_TRY(int64_t Axis, At.integer("axis", 0));
  TC_TRY(int64_t KeepsAxis, At.integer("keepdims", 1));
  int64_t Rank = X ? std::ssize(X->shape()) : 0;
  if (Axis < -Rank || Axis >= Rank)
    return At.fail(
        text("there is no axis {0} in a tensor of rank {1}", Axis, Rank));
  if (!Lengths || Lengths->rank() == 0) {
    std::optional<int64_t> Total = X->shape()[(Axis + Rank) % Rank].constant();
    Scalar Each = Lengths ? cast(DType::I64, At.B.read(Lengths, {})) : index(1);
    if (!Total || !Each.is(Op::Const) || Each->Value.Int < 1 ||
        *Total / Each->Value.Int > MostParts)
      return At.fail(
          "a sequence whose length is only known at run time is not supported",
          "--input-shapes or --dim can fix the size of the axis");
    Shape Parts;
    for (int64_t Left = *Total; Left > 0; Left -= Each->Value.Int)
      Parts.emplace_back(std::min(Left, Each->Value.Int));
    Lengths = ops::sizes(At.B, Parts);
  }
  std::optional<int64_t> Count = Lengths->Type.count().constant();
  if (!Count || *Count > MostParts + 1)
    return At.fail(
        "a sequence whose length is only known at run time is not supported");
  if (*Count == 0)
    return asSequence({});
  TC_TRY(Values Parts, ops::addOperator(At.B, "Split", {X, Lengths},
                                        {{"axis", Axis}}, *Count));
  for (Value &V : Parts)
    if (KeepsAxis == 0 && !At.tensor(1)) {
      TC_TRY(V, ops::call(At.B, "Squeeze",
                          {V, ops::sizes(At.B, sym::Expr(Axis))}));
    }
  return asSequence(Parts);
}

// An optional that has an element is that element.

static bool hasElement(const Site &At) {
  return !At.Inputs.empty() && (At.Inputs[0].Tensor || At.Inputs[0].Sequence);
}

static Expected<Items> optional(Site &At) {
  return hasElement(At) ? At.Inputs : Items(1);
}

static Expected<Items> optionalHasElement(Site &At) {
  return asItems(At.B.scalar(boolean(hasElement(At))));
}

static Expected<Items> optionalGetElement(Site &At) {
  if (!hasElement(At))
    return At.fail("the optional has no element");
  return At.Inputs;
}

ArrayRef<Form> sequenceForms() {
  static constexpr Form Table[] = {
      {"ConcatFromSequence", concatFromSequence},
      {"Optional", optional},
      {"OptionalGetElement", optionalGetElement},
      {"OptionalHasElement", optionalHasElement},
      {"SequenceAt", sequenceAt},
      {"SequenceConstruct", sequenceConstruct},
      {"SequenceEmpty", sequenceConstruct},
      {"SequenceErase", sequenceErase},
      {"SequenceInsert", sequenceInsert},
      {"SequenceLength", sequenceLength},
      {"SequenceMap", sequenceMap},
      {"SplitToSequence", splitToSequence},
  };
  return Table;
}

} // namespace tensorc::onnx
