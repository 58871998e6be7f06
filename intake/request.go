package intake

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"unicode/utf8"

	"github.com/cacheon-go/cacheon/internal/text/canonjson"
	"github.com/cacheon-go/cacheon/manifest"
)

// A RequestError says that a call was refused for what it asked, and changed
// nothing. A service answers it with a status of 4xx. Any other error from this
// package or its ledger is the service's own: its disk, its keys or its settings.
type RequestError struct {
	// Field names the input at fault, such as "author", "body", "id" or "result".
	Field string
	Err   error
}

// Error returns the text of Err.
func (e *RequestError) Error() string { return fmt.Sprint(e.Err) }

// Unwrap returns Err.
func (e *RequestError) Unwrap() error { return e.Err }

func badRequest(field, format string, args ...any) error {
	return &RequestError{field, fmt.Errorf(format, args...)}
}

// maxText bounds the caller's strings in a request.
const maxText = 1024

func (req Request) check() error {
	switch {
	case strings.TrimSpace(req.Author) == "":
		return badRequest("author", "a submission needs an author")
	case req.Author != strings.TrimSpace(req.Author):
		return badRequest("author", "the author %.80q has white space around it, which would make it another miner", req.Author)
	case req.Hash != "" && !canonjson.IsDigest(req.Hash):
		return badRequest("hash", "the hash %.80q is not 64 hex digits", req.Hash)
	case min(req.Arrival.Block, req.Arrival.Event, req.Arrival.Subindex) < 0:
		return badRequest("arrival", "an arrival position cannot be negative")
	}
	for _, f := range []field{{"author", req.Author}, {"payment", req.Payment}, {"key", req.Key}} {
		if len(f.value) > maxText || !utf8.ValidString(f.value) {
			return badRequest(f.name, "the %s must be UTF-8 text of at most %d bytes", f.name, maxText)
		}
	}
	return nil
}

// read takes a snapshot of the request's Body, or else of its Path.
func (req Request) read() (*manifest.Tree, error) {
	if req.Body != nil {
		return manifest.ReadSealed(upload{req.Body}, req.Unseal)
	}
	tree, err := manifest.OpenSealed(req.Path, req.Unseal)
	if errors.Is(err, fs.ErrNotExist) {
		err = &RequestError{"path", err}
	}
	return tree, err
}

// An upload is a request's body. One that breaks off is no verdict on the bundle.
type upload struct{ io.Reader }

func (u upload) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	if err != nil && err != io.EOF {
		err = badRequest("body", "the package could not be read: %w", err)
	}
	return n, err
}
