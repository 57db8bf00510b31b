/* Calls every function of the C API, on digits.onnx with separate weights and
   on custom.onnx. Its argument is the weights file. */
#include "digits.h"
#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(Condition) check(Condition, #Condition)

enum { Side = digits_INPUT0_DIM3, Classes = DIGITS_OUTPUT0_DIM1 };

static void check(int Holds, const char *Condition) {
  if (Holds)
    return;
  fprintf(stderr, "failed: %s\n", Condition);
  exit(1);
}

static int readsAThree(tensorc_session *Session) {
  static const unsigned char Rows[Side] = {0x3C, 0x66, 0x06, 0x1C,
                                           0x0E, 0x06, 0x66, 0x3C};
  float Image[Side * Side];
  float Probabilities[Classes];
  for (int I = 0; I < Side * Side; ++I)
    Image[I] = (float)((Rows[I / Side] >> (Side - 1 - (I % Side))) & 1);
  return digits_run(Session, 1, Image, Probabilities) == TENSORC_OK &&
         Probabilities[3] > 0.5F;
}

static void useWeightsFile(const char *Path) {
  tensorc_session *First = NULL;
  CHECK(digits_create(NULL, &First) == TENSORC_BAD_WEIGHTS);
  CHECK(strlen(digits_error(First)) > 0);
  digits_destroy(First);

  tensorc_options Options = {.threads = 2, .weights_path = Path};
  CHECK(digits_create(&Options, &First) == TENSORC_OK);
  CHECK(readsAThree(First));

  const int64_t Batch = 5;
  int64_t Shape[digits_OUTPUT0_RANK];
  CHECK(digits_output_shape(First, &Batch, 0, Shape) == TENSORC_OK);
  CHECK(Shape[0] == Batch && Shape[1] == Classes);

  static uint64_t Times[256];
  tensorc_profile Profile = {{TENSORC_EXTENSION_PROFILE, NULL}, Times, 256};
  tensorc_options Sharing = {.share = First, .next = &Profile};
  tensorc_session *Second = NULL;
  CHECK(digits_create(&Sharing, &Second) == TENSORC_OK);
  digits_destroy(First);
  CHECK(readsAThree(Second));
  CHECK(Times[0] > 0);
  digits_destroy(Second);
}

static void useOwnMemory(const char *Path) {
  static uint64_t Weights[1 << 14];
  static char Memory[1 << 20];
  FILE *File = fopen(Path, "rb");
  CHECK(File != NULL);
  size_t Size = fread(Weights, 1, sizeof Weights, File);
  fclose(File);

  size_t Skipped = -(uintptr_t)Memory % digits_ARENA_ALIGN;
  CHECK(digits_ARENA_SIZE < sizeof Memory / 2);
  tensorc_options Options = {.threads = 1,
                             .weights_data = Weights,
                             .weights_size = Size,
                             .arena = Memory + Skipped,
                             .arena_size = sizeof Memory - Skipped};
  tensorc_session *Session = NULL;
  CHECK(digits_create(&Options, &Session) == TENSORC_OK);
  CHECK(readsAThree(Session));
  digits_destroy(Session);
}

static int shift(void *Context, const tensorc_value *Values, size_t Count,
                 const char **Message) {
  if (*(const int *)Context) {
    *Message = "told to fail";
    return 1;
  }
  CHECK(Count == 3 && strcmp(Values[2].name, "by") == 0);
  CHECK(Values[0].kind == TENSORC_VALUE_INPUT);
  CHECK(Values[1].kind == TENSORC_VALUE_OUTPUT);
  const tensorc_tensor *X = Values[0].as.tensor;
  const float *In = X->data;
  float *Out = Values[1].as.tensor->data;
  for (int64_t I = 0; I < X->shape[0] * X->shape[1]; ++I)
    Out[I] = In[I] + (float)Values[2].as.real;
  return 0;
}

static void invokeWithAFunction(void) {
  int Fails = 0;
  tensorc_named_function Entry = {"example.shift", shift, &Fails};
  tensorc_functions Table = {{TENSORC_EXTENSION_FUNCTIONS, NULL}, &Entry, 1};
  tensorc_options Options = {.next = &Table};
  tensorc_session *Session = NULL;
  CHECK(model_create(&Options, &Session) == TENSORC_OK);

  float Row[] = {1, 1, 1, 1, 1, 1, 1, 1};
  int64_t Shape[] = {1, 8};
  tensorc_tensor X = {
      Row, {TENSORC_DEVICE_CPU, 0}, 2, {TENSORC_TYPE_FLOAT, 32, 1}, Shape, NULL,
      0};
  tensorc_tensor Y = {0};
  CHECK(model_invoke(Session, &X, model_INPUT_COUNT, &Y, 1) == TENSORC_OK);
  CHECK(Y.ndim == 2 && Y.shape[0] == 1 && Y.shape[1] == 4);
  const float *Result = Y.data;
  CHECK(Result[0] == 17 && Result[3] == 65);

  Fails = 1;
  CHECK(model_invoke(Session, &X, 1, &Y, 1) == TENSORC_EXTERNAL_ERROR);
  CHECK(strstr(model_error(Session), "told to fail") != NULL);
  X.dtype.code = TENSORC_TYPE_INT;
  CHECK(model_invoke(Session, &X, 1, &Y, 1) == TENSORC_INVALID_ARGUMENT);
  model_destroy(Session);
}

int main(int Count, char **Arguments) {
  CHECK(Count == 2);
  CHECK(strstr(digits_describe(), "\"abi_version\"") != NULL);
  useWeightsFile(Arguments[1]);
  useOwnMemory(Arguments[1]);
  invokeWithAFunction();
  puts("All is well.");
  return 0;
}
