// Usage: runner LIBRARY MODULE [WEIGHTS]. RunnerProtocol.h describes the rest.
#include "Runtime/Abi.h"
#include "Runtime/Libc.h"
#include "Runtime/RunnerProtocol.h"

// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier)
_Noreturn void _exit(int);
size_t strlen(const char *);
void *calloc(size_t, size_t);
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier)

// The system's start files are not at hand, so this stands in for them.
__asm__(".globl _start\n"
        "_start:\n"
        "  xor %ebp, %ebp\n"
        "  mov %rdx, %r9\n"
        "  pop %rsi\n"
        "  mov %rsp, %rdx\n"
        "  and $-16, %rsp\n"
        "  push %rax\n"
        "  push %rsp\n"
        "  xor %r8d, %r8d\n"
        "  xor %ecx, %ecx\n"
        "  lea main(%rip), %rdi\n"
        "  call *__libc_start_main@GOTPCREL(%rip)\n");

static void send(const void *Data, size_t Size) {
  for (const char *Next = Data; Size != 0;) {
    long Written = write(1, Next, Size);
    if (Written <= 0)
      _exit(1);
    Next += Written;
    Size -= (size_t)Written;
  }
}

static _Noreturn void giveUp(int64_t Status, const char *Message) {
  send(&Status, sizeof Status);
  send(Message, strlen(Message));
  _exit(0);
}

static void *allocate(size_t Count, size_t Size) {
  enum { CacheLine = 64 };
  char *Memory = calloc((Count * Size) + CacheLine, 1);
  if (!Memory)
    giveUp(TENSORC_OUT_OF_MEMORY, "the runner is out of memory");
  return Memory + (-(uintptr_t)Memory % CacheLine);
}

static void *receive(size_t Size) {
  char *Data = allocate(Size, 1);
  for (size_t Done = 0; Done < Size;) {
    long Read = read(0, Data + Done, Size - Done);
    if (Read <= 0)
      giveUp(TENSORC_INVALID_ARGUMENT, "the runner's request is cut short");
    Done += (size_t)Read;
  }
  return Data;
}

static size_t paddingAfter(int64_t Bytes) {
  return (size_t)-Bytes % sizeof(int64_t);
}

static tensorc_tensor receiveTensor(void) {
  const struct WireTensor *Wire = receive(sizeof *Wire);
  tensorc_tensor T = {
      .device = {TENSORC_DEVICE_CPU, 0},
      .ndim = (int32_t)Wire->Rank,
      .dtype = {(uint8_t)Wire->TypeCode, (uint8_t)Wire->TypeBits, 1}};
  T.shape = receive((size_t)Wire->Rank * sizeof(int64_t));
  T.data = receive((size_t)Wire->Bytes + paddingAfter(Wire->Bytes));
  return T;
}

static void sendTensor(const tensorc_tensor *T) {
  const int64_t Zero = 0;
  int64_t Bits = T->dtype.bits;
  for (int32_t Axis = 0; Axis < T->ndim; ++Axis)
    Bits *= T->shape[Axis];
  struct WireTensor Wire = {T->dtype.code, T->dtype.bits, T->ndim,
                            (Bits + 7) / 8};
  send(&Wire, sizeof Wire);
  send(T->shape, (size_t)T->ndim * sizeof(int64_t));
  send(T->data, (size_t)Wire.Bytes);
  send(&Zero, paddingAfter(Wire.Bytes));
}

static void *find(void *Library, const char *Module, const char *Suffix) {
  size_t Length = strlen(Module);
  char *Name = allocate(Length + strlen(Suffix) + 1, 1);
  memcpy(Name, Module, Length + 1);
  memcpy(Name + Length, Suffix, strlen(Suffix) + 1);
  void *Symbol = dlsym(Library, Name);
  if (!Symbol)
    giveUp(TENSORC_INVALID_ARGUMENT, dlerror());
  return Symbol;
}

int main(int Count, char **Arguments) {
  void *Library = dlopen(Arguments[1], LoadNow);
  if (!Library)
    giveUp(TENSORC_INVALID_ARGUMENT, dlerror());
  int (*Create)(const tensorc_options *, tensorc_session **) =
      find(Library, Arguments[2], "_create");
  int (*Invoke)(tensorc_session *, const tensorc_tensor *, size_t,
                tensorc_tensor *, size_t) =
      find(Library, Arguments[2], "_invoke");
  const char *(*Error)(const tensorc_session *) =
      find(Library, Arguments[2], "_error");

  const struct RunRequest *Request = receive(sizeof *Request);
  size_t InputCount = (size_t)Request->InputCount;
  size_t OutputCount = (size_t)Request->OutputCount;
  size_t Kernels = (size_t)Request->ProfiledKernels;
  tensorc_tensor *Inputs = allocate(InputCount, sizeof *Inputs);
  tensorc_tensor *Outputs = allocate(OutputCount, sizeof *Outputs);
  uint64_t *Times = allocate((size_t)Request->Repeat, sizeof *Times);
  for (size_t I = 0; I < InputCount; ++I)
    Inputs[I] = receiveTensor();

  tensorc_profile Profile = {{TENSORC_EXTENSION_PROFILE, NULL},
                             allocate(Kernels, sizeof(uint64_t)),
                             Kernels};
  tensorc_options Options = {.threads = (int32_t)Request->Threads,
                             .weights_path = Count > 3 ? Arguments[3] : NULL,
                             .next = Kernels != 0 ? &Profile : NULL};
  tensorc_session *Session = NULL;
  int64_t Status = Create(&Options, &Session);
  if (Status == TENSORC_OK)
    Status = Invoke(Session, Inputs, InputCount, Outputs, OutputCount);
  memset(Profile.nanoseconds, 0, Kernels * sizeof(uint64_t));
  for (int64_t I = 0; I < Request->Repeat && Status == TENSORC_OK; ++I) {
    uint64_t Start = nowInNanoseconds();
    Status = Invoke(Session, Inputs, InputCount, Outputs, OutputCount);
    Times[I] = nowInNanoseconds() - Start;
  }
  if (Status != TENSORC_OK)
    giveUp(Status, Error(Session));

  send(&Status, sizeof Status);
  for (size_t I = 0; I < OutputCount; ++I)
    sendTensor(&Outputs[I]);
  send(Times, (size_t)Request->Repeat * sizeof *Times);
  send(Profile.nanoseconds, Kernels * sizeof(uint64_t));
  _exit(0);
}
