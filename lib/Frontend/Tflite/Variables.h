// A model's variables, which become its state.
//
// They are of two kinds: resources, which operators read and assign through
// handles, and the tensors that recurrent layers write in place.
#pragma once

#include "Frontend/Tflite/Builtins.h"
#include "Graph/Builder.h"

namespace tensorc::tflite {

class Variables {
public:
  /// Finds those of \p Setup, which runs once, and of \p Running.
  static Expected<Variables> find(ArrayRef<const Subgraph *> Setup,
                                  ArrayRef<const Subgraph *> Running);

  /// A handle is a constant that holds its variable's number.
  [[nodiscard]] Value handleOf(const Node &Naming) const;
  [[nodiscard]] Value handleOf(const Tensor &InPlace) const;
  Expected<Value> read(const Value &Handle, const Location &Loc) const;
  Error assign(const Value &Handle, const Value &New, graph::Builder &B);

  /// The values of those that calls can change, for control flow to carry.
  [[nodiscard]] std::vector<Value> changing() const;
  void setChanging(ArrayRef<Value> Values);

  /// Gives \p G an input for each that calls can change. State starts as zeros,
  /// so it holds the bits that differ from the value that each has now.
  Error addInputs(graph::Graph &G, NameSet &Names);
  /// Adds the outputs that go with those inputs, and makes each pair state.
  Error addOutputs(graph::Graph &G, NameSet &Names) const;

private:
  struct Variable {
    std::string Name;
    /// A tensor that is read from it or assigned to it, or null.
    const Tensor *Like = nullptr;
    bool Changes = false;
    Value Now{};
    Value First{}; ///< Null if it is all zeros.
    std::string InputName{};
  };

  size_t numberOf(const Node &Naming);
  void scan(const Subgraph &G, bool IsRunning);
  Expected<size_t> numberIn(const Value &Handle, const Location &Loc) const;

  std::vector<Variable> All;
  std::map<ResourceKey, size_t> Resources;
  DenseMap<const Tensor *, size_t> InPlace;
  /// Whether a call assigns through a handle that was passed to a subgraph.
  bool AssignsAny = false;
};

} // namespace tensorc::tflite
