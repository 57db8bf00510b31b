#include "Compile/InnerTensors.h"

#include "Compile/Compile.h"
#include "Compile/PassNames.h"
#include "Support/Warning.h"

namespace tensorc {
namespace {

using ArraysByName = llvm::StringMap<Array>;

/// Makes the named tensors of \p G's main region its outputs, in the order in
/// which they are computed: all of them, or those that \p Only has. Returns the
/// node that each comes from.
std::vector<Origin> exposeTensors(graph::Graph &G, const ArraysByName *Only) {
  // An output may have another name than the tensor that it is.
  DenseMap<const graph::Tensor *, SmallVector<std::string, 1>> OutputNames;
  for (auto [Name, Result] : llvm::zip(G.OutputNames, G.Main.Results))
    OutputNames[Result.get()].push_back(Name);
  // One call is compared, so the state is given like any other input.
  G.State.clear();
  G.OutputNames.clear();
  G.Main.Results.clear();
  std::vector<Origin> Sources;
  llvm::StringSet<> Taken;
  for (const auto &N : G.Main.Nodes) {
    for (const graph::Value &Result : N->Outputs) {
      auto Names = OutputNames.lookup(Result.get());
      Names.push_back(Result->Name);
      for (const std::string &Name : Names) {
        if (Name.empty() || (Only && !Only->contains(Name)) ||
            !Taken.insert(Name).second)
          continue;
        G.OutputNames.push_back(Name);
        G.Main.Results.push_back(Result);
        Sources.push_back(N->Loc.Origins.empty() ? Origin()
                                                 : N->Loc.Origins[0]);
      }
    }
  }
  return Sources;
}

/// A build with exposed tensors, and one run of it.
struct Trace {
  ScratchFolder Scratch; ///< Holds the files that the results are mapped from.
  std::vector<Origin> Sources;
  std::vector<std::string> StateInputs;
  run::RunJob Job;
  std::vector<Array> Tensors;

  Error build(Input &In, const CompileOptions &Flags,
              const ComparisonOptions &O, const ArraysByName *Only) {
    TC_TRY(Setup How, Setup::make(In, Flags));
    TC_CHECK(PassNames(*Flags.Available, How.Ctx).check(Flags.Passes));
    TC_CHECK(How.checkBuildable());
    Job.Machine = How.Ctx.Machine;
    Job.At = O.At;
    Job.Threads = O.Threads;
    Job.Python = O.Python;
    TC_CHECK(Job.At.checkSuits(*Job.Machine.On));
    TC_TRY(Unit Model, In.readUnit(Flags.Shapes));
    TC_CHECK(KeptNodes(Flags.KeptPrecise).checkAgainst(Model.Graph));
    for (const StatePair &Pair : Model.Graph.State)
      StateInputs.push_back(Pair.Input);
    Sources = exposeTensors(Model.Graph, Only);
    if (Sources.empty())
      return Only ? error("--expect has none of the tensors that the model "
                          "computes",
                          "name each array as the model names its tensor")
                  : error("the model computes nothing");
    TC_TRY(Job.Library,
           Scratch.path("libmodel" + Job.Machine.On->LibraryExtension));
    TC_TRY(Job.About, buildLibrary(std::move(Model), How, Flags, Job.Library));
    return Error::success();
  }

  Error run() {
    TC_TRY(run::RunResult Result, run::runInChild(Job, Scratch));
    Tensors = std::move(Result.Outputs);
    return Error::success();
  }
};

Expected<ArraysByName> readExpected(ArrayRef<std::string> Files) {
  ArraysByName All;
  for (const std::string &File : Files) {
    TC_TRY(auto Arrays, readArrays(File, "output"));
    for (const Array &A : Arrays) {
      if (A.Name.empty())
        return errorAt(File, "an array has no name, so it matches no tensor",
                       "save the arrays by name in an npz, or give NAME=FILE");
      All[A.Name] = A;
    }
  }
  return All;
}

void warnOfStrangers(ArraysByName Given, ArrayRef<Port> Compared,
                     ArrayRef<Port> Inputs) {
  for (const Port &P : llvm::concat<const Port>(Compared, Inputs))
    Given.erase(P.Name);
  if (!Given.empty())
    warn("",
         text("skipping {0} of --expect that the model does not compute, such "
              "as '{1}'",
              plural(Given.size(), "array"), *llvm::min_element(Given.keys())));
}

/// Runs the plainest build of \p In on the inputs of \p Like. It is for this
/// machine, unless the user's own objects tie it to the target.
Error traceReference(Input In, const CompileOptions &Flags, ComparisonOptions O,
                     const run::RunJob &Like, Trace &Reference) {
  CompileOptions Plain{
      .Available = Flags.Available, .Shapes = Flags.Shapes, .OptLevel = '0'};
  In.Remembered = {};
  if (In.Kernels && !In.Kernels->Files.empty()) {
    Plain.Machine = Like.Machine.Name;
    Plain.Machine.Device.clear();
  } else {
    O.At = {};
  }
  if (In.Kernels) {
    auto WithoutMicroKernels = std::make_shared<UserKernels>(*In.Kernels);
    WithoutMicroKernels->MicroKernels.clear();
    In.Kernels = WithoutMicroKernels;
  }
  TC_CHECK(Reference.build(In, Plain, O, nullptr));
  Reference.Job.Inputs = Like.Inputs;
  return Reference.run();
}

} // namespace

Expected<std::vector<TensorComparison>>
compareInnerTensors(Input &In, const CompileOptions &Flags,
                    const ComparisonOptions &O) {
  if (In.Kind > Stage::Graph)
    return error("its inner tensors are gone, or have lost their names",
                 "compare the model, or its graph text");
  TC_TRY(ArraysByName Wanted, readExpected(O.Expected));
  bool HasOwnReference = O.Expected.empty();
  Trace Built;
  TC_CHECK(Built.build(In, Flags, O, HasOwnReference ? nullptr : &Wanted));
  const codegen::Description &About = Built.Job.About;
  if (!HasOwnReference && !About.Inputs.empty() && O.Inputs.Files.empty() &&
      O.Inputs.FillMode.empty())
    return usageError("--expect needs the inputs that gave those tensors",
                      "give --inputs");
  run::InputOptions Inputs = O.Inputs;
  Inputs.State = Built.StateInputs;
  TC_CHECK(run::gatherInputs(Built.Job, Inputs, {}));
  TC_CHECK(Built.run());

  Trace Reference;
  if (HasOwnReference) {
    TC_CHECK(traceReference(In, Flags, O, Built.Job, Reference));
    for (const Array &A : Reference.Tensors)
      Wanted[A.Name] = A;
  } else {
    warnOfStrangers(Wanted, About.Outputs, About.Inputs);
  }
  std::vector<TensorComparison> Rows;
  for (auto [Got, Source] : llvm::zip_equal(Built.Tensors, Built.Sources)) {
    Array &Right = Wanted[Got.Name];
    Right.adopt(Got.Type.Element);
    Rows.push_back(
        {Got.Name, Source, Got.Type, run::relativeError(Got, Right)});
  }
  return Rows;
}

} // namespace tensorc
