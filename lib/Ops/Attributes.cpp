// How a definition reads its node's attributes.
#include "Ops/Definition.h"

namespace tensorc::ops {

void Definition::refuseAttribute(StringRef Name, const Twine &Why) {
  if (BadAttribute.empty())
    BadAttribute = ("the attribute '" + Name + "' " + Why).str();
}

void Definition::need(StringRef Name) {
  if (!has(Name))
    refuseAttribute(Name, "is required");
}

template <typename T>
const T *Definition::find(StringRef Name, StringRef Kind) {
  Asked.insert(Name);
  auto It = N.Attrs.find(Name);
  if (It == N.Attrs.end())
    return nullptr;
  const T *Found = std::get_if<T>(&It->second);
  if (!Found)
    refuseAttribute(Name, "must be " + Kind);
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
      refuseAttribute(Name, "must hold numbers");
    Values.push_back(Item.offset());
  }
  return Values;
}

std::vector<double> Definition::reals(StringRef Name) {
  auto It = N.Attrs.find(Name);
  if (It != N.Attrs.end() && std::holds_alternative<Shape>(It->second)) {
    std::vector<int64_t> Whole = integers(Name);
    return {Whole.begin(), Whole.end()};
  }
  const auto *Found = find<std::vector<double>>(Name, "a list of numbers");
  return Found ? *Found : std::vector<double>();
}

int64_t Definition::positive(StringRef Name, std::optional<int64_t> Default) {
  constexpr int64_t Largest = 1 << 24;
  if (!Default)
    need(Name);
  int64_t Given = integer(Name, Default.value_or(1));
  if (Given >= 1 && Given <= Largest)
    return Given;
  refuseAttribute(Name, text("must be from 1 to {0}, not {1}", Largest, Given));
  return 1;
}

StringRef Definition::choice(StringRef Name, ArrayRef<StringRef> Choices) {
  std::string Given = string(Name, Choices[0]);
  for (StringRef Choice : Choices)
    if (Choice.equals_insensitive(Given))
      return Choice;
  refuseAttribute(Name, text("is {0}, but must be one of {1}", quote(Given),
                             llvm::join(Choices, ", ")));
  return Choices[0];
}

DType Definition::type(StringRef Name, std::optional<DType> Default) {
  if (!Default)
    need(Name);
  auto It = N.Attrs.find(Name);
  ignore(Name);
  // ONNX's number zero is "undefined".
  if (It == N.Attrs.end() || (Default && It->second == graph::Attribute(0)))
    return Default.value_or(DType::F32);
  std::optional<DType> Type = std::holds_alternative<int64_t>(It->second)
                                  ? dtypeFromOnnx(integer(Name, 0))
                                  : dtypeNamed(string(Name, ""));
  if (!Type) {
    sym::Printer Symbols;
    refuseAttribute(Name, "is no element type of tensorc's: " +
                              graph::toText(It->second, Symbols));
  }
  return Type.value_or(DType::F32);
}

} // namespace tensorc::ops
