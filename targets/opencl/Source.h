// The loop IR as OpenCL C.
#pragma once

#include "Loop/Loop.h"

namespace tensorc::opencl {

std::string writeSource(const loop::Module &M);

/// The C type of a value, or of an element in memory. Storage types are
/// integers, as they are only moved, so f16 needs no extension.
StringRef typeName(DType Type, bool InMemory = false);

/// Writes an expression as one declaration for each lane of each node. Only
/// loads and stores of neighbours are vectors, which is all that GPUs gain by.
class ExpressionWriter {
public:
  ExpressionWriter(const loop::Function &Kernel, ArrayRef<std::string> Messages,
                   raw_ostream &OS)
      : Kernel(Kernel), OS(OS), Messages(Messages) {}

protected:
  using Lanes = SmallVector<std::string, 4>;

  raw_ostream &line() { return OS.indent(2 * Depth); }
  /// An int if every value of \p E fits in one, and else a long.
  std::string index(const sym::Expr &E);
  static StringRef indexType(const sym::Expr &E);
  /// Starts on another expression.
  Lanes evaluate(const Scalar &Root);
  void assign(const Scalar &Target, const Scalar &Value);
  /// Names come from models, so none of them reaches the source.
  static std::string bufferName(unsigned Slot) {
    return text("buffer{0}", Slot);
  }
  static std::string variableName(unsigned Slot, unsigned Lane) {
    return text("var{0}_{1}", Slot, Lane);
  }
  std::string bind(const sym::Symbol &S) {
    return Symbols[S.key()] = text("i{0}", Count++);
  }

  const loop::Function &Kernel;
  raw_ostream &OS;
  unsigned Depth = 1;

private:
  std::string declare(StringRef Type, const Twine &Value);
  std::string atom(const sym::Atom &A);
  std::string lane(const Scalar &S, unsigned Lane);
  const Lanes &lanesOf(const Scalar &S);
  std::string element(const ScalarNode &Load, const std::string &Base,
                      unsigned Lane);
  Lanes load(const ScalarNode &N);
  std::string compute(const ScalarNode &N, unsigned Lane);

  ArrayRef<std::string> Messages;
  DenseMap<const sym::Atom *, std::string> Symbols;
  std::map<const ScalarNode *, Lanes> Values;
  unsigned Count = 0;
};

} // namespace tensorc::opencl
