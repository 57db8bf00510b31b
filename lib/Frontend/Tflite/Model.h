// A TFLite file as it is stored. Every index in it has been checked.
#pragma once

#include "Frontend/Tflite/Table.h"
#include "Graph/Graph.h"

namespace tensorc::tflite {

using graph::Value;

struct Tensor {
  std::string Name;
  int8_t TypeCode = 0;
  std::vector<int64_t> Dims{};
  /// Operators such as LSTM keep their state in it, from call to call.
  bool IsVariable = false;
  StringRef Data{};
  Table Sparsity{};

  /// A real number is (stored - zero point) * scale. There is one of each for
  /// the tensor, or for each place along QuantizedAxis.
  std::vector<float> Scales{};
  std::vector<int64_t> ZeroPoints{};
  int32_t QuantizedAxis = 0;
  bool HasOtherQuantization = false;

  /// A complex64 is held in a u64, and the handle of a variable is an i32.
  [[nodiscard]] Expected<DType> element() const;
  [[nodiscard]] Expected<TensorType> type() const;
  [[nodiscard]] bool isHandle() const;
  [[nodiscard]] bool isComplex() const;
  [[nodiscard]] bool holdsFloats() const;
  /// Whether it holds integers of up to 16 bits that stand for real numbers.
  [[nodiscard]] bool isQuantized() const;
  /// Factors are worked out from it in f64.
  [[nodiscard]] double scale() const { return Scales.empty() ? 1 : Scales[0]; }
  [[nodiscard]] int64_t zero() const {
    return Scales.empty() ? 0 : ZeroPoints[0];
  }
  [[nodiscard]] Error error(const Twine &Cause, const Twine &Note = "") const;
};

/// Stands for an input that is left out.
constexpr int32_t NoTensor = -1;

struct Node {
  int32_t Code = 0;
  std::string CustomName{};
  std::vector<int32_t> Inputs{};
  std::vector<int32_t> Outputs{};
  Table Options{};
  StringRef CustomOptions{};
};

struct Subgraph {
  std::vector<Tensor> Tensors;
  std::vector<int32_t> Inputs;
  std::vector<int32_t> Outputs;
  std::vector<Node> Nodes;
};

/// Names by their tensor. One that is returned twice has two.
using Aliases = std::multimap<int32_t, std::string>;

/// A way to call the model, with its own names for the inputs and outputs.
struct Signature {
  std::string Key;
  size_t Entry; ///< The number of a subgraph.
  Aliases InputNames;
  Aliases OutputNames;
};

struct Model {
  static Expected<Model> read(const Bytes &Contents);
  /// Fails if any field that has been read so far was damaged.
  [[nodiscard]] Error checkIntact() const;
  /// The elements of \p T, which has data. A sparse tensor becomes dense.
  [[nodiscard]] Expected<Value> constant(const Tensor &T) const;

  Bytes Contents;
  std::unique_ptr<FlatFile> File;
  std::vector<Subgraph> Subgraphs{};
  std::vector<Signature> Signatures{};
  /// What the sparse tensors that have been read so far take in dense form.
  mutable int64_t DenseBytes = 0;
};

} // namespace tensorc::tflite
