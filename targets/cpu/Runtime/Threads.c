// A session's thread pool.
//
// A parallel loop's iterations are dealt out in equal runs, so that from kernel
// to kernel a thread tends to keep the same data. A thread that finishes steals
// from the far end of another's run. The loop is over when its iterations are,
// not when every thread has reported, so one that is asleep, descheduled or
// lost to a fork holds nothing up.
#include "Runtime/Session.h"

#include <stdatomic.h>

enum {
  MostThreads = 1024,
  SpinsBetweenYields = 128,
  /// How long a worker waits for the next loop, within a call and after it.
  BusySpinNanoseconds = 2000000,
  IdleSpinNanoseconds = 100000,
};

typedef void Task(const void *Closure, int64_t Begin, int64_t End);

struct Worker {
  /// The unclaimed units: the first in the low half, the end in the high.
  _Alignas(128) _Atomic uint64_t Run;
  struct ThreadPool *Pool;
  uintptr_t Thread;
};

struct ThreadPool {
  // These are only read by a thread that holds some of the loop's units.
  Task *Body;
  const void *Closure;
  int64_t Iterations;
  int64_t UnitSize;

  _Atomic int32_t Count;
  size_t Bytes;
  int Process;
  struct Opaque Mutex;
  struct Opaque Wakeup;

  _Alignas(128) _Atomic uint32_t Generation;
  _Atomic int32_t Sleepers;
  _Atomic bool Busy;
  _Atomic bool Stopping;
  _Alignas(128) _Atomic int64_t Unfinished;
  struct Worker Workers[]; ///< The first stands for the calling thread.
};

static void relax(unsigned Spins) {
  if (Spins % SpinsBetweenYields == 0)
    sched_yield();
  else
    __builtin_ia32_pause();
}

/// Runs the units of \p Victim's run, a part at a time. Returns how many.
static int64_t drain(struct ThreadPool *Pool, struct Worker *Victim,
                     bool IsOwn) {
  int64_t Done = 0;
  uint64_t Run = atomic_load_explicit(&Victim->Run, memory_order_relaxed);
  for (;;) {
    uint64_t First = (uint32_t)Run;
    uint64_t End = Run >> 32;
    if (First >= End)
      return Done;
    uint64_t Part = (End - First + 3) / 4;
    uint64_t Rest = IsOwn ? Run + Part : Run - (Part << 32);
    if (!atomic_compare_exchange_weak(&Victim->Run, &Run, Rest))
      continue;
    int64_t Begin = (int64_t)(IsOwn ? First : End - Part) * Pool->UnitSize;
    int64_t Limit = Begin + ((int64_t)Part * Pool->UnitSize);
    Pool->Body(Pool->Closure, Begin,
               Limit < Pool->Iterations ? Limit : Pool->Iterations);
    Done += (int64_t)Part;
    Run = Rest;
  }
}

static void work(struct ThreadPool *Pool, int32_t Self) {
  int32_t Count = Pool->Count;
  for (int32_t Step = 0; Step < Count; ++Step) {
    int64_t Done =
        drain(Pool, &Pool->Workers[(Self + Step) % Count], Step == 0);
    if (Done != 0)
      Pool->Unfinished -= Done;
  }
}

static void awaitGeneration(struct ThreadPool *Pool, uint32_t Seen) {
  uint64_t Start = 0;
  for (unsigned Spins = 1; Pool->Generation == Seen; ++Spins) {
    relax(Spins);
    if (Spins % SpinsBetweenYields != 0)
      continue;
    uint64_t Now = nowInNanoseconds();
    Start = Start != 0 ? Start : Now;
    if (Now - Start < (Pool->Busy ? BusySpinNanoseconds : IdleSpinNanoseconds))
      continue;
    pthread_mutex_lock(&Pool->Mutex);
    ++Pool->Sleepers;
    while (Pool->Generation == Seen)
      pthread_cond_wait(&Pool->Wakeup, &Pool->Mutex);
    --Pool->Sleepers;
    pthread_mutex_unlock(&Pool->Mutex);
  }
}

static void *serve(void *Argument) {
  struct Worker *Self = Argument;
  struct ThreadPool *Pool = Self->Pool;
  for (;;) {
    uint32_t Seen = Pool->Generation;
    if (Pool->Stopping)
      return NULL;
    work(Pool, (int32_t)(Self - Pool->Workers));
    awaitGeneration(Pool, Seen);
  }
}

/// The child of a fork has no workers, and may have copied the mutex locked.
static bool isForkedChild(const struct ThreadPool *Pool) {
  return getpid() != Pool->Process;
}

static void announce(struct ThreadPool *Pool) {
  ++Pool->Generation;
  if (Pool->Sleepers == 0 || isForkedChild(Pool))
    return;
  pthread_mutex_lock(&Pool->Mutex);
  pthread_cond_broadcast(&Pool->Wakeup);
  pthread_mutex_unlock(&Pool->Mutex);
}

void programParallel(tensorc_session *S, Task *Body, const void *Closure,
                     int64_t Iterations) {
  struct ThreadPool *Pool = S->Threads;
  if (!Pool || Iterations <= 1) {
    Body(Closure, 0, Iterations);
    return;
  }
  Pool->Body = Body;
  Pool->Closure = Closure;
  Pool->Iterations = Iterations;
  Pool->UnitSize = (Iterations >> 31) + 1;
  uint64_t Units =
      (uint64_t)((Iterations + Pool->UnitSize - 1) / Pool->UnitSize);
  uint64_t Count = (uint64_t)Pool->Count;
  Pool->Unfinished = (int64_t)Units;
  for (uint64_t I = 0; I < Count; ++I)
    atomic_store_explicit(&Pool->Workers[I].Run,
                          (Units * I / Count) | (Units * (I + 1) / Count) << 32,
                          memory_order_release);
  announce(Pool);
  work(Pool, 0);
  for (unsigned Spins = 1; Pool->Unfinished != 0; ++Spins)
    relax(Spins);
}

void expectWork(struct ThreadPool *Pool, bool Expected) {
  if (Pool)
    atomic_store_explicit(&Pool->Busy, Expected, memory_order_relaxed);
}

static int32_t defaultCount(void) {
  int32_t Count = 0;
  const char *Digit = getenv("TENSORC_NUM_THREADS");
  for (; Digit && *Digit >= '0' && *Digit <= '9' && Count < MostThreads;
       ++Digit)
    Count = (Count * 10) + (*Digit - '0');
  if (Count != 0)
    return Count;
  uint64_t Allowed[MostThreads / 64] = {0};
  sched_getaffinity(0, sizeof Allowed, Allowed);
  for (int Cpu = 0; Cpu < MostThreads; ++Cpu)
    Count += (int32_t)(Allowed[Cpu / 64] >> (Cpu % 64) & 1U);
  return Count;
}

// If the system refuses memory or threads, the session makes do with fewer.
struct ThreadPool *startThreads(int32_t Count) {
  Count = Count != 0 ? Count : defaultCount();
  Count = Count < MostThreads ? Count : MostThreads;
  if (Count <= 1)
    return NULL;
  size_t Bytes =
      sizeof(struct ThreadPool) + ((size_t)Count * sizeof(struct Worker));
  struct ThreadPool *Pool = mmap(NULL, Bytes, ProtectRead | ProtectWrite,
                                 MapPrivate | MapAnonymous, -1, 0);
  if (isMapFailure(Pool))
    return NULL;
  Pool->Bytes = Bytes;
  Pool->Process = getpid();
  Pool->Count = 1;

  // The application's signals are not for these threads.
  struct Opaque All;
  struct Opaque Before;
  sigfillset(&All);
  pthread_sigmask(SetSignalMask, &All, &Before);
  for (; Pool->Count < Count; ++Pool->Count) {
    struct Worker *New = &Pool->Workers[Pool->Count];
    New->Pool = Pool;
    if (pthread_create(&New->Thread, NULL, serve, New) != 0)
      break;
  }
  pthread_sigmask(SetSignalMask, &Before, NULL);
  return Pool;
}

void stopThreads(struct ThreadPool *Pool) {
  if (!Pool)
    return;
  Pool->Stopping = true;
  announce(Pool);
  for (int32_t I = 1; I < Pool->Count && !isForkedChild(Pool); ++I)
    pthread_join(Pool->Workers[I].Thread, NULL);
  munmap(Pool, Pool->Bytes);
}
