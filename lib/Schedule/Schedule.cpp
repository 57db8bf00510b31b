#include "Schedule/Schedule.h"

#include "Loop/Passes.h"

namespace tensorc::loop {

std::pair<std::vector<sym::Symbol>, std::vector<sym::Symbol>>
partitionByReductions(const Nest &N) {
  std::vector<Scalar> Reductions = outerReductions(N.Value);
  std::pair<std::vector<sym::Symbol>, std::vector<sym::Symbol>> Parts;
  for (const sym::Symbol &Axis : N.Axes) {
    bool IsOuter = Reductions.empty() || llvm::any_of(Reductions, [&](auto &R) {
                     return uses(R, Axis);
                   });
    (IsOuter ? Parts.first : Parts.second).push_back(Axis);
  }
  return Parts;
}

void schedulePlainly(const Nest &N, KernelBuilder &B) {
  B.options().tally("plain loops");
  auto [Outer, Inner] = partitionByReductions(N);
  Point P;
  B.loops(Outer, P, LoopKind::Serial, [&] {
    B.reduceAll(N.Value, P);
    B.loops(Inner, P, LoopKind::Serial, [&] { B.store(N, P); });
  });
}

/// Copies a kernel that is no plain nest, giving each reduction its loops.
static void keepLoops(const Block &Body, const Point &At, KernelBuilder &B) {
  for (const Stmt &S : Body) {
    Point P = At;
    if (S.Kind == StmtKind::For) {
      B.loops(S.Symbol, P, S.Loop, [&] { keepLoops(S.Body, P, B); });
    } else if (S.Kind == StmtKind::If) {
      B.when(
          P.evaluate(S.Value), [&] { keepLoops(S.Body, P, B); },
          [&] { keepLoops(S.Else, P, B); });
    } else if (S.Kind == StmtKind::While) {
      B.repeatWhile(P.evaluate(S.Value), [&] { keepLoops(S.Body, P, B); });
    } else if (S.Kind == StmtKind::Prefetch) {
      B.prefetch(P.evaluate(S.Target));
    } else if (S.Kind == StmtKind::Extern) {
      std::vector<View> Views = S.Views;
      for (View &V : Views)
        for (sym::Expr &Size : llvm::concat<sym::Expr>(
                 V.Type.Dims, V.Strides, MutableArrayRef(V.Start)))
          Size = P.valueOf(Size);
      B.callExtern(S.Message, S.Buffers, Views);
    } else {
      B.reduceAll(S.Value, P);
      B.assign(P.evaluate(S.Target), P.evaluate(S.Value));
    }
  }
}

static void scheduleCall(Module &M, const Stmt &Call, Scheduler Schedule,
                         WeightPool &Pool, Block &Into) {
  if (M.Kernels[Call.Callee].isOnDevice()) {
    Into.push_back(Call);
    return;
  }
  KernelBuilder B(M, Call, Pool);
  std::optional<Nest> Plain = Nest::match(M.Kernels[Call.Callee]);
  M.Options.tally("loops as written", !Plain);
  if (Plain)
    Schedule(*Plain, B);
  else
    keepLoops(M.Kernels[Call.Callee].Body, {}, B);
  Block Calls = B.finish();
  for (Stmt &S : Calls) {
    if (S.Kind == StmtKind::Call && &S != &Calls.back())
      scheduleCall(M, S, Schedule, Pool, Into);
    else
      Into.push_back(std::move(S));
  }
}

/// Moves the calls that do the same in every iteration of \p Loop, such as
/// packing for a band, into \p Before.
static void hoistCalls(const Module &M, Stmt &Loop, Block &Before) {
  DenseMap<unsigned, unsigned> Writers;
  walk(std::as_const(Loop.Body), [&](const Stmt &S) {
    if (S.Kind != StmtKind::Call)
      forEachBuffer(S, [&](unsigned Slot) { ++Writers[Slot]; });
    else
      for (auto [Slot, Own] : llvm::zip(S.Buffers, M.Kernels[S.Callee].Buffers))
        Writers[Slot] += Own.isWritable() ? 1 : 0;
  });
  auto IsInvariant = [&](const Stmt &S) {
    return S.Kind == StmtKind::Call && S.IsPreparation &&
           llvm::none_of(S.Sizes,
                         [&](auto &Size) { return Size.uses(Loop.Symbol); }) &&
           llvm::none_of(S.Buffers,
                         [&](unsigned Slot) {
                           return M.Main.dependsOnData(
                               M.Main.Buffers[Slot].Type);
                         }) &&
           llvm::all_of(ArrayRef(S.Buffers).drop_back(),
                        [&](unsigned Slot) { return Writers[Slot] == 0; });
  };
  for (Stmt &S : std::exchange(Loop.Body, {}))
    (IsInvariant(S) ? Before : Loop.Body).push_back(std::move(S));
}

static void scheduleBlock(Module &M, Block &Body, Scheduler Schedule,
                          WeightPool &Pool) {
  for (Stmt &S : std::exchange(Body, {})) {
    scheduleBlock(M, S.Body, Schedule, Pool);
    scheduleBlock(M, S.Else, Schedule, Pool);
    if (S.Kind == StmtKind::For && sym::provablyLess(0, S.Symbol.extent()))
      hoistCalls(M, S, Body);
    if (S.Kind == StmtKind::Call)
      scheduleCall(M, S, Schedule, Pool, Body);
    else
      Body.push_back(std::move(S));
  }
}

void scheduleKernels(Module &M, Scheduler Schedule) {
  const Module Plain = M;
  const auto &Tally = Plain.Options.Outside.Tally;
  std::map<StringRef, unsigned> TallyBefore;
  if (Tally)
    TallyBefore = *Tally;
  WeightPool Pool;
  scheduleBlock(M, M.Main.Body, Schedule, Pool);
  while (!Pool.settle(M)) {
    M = Plain;
    if (Tally)
      *Tally = TallyBefore;
    scheduleBlock(M, M.Main.Body, Schedule, Pool);
  }
  removeUnused(M);
}

} // namespace tensorc::loop
