#include <cuda_bf16.h>

// out[r, c] = silu(x[r, c]) * x[r, d + c], with one thread for each of out's n elements.
extern "C" __global__ void silu_and_mul(const __nv_bfloat16 *x, __nv_bfloat16 *out, long long n, int d, int row_stride) {
  long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const __nv_bfloat16 *gate = x + i / d * row_stride + i % d;
  float g = gate[0], up = gate[d];
  out[i] = g / (1 + expf(-g)) * up;
}
