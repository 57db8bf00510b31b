// What an operator's defining function works with.
#pragma once

#include "Ops/Operators.h"

namespace tensorc::ops {

using graph::Assignment;
using graph::Indices;
using graph::Value;
using sym::Expr;

/// A shape of any rank, seen as three axes around one of its own.
struct AxisSplit {
  Expr Outer = 1; ///< The product of the sizes before the axis.
  Expr Length = 1;
  Expr Inner = 1; ///< The product of those after it.
};

/// A builder for one node's definition, with its inputs and attributes. A
/// malformed attribute yields the default and fails the definition afterwards,
/// as does one that the definition never asks for.
class Definition : public graph::Builder {
public:
  Definition(graph::Node &N, size_t OutputCount)
      : Builder(N.Regions[0], N.Loc), N(N), OutputCount(OutputCount) {}

  [[nodiscard]] StringRef name() const { return N.Name; }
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
  std::vector<double> reals(StringRef Name);
  /// An integer of at least one. It is required if it has no default.
  int64_t positive(StringRef Name,
                   std::optional<int64_t> Default = std::nullopt);
  /// One of \p Choices, whose first is the default.
  StringRef choice(StringRef Name, ArrayRef<StringRef> Choices);
  /// A type's name or ONNX's number. It is required if it has no default.
  DType type(StringRef Name, std::optional<DType> Default = std::nullopt);
  /// Fails the definition unless the node has the attribute \p Name.
  void need(StringRef Name);
  /// Accepts the attribute \p Name, which has no effect.
  void ignore(StringRef Name) { Asked.insert(Name); }

  /// The elements of an integer vector as i64: numbers, symbolic sizes, or
  /// loads if they are only known at run time. If the vector's length is not
  /// fixed, each call checks that it is \p Length.
  Expected<std::vector<Scalar>> elements(const Value &V, StringRef Role,
                                         std::optional<size_t> Length = {});
  /// The same, as dimensions.
  Expected<Shape> sizes(const Value &V, StringRef Role,
                        std::optional<size_t> Length = {});
  /// The only element of \p V.
  Expected<Scalar> single(const Value &V, StringRef Role);
  /// The only element of \p V as an i64, or \p Default if \p V is left out.
  Expected<Scalar> singleInteger(const Value &V, StringRef Role,
                                 const Expr &Default = 0);

  /// \p Axis counted from the front, where negative ones count from the back.
  Expected<size_t> axis(int64_t Axis, size_t Rank);
  /// Which of \p Rank axes \p Axes lists.
  Expected<std::vector<bool>> axisSet(ArrayRef<int64_t> Axes, size_t Rank);

  // Axes may arrive at run time. These fold to constants where they do not.

  Expected<Scalar> axis(const Scalar &Axis, size_t Rank);
  /// The axes that \p List holds, or the first \p Count if it is left out.
  Expected<std::vector<Scalar>> axes(const Value &List, size_t Rank,
                                     size_t Count = 0);
  /// The same, but an axis may be listed twice, and an empty list is left out.
  Expected<std::vector<Scalar>> distinctAxes(const Value &List, size_t Rank,
                                             size_t Count = 0);
  /// select(If, Then, Else) as a dimension.
  Expr pick(const Scalar &If, const Expr &Then, const Expr &Else);
  AxisSplit splitAtAxis(const Shape &Dims, const Scalar &Axis);
  /// \p Dims without the \p Count of them that \p Dropped marks.
  Shape without(const Shape &Dims, ArrayRef<Scalar> Dropped, size_t Count);

  /// The shape that NumPy's rules give.
  Expected<Shape> broadcast(ArrayRef<Shape> Shapes);
  /// Requires that \p V, if present, broadcasts to \p Dims without changing it.
  Error requireBroadcastsTo(const Value &V, const Shape &Dims, StringRef Role);
  /// Requires one element type, of a class in \p Classes, of the present
  /// inputs.
  Error requireAlike(ArrayRef<Value> Values, unsigned Classes);
  Error requireRank(const Value &V, size_t AtLeast, StringRef Role);
  Error requireExactRank(const Value &V, size_t Rank, StringRef Role);
  /// Requires that \p V, if present, has the shape \p Dims.
  Error requireShape(const Value &V, const Shape &Dims, StringRef Role);
  /// \p Whole / \p Parts, which must leave no remainder.
  Expected<Expr> divide(const Expr &Whole, const Expr &Parts, StringRef What);
  /// Requires that \p Indices are integers, and that there are none if \p Dim
  /// is zero: one that is out of range is read as zero, so that element must
  /// exist.
  Error requireIndexable(const Expr &Dim, const Value &Indices);
  /// \p Index, from data, which fails the call unless it lies in [0, Dim). One
  /// that is negative counts from the end.
  Scalar checkedIndex(const Scalar &Index, const Expr &Dim, size_t Axis);

  /// The elements of \p X, in their order, in the shape \p Dims.
  Value reshaped(const Value &X, const Shape &Dims);
  /// The first result of another operator, defined in place.
  Expected<Value> use(StringRef Name, std::vector<Value> Inputs,
                      graph::Attributes Attrs = {});
  /// The same, for its first \p Count results.
  Expected<std::vector<Value>> useAll(StringRef Name, std::vector<Value> Inputs,
                                      graph::Attributes Attrs, size_t Count);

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

  void refuseAttribute(StringRef Name, const Twine &Why);
  /// The size that \p A and \p B broadcast to, where a call may make either 1.
  Expected<Expr> stretch(const Expr &A, const Expr &B, StringRef Otherwise);

  graph::Node &N;
  size_t OutputCount;
  llvm::StringSet<> Asked;
  std::string BadAttribute;
};

// The classes of element types that requireAlike() takes.
constexpr unsigned Floats = OpInfo::Floats;
constexpr unsigned Integers = OpInfo::Integers;
constexpr unsigned Numbers = Floats | Integers;
constexpr unsigned Bools = OpInfo::Bools;
constexpr unsigned AnyType = Numbers | Bools;

/// \p Whole with \p Part in place of the items from \p First to \p Last.
Shape spliced(Indices Whole, size_t First, size_t Last, Indices Part);
inline Shape replaced(Indices Whole, size_t Axis, const Expr &Item) {
  return spliced(Whole, Axis, Axis + 1, Item);
}

/// A shape or an index in NCHW order, with any number of \p Spatial axes.
inline Shape channelsFirst(const Expr &Batch, const Expr &Channel,
                           Indices Spatial) {
  return spliced(Spatial, 0, 0, {Batch, Channel});
}
std::vector<Scalar> asScalars(Indices At);
/// For each of \p Rank axes, whether \p Axes lists it.
std::vector<Scalar> markAxes(ArrayRef<Scalar> Axes, size_t Rank);

ArrayRef<Operator> activationOperators();
ArrayRef<Operator> attentionOperators();
ArrayRef<Operator> blockQuantizedOperators();
ArrayRef<Operator> castOperators();
ArrayRef<Operator> convolutionOperators();
ArrayRef<Operator> elementwiseOperators();
ArrayRef<Operator> fusedLayerOperators();
ArrayRef<Operator> fusedNormalizationOperators();
ArrayRef<Operator> gatherOperators();
ArrayRef<Operator> groupQueryOperators();
ArrayRef<Operator> lossOperators();
ArrayRef<Operator> matrixOperators();
ArrayRef<Operator> multiHeadOperators();
ArrayRef<Operator> normalizationOperators();
ArrayRef<Operator> poolingOperators();
ArrayRef<Operator> quantizationOperators();
ArrayRef<Operator> quantizedLayerOperators();
ArrayRef<Operator> randomOperators();
ArrayRef<Operator> rearrangingOperators();
ArrayRef<Operator> recurrentDecoderOperators();
ArrayRef<Operator> recurrentOperators();
ArrayRef<Operator> reductionOperators();
ArrayRef<Operator> resizeOperators();
ArrayRef<Operator> rotaryOperators();
ArrayRef<Operator> samplingOperators();
ArrayRef<Operator> scatterOperators();
ArrayRef<Operator> selectionOperators();
ArrayRef<Operator> shapeOperators();
ArrayRef<Operator> signalOperators();
ArrayRef<Operator> slicingOperators();

} // namespace tensorc::ops
