package cuda

import (
	"fmt"
	"strings"
	"unsafe"

	"github.com/cacheon-go/cacheon/cuda/internal/dl"
)

var CheckImage = checkImage

// Values of cuda.h that the doc comments and the tests give as numbers.
const (
	ClusterSpread, ClusterLoadBalancing = 1, 2
	RequirePortable, AllowNonPortable   = 1, 2
	Float32, BFloat16                   = 7, 9
	L2Promotion128B                     = 2
)

// HeaderCheck returns C that compiles only if cuda.h agrees with this package.
func HeaderCheck() string {
	var b strings.Builder
	b.WriteString("#include <stddef.h>\n#include <cuda.h>\n#define TEXT(x) #x\n#define EXPANDED(x) TEXT(x)\n")
	equal := func(expr string, want any) { fmt.Fprintf(&b, "_Static_assert((%s) == %d, %[1]q);\n", expr, want) }
	all := func(prefix string, values map[string]any) {
		for name, v := range values {
			equal(prefix+name, v)
		}
	}
	for _, s := range symbols {
		plain := strings.TrimSuffix(s.name, "_v2")
		equal(fmt.Sprintf("__builtin_strcmp(EXPANDED(%s), %q)", plain, s.name), 0)
		equal(fmt.Sprintf("sizeof %s(%s)", plain, strings.Join(strings.Split(strings.Repeat("0", s.args), ""), ",")), 4)
	}

	var config launchConfig
	var attribute launchAttribute
	var prop memAllocationProp
	var access memAccessDesc
	all("", map[string]any{
		"sizeof(CUlaunchConfig)":                     unsafe.Sizeof(config),
		"offsetof(CUlaunchConfig, gridDimX)":         unsafe.Offsetof(config.grid),
		"offsetof(CUlaunchConfig, blockDimX)":        unsafe.Offsetof(config.block),
		"offsetof(CUlaunchConfig, sharedMemBytes)":   unsafe.Offsetof(config.sharedBytes),
		"offsetof(CUlaunchConfig, hStream)":          unsafe.Offsetof(config.stream),
		"offsetof(CUlaunchConfig, attrs)":            unsafe.Offsetof(config.attrs),
		"offsetof(CUlaunchConfig, numAttrs)":         unsafe.Offsetof(config.numAttrs),
		"sizeof(CUlaunchAttribute)":                  unsafe.Sizeof(attribute),
		"offsetof(CUlaunchAttribute, id)":            unsafe.Offsetof(attribute.id),
		"offsetof(CUlaunchAttribute, value)":         unsafe.Offsetof(attribute.value),
		"sizeof(CUmemAllocationProp)":                unsafe.Sizeof(prop),
		"offsetof(CUmemAllocationProp, type)":        unsafe.Offsetof(prop.kind),
		"offsetof(CUmemAllocationProp, location)":    unsafe.Offsetof(prop.location),
		"offsetof(CUmemAllocationProp, location.id)": unsafe.Offsetof(prop.location) + unsafe.Offsetof(prop.location.id),
		"sizeof(CUmemAccessDesc)":                    unsafe.Sizeof(access),
		"offsetof(CUmemAccessDesc, flags)":           unsafe.Offsetof(access.flags),
		"sizeof(CUtensorMap)":                        unsafe.Sizeof(TensorMap{}),
		"sizeof(CUdevice)":                           unsafe.Sizeof(Device{}.handle),
		"sizeof(CUdeviceptr)":                        unsafe.Sizeof(Ptr(0)),
		"sizeof(CUjit_option)":                       unsafe.Sizeof(jitOptions{}.keys[0]),
	})
	equal(fmt.Sprintf("%d %% _Alignof(CUtensorMap)", tensorMapAlignment), 0)
	all("CU_", map[string]any{
		"LAUNCH_PARAM_END_AS_INT": launchParamEnd, "LAUNCH_PARAM_BUFFER_POINTER_AS_INT": launchParamBufferPointer, "LAUNCH_PARAM_BUFFER_SIZE_AS_INT": launchParamBufferSize,
		"JIT_ERROR_LOG_BUFFER": jitErrorLogBuffer, "JIT_ERROR_LOG_BUFFER_SIZE_BYTES": jitErrorLogBufferSize,
		"STREAM_NON_BLOCKING": streamNonBlocking, "STREAM_CAPTURE_MODE_RELAXED": captureModeRelaxed,
		"MEM_ALLOCATION_TYPE_PINNED": memAllocationPinned, "MEM_LOCATION_TYPE_DEVICE": memLocationDevice,
		"MEM_ACCESS_FLAGS_PROT_READWRITE": memAccessReadWrite, "MEM_ALLOC_GRANULARITY_MINIMUM": granularityMinimum,
		"CLUSTER_SCHEDULING_POLICY_SPREAD": ClusterSpread, "CLUSTER_SCHEDULING_POLICY_LOAD_BALANCING": ClusterLoadBalancing,
	})
	all("CU_LAUNCH_ATTRIBUTE_", map[string]any{
		"COOPERATIVE": attrCooperative, "CLUSTER_DIMENSION": attrClusterDimension, "CLUSTER_SCHEDULING_POLICY_PREFERENCE": attrClusterScheduling,
		"PROGRAMMATIC_STREAM_SERIALIZATION": attrProgrammaticStream, "PRIORITY": attrPriority,
	})
	b.WriteString("#if CUDA_VERSION >= 13020\n")
	all("CU_", map[string]any{
		"LAUNCH_ATTRIBUTE_PORTABLE_CLUSTER_SIZE_MODE": attrPortableClusterMode, "LAUNCH_ATTRIBUTE_SHARED_MEMORY_MODE": attrSharedMemoryMode,
		"LAUNCH_PORTABLE_CLUSTER_MODE_REQUIRE_PORTABLE": RequirePortable, "LAUNCH_PORTABLE_CLUSTER_MODE_ALLOW_NON_PORTABLE": AllowNonPortable,
		"SHARED_MEMORY_MODE_REQUIRE_PORTABLE": RequirePortable, "SHARED_MEMORY_MODE_ALLOW_NON_PORTABLE": AllowNonPortable,
	})
	b.WriteString("#endif\n")
	all("CU_DEVICE_ATTRIBUTE_", map[string]any{
		"MAX_THREADS_PER_BLOCK": MaxThreadsPerBlock, "WARP_SIZE": WarpSize,
		"MULTIPROCESSOR_COUNT":                MultiprocessorCount,
		"L2_CACHE_SIZE":                       L2CacheSize,
		"MAX_SHARED_MEMORY_PER_BLOCK_OPTIN":   MaxSharedMemoryPerBlockOptin,
		"VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED": VirtualMemoryManagementSupported,
		"COMPUTE_CAPABILITY_MAJOR":            computeCapabilityMajor, "COMPUTE_CAPABILITY_MINOR": computeCapabilityMinor,
	})
	all("CU_FUNC_ATTRIBUTE_", map[string]any{
		"SHARED_SIZE_BYTES": KernelStaticSharedBytes,
		"LOCAL_SIZE_BYTES":  KernelLocalBytes, "NUM_REGS": KernelRegisters, "MAX_DYNAMIC_SHARED_SIZE_BYTES": KernelMaxDynamicSharedBytes,
		"PREFERRED_SHARED_MEMORY_CARVEOUT": KernelSharedMemoryCarveout, "NON_PORTABLE_CLUSTER_SIZE_ALLOWED": KernelNonPortableClusterSize,
	})
	all("CU_TENSOR_MAP_DATA_TYPE_", map[string]any{
		"FLOAT32":  Float32,
		"BFLOAT16": BFloat16,
	})
	all("CU_TENSOR_MAP_", map[string]any{
		"FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA": 1,
		"L2_PROMOTION_L2_128B":                L2Promotion128B,
	})
	all("CUDA_ERROR_", map[string]any{
		"INVALID_VALUE": ErrInvalidValue, "OUT_OF_MEMORY": ErrOutOfMemory, "INVALID_IMAGE": ErrInvalidImage, "NO_BINARY_FOR_GPU": ErrNoBinaryForGPU,
		"INVALID_PTX": ErrInvalidPTX, "UNSUPPORTED_PTX_VERSION": ErrUnsupportedPTXVersion, "NOT_FOUND": ErrNotFound, "NOT_READY": errNotReady,
		"ILLEGAL_ADDRESS":   ErrIllegalAddress,
		"ECC_UNCORRECTABLE": ErrECCUncorrectable, "NVLINK_UNCORRECTABLE": ErrNVLinkUncorrectable,
		"STREAM_CAPTURE_UNSUPPORTED": ErrCaptureUnsupported, "STREAM_CAPTURE_INVALIDATED": ErrCaptureInvalidated,
	})
	return b.String()
}

// MissingSymbols returns the functions that d lacks.
func (d *Driver) MissingSymbols() (names []string) {
	for s, f := range d.funcs {
		if f == 0 {
			names = append(names, s.name)
		}
	}
	return names
}

// LaunchAttributes returns the id and first three words of each attribute that config sends.
func LaunchAttributes(config LaunchConfig) (sent [][4]uint32, err error) {
	f := new(launchFrame)
	err = f.configure("Launch", &config, 0)
	for _, a := range f.attrs[:f.config.numAttrs] {
		sent = append(sent, [4]uint32{a.id, a.value[0], a.value[1], a.value[2]})
	}
	return sent, err
}

// LoopInC calls loop(cuLaunchKernelEx, function, stream, x, y, n) with the context current.
func (s *Stream) LoopInC(loop dl.Func, k *Kernel, x, y Ptr, n int) Code {
	c := s.life.ctx
	return Code(c.current.Call(loop, []uintptr{uintptr(c.device.driver.funcs[cuLaunchKernelEx]), k.handle, s.handle, uintptr(x), uintptr(y), uintptr(n)}))
}
