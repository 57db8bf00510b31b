#include "Target/Descriptions.h"

#include "Support/Embedded.h"
#include "Support/Nearest.h"
#include "Support/Text.h"
#include "Support/Toml.h"
#include "Support/Warning.h"

#include "llvm/Support/Path.h"
#include "llvm/TargetParser/Triple.h"

namespace tensorc {
namespace embedded {
extern const Folder Presets;
} // namespace embedded

static StringRef presetText(StringRef Name) {
  return embedded::Presets[Name.str() + ".toml"];
}

std::vector<StringRef> presetNames() {
  std::vector<StringRef> Names;
  for (const embedded::File &F : embedded::Presets.Files)
    Names.push_back(llvm::sys::path::stem(F.Name));
  return Names;
}

/// An ABI is part of the triple, so this changes that, or checks it.
static Error applyAbi(TargetName &Machine, StringRef Abi) {
  std::string &Triple = Machine.Triple;
  StringRef Soft = Triple;
  Soft.consume_back("hf");
  if (Soft.ends_with("eabi") &&
      llvm::is_contained({"hard", "soft", "softfp"}, Abi))
    Triple = Soft.str() + (Abi == "hard" ? "hf" : "");
  else if (Abi != "hard" && (Abi != "lp64d" || !Soft.starts_with("riscv64")))
    return error("'" + Triple + "' has no ABI called '" + Abi + "'",
                 "32-bit Arm has hard, softfp and soft, and RISC-V has lp64d");
  // No triple says softfp, so a feature does.
  auto Features = llvm::to_vector(llvm::split(Machine.Features, ','));
  llvm::erase_if(Features,
                 [](StringRef F) { return F.empty() || F == SoftFp; });
  if (Abi == "softfp")
    Features.push_back(SoftFp);
  Machine.Features = llvm::join(Features, ",");
  return Error::success();
}

static Expected<Preset> readDescription(StringRef Name, StringRef From,
                                        unsigned Depth);

static Error readTraits(const TomlValue &Root, TargetName &Machine) {
  for (StringRef Group : {"vectors", "caches", "budgets"}) {
    const TomlValue *Table = Root.find(Group);
    if (!Table)
      continue;
    std::vector<StringRef> Keys;
    for (const Trait &T : allTraits())
      if (T.Name.starts_with(Group))
        Keys.push_back(T.Name.split('.').second);
    TC_CHECK(Table->allowOnly(Keys));
    for (const Trait &T : allTraits()) {
      const TomlValue *Given = T.Name.starts_with(Group)
                                   ? Table->find(T.Name.split('.').second)
                                   : nullptr;
      if (!Given)
        continue;
      TC_TRY(int64_t Number, Given->integer());
      if (std::string Why = T.whyNot(Number); !Why.empty())
        return errorAt(Given->Place, Why);
      Machine.refine({.Traits = text("{0}={1}", T.Name, Number)});
    }
  }
  return Error::success();
}

static Expected<Preset> parseDescription(const TomlValue &Root, StringRef Path,
                                         unsigned Depth) {
  TC_CHECK(Root.checkFormat(TargetFormatVersion));
  TC_CHECK(Root.allowOnly({"format", "inherits", "summary", "triple", "cpu",
                           "features", "abi", "device", "rocm_path", "vectors",
                           "caches", "budgets"}));
  if (Root.Items.empty())
    return errorAt(Path, "this description is empty",
                   "give it a 'triple', or 'inherits' and a preset");
  Preset P;
  if (const TomlValue *Parent = Root.find("inherits")) {
    TC_TRY(std::string Name, Parent->string());
    Expected<Preset> Inherited = readDescription(Name, Path, Depth + 1);
    if (!Inherited)
      return withPlace(Inherited.takeError(), Parent->Place);
    P = *Inherited;
  }
  TC_TRY(P.Summary, Root.string("summary"));
  TC_TRY(std::string Device, Root.string("device"));
  P.Machine.refine({.Device = Device});
  TC_TRY(std::string Rocm, Root.string("rocm_path"));
  if (!Rocm.empty())
    P.RocmPath =
        llvm::sys::path::is_absolute(Rocm) ? Rocm : siblingPath(Path, Rocm);
  // Each is checked as it is added, so that an error has its place.
  for (auto [Key, Field] : {std::pair("triple", &TargetName::Triple),
                            std::pair("cpu", &TargetName::Cpu),
                            std::pair("features", &TargetName::Features)}) {
    const TomlValue *Given = Root.find(Key);
    if (!Given)
      continue;
    TargetName Part;
    TC_TRY(auto Words, Given->strings());
    Part.*Field = llvm::join(Words, ",");
    P.Machine.refine(Part);
    if (const TomlValue *Abi = Root.find("abi");
        Abi && Field == &TargetName::Triple)
      llvm::consumeError(applyAbi(
          P.Machine, llvm::expectedToOptional(Abi->string()).value_or("")));
    TC_CHECK(withPlace(resolveTarget(Field == &TargetName::Triple
                                         ? TargetName{P.Machine.Triple}
                                         : P.Machine)
                           .takeError(),
                       Given->Place));
  }
  if (const TomlValue *Abi = Root.find("abi")) {
    TC_TRY(std::string Name, Abi->string());
    TC_CHECK(withPlace(applyAbi(P.Machine, Name), Abi->Place));
  }
  TC_CHECK(readTraits(Root, P.Machine));
  return P;
}

static bool namesFile(StringRef Name) {
  return Name.ends_with_insensitive(".toml");
}

/// A file's path counts from the folder of \p From.
static Expected<Preset> readDescription(StringRef Name, StringRef From,
                                        unsigned Depth) {
  constexpr unsigned MaxDepth = 16;
  if (Depth > MaxDepth)
    return error("the descriptions inherit from each other in a circle");
  std::string Path =
      llvm::sys::path::is_absolute(Name) ? Name.str() : siblingPath(From, Name);
  Bytes Text{presetText(Name), {}};
  if (namesFile(Name)) {
    TC_TRY(Text, readText(Path));
  } else if (Text.Data.empty()) {
    return error("there is no preset called '" + Name + "'",
                 suggest(Name, presetNames()));
  }
  TC_TRY(TomlValue Root, TomlValue::parse(Text.Data, Path));
  return parseDescription(Root, Path, Depth);
}

std::vector<Preset> allPresets() {
  std::vector<Preset> All;
  for (StringRef Name : presetNames()) {
    All.push_back(llvm::cantFail(readDescription(Name, "", 0)));
    All.back().Name = Name;
  }
  return All;
}

/// Applies the options after TVM's `llvm`.
static Error applyTvmOptions(TargetName &Machine, ArrayRef<StringRef> Words) {
  // These chose between TVM's own runtimes and schedules.
  constexpr StringRef Ignored[] = {"device",     "keys",        "model",
                                   "system-lib", "link-params", "runtime",
                                   "executor",   "num-cores",   "opt-level"};
  StringRef Abi;
  for (StringRef Word : Words) {
    auto [Key, Value] = Word.ltrim('-').split('=');
    Value = Value.trim("'\"");
    if (Key == "mtriple" || Key == "target") {
      Machine.Triple = Value;
    } else if (Key == "mcpu" || Key == "arch") {
      Machine.Cpu = Value;
    } else if (Key == "mattr") {
      Machine.refine({.Features = Value.str()});
    } else if (Key == "mfloat-abi" || Key == "mabi") {
      Abi = Value;
    } else if (Key == "libs") {
      return error("unknown option '" + Word + "' in the target",
                   "leave it out, or give --offload dnnl");
    } else if (!llvm::is_contained(Ignored, Key)) {
      std::vector<StringRef> Known{"mtriple", "mcpu", "mattr", "mfloat-abi",
                                   "mabi"};
      llvm::append_range(Known, Ignored);
      return error("unknown option '" + Word + "' in the target",
                   offerNearest(Key, Known));
    }
  }
  return Abi.empty() ? Error::success() : applyAbi(Machine, Abi);
}

/// The device that \p Word stands for as a target, or nothing.
static StringRef deviceNamed(StringRef Word) {
  if (Word == "amdgcn-amd-amdhsa")
    return "rocm";
  if (Word == "nvptx64-nvidia-cuda" || Word == "nvptx")
    return "cuda";
  return llvm::is_contained({"cuda", "opencl", "rocm"}, Word) ? Word : "";
}

/// Apple's triples may name the oldest system that the code must run on.
static void warnOfOldSystem(StringRef Written, const Platform &On) {
  auto Parsed = [](StringRef Name) {
    return llvm::Triple(llvm::Triple::normalize(Name));
  };
  llvm::VersionTuple Asked = Parsed(Written).getOSVersion();
  llvm::VersionTuple Least = Parsed(On.Triple).getOSVersion();
  if (!Asked.empty() && Asked < Least)
    warn("", text("'{0}' asks for version {1}, but the code needs {2} or later",
                  Written, Asked.getAsString(), Least.getMajor()));
}

/// What may have been meant by \p Written, which is no triple of tensorc's.
static std::string adviceForTarget(StringRef Written) {
  // Yocto and OpenWrt leave the float ABI out of their triples.
  std::string Hard = Written.str() + "hf";
  if (StringRef Start = Written; Start.consume_back("muslgnueabi"))
    Hard = Start.str() + "musleabihf";
  if (findPlatform(Hard))
    return "Linux on 32-bit Arm needs the hard-float ABI; for that, give '" +
           Hard + "'";
  // These are TVM's kinds of target.
  StringRef Kind =
      Written.take_until([](char C) { return C == ' ' || C == ','; });
  if (llvm::is_contained({"c", "cmsis-nn", "ethos-u"}, Kind))
    return "for a microcontroller, give a preset such as cortex-m55, and write "
           "a .o file";
  if (llvm::is_contained({"metal", "vulkan", "webgpu", "tensorrt"}, Kind))
    return "for a GPU, give --device opencl, cuda or rocm";
  if (Kind.starts_with("{") || Written.ends_with(".json"))
    return "write TVM's target as a string, as in \"llvm -mcpu=haswell\"";
  std::vector<StringRef> Known = presetNames();
  for (const Platform &P : allPlatforms())
    Known.push_back(P.Triple);
  return offerNearest(Written, Known);
}

static Expected<Preset> readHost(StringRef Written) {
  if (namesFile(Written) || !presetText(Written).empty()) {
    TC_TRY(Preset Described, readDescription(Written, "", 0));
    if (Described.Machine.Triple.empty())
      Described.Machine = {
          hostTriple(),
          Described.Machine.Cpu.empty() ? "native" : Described.Machine.Cpu,
          Described.Machine.Features, Described.Machine.Traits,
          Described.Machine.Device};
    return Described;
  }
  SmallVector<StringRef> Words;
  llvm::SplitString(Written, Words);
  TargetName Machine{Written.str()};
  if (!Words.empty() && Words[0] == "llvm") {
    Machine.Triple = hostTriple();
    TC_CHECK(applyTvmOptions(Machine, ArrayRef(Words).drop_front()));
  }
  const Platform *On = findPlatform(Machine.Triple);
  if (!On)
    return error("cannot generate code for the target '" + Machine.Triple + "'",
                 adviceForTarget(Machine.Triple));
  warnOfOldSystem(Machine.Triple, *On);
  return Preset{.Machine = Machine};
}

Expected<Preset> readTarget(const TargetName &Flags) {
  // TVM lists a device before its host, as in "cuda, llvm".
  if (auto [First, Host] = StringRef(Flags.Triple).split(',');
      !deviceNamed(llvm::getToken(First).first).empty() &&
      Host.ltrim().starts_with("llvm")) {
    TC_TRY(Preset Gpu,
           readTarget({.Triple = First.str(), .Device = Flags.Device}));
    return readTarget({Host.trim().str(), Flags.Cpu, Flags.Features,
                       Flags.Traits, Gpu.Machine.Device});
  }
  SmallVector<StringRef> Words;
  llvm::SplitString(Flags.Triple, Words);
  StringRef Device = Words.empty() ? "" : deviceNamed(Words[0]);
  if (Device.empty()) {
    TC_TRY(Preset Host, readHost(Flags.Triple));
    Host.Machine.refine(
        {"", Flags.Cpu, Flags.Features, Flags.Traits, Flags.Device});
    return Host;
  }
  // The host is then this machine's triple, and --cpu names the device's chip.
  TargetName Chip;
  TC_CHECK(applyTvmOptions(Chip, ArrayRef(Words).drop_front()));
  Chip.refine({.Cpu = Flags.Cpu});
  if (!Flags.Device.empty())
    return usageError("--target and --device both name a device",
                      "give the host as --target");
  return Preset{
      .Machine = {hostTriple(), "", Flags.Features, "",
                  Device.str() + (Chip.Cpu.empty() ? "" : ":" + Chip.Cpu)}};
}

} // namespace tensorc
