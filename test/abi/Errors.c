#include "Check.h"
#include "alien.h"
#include "lookup.h"

static void failedCreateStillGivesASession(void) {
  tensorc_options Options = withThreads(-1);
  tensorc_session *S = NULL;
  CHECK(dense_create(&Options, &S) == TENSORC_INVALID_ARGUMENT && S);
  CHECK(!runsCorrectly(dense_run, S));
  CHECK_TEXT(dense_error(S), "threads");
  dense_destroy(S);
}

static void createNamesMissingCpuFeatures(void) {
  tensorc_session *S = NULL;
  float Unused = 0;
  CHECK(alien_create(NULL, &S) == TENSORC_UNSUPPORTED_CPU);
  CHECK(alien_run(S, &Unused, &Unused, &Unused) == TENSORC_UNSUPPORTED_CPU);
  CHECK_TEXT(alien_error(S), "xop");
  CHECK_TEXT(alien_error(S), "tbm");
  CHECK(!strstr(alien_error(S), "sse3"));
  alien_destroy(S);
}

static void runningOutOfMemory(void) {
  tensorc_session *S = NULL;
  LargestAllowed = 4096;
  CHECK(dense_create(NULL, &S) == TENSORC_OUT_OF_MEMORY && S);
  CHECK_TEXT(dense_error(S), "cannot allocate");
  dense_destroy(S);
  LargestAllowed = 0;
  CHECK(dense_create(NULL, &S) == TENSORC_OUT_OF_MEMORY && !S);
  LargestAllowed = SIZE_MAX;
}

static void nullIsAccepted(void) {
  int64_t Shape[2];
  CHECK_TEXT(dense_error(NULL), "no session");
  dense_destroy(NULL);
  CHECK(dense_create(NULL, NULL) == TENSORC_INVALID_ARGUMENT);
  CHECK(dense_run(NULL, NULL, NULL, NULL) == TENSORC_INVALID_ARGUMENT);
  CHECK(dense_invoke(NULL, NULL, 0, NULL, 0) == TENSORC_INVALID_ARGUMENT);
  CHECK(dense_output_shape(NULL, NULL, 0, Shape) == TENSORC_INVALID_ARGUMENT);
}

static void failedCallLeavesTheSessionUsable(void) {
  tensorc_session *S = NULL;
  const int32_t Bad[] = {0, 40};
  const int32_t Good[] = {-40, 39};
  float Found[2];
  CHECK(lookup_create(NULL, &S) == TENSORC_OK);
  CHECK(lookup_run(S, Bad, Found) == TENSORC_INVALID_ARGUMENT);
  CHECK_TEXT(lookup_error(S),
             "node 'found' (Gather): an index is out of range");
  CHECK(lookup_run(S, NULL, Found) == TENSORC_INVALID_ARGUMENT);
  CHECK_TEXT(lookup_error(S), "input 'at' is a null pointer");
  CHECK(lookup_run(S, Good, Found) == TENSORC_OK);
  CHECK(Found[0] == 2.5F && Found[1] == 2.5F && lookup_error(S)[0] == 0);
  lookup_destroy(S);
}

static void anotherModelsSessionIsRefused(void) {
  tensorc_session *S = NULL;
  const int32_t At[] = {0, 0};
  float Found[2];
  CHECK(dense_create(NULL, &S) == TENSORC_OK);
  CHECK(lookup_run(S, At, Found) == TENSORC_INVALID_ARGUMENT);
  CHECK(lookup_invoke(S, NULL, 1, NULL, 1) == TENSORC_INVALID_ARGUMENT);
  CHECK_TEXT(lookup_error(S), "another model");
  lookup_destroy(S);
  CHECK(runsCorrectly(dense_run, S));
  dense_destroy(S);
}

static void optionsCanBeChained(void) {
  uint64_t Nanoseconds[3] = {0};
  tensorc_profile Profile = {{TENSORC_EXTENSION_PROFILE, NULL}, Nanoseconds, 3};
  tensorc_extension Unknown = {77, NULL};
  tensorc_options Options = {0};
  tensorc_session *S = NULL;
  Options.next = &Profile;
  CHECK(dense_create(&Options, &S) == TENSORC_OK &&
        runsCorrectly(dense_run, S));
  CHECK(Nanoseconds[0] != 0 && Nanoseconds[1] != 0 && Nanoseconds[2] == 0);
  dense_destroy(S);
  Profile.header.next = &Unknown;
  CHECK(dense_create(&Options, &S) == TENSORC_INVALID_ARGUMENT);
  CHECK_TEXT(dense_error(S), "tag 77");
  dense_destroy(S);
}

int main(void) {
  failedCreateStillGivesASession();
  createNamesMissingCpuFeatures();
  runningOutOfMemory();
  nullIsAccepted();
  failedCallLeavesTheSessionUsable();
  anotherModelsSessionIsRefused();
  optionsCanBeChained();
  return 0;
}
