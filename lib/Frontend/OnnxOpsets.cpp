#include "Frontend/OnnxOpsets.h"

#include "Frontend/OnnxProto.h"
#include "Ops/Operators.h"

namespace tensorc::onnx {
using graph::Value;

namespace {
/// An attribute that became an input in opset Since.
struct Promotion {
  StringRef Operator;
  int64_t Since;
  StringRef Attribute;
  size_t Input;
};
} // namespace

static constexpr Promotion Promotions[] = {
    {"Clip", 11, "min", 1},       {"Clip", 11, "max", 2},
    {"Dropout", 12, "ratio", 1},  {"Pad", 11, "pads", 1},
    {"Pad", 11, "value", 2},      {"ReduceL2", 18, "axes", 1},
    {"ReduceMax", 18, "axes", 1}, {"ReduceMean", 18, "axes", 1},
    {"ReduceMin", 18, "axes", 1}, {"ReduceProd", 18, "axes", 1},
    {"ReduceSum", 13, "axes", 1}, {"ReduceSumSquare", 18, "axes", 1},
    {"Slice", 10, "starts", 1},   {"Slice", 10, "ends", 2},
    {"Slice", 10, "axes", 3},     {"Split", 13, "split", 1},
    {"Squeeze", 13, "axes", 1},   {"Unsqueeze", 13, "axes", 1},
};

static void promote(graph::Builder &B, Call &C, const Promotion &P) {
  auto It = C.Attrs.find(P.Attribute);
  if (It == C.Attrs.end() || C.Inputs.empty() || !C.Inputs[0])
    return;
  Value Input;
  DType Type = C.Inputs[0]->element();
  if (const auto *Integers = std::get_if<Shape>(&It->second))
    Input = ops::sizes(B, *Integers);
  else if (const auto *Real = std::get_if<double>(&It->second))
    Input = graph::makeConstant(Type, {}, constant(Type, *Real)->Value);
  else
    return;
  C.Inputs.resize(std::max(C.Inputs.size(), P.Input + 1));
  C.Inputs[P.Input] = Input;
  C.Attrs.erase(It);
}

/// Before opset 13 a softmax spanned all the axes from its own on.
static Expected<std::vector<Value>> addFlatSoftmax(graph::Builder &B, Call C) {
  Value X = C.Inputs[0];
  C.Attrs.try_emplace("axis", 1);
  const auto *Axis = std::get_if<int64_t>(&C.Attrs["axis"]);
  if (!Axis || *Axis == -1 || *Axis >= static_cast<int64_t>(X->rank()) - 1)
    return ops::addOperator(B, C.Operator, {X}, C.Attrs, C.OutputCount);
  TC_TRY(Value Rows, ops::call(B, "Flatten", {X}, C.Attrs));
  TC_TRY(Rows, ops::call(B, C.Operator, {Rows}));
  return ops::addOperator(B, "Reshape", {Rows, ops::sizes(B, X->shape())},
                          {{"allowzero", 1}}, C.OutputCount);
}

Expected<std::vector<Value>> addVersioned(graph::Builder &B, Call C,
                                          int64_t Opset) {
  for (const Promotion &P : Promotions)
    if (P.Operator == C.Operator && Opset < P.Since)
      promote(B, C, P);

  if (auto To = C.Attrs.find("to");
      To != C.Attrs.end() && std::holds_alternative<int64_t>(To->second)) {
    Expected<DType> Type = elementType(std::get<int64_t>(To->second));
    if (!Type)
      return withContext(Type.takeError(), B.Loc.describe(""));
    To->second = nameOf(*Type).str();
  }
  if (auto Spatial = C.Attrs.find("spatial");
      Spatial != C.Attrs.end() && Spatial->second == graph::Attribute(1))
    C.Attrs.erase(Spatial);
  if (Opset < 13 && (C.Operator == "Softmax" || C.Operator == "LogSoftmax") &&
      C.Inputs.size() == 1 && C.Inputs[0])
    return addFlatSoftmax(B, std::move(C));

  TC_TRY(auto Results,
         ops::addOperator(B, C.Operator, C.Inputs, C.Attrs, C.OutputCount));
  if (Opset < 10 && C.Operator == "Dropout" && Results.size() == 2) {
    TC_TRY(Results[1], ops::call(B, "CastLike", {Results[1], Results[0]}));
  }
  return Results;
}

} // namespace tensorc::onnx
