// Matmul and convolution: one sum of products, and whatever follows from it.
//
// The result's innermost axis gives the columns. The factor that varies along
// them is packed into panels a few vectors wide, at compile time if it is
// constant. The other factor's elements are broadcast straight from where they
// lie, so a convolution needs no im2col. Each task computes one register tile
// over the whole depth and applies the epilogue before anything is stored.
#include "Schedule/Contraction.h"
#include "cpu/Choices.h"
#include "cpu/Schedules.h"

#include "llvm/ADT/bit.h"

namespace tensorc::cpu {
using namespace loop;
using sym::countOf;
using sym::Expr;
using sym::offsetOf;
using sym::Symbol;

namespace {

constexpr int64_t CacheLine = 64;

/// Panels of one width: all the full ones, or the last.
struct Panels {
  Expr FirstColumn;
  Expr Count;
  int64_t Vectors;
  std::optional<Expr> Remaining; ///< Columns, if some lanes have none.
  std::optional<unsigned> Slot;  ///< Where they are packed.
  int64_t PackedWidth = 0;
};

class ContractionSchedule {
public:
  ContractionSchedule(Contraction Matched, const Target &T, KernelBuilder &B)
      : C(std::move(Matched)), B(B), Lanes(lanesFor(C.Sum->Type, T)),
        RowCount(countOf(C.Rows)), Tile(chosenTiling(shape(), T, B)),
        Tiles(sym::ceilDiv(RowCount, Tile.Rows)) {
    Blocks = sym::ceilDiv(Tiles, Tile.BlockTiles);
    BlockTiles = sym::ceilDiv(Tiles, Blocks);
  }

  /// Packing at run time only pays if several rows use the result.
  [[nodiscard]] bool isWorthwhile() const {
    return B.isConstant(C.Streamed) || isContiguousAlready() ||
           sym::estimate(RowCount) >= 4;
  }

  void emit() {
    const Expr &Columns = C.Column.extent();
    int64_t Width = Tile.Vectors * Lanes;
    Expr Rest = sym::mod(Columns, Width);
    Panels Full{0, sym::floorDiv(Columns, Width), Tile.Vectors, {}, {}};
    Panels Last{Columns - Rest,
                sym::min(Rest, 1),
                Rest.isConstant() ? sym::ceilDiv(Rest, Lanes).offset()
                                  : Tile.Vectors,
                Rest,
                {}};
    if (shouldPack()) {
      pack(Full);
      pack(Last);
    }

    std::vector<Expr> Extents{countOf(C.Batches), Blocks,
                              sym::ceilDiv(Columns, Width), BlockTiles};
    LoopKind Kind =
        parallelIfWorth(countSteps(C.N.Value, C.N.Axes) / Lanes / 4);
    B.loop("task", sym::product(Extents), Kind, [&](const Expr &Number) {
      std::vector<Expr> At = sym::unflatten(Number, Extents);
      Task Work{At[0], At[2], At[1] * BlockTiles + At[3], At[3]};
      Scalar Exists = Blocks * BlockTiles == Tiles
                          ? boolean(true)
                          : less(index(Work.RowTile), index(Tiles));
      B.when(Exists, [&] {
        B.when(
            Rest == 0 ? boolean(true) : less(index(At[2]), index(Full.Count)),
            [&] { emitRows(Work, Full); },
            [&] {
              Work.Panel = 0;
              emitRows(Work, Last);
            });
      });
    });
  }

private:
  struct Task {
    Expr Batch;
    Expr Panel;
    Expr RowTile;
    Expr TileInBlock;
  };

  [[nodiscard]] MatrixShape shape() const {
    MatrixShape Shape{
        RowCount, C.Column.extent(), countOf(C.Sum->Axes), Lanes, 0, 0};
    Symbol Row("row", RowCount);
    Point P;
    P.setFlat(C.Rows, Row);
    int64_t Elements =
        sym::estimate(countOf(axesUsedBy(C.Broadcast, C.N.Axes)));
    for (const Scalar &Load : collect(P.evaluate(C.Broadcast), Op::Load)) {
      std::optional<Expr> Stride = strideAlong(*Load, Row);
      Shape.RowStrideBytes = Stride && Shape.RowStrideBytes
                                 ? (*Stride * bytesOf(Load->Type)).constant()
                                 : std::nullopt;
      // A convolution's windows overlap, so a row brings less than its depth.
      int64_t Share = sym::estimate(B.buffer(Load->Slot).Type.count()) /
                      std::max<int64_t>(Elements, 1);
      Shape.BytesPerRow +=
          std::min(Share, sym::estimate(Shape.Depth)) * bytesOf(Load->Type);
    }
    return Shape;
  }

  [[nodiscard]] bool isContiguousAlready() const {
    return llvm::all_of(collect(C.Streamed, Op::Load), [&](const Scalar &Load) {
      return isContiguous(*Load, C.Column);
    });
  }

  [[nodiscard]] bool shouldPack() const {
    constexpr int64_t ManyTiles = 8;
    constexpr int64_t Deep = 256;
    if (B.isConstant(C.Streamed))
      return packedIsNoLarger() || B.options().OptLevel != 's';
    // The lines of a deep, strided panel evict each other from the cache.
    return !isContiguousAlready() ||
           (sym::estimate(Tiles) >= ManyTiles &&
            sym::estimate(countOf(C.Sum->Axes)) >= Deep &&
            !sym::provablyAtMost(C.Column.extent(), Tile.Vectors * Lanes));
  }

  [[nodiscard]] bool packedIsNoLarger() const {
    Expr Original;
    for (const Scalar &Load : collect(C.Streamed, Op::Load))
      Original += B.buffer(Load->Slot).Type.count();
    return sym::provablyAtMost(countOf(C.Batches) * countOf(C.Sum->Axes) *
                                   C.Column.extent(),
                               Original);
  }

  /// Lays panels out as [batch][panel][depth][column], in their stored type.
  void pack(Panels &Group) {
    if (Group.Count == 0)
      return;
    Group.PackedWidth = Group.Vectors * Lanes;
    if (B.options().OptLevel == 's' && Group.Remaining &&
        Group.Remaining->isConstant())
      Group.PackedWidth = Group.Remaining->offset();
    Symbol Panel("panel", Group.Count);
    Symbol Within("column", Group.PackedWidth);
    std::vector<Symbol> Axes = C.Batches;
    Axes.push_back(Panel);
    llvm::append_range(Axes, C.Sum->Axes);
    Axes.push_back(Within);
    Scalar Value =
        instantiate(stored(), C.Column,
                    Group.FirstColumn + Panel * Group.PackedWidth + Within);
    if (Group.Remaining)
      Value = guard(Value, less(index(Within), index(*Group.Remaining)));
    Group.Slot = B.prepare("panels", Axes, Value);
  }

  /// The streamed factor before it is widened for arithmetic.
  [[nodiscard]] const Scalar &stored() const {
    return C.Streamed.is(Op::Cast) &&
                   isStorageOnly(C.Streamed->Args[0]->Type) &&
                   !isPacked(C.Streamed->Args[0]->Type)
               ? C.Streamed->Args[0]
               : C.Streamed;
  }

  /// Static rows are dealt out evenly. Dynamic ones end in smaller tiles.
  void emitRows(const Task &Work, const Panels &Group) {
    const Expr &T = Work.RowTile;
    if (RowCount.isConstant()) {
      int64_t Short = RowCount.offset() / Tiles.offset();
      int64_t TallTiles = RowCount.offset() % Tiles.offset();
      B.when(
          TallTiles == 0 ? boolean(false) : less(index(T), index(TallTiles)),
          [&] { emitTile(Work, Group, T * (Short + 1), Short + 1); },
          [&] { emitTile(Work, Group, T * Short + TallTiles, Short); });
      return;
    }
    Expr Left = RowCount - T * Tile.Rows;
    B.when(
        lessEqual(index(Tile.Rows), index(Left)),
        [&] { emitTile(Work, Group, T * Tile.Rows, Tile.Rows); },
        [&] {
          for (auto Rows = static_cast<int64_t>(
                   llvm::bit_floor<uint64_t>(Tile.Rows - 1));
               Rows > 0; Rows /= 2) {
            Expr Undone = sym::mod(Left, 2 * Rows);
            B.when(lessEqual(index(Rows), index(Undone)),
                   [&] { emitTile(Work, Group, RowCount - Undone, Rows); });
          }
        });
  }

  /// Asks for this tile's share of the next panel, which lies right after this
  /// one. The weights then arrive from memory while the core is busy.
  void prefetchNextPanel(const Task &Work, const Panels &Group,
                         const Expr &PanelStart, const Expr &Step,
                         int64_t Steps) {
    if (!Group.Slot || !B.isConstant(C.Streamed))
      return;
    Expr Depth = countOf(C.Sum->Axes);
    int64_t Sharers = std::max<int64_t>(sym::estimate(BlockTiles), 1);
    int64_t Share = sym::ceilDiv(Group.PackedWidth, Sharers).offset();
    Expr Next = PanelStart + Depth * Group.PackedWidth +
                (Work.TileInBlock * Depth + Step) * Share;
    int64_t Line = CacheLine / bytesOf(stored()->Type);
    for (int64_t Offset = 0; Offset < Share * Steps; Offset += Line)
      B.prefetch(load(*Group.Slot, stored()->Type, Next + Offset));
  }

  void emitTile(const Task &Work, const Panels &Group, const Expr &FirstRow,
                int64_t Rows) {
    Expr FirstColumn = Group.FirstColumn + Work.Panel * Group.Vectors * Lanes;
    std::vector<Point> Points;
    for (int64_t Row = 0; Row < Rows; ++Row) {
      for (int64_t V = 0; V < Group.Vectors; ++V) {
        Point &P = Points.emplace_back();
        P.setFlat(C.Batches, Work.Batch);
        P.setFlat(C.Rows, FirstRow + Row);
        P.setVector(C.Column, FirstColumn + V * Lanes, Lanes,
                    Group.Remaining
                        ? std::optional(*Group.Remaining - V * Lanes)
                        : std::nullopt);
      }
    }
    B.startReduction(C.Sum, Points);

    Expr PanelStart = (Work.Batch * Group.Count + Work.Panel) *
                      countOf(C.Sum->Axes) * Group.PackedWidth;
    const Symbol &Innermost = C.Sum->Axes.back();
    auto DepthAt = [&](const Expr &K) {
      Points[0].set(Innermost, K);
      return Points[0].valueOf(offsetOf(C.Sum->Axes));
    };
    auto Step = [&](const Expr &K) {
      Expr Start = PanelStart + DepthAt(K) * Group.PackedWidth;
      for (auto [Number, P] : llvm::enumerate(Points)) {
        P.set(Innermost, K);
        int64_t First = static_cast<int64_t>(Number) % Group.Vectors * Lanes;
        if (Group.Slot)
          P.Known[stored().get()] =
              load(*Group.Slot, stored()->Type, Start + First,
                   First + Lanes > Group.PackedWidth ? P.mask() : Scalar(), {},
                   Lanes);
      }
      B.accumulate(C.Sum, C.Sum->Args[0], Points);
    };
    auto Steps = [&](const Expr &First, int64_t Count) {
      prefetchNextPanel(Work, Group, PanelStart, DepthAt(First), Count);
      B.loop("u", Count, LoopKind::Unrolled,
             [&](const Expr &U) { Step(First + U); });
    };
    B.loops(ArrayRef(C.Sum->Axes).drop_back(), Points, LoopKind::Serial, [&] {
      const Expr &Length = Innermost.extent();
      int64_t Unroll = unrollFor(Length);
      B.loop("k", sym::floorDiv(Length, Unroll), LoopKind::Serial,
             [&](const Expr &K) { Steps(K * Unroll, Unroll); });
      Expr Rest = sym::mod(Length, Unroll);
      B.loop("k", Rest, LoopKind::Serial,
             [&](const Expr &K) { Steps(Length - Rest + K, 1); });
    });
    for (Point &P : Points)
      P.Known.erase(stored().get());
    B.store(C.N, Points);
  }

  /// Prefers a factor that leaves no remainder.
  [[nodiscard]] int64_t unrollFor(const Expr &Length) const {
    constexpr int64_t Short = 7;
    if (B.options().OptLevel == 's' || B.options().OptLevel == '1')
      return 1;
    if (!Length.isConstant())
      return Tile.Unroll;
    if (Length.offset() <= Short)
      return Length.offset();
    for (int64_t Unroll = Tile.Unroll; Unroll > 1; --Unroll)
      if (Length.offset() % Unroll == 0)
        return Unroll;
    return Tile.Unroll;
  }

  Contraction C;
  KernelBuilder &B;
  unsigned Lanes;
  Expr RowCount;
  Tiling Tile;
  Expr Tiles;
  Expr Blocks;
  Expr BlockTiles;
};

} // namespace

bool scheduleContraction(const Nest &N, const Target &T, KernelBuilder &B) {
  std::optional<Contraction> C = Contraction::match(N);
  if (!C || countOf(N.Axes) == 0)
    return false;
  ContractionSchedule Schedule(std::move(*C), T, B);
  if (!Schedule.isWorthwhile())
    return false;
  Schedule.emit();
  return true;
}

} // namespace tensorc::cpu
