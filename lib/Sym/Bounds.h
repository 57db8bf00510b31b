// Interval arithmetic, shared by the simplifier and the prover.
#pragma once

#include "Sym/Expr.h"

namespace tensorc::sym {

/// The bounds of an atom of kind \p Kind over these operands.
Interval rangeOf(AtomKind Kind, const Expr &Left, const Expr &Right);

} // namespace tensorc::sym
