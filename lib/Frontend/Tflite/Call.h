// How a builtin operator of TFLite is stated in tensorc's terms.
//
// Each has a function that works as an operator's definition does. It computes
// quantised tensors as TFLite Micro's kernel does. Where there is no such
// kernel it goes through floats, with real() and yieldReal().
#pragma once

#include "Frontend/Tflite/Model.h"
#include "Ops/FixedPoint.h"

namespace tensorc::tflite {

namespace fixed = ops::fixed;
using fixed::Factor;
using fixed::word;
using graph::Indices;
using sym::Expr;

/// The function that many operators apply to their result.
enum class Activation : uint8_t { None, Relu, ReluWithinOne, Relu6, Tanh };

/// A builder for one node.
class Call : public ops::Definition {
public:
  Call(graph::Node &Holder, const Subgraph &In, const Node &Source)
      : Definition(Holder, Source.Outputs.size()), Options(Source.Options),
        In(In), Source(Source) {}

  /// What the file says of an input that is present, or of an output.
  [[nodiscard]] const Tensor &operand(size_t I) const {
    return In.Tensors[Source.Inputs[I]];
  }
  [[nodiscard]] const Tensor &result(size_t I = 0) const {
    return In.Tensors[Source.Outputs[I]];
  }
  [[nodiscard]] DType resultType(size_t I = 0) const {
    return llvm::cantFail(result(I).element());
  }
  /// Whether the result and the first \p Count inputs are all quantised.
  [[nodiscard]] bool isQuantized(size_t Count = 1) const;
  [[nodiscard]] int64_t option(unsigned Field, int32_t Default = 0) const {
    return Options.get<int32_t>(Field, Default);
  }
  Expected<Activation> activation(unsigned Field);

  Expected<Value> op(StringRef Name, std::vector<Value> Operands,
                     graph::Attributes Attrs = {}) {
    return ops::call(*this, Name, std::move(Operands), std::move(Attrs));
  }
  Value list(const Shape &Values) { return ops::sizes(*this, Values); }
  Expected<Value> reshape(const Value &X, const Shape &Dims);
  /// The elements of \p V along one axis, or null if it is.
  Expected<Value> flattened(Expected<Value> V);
  Expected<Value> transpose(const Value &X, const Shape &Order);
  /// \p Element of the inputs, which are broadcast together.
  Expected<Value> map(DType Type, ArrayRef<Value> Operands,
                      function_ref<Scalar(ArrayRef<Scalar>)> Element);
  /// The elements of an input that must not depend on data.
  Expected<std::vector<int64_t>> known(size_t I, StringRef Role);
  Expected<size_t> knownAxis(size_t I, size_t Rank);

  /// The real numbers that \p V stands for, given what \p As says of it.
  Expected<Value> dequantize(const Value &V, const Tensor &As);
  Expected<Value> quantize(const Value &V, const Tensor &As);
  /// An input, dequantised if it is quantised. Null if it is left out.
  Expected<Value> real(size_t I);
  /// Yields \p V after \p Then, quantised if the result is.
  Error yieldReal(Expected<Value> V, Activation Then = Activation::None);
  using Definition::yield;
  Error yield(Expected<Value> V);

  /// \p Element of input \p I, less its zero point, as an i32.
  [[nodiscard]] Scalar centered(size_t I, const Scalar &Element) const {
    return cast(DType::I32, Element) - word(operand(I).zero());
  }
  /// The stored values that the result can have after \p Then.
  [[nodiscard]] sym::Interval range(Activation Then = Activation::None) const;
  /// \p Steps from the result's zero point, within range().
  [[nodiscard]] Scalar stored(const Scalar &Steps,
                              Activation Then = Activation::None) const {
    return fixed::clampTo(Steps + word(result().zero()), range(Then));
  }

  /// A dense layer on \p Rows, a matrix, as tflite.Conv with these operands.
  Expected<Value> denseLayer(const Value &Rows, const Value &Weights,
                             const Value &Bias, ArrayRef<Factor> Factors,
                             graph::Attributes Attrs);

  const Table Options;
  /// The new values of the inputs that are variables, by their position.
  std::map<size_t, Value> Stores;

private:
  const Subgraph &In;
  const Node &Source;
};

Scalar activate(const Scalar &X, Activation Kind);

struct Builtin {
  int32_t Code;
  StringRef Name;
  /// The first inputs, which may not be left out.
  unsigned RequiredInputs = 0;
  /// Null if the operator is not supported, or if the importer itself knows it.
  Error (*Define)(Call &) = nullptr;
};

ArrayRef<Builtin> activationBuiltins();
ArrayRef<Builtin> arithmeticBuiltins();
ArrayRef<Builtin> detectionBuiltins();
ArrayRef<Builtin> imageBuiltins();
ArrayRef<Builtin> layerBuiltins();
ArrayRef<Builtin> recurrentBuiltins();
ArrayRef<Builtin> reductionBuiltins();
ArrayRef<Builtin> shapeBuiltins();
ArrayRef<Builtin> slicingBuiltins();
ArrayRef<Builtin> softmaxBuiltins();

} // namespace tensorc::tflite
