// A stand-in for libcuda.so.1. Device memory is host memory, work runs as it is
// queued, and an image is text whose ".entry NAME" lines pick from kernels.cu.
// Like the real one it needs a current context, faults on unmapped memory, and
// fails for good after a fault. Its free memory falls by a byte for each live
// object, which shows leaks.
#define _GNU_SOURCE
#include <math.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

// What kernels see. One runs at a time.
static struct { unsigned x, y, z; } threadIdx, blockIdx, blockDim, gridDim;
static unsigned cluster_size, shared_size;
#define STAND_IN
#define KERNEL static void
#define DEVICE static inline
#define BY_VALUE const
#define SHARED_TILE(name, n) static float name[n]
#define atomicAdd(p, v) (*(p) += (v))
#define cluster_blocks() cluster_size
#define dynamic_shared() shared_size

static long long now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1000000000LL + t.tv_nsec;
}

typedef struct { float *base; uint64_t dims[2], stride; unsigned box[2]; } Map;

static void load_box(float *tile, int bytes, const void *opaque, int x, int y) {
  const Map *m = opaque;
  for (unsigned i = 0; threadIdx.x == 0 && i < bytes / 4; i++) {
    uint64_t column = x + i % m->box[0], row = y < 0 ? 0 : y + i / m->box[0];
    tile[i] = column < m->dims[0] && row < m->dims[1] ? m->base[row * m->stride / 4 + column] : 0;
  }
}

#include "kernels.cu"

typedef struct { const char *name; void (*run)(const void *); size_t count, layout[12][2]; } Builtin;
#include "table.h" // Builtin builtins[], made from the signatures

typedef struct { const Builtin *is; int attributes[16]; } Function;
typedef struct { int count; Function functions[32]; unsigned total; } Module;
typedef struct { unsigned id, pad, value[16]; } Attribute;
typedef struct { unsigned grid[3], block[3], shared; struct Stream *stream; Attribute *attrs; unsigned count; } Config;
typedef struct {
  _Alignas(64) char params[256];
  const Builtin *kernel; // or else a copy from src, or else a fill
  Config config;
  unsigned cluster, value;
  char *dst;
  const char *src;
  size_t count, width, pitch;
} Node;
typedef struct { int count, invalid; Node nodes[64]; struct Stream *members[8]; int joined; } Graph;
typedef struct Stream { Graph *capture; } Stream;
typedef struct { long long at; Graph *capture; } Event;

enum { INVALID = 1, PAGE = 1 << 16 };
static __thread void *current;
static _Atomic int sticky, live;
static pthread_mutex_t device = PTHREAD_MUTEX_INITIALIZER;
static volatile pthread_t running;
static sigjmp_buf escape;
static struct sigaction previous;

#define ENTER if (!current) return 201; if (sticky) return sticky
#define MAKE(p) (live++, memset(*(p) = aligned_alloc(64, (sizeof **(p) + 63) / 64 * 64), 0, sizeof **(p)), 0)
#define DROP(p) (live--, free(p), 0)

static void on_fault(int signal, siginfo_t *info, void *context) {
  if (pthread_equal(running, pthread_self())) siglongjmp(escape, 1);
  previous.sa_sigaction(signal, info, context);
}

__attribute__((constructor)) static void catch_faults(void) {
  struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  sigfillset(&action.sa_mask);
  sigaction(SIGSEGV, &action, &previous);
}

#define EACH(index, extent) \
  for (index.z = 0; index.z < extent.z; index.z++) for (index.y = 0; index.y < extent.y; index.y++) for (index.x = 0; index.x < extent.x; index.x++)

static void execute(const Node *n) {
  pthread_mutex_lock(&device);
  running = pthread_self();
  if (sticky || sigsetjmp(escape, 1)) sticky = 700;
  else if (n->kernel) {
    memcpy(&gridDim, n->config.grid, 12), memcpy(&blockDim, n->config.block, 12);
    cluster_size = n->cluster, shared_size = n->config.shared;
    EACH(blockIdx, gridDim) EACH(threadIdx, blockDim) n->kernel->run(n->params);
  } else if (n->src) memmove(n->dst, n->src, n->count);
  else if (n->count < 1 << 26) // larger fills only flush a cache that is not there
    for (size_t i = 0; i < n->count; i++) memcpy(n->dst + i * n->pitch, &n->value, n->width);
  running = 0;
  pthread_mutex_unlock(&device);
}

static int queue(Stream *s, const Node *n) {
  ENTER;
  if (!s->capture) return execute(n), 0;
  if (s->capture->invalid) return 901;
  if (s->capture->count == 64) return 2;
  s->capture->nodes[s->capture->count++] = *n;
  return 0;
}

static const struct { int code; const char *name, *text; } errors[] = {
  {1, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
  {2, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
  {100, "CUDA_ERROR_NO_DEVICE", "no CUDA-capable device is detected"},
  {201, "CUDA_ERROR_INVALID_CONTEXT", "invalid device context"},
  {218, "CUDA_ERROR_INVALID_PTX", "a PTX JIT compilation failed"},
  {700, "CUDA_ERROR_ILLEGAL_ADDRESS", "an illegal memory access was encountered"},
  {900, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", "operation not permitted when stream is capturing"},
};

static int describe(int code, const char **out, int name) {
  for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
    if (errors[i].code == code) return *out = name ? errors[i].name : errors[i].text, 0;
  return *out = NULL, INVALID;
}

int cuGetErrorName(int code, const char **out) { return describe(code, out, 1); }
int cuGetErrorString(int code, const char **out) { return describe(code, out, 0); }

#ifdef NO_DEVICE
int cuInit(unsigned flags) { return 100; }
#else
int cuInit(unsigned flags) { return 0; }
#endif
int cuDeviceGetCount(int *n) { return *n = 1, 0; }
int cuDeviceGet(int *dev, int ordinal) { return *dev = 0, ordinal ? 101 : 0; }
int cuDeviceGetName(char *name, int size, int dev) { return snprintf(name, size, "Stand-in"), 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int dev) { return *bytes = 8ULL << 30, 0; }
int cuDeviceGetAttribute(int *v, int a, int dev) { return *v = a == 75 ? 9 : a == 76 ? 0 : a == 10 ? 32 : 1, a > 0 && a < 150 ? 0 : INVALID; }
int cuDevicePrimaryCtxRetain(void **ctx, int dev) { return live++, *ctx = &device, sticky; }
int cuDevicePrimaryCtxRelease_v2(int dev) { return live--, 0; }
int cuCtxGetCurrent(void **ctx) { return *ctx = current, 0; }
int cuCtxSetCurrent(void *ctx) { return current = ctx, 0; }

int cuMemGetInfo_v2(size_t *free, size_t *total) { ENTER; return *total = 8ULL << 30, *free = *total - live, 0; }
int cuMemAlloc_v2(void **p, size_t n) { ENTER; return !n ? INVALID : n > 8ULL << 30 || posix_memalign(p, 512, n) ? 2 : (live++, 0); }
int cuMemFree_v2(void *p) { ENTER; return DROP(p); }
int cuMemHostAlloc(void **p, size_t n, unsigned flags) { return cuMemAlloc_v2(p, n); }
int cuMemFreeHost(void *p) { return cuMemFree_v2(p); }
int cuMemHostRegister_v2(void *p, size_t n, unsigned flags) { ENTER; return live++, 0; }
int cuMemHostUnregister(void *p) { ENTER; return live--, 0; }

int cuMemcpyDtoDAsync_v2(char *dst, const char *src, size_t n, Stream *s) { return queue(s, &(Node){.dst = dst, .src = src, .count = n}); }
int cuMemcpyHtoDAsync_v2(char *dst, const char *src, size_t n, Stream *s) { return cuMemcpyDtoDAsync_v2(dst, src, n, s); }
int cuMemcpyDtoHAsync_v2(char *dst, const char *src, size_t n, Stream *s) { return cuMemcpyDtoDAsync_v2(dst, src, n, s); }

static int fill(char *p, size_t pitch, unsigned v, size_t width, size_t n, Stream *s) {
  return queue(s, &(Node){.dst = p, .pitch = pitch, .value = v, .width = width, .count = n});
}
int cuMemsetD8Async(char *p, unsigned char v, size_t n, Stream *s) { return fill(p, 1, v, 1, n, s); }
int cuMemsetD16Async(char *p, unsigned short v, size_t n, Stream *s) { return fill(p, 2, v, 2, n, s); }
int cuMemsetD32Async(char *p, unsigned v, size_t n, Stream *s) { return fill(p, 4, v, 4, n, s); }
int cuMemsetD2D32Async(char *p, size_t pitch, unsigned v, size_t w, size_t h, Stream *s) { return w != 1 ? INVALID : fill(p, pitch, v, 4, h, s); }

int cuMemGetAllocationGranularity(size_t *n, const int *prop, int option) { return *n = PAGE, prop[0] == 1 && prop[2] == 1 ? 0 : INVALID; }
int cuMemCreate(uint64_t *handle, size_t n, const int *prop, uint64_t flags) { ENTER; return n % PAGE ? INVALID : (live++, *handle = n, 0); }
int cuMemRelease(uint64_t handle) { return live--, 0; }
int cuMemAddressReserve(void **p, size_t n, size_t align, void *hint, uint64_t flags) { return live++, *p = mmap(0, n, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0; }
int cuMemAddressFree(void *p, size_t n) { return live--, munmap(p, n); }
int cuMemMap(void *p, size_t n, size_t offset, uint64_t handle, uint64_t flags) { return n != handle ? INVALID : (live++, 0); }
int cuMemUnmap(void *p, size_t n) { return live--, mprotect(p, n, PROT_NONE); }
int cuMemSetAccess(void *p, size_t n, const int *desc, size_t count) { return desc[2] != 3 ? INVALID : mprotect(p, n, PROT_READ | PROT_WRITE); }

int cuModuleLoadDataEx(Module **out, const char *image, unsigned n, const int *keys, void **values) {
  ENTER;
#ifdef OLDER_THAN_NVRTC
  if (image[0] == 0x7f) return 200;
#endif
  if (!strstr(image, ".version")) return image[0] == 0x7f ? 209 : 200;
  Module m = {.total = 7};
  char name[128];
  for (const char *p = image; (p = strstr(p, ".entry ")) && sscanf(p += 7, "%127[A-Za-z0-9_]", name) == 1; m.count++) {
    for (size_t i = 0; i < sizeof builtins / sizeof *builtins; i++)
      if (!strcmp(builtins[i].name, name)) m.functions[m.count] = (Function){builtins + i, {[0] = 1024, [4] = 16, [8] = 48 << 10}};
    if (m.functions[m.count].is) continue;
    if (n == 2 && keys[0] == 5 && keys[1] == 6) snprintf(values[0], (size_t)values[1], "ptxas application ptx input, line 2; fatal   : Parsing error near '%s'", name);
    return 218;
  }
  return MAKE(out), **out = m, 0;
}
int cuModuleUnload(Module *m) { ENTER; return DROP(m); }
int cuModuleGetGlobal_v2(void **p, size_t *n, Module *m, const char *name) { ENTER; return *p = &m->total, *n = 4, strcmp(name, "total") ? 500 : 0; }
int cuFuncGetAttribute(int *v, unsigned a, Function *f) { ENTER; return a > 15 ? INVALID : (*v = f->attributes[a], 0); }
int cuFuncSetAttribute(Function *f, unsigned a, int v) { ENTER; return a < 8 || a > 15 || v > 227 << 10 ? INVALID : (f->attributes[a] = v, 0); }

int cuLibraryLoadData(Module **m, const char *image, const int *keys, void **values, unsigned n, void *a, void *b, unsigned c) {
  return cuModuleLoadDataEx(m, image, 0, keys, values); // with no log, as when compilation is lazy
}
int cuLibraryUnload(Module *m) { return DROP(m); }
int cuLibraryGetModule(Module **out, Module *m) { ENTER; return *out = m, 0; }
int cuKernelGetFunction(Function **out, Function *f) { ENTER; return *out = f, 0; }

#ifdef OLD
int cuDriverGetVersion(int *v) { return *v = 12020, 0; }
#define cuEventElapsedTime_v2 cuEventElapsedTime
#else
int cuDriverGetVersion(int *v) { return *v = 13000, 0; }
int cuModuleGetFunctionCount(unsigned *n, Module *m) { return *n = m->count, 0; }
int cuModuleEnumerateFunctions(Function **out, unsigned n, Module *m) {
  for (unsigned i = 0; i < n; i++) out[i] = m->functions + i;
  return 0;
}
int cuFuncLoad(Function *f) { ENTER; return 0; }
int cuFuncGetName(const char **name, Function *f) { return *name = f->is->name, 0; }
int cuFuncGetParamInfo(Function *f, size_t i, size_t *offset, size_t *size) {
  return i >= f->is->count ? INVALID : (*offset = f->is->layout[i][0], *size = f->is->layout[i][1], 0);
}
int cuLibraryGetKernelCount(unsigned *n, Module *m) { return cuModuleGetFunctionCount(n, m); }
int cuLibraryEnumerateKernels(Function **out, unsigned n, Module *m) { return cuModuleEnumerateFunctions(out, n, m); }
int cuKernelGetName(const char **name, Function *f) { return cuFuncGetName(name, f); }
int cuKernelGetParamInfo(Function *f, size_t i, size_t *offset, size_t *size) { return cuFuncGetParamInfo(f, i, offset, size); }
#endif

int cuLaunchKernelEx(const Config *c, Function *f, void **params, void **extra) {
  Node n = {.kernel = f->is, .config = *c, .cluster = 1};
  const size_t(*layout)[2] = f->is->layout, count = f->is->count;
  if (c->block[0] * c->block[1] * c->block[2] > 1024 || c->shared > f->attributes[8]) return INVALID;
  for (unsigned i = 0; i < c->count; i++)
    if (c->attrs[i].id == 4) n.cluster = c->attrs[i].value[0] * c->attrs[i].value[1] * c->attrs[i].value[2];
  if (params) {
    for (size_t i = 0; i < count; i++) memcpy(n.params + layout[i][0], params[i], layout[i][1]);
  } else if (count) {
    size_t size = layout[count - 1][0] + layout[count - 1][1];
    if (!extra || extra[0] != (void *)1 || extra[2] != (void *)2 || extra[4] || *(size_t *)extra[3] != size) return INVALID;
    memcpy(n.params, extra[1], size);
  }
  return queue(c->stream, &n);
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *n, Function *f, int threads, size_t shared) {
  ENTER;
  return threads <= 0 ? INVALID : (*n = fmin(2048 / threads, (228 << 10) / (shared + 1024)), 0);
}
int cuOccupancyMaxPotentialBlockSize(int *grid, int *block, Function *f, void *callback, size_t shared, int limit) { ENTER; return *grid = 2, *block = 1024, 0; }
int cuOccupancyMaxActiveClusters(int *n, Function *f, const Config *c) { ENTER; return c->count ? (*n = 64 / c->attrs[0].value[0], 0) : INVALID; }

int cuTensorMapEncodeTiled(Map *m, int type, unsigned rank, float *base, const uint64_t *dims, const uint64_t *strides,
                           const unsigned *box, const unsigned *steps, int interleave, int swizzle, int l2, int oob) {
  ENTER;
  if ((uintptr_t)m % 64 || (uintptr_t)base % 16 || type != 7 || rank > 2 || steps[0] != 1 || box[0] > 256 || interleave || swizzle || l2 > 3 || oob > 1) return INVALID;
  *m = (Map){base, {dims[0], rank > 1 ? dims[1] : 1}, rank > 1 ? strides[0] : 0, {box[0], rank > 1 ? box[1] : 1}};
  return 0;
}

int cuStreamCreateWithPriority(Stream **s, unsigned flags, int priority) { ENTER; return MAKE(s); }
int cuStreamDestroy_v2(Stream *s) { ENTER; return DROP(s); }
int cuStreamSynchronize(Stream *s) { ENTER; return s->capture ? (s->capture->invalid = 1, 900) : 0; }
int cuStreamQuery(Stream *s) { return cuStreamSynchronize(s); }

static void join(Graph *g, Stream *s) { s->capture = g, g->members[g->joined++] = s; }
int cuStreamWaitEvent(Stream *s, Event *e, unsigned flags) { ENTER; return e->capture && !s->capture ? (join(e->capture, s), 0) : 0; }
int cuEventCreate(Event **e, unsigned flags) { ENTER; return MAKE(e); }
int cuEventDestroy_v2(Event *e) { ENTER; return DROP(e); }
int cuEventRecord(Event *e, Stream *s) { ENTER; return *e = (Event){now(), s->capture}, 0; }
int cuEventSynchronize(Event *e) { ENTER; return 0; }
int cuEventQuery(Event *e) { ENTER; return 0; }
int cuEventElapsedTime_v2(float *ms, Event *a, Event *b) { ENTER; return *ms = (b->at - a->at) / 1e6, a->at && b->at ? 0 : 400; }

int cuStreamBeginCapture_v2(Stream *s, int mode) {
  ENTER;
  Graph *g;
  return s->capture || mode != 2 ? 401 : (MAKE(&g), join(g, s), 0);
}
int cuStreamEndCapture(Stream *s, Graph **out) {
  ENTER;
  Graph *g = s->capture;
  if (!g) return 401;
  while (g->joined) g->members[--g->joined]->capture = NULL;
  return g->invalid ? (DROP(g), 901) : (*out = g, 0);
}
int cuGraphGetNodes(Graph *g, void *nodes, size_t *n) { return *n = g->count, 0; }
int cuGraphInstantiateWithFlags(Graph **out, Graph *g, uint64_t flags) { ENTER; return MAKE(out), **out = *g, 0; }
int cuGraphDestroy(Graph *g) { return DROP(g); }
int cuGraphExecDestroy(Graph *g) { return DROP(g); }
int cuGraphLaunch(Graph *g, Stream *s) {
  ENTER;
  for (int i = 0; i < g->count; i++) queue(s, g->nodes + i);
  return 0;
}
