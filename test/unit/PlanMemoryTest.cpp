// Buffers that are alive together never share memory.
#include "Loop/Passes.h"

#include <gtest/gtest.h>

#include <random>

using namespace tensorc;
using namespace tensorc::loop;

namespace {

/// Each step writes a new temporary from two recent ones.
Module randomProgram(unsigned Seed) {
  std::mt19937 Random(Seed);
  Module M;
  sym::Symbol N = M.Main.Sizes.emplace_back("N");
  M.Main.addBuffer({"x", Role::Input, {DType::F32, {N}}});
  for (unsigned Step = 1; Step < 120; ++Step) {
    sym::Expr Count = static_cast<int64_t>(1 + (Random() % 500));
    Count *= std::array<sym::Expr, 4>{1, N - 5, N, N * N + 1}[Random() % 4];
    M.Main.addBuffer({"t", Role::Temporary, {DType::F32, {Count}}});
    auto Recent = [&] {
      return M.Main.at(Step - 1 - (Random() % std::min(Step, 9U)), 0);
    };
    M.Main.Body.push_back({.Kind = StmtKind::Assign,
                           .Target = M.Main.at(Step, 0),
                           .Value = Recent() + Recent()});
  }
  return M;
}

void expectNoOverlap(const Module &M, int64_t Size) {
  std::vector<Lifetime> Lives = lifetimesOf(M.Main);
  auto Span = [&](unsigned Slot) {
    const Buffer &B = M.Main.Buffers[Slot];
    int64_t Start = sym::estimate(*B.ArenaOffset, Size);
    return std::pair(Start,
                     Start + sym::estimate(sym::max(B.Type.bytes(), 0), Size));
  };
  for (unsigned A : M.Main.slotsOf(Role::Temporary)) {
    auto [Start, End] = Span(A);
    ASSERT_EQ(Start % ArenaAlignment, 0);
    ASSERT_LE(End, sym::estimate(*M.ArenaBytes, Size));
    for (unsigned B = 1; B < A; ++B)
      ASSERT_TRUE(!Lives[A].overlaps(Lives[B]) || End <= Span(B).first ||
                  Span(B).second <= Start);
  }
}

TEST(PlanMemory, LiveBuffersNeverOverlap) {
  for (unsigned Seed = 0; Seed < 10; ++Seed) {
    Module M = randomProgram(Seed);
    llvm::cantFail(planMemory(M));
    for (int64_t Size : {0, 1, 7, 1000})
      expectNoOverlap(M, Size);
  }
}

} // namespace
