// `tensorc run`: gathers an artifact and its inputs, runs it, and reports.
#include "Run.h"
#include "Plan.h"

#include "Link/Link.h"
#include "Scalar/Arithmetic.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <random>

namespace tensorc::driver {

/// Reads \p Arguments, and assigns each array to a port by name or in order.
static Expected<std::vector<std::optional<Array>>>
assignArrays(ArrayRef<std::string> Arguments, ArrayRef<Port> Ports,
             StringRef Role) {
  std::vector<std::optional<Array>> Assigned(Ports.size());
  std::vector<StringRef> Names;
  for (const Port &P : Ports)
    Names.emplace_back(P.Name);
  std::string Listed = text("the {0}s are {1}", Role, llvm::join(Names, ", "));
  std::vector<Array> Unnamed;
  for (const std::string &Argument : Arguments) {
    TC_TRY(auto Arrays, readArrays(Argument, Role));
    if (Arrays.empty() && !Ports.empty())
      return errorAt(Argument, text("there is no {0} here", Role));
    for (const Array &A : Arrays) {
      size_t Position = llvm::find(Names, A.Name) - Names.begin();
      if (A.Name.empty())
        Unnamed.push_back(A);
      else if (Position == Names.size())
        return errorAt(Argument,
                       text("the model has no {0} named '{1}'", Role, A.Name),
                       Listed);
      else
        Assigned[Position] = A;
    }
  }
  for (const Array &A : Unnamed) {
    auto Free = llvm::find_if(Assigned, [](const auto &Slot) { return !Slot; });
    if (Free == Assigned.end())
      return error(text("there are more arrays than {0}s", Role), Listed);
    *Free = A;
  }
  for (auto [P, A] : llvm::zip(Ports, Assigned))
    if (A)
      A->adopt(P.Type.Element);
  return Assigned;
}

/// Random floats lie in [-1, 1). Random integers are 0 or 1, so that they are
/// valid as indices and masks.
static Array fill(const Port &P, StringRef Mode, std::mt19937_64 &Random) {
  DType Type = P.Type.Element;
  std::vector<Number> Values(P.Type.count().offset());
  for (Number &Value : Values) {
    double Chosen = Mode == "ones" ? 1 : 0;
    if (Mode == "random")
      Chosen = isFloat(Type)
                   ? (static_cast<double>(Random() >> 11) * 0x1p-52) - 1
                   : static_cast<double>(Random() >> 63);
    Value = convert(DType::F64, Type, Number{.Real = Chosen});
  }
  return {P.Name, P.Type, Constant::fromNumbers(Type, Values)->materialize()};
}

/// Takes the dimensions from the flags, and then from the arrays that are
/// given.
static Error bindDimensions(RunJob &Job, ArrayRef<std::optional<Array>> Given,
                            const ShapeOverrides &Shapes) {
  std::vector<graph::Value> Inputs;
  for (const Port &P : Job.About.Inputs)
    Inputs.push_back(graph::makeValue(P.Type, P.Name));
  TC_TRY(auto Named, Shapes.apply(Inputs));
  for (const sym::Symbol &Dimension : Job.About.Dimensions)
    if (sym::Expr Size = Named.lookup(Dimension.name()); Size.isConstant())
      Job.Dimensions[Dimension.key()] = Size;
  for (auto [P, Input, A] : llvm::zip(Job.About.Inputs, Inputs, Given)) {
    for (auto [Dim, Asked] : llvm::zip(P.Type.Dims, Input->shape()))
      if (Dim.isConstant() && Dim != Asked)
        return error(
            text("input '{0}' was compiled as {1}", P.Name, P.Type.str()));
    for (auto [Dim, Size] : llvm::zip(P.Type.Dims, A ? A->Type.Dims : Shape()))
      if (sym::Symbol Dimension = Dim.asSymbol())
        Job.Dimensions[Dimension.key()] = Size;
    for (auto [Dim, Asked] : llvm::zip(P.Type.Dims, Input->shape()))
      if (Asked.isConstant() && sym::substitute(Dim, Job.Dimensions) != Asked)
        return error(
            text("the flags make input '{0}' {1}, but the arrays do not agree",
                 P.Name, Input->Type.str()));
  }
  return Error::success();
}

Error gatherInputs(RunJob &Job, const RunOptions &O,
                   const ShapeOverrides &Shapes) {
  TC_TRY(auto Given, assignArrays(O.Inputs, Job.About.Inputs, "input"));
  TC_CHECK(bindDimensions(Job, Given, Shapes));
  std::mt19937_64
      Random; // NOLINT(bugprone-random-generator-seed): runs repeat.
  for (auto [Declared, A] : llvm::zip(Job.About.Inputs, Given)) {
    if (A) {
      Job.Inputs.push_back(*A);
      continue;
    }
    if (O.FillMode.empty() && !O.Inputs.empty())
      return error("input '" + Declared.Name + "' is not given",
                   "add it to --inputs, or give --fill-mode");
    Port P = Declared;
    for (sym::Expr &Dim : P.Type.Dims)
      Dim = sym::substitute(Dim, Job.Dimensions);
    if (!P.Type.isStatic())
      return error(text("cannot fill input '{0}', whose shape {1} is dynamic",
                        P.Name, sym::toString(P.Type.Dims)),
                   "give --inputs, --input-shapes or --dim");
    if (std::string Why = P.Type.whyInvalid(); !Why.empty())
      return error(Why);
    Job.Inputs.push_back(
        fill(P, O.FillMode.empty() ? "random" : StringRef(O.FillMode), Random));
  }
  return Error::success();
}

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
  if (In.Kind >= Stage::Static && O.HasCodeFlags)
    return usageError(
        "this artifact is already compiled, so compile flags cannot change it");
  if (In.Kind == Stage::Shared && In.Path != "-")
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

static Error runInput(const Input &In, const Options &O) {
  const RunOptions &R = O.Run;
  ScratchFolder Scratch;
  RunJob Job;
  TC_TRY(Job.Machine, targetOf(In, O.Compile));
  Job.At = R.At;
  TC_CHECK(Job.At.checkSuits(*Job.Machine.On));
  TC_TRY(Job.Library, obtainLibrary(In, O.Compile, *Job.Machine.On, Scratch));
  if (O.Compile.DryRun)
    return Error::success();
  TC_TRY(Bytes Library, readFile(Job.Library));
  TC_TRY(link::Artifact Artifact, link::readArtifact(Library));
  Job.About = Artifact.About;
  Job.WeightsFile = O.Compile.Weights;
  if (Job.About.WeightsAreSeparate && Job.WeightsFile.empty())
    return error("this artifact's weights are in a separate file",
                 "give it as --weights FILE");
  if (!R.Outputs.empty())
    TC_CHECK(checkArraysPath(R.Outputs, Job.About.Outputs.size()));
  TC_CHECK(gatherInputs(
      Job, R, In.Kind > Stage::OptGraph ? O.Compile.Shapes : ShapeOverrides()));
  TC_TRY(auto Wanted, assignArrays(R.Expect, Job.About.Outputs, "output"));
  constexpr int UsualRepeat = 10;
  Job.Threads = R.Threads;
  Job.Repeat = R.Repeat.value_or(R.PrintTime || R.Profile ? UsualRepeat : 0);
  Job.Profile = R.Profile;
  Job.VerifyWeights = R.VerifyWeights;
  Job.Python = R.Python;

  TC_TRY(RunResult Result, runInChild(Job, Scratch));
  if (!R.Outputs.empty())
    TC_CHECK(writeArrays(R.Outputs, Result.Outputs));
  Error Mismatches = compareOutputs(Result.Outputs, Wanted, R);
  if (O.Json) {
    llvm::json::Object Report = jsonReport(Job, Result, R);
    if (!R.Expect.empty())
      Report["matches"] = !Mismatches;
    llvm::outs() << text("{0:2}\n", llvm::json::Value(std::move(Report)));
  } else {
    printReport(Job, Result, R);
  }
  return Mismatches;
}

Error run(const Options &O) {
  TC_TRY(Input In, Input::open(O.Compile));
  return withPlace(runInput(In, O), displayName(In.Path));
}

} // namespace tensorc::driver
