#include "Schedule/Contraction.h"

#include "Scalar/Rewrite.h"

namespace tensorc::loop {
using sym::Symbol;

/// \p Sum with its axes in the order in which \p Factor lies in memory, and
/// joined where it allows.
static Scalar followMemory(const Scalar &Sum, const Scalar &Factor) {
  std::vector<Scalar> Loads = collect(Factor, Op::Load);
  if (Loads.empty())
    return Sum;
  auto Stride = [&](const Symbol &Axis) {
    return std::abs(
        sym::estimate(strideAlong(*Loads[0], Axis).value_or(1 << 30)));
  };
  std::vector<Symbol> Axes = Sum->Axes;
  llvm::stable_sort(Axes,
                    [&](auto &A, auto &B) { return Stride(A) > Stride(B); });
  return mergeReductionAxes(reduce(Op::Add, Axes, Sum->Args[0]), Factor);
}

std::optional<Contraction> Contraction::match(Nest N, Op Product) {
  std::vector<Scalar> Reductions = collect(N.Value, Op::Reduce);
  if (N.Axes.empty() || Reductions.size() != 1 ||
      Reductions[0]->Combine != Op::Add || !Reductions[0]->Args[0].is(Product))
    return std::nullopt;
  Symbol Column = N.Axes.back();
  ArrayRef<Scalar> Factors = Reductions[0]->Args[0]->Args;
  size_t Side = uses(Factors[0], Column) ? 0 : 1;
  if (!uses(Factors[Side], Column) || uses(Factors[1 - Side], Column))
    return std::nullopt;
  Scalar Sum = followMemory(Reductions[0], Factors[1 - Side]);
  if (!Sum.is(Op::Reduce) || !Sum->Args[0].is(Product))
    return std::nullopt;
  N.Value = replace(N.Value, {{Reductions[0].get(), Sum}});
  Scalar Streamed = Sum->Args[0]->Args[Side];
  ArrayRef<Symbol> Others = ArrayRef(N.Axes).drop_back();
  return Contraction{N,
                     Sum,
                     Sum->Args[0]->Args[1 - Side],
                     Streamed,
                     Column,
                     axesUsedBy(Streamed, Others, false),
                     axesUsedBy(Streamed, Others)};
}

} // namespace tensorc::loop
