// `tensorc opt`: runs the passes that are named, and only those.
#include "Devices.h"
#include "Outside.h"
#include "Plan.h"

#include "Loop/Lower.h"
#include "Transforms/Passes.h"

namespace tensorc::driver {

template <typename IR>
static const Pass<IR> *findPass(ArrayRef<Pass<IR>> Pipeline, StringRef Name) {
  const auto *Found = llvm::find_if(
      Pipeline, [&](const Pass<IR> &P) { return P.Name == Name; });
  return Found == Pipeline.end() ? nullptr : Found;
}

static Error runPasses(Input &In, const Options &O, OutputSet &Outputs) {
  const CompileOptions &C = O.Compile;
  PassRunner Passes(C.Passes);
  graph::Graph Graph;
  loop::Module Loops;
  bool IsGraph = In.Kind <= Stage::OptGraph;
  if (IsGraph) {
    TC_TRY(Graph, In.readGraph(C.Shapes));
  } else {
    TC_TRY(Loops, loop::parseModule(In));
  }
  Settings &Build = IsGraph ? Graph.Options : Loops.Options;
  Build = withFlags(Build, C);
  Build.Offload = In.Remembered.Offload;
  Build.Outside = In.Remembered.Outside;
  TC_CHECK(loadTuningRecords(Build, In, C));

  for (const std::string &Name : O.PassNames) {
    if (graph::isRetiredPass(Name))
      continue;
    const auto *OnGraph = findPass(graph::pipeline(), Name);
    const auto *OnLoops = findPass(loopPipeline(Build.Machine), Name);
    if (!OnGraph && !OnLoops && Name != "lower")
      return unknownPass(Name);
    if (IsGraph == (OnLoops != nullptr))
      return usageError(text("the pass '{0}' works on {1}", Name,
                             IsGraph ? "loops" : "graphs"),
                        "the pass 'lower' turns a graph into loops");
    if (OnGraph || OnLoops) {
      TC_CHECK(OnGraph ? Passes.run(*OnGraph, Graph)
                       : Passes.run(*OnLoops, Loops));
    } else {
      TC_TRY(Loops, Passes.convert("lower", Graph, loop::lower));
      IsGraph = false;
    }
  }
  Passes.finish();
  printTally(In.Remembered.Outside);
  StringRef Path = C.Output.empty() ? StringRef("-") : C.Output;
  In.protectFrom(Outputs, Path,
                 (IsGraph ? Graph.Options : Loops.Options).Reached);
  return IsGraph ? writeText(Outputs, Path, Graph)
                 : writeText(Outputs, Path, Loops);
}

Error opt(const Options &O) {
  TC_CHECK(checkPassNames(O.Compile.Passes));
  TC_TRY(Input In, Input::open(O.Compile));
  if (In.Kind > Stage::OptLoops)
    return errorAt(displayName(In.Path),
                   "passes run on a model, graph text or loop text");
  OutputSet Outputs;
  TC_CHECK(withPlace(runPasses(In, O, Outputs), displayName(In.Path)));
  return Outputs.commit();
}

} // namespace tensorc::driver
