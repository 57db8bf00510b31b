// Matrix products and determinants.
#include "Ops/Einsum.h"
#include "Ops/Reduction.h"

#include <cmath>

namespace tensorc::ops {

static Expected<Expr> innerSize(Definition &D, const Expr &Columns,
                                const Expr &Rows) {
  return D.unify(Columns, Rows,
                 text("the left matrix has {0} columns, but the right one has "
                      "{1} rows",
                      sym::toString(Columns), sym::toString(Rows)));
}

static Error matMul(Definition &D) {
  Value A = D.input(0);
  Value B = D.input(1);
  TC_CHECK(D.requireAlike(D.inputs(), Numbers));
  TC_CHECK(D.requireRank(A, 1, "left input"));
  TC_CHECK(D.requireRank(B, 1, "right input"));
  // A vector has no rows on the left, and no columns on the right.
  size_t RowAxes = A->rank() > 1 ? 1 : 0;
  size_t ColumnAxes = B->rank() > 1 ? 1 : 0;
  Indices Left = A->shape();
  Indices Right = B->shape();
  TC_TRY(Expr Inner,
         innerSize(D, Left.back(), Right.drop_back(ColumnAxes).back()));
  TC_TRY(Shape Dims, D.broadcast({Left.drop_back(1 + RowAxes).vec(),
                                  Right.drop_back(1 + ColumnAxes).vec()}));
  size_t Batch = Dims.size();
  llvm::append_range(Dims, Left.drop_back().take_back(RowAxes));
  llvm::append_range(Dims, Right.take_back(ColumnAxes));
  return D.yield(A->element(), Dims, [&](Indices I) {
    auto At = [&](Indices BatchDims, Indices First, Indices Second) {
      Shape All = graph::unbroadcast(I.take_front(Batch), BatchDims);
      llvm::append_range(All, First);
      llvm::append_range(All, Second);
      return All;
    };
    return Definition::sum(Inner, [&](Indices K) {
      return D.read(A, At(Left.drop_back(1 + RowAxes), I.slice(Batch, RowAxes),
                          K)) *
             D.read(B, At(Right.drop_back(1 + ColumnAxes), K,
                          I.take_back(ColumnAxes)));
    });
  });
}

static Error gemm(Definition &D) {
  Value A = D.input(0);
  Value B = D.input(1);
  Value C = D.input(2);
  TC_CHECK(D.requireAlike(D.inputs(), Numbers));
  TC_CHECK(D.requireRank(A, 1, "first input"));
  TC_CHECK(D.requireExactRank(B, 2, "second input"));
  double Alpha = D.real("alpha", 1);
  double Beta = D.real("beta", 1);
  if (!isFloat(A->element()) &&
      (Alpha != std::trunc(Alpha) || Beta != std::trunc(Beta)))
    return D.fail("alpha and beta must be whole for integer matrices");
  auto Oriented = [](bool Transposed, Shape Items) {
    if (Transposed && Items.size() > 1)
      std::iter_swap(Items.rbegin(), Items.rbegin() + 1);
    return Items;
  };
  bool FlipA = D.flag("transA");
  bool FlipB = D.flag("transB");
  Shape Left = Oriented(FlipA, A->shape());
  Shape Right = Oriented(FlipB, B->shape());
  TC_TRY(Expr Inner, innerSize(D, Left.back(), Right[0]));
  size_t Last = Left.size() - 1;
  Shape Dims = replaced(Left, Last, Right[1]);
  TC_CHECK(D.requireBroadcastsTo(C, Dims, "bias"));
  return D.yield(A->element(), Dims, [&](Indices I) {
    Scalar Product =
        Alpha * Definition::sum(Inner, [&](Indices K) {
          return D.read(A, Oriented(FlipA, replaced(I, Last, K[0]))) *
                 D.read(B, Oriented(FlipB, {K[0], I[Last]}));
        });
    return C && Beta != 0 ? Product + Beta * D.readBroadcast(C, I) : Product;
  });
}

/// Each row times the matrices of the groups that it selects.
static Error groupedMatMul(Definition &D) {
  Value X = D.input(0);
  Value Weights = D.input(1);
  Value Chosen = D.input(2);
  Value Bias = D.input(3);
  TC_CHECK(D.requireAlike({X, Weights, Bias}, Floats));
  TC_CHECK(D.requireExactRank(X, 2, "input"));
  TC_CHECK(D.requireExactRank(Weights, 3, "weights"));
  TC_CHECK(D.requireExactRank(Chosen, 2, "indices"));
  bool Flips = D.flag("transB");
  const Expr &Groups = Weights->shape()[0];
  TC_TRY(Expr Inner,
         innerSize(D, X->shape()[1], Weights->shape()[Flips ? 2 : 1]));
  Shape Dims{X->shape()[0], Chosen->shape()[1],
             Weights->shape()[Flips ? 1 : 2]};
  TC_CHECK(D.requireShape(Chosen, {Dims[0], Dims[1]}, "indices"));
  TC_CHECK(D.requireShape(Bias, {Groups, Dims[2]}, "bias"));
  TC_CHECK(D.requireIndexable(Groups, Chosen));
  return D.yield(X->element(), Dims, [&](Indices I) {
    Scalar Own =
        checked(cast(DType::I64, D.read(Chosen, I.take_front(2))),
                index(Groups), D.Loc.describe("a group is out of range"));
    Scalar Column = index(I[2]);
    Scalar Sum = Definition::sum(Inner, [&](Indices K) {
      Scalar Row = index(K[0]);
      return D.read(X, {I[0], K[0]}) *
             D.readAt(Weights,
                      {Own, Flips ? Column : Row, Flips ? Row : Column});
    });
    return Bias ? Sum + D.readAt(Bias, {Own, Column}) : Sum;
  });
}

/// Gaussian elimination with partial pivoting, on all the matrices at once.
static Error determinant(Definition &D) {
  Value X = D.input(0);
  TC_CHECK(D.requireAlike(X, Floats));
  TC_CHECK(D.requireRank(X, 2, "input"));
  Shape Batches = ArrayRef(X->shape()).drop_back(2);
  TC_TRY(Expr Size, D.unify(X->shape().back(), X->shape()[Batches.size()],
                            "the matrices are not square"));
  Expr Count = sym::product(Batches);
  DType Type = arithmeticType(X->element());
  Value Flat = D.reshaped(X, {Count, Size, Size});
  Value First = D.compute(Type, Flat->shape(),
                          [&](Indices I) { return D.read(Flat, I); });
  auto Eliminate = [&](const Expr &K,
                       ArrayRef<Value> Carried) -> Expected<graph::Step> {
    const Value &A = Carried[0];
    Value Pivots = D.compute(DType::I64, Count, [&](Indices I) {
      return positionOf(Op::Max, Size, [&](Indices R) {
        return select(less(index(R[0]), index(K)), constant(Type, -1),
                      apply(Op::Abs, D.read(A, {I[0], R[0], K})));
      });
    });
    auto At = [&](const Expr &Matrix, const Scalar &Row, const Expr &Column) {
      return D.readAt(A, {index(Matrix), Row, index(Column)});
    };
    // Row K takes the pivot's place. Rows up to K are not needed again.
    Value Rest = D.compute(Type, A->shape(), [&](Indices I) {
      Scalar Top = D.read(Pivots, I[0]);
      Scalar Row = select(equal(index(I[1]), Top), index(K), index(I[1]));
      Scalar Pivot = At(I[0], Top, K);
      Scalar Ratio = select(equal(Pivot, 0), Pivot, At(I[0], Row, K) / Pivot);
      return At(I[0], Row, I[2]) - Ratio * At(I[0], Top, I[2]);
    });
    return graph::Step{
        {Rest, D.compute(Type, Count, [&](Indices I) {
           Scalar Top = D.read(Pivots, I);
           Scalar Product = D.read(Carried[1], I) * At(I[0], Top, K);
           return select(equal(Top, index(K)), Product, -Product);
         })}};
  };
  TC_TRY(auto Last, D.repeat(Size, {First, D.fill(Type, Count, 1)}, Eliminate));
  return D.yield(X->element(), Batches, [&](Indices I) {
    return D.read(Last[1], sym::flatten(I, Batches));
  });
}

ArrayRef<Operator> matrixOperators() {
  static constexpr Operator Table[] = {
      {"Det", 1, 1, determinant}, {"Einsum", 1, Operator::Many, einsum},
      {"Gemm", 2, 3, gemm},       {"GroupedMatMul", 3, 4, groupedMatMul},
      {"MatMul", 2, 2, matMul},
  };
  return Table;
}

} // namespace tensorc::ops
