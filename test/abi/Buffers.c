#include "Check.h"
#include "cache.h"

#include <sys/mman.h>

static float Memory[3][DenseSize + 16];

static void elementAlignmentIsEnough(tensorc_session *S) {
  for (int Shift = 1; Shift < 16; Shift += 2) {
    fillDenseInput(Memory[0] + Shift);
    CHECK(dense_run(S, Memory[0] + Shift, Memory[1] + 1, Memory[2] + Shift) ==
          TENSORC_OK);
    CHECK(areDenseOutputs(Memory[1] + 1, Memory[2] + Shift));
  }
}

static void anOutputMayBeAnInputsBuffer(tensorc_session *S) {
  float *X = Memory[0];
  fillDenseInput(X);
  CHECK(dense_run(S, X, X, Memory[1]) == TENSORC_OK &&
        areDenseOutputs(X, Memory[1]));
  fillDenseInput(X);
  CHECK(dense_run(S, X, Memory[1], X) == TENSORC_OK &&
        areDenseOutputs(Memory[1], X));
}

static void outputsMayNotOverlap(tensorc_session *S) {
  CHECK(dense_run(S, Memory[0], Memory[1], Memory[1] + 4) ==
        TENSORC_INVALID_ARGUMENT);
  CHECK_TEXT(dense_error(S), "'product' and 'flipped' overlap");
}

static void stateMayGrowInPlace(tensorc_session *S) {
  float State[40] = {0};
  for (int Step = 0; Step < 40; ++Step) {
    float Token = (float)Step;
    CHECK(cache_run(S, 1, 1, Step, &Token, State, State) == TENSORC_OK);
  }
  for (int I = 0; I < 40; ++I)
    CHECK(State[I] == (float)(39 - I));
}

/* Vectors at a buffer's ends must not touch the pages beside it. */
static void nothingOutsideABufferIsTouched(tensorc_session *S) {
  enum { Page = 4096 };
  char *Pages = mmap(NULL, (size_t)5 * Page, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  float *In = (float *)(Pages + Page);
  float *Out = (float *)(Pages + ((size_t)3 * Page));
  const int64_t End = Page / sizeof(float);
  CHECK(mprotect(In, Page, PROT_READ) == 0 &&
        mprotect(Out, Page, PROT_WRITE | PROT_READ) == 0);
  for (int64_t Width = 1; Width < 40; ++Width)
    CHECK(cache_run(S, 2, Width, 1, In + End - (2 * Width), In,
                    Out + End - (3 * Width)) == TENSORC_OK);
}

int main(void) {
  tensorc_session *Dense = NULL;
  tensorc_session *Cache = NULL;
  CHECK(dense_create(NULL, &Dense) == TENSORC_OK &&
        cache_create(NULL, &Cache) == TENSORC_OK);
  elementAlignmentIsEnough(Dense);
  anOutputMayBeAnInputsBuffer(Dense);
  outputsMayNotOverlap(Dense);
  stateMayGrowInPlace(Cache);
  nothingOutsideABufferIsTouched(Cache);
  dense_destroy(Dense);
  cache_destroy(Cache);
  return 0;
}
