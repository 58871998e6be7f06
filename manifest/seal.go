package manifest

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/cacheon-go/cacheon/problem"
	"golang.org/x/crypto/curve25519"
	"golang.org/x/crypto/nacl/box"
)

// A sealed package is this text, the recipient's public key, and then a
// libsodium sealed box of the .tar.gz.
const sealMagic = "cacheon-sealed-v1\x00"

// ErrSealed is the error for a sealed package that is opened without a key. It
// is no refusal, since nothing is known of the bundle inside.
var ErrSealed = errors.New("the package is sealed, and only the validator's private key opens it")

// A Key is an X25519 key, public or private.
type Key [32]byte

// ParseKey reads a key from 64 hex digits, with any white space around them.
// The error never quotes the text, which may be a secret.
func ParseKey(text string) (*Key, error) {
	data, err := hex.DecodeString(strings.TrimSpace(text))
	if err != nil || len(data) != len(Key{}) {
		return nil, errors.New("a key is 64 hex digits")
	}
	return (*Key)(data), nil
}

// Public returns the public key of a private key.
func (k Key) Public() *Key {
	public, _ := curve25519.X25519(k[:], curve25519.Basepoint) // no scalar fails on the base point
	return (*Key)(public)
}

// PackSealed is [Tree.Pack] with the package encrypted to a validator's public
// key. The bytes differ each time; the content hash does not.
func (t *Tree) PackSealed(w io.Writer, public *Key) error {
	if w == nil || public == nil {
		return errors.New("manifest: no writer, or no key")
	}
	// With a point of low order the shared secret is zero, and anyone could open the box.
	if _, err := curve25519.X25519(curve25519.Basepoint, public[:]); err != nil {
		return errors.New("the key is no valid X25519 public key")
	}
	var packed bytes.Buffer
	if err := t.Pack(&packed); err != nil {
		return err
	}
	sealed, err := box.SealAnonymous(append([]byte(sealMagic), public[:]...), packed.Bytes(), (*[32]byte)(public), rand.Reader)
	if err != nil {
		return err
	}
	if len(sealed) > maxCompressed {
		return compressedTooLarge()
	}
	_, err = w.Write(sealed)
	return err
}

// OpenSealed is [OpenTree] that also opens a package sealed to the private key, which may be nil.
func OpenSealed(name string, private *Key) (*Tree, error) {
	t, err := OpenTree(name)
	if private == nil || !errors.Is(err, ErrSealed) {
		return t, err
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return ReadSealed(f, private)
}

// ReadSealed is [ReadPackage] that also opens a package sealed to the private
// key, which may be nil. One sealed to another key is refused, as by the validator.
func ReadSealed(r io.Reader, private *Key) (*Tree, error) {
	if r == nil || private == nil {
		return ReadPackage(r)
	}
	data, err := io.ReadAll(io.LimitReader(r, maxCompressed+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxCompressed {
		return nil, compressedTooLarge()
	}
	rest, sealed := bytes.CutPrefix(data, []byte(sealMagic))
	if !sealed {
		return ReadPackage(bytes.NewReader(data))
	}
	public := private.Public()
	if len(rest) >= len(public) && !bytes.HasPrefix(rest, public[:]) {
		return nil, badSeal(fmt.Sprintf("the package is sealed to the key %x, not to this validator's, %x", rest[:len(public)], public[:]))
	}
	packed, ok := box.OpenAnonymous(nil, bytes.TrimPrefix(rest, public[:]), (*[32]byte)(public), (*[32]byte)(private))
	if !ok {
		return nil, badSeal("the sealed package is damaged or cut short")
	}
	t, err := ReadPackage(bytes.NewReader(packed))
	if errors.Is(err, ErrSealed) {
		return nil, badSeal("the package is sealed twice")
	}
	return t, err
}

func badSeal(why string) error {
	return problem.List{problem.Errorf("archive_invalid", "%s", why).WithFix("pack the bundle's folder again, with `cacheon pack --seal` and the validator's public key")}
}

func isSealed(in *bufio.Reader) bool {
	head, _ := in.Peek(len(sealMagic))
	return string(head) == sealMagic
}
