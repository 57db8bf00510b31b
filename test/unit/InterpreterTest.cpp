// Constants that are computed at compile time, against plain C++.
#include "Scalar/Rewrite.h"
#include "Tensor/Constant.h"

#include <gtest/gtest.h>

#include <cstring>
#include <numeric>

using namespace tensorc;
using sym::Symbol;

namespace {

ConstantRef counting(size_t Count) {
  std::vector<int32_t> Values(Count);
  std::iota(Values.begin(), Values.end(), 0);
  return Constant::fromBytes(DType::I32, Bytes::copyOf<int32_t>(Values));
}

std::vector<int32_t> valuesOf(const ConstantRef &C) {
  std::vector<int32_t> Values(C->count());
  Bytes Data = C->materialize();
  std::memcpy(Values.data(), Data.Data.data(), Data.Data.size());
  return Values;
}

TEST(Interpreter, TransposesLazilyAcrossBlocksAndThreads) {
  constexpr int Rows = 1237;
  constexpr int Columns = 2311;
  Symbol I("i", Columns);
  Symbol J("j", Rows);
  ConstantRef Flipped = llvm::cantFail(
      Constant::fromRecipe({{I, J},
                            load(0, DType::I32, J * Columns + I),
                            {counting(size_t{Rows} * Columns)}}));
  EXPECT_TRUE(Flipped->isLazy());
  std::vector<int32_t> Values = valuesOf(Flipped);
  for (int At = 0; At < Rows * Columns; ++At)
    ASSERT_EQ(Values[At], (At % Rows * Columns) + (At / Rows));
}

TEST(Interpreter, ReducesMasksAndDivides) {
  constexpr int Count = 5000;
  Symbol I("i", Count);
  Symbol K("k", 3);
  sym::Expr At = sym::floorDiv(I, 2) + K - 1;
  Scalar Window = reduce(Op::Add, K, load(0, DType::I32, At, inRange(At, 100)));
  std::vector<int32_t> Values = valuesOf(
      llvm::cantFail(Constant::fromRecipe({{I}, Window, {counting(Count)}})));
  for (int Position = 0; Position < Count; ++Position) {
    int Sum = 0;
    for (int Tap = (Position / 2) - 1; Tap <= (Position / 2) + 1; ++Tap)
      Sum += Tap >= 0 && Tap < 100 ? Tap : 0;
    ASSERT_EQ(Values[Position], Sum);
  }
}

TEST(Interpreter, ReportsAFailedCheckOnlyForRealPoints) {
  auto Fails = [](int64_t Limit) {
    Symbol I("i", 3000);
    Scalar Index = cast(DType::I64, load(0, DType::I32, sym::Expr(I)));
    Expected<ConstantRef> Result = Constant::fromRecipe(
        {{I}, checked(Index, index(Limit), "out of range"), {counting(5000)}});
    return Result ? "" : toString(Result.takeError());
  };
  EXPECT_EQ(Fails(3000), "");
  EXPECT_EQ(Fails(2999), "tensorc: error: out of range");
}

} // namespace
