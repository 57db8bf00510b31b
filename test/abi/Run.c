/* The typed call, and output_shape. */
#include "Check.h"
#include "cache.h"
#include "range.h"
#include "types.h"

#include <dlfcn.h>

static void dimensionsComeOnceInOrderOfAppearance(void) {
  int (*Run)(tensorc_session *, int64_t Seen, int64_t Width, int64_t Added,
             const float *Past, const float *Fresh, float *Present) = cache_run;
  const float Past[] = {1, 2, 3, 4, 5, 6};
  const float Fresh[] = {7, 8};
  float Present[9] = {0};
  tensorc_session *S = NULL;
  CHECK(cache_create(NULL, &S) == TENSORC_OK);
  CHECK(Run(S, 3, 2, 1, Past, Fresh, Present) == TENSORC_OK);
  for (int I = 0; I < 9; ++I)
    CHECK(Present[I] == (I < 8 ? (float)I + 1 : 0));
  CHECK(Run(S, 0, 2, 1, NULL, Fresh, Present) == TENSORC_OK && Present[1] == 8);
  CHECK(Run(S, -3, 2, 1, Past, Fresh, Present) == TENSORC_INVALID_ARGUMENT);
  CHECK_TEXT(cache_error(S), "'seen' cannot be -3");
  CHECK(Run(S, (int64_t)1 << 32, (int64_t)1 << 32, 0, Past, Fresh, Present) !=
        TENSORC_OK);
  CHECK_TEXT(cache_error(S), "too large");
  cache_destroy(S);
}

static void halvesAreUint16AndBoolsUint8(void) {
  const uint16_t Halves[] = {0x3c00, 0x4000, 0x4200};  /* 1, 2, 3 */
  const uint16_t BFloats[] = {0x4080, 0x40a0, 0x40c0}; /* 4, 5, 6 */
  const uint8_t Flags[] = {1, 0, 200};
  uint16_t Chosen[3];
  uint8_t Negated[3];
  tensorc_session *S = NULL;
  CHECK(types_create(NULL, &S) == TENSORC_OK);
  CHECK(types_run(S, Halves, BFloats, Flags, Chosen, Negated) == TENSORC_OK);
  CHECK(Chosen[0] == 0x3c00 && Chosen[1] == 0x4500 && Chosen[2] == 0x4200);
  CHECK(Negated[0] == 0 && Negated[1] == 1 && Negated[2] == 0);
  types_destroy(S);
}

static void outputShapeFollowsFromDimensions(void) {
  const int64_t Dimensions[] = {5, 8, 2};
  int64_t Shape[2];
  tensorc_session *S = NULL;
  CHECK(cache_create(NULL, &S) == TENSORC_OK);
  CHECK(cache_output_shape(S, Dimensions, 0, Shape) == TENSORC_OK);
  CHECK(Shape[0] == 7 && Shape[1] == 8);
  CHECK(cache_output_shape(S, Dimensions, 1, Shape) ==
        TENSORC_INVALID_ARGUMENT);
  CHECK(cache_output_shape(S, NULL, 0, Shape) == TENSORC_INVALID_ARGUMENT);
  cache_destroy(S);
}

static void absentWhenASizeDependsOnData(void) {
  int64_t Shape[1];
  tensorc_session *S = NULL;
  CHECK(range_create(NULL, &S) == TENSORC_OK);
  CHECK(dlsym(RTLD_DEFAULT, "range_invoke") &&
        !dlsym(RTLD_DEFAULT, "range_run"));
  CHECK(range_output_shape(S, NULL, 0, Shape) == TENSORC_INVALID_ARGUMENT);
  CHECK_TEXT(range_error(S), "depends on data");
  CHECK(range_output_shape(S, NULL, 1, NULL) == TENSORC_OK);
  range_destroy(S);
}

int main(void) {
  dimensionsComeOnceInOrderOfAppearance();
  halvesAreUint16AndBoolsUint8();
  outputShapeFollowsFromDimensions();
  absentWhenASizeDependsOnData();
  return 0;
}
