// Fusion that only pays with shared memory, where a factor is worked out once
// for a whole tile.
#include "Product/Product.h"
#include "Transforms/Inline.h"
#include "Transforms/Passes.h"
#include "gpu/Attention.h"
#include "gpu/Passes.h"

namespace tensorc::gpu {
namespace {

/// A compute's body, with some of its producers' bodies in place of their
/// loads.
class Inlining {
public:
  explicit Inlining(const graph::Node &N) : Body(N.Body), Tensors(N.Inputs) {}

  /// The compute that makes what \p Factor loads, or null if that cannot be
  /// inlined.
  [[nodiscard]] const graph::Node *producerOf(const Scalar &Factor) const {
    Scalar Load = storedForm(Factor);
    if (!Load.is(Op::Load))
      return nullptr;
    const graph::Node *Producer = Tensors[Load->Slot]->Producer;
    bool IsGathered = llvm::any_of(collect(Body, Op::Load), [&](auto &Other) {
      return Other->Slot == Load->Slot && Other->hasLookup();
    });
    return Producer && Producer->Kind == graph::NodeKind::Compute && !IsGathered
               ? Producer
               : nullptr;
  }

  void add(const graph::Node &Producer) {
    Body = graph::inlineProducer(
        Body, Tensors, Producer, [&](const ScalarNode &Load) {
          return Tensors[Load.Slot]->Producer == &Producer;
        });
    shareCommon(Body);
    Inlined.push_back(&Producer);
  }

  void applyTo(graph::Node &N) const {
    N.setBody(Body, Tensors);
    for (const graph::Node *Producer : Inlined)
      N.Loc.absorb(Producer->Loc);
  }

  Scalar Body;

private:
  std::vector<graph::Value> Tensors;
  std::vector<const graph::Node *> Inlined;
};

std::optional<Product> productIn(const graph::Node &N) {
  return N.Kind == graph::NodeKind::Compute ? Product::match(N.Body, N.Axes)
                                            : std::nullopt;
}

bool readsOnlyConstants(const graph::Node &N) {
  return N.Kind == graph::NodeKind::Compute && !N.Inputs.empty() &&
         !contains(N.Body, Op::Reduce) && !hasTranscendental(N.Body) &&
         llvm::all_of(N.Inputs,
                      [](const graph::Value &V) { return V->Data != nullptr; });
}

} // namespace

Error fuseDequantization(graph::Graph &G) {
  graph::walk(G.Main, [](graph::Node &N) {
    std::optional<Product> P = productIn(N);
    if (!P)
      return;
    Inlining Fused(N);
    for (const Scalar &Factor : {P->Left, P->Right}) {
      if (const graph::Node *Weights = Fused.producerOf(Factor);
          Weights && readsOnlyConstants(*Weights)) {
        Fused.add(*Weights);
        Fused.applyTo(N);
        return;
      }
    }
  });
  return graph::removeDeadCode(G);
}

/// Whether \p A has enough queries for a tile. With a cache there are more keys
/// than queries, and usually just one query.
static bool hasManyQueries(const Attention &A) {
  constexpr int64_t Fewest = 16;
  sym::Expr Queries = sym::countOf(A.Rows);
  return sym::estimate(Queries) >= Fewest &&
         (!sym::isGuessed(Queries) || sym::exactDiv(Queries, A.Key.extent()));
}

Error fuseAttention(graph::Graph &G, Context &Ctx) {
  DenseMap<const graph::Tensor *, unsigned> Uses = graph::countUses(G.Main);
  auto CanJoin = [&](const graph::Node *N) {
    return N && Uses.lookup(N->Outputs[0].get()) == 1 &&
           Ctx.precisionAt(N->Loc) == Ctx.UsedPrecision;
  };
  graph::walk(G.Main, [&](graph::Node &N) {
    std::optional<Product> P = productIn(N);
    if (!P || Ctx.precisionAt(N.Loc) != Ctx.UsedPrecision)
      return;
    for (const Scalar &Factor : {P->Left, P->Right}) {
      Inlining Fused(N);
      const graph::Node *Softmax = Fused.producerOf(Factor);
      if (!CanJoin(Softmax) || collect(Softmax->Body, Op::Reduce).size() != 2)
        continue;
      Fused.add(*Softmax);
      const graph::Node *Scores = nullptr;
      for (const Scalar &Load : collect(Fused.Body, Op::Load))
        if (const graph::Node *Maker = Fused.producerOf(Load);
            CanJoin(Maker) && productIn(*Maker) &&
            llvm::is_contained(Softmax->Inputs, Maker->Outputs[0]))
          Scores = Maker;
      if (!Scores)
        continue;
      Fused.add(*Scores);
      if (std::optional<Attention> A =
              Attention::match(Fused.Body, N.Axes, Ctx);
          A && hasManyQueries(*A)) {
        Fused.applyTo(N);
        return;
      }
    }
  });
  return graph::removeDeadCode(G);
}

} // namespace tensorc::gpu
