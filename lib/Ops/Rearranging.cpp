// Operators that move or mask elements by their position.
#include "Ops/Definition.h"

namespace tensorc::ops {

static Error depthToSpace(Definition &D) {
  Value X = D.input(0);
  TC_CHECK(D.requireExactRank(X, 4, "input"));
  int64_t Block = D.positive("blocksize");
  bool DepthLast = D.choice("mode", {"DCR", "CRD"}) == "DCR";
  const Shape &Old = X->shape();
  TC_TRY(Expr Depth, D.divide(Old[1], Block * Block, "number of channels"));
  return D.yield(X->element(), {Old[0], Depth, Old[2] * Block, Old[3] * Block},
                 [&](Indices I) {
                   Expr Within =
                       sym::mod(I[2], Block) * Block + sym::mod(I[3], Block);
                   Expr Channel = DepthLast ? Within * Depth + I[1]
                                            : I[1] * (Block * Block) + Within;
                   return D.raw(X, {I[0], Channel, sym::floorDiv(I[2], Block),
                                    sym::floorDiv(I[3], Block)});
                 });
}

static Error spaceToDepth(Definition &D) {
  Value X = D.input(0);
  TC_CHECK(D.requireExactRank(X, 4, "input"));
  int64_t Block = D.positive("blocksize");
  const Shape &Old = X->shape();
  bool DepthLast = D.choice("mode", {"DCR", "CRD"}) == "DCR";
  TC_TRY(Expr Height, D.divide(Old[2], Block, "height"));
  TC_TRY(Expr Width, D.divide(Old[3], Block, "width"));
  return D.yield(
      X->element(), {Old[0], Old[1] * (Block * Block), Height, Width},
      [&](Indices I) {
        Shape Part =
            sym::unflatten(I[1], DepthLast ? Shape{Block, Block, Old[1]}
                                           : Shape{Old[1], Block, Block});
        if (!DepthLast)
          std::ranges::rotate(Part, Part.begin() + 1);
        return D.raw(
            X, {I[0], Part[2], I[2] * Block + Part[0], I[3] * Block + Part[1]});
      });
}

static Error trilu(Definition &D) {
  Value X = D.input(0);
  TC_CHECK(D.requireRank(X, 2, "input"));
  TC_TRY(Scalar Diagonal, D.singleInteger(D.input(1), "diagonal"));
  bool Upper = D.flag("upper", true);
  return D.yield(X->element(), X->shape(), [&](Indices I) {
    Scalar Own = index(I.back() - I[I.size() - 2]);
    return select(Upper ? lessEqual(Diagonal, Own) : lessEqual(Own, Diagonal),
                  D.raw(X, I), constant(X->element(), 0));
  });
}

static Error eyeLike(Definition &D) {
  Value X = D.input(0);
  TC_CHECK(D.requireExactRank(X, 2, "input"));
  return D.yield(D.type("dtype", X->element()), X->shape(), [&](Indices I) {
    return equal(index(I[1] - I[0]), index(D.integer("k", 0)));
  });
}

static Error oneHot(Definition &D) {
  Value X = D.input(0);
  Value Values = D.input(2);
  TC_CHECK(D.requireAlike(X, Numbers));
  TC_CHECK(D.requireShape(Values, {2}, "values"));
  TC_TRY(size_t Axis, D.axis(D.integer("axis", -1), X->rank() + 1));
  TC_TRY(Scalar Count, D.single(D.input(1), "depth"));
  TC_TRY(Expr Depth, D.size(cast(DType::I64, Count)));
  return D.yield(Values->element(), spliced(X->shape(), Axis, Axis, Depth),
                 [&](Indices I) {
                   Scalar Hot = cast(DType::I64,
                                     D.read(X, spliced(I, Axis, Axis + 1, {})));
                   return select(either(equal(Hot, index(I[Axis])),
                                        equal(Hot, index(I[Axis] - Depth))),
                                 D.raw(Values, Expr(1)),
                                 D.raw(Values, Expr(0)));
                 });
}

static Error reverseSequence(Definition &D) {
  Value X = D.input(0);
  Value Lengths = D.input(1);
  TC_TRY(size_t Batch, D.axis(D.integer("batch_axis", 1), X->rank()));
  TC_TRY(size_t Time, D.axis(D.integer("time_axis", 0), X->rank()));
  if (Batch == Time)
    return D.fail("the batch and the time are one axis");
  TC_CHECK(D.requireAlike(Lengths, Integers));
  TC_CHECK(D.requireShape(Lengths, {X->shape()[Batch]}, "lengths"));
  return D.yield(X->element(), X->shape(), [&](Indices I) {
    Scalar Length =
        checked(cast(DType::I64, D.read(Lengths, I[Batch])),
                index(X->shape()[Time] + 1),
                D.Loc.describe("a sequence's length is out of range"));
    std::vector<Scalar> At = asScalars(I);
    At[Time] = select(less(At[Time], Length), Length - 1 - At[Time], At[Time]);
    return D.rawAt(X, At);
  });
}

ArrayRef<Operator> rearrangingOperators() {
  static constexpr Operator Table[] = {
      {"DepthToSpace", 1, 1, depthToSpace},
      {"EyeLike", 1, 1, eyeLike},
      {"OneHot", 3, 3, oneHot},
      {"ReverseSequence", 2, 2, reverseSequence},
      {"SpaceToDepth", 1, 1, spaceToDepth},
      {"Trilu", 1, 2, trilu},
  };
  return Table;
}

} // namespace tensorc::ops
