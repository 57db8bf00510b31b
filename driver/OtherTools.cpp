#include "OtherTools.h"
#include "Cli11.h"

#include "llvm/Support/GlobPattern.h"
#include "llvm/TargetParser/RISCVISAInfo.h"

namespace tensorc::driver {

/// In both tables, the first pattern that matches counts.
static constexpr std::pair<StringRef, StringRef> Synonyms[] = {
    {"-c", "--emit=obj"},
    {"-S", "--emit=asm"},
    {"-shared", "--emit=shared"},
    {"-Oz", "-Os"},
    {"-Og", "-O1"},
    {"-O4", "-O3"},
    {"-g0", "--debug-info=false"},
    {"{-g[123],-ggdb*,-glldb,-gdwarf*,-gline-tables-only,-gmlt}", "-g"},
    {"-MMD", "--write-dependencies"}};

static constexpr std::pair<StringRef, StringRef> Advice[] = {
    {"--model-format",
     "leave it out: tensorc tells the format from the file's contents"},
    {"--desired-layout*", "leave it out: tensorc chooses layouts, and inputs "
                          "and outputs keep the model's"},
    {"{--cross-compiler*,--sysroot,-isysroot,--gcc-toolchain,-fuse-ld}",
     "tensorc needs no toolchain: give --target, as in --target "
     "aarch64-linux-gnu"},
    {"--target-host", "give the host as --target, and a GPU as --device"},
    {"{--dump-code,-emit-llvm,-E}",
     "give --emit=graph, --emit=llvm or --emit=asm, or --save-temps"},
    {"{--output-format,-f,-static}",
     "the output's name chooses its kind: .so, .a, .o or .tar"},
    {"{--executor*,--runtime*}",
     "leave it out: each library holds all the runtime that it needs"},
    {"{--workspace-pools*,--constant-pools*}",
     "give 'create' an arena, and bound it with --ram-budget"},
    {"--target-*", "give --cpu and --features"},
    {"--pass-config", "give --disabled-pass, or -O0 to -O3"},
    {"--mixed-precision*", "give --precision, and --keep-precision"},
    {"--rpc-*", "give --remote ssh://HOST"},
    {"{--number,--min-repeat-ms,--end-to-end}",
     "leave it out; 'tensorc run --repeat N --print-time' times whole calls"},
    {"{--tuner,--enable-autoscheduler,--early-stopping,--parallel,--tasks,"
     "--include-simple-tasks,--log-estimated-latency,--visualize}",
     "there is one search, which --trials and --time-limit bound"},
    {"{--cache-line-bytes,--num-cores,--vector-unit-bytes,--warp-size,--max-*}",
     "describe the machine in a .toml file, and give that as --target"},
    {"{-ffast-math,-Ofast,-ffp-*,-funsafe-math*}",
     "sums are already regrouped; see --precision, --math and "
     "--flush-subnormals"},
    {"{-fPIC,-fpic,-fPIE,-fpie}",
     "leave it out: the code is always position-independent"},
    {"{-fno-omit-frame-pointer,-pg}", "give -g"},
    {"{-fopenmp,-pthread}", "leave it out: each session has its own threads, "
                            "as many as TENSORC_NUM_THREADS says"},
    {"-mtune", "give --cpu"},
    {"{-mmacos*-version-min,-mi*os*-version-min}",
     "leave it out: the code runs on macOS 11 and iOS 14, and later"},
    {"-M[TQ]", "leave it out: the rule of -MD is for the file that -o names"},
    {"{-s,-fvisibility}", "leave it out: a library exports only its C API"},
    {"{-arch,-m32,-m64,-mtriple,-mabi,-mfloat-abi,-mthumb,-marm}",
     "that is part of --target; 'tensorc targets' lists the triples"},
    {"-m{avx*,sse*,fma,f16c,amx*,no-*,fpu}",
     "give features as in --features=+avx2,-fma"},
    {"{-I*,-L*,-l*,-Wl*}", "your own code is linked through --kernels"},
    {"{-W*,-w,-D*,-U*,-std*,-f*,-x,-pipe,-pedantic*,-nostd*}",
     "leave it out: tensorc compiles no C"}};

/// What the first row of \p Table that matches \p Word has, or nothing.
static StringRef lookUp(ArrayRef<std::pair<StringRef, StringRef>> Table,
                        StringRef Word) {
  constexpr size_t MostAlternatives = 16;
  for (auto [Pattern, Result] : Table)
    if (llvm::cantFail(llvm::GlobPattern::create(Pattern, MostAlternatives))
            .match(Word))
      return Result;
  return "";
}

std::string adviceFor(StringRef Flag) { return lookUp(Advice, Flag).str(); }

/// -march names a CPU on x86, but a version on Arm, as in armv8.2-a+dotprod,
/// and extensions on RISC-V, as in rv64gcv.
static std::string cpuForArchitecture(StringRef Written) {
  if (auto RiscV = llvm::expectedToOptional(llvm::RISCVISAInfo::parseArchString(
          Written, /*EnableExperimentalExtension=*/false)))
    return text("generic-rv{0}{1}", (*RiscV)->getXLen(),
                llvm::join((*RiscV)->toFeatures(), ""));
  auto [Version, Extensions] = Written.split('+');
  if (!Version.consume_front("arm") || !Version.consume_back("a"))
    return Written.str();
  Version.consume_back("-");
  std::string Cpu = ("generic+" + Version + (Version == "v7" ? "" : "a")).str();
  for (StringRef Extension : llvm::split(Extensions, '+'))
    if (!Extension.empty())
      Cpu += "+" + (Extension == "simd" ? "neon" : Extension.str());
  return Cpu;
}

/// The targets in TVM's list, such as "cuda, llvm -mattr=+avx,+fma".
static std::vector<std::string> splitTvmTargets(StringRef List) {
  std::vector<std::string> Targets;
  for (StringRef Part : llvm::split(List, ','))
    if (!Targets.empty() && (Part.starts_with("+") || Part.starts_with("-")))
      Targets.back() += "," + Part.str();
    else if (!Part.empty())
      Targets.push_back(Part.trim().str());
  return Targets;
}

static bool isNumberList(StringRef Word) {
  return !Word.empty() &&
         Word.find_first_not_of("0123456789.,-/[] ") == StringRef::npos &&
         llvm::any_of(Word, llvm::isDigit);
}

namespace {
class Translation {
public:
  Translation(ArrayRef<std::string> Words, ArrayRef<Subcommand> All)
      : Rest(Words), All(All) {
    while (!Rest.empty() && Rest[0] != "--")
      translate(Rest.consume_front());
    addTargetOptions();
    llvm::append_range(Done, Rest);
  }

  std::vector<std::string> Done;

private:
  /// From --target-KIND-KEY VALUE, as in --target-llvm-mcpu haswell.
  struct TargetOption {
    std::string Kind;
    std::string Key;
    std::string Value;
  };

  /// The flag of any subcommand that \p Name spells, or null.
  [[nodiscard]] const Flag *flagSpelled(StringRef Name) const {
    for (const Subcommand &Sub : All)
      for (const Flag &F : Sub.Flags)
        if (llvm::is_contained(F.Spellings, Name))
          return &F;
    return nullptr;
  }

  /// What follows the `=` of \p Word, or else the next word.
  StringRef peekAtValue(StringRef Word) {
    return Word.contains('=') ? Word.split('=').second
           : Rest.empty()     ? ""
                              : StringRef(Rest[0]);
  }
  StringRef takeValue(StringRef Word) {
    StringRef Value = peekAtValue(Word);
    if (!Word.contains('=') && !Rest.empty())
      Rest = Rest.drop_front();
    return Value;
  }

  /// \p Word with the dashes that its flag has. People mix up one and two, and
  /// `_` and `-`, and a word processor turns two into a long one.
  [[nodiscard]] std::string withUsualDashes(StringRef Word) const {
    StringRef Bare = Word;
    if (!Bare.consume_front("--") && !Bare.consume_front("-") &&
        !Bare.consume_front("\u2013") && !Bare.consume_front("\u2014"))
      return Word.str();
    std::string Name = Bare.split('=').first.str();
    std::string Value = Bare.substr(Name.size()).str();
    llvm::replace(Name, '_', '-');
    if (llvm::is_contained({"march", "mcpu", "mattr"}, StringRef(Name)))
      return "-" + Name + Value;
    return Word.starts_with("--") || flagSpelled("--" + Name)
               ? "--" + Name + Value
               : Word.str();
  }

  void translate(StringRef Typed) {
    StringRef Synonym = lookUp(Synonyms, Typed);
    std::string Word =
        Synonym.empty() ? respell(withUsualDashes(Typed)) : Synonym.str();
    StringRef Name = StringRef(Word).split('=').first;
    StringRef Value = peekAtValue(Word);
    if (Name == "--target")
      Target = Value;
    if (auto [Kind, Key] = Name.substr(strlen("--target-")).split('-');
        Name.starts_with("--target-") && !Key.empty()) {
      TargetOptions.push_back({Kind.str(), Key.str(), takeValue(Word).str()});
    } else if (Name == "-march") {
      Done.push_back("--cpu=" + cpuForArchitecture(takeValue(Word)));
    } else if (Word == "--print-top" && !Value.empty() &&
               llvm::all_of(Value, llvm::isDigit)) {
      Done.push_back("--top=" + takeValue(Word).str());
    } else if (Word == "-O" && Value.size() != 1) {
      Done.emplace_back("-O1");
    } else if (Name == "--output" && Done[0] == "run") {
      keep("--outputs" + Word.substr(Name.size()));
    } else {
      keep(Word);
    }
  }

  /// Passes \p Word on with its value, which is no flag whatever it looks like.
  void keep(const std::string &Word) {
    Done.push_back(Word);
    const Flag *F = flagSpelled(Word);
    if (!F || F->Values == Flag::Takes::Nothing || Rest.empty())
      return;
    Done.push_back(Rest.consume_front());
    if (F->Name == "pixel-mean" || F->Name == "pixel-std")
      while (!Rest.empty() && isNumberList(Rest[0]))
        Done.back() += " " + Rest.consume_front();
  }

  /// Adds each option to the target of its kind. A triple or a preset has no
  /// options, but takes the flags that mean the same.
  void addTargetOptions() {
    std::vector<std::string> Targets = splitTvmTargets(Target);
    auto KindOf = [](StringRef Own) { return llvm::getToken(Own).first; };
    bool IsTvms = Targets.empty() ||
                  llvm::is_contained({"llvm", "cuda", "opencl", "rocm", "dnnl"},
                                     KindOf(Targets[0]));
    for (const TargetOption &Option : TargetOptions) {
      std::string Written = "-" + Option.Key + "=" + Option.Value;
      if (!IsTvms) {
        bool HasFlag = Option.Kind == "llvm" && respell(Written) != Written;
        Done.push_back(HasFlag ? respell(Written)
                               : "--target-" + Option.Kind + Written);
        continue;
      }
      auto Own = llvm::find_if(
          Targets, [&](StringRef Each) { return KindOf(Each) == Option.Kind; });
      if (Own == Targets.end())
        Own = Targets.insert(Option.Kind == "llvm" ? Own : Targets.begin(),
                             Option.Kind);
      *Own += " " + Written;
    }
    if (IsTvms && !TargetOptions.empty())
      Done.push_back("--target=" + llvm::join(Targets, ", "));
  }

  ArrayRef<std::string> Rest;
  ArrayRef<Subcommand> All;
  std::string Target;
  std::vector<TargetOption> TargetOptions;
};
} // namespace

std::vector<std::string> translateFlags(ArrayRef<std::string> Words,
                                        ArrayRef<Subcommand> All) {
  return Translation(Words, All).Done;
}

} // namespace tensorc::driver
