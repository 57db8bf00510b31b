// Evaluates small computes and updates symbolically, element by element.
#include "Graph/Tracking.h"

#include "Scalar/Rewrite.h"

namespace tensorc::graph {

bool isTooLongToTrack(const Scalar &Size) {
  constexpr unsigned MostAtoms = 96;
  return llvm::any_of(collect(Size, Op::Index), [](const Scalar &S) {
    return sym::countAtoms(S->Indices[0]) > MostAtoms;
  });
}

Scalar knownElement(const Tensor &T, Indices At) {
  std::optional<int64_t> Offset = T.Type.offsetOf(At).constant();
  if (!Offset || *Offset < 0 || !sym::provablyLess(*Offset, T.Type.count()))
    return {};
  if (T.Elements && T.Type.Order.empty())
    return (*T.Elements)[*Offset];
  if (T.Data && !T.Data->isLazy())
    return constant(T.element(), T.Data->at(*Offset));
  return {};
}

static Scalar unrollReduction(const ScalarNode &Reduction) {
  Shape Extents = sym::extentsOf(Reduction.Axes);
  std::optional<int64_t> Count = sym::product(Extents).constant();
  if (!Count || *Count > MaxTrackedElements ||
      contains(Reduction.Args[0], Op::Reduce))
    return {};
  Scalar Total = identityOf(Reduction.Combine, Reduction.Type);
  for (int64_t I = 0; I < *Count; ++I)
    Total = apply(Reduction.Combine,
                  {Total, instantiate(Reduction.Args[0], Reduction.Axes,
                                      sym::unflatten(I, Extents))});
  return Total;
}

/// \p Root with what it loads put in place, or null if that is not all known.
static Scalar evaluate(const Scalar &Root, ArrayRef<Value> Tensors) {
  constexpr unsigned MaxNodes = 64;
  Scalar Element = rewrite(Root, [](const Scalar &S) {
    return S.is(Op::Reduce) ? unrollReduction(*S) : Scalar();
  });
  Element = mapLoads(Element, [&](const ScalarNode &Load) {
    Scalar Known = Load.hasLookup()
                       ? Scalar()
                       : knownElement(*Tensors[Load.Slot], Load.Indices);
    return Known ? guard(Known, Load.mask()) : Known;
  });
  if (isTooLongToTrack(Element) || contains(Element, Op::Load) ||
      contains(Element, Op::Checked) || contains(Element, Op::Reduce) ||
      countNodes(Element) > MaxNodes)
    return {};
  return Element;
}

static bool isSmall(ArrayRef<sym::Expr> Dims) {
  TensorType Type{DType::I64, Dims};
  return Type.isStatic() && Type.whyInvalid().empty() &&
         Type.count().offset() <= MaxTrackedElements;
}

static bool isKnown(const Value &V) { return V->Elements || V->Data; }

Elements trackCompute(const Node &N) {
  const TensorType &Type = N.Outputs[0]->Type;
  // A shape is worth tracking even if only some of its elements are known.
  bool IsShape = isInteger(Type.Element) && Type.rank() <= 1;
  if (!isSmall(Type.Dims) || (!IsShape && !llvm::all_of(N.Inputs, isKnown)))
    return std::nullopt;
  std::vector<Scalar> Values;
  for (int64_t I = 0; I < Type.count().offset(); ++I)
    Values.push_back(evaluate(
        instantiate(N.Body, N.Axes, sym::unflatten(I, Type.Dims)), N.Inputs));
  if (!Values.empty() && llvm::count(Values, Scalar()) == std::ssize(Values))
    return std::nullopt;
  return Values;
}

Elements trackUpdate(const Node &N) {
  Shape Extents = sym::extentsOf(N.Axes);
  if (!N.Inputs[0]->Elements || !N.Inputs[0]->Type.Order.empty() ||
      !N.Target.is(Op::Load) || N.Target->Slot != 0 || !isSmall(Extents))
    return std::nullopt;
  std::vector<Value> Tensors = N.Inputs;
  Value SoFar = Tensors[0] = makeValue(N.Outputs[0]->Type);
  SoFar->Elements = N.Inputs[0]->Elements;
  for (int64_t I = 0; I < sym::product(Extents).offset(); ++I) {
    auto AtThisPoint = [&](const Scalar &Root) {
      return evaluate(instantiate(Root, N.Axes, sym::unflatten(I, Extents)),
                      Tensors);
    };
    Scalar Stores =
        N.Target->mask() ? AtThisPoint(N.Target->mask()) : boolean(true);
    if (Stores.isConstant(0))
      continue;
    Scalar Offset = index(0);
    for (auto [Axis, Dim] : llvm::enumerate(SoFar->shape()))
      Offset = Offset * index(Dim) + index(N.Target->Indices[Axis]) +
               (N.Target->lookup(Axis) ? N.Target->lookup(Axis) : index(0));
    Offset = AtThisPoint(Offset);
    if (!Stores.isConstant(1) || !Offset.is(Op::Const) ||
        !inRange(Offset, SoFar->Type.count()).isConstant(1))
      return std::nullopt;
    (*SoFar->Elements)[Offset->Value.Int] = AtThisPoint(N.Body);
  }
  return SoFar->Elements;
}

std::optional<std::pair<sym::Expr, sym::Expr>>
sizesRequiredEqual(const Node &N) {
  if (N.Kind != NodeKind::Check || !N.Body.is(Op::Eq))
    return std::nullopt;
  std::optional<sym::Expr> Left = N.Body->Args[0].asIndex();
  std::optional<sym::Expr> Right = N.Body->Args[1].asIndex();
  if (!Left || !Right)
    return std::nullopt;
  return std::pair(*Left, *Right);
}

} // namespace tensorc::graph
