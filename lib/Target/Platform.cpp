#include "Target/Platform.h"

#include "Target/DynamicLinker.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/TargetParser/ARMTargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

namespace tensorc {
using llvm::Triple;

ArrayRef<Platform> allPlatforms() {
  using enum Architecture;
  static constexpr Platform Table[] = {
      {"linux-x86_64", X86, System::Linux, "x86_64-linux-gnu", "x86-64", "",
       ".so"},
      {"linux-aarch64", Arm64, System::Linux, "aarch64-linux-gnu", "generic",
       "+neon", ".so"},
      {"linux-armv7", Arm, System::Linux, "armv7-linux-gnueabihf", "generic",
       "+vfp3d16", ".so"},
      {"linux-riscv64", RiscV, System::Linux, "riscv64-linux-gnu",
       "generic-rv64", "+m,+a,+f,+d,+c,+zicsr", ".so"},
      {"android", Arm64, System::Android, "aarch64-linux-android", "generic",
       "+neon", ".so"},
      {"android-x86_64", X86, System::Android, "x86_64-linux-android",
       "x86-64-v2", "", ".so"},
      {"android-armv7", Arm, System::Android, "armv7a-linux-androideabi",
       "generic", "+vfp3,+neon", ".so"},
      {"windows-aarch64", Arm64, System::Windows, "aarch64-pc-windows-msvc",
       "generic", "+neon", ".dll"},
      {"windows", X86, System::Windows, "x86_64-pc-windows-msvc", "x86-64", "",
       ".dll"},
      {"macos", Arm64, System::Mac, "arm64-apple-macosx11.0.0", "apple-m1",
       "+neon", ".dylib"},
      {"macos-x86_64", X86, System::Mac, "x86_64-apple-macosx11.0.0", "x86-64",
       "", ".dylib"},
      {"ios", Arm64, System::Mac, "arm64-apple-ios14.0.0", "apple-a7", "+neon",
       ".dylib"},
      {"ios-simulator", Arm64, System::Mac, "arm64-apple-ios14.0.0-simulator",
       "apple-m1", "+neon", ".dylib"},
      {"wasm32", Wasm, System::Wasm, "wasm32-unknown-unknown", "generic",
       "+simd128,+bulk-memory", ".wasm"},
      {"bare-arm", Arm, System::BareMetal, "thumbv7em-none-eabihf", "cortex-m4",
       "", ""},
      {"bare-aarch64", Arm64, System::BareMetal, "aarch64-none-elf", "generic",
       "+neon", ""},
      {"bare-riscv32", RiscV, System::BareMetal, "riscv32-unknown-none-elf",
       "generic-rv32", "+m,+c", ""},
  };
  return Table;
}

StringRef Platform::abiName() const {
  // On 32-bit RISC-V it follows from the features, as it does for GCC's -march.
  return Arch == Architecture::RiscV && is64Bit() ? "lp64d" : "";
}

// Link/ElfFiles.cpp writes the notes that go with these.
BranchProtection Platform::branchProtection() const {
  static constexpr StringRef X86Flags[] = {"cf-protection-branch",
                                           "cf-protection-return"};
  static constexpr StringRef Arm64Flags[] = {"branch-target-enforcement",
                                             "sign-return-address",
                                             "guarded-control-stack"};
  static constexpr BranchProtection::Attribute Arm64Attributes[] = {
      {"branch-target-enforcement"},
      {"guarded-control-stack"},
      {"sign-return-address", "non-leaf"},
      {"sign-return-address-key", "a_key"}};
  if (isElf() && Arch == Architecture::X86)
    return {X86Flags};
  if (isElf() && Arch == Architecture::Arm64)
    return {Arm64Flags, Arm64Attributes};
  return {};
}

bool Platform::widensMaskedLoads() const { return Arch == Architecture::X86; }

StringRef Platform::reassociationOption() const {
  return Arch == Architecture::X86 ? "x86-machine-combiner" : "";
}

StringRef Platform::usualLauncher() const {
  if (Os == System::Windows && Arch == Architecture::X86)
    return "wine";
  if (Os != System::Linux && Os != System::Wasm)
    return "";
  switch (Arch) {
  case Architecture::X86:
    return "qemu-x86_64";
  case Architecture::Arm64:
    return "qemu-aarch64 -L /usr/aarch64-linux-gnu";
  case Architecture::Arm:
    return "qemu-arm -L /usr/arm-linux-gnueabihf";
  case Architecture::RiscV:
    return "qemu-riscv64 -L /usr/riscv64-linux-gnu";
  case Architecture::Wasm:
    return "node";
  }
  llvm_unreachable("every architecture has a case");
}

namespace {
/// A version of 32-bit Arm that runs with no system, and the least CPU that has
/// it.
struct Microcontroller {
  StringRef Version;
  StringRef LeastCpu;
};
} // namespace

/// Both fields are empty if \p Kind is no such version.
static Microcontroller microcontrollerOf(llvm::ARM::ArchKind Kind) {
  static constexpr Microcontroller Table[] = {
      {"thumbv6m", "cortex-m0"},       {"thumbv7m", "cortex-m3"},
      {"thumbv7em", "cortex-m4"},      {"thumbv8m.base", "cortex-m23"},
      {"thumbv8m.main", "cortex-m33"}, {"thumbv8.1m.main", "cortex-m55"},
      {"thumbv7r", "cortex-r5"},       {"thumbv8r", "cortex-r52"},
      {"thumbv7a", "cortex-a5"},       {"thumbv8a", "cortex-a32"},
      {"thumbv8.2a", "cortex-a55"}};
  for (const Microcontroller &Known : Table)
    if (llvm::ARM::parseArch(Known.Version) == Kind)
      return Known;
  return {};
}

/// LLVM reads each part of a triple by how it starts, so a misspelt one would
/// go unnoticed without this check.
static bool hasKnownParts(StringRef Written) {
  constexpr StringRef Known =
      "unknown none pc apple w64 linux gnu musl gnueabihf musleabihf android "
      "windows msvc mingw32 "
      "androideabi darwin macos macosx ios simulator sim wasi wasip emscripten "
      "eabi eabihf elf alpine redhat suse poky oe buildroot conda";
  auto Parts = llvm::to_vector(llvm::split(Written, '-'));
  // Each distribution, and each board's Yocto layer, has a vendor of its own.
  bool HasVendor = Parts.size() > 2 && Parts[2] == "linux";
  return llvm::all_of(
      llvm::drop_begin(Parts, HasVendor ? 2 : 1), [&](StringRef Part) {
        return llvm::any_of(llvm::split(Known, ' '), [&](StringRef Word) {
          return Word == Part || Word == Part.rtrim("0123456789.");
        });
      });
}

static bool hasNoSystem(const Triple &T) {
  return T.getOS() == Triple::UnknownOS && T.isOSBinFormatELF();
}

static StringRef x86PlatformName(const Triple &T) {
  if (T.isOSLinux())
    return T.isAndroid() ? "android-x86_64" : "linux-x86_64";
  return T.isOSWindows() ? "windows" : T.isMacOSX() ? "macos-x86_64" : "";
}

static StringRef arm64PlatformName(const Triple &T) {
  if (T.isOSLinux())
    return T.isAndroid() ? "android" : "linux-aarch64";
  if (hasNoSystem(T))
    return "bare-aarch64";
  // Rust writes the simulator as "sim", which LLVM does not know.
  if (T.isiOS())
    return T.getEnvironmentName().starts_with("sim") ? "ios-simulator" : "ios";
  return T.isOSWindows() ? "windows-aarch64" : T.isMacOSX() ? "macos" : "";
}

static StringRef armPlatformName(const Triple &T) {
  bool IsBare =
      T.getOS() == Triple::UnknownOS && (T.getEnvironment() == Triple::EABI ||
                                         T.getEnvironment() == Triple::EABIHF);
  llvm::ARM::ArchKind Version = llvm::ARM::parseArch(T.getArchName());
  bool IsVersionless = T.getArchName() == "arm" || T.getArchName() == "thumb";
  if (IsBare && (IsVersionless || !microcontrollerOf(Version).LeastCpu.empty()))
    return "bare-arm";
  if (!IsVersionless && llvm::ARM::parseArchVersion(T.getArchName()) < 7)
    return "";
  if (T.isAndroid())
    return "android-armv7";
  return T.isOSLinux() && T.isHardFloatABI() ? "linux-armv7" : "";
}

static StringRef platformName(const Triple &T) {
  switch (T.getArch()) {
  case Triple::x86_64:
    return x86PlatformName(T);
  case Triple::aarch64:
    // arm64e and arm64ec have calling conventions of their own.
    return T.isArm64e() || T.isWindowsArm64EC() ? "" : arm64PlatformName(T);
  case Triple::arm:
  case Triple::thumb:
    return armPlatformName(T);
  case Triple::riscv32:
    return hasNoSystem(T) ? "bare-riscv32" : "";
  case Triple::riscv64:
    return T.isOSLinux() && !T.isAndroid() ? "linux-riscv64" : "";
  case Triple::wasm32:
    return "wasm32";
  default:
    return "";
  }
}

const Platform *findPlatform(StringRef Written) {
  StringRef Name = hasKnownParts(Written)
                       ? platformName(Triple(Triple::normalize(Written)))
                       : "";
  const Platform *Found = llvm::find_if(
      allPlatforms(), [&](const Platform &P) { return P.Name == Name; });
  return Found == allPlatforms().end() ? nullptr : Found;
}

StringRef baselineCpu(const Platform &On, StringRef Written) {
  StringRef Least =
      On.Os == System::BareMetal && On.Arch == Architecture::Arm
          ? microcontrollerOf(llvm::ARM::parseArch(Written.split('-').first))
                .LeastCpu
          : "";
  return Least.empty() ? On.BaselineCpu : Least;
}

std::string canonicalTriple(const Platform &On, StringRef Written,
                            StringRef Cpu) {
  Triple Asked(Triple::normalize(Written));
  if (On.Os == System::BareMetal && On.Arch == Architecture::Arm) {
    StringRef Arch = microcontrollerOf(llvm::ARM::parseCPUArch(Cpu)).Version;
    return text("{0}-unknown-none-{1}", Arch.empty() ? "thumb" : Arch,
                Asked.getEnvironmentName());
  }
  Triple Usual(Triple::normalize(On.Triple));
  if (Asked.isMusl())
    Usual.setEnvironment(Asked.getEnvironment());
  // OpenWrt's tools also have short names, which leave out its C library.
  if (Written.ends_with("-openwrt-linux"))
    Usual.setEnvironment(Triple::Musl);
  return Usual.str();
}

std::string hostTriple() {
  Triple Host(llvm::sys::getProcessTriple());
  const Platform *On = findPlatform(Host.str());
  if (!On || On->Os != System::Linux)
    return Host.str();
  // A static tensorc also runs on a system whose C library is not its own.
  auto HasLibrary = [&](const Triple &T) {
    return llvm::sys::fs::exists(dynamicLinker(*On, T.str()));
  };
  Triple Musl = Host;
  Musl.setEnvironment(On->Arch == Architecture::Arm ? Triple::MuslEABIHF
                                                    : Triple::Musl);
  return !HasLibrary(Host) && HasLibrary(Musl) ? Musl.str() : Host.str();
}

} // namespace tensorc
