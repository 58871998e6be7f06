package cuda

import (
	"cmp"
	"fmt"
	"unsafe"

	"github.com/cacheon-go/cacheon/cuda/internal/dl"
)

// A Device is a GPU.
type Device struct {
	Ordinal      int    // its place among the visible devices
	Name         string // "NVIDIA H100 80GB HBM3"
	Major, Minor int    // compute capability
	Memory       int64  // bytes

	driver *Driver
	handle int32
}

// Devices returns the visible GPUs in order.
func (d *Driver) Devices() ([]Device, error) {
	var n int32
	if err := d.call(cuDeviceGetCount, uintptr(unsafe.Pointer(&n))); err != nil {
		return nil, err
	}
	devices := make([]Device, n)
	for i := range devices {
		var err error
		if devices[i], err = d.Device(i); err != nil {
			return nil, err
		}
	}
	return devices, nil
}

// Device returns the GPU with that ordinal.
func (d *Driver) Device(ordinal int) (Device, error) {
	if int(int32(ordinal)) != ordinal {
		return Device{}, invalid("Device", "there is no device %d", ordinal)
	}
	dev := Device{Ordinal: ordinal, driver: d}
	if err := d.call(cuDeviceGet, uintptr(unsafe.Pointer(&dev.handle)), uintptr(ordinal)); err != nil {
		return Device{}, err
	}
	var name [257]byte
	var errMajor, errMinor error
	dev.Major, errMajor = dev.Attribute(computeCapabilityMajor)
	dev.Minor, errMinor = dev.Attribute(computeCapabilityMinor)
	err := cmp.Or(errMajor, errMinor,
		d.call(cuDeviceGetName, uintptr(unsafe.Pointer(&name)), uintptr(len(name)-1), uintptr(dev.handle)),
		d.call(cuDeviceTotalMem, uintptr(unsafe.Pointer(&dev.Memory)), uintptr(dev.handle)))
	dev.Name = dl.GoString(&name[0])
	return dev, err
}

// Arch returns the device's architecture as compilers spell it, such as "sm_90".
func (d Device) Arch() string { return fmt.Sprintf("sm_%d%d", d.Major, d.Minor) }

// A DeviceAttribute is a CUdevice_attribute. Values that have no name here may be used too.
type DeviceAttribute int32

// Device attributes. Sizes are in bytes, and booleans are 0 or 1.
const (
	MaxThreadsPerBlock               DeviceAttribute = 1
	WarpSize                         DeviceAttribute = 10
	MultiprocessorCount              DeviceAttribute = 16
	L2CacheSize                      DeviceAttribute = 38
	MaxSharedMemoryPerBlockOptin     DeviceAttribute = 97
	VirtualMemoryManagementSupported DeviceAttribute = 102

	computeCapabilityMajor DeviceAttribute = 75
	computeCapabilityMinor DeviceAttribute = 76
)

// Attribute returns a property of the device.
func (d Device) Attribute(a DeviceAttribute) (int, error) {
	if d.driver == nil {
		return 0, invalid("Attribute", "the device did not come from a driver")
	}
	var v int32
	err := d.driver.call(cuDeviceGetAttribute, uintptr(unsafe.Pointer(&v)), uintptr(a), uintptr(d.handle))
	return int(v), err
}
