// Pooling, resizing, and moving pixels between the axes of an image.
#include "Frontend/Tflite/Call.h"

#include <cmath>

namespace tensorc::tflite {
namespace {

struct Pooling {
  static Expected<Pooling> read(Call &C) {
    enum : uint8_t { IsValid, StrideW, StrideH, Width, Height, Then };
    Pooling P{!C.Options.flag(IsValid),
              {C.option(StrideH), C.option(StrideW)},
              {C.option(Height), C.option(Width)}};
    TC_TRY(P.Then, C.activation(Then));
    return P;
  }

  /// The operator \p Name with this window, on an image with its channels last.
  Expected<Value> apply(Call &C, StringRef Name, Value X) const {
    TC_TRY(X, C.transpose(X, {0, 3, 1, 2}));
    TC_TRY(X, C.op(Name, {X},
                   {{"auto_pad", IsPadded ? "SAME_UPPER" : "VALID"},
                    {"strides", Strides},
                    {"kernel_shape", Kernel}}));
    return C.transpose(X, {0, 2, 3, 1});
  }

  bool IsPadded;
  Shape Strides;
  Shape Kernel;
  Activation Then = Activation::None;
};

/// The options of both ways to resize.
struct Resizing {
  static Expected<Resizing> read(Call &C, unsigned FirstField) {
    Resizing R{C.Options.flag(FirstField), C.Options.flag(FirstField + 1)};
    TC_CHECK(C.requireExactRank(C.input(0), 4, "input"));
    R.Dims = C.input(0)->shape();
    TC_TRY(Shape Size, C.sizes(C.input(1), "new size", 2));
    if (Size.size() != 2)
      return C.fail("the new size must be two numbers");
    for (size_t Axis : {1, 2})
      TC_CHECK(C.require(
          both(less(0, index(R.Dims[Axis])), less(0, index(Size[Axis - 1]))),
          "an image must not be empty"));
    R.Dims = ops::spliced(R.Dims, 1, 3, Size);
    return R;
  }

  /// The lengths between which \p Axis is scaled: the old and the new.
  [[nodiscard]] std::pair<Expr, Expr> spans(const Value &X, size_t Axis) const {
    if (!AlignsCorners)
      return {X->shape()[Axis], Dims[Axis]};
    return {X->shape()[Axis] - 1, sym::max(Dims[Axis] - 1, 1)};
  }

  /// Resizes an image of floats bilinearly.
  Expected<Value> interpolate(Call &C, const Value &X) const {
    StringRef Places = CentersPixels ? "half_pixel" : "asymmetric";
    return C.op("Resize", {X, nullptr, nullptr, C.list(Dims)},
                {{"mode", "linear"},
                 {"coordinate_transformation_mode",
                  AlignsCorners ? "align_corners" : Places.str()}});
  }

  bool AlignsCorners;
  bool CentersPixels;
  Shape Dims{};
};

} // namespace

static Error maxPool(Call &C) {
  TC_TRY(Pooling P, Pooling::read(C));
  TC_TRY(Value Peaks, P.apply(C, "MaxPool", C.input(0)));
  if (!C.isQuantized())
    return C.yieldReal(Peaks, P.Then);
  return C.yield(C.map(C.resultType(), Peaks, [&](ArrayRef<Scalar> X) {
    return fixed::clampTo(X[0], C.range(P.Then));
  }));
}

static Error averagePool(Call &C) {
  TC_TRY(Pooling P, Pooling::read(C));
  Value X = C.input(0);
  if (!C.isQuantized())
    return C.yieldReal(P.apply(C, "AveragePool", X), P.Then);
  // Nothing but its shape is used, and that checks the window.
  TC_TRY(Value Like, P.apply(C, "MaxPool", X));
  return C.yield(C.resultType(), Like->shape(), [&](Indices I) {
    Shape Corner = I;
    Expr Count = 1;
    for (size_t Axis : {1, 2}) {
      const Expr &Size = X->shape()[Axis];
      const Expr &Stride = P.Strides[Axis - 1];
      const Expr &Taps = P.Kernel[Axis - 1];
      Expr Padding =
          sym::max((Like->shape()[Axis] - 1) * Stride + Taps - Size, 0);
      Corner[Axis] = I[Axis] * Stride - sym::floorDiv(Padding, 2);
      Count *= sym::min(Corner[Axis] + Taps, Size) - sym::max(Corner[Axis], 0);
    }
    Scalar Sum = Call::sum(P.Kernel, [&](Indices K) {
      Shape At{I[0], Corner[1] + K[0], Corner[2] + K[1], I[3]};
      return cast(DType::I32, C.read(X, At,
                                     both(inRange(At[1], X->shape()[1]),
                                          inRange(At[2], X->shape()[2]))));
    });
    Scalar Half = cast(DType::I32, index(sym::floorDiv(Count, 2)));
    return fixed::clampTo((Sum + select(less(0, Sum), Half, -Half)) /
                              cast(DType::I32, index(Count)),
                          C.range(P.Then));
  });
}

static Error rootMeanSquarePool(Call &C) {
  TC_TRY(Pooling P, Pooling::read(C));
  TC_TRY(Value X, C.real(0));
  TC_TRY(X, C.op("Mul", {X, X}));
  TC_TRY(X, P.apply(C, "AveragePool", X));
  return C.yieldReal(C.op("Sqrt", {X}), P.Then);
}

static Error resizeBilinear(Call &C) {
  TC_TRY(Resizing R, Resizing::read(C, 2));
  Value X = C.input(0);
  if (isFloat(X->element()))
    return C.yield(R.interpolate(C, X));
  // TFLite has only the signed types in fixed point, whose places drift.
  if (X->element() == DType::U8) {
    TC_TRY(X, C.op("Cast", {X}, {{"to", "f32"}}));
    TC_TRY(X, R.interpolate(C, X));
    return C.yield(
        C.map(DType::U8, X, [](ArrayRef<Scalar> Own) { return Own[0] + 0.5; }));
  }
  // Places have ten bits of fraction, and so a sum has twenty.
  constexpr int64_t One = 1 << 10;
  DType Sums = bitsOf(X->element()) <= 8 ? DType::I32 : DType::I64;
  return C.yield(X->element(), R.Dims, [&](Indices I) {
    struct Tap {
      Expr Place;
      Expr Weight;
    };
    auto TapsOf = [&](size_t Axis) -> std::array<Tap, 2> {
      auto [Old, New] = R.spans(X, Axis);
      Expr Step = sym::floorDiv(Old * One + sym::floorDiv(New, 2), New);
      Expr At = I[Axis] * Step +
                (R.CentersPixels ? sym::floorDiv(Step, 2) - One / 2 : 0);
      At = sym::min(sym::max(At, 0), (X->shape()[Axis] - 1) * One);
      return {Tap{sym::floorDiv(At, One), One - sym::mod(At, One)},
              Tap{sym::ceilDiv(At, One), sym::mod(At, One)}};
    };
    Scalar Sum = constant(Sums, 0);
    for (const Tap &Row : TapsOf(1))
      for (const Tap &Column : TapsOf(2))
        Sum =
            Sum + cast(Sums, C.read(X, {I[0], Row.Place, Column.Place, I[3]})) *
                      cast(Sums, index(Row.Weight)) *
                      cast(Sums, index(Column.Weight));
    return select(less(0, Sum), Sum + 0x1p19, Sum - 0x1p19) / 0x1p20;
  });
}

static Error resizeNearest(Call &C) {
  constexpr int64_t LongestList = 1 << 16;
  TC_TRY(Resizing R, Resizing::read(C, 0));
  Value X = C.input(0);
  for (size_t Axis : {1, 2}) {
    auto [Old, New] = R.spans(X, Axis);
    Expr Last = X->shape()[Axis] - 1;
    auto Exactly = [&](const Expr &Place) {
      Expr Twice = (Place * 2 + (R.CentersPixels ? 1 : 0)) * Old;
      return sym::min(
          sym::floorDiv(Twice + (R.AlignsCorners ? New : 0), New * 2), Last);
    };
    // TFLite works in f32, which now and then gives another pixel.
    std::vector<Number> Places;
    bool Differs = false;
    if (Old.isConstant() && New.isConstant() && New.offset() < LongestList) {
      float Step =
          static_cast<float>(Old.offset()) / static_cast<float>(New.offset());
      for (int64_t I = 0; I < R.Dims[Axis].offset(); ++I) {
        float At =
            (static_cast<float>(I) + (R.CentersPixels ? 0.5F : 0)) * Step;
        Places.push_back(
            {.Int = std::min(
                 static_cast<int64_t>(R.AlignsCorners ? std::round(At) : At),
                 Last.offset())});
        Differs |= Exactly(I) != Places.back().Int;
      }
    }
    Value From = X;
    if (Differs) {
      TC_TRY(X, C.op("Gather",
                     {From,
                      graph::makeConstant(DType::I32, {R.Dims[Axis]}, Places)},
                     {{"axis", static_cast<int64_t>(Axis)}}));
      continue;
    }
    X = C.compute(
        From->element(), ops::replaced(From->shape(), Axis, R.Dims[Axis]),
        [&](Indices I) {
          return C.raw(From, ops::replaced(I, Axis, Exactly(I[Axis])));
        });
  }
  return C.yield(X);
}

static Error moveBlocks(Call &C, StringRef Name) {
  TC_TRY(Value X, C.transpose(C.input(0), {0, 3, 1, 2}));
  TC_TRY(X, C.op(Name, {X}, {{"blocksize", C.option(0)}}));
  return C.yield(C.transpose(X, {0, 2, 3, 1}));
}

namespace {
/// The blocks whose pixels move between the spatial axes and the batch.
struct BatchBlocks {
  static Expected<BatchBlocks> read(Call &C) {
    TC_TRY(auto Sizes, C.known(1, "block's shape"));
    TC_TRY(auto Margins, C.known(2, "margins"));
    TC_CHECK(C.requireRank(C.input(0), Sizes.size() + 1, "input"));
    if (Margins.size() != 2 * Sizes.size() ||
        llvm::any_of(Sizes, [](int64_t Size) { return Size < 1; }) ||
        llvm::any_of(Margins, [](int64_t Size) { return Size < 0; }))
      return C.fail("each axis needs a positive size, and two margins that are "
                    "not negative");
    BatchBlocks B{{Sizes.begin(), Sizes.end()}};
    for (size_t Axis = 0; Axis < Sizes.size(); ++Axis) {
      B.Before.emplace_back(Margins[2 * Axis]);
      B.Both.emplace_back(Margins[2 * Axis] + Margins[(2 * Axis) + 1]);
    }
    return B;
  }

  Shape Block;
  Shape Before{};
  Shape Both{};
};
} // namespace

static Error spaceToBatch(Call &C) {
  TC_TRY(BatchBlocks B, BatchBlocks::read(C));
  Value X = C.input(0);
  Shape Dims = X->shape();
  Dims[0] *= sym::product(B.Block);
  for (auto [Dim, Size, Margin] :
       llvm::zip(llvm::drop_begin(Dims), B.Block, B.Both)) {
    TC_TRY(Dim, C.divide(Dim + Margin, Size, "padded size"));
  }
  return C.yield(X->element(), Dims, [&](Indices I) {
    Shape Within = sym::unflatten(sym::floorDiv(I[0], X->shape()[0]), B.Block);
    Shape At = ops::replaced(I, 0, sym::mod(I[0], X->shape()[0]));
    Scalar Inside = boolean(true);
    for (size_t Axis = 0; Axis < B.Block.size(); ++Axis) {
      At[Axis + 1] =
          I[Axis + 1] * B.Block[Axis] + Within[Axis] - B.Before[Axis];
      Inside = both(Inside, inRange(At[Axis + 1], X->shape()[Axis + 1]));
    }
    return select(Inside, C.raw(X, At, Inside),
                  cast(X->element(), word(C.result().zero())));
  });
}

static Error batchToSpace(Call &C) {
  TC_TRY(BatchBlocks B, BatchBlocks::read(C));
  Value X = C.input(0);
  Shape Dims = X->shape();
  TC_TRY(Dims[0], C.divide(Dims[0], sym::product(B.Block), "batch"));
  for (auto [Dim, Size, Margin] :
       llvm::zip(llvm::drop_begin(Dims), B.Block, B.Both)) {
    TC_TRY(Dim, C.size(index(Dim * Size - Margin)));
  }
  return C.yield(X->element(), Dims, [&](Indices I) {
    Shape At = I;
    Shape Within;
    for (size_t Axis = 0; Axis < B.Block.size(); ++Axis) {
      At[Axis + 1] = sym::floorDiv(I[Axis + 1] + B.Before[Axis], B.Block[Axis]);
      Within.push_back(sym::mod(I[Axis + 1] + B.Before[Axis], B.Block[Axis]));
    }
    At[0] += sym::flatten(Within, B.Block) * Dims[0];
    return C.raw(X, At);
  });
}

ArrayRef<Builtin> imageBuiltins() {
  static constexpr Builtin Table[] = {
      {1, "AVERAGE_POOL_2D", 1, averagePool},
      {37, "BATCH_TO_SPACE_ND", 3, batchToSpace},
      {5, "DEPTH_TO_SPACE", 1,
       [](Call &C) { return moveBlocks(C, "DepthToSpace"); }},
      {12, "L2_POOL_2D", 1, rootMeanSquarePool},
      {17, "MAX_POOL_2D", 1, maxPool},
      {23, "RESIZE_BILINEAR", 2, resizeBilinear},
      {97, "RESIZE_NEAREST_NEIGHBOR", 2, resizeNearest},
      {38, "SPACE_TO_BATCH_ND", 3, spaceToBatch},
      {26, "SPACE_TO_DEPTH", 1,
       [](Call &C) { return moveBlocks(C, "SpaceToDepth"); }},
  };
  return Table;
}

} // namespace tensorc::tflite
