// The emitter's plumbing, and symbolic integers.
#include "CodeGen/Emitter.h"

using namespace llvm;

namespace tensorc::codegen {

Function *ModuleEmitter::define(const Twine &Name, Type *Result,
                                ArrayRef<Type *> Parameters) {
  // The dot keeps these names apart from the runtime's and the C library's.
  Function *F =
      Function::Create(FunctionType::get(Result, Parameters, false),
                       Function::InternalLinkage, "model." + Name, IR);
  std::string VectorBits =
      std::to_string(std::max<int64_t>(Machine.VectorBytes * 8, 128));
  F->addFnAttr(Attribute::NoUnwind);
  F->addFnAttr("target-cpu", Machine.Name.Cpu);
  F->addFnAttr("target-features", Machine.allFeatures());
  F->addFnAttr("prefer-vector-width", VectorBits);
  F->addFnAttr("min-legal-vector-width", VectorBits);
  if (Source.Options.OptLevel == 's')
    F->addFnAttr(Attribute::OptimizeForSize);
  BasicBlock::Create(IR.getContext(), "entry", F);
  return F;
}

llvm::Constant *ModuleEmitter::global(llvm::Constant *Contents,
                                      const Twine &Name) {
  return new GlobalVariable(IR, Contents->getType(), /*isConstant=*/true,
                            GlobalValue::PrivateLinkage, Contents,
                            "model." + Name);
}

llvm::Constant *ModuleEmitter::string(StringRef Text) {
  llvm::Constant *&Known = Strings[Text];
  if (!Known)
    Known = global(ConstantDataArray::getString(IR.getContext(), Text), "text");
  return Known;
}

llvm::Constant *ModuleEmitter::zeros() {
  if (!Zeros) {
    Type *Widest = ArrayType::get(Type::getInt64Ty(IR.getContext()), MaxLanes);
    Zeros = global(llvm::Constant::getNullValue(Widest), "zeros");
    llvm::cast<GlobalVariable>(Zeros)->setAlignment(Align(MemoryAlignment));
  }
  return Zeros;
}

ExpressionEmitter::ExpressionEmitter(ModuleEmitter &M, Function *Into,
                                     const loop::Function &F)
    : M(M), F(F), B(&Into->getEntryBlock()), Buffers(F.Buffers.size()),
      Variables(F.Variables.size()) {
  FastMathFlags Flags;
  Flags.setAllowContract(M.Source.Options.optimizes());
  B.setFastMathFlags(Flags);
}

AllocaInst *ExpressionEmitter::stackSlot(Type *Held, const Twine &Name) {
  BasicBlock &Entry = B.GetInsertBlock()->getParent()->getEntryBlock();
  IRBuilder<> AtEntry(&Entry, Entry.begin());
  AllocaInst *Slot =
      AtEntry.CreateAlloca(Held, nullptr, toIdentifier(Name.str()));
  if (!Held->isArrayTy())
    AtEntry.CreateStore(llvm::Constant::getNullValue(Held), Slot);
  return Slot;
}

CallInst *ExpressionEmitter::callRuntime(StringRef Name,
                                         ArrayRef<Value *> Arguments) {
  return B.CreateCall(M.IR.getFunction(Name), Arguments);
}

void ExpressionEmitter::emitIf(Value *Condition, function_ref<void()> Then,
                               function_ref<void()> Else) {
  Function *Parent = B.GetInsertBlock()->getParent();
  BasicBlock *Yes = BasicBlock::Create(B.getContext(), "then");
  BasicBlock *No = BasicBlock::Create(B.getContext(), "else");
  BasicBlock *Done = BasicBlock::Create(B.getContext(), "done");
  B.CreateCondBr(Condition, Yes, No);
  for (auto [Arm, Body] : {std::pair(Yes, Then), std::pair(No, Else)}) {
    Arm->insertInto(Parent);
    B.SetInsertPoint(Arm);
    if (Body)
      Body();
    if (!B.GetInsertBlock()->getTerminator())
      B.CreateBr(Done);
  }
  Done->insertInto(Parent);
  B.SetInsertPoint(Done);
}

void ExpressionEmitter::bind(const sym::Symbol &S, Value *Bound) {
  Symbols[S.key()] = {Bound, ++Bindings};
}

Value *ExpressionEmitter::valueOf(const sym::Atom &Symbol) {
  return Symbols.lookup(&Symbol).Value;
}

IntegerType *ExpressionEmitter::typeFor(ArrayRef<sym::Expr> Values) {
  bool IsNarrow =
      (F.isOnDevice() || !M.Machine.On->is64Bit()) &&
      llvm::all_of(Values, [](const sym::Expr &E) {
        sym::Interval Range = sym::rangeOf(E);
        return isInt<NarrowBits>(Range.Low) && isInt<NarrowBits>(Range.High);
      });
  return IsNarrow ? B.getInt32Ty() : B.getInt64Ty();
}

Value *ExpressionEmitter::emit(const sym::Atom &A) {
  if (A.Kind == sym::AtomKind::Symbol)
    return valueOf(A);
  IntegerType *Own = typeFor({A.Left, A.Right});
  Value *Left = emit(A.Left, Own);
  Value *Right = emit(A.Right, Own);
  if (A.Kind == sym::AtomKind::Broadcast) {
    Value *One = ConstantInt::get(Own, 1);
    return B.CreateAdd(B.CreateBinaryIntrinsic(Intrinsic::umax,
                                               B.CreateSub(Left, One),
                                               B.CreateSub(Right, One)),
                       One);
  }
  if (A.Kind == sym::AtomKind::Min || A.Kind == sym::AtomKind::Max)
    return B.CreateBinaryIntrinsic(
        A.Kind == sym::AtomKind::Min ? Intrinsic::smin : Intrinsic::smax, Left,
        Right);
  if (sym::rangeOf(A.Right).Low < 1)
    Right = B.CreateBinaryIntrinsic(Intrinsic::smax, Right,
                                    ConstantInt::get(Own, 1));
  bool IsDiv = A.Kind == sym::AtomKind::Div;
  if (sym::rangeOf(A.Left).Low >= 0)
    return IsDiv ? B.CreateUDiv(Left, Right) : B.CreateURem(Left, Right);
  // For negative x, the floor of x / y is ~(~x / y).
  Value *Flip = B.CreateAShr(Left, Own->getBitWidth() - 1);
  Value *Quotient =
      B.CreateXor(B.CreateUDiv(B.CreateXor(Left, Flip), Right), Flip);
  return IsDiv ? Quotient : B.CreateSub(Left, B.CreateMul(Quotient, Right));
}

Value *ExpressionEmitter::emit(const sym::Term &T, IntegerType *Type) {
  Value *Product = nullptr;
  for (const sym::AtomRef &A : T.Factors) {
    Value *Factor = B.CreateSExtOrTrunc(emit(*A), Type);
    Product = Product ? B.CreateMul(Product, Factor) : Factor;
  }
  return T.Coefficient == 1
             ? Product
             : B.CreateMul(Product,
                           B.CreateTrunc(B.getInt64(T.Coefficient), Type));
}

Value *ExpressionEmitter::emit(const sym::Expr &E) {
  return B.CreateSExt(emit(E, typeFor(E)), B.getInt64Ty());
}

unsigned ExpressionEmitter::orderOf(const sym::Term &T) {
  unsigned Order = 0;
  sym::Expr(0, {T}).forEachSymbol([&](const sym::Symbol &S) {
    Order = std::max(Order, Symbols.lookup(S.key()).Order);
  });
  return Order;
}

// Outer loops' terms are added first, so that their sum can leave inner loops.
// Terms that are constant by now join the offset, which comes last.
Value *ExpressionEmitter::emit(const sym::Expr &E, IntegerType *Type) {
  SmallVector<std::pair<unsigned, const sym::Term *>> Ordered;
  for (const sym::Term &T : E.terms())
    Ordered.emplace_back(orderOf(T), &T);
  llvm::stable_sort(Ordered, llvm::less_first());
  Value *Offset = B.CreateTrunc(B.getInt64(E.offset()), Type);
  Value *Sum = nullptr;
  for (auto [Order, T] : Ordered) {
    Value *Part = emit(*T, Type);
    if (isa<llvm::Constant>(Part))
      Offset = B.CreateAdd(Offset, Part);
    else
      Sum = Sum ? B.CreateAdd(Sum, Part) : Part;
  }
  if (!Sum)
    return Offset;
  return llvm::cast<llvm::Constant>(Offset)->isNullValue()
             ? Sum
             : B.CreateAdd(Sum, Offset);
}

// No product may leave the range in which sums of them are safe.
Value *ExpressionEmitter::emitSize(const sym::Expr &E, Value *&Overflowed) {
  auto CheckProducts = [&](const sym::Expr &Sum) {
    // An atom alone is no larger than its operands, which are checked in turn.
    if (Sum.asAtom())
      return;
    for (const sym::Term &T : Sum.terms()) {
      Value *Product =
          ConstantFP::get(B.getDoubleTy(), static_cast<double>(T.Coefficient));
      for (const sym::AtomRef &A : T.Factors)
        Product =
            B.CreateFMul(Product, B.CreateSIToFP(emit(*A), B.getDoubleTy()));
      Overflowed = B.CreateOr(
          Overflowed,
          B.CreateFCmpOGT(B.CreateUnaryIntrinsic(Intrinsic::fabs, Product),
                          ConstantFP::get(B.getDoubleTy(), 0x1p52)));
    }
  };
  CheckProducts(E);
  E.forEachAtom([&](const sym::AtomRef &A) {
    if (A->Kind != sym::AtomKind::Symbol) {
      CheckProducts(A->Left);
      CheckProducts(A->Right);
    }
  });
  Value *Size = emit(E);
  Overflowed =
      B.CreateOr(Overflowed, B.CreateICmpUGT(Size, B.getInt64(LargestSize)));
  return Size;
}

} // namespace tensorc::codegen
