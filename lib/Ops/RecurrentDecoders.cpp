// ONNX Runtime's operators for decoders in which some layers keep a state of
// fixed size in place of a cache, such as LFM2 and Qwen3.5.
#include "Ops/Attention.h"
#include "Ops/Elementwise.h"

namespace tensorc::ops {

static Error microsoftCausalConv(Definition &D) {
  TC_TRY(auto Results, D.useAll("CausalConvWithState", D.inputs(),
                                {{"activation", D.string("activation", "none")},
                                 {"dilation", D.positive("dilation", 1)}},
                                2));
  TC_CHECK(D.yield(Results[0]));
  return D.yield(Results[1]);
}

/// \p X, whose heads of \p Size channels lie side by side, with each head
/// repeated so that there are \p Count.
static Expected<Value> repeatHeads(Definition &D, const Value &X,
                                   const Expr &Size, int64_t Count) {
  TC_TRY(Expr Own, D.divide(X->shape()[2], Size, "size of the last axis"));
  TC_TRY(Expr Copies, D.divide(Count, Own, "number of value heads"));
  return D.compute(
      X->element(), replaced(X->shape(), 2, Size * Count), [&](Indices I) {
        Expr Head = sym::floorDiv(I[2], Size * Copies);
        return D.raw(X, replaced(I, 2, Head * Size + sym::mod(I[2], Size)));
      });
}

/// Unlike ONNX's, it may have fewer heads of queries and keys than of values.
static Error microsoftLinearAttention(Definition &D) {
  enum : uint8_t { Queries, Keys };
  int64_t QueryHeads = D.positive("q_num_heads");
  int64_t ValueHeads = D.positive("kv_num_heads");
  int64_t Most = std::max(QueryHeads, ValueHeads);
  D.ignore("chunk_size");
  std::vector<Value> Inputs = D.inputs();
  TC_CHECK(D.requireExactRank(Inputs[Queries], 3, "queries"));
  TC_CHECK(D.requireExactRank(Inputs[Keys], 3, "keys"));
  TC_TRY(Expr Size, D.divide(Inputs[Queries]->shape()[2], QueryHeads,
                             "size of the last axis"));
  TC_TRY(Inputs[Queries], repeatHeads(D, Inputs[Queries], Size, Most));
  TC_TRY(Inputs[Keys], repeatHeads(D, Inputs[Keys], Size, ValueHeads));
  TC_TRY(auto Results,
         D.useAll("LinearAttention", Inputs,
                  {{"q_num_heads", Most},
                   {"kv_num_heads", ValueHeads},
                   {"scale", D.real("scale", 0)},
                   {"update_rule", D.string("update_rule", "gated_delta")}},
                  2));
  TC_CHECK(D.yield(Results[0]));
  return D.yield(Results[1]);
}

/// The decay and the rate of updates that LinearAttention takes.
static Error linearAttentionGate(Definition &D) {
  enum : uint8_t { Decay, Bias, Scale, Rate };
  Value X = D.input(Decay);
  TC_CHECK(D.requireAlike({X, D.input(Rate)}, Floats));
  TC_CHECK(D.requireAlike({D.input(Bias), D.input(Scale)}, Floats));
  TC_CHECK(D.requireRank(X, 1, "input"));
  TC_CHECK(D.requireShape(D.input(Bias), {X->shape().back()}, "bias"));
  TC_CHECK(D.requireShape(D.input(Scale), {X->shape().back()}, "scale"));
  TC_CHECK(D.requireShape(D.input(Rate), X->shape(), "rates"));
  DType Type = arithmeticType(X->element());
  Value Sum = D.compute(Type, X->shape(), [&](Indices I) {
    return D.read(X, I) + cast(Type, D.read(D.input(Bias), I.back()));
  });
  TC_TRY(Value Step, D.use("Softplus", {Sum}));
  TC_CHECK(D.yield(X->element(), X->shape(), [&](Indices I) {
    return cast(Type, D.read(D.input(Scale), I.back())) * D.read(Step, I);
  }));
  if (!D.input(Rate))
    return Error::success();
  return D.yield(X->element(), X->shape(),
                 [&](Indices I) { return sigmoid(D.read(D.input(Rate), I)); });
}

/// Each run of as many channels as the scale has is normalised by itself.
static Error gatedRmsNorm(Definition &D) {
  Value X = D.input(0);
  Value Scale = D.input(1);
  Value Gates = D.input(2);
  TC_CHECK(D.requireAlike(D.inputs(), Floats));
  TC_CHECK(D.requireRank(X, 1, "input"));
  TC_CHECK(D.requireExactRank(Scale, 1, "scale"));
  TC_CHECK(D.requireShape(Gates, X->shape(), "gate"));
  const Expr &Size = Scale->shape()[0];
  TC_TRY(Expr Runs, D.divide(X->shape().back(), Size, "size of the last axis"));
  DType Type = arithmeticType(X->element());
  auto Widened = [&](const Value &V) {
    return D.compute(Type, V->shape(), [&](Indices I) { return D.read(V, I); });
  };
  Shape Split = spliced(X->shape(), X->rank() - 1, X->rank(), {Runs, Size});
  TC_TRY(Value Normal, D.use("RMSNormalization",
                             {D.reshaped(Widened(X), Split), Widened(Scale)},
                             {{"epsilon", D.real("epsilon", 1e-5F)}}));
  Normal = D.reshaped(Normal, X->shape());
  bool IsSilu =
      D.choice("activation", {"silu", "swish", "sigmoid"}) != "sigmoid";
  return D.yield(X->element(), X->shape(), [&](Indices I) {
    Scalar Gate = D.read(Gates, I);
    return D.read(Normal, I) * (IsSilu ? Gate * sigmoid(Gate) : sigmoid(Gate));
  });
}

ArrayRef<Operator> recurrentDecoderOperators() {
  static constexpr Operator Table[] = {
      {"CausalConvWithState", 2, 4, microsoftCausalConv, Microsoft},
      {"GatedRMSNorm", 3, 3, gatedRmsNorm, Microsoft},
      {"LinearAttention", 3, 6, microsoftLinearAttention, Microsoft},
      {"LinearAttentionGate", 3, 4, linearAttentionGate, Microsoft},
  };
  return Table;
}

} // namespace tensorc::ops
