// RMSNorm of x, or of x plus a residual, with one block for each row.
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

// Returns to every thread the sum over its block.
__device__ float block_sum(float value) {
  __shared__ float of_warp[THREADS / 32];
  for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(0xffffffff, value, step);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  float total = 0.0f;
  for (float part : of_warp) total += part;
  return total;
}

// Without a residual, residual and summed are null.
template <typename T>
__global__ void norm_kernel(const T* x, const T* residual, const T* weight, T* normed, T* summed, int64_t width,
                            float eps) {
  int64_t start = width * blockIdx.x;
  auto total = [&](int64_t i) { return load(x + start + i) + (residual ? load(residual + start + i) : 0.0f); };
  float squares = 0.0f;
  for (int64_t i = threadIdx.x; i < width; i += THREADS) squares += total(i) * total(i);
  float scale = rsqrtf(block_sum(squares) / width + eps);
  for (int64_t i = threadIdx.x; i < width; i += THREADS) {
    store(normed + start + i, total(i) * scale * load(weight + i));
    if (summed) store(summed + start + i, total(i));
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

void add_and_norm(uintptr_t x, uintptr_t residual, uintptr_t weight, uintptr_t normed, uintptr_t summed, int64_t rows,
                  int64_t width, float eps, const std::string& dtype, uintptr_t stream) {
  if (rows == 0) return;
  for_dtype(dtype, [&](auto element) {
    using T = decltype(element);
    norm_kernel<T><<<rows, THREADS, 0, (cudaStream_t)stream>>>((const T*)x, (const T*)residual, (const T*)weight,
                                                               (T*)normed, (T*)summed, width, eps);
  });
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("add_and_norm", &add_and_norm); }
