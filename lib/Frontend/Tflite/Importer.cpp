#include "Frontend/Tflite/Importer.h"

#include "Support/Limits.h"

#include <flatbuffers/flexbuffers.h>

namespace tensorc::tflite {

Expected<Value> Importer::lookUp(const Subgraph &G, int32_t Number,
                                 const Scope &Known) {
  if (Number == NoTensor)
    return nullptr;
  if (Value Own = Known.lookup(Number))
    return Own;
  const Tensor &T = G.Tensors[Number];
  if (Value Handle = State.handleOf(T))
    return State.read(Handle, {Place});
  if (T.Data.empty() && !T.Sparsity && !llvm::is_contained(T.Dims, 0))
    return T.error("it has no data, and no earlier operator computes it");
  if (!Constants.contains(&T)) {
    TC_TRY(Value Read, M.constant(T));
    Constants[&T] = Read;
  }
  return Constants[&T];
}

/// Those of a custom operator's options that the kernels file declares.
static Expected<graph::Attributes> customOptions(const Node &N,
                                                 const CustomOperator &Declared,
                                                 const Location &Loc) {
  graph::Attributes Given;
  if (Declared.Defaults.empty() || N.CustomOptions.empty())
    return Given;
  std::vector<uint8_t> Aligned(N.CustomOptions.begin(), N.CustomOptions.end());
  std::vector<uint8_t> Visited;
  if (!flexbuffers::VerifyBuffer(Aligned.data(), Aligned.size(), &Visited) ||
      !flexbuffers::GetRoot(Aligned).IsMap())
    return Loc.error("its options are not a FlexBuffer map",
                     "declare the operator with no attributes");
  flexbuffers::Map Stored = flexbuffers::GetRoot(Aligned).AsMap();
  for (const auto &[Name, Default] : Declared.Defaults) {
    flexbuffers::Reference Own = Stored[Name];
    bool IsNumber = Own.IsNumeric() || Own.IsBool();
    if (IsNumber && std::holds_alternative<double>(Default))
      Given[Name] = Own.AsDouble();
    else if (IsNumber)
      Given[Name] = Own.AsInt64();
    else if (Own.IsString())
      Given[Name] = Own.AsString().str();
    else if (!Own.IsNull())
      return Loc.error("its option '" + Name +
                       "' is neither a number nor a string");
  }
  return Given;
}

Expected<Values> Importer::importBuiltin(const Subgraph &G, const Node &N,
                                         Values Operands, graph::Builder &B) {
  if (N.Outputs.empty())
    return B.Loc.error("it has no output");
  const Builtin &Row = *findBuiltin(N.Code);
  if (!takesComplex(Row) && llvm::any_of(N.Inputs, [&](int32_t Input) {
        return Input != NoTensor && G.Tensors[Input].isComplex();
      }))
    return B.Loc.error("it does not take complex numbers");
  graph::Node Holder{.Loc = B.Loc, .Inputs = std::move(Operands)};
  graph::Region &Body = Holder.Regions.emplace_back();
  Call C(Holder, G, N);
  TC_CHECK(C.finish(Row.Define(C)));
  // ONNX has i64 for the sizes and places that TFLite keeps in i32.
  for (auto [I, Result] : llvm::enumerate(Body.Results)) {
    if (Result->element() == DType::I64 && isInteger(C.resultType(I)) &&
        C.resultType(I) != DType::I64) {
      TC_TRY(Result,
             C.op("Cast", {Result}, {{"to", nameOf(C.resultType(I)).str()}}));
    }
  }
  B.splice(Body);
  for (const auto &[Input, New] : C.Stores)
    if (Value Handle = State.handleOf(C.operand(Input)))
      TC_CHECK(State.assign(Handle, New, B));
  return Body.Results;
}

Expected<Values> Importer::dispatch(const Subgraph &G, const Node &N,
                                    const Values &Operands, graph::Builder &B) {
  const CustomOperator *Own = findCustom(N, Kernels);
  bool NeedsAll = Own || !findBuiltin(N.Code)->Define;
  size_t Needed =
      std::max<size_t>(NeedsAll ? Operands.size() : 0,
                       Own ? 0 : findBuiltin(N.Code)->RequiredInputs);
  for (size_t I = 0; I < Needed; ++I)
    if (I >= Operands.size() || !Operands[I])
      return B.Loc.error(text("input {0} is required, but missing", I));
  if (Own) {
    TC_TRY(auto Given, customOptions(N, *Own, B.Loc));
    return Own->call(B, Operands, Given);
  }
  switch (N.Code) {
  case If:
    return importIf(N, Operands, B);
  case While:
    return importWhile(N, Operands, B);
  case Composite:
    return call(calleesOf(N)[0], Operands, B);
  case CallOnce: // Its subgraph has given the variables their first values.
    return Values();
  case VariableHandle:
    return Values{State.handleOf(N)};
  case ReadVariable: {
    TC_TRY(Value Now, State.read(Operands[0], B.Loc));
    return Values{Now};
  }
  case AssignVariable:
    TC_CHECK(State.assign(Operands[0], Operands[1], B));
    return Values();
  default:
    return importBuiltin(G, N, Operands, B);
  }
}

Error Importer::importNode(const Subgraph &G, const Node &N, Scope &Known,
                           graph::Region &Into) {
  graph::Builder B(Into, locationOf(N, G, Place));
  Values Operands;
  for (int32_t Input : N.Inputs) {
    TC_TRY(Operands.emplace_back(), lookUp(G, Input, Known));
  }
  for (int32_t Output : N.Outputs)
    TC_CHECK(G.Tensors[Output].element().takeError());
  TC_TRY(Values Results, dispatch(G, N, Operands, B));
  if (Results.size() != N.Outputs.size())
    return B.Loc.error(text("it has {0}, but computes {1}",
                            plural(N.Outputs.size(), "output"),
                            Results.size()));
  for (auto [Output, Result] : llvm::zip(N.Outputs, Results)) {
    const Tensor &Declared = G.Tensors[Output];
    if (DType Type = llvm::cantFail(Declared.element());
        Result->element() != Type)
      return B.Loc.error(text("it computes {0}, but '{1}' is declared as {2}",
                              nameOf(Result->element()), Declared.Name,
                              nameOf(Type)));
    if (Result->Name.empty())
      Result->Name = Declared.Name;
    Known[Output] = Result;
  }
  return Error::success();
}

Expected<Values> Importer::run(const Subgraph &G, ArrayRef<Value> Inputs,
                               graph::Region &Into) {
  Imported += G.Nodes.size() + 1;
  if (Imported > limits::Nodes)
    return limits::tooManyNodes();
  if (Inputs.size() != G.Inputs.size())
    return error(text("a subgraph takes {0}, but is given {1}",
                      plural(G.Inputs.size(), "input"), Inputs.size()));
  Scope Known;
  for (auto [Number, Given] : llvm::zip(G.Inputs, Inputs)) {
    TC_TRY(DType Type, G.Tensors[Number].element());
    if (Given->element() != Type)
      return G.Tensors[Number].error(
          text("it is {0}, but is given {1}", nameOf(Type), Given->Type.str()));
    Known[Number] = Given;
  }
  for (const Node &N : G.Nodes)
    TC_CHECK(importNode(G, N, Known, Into));
  Values Results;
  for (int32_t Output : G.Outputs) {
    TC_TRY(Results.emplace_back(), lookUp(G, Output, Known));
  }
  return Results;
}

} // namespace tensorc::tflite
