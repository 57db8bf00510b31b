// The `append-in-place` pass makes a cache of state whose output is its input
// with more places after it. A call then stores only the new places. As it
// leaves the old ones alone, a call that fails has not changed the state.
#include "Loop/Storage.h"
#include "Ops/Operators.h"
#include "Scalar/Rewrite.h"
#include "Transforms/Passes.h"
#include "Transforms/Rewriter.h"

#include <deque>

namespace tensorc::graph {
using sym::Expr;
namespace {

/// A cache with no bound is laid out again after so many places. Attention
/// reads all of it for each one, so the move costs little beside that.
constexpr int64_t RoomStep = 256;

bool isPlainCopy(const Node &N) {
  return N.Kind == NodeKind::Compute && N.Body.is(Op::Load) &&
         !N.Body->mask() && !N.Body->hasLookup() &&
         N.Inputs[0]->Type == N.Outputs[0]->Type &&
         llvm::all_of_zip(N.Body->Indices, N.Axes, [](auto &Index, auto &Axis) {
           return Index == Axis || Axis.extent() == 1;
         });
}

Value sourceOf(Value V) {
  while (V->Producer && isPlainCopy(*V->Producer))
    V = V->Producer->Inputs[0];
  return V;
}

/// Grouped attention stores each sample's rows after that sample's own length.
/// That may be short of the cache's, but the places from there on are free.
bool fillsFreePlaces(const Node &N) {
  if (N.Kind != NodeKind::Update || N.Loc.Origins.empty())
    return false;
  const ops::Operator *Origin = ops::findOperator(N.Loc.Origins[0].Operator);
  return Origin && Origin->FillsFreePlaces;
}

class Appender {
public:
  explicit Appender(Graph &G) : G(G), Ports(G.signature()) {}

  Error run(Statistics &Stats) {
    Region Views;
    for (size_t Pair = 0; Pair < G.State.size(); ++Pair)
      if (!G.State[Pair].InPlace && plan(Pair, Views))
        Stats.count("caches");
    G.Main.Nodes.insert(G.Main.Nodes.begin(),
                        std::make_move_iterator(Views.Nodes.begin()),
                        std::make_move_iterator(Views.Nodes.end()));
    TC_CHECK(Rewriter(G).run([&](Node &N, Builder &B) -> Rewriter::Outcome {
      auto Found = Steps.find(&N);
      return Found == Steps.end() ? keep()
                                  : replaceWith(rewrite(N, *Found->second, B));
    }));
    for (const Growing &Own : Planned)
      result(Own.Pair) = Own.Buffer;
    return removeDeadCode(G);
  }

private:
  struct Growing {
    size_t Pair;
    Value Buffer; ///< With all the stores that have been rewritten so far.
  };

  Value &result(size_t Pair) {
    return G.Main.Results[G.Main.Results.size() - G.State.size() + Pair];
  }

  /// Whether the session knows \p Size before the call.
  static bool isKnownBeforehand(const Expr &Size) {
    bool IsKnown = true;
    Size.forEachSymbol(
        [&](const sym::Symbol &S) { IsKnown &= !S.key()->IsFromData; });
    return IsKnown;
  }

  /// Finds the nodes that lead from a pair's input to its output. The input
  /// then becomes one of \p Views, of a new parameter that has room to spare.
  bool plan(size_t Pair, Region &Views) {
    std::optional<unsigned> Axis = Ports.growingAxis(Pair);
    Value &Input = G.Main.Params[G.Main.Params.size() - G.State.size() + Pair];
    SmallVector<const Node *> Chain{sourceOf(result(Pair))->Producer};
    while (Chain.back() && fillsFreePlaces(*Chain.back()))
      Chain.push_back(sourceOf(Chain.back()->Inputs[0])->Producer);
    const Node *Join = Chain.back();
    if (!Axis || !Join || Join->Kind != NodeKind::Compute ||
        Steps.contains(Join))
      return false;
    const Expr &Next = result(Pair)->shape()[*Axis];
    if (!isKnownBeforehand(Next) ||
        llvm::none_of(llvm::seq(Join->Inputs.size()), [&](size_t Operand) {
          if (sourceOf(Join->Inputs[Operand]) != Input)
            return false;
          std::optional<loop::TensorSlice> Old = loop::findCopy(*Join, Operand);
          return Old && Old->Axis == *Axis && Old->First == 0;
        }))
      return false;

    sym::Symbol Length = Input->shape()[*Axis].asSymbol();
    const Cache &C = G.State[Pair].InPlace.emplace(
        *Axis, Length, Next,
        Length.isBounded() ? Length.bounds().High
                           : sym::alignTo(Next, RoomStep));
    Value Old = std::exchange(
        Input, makeValue(C.resized(Input->Type, C.Room), Input->Name));
    Builder B(Views, Join->Loc);
    Node &View = *validPart(Input, Old->Type, B)->Producer;
    View.Outputs = {Old};
    Old->Producer = &View;
    Planned.push_back({Pair, Input});
    for (const Node *N : Chain)
      Steps[N] = &Planned.back();
    return true;
  }

  static Value validPart(const Value &Buffer, const TensorType &Type,
                         Builder &B) {
    return B.compute(Type.Element, Type.Dims,
                     [&](Indices I) { return B.raw(Buffer, I); });
  }

  /// Makes the stores of \p N in the cache's buffer, and returns its result.
  Value rewrite(const Node &N, Growing &Own, Builder &B) {
    std::vector<Value> Tensors = N.Inputs;
    if (N.Kind == NodeKind::Update) {
      Tensors[0] = Own.Buffer;
      Own.Buffer = B.addUpdate(N.Axes, {N.Target, N.Body}, Tensors);
    } else {
      const Cache &C = *G.State[Own.Pair].InPlace;
      auto Tail =
          loop::ComputePart::of(N, {C.Axis, C.Length, C.Next - C.Length});
      Shape Place(Tail.Axes.begin(), Tail.Axes.end());
      Place[C.Axis] += C.Length;
      Tensors.insert(Tensors.begin(), Own.Buffer);
      Own.Buffer = B.addUpdate(Tail.Axes,
                               {load(0, Own.Buffer->element(), Place),
                                mapLoads(Tail.Body,
                                         [](const ScalarNode &Load) {
                                           return withSlot(Load, Load.Slot + 1);
                                         })},
                               Tensors);
    }
    return validPart(Own.Buffer, N.Outputs[0]->Type, B);
  }

  Graph &G;
  Signature Ports;
  std::deque<Growing> Planned;
  DenseMap<const Node *, Growing *> Steps;
};

} // namespace

Error appendInPlace(Graph &G, Context &Ctx) {
  return Appender(G).run(Ctx.Stats);
}

} // namespace tensorc::graph
