#include "CodeGen/HostEmitter.h"

using namespace llvm;

namespace tensorc::codegen {

HostEmitter::HostEmitter(ModuleEmitter &M, Function *Into, unsigned Dimensions)
    : StatementEmitter(M, Into, M.Source.Main), Dimensions(Dimensions) {
  llvm::append_range(Arguments, make_pointer_range(Into->args()));
  for (auto [Number, Size] : llvm::enumerate(F.Sizes))
    DimensionNumbers[Size.key()] = Number;
}

Value *HostEmitter::loadFixed(Type *Of, Value *Array, size_t Index) {
  LoadInst *Load = B.CreateLoad(Of, element(Of, Array, Index));
  Load->setMetadata(LLVMContext::MD_invariant_load,
                    MDNode::get(B.getContext(), {}));
  return Load;
}

Value *HostEmitter::valueOf(const sym::Atom &Symbol) {
  auto Found = DimensionNumbers.find(&Symbol);
  return Found == DimensionNumbers.end()
             ? StatementEmitter::valueOf(Symbol)
             : loadFixed(B.getInt64Ty(), Arguments[Dimensions], Found->second);
}

void HostEmitter::stop(Value *Why) {
  if (B.getCurrentFunctionReturnType()->isVoidTy())
    B.CreateRetVoid();
  else
    B.CreateRet(Why);
}

void HostEmitter::inParts(size_t Count,
                          function_ref<void(size_t, size_t)> Emit) {
  constexpr size_t MostSteps = 128;
  // Variables live on one function's stack.
  if (Count <= MostSteps || !F.Variables.empty()) {
    Emit(0, Count);
    return;
  }
  const std::vector<Value *> Outer = Arguments;
  for (size_t First = 0; First < Count; First += MostSteps) {
    Function *Part = M.define("part", B.getPtrTy(),
                              SmallVector<Type *>(Outer.size(), B.getPtrTy()));
    Part->addFnAttr(Attribute::NoInline);
    Value *Why = B.CreateCall(Part, Outer);
    emitIf(B.CreateIsNotNull(Why), [&] { stop(Why); });

    IRBuilderBase::InsertPointGuard Resume(B);
    B.SetInsertPoint(&Part->getEntryBlock());
    for (Argument &Own : Part->args())
      Arguments[Own.getArgNo()] = &Own;
    Session = Session ? Arguments[0] : nullptr;
    Emit(First, std::min(MostSteps, Count - First));
    B.CreateRet(ConstantPointerNull::get(B.getPtrTy()));
  }
  Arguments = Outer;
  Session = Session ? Arguments[0] : nullptr;
}

void HostEmitter::emitInParts(const loop::Block &Body) {
  inParts(Body.size(), [&](size_t First, size_t Count) {
    emitBlock(ArrayRef(Body).slice(First, Count));
  });
}

} // namespace tensorc::codegen
