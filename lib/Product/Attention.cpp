#include "Product/Attention.h"

#include "Scalar/Rewrite.h"

namespace tensorc {

static bool isDotProduct(const Scalar &S) {
  return S.is(Op::Reduce) && S->Combine == Op::Add && S->Axes.size() == 1 &&
         S->Type == DType::F32 && S->term().is(Op::Mul);
}

/// Sets the sum that \p Value is an epilogue of, and its factors.
static bool matchWeightedSum(const Scalar &Value, AttentionProducts &A) {
  std::vector<Scalar> Reductions = collect(Value, Op::Reduce);
  if (Reductions.size() < 3 || !isDotProduct(Reductions.back()))
    return false;
  A.Weighted = Reductions.back();
  A.Key = A.Weighted->Axes[0];
  A.Weight = A.Weighted->term()->Args[0];
  A.Values = A.Weighted->term()->Args[1];
  if (contains(A.Values, Op::Reduce))
    std::swap(A.Weight, A.Values);
  Scalar Epilogue =
      replace(Value, {{A.Weighted.get(), variable(0, DType::F32, 1)}});
  return !contains(A.Values, Op::Reduce) && !contains(Epilogue, Op::Reduce);
}

/// Sets the maximum that the weights hold, and the score that it is of.
static bool matchPeak(AttentionProducts &A) {
  std::vector<Scalar> Inside = collect(A.Weight, Op::Reduce);
  auto Peak = llvm::find_if(
      Inside, [](const Scalar &R) { return R->Combine == Op::Max; });
  if (Peak == Inside.end() || uses(*Peak, A.Key) || (*Peak)->Axes.size() != 1 ||
      (*Peak)->Axes[0].extent() != A.Key.extent())
    return false;
  A.Peak = *Peak;
  A.Score = A.scoreAt(A.Key);
  return true;
}

/// Sets the one sum that the score holds, and its factors.
static bool matchDot(AttentionProducts &A) {
  std::vector<Scalar> Reductions = collect(A.Score, Op::Reduce);
  if (Reductions.size() != 1 || !isDotProduct(Reductions[0]))
    return false;
  A.Dot = Reductions[0];
  A.Depth = A.Dot->Axes[0];
  A.Queries = A.Dot->term()->Args[0];
  A.Keys = A.Dot->term()->Args[1];
  if (uses(A.Queries, A.Key))
    std::swap(A.Queries, A.Keys);
  return !uses(A.Queries, A.Key) && A.Depth.extent().constant().value_or(0) > 0;
}

std::optional<AttentionProducts> AttentionProducts::match(const Scalar &Value) {
  AttentionProducts A;
  if (!matchWeightedSum(Value, A) || !matchPeak(A) || !matchDot(A))
    return std::nullopt;
  return A;
}

Scalar AttentionProducts::scoreAt(const sym::Symbol &Axis) const {
  return instantiate(Peak->term(), Peak->Axes, sym::Expr(Axis));
}

} // namespace tensorc
