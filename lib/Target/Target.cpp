#include "Target/Target.h"

#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"

#include <mutex>

namespace tensorc {

std::string TargetName::str() const {
  return Triple + " " + Cpu + (Features.empty() ? "" : " " + Features);
}

void initializeBackEnds() {
  static std::once_flag Once;
  std::call_once(Once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
  });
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

Expected<Target> resolveTarget(const TargetName &Name) {
  initializeBackEnds();
  bool IsHost = Name.Triple.empty();
  llvm::Triple Triple(llvm::Triple::normalize(
      IsHost ? llvm::sys::getProcessTriple() : Name.Triple));
  std::string Ignored;
  const llvm::Target *BackEnd =
      llvm::TargetRegistry::lookupTarget(Triple, Ignored);
  if (!BackEnd || Triple.getArch() != llvm::Triple::x86_64 ||
      !Triple.isOSLinux() || Triple.isAndroid() || Triple.isX32())
    return error("cannot generate code for the target '" +
                     (IsHost ? Triple.str() : Name.Triple) + "'",
                 "the supported target is x86_64-linux-gnu");
  Triple.setVendor(llvm::Triple::UnknownVendor);
  auto Describe = [&](StringRef Cpu, StringRef Features) {
    return std::unique_ptr<llvm::MCSubtargetInfo>(
        BackEnd->createMCSubtargetInfo(Triple, Cpu, Features));
  };
  std::unique_ptr<llvm::MCSubtargetInfo> Baseline = Describe("x86-64", "");

  bool IsNative = Name.Cpu == "native" || (IsHost && Name.Cpu.empty());
  std::string Cpu = Name.Cpu.empty() ? "x86-64" : Name.Cpu;
  if (IsNative)
    Cpu = llvm::sys::getHostCPUName();
  if (!Baseline->isCPUStringValid(Cpu)) {
    std::vector<StringRef> Known;
    for (const auto &Processor : Baseline->getAllProcessorDescriptions())
      Known.emplace_back(Processor.Key);
    return error("unknown CPU '" + Cpu + "'", suggest(Cpu, Known));
  }

  std::vector<std::string> Features;
  if (IsNative)
    Features = hostDifferences(enabledFeatures(*Describe(Cpu, "")));
  std::vector<StringRef> Known;
  for (const auto &Feature : Baseline->getAllProcessorFeatures())
    Known.emplace_back(Feature.Key);
  SmallVector<StringRef> Asked;
  StringRef(Name.Features).split(Asked, ',', -1, /*KeepEmpty=*/false);
  for (StringRef Feature : Asked) {
    Feature = Feature.trim();
    char Sign = Feature.consume_front("-") ? '-' : '+';
    Feature.consume_front("+");
    if (!llvm::is_contained(Known, Feature))
      return error("unknown CPU feature '" + Feature + "'",
                   suggest(Feature, Known));
    Features.push_back(Sign + Feature.str());
  }

  Target Result;
  Result.Name = {Triple.str(), Cpu, llvm::join(Features, ",")};
  Result.EnabledFeatures =
      enabledFeatures(*Describe(Cpu, Result.Name.Features));
  if (!Result.has("64bit") || !Result.has("sse2"))
    return error("'" + Result.Name.str() + "' cannot run x86-64 code",
                 "x86-64 needs the features 64bit and sse2");
  describeX86(Result);
  return Result;
}

} // namespace tensorc
