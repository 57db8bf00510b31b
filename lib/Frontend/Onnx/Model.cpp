// An ONNX model as a whole: its inputs and outputs, and the operators it needs.
#include "Frontend/Onnx/Model.h"

#include "Frontend/Onnx/Classical.h"
#include "Frontend/Onnx/Opsets.h"
#include "Frontend/Onnx/Part.h"
#include "Ops/Operators.h"
#include "Support/Warning.h"

namespace tensorc::onnx {
using graph::Value;

/// The nodes of the main graph, its subgraphs and the functions that it calls.
static std::vector<const Node *> listNodes(const Model &M) {
  std::vector<const Node *> Nodes;
  std::vector Pending{&M.Main};
  DenseSet<const Function *> Called;
  for (size_t Next = 0; Next < Pending.size(); ++Next) {
    for (const Node &N : Pending[Next]->Nodes) {
      Nodes.push_back(&N);
      const Function *Callee = M.functionOf(N);
      if (Callee && Called.insert(Callee).second)
        Pending.push_back(&Callee->Body);
      for (const Attribute &A : N.Attributes)
        if (A.Body)
          Pending.push_back(A.Body.get());
    }
  }
  return Nodes;
}

/// The operators of all those nodes, sorted by name.
static std::vector<OperatorUse> listOperators(const Model &M) {
  std::map<std::string, OperatorUse> Uses;
  for (const Node *Each : listNodes(M)) {
    const Node &N = *Each;
    std::string Name = ops::qualifiedName(N.Domain, N.Operator);
    bool Supported = M.functionOf(N) || isBuiltIn(N) || customOperatorOf(M, N);
    OperatorUse &Use = Uses[Name];
    if (Use.Count == 0 || (Use.Supported && !Supported))
      Use = {Name, N.label().str(), Use.Count, Supported,
             M.Opsets.lookup(M.Opsets.contains(N.Domain) ? N.Domain : "")};
    ++Use.Count;
  }
  auto Sorted = llvm::make_second_range(Uses);
  return {Sorted.begin(), Sorted.end()};
}

void printOperatorTable(raw_ostream &OS) {
  auto Row = [&](const Twine &Title, const auto &Names) {
    OS << "| " << Title << " | " << llvm::join(Names, ", ") << " |\n";
  };
  auto NamesOf = [](auto Rows) {
    return llvm::map_to_vector(Rows, [](const auto &R) { return R.Name; });
  };
  OS << "| Family | Operators |\n|---|---|\n";
  for (const ops::Family &F : ops::families()) {
    std::vector<StringRef> Names;
    for (const ops::Operator &O : F.Members)
      if (O.Domain.empty() && isBuiltIn({.Operator = O.Name}))
        Names.push_back(O.Name);
    if (!Names.empty())
      Row(F.Title, Names);
  }
  Row("Constants", NamesOf(constantOperators()));
  Row("Control flow", NamesOf(controlFlowOperators()));
  Row("Sequences and optionals", NamesOf(sequenceOperators()));
  Row("Deprecated", NamesOf(renamings()));

  std::map<StringRef, std::vector<std::string>> OtherDomains;
  for (const ops::Operator &O : ops::allOperators())
    if (!O.Domain.empty())
      OtherDomains[O.Domain].push_back(ops::qualifiedName(O.Domain, O.Name));
  for (const auto &[Domain, Names] : OtherDomains)
    Row("The domain " + Domain, Names);
}

static Error refuseUnsupported(const Model &M) {
  Error All = Error::success();
  for (const OperatorUse &Use : listOperators(M)) {
    if (Use.Supported)
      continue;
    Location Loc{"", {{Use.FirstNode, Use.Name}}};
    Error Missing =
        Loc.error(text("this operator is not supported (opset {0})", Use.Opset),
                  Use.Count > 1 ? text("{0} nodes use it", Use.Count) : "");
    All = llvm::joinErrors(
        std::move(All), amend(std::move(Missing), [](Diagnostic &D) {
          D.Notes.emplace_back("export the model without it, or give it your "
                               "own code with --kernels");
        }));
  }
  return All;
}

/// Names each lacking attribute or input once, at the first node that uses it.
static Error refuseLacking(const Model &M) {
  std::map<std::pair<std::string, std::string>, std::vector<const Node *>>
      Users;
  for (const Node *N : listNodes(M))
    for (const std::string &What : lackingIn(M, *N))
      Users[{ops::qualifiedName(N->Domain, N->Operator), What}].push_back(N);
  Error All = Error::success();
  for (const auto &[Key, Nodes] : Users) {
    const auto &[Operator, What] = Key;
    Location Loc{"", {{Nodes[0]->label().str(), Operator}}};
    All = llvm::joinErrors(
        std::move(All),
        Loc.error(What + " is not supported",
                  Nodes.size() > 1 ? text("{0} nodes use it", Nodes.size())
                                   : ""));
  }
  return All;
}

static void warnOfNewerOpset(const Model &M) {
  int64_t Opset = M.Opsets.lookup("");
  for (const Function &F : llvm::make_second_range(M.Functions))
    Opset = std::max(Opset, F.Opsets.lookup(""));
  if (Opset > NewestOpset)
    warn(M.File.name(),
         text("the model uses opset {0}, and tensorc knows up to {1}", Opset,
              NewestOpset),
         text("its operators are read as in opset {0}; check the results with "
              "'tensorc run --expect'",
              NewestOpset));
}

constexpr StringRef OnlyTensors =
    "a model may only use sequences and optionals inside; pass their tensors, "
    "or join them with ConcatFromSequence";

static Expected<Value> importInput(const ValueInfo &Info,
                                   llvm::StringMap<sym::Symbol> &Named) {
  if (!Info.IsTensor)
    return error("it is not a tensor", OnlyTensors);
  if (Info.ElementType == StringTypeCode)
    return error("the element type string is not supported", EncodeStrings);
  TC_TRY(DType Element, elementType(Info.ElementType));
  TensorType Type{Element};
  for (const Dimension &Dim : Info.Dims.value_or(std::vector<Dimension>())) {
    std::string Name = Dim.Name.str();
    if (Name.empty() || Name == "?" || Name == "-1")
      Name = text("{0}_{1}", Info.Name, Type.rank());
    if (Dim.Size >= 0)
      Type.Dims.emplace_back(Dim.Size);
    else
      Type.Dims.emplace_back(Named.try_emplace(Name, Name).first->second);
  }
  return graph::makeValue(Type, Info.Name.str());
}

static Expected<graph::Graph> importInputs(const Model &M,
                                           const ShapeOverrides &Overrides) {
  llvm::StringSet<> Taken;
  for (const Tensor &Initializer : M.Main.Initializers)
    Taken.insert(Initializer.Name);
  graph::Graph G;
  llvm::StringMap<sym::Symbol> Named;
  std::vector<Value> Unranked;
  for (const ValueInfo &Info : M.Main.Inputs) {
    if (!Taken.insert(Info.Name).second)
      continue;
    Expected<Value> Input = importInput(Info, Named);
    if (!Input)
      return withContext(Input.takeError(), "input '" + Info.Name + "': ");
    G.Main.Params.push_back(*Input);
    if (Info.Dims)
      continue;
    if (!Overrides.givesShapeOf(Info.Name))
      return error("input '" + Info.Name + "' has no shape in the model",
                   "give it one with --input-shapes \"" + Info.Name +
                       ":[...]\"");
    Unranked.push_back(*Input);
  }
  TC_CHECK(Overrides.apply(G.Main.Params, Unranked).takeError());
  return G;
}

static Expected<graph::Graph> importNodes(const Model &M,
                                          const ShapeOverrides &Overrides,
                                          ArrayRef<Value> Inputs,
                                          Quotients &Divisions,
                                          const Broadcasts &Stretches) {
  graph::Graph G;
  G.Main.Params = Inputs;
  TC_TRY(size_t Nodes, countNodes(M));
  ImportState Shared{.ImportsLeft = (16 * Nodes) + 100'000,
                     .Divisions = Divisions,
                     .Stretches = Stretches};
  Scope Main(M, graph::Builder(G.Main), Shared);
  for (const Value &Input : G.Main.Params)
    Main.bind(Input->Name, {Input});
  Expected<std::vector<Item>> Results = Main.run(M.Main);
  if (!Results)
    return Overrides.explain(Results.takeError());
  for (auto [Output, Result] : llvm::zip(M.Main.Outputs, *Results)) {
    if (!Result.Tensor && !Result.IsUnknown)
      return error("output '" + Output.Name + "': it is not a tensor",
                   OnlyTensors);
    G.Main.Results.push_back(Result.Tensor);
    G.OutputNames.push_back(Output.Name.str());
    if (Result.Labels)
      G.OutputLabels[Output.Name] = *Result.Labels;
  }
  return G;
}

static Expected<graph::Graph> importGraph(const Model &M,
                                          const ShapeOverrides &Overrides) {
  TC_TRY(graph::Graph Empty, importInputs(M, Overrides));
  Quotients Divisions;
  Broadcasts Stretches;
  auto Import = [&] {
    return importNodes(M, Overrides, Empty.Main.Params, Divisions, Stretches);
  };
  TC_TRY(graph::Graph G, Import());
  bool KnowsQuotients = Divisions.learnFrom(G);
  if (!Stretches.learnFrom(G) && !KnowsQuotients)
    return G;
  return Import();
}

static Expected<graph::Graph> importModel(const Model &M,
                                          const ShapeOverrides &Overrides) {
  // The rest is imported all the same, so that one run names every obstacle.
  Error Missing = llvm::joinErrors(refuseUnsupported(M), refuseLacking(M));
  Expected<graph::Graph> G = importGraph(M, Overrides);
  TC_CHECK(llvm::joinErrors(std::move(Missing), G.takeError()));
  TC_CHECK(verify(*G));
  return G;
}

/// \p Type as a file would declare it. A dimension of the model's inputs keeps
/// its name, and any other dynamic one gets a new name as an input.
static ValueInfo declare(Model &M, StringRef Name, const TensorType &Type,
                         ArrayRef<Value> Inputs) {
  std::vector<Dimension> Dims;
  for (const sym::Expr &Size : Type.Dims) {
    Dimension &Dim = Dims.emplace_back(Size.constant().value_or(-1));
    if (Size.asSymbol() && llvm::any_of(Inputs, [&](const Value &Input) {
          return llvm::is_contained(Input->shape(), Size);
        }))
      Dim.Name = M.AddedNames.insert(Size.asSymbol().name()).first->first();
  }
  return {Name, /*IsTensor=*/true, infoOf(Type.Element).OnnxCode, Dims};
}

/// The type of the cut input \p Name comes from importing what computes it. The
/// file's own declarations are often stale, so they count only if that fails.
static Expected<ValueInfo> typeOfCutInput(Model &M, const std::string &Name,
                                          const ShapeOverrides &Shapes) {
  Model Before = M;
  TC_TRY(Before.Main, partOf(M.Main, {}, Name));
  Expected<graph::Graph> G = importModel(Before, Shapes.forPart());
  if (G)
    return declare(M, Name, G->Main.Results[0]->Type, G->Main.Params);
  if (const ValueInfo *Declared = findDeclaration(M.Main, Name)) {
    llvm::consumeError(G.takeError());
    return *Declared;
  }
  return amend(G.takeError(), [&](Diagnostic &D) {
    D.Notes.push_back(
        "so the type of '" + Name +
        "' is unknown; to cut there, declare it in the file's value_info");
  });
}

/// Shapes may be given to the model's own inputs, and to those of the part.
static Error checkShapeNames(const Graph &Whole, ArrayRef<ValueInfo> CutInputs,
                             const ShapeOverrides &Shapes) {
  llvm::StringMap<sym::Symbol> Named;
  std::vector<Value> Inputs;
  std::vector<Value> Unranked;
  for (const ValueInfo &Info :
       llvm::concat<const ValueInfo>(CutInputs, Whole.Inputs)) {
    std::optional<Value> Input =
        llvm::expectedToOptional(importInput(Info, Named));
    if (Input)
      Inputs.push_back(*Input);
    if (Input && !Info.Dims)
      Unranked.push_back(*Input);
  }
  return Shapes.apply(Inputs, Unranked).takeError();
}

/// Reads the model, and cuts it if \p Options ask for that. \p Shapes is set to
/// the overrides for what is left.
static Expected<Model> readPart(SourceFile &File, const ImportOptions &Options,
                                ShapeOverrides &Shapes) {
  TC_TRY(Model M, readModel(File));
  M.Kernels = Options.Kernels;
  Shapes = Options.Shapes;
  if (Options.Part.empty())
    return M;
  TC_CHECK(Options.Part.check(tensorNames(M.Main)));
  std::vector<ValueInfo> Inputs;
  for (const std::string &Name : Options.Part.Inputs) {
    TC_TRY(Inputs.emplace_back(), typeOfCutInput(M, Name, Shapes));
  }
  TC_CHECK(checkShapeNames(M.Main, Inputs, Shapes));
  TC_TRY(M.Main, partOf(M.Main, Inputs, Options.Part.Outputs));
  Shapes = Shapes.forPart();
  return M;
}

Expected<graph::Graph> importFile(SourceFile &File,
                                  const ImportOptions &Options) {
  ShapeOverrides Shapes;
  TC_TRY(Model M, readPart(File, Options, Shapes));
  warnOfNewerOpset(M);
  return importModel(M, Shapes);
}

Expected<ModelSummary> summarizeFile(SourceFile &File,
                                     const ImportOptions &Options) {
  ShapeOverrides Shapes;
  TC_TRY(Model M, readPart(File, Options, Shapes));
  ModelSummary S{.Operators = listOperators(M), .Opset = M.Opsets.lookup("")};
  if (S.isImportable())
    warnOfNewerOpset(M);
  TC_TRY(graph::Graph G,
         S.isImportable() ? importModel(M, Shapes) : importInputs(M, Shapes));
  S.Inputs = G.inputs();
  if (S.isImportable())
    S.Imported = std::move(G);
  return S;
}

} // namespace tensorc::onnx
