#include "Check.h"

#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* The threads of this process but the first, and how many of them are running.
 */
static int countOthers(int *Running) {
  DIR *Tasks = opendir("/proc/self/task");
  int Count = 0;
  *Running = 0;
  for (struct dirent *Task; (Task = readdir(Tasks));) {
    char Text[512] = "";
    long Id = strtol(Task->d_name, NULL, 10);
    snprintf(Text, sizeof Text, "/proc/self/task/%ld/stat", Id);
    FILE *Stat = Id == getpid() ? NULL : fopen(Text, "r");
    if (!Stat)
      continue;
    ++Count;
    *Running += fgets(Text, sizeof Text, Stat) && !strstr(Text, ") S ");
    fclose(Stat);
  }
  closedir(Tasks);
  return Count;
}

/* Waits until that many other threads exist, all asleep. */
static int settlesAt(int Wanted) {
  int Running = 0;
  for (int Try = 0; Try < 3000; ++Try, usleep(10000))
    if (countOthers(&Running) == Wanted && Running == 0)
      return 1;
  return 0;
}

static void startsWorkers(int32_t Threads, int Workers) {
  tensorc_options Options = withThreads(Threads);
  tensorc_session *S = NULL;
  CHECK(dense_create(&Options, &S) == TENSORC_OK);
  /* An idle pool sleeps, and wakes again. */
  for (int Call = 0; Call < 2; ++Call)
    CHECK(runsCorrectly(dense_run, S) && settlesAt(Workers));
  dense_destroy(S);
  CHECK(settlesAt(0));
}

static void theDefaultIsTheEnvironmentsOrTheCpus(void) {
  cpu_set_t All;
  cpu_set_t One;
  setenv("TENSORC_NUM_THREADS", "5", 1);
  startsWorkers(0, 4);
  startsWorkers(2, 1);
  unsetenv("TENSORC_NUM_THREADS");
  CHECK(sched_getaffinity(0, sizeof All, &All) == 0);
  startsWorkers(0, CPU_COUNT(&All) - 1);
  CPU_ZERO(&One);
  CPU_SET(sched_getcpu(), &One);
  CHECK(sched_setaffinity(0, sizeof One, &One) == 0);
  startsWorkers(0, 0);
  CHECK(sched_setaffinity(0, sizeof All, &All) == 0);
}

static void *serve(void *Session) {
  for (int Call = 0; Call < 50; ++Call)
    CHECK(runsCorrectly(dense_run, Session));
  return NULL;
}

/* Each session is made on one thread and then used on two others. */
static void manySessionsRunAtOnce(void) {
  enum { Count = 4 };
  tensorc_session *Sessions[Count];
  pthread_t Callers[Count];
  for (int I = 0; I < Count; ++I) {
    tensorc_options Options = withThreads(I + 1);
    CHECK(dense_create(&Options, &Sessions[I]) == TENSORC_OK);
  }
  CHECK(settlesAt(0 + 1 + 2 + 3));
  for (int Round = 0; Round < 2; ++Round) {
    for (int I = 0; I < Count; ++I)
      CHECK(pthread_create(&Callers[I], NULL, serve, Sessions[I]) == 0);
    for (int I = 0; I < Count; ++I)
      pthread_join(Callers[I], NULL);
  }
  for (int I = 0; I < Count; ++I)
    dense_destroy(Sessions[I]);
}

static void aSessionSurvivesAFork(void) {
  tensorc_options Options = withThreads(3);
  tensorc_session *S = NULL;
  int Status = -1;
  CHECK(dense_create(&Options, &S) == TENSORC_OK &&
        runsCorrectly(dense_run, S));
  if (fork() == 0) {
    CHECK(runsCorrectly(dense_run, S));
    dense_destroy(S);
    _exit(0);
  }
  CHECK(wait(&Status) > 0 && Status == 0 && runsCorrectly(dense_run, S));
  dense_destroy(S);
}

int main(void) {
  startsWorkers(1, 0);
  startsWorkers(7, 6);
  theDefaultIsTheEnvironmentsOrTheCpus();
  manySessionsRunAtOnce();
  aSessionSurvivesAFork();
  return 0;
}
