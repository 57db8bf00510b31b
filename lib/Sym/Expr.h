// Symbolic integers: the one type for dimensions, loop bounds and indices.
//
// An expression is a polynomial over atoms in a canonical form, so sums and
// products that are equal compare equal. Every symbol is at least zero, and one
// that has an extent is less than it. The constructors use those bounds to
// remove divisions, remainders, minima and maxima. They have a budget: operands
// with very many atoms are combined as they are, which is correct but plain.
#pragma once

#include "Support/LLVM.h"

#include <limits>

namespace tensorc::sym {

struct Atom;
struct Term;
class Expr;
using AtomRef = std::shared_ptr<const Atom>;

/// A variable. Copies are the same variable; the name is only for printing.
class Symbol {
public:
  Symbol() = default;
  explicit Symbol(StringRef Name);
  Symbol(StringRef Name, const Expr &Extent);
  explicit Symbol(AtomRef Node) : Node(std::move(Node)) {}

  [[nodiscard]] StringRef name() const;
  void rename(StringRef Name) const;
  [[nodiscard]] bool hasExtent() const;
  [[nodiscard]] const Expr &extent() const;
  [[nodiscard]] const Atom *key() const { return Node.get(); }
  explicit operator bool() const { return Node != nullptr; }
  bool operator==(const Symbol &) const = default;

private:
  friend class Expr;
  AtomRef Node;
};

/// Inclusive bounds. The ends of int64_t stand for "unbounded".
struct Interval {
  static constexpr int64_t Lowest = std::numeric_limits<int64_t>::min();
  static constexpr int64_t Highest = std::numeric_limits<int64_t>::max();
  int64_t Low = Lowest;
  int64_t High = Highest;
};

class Expr {
public:
  Expr(int64_t Value = 0) : Offset(Value) {}
  Expr(const Symbol &S) : Expr(S.Node) {}
  explicit Expr(AtomRef A);
  /// The sum of \p Offset and \p Terms, in any order.
  Expr(int64_t Offset, std::vector<Term> Terms);

  [[nodiscard]] bool isConstant() const { return !Terms; }
  [[nodiscard]] std::optional<int64_t> constant() const;
  /// The constant part of the sum, which is the value if isConstant().
  [[nodiscard]] int64_t offset() const { return Offset; }
  [[nodiscard]] ArrayRef<Term> terms() const;
  /// The atom, if this is exactly one.
  [[nodiscard]] AtomRef asAtom() const;
  /// The symbol, if this is exactly one; else a null symbol.
  [[nodiscard]] Symbol asSymbol() const;

  [[nodiscard]] bool uses(const Symbol &S) const;
  void forEachSymbol(function_ref<void(const Symbol &)> Visit) const;
  /// Visits every atom, those inside others too.
  void forEachAtom(function_ref<void(const AtomRef &)> Visit) const;

  Expr &operator+=(const Expr &Other);
  Expr &operator*=(const Expr &Other);

private:
  int64_t Offset = 0;
  std::shared_ptr<const std::vector<Term>> Terms;
};

enum class AtomKind : uint8_t { Symbol, Div, Mod, Min, Max, Broadcast };

struct Atom {
  AtomKind Kind = AtomKind::Symbol;
  Expr Left; ///< For a symbol, its extent.
  Expr Right;
  Interval Range;
  bool HasExtent = false;
  /// These three cover this atom and all that it holds. Operands can be shared,
  /// so counting them anew could take exponential time.
  bool HasOverflowed = false;
  unsigned Atoms = 1;
  unsigned Divisions = 0;
  uint64_t Id = 0; ///< Orders symbols by creation.
  mutable std::string Name;
  /// Set on a symbol once a node defines it, so it is no dimension of an input.
  mutable bool IsFromData = false;
};

struct Term {
  int64_t Coefficient = 1;
  SmallVector<AtomRef, 2> Factors; ///< Sorted, and repeated for powers.
};

/// A total order on structure: negative, zero or positive.
int compare(const Expr &A, const Expr &B);
int compare(const Atom &A, const Atom &B);
inline bool operator==(const Expr &A, const Expr &B) {
  return compare(A, B) == 0;
}

Expr operator+(const Expr &A, const Expr &B);
Expr operator-(const Expr &A, const Expr &B);
Expr operator-(const Expr &A);
Expr operator*(const Expr &A, const Expr &B);

/// Whether a number in \p E has left 64 bits. Such an expression has no value,
/// and no valid IR holds one.
bool hasOverflowed(const Expr &E);

/// Rounds toward minus infinity. A divisor below 1 only arises for an empty
/// tensor; the result is then unspecified, but computing it never traps.
Expr floorDiv(const Expr &A, const Expr &B);
/// A - B * floorDiv(A, B), which lies in [0, B).
Expr mod(const Expr &A, const Expr &B);
Expr ceilDiv(const Expr &A, const Expr &B);
Expr alignTo(const Expr &A, int64_t Multiple);
Expr min(const Expr &A, const Expr &B);
Expr max(const Expr &A, const Expr &B);
/// The size that NumPy stretches two sizes to: zero if either is, else the
/// larger. Back ends compute it as max(A - 1, B - 1) + 1 in unsigned
/// arithmetic, which evaluates each operand once.
Expr broadcast(const Expr &A, const Expr &B);
Expr product(ArrayRef<Expr> Factors);
/// A / B if that leaves no remainder whatever the symbols are.
std::optional<Expr> exactDiv(const Expr &A, const Expr &B);

/// Turns `B * floorDiv(A, B) + mod(A, B)` back into A.
Expr recombine(const Expr &E);
/// How many atoms \p E has when it is written out, and how many of those are
/// divisions or remainders. Both stop at 2^30.
unsigned countAtoms(const Expr &E);
unsigned countDivisions(const Expr &E);

/// The keys are mostly symbols. Any other atom is matched by its address.
using Substitution = DenseMap<const Atom *, Expr>;
Expr substitute(const Expr &E, const Substitution &Values);

/// How much \p E grows when \p S grows by one, if it is linear in \p S.
std::optional<Expr> strideOf(const Expr &E, const Symbol &S);

Interval rangeOf(const Expr &E);
/// These never hold wrongly, but may fail to see a truth.
bool provablyNonNegative(const Expr &E);
inline bool provablyAtMost(const Expr &A, const Expr &B) {
  return provablyNonNegative(B - A);
}
inline bool provablyLess(const Expr &A, const Expr &B) {
  return provablyNonNegative(B - A - 1);
}

/// False if \p A is certainly never 1 while \p B is something else.
bool mayBeOneAlone(const Expr &A, const Expr &B);

/// The value with \p Unknown for every symbol, for cost models.
int64_t estimate(const Expr &E, int64_t Unknown = 64);
/// Whether nested loops over \p Axes are beyond the limit on a tensor's size.
bool hasTooManySteps(ArrayRef<Symbol> Axes);

/// The row-major offset of \p Indices, and its inverse.
Expr flatten(ArrayRef<Expr> Indices, ArrayRef<Expr> Extents);
std::vector<Expr> unflatten(const Expr &Offset, ArrayRef<Expr> Extents);

std::vector<Expr> extentsOf(ArrayRef<Symbol> Axes);
/// How many points \p Axes span, and the row-major offset of the one they name.
inline Expr countOf(ArrayRef<Symbol> Axes) { return product(extentsOf(Axes)); }
inline Expr offsetOf(ArrayRef<Symbol> Axes) {
  return flatten(std::vector<Expr>(Axes.begin(), Axes.end()), extentsOf(Axes));
}

} // namespace tensorc::sym
