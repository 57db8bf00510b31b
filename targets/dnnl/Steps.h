// Operators as oneDNN's primitives.
#pragma once

#include "Offload/Library.h"
#include "dnnl/Runtime/Program.h"

namespace tensorc::dnnl {

struct Operand {
  OperandRole Role;
  graph::Value Tensor;
  Shape Dims; ///< As the primitive sees it.
  bool IsTransposed = false;
};

struct Activation {
  Algorithm Kind;
  double Alpha = 0;
  double Beta = 0;
};

/// One primitive, as Runtime/Program.h describes it.
struct Step {
  StepKind Kind = StepConvolution;
  std::vector<Operand> Inputs{};
  Operand Result{RoleDestination, {}, {}};
  Shape Integers{};
  double Epsilon = 0;
  std::vector<Activation> Activations{};
  std::string Refusal{}; ///< If it is not empty, nothing else is set.
};

Step startStep(const graph::Node &Root);
/// Makes \p Next, which reads the result of \p S, part of it, if it can.
bool fuse(Step &S, const graph::Node &Next);
Step stepOf(const offload::Pattern &Claimed);

graph::Attributes encode(const offload::Subgraph &Work);

} // namespace tensorc::dnnl
