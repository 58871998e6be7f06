// A bfloat16 silu_and_mul whose work is set by its grid: block b computes row
// b % rows, so the blocks past the last row compute rows a second time.
__device__ float widen(unsigned short v) { return __uint_as_float((unsigned)v << 16); }

__device__ unsigned short silu(unsigned short gate, unsigned short up) {
  float g = widen(gate);
  unsigned bits = __float_as_uint(__fdividef(g, 1.0f + __expf(fminf(-g, 80.0f))) * widen(up));
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

struct __align__(16) Eight { unsigned short v[8]; };

extern "C" __global__ void repeat(const unsigned short *x, unsigned short *out, int rows, int d) {
  long long row = blockIdx.x % rows;
  x += row * 2 * d;
  out += row * d;
  if (d % 8) {
    for (int i = threadIdx.x; i < d; i += blockDim.x) out[i] = silu(x[i], x[d + i]);
    return;
  }
  for (int i = threadIdx.x * 8; i < d; i += blockDim.x * 8) {
    Eight gate = *(const Eight *)(x + i), up = *(const Eight *)(x + d + i), result;
    for (int j = 0; j < 8; j++) result.v[j] = silu(gate.v[j], up.v[j]);
    *(Eight *)(out + i) = result;
  }
}
