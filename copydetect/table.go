package copydetect

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/cacheon-go/cacheon/internal/ordered"
	"github.com/cacheon-go/cacheon/internal/parallel"
)

// A Table says how many public projects hold each step, and each whole function. It has hashes
// and counts, and no source text. It is safe for concurrent use.
//
// One table is built in; public/README.md names its projects. Put others in [Options.Tables].
type Table struct {
	// entries is sorted. Each is a step's last keyBits bits, and then its count less one in
	// countBits bits.
	entries []uint32
	// starts gives the first entry of each bucket, so that a search touches little memory.
	starts []uint32
}

const (
	keyBits    = 28 // Among a million steps, a new one is taken for a known one once in 270 times.
	countBits  = 2
	mostHeld   = 1 << countBits
	bucketBits = 16
)

//go:embed public/kernels.table
var builtinData []byte

var builtinTable = sync.OnceValue(func() *Table {
	var t Table
	if err := t.UnmarshalBinary(builtinData); err != nil {
		panic(err) // The file is embedded, and a test loads it.
	}
	return &t
})

// BuildTable counts the steps in the Python, CUDA and C++ files of some projects. A step counts
// once for each project that holds it, however many files repeat it. Files that do not parse
// are left out; it is an error if a project has no other.
func BuildTable(ctx context.Context, projects ...fs.FS) (*Table, error) {
	var all []uint32
	for i, fsys := range projects {
		keys, err := projectKeys(ctx, fsys)
		if err != nil {
			return nil, fmt.Errorf("project %d of %d: %w", i+1, len(projects), err)
		}
		all = append(all, keys...)
	}
	slices.Sort(all)
	var entries []uint32
	for i, key := range all {
		if last := len(entries) - 1; i == 0 || key != all[i-1] {
			entries = append(entries, key<<countBits)
		} else if entries[last]%mostHeld < mostHeld-1 {
			entries[last]++
		}
	}
	return newTable(entries), nil
}

// projectKeys reads each file alone, as it would be read if a bundle held only that one.
func projectKeys(ctx context.Context, fsys fs.FS) ([]uint32, error) {
	paths, err := sourcePaths(fsys)
	if err != nil {
		return nil, err
	}
	keys, errs := make([][]uint32, len(paths)), make([]error, len(paths))
	err = parallel.For(ctx, len(paths), 1, func(i, _ int) {
		var c *Code
		if c, errs[i] = readCode(paths[i:i+1], fileReader(fsys)); errs[i] != nil {
			return
		}
		f := &c.files[0]
		for _, d := range slices.Concat(f.readings[literal].defs, f.readings[normal].defs, f.readings[normal].wholes) {
			keys[i] = append(keys[i], keyOf(uint32(d.hash)))
			for _, s := range d.Steps {
				keys[i] = append(keys[i], keyOf(s))
			}
		}
		keys[i] = ordered.Set(keys[i])
	})
	if err := cmp.Or(err, cmp.Or(errs...)); err != nil {
		return nil, err
	}
	all := ordered.Set(slices.Concat(keys...))
	if len(all) == 0 {
		return nil, errors.New("it holds no Python, CUDA or C++ function that can be read")
	}
	return all, nil
}

func keyOf(step uint32) uint32 { return step % (1 << keyBits) }

func newTable(entries []uint32) *Table {
	t := &Table{entries, make([]uint32, 1<<bucketBits+1)}
	for _, e := range entries {
		t.starts[e>>(keyBits+countBits-bucketBits)+1]++
	}
	for i := range 1 << bucketBits {
		t.starts[i+1] += t.starts[i]
	}
	return t
}

// Len returns the number of steps that t knows.
func (t *Table) Len() int { return len(t.entries) }

// Digest identifies the table by its contents.
func (t *Table) Digest() string {
	data, _ := t.MarshalBinary()
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// holders returns how many projects hold a step, up to mostHeld.
func (t *Table) holders(step uint32) int {
	if t == nil || len(t.entries) == 0 {
		return 0
	}
	key := keyOf(step)
	bucket := key >> (keyBits - bucketBits)
	entries := t.entries[t.starts[bucket]:t.starts[bucket+1]]
	if i, _ := slices.BinarySearch(entries, key<<countBits); i < len(entries) && entries[i]>>countBits == key {
		return int(entries[i]%mostHeld) + 1
	}
	return 0
}
