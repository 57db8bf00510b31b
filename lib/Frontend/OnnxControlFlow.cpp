// If, Loop and Scan.
#include "Frontend/OnnxImporter.h"
#include "Ops/Operators.h"

namespace tensorc::onnx {
using graph::Builder;
using graph::Value;
using Values = std::vector<Value>;

static bool hasUnknown(const Items &All) {
  return llvm::any_of(All, [](const Item &I) { return I.IsUnknown; });
}

static Items unknownResults(const Site &At) {
  return Items(At.N.Outputs.size(), {.IsUnknown = true});
}

/// The only element of \p V, if it follows from constants and shapes.
static Scalar knownValue(const Value &V) {
  return V && V->Elements && V->Elements->size() == 1 ? V->Elements->front()
                                                      : Scalar();
}

static Values flatten(const Items &All) {
  Values Flat;
  for (const Item &I : All) {
    if (I.Sequence)
      llvm::append_range(Flat, *I.Sequence);
    else if (I.Tensor)
      Flat.push_back(I.Tensor);
  }
  return Flat;
}

/// \p Pattern with the tensors \p Flat in place of its own.
static Items unflatten(Items Pattern, ArrayRef<Value> Flat) {
  for (Item &I : Pattern) {
    if (I.Sequence)
      for (Value &V : *I.Sequence)
        V = Flat.consume_front();
    else if (I.Tensor)
      I.Tensor = Flat.consume_front();
  }
  return Pattern;
}

static bool haveOneStructure(ArrayRef<Item> A, ArrayRef<Item> B) {
  return llvm::equal(A, B, [](const Item &X, const Item &Y) {
    return !X.Tensor == !Y.Tensor && !X.Sequence == !Y.Sequence &&
           (!X.Sequence || !Y.Sequence ||
            X.Sequence->size() == Y.Sequence->size());
  });
}

static Expected<Items> importIf(Site &At) {
  Value Condition = At.tensor(0);
  if (At.Inputs.size() != 1 || !Condition)
    return At.fail("it needs a condition");
  TC_TRY(const Graph *Then, At.body("then_branch"));
  TC_TRY(const Graph *Else, At.body("else_branch"));
  // The branch that is not taken often makes no sense for these shapes.
  Scalar Known = knownValue(Condition);
  if (Known.is(Op::Const))
    return At.Names.runInner(At, Known.isConstant(0) ? *Else : *Then, At.B, {});
  graph::Region First;
  graph::Region Second;
  TC_TRY(Items Taken, At.Names.runInner(At, *Then, Builder(First), {}));
  TC_TRY(Items Other, At.Names.runInner(At, *Else, Builder(Second), {}));
  if (hasUnknown(Taken) || hasUnknown(Other))
    return unknownResults(At);
  if (!haveOneStructure(Taken, Other))
    return At.fail("the branches give different numbers of tensors");
  First.Results = flatten(Taken);
  Second.Results = flatten(Other);

  // PyTorch writes squeeze(axis) as a branch on that axis's size. A rank cannot
  // wait for a call, so one branch is compiled, and a check guards it.
  for (auto [Name, A, B] : llvm::zip(At.N.Outputs, Taken, Other)) {
    if (!Known || Known->Type != DType::Bool || !A.Tensor ||
        A.Tensor->rank() == B.Tensor->rank())
      continue;
    bool TakesElse = At.Names.declaredRank(Name) == B.Tensor->rank();
    TC_CHECK(
        At.B.require(TakesElse ? negate(Known) : Known,
                     "these shapes take the other branch, whose result has "
                     "another rank; compile with fixed shapes for them"));
    return At.Names.runInner(At, TakesElse ? *Else : *Then, At.B, {});
  }
  TC_TRY(Values Results,
         At.B.branch(Condition, std::move(First), std::move(Second)));
  return unflatten(Taken, Results);
}

/// Gives whether to go on, the next of each carried item, and tensors to stack.
using BodyFn = function_ref<Expected<Items>(Builder &, const Value &Iteration,
                                            const Items &Carried)>;

/// Gives a name of its own to each dimension of \p Types that differs in \p
/// Next.
static bool widen(std::vector<TensorType> &Types, ArrayRef<Value> Next,
                  std::vector<sym::Symbol> &Growing) {
  bool Changed = false;
  std::vector<sym::Symbol> InOrder;
  for (auto [Type, Result] : llvm::zip(Types, Next)) {
    for (auto [Dim, NextDim] : llvm::zip(Type.Dims, Result->shape())) {
      bool Grows = llvm::is_contained(Growing, Dim.asSymbol());
      if (!Grows && Dim == NextDim)
        continue;
      Changed |= !Grows;
      Dim = InOrder.emplace_back(Grows ? Dim.asSymbol() : sym::Symbol("n"));
    }
  }
  Growing = InOrder;
  return Changed;
}

/// Imports the body until the carried shapes hold for every iteration. Gives
/// nothing if a sequence changes its length.
static Expected<std::optional<Items>> addLoop(const Site &At, Builder &B,
                                              const Value &Count,
                                              const Value &Condition,
                                              const Items &First, BodyFn Body) {
  Values Operands = flatten(First);
  std::vector<TensorType> Types;
  for (const Value &V : Operands)
    Types.push_back(V->Type.rowMajor());
  Operands.insert(Operands.begin(), {Count, Condition});
  std::vector<sym::Symbol> Growing;
  while (true) {
    graph::Region Inner;
    Inner.Params.push_back(graph::makeValue({DType::I64}));
    for (const TensorType &Type : Types)
      Inner.Params.push_back(graph::makeValue(Type));
    Builder Inside(Inner, B.Loc);
    TC_TRY(Items Next,
           Body(Inside, Inner.Params[0],
                unflatten(First, ArrayRef(Inner.Params).drop_front())));
    if (hasUnknown(Next))
      return Items(Next.size() - 1, {.IsUnknown = true});
    if (!haveOneStructure(First, ArrayRef(Next).slice(1, First.size())))
      return std::nullopt;
    if (!Next[0].Tensor ||
        !llvm::all_of(llvm::drop_begin(Next, 1 + First.size()),
                      [](const Item &I) { return I.Tensor != nullptr; }))
      return At.fail(
          "its body's condition, and what it stacks, must be tensors");
    Inner.Results = flatten(Next);
    if (widen(Types, ArrayRef(Inner.Results).drop_front(), Growing))
      continue;
    TC_TRY(Values Results, B.loop(Operands, std::move(Inner), Growing));
    return unflatten({Next.begin() + 1, Next.end()}, Results);
  }
}

static Value constantOf(const Scalar &Number) {
  return graph::makeConstant(Number->Type, {}, Number->Value);
}

/// Writes the iterations out, which lets a sequence grow.
static Expected<Items> unroll(Site &At, const Value &Count, Value Condition,
                              Items Carried, size_t Stacks, BodyFn Body) {
  constexpr int64_t MostIterations = 4096;
  std::vector<Values> Rows(Stacks);
  Scalar Limit = knownValue(Count);
  for (int64_t I = 0;; ++I) {
    Scalar GoesOn = knownValue(Condition);
    if (!Limit.is(Op::Const) || !GoesOn.is(Op::Const) || I > MostIterations)
      return At.fail(text("a sequence changes its length in this loop, which "
                          "must then have a fixed count, of at most {0}",
                          MostIterations));
    if (I >= Limit->Value.Int || GoesOn.isConstant(0))
      break;
    TC_TRY(Items Next, Body(At.B, constantOf(index(I)), Carried));
    if (hasUnknown(Next))
      return unknownResults(At);
    Condition = Next[0].Tensor;
    llvm::copy(ArrayRef(Next).slice(1, Carried.size()), Carried.begin());
    for (auto [Stack, Row] :
         llvm::zip(Rows, ArrayRef(Next).take_back(Stacks))) {
      TC_TRY(Stack.emplace_back(),
             ops::call(At.B, "Unsqueeze",
                       {Row.Tensor, ops::sizes(At.B, sym::Expr(0))}));
    }
  }
  for (const Values &Stack : Rows) {
    TC_TRY(Carried.emplace_back().Tensor,
           ops::call(At.B, "Concat", Stack, {{"axis", 0}}));
  }
  return Carried;
}

static Expected<Items> importLoop(Site &At) {
  TC_TRY(const Graph *G, At.body("body"));
  At.Inputs.resize(std::max<size_t>(At.Inputs.size(), 2));
  Items First(At.Inputs.begin() + 2, At.Inputs.end());
  if (G->Outputs.size() <= First.size())
    return At.fail(
        "its body must give a condition, and then each carried value");
  Value Always = constantOf(boolean(true));
  Value Count = At.tensor(0) ? At.tensor(0) : constantOf(index(INT64_MAX));
  Value Condition = At.tensor(1) ? At.tensor(1) : Always;
  auto Body = [&](Builder &B, const Value &Iteration, const Items &Carried) {
    Items Arguments = Carried;
    Arguments.insert(Arguments.begin(), {{Iteration}, {Always}});
    return At.Names.runInner(At, *G, B, Arguments);
  };
  // A body may index a sequence that is only long enough once it has grown.
  bool CarriesSequence =
      llvm::any_of(First, [](const Item &I) { return !I.Tensor; });
  if (!CarriesSequence || !knownValue(Count).is(Op::Const) || !At.tensor(0)) {
    TC_TRY(std::optional<Items> Results,
           addLoop(At, At.B, Count, Condition, First, Body));
    if (Results)
      return *Results;
  }
  return unroll(At, Count, Condition, First,
                G->Outputs.size() - First.size() - 1, Body);
}

/// An attribute with one integer for each of \p Count tensors.
static Expected<Shape> readList(const Site &At, StringRef Name, size_t Count) {
  const Attribute *A = At.N.find(Name);
  if (!A)
    return Shape(Count);
  const auto *List = std::get_if<Shape>(A->Plain ? &*A->Plain : nullptr);
  if (!List || List->size() != Count)
    return At.fail(text("'{0}' must hold {1}", Name, plural(Count, "integer")));
  return *List;
}

/// Runs \p Body on the carried \p States and a slice of each of \p Scanned.
static Expected<Items>
scan(const Site &At, Builder &B, const Items &States, ArrayRef<Value> Scanned,
     Shape Axes, const Shape &Backwards,
     function_ref<Expected<Items>(Builder &, const Items &)> Body) {
  std::optional<sym::Expr> Length;
  for (auto [X, Axis] : llvm::zip(Scanned, Axes)) {
    int64_t Rank = std::ssize(X->shape());
    if (Axis.offset() < -Rank || Axis.offset() >= Rank)
      return At.fail(
          text("there is no axis {0} in {1}", Axis.offset(), X->Type.str()));
    const sym::Expr &Own = X->shape()[(Axis.offset() + Rank) % Rank];
    TC_TRY(Length, B.unify(Length.value_or(Own), Own,
                           "the inputs to scan differ in length"));
  }
  if (!Length)
    return At.fail("it has nothing to scan");
  Value Always = constantOf(boolean(true));
  auto Step = [&](Builder &Inside, const Value &Iteration,
                  const Items &Carried) -> Expected<Items> {
    Items Arguments = Carried;
    for (auto [X, Axis, IsBackward] : llvm::zip(Scanned, Axes, Backwards)) {
      Value Position = IsBackward == 0
                           ? Iteration
                           : Inside.scalar(-1 - Inside.read(Iteration, {}));
      TC_TRY(Arguments.emplace_back().Tensor,
             ops::call(Inside, "Gather", {X, Position},
                       {{"axis", Axis.offset()}}));
    }
    TC_TRY(Items Next, Body(Inside, Arguments));
    Next.insert(Next.begin(), {Always});
    return Next;
  };
  TC_TRY(std::optional<Items> Results,
         addLoop(At, B, B.scalar(index(*Length)), Always, States, Step));
  if (!Results)
    return At.fail("its states must be tensors");
  return *Results;
}

/// Puts the first axis of \p Stack at \p Axis, reversed if \p IsBackward.
static Expected<Value> placeStack(const Site &At, Builder &B,
                                  const Value &Stack, int64_t Axis,
                                  bool IsBackward) {
  int64_t Rank = std::ssize(Stack->shape());
  if (Axis < -Rank || Axis >= Rank)
    return At.fail(
        text("there is no axis {0} in a result of rank {1}", Axis, Rank));
  Axis = (Axis + Rank) % Rank;
  Shape Dims = Stack->shape();
  std::rotate(Dims.begin(), Dims.begin() + 1, Dims.begin() + Axis + 1);
  return B.compute(Stack->element(), Dims, [&](graph::Indices I) {
    Shape From = I;
    std::rotate(From.begin(), From.begin() + Axis, From.begin() + Axis + 1);
    From[0] = IsBackward ? Dims[Axis] - 1 - From[0] : From[0];
    return B.raw(Stack, From);
  });
}

static Expected<Items> importScan(Site &At) {
  // Opset 8 has a batch axis in front of everything, and a length for each
  // sample.
  bool IsBatched = At.Names.opset() < 9;
  if (IsBatched && At.tensor(0))
    return At.fail("'sequence_lens' is not supported");
  TC_TRY(const Graph *G, At.body("body"));
  TC_TRY(Values Inputs, At.tensors(IsBatched ? 1 : 0));
  TC_TRY(int64_t Scanned, At.integer("num_scan_inputs"));
  size_t States = Inputs.size() - Scanned;
  if (Scanned < 1 || States > Inputs.size() || States > G->Outputs.size())
    return At.fail("'num_scan_inputs' does not fit its inputs and its body");
  size_t Stacks = G->Outputs.size() - States;
  TC_TRY(Shape InputAxes, readList(At, "scan_input_axes", Scanned));
  TC_TRY(Shape InputWays,
         readList(At, IsBatched ? "directions" : "scan_input_directions",
                  Scanned));
  TC_TRY(Shape OutputAxes, readList(At, "scan_output_axes", Stacks));
  TC_TRY(Shape OutputWays, readList(At, "scan_output_directions", Stacks));
  auto ScanOne = [&](Builder &B, const Items &Own) {
    return scan(At, B, ArrayRef(Own).take_front(States),
                flatten(ArrayRef(Own).drop_front(States)), InputAxes, InputWays,
                [&](Builder &Inside, const Items &Arguments) {
                  return At.Names.runInner(At, *G, Inside, Arguments);
                });
  };
  if (IsBatched)
    return scan(At, At.B, {}, Inputs, Shape(Inputs.size()),
                Shape(Inputs.size()), ScanOne);
  TC_TRY(Items Results, ScanOne(At.B, asItems(Inputs)));
  for (auto [Stack, Axis, Way] :
       llvm::zip(llvm::drop_begin(Results, States), OutputAxes, OutputWays))
    if (Stack.Tensor && (Axis != 0 || Way != 0)) {
      TC_TRY(Stack.Tensor,
             placeStack(At, At.B, Stack.Tensor, Axis.offset(), Way != 0));
    }
  return Results;
}

ArrayRef<Form> controlFlowForms() {
  static constexpr Form Table[] = {
      {"If", importIf}, {"Loop", importLoop}, {"Scan", importScan}};
  return Table;
}

} // namespace tensorc::onnx
