// Four kernels that take different things of a multiprocessor.

extern "C" __global__ void plain(float* x) { x[threadIdx.x] *= 2; }

namespace parts {
template <int N>
__global__ void __launch_bounds__(128) tile(float* x, int i) {
  __shared__ float s[N];
  s[threadIdx.x] = x[threadIdx.x], __syncthreads(), *x = s[i];
}
template __global__ void tile<10240>(float*, int);
}

__global__ void indexed(float* x, int n) {
  float a[256] = {};
  for (int i = 0; i < n; i++) a[int(x[i])] += 1;
  *x = a[n];
}

__global__ void __launch_bounds__(1024, 2) crowded(volatile float* x) {
  float a[96];
#pragma unroll
  for (int i = 0; i < 96; i++) a[i] = x[i];
#pragma unroll
  for (int i = 0; i < 96; i++) x[i] = a[95 - i];
}
