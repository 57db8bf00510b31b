// Non-maximum suppression. Unlike ONNX's, it pads its results to a fixed length
// and may fade scores, so it takes one box at a time, in tensors of fixed size.
#include "Frontend/Tflite/Call.h"

#include <cmath>

namespace tensorc::tflite {
namespace {

class BoxSelector {
public:
  /// \p IsSoft says that the node has a sigma, and gives the scores too.
  BoxSelector(Call &C, bool IsSoft) : C(C), IsSoft(IsSoft) {}

  Error run() {
    TC_TRY(Expr Most, readInputs());
    // One more place, which is out from the start, saves a test for no boxes.
    Value Left = C.compute(DType::F32, Count + 1, [&](Indices I) {
      Scalar Exists = less(index(I[0]), index(Count));
      return unlessOut(logicalNot(Exists),
                       C.read(C.input(ScoresInput), I, Exists));
    });
    TC_TRY(auto Last,
           C.repeat(Most,
                    {C.fill(DType::I32, Most, 0), C.fill(DType::F32, Most, 0),
                     C.scalar(word(0)), Left},
                    [&](const Expr &Step, ArrayRef<Value> Old) {
                      return selectBest(Step, Old);
                    }));
    TC_CHECK(C.yield(Last[ChosenNumbers]));
    if (IsSoft)
      TC_CHECK(C.yield(Last[ChosenScores]));
    return C.yield(Last[ChosenCount]);
  }

private:
  enum : uint8_t {
    BoxesInput,
    ScoresInput,
    MostInput,
    OverlapInput,
    LeastInput,
    SigmaInput
  };
  /// What the loop carries.
  enum : uint8_t { ChosenNumbers, ChosenScores, ChosenCount, ScoresLeft };

  /// Returns the most boxes that are selected.
  Expected<Expr> readInputs() {
    for (size_t I : {BoxesInput, ScoresInput})
      if (C.input(I)->element() != DType::F32)
        return C.fail("its boxes and scores must be f32");
    TC_CHECK(C.requireExactRank(C.input(ScoresInput), 1, "scores"));
    Count = C.input(ScoresInput)->shape()[0];
    TC_CHECK(C.requireShape(C.input(BoxesInput), {Count, 4}, "boxes"));
    TC_TRY(FatalOverlap, setting(OverlapInput));
    TC_TRY(LeastScore, setting(LeastInput));
    TC_TRY(Sigma, IsSoft ? setting(SigmaInput) : constant(DType::F32, 0));
    TC_TRY(Scalar Most, C.singleInteger(C.input(MostInput), "number of boxes"));
    return C.size(Most);
  }

  Expected<Scalar> setting(size_t Input) {
    TC_TRY(Scalar Given, C.single(C.input(Input), "threshold"));
    return cast(DType::F32, Given);
  }

  /// \p Score, or minus infinity if the box \p IsOut or scores too little.
  [[nodiscard]] Scalar unlessOut(const Scalar &IsOut,
                                 const Scalar &Score) const {
    return select(both(logicalNot(IsOut), less(LeastScore, Score)), Score,
                  constant(DType::F32, -HUGE_VAL));
  }

  /// The intersection of two boxes over their union.
  Scalar overlap(const Scalar &First, const Scalar &Second) {
    auto Edge = [&](const Scalar &Box, int64_t Axis, Op Side) {
      auto Corner = [&](int64_t Field) {
        return C.readAt(C.input(BoxesInput), {Box, index(Field)},
                        less(Box, index(Count)));
      };
      return apply(Side, {Corner(Axis), Corner(Axis + 2)});
    };
    auto SharedArea = [&](const Scalar &A, const Scalar &B) {
      auto Length = [&](int64_t Axis) {
        return maximum(
            minimum(Edge(A, Axis, Op::Max), Edge(B, Axis, Op::Max)) -
                maximum(Edge(A, Axis, Op::Min), Edge(B, Axis, Op::Min)),
            0);
      };
      return Length(0) * Length(1);
    };
    Scalar Common = SharedArea(First, Second);
    Scalar Union =
        SharedArea(First, First) + SharedArea(Second, Second) - Common;
    return select(less(0, Common), Common / Union, constant(DType::F32, 0));
  }

  Expected<graph::Step> selectBest(const Expr &Step, ArrayRef<Value> Old) {
    TC_TRY(Value Place, C.op("ArgMax", {Old[ScoresLeft]}, {{"keepdims", 0}}));
    Scalar Best = C.read(Place, {});
    Value Peak = C.scalar(C.readAt(Old[ScoresLeft], Best));
    Scalar Score = C.read(Peak, {});
    Scalar Exists = less(LeastScore, Score);
    auto Append = [&](const Value &List, const Scalar &Item) {
      return C.update(List, {}, [&](const Value &Out, Indices) {
        return graph::Assignment{C.raw(Out, Step),
                                 select(Exists, Item, constant(Item->Type, 0))};
      });
    };
    Value Left = C.compute(DType::F32, Count + 1, [&](Indices I) {
      Scalar Overlap = overlap(Best, index(I[0]));
      Scalar Own = C.read(Old[ScoresLeft], I);
      Scalar Faded = Own * apply(Op::Exp, -0.5 / Sigma * Overlap * Overlap);
      return unlessOut(
          either(equal(Best, index(I[0])), lessEqual(FatalOverlap, Overlap)),
          select(less(0, Sigma), Faded, Own));
    });
    return graph::Step{
        {Append(Old[ChosenNumbers], cast(DType::I32, Best)),
         Append(Old[ChosenScores], Score),
         C.scalar(C.read(Old[ChosenCount], {}) + cast(DType::I32, Exists)),
         Left},
        C.scalar(Exists)};
  }

  Call &C;
  bool IsSoft;
  Expr Count;
  /// A box is dropped once it overlaps a selected one by this much.
  Scalar FatalOverlap;
  Scalar LeastScore;
  Scalar Sigma;
};

} // namespace

ArrayRef<Builtin> detectionBuiltins() {
  static constexpr Builtin Table[] = {
      {120, "NON_MAX_SUPPRESSION_V4", 5,
       [](Call &C) { return BoxSelector(C, /*IsSoft=*/false).run(); }},
      {121, "NON_MAX_SUPPRESSION_V5", 6,
       [](Call &C) { return BoxSelector(C, /*IsSoft=*/true).run(); }},
  };
  return Table;
}

} // namespace tensorc::tflite
