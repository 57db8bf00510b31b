#include "CodeGen/MachineCode.h"

#include "CodeGen/Emitter.h"
#include "CodeGen/Hardening.h"
#include "CodeGen/MaskFaults.h"

#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Parallel.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;

namespace tensorc::codegen {

/// For the baseline CPU: each kernel names its own in its attributes, so the
/// runtime can say that a CPU lacks a feature without using it.
static Expected<std::unique_ptr<TargetMachine>> machineFor(const Module &IR) {
  const Triple &Name = IR.getTargetTriple();
  const Platform *On = findPlatform(Name.str());
  const auto *Cpu = dyn_cast_or_null<MDString>(IR.getModuleFlag(RuntimeCpuKey));
  const auto *Features =
      dyn_cast_or_null<MDString>(IR.getModuleFlag(RuntimeFeaturesKey));
  if (!On || !Cpu || !Features)
    return error("this LLVM module has lost its target");
  initializeBackEnd(On->Arch);
  std::string Ignored;
  TargetOptions Options;
  Options.UseInitArray = true;
  // Plain memcpy, which every C library has, and not __aeabi_memcpy.
  Options.EABIVersion = EABI::GNU;
  if (On->Arch == Architecture::RiscV)
    Options.MCOptions.ABIName = "lp64d";
  return std::unique_ptr<TargetMachine>(
      TargetRegistry::lookupTarget(Name, Ignored)
          ->createTargetMachine(
              Name, Cpu->getString(), Features->getString(), Options,
              On->hasSystem() ? Reloc::PIC_ : Reloc::Static, std::nullopt,
              IR.getModuleFlag(UnoptimizedKey) ? CodeGenOptLevel::None
                                               : CodeGenOptLevel::Default));
}

Error runLlvmPasses(Module &IR, TargetMachine &Machine, StringRef Pipeline) {
  LoopAnalysisManager Loops;
  FunctionAnalysisManager Functions;
  CGSCCAnalysisManager CallGraph;
  ModuleAnalysisManager Modules;
  PassBuilder Builder(&Machine);
  Builder.registerModuleAnalyses(Modules);
  Builder.registerCGSCCAnalyses(CallGraph);
  Builder.registerFunctionAnalyses(Functions);
  Builder.registerLoopAnalyses(Loops);
  Builder.crossRegisterProxies(Loops, Functions, CallGraph, Modules);
  ModulePassManager Passes;
  TC_CHECK(Builder.parsePassPipeline(Passes, Pipeline));
  Passes.run(IR, Modules);
  return Error::success();
}

// Schedules have already tiled, unrolled and vectorised. What is left is to put
// variables in registers, share repeated loads and move invariants out of
// loops.
Error HostModule::optimize() {
  constexpr StringRef Pipeline =
      "globaldce,function(instsimplify,simplifycfg,sroa,early-cse<memssa>,"
      "instsimplify,simplifycfg,loop-mssa(licm),early-cse,adce),globaldce";
  TC_TRY(auto Machine, machineFor(*Module));
  inlineUserCode(*Module, *Machine);
  return runLlvmPasses(*Module, *Machine, Pipeline);
}

Expected<std::string> generateCode(Module &IR, TargetMachine &Machine,
                                   CodeGenFileType Kind) {
  std::string Problems;
  IR.getContext().setDiagnosticHandlerCallBack(
      [](const DiagnosticInfo *Problem, void *Into) {
        raw_string_ostream Text(*static_cast<std::string *>(Into));
        DiagnosticPrinterRawOStream Printer(Text);
        if (Problem->getSeverity() == DS_Error)
          Problem->print(Printer);
      },
      &Problems);
  SmallString<0> Code;
  {
    raw_svector_ostream Buffer(Code);
    legacy::PassManager Passes;
    Machine.addPassesToEmitFile(Passes, Buffer, nullptr, Kind,
                                /*DisableVerify=*/true);
    Passes.run(IR);
  }
  IR.getContext().setDiagnosticHandlerCallBack(nullptr);
  if (!Problems.empty())
    return error("LLVM: " + Problems);
  return Code.str().str();
}

static Expected<std::string> generateCode(Module &IR, CodeGenFileType Kind) {
  TC_TRY(auto Machine, machineFor(IR));
  avoidMaskFaults(IR);
  return generateCode(IR, *Machine, Kind);
}

/// Deals out the functions, largest first, so that the parts take about as
/// long. Returns the number of parts. Data stays in the first.
static size_t divide(const Module &IR,
                     DenseMap<const GlobalValue *, size_t> &PartOf) {
  constexpr size_t CostPerPart = 12000;
  constexpr size_t MostParts = 16;
  constexpr size_t KernelCost =
      3; // For each instruction, against the runtime's.
  std::vector<std::pair<size_t, const Function *>> Costs;
  size_t Total = 0;
  for (const Function &F : IR) {
    bool IsKernel = F.hasFnAttribute("prefer-vector-width");
    Total += Costs
                 .emplace_back(
                     F.getInstructionCount() * (IsKernel ? KernelCost : 1), &F)
                 .first;
  }
  llvm::stable_sort(Costs, [](auto &A, auto &B) { return A.first > B.first; });
  std::vector<size_t> Loads(std::min(2 + (Total / CostPerPart), MostParts));
  for (auto [Cost, F] : Costs) {
    auto Lightest = std::ranges::min_element(Loads);
    *Lightest += Cost;
    PartOf[F] = Lightest - Loads.begin();
  }
  return Loads.size();
}

namespace {
/// Overrides one of LLVM's global options for a while.
class ScopedOption {
public:
  ScopedOption(StringRef Name, bool Value)
      : Option(static_cast<cl::opt<bool> *>(
            cl::getRegisteredOptions().lookup(Name))) {
    if (Option)
      Before = std::exchange(Option->getValue(), Value);
  }
  ScopedOption(const ScopedOption &) = delete;
  ~ScopedOption() {
    if (Option)
      Option->setValue(Before);
  }

private:
  cl::opt<bool> *Option;
  bool Before = false;
};

struct HostOptions {
  /// LLVM would regroup a register tile's integer sums, until they spill.
  ScopedOption KeepSumsInOrder{"x86-machine-combiner", false};
  /// Addresses are already in their cheapest form, and the search for a better
  /// one would take longer than all the rest.
  ScopedOption KeepAddresses{"disable-lsr", true};
};
} // namespace

Expected<std::vector<std::string>> HostModule::encodeObjects() {
  HostOptions Options;
  // The parts reach each other by hidden symbols, which must not clash with
  // another model's in a static link.
  std::unique_ptr<llvm::Module> Whole = CloneModule(*Module);
  for (GlobalValue &Defined : Whole->global_values()) {
    if (!Defined.hasLocalLinkage())
      continue;
    Defined.setName(About.ModuleName + "." + Defined.getName().str());
    Defined.setLinkage(GlobalValue::ExternalLinkage);
    Defined.setVisibility(GlobalValue::HiddenVisibility);
  }
  DenseMap<const GlobalValue *, size_t> PartOf;
  std::vector<std::string> Parts(divide(*Whole, PartOf));
  for (auto [Number, Bitcode] : llvm::enumerate(Parts)) {
    ValueToValueMapTy Copies;
    raw_string_ostream OS(Bitcode);
    WriteBitcodeToFile(*CloneModule(*Whole, Copies,
                                    [&](const GlobalValue *Defined) {
                                      return PartOf.lookup(Defined) == Number;
                                    }),
                       OS);
  }
  TC_CHECK(parallelForEachError(Parts, [](std::string &Part) -> Error {
    LLVMContext Own;
    TC_TRY(auto IR, parseLlvm(Part, "a part", Own));
    TC_TRY(Part, generateCode(*IR, CodeGenFileType::ObjectFile));
    return Error::success();
  }));
  return Parts;
}

Expected<std::string> HostModule::encode(Stage Form) {
  HostOptions Options;
  // Code generation changes the module that it is given.
  if (Form == Stage::Assembly)
    return generateCode(*CloneModule(*Module), CodeGenFileType::AssemblyFile);
  std::string Encoded;
  raw_string_ostream OS(Encoded);
  if (Form == Stage::Llvm)
    Module->print(OS, nullptr);
  else
    WriteBitcodeToFile(*Module, OS);
  return Encoded;
}

Expected<std::string> compileProgram(StringRef Bitcode,
                                     const tensorc::Target &T,
                                     StringRef ModuleName) {
  LLVMContext Context;
  TC_TRY(auto IR, loadRuntime(Bitcode, T, Context));
  for (Function &F : *IR)
    if (StringRef Name = F.getName(); Name.consume_front("model"))
      F.setName(ModuleName + "_" + Name.lower());
  TC_CHECK(supplySupport(*IR, T));
  harden(*IR);
  return generateCode(*IR, CodeGenFileType::ObjectFile);
}

} // namespace tensorc::codegen
