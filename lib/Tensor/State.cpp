#include "Tensor/State.h"

namespace tensorc {

void StatePair::print(sym::Printer &Symbols, raw_ostream &OS) const {
  OS << "state " << quote(Input) << " = " << quote(Output);
  if (InPlace)
    OS << text(" append({0}, {1}, {2})", InPlace->Axis,
               Symbols.str(InPlace->Next), Symbols.str(InPlace->Room));
  OS << '\n';
}

StatePair StatePair::parse(Parser &P, sym::Scope &Symbols,
                           ArrayRef<Port> Inputs) {
  Parser::Position Where = P.position();
  StatePair Pair{.Input = P.name(), .Output = ""};
  P.expect("=");
  Pair.Output = P.name();
  const Port *In = llvm::find_if(
      Inputs, [&](const Port &Own) { return Own.Name == Pair.Input; });
  if (In == Inputs.end())
    P.fail(Where, "there is no input '" + Pair.Input + "'");
  if (!P.accept("append"))
    return Pair;
  Shape Numbers;
  P.list("(", ")", [&] { Numbers.push_back(Symbols.parse(P)); });
  int64_t Axis = Numbers.size() == 3 ? Numbers[0].constant().value_or(-1) : -1;
  if (P.failed() || Axis < 0 || Axis >= std::ssize(In->Type.Dims))
    P.fail(Where, "'append' takes an axis, the next length and the room");
  else
    Pair.InPlace = {.Axis = static_cast<unsigned>(Axis),
                    .Length = In->Type.Dims[Axis],
                    .Next = Numbers[1],
                    .Room = Numbers[2]};
  return Pair;
}

static bool haveDimension(ArrayRef<Port> Ports, const sym::Symbol &Dimension) {
  return llvm::any_of(Ports, [&](const Port &P) {
    return llvm::is_contained(P.Type.Dims, sym::Expr(Dimension));
  });
}

bool Signature::isGiven(const sym::Symbol &Dimension) const {
  return haveDimension(givenInputs(), Dimension);
}

std::optional<unsigned> Signature::growingAxis(size_t Pair) const {
  if (stateInput(Pair).Type.rank() != stateOutput(Pair).Type.rank())
    return std::nullopt;
  for (auto [Axis, Old, New] : llvm::enumerate(stateInput(Pair).Type.Dims,
                                               stateOutput(Pair).Type.Dims)) {
    sym::Symbol Length = Old.asSymbol();
    if (!Length || Old == New)
      continue;
    if (sym::AtomRef A = New.asAtom(); A && A->Kind == sym::AtomKind::Broadcast)
      continue;
    bool MayFollow = false;
    New.forEachSymbol([&](const sym::Symbol &S) {
      MayFollow |= S == Length || !haveDimension(Inputs, S);
    });
    if (isGiven(Length) ? sym::strideOf(New, Length) == 1 : MayFollow)
      return Axis;
  }
  return std::nullopt;
}

static std::string mismatchOf(const Port &In, const Port &Out) {
  return text("the output '{0}' is {1}, so it cannot be the state of the input "
              "'{2}', which is {3}",
              Out.Name, Out.Type.str(), In.Name, In.Type.str());
}

static Error checkElements(const Port &In, const Port &Out, bool Grows) {
  if (In.Type.Element != Out.Type.Element || In.Type.rank() != Out.Type.rank())
    return error(mismatchOf(In, Out));
  if (Grows && isPacked(In.Type.Element))
    return error(text("the state '{0}' grows, so it cannot have elements of "
                      "less than a byte",
                      In.Name));
  return Error::success();
}

/// An error if the size \p New of \p Out is never \p Wanted, or is so only in
/// calls that bring nothing.
static Error checkSize(const Port &In, const Port &Out, const sym::Expr &New,
                       const sym::Expr &Wanted) {
  sym::Symbol Added = (New - Wanted).asSymbol();
  bool Lengthens =
      sym::provablyLess(Wanted, New) || (Added && !Added.key()->IsFromData);
  if (!Lengthens && !sym::provablyLess(New, Wanted))
    return Error::success();
  return error(mismatchOf(In, Out),
               Lengthens && Wanted.isConstant()
                   ? "state that grows needs a dynamic length; to limit it, "
                     "give bounds, as in --dim length=0..1024"
                   : "");
}

Expected<std::vector<Signature::Condition>>
Signature::conditionsOnState() const {
  std::vector<Condition> All;
  // What each dimension that the session supplies becomes in the next call.
  DenseMap<const sym::Atom *, sym::Expr> NextSizes;
  for (size_t Pair = 0; Pair < StateCount; ++Pair) {
    const Port &In = stateInput(Pair);
    const Port &Out = stateOutput(Pair);
    std::optional<unsigned> Growing = growingAxis(Pair);
    TC_CHECK(checkElements(In, Out, Growing.has_value()));
    for (auto [Axis, Old, New] : llvm::enumerate(In.Type.Dims, Out.Type.Dims)) {
      sym::Symbol Held = Old.asSymbol();
      if (Held && isGiven(Held) && Axis != Growing)
        Held = {};
      if (Held && Held.bounds().Low != 0)
        return error(
            text("the state '{0}' starts empty, but '{1}' is at least {2}",
                 In.Name, Held.name(), Held.bounds().Low),
            text("start its bounds at zero: --dim {0}=0..", Held.name()));
      sym::Expr Wanted = Old;
      if (Held) {
        auto [Known, IsFirst] = NextSizes.try_emplace(Held.key(), New);
        Wanted = Known->second;
        if (IsFirst && Held.isBounded())
          All.push_back({lessEqual(index(New), index(Held.bounds().High)),
                         text("the state '{0}' is full: it has room for {1}",
                              In.Name, plural(Held.bounds().High, "place"))});
      }
      TC_CHECK(checkSize(In, Out, New, Wanted));
      if (New != Wanted)
        All.push_back({equal(index(New), index(Wanted)), mismatchOf(In, Out)});
    }
  }
  llvm::erase_if(All, [](const Condition &C) { return C.Holds.isConstant(1); });
  return All;
}

void cutToLength(MutableArrayRef<Port> Ports, ArrayRef<StatePair> Pairs,
                 sym::Expr Cache::*Length) {
  for (auto [P, Pair] : llvm::zip(Ports.take_back(Pairs.size()), Pairs))
    if (Pair.InPlace && Pair.InPlace->Axis < P.Type.rank())
      P.Type = Pair.InPlace->resized(P.Type, (*Pair.InPlace).*Length);
}

Error verifyState(const Signature &S, ArrayRef<StatePair> Pairs) {
  for (auto [Number, Pair] : llvm::enumerate(Pairs)) {
    if (Pairs.size() > std::min(S.Inputs.size(), S.Outputs.size()) ||
        S.stateInput(Number).Name != Pair.Input ||
        S.stateOutput(Number).Name != Pair.Output)
      return error(text("the state '{0}' = '{1}' needs an input and an output "
                        "of its own",
                        Pair.Input, Pair.Output));
  }
  TC_CHECK(S.conditionsOnState().takeError());
  for (auto [Number, Pair] : llvm::enumerate(Pairs))
    if (Pair.InPlace && S.growingAxis(Number) != Pair.InPlace->Axis)
      return error(text("the state '{0}' does not grow along axis {1}",
                        Pair.Input, Pair.InPlace->Axis));
  return Error::success();
}

} // namespace tensorc
