// Operators that pick, join or pad elements.
#include "Ops/Definition.h"

#include <numeric>

namespace tensorc::ops {

/// Selects among \p Parts, which start at \p Starts, by halving.
static Scalar pickPart(const Expr &At, ArrayRef<Scalar> Parts,
                       ArrayRef<Expr> Starts) {
  if (Parts.size() == 1)
    return Parts[0];
  size_t Half = Parts.size() / 2;
  return select(less(index(At), index(Starts[Half])),
                pickPart(At, Parts.take_front(Half), Starts),
                pickPart(At, Parts.drop_front(Half), Starts.drop_front(Half)));
}

static Error concat(Definition &D) {
  TC_CHECK(D.requireAlike(D.inputs(), AnyType));
  if (!D.has("axis"))
    return D.fail("the attribute 'axis' is required");
  Shape Dims = D.input(0)->shape();
  TC_TRY(size_t Axis, D.axis(D.integer("axis", 0), Dims.size()));
  Shape Starts;
  Dims[Axis] = 0;
  for (const Value &Part : D.inputs()) {
    std::string Otherwise = text(
        "the shapes {0} and {1} differ outside axis {2}",
        sym::toString(D.input(0)->shape()), sym::toString(Part->shape()), Axis);
    if (Part->rank() != Dims.size())
      return D.fail(Otherwise);
    for (size_t Other = 0; Other < Dims.size(); ++Other) {
      if (Other == Axis)
        continue;
      TC_TRY(Dims[Other],
             D.unify(Dims[Other], Part->shape()[Other], Otherwise));
    }
    Starts.push_back(Dims[Axis]);
    Dims[Axis] += Part->shape()[Axis];
  }
  return D.yield(D.input(0)->element(), Dims, [&](Indices I) {
    std::vector<Scalar> Parts;
    for (auto [Part, Start] : llvm::zip(D.inputs(), Starts))
      Parts.push_back(D.raw(Part, replaced(I, Axis, I[Axis] - Start),
                            inRange(I[Axis] - Start, Part->shape()[Axis])));
    return pickPart(I[Axis], Parts, Starts);
  });
}

static Error split(Definition &D) {
  Value X = D.input(0);
  TC_TRY(size_t Axis, D.axis(D.integer("axis", 0), X->rank()));
  const Expr &Total = X->shape()[Axis];
  auto Count = static_cast<int64_t>(D.outputCount());
  std::vector<Scalar> Lengths(Count, index(sym::ceilDiv(Total, Count)));
  if (D.input(1)) {
    TC_TRY(Lengths, D.elements(D.input(1), "lengths"));
  } else if (Count > 0) {
    Lengths.back() = index(Total - sym::ceilDiv(Total, Count) * (Count - 1));
  }
  if (Lengths.size() != D.outputCount() ||
      D.integer("num_outputs", Count) != Count)
    return D.fail("the number of parts is not the number of outputs");
  Shape Sizes;
  for (const Scalar &Length : Lengths) {
    TC_TRY(Sizes.emplace_back(), D.size(Length));
  }
  TC_CHECK(D.unify(std::accumulate(Sizes.begin(), Sizes.end(), Expr()), Total,
                   "the lengths do not add up to " + sym::toString(Total))
               .takeError());
  Expr Start;
  for (const Expr &Size : Sizes) {
    TC_CHECK(
        D.yield(X->element(), replaced(X->shape(), Axis, Size), [&](Indices I) {
          return D.raw(X, replaced(I, Axis, I[Axis] + Start));
        }));
    Start += Size;
  }
  return Error::success();
}

/// The axes that an optional input lists, or the first \p Count.
static Expected<std::vector<size_t>> readAxes(Definition &D, const Value &List,
                                              size_t Count) {
  std::vector<int64_t> Written(Count);
  std::iota(Written.begin(), Written.end(), 0);
  if (List) {
    TC_TRY(Written, D.constants(List, "axes"));
  }
  size_t Rank = D.input(0)->rank();
  TC_CHECK(D.axisSet(Written, Rank).takeError());
  std::vector<size_t> Axes;
  for (int64_t Axis : Written)
    Axes.push_back(llvm::cantFail(D.axis(Axis, Rank)));
  return Axes;
}

/// A slice's bound, counted from the front. It may lie outside the axis.
static Scalar fromFront(const Scalar &Bound, const Expr &Dim) {
  // Exporters write the ends of int64 for "as far as it goes".
  if (Bound.is(Op::Const) && Bound->Value.Int > TensorType::MaxElements)
    return index(Dim);
  if (Bound.is(Op::Const) && Bound->Value.Int < -TensorType::MaxElements)
    return index(-1);
  Scalar Counted = select(less(Bound, 0), Bound + index(Dim), Bound);
  // A bound that is only known at run time must not overflow a difference.
  return Counted.asIndex() ? Counted
                           : maximum(minimum(Counted, index(Dim)), -1);
}

static Error slice(Definition &D) {
  Value X = D.input(0);
  TC_TRY(auto Starts, D.elements(D.input(1), "starts"));
  TC_TRY(auto Ends, D.elements(D.input(2), "ends"));
  TC_TRY(auto Axes, readAxes(D, D.input(3), Starts.size()));
  std::vector<int64_t> Steps(Starts.size(), 1);
  if (D.input(4)) {
    TC_TRY(Steps, D.constants(D.input(4), "steps"));
  }
  if (!llvm::all_equal({Starts.size(), Ends.size(), Axes.size(), Steps.size()}))
    return D.fail("starts, ends, axes and steps must have one length");
  Shape Dims = X->shape();
  Shape First(X->rank());
  Shape Stride(X->rank(), 1);
  for (auto [Axis, Start, End, Step] : llvm::zip(Axes, Starts, Ends, Steps)) {
    if (Step == 0)
      return D.fail("a step is zero");
    Step = std::clamp(Step, -TensorType::MaxElements, TensorType::MaxElements);
    Expr Dim = Dims[Axis];
    // Each bound is clamped on one side, which keeps symbolic sizes short. Past
    // the other side the slice is empty anyway.
    Scalar From = maximum(fromFront(Start, Dim), 0);
    Scalar To = fromFront(End, Dim);
    if (Step < 0)
      From = minimum(From, index(Dim - 1));
    Scalar Span = maximum(
        Step > 0 ? minimum(To, index(Dim)) - From : From - maximum(To, -1), 0);
    Scalar Length = index(std::abs(Step));
    TC_TRY(Dims[Axis],
           D.size(apply(Op::FloorDiv, {Span + Length - 1, Length})));
    TC_TRY(First[Axis], D.size(maximum(From, 0)));
    Stride[Axis] = Step;
  }
  return D.yield(X->element(), Dims, [&](Indices I) {
    Shape At;
    for (auto [Index, Start, Step] : llvm::zip(I, First, Stride))
      At.push_back(Start + Index * Step);
    return D.raw(X, At);
  });
}

/// Loads the first input at \p At, but on \p Axis at the index that the second
/// input holds at \p Where.
static Scalar lookUp(Definition &D, Indices At, size_t Axis, Indices Where) {
  Value X = D.input(0);
  Scalar Dim = index(X->shape()[Axis]);
  Scalar Index = cast(DType::I64, D.raw(D.input(1), Where));
  std::vector<Scalar> Lookups(X->rank());
  Lookups[Axis] = checked(
      select(less(Index, 0), Index + Dim, Index), Dim,
      D.Loc.describe(text("an index is out of range for axis {0}, of size {1}",
                          Axis, sym::toString(X->shape()[Axis]))));
  return D.raw(X, At, {}, Lookups);
}

static Expected<size_t> lookupAxis(Definition &D) {
  if (!isInteger(D.input(1)->element()))
    return D.fail("the indices must be integers");
  TC_TRY(size_t Axis, D.axis(D.integer("axis", 0), D.input(0)->rank()));
  // An index that is out of range is read as zero, so that element must exist.
  TC_CHECK(D.require(apply(Op::Or, {less(0, index(D.input(0)->shape()[Axis])),
                                    equal(index(D.input(1)->Type.count()), 0)}),
                     text("cannot index axis {0}, which is empty", Axis)));
  return Axis;
}

static Error gather(Definition &D) {
  Value X = D.input(0);
  Value Index = D.input(1);
  TC_TRY(size_t Axis, lookupAxis(D));
  return D.yield(
      X->element(), spliced(X->shape(), Axis, Axis + 1, Index->shape()),
      [&](Indices I) {
        return lookUp(D, spliced(I, Axis, Axis + Index->rank(), Expr()), Axis,
                      I.slice(Axis, Index->rank()));
      });
}

static Error gatherElements(Definition &D) {
  Value X = D.input(0);
  Value Index = D.input(1);
  TC_TRY(size_t Axis, lookupAxis(D));
  if (X->rank() != Index->rank())
    return D.fail("the data and the indices must have one rank");
  for (size_t Other = 0; Other < X->rank(); ++Other)
    if (Other != Axis)
      TC_CHECK(D.require(
          lessEqual(index(Index->shape()[Other]), index(X->shape()[Other])),
          text("the indices are larger than the data on axis {0}", Other)));
  return D.yield(X->element(), Index->shape(), [&](Indices I) {
    return lookUp(D, replaced(I, Axis, 0), Axis, I);
  });
}

/// Where \p At, which may lie outside [0, Dim), takes its element from.
static Expr paddedIndex(StringRef Mode, const Expr &At, const Expr &Dim) {
  if (Mode == "edge")
    return sym::min(sym::max(At, 0), Dim - 1);
  if (Mode == "wrap")
    return sym::mod(At, Dim);
  if (Mode == "constant")
    return At;
  Expr Period = sym::max(Dim * 2 - 2, 1);
  return sym::min(sym::mod(At, Period), Period - sym::mod(At, Period));
}

static Error pad(Definition &D) {
  Value X = D.input(0);
  std::string Mode = D.string("mode", "constant");
  if (!llvm::is_contained({"constant", "edge", "reflect", "wrap"}, Mode))
    return D.fail("unknown mode '" + Mode + "'");
  TC_CHECK(D.requireAlike({X, D.input(2)}, AnyType));
  TC_TRY(auto Pads, D.elements(D.input(1), "pads"));
  TC_TRY(auto Axes, readAxes(D, D.input(3), X->rank()));
  if (Pads.size() != 2 * Axes.size())
    return D.fail("there must be two pads for each axis");
  Scalar Fill;
  if (D.input(2) && D.input(2)->Type.count() != 0) {
    TC_TRY(Fill, D.single(D.input(2), "constant value"));
  }
  // Negative pads crop first; what is left is then padded.
  Shape Dims = X->shape();
  Shape Kept = Dims;
  Shape Cropped(X->rank());
  Shape Before(X->rank());
  for (auto [Position, Axis] : llvm::enumerate(Axes)) {
    const Scalar &Front = Pads[Position];
    const Scalar &Back = Pads[Position + Axes.size()];
    TC_TRY(Before[Axis], D.size(maximum(Front, 0)));
    TC_TRY(Cropped[Axis], D.size(maximum(-Front, 0)));
    TC_TRY(Kept[Axis],
           D.size(index(Dims[Axis] - Cropped[Axis]) + minimum(Back, 0)));
    TC_TRY(Dims[Axis],
           D.size(index(Before[Axis] + Kept[Axis]) + maximum(Back, 0)));
    if (Mode != "constant" && Dims[Axis] != Kept[Axis])
      TC_CHECK(D.require(less(0, index(Kept[Axis])),
                         "only a constant can pad an empty axis"));
  }
  return D.yield(X->element(), Dims, [&](Indices I) {
    Shape At;
    Scalar Inside = boolean(true);
    for (size_t Axis = 0; Axis < X->rank(); ++Axis) {
      Expr Index = paddedIndex(Mode, I[Axis] - Before[Axis], Kept[Axis]);
      if (Mode == "constant")
        Inside = both(Inside, inRange(Index, Kept[Axis]));
      At.push_back(Index + Cropped[Axis]);
    }
    return !Fill || Fill.isConstant(0)
               ? D.raw(X, At, Inside)
               : select(Inside, D.read(X, At, Inside), Fill);
  });
}

ArrayRef<Operator> indexingOperators() {
  static constexpr Operator Table[] = {
      {"Concat", 1, Operator::Many, concat},
      {"Gather", 2, 2, gather},
      {"GatherElements", 2, 2, gatherElements},
      {"Pad", 2, 4, pad},
      {"Slice", 3, 5, slice},
      {"Split", 1, 2, split},
  };
  return Table;
}

} // namespace tensorc::ops
