// Matrix products, and attention.
#include "Ops/Definition.h"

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
    return Definition::sum(Inner, [&](Indices K) {
      return D.readBroadcast(A, spliced(I, Batch + RowAxes, I.size(), K)) *
             D.readBroadcast(B, spliced(I, Batch, Batch + RowAxes, K));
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

/// Queries, keys and values are [batch, heads, sequence, size], with a mask to
/// add to the scores. ONNX's other forms are refused by their attributes.
static Error attention(Definition &D) {
  Value Query = D.input(0);
  Value Key = D.input(1);
  Value Values = D.input(2);
  Value Mask = D.input(3);
  TC_CHECK(D.requireAlike(D.inputs(), Floats));
  if (Query->rank() != 4 || Key->rank() != 4 || Values->rank() != 4)
    return D.fail("the queries, keys and values must have rank 4");
  const Shape &Q = Query->shape();
  const Shape &K = Key->shape();
  const Shape &V = Values->shape();
  for (const auto &[A, B] :
       {std::pair(Q[0], K[0]), std::pair(Q[0], V[0]), std::pair(Q[1], K[1]),
        std::pair(Q[1], V[1]), std::pair(K[2], V[2]), std::pair(Q[3], K[3])})
    TC_CHECK(D.unify(A, B, "the queries, keys and values do not fit together")
                 .takeError());
  Shape ScoreDims = replaced(Q, 3, K[2]);
  TC_CHECK(D.requireBroadcastsTo(Mask, ScoreDims, "mask"));

  DType Type = arithmeticType(Query->element());
  Scalar Scale = constant(Type, D.real("scale", 1));
  if (!D.has("scale"))
    Scale = 1 / apply(Op::Sqrt, cast(Type, index(Q[3])));
  Value Scores = D.compute(Type, ScoreDims, [&](Indices I) {
    Scalar Score = Scale * Definition::sum(Q[3], [&](Indices C) {
                     return D.read(Query, {I[0], I[1], I[2], C[0]}) *
                            D.read(Key, {I[0], I[1], I[3], C[0]});
                   });
    return Mask ? Score + D.readBroadcast(Mask, I) : Score;
  });
  Value Weights = D.compute(
      Type, ScoreDims, [&](Indices I) { return softmaxAt(D, Scores, I, 3); });
  return D.yield(Query->element(), replaced(Q, 3, V[3]), [&](Indices I) {
    return Definition::sum(K[2], [&](Indices J) {
      return D.read(Weights, {I[0], I[1], I[2], J[0]}) *
             D.read(Values, {I[0], I[1], J[0], I[3]});
    });
  });
}

ArrayRef<Operator> matrixOperators() {
  static constexpr Operator Table[] = {
      {"Attention", 3, 4, attention},
      {"Gemm", 2, 3, gemm},
      {"MatMul", 2, 2, matMul},
  };
  return Table;
}

} // namespace tensorc::ops
