package manifest

// nonblock is empty, since WebAssembly has no such flag for opening a file.
const nonblock = 0
