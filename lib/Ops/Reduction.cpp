// Reductions, and the normalisations that are built on them.
#include "Ops/Definition.h"

namespace tensorc::ops {

namespace {
/// The elements that reduce to one result.
class Group {
public:
  Group(Definition &D, Value X, Indices At, std::vector<bool> Reduced)
      : D(D), X(std::move(X)), At(At), Reduced(std::move(Reduced)) {
    for (auto [Dim, IsReduced] : llvm::zip(this->X->shape(), this->Reduced))
      if (IsReduced)
        Extents.push_back(Dim);
  }

  Scalar reduce(Op Combine, function_ref<Scalar(const Scalar &)> Map = {}) {
    return Definition::reduce(Combine, Extents, [&](Indices K) {
      Shape Member = At;
      for (auto [Index, IsReduced] : llvm::zip(Member, Reduced))
        if (IsReduced)
          Index = K.consume_front();
      Scalar Element = D.read(X, Member);
      return Map ? Map(Element) : Element;
    });
  }

  Scalar mean(function_ref<Scalar(const Scalar &)> Map = {}) {
    Scalar Sum = reduce(Op::Add, Map);
    return Sum / cast(Sum->Type, index(sym::product(Extents)));
  }

private:
  Definition &D;
  Value X;
  Shape At;
  std::vector<bool> Reduced;
  Shape Extents;
};
} // namespace

static std::vector<bool> axesFrom(size_t First, size_t Last, size_t Rank) {
  std::vector<bool> Reduced(Rank);
  for (size_t Axis = First; Axis < Last; ++Axis)
    Reduced[Axis] = true;
  return Reduced;
}

static Error yieldReduced(Definition &D, const std::vector<bool> &Reduced,
                          bool KeepDims, function_ref<Scalar(Group &)> Reduce) {
  Value X = D.input(0);
  Shape Dims;
  for (auto [Dim, IsReduced] : llvm::zip(X->shape(), Reduced))
    if (!IsReduced || KeepDims)
      Dims.push_back(IsReduced ? 1 : Dim);
  return D.yield(X->element(), Dims, [&](Indices I) {
    Shape At;
    for (bool IsReduced : Reduced)
      At.push_back(!IsReduced || KeepDims ? I.consume_front() : 0);
    Group Members(D, X, At, Reduced);
    return Reduce(Members);
  });
}

static Error reduction(Definition &D, unsigned Classes,
                       function_ref<Scalar(Group &)> Reduce) {
  TC_CHECK(D.requireAlike(D.input(0), Classes));
  std::vector<int64_t> Axes;
  if (D.input(1)) {
    TC_TRY(Axes, D.constants(D.input(1), "axes"));
  }
  TC_TRY(auto Reduced, D.axisSet(Axes, D.input(0)->rank()));
  if (!D.flag("noop_with_empty_axes") && Axes.empty())
    Reduced.flip();
  return yieldReduced(D, Reduced, D.flag("keepdims", true), Reduce);
}

template <Op Combine> static Error reduceWith(Definition &D) {
  return reduction(D, infoOf(Combine).Types,
                   [](Group &G) { return G.reduce(Combine); });
}

static Scalar square(const Scalar &X) { return X * X; }

static Error reduceMean(Definition &D) {
  return reduction(D, Numbers, [](Group &G) { return G.mean(); });
}

static Error reduceSumSquare(Definition &D) {
  return reduction(D, Numbers,
                   [](Group &G) { return G.reduce(Op::Add, square); });
}

static Error reduceL2(Definition &D) {
  return reduction(D, Floats, [](Group &G) {
    return apply(Op::Sqrt, G.reduce(Op::Add, square));
  });
}

template <bool Average> static Error globalPool(Definition &D) {
  Value X = D.input(0);
  TC_CHECK(D.requireAlike(X, Floats));
  TC_CHECK(D.requireRank(X, 2, "input"));
  return yieldReduced(D, axesFrom(2, X->rank(), X->rank()), true, [](Group &G) {
    return Average ? G.mean() : G.reduce(Op::Max);
  });
}

template <Op Combine> static Error argExtremum(Definition &D) {
  Value X = D.input(0);
  TC_CHECK(D.requireAlike(X, Numbers));
  TC_TRY(size_t Axis, D.axis(D.integer("axis", 0), X->rank()));
  bool KeepDims = D.flag("keepdims", true);
  bool Last = D.flag("select_last_index");
  const Expr &Length = X->shape()[Axis];
  TC_CHECK(D.require(less(0, index(Length)), "the axis is empty"));
  Shape Dims = spliced(X->shape(), Axis, Axis + 1, Shape(KeepDims ? 1 : 0, 1));
  return D.yield(DType::I64, Dims, [&](Indices I) {
    auto Element = [&](Indices K) {
      return D.read(X, spliced(I, Axis, Axis + (KeepDims ? 1 : 0), K));
    };
    Scalar Best = Definition::reduce(Combine, Length, Element);
    return Definition::reduce(Last ? Op::Max : Op::Min, Length, [&](Indices K) {
      // As in NumPy, a NaN beats every number.
      Scalar Here = Element(K);
      return select(apply(Op::Or, {equal(Here, Best), notEqual(Here, Here)}),
                    index(K[0]), index(Last ? 0 : Length));
    });
  });
}

Scalar softmaxAt(Definition &D, const Value &X, Indices At, size_t Axis) {
  Group Row(D, X, At, axesFrom(Axis, Axis + 1, X->rank()));
  Scalar Peak = Row.reduce(Op::Max);
  auto Weight = [&](const Scalar &E) { return apply(Op::Exp, E - Peak); };
  return Weight(D.read(X, At)) * (1 / Row.reduce(Op::Add, Weight));
}

static Error softmax(Definition &D) {
  Value X = D.input(0);
  TC_CHECK(D.requireAlike(X, Floats));
  TC_TRY(size_t Axis, D.axis(D.integer("axis", -1), X->rank()));
  return D.yield(X->element(), X->shape(),
                 [&](Indices I) { return softmaxAt(D, X, I, Axis); });
}

static Error logSoftmax(Definition &D) {
  Value X = D.input(0);
  TC_CHECK(D.requireAlike(X, Floats));
  TC_TRY(size_t Axis, D.axis(D.integer("axis", -1), X->rank()));
  return D.yield(X->element(), X->shape(), [&](Indices I) {
    Group Row(D, X, I, axesFrom(Axis, Axis + 1, X->rank()));
    Scalar Peak = Row.reduce(Op::Max);
    Scalar Sum = Row.reduce(
        Op::Add, [&](const Scalar &E) { return apply(Op::Exp, E - Peak); });
    return D.read(X, I) - Peak - apply(Op::Log, Sum);
  });
}

static Error layerNormalization(Definition &D) {
  Value X = D.input(0);
  TC_CHECK(D.requireAlike(D.inputs(), Floats));
  TC_TRY(size_t Axis, D.axis(D.integer("axis", -1), X->rank()));
  TC_CHECK(D.requireBroadcastsTo(D.input(1), X->shape(), "scale"));
  TC_CHECK(D.requireBroadcastsTo(D.input(2), X->shape(), "bias"));
  double Epsilon = D.real("epsilon", 1e-5F);
  if (D.integer("stash_type", 1) != 1)
    return D.fail("only f32 is supported as the stash type");
  auto Statistics = [&](Indices I) {
    Group Row(D, X, I, axesFrom(Axis, X->rank(), X->rank()));
    Scalar Mean = Row.mean();
    Scalar Variance =
        Row.mean([&](const Scalar &E) { return square(E - Mean); });
    return std::pair(Mean, 1 / apply(Op::Sqrt, Variance + Epsilon));
  };
  TC_CHECK(D.yield(X->element(), X->shape(), [&](Indices I) {
    auto [Mean, InverseDeviation] = Statistics(I);
    Scalar Scaled = (D.read(X, I) - Mean) * InverseDeviation *
                    D.readBroadcast(D.input(1), I);
    return D.input(2) ? Scaled + D.readBroadcast(D.input(2), I) : Scaled;
  }));
  Shape Dims = spliced(X->shape(), Axis, X->rank(), Shape(X->rank() - Axis, 1));
  TC_CHECK(D.yield(DType::F32, Dims,
                   [&](Indices I) { return Statistics(I).first; }));
  return D.yield(DType::F32, Dims,
                 [&](Indices I) { return Statistics(I).second; });
}

static Error batchNormalization(Definition &D) {
  Value X = D.input(0);
  D.ignore("momentum");
  if (D.flag("training_mode"))
    return D.fail("training mode is not supported");
  TC_CHECK(D.requireAlike(X, Floats));
  TC_CHECK(D.requireRank(X, 2, "input"));
  const Expr &Channels = X->shape()[1];
  for (const Value &Parameter : D.inputs().drop_front()) {
    TC_CHECK(D.requireAlike(Parameter, Floats));
    std::string Otherwise =
        text("the input has {0} channels, but a parameter has the shape {1}",
             sym::toString(Channels), sym::toString(Parameter->shape()));
    if (Parameter->rank() != 1)
      return D.fail(Otherwise);
    TC_CHECK(D.unify(Channels, Parameter->shape()[0], Otherwise).takeError());
  }
  DType Type = arithmeticType(X->element());
  auto Parameter = [&](size_t Input, const Expr &Channel) {
    return cast(Type, D.read(D.input(Input), Channel));
  };
  double Epsilon = D.real("epsilon", 1e-5F);
  Value Factor = D.compute(Type, Channels, [&](Indices I) {
    return Parameter(1, I[0]) / apply(Op::Sqrt, Parameter(4, I[0]) + Epsilon);
  });
  return D.yield(X->element(), X->shape(), [&](Indices I) {
    return (D.read(X, I) - Parameter(3, I[1])) * D.read(Factor, I[1]) +
           Parameter(2, I[1]);
  });
}

ArrayRef<Operator> reductionOperators() {
  static constexpr Operator Table[] = {
      {"ArgMax", 1, 1, argExtremum<Op::Max>},
      {"ArgMin", 1, 1, argExtremum<Op::Min>},
      {"BatchNormalization", 5, 5, batchNormalization},
      {"GlobalAveragePool", 1, 1, globalPool<true>},
      {"GlobalMaxPool", 1, 1, globalPool<false>},
      {"LayerNormalization", 2, 3, layerNormalization},
      {"LogSoftmax", 1, 1, logSoftmax},
      {"ReduceL2", 1, 2, reduceL2},
      {"ReduceMax", 1, 2, reduceWith<Op::Max>},
      {"ReduceMean", 1, 2, reduceMean},
      {"ReduceMin", 1, 2, reduceWith<Op::Min>},
      {"ReduceProd", 1, 2, reduceWith<Op::Mul>},
      {"ReduceSum", 1, 2, reduceWith<Op::Add>},
      {"ReduceSumSquare", 1, 2, reduceSumSquare},
      {"Softmax", 1, 1, softmax},
  };
  return Table;
}

} // namespace tensorc::ops
