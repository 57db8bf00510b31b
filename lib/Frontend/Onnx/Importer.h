// Builds the graph IR from ONNX's graphs, node by node.
#pragma once

#include "Frontend/Onnx/Broadcasts.h"
#include "Frontend/Onnx/Forks.h"
#include "Frontend/Onnx/Proto.h"
#include "Frontend/Onnx/Quotients.h"

namespace tensorc::onnx {

class Scope;

/// A node that is being imported, with its inputs and the builder to add to.
struct NodeContext {
  /// Input \p I, or null if it is left out or is not a tensor.
  [[nodiscard]] graph::Value tensor(size_t I) const {
    return I < Inputs.size() ? Inputs[I].Tensor : nullptr;
  }
  /// The inputs from \p First on, which must all be tensors.
  Expected<std::vector<graph::Value>> tensors(size_t First = 0) const;
  Expected<int64_t>
  integer(StringRef Name, std::optional<int64_t> Default = std::nullopt) const;
  Expected<const Graph *> body(StringRef Name) const;
  Error fail(const Twine &Cause, const Twine &Note = "") const {
    return B.Loc.error(Cause, Note);
  }
  /// Gives the results of \p O, or leaves its fork for the scope to go on with.
  Expected<Items> give(Expected<Outcome> O);

  Scope &Enclosing;
  Node N; ///< With a function's attribute references resolved.
  graph::Builder B;
  Items Inputs{};
  /// The fork that the node ends in, if it could not join its paths.
  std::unique_ptr<Fork> Undecided{};
};

/// An operator that the importer handles itself, because it takes graphs,
/// sequences or a tensor as an attribute, which those in lib/Ops cannot.
struct SpecialOperator {
  StringRef Name;
  Expected<Items> (*Import)(NodeContext &);
};
ArrayRef<SpecialOperator> constantOperators();
ArrayRef<SpecialOperator> controlFlowOperators();
ArrayRef<SpecialOperator> sequenceOperators();

Expected<Items> importLoop(NodeContext &At);
Expected<Items> importScan(NodeContext &At);
/// These give nothing if the operator's own definition covers the node.
Expected<std::optional<Items>> importOpenSqueeze(NodeContext &At);
Expected<std::optional<Items>> importOpenReshape(NodeContext &At);

/// Whether tensorc has a definition of \p N's operator, in \p N's domain.
bool isBuiltIn(const Node &N);
/// The attributes and inputs that \p N uses, and that tensorc's definition of
/// its operator is known to lack.
std::vector<std::string> lackingIn(const Model &M, const Node &N);
/// What the user declares for \p N, which comes before any other meaning.
const CustomOperator *customOperatorOf(const Model &M, const Node &N);

/// Counts the nodes, those of a function at every call, and fails if there are
/// too many.
Expected<size_t> countNodes(const Model &M);

/// Adds the names that \p N reads, in its subgraphs too.
void collectReads(const Node &N, std::vector<StringRef> &Names);
/// The nodes of \p G, each after those that it needs. Files should be in that
/// order already, but runtimes do not insist.
std::vector<const Node *> inRunningOrder(const Graph &G);

/// What all the scopes of one model share.
struct ImportState {
  /// How many more nodes may be imported. Loops and forks import a node several
  /// times, so this is what bounds the work.
  size_t ImportsLeft;
  Quotients &Divisions;
  const Broadcasts &Stretches;
  /// The file is damaged or too large, so no other attempt can do better.
  bool IsFatal = false;
};

/// The names of one graph, which also sees those of the graphs around it.
class Scope {
public:
  Scope(const Model &M, graph::Builder Into, ImportState &Shared)
      : M(M), Into(std::move(Into)), Shared(Shared),
        Opset(M.Opsets.lookup("")) {}

  void bind(StringRef Name, Item Meaning) {
    Root.Bound[Name] = std::move(Meaning);
  }
  /// Imports \p G. It goes on after a node fails, to report the others too.
  Expected<Items> run(const Graph &G);
  /// Imports a graph of the node \p At, through \p B.
  Expected<Items> runInner(const NodeContext &At, const Graph &G,
                           const graph::Builder &B, const Items &Arguments);
  /// The same, where the node can hand a fork on.
  Expected<Outcome> runInnerForking(const NodeContext &At, const Graph &G,
                                    const graph::Builder &B,
                                    const Items &Arguments);

  [[nodiscard]] int64_t opset() const { return Opset; }
  [[nodiscard]] const ImportState &state() const { return Shared; }
  /// The rank that the file declares for \p Name. Such declarations are often
  /// stale, so they count only where nothing else tells.
  [[nodiscard]] std::optional<size_t> declaredRank(StringRef Name) const;
  /// Whether \p Condition holds, if that is known on the current path.
  [[nodiscard]] std::optional<bool> decide(const graph::Value &Condition) const;
  /// Whether only a few nodes, and no products, lie between \p Name and the
  /// model's outputs.
  bool isNearOutputs(StringRef Name);
  Expected<graph::Value> read(const Tensor &T) const;

private:
  Expected<std::optional<Item>> find(StringRef Name);
  [[nodiscard]] Node resolve(const Node &N) const;
  Expected<Outcome> call(const NodeContext &At, const Function &Callee);
  Expected<Outcome> importNode(const Node &N, graph::Builder B);
  [[nodiscard]] Location locate(const Node &N) const;
  /// Returns \p E, and notes that no further attempt can succeed.
  Error fatal(Error E) const;

  Expected<Outcome> runForking(const Graph &G);
  Error step(const Node &N, Path &P, graph::Builder B);
  Error stepBoth(const Node &N, Path &P, const graph::Builder &B);
  Error bindResults(const Node &N, Path &P);
  Error joinForks(size_t Position);
  Error findResults(Path &P);

  const Model &M;
  graph::Builder Into;
  ImportState &Shared;
  int64_t Opset;
  const Graph *Own = nullptr;
  Scope *Outer = nullptr;
  const Scope *Caller = nullptr; ///< The outer scope, or a function's caller.
  /// Inside a function: the call's attributes, and what its nodes' names start
  /// with.
  ArrayRef<Attribute> Passed;
  std::string Prefix;
  unsigned Depth = 0;
  llvm::StringMap<Tensor> Unread; ///< The initializers, still encoded.
  std::vector<const Node *> Order;

  /// What holds in every case. Its code goes through Into.
  Path Root;
  /// From the root to the path that a node is being imported on.
  std::vector<const Path *> Within{&Root};
  /// These two are filled in when they are first needed: the position of each
  /// name's last reader, and how much work follows it.
  llvm::StringMap<size_t> LastUses;
  llvm::StringMap<size_t> WorkAfter;
};

/// The ranks that \p G declares for its outputs.
std::vector<std::optional<size_t>> declaredRanks(const Graph &G);

} // namespace tensorc::onnx
