package copydetect

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

type indexHeader struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Entries int    `json:"entries"`
}

// Save writes the entries as JSON lines: a header, then each [Entry] in order of
// arrival. The options are not saved.
func (ix *Index) Save(w io.Writer) error {
	ix.mu.RLock()
	records := slices.Clone(ix.entries)
	ix.mu.RUnlock()
	slices.SortFunc(records, func(a, b *record) int { return arrival(&a.Entry, &b.Entry) })
	out := bufio.NewWriter(w)
	enc := json.NewEncoder(out)
	if err := enc.Encode(indexHeader{indexFormat, formatVersion, len(records)}); err != nil {
		return err
	}
	for _, r := range records {
		if err := enc.Encode(r.Entry); err != nil {
			return err
		}
	}
	return out.Flush()
}

// LoadIndex reads what [Index.Save] wrote.
func LoadIndex(r io.Reader, opts Options) (*Index, error) {
	dec := json.NewDecoder(r)
	var h indexHeader
	if err := dec.Decode(&h); err != nil {
		return nil, fmt.Errorf("copydetect: reading the index's header: %w", err)
	}
	if h.Format != indexFormat {
		return nil, errors.New("copydetect: not a saved index")
	}
	if h.Version < 1 || h.Version > formatVersion {
		return nil, fmt.Errorf("%w %d", ErrVersion, h.Version)
	}
	ix := NewIndex(opts)
	for i := range h.Entries {
		var e Entry
		if err := dec.Decode(&e); err != nil {
			return nil, fmt.Errorf("copydetect: reading entry %d of %d: %w", i+1, h.Entries, err)
		}
		if err := ix.Add(e); err != nil {
			return nil, err
		}
	}
	if dec.More() {
		return nil, fmt.Errorf("copydetect: the index holds more than the %d entries of its header", h.Entries)
	}
	return ix, nil
}
