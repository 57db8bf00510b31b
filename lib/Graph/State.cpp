#include "Graph/State.h"

#include "Graph/Tracking.h"
#include "Scalar/Rewrite.h"

#include "llvm/Support/Regex.h"

namespace tensorc::graph {

/// A remedy for a name that is not among \p Ports.
static std::string offerPorts(StringRef Name, StringRef Role,
                              ArrayRef<Port> Ports) {
  constexpr size_t MostListed = 6;
  std::vector<StringRef> Names;
  for (const Port &P : Ports)
    Names.emplace_back(P.Name);
  if (std::string Near = suggest(Name, Names); !Near.empty())
    return Near;
  return text("its {0}s are {1}{2}", Role,
              llvm::join(ArrayRef(Names).take_front(MostListed), ", "),
              Names.size() > MostListed ? ", ..." : "");
}

static Error lacksPort(const StatePair &Pair, StringRef Role, StringRef Name,
                       ArrayRef<Port> Ports) {
  return error(text("the output '{0}' cannot be the state of the input '{1}': "
                    "the model has no such {2}",
                    Pair.Output, Pair.Input, Role),
               offerPorts(Name, Role, Ports));
}

Expected<std::vector<StatePair>> matchState(ArrayRef<std::string> Patterns,
                                            const Signature &Ports) {
  std::vector<StatePair> Pairs;
  for (StringRef Pattern : Patterns) {
    auto [In, Out] = Pattern.split('=');
    if (In.empty() || Out.empty() || In.count('*') != Out.count('*'))
      return usageError("cannot read --state '" + Pattern + "'",
                        "write it as INPUT=OUTPUT, with as many stars on each "
                        "side: \"past_key_values.*=present.*\"");
    auto Literals = llvm::map_range(llvm::split(In, '*'), llvm::Regex::escape);
    llvm::Regex Whole("^" + llvm::join(llvm::to_vector(Literals), "(.*)") +
                      "$");
    size_t Before = Pairs.size();
    for (const Port &Input : Ports.Inputs) {
      SmallVector<StringRef> Stars;
      if (!Whole.match(Input.Name, &Stars))
        continue;
      std::string Output;
      for (auto [Number, Literal] :
           llvm::enumerate(llvm::to_vector(llvm::split(Out, '*'))))
        Output += ((Number == 0 ? "" : Stars[Number]) + Literal).str();
      Pairs.push_back({Input.Name, Output});
    }
    if (Pairs.size() == Before)
      return lacksPort({In.str(), Out.str()}, "input", In, Ports.Inputs);
  }
  return Pairs;
}

/// Visits the sizes that only the state has and that do not grow, with the
/// number of their pair and what each is in the next call.
static void forEachUnknownSize(
    const Signature &Ports,
    function_ref<void(size_t, const sym::Symbol &, const sym::Expr &)> Visit) {
  for (size_t Pair = 0; Pair < Ports.StateCount; ++Pair)
    for (auto [Axis, Old, New] :
         llvm::enumerate(Ports.stateInput(Pair).Type.Dims,
                         Ports.stateOutput(Pair).Type.Dims))
      if (sym::Symbol Size = Old.asSymbol();
          Size && !Ports.isGiven(Size) && Axis != Ports.growingAxis(Pair))
        Visit(Pair, Size, New);
}

/// If the output of \p Pair is an empty constant after one branch of an If,
/// gives its shape after the other. A constant that is empty along the state's
/// own length is no placeholder: it clears the state.
static std::optional<Shape>
shapeBesidePlaceholder(const Graph &G, const Signature &Ports, size_t Pair) {
  const Shape &Dims = Ports.stateOutput(Pair).Type.Dims;
  if (Dims.size() < 2 || !Dims[0].asSymbol() || Ports.growingAxis(Pair) == 0U)
    return std::nullopt;
  for (const Node &N : llvm::make_pointee_range(G.Main.Nodes)) {
    if (N.Kind != NodeKind::If ||
        !llvm::is_contained(N.Defines, Dims[0].asSymbol()))
      continue;
    for (auto [Joined, Then, Else] :
         llvm::zip(N.Outputs, N.Regions[0].Results, N.Regions[1].Results))
      for (const auto &[Empty, Real] :
           {std::pair(Then, Else), std::pair(Else, Then)})
        if (Joined->shape() == Dims && Empty->Data && Empty->shape()[0] == 0)
          return Real->shape();
  }
  return std::nullopt;
}

Error keepOverPlaceholders(Graph &G) {
  Signature Ports = G.signature();
  for (auto [Pair, Old, New] : llvm::enumerate(
           G.stateInputs(),
           MutableArrayRef(G.Main.Results).take_back(G.State.size()))) {
    if (!shapeBesidePlaceholder(G, Ports, Pair))
      continue;
    Builder B(G.Main, New->Producer->Loc);
    TC_TRY(New, B.when(
                    equal(index(New->shape()[0]), 0),
                    [&]() -> Expected<Value> { return Old; },
                    [&]() -> Expected<Value> { return New; }));
  }
  return Error::success();
}

/// Makes the one of \p A and \p B that is a symbol equal to the other, if that
/// is a number or one of the caller's dimensions.
static void tieSizes(const sym::Expr &A, const sym::Expr &B,
                     const Signature &Ports, sym::Substitution &Ties) {
  for (const auto &[Size, Other] : {std::pair(A, B), std::pair(B, A)})
    if (Size.asSymbol() &&
        (Other.isConstant() ||
         (Other.asSymbol() && Ports.isGiven(Other.asSymbol()))))
      Ties.try_emplace(Size.asSymbol().key(), Other);
}

/// What \p R requires sizes to be, whichever branches a call takes.
static sym::Substitution requiredSizes(const Region &R,
                                       const Signature &Ports) {
  sym::Substitution Ties;
  for (const Node &N : llvm::make_pointee_range(R.Nodes)) {
    if (auto Equal = sizesRequiredEqual(N))
      tieSizes(Equal->first, Equal->second, Ports, Ties);
    if (N.Regions.empty())
      continue;
    sym::Substitution Inner = requiredSizes(N.Regions[0], Ports);
    sym::Substitution Otherwise =
        N.Kind == NodeKind::If ? requiredSizes(N.Regions[1], Ports) : Inner;
    for (const auto &[Size, Value] : Inner)
      if (auto Same = Otherwise.find(Size);
          Same != Otherwise.end() && Same->second == Value)
        Ties.try_emplace(Size, Value);
  }
  return Ties;
}

/// Whether every call of \p R fails while \p Size is zero.
static bool rejectsZero(const Region &R, const sym::Symbol &Size) {
  return llvm::any_of(llvm::make_pointee_range(R.Nodes), [&](const Node &N) {
    if (N.Kind == NodeKind::Check)
      return uses(N.Body, Size) &&
             instantiate(N.Body, Size, sym::Expr(0)).isConstant(0);
    return !N.Regions.empty() && N.Kind != NodeKind::Loop &&
           llvm::all_of(N.Regions, [&](const Region &Inner) {
             return rejectsZero(Inner, Size);
           });
  });
}

std::vector<TiedSize> findTiedSizes(const Graph &G) {
  if (G.State.empty())
    return {};
  Signature Ports = G.signature();
  sym::Substitution Ties = requiredSizes(G.Main, Ports);
  std::vector<TiedSize> Found;
  auto Report = [&](const sym::Symbol &Size) {
    if (Size && !Ports.isGiven(Size) && Ties.contains(Size.key()))
      Found.push_back({Size, Ties[Size.key()]});
  };
  forEachUnknownSize(Ports, [&](size_t Pair, const sym::Symbol &Size,
                                const sym::Expr &New) {
    if (sym::AtomRef A = New.asAtom(); A && A->Kind == sym::AtomKind::Broadcast)
      tieSizes(A->Left, A->Right, Ports, Ties);
    // It may as well start with its next size if the state is empty anyway, or
    // if it cannot start at zero.
    if (Ports.growingAxis(Pair) ||
        (!Ties.contains(Size.key()) && rejectsZero(G.Main, Size)))
      tieSizes(Size, New, Ports, Ties);
    Report(Size);
  });
  for (size_t Pair = 0; Pair < Ports.StateCount; ++Pair) {
    Shape Real = shapeBesidePlaceholder(G, Ports, Pair).value_or(Shape());
    for (auto [Old, New] : llvm::zip(Ports.stateInput(Pair).Type.Dims, Real)) {
      tieSizes(Old, New, Ports, Ties);
      Report(Old.asSymbol());
    }
  }
  return Found;
}

Error refuseUnknownSizes(const Graph &G) {
  Signature Ports = G.signature();
  Port Culprit;
  sym::Symbol Unknown;
  forEachUnknownSize(
      Ports, [&](size_t Pair, const sym::Symbol &Size, const sym::Expr &New) {
        if (!Unknown && (New.uses(Size) || rejectsZero(G.Main, Size))) {
          Culprit = Ports.stateInput(Pair);
          Unknown = Size;
        }
      });
  if (!Unknown)
    return Error::success();
  return error(
      text("the state '{0}' is {1}, but nothing gives '{2}' a size",
           Culprit.Name, Culprit.Type.str(), Unknown.name()),
      text("fix it with --dim {0}=SIZE, or use --input-shapes to name it "
           "as another input does",
           Unknown.name()));
}

template <typename T>
static void moveToEnd(std::vector<T> &Items, size_t Place) {
  auto Item = Items.begin() + static_cast<ptrdiff_t>(Place);
  std::rotate(Item, Item + 1, Items.end());
}

Error keepAsState(Graph &G, ArrayRef<StatePair> Pairs) {
  for (const StatePair &Pair : Pairs) {
    auto Clash = llvm::find_if(G.State, [&](const StatePair &Old) {
      return Old.Input == Pair.Input || Old.Output == Pair.Output;
    });
    if (Clash != G.State.end()) {
      if (Clash->Input == Pair.Input && Clash->Output == Pair.Output)
        continue;
      return error(text("the state '{0}' = '{1}' clashes with '{2}' = '{3}'",
                        Pair.Input, Pair.Output, Clash->Input, Clash->Output),
                   "an input or an output can be in only one pair");
    }
    size_t In =
        llvm::find_if(G.Main.Params,
                      [&](const Value &V) { return V->Name == Pair.Input; }) -
        G.Main.Params.begin();
    size_t Out = llvm::find(G.OutputNames, Pair.Output) - G.OutputNames.begin();
    if (In == G.Main.Params.size())
      return lacksPort(Pair, "input", Pair.Input, G.inputs());
    if (Out == G.OutputNames.size())
      return lacksPort(Pair, "output", Pair.Output, G.outputs());
    moveToEnd(G.Main.Params, In);
    moveToEnd(G.Main.Results, Out);
    moveToEnd(G.OutputNames, Out);
    G.State.push_back(Pair);
  }
  return verifyState(G.signature(), G.State);
}

} // namespace tensorc::graph
