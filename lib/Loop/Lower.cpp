#include "Loop/Lower.h"

#include "Scalar/Rewrite.h"

namespace tensorc::loop {
using graph::Node;
using graph::NodeKind;
using graph::Value;

/// The operators that a kernel computes, as in `conv_add_relu`.
static std::string kernelName(const Location &Loc) {
  constexpr size_t MaxWords = 4;
  std::vector<std::string> Words;
  for (const Origin &O : Loc.Origins) {
    std::string Word;
    llvm::copy_if(StringRef(O.Operator).lower(), std::back_inserter(Word),
                  llvm::isAlnum);
    if (Words.size() < MaxWords && !llvm::is_contained(Words, Word))
      Words.push_back(Word);
  }
  return Words.empty() ? "compute" : llvm::join(Words, "_");
}

namespace {

class Lowering {
public:
  Expected<Module> run(const graph::Graph &G) {
    M.Options = G.Options;
    M.Options.Reached = Stage::Loops;
    TC_TRY(Main.Sizes, dimensionsOf(G.inputs()));
    for (const Value &Input : G.Main.Params)
      Slots[Input.get()] =
          Main.addBuffer({Input->Name, Role::Input, Input->Type, Input->Name});
    // A result is computed straight into its output, unless it is also an
    // input, a constant or another output.
    std::vector<std::pair<Value, unsigned>> Copies;
    for (auto [Name, Result] : llvm::zip(G.OutputNames, G.Main.Results)) {
      unsigned Slot = Main.addBuffer({Name, Role::Output, Result->Type, Name});
      if (!Result->Producer || !Slots.try_emplace(Result.get(), Slot).second)
        Copies.emplace_back(Result, Slot);
    }
    TC_CHECK(lowerRegion(G.Main, Main.Body));
    for (const auto &[Result, Slot] : Copies)
      copy(Result, Slot, Main.Body);
    return std::move(M);
  }

private:
  unsigned slotOf(const Value &V) {
    auto [It, IsNew] = Slots.try_emplace(V.get(), Main.Buffers.size());
    if (IsNew)
      Main.addBuffer({.Name = V->Name.empty() ? "t" : V->Name,
                      .Kind = V->Data ? Role::Constant : Role::Temporary,
                      .Type = {V->element(), {V->Type.count()}},
                      .Data = V->Data});
    return It->second;
  }

  Scalar bodyOf(const Node &N) {
    return mapLoads(N.Body, [&](const ScalarNode &Load) {
      const Value &Input = N.Inputs[Load.Slot];
      return Input->Type.flatten(Load, slotOf(Input));
    });
  }

  Scalar elementOf(const Value &V) { return Main.at(slotOf(V), 0); }

  void store(StringRef Name, ArrayRef<sym::Symbol> Axes, const Scalar &Body,
             unsigned Slot, const Location &Loc, Block &Into) {
    if (Main.dependsOnData(Main.Buffers[Slot].Type))
      Into.push_back({.Kind = StmtKind::Allocate, .Buffers = {Slot}});
    if (sym::product(sym::extentsOf(Axes)) == 0)
      return;
    Into.push_back(addKernel(M, Name, Axes, Body, Slot));
    Into.back().Loc = Loc;
  }

  /// Copies \p From into buffer \p Slot in row-major order.
  void copy(const Value &From, unsigned Slot, Block &Into) {
    std::vector<sym::Symbol> Axes;
    for (const sym::Expr &Dim : From->shape())
      Axes.emplace_back(text("i{0}", Axes.size()), Dim);
    sym::Expr Offset = From->Type.offsetOf(Shape(Axes.begin(), Axes.end()));
    store("copy", Axes, Main.at(slotOf(From), Offset), Slot,
          From->Producer ? From->Producer->Loc : Location(), Into);
  }

  static void setSize(const sym::Symbol &S, const sym::Expr &To, Block &Into) {
    Into.push_back({.Kind = StmtKind::SetSize,
                    .Symbol = S,
                    .Value = index(To),
                    .Message = "a dimension is too large"});
  }

  /// Gives \p To the shapes and contents of \p From. The sizes in \p Defined
  /// change all at once, as their new values may depend on the old.
  void transfer(ArrayRef<Value> From, ArrayRef<Value> To,
                ArrayRef<sym::Symbol> Defined, Block &Into) {
    std::vector<std::pair<sym::Symbol, sym::Symbol>> Pending;
    for (auto [Source, Destination] : llvm::zip_equal(From, To)) {
      for (auto [New, Dim] : llvm::zip(Source->shape(), Destination->shape())) {
        if (New == Dim || !llvm::is_contained(Defined, Dim.asSymbol()))
          continue;
        Pending.emplace_back(Dim.asSymbol(),
                             Main.DataSizes.emplace_back("next"));
        setSize(Pending.back().second, New, Into);
      }
    }
    for (const auto &[Size, Next] : Pending)
      setSize(Size, Next, Into);
    for (auto [Source, Destination] : llvm::zip(From, To)) {
      if (Source == Destination)
        continue;
      // The source's own sizes may just have changed.
      Value Resized = graph::makeValue(Source->Type);
      Resized->Type.Dims = Destination->shape();
      unsigned SourceSlot = slotOf(Source);
      Slots[Resized.get()] = SourceSlot;
      copy(Resized, slotOf(Destination), Into);
      Slots.erase(Resized.get());
    }
  }

  Error lowerIf(const Node &N, Block &Into) {
    Stmt If{.Kind = StmtKind::If, .Value = elementOf(N.Inputs[0])};
    for (auto [Branch, Body] :
         llvm::zip(N.Regions, std::array{&If.Body, &If.Else})) {
      TC_CHECK(lowerRegion(Branch, *Body));
      transfer(Branch.Results, N.Outputs, N.Defines, *Body);
    }
    Into.push_back(std::move(If));
    return Error::success();
  }

  Error lowerLoop(const Node &N, Block &Into) {
    const graph::Region &Body = N.Regions[0];
    ArrayRef<Value> Carried = ArrayRef(Body.Params).drop_front();
    auto Assign = [](const Scalar &Target, const Scalar &To) {
      return Stmt{.Kind = StmtKind::Assign, .Target = Target, .Value = To};
    };
    Scalar Iteration = elementOf(Body.Params[0]);
    Scalar More = variable(Main.Variables.size(), DType::Bool, 1);
    Main.Variables.push_back({"more", DType::Bool, 1});
    transfer(ArrayRef(N.Inputs).drop_front(2), Carried, N.Defines, Into);
    Into.push_back(Assign(Iteration, index(0)));
    Into.push_back(Assign(More, elementOf(N.Inputs[1])));

    Stmt While{.Kind = StmtKind::While,
               .Value = both(More, less(Iteration, elementOf(N.Inputs[0])))};
    TC_CHECK(lowerRegion(Body, While.Body));
    While.Body.push_back(Assign(More, elementOf(Body.Results[0])));
    // One carried value may become another, and must be saved first.
    std::vector<Value> Next = ArrayRef(Body.Results).drop_front();
    for (auto [Result, Own] : llvm::zip(Next, Carried)) {
      if (Result == Own || !llvm::is_contained(Carried, Result))
        continue;
      Value Saved = Keep.emplace_back(graph::makeValue(Result->Type));
      copy(Result, slotOf(Saved), While.Body);
      Result = Saved;
    }
    transfer(Next, Carried, N.Defines, While.Body);
    While.Body.push_back(Assign(Iteration, Iteration + 1));
    Into.push_back(std::move(While));
    transfer(Carried, N.Outputs, {}, Into);
    return Error::success();
  }

  void lowerCheck(const Node &N, Block &Into) {
    bool OnDimensionsAlone =
        &Into == &Main.Body && N.Inputs.empty() &&
        llvm::all_of(freeSymbols(N.Body), [&](const sym::Symbol &S) {
          return llvm::is_contained(Main.Sizes, S);
        });
    (OnDimensionsAlone ? M.Requirements : Into)
        .push_back({.Kind = StmtKind::Check,
                    .Value = bodyOf(N),
                    .Message = N.Message});
  }

  Error lowerNode(const Node &N, Block &Into) {
    llvm::append_range(Main.DataSizes, N.Defines);
    switch (N.Kind) {
    case NodeKind::Operator:
      return N.Loc.error("a named operator cannot be lowered to loops",
                         "the 'expand' pass replaces it with its definition");
    case NodeKind::Compute: {
      Scalar Body = bodyOf(N);
      store(kernelName(N.Loc),
            N.Outputs[0]->Type.inMemoryOrder<sym::Symbol>(N.Axes), Body,
            slotOf(N.Outputs[0]), N.Loc, Into);
      break;
    }
    case NodeKind::Check:
      lowerCheck(N, Into);
      break;
    case NodeKind::Size:
      Into.push_back({.Kind = StmtKind::SetSize,
                      .Symbol = N.Defines[0],
                      .Value = bodyOf(N),
                      .Message = N.Message});
      break;
    case NodeKind::If:
      return lowerIf(N, Into);
    case NodeKind::Loop:
      return lowerLoop(N, Into);
    }
    return Error::success();
  }

  Error lowerRegion(const graph::Region &R, Block &Into) {
    for (const auto &N : R.Nodes)
      TC_CHECK(lowerNode(*N, Into));
    return Error::success();
  }

  Module M;
  Function &Main = M.Main;
  DenseMap<const graph::Tensor *, unsigned> Slots;
  std::vector<Value> Keep; ///< Values made here, which Slots refers to.
};

} // namespace

Expected<Module> lower(const graph::Graph &G) { return Lowering().run(G); }

} // namespace tensorc::loop
