// Package memory handles the bytes under the judge's tensors: it lends buffers,
// and fills, poisons and hashes them on all cores.
//
//	var pool memory.Pool
//	buf, err := pool.Get(size)
//	defer pool.Put(buf)
package memory
