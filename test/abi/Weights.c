/* Weights in a separate file, and sessions that share them. */
#include "Check.h"
#include "parted.h"

#include <stdio.h>

static void failsWith(tensorc_options Options, int Status, const char *Why) {
  tensorc_session *S = NULL;
  CHECK(parted_create(&Options, &S) == Status);
  CHECK_TEXT(parted_error(S), Why);
  parted_destroy(S);
}

/* The second session outlives the one that it shares with. */
static void worksAndCanBeShared(tensorc_options Options) {
  tensorc_options Sharing = {0};
  tensorc_session *Second = NULL;
  CHECK(parted_create(&Options, &Sharing.share) == TENSORC_OK);
  CHECK(runsCorrectly(parted_run, Sharing.share));
  CHECK(parted_create(&Sharing, &Second) == TENSORC_OK);
  parted_destroy(Sharing.share);
  CHECK(runsCorrectly(parted_run, Second));
  parted_destroy(Second);
}

static void fromAFile(void) {
  tensorc_options Options = {0};
  failsWith(Options, TENSORC_BAD_WEIGHTS, "separate file");
  Options.weights_path = "parted.weights";
  worksAndCanBeShared(Options);
  Options.weights_path = "other.weights";
  failsWith(Options, TENSORC_BAD_WEIGHTS,
            "other.weights holds the weights of another build");
  Options.weights_path = "parted.h";
  failsWith(Options, TENSORC_BAD_WEIGHTS, "not a tensorc weights file");
  Options.weights_path = "missing";
  failsWith(Options, TENSORC_BAD_WEIGHTS, "cannot open missing");
}

static void fromMemory(void) {
  static int64_t Contents[DenseSize];
  tensorc_options Options = {0};
  FILE *File = fopen("parted.weights", "rb");
  CHECK(File);
  Options.weights_data = Contents;
  Options.weights_size = fread(Contents, 1, sizeof Contents, File);
  fclose(File);
  worksAndCanBeShared(Options);

  tensorc_extension Verify = {TENSORC_EXTENSION_VERIFY_WEIGHTS, NULL};
  Options.next = &Verify;
  worksAndCanBeShared(Options);
  ((char *)Contents)[Options.weights_size - 1] ^= 1;
  failsWith(Options, TENSORC_BAD_WEIGHTS, "weights_data is damaged");
  --Options.weights_size;
  failsWith(Options, TENSORC_BAD_WEIGHTS, "but should have");
}

static void embeddedWeightsNeedNothing(void) {
  tensorc_options Options = {0};
  tensorc_session *S = NULL;
  CHECK(dense_create(NULL, &Options.share) == TENSORC_OK);
  CHECK(dense_create(&Options, &S) == TENSORC_OK &&
        runsCorrectly(dense_run, S));
  dense_destroy(S);
  failsWith(Options, TENSORC_INVALID_ARGUMENT, "the same model");
  Options.weights_path = "parted.weights";
  CHECK(dense_create(&Options, &S) == TENSORC_BAD_WEIGHTS);
  dense_destroy(S);
  dense_destroy(Options.share);
}

int main(void) {
  fromAFile();
  fromMemory();
  embeddedWeightsNeedNothing();
  return 0;
}
