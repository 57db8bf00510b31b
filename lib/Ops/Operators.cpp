// The table of all operators, and adding one to a graph.
#include "Ops/Operators.h"

#include "Ops/Classical.h"
#include "Ops/FixedPoint.h"
#include "Ops/Lacking.h"

namespace tensorc::ops {
using namespace graph;

ArrayRef<Family> families() {
  static const Family Table[] = {
      {"Arithmetic and logic", elementwiseOperators()},
      {"Activations", activationOperators()},
      {"Casts", castOperators()},
      {"Quantisation", quantizationOperators()},
      {"Quantised layers", quantizedLayerOperators()},
      {"Fixed-point layers", fixedPointOperators()},
      {"Block quantisation", blockQuantizedOperators()},
      {"Shapes", shapeOperators()},
      {"Slicing and joining", slicingOperators()},
      {"Rearranging", rearrangingOperators()},
      {"Gathering", gatherOperators()},
      {"Scattering and scans", scatterOperators()},
      {"Sorting and selecting", selectionOperators()},
      {"Reductions", reductionOperators()},
      {"Normalisation", normalizationOperators()},
      {"Fused normalisation", fusedNormalizationOperators()},
      {"Losses", lossOperators()},
      {"Matrices", matrixOperators()},
      {"Convolution", convolutionOperators()},
      {"Fused layers", fusedLayerOperators()},
      {"Pooling", poolingOperators()},
      {"Resizing", resizeOperators()},
      {"Sampling", samplingOperators()},
      {"Attention", attentionOperators()},
      {"Multi-head attention", multiHeadOperators()},
      {"Grouped-query attention", groupQueryOperators()},
      {"Rotary embeddings", rotaryOperators()},
      {"Recurrent", recurrentOperators()},
      {"Recurrent decoders", recurrentDecoderOperators()},
      {"Signals", signalOperators()},
      {"Random", randomOperators()},
      {"Trees", treeOperators()},
      {"Linear models", linearModelOperators()},
      {"Preprocessing", preprocessingOperators()},
  };
  return Table;
}

static std::pair<StringRef, StringRef> keyOf(const Operator &O) {
  return {O.Domain, O.Name};
}

ArrayRef<Operator> allOperators() {
  static const std::vector<Operator> Table = [] {
    std::vector<Operator> All;
    for (const Family &F : families())
      llvm::append_range(All, F.Members);
    llvm::sort(All, [](const Operator &A, const Operator &B) {
      return keyOf(A) < keyOf(B);
    });
    return All;
  }();
  return Table;
}

const Operator *findOperator(StringRef Domain, StringRef Name) {
  std::pair Key(Domain, Name);
  const Operator *Found = llvm::partition_point(
      allOperators(), [&](const Operator &O) { return keyOf(O) < Key; });
  return Found != allOperators().end() && keyOf(*Found) == Key ? Found
                                                               : nullptr;
}

std::string qualifiedName(StringRef Domain, StringRef Name) {
  return Domain.empty() ? Name.str() : (Domain + "." + Name).str();
}

const Operator *findOperator(StringRef QualifiedName) {
  if (!QualifiedName.contains('.'))
    return findOperator("", QualifiedName);
  auto [Domain, Name] = QualifiedName.rsplit('.');
  return findOperator(Domain, Name);
}

/// "did you mean ...?" for a name that lacks its domain or is misspelled.
static std::string suggestOperator(StringRef Written) {
  auto [Domain, Name] = Written.rsplit('.');
  if (Name.empty())
    std::swap(Domain, Name);
  std::vector<StringRef> Names;
  for (const Operator &O : allOperators()) {
    if (O.Name == Name && Domain.empty())
      return text("did you mean '{0}'?", qualifiedName(O.Domain, O.Name));
    if (O.Domain == Domain)
      Names.push_back(O.Name);
  }
  return suggest(Name, Names);
}

static Error checkInputCount(const Location &Loc, const Operator &O,
                             ArrayRef<Value> Inputs) {
  if (Inputs.size() > O.MaxInputs)
    return Loc.error(text("it takes at most {0}, but has {1}",
                          plural(O.MaxInputs, "input"), Inputs.size()));
  size_t Needed = O.MaxInputs == Operator::Many ? Inputs.size() : 0;
  for (size_t I = 0; I < std::max<size_t>(Needed, O.RequiredInputs); ++I)
    if (I >= Inputs.size() || !Inputs[I])
      return Loc.error(text("input {0} is required, but missing", I));
  return Error::success();
}

static Error refuseLacking(const Location &Loc, StringRef Name,
                           ArrayRef<Value> Inputs, const Attributes &Attrs) {
  Error All = Error::success();
  for (const std::string &What : findLacking(Name, Attrs, [&](size_t I) {
         return I < Inputs.size() && Inputs[I];
       }))
    All =
        llvm::joinErrors(std::move(All), Loc.error(What + " is not supported"));
  return All;
}

/// \p Result as a constant, if all its elements are.
static Value asConstant(const Value &Result) {
  if (!Result->Elements)
    return nullptr;
  std::vector<Number> Numbers;
  for (const Scalar &Element : *Result->Elements) {
    if (!Element.is(Op::Const))
      return nullptr;
    Numbers.push_back(Element->Value);
  }
  return makeConstant(Result->element(), Result->shape(), Numbers);
}

/// Folds \p Result to a constant or to symbolic sizes, or gives null if it
/// needs the nodes that compute it.
static Value foldResult(Builder &B, const Node &N, const Value &Result) {
  if (Value Constant = asConstant(Result))
    return Constant;
  if (N.Name == "Sizes" || !Result->Elements || Result->element() != DType::I64)
    return nullptr;
  Shape Values;
  for (const Scalar &Element : *Result->Elements) {
    std::optional<sym::Expr> Known = Element.asIndex();
    if (!Known)
      return nullptr;
    Values.push_back(*Known);
  }
  Attributes Attrs{{"values", Values}};
  if (Result->rank() != 1)
    Attrs["shape"] = Result->shape();
  return llvm::cantFail(call(B, "Sizes", {}, Attrs));
}

static Error withOperandTypes(Error E, ArrayRef<Value> Inputs) {
  constexpr size_t MaxListed = 6;
  std::vector<std::string> Types;
  for (const Value &Input : Inputs.take_front(MaxListed))
    Types.push_back(Input ? Input->Type.str() : "none");
  return amend(std::move(E), [&](Diagnostic &D) {
    if (!Types.empty())
      D.Notes.push_back("its inputs are " + llvm::join(Types, ", ") +
                        (Inputs.size() > MaxListed ? ", ..." : ""));
  });
}

Expected<std::vector<Value>> addOperator(Builder &B, StringRef Name,
                                         std::vector<Value> Inputs,
                                         Attributes Attrs, size_t OutputCount) {
  const Operator *O = findOperator(Name);
  if (!O)
    return errorAt(B.Loc.Place, "unknown operator '" + Name + "'",
                   suggestOperator(Name));
  while (!Inputs.empty() && !Inputs.back())
    Inputs.pop_back();
  TC_CHECK(refuseLacking(B.Loc, Name, Inputs, Attrs));
  TC_CHECK(checkInputCount(B.Loc, *O, Inputs));

  Node N{.Kind = NodeKind::Operator,
         .Loc = B.Loc,
         .Inputs = std::move(Inputs),
         .Name = Name.str(),
         .Attrs = std::move(Attrs)};
  Region &Body = N.Regions.emplace_back();
  Definition D(N, OutputCount);
  if (Error E = D.finish(O->Define(D)))
    return withOperandTypes(std::move(E), N.Inputs);

  if (OutputCount == 1 && !N.hasEffects())
    if (Value Known = foldResult(B, N, Body.Results[0]))
      return std::vector{Known};
  for (const auto &Inner : Body.Nodes)
    llvm::append_range(N.Defines, Inner->Defines);
  for (const Value &Result : Body.Results) {
    N.Outputs.push_back(makeValue(Result->Type.rowMajor()));
    N.Outputs.back()->Elements = Result->Elements;
  }
  return B.add(std::move(N)).Outputs;
}

Expected<Value> call(Builder &B, StringRef Name, std::vector<Value> Inputs,
                     Attributes Attrs) {
  TC_TRY(auto Results,
         addOperator(B, Name, std::move(Inputs), std::move(Attrs), 1));
  return Results[0];
}

Value sizes(Builder &B, ArrayRef<sym::Expr> Values) {
  return llvm::cantFail(call(B, "Sizes", {}, {{"values", Values.vec()}}));
}

} // namespace tensorc::ops
