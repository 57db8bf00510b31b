#include "Check.h"
#include "cache.h"
#include "range.h"

static float Data[6] = {1, 2, 3, 4, 5, 6};

static void refuses(tensorc_tensor Fresh, tensorc_tensor Output,
                    const char *Why) {
  int64_t Shape[] = {2, 3};
  tensorc_tensor Inputs[2];
  tensorc_session *S = NULL;
  Inputs[0] = floats(Data, 2, Shape);
  Inputs[1] = Fresh;
  CHECK(cache_create(NULL, &S) == TENSORC_OK);
  CHECK(cache_invoke(S, Inputs, 2, &Output, 1) == TENSORC_INVALID_ARGUMENT);
  CHECK_TEXT(cache_error(S), Why);
  CHECK(cache_invoke(S, Inputs, 1, &Output, 1) == TENSORC_INVALID_ARGUMENT);
  CHECK_TEXT(cache_error(S),
             "takes 2 input(s) and 1 output(s), but was given 1 and 1");
  cache_destroy(S);
}

static void wrongTensorsSayWhatWasExpected(void) {
  int64_t Shape[] = {2, 3};
  int64_t Narrow[] = {3, 2};
  int64_t Columns[] = {1, 2};
  const tensorc_tensor Good = floats(Data, 2, Shape);
  const tensorc_tensor Open = floats(NULL, 0, NULL);
  tensorc_tensor Bad = Good;
  Bad.dtype.bits = 64;
  refuses(Bad, Open, "input 'fresh' must be f32[added,width], but is f64[2,3]");
  Bad = Good;
  Bad.dtype.code = TENSORC_TYPE_INT;
  refuses(Bad, Open, "but is i32[2,3]");
  Bad = Good;
  Bad.strides = Columns;
  refuses(Bad, Open, "row-major");
  Bad = Good;
  Bad.device.device_type = 2;
  refuses(Bad, Open, "the CPU's memory");
  refuses(floats(Data, 1, Shape), Open, "but is f32[2]");
  refuses(floats(Data, 2, Narrow), Open,
          "but is f32[3,2], with seen = 2, width = 3");
  refuses(floats(Data, 2, NULL), Open, "null pointer as its shape");
  refuses(floats(NULL, 2, Shape), Open, "is a null pointer");
  refuses(Good, Good,
          "output 'present' must be f32[added + seen,width], but is f32[2,3]");
}

static void stridesAndOffsetsAreHonoured(void) {
  int64_t Row[] = {1, 3};
  int64_t Both[] = {2, 3};
  int64_t RowMajor[] = {3, 1};
  int64_t AnyForOneRow[] = {99, 1};
  float Present[6];
  tensorc_tensor Inputs[2];
  tensorc_tensor Output = floats(Present, 2, Both);
  tensorc_session *S = NULL;
  Inputs[0] = Inputs[1] = floats(Data, 2, Row);
  Inputs[0].byte_offset = 3 * sizeof(float);
  Inputs[1].strides = AnyForOneRow;
  Output.strides = RowMajor;
  CHECK(cache_create(NULL, &S) == TENSORC_OK);
  CHECK(cache_invoke(S, Inputs, 2, &Output, 1) == TENSORC_OK);
  CHECK(Output.data == Present && Present[0] == 4 && Present[5] == 3);
  cache_destroy(S);
}

/* Each output is the next call's input, and the tensor that receives its
 * result. */
static void cacheIsFedBackWithoutACopy(const tensorc_options *Options) {
  int64_t Empty[] = {0, 1};
  int64_t One[] = {1, 1};
  tensorc_tensor Present = floats(NULL, 2, Empty);
  tensorc_session *S = NULL;
  CHECK(cache_create(Options, &S) == TENSORC_OK);
  for (int Step = 0; Step < 300; ++Step) {
    float Token = (float)Step;
    tensorc_tensor Inputs[2];
    Inputs[0] = Present;
    Inputs[1] = floats(&Token, 2, One);
    /* A failed call must not disturb the last good one's memory. */
    CHECK(cache_invoke(S, Inputs, 2, NULL, 1) == TENSORC_INVALID_ARGUMENT);
    CHECK(cache_invoke(S, Inputs, 2, &Present, 1) == TENSORC_OK);
    CHECK(Present.data != Inputs[0].data && Inputs[0].shape[0] == Step);
    CHECK(Present.ndim == 2 && Present.shape[0] == Step + 1 &&
          Present.shape[1] == 1);
    CHECK(Present.dtype.code == TENSORC_TYPE_FLOAT && Present.dtype.bits == 32);
    CHECK(Present.device.device_type == TENSORC_DEVICE_CPU && !Present.strides);
    for (int I = 0; I <= Step; ++I)
      CHECK(((float *)Present.data)[I] == (float)I);
  }
  cache_destroy(S);
}

static void sizesThatDependOnData(const tensorc_options *Options) {
  const int64_t Limits[] = {3, 0, 200, 7, -1};
  int64_t Limit = 0;
  tensorc_tensor Input = floats(&Limit, 0, NULL);
  tensorc_tensor Outputs[2] = {{0}};
  tensorc_session *S = NULL;
  Input.dtype.code = TENSORC_TYPE_INT;
  Input.dtype.bits = 64;
  CHECK(range_create(Options, &S) == TENSORC_OK);
  for (int Call = 0; Call < 5; ++Call) {
    Limit = Limits[Call];
    CHECK(range_invoke(S, &Input, 1, Outputs, 2) == TENSORC_OK);
    CHECK(Outputs[0].data && Outputs[0].shape[0] == (Limit < 0 ? 0 : Limit));
    for (int64_t I = 0; I < Limit; ++I)
      CHECK(((int64_t *)Outputs[0].data)[I] == Limit - 1 - I);
    CHECK(*(int64_t *)Outputs[1].data == 2 * Limit);
  }
  Outputs[0].data = Data;
  CHECK(range_invoke(S, &Input, 1, Outputs, 2) == TENSORC_INVALID_ARGUMENT);
  CHECK_TEXT(range_error(S), "output 'below' has a size that depends on data");
  range_destroy(S);
}

int main(void) {
  static int64_t Arena[2048];
  tensorc_options InArena = withThreads(1);
  InArena.arena = Arena;
  InArena.arena_size = sizeof Arena;
  wrongTensorsSayWhatWasExpected();
  stridesAndOffsetsAreHonoured();
  cacheIsFedBackWithoutACopy(NULL);
  cacheIsFedBackWithoutACopy(&InArena);
  sizesThatDependOnData(NULL);
  sizesThatDependOnData(&InArena);
  return 0;
}
