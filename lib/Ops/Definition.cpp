#include "Ops/Definition.h"

namespace tensorc::ops {

template <typename T>
const T *Definition::find(StringRef Name, StringRef Kind) {
  Asked.insert(Name);
  auto It = N.Attrs.find(Name);
  if (It == N.Attrs.end())
    return nullptr;
  const T *Found = std::get_if<T>(&It->second);
  if (!Found)
    BadAttribute = text("the attribute '{0}' must be {1}", Name, Kind);
  return Found;
}

int64_t Definition::integer(StringRef Name, int64_t Default) {
  const auto *Found = find<int64_t>(Name, "an integer");
  return Found ? *Found : Default;
}

double Definition::real(StringRef Name, double Default) {
  auto It = N.Attrs.find(Name);
  if (It != N.Attrs.end() && std::holds_alternative<int64_t>(It->second))
    return static_cast<double>(integer(Name, 0));
  const auto *Found = find<double>(Name, "a number");
  return Found ? *Found : Default;
}

std::string Definition::string(StringRef Name, StringRef Default) {
  const auto *Found = find<std::string>(Name, "a string");
  return Found ? *Found : Default.str();
}

Shape Definition::expressions(StringRef Name, Shape Default) {
  if (const auto *Found = find<Shape>(Name, "a list of integers"))
    return *Found;
  return Default;
}

std::vector<int64_t> Definition::integers(StringRef Name,
                                          std::vector<int64_t> Default) {
  const auto *Found = find<Shape>(Name, "a list of integers");
  if (!Found)
    return Default;
  std::vector<int64_t> Values;
  for (const Expr &Item : *Found) {
    if (!Item.isConstant())
      BadAttribute = text("the attribute '{0}' must hold numbers", Name);
    Values.push_back(Item.offset());
  }
  return Values;
}

Expected<std::vector<Scalar>> Definition::elements(const Value &V,
                                                   StringRef Role) {
  constexpr int64_t MaxLength = 4096;
  std::optional<int64_t> Length = V->Type.count().constant();
  if (!isInteger(V->element()) || V->rank() > 1 || !Length ||
      *Length > MaxLength)
    return fail(text("the {0} must be integers in a short vector of fixed "
                     "length, not {1}",
                     Role, V->Type.str()));
  std::vector<Scalar> Elements;
  for (int64_t I = 0; I < *Length; ++I)
    Elements.push_back(cast(DType::I64, raw(V, Shape(V->rank(), I))));
  return Elements;
}

Expected<std::vector<int64_t>> Definition::constants(const Value &V,
                                                     StringRef Role) {
  TC_TRY(auto Elements, elements(V, Role));
  std::vector<int64_t> Values;
  for (const Scalar &Element : Elements) {
    if (!Element.is(Op::Const))
      return fail("the " + Role + " must be known at compile time");
    Values.push_back(Element->Value.Int);
  }
  return Values;
}

Expected<Scalar> Definition::single(const Value &V, StringRef Role) {
  if (V->Type.count() != 1)
    return fail(
        text("the {0} must be one number, not {1}", Role, V->Type.str()));
  return read(V, Shape(V->rank()));
}

Expected<size_t> Definition::axis(int64_t Axis, size_t Rank) {
  auto Count = static_cast<int64_t>(Rank);
  if (Axis < -Count || Axis >= Count)
    return fail(
        text("there is no axis {0} in a tensor of rank {1}", Axis, Rank));
  return Axis < 0 ? Axis + Count : Axis;
}

Expected<std::vector<bool>> Definition::axisSet(ArrayRef<int64_t> Axes,
                                                size_t Rank) {
  std::vector<bool> Listed(Rank);
  for (int64_t Written : Axes) {
    TC_TRY(size_t Axis, axis(Written, Rank));
    if (Listed[Axis])
      return fail(text("axis {0} is listed twice", Axis));
    Listed[Axis] = true;
  }
  return Listed;
}

Expected<Expr> Definition::unifyBroadcast(const Expr &A, const Expr &B,
                                          const std::string &Otherwise) {
  if (A.isConstant() && B.isConstant())
    return unify(A, B, Otherwise);
  return unify(
      A, B,
      Otherwise +
          " (a dynamic dimension of 1 is not stretched unless --dim fixes it)");
}

Expected<Shape> Definition::broadcast(ArrayRef<Shape> Shapes) {
  Shape Result;
  for (const Shape &Next : Shapes) {
    std::string Otherwise =
        text("the shapes {0} and {1} cannot be broadcast together",
             sym::toString(Result), sym::toString(Next));
    if (Next.size() > Result.size())
      Result.insert(Result.begin(), Next.size() - Result.size(), 1);
    for (auto [Dim, Other] :
         llvm::zip(llvm::reverse(Result), llvm::reverse(Next))) {
      if (Dim == 1) {
        Dim = Other;
      } else if (Other != 1) {
        TC_TRY(Dim, unifyBroadcast(Dim, Other, Otherwise));
      }
    }
  }
  return Result;
}

Error Definition::requireBroadcastsTo(const Value &V, const Shape &Dims,
                                      StringRef Role) {
  if (!V)
    return Error::success();
  std::string Otherwise =
      text("the {0}, of shape {1}, cannot be broadcast to {2}", Role,
           sym::toString(V->shape()), sym::toString(Dims));
  if (V->rank() > Dims.size())
    return fail(Otherwise);
  for (auto [Own, Dim] :
       llvm::zip(llvm::reverse(V->shape()), llvm::reverse(Dims)))
    if (Own != 1)
      TC_CHECK(unifyBroadcast(Own, Dim, Otherwise).takeError());
  return Error::success();
}

Error Definition::requireAlike(ArrayRef<Value> Values, unsigned Classes) {
  DType Type = Values[0]->element();
  for (const Value &V : Values)
    if (V && V->element() != Type)
      return fail(text("the inputs must have one element type, but have {0} "
                       "and {1}",
                       nameOf(Type), nameOf(V->element())));
  if ((classOf(Type) & Classes) == 0)
    return fail("it does not take " + nameOf(Type));
  return Error::success();
}

Error Definition::requireRank(const Value &V, size_t AtLeast, StringRef Role) {
  if (V->rank() >= AtLeast)
    return Error::success();
  return fail(text("the {0} must have rank {1} or more, but is {2}", Role,
                   AtLeast, V->Type.str()));
}

Error Definition::yield(const Value &Result) {
  N.Regions[0].Results.push_back(Result);
  return Error::success();
}

Error Definition::finish(Error Outcome) {
  if (!BadAttribute.empty()) {
    llvm::consumeError(std::move(Outcome));
    return fail(BadAttribute);
  }
  TC_CHECK(std::move(Outcome));
  for (const auto &[Name, Ignored] : N.Attrs)
    if (!Asked.contains(Name))
      return fail("the attribute '" + Name + "' is not supported",
                  suggest(Name, llvm::to_vector(Asked.keys())));
  graph::Region &Body = N.Regions[0];
  if (Body.Results.size() < OutputCount || OutputCount == 0)
    return fail(text("it has {0} here, but tensorc computes {1}",
                     plural(OutputCount, "output"), Body.Results.size()));
  Body.Results.resize(OutputCount);
  for (const auto &Inner : Body.Nodes)
    for (const Value &Output : Inner->Outputs)
      if (std::string Why = Output->Type.whyInvalid(); !Why.empty())
        return fail(Why);
  return Error::success();
}

Shape spliced(Indices Whole, size_t First, size_t Last, Indices Part) {
  Shape Result = Whole.take_front(First);
  llvm::append_range(Result, Part);
  llvm::append_range(Result, Whole.drop_front(Last));
  return Result;
}

} // namespace tensorc::ops
