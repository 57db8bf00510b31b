// What an operator's defining function works with.
#pragma once

#include "Ops/Operators.h"

namespace tensorc::ops {

using graph::Indices;
using graph::Value;
using sym::Expr;

/// A builder for one node's definition, with its inputs and attributes. A
/// malformed attribute yields the default and fails the definition afterwards,
/// as does one that the definition never asks for.
class Definition : public graph::Builder {
public:
  Definition(graph::Node &N, size_t OutputCount)
      : Builder(N.Regions[0], N.Loc), N(N), OutputCount(OutputCount) {}

  [[nodiscard]] ArrayRef<Value> inputs() const { return N.Inputs; }
  /// Null if the input was left out.
  [[nodiscard]] Value input(size_t I) const {
    return I < N.Inputs.size() ? N.Inputs[I] : nullptr;
  }
  [[nodiscard]] size_t outputCount() const { return OutputCount; }

  [[nodiscard]] bool has(StringRef Name) const {
    return N.Attrs.contains(Name);
  }
  int64_t integer(StringRef Name, int64_t Default);
  bool flag(StringRef Name, bool Default = false) {
    return integer(Name, Default ? 1 : 0) != 0;
  }
  double real(StringRef Name, double Default);
  std::string string(StringRef Name, StringRef Default);
  Shape expressions(StringRef Name, Shape Default = {});
  std::vector<int64_t> integers(StringRef Name,
                                std::vector<int64_t> Default = {});
  void ignore(StringRef Name) { Asked.insert(Name); }

  /// The elements of an integer vector as i64: numbers, symbolic sizes, or
  /// loads if they are only known at run time.
  Expected<std::vector<Scalar>> elements(const Value &V, StringRef Role);
  /// The same, for a vector that must be known at compile time.
  Expected<std::vector<int64_t>> constants(const Value &V, StringRef Role);
  /// The only element of \p V.
  Expected<Scalar> single(const Value &V, StringRef Role);

  /// \p Axis counted from the front, where negative ones count from the back.
  Expected<size_t> axis(int64_t Axis, size_t Rank);
  /// Which of \p Rank axes \p Axes lists.
  Expected<std::vector<bool>> axisSet(ArrayRef<int64_t> Axes, size_t Rank);

  /// The shape that NumPy's rules give.
  Expected<Shape> broadcast(ArrayRef<Shape> Shapes);
  /// Requires that \p V, if present, broadcasts to \p Dims without changing it.
  Error requireBroadcastsTo(const Value &V, const Shape &Dims, StringRef Role);
  /// Requires one element type, of a class in \p Classes, of the present
  /// inputs.
  Error requireAlike(ArrayRef<Value> Values, unsigned Classes);
  Error requireRank(const Value &V, size_t AtLeast, StringRef Role);

  Error fail(const Twine &Cause, const Twine &Note = "") {
    return Loc.error(Cause, Note);
  }
  /// Appends a result.
  Error yield(const Value &Result);
  Error yield(DType Type, ArrayRef<Expr> Dims, graph::ElementFn Element) {
    return yield(compute(Type, Dims, Element));
  }

  /// Adds the faults that were put off to \p Outcome, the definition's result.
  Error finish(Error Outcome);

private:
  template <typename T> const T *find(StringRef Name, StringRef Kind);

  Expected<Expr> unifyBroadcast(const Expr &A, const Expr &B,
                                const std::string &Otherwise);

  graph::Node &N;
  size_t OutputCount;
  llvm::StringSet<> Asked;
  std::string BadAttribute;
};

constexpr unsigned Floats = OpInfo::Floats;
constexpr unsigned Numbers = Floats | OpInfo::Integers;
constexpr unsigned Bools = OpInfo::Bools;
constexpr unsigned AnyType = Numbers | Bools;

/// \p Whole with \p Part in place of the items from \p First to \p Last.
Shape spliced(Indices Whole, size_t First, size_t Last, Indices Part);
inline Shape replaced(Indices Whole, size_t Axis, const Expr &Item) {
  return spliced(Whole, Axis, Axis + 1, Item);
}

/// The softmax of \p X along \p Axis, at \p At.
Scalar softmaxAt(Definition &D, const Value &X, Indices At, size_t Axis);

ArrayRef<Operator> elementwiseOperators();
ArrayRef<Operator> shapeOperators();
ArrayRef<Operator> indexingOperators();
ArrayRef<Operator> reductionOperators();
ArrayRef<Operator> matrixOperators();
ArrayRef<Operator> windowOperators();

} // namespace tensorc::ops
