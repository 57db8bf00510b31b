// An ONNX model as a whole: its inputs and outputs, and what it needs.
#include "Frontend/Frontend.h"
#include "Frontend/OnnxImporter.h"
#include "Frontend/OnnxOpsets.h"
#include "Ops/Operators.h"
#include "Support/Warning.h"

namespace tensorc {
using graph::Value;

std::vector<OperatorUse> listOperators(const onnx::Model &M) {
  std::map<std::string, OperatorUse> Uses;
  std::vector Pending{&M.Main};
  DenseSet<const onnx::Function *> Called;
  for (size_t Next = 0; Next < Pending.size(); ++Next) {
    for (const onnx::Node &N : Pending[Next]->Nodes) {
      std::string Name =
          (N.Domain + (N.Domain.empty() ? "" : ".") + N.Operator).str();
      const onnx::Function *Callee = M.functionOf(N);
      ++Uses.try_emplace(
                Name, Name, N.label().str(), 0,
                Callee || onnx::isBuiltIn(N) || customOperatorOf(M, N),
                M.Opsets.lookup(M.Opsets.contains(N.Domain) ? N.Domain : ""))
            .first->second.Count;
      if (Callee && Called.insert(Callee).second)
        Pending.push_back(&Callee->Body);
      for (const onnx::Attribute &A : N.Attributes)
        if (A.Body)
          Pending.push_back(A.Body.get());
    }
  }

  auto Sorted = llvm::make_second_range(Uses);
  return {Sorted.begin(), Sorted.end()};
}

void printOperatorTable(raw_ostream &OS) {
  auto Row = [&](StringRef Title, const auto &Members) {
    std::vector<StringRef> Names;
    for (const auto &Member : Members)
      if (onnx::isBuiltIn({.Operator = Member.Name}))
        Names.push_back(Member.Name);
    OS << "| " << Title << " | " << llvm::join(Names, ", ") << " |\n";
  };
  OS << "| Family | Operators |\n|---|---|\n";
  for (const ops::Family &F : ops::families())
    Row(F.Title, F.Members);
  Row("Constants", onnx::constantForms());
  Row("Control flow", onnx::controlFlowForms());
  Row("Sequences and optionals", onnx::sequenceForms());
  Row("Deprecated", onnx::renamings());
}

static Error refuseUnsupported(const onnx::Model &M) {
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

static void warnOfNewerOpset(const onnx::Model &M) {
  int64_t Opset = M.Opsets.lookup("");
  for (const onnx::Function &F : llvm::make_second_range(M.Functions))
    Opset = std::max(Opset, F.Opsets.lookup(""));
  if (Opset > onnx::NewestOpset)
    warn(M.File.name(),
         text("the model uses opset {0}, and tensorc knows up to {1}", Opset,
              onnx::NewestOpset),
         text("its operators are read as in opset {0}; check the results with "
              "'tensorc run --expect'",
              onnx::NewestOpset));
}

constexpr StringRef OnlyTensors =
    "a model may only use sequences and optionals inside; pass their tensors, "
    "or join them with ConcatFromSequence";

static Expected<Value> importInput(const onnx::ValueInfo &Info,
                                   llvm::StringMap<sym::Symbol> &Named) {
  if (!Info.IsTensor)
    return error("it is not a tensor", OnlyTensors);
  TC_TRY(DType Element, onnx::elementType(Info.ElementType));
  TensorType Type{Element};
  for (const onnx::Dimension &Dim :
       Info.Dims.value_or(std::vector<onnx::Dimension>())) {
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

static Expected<graph::Graph> importInputs(const onnx::Model &M,
                                           const ShapeOverrides &Overrides) {
  llvm::StringSet<> Taken;
  for (const onnx::Tensor &Initializer : M.Main.Initializers)
    Taken.insert(Initializer.Name);
  graph::Graph G;
  llvm::StringMap<sym::Symbol> Named;
  std::vector<Value> Unranked;
  for (const onnx::ValueInfo &Info : M.Main.Inputs) {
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

static Expected<graph::Graph> importNodes(const onnx::Model &M,
                                          const ShapeOverrides &Overrides,
                                          ArrayRef<Value> Inputs,
                                          onnx::Quotients &Divisions) {
  graph::Graph G;
  G.Main.Params = Inputs;
  TC_TRY(size_t Nodes, onnx::countNodes(M));
  onnx::Progress Shared{.ImportsLeft = (16 * Nodes) + 100'000,
                        .Divisions = Divisions};
  onnx::Scope Main(M, graph::Builder(G.Main), Shared);
  for (const Value &Input : G.Main.Params)
    Main.bind(Input->Name, {Input});
  Expected<std::vector<onnx::Item>> Results = Main.run(M.Main);
  if (!Results)
    return Overrides.explain(Results.takeError());
  for (auto [Output, Result] : llvm::zip(M.Main.Outputs, *Results)) {
    if (!Result.Tensor && !Result.IsUnknown)
      return error("output '" + Output.Name + "': it is not a tensor",
                   OnlyTensors);
    G.Main.Results.push_back(Result.Tensor);
    G.OutputNames.push_back(Output.Name.str());
  }
  return G;
}

static Expected<graph::Graph> importGraph(const onnx::Model &M,
                                          const ShapeOverrides &Overrides) {
  warnOfNewerOpset(M);
  TC_TRY(graph::Graph Empty, importInputs(M, Overrides));
  onnx::Quotients Divisions;
  TC_TRY(graph::Graph G,
         importNodes(M, Overrides, Empty.Main.Params, Divisions));
  if (!Divisions.learnFrom(G))
    return G;
  return importNodes(M, Overrides, Empty.Main.Params, Divisions);
}

static Expected<graph::Graph> importModel(const onnx::Model &M,
                                          const ShapeOverrides &Overrides) {
  // The rest is imported all the same, so that one run names every obstacle.
  Error Missing = refuseUnsupported(M);
  Expected<graph::Graph> G = importGraph(M, Overrides);
  TC_CHECK(llvm::joinErrors(std::move(Missing), G.takeError()));
  TC_CHECK(verify(*G));
  return G;
}

static Expected<graph::Graph> placed(Expected<graph::Graph> G,
                                     const onnx::Model &M) {
  if (!G)
    return withPlace(G.takeError(), M.File.name());
  return G;
}

Expected<graph::Graph> importOnnx(const onnx::Model &M,
                                  const ShapeOverrides &Overrides) {
  return placed(importModel(M, Overrides), M);
}

Expected<graph::Graph> importOnnxInputs(const onnx::Model &M,
                                        const ShapeOverrides &Overrides) {
  return placed(importInputs(M, Overrides), M);
}

} // namespace tensorc
