// Package worker runs code that is not trusted in contained child processes.
//
//	p, err := worker.Start(worker.Command{Args: []string{program}})
//	defer p.Close()
//	err = p.Conn.Send(request)
//	err = p.Conn.Receive(&reply)
//
// A child has a process group and a folder of its own, a scrubbed environment,
// capped output, and a socket as descriptor 3. It ends when its host does.
//
// A frame on the socket is a little-endian uint32 length and that many bytes of
// JSON. Descriptors, such as that of a shared [Memory], travel with a frame's first
// bytes, and only towards the child. What the frames mean is up to the caller.
package worker
