/* The symbols that kernels.toml names. */
#include <tensorc.h>

int scale(void *Context, const tensorc_value *Values, size_t Count,
          const char **Message) {
  (void)Context;
  if (Count != 3 || Values[2].kind != TENSORC_VALUE_REAL) {
    *Message = "expected an input, an output and a factor";
    return 1;
  }
  const tensorc_tensor *X = Values[0].as.tensor;
  const float *In = X->data;
  float *Out = Values[1].as.tensor->data;
  for (int64_t I = 0; I < X->shape[0] * X->shape[1]; ++I)
    Out[I] = In[I] * (float)Values[2].as.real;
  return 0;
}

void updateTile(const float *A, int64_t AStride, const float *B,
                int64_t BStride, float *C, int64_t CStride) {
  (void)AStride;
  (void)CStride;
  for (int Column = 0; Column < 4; ++Column)
    for (int K = 0; K < 8; ++K)
      C[Column] += A[K] * B[(Column * BStride) + K];
}
