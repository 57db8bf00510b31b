#include "Frontend/Tflite/Variables.h"

#include "Graph/State.h"

namespace tensorc::tflite {

size_t Variables::numberOf(const Node &Naming) {
  auto [It, IsNew] = Resources.try_emplace(resourceKey(Naming), All.size());
  if (IsNew)
    All.push_back({It->first.second});
  return It->second;
}

void Variables::scan(const Subgraph &G, bool IsRunning) {
  std::map<int32_t, size_t> Handles;
  for (const Node &N : G.Nodes) {
    for (int32_t Input : N.Inputs)
      if (Input != NoTensor && G.Tensors[Input].IsVariable &&
          !llvm::is_contained(G.Inputs, Input) &&
          InPlace.try_emplace(&G.Tensors[Input], All.size()).second)
        All.push_back({G.Tensors[Input].Name, &G.Tensors[Input], true});
    if (N.Code == VariableHandle && N.Outputs.size() == 1)
      Handles[N.Outputs[0]] = numberOf(N);
    bool Assigns = N.Code == AssignVariable && N.Inputs.size() == 2 &&
                   N.Inputs[1] != NoTensor;
    bool Reads =
        N.Code == ReadVariable && !N.Inputs.empty() && !N.Outputs.empty();
    if (!Assigns && !Reads)
      continue;
    auto Known = Handles.find(N.Inputs[0]);
    if (Known == Handles.end()) {
      AssignsAny |= Assigns && IsRunning;
      continue;
    }
    Variable &V = All[Known->second];
    V.Changes |= Assigns && IsRunning;
    V.Like = V.Like ? V.Like : &G.Tensors[Assigns ? N.Inputs[1] : N.Outputs[0]];
  }
}

Expected<Variables> Variables::find(ArrayRef<const Subgraph *> Setup,
                                    ArrayRef<const Subgraph *> Running) {
  Variables Found;
  for (const Subgraph *G : Running)
    Found.scan(*G, /*IsRunning=*/true);
  for (const Subgraph *G : Setup)
    Found.scan(*G, /*IsRunning=*/false);
  for (Variable &V : Found.All) {
    if (!V.Like)
      continue;
    V.Changes |= Found.AssignsAny;
    // Until it is assigned, each element is a real zero.
    TC_TRY(TensorType Type, V.Like->type());
    Scalar Zero = constant(
        Type.Element,
        V.Like->isQuantized() ? static_cast<double>(V.Like->zero()) : 0);
    TC_TRY(
        ConstantRef Data,
        Constant::fromRecipe({graph::makeAxes('i', Type.count()), Zero, {}}));
    V.Now = graph::makeConstant(Type, Data);
  }
  return Found;
}

static Value handleTo(size_t Number) {
  return graph::makeConstant(DType::I32, {},
                             word(static_cast<int64_t>(Number))->Value);
}

Value Variables::handleOf(const Node &Naming) const {
  auto Found = Resources.find(resourceKey(Naming));
  return handleTo(Found == Resources.end() ? All.size() : Found->second);
}

Value Variables::handleOf(const Tensor &Own) const {
  return InPlace.contains(&Own) ? handleTo(InPlace.at(&Own)) : nullptr;
}

Expected<size_t> Variables::numberIn(const Value &Handle,
                                     const Location &Loc) const {
  if (!Handle->Data || Handle->Data->isLazy() ||
      Handle->Type != TensorType{DType::I32})
    return Loc.error("which variable it means must not depend on data");
  auto Number = static_cast<size_t>(Handle->Data->at(0).Int);
  if (Number >= All.size() || !All[Number].Now)
    return Loc.error(
        "the variable's type is not known where its handle is made");
  return Number;
}

Expected<Value> Variables::read(const Value &Handle,
                                const Location &Loc) const {
  TC_TRY(size_t Number, numberIn(Handle, Loc));
  return All[Number].Now;
}

Error Variables::assign(const Value &Handle, const Value &New,
                        graph::Builder &B) {
  TC_TRY(size_t Number, numberIn(Handle, B.Loc));
  Variable &V = All[Number];
  const Shape &Dims = V.Now->shape();
  std::string Otherwise =
      text("the variable '{0}' is {1}, and cannot become {2}", V.Name,
           V.Now->Type.str(), New->Type.str());
  if (New->element() != V.Now->element())
    return B.Loc.error(Otherwise);
  TC_CHECK(
      B.unify(New->Type.count(), V.Now->Type.count(), Otherwise).takeError());
  TC_TRY(V.Now, New->shape() == Dims
                    ? New
                    : ops::call(B, "Reshape", {New, ops::sizes(B, Dims)},
                                {{"allowzero", 1}}));
  return Error::success();
}

std::vector<Value> Variables::changing() const {
  std::vector<Value> Values;
  for (const Variable &V : All)
    if (V.Changes)
      Values.push_back(V.Now);
  return Values;
}

void Variables::setChanging(ArrayRef<Value> Values) {
  for (Variable &V : All)
    if (V.Changes)
      V.Now = Values.consume_front();
}

/// \p V with the bits flipped that are set in \p Mask, which may be null.
static Value flipped(graph::Builder &B, const Value &V, const Value &Mask) {
  if (!Mask)
    return V;
  DType Type = V->element();
  DType Bits = isFloat(Type) ? *dtypeNamed(text("u{0}", bitsOf(Type))) : Type;
  return B.compute(Type, V->shape(), [&](Indices I) {
    auto BitsOf = [&](const Value &Own) {
      Scalar Element = B.raw(Own, graph::unbroadcast(I, Own->shape()));
      return isFloat(Type) ? bitcast(Bits, Element) : Element;
    };
    Scalar Result = apply(Op::Xor, {BitsOf(V), BitsOf(Mask)});
    return isFloat(Type) ? bitcast(Type, Result) : Result;
  });
}

/// One element in place of a constant that repeats it, and null for zeros.
static Value withoutRepeats(const Value &V) {
  if (!V->Data)
    return V;
  size_t Size = bytesOf(V->element());
  std::string Element;
  bool Repeats = true;
  V->Data->stream([&](StringRef Piece) {
    Element = Element.empty() ? Piece.take_front(Size) : Element;
    Repeats &= Piece.starts_with(Element) &&
               Piece.drop_front(Size) == Piece.drop_back(Size);
  });
  if (!Repeats)
    return V;
  if (llvm::all_of(Element, [](char Byte) { return Byte == 0; }))
    return nullptr;
  return graph::makeConstant(
      {V->element()}, Constant::fromBytes(V->element(), Bytes::own(Element)));
}

Error Variables::addInputs(graph::Graph &G, NameSet &Names) {
  constexpr int64_t MostBytes = 1 << 30;
  graph::Builder B(G.Main);
  for (Variable &V : All) {
    if (!V.Changes)
      continue;
    if (isPacked(V.Now->element()) || V.Now->Type.bytes().offset() > MostBytes)
      return V.Like->error("a variable cannot be " + V.Now->Type.str());
    V.InputName = Names.claim("state." + V.Name);
    G.Main.Params.push_back(
        graph::makeValue(V.Now->Type.rowMajor(), V.InputName));
    V.First = withoutRepeats(V.Now);
    V.Now = flipped(B, G.Main.Params.back(), V.First);
  }
  return Error::success();
}

Error Variables::addOutputs(graph::Graph &G, NameSet &Names) const {
  std::vector<StatePair> Pairs;
  graph::Builder B(G.Main);
  for (const Variable &V : All) {
    if (!V.Changes)
      continue;
    G.OutputNames.push_back(Names.claim("next_" + V.InputName));
    G.Main.Results.push_back(flipped(B, V.Now, V.First));
    Pairs.push_back({V.InputName, G.OutputNames.back()});
  }
  return keepAsState(G, Pairs);
}

} // namespace tensorc::tflite
