#include "cpu/Attention.h"

#include "Ops/Elementwise.h"
#include "Scalar/Rewrite.h"

#include "llvm/Support/CheckedArithmetic.h"

#include <cmath>

namespace tensorc::cpu {
using namespace loop;
using sym::Symbol;

/// How much the integer \p S grows with \p Axis, if that is a constant.
static std::optional<int64_t> slopeOf(const Scalar &S, const Symbol &Axis) {
  if (!uses(S, Axis))
    return 0;
  if (std::optional<sym::Expr> Index = S.asIndex()) {
    std::optional<sym::Expr> Stride = sym::strideOf(*Index, Axis);
    return Stride ? Stride->constant() : std::nullopt;
  }
  if (!S.is(Op::Add) && !S.is(Op::Sub))
    return std::nullopt;
  std::optional<int64_t> Left = slopeOf(S->Args[0], Axis);
  std::optional<int64_t> Right = slopeOf(S->Args[1], Axis);
  if (!Left || !Right)
    return std::nullopt;
  return S.is(Op::Add) ? llvm::checkedAdd(*Left, *Right)
                       : llvm::checkedSub(*Left, *Right);
}

static void findBounds(const Scalar &Visible, Attention &A) {
  if (Visible.is(Op::And)) {
    findBounds(Visible->Args[0], A);
    findBounds(Visible->Args[1], A);
    return;
  }
  bool IsNegated = Visible.is(Op::Not);
  const Scalar &Test = IsNegated ? Visible->Args[0] : Visible;
  if ((!Test.is(Op::Le) && !Test.is(Op::Lt)) ||
      Test->Args[0]->Type != DType::I64 || uses(Test, A.Group))
    return;
  Scalar Margin = Test->Args[IsNegated ? 0 : 1] - Test->Args[IsNegated ? 1 : 0];
  std::optional<int64_t> ByKey = slopeOf(Margin, A.Key);
  std::optional<int64_t> ByQuery = slopeOf(Margin, A.Query);
  if (ByKey && ByQuery && *ByKey != 0)
    A.Bounds.push_back({Visible, *ByKey > 0, *ByQuery > 0});
}

/// A condition without which \p Score is minus infinity, or null. A mask may
/// replace a score, or be added to it.
static Scalar visibilityOf(const Scalar &Score) {
  if (Score.is(Op::Add))
    return both(visibilityOf(Score->Args[0]), visibilityOf(Score->Args[1]));
  if (!Score.is(Op::Select))
    return {};
  if (Score->Args[2].isConstant(-HUGE_VAL))
    return both(Score->Args[0], visibilityOf(Score->Args[1]));
  return Score->Args[1].isConstant(-HUGE_VAL) ? logicalNot(Score->Args[0])
                                              : Scalar();
}

/// Sets Otherwise, if the weights are a softmax along Key.
static bool matchSoftmax(Attention &A) {
  Symbol Other("other", A.Key.extent());
  Scalar Softmax =
      ops::expOfGap(A.Score - A.Peak) *
      (1 / reduce(Op::Add, Other, ops::expOfGap(A.scoreAt(Other) - A.Peak)));
  Scalar Zero = constant(DType::F32, 0);
  if (A.Score.is(Op::Select) && A.Score->Args[2].isConstant(-HUGE_VAL) &&
      equivalent(A.Weight, select(A.Score->Args[0], Softmax, Zero)))
    A.Otherwise = Attention::Fallback::ZeroIfAllHidden;
  else if (equivalent(A.Weight,
                      select(notEqual(Softmax, Softmax), Zero, Softmax)))
    A.Otherwise = Attention::Fallback::ZeroIfNan;
  else
    return equivalent(A.Weight, Softmax);
  return true;
}

/// Sets Query, Group and Batches.
static void assignAxes(Attention &A) {
  constexpr int64_t LargestGroup = 16;
  A.Batches = ArrayRef(A.N.Axes).drop_back();
  std::vector<Symbol> Rows = axesUsedBy(A.Keys * A.Values, A.Batches, false);
  llvm::stable_sort(Rows, [](const Symbol &X, const Symbol &Y) {
    return sym::estimate(X.extent()) < sym::estimate(Y.extent());
  });
  Scalar Visible = visibilityOf(A.Score);
  auto IsGroup = [&](const Symbol &Axis) {
    return Axis.extent().isConstant() && !(Visible && uses(Visible, Axis)) &&
           (Rows.size() > 1 || Axis.extent().offset() <= LargestGroup);
  };
  auto Group = llvm::find_if(Rows, IsGroup);
  A.Group = Group == Rows.end() ? Symbol("group", 1) : *Group;
  llvm::erase(Rows, A.Group);
  A.Query = Rows.empty() ? Symbol("query", 1) : Rows.back();
  llvm::erase(A.Batches, A.Group);
  llvm::erase(A.Batches, A.Query);
}

std::optional<Attention> Attention::match(Nest N) {
  if (llvm::none_of(collect(N.Value, Op::Reduce),
                    [](const Scalar &R) { return R->Combine == Op::Max; }) ||
      N.Axes.empty() || contains(N.Value, Op::Checked))
    return std::nullopt;
  N.splitDividedAxes();
  std::optional<AttentionProducts> Products = AttentionProducts::match(N.Value);
  if (!Products)
    return std::nullopt;
  Attention A{*Products};
  A.N = N;
  A.Channel = N.Axes.back();
  int64_t Channels = A.Channel.extent().constant().value_or(0);
  if (uses(A.Weight, A.Channel) || !matchSoftmax(A) || Channels == 0 ||
      A.Depth.extent().offset() + Channels > MostChannels)
    return std::nullopt;
  // PyTorch scales the keys, of which there are far more than of queries.
  if (A.Keys.is(Op::Mul) && A.Keys->Args[1].is(Op::Const)) {
    A.Queries = A.Queries * A.Keys->Args[1];
    A.Keys = Scalar(A.Keys->Args[0]);
  }
  assignAxes(A);
  if (Scalar Visible = visibilityOf(A.Score);
      Visible && !contains(Visible, Op::Reduce))
    findBounds(Visible, A);
  return A;
}

} // namespace tensorc::cpu
