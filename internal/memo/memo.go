// Package memo lets the packages of this module keep what they derive from a
// snapshot, such as a parsed source file, on the snapshot itself.
//
//	file := memo.Get(tree, parseKey{path}, parse)
package memo

import "sync"

// A Store holds derived values. A type that embeds it is a [Holder] and gains
// no exported method. The zero value is ready and safe for concurrent use.
type Store struct{ values sync.Map }

func (s *Store) store() *Store { return s }

// A Holder is a value that embeds a [Store].
type Holder interface{ store() *Store }

// Get returns the value of key in h, which compute makes on first use only.
// As with a context, each user defines a key type of its own. Callers share
// the value and must not change it.
func Get[K comparable, V any](h Holder, key K, compute func() V) V {
	values := &h.store().values
	get, ok := values.Load(key)
	if !ok {
		get, _ = values.LoadOrStore(key, sync.OnceValue(compute))
	}
	return get.(func() V)()
}
