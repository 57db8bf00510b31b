// Calls `difference` on tensors that lie on a stand-in's device.
#include "difference.h"

#include <stdio.h>

/* NOLINTBEGIN(readability-identifier-naming) */
#ifdef HIP
int hipInit(unsigned);
int hipSetDevice(int);
int hipStreamCreateWithFlags(void **, unsigned);
int hipMalloc(void **, size_t);
#else
int cuInit(unsigned);
int cuDevicePrimaryCtxRetain(void **, int);
int cuCtxPushCurrent_v2(void *);
int cuCtxPopCurrent_v2(void **);
int cuStreamCreate(void **, unsigned);
int cuMemAlloc_v2(void **, size_t);
#endif
/* NOLINTEND(readability-identifier-naming) */

int main(void) {
  tensorc_device_options Device = {.header = {TENSORC_EXTENSION_DEVICE, NULL}};
  void *Memory = NULL;
#ifdef HIP
  const int Kind = TENSORC_DEVICE_ROCM;
  hipInit(0);
  hipSetDevice(1);
  hipStreamCreateWithFlags(&Device.queue, 0);
  hipMalloc(&Memory, 48);
  hipSetDevice(0);
#else
  const int Kind = TENSORC_DEVICE_CUDA;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&Device.context, 1);
  cuCtxPushCurrent_v2(Device.context);
  cuStreamCreate(&Device.queue, 0);
  cuMemAlloc_v2(&Memory, 48);
  cuCtxPopCurrent_v2(&Device.context);
#endif
  tensorc_options Options = {.device_index = 1, .next = &Device};
  tensorc_session *Session = NULL;
  if (difference_create(&Options, &Session))
    puts(difference_error(Session));
  int64_t Shape = 8;
  tensorc_tensor T[3];
  for (int I = 0; I < 3; ++I)
    T[I] = (tensorc_tensor){
        Memory, {Kind, 1},       1, {TENSORC_TYPE_FLOAT, 16, 1}, &Shape,
        NULL,   (uint64_t)16 * I};
  printf("%d\n", difference_invoke(Session, T, 2, T + 2, 1));

  uint16_t OnHost[32];
  T[0].data = OnHost + (-(uintptr_t)OnHost % 16 / 2);
  printf("%d\n", difference_invoke(Session, T, 2, T + 2, 1));
  puts(difference_error(Session));
  difference_destroy(Session);
  return 0;
}
