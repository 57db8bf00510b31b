/* The default number of threads, on a mock of a machine with 64 CPUs in control
 * groups. */
#include "Check.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Paths and contents in turn, up to a null. */
static const char *const *Files;
static int Workers;

int open(const char *Path, int Flags, ...) {
  int Ends[2];
  (void)Flags;
  for (const char *const *File = Files; *File; File += 2) {
    if (strcmp(Path, File[0]) != 0)
      continue;
    CHECK(pipe(Ends) == 0 && write(Ends[1], File[1], strlen(File[1])) >= 0);
    close(Ends[1]);
    return Ends[0];
  }
  return -1;
}

int sched_getaffinity(pid_t Process, size_t Size, cpu_set_t *Set) {
  (void)Process;
  for (int Cpu = 0; Cpu < 64; ++Cpu)
    CPU_SET_S(Cpu, Size, Set);
  return 0;
}

int pthread_create(pthread_t *Thread, const pthread_attr_t *Attributes,
                   void *(*Body)(void *), void *Argument) {
  int (*Real)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
  *(void **)&Real = dlsym(RTLD_NEXT, "pthread_create");
  ++Workers;
  return Real(Thread, Attributes, Body, Argument);
}

static int threadsWith(const char *const *Given) {
  tensorc_session *S = NULL;
  Files = Given;
  Workers = 0;
  CHECK(dense_create(NULL, &S) == TENSORC_OK && runsCorrectly(dense_run, S));
  dense_destroy(S);
  return Workers + 1;
}

#define THREADS(...)                                                           \
  threadsWith((const char *[]){"/proc/self/cgroup", __VA_ARGS__, NULL})

/* Kubernetes names a group at length, on a line for each controller. */
static void readsLongFiles(void) {
  static char Group[2000];
  static char Lines[8000];
  static char Limit[2100];
  memset(Group, 'g', sizeof Group - 1);
  sprintf(Lines, "9:memory:/%s\n8:pids:/%s\n0::/%s\n", Group, Group, Group);
  sprintf(Limit, "/sys/fs/cgroup/%s/cpu.max", Group);
  CHECK(THREADS(Lines, Limit, "500000 100000\n") == 5);
}

int main(void) {
  static char Long[9000];
  unsetenv("TENSORC_NUM_THREADS");
  CHECK(THREADS("") == 64);
  CHECK(THREADS("0::/\n", "/sys/fs/cgroup/cpu.max", "max 100000\n") == 64);
  CHECK(THREADS("0::/\n", "/sys/fs/cgroup/cpu.max", "250000 100000\n") == 3);
  CHECK(THREADS("0::/\n", "/sys/fs/cgroup/cpu.max", "10000 100000\n") == 1);
  CHECK(THREADS("0::/pod/app\n", "/sys/fs/cgroup/pod/app/cpu.max",
                "800000 100000\n", "/sys/fs/cgroup/pod/cpu.max",
                "200000 50000\n") == 4);
  CHECK(THREADS("5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n0::/\n",
                "/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n",
                "/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n") == 2);
  CHECK(THREADS("4:cpuacct,cpu:/\n", "/sys/fs/cgroup/cpu/cpu.cfs_quota_us",
                "-1\n", "/sys/fs/cgroup/cpu/cpu.cfs_period_us",
                "100000\n") == 64);
  CHECK(THREADS("4:cpuset,cpu,io:/\n", "/sys/fs/cgroup/cpu/cpu.cfs_quota_us",
                "300000\n", "/sys/fs/cgroup/cpu/cpu.cfs_period_us",
                "100000\n") == 3);
  readsLongFiles();
  memset(Long, ':', sizeof Long - 1);
  CHECK(THREADS(Long, "/sys/fs/cgroup/cpu.max", "99999999999999999999 0") ==
        64);
  return 0;
}
