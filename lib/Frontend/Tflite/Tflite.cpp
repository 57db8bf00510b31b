// Chooses the part of a file to compile, and gives it its inputs and outputs.
#include "Frontend/Tflite/Tflite.h"

#include "Frontend/Tflite/Importer.h"
#include "Frontend/Tflite/Pruning.h"

#include "llvm/ADT/SetVector.h"

namespace tensorc::tflite {
namespace {

/// One function of a model, with the subgraphs that it can reach.
class EntryPoint {
public:
  EntryPoint(Model &M, const ImportOptions &Options, std::string Place)
      : M(M), Options(Options), Place(std::move(Place)) {}

  Error choose() {
    TC_CHECK(chooseSignature());
    Subgraph &Entry = M.Subgraphs[Names.Entry];
    if (!Options.Part.empty())
      TC_CHECK(cut(M, Entry, Options.Part));
    Running.insert(&Entry);
    TC_CHECK(reach(Running));
    Initializers = Setup.getArrayRef();
    TC_CHECK(reach(Setup));
    for (int32_t Number : Entry.Inputs) {
      TC_TRY(TensorType Type, portType(Number));
      G.Main.Params.push_back(graph::makeValue(
          Type, InputNames.claim(takeName(Names.InputNames, Number))));
      G.InputScales[G.Main.Params.back()->Name] = scaleOf(Number);
    }
    return Options.Shapes.apply(G.Main.Params).takeError();
  }

  [[nodiscard]] ModelSummary summary() const {
    std::vector<const Subgraph *> All(Running.begin(), Running.end());
    llvm::append_range(All, Setup);
    return {listOperators(All, Options.Kernels), G.inputs()};
  }

  Expected<graph::Graph> import() {
    TC_CHECK(refuseUnsupported(summary().Operators));
    TC_TRY(Variables State,
           Variables::find(Setup.getArrayRef(), Running.getArrayRef()));
    Importer Nodes(M, State, Options.Kernels, Place);
    Values Inputs = G.Main.Params;
    for (const Subgraph *Once : Initializers)
      TC_CHECK(Nodes.run(*Once, {}, G.Main).takeError());
    TC_CHECK(State.addInputs(G, InputNames));
    Expected<Values> Results = Nodes.run(*Running[0], Inputs, G.Main);
    TC_CHECK(Options.Shapes.explain(Results.takeError()));
    G.Main.Results = *Results;
    NameSet OutputNames;
    for (int32_t Number : Running[0]->Outputs) {
      TC_CHECK(portType(Number).takeError());
      G.OutputNames.push_back(
          OutputNames.claim(takeName(Names.OutputNames, Number)));
      G.OutputScales[G.OutputNames.back()] = scaleOf(Number);
    }
    if (G.OutputNames.empty())
      return error("the model has no output");
    TC_CHECK(State.addOutputs(G, OutputNames));
    TC_CHECK(verify(G));
    return std::move(G);
  }

private:
  using Subgraphs = llvm::SetVector<const Subgraph *>;

  /// With no key the first subgraph runs, and tensors keep their own names.
  Error chooseSignature() {
    const std::string &Key = Options.Part.Signature;
    std::vector<std::string> Keys;
    for (const Signature &Each : M.Signatures) {
      if (Each.Key == Key && !Key.empty()) {
        Names = Each;
        return Error::success();
      }
      Keys.push_back("'" + Each.Key + "'");
    }
    if (Key.empty())
      return Error::success();
    return error("the model has no signature '" + Key + "'",
                 Keys.empty() ? "it has none, so leave out --signature"
                              : "it has " + llvm::join(Keys, ", "));
  }

  /// Adds to \p Found all that it calls. What is called once goes to Setup.
  Error reach(Subgraphs &Found) {
    for (size_t Next = 0; Next < Found.size();) {
      const Subgraph &Caller = *Found[Next++];
      for (const Node &N : Caller.Nodes) {
        for (int32_t Callee : calleesOf(N)) {
          if (Callee < 0 || Callee >= std::ssize(M.Subgraphs))
            return locationOf(N, Caller, Place)
                .error("its subgraph does not exist");
          (N.Code == CallOnce ? Setup : Found).insert(&M.Subgraphs[Callee]);
        }
      }
    }
    return Error::success();
  }

  [[nodiscard]] Expected<TensorType> portType(int32_t Number) const {
    const Tensor &T = Running[0]->Tensors[Number];
    if (T.isHandle() || T.isComplex())
      return T.error(
          "an input or an output cannot be a handle or a complex number");
    return T.type();
  }

  [[nodiscard]] PortScale scaleOf(int32_t Number) const {
    const Tensor &T = Running[0]->Tensors[Number];
    if (T.Scales.size() != 1 || !isInteger(llvm::cantFail(T.element())))
      return {};
    return {T.Scales[0], T.zero()};
  }

  /// The next of a tensor's names in \p Unused, or else its own.
  [[nodiscard]] std::string takeName(Aliases &Unused, int32_t Number) const {
    auto [First, End] = Unused.equal_range(Number);
    return First == End || First->second.empty() || !Options.Part.empty()
               ? Running[0]->Tensors[Number].Name
               : Unused.extract(First).mapped();
  }

  Model &M;
  const ImportOptions &Options;
  std::string Place;
  Signature Names{"", 0};
  Subgraphs Running; ///< The entry comes first.
  Subgraphs Setup;
  std::vector<const Subgraph *>
      Initializers; ///< Those of Setup that are called once.
  NameSet InputNames;
  graph::Graph G;
};

/// Options are only read as they are used, so damage may show late.
template <typename T>
Expected<T> unlessDamaged(const Model &M, Expected<T> Result) {
  Error Damage = M.checkIntact();
  if (!Damage)
    return Result;
  llvm::consumeError(Result.takeError());
  return Damage;
}

} // namespace

Expected<graph::Graph> importFile(SourceFile &File,
                                  const ImportOptions &Options) {
  TC_TRY(Model M, Model::read(File.Contents));
  EntryPoint F(M, Options, File.name());
  TC_CHECK(F.choose());
  return unlessDamaged(M, F.import());
}

Expected<ModelSummary> summarizeFile(SourceFile &File,
                                     const ImportOptions &Options) {
  TC_TRY(Model M, Model::read(File.Contents));
  EntryPoint F(M, Options, File.name());
  TC_CHECK(F.choose());
  ModelSummary S = F.summary();
  if (S.isImportable()) {
    TC_TRY(S.Imported, unlessDamaged(M, F.import()));
  }
  return S;
}

} // namespace tensorc::tflite
