/* Calls a model from floating-point environments that would spoil it. It reads
   the input from standard input, checks that every environment gives the same
   outputs and survives, and writes the outputs. The model calls the packed
   function "example.gate" on the way. */
#include "model.h"

#include <fenv.h>
#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(Condition)                                                       \
  ((Condition)                                                                 \
       ? (void)0                                                               \
       : (fprintf(stderr, "line %d: %s\n", __LINE__, #Condition), exit(1)))

enum { Length = 1 << 16, Calls = 3 };

/* C has no way to ask for this, and RISC-V has no such mode. */
static void flushSubnormals(void) {
#if defined(__x86_64__)
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
  __builtin_arm_wsr64("fpcr", __builtin_arm_rsr64("fpcr") | 1 << 24);
#elif defined(__arm__)
  __builtin_arm_set_fpscr(__builtin_arm_get_fpscr() | 1 << 24);
#endif
}

static int keepsSubnormals(void) {
  fenv_t Before;
  volatile float Least = FLT_MIN;
  feholdexcept(&Before);
  volatile int Keeps = Least / 2 != 0;
  fesetenv(&Before);
  return Keeps;
}

struct Environment {
  int Rounding;
  int Traps;
  int Flags;
  int KeepsSubnormals;
};

static struct Environment observe(void) {
  struct Environment Now = {fegetround(), fegetexcept(),
                            fetestexcept(FE_ALL_EXCEPT), keepsSubnormals()};
  return Now;
}

static struct Environment install(struct Environment Wanted) {
  fesetenv(FE_DFL_ENV);
  fesetround(Wanted.Rounding);
  feraiseexcept(Wanted.Flags);
  /* Most Arm and all RISC-V cores refuse this. */
  feenableexcept(Wanted.Traps);
  if (!Wanted.KeepsSubnormals)
    flushSubnormals();
  return observe();
}

static int isStill(struct Environment Before) {
  struct Environment Now = observe();
  return memcmp(&Now, &Before, sizeof Now) == 0;
}

static const struct Environment Environments[] = {
    {FE_TONEAREST, 0, 0, 1},
    {FE_UPWARD, 0, FE_DIVBYZERO, 1},
    {FE_TOWARDZERO, 0, 0, 0},
    {FE_DOWNWARD, FE_ALL_EXCEPT, 0, 1}};

/* Copies its input's first half, and then is careless. */
static int gate(void *Fails, const tensorc_value *Values, size_t Count,
                const char **Message) {
  struct Environment Given = observe();
  (void)Count;
  (void)Message;
  CHECK(Given.Rounding == FE_TONEAREST && Given.Traps <= 0 &&
        Given.KeepsSubnormals);
  memcpy(Values[1].as.tensor->data, Values[0].as.tensor->data,
         Length * sizeof(float));
  fesetround(FE_UPWARD);
  flushSubnormals();
  return *(int *)Fails;
}

static float Input[2 * Length];

static void callFrom(struct Environment Wanted, int IsFirst) {
  static float First[MODEL_OUTPUT_COUNT][Length];
  int Fails = 0;
  tensorc_named_function Entry = {"example.gate", gate, &Fails};
  tensorc_functions Table = {{TENSORC_EXTENSION_FUNCTIONS, NULL}, &Entry, 1};
  tensorc_options Options = {.threads = 3, .next = &Table};
  int64_t Shape[] = {2 * Length};
  tensorc_tensor X = {
      Input, {TENSORC_DEVICE_CPU, 0}, 1, {TENSORC_TYPE_FLOAT, 32, 1}, Shape};
  tensorc_tensor Y[MODEL_OUTPUT_COUNT] = {0};
  tensorc_session *S = NULL;

  struct Environment Before = install(Wanted);
  CHECK(model_create(&Options, &S) == TENSORC_OK && isStill(Before));
  for (int Call = 0; Call < Calls; ++Call) {
    CHECK(model_invoke(S, &X, 1, Y, MODEL_OUTPUT_COUNT) == TENSORC_OK);
    CHECK(isStill(Before));
    for (int I = 0; I < MODEL_OUTPUT_COUNT; ++I) {
      if (IsFirst && Call == 0)
        CHECK(fwrite(memcpy(First[I], Y[I].data, sizeof First[I]),
                     sizeof First[I], 1, stdout) == 1);
      CHECK(memcmp(Y[I].data, (void *)First[I], sizeof First[I]) == 0);
    }
  }
  Fails = 1;
  CHECK(model_invoke(S, &X, 1, Y, MODEL_OUTPUT_COUNT) ==
        TENSORC_EXTERNAL_ERROR);
  CHECK(model_invoke(S, &X, 0, Y, 0) == TENSORC_INVALID_ARGUMENT);
  model_destroy(S);
  Options.threads = -1;
  CHECK(model_create(&Options, &S) == TENSORC_INVALID_ARGUMENT);
  model_destroy(S);
  CHECK(isStill(Before));
}

int main(void) {
  CHECK(fread(Input, sizeof Input, 1, stdin) == 1);
  for (size_t I = 0; I < sizeof Environments / sizeof *Environments; ++I)
    callFrom(Environments[I], I == 0);
  return 0;
}
