#include "Plan.h"
#include "Devices.h"
#include "Outside.h"

#include "CodeGen/Subnormals.h"
#include "Link/Link.h"
#include "Transforms/Passes.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace path = llvm::sys::path;

namespace tensorc::driver {

static constexpr std::pair<Stage, StringRef> Extensions[] = {
    {Stage::Graph, ".graph"},  {Stage::OptGraph, ".opt.graph"},
    {Stage::Loops, ".loops"},  {Stage::OptLoops, ".opt.loops"},
    {Stage::Llvm, ".ll"},      {Stage::Bitcode, ".bc"},
    {Stage::Assembly, ".s"},   {Stage::Object, ".o"},
    {Stage::Static, ".a"},     {Stage::Shared, ".so"},
    {Stage::Program, ".exe"},  {Stage::Program, ""},
    {Stage::Static, ".lib"},   {Stage::Shared, ".dll"},
    {Stage::Shared, ".dylib"}, {Stage::Shared, ".wasm"}};

std::string temporaryPath(StringRef Output, Stage S) {
  return ((Output == "-" ? "stdout" : Output) +
          llvm::find_if(Extensions,
                        [&](const auto &Row) { return Row.first == S; })
              ->second)
      .str();
}

/// The file's name without a version, as in libmodel.so.1.2.
static StringRef unversionedName(StringRef Output) {
  StringRef Name = path::filename(Output);
  StringRef Trimmed = Name.rtrim("0123456789.");
  return Trimmed.ends_with_insensitive(".so") ? Trimmed : Name;
}

static Expected<Stage> finalStage(const Input &In, const CompileOptions &O) {
  if (O.Emit)
    return *O.Emit;
  std::string Extension = extensionOf(unversionedName(O.Output));
  for (auto [S, Known] : Extensions)
    if (Known == Extension && (!Known.empty() || !isStream(O.Output)))
      return (S == Stage::Graph && In.Kind == Stage::OptGraph) ||
                     (S == Stage::Loops && In.Kind == Stage::OptLoops)
                 ? In.Kind
                 : S;
  return usageError("cannot tell from the name '" + O.Output +
                        "' what to write",
                    "end it in .so, .dll, .dylib, .wasm, .a, .o, .exe, .s, "
                    ".ll, .bc, .loops or .graph, or give --emit");
}

static Expected<std::vector<Stage>> route(const Input &In, Stage Last) {
  Stage First = In.Kind == Stage::Bitcode ? Stage::Llvm : In.Kind;
  if (First >= Stage::Static)
    return errorAt(displayName(In.Path),
                   "a library or a program cannot be compiled further",
                   "'tensorc run' runs it, and 'tensorc inspect' describes it");
  if (Last < First)
    return usageError(
        text("cannot go back from {0} to {1}", nameOf(In.Kind), nameOf(Last)));
  std::vector<Stage> Stages;
  for (Stage S : {Stage::Graph, Stage::OptGraph, Stage::Loops, Stage::OptLoops,
                  Stage::Llvm, Stage::Object})
    if (S >= First && S <= Last)
      Stages.push_back(S);
  if (Stages.back() != Last)
    Stages.push_back(Last);
  return Stages;
}

Settings withFlags(Settings S, const CompileOptions &O) {
  if (!O.Machine.Triple.empty())
    S.Machine = O.Machine;
  else if (!O.Machine.Cpu.empty())
    S.Machine = {S.Machine.Triple, O.Machine.Cpu, O.Machine.Features, "",
                 O.Machine.Device.empty() ? S.Machine.Device
                                          : O.Machine.Device};
  else
    S.Machine.refine(O.Machine);
  if (!O.ModuleName.empty())
    S.ModuleName = O.ModuleName;
  S.OptLevel = O.OptLevel.value_or(S.OptLevel);
  S.StrictMath = O.StrictMath.value_or(S.StrictMath);
  S.FlushSubnormals = O.FlushSubnormals.value_or(S.FlushSubnormals);
  return S;
}

/// Each pass's name, and whether it is required.
static std::vector<std::pair<StringRef, bool>> allPasses() {
  std::vector<std::pair<StringRef, bool>> All;
  for (const auto &P : graph::pipeline())
    if (!llvm::is_contained(All, std::pair(P.Name, P.Required)))
      All.emplace_back(P.Name, P.Required);
  All.emplace_back("lower", true);
  for (const auto &P : gpu::pipeline())
    All.emplace_back(P.Name, P.Required);
  return All;
}

Error unknownPass(StringRef Name) {
  auto Names = llvm::to_vector(llvm::make_first_range(allPasses()));
  std::string Near = suggest(Name, Names);
  return usageError("unknown pass '" + Name + "'",
                    Near.empty() ? "the passes are " + llvm::join(Names, ", ")
                                 : Near);
}

Error checkPassNames(const PassOptions &Passes) {
  auto All = allPasses();
  for (StringRef Name :
       llvm::concat<const std::string>(Passes.PrintBefore, Passes.PrintAfter))
    if (Name != "all" && !graph::isRetiredPass(Name) &&
        !llvm::is_contained(llvm::make_first_range(All), Name))
      return unknownPass(Name);
  for (StringRef Name : Passes.Disabled) {
    if (llvm::is_contained(All, std::pair(Name, true)))
      return usageError(
          "the pass '" + Name + "' cannot be disabled",
          "later stages need it; -O0 makes it do as little as it can");
    if (!llvm::is_contained(All, std::pair(Name, false)) &&
        !graph::isRetiredPass(Name))
      return unknownPass(Name);
  }
  return Error::success();
}

static std::string defaultModuleName(StringRef Output, Stage Last) {
  StringRef Stem =
      isStream(Output) ? "" : unversionedName(Output).rsplit('.').first;
  if (Last >= Stage::Static)
    Stem.consume_front("lib");
  return Stem.empty() ? "model" : codegen::toIdentifier(Stem);
}

/// LLVM modules and objects have their target and their symbols built in.
static Expected<Settings> builtInSettings(const Input &In,
                                          const CompileOptions &O) {
  codegen::Description About;
  if (In.Kind == Stage::Object) {
    TC_TRY(link::Artifact Object, link::readArtifact(In.Contents));
    About = Object.About;
    if (!O.ModuleName.empty() && O.ModuleName != About.ModuleName)
      return usageError("this object's module is already named '" +
                            About.ModuleName + "'",
                        "give --module-name when the object is compiled");
  } else {
    TC_TRY(codegen::HostModule Host,
           codegen::HostModule::read(In.Contents.Data, In.Path));
    About = Host.description();
  }
  Settings S{In.Kind, About.ModuleName, About.Machine};
  TC_TRY(Target Had, resolveTarget(S.Machine));
  TC_TRY(Target Asked,
         resolveTarget(O.Machine.empty() ? S.Machine : O.Machine));
  if (Had.On != Asked.On || Had.Name.Device != Asked.Name.Device ||
      Had.Name.Cpu != Asked.Name.Cpu ||
      Had.EnabledFeatures != Asked.EnabledFeatures)
    return usageError("this file's code is already generated for " +
                          S.Machine.str(),
                      "resume from opt-loops or earlier to change the target");
  S.FlushSubnormals = About.FlushesSubnormals;
  if (O.FlushSubnormals.value_or(S.FlushSubnormals) != S.FlushSubnormals &&
      codegen::whyNoFlushing(Had).empty())
    return usageError(text("this file's code is already generated {0} "
                           "--flush-subnormals",
                           S.FlushSubnormals ? "with" : "without"),
                      "resume from opt-loops or earlier to change that");
  return S;
}

static Error checkFlags(const Input &In, const CompileOptions &O, Stage Last) {
  TC_CHECK(checkPassNames(O.Passes));
  if (!O.Shapes.empty() && In.Kind > Stage::OptGraph)
    return usageError("shapes can only be fixed in a model or in graph text");
  if (!O.Weights.empty() && (In.Kind >= Stage::Llvm || Last < Stage::Llvm))
    return usageError(
        "--weights belongs to the step that generates code",
        "give it when going from opt-loops or earlier to llvm or later");
  if (!O.Header.empty() && Last < Stage::Llvm)
    return usageError("there is no header before the llvm stage");
  return Error::success();
}

/// Not every platform has every kind of file.
static Error checkProduct(const Platform &On, Stage Last,
                          const CompileOptions &O) {
  std::string Extension = extensionOf(unversionedName(O.Output));
  auto Refuse = [&](const Twine &What, const Twine &Remedy) {
    return usageError(What + " for " + On.Triple, Remedy);
  };
  if (Last == Stage::Object && !On.isElf())
    return Refuse("lld cannot merge code and weights into one object",
                  "give --emit=static, or a name that ends in .a or .lib");
  if (Last == Stage::Shared && On.LibraryExtension.empty())
    return Refuse(
        "there are no shared libraries",
        "write an object or an archive, and link it into your firmware");
  if (Last == Stage::Program && !On.hasSystem())
    return Refuse("tensorc cannot link a program", "write a library instead");
  if (Last == Stage::Shared && !O.Emit && Extension != On.LibraryExtension)
    return Refuse("a " + Extension + " file cannot hold code",
                  "end the name in " + On.LibraryExtension +
                      ", or give another --target");
  if (!O.ImportLibrary.empty() &&
      (Last != Stage::Shared || On.Os != System::Windows))
    return usageError("--implib goes with a DLL");
  return Error::success();
}

/// Refuses to overwrite a file unless \p IsOurs recognises its contents.
static Error checkIsOurs(StringRef Path, function_ref<bool(StringRef)> IsOurs,
                         StringRef Remedy) {
  if (Path.empty() || isStream(Path) || !llvm::sys::fs::exists(Path))
    return Error::success();
  TC_TRY(Bytes Existing, peekAtFile(Path));
  if (Existing.Data.empty() || IsOurs(Existing.Data))
    return Error::success();
  return errorAt(Path,
                 "tensorc did not write this file, and will not overwrite it",
                 Remedy);
}

Expected<Plan> Plan::make(const Input &In, const CompileOptions &O) {
  Plan P;
  TC_TRY(Stage Last, finalStage(In, O));
  TC_TRY(P.Stages, route(In, Last));
  TC_CHECK(checkFlags(In, O, Last));
  P.Build = In.Remembered;
  if (In.Kind >= Stage::Llvm) {
    TC_TRY(P.Build, In.placed(builtInSettings(In, O)));
  }
  P.Build = withFlags(P.Build, O);
  TC_TRY(P.Machine, resolveTarget(P.Build.Machine));
  TC_CHECK(checkProduct(*P.Machine.On, Last, O));
  TC_TRY(P.Device, findDevice(P.Machine));
  TC_CHECK(checkOutsideCode(In.Remembered.Outside, P.Machine));
  TC_CHECK(loadTuningRecords(P.Build, In, O));
  if (isDeviceStage(Last) && !P.Device)
    return usageError("there is no device code without a device",
                      "give --device");
  if (In.Kind == Stage::OptLoops &&
      In.Remembered.Machine.Device != P.Build.Machine.Device)
    return usageError("these loops are already scheduled for another device",
                      "resume from loops or earlier to change it");

  P.ModuleName = P.Build.ModuleName;
  if (P.ModuleName.empty())
    P.ModuleName = defaultModuleName(O.Output, Last);
  if (P.ModuleName != codegen::toIdentifier(P.ModuleName))
    return usageError(
        "the module name '" + P.ModuleName + "' is not a C identifier",
        "try --module-name " + codegen::toIdentifier(P.ModuleName));
  if (Last >= Stage::Llvm && link::clashesWithLibc(P.ModuleName))
    return usageError("a module named '" + P.ModuleName +
                          "' would replace functions of the C library",
                      "give --module-name");
  P.Header = O.Header;
  if (P.Header.empty() && !O.NoHeader && Last >= Stage::Object &&
      Last != Stage::Program && !isStream(O.Output))
    P.Header = siblingPath(O.Output, P.ModuleName + ".h");
  TC_CHECK(
      checkIsOurs(P.Header, codegen::isGeneratedHeader,
                  "give --header FILE, --module-name NAME or --no-header"));
  TC_CHECK(checkIsOurs(
      O.Weights,
      [](StringRef Data) { return Data.starts_with(link::WeightsMagic); },
      "--weights names a new file, for the compiled model's weights"));
  P.Soname = isStream(O.Output)
                 ? "lib" + P.ModuleName + P.Machine.On->LibraryExtension.str()
                 : path::filename(O.Output).str();
  if (!O.Soname.empty())
    P.Soname = O.Soname;
  P.ImportLibrary = O.ImportLibrary;
  if (P.ImportLibrary.empty() && Last == Stage::Shared &&
      P.Machine.On->Os == System::Windows && !isStream(O.Output))
    P.ImportLibrary =
        siblingPath(O.Output, path::stem(O.Output).str() + ".lib");
  return P;
}

template <typename IR>
static std::string passList(ArrayRef<Pass<IR>> Pipeline, const Settings &Build,
                            const CompileOptions &O) {
  std::vector<StringRef> Names;
  for (const Pass<IR> &P : Pipeline)
    if ((P.Required || Build.optimizes()) &&
        (P.Name != "offload" || !Build.Offload.empty()) &&
        !llvm::is_contained(O.Passes.Disabled, P.Name))
      Names.push_back(P.Name);
  return llvm::join(Names, ", ");
}

std::string Plan::describe(Stage Next, const CompileOptions &O) const {
  std::string How;
  if (Next == Stages.front())
    How = "read " + displayName(O.Input);
  else if (Next == Stage::OptGraph)
    How = passList(graph::pipeline(), Build, O);
  else if (Next == Stage::Loops)
    How = "lower";
  else if (Next == Stage::OptLoops)
    How = passList(loopPipeline(Machine.Name), Build, O);
  else if (Next == Stage::Llvm)
    How = text("generate module '{0}' for {1} at -O{2}", ModuleName,
               Machine.Name.str(), Build.OptLevel);
  else if (Next >= Stage::Shared)
    How = "link with the embedded lld, as " + Soname;
  else if (isDeviceStage(Next))
    How = "generate code for " + Machine.Name.Device;
  else if (Next == Stage::Static)
    How = "archive";
  else
    How = Next == Stage::Bitcode ? "encode" : "generate machine code";

  std::vector<std::string> Written;
  if (Next == Stages.back())
    Written = {O.Output, Header, ImportLibrary, O.Depfile};
  else if (O.SaveTemps)
    Written = {temporaryPath(O.TempsName, Next)};
  if (Next == Stages.back() && Next < Stage::Object && !isDeviceStage(Next) &&
      !isStream(O.Output))
    Written.push_back(O.Output + ".data");
  if (Next == Stage::Llvm)
    Written.push_back(O.Weights);
  llvm::erase(Written, "");
  return text("{0,-10} {1}{2}{3}", nameOf(Next).str() + ":", How,
              Written.empty() ? "" : " -> ", llvm::join(Written, ", "));
}

} // namespace tensorc::driver
