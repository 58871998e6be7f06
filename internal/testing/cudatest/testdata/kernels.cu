// Kernels for tests. They are CUDA C for a GPU and, with STAND_IN defined, plain C
// that the stand-in driver runs one thread at a time.

#ifndef STAND_IN
#define KERNEL extern "C" __global__ void
#define DEVICE static __device__ __forceinline__
#define BY_VALUE const __grid_constant__
#endif

typedef long long i64;
typedef struct { int a, b, c; } Triple;
typedef struct __attribute__((aligned(64))) { unsigned long long opaque[16]; } TensorMap;
typedef union { float f; unsigned u; } Bits;

#define THREAD ((i64)blockIdx.x * blockDim.x + threadIdx.x)

// An element of 2 bytes is a bfloat16, and one of 4 a float.
DEVICE float get(const void *p, i64 i, int width) {
  if (width == 4) return ((const float *)p)[i];
  Bits b;
  b.u = (unsigned)((const unsigned short *)p)[i] << 16;
  return b.f;
}

DEVICE void put(void *p, i64 i, int width, float v) {
  Bits b;
  b.f = v;
  if (width == 4) ((float *)p)[i] = v;
  else ((unsigned short *)p)[i] = v != v ? 0x7fc0 : (b.u + 0x7fff + (b.u >> 16 & 1)) >> 16;
}

DEVICE float swish(float g) { return g / (1 + expf(-g)); }

#ifndef STAND_IN
#define SHARED_TILE(name, n) __shared__ __align__(128) float name[n]

DEVICE i64 now() { i64 t; asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(t)); return t; }
DEVICE unsigned cluster_blocks() { unsigned n; asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(n)); return n; }
DEVICE unsigned dynamic_shared() { unsigned n; asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(n)); return n; }

// The whole block calls this to load the box of floats at (x, y), or at x if y is -1.
DEVICE void load_box(float *tile, int bytes, const TensorMap *map, int x, int y) {
  __shared__ __align__(8) unsigned long long barrier;
  unsigned bar = __cvta_generic_to_shared(&barrier), dst = __cvta_generic_to_shared(tile), done = 0;
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(bar) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(bar), "r"(bytes) : "memory");
    if (y < 0)
      asm volatile("cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3}], [%2];"
                   ::"r"(dst), "l"(map), "r"(bar), "r"(x) : "memory");
    else
      asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], [%2];"
                   ::"r"(dst), "l"(map), "r"(bar), "r"(x), "r"(y) : "memory");
  }
  __syncthreads();
  for (i64 give_up = now() + 1000000000; !done && now() < give_up;)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }" : "=r"(done) : "r"(bar) : "memory");
  __syncthreads();
  if (threadIdx.x == 0) asm volatile("mbarrier.inval.shared::cta.b64 [%0];" ::"r"(bar) : "memory");
}
#endif

KERNEL nothing() {}

KERNEL saxpy(float a, const float *x, float *y, int n) {
  if (THREAD < n) y[THREAD] += a * x[THREAD];
}

KERNEL widths(unsigned char a, i64 b, short c, double d, float e, Triple t, double *out) {
  out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = t.a, out[6] = t.b, out[7] = t.c;
}

KERNEL geometry(unsigned *out) {
  out[0] = gridDim.x, out[1] = gridDim.y, out[2] = gridDim.z, out[3] = blockDim.x, out[4] = blockDim.y, out[5] = blockDim.z;
  out[6] = cluster_blocks(), out[7] = dynamic_shared();
}

KERNEL count(unsigned *counter) { atomicAdd(counter, 1u); }

KERNEL spin(i64 nanoseconds) {
  for (i64 end = now() + nanoseconds; now() < end;) {}
}

KERNEL peek(const char *p, i64 offset, char *sink) {
  char c = ((const volatile char *)p)[offset];
  if (sink) *sink = c;
}

KERNEL poke(char *p, i64 offset) { p[offset] = 1; }

KERNEL tile(BY_VALUE TensorMap map, int x, int y, float *out) {
  SHARED_TILE(box, 8);
  load_box(box, sizeof box, &map, x, y);
  out[threadIdx.x] = box[threadIdx.x];
}

KERNEL silu(const void *x, void *out, i64 n, int d, int width) {
  i64 i = THREAD, at = i / d * 2 * d + i % d;
  if (i < n) put(out, i, width, swish(get(x, at, width)) * get(x, at + d, width));
}

KERNEL gate(const float *x, float *out, int rows, int d) {
  i64 i = THREAD, at = i / d * 2 * d + i % d;
  if (i < (i64)rows * d) out[i] = swish(x[at]) * x[at + d];
}

// The map is of x as one row, with a box of 256. A box starts at a multiple of 16 bytes.
KERNEL gate_boxes(BY_VALUE TensorMap map, float *out, int d) {
  SHARED_TILE(g, 256);
  SHARED_TILE(u, 256);
  int per_row = (d + 251) / 252, row = blockIdx.x / per_row, column = blockIdx.x % per_row * 252;
  int at = row * 2 * d + column, t = threadIdx.x;
  load_box(g, sizeof g, &map, at / 4 * 4, -1);
  load_box(u, sizeof u, &map, (at + d) / 4 * 4, -1);
  if (column + t < d) out[(i64)row * d + column + t] = swish(g[at % 4 + t]) * u[(at + d) % 4 + t];
}

KERNEL square_sum(const void *x, float *sums, int d, int width) {
  float sum = 0;
  for (int i = threadIdx.x; i < d; i += blockDim.x) {
    float v = get(x, (i64)blockIdx.x * d + i, width);
    sum += v * v;
  }
  atomicAdd(sums + blockIdx.x, sum);
}

KERNEL normalise(const void *x, const void *weight, const float *sums, void *out, float eps, int d, int width) {
  float scale = 1 / sqrtf(sums[blockIdx.x] / d + eps);
  for (i64 i = threadIdx.x, row = (i64)blockIdx.x * d; i < d; i += blockDim.x)
    put(out, row + i, width, get(x, row + i, width) * scale * get(weight, i, width));
}

// The log is a count followed by the marks so far.
KERNEL mark(unsigned *log, unsigned id, const void *unused) { log[++log[0]] = id; }

// Row t of out is the sum over its experts e of weight * W2[e] (swish(G[e] x) * U[e] x), where W13 stacks G on U.
KERNEL experts_up(const void *x, const int *ids, const void *w13, float *h, int hidden, int inter, int k, int width) {
  i64 pair = blockIdx.x, t = pair / k, e = ids[pair];
  for (int i = threadIdx.x; i < inter; i += blockDim.x) {
    float g = 0, u = 0;
    for (int j = 0; j < hidden; j++) {
      g += get(w13, (e * 2 * inter + i) * hidden + j, width) * get(x, t * hidden + j, width);
      u += get(w13, (e * 2 * inter + inter + i) * hidden + j, width) * get(x, t * hidden + j, width);
    }
    h[pair * inter + i] = swish(g) * u;
  }
}

KERNEL experts_down(const float *h, const int *ids, const float *weights, const void *w2, void *out, int hidden, int inter, int k, int width) {
  for (i64 j = threadIdx.x, t = blockIdx.x; j < hidden; j += blockDim.x) {
    float sum = 0;
    for (i64 pair = t * k; pair < t * k + k; pair++)
      for (int i = 0; i < inter; i++) sum += weights[pair] * get(w2, ((i64)ids[pair] * hidden + j) * inter + i, width) * h[pair * inter + i];
    put(out, t * hidden + j, width, sum);
  }
}
