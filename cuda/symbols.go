package cuda

// A symbol is a driver function that the package calls.
type symbol struct {
	name  string // as exported, with the version suffix that cuda.h selects
	args  int
	since string // a CUDA release that has it
}

// symbols lists those below. It does not change once the package is initialised.
var symbols []*symbol

func declare(name string, args int, since string) *symbol {
	s := &symbol{name, args, since}
	symbols = append(symbols, s)
	return s
}

var (
	cuInit                    = declare("cuInit", 1, "10.0")
	cuDriverGetVersion        = declare("cuDriverGetVersion", 1, "10.0")
	cuGetErrorName            = declare("cuGetErrorName", 2, "10.0")
	cuGetErrorString          = declare("cuGetErrorString", 2, "10.0")
	cuDeviceGetCount          = declare("cuDeviceGetCount", 1, "10.0")
	cuDeviceGet               = declare("cuDeviceGet", 2, "10.0")
	cuDeviceGetName           = declare("cuDeviceGetName", 3, "10.0")
	cuDeviceGetAttribute      = declare("cuDeviceGetAttribute", 3, "10.0")
	cuDeviceTotalMem          = declare("cuDeviceTotalMem_v2", 2, "10.0")
	cuDevicePrimaryCtxRetain  = declare("cuDevicePrimaryCtxRetain", 2, "10.0")
	cuDevicePrimaryCtxRelease = declare("cuDevicePrimaryCtxRelease_v2", 1, "11.0")
	cuCtxGetCurrent           = declare("cuCtxGetCurrent", 1, "10.0")
	cuCtxSetCurrent           = declare("cuCtxSetCurrent", 1, "10.0")

	cuMemGetInfo        = declare("cuMemGetInfo_v2", 2, "10.0")
	cuMemAlloc          = declare("cuMemAlloc_v2", 2, "10.0")
	cuMemFree           = declare("cuMemFree_v2", 1, "10.0")
	cuMemHostAlloc      = declare("cuMemHostAlloc", 3, "10.0")
	cuMemFreeHost       = declare("cuMemFreeHost", 1, "10.0")
	cuMemHostRegister   = declare("cuMemHostRegister_v2", 3, "10.0")
	cuMemHostUnregister = declare("cuMemHostUnregister", 1, "10.0")
	cuMemcpyHtoDAsync   = declare("cuMemcpyHtoDAsync_v2", 4, "10.0")
	cuMemcpyDtoHAsync   = declare("cuMemcpyDtoHAsync_v2", 4, "10.0")
	cuMemcpyDtoDAsync   = declare("cuMemcpyDtoDAsync_v2", 4, "10.0")
	cuMemsetD8Async     = declare("cuMemsetD8Async", 4, "10.0")
	cuMemsetD16Async    = declare("cuMemsetD16Async", 4, "10.0")
	cuMemsetD32Async    = declare("cuMemsetD32Async", 4, "10.0")
	cuMemsetD2D32Async  = declare("cuMemsetD2D32Async", 6, "10.0")

	cuMemGetAllocationGranularity = declare("cuMemGetAllocationGranularity", 3, "10.2")
	cuMemAddressReserve           = declare("cuMemAddressReserve", 5, "10.2")
	cuMemAddressFree              = declare("cuMemAddressFree", 2, "10.2")
	cuMemCreate                   = declare("cuMemCreate", 4, "10.2")
	cuMemRelease                  = declare("cuMemRelease", 1, "10.2")
	cuMemMap                      = declare("cuMemMap", 5, "10.2")
	cuMemUnmap                    = declare("cuMemUnmap", 2, "10.2")
	cuMemSetAccess                = declare("cuMemSetAccess", 4, "10.2")

	cuModuleLoadDataEx         = declare("cuModuleLoadDataEx", 5, "10.0")
	cuModuleUnload             = declare("cuModuleUnload", 1, "10.0")
	cuModuleGetGlobal          = declare("cuModuleGetGlobal_v2", 4, "10.0")
	cuModuleGetFunctionCount   = declare("cuModuleGetFunctionCount", 2, "12.4")
	cuModuleEnumerateFunctions = declare("cuModuleEnumerateFunctions", 3, "12.4")
	cuFuncLoad                 = declare("cuFuncLoad", 1, "12.4")
	cuFuncGetName              = declare("cuFuncGetName", 2, "12.3")
	cuFuncGetParamInfo         = declare("cuFuncGetParamInfo", 4, "12.4")
	cuFuncGetAttribute         = declare("cuFuncGetAttribute", 3, "10.0")
	cuFuncSetAttribute         = declare("cuFuncSetAttribute", 3, "10.0")

	cuLibraryLoadData         = declare("cuLibraryLoadData", 8, "12.0")
	cuLibraryUnload           = declare("cuLibraryUnload", 1, "12.0")
	cuLibraryGetModule        = declare("cuLibraryGetModule", 2, "12.0")
	cuLibraryGetKernelCount   = declare("cuLibraryGetKernelCount", 2, "12.4")
	cuLibraryEnumerateKernels = declare("cuLibraryEnumerateKernels", 3, "12.4")
	cuKernelGetName           = declare("cuKernelGetName", 2, "12.3")
	cuKernelGetParamInfo      = declare("cuKernelGetParamInfo", 4, "12.4")
	cuKernelGetFunction       = declare("cuKernelGetFunction", 2, "12.0")

	cuLaunchKernelEx                            = declare("cuLaunchKernelEx", 4, "11.8")
	cuOccupancyMaxActiveBlocksPerMultiprocessor = declare("cuOccupancyMaxActiveBlocksPerMultiprocessor", 4, "10.0")
	cuOccupancyMaxPotentialBlockSize            = declare("cuOccupancyMaxPotentialBlockSize", 6, "10.0")
	cuOccupancyMaxActiveClusters                = declare("cuOccupancyMaxActiveClusters", 3, "11.8")
	cuTensorMapEncodeTiled                      = declare("cuTensorMapEncodeTiled", 12, "12.0")

	cuStreamCreateWithPriority = declare("cuStreamCreateWithPriority", 3, "10.0")
	cuStreamDestroy            = declare("cuStreamDestroy_v2", 1, "10.0")
	cuStreamSynchronize        = declare("cuStreamSynchronize", 1, "10.0")
	cuStreamQuery              = declare("cuStreamQuery", 1, "10.0")
	cuStreamWaitEvent          = declare("cuStreamWaitEvent", 3, "10.0")
	cuEventCreate              = declare("cuEventCreate", 2, "10.0")
	cuEventDestroy             = declare("cuEventDestroy_v2", 1, "10.0")
	cuEventRecord              = declare("cuEventRecord", 2, "10.0")
	cuEventSynchronize         = declare("cuEventSynchronize", 1, "10.0")
	cuEventQuery               = declare("cuEventQuery", 1, "10.0")
	cuEventElapsedTime         = declare("cuEventElapsedTime_v2", 3, "10.0")

	cuStreamBeginCapture        = declare("cuStreamBeginCapture_v2", 2, "10.1")
	cuStreamEndCapture          = declare("cuStreamEndCapture", 2, "10.0")
	cuGraphGetNodes             = declare("cuGraphGetNodes", 3, "10.0")
	cuGraphInstantiateWithFlags = declare("cuGraphInstantiateWithFlags", 3, "11.4")
	cuGraphDestroy              = declare("cuGraphDestroy", 1, "10.0")
	cuGraphLaunch               = declare("cuGraphLaunch", 2, "10.0")
	cuGraphExecDestroy          = declare("cuGraphExecDestroy", 1, "10.0")
)
