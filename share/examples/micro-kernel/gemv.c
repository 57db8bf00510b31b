/* Adds a 16 x 64 matrix times a vector to another vector.

     cc -c -O2 -fPIC gemv.c
     tensorc run matmul.graph --kernels object.toml

     clang -c -O2 -emit-llvm gemv.c
     tensorc run matmul.graph --kernels bitcode.toml */
#include <stdint.h>

/* The tiles of A and C have one row, so their strides are of no use. */
void gemvUpdate(const float *A, int64_t AStride, const float *B,
                int64_t BStride, float *C, int64_t CStride) {
  (void)AStride;
  (void)CStride;
  for (int Column = 0; Column < 16; ++Column)
    for (int K = 0; K < 64; ++K)
      C[Column] += A[K] * B[(Column * BStride) + K];
}
