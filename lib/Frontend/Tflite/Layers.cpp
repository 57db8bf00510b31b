// Convolutions and matrix products.
#include "Frontend/Tflite/Call.h"

namespace tensorc::tflite {
namespace {

/// Where a convolution's options are among the fields of its table. Sizes come
/// in pairs, the width first.
struct ConvFields {
  unsigned Then;
  unsigned Dilations;
  std::optional<unsigned> BiasType;
};
constexpr unsigned PaddingField = 0;
constexpr unsigned StridesField = 1;

} // namespace

static Shape heightAndWidth(const Call &C, unsigned Field,
                            int32_t Default = 0) {
  return {C.option(Field + 1, Default), C.option(Field, Default)};
}

static std::string paddingOf(const Call &C) {
  return C.Options.flag(PaddingField) ? "VALID" : "SAME_UPPER";
}

/// From a sum's scale to the result's, for each filter or for all.
static std::vector<Factor> factorsOf(const Call &C, size_t Data = 0) {
  std::vector<Factor> Factors;
  for (float Scale : C.operand(1).Scales)
    Factors.push_back(
        Factor::of(C.operand(Data).scale() * Scale / C.result().scale()));
  return Factors;
}

/// Products of i16 are summed in i64, unless the bias has or would have 32
/// bits.
static DType sumsOf(const Call &C, const Value &X, const Value &Bias,
                    std::optional<unsigned> BiasTypeField) {
  constexpr int8_t Int32Code = 2;
  bool IsNarrow = BiasTypeField &&
                  (Bias ? Bias->element() == DType::I32
                        : C.Options.get<int8_t>(*BiasTypeField) == Int32Code);
  return bitsOf(X->element()) <= 8 || IsNarrow ? DType::I32 : DType::I64;
}

static Expected<graph::Attributes> quantizationOf(Call &C, Activation Then,
                                                  DType Sums) {
  if (!llvm::all_equal(C.operand(1).ZeroPoints))
    return C.fail("the weights' zero points must all be the same");
  sym::Interval Range = C.range(Then);
  return graph::Attributes{{"input_zero", C.operand(0).zero()},
                           {"weight_zero", C.operand(1).zero()},
                           {"output_zero", C.result().zero()},
                           {"least", Range.Low},
                           {"most", Range.High},
                           {"sums", nameOf(Sums).str()},
                           {"to", nameOf(C.resultType()).str()}};
}

static Error convolve(Call &C, ConvFields Fields, bool IsDepthwise) {
  TC_TRY(Activation Then, C.activation(Fields.Then));
  TC_CHECK(C.requireExactRank(C.input(0), 4, "input"));
  TC_CHECK(C.requireExactRank(C.input(1), 4, "weights"));
  Expr Groups =
      sym::floorDiv(C.input(0)->shape()[3],
                    IsDepthwise ? 1 : sym::max(C.input(1)->shape()[3], 1));
  graph::Attributes Attrs{
      {"auto_pad", paddingOf(C)},
      {"strides", heightAndWidth(C, StridesField)},
      {"dilations", heightAndWidth(C, Fields.Dilations, 1)},
      {"group", std::max<int64_t>(Groups.constant().value_or(1), 1)}};
  if (C.isQuantized(2)) {
    Value X = C.input(0);
    TC_TRY(Value Bias, C.flattened(C.input(2)));
    TC_TRY(graph::Attributes More,
           quantizationOf(C, Then, sumsOf(C, X, Bias, Fields.BiasType)));
    Attrs.merge(More);
    if (IsDepthwise)
      Attrs["filters_last"] = 1;
    auto [Multipliers, Shifts] = fixed::constantsOf(factorsOf(C));
    return C.yield(
        C.op("tflite.Conv", {X, C.input(1), Multipliers, Shifts, Bias}, Attrs));
  }
  TC_TRY(Value X, C.real(0));
  TC_TRY(Value Weights, C.real(1));
  TC_TRY(Value Bias, C.flattened(C.real(2)));
  TC_TRY(X, C.transpose(X, {0, 3, 1, 2}));
  TC_TRY(Weights, C.transpose(Weights, IsDepthwise ? Shape{3, 0, 1, 2}
                                                   : Shape{0, 3, 1, 2}));
  TC_TRY(Value Y, C.op("Conv", {X, Weights, Bias}, Attrs));
  return C.yieldReal(C.transpose(Y, {0, 2, 3, 1}), Then);
}

namespace {
/// The options of a convolution in three dimensions, transposed or not.
struct VolumeOptions {
  static Expected<VolumeOptions> read(Call &C) {
    enum : uint8_t { StrideD = 1, StrideW, Then = 4, DilationD, DilationW };
    auto Triple = [&](unsigned Depth, unsigned Width, int32_t Default) {
      return ops::spliced(heightAndWidth(C, Width, Default), 0, 0,
                          Expr(C.option(Depth, Default)));
    };
    TC_TRY(Activation Kind, C.activation(Then));
    return VolumeOptions{Triple(StrideD, StrideW, 0),
                         Triple(DilationD, DilationW, 1), Kind};
  }

  Shape Strides;
  Shape Dilations;
  Activation Then;
};

/// A transposed convolution, whose inputs are its shape, weights, data and
/// bias.
struct Upsampling {
  enum : uint8_t { ShapeInput, Weights, Data, Bias };

  /// Reads Dims, and works out Before. The weights' spatial axes start at
  /// \p FirstTap.
  Error measure(Call &C, size_t FirstTap) {
    size_t Rank = Strides.size() + 2;
    TC_TRY(Dims, C.sizes(C.input(ShapeInput), "result's shape", Rank));
    TC_CHECK(C.requireExactRank(C.input(Data), Rank, "input"));
    TC_CHECK(C.requireExactRank(C.input(Weights), Rank, "weights"));
    if (Dims.size() != Rank ||
        llvm::any_of(Strides, [](const Expr &S) { return S.offset() < 1; }))
      return C.fail(
          text("it needs a shape of {0} sizes, and positive strides", Rank));
    // This is the padding of the convolution that leads back to the input.
    for (auto [Axis, Stride, Dilation] : llvm::enumerate(Strides, Dilations)) {
      const Expr &Size = Dims[Axis + 1];
      const Expr &Taps = C.input(Weights)->shape()[FirstTap + Axis];
      Expr Covered =
          (sym::ceilDiv(Size, Stride) - 1) * Stride + (Taps - 1) * Dilation + 1;
      Before.push_back(C.Options.flag(PaddingField)
                           ? 0
                           : sym::floorDiv(sym::max(Covered - Size, 0), 2));
    }
    return Error::success();
  }

  Shape Strides;
  Shape Dilations;
  Activation Then;
  Shape Dims{};
  Shape Before{}; ///< What is cut from the start of each spatial axis.
};
} // namespace

static Error convolveVolume(Call &C) {
  TC_TRY(auto Own, VolumeOptions::read(C));
  TC_TRY(Value X, C.transpose(C.input(0), {0, 4, 1, 2, 3}));
  TC_TRY(Value Weights, C.transpose(C.input(1), {4, 3, 0, 1, 2}));
  TC_TRY(Value Y, C.op("Conv", {X, Weights, C.input(2)},
                       {{"auto_pad", paddingOf(C)},
                        {"strides", Own.Strides},
                        {"dilations", Own.Dilations}}));
  return C.yieldReal(C.transpose(Y, {0, 2, 3, 4, 1}), Own.Then);
}

/// \p WeightsOrder puts the weights' axes as ConvTranspose takes them.
static Error upsampleReals(Call &C, const Upsampling &U,
                           const Shape &WeightsOrder) {
  int64_t Rank = std::ssize(U.Dims);
  Shape ChannelsFirst{0, Rank - 1};
  Shape ChannelsLast{0};
  for (int64_t Axis = 1; Axis < Rank - 1; ++Axis) {
    ChannelsFirst.emplace_back(Axis);
    ChannelsLast.emplace_back(Axis + 1);
  }
  ChannelsLast.emplace_back(1);
  TC_TRY(Value X, C.real(U.Data));
  TC_TRY(Value Weights, C.real(U.Weights));
  TC_TRY(X, C.transpose(X, ChannelsFirst));
  TC_TRY(Weights, C.transpose(Weights, WeightsOrder));
  TC_TRY(Value Y, C.op("ConvTranspose", {X, Weights},
                       {{"strides", U.Strides}, {"dilations", U.Dilations}}));
  TC_TRY(Y, C.transpose(Y, ChannelsLast));
  Shape Pads(2 * Rank);
  for (int64_t Axis = 1; Axis < Rank - 1; ++Axis) {
    Pads[Axis] = -U.Before[Axis - 1];
    Pads[Axis + Rank] = U.Dims[Axis] + U.Before[Axis - 1] - Y->shape()[Axis];
  }
  TC_TRY(Y, C.op("Pad", {Y, C.list(Pads)}));
  return C.yieldReal(C.input(U.Bias) ? C.op("Add", {Y, C.input(U.Bias)}) : Y,
                     U.Then);
}

static Error upsampleIntegers(Call &C, const Upsampling &U) {
  Value X = C.input(U.Data);
  Value Weights = C.input(U.Weights);
  TC_TRY(Value Bias, C.flattened(C.input(U.Bias)));
  const Shape &Kernel = Weights->shape();
  DType Sums = sumsOf(C, X, Bias, std::nullopt);
  auto [Multipliers, Shifts] = fixed::constantsOf(factorsOf(C, U.Data));
  TC_CHECK(C.requireShape(Bias, {Kernel[0]}, "bias"));
  TC_CHECK(C.requireBroadcastsTo(Multipliers, {Kernel[0]}, "scales"));
  TC_TRY(Expr Channels, C.unify(X->shape()[3], Kernel[3],
                                "the input's channels are not the weights'"));
  Shape Taps{sym::ceilDiv(Kernel[1], U.Strides[0]),
             sym::ceilDiv(Kernel[2], U.Strides[1]), Channels};
  Shape Dims{X->shape()[0], U.Dims[1], U.Dims[2], Kernel[0]};
  return C.yield(C.resultType(), Dims, [&](Indices I) {
    Scalar Sum = Call::sum(Taps, [&](Indices K) {
      Shape From{I[0], 0, 0, K[2]};
      Shape Tap{I[3], 0, 0, K[2]};
      Scalar Exists;
      for (size_t Axis : {1, 2}) {
        const Expr &Stride = U.Strides[Axis - 1];
        Expr Uncut = I[Axis] + U.Before[Axis - 1];
        From[Axis] = sym::floorDiv(Uncut, Stride) - K[Axis - 1];
        Tap[Axis] = sym::mod(Uncut, Stride) + K[Axis - 1] * Stride;
        Exists = both(Exists, both(inRange(From[Axis], X->shape()[Axis]),
                                   inRange(Tap[Axis], Kernel[Axis])));
      }
      Scalar Term = C.centered(U.Data, C.read(X, From, Exists)) *
                    C.centered(U.Weights, C.read(Weights, Tap, Exists));
      return cast(Sums, select(Exists, Term, word(0)));
    });
    Sum = Bias ? Sum + cast(Sums, C.read(Bias, I[3])) : Sum;
    return C.stored(fixed::rescale(Sum, C.readBroadcast(Multipliers, I),
                                   C.readBroadcast(Shifts, I)),
                    U.Then);
  });
}

static Error convolveTransposed(Call &C) {
  constexpr unsigned ThenField = 3;
  TC_TRY(Activation Then, C.activation(ThenField));
  Upsampling U{heightAndWidth(C, StridesField), {1, 1}, Then};
  TC_CHECK(U.measure(C, /*FirstTap=*/1));
  return C.result().isQuantized() && C.operand(U.Weights).isQuantized()
             ? upsampleIntegers(C, U)
             : upsampleReals(C, U, {3, 0, 1, 2});
}

static Error convolveVolumeTransposed(Call &C) {
  TC_TRY(auto Own, VolumeOptions::read(C));
  Upsampling U{Own.Strides, Own.Dilations, Own.Then};
  TC_CHECK(U.measure(C, /*FirstTap=*/0));
  return upsampleReals(C, U, {4, 3, 0, 1, 2});
}

static Error fullyConnected(Call &C) {
  enum : uint8_t { Then, IsShuffled, KeepsAxes, BiasType = 4 };
  TC_TRY(Activation Kind, C.activation(Then));
  if (C.Options.flag(IsShuffled))
    return C.fail("shuffled weights are not supported");
  Value X = C.input(0);
  TC_CHECK(C.requireRank(X, 1, "input"));
  TC_CHECK(C.requireExactRank(C.input(1), 2, "weights"));
  const Expr &Units = C.input(1)->shape()[0];
  const Expr &Depth = C.input(1)->shape()[1];
  TC_TRY(Expr Count, C.divide(X->Type.count(), Depth, "size of the input"));
  Shape Dims = C.Options.flag(KeepsAxes)
                   ? ops::replaced(X->shape(), X->rank() - 1, Units)
                   : Shape{Count, Units};
  if (C.isQuantized(2)) {
    TC_TRY(Value Bias, C.flattened(C.input(2)));
    TC_TRY(auto Attrs, quantizationOf(C, Kind, sumsOf(C, X, Bias, BiasType)));
    // Only TFLite's full interpreter has this layer on u8, and it rounds once.
    if (X->element() == DType::U8)
      Attrs["rounding"] = "once";
    TC_TRY(X, C.reshape(X, {Count, Depth}));
    TC_TRY(Value Y, C.denseLayer(X, C.input(1), Bias, factorsOf(C), Attrs));
    return C.yield(C.reshape(Y, Dims));
  }
  TC_TRY(X, C.real(0));
  TC_TRY(Value Weights, C.real(1));
  TC_TRY(Value Bias, C.flattened(C.real(2)));
  TC_TRY(X, C.reshape(X, {Count, Depth}));
  TC_TRY(Value Y, C.op("Gemm", {X, Weights, Bias}, {{"transB", 1}}));
  return C.yieldReal(C.reshape(Y, Dims), Kind);
}

static Error multiplyBatches(Call &C) {
  bool IsQuantized = C.isQuantized(2) && C.operand(0).Scales.size() == 1 &&
                     C.operand(1).Scales.size() == 1;
  DType Sums = sumsOf(C, C.input(0), nullptr, std::nullopt);
  std::vector<Value> Factors;
  for (unsigned I : {0, 1}) {
    TC_CHECK(C.requireRank(C.input(I), 2, "inputs"));
    TC_TRY(Value X, IsQuantized ? C.map(Sums, C.input(I),
                                        [&](ArrayRef<Scalar> Own) {
                                          return C.centered(I, Own[0]);
                                        })
                                : C.real(I));
    if (C.Options.flag(I)) {
      auto Axes = llvm::seq(std::ssize(X->shape()));
      Shape Order(Axes.begin(), Axes.end());
      std::swap(Order.back(), Order[Order.size() - 2]);
      TC_TRY(X, C.transpose(X, Order));
    }
    Factors.push_back(X);
  }
  TC_TRY(Value Y, C.op("MatMul", Factors));
  if (!IsQuantized)
    return C.yieldReal(Y);
  Factor By = factorsOf(C)[0];
  return C.yield(C.map(C.resultType(), Y, [&](ArrayRef<Scalar> Sum) {
    return C.stored(fixed::rescale(Sum[0], By));
  }));
}

ArrayRef<Builtin> layerBuiltins() {
  static constexpr Builtin Table[] = {
      {126, "BATCH_MATMUL", 2, multiplyBatches},
      {3, "CONV_2D", 2,
       [](Call &C) {
         return convolve(C, {.Then = 3, .Dilations = 4, .BiasType = 6}, false);
       }},
      {132, "CONV_3D", 2, convolveVolume},
      {141, "CONV_3D_TRANSPOSE", 3, convolveVolumeTransposed},
      {4, "DEPTHWISE_CONV_2D", 2,
       [](Call &C) { return convolve(C, {.Then = 4, .Dilations = 5}, true); }},
      {9, "FULLY_CONNECTED", 2, fullyConnected},
      {67, "TRANSPOSE_CONV", 3, convolveTransposed},
  };
  return Table;
}

} // namespace tensorc::tflite
