// The ways into the graph IR.
#pragma once

#include "Graph/Graph.h"

namespace tensorc {

/// What `--input-shapes` and `--dim` ask for.
class ShapeOverrides {
public:
  /// Reads `x:[1,3,N] y:[1]`. A name, `?` or -1 leaves a dimension dynamic.
  Error addShapes(StringRef Text);
  /// Reads `batch=1`.
  Error addDimension(StringRef Text);

  [[nodiscard]] bool empty() const { return Shapes.empty() && Sizes.empty(); }
  [[nodiscard]] bool givesShapeOf(StringRef Input) const {
    return Shapes.contains(Input.str());
  }

  /// Changes the types of \p Inputs. \p Unranked are those whose model gives no
  /// shape. Returns what became of the dimensions that the model names.
  Expected<llvm::StringMap<sym::Expr>>
  apply(ArrayRef<graph::Value> Inputs,
        ArrayRef<graph::Value> Unranked = {}) const;

  /// Adds notes to \p E that say which shapes the user chose.
  [[nodiscard]] Error explain(Error E) const;

private:
  std::map<std::string, std::vector<std::string>> Shapes;
  std::map<std::string, int64_t> Sizes;
};

Expected<graph::Graph> parseGraph(SourceFile &File,
                                  const ShapeOverrides &Overrides);

namespace onnx {
struct Model;
} // namespace onnx

Expected<graph::Graph> importOnnx(const onnx::Model &M,
                                  const ShapeOverrides &Overrides);
/// The model's inputs alone, as a graph with no nodes.
Expected<graph::Graph> importOnnxInputs(const onnx::Model &M,
                                        const ShapeOverrides &Overrides);

struct OperatorUse {
  std::string Name; ///< With its domain, outside the default one.
  std::string FirstNode;

  unsigned Count = 0;
  bool Supported = false;
  int64_t Opset = 0;
};
/// Sorted by name.
std::vector<OperatorUse> listOperators(const onnx::Model &M);
/// Every ONNX operator that can be imported, by family, as a Markdown table.
void printOperatorTable(raw_ostream &OS);

} // namespace tensorc
