// Calls `difference` on an application's own OpenCL queue and buffers.
#define CL_TARGET_OPENCL_VERSION 120
#include "difference.h"

#include <CL/cl.h>
#include <stdio.h>

enum { Count = 4 };
static cl_command_queue Queue;

static void show(tensorc_session *Session, int Status, cl_mem Result) {
  uint16_t Halves[Count];
  clEnqueueReadBuffer(Queue, Result, CL_TRUE, 0, sizeof Halves, Halves, 0, NULL,
                      NULL);
  if (Status != TENSORC_OK)
    puts(difference_error(Session));
  else
    printf("%x %x %x %x\n", Halves[0], Halves[1], Halves[2], Halves[3]);
}

int main(void) {
  cl_platform_id Platform = NULL;
  cl_device_id Chosen = NULL;
  clGetPlatformIDs(1, &Platform, NULL);
  clGetDeviceIDs(Platform, CL_DEVICE_TYPE_ALL, 1, &Chosen, NULL);
  cl_context Context = clCreateContext(NULL, 1, &Chosen, NULL, NULL, NULL);
  Queue = clCreateCommandQueue(Context, Chosen, 0, NULL);

  /* In half precision: 4, 3, 2, 1 and four ones. */
  uint16_t Values[3][Count] = {{0x4400, 0x4200, 0x4000, 0x3c00},
                               {0x3c00, 0x3c00, 0x3c00, 0x3c00}};
  int64_t Shape = Count;
  tensorc_tensor T[3];
  for (int I = 0; I < 3; ++I)
    T[I] = (tensorc_tensor){
        .data = clCreateBuffer(Context, CL_MEM_COPY_HOST_PTR, sizeof Values[I],
                               Values[I], NULL),
        .device = {TENSORC_DEVICE_OPENCL, 0},
        .ndim = 1,
        .dtype = {TENSORC_TYPE_FLOAT, 16, 1},
        .shape = &Shape};

  tensorc_device_options Device = {
      {TENSORC_EXTENSION_DEVICE, NULL}, Context, Queue, NULL};
  tensorc_options Options = {.next = &Device};
  tensorc_session *First = NULL;
  tensorc_session *Second = NULL;
  tensorc_session *Own = NULL;
  difference_create(&Options, &First);
  show(First, difference_invoke(First, T, 2, T + 2, 1), T[2].data);
  /* The output is the first input's buffer. */
  show(First, difference_invoke(First, T, 2, T, 1), T[0].data);

  /* A session that shares outlives the first, and mixes host and device. */
  difference_create(&(tensorc_options){.share = First}, &Second);
  difference_destroy(First);
  T[1].data = Values[1];
  T[1].device.device_type = TENSORC_DEVICE_CPU;
  show(Second, difference_invoke(Second, T, 2, T + 2, 1), T[2].data);
  Shape = 2 * Count;
  show(Second, difference_invoke(Second, T, 2, T + 2, 1), T[2].data);
  difference_destroy(Second);

  difference_create(NULL, &Own);
  show(Own, difference_invoke(Own, T, 2, T + 2, 1), T[2].data);
  difference_destroy(Own);
  return 0;
}
