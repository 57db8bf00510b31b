// `tensorc run`: gathers an artifact and its inputs, runs it, and reports.
#include "Labels.h"
#include "Report.h"

#include "Compile/Compile.h"
#include "Compile/Setup.h"
#include "Link/Link.h"
#include "Support/Warning.h"

#include "llvm/Support/Path.h"

namespace tensorc::driver {
using namespace run;

static Expected<Target> targetOf(const Input &In, const CompileOptions &O) {
  if (In.Kind < Stage::Llvm)
    return resolveTarget(withFlags(In.Remembered, O).Machine);
  if (In.Kind < Stage::Object) {
    TC_TRY(auto Host, codegen::HostModule::read(In.Contents.Data, In.Path));
    return resolveTarget({Host.description().Machine.Triple});
  }
  TC_TRY(link::Artifact Artifact, link::readArtifact(In.Contents));
  if (Artifact.Kind == Stage::Program)
    return error("this is a program",
                 "run it by itself, or compile a shared library");
  return resolveTarget({Artifact.About.Machine.Triple});
}

/// The path of a shared library for \p In, which is built if \p In is not one.
static Expected<std::string> obtainLibrary(Input In, CompileOptions O,
                                           const Platform &On,
                                           ScratchFolder &Scratch) {
  if (In.Kind == Stage::Shared && In.Path != "-" && !In.IsInTarball)
    return In.Path;
  TC_TRY(O.Output, Scratch.path("libmodel" + On.LibraryExtension));
  if (In.Kind == Stage::Shared) {
    TC_CHECK(writeFile(O.Output, In.Contents.Data));
    return O.Output;
  }
  if (In.Kind == Stage::Static) {
    TC_TRY(link::Artifact Archive, link::readArtifact(In.Contents));
    if (!On.isElf())
      return error("only an archive for Linux or Android can be run",
                   "compile a shared library instead");
    In.Contents = Archive.Objects[0];
    In.Kind = Stage::Object;
  }
  if (In.Kind > Stage::OptGraph)
    O.Shapes = {};
  if (In.Kind >= Stage::Llvm)
    O.Weights.clear();
  O.NoHeader = true;
  O.TempsName = llvm::sys::path::filename(In.Path);
  TC_CHECK(compile(In, O));
  return O.Output;
}

/// Scripts that were written for tvmc look for its names.
static std::vector<Array> namedAsByTvmc(std::vector<Array> Outputs) {
  for (auto [Number, A] : llvm::enumerate(Outputs))
    A.Name = text("output_{0}", Number);
  return Outputs;
}

/// Has \p About describe the variant whose kernels took time in a profile.
static void narrowToVariant(codegen::Description &About,
                            ArrayRef<int64_t> KernelNanoseconds) {
  for (auto [Call, Time] : llvm::zip(About.Calls, KernelNanoseconds))
    if (Time != 0 && !Call.Cpu.empty())
      About.Machine.Cpu = Call.Cpu;
  for (const codegen::CpuVariant &Own : About.Variants)
    if (Own.Cpu == About.Machine.Cpu)
      About.UsedPrecision = Own.UsedPrecision;
}

/// The rates, if \p Job is profiled. A profile is of use without them too.
static std::optional<MachineRates>
ratesFor(const RunJob &Job, const CompileOptions &O, ScratchFolder &Scratch) {
  if (!Job.Profile)
    return std::nullopt;
  Expected<MachineRates> Rates = MachineRates::measure(Job, O, Scratch);
  if (Rates)
    return *Rates;
  warn(
      "",
      "the machine's rates could not be measured, so the profile has no floors",
      llvm::toString(Rates.takeError()));
  return std::nullopt;
}

static Error runInput(const Input &In, const Options &O) {
  const RunOptions &R = O.Run;
  ScratchFolder Scratch;
  RunJob Job;
  TC_TRY(Job.Machine, targetOf(In, O.Compile));
  Job.At = R.At;
  TC_CHECK(Job.At.checkSuits(*Job.Machine.On));
  if (In.Kind >= Stage::Static && (O.HasCodeFlags || O.Compile.DumpOffloads))
    return usageError(
        "this artifact is already compiled, so compile flags cannot change it",
        "leave them out, or give them with the model");
  TC_TRY(Job.Library, obtainLibrary(In, O.Compile, *Job.Machine.On, Scratch));
  if (O.Compile.DryRun)
    return Error::success();
  TC_TRY(Bytes Library, readFile(Job.Library));
  TC_TRY(link::Artifact Artifact, link::readArtifact(Library));
  Job.About = Artifact.About;
  TC_CHECK(In.requireState(Job.About.signature()));
  Job.WeightsFile = O.Compile.Weights;
  if (Job.About.WeightsAreSeparate && Job.WeightsFile.empty())
    return error("this artifact's weights are in a separate file",
                 "give it as --weights FILE");
  if (!R.Outputs.empty())
    TC_CHECK(checkArraysPath(R.Outputs, Job.About.Outputs.size()));
  TC_CHECK(gatherInputs(Job, R.Inputs,
                        In.Kind > Stage::OptGraph ? O.Compile.Shapes
                                                  : ShapeOverrides()));
  TC_TRY(auto Wanted, assignArrays(R.Expect, Job.About.Outputs, "output"));
  if (!R.Labels.empty()) {
    TC_TRY(Job.About.Outputs[0].Labels, readLabels(R.Labels));
  }
  constexpr int UsualRepeat = 10;
  Job.Threads = R.Threads;
  Job.Repeat = R.Repeat.value_or(R.PrintTime || R.Profile ? UsualRepeat : 0);
  Job.Profile = R.Profile;
  Job.VerifyWeights = R.VerifyWeights;
  Job.Python = R.Python;

  TC_TRY(RunResult Result, runInChild(Job, Scratch));
  if (!R.Outputs.empty())
    TC_CHECK(writeArrays(R.Outputs, In.IsInTarball
                                        ? namedAsByTvmc(Result.Outputs)
                                        : Result.Outputs));
  if (!R.Labels.empty())
    TC_CHECK(
        withPlace(checkLabels(Job.About.Outputs[0].Labels, Result.Outputs[0]),
                  displayName(R.Labels)));
  narrowToVariant(Job.About, Result.KernelNanoseconds);
  std::optional<MachineRates> Rates = ratesFor(Job, O.Compile, Scratch);
  Error Mismatches = compareOutputs(Result.Outputs, Wanted, R.Allowed);
  if (O.Json) {
    llvm::json::Object Report = jsonReport(Job, Result, R, Rates);
    if (!R.Expect.empty())
      Report["matches"] = !Mismatches;
    llvm::outs() << text("{0:2}\n", llvm::json::Value(std::move(Report)));
  } else {
    printReport(Job, Result, R, Rates);
  }
  return Mismatches;
}

Error runModel(const Options &O) {
  TC_TRY(Input In, Input::open(O.Compile));
  return withPlace(runInput(In, O), displayName(In.Path));
}

} // namespace tensorc::driver
