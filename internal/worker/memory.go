package worker

import (
	"errors"
	"os"
)

// A Memory is a block of bytes that a host shares with the children to which it sends File.
type Memory struct {
	File *os.File
	Data []byte
}

// NewMemory returns size bytes of zeroed shared memory. The size must be positive.
func NewMemory(size int) (*Memory, error) {
	file, err := memoryFile(size)
	if err != nil {
		return nil, err
	}
	data, err := mapFile(file, size)
	if err != nil {
		file.Close()
		return nil, err
	}
	return &Memory{File: file, Data: data}, nil
}

// OpenMemory maps, in a child, the file that its host sent. It closes the file.
func OpenMemory(file *os.File, size int) (*Memory, error) {
	defer file.Close()
	data, err := mapFile(file, size)
	return &Memory{Data: data}, err
}

// Close unmaps the memory. Data must not be touched afterwards.
func (m *Memory) Close() error {
	if m.File == nil {
		return unmap(m.Data)
	}
	return errors.Join(unmap(m.Data), m.File.Close())
}
