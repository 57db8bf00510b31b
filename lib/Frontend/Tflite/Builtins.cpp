#include "Frontend/Tflite/Builtins.h"

namespace tensorc::tflite {

static constexpr Builtin Structural[] = {{AssignVariable, "ASSIGN_VARIABLE", 2},
                                         {CallOnce, "CALL_ONCE"},
                                         {If, "IF", 1},
                                         {ReadVariable, "READ_VARIABLE", 1},
                                         {Composite, "STABLEHLO_COMPOSITE"},
                                         {VariableHandle, "VAR_HANDLE"},
                                         {While, "WHILE"}};

/// These are here so that they can be refused by name.
static constexpr Builtin Unsupported[] = {{10, "HASHTABLE_LOOKUP"},
                                          {15, "LSH_PROJECTION"},
                                          {29, "CONCAT_EMBEDDINGS"},
                                          {30, "SKIP_GRAM"},
                                          {31, "CALL"},
                                          {33, "EMBEDDING_LOOKUP_SPARSE"},
                                          {51, "DELEGATE"},
                                          {136, "HASHTABLE"},
                                          {137, "HASHTABLE_FIND"},
                                          {138, "HASHTABLE_IMPORT"},
                                          {139, "HASHTABLE_SIZE"},
                                          {146, "RANDOM_STANDARD_NORMAL"},
                                          {148, "RANDOM_UNIFORM"},
                                          {149, "MULTINOMIAL"},
                                          {203, "DILATE"}};

const Builtin *findBuiltin(int32_t Code) {
  static const auto ByCode = [] {
    std::map<int32_t, const Builtin *> All;
    for (ArrayRef<Builtin> Family :
         {activationBuiltins(), arithmeticBuiltins(), detectionBuiltins(),
          imageBuiltins(), layerBuiltins(), recurrentBuiltins(),
          reductionBuiltins(), shapeBuiltins(), slicingBuiltins(),
          softmaxBuiltins(), ArrayRef(Structural), ArrayRef(Unsupported)})
      for (const Builtin &Row : Family)
        All[Row.Code] = &Row;
    return All;
  }();
  auto Found = ByCode.find(Code);
  return Found == ByCode.end() ? nullptr : Found->second;
}

bool takesComplex(const Builtin &Row) {
  static constexpr StringRef Names[] = {
      "BROADCAST_TO", "CAST",          "COMPLEX_ABS", "CONCATENATION",
      "EXPAND_DIMS",  "GATHER",        "GATHER_ND",   "IMAG",
      "MIRROR_PAD",   "MUL",           "PACK",        "PAD",
      "PADV2",        "RANK",          "REAL",        "RESHAPE",
      "REVERSE_V2",   "RFFT2D",        "SELECT",      "SELECT_V2",
      "SHAPE",        "SLICE",         "SPLIT",       "SPLIT_V",
      "SQUEEZE",      "STRIDED_SLICE", "TILE",        "TRANSPOSE",
      "UNPACK",       "ZEROS_LIKE"};
  return llvm::is_contained(Names, Row.Name);
}

std::string operatorName(const Node &N) {
  if (N.Code == Custom)
    return ops::qualifiedName(ops::Tflite, N.CustomName);
  const Builtin *Row = findBuiltin(N.Code);
  return Row ? Row->Name.str() : text("BUILTIN_{0}", N.Code);
}

Location locationOf(const Node &N, const Subgraph &In, StringRef Place) {
  std::string Name = N.Outputs.empty()
                         ? text("operator{0}", &N - In.Nodes.data())
                         : In.Tensors[N.Outputs[0]].Name;
  return {Place.str(), {{Name, operatorName(N)}}};
}

const CustomOperator *findCustom(const Node &N, const UserKernels *Kernels) {
  return Kernels
             ? Kernels->find(ops::Tflite,
                             N.Code == Custom ? N.CustomName : operatorName(N))
             : nullptr;
}

SmallVector<int32_t, 2> calleesOf(const Node &N) {
  if (N.Code == If || N.Code == While)
    return {N.Options.get<int32_t>(0), N.Options.get<int32_t>(1)};
  if (N.Code == CallOnce || N.Code == Composite)
    return {N.Options.get<int32_t>(N.Code == Composite ? 1 : 0)};
  return {};
}

ResourceKey resourceKey(const Node &Naming) {
  return {Naming.Options.string(0), Naming.Options.string(1)};
}

static bool isSupported(const Node &N) {
  const Builtin *Row = findBuiltin(N.Code);
  return Row &&
         (Row->Define || llvm::any_of(Structural, [&](const Builtin &Each) {
            return &Each == Row;
          }));
}

std::vector<OperatorUse> listOperators(ArrayRef<const Subgraph *> Graphs,
                                       const UserKernels *Kernels) {
  std::map<std::string, OperatorUse> Uses;
  for (const Subgraph *G : Graphs) {
    for (const Node &N : G->Nodes) {
      OperatorUse &Use = Uses[operatorName(N)];
      if (Use.Count == 0)
        Use = {operatorName(N), locationOf(N, *G, "").Origins[0].Name, 0,
               isSupported(N) || findCustom(N, Kernels)};
      ++Use.Count;
    }
  }
  auto All = llvm::make_second_range(Uses);
  return {All.begin(), All.end()};
}

Error refuseUnsupported(ArrayRef<OperatorUse> Uses) {
  Error All = Error::success();
  for (const OperatorUse &Use : Uses) {
    if (Use.Supported)
      continue;
    StringRef Name = Use.Name;
    bool IsCustom = Name.consume_front("tflite.");
    bool IsFlex = IsCustom && Name.starts_with("Flex");
    StringRef Kind = IsFlex ? "Flex " : "custom ";
    All = llvm::joinErrors(
        std::move(All),
        error(
            text(
                "the {0}operator '{1}' is not supported ({2}, the first '{3}')",
                IsCustom ? Kind : "", Name, plural(Use.Count, "node"),
                Use.FirstNode),
            text("{0}declare it in a --kernels file, with domain = \"tflite\", "
                 "or end the model before it with --cut-outputs",
                 IsFlex ? "convert the model without SELECT_TF_OPS, " : "")));
  }
  return All;
}

} // namespace tensorc::tflite
