package worker

import "os"

// memoryFile returns a file that has no name, as macOS has no memfd.
func memoryFile(size int) (*os.File, error) {
	f, err := os.CreateTemp("", "cacheon-")
	if err != nil {
		return nil, err
	}
	os.Remove(f.Name())
	if err := f.Truncate(int64(size)); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}
