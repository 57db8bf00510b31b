// ONNX's protocol buffers, read in place: strings and weights stay in the
// mapped file.
#pragma once

#include "Graph/Graph.h"

namespace tensorc::onnx {

struct Graph;

/// A TensorProto that has not been decoded.
struct Tensor {
  StringRef Name;
  StringRef Encoded;
};

struct Attribute {
  StringRef Name;
  /// Nothing for a tensor, a graph, or a kind that no operator here takes.
  std::optional<graph::Attribute> Plain;
  std::optional<Tensor> Data;
  std::shared_ptr<Graph> Body;
};

struct Node {
  StringRef Name;
  StringRef Operator;
  StringRef Domain;
  std::vector<StringRef> Inputs;
  std::vector<StringRef> Outputs;
  std::vector<Attribute> Attributes;

  /// The node's name, or failing that its first output's.
  [[nodiscard]] StringRef label() const {
    return Name.empty() && !Outputs.empty() ? Outputs[0] : Name;
  }
  [[nodiscard]] const Attribute *find(StringRef Key) const;
};

struct Dimension {
  int64_t Size = -1;
  StringRef Name;
};

struct ValueInfo {
  StringRef Name;
  bool IsTensor = false;
  int ElementType = 0;
  std::optional<std::vector<Dimension>> Dims;
};

struct Graph {
  std::vector<Node> Nodes;
  std::vector<Tensor> Initializers;
  std::vector<ValueInfo> Inputs;
  std::vector<ValueInfo> Outputs;
};

struct Model {
  std::string Path;
  Bytes File;
  int64_t Opset = 0; ///< Of the default domain.
  Graph Main;
};

Expected<Model> readModel(Bytes File, StringRef Path);

/// Decodes tensors, mapping each file of external data once.
class TensorReader {
public:
  /// \p File holds the encoded tensors, and was read from \p Path.
  TensorReader(Bytes File, std::string Path)
      : File(std::move(File)), Path(std::move(Path)) {}
  Expected<graph::Value> read(StringRef Encoded);

private:
  Expected<Bytes> readExternal(const llvm::StringMap<StringRef> &Entries,
                               size_t Size);
  Bytes File;
  std::string Path;
  llvm::StringMap<Bytes> External;
};

/// Encodes a TensorProto.
std::string writeTensor(StringRef Name, const TensorType &Type, StringRef Data);

/// The element type with ONNX's number \p Code.
Expected<DType> elementType(int64_t Code);

} // namespace tensorc::onnx
