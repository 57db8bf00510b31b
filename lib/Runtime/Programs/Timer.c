// The program of --emit=exe: it fills the model's inputs, and times its calls.
#include "Runtime/Programs/Program.h"

// The compiler renames these to the model's own.
int modelCreate(const tensorc_options *, tensorc_session **);
int modelInvoke(tensorc_session *, const tensorc_tensor *, size_t,
                tensorc_tensor *, size_t);
const char *modelError(const tensorc_session *);

/// The counts of inputs, outputs and dimensions. Then for each input its type's
/// code and bits, its rank, and its sizes, with -1 - n for dimension n. Then
/// the dimensions' names, each ending in a zero byte.
extern const int64_t ModelSignature[];

static void say(int Stream, const char *Text) {
  writeAll(Stream, Text, lengthOf(Text));
}

static _Noreturn void giveUp(int Status, const char *Message,
                             const char *Subject) {
  say(StandardError, "error: ");
  say(StandardError, Message);
  say(StandardError, Subject);
  say(StandardError, "\n");
  if (Status == 2)
    say(StandardError, "usage: [--repeat N] [--threads N] [--weights FILE] "
                       "[--verify-weights] [--dim NAME=N]...\n");
  leave(Status);
}

static void *allocate(uint64_t Bytes) {
  void *Memory = allocateZeros(Bytes);
  if (!Memory)
    giveUp(1, "out of memory", "");
  return Memory;
}

/// Writes \p Number with a point before its last \p Decimals digits.
static void sayNumber(const char *Before, uint64_t Number, int Decimals) {
  char Digits[32] = {0};
  char *First = Digits + sizeof Digits - 1;
  for (int Count = 0; Number != 0 || Count <= Decimals; ++Count, Number /= 10) {
    if (Count == Decimals && Count != 0)
      *--First = '.';
    *--First = (char)('0' + (Number % 10));
  }
  say(StandardOutput, Before);
  say(StandardOutput, First);
}

/// What follows \p Prefix and \p Mark in \p Text, or null.
static const char *after(const char *Text, const char *Prefix, char Mark) {
  for (; *Prefix; ++Prefix, ++Text)
    if (*Text != *Prefix)
      return NULL;
  return *Text == Mark ? Text + 1 : NULL;
}

static int32_t numberIn(const char *Text) {
  enum { MostDigits = 9 };
  int32_t Number = 0;
  size_t Length = lengthOf(Text);
  for (size_t I = 0; I < Length || I == 0; ++I) {
    if (Text[I] < '0' || Text[I] > '9' || Length > MostDigits)
      giveUp(2, "this is not a count: ", Text);
    Number = (Number * 10) + (Text[I] - '0');
  }
  return Number;
}

/// The value of \p Flag, if \p Next is at it. It then moves to the value.
static const char *valueOf(char ***Next, const char *Flag) {
  if (!after(**Next, Flag, 0))
    return after(**Next, Flag, '=');
  if (!*++*Next)
    giveUp(2, "a value is missing after ", Flag);
  return **Next;
}

static const char *dimensionName(int64_t Number) {
  const int64_t *Input = ModelSignature + 3;
  for (int64_t I = 0; I < ModelSignature[0]; ++I)
    Input += 3 + Input[2];
  const char *Name = (const char *)Input;
  while (Number-- > 0)
    Name += lengthOf(Name) + 1;
  return Name;
}

static void setDimension(int64_t *Sizes, const char *Setting) {
  for (int64_t I = 0; I < ModelSignature[2]; ++I) {
    const char *Size = after(Setting, dimensionName(I), '=');
    if (Size) {
      Sizes[I] = numberIn(Size);
      return;
    }
  }
  giveUp(2, "the model has no such dimension: ", Setting);
}

/// Floats of 32 bits lie in [-1, 1), and all else is zero, a valid index.
static tensorc_tensor fill(const int64_t *Input, const int64_t *Sizes) {
  tensorc_tensor T = {.device = {TENSORC_DEVICE_CPU, 0},
                      .ndim = (int32_t)Input[2],
                      .dtype = {(uint8_t)Input[0], (uint8_t)Input[1], 1},
                      .shape = allocate((uint64_t)Input[2] * sizeof(int64_t))};
  double Count = 1;
  for (int32_t Axis = 0; Axis < T.ndim; ++Axis) {
    int64_t Size = Input[3 + Axis];
    T.shape[Axis] = Size < 0 ? Sizes[-1 - Size] : Size;
    if (T.shape[Axis] < 0)
      giveUp(2, "give --dim a size for ", dimensionName(-1 - Size));
    Count *= (double)T.shape[Axis];
  }
  T.data = allocate(Count < 0x1p50 ? ((uint64_t)Count * T.dtype.bits / 8) + 1
                                   : UINT64_MAX);
  uint32_t State = 1;
  for (size_t I = 0; T.dtype.code == TENSORC_TYPE_FLOAT && T.dtype.bits == 32 &&
                     (double)I < Count;
       ++I) {
    State = (State * 1664525U) + 1013904223U;
    ((float *)T.data)[I] = (float)(int32_t)State * 0x1p-31F;
  }
  return T;
}

/// Shell's sort.
static void sort(uint64_t *Times, int32_t Count) {
  for (int32_t Gap = Count / 2; Gap > 0; Gap /= 2) {
    for (int32_t I = Gap; I < Count; ++I) {
      uint64_t Held = Times[I];
      int32_t At = I;
      for (; At >= Gap && Times[At - Gap] > Held; At -= Gap)
        Times[At] = Times[At - Gap];
      Times[At] = Held;
    }
  }
}

static void report(uint64_t *Times, int32_t Count) {
  uint64_t Total = 0;
  for (int32_t I = 0; I < Count; ++I)
    Total += Times[I];
  sort(Times, Count);
  sayNumber("median ", (Times[Count / 2] + Times[(Count - 1) / 2]) / 200, 4);
  sayNumber(" ms, mean ", Total / (uint64_t)Count / 100, 4);
  sayNumber(", min ", Times[0] / 100, 4);
  sayNumber(", max ", Times[Count - 1] / 100, 4);
  sayNumber(", over ", (uint64_t)Count, 0);
  say(StandardOutput, Count == 1 ? " call\n" : " calls\n");
}

int runProgram(int Count, char **Arguments) {
  tensorc_options Options = {0};
  tensorc_extension Verify = {TENSORC_EXTENSION_VERIFY_WEIGHTS, NULL};
  int32_t Repeat = 10;
  int64_t *Sizes = allocate((uint64_t)ModelSignature[2] * sizeof *Sizes);
  for (int64_t I = 0; I < ModelSignature[2]; ++I)
    Sizes[I] = -1;
  for (char **Next = Arguments + 1; Next < Arguments + Count; ++Next) {
    const char *Value = NULL;
    // NOLINTBEGIN(bugprone-assignment-in-if-condition)
    if ((Value = valueOf(&Next, "--repeat")))
      Repeat = numberIn(Value);
    else if ((Value = valueOf(&Next, "--threads")))
      Options.threads = numberIn(Value);
    else if ((Value = valueOf(&Next, "--weights")))
      Options.weights_path = Value;
    else if (after(*Next, "--verify-weights", 0))
      Options.next = &Verify;
    else if ((Value = valueOf(&Next, "--dim")))
      setDimension(Sizes, Value);
    else
      giveUp(2, "unknown flag ", *Next);
    // NOLINTEND(bugprone-assignment-in-if-condition)
  }
  if (Repeat == 0)
    giveUp(2, "--repeat must be at least 1", "");

  size_t InputCount = (size_t)ModelSignature[0];
  size_t OutputCount = (size_t)ModelSignature[1];
  tensorc_tensor *Inputs = allocate(InputCount * sizeof *Inputs);
  tensorc_tensor *Outputs = allocate(OutputCount * sizeof *Outputs);
  uint64_t *Times = allocate((uint64_t)(Repeat + 1) * sizeof *Times);
  const int64_t *Input = ModelSignature + 3;
  for (size_t I = 0; I < InputCount; ++I, Input += 3 + Input[2])
    Inputs[I] = fill(Input, Sizes);
  tensorc_session *Session = NULL;
  int Status = modelCreate(&Options, &Session);
  for (int32_t I = 0; I <= Repeat && Status == TENSORC_OK; ++I) {
    uint64_t Start = nowInNanoseconds();
    Status = modelInvoke(Session, Inputs, InputCount, Outputs, OutputCount);
    Times[I] = nowInNanoseconds() - Start;
  }
  if (Status != TENSORC_OK)
    giveUp(1, modelError(Session), "");
  // The first call warms up.
  report(Times + 1, Repeat);
  return 0;
}
