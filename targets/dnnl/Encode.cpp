// Writes a region's steps as Runtime/Program.h lays them out.
#include "dnnl/Steps.h"

namespace tensorc::dnnl {
using graph::Tensor;

static void appendList(Shape &Program, const Shape &Items) {
  Program.emplace_back(std::ssize(Items));
  llvm::append_range(Program, Items);
}

graph::Attributes encode(const offload::Subgraph &Work) {
  DenseMap<const Tensor *, int64_t> Numbers;
  for (const graph::Value &V :
       llvm::concat<const graph::Value>(Work.Inputs, Work.Outputs))
    Numbers.try_emplace(V.get(), Numbers.size());
  std::vector<Step> Steps;
  DenseMap<const Tensor *, const Operand *> LastUses;
  for (const offload::Pattern &Claimed : Work.Patterns)
    Steps.push_back(stepOf(Claimed));
  for (const Step &S : Steps) {
    Numbers.try_emplace(S.Result.Tensor.get(), Numbers.size());
    for (const Operand &O : S.Inputs)
      LastUses[O.Tensor.get()] = &O;
  }

  Shape Program{int64_t{Numbers.size()}, std::ssize(Steps)};
  std::vector<double> Reals;
  for (const Step &S : Steps) {
    llvm::append_values(Program, S.Kind, std::ssize(S.Inputs) + 1);
    for (const Operand &O :
         llvm::concat<const Operand>(S.Inputs, ArrayRef(S.Result))) {
      const Tensor *Own = O.Tensor.get();
      int Flags = (Work.Constants->contains(Own) ? OperandConstant : 0) |
                  (O.IsTransposed ? OperandTransposed : 0) |
                  (LastUses.lookup(Own) == &O ? OperandLastUse : 0);
      llvm::append_values(Program, O.Role, Numbers[Own], Flags);
      appendList(Program, O.Dims);
    }
    appendList(Program, S.Integers);
    Program.emplace_back(std::ssize(S.Activations));
    Reals.push_back(S.Epsilon);
    for (const Activation &A : S.Activations) {
      Program.emplace_back(A.Kind);
      llvm::append_values(Reals, static_cast<float>(A.Alpha), A.Beta);
    }
  }
  return {{"program", Program}, {"reals", Reals}};
}

} // namespace tensorc::dnnl
