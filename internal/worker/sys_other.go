//go:build !linux && !darwin

package worker

import (
	"errors"
	"os"
	"syscall"
)

var errUnsupported = errors.New("running a kernel in a worker needs Linux or macOS")

// Socket returns an error: this system cannot run workers.
func Socket() (*Conn, *os.File, error) { return nil, nil, errUnsupported }

func newConn(int) (*Conn, error)                          { return nil, errUnsupported }
func sendFiles(*os.File, []byte, []*os.File) (int, error) { return 0, errUnsupported }
func receiveFile(*os.File, []byte) (int, *os.File, error) { return 0, nil, errUnsupported }
func readNow(uintptr, []byte) (int, bool)                 { return 0, false }
func setBlocking(*os.File) error                          { return errUnsupported }
func memoryFile(int) (*os.File, error)                    { return nil, errUnsupported }
func mapFile(*os.File, int) ([]byte, error)               { return nil, errUnsupported }
func unmap([]byte) error                                  { return errUnsupported }
func ownGroup() *syscall.SysProcAttr                      { return nil }
func killGroup(int)                                       {}
func exitCode(*os.ProcessState) int                       { return 0 }
func describeExit(int) string                             { return "exited" }
func tryLock(*os.File) (bool, error)                      { return false, errUnsupported }
