// Operators that reduce along axes.
#include "Ops/Reduction.h"

#include "Ops/Elementwise.h"

#include <cmath>

namespace tensorc::ops {

Group::Group(Definition &D, Value X, Shape Start, Shape Extents)
    : D(D), X(std::move(X)), Start(std::move(Start)),
      Extents(std::move(Extents)) {}

Group::Group(Definition &D, const Value &X, Indices At,
             const std::vector<bool> &Reduced)
    : Group(D, X, At.vec(), X->shape()) {
  for (auto [Index, Extent, IsReduced] : llvm::zip(Start, Extents, Reduced))
    (IsReduced ? Index : Extent) = IsReduced ? 0 : 1;
}

Scalar Group::reduce(Op Combine, Mapping Map) {
  Shape Long = Extents;
  llvm::erase(Long, 1);
  return Definition::reduce(Combine, Long, [&](Indices K) {
    Shape Member = Start;
    for (auto [Index, Extent] : llvm::zip(Member, Extents))
      if (Extent != 1)
        Index += K.consume_front();
    Scalar Element = D.read(X, Member);
    return Map ? Map(Element) : Element;
  });
}

Scalar Group::mean(Mapping Map) {
  Scalar Sum = reduce(Op::Add, Map);
  // ONNX leaves the mean of nothing open, and ONNX Runtime gives zero.
  return Sum / cast(Sum->Type, index(sym::max(sym::product(Extents), 1)));
}

Scalar Group::norm(double Power) {
  return root(
      reduce(Op::Add, [&](const Scalar &E) { return magnitudeTo(E, Power); }),
      Power);
}

std::vector<bool> axesFrom(size_t First, size_t Last, size_t Rank) {
  std::vector<bool> Reduced(Rank);
  for (size_t Axis = First; Axis < Last; ++Axis)
    Reduced[Axis] = true;
  return Reduced;
}

Scalar magnitudeTo(const Scalar &X, double Power) {
  return raise(Power == 2 ? X : apply(Op::Abs, X), constant(DType::F64, Power));
}

static Scalar asReal(const Scalar &X) {
  return isFloat(X->Type) ? X : cast(DType::F64, X);
}

Scalar root(const Scalar &X, double Power) {
  return Power == 2 ? apply(Op::Sqrt, asReal(X))
                    : raise(X, constant(DType::F64, 1 / Power));
}

static Error yieldReduced(Definition &D, ArrayRef<Scalar> Axes, bool KeepDims,
                          function_ref<Scalar(Group &)> Reduce) {
  Value X = D.input(0);
  std::vector<Scalar> Reduced = markAxes(Axes, X->rank());
  Shape Kept;
  Shape Extents;
  for (auto [Dim, IsReduced] : llvm::zip(X->shape(), Reduced)) {
    Kept.push_back(D.pick(IsReduced, 1, Dim));
    Extents.push_back(D.pick(IsReduced, Dim, 1));
  }
  bool AreKnown =
      llvm::all_of(Axes, [](const Scalar &A) { return A.is(Op::Const); });
  Shape Dims = KeepDims ? Kept : D.without(X->shape(), Reduced, Axes.size());
  bool Drops = !KeepDims && AreKnown;
  Value Result = D.compute(X->element(), Drops ? Dims : Kept, [&](Indices I) {
    Shape Start;
    for (const Scalar &IsReduced : Reduced)
      Start.push_back(Drops && IsReduced.isConstant(1) ? 0 : I.consume_front());
    Group Members(D, X, Start, Extents);
    return Reduce(Members);
  });
  return D.yield(KeepDims || Drops ? Result : D.reshaped(Result, Dims));
}

static Error reduction(Definition &D, unsigned Classes,
                       function_ref<Scalar(Group &)> Reduce) {
  TC_CHECK(D.requireAlike(D.input(0), Classes));
  size_t Rank = D.input(0)->rank();
  TC_TRY(auto Axes, D.distinctAxes(D.input(1), Rank,
                                   D.flag("noop_with_empty_axes") ? 0 : Rank));
  return yieldReduced(D, Axes, D.flag("keepdims", true), Reduce);
}

template <Op Combine> static Error reduceWith(Definition &D) {
  return reduction(D, infoOf(Combine).Types,
                   [](Group &G) { return G.reduce(Combine); });
}

static Error reduceMean(Definition &D) {
  return reduction(D, Numbers, [](Group &G) { return G.mean(); });
}

static Error reduceSumSquare(Definition &D) {
  return reduction(D, Numbers,
                   [](Group &G) { return G.reduce(Op::Add, square); });
}

template <int Power> static Error reduceNorm(Definition &D) {
  return reduction(D, Numbers, [](Group &G) { return G.norm(Power); });
}

static Error reduceLogSum(Definition &D) {
  return reduction(D, Numbers, [](Group &G) {
    return apply(Op::Log, G.reduce(Op::Add, asReal));
  });
}

static Error reduceLogSumExp(Definition &D) {
  return reduction(D, Numbers, [](Group &G) {
    Scalar Peak = G.reduce(Op::Max, asReal);
    Peak = select(less(apply(Op::Abs, Peak), HUGE_VAL), Peak,
                  constant(Peak->Type, 0));
    return Peak + apply(Op::Log, G.reduce(Op::Add, [&](const Scalar &E) {
             return apply(Op::Exp, asReal(E) - Peak);
           }));
  });
}

static Error globalPool(Definition &D, function_ref<Scalar(Group &)> Reduce) {
  Value X = D.input(0);
  TC_CHECK(D.requireAlike(X, Floats));
  TC_CHECK(D.requireRank(X, 2, "input"));
  TC_TRY(auto All, D.axes(nullptr, X->rank(), X->rank()));
  return yieldReduced(D, ArrayRef(All).drop_front(2), true, Reduce);
}

static Error globalAveragePool(Definition &D) {
  return globalPool(D, [](Group &G) { return G.mean(); });
}

static Error globalMaxPool(Definition &D) {
  return globalPool(D, [](Group &G) { return G.reduce(Op::Max); });
}

static Error globalLpPool(Definition &D) {
  double Power = D.real("p", 2);
  return globalPool(D, [&](Group &G) { return G.norm(Power); });
}

Scalar positionOf(Op Combine, const Expr &Length, graph::ElementFn Element,
                  bool Last) {
  Scalar Best = Definition::reduce(Combine, Length, Element);
  return Definition::reduce(Last ? Op::Max : Op::Min, Length, [&](Indices K) {
    Scalar Here = Element(K);
    return select(either(equal(Here, Best), notEqual(Here, Here)), index(K[0]),
                  index(Last ? 0 : Length - 1));
  });
}

template <Op Combine> static Error argExtremum(Definition &D) {
  Value X = D.input(0);
  TC_CHECK(D.requireAlike(X, Numbers));
  TC_TRY(size_t Axis, D.axis(D.integer("axis", 0), X->rank()));
  bool KeepDims = D.flag("keepdims", true);
  bool Last = D.flag("select_last_index");
  const Expr &Length = X->shape()[Axis];
  TC_CHECK(D.require(less(0, index(Length)), "the axis is empty"));
  Shape Dims = spliced(X->shape(), Axis, Axis + 1, Shape(KeepDims ? 1 : 0, 1));
  return D.yield(DType::I64, Dims, [&](Indices I) {
    return positionOf(
        Combine, Length,
        [&](Indices K) {
          return D.read(X, spliced(I, Axis, Axis + (KeepDims ? 1 : 0), K));
        },
        Last);
  });
}

static Error hardmax(Definition &D) {
  Value X = D.input(0);
  TC_CHECK(D.requireAlike(X, Floats));
  TC_TRY(size_t Axis, D.axis(D.integer("axis", -1), X->rank()));
  return D.yield(X->element(), X->shape(), [&](Indices I) {
    return equal(index(I[Axis]),
                 positionOf(Op::Max, X->shape()[Axis], [&](Indices K) {
                   return D.read(X, replaced(I, Axis, K[0]));
                 }));
  });
}

ArrayRef<Operator> reductionOperators() {
  static constexpr Operator Table[] = {
      {"ArgMax", 1, 1, argExtremum<Op::Max>},
      {"ArgMin", 1, 1, argExtremum<Op::Min>},
      {"GlobalAveragePool", 1, 1, globalAveragePool},
      {"GlobalLpPool", 1, 1, globalLpPool},
      {"GlobalMaxPool", 1, 1, globalMaxPool},
      {"Hardmax", 1, 1, hardmax},
      {"ReduceL1", 1, 2, reduceNorm<1>},
      {"ReduceL2", 1, 2, reduceNorm<2>},
      {"ReduceLogSum", 1, 2, reduceLogSum},
      {"ReduceLogSumExp", 1, 2, reduceLogSumExp},
      {"ReduceMax", 1, 2, reduceWith<Op::Max>},
      {"ReduceMean", 1, 2, reduceMean},
      {"ReduceMin", 1, 2, reduceWith<Op::Min>},
      {"ReduceProd", 1, 2, reduceWith<Op::Mul>},
      {"ReduceSum", 1, 2, reduceWith<Op::Add>},
      {"ReduceSumSquare", 1, 2, reduceSumSquare},
  };
  return Table;
}

} // namespace tensorc::ops
