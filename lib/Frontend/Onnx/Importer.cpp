// Imports one node: finds its inputs, and adds the operator, the function or
// the user's kernel that it names.
#include "Frontend/Onnx/Importer.h"

#include "Frontend/Onnx/Classical.h"
#include "Frontend/Onnx/Opsets.h"
#include "Ops/Classical.h"
#include "Ops/Lacking.h"
#include "Support/Limits.h"

namespace tensorc::onnx {
using graph::Value;

Expected<std::vector<Value>> NodeContext::tensors(size_t First) const {
  std::vector<Value> All;
  for (size_t I = First; I < Inputs.size(); ++I)
    if (!All.emplace_back(tensor(I)))
      return fail(text("input {0} must be a tensor", I));
  return All;
}

Expected<int64_t> NodeContext::integer(StringRef Name,
                                       std::optional<int64_t> Default) const {
  const Attribute *A = N.find(Name);
  if (!A && Default)
    return *Default;
  if (const auto *Given =
          std::get_if<int64_t>(A && A->Plain ? &*A->Plain : nullptr))
    return *Given;
  return fail("the attribute '" + Name + "' must be an integer");
}

Expected<const Graph *> NodeContext::body(StringRef Name) const {
  const Attribute *A = N.find(Name);
  if (!A || !A->Body)
    return fail("the attribute '" + Name + "' must be a graph");
  return A->Body.get();
}

Expected<Items> NodeContext::give(Expected<Outcome> O) {
  TC_TRY(Outcome Given, std::move(O));
  Undecided = std::move(Given.Next);
  return std::move(Given.Results);
}

static const SpecialOperator *findSpecialOperator(const Node &N) {
  for (ArrayRef<SpecialOperator> Table :
       {constantOperators(), controlFlowOperators(), sequenceOperators()})
    for (const SpecialOperator &F : Table)
      if (N.is(F.Name))
        return &F;
  return nullptr;
}

bool isBuiltIn(const Node &N) {
  // Sizes is tensorc's own operator, and no model may use it.
  if (N.is("Sizes"))
    return false;
  StringRef Name = N.Domain.empty() ? successorOf(N.Operator) : N.Operator;
  return findSpecialOperator(N) || ops::findOperator(N.Domain, Name);
}

std::vector<std::string> lackingIn(const Model &M, const Node &N) {
  if (N.Domain.empty() || M.functionOf(N) || customOperatorOf(M, N))
    return {};
  graph::Attributes Attrs;
  for (const Attribute &A : N.Attributes)
    if (A.Plain && A.Reference.empty())
      Attrs[A.Name.str()] = *A.Plain;
  return ops::findLacking(
      ops::qualifiedName(N.Domain, N.Operator), Attrs,
      [&](size_t I) { return I < N.Inputs.size() && !N.Inputs[I].empty(); });
}

static Expected<Value> readAttribute(const NodeContext &At, const Tensor &T) {
  Expected<Value> Data = At.Enclosing.read(T);
  if (!Data)
    return withContext(Data.takeError(), At.B.Loc.describe(""));
  return Data;
}

static Expected<Value> readConstant(const NodeContext &At) {
  if (At.N.Attributes.size() != 1)
    return At.fail("it must have exactly one attribute");
  const Attribute &A = At.N.Attributes[0];
  if (A.Data)
    return readAttribute(At, *A.Data);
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
    return At.fail("the attribute '" + A.Name + "' is not supported");
  }
  return graph::makeConstant(Type, {std::ssize(Numbers)}, Numbers);
}

static Expected<Items> importConstant(NodeContext &At) {
  TC_TRY(Value Data, readConstant(At));
  return asItems(Data);
}

ArrayRef<SpecialOperator> constantOperators() {
  static constexpr SpecialOperator Table[] = {{"Constant", importConstant}};
  return Table;
}

/// Whether \p N is one of the operators with which models apply masks.
static bool broadcastsOperands(const Node &N) {
  constexpr StringRef Names[] = {"Add", "And", "Mul", "Or", "Sub", "Where"};
  return N.Domain.empty() && N.Attributes.empty() &&
         llvm::is_contained(Names, N.Operator);
}

static Expected<Items> importOperator(NodeContext &At) {
  const Node &N = At.N;
  if (N.Domain == ops::MlDomain)
    return importClassical(At);
  if (N.is("Identity") && At.Inputs.size() == 1 && !N.Inputs[0].empty() &&
      !At.tensor(0))
    return At.Inputs;
  if (N.is("Squeeze") || N.is("Reshape")) {
    TC_TRY(std::optional<Items> Results,
           N.is("Squeeze") ? importOpenSqueeze(At) : importOpenReshape(At));
    if (Results)
      return *Results;
  }
  if (N.is("Div") && At.Inputs.size() == 2 && N.Attributes.empty())
    if (Value Sizes = At.Enclosing.state().Divisions.divide(At.B, At.tensor(0),
                                                            At.tensor(1)))
      return asItems(Sizes);
  Call C{ops::qualifiedName(N.Domain, N.Operator), {}, {}, N.Outputs.size()};
  while (C.OutputCount > 1 && N.Outputs[C.OutputCount - 1].empty() &&
         !N.is("Split"))
    --C.OutputCount;
  for (const Item &Input : At.Inputs) {
    if (Input.isList())
      return At.fail("it takes tensors, not a sequence");
    C.Inputs.push_back(Input.Tensor);
  }
  if (broadcastsOperands(N))
    TC_CHECK(At.Enclosing.state().Stretches.stretch(At.B, C.Inputs));
  for (const Attribute &A : N.Attributes) {
    if (A.Plain) {
      C.Attrs[A.Name.str()] = *A.Plain;
    } else if (A.Data && N.is("ConstantOfShape")) {
      TC_TRY(C.Inputs.emplace_back(), readAttribute(At, *A.Data));
    } else {
      return At.fail("the attribute '" + A.Name + "' is not supported");
    }
  }
  // Only the default domain has older forms to upgrade.
  TC_TRY(auto Results,
         N.Domain.empty()
             ? addVersioned(At.B, std::move(C), At.Enclosing.opset())
             : ops::addOperator(At.B, C.Operator, C.Inputs, C.Attrs,
                                C.OutputCount));
  return asItems(Results);
}

static graph::Attribute itemsOf(const Constant &List) {
  Shape Integers;
  std::vector<double> Reals;
  for (int64_t I = 0; I < List.count(); ++I) {
    if (isFloat(List.type()))
      Reals.push_back(List.at(I).Real);
    else
      Integers.emplace_back(List.at(I).Int);
  }
  return Reals.empty() ? graph::Attribute(Integers) : Reals;
}

static Expected<Items> importCustom(NodeContext &At,
                                    const CustomOperator &Declared) {
  TC_TRY(auto Operands, At.tensors());
  graph::Attributes Attrs;
  for (const Attribute &A : At.N.Attributes) {
    if (!A.Plain && !A.LongList)
      return At.fail("the attribute '" + A.Name + "' is not supported");
    Attrs[A.Name.str()] = A.Plain ? *A.Plain : itemsOf(*A.LongList->Data);
  }
  if (At.N.Outputs.size() > Declared.Outputs.size())
    return At.fail(text("it has {0}, but is declared with {1}",
                        plural(At.N.Outputs.size(), "output"),
                        Declared.Outputs.size()));
  TC_TRY(auto Results, Declared.call(At.B, Operands, Attrs));
  return asItems(Results);
}

const CustomOperator *customOperatorOf(const Model &M, const Node &N) {
  return M.Kernels ? M.Kernels->find(N.Domain, N.Operator) : nullptr;
}

Error Scope::fatal(Error E) const {
  Shared.IsFatal = true;
  return E;
}

Expected<Value> Scope::read(const Tensor &T) const {
  Expected<Value> Data = T.IsSparse ? readSparseTensor(M.File, T.Encoded)
                                    : readTensor(M.File, T.Encoded);
  if (!Data)
    return fatal(Data.takeError());
  return Data;
}

/// An initializer is read at its first use.
Expected<std::optional<Item>> Scope::find(StringRef Name) {
  for (const Path *P : llvm::reverse(Within))
    if (auto It = P->Bound.find(Name); It != P->Bound.end())
      return It->second;
  if (!Unread.contains(Name))
    return Outer ? Outer->find(Name) : std::nullopt;
  if (auto Strings = readStrings(Unread[Name])) {
    bind(Name, stringsItem(*Strings));
    return Root.Bound[Name];
  }
  Expected<Value> Data = read(Unread[Name]);
  bind(Name, {.Tensor = Data ? *Data : nullptr, .IsUnknown = !Data});
  if (!Data)
    return withContext(Data.takeError(), "initializer '" + Name + "': ");
  return Root.Bound[Name];
}

std::optional<size_t> Scope::declaredRank(StringRef Name) const {
  for (const ValueInfo &Info :
       llvm::concat<const ValueInfo>(Own->Outputs, Own->Intermediates))
    if (Info.Name == Name && Info.Dims)
      return Info.Dims->size();
  return std::nullopt;
}

Node Scope::resolve(const Node &N) const {
  Node Resolved = N;
  Resolved.Attributes.clear();
  for (const Attribute &A : N.Attributes) {
    const auto *Given = llvm::find_if(
        Passed, [&](const Attribute &P) { return P.Name == A.Reference; });
    if (A.Reference.empty() || Given != Passed.end())
      Resolved.Attributes.emplace_back(A.Reference.empty() ? A : *Given).Name =
          A.Name;
  }
  return Resolved;
}

std::vector<std::optional<size_t>> declaredRanks(const Graph &G) {
  std::vector<std::optional<size_t>> Ranks;
  for (const ValueInfo &Info : G.Outputs)
    Ranks.push_back(Info.Dims ? std::optional(Info.Dims->size())
                              : std::nullopt);
  return Ranks;
}

Expected<Items> Scope::runInner(const NodeContext &At, const Graph &G,
                                const graph::Builder &B,
                                const Items &Arguments) {
  TC_TRY(Outcome Results, runInnerForking(At, G, B, Arguments));
  return resolveForks(B, std::move(Results), declaredRanks(G));
}

Expected<Outcome> Scope::runInnerForking(const NodeContext &At, const Graph &G,
                                         const graph::Builder &B,
                                         const Items &Arguments) {
  // Old files list initializers among the inputs, after the others.
  if (Arguments.size() > G.Inputs.size() ||
      Arguments.size() + G.Initializers.size() < G.Inputs.size())
    return At.fail(text("its graph has {0}, but is given {1}",
                        plural(G.Inputs.size(), "input"), Arguments.size()));
  Scope Inner(M, B, Shared);
  Inner.Caller = this;
  Inner.Opset = Opset;
  Inner.Outer = this;
  Inner.Passed = Passed;
  Inner.Prefix = Prefix;
  Inner.Depth = Depth + 1;
  for (auto [Input, Argument] : llvm::zip(G.Inputs, Arguments))
    Inner.bind(Input.Name, Argument);
  return Inner.runForking(G);
}

Expected<Outcome> Scope::call(const NodeContext &At, const Function &Callee) {
  if (Depth > limits::Nesting)
    return fatal(At.fail(
        text("functions are nested more than {0} deep, or call themselves",
             limits::Nesting)));
  if (At.Inputs.size() > Callee.Body.Inputs.size())
    return At.fail("the function takes " +
                   plural(Callee.Body.Inputs.size(), "input"));
  std::vector<Attribute> Attributes = At.N.Attributes;
  if (llvm::any_of(Attributes,
                   [](const Attribute &A) { return A.Body != nullptr; }))
    return At.fail("a graph as a function's attribute is not supported",
                   "onnx.inliner can put the function in its place");
  llvm::append_range(Attributes, Callee.Defaults);
  Scope Inner(M, At.B, Shared);
  Inner.Caller = this;
  Inner.Opset =
      (Callee.Opsets.contains("") ? Callee.Opsets : M.Opsets).lookup("");
  Inner.Passed = Attributes;
  Inner.Prefix = At.B.Loc.Origins[0].Name + "/";
  Inner.Depth = Depth + 1;
  for (auto [Position, Input] : llvm::enumerate(Callee.Body.Inputs))
    Inner.bind(Input.Name,
               Position < At.Inputs.size() ? At.Inputs[Position] : Item());
  return Inner.runForking(Callee.Body);
}

Location Scope::locate(const Node &N) const {
  // Where tensorc knows the operator, its domain tells it from a namesake. The
  // user's own operators and functions go by their bare names.
  bool IsOurs = !N.Domain.empty() && isBuiltIn(N) && !M.functionOf(N) &&
                !customOperatorOf(M, N);
  return {M.File.name(),
          {{Prefix + N.label().str(),
            ops::qualifiedName(IsOurs ? N.Domain : "", N.Operator)}}};
}

Expected<Outcome> Scope::importNode(const Node &N, graph::Builder B) {
  B.Loc = locate(N);
  NodeContext At{*this, resolve(N), std::move(B)};
  const Function *Callee = M.functionOf(N);
  const CustomOperator *Custom = customOperatorOf(M, N);
  // These are reported for the whole model, before any node is imported.
  if ((!Custom && !Callee && !isBuiltIn(N)) || !lackingIn(M, N).empty())
    return Outcome{unknownItems(N.Outputs.size())};
  for (StringRef Name : N.Inputs) {
    TC_TRY(std::optional<Item> Input, Name.empty() ? Item() : find(Name));
    if (!Input)
      return fatal(
          At.fail("nothing before it computes its input '" + Name + "'"));
    if (Input->IsUnknown)
      return Outcome{unknownItems(N.Outputs.size())};
    At.Inputs.push_back(*Input);
  }
  if (Callee && !Custom)
    return call(At, *Callee);
  const SpecialOperator *Special = findSpecialOperator(N);
  auto *Import = Special ? Special->Import : importOperator;
  TC_TRY(Items Results, importKeepingLabels(At, [&] {
           return Custom ? importCustom(At, *Custom) : Import(At);
         }));
  return Outcome{std::move(Results), std::move(At.Undecided)};
}

} // namespace tensorc::onnx
