#include "Compile/Setup.h"

#include "CodeGen/Subnormals.h"
#include "Compile/Precision.h"
#include "Compile/TuningRecords.h"
#include "Link/Link.h"

namespace tensorc {

Error checkShapeFlags(const Input &In, const CompileOptions &O) {
  if (!O.Shapes.empty() && In.Kind > Stage::OptGraph)
    return usageError("shapes can only be fixed in a model or in graph text");
  return Error::success();
}

Settings withFlags(Settings S, const CompileOptions &O) {
  if (!O.Machine.Triple.empty())
    S.Machine = O.Machine;
  else if (!O.Machine.Cpu.empty())
    S.Machine = {.Triple = S.Machine.Triple,
                 .Cpu = O.Machine.Cpu,
                 .Features = O.Machine.Features,
                 .Traits = O.Machine.Traits,
                 .Device = O.Machine.Device.empty() ? S.Machine.Device
                                                    : O.Machine.Device};
  else
    S.Machine.refine(O.Machine);
  if (O.DropsDevice)
    S.Machine.Device.clear();
  if (!O.ModuleName.empty())
    S.ModuleName = O.ModuleName;
  S.OptLevel = O.OptLevel.value_or(S.OptLevel);
  S.StrictMath = O.StrictMath.value_or(S.StrictMath);
  S.FlushSubnormals = O.FlushSubnormals.value_or(S.FlushSubnormals);
  S.DebugInfo = O.DebugInfo.value_or(S.DebugInfo);
  S.AllowedPrecision = O.AllowedPrecision.value_or(S.AllowedPrecision);
  if (!O.KeptPrecise.empty())
    S.KeptPrecise = O.KeptPrecise;
  return S;
}

/// Whether \p Asked lists CPUs that an artifact with \p Variants may be for.
static Expected<bool> listsVariants(const TargetName &Asked, const Platform &On,
                                    ArrayRef<codegen::CpuVariant> Variants) {
  TC_TRY(auto Listed, listCpus(Asked.Cpu, On));
  auto Names =
      llvm::map_range(Variants, std::mem_fn(&codegen::CpuVariant::Cpu));
  llvm::erase_if(Listed, [&](const ListedCpu &Cpu) {
    return Cpu.IsOptional && !llvm::is_contained(Names, Cpu.Name);
  });
  return Listed.size() == std::max<size_t>(Variants.size(), 1) &&
         llvm::all_of(Listed, [&](const ListedCpu &Cpu) {
           return Variants.empty() || llvm::is_contained(Names, Cpu.Name);
         });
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
  TC_CHECK(In.requireState(About.signature()));
  Settings S{About.ModuleName, About.Machine};
  TC_TRY(Target Had, resolveTarget(S.Machine));
  TC_TRY(Target Asked,
         resolveTarget(O.Machine.empty() ? S.Machine : O.Machine));
  bool HasSameCpu = Had.Name.Cpu == Asked.Name.Cpu &&
                    Had.EnabledFeatures == Asked.EnabledFeatures;
  if (namesSeveralCpus(O.Machine.Cpu)) {
    TC_TRY(bool Matches, listsVariants(O.Machine, *Asked.On, About.Variants));
    HasSameCpu = Matches && (HasSameCpu || !About.Variants.empty());
  }
  if (O.DropsDevice)
    Asked.Name.Device.clear();
  if (Had.On != Asked.On || Had.Name.Device != Asked.Name.Device || !HasSameCpu)
    return usageError("this file's code is already generated for " +
                          S.Machine.str(),
                      "resume from opt-loops or earlier to change the target");
  S.AllowedPrecision = About.UsedPrecision;
  S.Preprocessing = About.Preprocessing;
  S.DebugInfo = About.HasDebugInfo;
  if (O.DebugInfo.value_or(S.DebugInfo) != S.DebugInfo)
    return usageError(text("this file's code is already generated {0} -g",
                           S.DebugInfo ? "with" : "without"),
                      "resume from opt-loops or earlier to change that");
  S.FlushSubnormals = About.FlushesSubnormals;
  if (O.FlushSubnormals.value_or(S.FlushSubnormals) != S.FlushSubnormals &&
      codegen::whyNoFlushing(Had).empty())
    return usageError(text("this file's code is already generated {0} "
                           "--flush-subnormals",
                           S.FlushSubnormals ? "with" : "without"),
                      "resume from opt-loops or earlier to change that");
  return S;
}

static Error chooseLibrary(Context &Ctx, const Input &In,
                           const CompileOptions &O) {
  std::string Name = O.Offload.empty() ? Ctx.Options.Offload : O.Offload;
  if (O.DumpOffloads && (Name.empty() || In.Kind > Stage::Graph))
    return usageError("--dump-offloads goes with a model and --offload");
  if (Name.empty())
    return Error::success();
  TC_TRY(Ctx.Library, O.Available->findLibrary(Name));
  if (Name != Ctx.Options.Offload && In.Kind > Stage::Graph)
    return usageError("--offload works on named operators, which '" +
                          In.name() + "' no longer has",
                      "give it with the model");
  Ctx.Options.Offload = Name;
  Ctx.DumpOffloads = O.DumpOffloads;
  return Error::success();
}

static Error loadTuningRecords(MutableArrayRef<Setup> All, const Input &In,
                               const CompileOptions &O) {
  if (O.TuningRecords.empty())
    return Error::success();
  if (In.Kind > Stage::Loops)
    return usageError("the kernels of '" + In.name() +
                          "' are already scheduled",
                      "give --tuning-records with loops or an earlier stage");
  std::vector<std::string> Targets;
  for (const Setup &How : All)
    Targets.push_back(How.Ctx.Machine.Name.str());
  TC_TRY(const auto Records, tune::readRecords(O.TuningRecords, Targets));
  for (auto [How, Name] : llvm::zip_equal(All, Targets)) {
    Context &Ctx = How.Ctx;
    std::vector<tune::Record> Own;
    llvm::copy_if(Records, std::back_inserter(Own),
                  [&](const tune::Record &R) { return R.Target == Name; });
    Ctx.Tuning.emplace(Ctx.Options.OptLevel, Ctx.microKernels());
    Ctx.Tuning->Source = displayName(O.TuningRecords);
    Ctx.Tuning->Given = tune::winnersOf(Own);
  }
  return Error::success();
}

/// \p Had is what the input remembers, and \p Asked that with the flags on top.
static Expected<Setup> setUpFor(const ListedCpu &Cpu, const Settings &Had,
                                const Settings &Asked, const Input &In,
                                const CompileOptions &O) {
  Context Ctx{.Options = Asked, .Kernels = In.Kernels};
  TargetName Own = Asked.Machine;
  if (!Cpu.Name.empty())
    Own.Cpu = Cpu.Name;
  TC_TRY(Ctx.Machine, resolveTarget(Own));
  TC_TRY(const BackEnd *Back, O.Available->findBackEnd(Ctx.Machine));
  TC_CHECK(chooseLibrary(Ctx, In, O));
  if (Ctx.Kernels)
    Ctx.Instructions = Ctx.Kernels->MicroKernels;
  llvm::append_range(Ctx.Instructions, Back->Instructions(Ctx.Machine));
  TC_CHECK(resolvePrecision(Ctx, In, Had));
  return Setup{std::move(Ctx), Back, Cpu};
}

/// Wider vectors are better, and then more features. Of equals, the one that
/// was listed first is best.
static Error sortByMerit(std::vector<Setup> &All) {
  if (All[0].Back->hasDevice())
    return usageError("an artifact for a device has code for one CPU",
                      "give --cpu the oldest CPU that it must run beside");
  llvm::StringMap<std::pair<int64_t, size_t>> Merits;
  for (const Setup &How : All) {
    TC_TRY(codegen::HostRuntime Runtime, How.Back->Runtime(How.Ctx.Machine));
    Merits[How.Variant.Name] = {How.Ctx.Machine.VectorBytes,
                                Runtime.FeaturesWithMatrixUnit.size()};
  }
  std::ranges::reverse(All);
  llvm::stable_sort(All, [&](const Setup &A, const Setup &B) {
    return Merits[A.Variant.Name] < Merits[B.Variant.Name];
  });
  return Error::success();
}

Expected<std::vector<Setup>> Setup::makeAll(const Input &In,
                                            const CompileOptions &O) {
  Settings Had = In.Remembered;
  if (In.Kind >= Stage::Llvm) {
    TC_TRY(Had, In.placed(builtInSettings(In, O)));
  }
  if (!O.Pixels.empty() && O.Pixels.str() != Had.Preprocessing)
    return usageError("the preprocessing of '" + In.name() +
                          "' can no longer change",
                      "give --pixels with the model");
  Settings Asked = withFlags(Had, O);
  std::vector<ListedCpu> Cpus(1);
  if (namesSeveralCpus(Asked.Machine.Cpu) && In.Kind >= Stage::Llvm) {
    Asked.Machine = Had.Machine;
  } else if (namesSeveralCpus(Asked.Machine.Cpu)) {
    TC_TRY(Target First, resolveTarget(Asked.Machine));
    TC_TRY(Cpus, listCpus(Asked.Machine.Cpu, *First.On));
  }
  std::vector<Setup> All;
  for (const ListedCpu &Cpu : Cpus) {
    TC_TRY(All.emplace_back(), setUpFor(Cpu, Had, Asked, In, O));
  }
  if (All.size() > 1)
    TC_CHECK(sortByMerit(All));
  TC_CHECK(loadTuningRecords(All, In, O));
  return All;
}

Expected<Setup> Setup::make(const Input &In, const CompileOptions &O) {
  TC_TRY(auto All, makeAll(In, O));
  if (All.size() > 1)
    return usageError("this command works on the code for one CPU",
                      "give --cpu one name, such as " +
                          All.back().Variant.Name);
  return std::move(All[0]);
}

Error Setup::checkBuildable() const {
  const Target &Machine = Ctx.Machine;
  TC_CHECK(Back->Runtime(Machine).takeError());
  if (Back->hasDevice())
    TC_CHECK(Back->CheckChips(DeviceName(Machine.Name.Device).Chips));
  if (Ctx.Library && Ctx.Library->Runtime(*Machine.On).empty())
    return usageError(Machine.On->Triple + " cannot load " + Ctx.Library->Name,
                      "offload on 64-bit Linux, or leave out --offload");
  if (!Ctx.microKernels().empty() && Back->hasDevice())
    return errorAt(Ctx.microKernels()[0].Place,
                   "a micro-kernel is CPU code, but the products run on " +
                       Machine.Name.Device,
                   "leave out the micro-kernels or the device");
  return Error::success();
}

} // namespace tensorc
