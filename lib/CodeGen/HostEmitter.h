// What the host program and the function that works out its shapes share.
//
// LLVM's time grows faster than a function's length, so a long one is cut into
// parts. To allow that, nothing is carried in registers from one statement to
// the next: each loads what it needs, starting from the function's arguments.
#pragma once

#include "CodeGen/Emitter.h"

namespace tensorc::codegen {

class HostEmitter : public StatementEmitter {
protected:
  /// Argument number \p Dimensions points to the values of the dimensions.
  HostEmitter(ModuleEmitter &M, llvm::Function *Into, unsigned Dimensions);

  /// Emits \p Count steps in order, in functions of their own if they are many.
  /// \p Emit gets the first step and the number of steps in each.
  void inParts(size_t Count, function_ref<void(size_t, size_t)> Emit);
  void emitInParts(const loop::Block &Body);
  /// Leaves the whole function, with \p Why if that returns a pointer.
  void stop(llvm::Value *Why);

  llvm::Value *element(llvm::Type *Of, llvm::Value *Array, size_t Index) {
    return B.CreateConstGEP1_64(Of, Array, Index);
  }
  /// Loads what does not change during a call.
  llvm::Value *loadFixed(llvm::Type *Of, llvm::Value *Array, size_t Index);
  llvm::Value *valueOf(const sym::Atom &Symbol) override;

  /// The function's arguments, and any other pointers that all parts need.
  std::vector<llvm::Value *> Arguments;

private:
  unsigned Dimensions;
  DenseMap<const sym::Atom *, size_t> DimensionNumbers;
};

} // namespace tensorc::codegen
