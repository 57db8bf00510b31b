// The linear models and the support vector machines of ai.onnx.ml.
#include "Ops/Classical.h"

namespace tensorc::ops {

/// \p Items as a matrix with \p Rows rows, and a column for each feature of \p
/// X.
static Expected<Value> featureWeights(Definition &D, const Value &X,
                                      ArrayRef<double> Items, int64_t Rows,
                                      StringRef Name) {
  if (Rows < 1 || Items.empty() || std::ssize(Items) % Rows != 0)
    return D.fail(text("'{0}' has {1}, which do not make {2} rows", Name,
                       plural(Items.size(), "item"), Rows));
  int64_t Features = std::ssize(Items) / Rows;
  TC_CHECK(D.require(equal(index(X->shape()[1]), index(Features)),
                     text("the model takes {0}, but the input has {1}",
                          plural(Features, "feature"),
                          sym::toString(X->shape()[1]))));
  return realTable(scoreType(X), {Rows, Features}, Items);
}

/// The products of each row of \p X with each of \p Weights, plus \p
/// Intercepts, which may be empty.
static Expected<Value> affineScores(Definition &D, const Value &X,
                                    const Value &Weights,
                                    std::vector<double> Intercepts) {
  DType Type = Weights->element();
  const Expr &Count = Weights->shape()[0];
  if (!Intercepts.empty() && Count != std::ssize(Intercepts))
    return D.fail(text("it has {0} for {1}",
                       plural(Intercepts.size(), "intercept"),
                       plural(Count.offset(), "score")));
  Intercepts.resize(Count.offset());
  Value Bias = realTable(Type, {Count}, Intercepts);
  return D.compute(Type, {X->shape()[0], Count}, [&](Indices I) {
    return Definition::sum(Weights->shape()[1],
                           [&](Indices K) {
                             return cast(Type, D.read(X, {I[0], K[0]})) *
                                    D.read(Weights, {I[1], K[0]});
                           }) +
           D.read(Bias, I[1]);
  });
}

static Error yieldTransformed(Definition &D, const Value &Scores) {
  TC_TRY(Value Result, transformScores(D, Scores, readPostTransform(D)));
  return D.yield(Result);
}

static Error linearRegressor(Definition &D, ModelLists &Lists) {
  TC_TRY(Value X, sampleMatrix(D, Lists));
  TC_TRY(Value Weights,
         featureWeights(D, X, Lists.reals("coefficients"),
                        D.positive("targets", 1), "coefficients"));
  TC_TRY(Value Scores, affineScores(D, X, Weights, Lists.reals("intercepts")));
  return yieldTransformed(D, Scores);
}

static Error linearClassifier(Definition &D, ModelLists &Lists) {
  TC_TRY(Value X, sampleMatrix(D, Lists));
  D.ignore("multi_class");
  std::vector<int64_t> Labels = Lists.integers("classlabels_ints");
  std::vector<double> Coefficients = Lists.reals("coefficients");
  std::vector<double> Intercepts = Lists.reals("intercepts");
  bool HasOneScore =
      Labels.size() == 2 &&
      (Intercepts.size() == 1 || X->shape()[1] == std::ssize(Coefficients));
  TC_TRY(Value Weights,
         featureWeights(D, X, Coefficients,
                        HasOneScore ? 1 : std::ssize(Labels), "coefficients"));
  TC_TRY(Value Scores, affineScores(D, X, Weights, Intercepts));
  if (HasOneScore)
    Scores = withOpposite(D, Scores, 0);
  TC_CHECK(D.yield(bestLabel(D, Scores, Labels)));
  return yieldTransformed(D, Scores);
}

/// The kernel of each row of \p X with each of the \p Count support vectors.
static Expected<Value> svmKernels(Definition &D, ModelLists &Lists,
                                  const Value &X, int64_t Count) {
  StringRef Kind =
      D.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  std::vector<double> Parameters = Lists.reals("kernel_params");
  if (!Parameters.empty() && Parameters.size() != 3)
    return D.fail("'kernel_params' must hold gamma, coef0 and the degree");
  Parameters.resize(3);
  double Gamma = Parameters[0];
  TC_TRY(Value Vectors, featureWeights(D, X, Lists.reals("support_vectors"),
                                       Count, "support_vectors"));
  DType Type = Vectors->element();
  return D.compute(Type, {X->shape()[0], Count}, [&](Indices I) {
    Scalar Sum = Definition::sum(Vectors->shape()[1], [&](Indices K) {
      Scalar Feature = cast(Type, D.read(X, {I[0], K[0]}));
      Scalar Support = D.read(Vectors, {I[1], K[0]});
      Scalar Gap = Feature - Support;
      return Kind == "RBF" ? Gap * Gap : Feature * Support;
    });
    if (Kind == "LINEAR")
      return Sum;
    if (Kind == "RBF")
      return apply(Op::Exp, Sum * -Gamma);
    Sum = Sum * Gamma + Parameters[1];
    return Kind == "POLY" ? apply(Op::Pow, {Sum, constant(Type, Parameters[2])})
                          : apply(Op::Tanh, Sum);
  });
}

/// The \p Count scores of a machine that has no support vectors.
static Expected<Value> linearSvmScores(Definition &D, ModelLists &Lists,
                                       const Value &X, int64_t Count) {
  for (StringRef Unused : {"kernel_type", "kernel_params", "support_vectors"})
    D.ignore(Unused);
  TC_TRY(Value Weights, featureWeights(D, X, Lists.reals("coefficients"), Count,
                                       "coefficients"));
  std::vector<double> Rho = Lists.reals("rho");
  return affineScores(D, X, Weights,
                      std::vector(Count, Rho.empty() ? 0.0 : Rho[0]));
}

static Error svmRegressor(Definition &D, ModelLists &Lists) {
  TC_TRY(Value X, sampleMatrix(D, Lists));
  int64_t Count = D.integer("n_supports", 0);
  if (Count != 0) {
    TC_TRY(X, svmKernels(D, Lists, X, Count));
  }
  TC_TRY(Value Scores, linearSvmScores(D, Lists, X, 1));
  if (!D.flag("one_class"))
    return yieldTransformed(D, Scores);
  return yieldTransformed(
      D, D.compute(Scores->element(), Scores->shape(), [&](Indices I) {
        return cast(DType::F32, less(0, D.read(Scores, I))) * 2 - 1;
      }));
}

namespace {
/// A classifier that decides between each pair of classes. The pairs are in the
/// order (0, 1), (0, 2), ... (1, 2), ...
class PairwiseSvm {
public:
  PairwiseSvm(Definition &D, ModelLists &Lists, int64_t Classes)
      : D(D), Lists(Lists), Classes(Classes),
        Pairs(Classes * (Classes - 1) / 2) {}

  /// Gives a column for each pair, which is positive where its first class
  /// wins.
  Expected<Value> decide(const Value &X, ArrayRef<int64_t> VectorsPerClass) {
    std::vector<double> Coefficients = Lists.reals("coefficients");
    std::vector<double> Rho = Lists.reals("rho");
    if (Classes < 2 || std::ssize(VectorsPerClass) != Classes ||
        std::ssize(Rho) != Pairs)
      return D.fail("it needs two classes or more, 'vectors_per_class' for "
                    "each, and 'rho' for each pair");
    int64_t Count = std::ssize(Coefficients) / (Classes - 1);
    std::vector<int64_t> Starts{0};
    for (int64_t Own : VectorsPerClass) {
      if (Own < 0 || Own > Count - Starts.back())
        return D.fail("'vectors_per_class' does not fit 'coefficients'");
      Starts.push_back(Starts.back() + Own);
    }
    if (Starts.back() * (Classes - 1) != std::ssize(Coefficients))
      return D.fail("'vectors_per_class' does not fit 'coefficients'");
    TC_TRY(Value Kernels, svmKernels(D, Lists, X, Count));
    Value Against =
        realTable(Kernels->element(), {Classes - 1, Count}, Coefficients);
    int64_t Longest = *llvm::max_element(VectorsPerClass);
    return sumPairs(groupByClass(Kernels, Starts, Longest),
                    groupByClass(Against, Starts, Longest), Rho);
  }

  /// How many pairs each class wins.
  Value votes(const Value &Decisions) {
    Shape Dims{Decisions->shape()[0], Classes};
    return D.compute(DType::I32, Dims, [&](Indices I) {
      return Definition::sum(Expr(Classes), [&](Indices K) {
        Scalar FirstWins = less(0, ofPair(Decisions, I[0], I[1], K[0]));
        Scalar Own = index(I[1]);
        Scalar Other = index(K[0]);
        return cast(DType::I32,
                    select(FirstWins, less(Own, Other), less(Other, Own)));
      });
    });
  }

  /// Platt's sigmoid for each pair, and then the second method of Wu, Lin and
  /// Weng (2004), which finds the probabilities p that minimise p'Qp.
  Expected<Value> probabilities(const Value &Decisions, ArrayRef<double> Slopes,
                                ArrayRef<double> Shifts) {
    if (std::ssize(Slopes) != Pairs || std::ssize(Shifts) != Pairs)
      return D.fail("'prob_a' and 'prob_b' need an item for each pair");
    DType Type = Decisions->element();
    const Expr &Rows = Decisions->shape()[0];
    Value A = realTable(Type, {Pairs}, Slopes);
    Value B = realTable(Type, {Pairs}, Shifts);
    Value Chances = D.compute(Type, Decisions->shape(), [&](Indices I) {
      Scalar Logit = D.read(Decisions, I) * D.read(A, I[1]) + D.read(B, I[1]);
      return clamp(1 / (1 + apply(Op::Exp, Logit)), 1e-7, 1 - 1e-7);
    });
    Value Beats = D.compute(Type, {Rows, Classes, Classes}, [&](Indices I) {
      Scalar First = ofPair(Chances, I[0], I[1], I[2]);
      return select(equal(index(I[1]), index(I[2])), constant(Type, 0),
                    select(less(index(I[1]), index(I[2])), First, 1 - First));
    });
    return minimise(D.compute(Type, Beats->shape(), [&](Indices I) {
      Scalar Diagonal = Definition::sum(Expr(Classes), [&](Indices K) {
        Scalar Loses = D.read(Beats, {I[0], K[0], I[1]});
        return Loses * Loses;
      });
      return select(equal(index(I[1]), index(I[2])), Diagonal,
                    -D.read(Beats, I) * D.read(Beats, {I[0], I[2], I[1]}));
    }));
  }

private:
  /// \p Matrix, which has a column for each vector, by row, class and the
  /// class's own vector. Zeros bring the classes to \p Longest vectors.
  Value groupByClass(const Value &Matrix, ArrayRef<int64_t> Starts,
                     int64_t Longest) {
    Value Bounds = integerTable(DType::I64, {Classes + 1}, Starts);
    Shape Dims{Matrix->shape()[0], Classes, Longest};
    return D.compute(Matrix->element(), Dims, [&](Indices I) {
      Scalar Place = D.read(Bounds, I[1]) + index(I[2]);
      return D.readAt(Matrix, {index(I[0]), Place},
                      less(Place, D.read(Bounds, I[1] + 1)));
    });
  }

  /// Both operands are grouped by class. \p Against has a vector's coefficient
  /// against each class but its own.
  Value sumPairs(const Value &Kernels, const Value &Against,
                 ArrayRef<double> Rho) {
    std::vector<int64_t> Members;
    for (int64_t First = 0; First < Classes; ++First)
      for (int64_t Second = First + 1; Second < Classes; ++Second)
        llvm::append_values(Members, First, Second);
    DType Type = Kernels->element();
    Value Pair = integerTable(DType::I64, {Pairs, 2}, Members);
    Value Bias = realTable(Type, {Pairs}, Rho);
    return D.compute(Type, {Kernels->shape()[0], Pairs}, [&](Indices I) {
      Scalar First = D.read(Pair, {I[1], 0});
      Scalar Second = D.read(Pair, {I[1], 1});
      // The two classes' terms have opposite signs, so taking them in turn
      // keeps the sum small, and its rounding too.
      Scalar Sum = Definition::sum(Kernels->shape()[2], [&](Indices K) {
        auto Term = [&](const Scalar &Class, const Scalar &Row) {
          return D.readAt(Kernels, {index(I[0]), Class, index(K[0])}) *
                 D.readAt(Against, {Row, Class, index(K[0])});
        };
        return Term(First, Second - 1) + Term(Second, First);
      });
      return Sum + D.read(Bias, I[1]);
    });
  }

  /// The column for two classes in either order, or any one if they are equal.
  Scalar ofPair(const Value &Columns, const Expr &Row, const Expr &A,
                const Expr &B) {
    Scalar Low = minimum(index(A), index(B));
    Scalar Before = Low * (index((2 * Classes) - 3) - Low) / 2;
    Scalar Pair = Before + maximum(index(A), index(B)) - 1;
    return D.readAt(Columns,
                    {index(Row), clamp(Pair, index(0), index(Pairs - 1))});
  }

  /// Qp - p'Qp, which is zero at the minimum.
  Value residuals(const Value &Q, const Value &P) {
    Value Qp = D.compute(P->element(), P->shape(), [&](Indices I) {
      return Definition::sum(Expr(Classes), [&](Indices K) {
        return D.read(Q, {I[0], I[1], K[0]}) * D.read(P, {I[0], K[0]});
      });
    });
    return D.compute(P->element(), P->shape(), [&](Indices I) {
      return D.read(Qp, I) - Definition::sum(Expr(Classes), [&](Indices K) {
               return D.read(P, {I[0], K[0]}) * D.read(Qp, {I[0], K[0]});
             });
    });
  }

  /// Improves each class's probability in turn, in the rows that are not yet
  /// within LIBSVM's tolerance.
  Expected<graph::Step> sweep(const Value &Q, const Value &Start) {
    DType Type = Start->element();
    const Expr &Rows = Start->shape()[0];
    Value Errors = residuals(Q, Start);
    Value IsOpen = D.compute(DType::I32, Rows, [&](Indices I) {
      return lessEqual(
          0.005 / static_cast<double>(Classes),
          Definition::reduce(Op::Max, Expr(Classes), [&](Indices K) {
            return apply(Op::Abs, D.read(Errors, {I[0], K[0]}));
          }));
    });
    auto Improve = [&](const Expr &Class,
                       ArrayRef<Value> P) -> Expected<graph::Step> {
      Value Left = residuals(Q, P[0]);
      return graph::Step{{D.compute(Type, Start->shape(), [&](Indices I) {
        Scalar Zero = constant(Type, 0);
        Scalar Change = select(equal(D.read(IsOpen, I[0]), 0), Zero,
                               -D.read(Left, {I[0], Class}) /
                                   D.read(Q, {I[0], Class, Class}));
        return (D.read(P[0], I) +
                select(equal(index(I[1]), index(Class)), Change, Zero)) /
               (1 + Change);
      })}};
    };
    TC_TRY(auto Next, D.repeat(Classes, Start, Improve));
    Scalar AnyOpen = Definition::reduce(
        Op::Max, Rows, [&](Indices K) { return D.read(IsOpen, K); });
    return graph::Step{Next, D.scalar(less(0, AnyOpen))};
  }

  Expected<Value> minimise(const Value &Q) {
    Value Even = D.fill(Q->element(), {Q->shape()[0], Classes},
                        1 / static_cast<double>(Classes));
    TC_TRY(auto Last, D.repeat(std::max<int64_t>(Classes, 100), Even,
                               [&](const Expr &, ArrayRef<Value> P) {
                                 return sweep(Q, P[0]);
                               }));
    return Last[0];
  }

  Definition &D;
  ModelLists &Lists;
  int64_t Classes;
  int64_t Pairs;
};
} // namespace

static Error svmClassifier(Definition &D, ModelLists &Lists) {
  TC_TRY(Value X, sampleMatrix(D, Lists));
  std::vector<int64_t> Labels = Lists.integers("classlabels_ints");
  std::vector<int64_t> PerClass = Lists.integers("vectors_per_class");
  std::vector<double> Slopes = Lists.reals("prob_a");
  std::vector<double> Shifts = Lists.reals("prob_b");
  if (llvm::all_of(PerClass, [](int64_t Count) { return Count == 0; })) {
    TC_TRY(Value Scores, linearSvmScores(D, Lists, X, std::ssize(Labels)));
    TC_CHECK(D.yield(bestLabel(D, Scores, Labels)));
    return yieldTransformed(D, Scores);
  }
  PairwiseSvm Machine(D, Lists, std::ssize(Labels));
  TC_TRY(Value Scores, Machine.decide(X, PerClass));
  TC_CHECK(D.yield(bestLabel(D, Machine.votes(Scores), Labels)));
  if (!Slopes.empty() || !Shifts.empty()) {
    TC_TRY(Scores, Machine.probabilities(Scores, Slopes, Shifts));
  } else if (Labels.size() == 2) {
    Scores = withOpposite(D, Scores, 0);
  }
  return yieldTransformed(D, Scores);
}

ArrayRef<Operator> linearModelOperators() {
  constexpr unsigned Many = Operator::Many;
  static constexpr Operator Table[] = {
      {"LinearClassifier", 1, Many, withLists<linearClassifier>, MlDomain},
      {"LinearRegressor", 1, Many, withLists<linearRegressor>, MlDomain},
      {"SVMClassifier", 1, Many, withLists<svmClassifier>, MlDomain},
      {"SVMRegressor", 1, Many, withLists<svmRegressor>, MlDomain},
  };
  return Table;
}

} // namespace tensorc::ops
