// Creating and destroying sessions. The compiler exports each function named
// entry* under the module's name.
#include "Runtime/Externals.h"

static int64_t portCount(void) {
  return TheModel.InputCount + TheModel.OutputCount;
}

static size_t headerBytes(void) {
  return (size_t)sessionBytes(portCount(), TheModel.DimensionCount,
                              TheModel.AxisCount, TheModel.PoolSlots);
}

static void *carve(char **Cursor, int64_t Count, size_t Size) {
  void *Array = *Cursor;
  *Cursor += ((size_t)Count * Size + 7) & ~(size_t)7;
  return Array;
}

static void layOutArrays(tensorc_session *S) {
  _Static_assert(sizeof(struct PortState) + sizeof(void *) <=
                     WordsPerPort * sizeof(int64_t),
                 "");
  char *Cursor = (char *)S + SessionHeaderBytes;
  __builtin_memset(Cursor, 0, headerBytes() - SessionHeaderBytes);
  S->Dimensions = carve(&Cursor, TheModel.DimensionCount, sizeof(int64_t));
  S->Sizes = carve(&Cursor, TheModel.AxisCount + 1, sizeof(int64_t));
  S->Buffers = (void **)carve(&Cursor, portCount(), sizeof(void *));
  S->Ports = carve(&Cursor, portCount(), sizeof(struct PortState));
  S->Pool = carve(&Cursor, TheModel.PoolSlots, sizeof(struct Block));
  int64_t *Shape = S->Sizes;
  for (int64_t I = 0; I < portCount(); ++I) {
    int64_t Rank = TheModel.Ports[I].Rank;
    S->Ports[I].Shape = Shape;
    Shape += Rank;
    for (int Bank = 0; Bank < 2; ++Bank)
      S->Ports[I].BankShapes[Bank] = carve(&Cursor, Rank, sizeof(int64_t));
  }
}

/// The extensions that only matter while a session is created.
struct Extensions {
  const tensorc_device_options *Device;
  bool VerifyWeights;
};

static int readExtensions(tensorc_session *S, const tensorc_extension *Next,
                          struct Extensions *Into) {
  for (; Next; Next = Next->next) {
    if (Next->tag == TENSORC_EXTENSION_DEVICE) {
      Into->Device = (const tensorc_device_options *)Next;
      continue;
    }
    if (Next->tag == TENSORC_EXTENSION_VERIFY_WEIGHTS) {
      Into->VerifyWeights = true;
      continue;
    }
    if (Next->tag == TENSORC_EXTENSION_FUNCTIONS) {
      S->Functions = (const tensorc_functions *)Next;
      continue;
    }
    if (Next->tag != TENSORC_EXTENSION_PROFILE)
      return fail(S, TENSORC_INVALID_ARGUMENT,
                  "this artifact does not know the option with tag %d",
                  (int64_t)Next->tag);
    const tensorc_profile *Profile = (const tensorc_profile *)Next;
    if (Profile->count < (size_t)TheModel.KernelCalls)
      return fail(S, TENSORC_INVALID_ARGUMENT,
                  "a profile needs room for %d kernels", TheModel.KernelCalls);
    S->Profile = Profile->nanoseconds;
  }
  return TENSORC_OK;
}

/// \p Size is the memory from \p S on, of which the model needs \p Needed.
static int initialize(tensorc_session *S, const tensorc_options *Options,
                      size_t Size, size_t Needed) {
  if (Size < Needed && Options->arena)
    return fail(S, TENSORC_OUT_OF_MEMORY,
                "the arena has %d bytes, but must have %d and be aligned to %d",
                (int64_t)Options->arena_size, (int64_t)Needed,
                (int64_t)MemoryAlignment);
  if (Size < Needed)
    return fail(S, TENSORC_OUT_OF_MEMORY, "cannot allocate %d bytes",
                (int64_t)Needed);
  if (Options->threads < 0)
    return fail(S, TENSORC_INVALID_ARGUMENT,
                "the number of threads is negative");
  struct Extensions Given = {0};
  if (checkCpu(S) || readExtensions(S, Options->next, &Given) ||
      openWeights(S, Options) ||
      (Given.VerifyWeights && verifyWeights(S, Options)) ||
      openDevice(S, Options, Given.Device))
    return S->Status;
  layOutArrays(S);
  if (Options->arena || TheModel.IsStatic)
    S->Arena =
        (struct Span){(char *)S + headerBytes(),
                      (char *)S + (Size & ~(size_t)(MemoryAlignment - 1))};
  S->Threads =
      startThreads(S->Device && Options->threads == 0 ? 1 : Options->threads);
  return startExternals(S);
}

int entryCreate(const tensorc_options *Options, tensorc_session **Session) {
  static const tensorc_options Defaults;
  // The drivers and libraries that it loads compute too, and start threads.
  SCOPED_FLOAT_ENVIRONMENT(/*FlushSubnormals=*/false);
  if (!Session)
    return TENSORC_INVALID_ARGUMENT;
  if (!Options)
    Options = &Defaults;
  *Session = NULL;
  size_t Needed = Options->arena || TheModel.IsStatic
                      ? (size_t)TheModel.ArenaBytes
                      : headerBytes();
  char *Memory = Options->arena;
  size_t Size = Options->arena_size;
  if (!Memory)
    Memory = systemAllocate(Size = Needed + MemoryAlignment);
  // A session without its tensors can still say what went wrong.
  if (!Memory)
    Memory = systemAllocate(Size = sizeof **Session + MemoryAlignment);
  if (!Memory)
    return TENSORC_OUT_OF_MEMORY;
  size_t Skipped = (size_t)(alignPointer(Memory) - Memory);
  if (Size < Skipped + sizeof **Session)
    return TENSORC_OUT_OF_MEMORY;
  if (!Options->arena)
    adviseHugePages(Memory, Size);

  tensorc_session *S = *Session = (tensorc_session *)(Memory + Skipped);
  __builtin_memset(S, 0, sizeof *S);
  S->Model = &TheModel;

  S->Allocation = Options->arena ? NULL : Memory;
  return S->CreateStatus = initialize(S, Options, Size - Skipped, Needed);
}

void entryDestroy(tensorc_session *S) {
  if (!S || S->Model != &TheModel)
    return;
  SCOPED_FLOAT_ENVIRONMENT(/*FlushSubnormals=*/false);
  stopExternals(S);
  stopThreads(S->Threads);
  closeDevice(S);
  closeWeights(S);
  releaseMemory(S);
  if (S->Allocation)
    systemFree(S->Allocation);
}

const char *entryError(const tensorc_session *S) {
  if (!S)
    return "there is no session: there may have been no memory for one, or no "
           "arena where there is no heap";
  if (S->Model != &TheModel)
    return "the session belongs to another model";
  return S->LongError ? S->LongError : S->Error;
}

const char *entryDescribe(void) { return TheModel.Description; }
