// ONNX Runtime's rotary embeddings.
#include "Ops/Attention.h"

namespace tensorc::ops {

Expected<int64_t> countAngles(Definition &D, const Value &Cosines) {
  TC_CHECK(D.requireExactRank(Cosines, 2, "cosines"));
  std::optional<int64_t> Count = Cosines->shape()[1].constant();
  if (!Count || *Count == 0)
    return D.fail("the cosines must have a fixed number of columns, not " +
                  sym::toString(Cosines->shape()[1]));
  return *Count;
}

Expected<Value> rotateHeads(Definition &D, const Value &X, const Value &Cosines,
                            const Value &Sines, const Value &Positions,
                            int64_t Channels, int64_t Interleaved) {
  return D.use(
      "RotaryEmbedding", {X, Cosines, Sines, Positions},
      {{"interleaved", Interleaved}, {"rotary_embedding_dim", Channels}});
}

/// The first input of a rotary embedding, with its heads split.
static Expected<Value> readRotatedHeads(Definition &D, int64_t Angles) {
  Value X = D.input(0);
  bool CountsHeads = D.integer("num_heads", 0) != 0;
  if (X->rank() == 4)
    return X;
  TC_CHECK(D.requireExactRank(X, 3, "input"));
  if (CountsHeads)
    return splitHeads(D, X, D.positive("num_heads"));
  if (D.integer("rotary_embedding_dim", 0) != 0)
    return D.fail("'rotary_embedding_dim' needs 'num_heads'");
  TC_TRY(Expr Count,
         D.divide(X->shape()[2], 2 * Angles, "size of the last axis"));
  return takeHeads(D, X, Count, 2 * Angles);
}

static Error yieldRotated(Definition &D, const Value &X, const Value &Cosines,
                          const Value &Sines, const Value &Positions) {
  TC_TRY(Value Y, rotateHeads(D, X, Cosines, Sines, Positions,
                              D.integer("rotary_embedding_dim", 0),
                              D.integer("interleaved", 0)));
  return D.yield(D.input(0)->rank() == 4 ? Y : joinHeads(D, Y));
}

static Error microsoftRotaryEmbedding(Definition &D) {
  Value Positions = D.input(1);
  TC_CHECK(D.requireAlike(Positions, Integers));
  TC_TRY(int64_t Angles, countAngles(D, D.input(2)));
  TC_TRY(Value X, readRotatedHeads(D, Angles));
  Shape Tokens{X->shape()[BatchAxis], X->shape()[PositionAxis]};
  if (Positions->rank() < 2) {
    TC_TRY(Scalar First, D.singleInteger(Positions, "first position"));
    Positions = D.compute(DType::I64, Tokens,
                          [&](Indices I) { return First + index(I[1]); });
  }
  TC_CHECK(D.requireShape(Positions, Tokens, "positions"));
  return yieldRotated(D, X, D.input(2), D.input(3), Positions);
}

/// A token has three positions, in time, height and width, and each angle takes
/// one of them.
static Error multimodalRotaryEmbedding(Definition &D) {
  constexpr int64_t Streams = 3;
  Value Positions = D.input(1);
  TC_TRY(int64_t Angles, countAngles(D, D.input(2)));
  const Shape &Table = D.input(2)->shape();
  TC_CHECK(D.requireShape(D.input(3), Table, "sines"));
  TC_CHECK(D.requireIndexable(Table[0], Positions));
  TC_TRY(Value X, readRotatedHeads(D, Angles));
  Shape Dims{X->shape()[BatchAxis], X->shape()[PositionAxis], Angles};
  TC_CHECK(D.requireShape(Positions, {Streams, Dims[0], Dims[1]}, "positions"));
  std::vector<int64_t> Sections = D.integers("mrope_section");
  if (Sections.size() != Streams ||
      llvm::any_of(Sections, [&](int64_t N) { return N < 0 || N > Angles; }) ||
      Sections[0] + Sections[1] + Sections[2] != Angles)
    return D.fail(text(
        "'mrope_section' must be three counts that add up to {0}", Angles));
  int64_t Layout = D.integer("mrope_layout", 0);
  if (Layout != 0 && Layout != 1)
    return D.fail("'mrope_layout' must be 0 or 1");
  // The angles lie in three runs, or else take turns while their sections last.
  auto Takes = [&](const Expr &Angle, int64_t Stream) {
    if (Layout == 0)
      return lessEqual(index(Sections[0] + (Stream == 2 ? Sections[1] : 0)),
                       index(Angle));
    return both(equal(index(sym::mod(Angle, Streams)), index(Stream)),
                less(index(Angle), index(Sections[Stream] * Streams)));
  };
  auto ByToken = [&](const Value &Rows) {
    return D.compute(Rows->element(), Dims, [&](Indices I) {
      Scalar Row = D.read(Positions, {0, I[0], I[1]});
      for (int64_t Stream = 1; Stream < Streams; ++Stream)
        Row = select(Takes(I[2], Stream),
                     D.read(Positions, {Stream, I[0], I[1]}), Row);
      return D.rawAt(Rows, {D.checkedIndex(Row, Table[0], 0), index(I[2])});
    });
  };
  return yieldRotated(D, X, ByToken(D.input(2)), ByToken(D.input(3)), nullptr);
}

ArrayRef<Operator> rotaryOperators() {
  static constexpr Operator Table[] = {
      {"MRotaryEmbedding", 4, 4, multimodalRotaryEmbedding, Microsoft},
      {"RotaryEmbedding", 4, 4, microsoftRotaryEmbedding, Microsoft},
  };
  return Table;
}

} // namespace tensorc::ops
