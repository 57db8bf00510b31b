// The C library functions that the runtime calls. It is compiled without any
// system's headers, and Link/Libc.cpp lists the same names with their versions.
#pragma once

#include <stddef.h>
#include <stdint.h>

// NOLINTBEGIN(readability-identifier-naming)
void *malloc(size_t);
void free(void *);
void *memcpy(void *, const void *, size_t);
void *memset(void *, int, size_t);
int memcmp(const void *, const void *, size_t);
char *getenv(const char *);

int open(const char *, int, ...);
int fcntl(int, int, ...);
int close(int);
long lseek(int, long, int);
long read(int, void *, size_t);
long write(int, const void *, size_t);
void *mmap(void *, size_t, int, int, int, long);
int munmap(void *, size_t);
int madvise(void *, size_t, int);

struct TimeSpec {
  long Seconds;
  long Nanoseconds;
};
int clock_gettime(int, struct TimeSpec *);

/// Large enough for a mutex, a condition variable or a signal set, each of
/// which starts out as zeros.
struct Opaque {
  uint64_t Words[16];
};
int getpid(void);
int sched_yield(void);
int sched_getaffinity(int, size_t, void *);
int sigfillset(struct Opaque *);
int pthread_sigmask(int, const struct Opaque *, struct Opaque *);
int pthread_create(uintptr_t *, const void *, void *(*)(void *), void *);
int pthread_join(uintptr_t, void **);
int pthread_mutex_lock(struct Opaque *);
int pthread_mutex_unlock(struct Opaque *);
int pthread_cond_wait(struct Opaque *, struct Opaque *);
int pthread_cond_broadcast(struct Opaque *);

void *dlopen(const char *, int);
void *dlsym(void *, const char *);
char *dlerror(void);
// NOLINTEND(readability-identifier-naming)

// Linux's values.
enum {
  OpenCloseOnExec = 02000000,
  DuplicateCloseOnExec = 1030,
  SeekEnd = 2,
  ProtectRead = 1,
  ProtectWrite = 2,
  MapPrivate = 2,
  MapAnonymous = 0x20,
  AdviseHugePages = 14,
  MonotonicClock = 1,
  SetSignalMask = 2,
  LoadNow = 2,
};

static inline uint64_t nowInNanoseconds(void) {
  struct TimeSpec Now;
  clock_gettime(MonotonicClock, &Now);
  return ((uint64_t)Now.Seconds * 1000000000U) + (uint64_t)Now.Nanoseconds;
}

static inline int isMapFailure(const void *Mapping) {
  return (uintptr_t)Mapping == UINTPTR_MAX;
}
