// The subcommands and their flags.
#include "Options.h"

#include "Cli11.h"
#include "OtherTools.h"
#include "ResponseFiles.h"

#include "BuiltIns.h"
#include "Support/Nearest.h"
#include "Target/CompilerMacros.h"
#include "Target/Descriptions.h"

#include "llvm/Support/Path.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <cmath>

namespace tensorc::driver {
namespace {

/// The names of the values of Command after None, in their order.
constexpr StringRef Commands[] = {"compile",   "run",     "opt",  "inspect",
                                  "operators", "targets", "tune", "compare"};

class CommandLine {
public:
  CommandLine() {
    App.require_subcommand(1);
    App.set_version_flag("--version", "tensorc " + tensorcVersion().str());
    App.footer("With no subcommand, tensorc compiles: tensorc model.onnx -o "
               "libmodel.so");
    addCompile(*addCommand("compile",
                           "Compile a model, or resume from a stage's file"));
    addRun(
        *addCommand("run", "Run an artifact, or compile a model and run it"));
    addCompare(
        *addCommand("compare", "List the error of each tensor inside a model"));
    addTune(
        *addCommand("tune", "Search for faster schedules, and record them"));
    addOpt(*addCommand("opt", "Run named passes on IR text"));
    addInspect(*addCommand("inspect", "Describe a model or an artifact"));
    App.add_subcommand("operators", "List the ONNX operators that tensorc has");
    App.add_subcommand("targets",
                       "List the triples and presets that tensorc knows");
  }

  /// \p Typed starts with a subcommand, or with a flag that needs none.
  Expected<Options> parse(ArrayRef<std::string> Typed) {
    std::vector<std::string> Words = translateFlags(Typed, describe());
    if (llvm::is_contained(Words, "--print-search-dirs"))
      for (CLI::App *Sub : App.get_subcommands({}))
        for (CLI::Option *Option : Sub->get_options())
          Option->required(false);
    std::ranges::reverse(Words);
    try {
      App.parse(Words);
    } catch (const CLI::Success &Request) {
      App.exit(Request);
      return Options();
    } catch (const CLI::ParseError &Problem) {
      TC_CHECK(refuseExtras());
      StringRef Cause = Problem.what();
      StringRef Usual = Cause.consume_front("--opt-level") ? "-O" : "";
      if (!Usual.empty() && Cause.starts_with(": fast"))
        return usageError("unknown flag '-Ofast'", adviceFor("-Ofast"));
      return usageError(Usual + Cause,
                        "see 'tensorc " + chosenName() + " --help'");
    }
    TC_CHECK(refuseExtras());
    O.Job = static_cast<Command>(1 + llvm::find(Commands, chosenName()) -
                                 std::begin(Commands));
    C.Available = &builtIns();
    TargetName Named = C.Machine;
    if (Named.Device == "cpu")
      Named.Device.clear();
    O.HasCodeFlags = !Named.empty() || !OptLevel.empty() || !Math.empty() ||
                     !C.Offload.empty() || !C.TuningRecords.empty() ||
                     C.FlushSubnormals || !CompilerMacros.empty() ||
                     !PrecisionName.empty() || !C.KeptPrecise.empty() ||
                     C.DebugInfo || !Pixels.Order.empty();
    TC_TRY(O.Defaults, applyDefaults(App, Configs));
    TC_CHECK(explainDefaults(interpret(), O.Defaults));
    if (PrintsSearch) {
      for (const BackEnd *Known : C.Available->BackEnds)
        if (Known->PrintSearch)
          Known->PrintSearch(C.Device, llvm::outs());
      return Options();
    }
    return std::move(O);
  }

  [[nodiscard]] std::vector<Subcommand> describe() const {
    return describeFlags(App);
  }

private:
  CLI::App *addCommand(const std::string &Name, const std::string &Job) {
    CLI::App *Sub = App.add_subcommand(Name, Job)->allow_extras();
    // As with a compiler, a later flag overrides an earlier one.
    Sub->option_defaults()->multi_option_policy(
        CLI::MultiOptionPolicy::TakeLast);
    Sub->add_option("input", C.Input,
                    "The file to read, or - for standard input")
        ->required();
    Sub->add_option("--params", C.Params,
                    "An MXNet symbol's weights (default: the NAME-EPOCH.params "
                    "beside it)")
        ->type_name("FILE");
    Sub->add_option("--kernels", C.Kernels,
                    "Your own operators and micro-kernels, in TOML")
        ->type_name("FILE");
    addList(*Sub, "--config", Configs, "Take defaults for flags from TOML")
        ->type_name("FILE");
    addList(*Sub, "--input-shapes", Shapes,
            "Fix inputs' shapes: \"x:[1,3,224,224] y:[1]\"");
    addList(*Sub, "--dim", Dimensions,
            "Fix a named dimension, or bound it: batch=1, length=1..512")
        ->delimiter(',');
    addList(*Sub, "--typical-dim", TypicalSizes,
            "The size of a dynamic dimension to schedule for: length=128")
        ->delimiter(',');
    addList(*Sub, "--state", C.State,
            "Keep an output, and feed it to an input in the next call: "
            "\"past.*=present.*\"");
    addList(*Sub, "--cut-inputs", C.Part.Inputs,
            "Start from these tensors of the model: a,b")
        ->delimiter(',');
    addList(*Sub, "--cut-outputs", C.Part.Outputs,
            "End in these tensors of the model: c,d")
        ->delimiter(',');
    Sub->add_option("--signature", C.Part.Signature,
                    "The function of a TFLite model to compile, by its key");
    return Sub;
  }

  /// A flag that may be repeated, with one value each time.
  static CLI::Option *addList(CLI::App &Sub, const std::string &Name,
                              std::vector<std::string> &Into,
                              const std::string &Help) {
    return Sub.add_option(Name, Into, Help)
        ->allow_extra_args(false)
        ->take_all();
  }

  /// The flags that decide what code a model gets.
  void addCodeFlags(CLI::App &Sub) {
    Sub.add_option("--target", C.Machine.Triple,
                   "A triple, a preset, a .toml file or TVM's string (default: "
                   "this machine)");
    Sub.add_option("--cpu", C.Machine.Cpu,
                   "The CPU, native, several as A,B,C, or all; also -mcpu=");
    Sub.add_option("--features", C.Machine.Features,
                   "As in +avx2,-fma; also -mattr=");
    for (auto [Kind, Help] :
         {std::pair("ram",
                    "On bare metal, the most for the arena and the stack: 48K"),
          std::pair(
              "flash",
              "On bare metal, the most for the code and the weights: 1M")})
      Sub.add_option_function<uint64_t>(
             text("--{0}-budget", Kind),
             [this, Kind](uint64_t Bytes) {
               C.Machine.refine(
                   {.Traits = text("budgets.{0}={1}", Kind, Bytes)});
             },
             Help)
          ->check(CLI::Range(uint64_t{1}, uint64_t{1} << 32).description(""))
          ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
          ->type_name("SIZE");
    Sub.add_option("--compiler-macros", CompilerMacros,
                   "Take the CPU's features from what 'cc -dM -E' wrote")
        ->type_name("FILE");
    Sub.add_option("--device", C.Machine.Device,
                   "Run on a GPU: opencl, rocm:gfx90a,gfx1100 or cuda:sm_80; "
                   "or on the cpu");
    Sub.add_option("-O,--opt-level", OptLevel,
                   "-O0 to -O3, or -Os (default: -O2)")
        ->check(CLI::IsMember({"0", "1", "2", "3", "s"}));
    Sub.add_option("--math", Math,
                   "strict: no algorithm that spreads a NaN or moves a tie")
        ->check(CLI::IsMember({"default", "strict"}));
    Sub.add_option("--precision", PrecisionName,
                   "What products may be computed in (default: f32)")
        ->check(CLI::IsMember(std::vector<std::string>(
            std::begin(PrecisionNames), std::end(PrecisionNames))));
    addList(
        Sub, "--keep-precision", C.KeptPrecise,
        "Keep in f32 the nodes whose name or operator matches this pattern");
    // Bound to the optional itself, CLI11 would set it even if it is not given.
    Sub.add_flag_function(
           "--flush-subnormals",
           [this](int64_t Value) { C.FlushSubnormals = Value > 0; },
           "Make calls treat subnormal floats as zero")
        ->take_last();
    Sub.add_option("--offload", C.Offload,
                   "Hand the subgraphs that it supports to a library: dnnl");
    Sub.add_flag("--dump-offloads", C.DumpOffloads,
                 "Show what went to the library, and why the rest did not");
    Sub.add_option("--tuning-records", C.TuningRecords,
                   "Use the schedules that 'tensorc tune' found")
        ->type_name("FILE");
    addList(Sub, "--disabled-pass", C.Passes.Disabled, "Skip a pass")
        ->delimiter(',');
    Sub.add_flag_function(
           "-g,--debug-info",
           [this](int64_t Value) { C.DebugInfo = Value > 0; },
           "Let a profiler or a debugger tell the node at an address")
        ->take_last();
    addPixelFlags(Sub);
  }

  void addPixelFlags(CLI::App &Sub) {
    Sub.add_option(
           "--pixels", Pixels.Order,
           "Take the picture as bytes, with these channels in each pixel")
        ->transform(CLI::IsMember({"rgb", "bgr", "rgba", "bgra", "gray"},
                                  CLI::ignore_case));
    Sub.add_option("--model-channels", Pixels.ModelOrder,
                   "The order that the model was trained on (default: rgb)")
        ->transform(CLI::IsMember({"rgb", "bgr"}, CLI::ignore_case));
    Sub.add_option("--pixel-scale", Pixels.Scale,
                   "First multiply each byte by this (default: 1/255)")
        ->type_name("FLOAT");
    Sub.add_option("--pixel-mean", Pixels.Mean,
                   "Then subtract this: one number, or one for each channel")
        ->type_name("FLOAT");
    Sub.add_option("--pixel-std", Pixels.Deviation, "Then divide by this")
        ->type_name("FLOAT");
    addList(Sub, "--pixel-inputs", Pixels.Inputs,
            "The inputs that are pictures (default: the only one that can be)")
        ->delimiter(',');
  }

  /// Those, and the flags that show what the passes do.
  void addPipelineFlags(CLI::App &Sub) {
    addCodeFlags(Sub);
    addList(Sub, "--print-ir-before", C.Passes.PrintBefore, "A pass, or all")
        ->delimiter(',');
    addList(Sub, "--print-ir-after", C.Passes.PrintAfter, "A pass, or all")
        ->delimiter(',');
    Sub.add_flag("--print-pass-times", C.Passes.PrintTimes,
                 "Show where the time goes");
    Sub.add_flag("--print-stats", C.PrintStats,
                 "Count the algorithms and schedules that are used");
  }

  void addDeviceFlags(CLI::App &Sub) {
    DeviceFlags &D = C.Device;
    Sub.add_option("--rocm-path", D.Rocm.Root, "Where ROCm is installed")
        ->type_name("FILE");
    Sub.add_option("--rocm-device-lib-path", D.Rocm.BitcodeFolder,
                   "The folder that holds ROCm's ocml.bc")
        ->type_name("FILE");
    Sub.add_option("--search-root", D.SearchRoot,
                   "Look for ROCm's standard folders under this one")
        ->type_name("FILE");
    Sub.add_flag("--print-search-dirs", PrintsSearch,
                 "Show where device bitcode is looked for, and stop");
    Sub.add_option("--code-object-version", D.CodeObjectVersion,
                   "Of AMD's code (default: 5)")
        ->check(CLI::IsMember({4, 5, 6}));
    Sub.add_option("--wavefront-size", D.WavefrontSize,
                   "Of AMD's code (default: 32 where the chip has it)")
        ->check(CLI::IsMember({32, 64}));
  }

  void addBuildFlags(CLI::App &Sub) {
    addPipelineFlags(Sub);
    addDeviceFlags(Sub);
    Sub.add_option("--module-name", C.ModuleName,
                   "The prefix of every exported symbol");
    Sub.add_option("--weights", C.Weights,
                   "Keep the weights in this separate file")
        ->type_name("FILE");
    Sub.add_flag("--dry-run", C.DryRun,
                 "Show the plan without running it; also -###");
    Sub.add_flag("-v,--verbose", C.Verbose, "Show the plan while running it");
    Sub.add_flag("--save-temps", C.SaveTemps, "Keep every stage's file");
  }

  void addCompile(CLI::App &Sub) {
    Sub.add_option("-o,--output", C.Output,
                   "The file to write, or - for standard output")
        ->type_name("FILE")
        ->required();
    Sub.add_option("--emit", Emit,
                   "graph, opt-graph, loops, opt-loops, device-source, "
                   "device-asm, device-binary, llvm, bc, asm, obj, static, "
                   "shared or exe (default: from the output's extension)");
    CLI::Option *Header =
        Sub.add_option("--header", C.Header,
                       "The C header (default: NAME.h beside the output)")
            ->type_name("FILE");
    Sub.add_flag("--no-header", C.NoHeader, "Write no header")
        ->excludes(Header);
    Sub.add_option("--soname", C.Soname, "Default: the output's file name");
    Sub.add_option("--implib", C.ImportLibrary,
                   "A DLL's import library (default: STEM.lib beside it)")
        ->type_name("FILE");
    addDependencyFlags(Sub);
    addBuildFlags(Sub);
  }

  void addDependencyFlags(CLI::App &Sub) {
    Sub.add_flag("--write-dependencies", WantsDepfile,
                 "List the files that were read, for make or ninja; also -MD");
    Sub.add_option("--dependency-file", C.Depfile,
                   "Where to list them (default: the output's name, ending in "
                   ".d); also -MF")
        ->type_name("FILE");
    Sub.add_flag("--phony-dependencies", C.PhonyDependencies,
                 "Let make go on when one of them is deleted; also -MP");
  }

  void addRunnerFlags(CLI::App &Sub) {
    RunOptions &R = O.Run;
    Sub.add_option("-i,--inputs", R.Inputs.Files,
                   "An .npz; .npy, .pb, PNG or JPEG files, in order or as "
                   "NAME=FILE; or a "
                   "folder of input_N.pb")
        ->type_name("FILE")
        ->take_all();
    Sub.add_option("--fill-mode", R.Inputs.FillMode,
                   "For inputs that are not given")
        ->check(CLI::IsMember({"zeros", "ones", "random"}));
    Sub.add_option("--threads", R.Threads,
                   "Default: TENSORC_NUM_THREADS, else every CPU")
        ->check(CLI::Range(0, 1024));
    Sub.add_option("--python", R.Python,
                   "Run under Python, with the functions that FILE registers")
        ->type_name("FILE");
    Sub.add_option(
        "--launcher", R.At.Launcher,
        "A command to run another machine's artifact under, such as qemu");
  }

  void addTune(CLI::App &Sub) {
    tune::Budget &T = O.Tune;
    Sub.add_option("-o,--output", C.Output,
                   "The records to write, or to go on from")
        ->type_name("FILE")
        ->required();
    Sub.add_option("--trials", T.Trials,
                   "Candidates to try, with those already recorded")
        ->capture_default_str()
        ->check(CLI::Range(1, 100000000));
    Sub.add_option("--time-limit", T.TimeLimit,
                   "Start no trial after this many seconds")
        ->check(CLI::Range(1, 100000000));
    Sub.add_option("--timeout", T.Timeout,
                   "Seconds until a candidate counts as hung (default: from "
                   "the kernel's usual time)")
        ->check(CLI::Range(1, 100000));
    addList(Sub, "--remote", O.Remotes,
            "Measure on ssh://HOST, or on several at once");
    addRunnerFlags(Sub);
    addBuildFlags(Sub);
  }

  void addRun(CLI::App &Sub) {
    RunOptions &R = O.Run;
    addRunnerFlags(Sub);
    addList(
        Sub, "--then", R.Inputs.LaterCalls,
        "Call the same session again, with these inputs: an .npz or a folder")
        ->type_name("FILE");
    Sub.add_option("-o,--outputs", R.Outputs,
                   "An .npz, or a folder/ for output_N.pb")
        ->type_name("FILE");
    Sub.add_option("--expect", R.Expect,
                   "Compare with these outputs, given as inputs are")
        ->type_name("FILE")
        ->take_all();
    Sub.add_option("--rtol", R.Allowed.Relative, "Relative tolerance")
        ->capture_default_str()
        ->check(CLI::NonNegativeNumber);
    Sub.add_option("--atol", R.Allowed.Absolute, "Absolute tolerance")
        ->capture_default_str()
        ->check(CLI::NonNegativeNumber);
    Sub.add_option("--repeat", R.Repeat, "Timed calls, after one that warms up")
        ->check(CLI::Range(1, 100000000));
    Sub.add_flag("--print-time", R.PrintTime, "Show how long a call takes");
    Sub.add_flag("--print-top", R.PrintTop,
                 "Show the first output's five largest values");
    Sub.add_option("--top", R.TopCount, "The same, but this many")
        ->check(CLI::Range(1, 100000000))
        ->each([&R](const std::string &) { R.PrintTop = true; });
    Sub.add_option(
           "--labels", R.Labels,
           "The same, with the classes' names from the lines of FILE, or JSON")
        ->type_name("FILE")
        ->each([&R](const std::string &) { R.PrintTop = true; });
    Sub.add_flag("--profile", R.Profile,
                 "Show each kernel's time, speed and source nodes");
    Sub.add_flag("--verify-weights", R.VerifyWeights,
                 "Check all of the --weights file against its hash");
    Sub.add_option("--remote", R.At.Remote, "Run it on ssh://HOST");
    Sub.add_flag("--json", O.Json, "Report as JSON");
    addBuildFlags(Sub);
  }

  void addCompare(CLI::App &Sub) {
    RunOptions &R = O.Run;
    addRunnerFlags(Sub);
    Sub.add_option(
           "--expect", R.Expect,
           "Another engine's tensors, by name (default: those of an -O0 build)")
        ->type_name("FILE")
        ->take_all();
    Sub.add_option("--rtol", R.Allowed.Relative,
                   "Point out the first error over this")
        ->capture_default_str()
        ->check(CLI::NonNegativeNumber);
    Sub.add_option("--remote", R.At.Remote, "Run it on ssh://HOST");
    Sub.add_flag("--json", O.Json, "Report as JSON");
    addCodeFlags(Sub);
    addDeviceFlags(Sub);
  }

  void addOpt(CLI::App &Sub) {
    Sub.add_option("-o,--output", C.Output, "Default: standard output");
    addList(Sub, "--passes", O.PassNames, "The passes to run, in order")
        ->delimiter(',');
    addPipelineFlags(Sub);
  }

  void addInspect(CLI::App &Sub) {
    CLI::Option *Json = Sub.add_flag("--json", O.Json, "Report as JSON");
    Sub.add_flag("--dot", O.Dot, "Draw the graph for Graphviz")->excludes(Json);
  }

  std::string chosenName() {
    return App.get_subcommands().empty() ? "compile"
                                         : App.get_subcommands()[0]->get_name();
  }

  Error refuseExtras() {
    CLI::App &Sub = *App.get_subcommand(chosenName());
    std::vector<std::string> Extras = Sub.remaining();
    llvm::erase(Extras, "--");
    if (Extras.empty())
      return Error::success();
    auto Flag = llvm::find_if(
        Extras, [](StringRef Word) { return Word.starts_with("-"); });
    if (Flag == Extras.end() || *Flag == "-") {
      std::string Near = C.Input == "micro"
                             ? "for a microcontroller, compile with a --target "
                               "such as cortex-m4f"
                             : suggest(C.Input, Commands);
      if (llvm::is_contained(Commands, C.Input))
        return usageError("the subcommand '" + C.Input + "' must come first");
      if (!Near.empty())
        return usageError("unknown subcommand '" + C.Input + "'", Near);
      return usageError(
          "there are two inputs, '" + C.Input + "' and '" + Extras[0] + "'",
          "the subcommands are " + llvm::join(ArrayRef(Commands), ", "));
    }
    StringRef Name = StringRef(*Flag).split('=').first;
    return usageError("unknown flag '" + Name + "'", remedyFor(Name));
  }

  /// What to do about \p Name, a flag that the chosen subcommand lacks.
  std::string remedyFor(StringRef Name) {
    std::vector<Subcommand> All = describe();
    std::vector<StringRef> Own;
    std::vector<StringRef> Takers;
    for (const Subcommand &Sub : All)
      for (const Flag &F : Sub.Flags) {
        if (Sub.Name == chosenName())
          Own.emplace_back(F.Spellings.back());
        if (llvm::is_contained(F.Spellings, Name))
          Takers.emplace_back(Sub.Name);
      }
    if (!Takers.empty())
      return text("it goes with 'tensorc {0}', and not with '{1}'",
                  llvm::join(Takers, "' or '"), chosenName());
    std::string Advice = adviceFor(Name);
    return Advice.empty() ? offerNearest(Name, Own) : Advice;
  }

  Error nameDepfile() {
    if (WantsDepfile && C.Depfile.empty()) {
      llvm::SmallString<128> Name(C.Output);
      llvm::sys::path::replace_extension(Name, "d");
      C.Depfile = Name.str();
    }
    if (!C.Depfile.empty() && isStream(C.Output))
      return usageError("a list of dependencies needs an output file",
                        "give -o FILE, or leave out -MD and -MF");
    return Error::success();
  }

  /// Turns the flags that were read as plain text into options.
  Error interpret() {
    // TVM lists a library before the target, as in "dnnl, llvm".
    if (auto [Library, Host] = StringRef(C.Machine.Triple).split(',');
        Library.trim() == "dnnl" && !Host.empty()) {
      C.Offload = Library.trim();
      C.Machine.Triple = Host.trim().str();
    }
    C.DropsDevice = C.Machine.Device == "cpu";
    if (C.DropsDevice)
      C.Machine.Device.clear();
    if (!C.Machine.Triple.empty()) {
      TC_TRY(Preset Described, readTarget(C.Machine));
      C.Machine = Described.Machine;
      C.Device.RocmRootOfTarget = Described.RocmPath;
    }
    if (!CompilerMacros.empty()) {
      TC_TRY(C.Machine, applyCompilerMacros(C.Machine, CompilerMacros));
    }
    // ROCm's paths rank below the environment if a config file gave them.
    for (const FlagDefault &Default : O.Defaults) {
      if (Default.Name == "rocm-path")
        std::swap(C.Device.Rocm.Root, C.Device.RocmOfConfig.Root);
      if (Default.Name == "rocm-device-lib-path")
        std::swap(C.Device.Rocm.BitcodeFolder,
                  C.Device.RocmOfConfig.BitcodeFolder);
    }
    TC_CHECK(nameDepfile());
    for (const std::string &Text : Shapes)
      TC_CHECK(C.Shapes.addShapes(Text));
    for (const std::string &Text : Dimensions)
      TC_CHECK(C.Shapes.addDimension(Text));
    for (const std::string &Text : TypicalSizes)
      TC_CHECK(C.Shapes.addTypicalSize(Text));
    TC_TRY(C.Pixels, Preprocessing::parse(Pixels));
    if (!OptLevel.empty())
      C.OptLevel = OptLevel[0];
    if (!Math.empty())
      C.StrictMath = Math == "strict";
    C.AllowedPrecision = precisionNamed(PrecisionName);
    if (std::isnan(O.Run.Allowed.Relative + O.Run.Allowed.Absolute))
      return usageError("a tolerance must be a number");
    C.TempsName = C.Output;
    C.Emit = stageNamed(Emit);
    if (!Emit.empty() && !C.Emit)
      return usageError("cannot emit '" + Emit + "'",
                        "the stages are graph, opt-graph, loops, opt-loops, "
                        "device-source, device-asm, device-binary, llvm, "
                        "bc, asm, obj, static, shared and exe");
    return Error::success();
  }

  CLI::App App{"Compiles trained models into self-contained libraries.",
               "tensorc"};
  Options O;
  CompileOptions &C = O.Compile;
  // These flags have no field of their own in the options.
  std::vector<std::string> Configs;
  bool WantsDepfile = false;
  bool PrintsSearch = false;
  std::vector<std::string> Shapes;
  std::vector<std::string> Dimensions;
  std::vector<std::string> TypicalSizes;
  std::string Emit;
  std::string OptLevel;
  std::string Math;
  std::string PrecisionName;
  std::string CompilerMacros;
  Preprocessing::Flags Pixels;
};

} // namespace

Expected<Options> parseCommandLine(ArrayRef<const char *> Given) {
  if (!Given.empty() && Given[0] == StringRef("--complete")) {
    printCompletions(CommandLine().describe(), Given.drop_front(),
                     llvm::outs());
    return Options();
  }
  if (!Given.empty() && Given[0] == StringRef("--print-manual")) {
    printManual(CommandLine().describe(), llvm::outs());
    return Options();
  }
  TC_TRY(auto Arguments, expandResponseFiles(Given));
  if (Arguments.empty())
    return usageError(
        "there is no input",
        "try 'tensorc model.onnx -o libmodel.so', or 'tensorc --help'");
  std::vector<std::string> Words;
  // 'tensorc help run' is 'tensorc run --help'.
  if (Arguments[0] == "help" && Arguments.size() <= 2) {
    Arguments.erase(Arguments.begin());
    Arguments.emplace_back("--help");
  }
  // tvmc takes -v before the subcommand.
  if (Arguments.size() > 1 && llvm::is_contained(Commands, Arguments[1]) &&
      llvm::is_contained({"-v", "-vv", "--verbose"}, StringRef(Arguments[0])))
    std::swap(Arguments[0], Arguments[1]);
  StringRef First = Arguments[0];
  if (!llvm::is_contained(Commands, First) &&
      !llvm::is_contained({"-h", "--help", "--version"}, First))
    Words.emplace_back("compile");
  llvm::append_range(Words, Arguments);
  return CommandLine().parse(Words);
}

} // namespace tensorc::driver
