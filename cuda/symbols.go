package cuda

// A symbol is a driver function that the package calls.
type symbol int

const (
	cuInit symbol = iota
	cuDriverGetVersion
	cuGetErrorName
	cuGetErrorString
	cuDeviceGetCount
	cuDeviceGet
	cuDeviceGetName
	cuDeviceGetAttribute
	cuDeviceTotalMem
	cuDevicePrimaryCtxRetain
	cuDevicePrimaryCtxRelease
	cuCtxGetCurrent
	cuCtxSetCurrent

	cuMemGetInfo
	cuMemAlloc
	cuMemFree
	cuMemHostAlloc
	cuMemFreeHost
	cuMemHostRegister
	cuMemHostUnregister
	cuMemcpyHtoDAsync
	cuMemcpyDtoHAsync
	cuMemcpyDtoDAsync
	cuMemsetD8Async
	cuMemsetD16Async
	cuMemsetD32Async
	cuMemsetD2D32Async

	cuMemGetAllocationGranularity
	cuMemAddressReserve
	cuMemAddressFree
	cuMemCreate
	cuMemRelease
	cuMemMap
	cuMemUnmap
	cuMemSetAccess

	cuModuleLoadDataEx
	cuModuleUnload
	cuModuleGetGlobal
	cuModuleGetFunctionCount
	cuModuleEnumerateFunctions
	cuFuncLoad
	cuFuncGetName
	cuFuncGetParamInfo
	cuFuncGetAttribute
	cuFuncSetAttribute

	cuLibraryLoadData
	cuLibraryUnload
	cuLibraryGetModule
	cuLibraryGetKernelCount
	cuLibraryEnumerateKernels
	cuKernelGetName
	cuKernelGetParamInfo
	cuKernelGetFunction

	cuLaunchKernelEx
	cuOccupancyMaxActiveBlocksPerMultiprocessor
	cuOccupancyMaxPotentialBlockSize
	cuOccupancyMaxActiveClusters
	cuTensorMapEncodeTiled

	cuStreamCreateWithPriority
	cuStreamDestroy
	cuStreamSynchronize
	cuStreamQuery
	cuStreamWaitEvent
	cuEventCreate
	cuEventDestroy
	cuEventRecord
	cuEventSynchronize
	cuEventQuery
	cuEventElapsedTime

	cuStreamBeginCapture
	cuStreamEndCapture
	cuGraphGetNodes
	cuGraphInstantiateWithFlags
	cuGraphDestroy
	cuGraphLaunch
	cuGraphExecDestroy

	symbolCount
)

// symbols gives each function's exported name, with the version suffix that
// cuda.h selects, its number of arguments, and a CUDA release that has it.
var symbols = [symbolCount]struct {
	name  string
	args  int
	since string
}{
	cuInit:                    {"cuInit", 1, "10.0"},
	cuDriverGetVersion:        {"cuDriverGetVersion", 1, "10.0"},
	cuGetErrorName:            {"cuGetErrorName", 2, "10.0"},
	cuGetErrorString:          {"cuGetErrorString", 2, "10.0"},
	cuDeviceGetCount:          {"cuDeviceGetCount", 1, "10.0"},
	cuDeviceGet:               {"cuDeviceGet", 2, "10.0"},
	cuDeviceGetName:           {"cuDeviceGetName", 3, "10.0"},
	cuDeviceGetAttribute:      {"cuDeviceGetAttribute", 3, "10.0"},
	cuDeviceTotalMem:          {"cuDeviceTotalMem_v2", 2, "10.0"},
	cuDevicePrimaryCtxRetain:  {"cuDevicePrimaryCtxRetain", 2, "10.0"},
	cuDevicePrimaryCtxRelease: {"cuDevicePrimaryCtxRelease_v2", 1, "11.0"},
	cuCtxGetCurrent:           {"cuCtxGetCurrent", 1, "10.0"},
	cuCtxSetCurrent:           {"cuCtxSetCurrent", 1, "10.0"},

	cuMemGetInfo:        {"cuMemGetInfo_v2", 2, "10.0"},
	cuMemAlloc:          {"cuMemAlloc_v2", 2, "10.0"},
	cuMemFree:           {"cuMemFree_v2", 1, "10.0"},
	cuMemHostAlloc:      {"cuMemHostAlloc", 3, "10.0"},
	cuMemFreeHost:       {"cuMemFreeHost", 1, "10.0"},
	cuMemHostRegister:   {"cuMemHostRegister_v2", 3, "10.0"},
	cuMemHostUnregister: {"cuMemHostUnregister", 1, "10.0"},
	cuMemcpyHtoDAsync:   {"cuMemcpyHtoDAsync_v2", 4, "10.0"},
	cuMemcpyDtoHAsync:   {"cuMemcpyDtoHAsync_v2", 4, "10.0"},
	cuMemcpyDtoDAsync:   {"cuMemcpyDtoDAsync_v2", 4, "10.0"},
	cuMemsetD8Async:     {"cuMemsetD8Async", 4, "10.0"},
	cuMemsetD16Async:    {"cuMemsetD16Async", 4, "10.0"},
	cuMemsetD32Async:    {"cuMemsetD32Async", 4, "10.0"},
	cuMemsetD2D32Async:  {"cuMemsetD2D32Async", 6, "10.0"},

	cuMemGetAllocationGranularity: {"cuMemGetAllocationGranularity", 3, "10.2"},
	cuMemAddressReserve:           {"cuMemAddressReserve", 5, "10.2"},
	cuMemAddressFree:              {"cuMemAddressFree", 2, "10.2"},
	cuMemCreate:                   {"cuMemCreate", 4, "10.2"},
	cuMemRelease:                  {"cuMemRelease", 1, "10.2"},
	cuMemMap:                      {"cuMemMap", 5, "10.2"},
	cuMemUnmap:                    {"cuMemUnmap", 2, "10.2"},
	cuMemSetAccess:                {"cuMemSetAccess", 4, "10.2"},

	cuModuleLoadDataEx:         {"cuModuleLoadDataEx", 5, "10.0"},
	cuModuleUnload:             {"cuModuleUnload", 1, "10.0"},
	cuModuleGetGlobal:          {"cuModuleGetGlobal_v2", 4, "10.0"},
	cuModuleGetFunctionCount:   {"cuModuleGetFunctionCount", 2, "12.4"},
	cuModuleEnumerateFunctions: {"cuModuleEnumerateFunctions", 3, "12.4"},
	cuFuncLoad:                 {"cuFuncLoad", 1, "12.4"},
	cuFuncGetName:              {"cuFuncGetName", 2, "12.3"},
	cuFuncGetParamInfo:         {"cuFuncGetParamInfo", 4, "12.4"},
	cuFuncGetAttribute:         {"cuFuncGetAttribute", 3, "10.0"},
	cuFuncSetAttribute:         {"cuFuncSetAttribute", 3, "10.0"},

	cuLibraryLoadData:         {"cuLibraryLoadData", 8, "12.0"},
	cuLibraryUnload:           {"cuLibraryUnload", 1, "12.0"},
	cuLibraryGetModule:        {"cuLibraryGetModule", 2, "12.0"},
	cuLibraryGetKernelCount:   {"cuLibraryGetKernelCount", 2, "12.4"},
	cuLibraryEnumerateKernels: {"cuLibraryEnumerateKernels", 3, "12.4"},
	cuKernelGetName:           {"cuKernelGetName", 2, "12.3"},
	cuKernelGetParamInfo:      {"cuKernelGetParamInfo", 4, "12.4"},
	cuKernelGetFunction:       {"cuKernelGetFunction", 2, "12.0"},

	cuLaunchKernelEx: {"cuLaunchKernelEx", 4, "11.8"},
	cuOccupancyMaxActiveBlocksPerMultiprocessor: {"cuOccupancyMaxActiveBlocksPerMultiprocessor", 4, "10.0"},
	cuOccupancyMaxPotentialBlockSize:            {"cuOccupancyMaxPotentialBlockSize", 6, "10.0"},
	cuOccupancyMaxActiveClusters:                {"cuOccupancyMaxActiveClusters", 3, "11.8"},
	cuTensorMapEncodeTiled:                      {"cuTensorMapEncodeTiled", 12, "12.0"},

	cuStreamCreateWithPriority: {"cuStreamCreateWithPriority", 3, "10.0"},
	cuStreamDestroy:            {"cuStreamDestroy_v2", 1, "10.0"},
	cuStreamSynchronize:        {"cuStreamSynchronize", 1, "10.0"},
	cuStreamQuery:              {"cuStreamQuery", 1, "10.0"},
	cuStreamWaitEvent:          {"cuStreamWaitEvent", 3, "10.0"},
	cuEventCreate:              {"cuEventCreate", 2, "10.0"},
	cuEventDestroy:             {"cuEventDestroy_v2", 1, "10.0"},
	cuEventRecord:              {"cuEventRecord", 2, "10.0"},
	cuEventSynchronize:         {"cuEventSynchronize", 1, "10.0"},
	cuEventQuery:               {"cuEventQuery", 1, "10.0"},
	cuEventElapsedTime:         {"cuEventElapsedTime_v2", 3, "10.0"},

	cuStreamBeginCapture:        {"cuStreamBeginCapture_v2", 2, "10.1"},
	cuStreamEndCapture:          {"cuStreamEndCapture", 2, "10.0"},
	cuGraphGetNodes:             {"cuGraphGetNodes", 3, "10.0"},
	cuGraphInstantiateWithFlags: {"cuGraphInstantiateWithFlags", 3, "11.4"},
	cuGraphDestroy:              {"cuGraphDestroy", 1, "10.0"},
	cuGraphLaunch:               {"cuGraphLaunch", 2, "10.0"},
	cuGraphExecDestroy:          {"cuGraphExecDestroy", 1, "10.0"},
}
