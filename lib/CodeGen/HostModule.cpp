// Assembles the host module around the runtime, and reads one back.
#include "CodeGen/Emitter.h"
#include "CodeGen/Hardening.h"
#include "CodeGen/Subnormals.h"

#include "llvm/IR/Verifier.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Support/SourceMgr.h"

using namespace llvm;

namespace tensorc::codegen {

static constexpr StringRef DescriptionName = "model.description";
static constexpr StringRef DataFileKey = "tensorc.data";

/// The suffix of each exported function, and its name until it is exported. The
/// last two are WebAssembly's.
static constexpr std::pair<StringRef, StringRef> EntryPoints[] = {
    {"_create", "entryCreate"}, {"_destroy", "entryDestroy"},
    {"_error", "entryError"},   {"_describe", "entryDescribe"},
    {"_invoke", "entryInvoke"}, {"_output_shape", "entryOutputShape"},
    {"_run", "model.run"},      {"_allocate", "entryAllocate"},
    {"_free", "entryFree"}};

std::vector<std::string> exportsOf(const Description &D, const Platform &On) {
  std::vector<std::string> Names;
  for (auto [Suffix, Ignored] :
       ArrayRef(EntryPoints).drop_back(On.Os == System::Wasm ? 0 : 2))
    if (Suffix != "_run" || D.hasTypedRun())
      Names.push_back(D.ModuleName + Suffix.str());
  return Names;
}

std::string weightsSymbol(StringRef ModuleName) {
  return ("__tensorc_weights_" + ModuleName).str();
}

HostModule::HostModule() : Context(std::make_unique<LLVMContext>()) {}
HostModule::HostModule(HostModule &&) noexcept = default;
HostModule::~HostModule() = default;

Expected<std::unique_ptr<Module>> parseLlvm(StringRef Contents, StringRef Path,
                                            LLVMContext &Context) {
  SMDiagnostic Problem;
  // LLVM's lexer needs a terminating zero.
  std::unique_ptr<Module> Parsed = parseIR(
      *MemoryBuffer::getMemBufferCopy(Contents, "tensorc"), Problem, Context);
  if (Parsed)
    return Parsed;
  if (Problem.getLineNo() <= 0)
    return errorAt(displayName(Path), Problem.getMessage());
  return errorAt(text("{0}:{1}:{2}", displayName(Path), Problem.getLineNo(),
                      Problem.getColumnNo() + 1),
                 Problem.getMessage());
}

static Error verifyIr(const Module &IR) {
  std::string Problems;
  raw_string_ostream OS(Problems);
  if (verifyModule(IR, &OS))
    return error(StringRef(Problems).trim());
  return Error::success();
}

void HostModule::storeDescription() {
  llvm::Constant *Json = ConstantDataArray::getString(
      *Context, text("{0}", json::Value(About.toJson())));
  auto *New = new GlobalVariable(*Module, Json->getType(), /*isConstant=*/true,
                                 GlobalValue::InternalLinkage, Json);
  if (Module->getTargetTriple().isOSLinux())
    New->setSection(".tensorc");
  if (GlobalVariable *Old = Module->getNamedGlobal(DescriptionName)) {
    Old->replaceAllUsesWith(New);
    Old->eraseFromParent();
  }
  New->setName(DescriptionName);
}

Expected<HostModule> HostModule::generate(const loop::Module &M,
                                          StringRef ModuleName,
                                          const HostRuntime &Runtime,
                                          StringRef WeightsHeader) {
  TC_TRY(Target Machine, resolveTarget(M.Options.Machine));
  HostModule Host;
  TC_TRY(Host.Module, loadRuntime(Runtime.Bitcode, Machine, *Host.Context));
  llvm::Module &IR = *Host.Module;
  // Small machines have no room for such code, or for its stack.
  if (!M.Options.optimizes() && Machine.On->is64Bit())
    IR.addModuleFlag(llvm::Module::Override, UnoptimizedKey, 1);

  Description &D = Host.About = Description::of(M, ModuleName);
  D.WeightsBytes = layOutWeights(M).size();
  D.WeightsAreSeparate = !WeightsHeader.empty();
  D.FlushesSubnormals &= whyNoFlushing(Machine).empty();
  for (const CpuFeature &Feature : Runtime.Features)
    D.CpuFeatures.emplace_back(Feature.Name);
  if (!Machine.On->is64Bit() && D.ArenaBytes + D.WeightsBytes > INT32_MAX)
    return error(text("the model needs {0} bytes, too many for a 32-bit target",
                      D.ArenaBytes + D.WeightsBytes));
  Host.storeDescription();

  ModuleEmitter Emitter(IR, M, Machine);
  Function *Run = D.hasTypedRun() ? emitTypedRun(Emitter, D) : nullptr;
  emitDescriptor(Emitter, D, Runtime, WeightsHeader,
                 IR.getNamedGlobal(DescriptionName));
  emitExternals(Emitter, D);
  TC_CHECK(supplySupport(IR, Machine));
  // Only the entry points are visible, so any number of models link together.
  for (GlobalValue &Defined : IR.global_values())
    if (!Defined.isDeclaration() && !Defined.hasLocalLinkage())
      Defined.setLinkage(GlobalValue::InternalLinkage);
  for (auto [Suffix, Name] : EntryPoints) {
    Function *Entry = Suffix == "_run" ? Run : IR.getFunction(Name);
    if (!Entry)
      continue;
    Entry->setName(ModuleName + Suffix);
    Entry->setLinkage(GlobalValue::ExternalLinkage);
  }
  TC_CHECK(nameUserSymbols(IR));
  harden(IR);
  TC_CHECK(internalError("generate llvm", verifyIr(IR)));
  return Host;
}

Expected<HostModule> HostModule::read(StringRef Contents, StringRef Path) {
  HostModule Host;
  TC_TRY(Host.Module, parseLlvm(Contents, Path, *Host.Context));
  TC_CHECK(verifyIr(*Host.Module));
  GlobalVariable *Stored = Host.Module->getNamedGlobal(DescriptionName);
  const auto *Json = Stored && Stored->hasInitializer()
                         ? dyn_cast<ConstantDataArray>(Stored->getInitializer())
                         : nullptr;
  if (!Json || !Json->isCString())
    return error("this LLVM module was not written by tensorc");
  TC_TRY(Host.About, Description::fromJson(Json->getAsCString()));
  TC_CHECK(checkStamp(Host.About.CompilerVersion));
  return Host;
}

void HostModule::rename(StringRef ModuleName) {
  for (auto [Suffix, Ignored] : EntryPoints)
    if (Function *Entry =
            Module->getFunction((About.ModuleName + Suffix).str()))
      Entry->setName(ModuleName + Suffix);
  if (GlobalVariable *Weights =
          Module->getNamedGlobal(weightsSymbol(About.ModuleName)))
    Weights->setName(weightsSymbol(ModuleName));
  About.ModuleName = ModuleName;
  storeDescription();
}

std::pair<StringRef, StringRef> HostModule::dataFile() const {
  const auto *Flag =
      dyn_cast_or_null<MDString>(Module->getModuleFlag(DataFileKey));
  return (Flag ? Flag->getString() : "").rsplit(' ');
}

void HostModule::setDataFile(StringRef Name, StringRef Checksum) {
  Module->setModuleFlag(llvm::Module::Override, DataFileKey,
                        MDString::get(*Context, (Name + " " + Checksum).str()));
}

bool HostModule::needsWeights() const {
  const GlobalVariable *Weights =
      Module->getNamedGlobal(weightsSymbol(About.ModuleName));
  return Weights && Weights->isDeclaration();
}

void HostModule::embedWeights(const WeightStream &Weights) {
  std::string All;
  Weights([&](StringRef Piece) { All += Piece; });
  GlobalVariable *Start =
      Module->getNamedGlobal(weightsSymbol(About.ModuleName));
  Start->setInitializer(
      ConstantDataArray::getString(*Context, All, /*AddNull=*/false));
  Start->setAlignment(Align(MemoryAlignment));
}

} // namespace tensorc::codegen
