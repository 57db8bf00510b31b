// What reductions share with the operators that are built on them.
#pragma once

#include "Ops/Definition.h"

namespace tensorc::ops {

/// The elements of a tensor that reduce to one result.
class Group {
public:
  using Mapping = function_ref<Scalar(const Scalar &)>;

  /// A box of \p Extents from \p Start on.
  Group(Definition &D, Value X, Shape Start, Shape Extents);
  /// All of the \p Reduced axes, at \p At on the others.
  Group(Definition &D, const Value &X, Indices At,
        const std::vector<bool> &Reduced);

  Scalar reduce(Op Combine, Mapping Map = {});
  Scalar mean(Mapping Map = {});
  Scalar norm(double Power);

private:
  Definition &D;
  Value X;
  Shape Start;
  Shape Extents;
};

/// Marks the axes from \p First up to \p Last.
std::vector<bool> axesFrom(size_t First, size_t Last, size_t Rank);

inline Scalar square(const Scalar &X) { return X * X; }
/// The two steps of a p-norm.
Scalar magnitudeTo(const Scalar &X, double Power);
Scalar root(const Scalar &X, double Power);

/// Where the first, or the \p Last, of the least or greatest elements lies. As
/// in NumPy, a NaN beats every number.
Scalar positionOf(Op Combine, const Expr &Length, graph::ElementFn Element,
                  bool Last = false);

} // namespace tensorc::ops
