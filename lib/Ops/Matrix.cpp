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
  if (A->rank() != 2 || B->rank() != 2)
    return D.fail("the first two inputs must be matrices");
  double Alpha = D.real("alpha", 1);
  double Beta = D.real("beta", 1);
  if (!isFloat(A->element()) &&
      (Alpha != std::trunc(Alpha) || Beta != std::trunc(Beta)))
    return D.fail("alpha and beta must be whole for integer matrices");
  auto Oriented = [](bool Transposed, const Expr &Row, const Expr &Column) {
    return Transposed ? Shape{Column, Row} : Shape{Row, Column};
  };
  bool FlipA = D.flag("transA");
  bool FlipB = D.flag("transB");
  Shape Left = Oriented(FlipA, A->shape()[0], A->shape()[1]);
  Shape Right = Oriented(FlipB, B->shape()[0], B->shape()[1]);
  TC_TRY(Expr Inner, innerSize(D, Left[1], Right[0]));
  Shape Dims{Left[0], Right[1]};
  TC_CHECK(D.requireBroadcastsTo(C, Dims, "bias"));
  return D.yield(A->element(), Dims, [&](Indices I) {
    Scalar Product = Alpha * Definition::sum(Inner, [&](Indices K) {
                       return D.read(A, Oriented(FlipA, I[0], K[0])) *
                              D.read(B, Oriented(FlipB, K[0], I[1]));
                     });
    return C && Beta != 0 ? Product + Beta * D.readBroadcast(C, I) : Product;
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
      {"Det", 1, 1, determinant},
      {"Einsum", 1, Operator::Many, einsum},
      {"Gemm", 2, 3, gemm},
      {"MatMul", 2, 2, matMul},
  };
  return Table;
}

} // namespace tensorc::ops
