// The named operators. Their names, inputs and attributes are those of ONNX's
// newest opset; the ONNX front end upgrades older forms.
#pragma once

#include "Graph/Builder.h"

namespace tensorc::ops {

class Definition;

/// The domain of ONNX Runtime's own operators.
constexpr StringRef Microsoft = "com.microsoft";

struct Operator {
  static constexpr unsigned Many = ~0U;
  StringRef Name;
  unsigned RequiredInputs;
  unsigned MaxInputs;
  /// States the results in primitives. Shapes, constant folding and code for
  /// every target all follow from it.
  Error (*Define)(Definition &);
  StringRef Domain{}; ///< Empty for ONNX's default domain.
  /// Whether its updates of a cache store only in places that its operands
  /// declare to be free, so that the old contents there need not survive.
  bool FillsFreePlaces = false;
};

struct Family {
  StringRef Title;
  ArrayRef<Operator> Members;
};
ArrayRef<Family> families();

/// Sorted by domain, and then by name.
ArrayRef<Operator> allOperators();
/// Null if there is no such operator.
const Operator *findOperator(StringRef Domain, StringRef Name);

/// The name that a node and graph text have for an operator: `Gelu` in the
/// default domain, and `com.microsoft.Gelu` in another. So a pass that looks
/// for the one never matches the other.
std::string qualifiedName(StringRef Domain, StringRef Name);
const Operator *findOperator(StringRef QualifiedName);

/// Adds the operator whose qualified name is \p Name to \p B's region, and
/// returns its results. If these are small and follow from constants and
/// shapes, it adds no computation.
Expected<std::vector<graph::Value>>
addOperator(graph::Builder &B, StringRef Name, std::vector<graph::Value> Inputs,
            graph::Attributes Attrs, size_t OutputCount);
/// The same, for an operator with one result.
Expected<graph::Value> call(graph::Builder &B, StringRef Name,
                            std::vector<graph::Value> Inputs,
                            graph::Attributes Attrs = {});
/// A vector of i64 that holds \p Values.
graph::Value sizes(graph::Builder &B, ArrayRef<sym::Expr> Values);

/// A windowed cache has a capacity that its caller chooses. If it is state of
/// \p G and nobody has, this makes it a cache that grows, which gives the same
/// results, is appended to in place and can be rewound.
Error growWindowedCaches(graph::Graph &G);

} // namespace tensorc::ops
