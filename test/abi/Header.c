/* Headers are self-contained C99, and several can be included together. */
#include "types.h"

#include "Check.h"
#include "cache.h"
#include "range.h"

#include <dlpack/dlpack.h>

#define SAME_FIELD(Field)                                                      \
  CHECK(offsetof(tensorc_tensor, Field) == offsetof(DLTensor, Field) &&        \
        sizeof((tensorc_tensor *)0)->Field == sizeof((DLTensor *)0)->Field)

static void tensorsAreDLTensors(void) {
  CHECK(sizeof(tensorc_tensor) == sizeof(DLTensor));
  SAME_FIELD(data);
  SAME_FIELD(device.device_type);
  SAME_FIELD(device.device_id);
  SAME_FIELD(ndim);
  SAME_FIELD(dtype.code);
  SAME_FIELD(dtype.bits);
  SAME_FIELD(dtype.lanes);
  SAME_FIELD(shape);
  SAME_FIELD(strides);
  SAME_FIELD(byte_offset);
  CHECK((int)TENSORC_DEVICE_CPU == (int)kDLCPU);
  CHECK((int)TENSORC_TYPE_INT == (int)kDLInt &&
        (int)TENSORC_TYPE_UINT == (int)kDLUInt);
  CHECK((int)TENSORC_TYPE_FLOAT == (int)kDLFloat &&
        (int)TENSORC_TYPE_BFLOAT == (int)kDLBfloat);
}

static void optionsAndStatusesAreFrozen(void) {
  const size_t Offsets[] = {offsetof(tensorc_options, threads),
                            offsetof(tensorc_options, device_index),
                            offsetof(tensorc_options, weights_path),
                            offsetof(tensorc_options, weights_data),
                            offsetof(tensorc_options, weights_size),
                            offsetof(tensorc_options, arena),
                            offsetof(tensorc_options, arena_size),
                            offsetof(tensorc_options, share),
                            offsetof(tensorc_options, next),
                            sizeof(tensorc_options)};
  const size_t Frozen[] = {0, 4, 8, 16, 24, 32, 40, 48, 56, 64};
  CHECK(memcmp(Offsets, Frozen, sizeof Frozen) == 0);
  const int Statuses[] = {TENSORC_OK,
                          TENSORC_INVALID_ARGUMENT,
                          TENSORC_OUT_OF_MEMORY,
                          TENSORC_UNSUPPORTED_CPU,
                          TENSORC_NO_DEVICE,
                          TENSORC_DEVICE_ERROR,
                          TENSORC_BAD_WEIGHTS};
  for (int I = 0; I < 7; ++I)
    CHECK(Statuses[I] == I);
}

static void staticSizesHaveConstants(void) {
  const int Given[] = {dense_INPUT_COUNT,  dense_OUTPUT_COUNT,
                       dense_OUTPUT1_RANK, dense_OUTPUT1_DIM1,
                       dense_OUTPUT1_SIZE, DENSE_INPUT0_SIZE,
                       cache_INPUT1_RANK,  range_OUTPUT1_SIZE};
  const int Wanted[] = {1, 2, 2, 128, 16384, 16384, 2, 1};
  CHECK(memcmp(Given, Wanted, sizeof Wanted) == 0);
#if defined(cache_INPUT0_DIM0) || defined(range_OUTPUT0_SIZE)
#error a dynamic size has a constant
#endif
}

static void descriptionIsJson(void) {
  const char *Json = cache_describe();
  CHECK(Json[0] == '{' && Json[strlen(Json) - 1] == '}');
  CHECK_TEXT(Json, "\"abi_version\":1");
  CHECK_TEXT(Json, "\"triple\":\"x86_64-unknown-linux-gnu\"");
  CHECK_TEXT(Json, "\"dimensions\":[\"seen\",\"width\",\"added\"]");
  CHECK_TEXT(Json, "{\"name\":\"present\",\"shape\":[\"added + "
                   "seen\",\"width\"],\"type\":\"f32\"}");
  CHECK_TEXT(Json, "\"memory\":{\"arena_align\":64,\"arena_size\":");
}

int main(void) {
  tensorsAreDLTensors();
  optionsAndStatusesAreFrozen();
  staticSizesHaveConstants();
  descriptionIsJson();
  return 0;
}
