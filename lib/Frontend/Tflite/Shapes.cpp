// The operators that change shapes, make tensors or gather elements.
#include "Frontend/Tflite/Call.h"

namespace tensorc::tflite {

static Error reshapeTensor(Call &C) {
  // Old files have the shape among the options, with [0] for a scalar. Where it
  // is missing there too, TFLite Micro takes the result's.
  Value Wanted = C.input(1);
  if (!Wanted || Wanted->rank() != 1 || !isInteger(Wanted->element())) {
    std::vector<int64_t> Dims = C.Options.list<int32_t>(0);
    if (Dims.empty())
      Dims = C.result().Dims;
    if (Dims == std::vector<int64_t>{0})
      Dims.clear();
    Wanted = C.list({Dims.begin(), Dims.end()});
  }
  return C.yield(C.op("Reshape", {C.input(0), Wanted}, {{"allowzero", 1}}));
}

static Error squeeze(Call &C) {
  std::vector<int64_t> Axes = C.Options.list<int32_t>(0);
  return C.yield(
      C.op("Squeeze",
           {C.input(0),
            Axes.empty() ? nullptr : C.list({Axes.begin(), Axes.end()})}));
}

static Error expandDims(Call &C) {
  TC_TRY(size_t Axis, C.knownAxis(1, C.input(0)->rank() + 1));
  return C.yield(C.reshape(
      C.input(0), ops::spliced(C.input(0)->shape(), Axis, Axis, Expr(1))));
}

static Error permute(Call &C) {
  TC_TRY(auto Listed, C.known(1, "order"));
  Shape Order;
  for (int64_t Each : Listed) {
    TC_TRY(int64_t Axis, C.axis(Each, Listed.size()));
    Order.emplace_back(Axis);
  }
  return C.yield(C.transpose(C.input(0), Order));
}

static Error broadcastShapes(Call &C) {
  TC_TRY(Shape A, C.sizes(C.input(0), "first shape"));
  TC_TRY(Shape B, C.sizes(C.input(1), "second shape"));
  TC_TRY(Shape Both, C.broadcast({A, B}));
  return C.yield(C.list(Both));
}

static Error zerosLike(Call &C) {
  return C.yield(C.fill(C.input(0)->element(), C.input(0)->shape(), 0));
}

static Error oneHot(Call &C) {
  enum : uint8_t { Places, Depth, On, Off };
  const Shape &Own = C.input(Places)->shape();
  TC_TRY(size_t Axis, C.axis(C.option(0), Own.size() + 1));
  TC_TRY(Scalar Count, C.singleInteger(C.input(Depth), "depth"));
  TC_TRY(Expr Size, C.size(Count));
  Value IsOn = C.compute(
      DType::Bool, ops::spliced(Own, Axis, Axis, Size), [&](Indices I) {
        return equal(
            cast(DType::I64,
                 C.read(C.input(Places), ops::spliced(I, Axis, Axis + 1, {}))),
            index(I[Axis]));
      });
  return C.yield(C.op("Where", {IsOn, C.input(On), C.input(Off)}));
}

static Error gather(Call &C) {
  Value X = C.input(0);
  Value Places = C.input(1);
  TC_TRY(size_t Axis, C.axis(C.option(0), X->rank()));
  int64_t Batches = C.option(1);
  Batches += Batches < 0 ? std::ssize(Places->shape()) : 0;
  if (Batches == 0)
    return C.yield(
        C.op("Gather", {X, Places}, {{"axis", static_cast<int64_t>(Axis)}}));
  if (Batches < 0 || std::cmp_greater(Batches, std::min(Axis, Places->rank())))
    return C.fail("there are too many batch axes");
  TC_CHECK(
      C.requireShape(Places,
                     ops::spliced(Places->shape(), 0, Batches,
                                  ArrayRef(X->shape()).take_front(Batches)),
                     "indices"));
  TC_CHECK(C.requireIndexable(X->shape()[Axis], Places));
  Indices Own = ArrayRef(Places->shape()).drop_front(Batches);
  return C.yield(
      X->element(), ops::spliced(X->shape(), Axis, Axis + 1, Own),
      [&](Indices I) {
        Shape From = ops::spliced(I.slice(Axis, Own.size()), 0, 0,
                                  I.take_front(Batches));
        std::vector<Scalar> At =
            ops::asScalars(ops::spliced(I, Axis, Axis + Own.size(), Expr(0)));
        At[Axis] = C.checkedIndex(C.read(Places, From), X->shape()[Axis], Axis);
        return C.rawAt(X, At);
      });
}

static Error lookUp(Call &C) {
  TC_TRY(Value Rows, C.result().isQuantized() ? C.input(1) : C.real(1));
  return C.yield(C.op("Gather", {Rows, C.input(0)}));
}

static Error scatter(Call &C) {
  TC_TRY(Shape Dims, C.sizes(C.input(2), "shape"));
  Value Zeros = C.fill(C.input(1)->element(), Dims, 0);
  return C.yield(C.op("ScatterND", {Zeros, C.input(0), C.input(1)},
                      {{"reduction", "add"}}));
}

/// The places are one number, a list of them, or a row for each value.
static Error scatterOverDefault(Call &C) {
  enum : uint8_t { Places, Dims, Values, Default };
  Value At = C.input(Places);
  if (At->rank() < 2) {
    TC_TRY(At, C.reshape(At, {At->Type.count(), 1}));
  }
  TC_TRY(Value Filler, C.reshape(C.input(Default), {}));
  TC_TRY(Value Start, C.op("Expand", {Filler, C.input(Dims)}));
  TC_TRY(Value Each,
         C.op("Expand", {C.input(Values), C.list({At->shape()[0]})}));
  return C.yield(C.op("ScatterND", {Start, At, Each}));
}

/// \p Matrices with the last axis of \p Diagonals on their diagonals.
static Error setDiagonals(Call &C, const Value &Matrices,
                          const Value &Diagonals) {
  TC_CHECK(C.requireAlike({Matrices, Diagonals}, ops::AnyType));
  TC_CHECK(C.requireRank(Matrices, 2, "input"));
  const Shape &Dims = Matrices->shape();
  size_t Row = Dims.size() - 2;
  TC_CHECK(C.requireShape(
      Diagonals,
      ops::spliced(Dims, Row, Row + 2, sym::min(Dims[Row], Dims[Row + 1])),
      "diagonal"));
  return C.yield(Matrices->element(), Dims, [&](Indices I) {
    Scalar IsOn = equal(index(I[Row]), index(I[Row + 1]));
    return select(IsOn, C.raw(Diagonals, I.drop_back(), IsOn),
                  C.raw(Matrices, I));
  });
}

static Error diagonalMatrices(Call &C) {
  Value X = C.input(0);
  TC_CHECK(C.requireRank(X, 1, "input"));
  Shape Dims = X->shape();
  Dims.push_back(X->shape().back());
  return setDiagonals(
      C, C.fill(X->element(), Dims, static_cast<double>(C.result().zero())), X);
}

static Error forward(Call &C, StringRef Name) {
  return C.yield(C.op(Name, C.inputs()));
}

ArrayRef<Builtin> shapeBuiltins() {
  static constexpr Builtin Table[] = {
      {145, "BROADCAST_ARGS", 2, broadcastShapes},
      {130, "BROADCAST_TO", 2, [](Call &C) { return forward(C, "Expand"); }},
      // A sparse constant is written out as it is read.
      {124, "DENSIFY", 1, [](Call &C) { return C.yield(C.input(0)); }},
      {7, "EMBEDDING_LOOKUP", 2, lookUp},
      {70, "EXPAND_DIMS", 2, expandDims},
      {94, "FILL", 2, [](Call &C) { return forward(C, "ConstantOfShape"); }},
      {36, "GATHER", 2, gather},
      {107, "GATHER_ND", 2, [](Call &C) { return forward(C, "GatherND"); }},
      {113, "MATRIX_DIAG", 1, diagonalMatrices},
      {115, "MATRIX_SET_DIAG", 2,
       [](Call &C) { return setDiagonals(C, C.input(0), C.input(1)); }},
      {85, "ONE_HOT", 4, oneHot},
      {96, "RANGE", 3, [](Call &C) { return forward(C, "Range"); }},
      {110, "RANK", 1,
       [](Call &C) {
         return C.yield(C.scalar(word(std::ssize(C.input(0)->shape()))));
       }},
      {22, "RESHAPE", 1, reshapeTensor},
      {122, "SCATTER_ND", 3, scatter},
      {77, "SHAPE", 1, [](Call &C) { return forward(C, "Shape"); }},
      {68, "SPARSE_TO_DENSE", 4, scatterOverDefault},
      {43, "SQUEEZE", 1, squeeze},
      {69, "TILE", 2, [](Call &C) { return forward(C, "Tile"); }},
      {39, "TRANSPOSE", 2, permute},
      {93, "ZEROS_LIKE", 1, zerosLike},
  };
  return Table;
}

} // namespace tensorc::tflite
