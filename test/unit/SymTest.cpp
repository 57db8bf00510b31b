// The simplifier against brute force, and the identities that schedules need.
#include "Sym/Text.h"

#include <gtest/gtest.h>

#include <random>

using namespace tensorc;
using namespace tensorc::sym;

namespace {

/// Random expressions, each with its value at every point of a small space.
class Generator {
public:
  struct Sample {
    Expr Symbolic;
    std::vector<int64_t> Values;
  };

  explicit Generator(unsigned Seed) : Random(Seed) {
    for (int64_t Size = 1; Size <= 4; ++Size)
      for (int64_t Number = 0; Number < Size * 6 * 4; ++Number)
        Points.push_back({Size, Number / 24, Number / 4 % 6, Number % 4});
  }

  Sample make(int Depth) {
    if (Depth == 0)
      return leaf();
    Sample A = make(Depth - 1);
    int64_t Kind = pick(8);
    Sample B = Kind < 3 ? divisor() : make(static_cast<int>(pick(Depth)));
    auto Floor = [](int64_t X, int64_t Y) {
      return (X - (((X % Y) + Y) % Y)) / Y;
    };
    switch (Kind) {
    case 0:
      return combine(floorDiv(A.Symbolic, B.Symbolic), A, B, Floor);
    case 1:
      return combine(
          mod(A.Symbolic, B.Symbolic), A, B,
          [&](int64_t X, int64_t Y) { return X - (Floor(X, Y) * Y); });
    case 2:
      return combine(A.Symbolic * B.Symbolic, A, B, std::multiplies());
    case 3:
      return combine(min(A.Symbolic, B.Symbolic), A, B,
                     [](int64_t X, int64_t Y) { return std::min(X, Y); });
    case 4:
      return combine(max(A.Symbolic, B.Symbolic), A, B,
                     [](int64_t X, int64_t Y) { return std::max(X, Y); });
    case 5:
      return combine(A.Symbolic - B.Symbolic, A, B, std::minus());
    default:
      return combine(A.Symbolic + B.Symbolic, A, B, std::plus());
    }
  }

  [[nodiscard]] Expr at(const Expr &E, size_t Point) const {
    Substitution Values;
    for (auto [S, Value] : llvm::zip(Symbols, Points[Point]))
      Values[S.key()] = Value;
    return substitute(E, Values);
  }

  Symbol N{"N"};
  std::array<Symbol, 4> Symbols{N, Symbol("i", N), Symbol("j", 6),
                                Symbol("k", 4)};

private:
  int64_t pick(int64_t Count) { return static_cast<int64_t>(Random() % Count); }

  /// Scale * Symbols[Which] + Offset.
  Sample linear(size_t Which, int64_t Scale, int64_t Offset) {
    Sample S{Symbols[Which] * Scale + Offset, {}};
    for (const auto &Point : Points)
      S.Values.push_back((Point[Which] * Scale) + Offset);
    return S;
  }
  Sample leaf() {
    return linear(pick(4), pick(7) - 1, pick(3) == 0 ? pick(9) - 4 : 0);
  }
  Sample divisor() {
    return pick(3) == 0 ? linear(0, 1 + pick(4), pick(2))
                        : linear(0, 0, 1 + pick(12));
  }

  template <typename Fn>
  static Sample combine(const Expr &E, const Sample &A, const Sample &B,
                        Fn Apply) {
    Sample S{E, {}};
    for (auto [X, Y] : llvm::zip(A.Values, B.Values))
      S.Values.push_back(Apply(X, Y));
    return S;
  }

  std::mt19937 Random;
  std::vector<std::array<int64_t, 4>> Points;
};

TEST(Sym, AgreesWithBruteForce) {
  Generator G(1);
  for (int Trial = 0; Trial < 6000; ++Trial) {
    auto [E, Values] = G.make(1 + (Trial % 4));
    SCOPED_TRACE(toString(E));
    auto [Least, Most] = std::ranges::minmax(Values);
    ASSERT_TRUE(rangeOf(E).Low <= Least && Most <= rangeOf(E).High);
    ASSERT_FALSE(provablyLess(Least, E));
    ASSERT_FALSE(provablyLess(E, Most));
    Expr Recombined = recombine(E);
    for (size_t Point = Trial % 5; Point < Values.size(); Point += 5)
      ASSERT_TRUE(G.at(Recombined, Point) == Values[Point])
          << "at point " << Point;
  }
}

TEST(Sym, PrintsWhatItParses) {
  Generator G(2);
  Scope Names;
  for (const Symbol &S : G.Symbols)
    Names.declare(S);
  for (int Trial = 0; Trial < 6000; ++Trial) {
    std::string Text = toString(G.make(1 + (Trial % 4)).Symbolic);
    Parser P(Text, "text");
    ASSERT_EQ(toString(Names.parse(P)), Text);
  }
}

TEST(Sym, ReshapesCancel) {
  Symbol B("B");
  Symbol S("S");
  for (const std::vector<Expr> &Extents :
       {std::vector<Expr>{2, 12, 7, 32}, std::vector<Expr>{B, 12, S, 32},
        std::vector<Expr>{B, S + 2, 3, S}}) {
    Symbol Flat("flat", product(Extents));
    EXPECT_EQ(toString(flatten(unflatten(Flat, Extents), Extents)), "flat");
    std::vector<Expr> Indices;
    for (const Expr &Extent : Extents)
      Indices.emplace_back(Symbol("i", Extent));
    EXPECT_EQ(toString(unflatten(flatten(Indices, Extents), Extents)),
              toString(Indices));
  }
}

TEST(Sym, ProvesNothingByOverflow) {
  Symbol N("N");
  for (int Bits = 20; Bits <= 60; ++Bits) {
    int64_t Size = int64_t{1} << Bits;
    Symbol Task("task");
    Expr Chunk = mod(Task, ceilDiv(N, Size));
    EXPECT_FALSE(provablyAtMost(Size, N - Chunk * Size)) << Bits;
  }
}

TEST(Sym, OverflowIsNeverLost) {
  Symbol N("N");
  Expr Large = int64_t{1} << 62;
  EXPECT_FALSE(hasOverflowed(Large * N - Large + (Large - 1)));
  for (const Expr &E :
       {Large * 4, Large + Large, Large * N * 2, Large * N + Large * N,
        -Expr(INT64_MIN), (N + Large) * (N + 2),
        substitute(Large * N, {{N.key(), 4}})}) {
    for (const Expr &Later : {E, E + 1, floorDiv(E, 8), mod(E, 8), min(E, 5)})
      EXPECT_TRUE(hasOverflowed(Later)) << toString(Later);
    EXPECT_FALSE(provablyNonNegative(E) || provablyLess(E, 0));
  }
}

// Each step uses the last several times, which no rule can simplify.
TEST(Sym, StaysRightBeyondItsBudget) {
  Symbol N("N");
  auto Step = [](const Expr &E) {
    return max(floorDiv(E * 3, 5), mod(E, 1009)) + min(E, 700);
  };
  Expr Symbolic = N;
  Expr Known = 12345;
  while (countAtoms(Symbolic) < 5000) {
    Symbolic = Step(Symbolic);
    Known = Step(Known);
    EXPECT_EQ(substitute(Symbolic, {{N.key(), 12345}}).constant(),
              Known.offset());
  }
}

TEST(Sym, ProvesWithSymbolicBounds) {
  Symbol N("N");
  Symbol I("i", N);
  Symbol Tile("tile", floorDiv(N, 16));
  Symbol Lane("lane", 16);
  EXPECT_TRUE(provablyLess(I, N));
  EXPECT_FALSE(provablyLess(I + 1, N));
  EXPECT_TRUE(provablyLess(Tile * 16 + Lane, N));
  EXPECT_FALSE(provablyLess(Tile * 16 + Lane + 1, N));
  EXPECT_TRUE(min(min(N, 512), N) == min(N, 512));
}

} // namespace
