// Operators whose every element follows from the inputs' at the same place.
#include "Ops/Definition.h"

#include <numbers>

namespace tensorc::ops {

using Args = ArrayRef<Scalar>;

/// Applies \p Fn across the broadcast inputs.
static Error map(Definition &D, DType Result, function_ref<Scalar(Args)> Fn) {
  std::vector<Shape> Shapes;
  for (const Value &Input : D.inputs())
    Shapes.push_back(Input->shape());
  TC_TRY(Shape Dims, D.broadcast(Shapes));
  return D.yield(Result, Dims, [&](Indices I) {
    SmallVector<Scalar> Elements;
    for (const Value &Input : D.inputs())
      Elements.push_back(D.readBroadcast(Input, I));
    return Fn(Elements);
  });
}

static Error mapAlike(Definition &D, unsigned Classes,
                      function_ref<Scalar(Args)> Fn) {
  TC_CHECK(D.requireAlike(D.inputs(), Classes));
  return map(D, D.input(0)->element(), Fn);
}

static Error mapFloat(Definition &D, function_ref<Scalar(const Scalar &)> Fn) {
  return mapAlike(D, Floats, [&](Args X) { return Fn(X[0]); });
}

template <Op Kind> static Error direct(Definition &D) {
  return mapAlike(D, infoOf(Kind).Types, [](Args X) { return apply(Kind, X); });
}

template <Op Kind> static Error logical(Definition &D) {
  return mapAlike(D, Bools, [](Args X) { return apply(Kind, X); });
}

template <Op Kind, bool Swapped> static Error comparison(Definition &D) {
  TC_CHECK(D.requireAlike(D.inputs(), infoOf(Kind).Types));
  return map(D, DType::Bool, [](Args X) {
    return Swapped ? apply(Kind, {X[1], X[0]}) : apply(Kind, X);
  });
}

/// Combines pairwise, so that many inputs make a shallow expression.
static Scalar combineAll(Op Kind, Args X) {
  if (X.size() == 1)
    return X[0];
  size_t Half = (X.size() + 1) / 2;
  return apply(Kind, {combineAll(Kind, X.take_front(Half)),
                      combineAll(Kind, X.drop_front(Half))});
}

template <Op Kind> static Error variadic(Definition &D) {
  return mapAlike(D, Numbers, [](Args X) { return combineAll(Kind, X); });
}

static Error mean(Definition &D) {
  return mapAlike(D, Floats, [](Args X) {
    return combineAll(Op::Add, X) / static_cast<double>(X.size());
  });
}

static Error modulo(Definition &D) {
  bool Truncated = D.flag("fmod");
  return mapAlike(
      D, Truncated ? Numbers : unsigned{OpInfo::Integers},
      [&](Args X) { return apply(Truncated ? Op::Rem : Op::Mod, X); });
}

static Scalar raise(const Scalar &Base, const Scalar &Exponent) {
  constexpr int MaxMultiplied = 4;
  Scalar Product = Base;
  for (int Power = 1; Power <= MaxMultiplied; ++Power, Product = Product * Base)
    if (Exponent.isConstant(Power))
      return Product;
  DType Type = isFloat(Base->Type) ? Base->Type : DType::F64;
  return apply(Op::Pow, {cast(Type, Base), cast(Type, Exponent)});
}

static Error power(Definition &D) {
  TC_CHECK(D.requireAlike(D.input(0), Numbers));
  TC_CHECK(D.requireAlike(D.input(1), Numbers));
  if (bitsOf(D.input(0)->element()) == 64 && isInteger(D.input(0)->element()) &&
      isInteger(D.input(1)->element()))
    // A double cannot hold every result: square and multiply instead.
    return map(D, D.input(0)->element(), [](Args X) {
      Scalar Exponent = cast(DType::I64, X[1]);
      Scalar Result = constant(X[0]->Type, 1);
      Scalar Square = X[0];
      for (int Bit = 1; Bit < 64; Bit *= 2, Square = Square * Square)
        Result = select(equal(apply(Op::And, {Exponent, index(Bit)}), 0),
                        Result, Result * Square);
      Scalar IsUnit = lessEqual(apply(Op::Abs, X[0]), 1);
      Scalar Zero = constant(X[0]->Type, 0);
      Result =
          select(both(equal(X[0], 0), notEqual(Exponent, 0)), Zero, Result);
      return select(apply(Op::Or, {IsUnit, lessEqual(0, Exponent)}), Result,
                    Zero);
    });
  return map(D, D.input(0)->element(),
             [](Args X) { return raise(X[0], X[1]); });
}

static Error where(Definition &D) {
  TC_CHECK(D.requireAlike(D.input(0), Bools));
  TC_CHECK(D.requireAlike(D.inputs().drop_front(), AnyType));
  return map(D, D.input(1)->element(),
             [](Args X) { return apply(Op::Select, X); });
}

static Error castTo(Definition &D, DType Type) {
  D.ignore("saturate"); // These two concern 8-bit floats.
  D.ignore("round_mode");
  Value X = D.input(0);
  return D.yield(Type, X->shape(), [&](Indices I) { return D.raw(X, I); });
}

static Error castOperator(Definition &D) {
  std::string Name = D.string("to", "");
  std::optional<DType> Type = dtypeNamed(Name);
  if (!Type)
    return D.fail("cannot cast to '" + Name + "'");
  return castTo(D, *Type);
}

static Error castLike(Definition &D) {
  return castTo(D, D.input(1)->element());
}
static Error identity(Definition &D) { return D.yield(D.copy(D.input(0))); }

static Error dropout(Definition &D) {
  D.ignore("seed");
  if (Value Training = D.input(2)) {
    TC_TRY(Scalar On, D.single(Training, "training mode"));
    if (!On.isConstant(0))
      return D.fail("training mode is not supported");
  }
  TC_CHECK(identity(D));
  return D.yield(DType::Bool, D.input(0)->shape(),
                 [](Indices) { return boolean(true); });
}

static Error clip(Definition &D) {
  TC_CHECK(D.requireAlike(D.inputs(), Numbers));
  Scalar Low;
  Scalar High;
  if (D.input(1)) {
    TC_TRY(Low, D.single(D.input(1), "minimum"));
  }
  if (D.input(2)) {
    TC_TRY(High, D.single(D.input(2), "maximum"));
  }
  Value X = D.input(0);
  return D.yield(X->element(), X->shape(), [&](Indices I) {
    Scalar Raised = Low ? maximum(D.read(X, I), Low) : D.read(X, I);
    return High ? minimum(Raised, High) : Raised;
  });
}

static Error isNaN(Definition &D) {
  TC_CHECK(D.requireAlike(D.inputs(), Floats));
  return map(D, DType::Bool, [](Args X) { return notEqual(X[0], X[0]); });
}

static Error sign(Definition &D) {
  return mapAlike(D, Numbers, [](Args X) {
    return select(less(0, X[0]), constant(X[0]->Type, 1),
                  select(less(X[0], 0), constant(X[0]->Type, -1), X[0]));
  });
}

static Error reciprocal(Definition &D) {
  return mapFloat(D, [](const Scalar &X) { return 1 / X; });
}

static Error relu(Definition &D) {
  return mapAlike(D, Numbers, [](Args X) { return maximum(X[0], 0); });
}

static Error leakyRelu(Definition &D) {
  double Alpha = D.real("alpha", 0.01F);
  return mapFloat(
      D, [&](const Scalar &X) { return select(less(X, 0), X * Alpha, X); });
}

static Error prelu(Definition &D) {
  TC_CHECK(D.requireBroadcastsTo(D.input(1), D.input(0)->shape(), "slope"));
  return mapAlike(D, Numbers, [](Args X) {
    return select(less(X[0], 0), X[0] * X[1], X[0]);
  });
}

static Error sigmoid(Definition &D) {
  return mapFloat(D,
                  [](const Scalar &X) { return 1 / (1 + apply(Op::Exp, -X)); });
}

static Scalar hardSigmoidOf(const Scalar &X, double Alpha, double Beta) {
  return maximum(minimum(X * Alpha + Beta, 1), 0);
}

static Error hardSigmoid(Definition &D) {
  double Alpha = D.real("alpha", 0.2F);
  double Beta = D.real("beta", 0.5);
  return mapFloat(
      D, [&](const Scalar &X) { return hardSigmoidOf(X, Alpha, Beta); });
}

static Error hardSwish(Definition &D) {
  return mapFloat(
      D, [](const Scalar &X) { return X * hardSigmoidOf(X, 1.0 / 6, 0.5); });
}

static Error gelu(Definition &D) {
  std::string Form = D.string("approximate", "none");
  if (Form != "none" && Form != "tanh")
    return D.fail("'approximate' must be \"none\" or \"tanh\"");
  return mapFloat(D, [&](const Scalar &X) {
    using namespace std::numbers;
    Scalar Step = Form == "none" ? apply(Op::Erf, X * (1 / sqrt2))
                                 : apply(Op::Tanh, (X + X * X * X * 0.044715) *
                                                       (sqrt2 * inv_sqrtpi));
    return X * 0.5 * (Step + 1);
  });
}

ArrayRef<Operator> elementwiseOperators() {
  static constexpr Operator Table[] = {
      {"Abs", 1, 1, direct<Op::Abs>},
      {"Add", 2, 2, direct<Op::Add>},
      {"And", 2, 2, logical<Op::And>},
      {"Cast", 1, 1, castOperator},
      {"CastLike", 2, 2, castLike},
      {"Ceil", 1, 1, direct<Op::Ceil>},
      {"Clip", 1, 3, clip},
      {"Cos", 1, 1, direct<Op::Cos>},
      {"Div", 2, 2, direct<Op::Div>},
      {"Dropout", 1, 3, dropout},
      {"Equal", 2, 2, comparison<Op::Eq, false>},
      {"Erf", 1, 1, direct<Op::Erf>},
      {"Exp", 1, 1, direct<Op::Exp>},
      {"Floor", 1, 1, direct<Op::Floor>},
      {"Gelu", 1, 1, gelu},
      {"Greater", 2, 2, comparison<Op::Lt, true>},
      {"GreaterOrEqual", 2, 2, comparison<Op::Le, true>},
      {"HardSigmoid", 1, 1, hardSigmoid},
      {"HardSwish", 1, 1, hardSwish},
      {"Identity", 1, 1, identity},
      {"IsNaN", 1, 1, isNaN},
      {"LeakyRelu", 1, 1, leakyRelu},
      {"Less", 2, 2, comparison<Op::Lt, false>},
      {"LessOrEqual", 2, 2, comparison<Op::Le, false>},
      {"Log", 1, 1, direct<Op::Log>},
      {"Max", 1, Operator::Many, variadic<Op::Max>},
      {"Mean", 1, Operator::Many, mean},
      {"Min", 1, Operator::Many, variadic<Op::Min>},
      {"Mod", 2, 2, modulo},
      {"Mul", 2, 2, direct<Op::Mul>},
      {"Neg", 1, 1, direct<Op::Neg>},
      {"Not", 1, 1, logical<Op::Not>},
      {"Or", 2, 2, logical<Op::Or>},
      {"PRelu", 2, 2, prelu},
      {"Pow", 2, 2, power},
      {"Reciprocal", 1, 1, reciprocal},
      {"Relu", 1, 1, relu},
      {"Round", 1, 1, direct<Op::Round>},
      {"Sigmoid", 1, 1, sigmoid},
      {"Sign", 1, 1, sign},
      {"Sin", 1, 1, direct<Op::Sin>},
      {"Sqrt", 1, 1, direct<Op::Sqrt>},
      {"Sub", 2, 2, direct<Op::Sub>},
      {"Sum", 1, Operator::Many, variadic<Op::Add>},
      {"Tanh", 1, 1, direct<Op::Tanh>},
      {"Where", 3, 3, where},
      {"Xor", 2, 2, logical<Op::Xor>},
  };
  return Table;
}

} // namespace tensorc::ops
