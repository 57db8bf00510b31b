// Convolution and pooling, over any number of spatial axes.
#include "Ops/Window.h"

namespace tensorc::ops {

/// An attribute with \p Count integers, each at least \p Default.
static Expected<Shape> readSteps(Definition &D, StringRef Name, size_t Count,
                                 int64_t Default) {
  constexpr int64_t Largest = 1 << 24;
  std::vector<int64_t> Values =
      D.integers(Name, std::vector<int64_t>(Count, Default));
  if (Values.size() != Count || llvm::any_of(Values, [&](int64_t V) {
        return V < Default || V > Largest;
      }))
    return D.fail(text("'{0}' must hold {1}, from {2} to {3}", Name,
                       plural(Count, "integer"), Default, Largest));
  return Shape(Values.begin(), Values.end());
}

Expected<Window> Window::read(Definition &D, const Shape &Kernel,
                              bool RoundUp) {
  Window W;
  W.Input = ArrayRef(D.input(0)->shape()).drop_front(2);
  W.Kernel = Kernel;
  size_t Rank = W.Input.size();
  TC_TRY(W.Strides, readSteps(D, "strides", Rank, 1));
  TC_TRY(W.Dilations, readSteps(D, "dilations", Rank, 1));
  TC_TRY(Shape Pads, readSteps(D, "pads", 2 * Rank, 0));
  std::string Mode = D.string("auto_pad", "NOTSET");
  if (!llvm::is_contained({"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""},
                          Mode))
    return D.fail("unknown auto_pad '" + Mode + "'");

  for (size_t Axis = 0; Axis < Rank; ++Axis) {
    const Expr &Size = W.Input[Axis];
    const Expr &Stride = W.Strides[Axis];
    Expr Span = (Kernel[Axis] - 1) * W.Dilations[Axis] + 1;
    Expr Before = Mode == "VALID" ? 0 : Pads[Axis];
    Expr After = Mode == "VALID" ? 0 : Pads[Axis + Rank];
    if (Mode.starts_with("SAME")) {
      Expr Total =
          sym::max((sym::ceilDiv(Size, Stride) - 1) * Stride + Span - Size, 0);
      Before = sym::floorDiv(Total + (Mode == "SAME_LOWER" ? 1 : 0), 2);
      After = Total - Before;
    }
    Expr Slack = Size + Before + After - Span;
    Expr Count = sym::floorDiv(Slack, Stride) + 1;
    if (Mode.starts_with("SAME"))
      Count = sym::ceilDiv(Size, Stride);
    // Rounding up adds a window only if it starts before the padding does.
    else if (RoundUp)
      Count = sym::min(sym::ceilDiv(Slack, Stride) + 1,
                       sym::ceilDiv(Size + Before, Stride));
    TC_CHECK(D.require(
        less(0, index(Count)),
        text("axis {0} of the input, of size {1}, is smaller than the window",
             Axis + 2, sym::toString(Size))));
    W.Before.push_back(Before);
    W.After.push_back(After);
    TC_TRY(W.Output.emplace_back(), D.size(index(Count)));
  }
  return W;
}

Shape Window::padded(Indices Position, Indices Tap) const {
  Shape At;
  for (size_t Axis = 0; Axis < Input.size(); ++Axis)
    At.push_back(Position[Axis] * Strides[Axis] + Tap[Axis] * Dilations[Axis]);
  return At;
}

Shape Window::unpadded(Indices Padded) const {
  Shape At;
  for (auto [Index, Offset] : llvm::zip(Padded, Before))
    At.push_back(Index - Offset);
  return At;
}

Scalar Window::inside(Indices Unpadded) const {
  Scalar All = boolean(true);
  for (auto [Index, Size] : llvm::zip(Unpadded, Input))
    All = both(All, inRange(Index, Size));
  return All;
}

static Shape joined(const Expr &Batch, const Expr &Channel, Indices Spatial) {
  return spliced(Spatial, 0, 0, {Batch, Channel});
}

/// The first input with its padding written out. Fusion folds it back into the
/// readers that are better off with a mask.
static Value padInput(Definition &D, const Window &W) {
  Value X = D.input(0);
  auto IsZero = [](const Expr &E) { return E == 0; };
  if (llvm::all_of(W.Before, IsZero) && llvm::all_of(W.After, IsZero))
    return X;
  Shape Dims = X->shape();
  for (size_t Axis = 0; Axis < W.Input.size(); ++Axis)
    Dims[Axis + 2] += W.Before[Axis] + W.After[Axis];
  return D.compute(X->element(), Dims, [&](Indices I) {
    Shape At = W.unpadded(I.drop_front(2));
    return D.raw(X, joined(I[0], I[1], At), W.inside(At));
  });
}

static Error conv(Definition &D) {
  Value X = D.input(0);
  Value Weights = D.input(1);
  Value Bias = D.input(2);
  TC_CHECK(D.requireAlike(D.inputs(), Floats));
  TC_CHECK(D.requireRank(X, 3, "input"));
  if (Weights->rank() != X->rank())
    return D.fail(text("the input has rank {0}, but the weights have rank {1}",
                       X->rank(), Weights->rank()));
  const Expr &Filters = Weights->shape()[0];
  const Expr &Depth = Weights->shape()[1];
  Shape Kernel = ArrayRef(Weights->shape()).drop_front(2);
  if (D.expressions("kernel_shape", Kernel) != Kernel)
    return D.fail("'kernel_shape' is not the shape of the weights");
  int64_t Groups = D.integer("group", 1);
  std::optional<Expr> PerGroup = sym::exactDiv(Filters, Groups);
  if (!PerGroup)
    return D.fail(text("{0} filters cannot form {1} groups",
                       sym::toString(Filters), Groups));
  TC_CHECK(
      D.unify(X->shape()[1], Depth * Groups,
              text("the input has {0} channels, but the weights expect {1}",
                   sym::toString(X->shape()[1]), sym::toString(Depth * Groups)))
          .takeError());
  if (Bias && Bias->shape() != Shape{Filters})
    return D.fail(text("there are {0} filters, but the bias has the shape {1}",
                       sym::toString(Filters), sym::toString(Bias->shape())));
  TC_TRY(Window W, Window::read(D, Kernel, /*RoundUp=*/false));

  Value Padded = padInput(D, W);
  Shape Taps = ArrayRef(Weights->shape()).drop_front();
  return D.yield(
      X->element(), joined(X->shape()[0], Filters, W.Output), [&](Indices I) {
        Expr FirstChannel = sym::floorDiv(I[1], *PerGroup) * Depth;
        Scalar Sum = Definition::sum(Taps, [&](Indices K) {
          Shape At = W.padded(I.drop_front(2), K.drop_front());
          return D.read(Padded, joined(I[0], FirstChannel + K[0], At)) *
                 D.read(Weights, spliced(K, 0, 0, I[1]));
        });
        return Bias ? Sum + D.read(Bias, I[1]) : Sum;
      });
}

static Expected<Window> poolingWindow(Definition &D) {
  TC_CHECK(D.requireRank(D.input(0), 3, "input"));
  if (!D.has("kernel_shape"))
    return D.fail("the attribute 'kernel_shape' is required");
  TC_TRY(Shape Kernel, readSteps(D, "kernel_shape", D.input(0)->rank() - 2, 1));
  return Window::read(D, Kernel, D.flag("ceil_mode"));
}

static Error maxPool(Definition &D) {
  Value X = D.input(0);
  D.ignore("storage_order"); // It concerns the indices, which are refused.
  TC_CHECK(D.requireAlike(X, Numbers));
  TC_TRY(Window W, poolingWindow(D));
  Shape Dims = joined(X->shape()[0], X->shape()[1], W.Output);
  return D.yield(X->element(), Dims, [&](Indices I) {
    return Definition::reduce(Op::Max, W.Kernel, [&](Indices K) {
      Shape At = W.unpadded(W.padded(I.drop_front(2), K));
      Scalar Inside = W.inside(At);
      Scalar Element = D.read(X, joined(I[0], I[1], At), Inside);
      return select(Inside, Element, identityOf(Op::Max, Element->Type));
    });
  });
}

/// How many taps of the window at \p Position lie in the input, or in the input
/// and its padding.
static Expr countTaps(const Window &W, Indices Position, bool WithPadding) {
  Expr Count = 1;
  for (size_t Axis = 0; Axis < W.Input.size(); ++Axis) {
    Expr Start = Position[Axis] * W.Strides[Axis] - W.Before[Axis];
    Expr End = W.Input[Axis] + (WithPadding ? W.After[Axis] : 0);
    const Expr &Step = W.Dilations[Axis];
    Expr First = WithPadding ? 0 : sym::max(sym::ceilDiv(-Start, Step), 0);
    Expr Last = sym::min(sym::ceilDiv(End - Start, Step), W.Kernel[Axis]);
    Count *= sym::max(Last - First, 0);
  }
  return Count;
}

static Error averagePool(Definition &D) {
  Value X = D.input(0);
  TC_CHECK(D.requireAlike(X, Floats));
  TC_TRY(Window W, poolingWindow(D));
  bool WithPadding = D.flag("count_include_pad");
  Shape Dims = joined(X->shape()[0], X->shape()[1], W.Output);
  return D.yield(X->element(), Dims, [&](Indices I) {
    Scalar Sum = Definition::sum(W.Kernel, [&](Indices K) {
      Shape At = W.unpadded(W.padded(I.drop_front(2), K));
      return D.read(X, joined(I[0], I[1], At), W.inside(At));
    });
    return Sum /
           cast(Sum->Type, index(countTaps(W, I.drop_front(2), WithPadding)));
  });
}

ArrayRef<Operator> windowOperators() {
  static constexpr Operator Table[] = {
      {"AveragePool", 1, 1, averagePool},
      {"Conv", 2, 3, conv},
      {"MaxPool", 1, 1, maxPool},
  };
  return Table;
}

} // namespace tensorc::ops
