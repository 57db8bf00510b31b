// ONNX Runtime's attention for decoders.
#include "Ops/Attention.h"
#include "Ops/Elementwise.h"

namespace tensorc::ops {

constexpr StringRef WindowedCache = "sliding_window_cache";

namespace {
/// The cache may be as long as what it holds, or a buffer with room to spare.
/// Either way, a sample's own length says where its new rows go. One that is
/// shorter than the queries is a first prompt, padded on the right.
///
/// A windowed cache is a buffer that drops its oldest rows when it is full.
class GroupQueryAttention {
public:
  enum InputPosition : uint8_t {
    Query,
    Key,
    NewValue,
    PastKey,
    PastValue,
    LastPositions,
    TotalLength,
    Cosines,
    Sines,
    PositionIds,
    Bias,
    Sinks,
    QueryNorm = 14,
    KeyNorm
  };

  explicit GroupQueryAttention(Definition &D)
      : D(D), Window(D.integer("local_window_size", -1)),
        IsWindowed(D.flag(WindowedCache)) {}

  Error run() {
    TC_CHECK(D.requireAlike({D.input(Query), D.input(Key), D.input(NewValue),
                             D.input(PastKey), D.input(PastValue),
                             D.input(Bias), D.input(Sinks)},
                            Floats));
    TC_CHECK(readHeads());
    TC_CHECK(readLengths());
    TC_CHECK(normalizeHeads());
    TC_CHECK(rotate());
    TC_TRY(Value Keys, remember(D.input(PastKey), H.Keys));
    TC_TRY(Value Values, remember(D.input(PastValue), H.Values));
    TC_TRY(Value Scores, mask(H.scores(D)));
    TC_TRY(Value Weights, normalize(Scores));
    TC_CHECK(D.yield(joinHeads(D, H.weigh(D, Weights))));
    TC_CHECK(D.yield(Keys));
    return D.yield(Values);
  }

private:
  Error readHeads() {
    int64_t Count = D.positive("num_heads");
    int64_t KeyCount = D.positive("kv_num_heads");
    Value X = D.input(Query);
    TC_CHECK(D.requireExactRank(X, 3, "queries"));
    if (!D.input(Key) != !D.input(NewValue) ||
        !D.input(PastKey) != !D.input(PastValue))
      return D.fail("keys and values must be given together");
    Batch = X->shape()[0];
    Steps = X->shape()[1];
    if (D.input(Key)) {
      TC_TRY(H.Queries, splitHeads(D, X, Count));
      Shape Dims{Batch, Steps, H.Queries->shape()[ChannelAxis] * KeyCount};
      TC_CHECK(D.requireShape(D.input(Key), Dims, "keys"));
      TC_CHECK(D.requireShape(D.input(NewValue), Dims, "values"));
      TC_TRY(H.Keys, splitHeads(D, D.input(Key), KeyCount));
      TC_TRY(H.Values, splitHeads(D, D.input(NewValue), KeyCount));
    } else {
      TC_TRY(Expr Size, D.divide(X->shape()[2], Count + (2 * KeyCount),
                                 "size of the last axis"));
      H.Queries = takeHeads(D, X, Count, Size);
      H.Keys = takeHeads(D, X, KeyCount, Size, Size * Count);
      H.Values = takeHeads(D, X, KeyCount, Size, Size * (Count + KeyCount));
    }
    H.readScale(D);
    return H.match(D);
  }

  Error readLengths() {
    if (Value Past = D.input(PastKey)) {
      TC_CHECK(D.requireExactRank(Past, 4, "past keys"));
      PastRows = Past->shape()[PositionAxis];
    }
    Shape Cache = replaced(H.Keys->shape(), PositionAxis, PastRows);
    TC_CHECK(D.requireShape(D.input(PastKey), Cache, "past keys"));
    TC_CHECK(D.requireShape(D.input(PastValue), Cache, "past values"));
    if (IsWindowed && (Window < 1 || !D.input(PastKey)))
      return D.fail("a windowed cache needs a past, and a 'local_window_size'");
    if (IsWindowed)
      TC_CHECK(D.require(lessEqual(index(Window), index(PastRows)),
                         text("a windowed cache must have at least the "
                              "window's {0}",
                              plural(Window, "place"))));
    Value Last = D.input(LastPositions);
    if (!Last || !D.input(TotalLength))
      return D.fail("'seqlens_k' and 'total_sequence_length' are required");
    TC_TRY(Shape Given, D.sizes(D.input(TotalLength), "total length", 1));
    if (Given.size() != 1)
      return D.fail("the total length must be one number");
    Total = Given[0];
    TC_CHECK(D.require(lessEqual(index(Steps), index(Total)),
                       "the total length is less than that of the queries"));
    TC_CHECK(D.requireAlike(Last, Integers));
    TC_CHECK(D.unify(Last->Type.count(), Batch,
                     "'seqlens_k' must have one length for each sample")
                 .takeError());
    Lengths = D.compute(DType::I64, Batch, [&](Indices I) {
      return cast(DType::I64,
                  D.read(Last, sym::unflatten(I[0], Last->shape()))) +
             1;
    });
    Starts = D.compute(DType::I64, Batch, [&](Indices I) {
      return maximum(D.read(Lengths, I) - index(Steps), 0);
    });
    Value Fit = D.scalar(Definition::sum(Batch, [&](Indices I) {
      Scalar Length = D.read(Lengths, I);
      Scalar IsInRange = both(lessEqual(index(sym::min(Steps, 1)), Length),
                              lessEqual(Length, index(Total)));
      if (!IsWindowed)
        IsInRange =
            both(IsInRange, lessEqual(D.read(Starts, I), index(PastRows)));
      return cast(DType::I64, IsInRange);
    }));
    return D.require(equal(D.read(Fit, {}), index(Batch)),
                     "a length in 'seqlens_k' is negative, or beyond the total "
                     "length or the past");
  }

  /// The position of query \p Step of \p Sample in its sequence.
  Scalar positionOf(const Expr &Sample, const Expr &Step) {
    return D.read(Starts, Sample) + index(Step);
  }

  Error normalizeHeads() {
    double Shared = D.real("qk_norm_epsilon", 1e-6F);
    if (!D.input(QueryNorm) != !D.input(KeyNorm))
      return D.fail("the weights that normalise the queries and the keys must "
                    "be given together");
    for (const auto &[X, Weights, Name] :
         {std::tuple(&H.Queries, D.input(QueryNorm), "q_norm_epsilon"),
          std::tuple(&H.Keys, D.input(KeyNorm), "k_norm_epsilon")}) {
      double Epsilon = D.real(Name, Shared);
      if (!Weights)
        continue;
      TC_CHECK(D.requireAlike({*X, Weights}, Floats));
      TC_TRY(*X,
             D.use("RMSNormalization", {*X, Weights}, {{"epsilon", Epsilon}}));
    }
    return Error::success();
  }

  Error rotate() {
    int64_t Interleaved = D.integer("rotary_interleaved", 0);
    if (!D.flag("do_rotary"))
      return Error::success();
    if (!D.input(Cosines) || !D.input(Sines))
      return D.fail("'do_rotary' needs the cosines and the sines");
    TC_TRY(int64_t Angles, countAngles(D, D.input(Cosines)));
    Value Given = D.input(PositionIds);
    if (Given)
      TC_CHECK(D.requireAlike(Given, Integers));
    TC_CHECK(D.requireShape(Given, {Batch, Steps}, "positions"));
    Value Positions = D.compute(DType::I64, {Batch, Steps}, [&](Indices I) {
      if (!Given)
        return positionOf(I[0], I[1]);
      // A first prompt counts on from the first of the given positions.
      Scalar First = D.read(Given, {0, 0}, less(0, index(Batch * Steps)));
      return select(equal(index(Steps), index(Total)),
                    cast(DType::I64, First) + index(I[1]),
                    cast(DType::I64, D.read(Given, I)));
    });
    for (Value *X : {&H.Queries, &H.Keys}) {
      TC_TRY(*X, rotateHeads(D, *X, D.input(Cosines), D.input(Sines), Positions,
                             2 * Angles, Interleaved));
    }
    return Error::success();
  }

  /// Whether every sample's new rows are known to follow all of the past, and
  /// to end the cache.
  [[nodiscard]] bool appends() const {
    auto FollowsPast = [&](const Scalar &Start) {
      return Start && Start.asIndex() == PastRows;
    };
    return Total == PastRows + Steps &&
           (PastRows == 0 ||
            (Starts->Elements && llvm::all_of(*Starts->Elements, FollowsPast)));
  }

  /// The cache with the rows \p New in their place. Zeros follow them, so that
  /// what a buffer holds there cannot reach the result, even if it is NaN.
  Expected<Value> store(const Value &Past, const Value &New) {
    if (appends())
      return appendToCache(D, Past, New);
    Expr Rows = sym::max(Total, PastRows);
    Value Longer = D.compute(
        New->element(), replaced(New->shape(), PositionAxis, Rows),
        [&](Indices I) {
          return Past ? D.raw(Past, I, inRange(I[PositionAxis], PastRows))
                      : constant(New->element(), 0);
        });
    if (!StoredRows) {
      Value Earliest = D.scalar(Definition::reduce(
          Op::Min, Batch, [&](Indices I) { return D.read(Starts, I); }));
      TC_TRY(StoredRows,
             D.size(maximum(index(Rows) - D.read(Earliest, {}), 0)));
    }
    return D.update(
        Longer, replaced(New->shape(), PositionAxis, *StoredRows),
        [&](const Value &Cache, Indices I) -> graph::Assignment {
          std::vector<Scalar> At = asScalars(I);
          At[PositionAxis] = positionOf(I[BatchAxis], I[PositionAxis]);
          return {D.rawAt(Cache, At, less(At[PositionAxis], index(Rows))),
                  D.raw(New, I, inRange(I[PositionAxis], Steps))};
        });
  }

  /// How many rows a windowed cache has dropped, once \p Sample has the length
  /// in \p Counts. It drops all that the window has passed at once.
  Scalar dropped(const Value &Counts, const Expr &Sample) {
    Scalar AtOnce = index(sym::max(PastRows - Window + 1, 1));
    Scalar Excess = maximum(D.read(Counts, Sample) - index(PastRows), 0);
    return (Excess + AtOnce - 1) / AtOnce * AtOnce;
  }

  /// The rows that a windowed cache holds, then \p New, and then zeros.
  Value stage(const Value &Past, const Value &New) {
    Shape Dims = replaced(New->shape(), PositionAxis, PastRows + Steps);
    return D.compute(New->element(), Dims, [&](Indices I) {
      Scalar Held =
          D.read(Starts, I[BatchAxis]) - dropped(Starts, I[BatchAxis]);
      std::vector<Scalar> At = asScalars(I);
      At[PositionAxis] = At[PositionAxis] - Held;
      Scalar IsOld = less(At[PositionAxis], 0);
      return select(IsOld, D.raw(Past, I, inRange(I[PositionAxis], PastRows)),
                    D.rawAt(New, At, inRange(At[PositionAxis], Steps)));
    });
  }

  /// Returns the present cache, and makes \p Rows all that is attended to.
  Expected<Value> remember(const Value &Past, Value &Rows) {
    if (!IsWindowed) {
      TC_TRY(Value Cache, store(Past, Rows));
      Rows = D.compute(Cache->element(),
                       replaced(Cache->shape(), PositionAxis, Total),
                       [&](Indices I) { return D.raw(Cache, I); });
      return Cache;
    }
    Rows = stage(Past, Rows);
    return D.compute(Past->element(), Past->shape(), [&](Indices I) {
      std::vector<Scalar> At = asScalars(I);
      At[PositionAxis] = At[PositionAxis] + dropped(Lengths, I[BatchAxis]) -
                         dropped(Starts, I[BatchAxis]);
      return D.rawAt(Rows, At, inRange(At[PositionAxis], PastRows + Steps));
    });
  }

  /// The position in its sequence of the key that the score at \p I is for.
  Scalar keyPositionOf(Indices I) {
    Scalar Row = index(I[KeyAxis]);
    return IsWindowed ? Row + dropped(Starts, I[BatchAxis]) : Row;
  }

  /// The bias has a column for each position, even for those that are dropped.
  Scalar biasAt(Indices I) {
    Value All = D.input(Bias);
    if (!IsWindowed || All->rank() == 0)
      return D.readBroadcast(All, I);
    std::vector<Scalar> At = asScalars(graph::unbroadcast(I, All->shape()));
    const Expr &Columns = All->shape().back();
    At.back() = select(equal(index(Columns), 1), index(0), keyPositionOf(I));
    return D.readAt(All, At, inRange(At.back(), Columns));
  }

  Expected<Value> mask(const Value &Scores) {
    double Cap = D.real("softcap", 0);
    bool IsCausal = D.flag("causal", true);
    if (Window != -1 && (Window < 1 || !IsCausal))
      return D.fail("'local_window_size' must be -1 or, in causal attention, "
                    "positive");
    TC_CHECK(D.requireBroadcastsTo(
        D.input(Bias), replaced(Scores->shape(), KeyAxis, Total), "bias"));
    return D.compute(Scores->element(), Scores->shape(), [&](Indices I) {
      Scalar Score = softCapped(D.read(Scores, I), Cap);
      if (D.input(Bias))
        Score = Score + biasAt(I);
      Scalar Age = positionOf(I[BatchAxis], I[QueryAxis]) - keyPositionOf(I);
      Scalar Visible =
          IsCausal ? lessEqual(0, Age)
                   : less(index(I[KeyAxis]), D.read(Lengths, I[BatchAxis]));
      if (Window > 0)
        Visible = both(Visible, less(Age, index(Window)));
      return select(Visible, Score, identityOf(Op::Max, Score->Type));
    });
  }

  /// A sink is one more score in each row, whose value is zero. A smooth
  /// softmax has a sink of zero.
  Expected<Value> normalize(const Value &Scores) {
    if (!D.flag("smooth_softmax") && !D.input(Sinks))
      return D.use("Softmax", {Scores});
    TC_CHECK(
        D.requireShape(D.input(Sinks), {Scores->shape()[HeadAxis]}, "sinks"));
    return D.compute(Scores->element(), Scores->shape(), [&](Indices I) {
      Scalar Sink = D.input(Sinks) ? D.read(D.input(Sinks), I[HeadAxis])
                                   : constant(Scores->element(), 0);
      auto InRow = [&](Indices K) {
        return D.read(Scores, replaced(I, KeyAxis, K[0]));
      };
      const Expr &Keys = Scores->shape()[KeyAxis];
      Scalar Peak = maximum(Definition::reduce(Op::Max, Keys, InRow), Sink);
      Scalar Sum = Definition::sum(
          Keys, [&](Indices K) { return expOfGap(InRow(K) - Peak); });
      return expOfGap(D.read(Scores, I) - Peak) *
             (1 / (Sum + expOfGap(Sink - Peak)));
    });
  }

  Definition &D;
  int64_t Window; ///< How many keys a query sees, or -1 for all.
  bool IsWindowed;
  Heads H;
  Expr Batch;
  Expr Steps;    ///< The length of the queries.
  Expr PastRows; ///< The length of the past cache, used or not.
  Expr Total;    ///< No sample is longer, with its new rows.
  Value Lengths; ///< Each sample's length, with its new rows.
  Value Starts;  ///< Each sample's length without them.
  /// From the earliest of those to the cache's end.
  std::optional<Expr> StoredRows;
};
} // namespace

static Error groupQueryAttention(Definition &D) {
  return GroupQueryAttention(D).run();
}

/// Whether \p N has windowed caches that are state of \p G, with an open
/// capacity, and that nothing else reads.
static bool
keepsOpenWindow(const graph::Node &N, const graph::Graph &G,
                const Signature &Ports,
                const DenseMap<const graph::Tensor *, unsigned> &Uses) {
  auto Flag = N.Attrs.find(WindowedCache);
  if (!N.is("com.microsoft.GroupQueryAttention") || Flag == N.Attrs.end() ||
      Flag->second == graph::Attribute(int64_t{0}) || N.Outputs.size() < 3)
    return false;
  auto Presents = ArrayRef(G.Main.Results).take_back(G.State.size());
  return llvm::all_of(llvm::seq(2), [&](int Which) {
    const Value &Past = N.Inputs[GroupQueryAttention::PastKey + Which];
    const Value &Present = N.Outputs[1 + Which];
    sym::Symbol Capacity = Past->shape()[PositionAxis].asSymbol();
    size_t Pair = llvm::find(G.stateInputs(), Past) - G.stateInputs().begin();
    return Capacity && !Ports.isGiven(Capacity) && Pair < Presents.size() &&
           Presents[Pair] == Present && Uses.lookup(Past.get()) == 1 &&
           Uses.lookup(Present.get()) == 1;
  });
}

Error growWindowedCaches(graph::Graph &G) {
  Signature Ports = G.signature();
  auto Uses = graph::countUses(G.Main);
  for (graph::Node &N : llvm::make_pointee_range(G.Main.Nodes)) {
    if (!keepsOpenWindow(N, G, Ports, Uses))
      continue;
    N.Attrs.erase(WindowedCache.str());
    graph::Region Scratch;
    graph::Builder B(Scratch, N.Loc);
    TC_CHECK(addOperator(B, N.Name, N.Inputs, N.Attrs, N.Outputs.size())
                 .takeError());
    // The node keeps its outputs, so that their readers need no change.
    graph::Node &Growing = *Scratch.Nodes.back();
    N.Regions = std::move(Growing.Regions);
    N.Defines = Growing.Defines;
    for (auto [Old, New] : llvm::zip(N.Outputs, Growing.Outputs))
      Old->Type = New->Type;
  }
  return Error::success();
}

ArrayRef<Operator> groupQueryOperators() {
  static constexpr Operator Table[] = {
      {"GroupQueryAttention", 1, 16, groupQueryAttention, Microsoft,
       /*FillsFreePlaces=*/true},
  };
  return Table;
}

} // namespace tensorc::ops
