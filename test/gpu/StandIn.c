// A driver with no GPU behind it: CUDA's, or with -DHIP, HIP's. It aborts on a
// call that breaks the vendor's documented contract, and writes each module and
// each launch into the folder STANDIN_LOG, where the tests compare the two.
//
// STANDIN_DEVICES, STANDIN_CHIP and STANDIN_MEMORY describe the machine, and
// STANDIN_FAIL names a step that fails.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef HIP
#define NAMED(Cuda, Hip) Hip
#else
#define NAMED(Cuda, Hip) Cuda
#endif

#define REQUIRE(Condition)                                                     \
  do {                                                                         \
    if (!(Condition)) {                                                        \
      fprintf(stderr, "%s breaks its contract: %s\n", __func__, #Condition);   \
      abort();                                                                 \
    }                                                                          \
  } while (0)

enum Kind { Dead, Context, Stream, Module, Function, Memory };
enum { MostObjects = 4096, OutOfMemory = 2, NoDevice = 100, NotFound = 500 };

static struct Object {
  enum Kind Kind;
  int Device;
  const struct Object *Parent;
  char *Address; /* Of memory, which the host cannot touch. */
  size_t Bytes;
  char Name[64];
  void *PendingDownload;
  size_t PendingBytes;
} Objects[MostObjects];
static size_t ObjectCount, BytesInUse;
static bool IsInitialized;
static int Retained[2];
static __thread int Current = NAMED(-1, 0);

static const char *setting(const char *Name, const char *Default) {
  const char *Value = getenv(Name);
  return Value ? Value : Default;
}
static long number(const char *Name, const char *Default) {
  return strtol(setting(Name, Default), NULL, 10);
}
static bool fails(const char *Step) {
  return strcmp(setting("STANDIN_FAIL", ""), Step) == 0;
}

static FILE *openLog(const char *Name, const char *Mode) {
  char Path[4096];
  snprintf(Path, sizeof Path, "%s/%s", setting("STANDIN_LOG", "."), Name);
  FILE *File = fopen(Path, Mode);
  REQUIRE(File);
  return File;
}
static void note(const char *Word, const char *Detail, long Value) {
  FILE *Log = openLog("calls", "a");
  fprintf(Log, "%s %s %ld\n", Word, Detail, Value);
  fclose(Log);
}

static struct Object *create(enum Kind Kind) {
  REQUIRE(IsInitialized && Current >= 0 && ObjectCount < MostObjects);
  Objects[ObjectCount] = (struct Object){.Kind = Kind, .Device = Current};
  return &Objects[ObjectCount++];
}
/* It is alive, and belongs to the current device. */
static bool isA(const struct Object *O, enum Kind Kind) {
  return O >= Objects && O < Objects + ObjectCount && O->Kind == Kind &&
         O->Device == Current;
}
static struct Object *memoryAt(const char *Address, size_t Bytes) {
  for (struct Object *O = Objects; O < Objects + ObjectCount; ++O)
    if (isA(O, Memory) && Address >= O->Address &&
        Address + Bytes <= O->Address + O->Bytes)
      return O;
  return NULL;
}

/* Whatever goes last reports that nothing is left. */
static int release(struct Object *Old) {
  if (Old)
    Old->Kind = Dead;
  long Alive = Retained[0] + Retained[1];
  for (size_t I = 0; I < ObjectCount; ++I)
    Alive += Objects[I].Kind != Dead && Objects[I].Kind != Function;
  note("released", "-", Alive);
  return 0;
}

/* NOLINTBEGIN(readability-identifier-naming) */

int NAMED(cuInit, hipInit)(unsigned Flags) {
  REQUIRE(Flags == 0);
  IsInitialized = number("STANDIN_DEVICES", "2") != 0;
  return IsInitialized ? 0 : NoDevice;
}

int NAMED(cuDeviceGetCount, hipGetDeviceCount)(int *Count) {
  REQUIRE(IsInitialized);
  *Count = (int)number("STANDIN_DEVICES", "2");
  return 0;
}

int NAMED(cuDeviceGet, hipDeviceGet)(int *Device, int Index) {
  REQUIRE(Index >= 0 && Index < number("STANDIN_DEVICES", "2"));
  *Device = Index;
  return 0;
}

int NAMED(cuDeviceGetName, hipDeviceGetName)(char *Name, int Size, int Device) {
  snprintf(Name, Size, "Stand-in %d", Device);
  return 0;
}

static void keepModule(struct Object **Loaded, const void *Image,
                       size_t Bytes) {
  FILE *File = openLog("module", "w");
  fwrite(Image, 1, Bytes, File);
  fclose(File);
  *Loaded = create(Module);
  note("module", "-", Current);
}

#ifdef HIP

const char *hipGetErrorName(int Code) { return Code ? "hipErrorStandIn" : ""; }

int hipGetDevice(int *Device) {
  *Device = Current;
  return 0;
}

int hipSetDevice(int Device) { return hipDeviceGet(&Current, Device); }

int hipModuleLoadData(struct Object **Loaded, const char *Image) {
  char Wanted[128];
  snprintf(Wanted, sizeof Wanted, "hipv4-amdgcn-amd-amdhsa--%s",
           setting("STANDIN_CHIP", "gfx90a"));
  REQUIRE(memcmp(Image, "__CLANG_OFFLOAD_BUNDLE__", 24) == 0);
  uint64_t Count = 0;
  memcpy(&Count, Image + 24, sizeof Count);
  for (const char *Next = Image + 32; Count-- > 0;) {
    struct {
      uint64_t Offset, Bytes, NameBytes;
    } Entry;
    memcpy(&Entry, Next, sizeof Entry);
    const char *Name = Next + sizeof Entry;
    Next = Name + Entry.NameBytes;
    if (Entry.NameBytes != strlen(Wanted) ||
        memcmp(Name, Wanted, Entry.NameBytes) != 0)
      continue;
    REQUIRE(Entry.Offset % 4096 == 0);
    if (fails("load"))
      return 303;
    keepModule(Loaded, Image + Entry.Offset, Entry.Bytes);
    return 0;
  }
  return 209;
}

#else

static struct Object Primary[2];

int cuGetErrorName(int Code, const char **Name) {
  *Name = Code ? "CUDA_ERROR_STAND_IN" : "";
  return 0;
}

int cuDeviceGetAttribute(int *Value, int Name, int Device) {
  REQUIRE((Name == 75 || Name == 76) && Device >= 0);
  int Chip = (int)number("STANDIN_CHIP", "80");
  *Value = Name == 75 ? Chip / 10 : Chip % 10;
  return 0;
}

int cuDevicePrimaryCtxRetain(struct Object **Own, int Device) {
  REQUIRE(IsInitialized);
  ++Retained[Device];
  *Own = &Primary[Device];
  return 0;
}

int cuDevicePrimaryCtxRelease(int Device) {
  REQUIRE(Retained[Device] > 0);
  --Retained[Device];
  return release(NULL);
}

int cuCtxPushCurrent_v2(const struct Object *Own) {
  REQUIRE(Current < 0 && (Own == &Primary[0] || Own == &Primary[1]));
  Current = (int)(Own - Primary);
  REQUIRE(Retained[Current] > 0);
  return 0;
}

int cuCtxPopCurrent_v2(struct Object **Own) {
  REQUIRE(Current >= 0);
  *Own = &Primary[Current];
  Current = -1;
  return 0;
}

int cuCtxGetDevice(int *Device) {
  REQUIRE(Current >= 0);
  *Device = Current;
  return 0;
}

int cuStreamGetCtx(const struct Object *Queue, struct Object **Own) {
  REQUIRE(Queue->Kind == Stream);
  *Own = &Primary[Queue->Device];
  return 0;
}

int cuModuleLoadDataEx(struct Object **Loaded, const char *Image,
                       unsigned Count, const int *Options, void **Values) {
  REQUIRE(Count == 2 && Options[0] == 5 && Options[1] == 6);
  if (fails("load")) {
    snprintf(Values[0], (size_t)Values[1], "%0900d: the end of the log", 0);
    return 218;
  }
  keepModule(Loaded, Image, strlen(Image));
  return 0;
}

#endif

int NAMED(cuModuleGetFunction, hipModuleGetFunction)(struct Object **Found,
                                                     const struct Object *In,
                                                     const char *Name) {
  REQUIRE(isA(In, Module));
  *Found = create(Function);
  (*Found)->Parent = In;
  snprintf((*Found)->Name, sizeof(*Found)->Name, "%s", Name);
  return 0;
}

int NAMED(cuModuleUnload, hipModuleUnload)(struct Object *Loaded) {
  REQUIRE(isA(Loaded, Module));
  return release(Loaded);
}

int NAMED(cuStreamCreate, hipStreamCreateWithFlags)(struct Object **Queue,
                                                    unsigned Flags) {
  REQUIRE(Flags <= 1);
  *Queue = create(Stream);
  return 0;
}

int NAMED(cuStreamDestroy_v2, hipStreamDestroy)(struct Object *Queue) {
  REQUIRE(isA(Queue, Stream));
  return release(Queue);
}

/* A download's bytes are rubbish until now, and then zeros. */
int NAMED(cuStreamSynchronize, hipStreamSynchronize)(struct Object *Queue) {
  REQUIRE(isA(Queue, Stream));
  for (struct Object *O = Objects; O < Objects + ObjectCount; ++O) {
    if (O->PendingDownload)
      memset(O->PendingDownload, 0, O->PendingBytes);
    O->PendingDownload = NULL;
  }
  note("synchronize", "-", Queue - Objects);
  return 0;
}

int NAMED(cuMemAlloc_v2, hipMalloc)(void **Address, size_t Bytes) {
  REQUIRE(Bytes != 0);
  if (BytesInUse + Bytes > (size_t)number("STANDIN_MEMORY", "1000000000"))
    return OutOfMemory;
  struct Object *New = create(Memory);
  BytesInUse += New->Bytes = Bytes;
  *Address = New->Address =
      mmap(NULL, Bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  note("allocate", "-", (long)Bytes);
  return 0;
}

int NAMED(cuMemFree_v2, hipFree)(const char *Address) {
  struct Object *Old = memoryAt(Address, 1);
  REQUIRE(Old && Old->Address == Address && !Old->PendingDownload);
  BytesInUse -= Old->Bytes;
  return release(Old);
}

int NAMED(cuMemGetAddressRange_v2, hipMemGetAddressRange)(void **Base,
                                                          size_t *Bytes,
                                                          const char *Address) {
  const struct Object *Found = memoryAt(Address, 1);
  if (!Found)
    return NotFound;
  *Base = Found->Address;
  *Bytes = Found->Bytes;
  return 0;
}

int NAMED(cuMemcpyHtoDAsync_v2,
          hipMemcpyHtoDAsync)(const char *To, const volatile char *From,
                              size_t Bytes, const struct Object *Queue) {
  REQUIRE(Bytes != 0 && memoryAt(To, Bytes) && isA(Queue, Stream));
  (void)(From[0] + From[Bytes - 1]);
  note("upload", "-", (long)Bytes);
  return 0;
}

int NAMED(cuMemcpyDtoHAsync_v2,
          hipMemcpyDtoHAsync)(void *To, const char *From, size_t Bytes,
                              const struct Object *Queue) {
  struct Object *Source = memoryAt(From, Bytes);
  REQUIRE(Bytes != 0 && Source && isA(Queue, Stream));
  Source->PendingDownload = memset(To, 0xa5, Bytes);
  Source->PendingBytes = Bytes;
  note("download", "-", (long)Bytes);
  return 0;
}

int NAMED(cuLaunchKernel, hipModuleLaunchKernel)(
    const struct Object *Kernel, unsigned GridX, unsigned GridY, unsigned GridZ,
    unsigned BlockX, unsigned BlockY, unsigned BlockZ, unsigned SharedBytes,
    const struct Object *Queue, void **Arguments, void **Extra) {
  REQUIRE(isA(Kernel, Function) && isA(Kernel->Parent, Module));
  REQUIRE(isA(Queue, Stream) && SharedBytes == 0);
  REQUIRE(GridX != 0 && GridX <= INT32_MAX && GridY == 1 && GridZ == 1);
  REQUIRE(BlockX != 0 && BlockX <= 1024 && BlockY == 1 && BlockZ == 1);
  REQUIRE(NAMED(true, (uint64_t)GridX * BlockX <= UINT32_MAX));
  REQUIRE(!Arguments && (uintptr_t)Extra[0] == 1 && (uintptr_t)Extra[2] == 2);
  REQUIRE((uintptr_t)Extra[4] == NAMED(0, 3));
  if (fails("launch"))
    return 719;
  /* A letter for each argument: a pointer to the device, a number, or junk. */
  char Call[640];
  int Length = snprintf(Call, sizeof Call, "%s:", Kernel->Name);
  char *const *Words = (char *const *)Extra[1];
  for (size_t I = 0; I < *(const size_t *)Extra[3] / sizeof *Words; ++I)
    Call[Length++] =
        "?np"[memoryAt(Words[I], 1) ? 2 : (uintptr_t)Words[I] >> 32 == 0];
  Call[Length] = 0;
  note("launch", Call, BlockX);
  return 0;
}

/* NOLINTEND(readability-identifier-naming) */
