// Interval arithmetic, shared by the simplifier and the prover.
#pragma once

#include "Sym/Expr.h"

namespace tensorc::sym {

/// The simplifier's budget. Its rules and proofs take more than linear time, so
/// they are not tried on operands with more atoms than this.
constexpr unsigned MostAtomsToSimplify = 400;
inline bool isBeyondBudget(const Expr &A, const Expr &B = 0) {
  return countAtoms(A) + countAtoms(B) > MostAtomsToSimplify;
}

/// The bounds of an atom of kind \p Kind over these operands.
Interval rangeOf(AtomKind Kind, const Expr &Left, const Expr &Right);

} // namespace tensorc::sym
