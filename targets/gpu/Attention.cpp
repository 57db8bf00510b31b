// A block has a tile of queries, and passes over the keys twice. The first pass
// finds each softmax's peak and divisor. The second works out the scores again,
// and adds the weighted values to sums that stay in registers. So the weights
// are those that separate kernels would store, whatever masks them.
#include "gpu/Attention.h"

#include "Ops/Elementwise.h"
#include "gpu/Slabs.h"

namespace tensorc::gpu {
using namespace loop;
using sym::Expr;
using sym::Symbol;

/// The reduction in the term of \p Outer that varies with its axis, or null
/// unless there is just one.
static Scalar dotIn(const Scalar &Outer) {
  auto Inner = llvm::filter_to_vector(
      collect(Outer->term(), Op::Reduce),
      [&](const Scalar &R) { return uses(R, Outer->Axes[0]); });
  return Inner.size() == 1 ? Inner[0] : Scalar();
}

/// Whether Total adds the exponential of each score less the peak.
static bool hasDivisorOfSoftmax(const Attention &A) {
  return A.Total->Combine == Op::Add && A.Total->Type == DType::F32 &&
         sym::extentsOf(A.Total->Axes) == Shape{A.Key.extent()} &&
         equivalent(A.Total->term(),
                    ops::expOfGap(A.scoreAt(A.Total->Axes[0]) - A.Peak));
}

/// Sets the largest tile for which \p A fits in \p Bytes of shared memory.
static bool chooseAttentionTile(Attention &A, int64_t Bytes) {
  for (auto [Queries, Keys] : {std::pair(64, 64), {64, 32}, {32, 32}}) {
    // A slab may lie either way round.
    auto SlabBytes = [](DType Element, int64_t X, int64_t Y) {
      return bytesOfSharedTile(Element, std::max(X, Y), std::min(X, Y));
    };
    int64_t Needed = SlabBytes(A.ScoreElement, Queries, A.keyWidth()) +
                     SlabBytes(A.ScoreElement, Keys, A.keyWidth()) +
                     SlabBytes(A.WeightElement, Keys, A.valueWidth()) +
                     bytesOfSharedTile(DType::F32, Queries, Keys) +
                     bytesOfSharedTile(A.WeightElement, Queries, Keys);
    if (std::max(Needed, bytesOfSharedTile(DType::F32, Queries,
                                           A.valueWidth())) <= Bytes) {
      A.TileQueries = Queries;
      A.TileKeys = Keys;
      return true;
    }
  }
  return false;
}

std::optional<Attention> Attention::match(const Scalar &Value,
                                          ArrayRef<Symbol> Axes,
                                          const Context &Ctx) {
  constexpr int64_t WidestHead = 256;
  std::vector<Scalar> Outer = outerReductions(Value);
  std::optional<AttentionProducts> Products = AttentionProducts::match(Value);
  if (!Products || Outer.size() != 3 || Outer[0].get() != Products->Peak.get())
    return std::nullopt;
  Attention A{*Products};
  A.Total = Outer[1];
  A.DotInPeak = dotIn(A.Peak);
  A.DotInWeight = dotIn(A.Weighted);
  if (!A.DotInPeak || !A.DotInWeight || !hasDivisorOfSoftmax(A) ||
      !equivalent(A.DotInWeight, A.Dot))
    return std::nullopt;

  std::vector<Symbol> Channels;
  for (const Symbol &Axis : Axes) {
    if (uses(A.Values, Axis) && !uses(A.Weight, Axis))
      Channels.push_back(Axis);
    else
      (uses(A.Keys, Axis) || uses(A.Values, Axis) ? A.Batches : A.Rows)
          .push_back(Axis);
  }
  if (Channels.size() != 1 || A.Rows.empty())
    return std::nullopt;
  A.Channel = Channels[0];
  for (const Expr &Width : {A.Channel.extent(), A.Depth.extent()})
    if (int64_t Size = Width.constant().value_or(0);
        Size == 0 || Size > WidestHead)
      return std::nullopt;

  A.ScoreElement = typeOnMatrixCores(A.Queries, A.Keys, Ctx, Ctx.UsedPrecision)
                       .value_or(DType::F32);
  A.WeightElement =
      typeOnMatrixCores(A.Weight, A.Values, Ctx, Ctx.UsedPrecision)
          .value_or(DType::F32);
  if (!chooseAttentionTile(A, limitsOf(Ctx).SharedBytes))
    return std::nullopt;
  return A;
}

namespace {

class AttentionBlock {
public:
  static constexpr int64_t Threads = 128;

  AttentionBlock(const Attention &A, const ResultMatrix &Result,
                 KernelBuilder &B, const Expr &Block, const Symbol &Thread)
      : A(A), Result(Result), B(B), Thread(Thread),
        Own(Result.tileOf(Block, A.TileQueries, A.valueWidth())),
        Sharers(Threads / A.TileQueries), Row(sym::floorDiv(Thread, Sharers)),
        Share(sym::mod(Thread, Sharers)),
        Queries(B, A.Queries, A.Rows, A.Depth,
                {A.TileQueries, A.keyWidth(), A.ScoreElement,
                 /*IsDepthInnermost=*/true, isTf32(A.ScoreElement)}),
        Keys(B, A.Keys, A.Key, A.Depth,
             {A.TileKeys, A.keyWidth(), A.ScoreElement, std::nullopt,
              isTf32(A.ScoreElement)}),
        Values(B, A.Values, A.Channel, A.Key,
               {A.valueWidth(), A.TileKeys, A.WeightElement, std::nullopt,
                isTf32(A.WeightElement)}),
        Scores(sharedTile(B, "scores", DType::F32, A.TileQueries, A.TileKeys)),
        Weights(sharedTile(B, "weights", A.WeightElement, A.TileQueries,
                           A.TileKeys)),
        Query(Own.Batch) {
    Query.setFlat(A.Rows, Own.Row + Row);
  }

  void emit() {
    Queries.allocate("queries", Thread);
    Keys.allocate("keys", Thread);
    Values.allocate("values", Thread);
    BufferTile Sums =
        sharedTile(B, "sums", DType::F32, A.TileQueries, A.valueWidth());
    Queries.read(Own.Batch, Own.Row, 0);
    Queries.write();
    findPeakAndTotal();
    B.accumulateIn(Sums.Slot, [&] {
      forEachTileOfScores([&](const Expr &First) {
        Values.read(Own.Batch, 0, First);
        storeWeights(First);
        Values.write();
        B.barrier();
        multiplyInBlock(B, Weights, Values.tile(), Values.isDepthInnermost(),
                        Sums);
      });
    });
    Result.store(B, Own, Sums, Thread);
  }

private:
  [[nodiscard]] bool isTf32(DType Element) const {
    return Element == DType::F32 && B.precision() == Precision::TF32;
  }

  [[nodiscard]] Scalar inRow(const BufferTile &Tile, const Expr &Column) const {
    return load(Tile.Slot, Tile.Part.Type.Element,
                Row * Tile.Part.Strides[0] + Column);
  }

  /// \p Body gets the first key of the tile that is in Scores.
  void forEachTileOfScores(function_ref<void(const Expr &)> Body) {
    Keys.read(Own.Batch, 0, 0);
    B.loop("keys", sym::ceilDiv(A.Key.extent(), A.TileKeys), LoopKind::Serial,
           [&](const Expr &Tile) {
             Keys.write();
             B.barrier();
             Keys.read(Own.Batch, (Tile + 1) * A.TileKeys, 0);
             B.accumulateIn(Scores.Slot, [&] {
               multiplyInBlock(B, Queries.tile(), Keys.tile(),
                               Keys.isDepthInnermost(), Scores);
             });
             Body(Tile * A.TileKeys);
           });
  }

  /// \p Body gets each of this thread's columns in the tile that starts at key
  /// \p First, and whether there is such a query and such a key.
  void forEachKey(const Expr &First,
                  function_ref<void(const Expr &, const Scalar &)> Body) {
    B.loop("key", A.TileKeys / Sharers, LoopKind::Serial, [&](const Expr &N) {
      Expr Column = N * Sharers + Share;
      Body(Column, both(inRange(Own.Row + Row, Result.rows()),
                        inRange(First + Column, A.Key.extent())));
    });
  }

  /// What a total that is relative to \p Old is multiplied by, to be relative
  /// to the peak \p New. While both are minus infinity, the total is zero.
  static Scalar rescaling(const Scalar &Old, const Scalar &New) {
    return select(equal(New, -HUGE_VAL), constant(DType::F32, 0),
                  ops::expOfGap(Old - New));
  }

  void findPeakAndTotal() {
    Scalar Peak = B.declare("peak", identityOf(Op::Max, DType::F32), 1);
    Scalar Total = B.declare("total", constant(DType::F32, 0), 1);
    forEachTileOfScores([&](const Expr &First) {
      Scalar Before = B.declare("before", Peak, 1);
      forEachKey(First, [&](const Expr &Column, const Scalar &Exists) {
        Point P = Query;
        P.set(A.Peak->Axes[0], First + Column);
        Scalar Score = inRow(Scores, Column);
        P.Known[A.DotInPeak.get()] = Score;
        B.when(Exists, [&] {
          B.assign(Score, P.evaluate(A.Peak->term()));
          B.assign(Peak, maximum(Peak, Score));
        });
      });
      Scalar Part = B.declare("part", constant(DType::F32, 0), 1);
      forEachKey(First, [&](const Expr &Column, const Scalar &Exists) {
        B.when(Exists, [&] {
          B.assign(Part, Part + rescaling(inRow(Scores, Column), Peak));
        });
      });
      B.assign(Total, Total * rescaling(Before, Peak) + Part);
    });
    // The threads of a row compare notes, in columns that are each one's own.
    B.assign(inRow(Scores, Share), Peak);
    B.assign(inRow(Scores, Share + Sharers), Total);
    B.barrier();
    B.assign(Total, constant(DType::F32, 0));
    for (int64_t Other = 0; Other < Sharers; ++Other)
      B.assign(Peak, maximum(Peak, inRow(Scores, Other)));
    for (int64_t Other = 0; Other < Sharers; ++Other)
      B.assign(Total, Total + inRow(Scores, Other + Sharers) *
                                  rescaling(inRow(Scores, Other), Peak));
    Query.Known[A.Peak.get()] = Peak;
    Query.Known[A.Total.get()] = Total;
  }

  void storeWeights(const Expr &First) {
    forEachKey(First, [&](const Expr &Column, const Scalar &Exists) {
      Point P = Query;
      P.set(A.Key, First + Column);
      P.Known[A.DotInWeight.get()] = inRow(Scores, Column);
      Scalar Weight = cast(A.WeightElement, P.evaluate(storedForm(A.Weight)));
      Scalar Place = inRow(Weights, Column);
      B.when(
          Exists,
          [&] {
            B.assign(Place,
                     isTf32(A.WeightElement) ? roundToTf32(Weight) : Weight);
          },
          [&] { B.assign(Place, constant(A.WeightElement, 0)); });
    });
  }

  const Attention &A;
  const ResultMatrix &Result;
  KernelBuilder &B;
  Symbol Thread;
  ResultMatrix::Tile Own;
  /// So many threads share a row of scores. This one has every so many columns
  /// of Row, from Share on.
  int64_t Sharers;
  Expr Row;
  Expr Share;
  Slab Queries;
  Slab Keys;
  Slab Values;
  BufferTile Scores;
  BufferTile Weights;
  Point Query; ///< That of Row.
};

} // namespace

bool scheduleAttention(const Nest &N, KernelBuilder &B) {
  if (limitsOf(B.context()).IsUnknown ||
      B.precision() != B.context().UsedPrecision)
    return false;
  Nest Shared = N;
  shareCommon(Shared.Value);
  std::optional<Attention> A =
      Attention::match(Shared.Value, N.Axes, B.context());
  if (!A || sym::countOf(N.Axes) == 0)
    return false;
  B.stats().count("GPU attention");
  ResultMatrix Result{Shared, A->Weighted, A->Batches, A->Rows, {A->Channel}};
  B.grid(Result.countTiles(A->TileQueries, A->valueWidth()),
         AttentionBlock::Threads, [&](const Expr &Block, const Expr &Thread) {
           AttentionBlock(*A, Result, B, Block, Thread.asSymbol()).emit();
         });
  return true;
}

} // namespace tensorc::gpu
