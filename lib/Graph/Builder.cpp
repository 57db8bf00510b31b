#include "Graph/Builder.h"

#include "Scalar/Rewrite.h"
#include "Scalar/Text.h"

namespace tensorc::graph {

static unsigned complexity(const sym::Expr &E) {
  unsigned Atoms = 0;
  E.forEachAtom([&](const sym::AtomRef &) { ++Atoms; });
  return Atoms;
}

/// A size that mentions the one before it twice doubles with each node. A long
/// one is computed at run time instead, under a name of its own.
static bool isTooLong(const Scalar &Size) {
  constexpr unsigned MostAtoms = 96;
  return llvm::any_of(collect(Size, Op::Index), [](const Scalar &S) {
    return complexity(S->Indices[0]) > MostAtoms;
  });
}

/// The element at \p At, if it is known at compile time.
static Scalar knownElement(const Tensor &T, Indices At) {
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

/// Evaluates a small Compute symbolically, if it reads only what is known.
static std::optional<std::vector<Scalar>> trackElements(const Node &N) {
  constexpr unsigned MaxNodes = 64;
  const TensorType &Type = N.Outputs[0]->Type;
  if (!Type.isStatic() || !Type.whyInvalid().empty() ||
      Type.count().offset() > MaxTrackedElements ||
      !llvm::all_of(N.Inputs,
                    [](const Value &V) { return V->Elements || V->Data; }))
    return std::nullopt;
  std::vector<Scalar> Elements;
  for (int64_t I = 0; I < Type.count().offset(); ++I) {
    Scalar Element = instantiate(N.Body, N.Axes, sym::unflatten(I, Type.Dims));
    Element = rewrite(Element, [](const Scalar &S) {
      return S.is(Op::Reduce) ? unrollReduction(*S) : Scalar();
    });
    Element = mapLoads(Element, [&](const ScalarNode &Load) {
      Scalar Known = Load.hasLookup()
                         ? Scalar()
                         : knownElement(*N.Inputs[Load.Slot], Load.Indices);
      return Known ? guard(Known, Load.mask()) : Known;
    });
    if (isTooLong(Element) || contains(Element, Op::Load) ||
        contains(Element, Op::Checked) || contains(Element, Op::Reduce) ||
        countNodes(Element) > MaxNodes)
      return std::nullopt;
    Elements.push_back(Element);
  }
  return Elements;
}

Scalar Builder::raw(const Value &V, Indices At, const Scalar &Mask,
                    ArrayRef<Scalar> Lookups) {
  if (V->Type.count() == 0)
    return constant(V->element(), 0);
  if (Lookups.empty())
    if (Scalar Known = knownElement(*V, At))
      return guard(Known, Mask);
  if (Loaded.empty() || Loaded.back() != V)
    Loaded.push_back(V);
  return load(Loaded.size() - 1, V->element(), At, Mask, Lookups);
}

Scalar Builder::read(const Value &V, Indices At, const Scalar &Mask) {
  return cast(arithmeticType(V->element()), raw(V, At, Mask));
}

Scalar Builder::readBroadcast(const Value &V, Indices At) {
  Shape Own = At.take_back(V->rank());
  for (auto [Index, Dim] : llvm::zip(Own, V->shape()))
    if (Dim == 1)
      Index = 0;
  return read(V, Own);
}

static std::vector<sym::Symbol> makeAxes(char Letter,
                                         ArrayRef<sym::Expr> Extents) {
  std::vector<sym::Symbol> Axes;
  for (const sym::Expr &Extent : Extents)
    Axes.emplace_back(Letter + std::to_string(Axes.size()), Extent);
  return Axes;
}

Node &Builder::add(Node N) {
  if (N.Loc.Origins.empty())
    N.Loc = Loc;
  Node &Added = *Into.Nodes.emplace_back(std::make_unique<Node>(std::move(N)));
  for (const Value &Output : Added.Outputs)
    Output->Producer = &Added;
  return Added;
}

Value Builder::addCompute(TensorType Type, std::vector<sym::Symbol> Axes,
                          const Scalar &Body, ArrayRef<Value> Tensors) {
  Node N{.Outputs = {makeValue(std::move(Type))}, .Axes = std::move(Axes)};
  N.setBody(Body, Tensors);
  N.Outputs[0]->Elements = trackElements(N);
  return add(std::move(N)).Outputs[0];
}

Value Builder::compute(DType Type, ArrayRef<sym::Expr> Dims,
                       ElementFn Element) {
  std::vector<sym::Symbol> Axes = makeAxes('i', Dims);
  Scalar Body = cast(Type, Element(Shape(Axes.begin(), Axes.end())));
  return addCompute({Type, Dims}, std::move(Axes), Body, Loaded);
}

Value Builder::copy(const Value &V, ArrayRef<unsigned> Order) {
  Value Copy =
      compute(V->element(), V->shape(), [&](Indices I) { return raw(V, I); });
  Copy->Type.setOrder(Order);
  Copy->Name = V->Name;
  return Copy;
}

Scalar Builder::reduce(Op Combine, ArrayRef<sym::Expr> Extents,
                       ElementFn Term) {
  std::vector<sym::Symbol> Axes = makeAxes('k', Extents);
  return tensorc::reduce(Combine, Axes, Term(Shape(Axes.begin(), Axes.end())));
}

Error Builder::require(const Scalar &Condition, const Twine &Otherwise) {
  if (Condition.isConstant(0))
    return Loc.error(Otherwise);
  if (!Condition.isConstant(1))
    add({.Kind = NodeKind::Check, .Message = Loc.describe(Otherwise)})
        .setBody(Condition, Loaded);
  return Error::success();
}

Expected<sym::Expr> Builder::unify(const sym::Expr &A, const sym::Expr &B,
                                   const Twine &Otherwise) {
  if (A == B)
    return A;
  TC_CHECK(require(equal(index(A), index(B)), Otherwise));
  return complexity(B) < complexity(A) ? B : A;
}

Expected<sym::Expr> Builder::size(const Scalar &Count) {
  if (std::optional<sym::Expr> Known = Count.asIndex();
      Known && !isTooLong(Count)) {
    TC_CHECK(
        require(lessEqual(0, index(*Known)),
                "a dimension would be negative: " + sym::toString(*Known)));
    return *Known;
  }
  sym::Symbol Fresh("n");
  add({.Kind = NodeKind::Size,
       .Defines = {Fresh},
       .Message = Loc.describe("a dimension would be negative or too large")})
      .setBody(cast(DType::I64, Count), Loaded);
  return sym::Expr(Fresh);
}

static bool isScalarOf(const Value &V, DType Type) {
  return V->element() == Type && V->Type.count() == 1;
}

static Error checkAlike(const Location &Loc, const Twine &What, const Value &A,
                        const Value &B) {
  if (A->element() == B->element() && A->rank() == B->rank())
    return Error::success();
  return Loc.error(text("{0} is {1} in one place and {2} in the other",
                        What.str(), A->Type.str(), B->Type.str()));
}

Expected<std::vector<Value>> Builder::branch(const Value &Condition,
                                             Region Then, Region Else) {
  if (!isScalarOf(Condition, DType::Bool))
    return Loc.error("the condition must be one bool, but it is " +
                     Condition->Type.str());
  if (Then.Results.size() != Else.Results.size())
    return Loc.error(text("the branches have {0} and {1} results",
                          Then.Results.size(), Else.Results.size()));
  Node N{.Kind = NodeKind::If, .Inputs = {Condition}};
  for (auto [A, B] : llvm::zip(Then.Results, Else.Results)) {
    TC_CHECK(checkAlike(Loc, "result " + Twine(N.Outputs.size()), A, B));
    TensorType Type = A->Type.rowMajor();
    for (auto [Dim, Other] : llvm::zip(Type.Dims, B->shape()))
      if (Dim != Other)
        Dim = N.Defines.emplace_back("n");
    N.Outputs.push_back(makeValue(Type));
  }
  N.Regions.push_back(std::move(Then));
  N.Regions.push_back(std::move(Else));
  return add(std::move(N)).Outputs;
}

Expected<std::vector<Value>> Builder::loop(std::vector<Value> Operands,
                                           Region Body,
                                           std::vector<sym::Symbol> Growing) {
  if (!isScalarOf(Operands[0], DType::I64) ||
      !isScalarOf(Operands[1], DType::Bool))
    return Loc.error("a loop takes one i64 as its count and one bool as its "
                     "condition");
  if (Body.Results.size() != Body.Params.size() ||
      !isScalarOf(Body.Results[0], DType::Bool))
    return Loc.error("a loop's body yields one bool, then each carried value");
  Node N{.Kind = NodeKind::Loop, .Defines = std::move(Growing)};
  std::vector<sym::Symbol> Unset = N.Defines;
  for (size_t I = 1; I < Body.Params.size(); ++I) {
    const Value &Carried = Body.Params[I];
    std::string What = text("carried value {0}", I - 1);
    TC_CHECK(checkAlike(Loc, What, Carried, Operands[I + 1]));
    TC_CHECK(checkAlike(Loc, What, Carried, Body.Results[I]));
    for (auto [Dim, First, Next] :
         llvm::zip(Carried->shape(), Operands[I + 1]->shape(),
                   Body.Results[I]->shape())) {
      if (auto It = llvm::find(Unset, Dim.asSymbol()); It != Unset.end())
        Unset.erase(It);
      else if (Dim != First || Dim != Next)
        return Loc.error(What + " changes a dimension that is fixed",
                         "give that dimension a name of its own");
    }
    N.Outputs.push_back(makeValue(Carried->Type));
  }
  if (!Unset.empty())
    return Loc.error("'" + Unset[0].name() +
                     "' is not a dimension of a carried value");
  N.Inputs = std::move(Operands);
  N.Regions.push_back(std::move(Body));
  return add(std::move(N)).Outputs;
}

} // namespace tensorc::graph
