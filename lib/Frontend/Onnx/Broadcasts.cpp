#include "Frontend/Onnx/Broadcasts.h"

#include "Graph/Tracking.h"

namespace tensorc::onnx {
using graph::Value;
using sym::Expr;

static bool isBroadcast(const Expr &Size) {
  sym::AtomRef A = Size.asAtom();
  return A && A->Kind == sym::AtomKind::Broadcast;
}

void Broadcasts::learnFrom(const graph::Region &R, std::vector<Settled> InScope,
                           Shape &Unsettled) {
  auto Learn = [&](const Expr &Broadcast, const Expr &Winner) {
    if (!isBroadcast(Broadcast) || isBroadcast(Winner) ||
        sym::broadcast(Broadcast, Winner) != Broadcast)
      return;
    Settled Fact{Broadcast, Winner};
    if (!llvm::is_contained(InScope, Fact))
      InScope.push_back(Fact);
    if (!winnerOf({Broadcast, Winner}))
      Known.push_back(Fact);
  };
  for (const auto &N : R.Nodes)
    if (N->Kind == graph::NodeKind::Operator)
      for (const auto &Inner : N->Regions[0].Nodes)
        if (auto Equal = graph::sizesRequiredEqual(*Inner)) {
          Learn(Equal->first, Equal->second);
          Learn(Equal->second, Equal->first);
        }
  auto IsSettled = [&](const Expr &Size) {
    return llvm::any_of(InScope, [&](const Settled &Fact) {
      return Fact.Broadcast == Size && llvm::is_contained(Known, Fact);
    });
  };
  for (const auto &N : R.Nodes) {
    if (N->Kind != graph::NodeKind::Operator) {
      for (const graph::Region &Inner : N->Regions)
        learnFrom(Inner, InScope, Unsettled);
      continue;
    }
    for (const Value &Result : N->Outputs)
      for (const Expr &Size : Result->shape())
        if (isBroadcast(Size) && !IsSettled(Size) &&
            !llvm::is_contained(Unsettled, Size))
          Unsettled.push_back(Size);
  }
}

bool Broadcasts::learnFrom(const graph::Graph &G) {
  Shape Unsettled;
  learnFrom(G.Main, {}, Unsettled);
  llvm::erase_if(Known, [&](const Settled &Fact) {
    return llvm::is_contained(Unsettled, Fact.Broadcast);
  });
  return !Known.empty();
}

std::optional<Expr> Broadcasts::winnerOf(const Shape &Sizes) const {
  Expr All = 1;
  for (const Expr &Size : Sizes)
    All = sym::broadcast(All, Size);
  for (const Settled &Each : Known)
    if (Each.Broadcast == All && llvm::is_contained(Sizes, Each.Winner))
      return Each.Winner;
  return std::nullopt;
}

Error Broadcasts::stretch(graph::Builder &Into,
                          MutableArrayRef<Value> Operands) const {
  if (Known.empty() || llvm::is_contained(Operands, nullptr))
    return Error::success();
  std::vector<Value> Given = Operands.vec();
  for (Value &Operand : Operands) {
    Shape Dims = Operand->shape();
    for (auto [FromEnd, Dim] : llvm::enumerate(llvm::reverse(Dims))) {
      Shape Sizes;
      for (const Value &Other : Given)
        if (FromEnd < Other->rank())
          Sizes.push_back(Other->shape()[Other->rank() - 1 - FromEnd]);
      std::optional<Expr> Winner = winnerOf(Sizes);
      if (!Winner || Dim == 1 || Dim == *Winner)
        continue;
      TC_CHECK(Into.require(
          either(equal(index(Dim), index(*Winner)), equal(index(Dim), 1)),
          text("the size {0} cannot be broadcast to {1}", sym::toString(Dim),
               sym::toString(*Winner))));
      Dim = *Winner;
    }
    if (Value Narrow = Operand; Dims != Narrow->shape())
      Operand = Into.compute(Narrow->element(), Dims, [&](graph::Indices I) {
        return Into.readBroadcast(Narrow, I);
      });
  }
  return Error::success();
}

} // namespace tensorc::onnx
