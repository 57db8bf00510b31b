#include "Target/Target.h"
#include "Target/CpuLists.h"
#include "Target/Descriptions.h"

#include "Support/Nearest.h"

#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"

#include <mutex>

namespace tensorc {

std::string TargetName::str() const {
  return Triple + " " + Cpu + (Features.empty() ? "" : " " + Features) +
         (Device.empty() ? "" : " and " + Device);
}

static std::string joined(StringRef A, StringRef B) {
  return (A + (A.empty() || B.empty() ? "" : ",") + B).str();
}

void TargetName::refine(const TargetName &More) {
  Triple = More.Triple.empty() ? Triple : More.Triple;
  Cpu = More.Cpu.empty() ? Cpu : More.Cpu;
  Features = joined(Features, More.Features);
  Traits = joined(Traits, More.Traits);
  Device = More.Device.empty() ? Device : More.Device;
}

bool Target::hasFpu() const {
  if (On->Arch == Architecture::RiscV)
    return has("f");
  return On->Arch != Architecture::Arm || has("vfp2sp");
}

bool Target::convertsF16() const {
  return has("f16c") || On->Arch == Architecture::Arm64;
}

bool Target::roundsToBF16() const {
  return (has("avx512bf16") && has("avx512vl")) ||
         (On->Arch == Architecture::Arm64 && has("bf16"));
}

bool Target::masksLanesOf(int64_t Bytes) const {
  return has("avx512bw") || (has("avx") && Bytes >= 4) || has("v") ||
         has("mve");
}

bool Target::canFlushSubnormals() const {
  return On->Arch == Architecture::X86 || On->Arch == Architecture::Arm64 ||
         (On->Arch == Architecture::Arm && hasFpu());
}

std::string Target::allFeatures() const {
  // Soft-float firmware may leave its FPU off, or run on a part without one.
  bool IsSoft = On->Os == System::BareMetal && On->Arch == Architecture::Arm &&
                !StringRef(Name.Triple).ends_with("hf") &&
                !llvm::is_contained(llvm::split(Name.Features, ','), SoftFp);
  return joined(IsSoft ? "-fpregs,-fp16" : On->RequiredFeatures, Name.Features);
}

TargetName Target::forRuntime() const {
  if (!On->hasSystem())
    return {Name.Triple, Name.Cpu, allFeatures()};
  // LLVM takes NEON for granted on ARMv7.
  return {Name.Triple, On->BaselineCpu.str(),
          joined(On->RequiredFeatures,
                 On->Arch == Architecture::Arm ? "-neon,-d32" : "")};
}

ArrayRef<Trait> allTraits() {
  static constexpr Trait Table[] = {
      {"vectors.bytes", &Target::VectorBytes, 4, 256},
      {"vectors.registers", &Target::VectorRegisters, 4, 64},
      {"vectors.fma_per_cycle", &Target::FmaPerCycle, 1, 16},
      {"vectors.loads_per_cycle", &Target::LoadsPerCycle, 1, 16},
      {"vectors.fma_latency", &Target::FmaLatency, 1, 64},
      {"caches.l1", &Target::L1Bytes, 1 << 10, 1 << 30},
      {"caches.l2", &Target::L2Bytes, 1 << 10, 1 << 30},
      {"budgets.ram", &Target::RamBudget, 1, int64_t{1} << 32},
      {"budgets.flash", &Target::FlashBudget, 1, int64_t{1} << 32}};
  return Table;
}

std::string Trait::whyNot(int64_t Value) const {
  bool IsWidth = Field == &Target::VectorBytes;
  if (Value >= Least && Value <= Most &&
      (!IsWidth || llvm::isPowerOf2_64(Value)))
    return "";
  return text("'{0}' must be {1}from {2} to {3}", Name,
              IsWidth ? "a power of two " : "", Least, Most);
}

#define TC_INITIALIZE(Name)                                                    \
  [] {                                                                         \
    LLVMInitialize##Name##TargetInfo();                                        \
    LLVMInitialize##Name##Target();                                            \
    LLVMInitialize##Name##TargetMC();                                          \
    LLVMInitialize##Name##AsmPrinter();                                        \
    LLVMInitialize##Name##AsmParser();                                         \
  }

void initializeBackEnd(const Platform &On) {
  static constexpr void (*Initializers[])() = {
      TC_INITIALIZE(X86), TC_INITIALIZE(AArch64), TC_INITIALIZE(ARM),
      TC_INITIALIZE(RISCV), TC_INITIALIZE(WebAssembly)};
  static std::array<std::once_flag, std::size(Initializers)> Once;
  std::call_once(Once[static_cast<size_t>(On.Arch)],
                 Initializers[static_cast<size_t>(On.Arch)]);
}

static llvm::StringSet<> enabledFeatures(const llvm::MCSubtargetInfo &Info) {
  llvm::StringSet<> Enabled;
  for (const llvm::SubtargetFeatureKV &F : Info.getAllProcessorFeatures())
    if (Info.hasFeature(F.Value))
      Enabled.insert(F.Key);
  return Enabled;
}

/// How this machine differs from others with its CPU's name: a hypervisor can
/// hide features, and a CPU newer than LLVM has more.
static std::vector<std::string>
hostDifferences(const llvm::StringSet<> &Usual) {
  std::vector<std::string> Differences;
  for (const auto &Feature : llvm::sys::getHostCPUFeatures())
    if (Feature.second != Usual.contains(Feature.first()))
      Differences.push_back((Feature.second ? "+" : "-") +
                            Feature.first().str());
  llvm::sort(Differences);
  return Differences;
}

static void describeX86(Target &T) {
  StringRef Cpu = T.Name.Cpu;
  bool IsZen = Cpu.starts_with("znver");
  if (T.has("avx"))
    T.VectorBytes = 32;
  if (IsZen)
    T.L2Bytes = Cpu >= "znver4" ? 1 << 20 : 512 << 10;
  if (!T.has("avx512f"))
    return;
  T.VectorBytes = 64;
  T.VectorRegisters = 32;
  T.L2Bytes = 1 << 20;
  // Zen 4 runs a 512-bit operation as two halves.
  if (Cpu == "znver4")
    T.FmaPerCycle = T.LoadsPerCycle = 1;
}

static void describeHardware(Target &T) {
  constexpr int64_t Scalar = 4;
  switch (T.On->Arch) {
  case Architecture::X86:
    describeX86(T);
    break;
  case Architecture::Arm64:
    // Two of the 32 are left to LLVM, which otherwise spills.
    T.VectorRegisters = 30;
    break;
  case Architecture::Arm:
    T.FmaPerCycle = T.LoadsPerCycle = 1;
    if (T.has("mve.fp"))
      T.VectorRegisters = 8;
    else if (!T.has("neon"))
      std::tie(T.VectorBytes, T.VectorRegisters) =
          std::pair(Scalar, T.has("fpregs") ? 32 : 8);
    break;
  case Architecture::RiscV:
    T.FmaPerCycle = T.LoadsPerCycle = 1;
    // Masks live in the first register.
    T.VectorRegisters = T.has("f") ? 31 : 20;
    T.VectorBytes = T.has("v") ? 16 : Scalar;
    while (T.has("v") && T.VectorBytes < 64 &&
           T.has(text("zvl{0}b", T.VectorBytes * 16)))
      T.VectorBytes *= 2;
    break;
  case Architecture::Wasm:
    // The engine keeps some registers for itself, and without FMA a product
    // takes one more.
    T.VectorRegisters = 14;
    T.VectorBytes = T.has("simd128") ? 16 : Scalar;
    break;
  }
}

static Error applyTraits(Target &T) {
  for (StringRef Setting : llvm::split(T.Name.Traits, ',')) {
    auto [Key, Text] = Setting.split('=');
    const Trait *Known = llvm::find_if(
        allTraits(), [&](const Trait &Each) { return Each.Name == Key; });
    int64_t Value = 0;
    if (Setting.empty())
      continue;
    if (Known == allTraits().end() || !llvm::to_integer(Text, Value, 10) ||
        !Known->whyNot(Value).empty())
      return error("'" + Setting + "' is not a trait that a target can have");
    T.*Known->Field = Value;
  }
  return Error::success();
}

/// Checks for the features that the platform's ABI cannot do without.
static Error checkEssentials(const Target &T) {
  std::vector<StringRef> Needed;
  if (T.On->Arch == Architecture::X86)
    Needed = {"64bit", "sse2"};
  else if (T.On->Arch == Architecture::Arm64)
    Needed = {"neon"};
  else if (T.On->Arch == Architecture::RiscV)
    Needed = T.On->is64Bit() ? std::vector<StringRef>{"64bit", "m", "a", "d"}
                             : std::vector<StringRef>{"32bit"};
  else if (T.On->Arch == Architecture::Wasm)
    Needed = {"bulk-memory"};
  else if (T.On->hasSystem())
    Needed = {"aclass", "vfp3d16"};
  else if (StringRef(T.Name.Triple).ends_with("hf"))
    Needed = {"fpregs"};
  if (T.On->Os == System::BareMetal && T.On->Arch == Architecture::Arm &&
      !T.has("mclass"))
    Needed.emplace_back("v7");
  for (StringRef Feature : Needed)
    if (!T.has(Feature))
      return error("'" + T.Name.str() + "' lacks the feature " + Feature +
                   ", which that triple needs");
  return Error::success();
}

static Expected<std::vector<std::string>>
readFeatures(StringRef List, const llvm::MCSubtargetInfo &Info) {
  std::vector<StringRef> Known;
  for (const auto &Feature : Info.getAllProcessorFeatures())
    Known.emplace_back(Feature.Key);
  std::vector<std::string> Features;
  SmallVector<StringRef> Asked;
  List.split(Asked, ',', -1, /*KeepEmpty=*/false);
  for (StringRef Feature : Asked) {
    Feature = Feature.trim();
    char Sign = Feature.consume_front("-") ? '-' : '+';
    Feature.consume_front("+");
    if (!llvm::is_contained(Known, Feature))
      return error("unknown CPU feature '" + Feature + "'",
                   offerNearest(Feature, Known));
    Features.push_back(Sign + Feature.str());
  }
  return Features;
}

/// Moves what follows the CPU in `cortex-a76+i8mm+nofp16` to the features.
static TargetName withoutExtensions(TargetName Name, const Platform &On) {
  auto [Cpu, Extensions] = StringRef(Name.Cpu).split('+');
  std::string Features;
  for (StringRef Extension : llvm::split(Extensions, '+')) {
    StringRef Sign = Extension.consume_front("no") ? "-" : "+";
    if (Extension == "fp16" && On.Arch == Architecture::Arm64)
      Extension = "fullfp16";
    if (!Extension.empty())
      Features = joined(Features, (Sign + Extension).str());
  }
  Name.Features = joined(Features, Name.Features);
  Name.Cpu = Cpu.str();
  return Name;
}

static std::unique_ptr<llvm::MCSubtargetInfo>
subtargetOf(const llvm::Triple &Triple, StringRef Cpu, StringRef Features) {
  std::string Ignored;
  return std::unique_ptr<llvm::MCSubtargetInfo>(
      llvm::TargetRegistry::lookupTarget(Triple, Ignored)
          ->createMCSubtargetInfo(Triple, Cpu, Features));
}

/// What may have been meant by \p Cpu, which \p Info's architecture lacks.
static std::string adviceForCpu(StringRef Cpu,
                                const llvm::MCSubtargetInfo &Info) {
  for (const auto &Feature : Info.getAllProcessorFeatures())
    if (Cpu == Feature.Key)
      return text("that is a feature: give --features=+{0}", Cpu);
  for (const Platform &Other : allPlatforms()) {
    initializeBackEnd(Other);
    llvm::Triple Triple(llvm::Triple::normalize(Other.Triple));
    if (subtargetOf(Triple, Other.BaselineCpu, "")->isCPUStringValid(Cpu))
      return text("that CPU has the architecture {0}: give a --target for it",
                  Other.Triple.split('-').first);
  }
  std::vector<StringRef> Known;
  for (const auto &Processor : Info.getAllProcessorDescriptions())
    Known.emplace_back(Processor.Key);
  return offerNearest(Cpu, Known);
}

Expected<Target> resolveTarget(const TargetName &Name) {
  std::string Written = Name.Triple.empty() ? hostTriple() : Name.Triple;
  Target Result;
  const Platform *On = Result.On = findPlatform(Written);
  if (!On)
    return error("cannot generate code for the target '" + Written + "'",
                 "'tensorc targets' lists the targets");
  if (namesSeveralCpus(Name.Cpu)) {
    TC_TRY(auto Listed, listCpus(Name.Cpu, *On));
    TargetName First = Name;
    First.Cpu = Listed[0].Name;
    return resolveTarget(First);
  }
  if (StringRef(Name.Cpu).contains('+'))
    return resolveTarget(withoutExtensions(Name, *On));
  bool IsNative =
      Name.Cpu == "native" || (Name.Triple.empty() && Name.Cpu.empty());
  const Platform *Host = findPlatform(hostTriple());
  if (IsNative && (!Host || Host->Arch != On->Arch))
    return error("this machine's CPU cannot run " + Written,
                 "give --cpu a name, or leave it out");
  std::string Cpu =
      Name.Cpu.empty() ? baselineCpu(*On, Written).str() : Name.Cpu;
  if (IsNative)
    Cpu = llvm::sys::getHostCPUName();

  initializeBackEnd(*On);
  llvm::Triple Triple(canonicalTriple(*On, Written, Cpu));
  auto Describe = [&](StringRef Processor, StringRef Features) {
    return subtargetOf(Triple, Processor, Features);
  };
  std::unique_ptr<llvm::MCSubtargetInfo> Baseline =
      Describe(On->BaselineCpu, "");
  if (!Baseline->isCPUStringValid(Cpu))
    return error("unknown CPU '" + Cpu + "' for " + Written,
                 adviceForCpu(Cpu, *Baseline));
  TC_TRY(auto Features, readFeatures(Name.Features, *Baseline));
  if (IsNative) {
    std::vector<std::string> Own =
        hostDifferences(enabledFeatures(*Describe(Cpu, "")));
    Features.insert(Features.begin(), Own.begin(), Own.end());
  }
  Result.Name = {Triple.str(), Cpu, llvm::join(Features, ","), Name.Traits,
                 Name.Device};
  Result.EnabledFeatures =
      enabledFeatures(*Describe(Cpu, Result.allFeatures()));
  // If fp64 outlives the FPU, LLVM selects conversions that it then lacks.
  if (!Result.hasFpu() && Result.EnabledFeatures.erase("fp64"))
    Result.Name.refine({.Features = "-fp64"});
  TC_CHECK(checkEssentials(Result));
  describeHardware(Result);
  TC_CHECK(applyTraits(Result));
  return Result;
}

} // namespace tensorc
