// Headers are valid C++, give their functions C linkage, and have helpers.
extern "C" {
#include "types.h"
}
#include "alien.h"
#include "cache.h"
#include "range.h"

#include "Check.h"

#include <array>
#include <span>
#include <utility>
#include <vector>

static void takesAnyContainer() {
  std::vector<float> X(DenseSize);
  fillDenseInput(X.data());
  tensorc::dense_session First;
  CHECK(static_cast<bool>(First));
  First.input("x", X);
  tensorc::dense_session Session = std::move(First);
  CHECK(Session.run() == TENSORC_OK);
  CHECK(Session.output<float>("product").size() == DenseSize);
  CHECK(areDenseOutputs(Session.output<float>("product").data(),
                        Session.output<float>("flipped").data()));
  CHECK(runsCorrectly(dense_run, Session.get()));

  const uint16_t Halves[] = {0x3c00, 0x4000, 0x4200};
  const std::array<uint16_t, 3> Zeros{};
  const bool Flags[] = {true, false, true};
  tensorc::types_session Types;
  Types.input("int */ #", Halves).input("float", Zeros).input("NULL", Flags);
  CHECK(Types.run() == TENSORC_OK);
  CHECK(Types.output<uint16_t>("chosen")[2] == Halves[2]);
  CHECK(Types.output<uint8_t>("?\?/")[1] == 1);
}

static void findsShapes() {
  const int64_t Limit[] = {4};
  tensorc::range_session Range;
  CHECK(Range.input("limit", Limit).run() == TENSORC_OK);
  CHECK(Range.output_shape("below")[0] == 4);
  CHECK(Range.output<int64_t>("below")[0] == 3);

  std::vector<float> Rows(48);
  tensorc::cache_session Cache;
  CHECK(Cache.input("past", Rows).run() == TENSORC_INVALID_ARGUMENT);
  CHECK_TEXT(Cache.error(), "'past' needs a shape");
  Cache.input("past", Rows, {3, 16});
  Cache.input("fresh", tensorc::span<float>(Rows.data(), 16), {1, 16});
  CHECK(Cache.run() == TENSORC_OK);
  CHECK(Cache.output_shape("present")[0] == 4);

  const std::array<int64_t, 2> Shape{2, 16};
  Cache.input("past", std::span(Rows).first(32), Shape);
  Cache.input("fresh", Rows, std::vector<int64_t>{3, 16});
  CHECK(Cache.run() == TENSORC_OK);
  CHECK(Cache.output_shape("present")[0] == 5);
}

/// Calls through the C functions move the outputs that the owner last saw.
static void mixesWithTheCFunctions() {
  std::array<int64_t, 1> Limit{4};
  tensorc::range_session Range;
  CHECK(Range.input("limit", Limit).run() == TENSORC_OK);
  tensorc_tensor Input{.data = Limit.data(),
                       .device = {},
                       .ndim = 0,
                       .dtype = {TENSORC_TYPE_INT, 64, 1},
                       .shape = nullptr,
                       .strides = nullptr,
                       .byte_offset = 0};
  Limit[0] = 1 << 20;
  for (int Call = 0; Call < 2; ++Call) {
    std::array<tensorc_tensor, RANGE_OUTPUT_COUNT> Outputs{};
    CHECK(range_invoke(Range.get(), &Input, 1, Outputs.data(),
                       Outputs.size()) == TENSORC_OK);
  }
  CHECK(Range.run() == TENSORC_OK);
  CHECK(Range.output<int64_t>("below").size() == 1 << 20);
}

static void reportsMistakes() {
  std::vector<float> X(DenseSize);
  std::vector<float> Short(3);
  std::vector<int32_t> Integers(DenseSize);
  tensorc::dense_session Session;
  auto Fails = [&](const char *Why) {
    CHECK(Session.run() == TENSORC_INVALID_ARGUMENT);
    CHECK_TEXT(Session.error(), Why);
    CHECK(Session.output<float>("product").empty());
  };
  Fails("'x' is not given");
  Session.input("y", X).input("x", X);
  Fails("'y' is not an input");
  Session.input("x", Integers);
  Fails("'x' has another type");
  Session.input("x", Short);
  Fails("does not have the elements of its shape");
  Session.input("x", X, {2, DenseSize / 2});
  Fails("must be f32[128,128]");
  CHECK(Session.input("x", X).run() == TENSORC_OK);
  CHECK(Session.output<double>("product").empty());

  tensorc::alien_session Alien;
  CHECK(!Alien && Alien.input("x", X).run() == TENSORC_UNSUPPORTED_CPU);
  CHECK_TEXT(Alien.error(), "xop");
}

int main() {
  startCountingBlocks();
  takesAnyContainer();
  findsShapes();
  mixesWithTheCFunctions();
  reportsMistakes();
  CHECK(stopCountingBlocks() == 0);
  CHECK_TEXT(types_describe(), "\"module\":\"types\"");
}
