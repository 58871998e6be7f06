// silu(gate) * up, the two halves of each row, with one block for each row.
//
// The binding takes addresses and not tensors. Torch's own headers would turn a build of seconds into minutes.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <pybind11/pybind11.h>

#include <cstdint>
#include <stdexcept>
#include <string>

constexpr int THREADS = 256;

__device__ float load(const float* p) { return *p; }
__device__ float load(const __half* p) { return __half2float(*p); }
__device__ float load(const __nv_bfloat16* p) { return __bfloat162float(*p); }
__device__ void store(float* p, float value) { *p = value; }
__device__ void store(__half* p, float value) { *p = __float2half(value); }
__device__ void store(__nv_bfloat16* p, float value) { *p = __float2bfloat16(value); }

template <typename T>
__global__ void silu_kernel(const T* x, T* out, int64_t d) {
  const T* row = x + 2 * d * blockIdx.x;
  for (int64_t i = threadIdx.x; i < d; i += THREADS) {
    float gate = load(row + i);
    store(out + blockIdx.x * d + i, gate / (1.0f + expf(-gate)) * load(row + d + i));
  }
}

// Calls launch with a value of the C++ type that a Torch dtype stands for.
template <typename Launch>
void for_dtype(const std::string& dtype, Launch launch) {
  if (dtype == "torch.bfloat16") launch(__nv_bfloat16());
  else if (dtype == "torch.float16") launch(__half());
  else if (dtype == "torch.float32") launch(float());
  else throw std::invalid_argument("no kernel for " + dtype);
  if (cudaError_t error = cudaGetLastError()) throw std::runtime_error(cudaGetErrorString(error));
}

void silu_and_mul(uintptr_t x, uintptr_t out, int64_t rows, int64_t d, const std::string& dtype, uintptr_t stream) {
  if (rows == 0) return;
  for_dtype(dtype, [&](auto element) {
    using T = decltype(element);
    silu_kernel<T><<<rows, THREADS, 0, (cudaStream_t)stream>>>((const T*)x, (T*)out, d);
  });
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("silu_and_mul", &silu_and_mul); }
