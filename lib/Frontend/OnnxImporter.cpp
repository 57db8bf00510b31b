// Builds the graph IR from an ONNX model.
#include "Frontend/Frontend.h"
#include "Frontend/OnnxOpsets.h"
#include "Frontend/OnnxProto.h"
#include "Ops/Operators.h"

namespace tensorc {
using graph::Value;

static bool isSupported(const onnx::Node &N) {
  // Sizes is tensorc's own, and Attention here has only the form that
  // recognition produces.
  if (!N.Domain.empty() || N.Operator == "Sizes" || N.Operator == "Attention")
    return false;
  return N.Operator == "Constant" || N.Operator == "If" ||
         ops::findOperator(N.Operator);
}

static void countOperators(const onnx::Graph &G,
                           std::map<std::string, OperatorUse> &Uses) {
  for (const onnx::Node &N : G.Nodes) {
    std::string Name =
        (N.Domain + (N.Domain.empty() ? "" : ".") + N.Operator).str();
    ++Uses.try_emplace(Name, Name, N.label().str(), 0, isSupported(N))
          .first->second.Count;
    for (const onnx::Attribute &A : N.Attributes)
      if (A.Body)
        countOperators(*A.Body, Uses);
  }
}

std::vector<OperatorUse> listOperators(const onnx::Model &M) {
  std::map<std::string, OperatorUse> Uses;
  countOperators(M.Main, Uses);
  auto Sorted = llvm::make_second_range(Uses);
  return {Sorted.begin(), Sorted.end()};
}

static Error refuseUnsupported(const onnx::Model &M) {
  Error All = Error::success();
  for (const OperatorUse &Use : listOperators(M)) {
    if (Use.Supported)
      continue;
    Location Loc{"", {{Use.FirstNode, Use.Name}}};
    All = llvm::joinErrors(
        std::move(All),
        Loc.error(text("this operator is not supported (opset {0})", M.Opset),
                  Use.Count > 1 ? text("{0} nodes use it", Use.Count) : ""));
  }
  TC_CHECK(std::move(All));
  if (M.Opset < onnx::OldestOpset || M.Opset > onnx::NewestOpset)
    return error(text("the model uses opset {0}, and tensorc reads {1} to {2}",
                      M.Opset, onnx::OldestOpset, onnx::NewestOpset),
                 "onnx.version_converter can convert it");
  return Error::success();
}

static Expected<Value> importInput(const onnx::ValueInfo &Info,
                                   llvm::StringMap<sym::Symbol> &Named) {
  if (!Info.IsTensor)
    return error("it is not a tensor");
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

namespace {

/// Imports one ONNX graph, which sees the names of the graphs around it.
class Importer {
public:
  Importer(const onnx::Model &M, graph::Region &Into, Importer *Outer = nullptr)
      : M(M), Into(Into), Outer(Outer) {
    for (const Value &Param : Into.Params)
      Values[Param->Name] = Param;
  }

  Expected<std::vector<Value>> run(const onnx::Graph &G) {
    for (const onnx::Tensor &Initializer : G.Initializers)
      Unread[Initializer.Name] = Initializer.Encoded;
    for (const onnx::Node &N : G.Nodes)
      TC_CHECK(importNode(N));
    std::vector<Value> Results;
    for (const onnx::ValueInfo &Output : G.Outputs) {
      TC_TRY(Results.emplace_back(), find(Output.Name));
      if (!Results.back())
        return error("nothing computes the output '" + Output.Name + "'");
    }
    return Results;
  }

private:
  /// Null if nothing has that name. An initializer is read at its first use.
  Expected<Value> find(StringRef Name) {
    if (Value Known = Values.lookup(Name))
      return Known;
    if (!Unread.contains(Name))
      return Outer ? Outer->find(Name) : Value();
    Expected<Value> Data = onnx::readTensor(M.File, Unread[Name]);
    if (!Data)
      return withContext(Data.takeError(), "initializer '" + Name + "': ");
    return Values[Name] = *Data;
  }

  Expected<Value> readAttribute(const graph::Builder &B,
                                const onnx::Tensor &T) {
    Expected<Value> Data = onnx::readTensor(M.File, T.Encoded);
    if (!Data)
      return withContext(Data.takeError(), B.Loc.describe(""));
    return Data;
  }

  Expected<Value> importConstant(graph::Builder &B, const onnx::Node &N) {
    if (N.Attributes.size() != 1)
      return B.Loc.error("it must have exactly one attribute");
    const onnx::Attribute &A = N.Attributes[0];
    if (A.Data)
      return readAttribute(B, *A.Data);
    const graph::Attribute *Plain = A.Plain ? &*A.Plain : nullptr;
    if (const auto *Int = std::get_if<int64_t>(Plain))
      return graph::makeConstant(DType::I64, {}, Number{.Int = *Int});
    if (const auto *Real = std::get_if<double>(Plain))
      return graph::makeConstant(DType::F32, {}, Number{.Real = *Real});
    std::vector<Number> Numbers;
    DType Type = DType::F32;
    if (const auto *Ints = std::get_if<Shape>(Plain)) {
      Type = DType::I64;
      for (const sym::Expr &V : *Ints)
        Numbers.push_back({.Int = V.offset()});
    } else if (const auto *Reals = std::get_if<std::vector<double>>(Plain)) {
      for (double V : *Reals)
        Numbers.push_back({.Real = V});
    } else {
      return B.Loc.error("the attribute '" + A.Name + "' is not supported");
    }
    return graph::makeConstant(Type, {static_cast<int64_t>(Numbers.size())},
                               Numbers);
  }

  Expected<std::vector<Value>> importIf(graph::Builder &B, const onnx::Node &N,
                                        ArrayRef<Value> Inputs) {
    const onnx::Attribute *Then = N.find("then_branch");
    const onnx::Attribute *Else = N.find("else_branch");
    if (Inputs.size() != 1 || !Inputs[0] || !Then || !Then->Body || !Else ||
        !Else->Body)
      return B.Loc.error("it needs a condition and two branches");
    // The branch that is not taken often makes no sense for these shapes.
    const auto &Known = Inputs[0]->Elements;
    if (Known && Known->size() == 1 && (*Known)[0].is(Op::Const))
      return Importer(M, Into, this)
          .run((*Known)[0].isConstant(0) ? *Else->Body : *Then->Body);
    graph::Region First;
    graph::Region Second;
    TC_TRY(First.Results, Importer(M, First, this).run(*Then->Body));
    TC_TRY(Second.Results, Importer(M, Second, this).run(*Else->Body));
    return B.branch(Inputs[0], std::move(First), std::move(Second));
  }

  Expected<std::vector<Value>> build(graph::Builder &B, const onnx::Node &N) {
    onnx::Call C{N.Operator.str(), {}, {}, N.Outputs.size()};
    while (C.OutputCount > 1 && N.Outputs[C.OutputCount - 1].empty() &&
           N.Operator != "Split")
      --C.OutputCount;
    for (StringRef Name : N.Inputs) {
      TC_TRY(C.Inputs.emplace_back(), Name.empty() ? Value() : find(Name));
      if (!Name.empty() && !C.Inputs.back())
        return B.Loc.error("nothing before it computes its input '" + Name +
                           "'");
    }
    if (N.Operator == "Constant") {
      TC_TRY(Value Data, importConstant(B, N));
      return std::vector{Data};
    }
    if (N.Operator == "If")
      return importIf(B, N, C.Inputs);
    for (const onnx::Attribute &A : N.Attributes) {
      if (A.Plain) {
        C.Attrs[A.Name.str()] = *A.Plain;
      } else if (A.Data && N.Operator == "ConstantOfShape") {
        TC_TRY(C.Inputs.emplace_back(), readAttribute(B, *A.Data));
      } else {
        return B.Loc.error("the attribute '" + A.Name + "' is not supported");
      }
    }
    return onnx::addVersioned(B, std::move(C), M.Opset);
  }

  Error importNode(const onnx::Node &N) {
    graph::Builder B(Into,
                     {M.File.name(), {{N.label().str(), N.Operator.str()}}});
    TC_TRY(auto Results, build(B, N));
    for (auto [Name, Result] : llvm::zip(N.Outputs, Results)) {
      if (Name.empty())
        continue;
      if (!Values.try_emplace(Name, Result).second)
        return B.Loc.error("its output '" + Name + "' is already defined");
      if (Result->Name.empty())
        Result->Name = Name;
    }
    return Error::success();
  }

  const onnx::Model &M;
  graph::Region &Into;
  Importer *Outer;
  llvm::StringMap<Value> Values;
  llvm::StringMap<StringRef> Unread;
};

} // namespace

static Expected<graph::Graph> importModel(const onnx::Model &M,
                                          const ShapeOverrides &Overrides) {
  TC_CHECK(refuseUnsupported(M));
  TC_TRY(graph::Graph G, importInputs(M, Overrides));
  Expected<std::vector<Value>> Results = Importer(M, G.Main).run(M.Main);
  if (!Results)
    return Overrides.explain(Results.takeError());
  G.Main.Results = std::move(*Results);
  for (const onnx::ValueInfo &Output : M.Main.Outputs)
    G.OutputNames.push_back(Output.Name.str());
  TC_CHECK(verify(G));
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
