package cuda

import "structs"

// The driver's structs and private constants. TestHeader checks each against cuda.h.

// launchConfig is CUlaunchConfig.
type launchConfig struct {
	_           structs.HostLayout
	grid, block [3]uint32
	sharedBytes uint32
	stream      uintptr
	attrs       uintptr
	numAttrs    uint32
}

// launchAttribute is CUlaunchAttribute. Every value that we send is one to three 32-bit words.
type launchAttribute struct {
	_     structs.HostLayout
	id    uint32
	_     uint32
	value [16]uint32
}

// memLocation is CUmemLocation.
type memLocation struct {
	_        structs.HostLayout
	kind, id int32
}

// memAllocationProp is CUmemAllocationProp.
type memAllocationProp struct {
	_        structs.HostLayout
	kind     int32
	_        int32 // requestedHandleTypes
	location memLocation
	_        uintptr // win32HandleMetaData
	_        [8]byte // allocFlags
}

// memAccessDesc is CUmemAccessDesc.
type memAccessDesc struct {
	_        structs.HostLayout
	location memLocation
	flags    int32
}

const (
	attrCooperative         = 2
	attrClusterDimension    = 4
	attrClusterScheduling   = 5
	attrProgrammaticStream  = 6
	attrPriority            = 8
	attrPortableClusterMode = 17
	attrSharedMemoryMode    = 18

	launchParamEnd           = 0
	launchParamBufferPointer = 1
	launchParamBufferSize    = 2

	jitErrorLogBuffer     = 5
	jitErrorLogBufferSize = 6

	streamNonBlocking  = 1
	captureModeRelaxed = 2

	memAllocationPinned = 1
	memLocationDevice   = 1
	memAccessReadWrite  = 3
	granularityMinimum  = 0

	tensorMapAlignment = 128
)
