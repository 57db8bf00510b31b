#include "Frontend/Tflite/Call.h"

#include <cmath>

namespace tensorc::tflite {

bool Call::isQuantized(size_t Count) const {
  return result().isQuantized() &&
         llvm::all_of(llvm::seq(Count),
                      [&](size_t I) { return operand(I).isQuantized(); });
}

Expected<Activation> Call::activation(unsigned Field) {
  auto Kind = static_cast<Activation>(Options.get<uint8_t>(Field));
  if (Kind > Activation::Tanh)
    return fail(text("the fused activation {0} is not supported",
                     static_cast<int>(Kind)));
  return Kind;
}

Expected<Value> Call::reshape(const Value &X, const Shape &Dims) {
  if (X->shape() == Dims)
    return X;
  // Constant weights stay constants, which a microcontroller's kernels need.
  if (X->Data && X->Type.Order.empty() &&
      sym::product(Dims) == X->Type.count() &&
      llvm::all_of(Dims, [](const Expr &Dim) { return Dim.isConstant(); }))
    return graph::makeConstant({X->element(), Dims}, X->Data, X->Name);
  return op("Reshape", {X, list(Dims)}, {{"allowzero", 1}});
}

Expected<Value> Call::transpose(const Value &X, const Shape &Order) {
  if (X->rank() != Order.size())
    return fail(text("an input must have rank {0}, but is {1}", Order.size(),
                     X->Type.str()));
  return op("Transpose", {X}, {{"perm", Order}});
}

Expected<Value> Call::map(DType Type, ArrayRef<Value> Operands,
                          function_ref<Scalar(ArrayRef<Scalar>)> Element) {
  std::vector<Shape> Shapes;
  for (const Value &V : Operands)
    Shapes.push_back(V->shape());
  TC_TRY(Shape Dims, broadcast(Shapes));
  return compute(Type, Dims, [&](Indices I) {
    SmallVector<Scalar> Elements;
    for (const Value &V : Operands)
      Elements.push_back(readBroadcast(V, I));
    return Element(Elements);
  });
}

Expected<std::vector<int64_t>> Call::known(size_t I, StringRef Role) {
  TC_TRY(Value Flat, flattened(input(I)));
  TC_TRY(auto Elements, elements(Flat, Role));
  std::vector<int64_t> Numbers;
  for (const Scalar &Element : Elements) {
    if (!Element.is(Op::Const) || !llvm::isInt<32>(Element->Value.Int))
      return fail("the " + Role +
                  " must be known when compiling, and fit in i32");
    Numbers.push_back(Element->Value.Int);
  }
  return Numbers;
}

Expected<size_t> Call::knownAxis(size_t I, size_t Rank) {
  TC_TRY(auto Axes, known(I, "axis"));
  if (Axes.size() != 1)
    return fail("the axis must be one number");
  return axis(Axes[0], Rank);
}

/// The scales and the zero points of \p T, to broadcast to its \p Rank axes.
static std::array<Value, 2> parametersOf(const Tensor &T, size_t Rank) {
  std::vector<Number> Scales{{.Real = T.scale()}};
  std::vector<Number> Zeros{{.Int = T.zero()}};
  Shape Dims;
  if (T.Scales.size() > 1 && Rank == T.Dims.size()) {
    Dims.assign(Rank - T.QuantizedAxis, 1);
    Dims[0] = std::ssize(T.Scales);
    for (size_t I = 1; I < T.Scales.size(); ++I) {
      Scales.push_back({.Real = T.Scales[I]});
      Zeros.push_back({.Int = T.ZeroPoints[I]});
    }
  }
  return {graph::makeConstant(DType::F32, Dims, Scales),
          llvm::all_equal(T.ZeroPoints)
              ? graph::makeConstant(DType::I32, {}, Zeros[0])
              : graph::makeConstant(DType::I32, Dims, Zeros)};
}

Expected<Value> Call::dequantize(const Value &V, const Tensor &As) {
  if (!isInteger(V->element()))
    return op("Cast", {V}, {{"to", "f32"}});
  auto [Scales, Zeros] = parametersOf(As, V->rank());
  return map(DType::F32, {V, Zeros, Scales}, [](ArrayRef<Scalar> X) {
    return cast(DType::F32, cast(DType::I32, X[0]) - X[1]) * X[2];
  });
}

Expected<Value> Call::quantize(const Value &V, const Tensor &As) {
  TC_TRY(DType Type, As.element());
  if (!isInteger(Type))
    return fail("it cannot quantise to " + nameOf(Type));
  auto [Scales, Zeros] = parametersOf(As, V->rank());
  return map(Type, {V, Zeros, Scales}, [&](ArrayRef<Scalar> X) {
    // The cast truncates. Just under a half, added first, makes it round ties
    // away from zero, and no others.
    Scalar Steps = clamp(cast(DType::F32, X[0]) / X[2], -0x1p30, 0x1p30);
    Scalar Half = constant(DType::F32, std::nextafter(0.5F, 0.0F));
    return fixed::clampTo(
        cast(DType::I32, Steps + select(less(Steps, 0), -Half, Half)) + X[1],
        fixed::limitsOf(Type));
  });
}

Expected<Value> Call::real(size_t I) {
  if (!input(I) || operand(I).Scales.empty() ||
      !isInteger(input(I)->element()) ||
      (!operand(I).isQuantized() && !input(I)->Data))
    return input(I);
  // Of the wider integers only a bias is quantised, in a layer that is.
  if (!operand(I).isQuantized() && !operand(0).isQuantized())
    return input(I);
  Value Stored = input(I);
  // The first dynamic-range files declare their signed weights as u8.
  if (Stored->element() == DType::U8 && Stored->Data &&
      result().holdsFloats() && operand(I).zero() == 0) {
    TC_TRY(Stored, map(DType::I8, Stored, [](ArrayRef<Scalar> X) {
             return cast(DType::I8, X[0]);
           }));
  }
  return dequantize(Stored, operand(I));
}

Expected<Value> Call::flattened(Expected<Value> V) {
  TC_TRY(Value Given, std::move(V));
  return Given ? reshape(Given, {Given->Type.count()}) : Given;
}

Scalar activate(const Scalar &X, Activation Kind) {
  switch (Kind) {
  case Activation::Relu:
    return maximum(X, 0);
  case Activation::ReluWithinOne:
    return clamp(X, -1, 1);
  case Activation::Relu6:
    return clamp(X, 0, 6);
  case Activation::Tanh:
    return isFloat(X->Type) ? apply(Op::Tanh, X) : X;
  case Activation::None:
    return X;
  }
  llvm_unreachable("every activation has a case");
}

Error Call::yield(Expected<Value> V) {
  TC_CHECK(V.takeError());
  return Definition::yield(*V);
}

Error Call::yieldReal(Expected<Value> V, Activation Then) {
  TC_TRY(Value Result, std::move(V));
  // TFLite's kernels only clamp, so they pass over a fused tanh.
  if (Then != Activation::None && Then != Activation::Tanh) {
    TC_CHECK(requireAlike(Result, ops::Numbers));
    TC_TRY(Result, map(Result->element(), Result, [&](ArrayRef<Scalar> X) {
             return activate(X[0], Then);
           }));
  }
  if (result().isQuantized() && isFloat(Result->element()))
    return yield(quantize(Result, result()));
  return Definition::yield(Result);
}

sym::Interval Call::range(Activation Then) const {
  sym::Interval Whole = fixed::limitsOf(resultType());
  auto Stored = [&](float Real) {
    double Steps =
        Real == 0 ? 0 : std::round(Real / static_cast<float>(result().scale()));
    return static_cast<int64_t>(std::clamp<double>(
        Steps + static_cast<double>(result().zero()),
        static_cast<double>(Whole.Low), static_cast<double>(Whole.High)));
  };
  if (Then == Activation::Relu)
    return {Stored(0), Whole.High};
  if (Then == Activation::Relu6)
    return {Stored(0), Stored(6)};
  return Then == Activation::ReluWithinOne
             ? sym::Interval{Stored(-1), Stored(1)}
             : Whole;
}

Expected<Value> Call::denseLayer(const Value &Rows, const Value &Weights,
                                 const Value &Bias, ArrayRef<Factor> Factors,
                                 graph::Attributes Attrs) {
  TC_CHECK(requireExactRank(Rows, 2, "input"));
  TC_CHECK(requireExactRank(Weights, 2, "weights"));
  const Expr &Count = Rows->shape()[0];
  const Expr &Units = Weights->shape()[0];
  TC_TRY(Value Pixels, reshape(Rows, {1, 1, Count, Rows->shape()[1]}));
  TC_TRY(Value Filters, reshape(Weights, {Units, 1, 1, Weights->shape()[1]}));
  auto [Multipliers, Shifts] = fixed::constantsOf(Factors);
  TC_TRY(Value Result,
         op("tflite.Conv", {Pixels, Filters, Multipliers, Shifts, Bias},
            std::move(Attrs)));
  return reshape(Result, {Count, Units});
}

} // namespace tensorc::tflite
