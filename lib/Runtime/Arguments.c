// The calls that take tensors, and their checks.
#include "Runtime/Session.h"

static const char *roleOf(int64_t Port) {
  return Port < TheModel.InputCount ? "input" : "output";
}

static int refuse(tensorc_session *S, int64_t Port, const char *Why) {
  return fail(S, TENSORC_INVALID_ARGUMENT, "%s '%s' %s", roleOf(Port),
              TheModel.Ports[Port].Name, Why);
}

static int refuseType(tensorc_session *S, int64_t Port,
                      const tensorc_tensor *T) {
  refuse(S, Port, "must be ");
  elaborate(S, "%s, but is %t", TheModel.Ports[Port].TypeText, T);
  return S->Status;
}

static int setBuffer(tensorc_session *S, int64_t Port, void *Data) {
  size_t Bytes = S->Ports[Port].Bytes;
  if (!Data && Bytes != 0)
    return refuse(S, Port, "is a null pointer");
  if (Bytes != 0 &&
      (uintptr_t)Data % (size_t)((TheModel.Ports[Port].TypeBits + 7) / 8) != 0)
    return refuse(S, Port, "is not aligned to its elements' size");
  S->Buffers[Port] = S->Ports[Port].Destination = Data;
  return TENSORC_OK;
}

/// The typed call passes its arguments here as two arrays.
int runTyped(tensorc_session *S, const int64_t *Dimensions,
             void *const *Buffers) {
  SCOPED_FLOAT_ENVIRONMENT(TheModel.FlushesSubnormals);
  int Status = enter(S);
  if (Status != TENSORC_OK)
    return Status;
  if (resolveShapes(S, Dimensions))
    return S->Status;
  for (int64_t I = 0; I < TheModel.InputCount + TheModel.OutputCount; ++I)
    if (setBuffer(S, I, Buffers[I]))
      return S->Status;
  return execute(S);
}

int entryOutputShape(tensorc_session *S, const int64_t *Dimensions,
                     size_t Output, int64_t *Shape) {
  SCOPED_FLOAT_ENVIRONMENT(TheModel.FlushesSubnormals);
  int Status = enter(S);
  if (Status != TENSORC_OK)
    return Status;
  if (Output >= (size_t)TheModel.OutputCount)
    return fail(S, TENSORC_INVALID_ARGUMENT,
                "there is no output %d: the model has %d", (int64_t)Output,
                TheModel.OutputCount);
  int64_t Port = TheModel.InputCount + (int64_t)Output;
  int64_t Rank = TheModel.Ports[Port].Rank;
  if ((!Dimensions && TheModel.DimensionCount != 0) || (!Shape && Rank != 0))
    return fail(S, TENSORC_INVALID_ARGUMENT, "'%s' is a null pointer",
                Shape ? "dimensions" : "shape");
  if (TheModel.Ports[Port].DependsOnData)
    return refuse(S, Port, "has a shape that depends on data");
  if (resolveShapes(S, Dimensions))
    return S->Status;
  for (int64_t Axis = 0; Axis < Rank; ++Axis)
    Shape[Axis] = S->Ports[Port].Shape[Axis];
  return TENSORC_OK;
}

static int checkKind(tensorc_session *S, int64_t Port,
                     const tensorc_tensor *T) {
  enum { PinnedCuda = 3, PinnedRocm = 11 };
  const struct PortInfo *Info = &TheModel.Ports[Port];
  if (T->ndim > 0 && !T->shape)
    return refuse(S, Port, "has a null pointer as its shape");
  if (T->dtype.code != Info->TypeCode || T->dtype.bits != Info->TypeBits ||
      T->dtype.lanes != 1 || T->ndim != Info->Rank)
    return refuseType(S, Port, T);
  int32_t Device = T->device.device_type;
  if (Device != 0 && Device != TENSORC_DEVICE_CPU && Device != PinnedCuda &&
      Device != PinnedRocm && !takesTensorsOn(S, Device))
    return refuse(S, Port,
                  S->Device ? "must be in the CPU's memory, or on the device "
                              "whose context the session was given"
                            : "must be in the CPU's memory");
  return TENSORC_OK;
}

static int bindTensor(tensorc_session *S, int64_t Port,
                      const tensorc_tensor *T) {
  uint64_t Stride = 1;
  for (int32_t Axis = T->ndim; Axis-- > 0; Stride *= (uint64_t)T->shape[Axis]) {
    if (T->shape[Axis] != S->Ports[Port].Shape[Axis]) {
      refuseType(S, Port, T);
      elaborateDimensions(S);
      return S->Status;
    }
    if (T->strides && (uint64_t)T->strides[Axis] != Stride &&
        T->shape[Axis] != 1 && S->Ports[Port].Bytes != 0)
      return refuse(S, Port,
                    "must be contiguous and row-major, but has other strides");
  }
  if (takesTensorsOn(S, T->device.device_type))
    return bindDeviceTensor(S, Port, T);
  return setBuffer(S, Port, T->data ? (char *)T->data + T->byte_offset : NULL);
}

static int bindInputs(tensorc_session *S, const tensorc_tensor *Inputs) {
  for (int64_t I = 0; I < TheModel.InputCount; ++I) {
    if (checkKind(S, I, &Inputs[I]))
      return S->Status;
    const int64_t *Binds = TheModel.Ports[I].Binds;
    for (int32_t Axis = 0; Axis < Inputs[I].ndim; ++Axis)
      if (Binds[Axis] >= 0)
        S->Dimensions[Binds[Axis]] = Inputs[I].shape[Axis];
  }
  if (resolveShapes(S, S->Dimensions))
    return S->Status;
  for (int64_t I = 0; I < TheModel.InputCount; ++I)
    if (bindTensor(S, I, &Inputs[I]))
      return S->Status;
  return TENSORC_OK;
}

static int bindOutput(tensorc_session *S, int64_t Port,
                      const tensorc_tensor *T) {
  S->Ports[Port].Destination = NULL;
  if (!T->data || ownsMemory(S, T->data))
    return TENSORC_OK;
  if (TheModel.Ports[Port].DependsOnData)
    return refuse(S, Port,
                  "has a size that depends on data, so its data must be NULL");
  return checkKind(S, Port, T) || bindTensor(S, Port, T) ? S->Status
                                                         : TENSORC_OK;
}

static void handOver(tensorc_session *S, int64_t Port, unsigned Bank,
                     tensorc_tensor *T) {
  const struct PortInfo *Info = &TheModel.Ports[Port];
  int64_t *Shape = S->Ports[Port].BankShapes[Bank];
  for (int64_t Axis = 0; Axis < Info->Rank; ++Axis)
    Shape[Axis] = S->Ports[Port].Shape[Axis];
  *T = (tensorc_tensor){
      .data = S->Buffers[Port],
      .device = {TENSORC_DEVICE_CPU, 0},
      .ndim = (int32_t)Info->Rank,
      .dtype = {(uint8_t)Info->TypeCode, (uint8_t)Info->TypeBits, 1},
      .shape = Shape};
}

int entryInvoke(tensorc_session *S, const tensorc_tensor *Inputs,
                size_t InputCount, tensorc_tensor *Outputs,
                size_t OutputCount) {
  SCOPED_FLOAT_ENVIRONMENT(TheModel.FlushesSubnormals);
  int Status = enter(S);
  if (Status != TENSORC_OK)
    return Status;
  if (InputCount != (size_t)TheModel.InputCount ||
      OutputCount != (size_t)TheModel.OutputCount)
    return fail(
        S, TENSORC_INVALID_ARGUMENT,
        "the model takes %d input(s) and %d output(s), but was given %d and %d",
        TheModel.InputCount, TheModel.OutputCount, (int64_t)InputCount,
        (int64_t)OutputCount);
  if ((!Inputs && InputCount != 0) || !Outputs)
    return fail(S, TENSORC_INVALID_ARGUMENT, "'%s' is a null pointer",
                Outputs ? "inputs" : "outputs");
  if (bindInputs(S, Inputs))
    return S->Status;
  for (int64_t I = 0; I < TheModel.OutputCount; ++I)
    if (bindOutput(S, TheModel.InputCount + I, &Outputs[I]))
      return S->Status;
  unsigned Bank = S->Bank;
  if (execute(S))
    return S->Status;
  for (int64_t I = 0; I < TheModel.OutputCount; ++I)
    if (!S->Ports[TheModel.InputCount + I].Destination &&
        !isOnDevice(S, TheModel.InputCount + I))
      handOver(S, TheModel.InputCount + I, Bank, &Outputs[I]);
  return TENSORC_OK;
}
