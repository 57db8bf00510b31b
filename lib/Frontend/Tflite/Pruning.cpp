#include "Frontend/Tflite/Pruning.h"

#include "Frontend/Tflite/Builtins.h"

#include "llvm/ADT/SetVector.h"

namespace tensorc::tflite {
namespace {

/// The tensors of \p G that \p Names name.
std::vector<int32_t> tensorsNamed(const Subgraph &G,
                                  ArrayRef<std::string> Names) {
  std::vector<int32_t> Numbers;
  for (const std::string &Name : Names)
    Numbers.push_back(static_cast<int32_t>(
        llvm::find_if(G.Tensors,
                      [&](const Tensor &T) { return T.Name == Name; }) -
        G.Tensors.begin()));
  return Numbers;
}

/// Whether \p N is the operator \p Wanted, or may call a subgraph that has one.
bool mayRun(const Model &M, const Node &N, Code Wanted) {
  SmallVector<int32_t, 2> Direct = calleesOf(N);
  llvm::SetVector<int32_t> Callees(Direct.begin(), Direct.end());
  for (size_t Next = 0; Next < Callees.size(); ++Next) {
    if (Callees[Next] < 0 || Callees[Next] >= std::ssize(M.Subgraphs))
      continue;
    for (const Node &Inner : M.Subgraphs[Callees[Next]].Nodes) {
      if (Inner.Code == Wanted)
        return true;
      Callees.insert_range(calleesOf(Inner));
    }
  }
  return N.Code == Wanted;
}

/// The nodes and the tensors that a subgraph's outputs depend on.
class Dependencies {
public:
  Dependencies(const Model &M, const Subgraph &G)
      : Tensors(G.Outputs.begin(), G.Outputs.end()) {
    for (const Node &N : G.Nodes)
      if (N.Code == VariableHandle && N.Outputs.size() == 1)
        Handles[N.Outputs[0]] = resourceKey(N);
    // A variable carries a value backward, from its assignment to the next
    // call's reading, so one pass is not enough.
    for (size_t Known = SIZE_MAX;
         std::exchange(Known, Read.size()) != Read.size();) {
      for (const Node &N : llvm::reverse(G.Nodes)) {
        if (Nodes.contains(&N) || !isNeeded(M, N))
          continue;
        Nodes.insert(&N);
        Tensors.insert(N.Inputs.begin(), N.Inputs.end());
        if (N.Code != CallOnce && mayRun(M, N, ReadVariable))
          Read.insert(variableOf(N));
      }
    }
  }

  std::set<int32_t> Tensors;
  std::set<const Node *> Nodes;

private:
  /// Nothing stands for any variable.
  using Variable = std::optional<ResourceKey>;

  [[nodiscard]] Variable variableOf(const Node &N) const {
    if (!calleesOf(N).empty() || N.Inputs.empty() ||
        !Handles.contains(N.Inputs[0]))
      return std::nullopt;
    return Handles.at(N.Inputs[0]);
  }

  [[nodiscard]] bool isNeeded(const Model &M, const Node &N) const {
    if (N.Code == CallOnce || llvm::any_of(N.Outputs, [&](int32_t Output) {
          return Tensors.contains(Output);
        }))
      return true;
    Variable Own = variableOf(N);
    return !Read.empty() &&
           (!Own || Read.contains(Own) || Read.contains(std::nullopt)) &&
           mayRun(M, N, AssignVariable);
  }

  std::map<int32_t, ResourceKey> Handles;
  std::set<Variable> Read;
};

} // namespace

Error cut(const Model &M, Subgraph &G, const Cut &Part) {
  TC_CHECK(Part.check(llvm::map_to_vector(
      G.Tensors, [](const Tensor &T) { return StringRef(T.Name); })));
  std::vector<int32_t> Given = tensorsNamed(G, Part.Inputs);
  if (!Part.Outputs.empty())
    G.Outputs = tensorsNamed(G, Part.Outputs);
  // A node that stays for another of its outputs must not replace an input.
  for (Node &N : G.Nodes) {
    for (int32_t &Output : N.Outputs) {
      if (llvm::is_contained(Given, Output)) {
        G.Tensors.push_back(G.Tensors[Output]);
        Output = static_cast<int32_t>(G.Tensors.size() - 1);
      }
    }
  }
  Dependencies Needed(M, G);
  std::vector<Node> Kept;
  for (const Node &N : G.Nodes)
    if (Needed.Nodes.contains(&N))
      Kept.push_back(N);
  G.Nodes = std::move(Kept);
  llvm::erase_if(G.Inputs, [&](int32_t Input) {
    return !Needed.Tensors.contains(Input) || llvm::is_contained(Given, Input);
  });
  for (auto [Number, Name] : llvm::zip(Given, Part.Inputs)) {
    if (!Needed.Tensors.contains(Number))
      return Cut::unusedInput(Name);
    G.Inputs.push_back(Number);
  }
  return Error::success();
}

} // namespace tensorc::tflite
