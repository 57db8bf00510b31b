// Operators that read at indices that come from data.
#include "Ops/Lookup.h"

namespace tensorc::ops {

static Expected<size_t> lookupAxis(Definition &D) {
  TC_TRY(size_t Axis, D.axis(D.integer("axis", 0), D.input(0)->rank()));
  TC_CHECK(D.requireIndexable(D.input(0)->shape()[Axis], D.input(1)));
  return Axis;
}

static Scalar indexAt(Definition &D, Indices Where, size_t Axis) {
  return D.checkedIndex(D.raw(D.input(1), Where), D.input(0)->shape()[Axis],
                        Axis);
}

Expected<ElementLookup> ElementLookup::read(Definition &D) {
  Value X = D.input(0);
  Value Index = D.input(1);
  TC_TRY(size_t Axis, lookupAxis(D));
  if (X->rank() != Index->rank())
    return D.fail("the data and the indices must have one rank");
  for (size_t Other = 0; Other < X->rank(); ++Other)
    if (Other != Axis)
      TC_CHECK(D.require(
          lessEqual(index(Index->shape()[Other]), index(X->shape()[Other])),
          text("the indices are larger than the data on axis {0}", Other)));
  return ElementLookup{Axis};
}

std::vector<Scalar> ElementLookup::place(Definition &D, Indices At) const {
  std::vector<Scalar> Place = asScalars(At);
  Place[Axis] = indexAt(D, At, Axis);
  return Place;
}

Expected<SliceLookup> SliceLookup::read(Definition &D, int64_t BatchAxes) {
  Value X = D.input(0);
  Value Index = D.input(1);
  TC_CHECK(D.requireRank(Index, 1, "indices"));
  int64_t Depth = Index->shape().back().constant().value_or(-1);
  if (BatchAxes < 0 || BatchAxes >= std::ssize(Index->shape()) || Depth < 0 ||
      Depth > std::ssize(X->shape()) - BatchAxes)
    return D.fail("the indices' last axis must have a fixed size, within the "
                  "data's rank");
  for (int64_t Axis = 0; Axis < BatchAxes; ++Axis)
    TC_CHECK(D.unify(X->shape()[Axis], Index->shape()[Axis],
                     "the data and the indices differ in a batch axis")
                 .takeError());
  for (const Expr &Dim : ArrayRef(X->shape()).slice(BatchAxes, Depth))
    TC_CHECK(D.requireIndexable(Dim, Index));
  return SliceLookup{static_cast<size_t>(BatchAxes), static_cast<size_t>(Depth),
                     spliced(X->shape(), 0, BatchAxes + Depth,
                             ArrayRef(Index->shape()).drop_back())};
}

std::vector<Scalar> SliceLookup::place(Definition &D, Indices At) const {
  size_t Outer = D.input(1)->rank() - 1;
  std::vector<Scalar> Place =
      asScalars(spliced(At, BatchAxes, Outer, Shape(Depth)));
  for (size_t Step = 0; Step < Depth; ++Step)
    Place[BatchAxes + Step] = indexAt(
        D, spliced(At, Outer, At.size(), Expr(static_cast<int64_t>(Step))),
        BatchAxes + Step);
  return Place;
}

static Error gather(Definition &D) {
  Value X = D.input(0);
  Value Index = D.input(1);
  TC_TRY(size_t Axis, lookupAxis(D));
  return D.yield(
      X->element(), spliced(X->shape(), Axis, Axis + 1, Index->shape()),
      [&](Indices I) {
        std::vector<Scalar> At =
            asScalars(spliced(I, Axis, Axis + Index->rank(), Expr()));
        At[Axis] = indexAt(D, I.slice(Axis, Index->rank()), Axis);
        return D.rawAt(X, At);
      });
}

static Error gatherElements(Definition &D) {
  TC_TRY(auto Lookup, ElementLookup::read(D));
  return D.yield(D.input(0)->element(), D.input(1)->shape(), [&](Indices I) {
    return D.rawAt(D.input(0), Lookup.place(D, I));
  });
}

static Error gatherND(Definition &D) {
  TC_TRY(auto Lookup, SliceLookup::read(D, D.integer("batch_dims", 0)));
  return D.yield(D.input(0)->element(), Lookup.Slices, [&](Indices I) {
    return D.rawAt(D.input(0), Lookup.place(D, I));
  });
}

ArrayRef<Operator> gatherOperators() {
  static constexpr Operator Table[] = {
      {"Gather", 2, 2, gather},
      {"GatherElements", 2, 2, gatherElements},
      {"GatherND", 2, 2, gatherND},
  };
  return Table;
}

} // namespace tensorc::ops
