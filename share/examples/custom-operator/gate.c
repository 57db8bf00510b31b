/* Multiplies the first half of each row by a sigmoid of its second half.

     python3 make_model.py
     cc -c -O2 -fPIC gate.c
     tensorc run gate.onnx --kernels linked.toml --dim batch=2 */
#include <math.h>
#include <tensorc.h>

int gate(void *Context, const tensorc_value *Values, size_t Count,
         const char **Message) {
  const tensorc_tensor *X = Values[0].as.tensor;
  const tensorc_tensor *Y = Values[1].as.tensor;
  float Sharpness = (float)Values[2].as.real;
  int64_t Half = Y->shape[Y->ndim - 1];
  (void)Context;
  (void)Count;
  if (X->shape[X->ndim - 1] != 2 * Half) {
    *Message = "a row must have an even length";
    return 1;
  }
  int64_t Rows = 1;
  for (int32_t Axis = 0; Axis + 1 < Y->ndim; ++Axis)
    Rows *= Y->shape[Axis];
  const float *In = X->data;
  float *Out = Y->data;
  for (int64_t Row = 0; Row < Rows; ++Row, In += 2 * Half, Out += Half)
    for (int64_t I = 0; I < Half; ++I)
      Out[I] = In[I] / (1 + expf(-Sharpness * In[Half + I]));
  return 0;
}
