// The layers that keep state in variable tensors: LSTM, RNN and SVDF.
#include "Frontend/Tflite/Call.h"

#include <cmath>

namespace tensorc::tflite {
namespace {

using State = std::vector<Value>;
/// Gives the next state for one step's input. Its first tensor is the output.
using Cell = function_ref<Expected<State>(const Value &, ArrayRef<Value>)>;

/// How a layer goes through a sequence.
struct Sweep {
  bool IsTimeMajor;
  bool IsBackward = false;
};

/// Steps through \p X, and returns all the outputs. A matrix is a single step.
Expected<Value> recur(Call &C, const Value &X, Sweep How, State &Kept,
                      Cell Step) {
  if (X->rank() == 2) {
    TC_TRY(Kept, Step(X, Kept));
    return Kept[0];
  }
  TC_CHECK(C.requireExactRank(X, 3, "input"));
  size_t Time = How.IsTimeMajor ? 0 : 1;
  const Expr &Length = X->shape()[Time];
  auto PlaceOf = [&](const Expr &Now) {
    return How.IsBackward ? Length - 1 - Now : Now;
  };
  auto Body = [&](const Expr &Now,
                  ArrayRef<Value> Before) -> Expected<graph::Step> {
    Value Own =
        C.compute(X->element(), ops::spliced(X->shape(), Time, Time + 1, {}),
                  [&](Indices I) {
                    return C.raw(X, ops::spliced(I, Time, Time, PlaceOf(Now)));
                  });
    TC_TRY(State After, Step(Own, Before));
    for (auto [New, Old] : llvm::zip(After, Before)) {
      TC_TRY(New, C.reshape(New, Old->shape()));
    }
    After.push_back(After[0]);
    return graph::Step{After};
  };
  TC_TRY(Kept, C.repeat(Length, Kept, Body));
  Value Outputs = Kept.back();
  if (How.IsBackward)
    Outputs = C.compute(Outputs->element(), Outputs->shape(), [&](Indices I) {
      return C.raw(Kept.back(), ops::replaced(I, 0, PlaceOf(I[0])));
    });
  Kept.pop_back();
  return How.IsTimeMajor ? Outputs : C.transpose(Outputs, {1, 0, 2});
}

/// \p X times the transposed \p Weights, plus \p Sum if that is present.
Expected<Value> addProduct(Call &C, const Value &Sum, const Value &X,
                           const Value &Weights) {
  return C.op("Gemm", {X, Weights, Sum}, {{"transB", 1}});
}

/// Where each of a layer's inputs is among those of its node, which may hold
/// two layers.
using Places = std::vector<size_t>;

/// \p Count places in a row, after \p Before.
Places consecutive(size_t First, size_t Count, Places Before = {}) {
  llvm::append_range(Before, llvm::seq(First, First + Count));
  return Before;
}

/// Those inputs as real numbers, or null where they are left out.
Expected<std::vector<Value>> realInputs(Call &C, const Places &At) {
  std::vector<Value> All(At.size());
  for (auto [I, Each] : llvm::zip(At, All)) {
    TC_TRY(Each, C.real(I));
    if (Each && Each->element() != DType::F32)
      return C.fail(text("input {0} must be f32 or quantised", I));
  }
  return All;
}

class Lstm {
public:
  Lstm(Call &C, Sweep How, Places At = consecutive(0, InputCount))
      : C(C), How(How), At(std::move(At)), CellLimit(C.Options.get<float>(1)),
        OutputLimit(C.Options.get<float>(2)) {}

  /// Returns all the outputs, which are real numbers unless it has computed in
  /// integers.
  Expected<Value> run() {
    for (size_t Place : At)
      In.push_back(C.input(Place));
    In.resize(InputCount);
    TC_TRY(Squash, C.activation(0));
    for (size_t Gate : {Forget, Candidate, Output})
      for (size_t First : {FromInput, FromOutput, Biases})
        if (!In[First + Gate])
          return C.fail(
              text("input {0} is required, but missing", At[First + Gate]));
    if (!In[KeptOutput] || !In[KeptCell] || !In[FromInput] != !In[FromOutput])
      return C.fail("it lacks its state, or half of its input gate");
    TC_CHECK(C.requireRank(In[0], 2, "input"));
    bool InIntegers = hasIntegerKernel();
    if (!InIntegers) {
      TC_TRY(In, realInputs(C, At));
      In.resize(InputCount);
    }
    const Expr &Batch =
        In[0]->shape()[In[0]->rank() == 3 && How.IsTimeMajor ? 1 : 0];
    State Kept;
    for (size_t I : {KeptOutput, KeptCell}) {
      TC_TRY(Expr Units,
             C.divide(In[I]->Type.count(), Batch, "size of the state"));
      TC_TRY(Kept.emplace_back(), C.reshape(In[I], {Batch, Units}));
    }
    TC_TRY(Value All,
           recur(C, In[0], How, Kept, [&](const Value &X, ArrayRef<Value> Old) {
             return InIntegers ? stepIntegers(X, Old) : stepReals(X, Old);
           }));
    for (auto [I, Last] : llvm::zip(std::array{KeptOutput, KeptCell}, Kept)) {
      TC_TRY(C.Stores[At[I]], !InIntegers && operand(I).isQuantized()
                                  ? C.quantize(Last, operand(I))
                                  : Last);
    }
    return All;
  }

private:
  enum : uint8_t { Input, Forget, Candidate, Output };
  /// The inputs. Most groups have one for each gate, in the order above.
  enum : uint8_t {
    FromInput = 1,
    FromOutput = 5,
    Peepholes = 9, ///< The candidate has none.
    Biases = 12,
    Projection = 16,
    ProjectionBias,
    KeptOutput,
    KeptCell,
    Norms,
    InputCount = 24
  };

  [[nodiscard]] const Tensor &operand(size_t I) const {
    return C.operand(At[I]);
  }

  /// TFLite Micro's has all four gates, and none of the optional parts.
  [[nodiscard]] bool hasIntegerKernel() const {
    for (size_t I = 0; I < InputCount; ++I) {
      bool IsOptional = (I >= Peepholes && I < Biases) || I == Projection ||
                        I == ProjectionBias || I >= Norms;
      bool IsBias = I >= Biases && I < Projection;
      if (IsOptional ? In[I] != nullptr
                     : !In[I] || (!IsBias && !operand(I).isQuantized()))
        return false;
    }
    return Squash == Activation::Tanh && In[KeptCell]->element() == DType::I16;
  }

  /// A gate before its activation.
  Expected<Value> realGate(size_t Gate, const Value &X, const Value &Last,
                           const Value &Memory) {
    const Value &Norm = In[Norms + Gate];
    const Value &Bias = In[Biases + Gate];
    TC_TRY(Value Sum,
           addProduct(C, Norm ? nullptr : Bias, X, In[FromInput + Gate]));
    TC_TRY(Sum, addProduct(C, Sum, Last, In[FromOutput + Gate]));
    if (const Value &Peephole =
            In[Peepholes + std::min<size_t>(Gate, Candidate)];
        Peephole && Gate != Candidate) {
      TC_TRY(Sum, C.map(DType::F32, {Sum, Peephole, Memory},
                        [](ArrayRef<Scalar> V) { return V[0] + V[1] * V[2]; }));
    }
    if (Norm) {
      TC_TRY(Sum, C.op("LayerNormalization", {Sum, Norm, Bias},
                       {{"epsilon", 1e-8}}));
    }
    return Gate == Candidate ? Sum : C.op("Sigmoid", {Sum});
  }

  static Scalar limited(const Scalar &X, double Limit) {
    return Limit > 0 ? clamp(X, -Limit, Limit) : X;
  }

  Expected<State> stepReals(const Value &X, ArrayRef<Value> Old) {
    bool IsCoupled = !In[FromInput];
    TC_TRY(Value Keep, realGate(Forget, X, Old[0], Old[1]));
    TC_TRY(Value New, realGate(Candidate, X, Old[0], Old[1]));
    TC_TRY(Value Admit, IsCoupled ? Keep : realGate(Input, X, Old[0], Old[1]));
    TC_TRY(
        Value Memory,
        C.map(DType::F32, {Old[1], Keep, New, Admit}, [&](ArrayRef<Scalar> V) {
          return limited(V[0] * V[1] + activate(V[2], Squash) *
                                           (IsCoupled ? 1 - V[3] : V[3]),
                         CellLimit);
        }));
    TC_TRY(Value Show, realGate(Output, X, Old[0], Memory));
    TC_TRY(Value Y, C.map(DType::F32, {Memory, Show}, [&](ArrayRef<Scalar> V) {
      return activate(V[0], Squash) * V[1];
    }));
    if (In[Projection]) {
      TC_TRY(Y, addProduct(C, In[ProjectionBias], Y, In[Projection]));
      TC_TRY(Y, C.map(DType::F32, Y, [&](ArrayRef<Scalar> V) {
        return limited(V[0], OutputLimit);
      }));
    }
    return State{Y, Memory};
  }

  static Scalar saturated(const Scalar &X) {
    return fixed::clampTo(X, fixed::limitsOf(DType::I16));
  }

  /// A gate after its activation, with 15 bits of fraction.
  Expected<Value> integerGate(size_t Gate, const Value &X, const Value &Last) {
    auto Product = [&](const Value &From, size_t Data, size_t Weights,
                       const Value &Bias) {
      Factor By =
          Factor::of(operand(Data).scale() * operand(Weights).scale() * 0x1p12);
      return C.denseLayer(
          From, In[Weights], Bias, By,
          {{"input_zero", operand(Data).zero()},
           {"sums", bitsOf(From->element()) > 8 ? "i64" : "i32"},
           {"to", "i16"}});
    };
    TC_TRY(Value A, Product(X, 0, FromInput + Gate, In[Biases + Gate]));
    TC_TRY(Value B, Product(Last, KeptOutput, FromOutput + Gate, nullptr));
    return C.map(DType::I16, {A, B}, [&](ArrayRef<Scalar> V) {
      Scalar Steps =
          saturated(cast(DType::I32, V[0]) + cast(DType::I32, V[1])) * 3;
      return Gate == Candidate ? fixed::hyperbolicTangent16(C, Steps)
                               : fixed::logistic16(C, Steps);
    });
  }

  Expected<State> stepIntegers(const Value &X, ArrayRef<Value> Old) {
    std::vector<Value> Gates;
    for (size_t Gate : {Input, Forget, Candidate, Output}) {
      TC_TRY(Gates.emplace_back(), integerGate(Gate, X, Old[0]));
    }
    auto Times = [](const Scalar &A, const Scalar &B, double By) {
      return fixed::rescale(cast(DType::I32, A) * cast(DType::I32, B),
                            Factor::of(By));
    };
    double CellScale = operand(KeptCell).scale();
    double Limit =
        std::floor(std::min<double>(CellLimit / CellScale, INT16_MAX));
    TC_TRY(Value Memory,
           C.map(DType::I16,
                 {Old[1], Gates[Forget], Gates[Input], Gates[Candidate]},
                 [&](ArrayRef<Scalar> V) {
                   Scalar Sum = saturated(
                       saturated(Times(V[0], V[1], 0x1p-15)) +
                       saturated(Times(V[2], V[3], 0x1p-30 / CellScale)));
                   return CellLimit > 0 ? clamp(Sum, -Limit, Limit) : Sum;
                 }));
    int Shift = static_cast<int>(
        std::clamp(std::round(std::log2(CellScale)) + 12, -30.0, 14.0));
    const Tensor &Out = operand(KeptOutput);
    DType Type = Old[0]->element();
    TC_TRY(Value Y,
           C.map(Type, {Memory, Gates[Output]}, [&](ArrayRef<Scalar> V) {
             Scalar Steps = cast(DType::I32, V[0]) * (3 << std::max(Shift, 0));
             if (Shift < 0)
               Steps =
                   fixed::shiftRight(Steps + (1 << (-Shift - 1)), word(-Shift));
             return fixed::clampTo(Times(fixed::hyperbolicTangent16(C, Steps),
                                         V[1], 0x1p-30 / Out.scale()) +
                                       word(Out.zero()),
                                   fixed::limitsOf(Type));
           }));
    return State{Y, Memory};
  }

  Call &C;
  Sweep How;
  Places At;
  float CellLimit;
  float OutputLimit;
  Activation Squash = Activation::Tanh;
  std::vector<Value> In;
};

/// The inputs of RNN and of SVDF.
enum : uint8_t {
  LayerData,
  FirstWeights,
  SecondWeights,
  LayerBias,
  LayerState
};

} // namespace

static Error lstmStep(Call &C) {
  constexpr unsigned IsBasic = 3;
  if (C.Options.flag(IsBasic))
    return C.fail("its BASIC kernel is not supported");
  return C.yieldReal(Lstm(C, {.IsTimeMajor = true}).run());
}

static Error lstmSequence(Call &C) {
  enum : uint8_t { IsTimeMajor = 3, IsDiagonal = 5 };
  if (C.Options.flag(IsDiagonal))
    return C.fail("diagonal recurrent weights are not supported");
  return C.yieldReal(Lstm(C, {C.Options.flag(IsTimeMajor)}).run());
}

static Expected<Value> rnn(Call &C, Sweep How, unsigned ActivationField,
                           const Places &At = consecutive(0, LayerState + 1)) {
  TC_TRY(Activation Squash, C.activation(ActivationField));
  TC_TRY(auto In, realInputs(C, At));
  State Kept{In[LayerState]};
  auto Step = [&](const Value &X, ArrayRef<Value> Old) -> Expected<State> {
    TC_TRY(Value Sum, addProduct(C, In[LayerBias], X, In[FirstWeights]));
    TC_TRY(Sum, addProduct(C, Sum, Old[0], In[SecondWeights]));
    TC_TRY(Sum, C.map(DType::F32, Sum, [&](ArrayRef<Scalar> V) {
      return activate(V[0], Squash);
    }));
    return State{Sum};
  };
  TC_TRY(Value All, recur(C, In[LayerData], How, Kept, Step));
  C.Stores[At[LayerState]] = Kept[0];
  return All;
}

/// Yields what \p Layer gives forward and backward, side by side if \p Merges.
/// It is told which of the node's inputs has its sequence: the backward layer
/// takes the one at \p Auxiliary if that is present.
static Error
bothWays(Call &C, bool IsTimeMajor, bool Merges, size_t Auxiliary,
         function_ref<Expected<Value>(Sweep, size_t Sequence)> Layer) {
  for (size_t I = Auxiliary + 1; I < C.inputs().size(); ++I)
    if (C.input(I) && C.input(I)->Type.count() != 0)
      return C.fail("weights for an auxiliary input are not supported");
  TC_TRY(Value Forward, Layer({IsTimeMajor, /*IsBackward=*/false}, 0));
  TC_TRY(Value Backward, Layer({IsTimeMajor, /*IsBackward=*/true},
                               C.input(Auxiliary) ? Auxiliary : 0));
  if (Merges)
    return C.yield(C.op("Concat", {Forward, Backward}, {{"axis", -1}}));
  TC_CHECK(C.yield(Forward));
  return C.yield(Backward);
}

static Error bidirectionalLstm(Call &C) {
  enum : uint8_t { Merges = 3, IsTimeMajor };
  // Both layers' weights come before both layers' state.
  enum : uint8_t { Weights = 17, FirstState = 35, Auxiliary = 39 };
  return bothWays(
      C, C.Options.get<uint8_t>(IsTimeMajor, 1) != 0, C.Options.flag(Merges),
      Auxiliary, [&](Sweep How, size_t Sequence) {
        size_t Layer = How.IsBackward ? 1 : 0;
        Places At = consecutive(1 + (Layer * Weights), Weights, {Sequence});
        return Lstm(C, How, consecutive(FirstState + (2 * Layer), 2, At)).run();
      });
}

static Error bidirectionalRnn(Call &C) {
  enum : uint8_t { IsTimeMajor, Then, Merges };
  constexpr size_t Each = LayerState;
  return bothWays(C, C.Options.flag(IsTimeMajor), C.Options.flag(Merges),
                  1 + (2 * Each), [&](Sweep How, size_t Sequence) {
                    size_t First = How.IsBackward ? 1 + Each : 1;
                    return rnn(C, How, Then,
                               consecutive(First, Each, {Sequence}));
                  });
}

/// The newest feature of each filter, in the state's type.
static Expected<Value> integerFeatures(Call &C) {
  const Tensor &Kept = C.operand(LayerState);
  DType Type = C.input(LayerState)->element();
  Factor By = Factor::of(C.operand(LayerData).scale() *
                         C.operand(FirstWeights).scale() / Kept.scale());
  TC_TRY(Value Steps,
         C.denseLayer(C.input(LayerData), C.input(FirstWeights), nullptr, By,
                      {{"input_zero", C.operand(LayerData).zero()},
                       {"to", nameOf(Type).str()}}));
  // The kernel adds the zero point after it has clamped, so this may wrap.
  return C.map(Type, Steps, [&](ArrayRef<Scalar> X) {
    return cast(DType::I32, X[0]) + word(Kept.zero());
  });
}

static Error svdf(Call &C) {
  int64_t Rank = C.option(0);
  TC_TRY(Activation Then, C.activation(1));
  if (Rank < 1 || !C.input(LayerState))
    return C.fail("it needs a positive rank, and its state");
  bool InIntegers =
      C.isQuantized(LayerBias) && C.operand(LayerState).isQuantized();
  std::vector<Value> In = C.inputs();
  if (!InIntegers) {
    TC_TRY(In, realInputs(C, consecutive(0, LayerState + 1)));
  }
  TC_TRY(Value Newest,
         InIntegers ? integerFeatures(C)
                    : addProduct(C, nullptr, In[LayerData], In[FirstWeights]));
  TC_CHECK(C.requireExactRank(Newest, 2, "input"));
  TC_CHECK(C.requireExactRank(In[SecondWeights], 2, "weights over time"));
  const Expr Batch = Newest->shape()[0];
  const Expr Filters = Newest->shape()[1];
  const Expr &Length = In[SecondWeights]->shape()[1];
  TC_TRY(Expr Units, C.divide(Filters, Rank, "number of filters"));
  TC_CHECK(C.requireShape(In[SecondWeights], {Filters, Length},
                          "weights over time"));
  TC_CHECK(C.requireShape(In[LayerBias], {Units}, "bias"));
  TC_TRY(Value Memory, C.reshape(In[LayerState], {Batch, Filters, Length}));
  TC_TRY(Memory,
         C.op("Slice", {Memory, C.list({1}), C.list({Length}), C.list({2})}));
  TC_TRY(Newest, C.reshape(Newest, {Batch, Filters, 1}));
  TC_TRY(Memory, C.op("Concat", {Memory, Newest}, {{"axis", 2}}));
  C.Stores[LayerState] = Memory;
  TC_CHECK(C.requireShape(Memory, {Batch, Filters, Length}, "state"));

  DType Sums = InIntegers ? DType::I32 : DType::F32;
  return C.yield(C.resultType(), {Batch, Units}, [&](Indices I) {
    Scalar Sum = Call::sum({Rank, Length}, [&](Indices K) {
      Expr Filter = I[1] * Rank + K[0];
      Scalar Feature = C.read(Memory, {I[0], Filter, K[1]});
      return (InIntegers ? C.centered(LayerState, Feature) : Feature) *
             cast(Sums, C.read(In[SecondWeights], {Filter, K[1]}));
    });
    Sum = In[LayerBias] ? Sum + cast(Sums, C.read(In[LayerBias], I[1])) : Sum;
    if (!InIntegers)
      return activate(Sum, Then);
    return C.stored(
        fixed::rescale(Sum, Factor::of(C.operand(LayerState).scale() *
                                       C.operand(SecondWeights).scale() /
                                       C.result().scale())));
  });
}

ArrayRef<Builtin> recurrentBuiltins() {
  static constexpr Builtin Table[] = {
      {52, "BIDIRECTIONAL_SEQUENCE_LSTM", 1, bidirectionalLstm},
      {46, "BIDIRECTIONAL_SEQUENCE_RNN", 9, bidirectionalRnn},
      {16, "LSTM", 1, lstmStep},
      {24, "RNN", 5,
       [](Call &C) { return C.yield(rnn(C, {.IsTimeMajor = true}, 0)); }},
      {27, "SVDF", 3, svdf},
      {44, "UNIDIRECTIONAL_SEQUENCE_LSTM", 1, lstmSequence},
      {35, "UNIDIRECTIONAL_SEQUENCE_RNN", 5,
       [](Call &C) { return C.yield(rnn(C, {C.Options.flag(0)}, 1)); }},
  };
  return Table;
}

} // namespace tensorc::tflite
