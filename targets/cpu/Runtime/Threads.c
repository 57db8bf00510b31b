// A session's thread pool.
//
// A parallel loop's iterations are dealt out in equal ranges, so that from
// kernel to kernel a thread tends to keep the same data. A thread that finishes
// steals from the far end of another's range. The loop is over when its
// iterations are, not when every thread has reported, so one that is asleep,
// descheduled or lost to a fork holds nothing up.
//
// A pool may have no threads of its own. It then deals out the ranges as usual,
// and has a lender's threads take the parts of its workers.
#include "Runtime/Session.h"

#include <stdatomic.h>

enum {
  MostThreads = 1024,
  SpinsBetweenYields = 128,
  /// How long a worker waits for the next loop, within a call and after it.
  BusySpinNanoseconds = 2000000,
  IdleSpinNanoseconds = 100000,
};

struct Worker {
  /// The unclaimed units: the first in the low half, the end in the high.
  _Alignas(128) _Atomic uint64_t Range;
  struct ThreadPool *Pool;
  uintptr_t Thread;
};

struct ThreadPool {
  // These describe the current loop. They are only read by a thread that holds
  // some of the loop's units.
  Task *Body;
  const void *Closure;
  int64_t Iterations;
  int64_t UnitSize; ///< In iterations. It keeps a unit's number to 32 bits.

  /// Whether the threads are busy with bands, so that the loops inside those
  /// run where they are reached.
  bool IsInBands;
  /// PrivateBytes for each worker but the first, from an aligned address on.
  char *Private;
  size_t PrivateBytes;

  _Atomic int32_t Count;
  void *Allocation;
  int Process;
  bool FlushesSubnormals;
  struct Monitor Wakeup;
  tensorc_thread_pool Lender;  ///< Zeros if the threads are its own.
  tensorc_shared_pool *Shared; ///< Null unless that is the lender.

  /// Counts the loops, so that a worker can tell that a new one has begun.
  _Alignas(128) _Atomic uint32_t Generation;
  _Atomic int32_t Sleepers;
  _Atomic bool Busy;
  _Atomic bool Stopping;
  _Atomic bool IsTaken; ///< Whether a shared pool is in a borrower's loop.
  _Alignas(128) _Atomic int64_t Unfinished;
  struct Worker Workers[]; ///< The first stands for the calling thread.
};

static void spinOnce(unsigned Spins) {
  if (Spins % SpinsBetweenYields == 0)
    yieldThread();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__) || defined(__arm__)
  __builtin_arm_yield();
#endif
}

/// Runs the units of \p Victim's range, a part at a time. Returns how many.
static int64_t drain(struct ThreadPool *Pool, struct Worker *Victim,
                     int32_t Self) {
  bool IsOwn = Victim == &Pool->Workers[Self];
  int64_t Done = 0;
  uint64_t Range = atomic_load_explicit(&Victim->Range, memory_order_relaxed);
  for (;;) {
    uint64_t First = (uint32_t)Range;
    uint64_t End = Range >> 32;
    if (First >= End)
      return Done;
    uint64_t Part = (End - First + 3) / 4;
    uint64_t Rest = IsOwn ? Range + Part : Range - (Part << 32);
    if (!atomic_compare_exchange_weak(&Victim->Range, &Range, Rest))
      continue;
    int64_t Begin = (int64_t)(IsOwn ? First : End - Part) * Pool->UnitSize;
    int64_t Limit = Begin + ((int64_t)Part * Pool->UnitSize);
    char *Private = Pool->IsInBands && Self != 0
                        ? alignPointer(Pool->Private) +
                              ((size_t)(Self - 1) * Pool->PrivateBytes)
                        : NULL;
    Pool->Body(Pool->Closure, Begin,
               Limit < Pool->Iterations ? Limit : Pool->Iterations, Private);
    Done += (int64_t)Part;
    Range = Rest;
  }
}

/// Runs the range of worker \p Self, and then steals from each of the others.
static void drainAll(struct ThreadPool *Pool, int32_t Self) {
  int32_t Count = Pool->Count;
  for (int32_t Step = 0; Step < Count; ++Step) {
    int64_t Done = drain(Pool, &Pool->Workers[(Self + Step) % Count], Self);
    if (Done != 0)
      Pool->Unfinished -= Done;
  }
}

static void awaitGeneration(struct ThreadPool *Pool, uint32_t Seen) {
  uint64_t Start = 0;
  for (unsigned Spins = 1; Pool->Generation == Seen; ++Spins) {
    spinOnce(Spins);
    if (Spins % SpinsBetweenYields != 0)
      continue;
    uint64_t Now = nowInNanoseconds();
    Start = Start != 0 ? Start : Now;
    if (Now - Start < (Pool->Busy ? BusySpinNanoseconds : IdleSpinNanoseconds))
      continue;
    lockMonitor(&Pool->Wakeup);
    ++Pool->Sleepers;
    while (Pool->Generation == Seen)
      waitInMonitor(&Pool->Wakeup);
    --Pool->Sleepers;
    unlockMonitor(&Pool->Wakeup);
  }
}

static void *runWorker(void *Argument) {
  struct Worker *Self = Argument;
  struct ThreadPool *Pool = Self->Pool;
  resetFloatEnvironment(Pool->FlushesSubnormals);
  for (;;) {
    uint32_t Seen = Pool->Generation;
    if (Pool->Stopping)
      return NULL;
    drainAll(Pool, (int32_t)(Self - Pool->Workers));
    awaitGeneration(Pool, Seen);
  }
}

/// The child of a fork has no workers, and may have copied the mutex locked.
static bool isForkedChild(const struct ThreadPool *Pool) {
  return processId() != Pool->Process;
}

static void wakeWorkers(struct ThreadPool *Pool) {
  ++Pool->Generation;
  if (Pool->Sleepers == 0 || isForkedChild(Pool))
    return;
  lockMonitor(&Pool->Wakeup);
  wakeAllInMonitor(&Pool->Wakeup);
  unlockMonitor(&Pool->Wakeup);
}

/// The lender's thread may have any floating-point environment.
static void workForBorrower(void *Job, int32_t Self) {
  struct ThreadPool *Pool = Job;
  SCOPED_FLOAT_ENVIRONMENT(Pool->FlushesSubnormals);
  drainAll(Pool, Self);
}

static void runOnAll(struct ThreadPool *Pool, Task *Body, const void *Closure,
                     int64_t Iterations) {
  Pool->Body = Body;
  Pool->Closure = Closure;
  Pool->Iterations = Iterations;
  Pool->UnitSize = (Iterations >> 31) + 1;
  uint64_t Units =
      (uint64_t)((Iterations + Pool->UnitSize - 1) / Pool->UnitSize);
  uint64_t Count = (uint64_t)Pool->Count;
  Pool->Unfinished = (int64_t)Units;
  for (uint64_t I = 0; I < Count; ++I)
    atomic_store_explicit(&Pool->Workers[I].Range,
                          (Units * I / Count) | (Units * (I + 1) / Count) << 32,
                          memory_order_release);
  if (Pool->Lender.parallel_for) {
    Pool->Lender.parallel_for(Pool->Lender.context, workForBorrower, Pool,
                              (int32_t)Count);
    return;
  }
  wakeWorkers(Pool);
  drainAll(Pool, 0);
  for (unsigned Spins = 1; Pool->Unfinished != 0; ++Spins)
    spinOnce(Spins);
}

void programParallel(tensorc_session *S, Task *Body, const void *Closure,
                     int64_t Iterations) {
  if (!S->Threads || S->Threads->IsInBands || Iterations <= 1)
    Body(Closure, 0, Iterations, NULL);
  else
    runOnAll(S->Threads, Body, Closure, Iterations);
}

bool reservePrivateMemory(struct ThreadPool *Pool, int64_t Bytes) {
  if (!Pool || Pool->Count == 1 || Bytes > LargestBlock / Pool->Count)
    return false;
  if (Pool->Private && (size_t)Bytes <= Pool->PrivateBytes)
    return true;
  if (Pool->Private)
    systemFree(Pool->Private);
  Pool->PrivateBytes = alignUp((size_t)Bytes);
  size_t All =
      ((size_t)(Pool->Count - 1) * Pool->PrivateBytes) + MemoryAlignment;
  Pool->Private = systemAllocate(All);
  if (Pool->Private)
    adviseHugePages(Pool->Private, All);
  return Pool->Private != NULL;
}

/// Whether \p Threads finish sooner with whole iterations each, or by sharing
/// each of an iteration's \p Steps, after all of which they must meet.
static bool suitsWholeIterations(int64_t Threads, int64_t Iterations,
                                 int64_t Flops, int64_t Steps) {
  const int64_t FlopsInMeeting = 200000;
  const int64_t Enormous = (int64_t)1 << 40;
  if (Iterations >= 8 * Threads)
    return true;
  Flops = Flops >= 0 && Flops < Enormous ? Flops : Enormous;
  // Threads that share a step lose an eighth to moving data between them.
  int64_t Shared = ((Flops + (Flops / 8)) / Threads) + (Steps * FlopsInMeeting);
  return (Iterations + Threads - 1) / Threads * Flops <= Iterations * Shared;
}

/// Runs a parallel loop of the host program. One iteration has \p Flops in
/// \p Steps, and needs \p PrivateBytes.
void programBands(tensorc_session *S, Task *Body, const void *Closure,
                  int64_t Iterations, int64_t PrivateBytes, int64_t Flops,
                  int64_t Steps) {
  struct ThreadPool *Pool = S->Threads;
  // A session with an arena allocates nothing in a call.
  if (!Pool || Pool->IsInBands || Iterations <= 1 ||
      !suitsWholeIterations(Pool->Count, Iterations, Flops, Steps) ||
      (S->Arena.Begin &&
       (!Pool->Private || PrivateBytes > (int64_t)Pool->PrivateBytes)) ||
      !reservePrivateMemory(Pool, PrivateBytes)) {
    Body(Closure, 0, Iterations, NULL);
    return;
  }
  Pool->IsInBands = true;
  runOnAll(Pool, Body, Closure, Iterations);
  Pool->IsInBands = false;
}

void keepWorkersAwake(struct ThreadPool *Pool, bool Expected) {
  if (Pool && Pool->Shared)
    Pool->Shared->keep_awake(Pool->Lender.context, Expected);
  else if (Pool)
    atomic_store_explicit(&Pool->Busy, Expected, memory_order_relaxed);
}

static int32_t defaultCount(void) {
  int32_t Count = 0;
  const char *Digit = environmentVariable("TENSORC_NUM_THREADS");
  for (; Digit && *Digit >= '0' && *Digit <= '9' && Count < MostThreads;
       ++Digit)
    Count = (Count * 10) + (*Digit - '0');
  return Count != 0 ? Count : countCpus();
}

/// Null for one thread, or if there is no memory.
static struct ThreadPool *allocatePool(int32_t Count, bool FlushSubnormals) {
  Count = Count < MostThreads ? Count : MostThreads;
  if (Count <= 1)
    return NULL;
  size_t Bytes =
      sizeof(struct ThreadPool) + ((size_t)Count * sizeof(struct Worker));
  const size_t Alignment = _Alignof(struct ThreadPool);
  char *Memory = systemAllocate(Bytes + Alignment);
  if (!Memory)
    return NULL;
  struct ThreadPool *Pool =
      __builtin_memset(Memory + (-(uintptr_t)Memory % Alignment), 0, Bytes);
  Pool->Allocation = Memory;
  Pool->FlushesSubnormals = FlushSubnormals;
  Pool->Count = Count;
  return Pool;
}

// If the system refuses memory or threads, the session makes do with fewer.
struct ThreadPool *startThreads(int32_t Count, bool FlushSubnormals) {
  struct ThreadPool *Pool =
      allocatePool(Count != 0 ? Count : defaultCount(), FlushSubnormals);
  if (!Pool)
    return NULL;
  initializeMonitor(&Pool->Wakeup);
  Pool->Process = processId();
  Count = Pool->Count;
  for (Pool->Count = 1; Pool->Count < Count; ++Pool->Count) {
    struct Worker *New = &Pool->Workers[Pool->Count];
    New->Pool = Pool;
    if (!startThread(&New->Thread, runWorker, New))
      break;
    placeThread(New->Thread, Pool->Count);
  }
  return Pool;
}

struct ThreadPool *borrowThreads(const tensorc_thread_pool *Lender,
                                 bool FlushSubnormals) {
  struct ThreadPool *Pool = allocatePool(Lender->threads, FlushSubnormals);
  if (Pool)
    Pool->Lender = *Lender;
  return Pool;
}

struct BorrowedWork {
  tensorc_work *Work;
  void *Job;
};

static void runBorrowedWork(const void *Closure, int64_t Begin, int64_t End,
                            char *Private) {
  const struct BorrowedWork *Given = Closure;
  for (int64_t Index = Begin; Index < End; ++Index)
    Given->Work(Given->Job, (int32_t)Index);
}

/// While the threads are in one session's loop, another's runs on its caller.
static void lendThreads(void *Context, tensorc_work *Work, void *Job,
                        int32_t Count) {
  struct ThreadPool *Pool = Context;
  struct BorrowedWork Given = {Work, Job};
  if (atomic_exchange(&Pool->IsTaken, true)) {
    runBorrowedWork(&Given, 0, Count, NULL);
    return;
  }
  runOnAll(Pool, runBorrowedWork, &Given, Count);
  Pool->IsTaken = false;
}

static void keepLentThreadsAwake(void *Context, int IsBusy) {
  keepWorkersAwake(Context, IsBusy != 0);
}

static void stopLentThreads(void *Context) { stopThreads(Context); }

/// Sessions of a shared pool may be created and destroyed on several threads at
/// once. The lock is a plain int, since any artifact's code may take it.
static void lockShared(tensorc_shared_pool *Shared) {
  while (__atomic_exchange_n(&Shared->is_locked, 1, __ATOMIC_ACQUIRE))
    yieldThread();
}

/// Stops the threads if no session is left to use them. Another artifact may
/// have started them, and only it can stop them.
static void unlockShared(tensorc_shared_pool *Shared) {
  if (Shared->users == 0 && Shared->pool.context) {
    Shared->stop(Shared->pool.context);
    Shared->pool = (tensorc_thread_pool){0};
  }
  __atomic_store_n(&Shared->is_locked, 0, __ATOMIC_RELEASE);
}

struct ThreadPool *shareThreads(tensorc_shared_pool *Shared, int32_t Count,
                                bool FlushSubnormals) {
  lockShared(Shared);
  struct ThreadPool *Lent =
      Shared->users == 0 ? startThreads(Count, FlushSubnormals) : NULL;
  if (Lent) {
    Shared->pool = (tensorc_thread_pool){
        .threads = Lent->Count, .parallel_for = lendThreads, .context = Lent};
    Shared->keep_awake = keepLentThreadsAwake;
    Shared->stop = stopLentThreads;
  }
  struct ThreadPool *Pool = borrowThreads(&Shared->pool, FlushSubnormals);
  if (Pool) {
    Pool->Shared = Shared;
    ++Shared->users;
  }
  unlockShared(Shared);
  return Pool;
}

int32_t countThreads(const struct ThreadPool *Pool) {
  return Pool ? Pool->Count : 1;
}

void stopThreads(struct ThreadPool *Pool) {
  if (!Pool)
    return;
  if (Pool->Shared) {
    lockShared(Pool->Shared);
    --Pool->Shared->users;
    unlockShared(Pool->Shared);
  } else if (!Pool->Lender.parallel_for) {
    Pool->Stopping = true;
    wakeWorkers(Pool);
    for (int32_t I = 1; I < Pool->Count && !isForkedChild(Pool); ++I)
      joinThread(Pool->Workers[I].Thread);
  }
  if (Pool->Private)
    systemFree(Pool->Private);
  systemFree(Pool->Allocation);
}
