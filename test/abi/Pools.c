/* The application's own threads, and one pool for several models. */
#include "Check.h"
#include "parted.h"

#include <dirent.h>
#include <fenv.h>
#include <pthread.h>
#include <unistd.h>

enum { Lanes = 3 };

struct Share {
  tensorc_work *Work;
  void *Job;
  int32_t Index;
};

/* The model must neither use this thread's rounding mode nor change it. */
static void *runShare(void *Argument) {
  const struct Share *Own = Argument;
  fesetround(FE_UPWARD);
  Own->Work(Own->Job, Own->Index);
  CHECK(fegetround() == FE_UPWARD);
  return NULL;
}

static void onNewThreads(void *Loops, tensorc_work *Work, void *Job,
                         int32_t Count) {
  pthread_t Threads[Lanes];
  struct Share Shares[Lanes];
  CHECK(Count == Lanes);
  ++*(int *)Loops;
  for (int32_t I = 0; I < Lanes; ++I) {
    Shares[I] = (struct Share){Work, Job, I};
    CHECK(pthread_create(&Threads[I], NULL, runShare, &Shares[I]) == 0);
  }
  for (int32_t I = 0; I < Lanes; ++I)
    pthread_join(Threads[I], NULL);
}

static void backwards(void *Loops, tensorc_work *Work, void *Job,
                      int32_t Count) {
  ++*(int *)Loops;
  while (Count-- > 0)
    Work(Job, Count);
}

/* A thread that has been joined may still be listed for a moment. */
static int hasThreads(int Wanted) {
  for (int Try = 0; Try < 3000; ++Try, usleep(10000)) {
    DIR *Tasks = opendir("/proc/self/task");
    int Count = 0;
    for (const struct dirent *Task; (Task = readdir(Tasks));)
      Count += Task->d_name[0] != '.';
    closedir(Tasks);
    if (Count == Wanted)
      return 1;
  }
  return 0;
}

static void theApplicationLendsItsThreads(void) {
  for (int Serial = 0; Serial < 2; ++Serial) {
    int Loops = 0;
    tensorc_thread_pool Pool = {{TENSORC_EXTENSION_THREAD_POOL, NULL},
                                Lanes,
                                Serial ? backwards : onNewThreads,
                                &Loops};
    tensorc_options Options = withThreads(8);
    tensorc_session *S = NULL;
    Options.next = &Pool;
    CHECK(dense_create(&Options, &S) == TENSORC_OK && hasThreads(1));
    CHECK(runsCorrectly(dense_run, S) && Loops > 0);
    dense_destroy(S);
    Pool.parallel_for = NULL;
    CHECK(dense_create(&Options, &S) == TENSORC_INVALID_ARGUMENT);
    CHECK_TEXT(dense_error(S), "parallel_for");
    dense_destroy(S);
  }
}

static void *serveParted(void *Session) {
  for (int Call = 0; Call < 200; ++Call)
    CHECK(runsCorrectly(parted_run, Session));
  return NULL;
}

static void modelsShareOnePool(void) {
  static tensorc_shared_pool Shared;
  Shared.header.tag = TENSORC_EXTENSION_SHARED_POOL;
  /* The struct can be used again once its sessions are gone. */
  for (int Round = 0; Round < 2; ++Round) {
    tensorc_options Options = withThreads(Lanes);
    tensorc_session *First = NULL;
    tensorc_session *Second = NULL;
    pthread_t Other;
    Options.next = &Shared;
    CHECK(dense_create(&Options, &First) == TENSORC_OK);
    Options.weights_path = "parted.weights";
    CHECK(parted_create(&Options, &Second) == TENSORC_OK && hasThreads(Lanes));
    CHECK(pthread_create(&Other, NULL, serveParted, Second) == 0);
    for (int Call = 0; Call < 200; ++Call)
      CHECK(runsCorrectly(dense_run, First));
    pthread_join(Other, NULL);
    dense_destroy(First);
    CHECK(runsCorrectly(parted_run, Second) && hasThreads(Lanes));
    parted_destroy(Second);
    CHECK(hasThreads(1));
  }
}

static void *comeAndGo(void *Options) {
  for (int Round = 0; Round < 100; ++Round) {
    tensorc_session *S = NULL;
    CHECK(dense_create(Options, &S) == TENSORC_OK);
    CHECK(Round % 10 != 0 || runsCorrectly(dense_run, S));
    dense_destroy(S);
  }
  return NULL;
}

static void sessionsJoinAPoolFromManyThreads(void) {
  static tensorc_shared_pool Shared;
  tensorc_options Options = withThreads(Lanes);
  pthread_t Threads[Lanes];
  Shared.header.tag = TENSORC_EXTENSION_SHARED_POOL;
  Options.next = &Shared;
  for (int I = 0; I < Lanes; ++I)
    CHECK(pthread_create(&Threads[I], NULL, comeAndGo, &Options) == 0);
  for (int I = 0; I < Lanes; ++I)
    pthread_join(Threads[I], NULL);
  CHECK(Shared.users == 0 && hasThreads(1));
}

int main(void) {
  theApplicationLendsItsThreads();
  modelsShareOnePool();
  sessionsJoinAPoolFromManyThreads();
  return 0;
}
