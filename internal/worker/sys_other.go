//go:build !linux && !darwin

package worker

import (
	"os"
	"syscall"
)

// Socket returns [ErrUnsupported].
func Socket() (*Conn, *os.File, error) { return nil, nil, ErrUnsupported }

// DescribeExit says how a process ended.
func DescribeExit(int) string { return "exited" }

func newConn(int) (*Conn, error)                          { return nil, ErrUnsupported }
func sendFiles(*os.File, []byte, []*os.File) (int, error) { return 0, ErrUnsupported }
func receiveFile(*os.File, []byte) (int, *os.File, error) { return 0, nil, ErrUnsupported }
func readNow(uintptr, []byte) (int, bool)                 { return 0, false }
func setBlocking(*os.File) error                          { return ErrUnsupported }
func memoryFile(int) (*os.File, error)                    { return nil, ErrUnsupported }
func mapFile(*os.File, int) ([]byte, error)               { return nil, ErrUnsupported }
func unmap([]byte) error                                  { return ErrUnsupported }
func ownGroup() *syscall.SysProcAttr                      { return nil }
func killGroup(int)                                       {}
func describeState(*os.ProcessState) string               { return "exited" }
func tryLock(*os.File) (bool, error)                      { return false, ErrUnsupported }
