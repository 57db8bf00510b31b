// Fits the runtime's bitcode to a target, and supplies what the target lacks.
#include "CodeGen/Emitter.h"
#include "Support/Embedded.h"

#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Linker/Linker.h"

using namespace llvm;

namespace tensorc::embedded {
extern const Folder CodeGenFiles;
} // namespace tensorc::embedded

namespace tensorc::codegen {

static void retarget(Module &IR, const Target &T) {
  IR.setTargetTriple(Triple(T.Name.Triple));
  for (Function &F : IR)
    for (StringRef Name :
         {"target-cpu", "target-features", "tune-cpu", "use-soft-float"})
      F.removeFnAttr(Name);
  StripDebugInfo(IR);
  // For Windows, clang lets the linker merge equal strings.
  for (GlobalVariable &Text : IR.globals()) {
    if (!Text.hasComdat())
      continue;
    Text.setComdat(nullptr);
    Text.setLinkage(GlobalValue::PrivateLinkage);
  }
  IR.getComdatSymbolTable().clear();
  // They describe C's types, and would make other linkers warn of a mismatch.
  if (NamedMDNode *Flags = IR.getModuleFlagsMetadata())
    IR.eraseNamedMetadata(Flags);
}

Error linkBitcode(Module &IR, StringRef Bitcode, const Target &T) {
  TC_TRY(auto More, parseLlvm(Bitcode, "the runtime", IR.getContext()));
  retarget(*More, T);
  if (Linker::linkModules(IR, std::move(More)))
    return internalError("generate llvm",
                         error("the parts of the runtime do not link"));
  return Error::success();
}

/// One runtime serves every Cortex-M, and reads and writes the FPU's status
/// register. Without an FPU, it reads zero and writes nothing.
static void removeFpscrAccesses(Module &IR) {
  for (StringRef Name : {"llvm.arm.get.fpscr", "llvm.arm.set.fpscr"}) {
    Function *Access = IR.getFunction(Name);
    if (!Access)
      continue;
    for (User *Call : make_early_inc_range(Access->users())) {
      if (!Call->getType()->isVoidTy())
        Call->replaceAllUsesWith(ConstantInt::get(Call->getType(), 0));
      llvm::cast<Instruction>(Call)->eraseFromParent();
    }
  }
}

Expected<std::unique_ptr<Module>>
loadRuntime(ArrayRef<StringRef> Parts, const Target &T, LLVMContext &Context) {
  TC_TRY(auto IR, parseLlvm(Parts[0], "the runtime", Context));
  retarget(*IR, T);
  for (StringRef Part : Parts.drop_front())
    TC_CHECK(linkBitcode(*IR, Part, T));
  if (!T.has("vfp2sp"))
    removeFpscrAccesses(*IR);
  IR->setSourceFileName("tensorc");
  TargetName Own = T.forRuntime();
  IR->setModuleFlag(Module::Override, RuntimeCpuKey,
                    MDString::get(Context, Own.Cpu));
  IR->setModuleFlag(Module::Override, RuntimeFeaturesKey,
                    MDString::get(Context, Own.Features));
  return IR;
}

namespace {
/// The function of Runtime/Support that does an instruction's work.
struct StandIn {
  std::string Name{};
  bool IsSigned = true;
  bool IsRemainder = false;
};
} // namespace

static StandIn integerStandIn(const Instruction &I) {
  unsigned Bits = I.getType()->getScalarSizeInBits();
  unsigned Kind = I.getOpcode();
  if (I.isIntDivRem()) {
    using namespace PatternMatch;
    bool Signed = Kind == Instruction::SDiv || Kind == Instruction::SRem;
    if (match(I.getOperand(1), m_Power2()) ||
        (Bits == 32 && isa<llvm::Constant>(I.getOperand(1))))
      return {};
    return {text("{0}div{1}", Signed ? 'S' : 'U', Bits == 64 ? 64 : 32), Signed,
            Kind == Instruction::SRem || Kind == Instruction::URem};
  }
  if ((Kind == Instruction::SIToFP || Kind == Instruction::UIToFP) &&
      I.getOperand(0)->getType()->getScalarSizeInBits() == 64)
    return {text("{0}To{1}",
                 Kind == Instruction::SIToFP ? "Signed" : "Unsigned",
                 Bits == 64 ? "Double" : "Float")};
  const auto *Call = dyn_cast<IntrinsicInst>(&I);
  Intrinsic::ID Id = Call ? Call->getIntrinsicID() : Intrinsic::not_intrinsic;
  if (Bits == 64 &&
      (Kind == Instruction::FPToSI || Id == Intrinsic::fptosi_sat))
    return {"DoubleToSigned"};
  if (Bits == 64 &&
      (Kind == Instruction::FPToUI || Id == Intrinsic::fptoui_sat))
    return {"DoubleToUnsigned"};
  return {};
}

static StandIn mathStandIn(const Instruction &I, bool HasRounding,
                           bool HasFloatRoot) {
  const auto *Call = dyn_cast<CallInst>(&I);
  const Function *Callee = Call ? Call->getCalledFunction() : nullptr;
  if (!Callee || !Callee->isDeclaration() || !I.getType()->isFPOrFPVectorTy())
    return {};
  bool IsFloat = I.getType()->getScalarType()->isFloatTy();
  StringRef Name = Callee->getName().drop_back(IsFloat ? 1 : 0);
  if (Callee->isIntrinsic()) {
    Name = Intrinsic::getBaseName(Callee->getIntrinsicID()).split('.').second;
    if (HasRounding || (Name == "sqrt" && IsFloat && HasFloatRoot) ||
        !is_contained({"floor", "ceil", "rint", "sqrt"}, Name))
      return {};
  }
  return {Name.take_front().upper() + Name.drop_front().str()};
}

static Value *callForOneLane(IRBuilder<> &B, Function *Callee,
                             const StandIn &With, ArrayRef<Value *> Operands,
                             Type *Result) {
  auto Convert = [&](Value *V, Type *To) {
    return To->isIntegerTy() ? B.CreateIntCast(V, To, With.IsSigned)
                             : B.CreateFPCast(V, To);
  };
  SmallVector<Value *> Arguments;
  for (auto [Operand, Parameter] : llvm::zip(Operands, Callee->args()))
    Arguments.push_back(Convert(Operand, Parameter.getType()));
  Value *Answer = Convert(B.CreateCall(Callee, Arguments), Result);
  return With.IsRemainder
             ? B.CreateSub(Operands[0], B.CreateMul(Answer, Operands[1]))
             : Answer;
}

static void replace(Instruction &I, Function *Callee, const StandIn &With) {
  IRBuilder<> B(&I);
  auto *Vector = dyn_cast<FixedVectorType>(I.getType());
  Value *Result = PoisonValue::get(I.getType());
  for (unsigned Lane = 0; Lane < (Vector ? Vector->getNumElements() : 1);
       ++Lane) {
    SmallVector<Value *> Operands;
    for (unsigned Number = 0; Number < Callee->arg_size(); ++Number)
      Operands.push_back(
          Vector ? B.CreateExtractElement(I.getOperand(Number), Lane)
                 : I.getOperand(Number));
    Value *One =
        callForOneLane(B, Callee, With, Operands, I.getType()->getScalarType());
    Result = Vector ? B.CreateInsertElement(Result, One, Lane) : One;
  }
  I.replaceAllUsesWith(Result);
  I.eraseFromParent();
}

Error supplySupport(Module &IR, const Target &T) {
  StringRef Bitcode =
      embedded::CodeGenFiles[text("support-{0}.bc", T.On->Name)];
  if (Bitcode.empty())
    return Error::success();
  TC_CHECK(linkBitcode(IR, Bitcode, T));
  for (Function &F : IR) {
    if (F.getName().starts_with("support"))
      F.setLinkage(GlobalValue::InternalLinkage);
    for (Instruction &I : make_early_inc_range(instructions(F))) {
      StandIn With =
          T.On->hasSystem()
              ? integerStandIn(I)
              : mathStandIn(I, T.On->Os == System::Wasm, T.has("vfp2sp"));
      if (Function *Callee = IR.getFunction("support" + With.Name))
        replace(I, Callee, With);
    }
  }
  return Error::success();
}

} // namespace tensorc::codegen
