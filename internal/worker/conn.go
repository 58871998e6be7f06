package worker

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync"
)

// maxReply bounds a frame from a child. Timing samples make the largest.
const maxReply = 8 << 20

var (
	// ErrProtocol means that a child sent something that it must not.
	ErrProtocol = errors.New("broke the worker protocol")
	// ErrUnsendable means that the sender is at fault: its value is no valid frame.
	ErrUnsendable = errors.New("cannot encode a frame")
)

// A Conn carries frames over a Unix socket. Send is safe for concurrent use;
// one goroutine receives. Close interrupts both.
type Conn struct {
	file *os.File
	mu   sync.Mutex
}

// Send writes v as one frame, with copies of the files' descriptors.
func (c *Conn) Send(v any, files ...*os.File) error {
	body, err := json.Marshal(v)
	if err != nil {
		return fmt.Errorf("%w: %v", ErrUnsendable, err)
	}
	if int64(len(body)) > math.MaxUint32 {
		return fmt.Errorf("%w of %d bytes", ErrUnsendable, len(body))
	}
	frame := append(binary.LittleEndian.AppendUint32(make([]byte, 0, 4+len(body)), uint32(len(body))), body...)
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(files) > 0 {
		n, err := sendFiles(c.file, frame[:4], files)
		if err != nil {
			return err
		}
		frame = frame[n:]
	}
	_, err = c.file.Write(frame)
	return err
}

// Receive decodes a child's next frame into v. Descriptors are discarded.
func (c *Conn) Receive(v any) error { return readFrame(c.file, maxReply, v) }

// SendBytes writes the bytes that the last frame announced.
func (c *Conn) SendBytes(data []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := c.file.Write(data)
	return err
}

// ReceiveBytes reads the bytes that the last frame announced. The caller bounds size.
func (c *Conn) ReceiveBytes(size int) ([]byte, error) {
	data := make([]byte, size)
	_, err := io.ReadFull(c.file, data)
	return data, err
}

// Close closes the socket.
func (c *Conn) Close() error { return c.file.Close() }

func readFrame(r io.Reader, limit uint32, v any) error {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return err
	}
	size := binary.LittleEndian.Uint32(head[:])
	if size > limit {
		return fmt.Errorf("%w: a frame of %d bytes", ErrProtocol, size)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	if err := json.Unmarshal(body, v); err != nil {
		return fmt.Errorf("%w: %v", ErrProtocol, err)
	}
	return nil
}

// ReceiveRequest decodes the host's next frame into v, and returns the file that came with it.
func (c *Conn) ReceiveRequest(v any) (*os.File, error) {
	var first [1]byte
	_, file, err := receiveFile(c.file, first[:])
	if err == nil {
		err = readFrame(io.MultiReader(bytes.NewReader(first[:]), c.file), math.MaxUint32, v)
	}
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("reading a request: %w", err)
	}
	return file, nil
}

// Host returns a child's connection to the process that started it.
func Host() (*Conn, error) { return newConn(3) }
