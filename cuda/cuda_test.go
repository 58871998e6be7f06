package cuda_test

import (
	"bytes"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/internal/testing/cudatest"
	"github.com/google/go-cmp/cmp"
)

func TestStandIn(t *testing.T) { behaviours(t, cudatest.StandIn(t)) }

func TestGPUDriver(t *testing.T) { behaviours(t, cudatest.GPU(t)) }

// behaviours holds of the stand-in and of a real driver alike.
func behaviours(t *testing.T, rig cudatest.Rig) {
	image := rig.Image(t, rig.Open(t), "nothing", "saxpy", "widths", "geometry", "count", "spin", "tile")
	for name, test := range map[string]func(*bench){
		"device": testDevice, "kernels": testKernels, "bad images": testBadImages, "copies": testCopies, "fills": testFills,
		"arguments": testArguments, "bad launches": testBadLaunches, "geometry": testGeometry, "occupancy": testOccupancy,
		"tensor map": testTensorMap, "events": testEvents, "graph": testGraph, "forked graph": testForkedGraph, "broken capture": testBrokenCapture,
		"closed": testClosed, "goroutines": testGoroutines, "closing under use": testClosingUnderUse, "allocations": testAllocations,
	} {
		t.Run(name, func(t *testing.T) { test(newBench(t, rig, image)) })
	}
}

// A bench is a context with a stream and the test kernels.
type bench struct {
	testing.TB
	rig    cudatest.Rig
	image  []byte
	gpu    *cuda.Context
	stream *cuda.Stream
	module *cuda.Module
}

func newBench(t testing.TB, rig cudatest.Rig, image []byte) *bench {
	gpu := rig.Open(t)
	return &bench{TB: t, rig: rig, image: image, gpu: gpu, stream: get(gpu.NewStream(0))(t), module: get(gpu.LoadModule(image))(t)}
}

// get(f())(t) is f's result, if it has no error.
func get[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func errOf[T any](_ T, err error) error { return err }

func (b *bench) ok(errs ...error) {
	b.Helper()
	if err := errors.Join(errs...); err != nil {
		b.Fatal(err)
	}
}

func (b *bench) equal(want, got any) {
	b.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		b.Errorf("(-want +got):\n%s", diff)
	}
}

func refused(t testing.TB, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want %v with %q", err, kind, text)
	}
}

func (b *bench) kernel(name string) *cuda.Kernel { return get(b.module.Kernel(name))(b) }

func (b *bench) upload(data []byte) *cuda.Buffer {
	buf := get(b.gpu.Alloc(len(data)))(b)
	b.ok(b.stream.Upload(buf, data))
	return buf
}

func download[T byte | uint32 | float32 | float64](b *bench, buf *cuda.Buffer) []T {
	b.Helper()
	out := make([]T, buf.Len()/len(cuda.Bytes(make([]T, 1))))
	b.ok(b.stream.Download(cuda.Bytes(out), buf))
	return out
}

var oneThread = cuda.Linear(1, 1)

func testDevice(b *bench) {
	d := get(cuda.Load(b.rig.Driver))(b)
	b.equal([]string(nil), d.MissingSymbols())
	dev := get(d.Devices())(b)[0]
	major, minor := d.Version()
	b.Logf("%s, %s, %d MiB, CUDA %d.%d", dev.Name, dev.Arch(), dev.Memory>>20, major, minor)
	if free := get(b.gpu.FreeMemory())(b); dev.Name != b.gpu.Device().Name || dev.Name == "" || dev.Major < 5 || free <= 0 || free > dev.Memory || major < 12 {
		b.Errorf("device %+v with %d bytes free, CUDA %d", dev, free, major)
	}
	b.equal(32, get(dev.Attribute(cuda.WarpSize))(b))
	refused(b, errOf(dev.Attribute(9999)), cuda.ErrInvalidValue, "cuDeviceGetAttribute: invalid argument (CUDA_ERROR_INVALID_VALUE)")
	refused(b, errOf(d.Open(99)), cuda.ErrUnavailable, "device 99")
	refused(b, errOf(b.gpu.Alloc(1<<46)), cuda.ErrOutOfMemory, "out of memory")
}

func testKernels(b *bench) {
	for _, m := range []*cuda.Module{b.module, get(b.gpu.LoadLibrary(b.image))(b)} {
		var names []string
		for _, k := range m.Kernels() {
			names = append(names, k.Name())
		}
		b.equal([]string{"count", "geometry", "nothing", "saxpy", "spin", "tile", "widths"}, names)
		b.equal([]cuda.Param{{0, 4}, {8, 8}, {16, 8}, {24, 4}}, get(m.Kernel("saxpy"))(b).Params())
		refused(b, errOf(m.Kernel("sapxy")), cuda.ErrNotFound, `"saxpy"`)
		total := get(m.Global("total"))(b)
		b.ok(b.stream.Launch(get(m.Kernel("count"))(b), cuda.Linear(3, 3), total), b.stream.Launch(get(m.Kernel("nothing"))(b), oneThread))
		b.equal([]uint32{10}, download[uint32](b, total))
		refused(b, errOf(m.Global("absent")), cuda.ErrNotFound, "")
	}
}

func testBadImages(b *bench) {
	for _, load := range []func([]byte) (*cuda.Module, error){b.gpu.LoadModule, b.gpu.LoadLibrary} {
		refused(b, errOf(load([]byte(".version 8.0\n.target sm_80\n.address_size 64\n.entry broken() { nonsense; }"))), cuda.ErrInvalidPTX, "ptxas")
		refused(b, errOf(load([]byte("not device code"))), cuda.ErrInvalidImage, "")
		refused(b, errOf(load(nil)), cuda.ErrInvalidImage, "empty")
		refused(b, errOf(load([]byte("\x7fELF\x02\x01"))), cuda.ErrInvalidImage, "truncated")
	}
}

func testCopies(b *bench) {
	const n = 1 << 16
	pinned := get(b.gpu.AllocHost(n))(b)
	registered := get(b.gpu.Register(make([]byte, n)))(b)
	want := bytes.Repeat([]byte("0123456789abcdef"), n/16)
	copy(pinned.Bytes(), want)
	plain, fenced := get(b.gpu.Alloc(n))(b), get(b.gpu.AllocFenced(n))(b)
	end := get(fenced.Slice(fenced.Len()-n, n))(b)
	b.ok(b.stream.Upload(plain, pinned.Bytes()), b.stream.Copy(end, plain), b.stream.Download(registered.Bytes(), end), b.gpu.Synchronize())
	b.equal(true, bytes.Equal(want, registered.Bytes()))
	b.equal("345", string(download[byte](b, get(end.Slice(3, 3))(b))))

	empty := get(b.gpu.Alloc(0))(b)
	b.ok(b.stream.Upload(empty, nil), b.stream.Copy(plain, empty), b.stream.Fill(empty, []byte{1}), empty.Close())
	refused(b, b.stream.Upload(plain, make([]byte, n+1)), cuda.ErrInvalidValue, "buffer has 65536")
	refused(b, b.stream.Download(make([]byte, n+1), plain), cuda.ErrInvalidValue, "buffer has 65536")
	refused(b, b.stream.Copy(get(plain.Slice(0, 1))(b), plain), cuda.ErrInvalidValue, "do not fit")
	refused(b, b.stream.Copy(nil, plain), cuda.ErrInvalidValue, "nil")
	for _, r := range [][2]int{{-1, 1}, {0, -1}, {n, 1}, {1, 1<<63 - 1}} {
		refused(b, errOf(plain.Slice(r[0], r[1])), cuda.ErrInvalidValue, "do not fit")
	}
	refused(b, errOf(b.gpu.Alloc(-1)), cuda.ErrInvalidValue, "negative")
	refused(b, get(b.rig.Open(b).NewStream(0))(b).Copy(plain, plain), cuda.ErrInvalidValue, "another context")
	b.ok(pinned.Close(), registered.Close(), end.Close())
}

func testFills(b *bench) {
	for _, element := range []string{"a", "ab", "abcd", "abcdabcd", "abcdefgh"} {
		const n = 1 << 20 // more rows than a grid's second axis has
		buf := b.upload(bytes.Repeat([]byte("."), n+16))
		b.ok(b.stream.Fill(get(buf.Slice(8, n))(b), []byte(element)))
		if got := string(download[byte](b, buf)); got != "........"+strings.Repeat(element, n/len(element))+"........" {
			b.Errorf("filled with %q: %s...%s", element, got[:32], got[n-16:])
		}
	}
	buf := get(b.gpu.Alloc(6))(b)
	refused(b, b.stream.Fill(buf, []byte("abc")), cuda.ErrInvalidValue, "not 3")
	refused(b, b.stream.Fill(buf, []byte("abcd")), cuda.ErrInvalidValue, "multiples of 4")
}

func testArguments(b *bench) {
	type half int16
	out := get(b.gpu.Alloc(64))(b)
	b.ok(b.stream.Launch(b.kernel("widths"), oneThread, true, -1<<40, half(-3), 0.1, float32(2.5), cuda.Bytes([]int32{7, 8, -9}), out.Ptr()))
	b.equal([]float64{1, -1 << 40, -3, 0.1, 2.5, 7, 8, -9}, download[float64](b, out))

	counter := b.upload(make([]byte, 4))
	b.ok(b.stream.LaunchPacked(b.kernel("count"), cuda.Linear(65, 32), cuda.Bytes([]cuda.Ptr{counter.Ptr()})))
	b.equal([]uint32{96}, download[uint32](b, counter))
}

func testBadLaunches(b *bench) {
	s, saxpy, nothing, x := b.stream, b.kernel("saxpy"), b.kernel("nothing"), b.upload(make([]byte, 4))
	for text, err := range map[string]error{
		"saxpy takes 4 arguments, not 3":                                   s.Launch(saxpy, oneThread, float32(1), x, x),
		"argument 3 of saxpy is a int of 8 bytes, but the parameter has 4": s.Launch(saxpy, oneThread, float32(1), x, x, 1),
		"argument 0 of saxpy is a float64":                                 s.Launch(saxpy, oneThread, 1.0, x, x, int32(1)),
		"has type []float32":                                               s.Launch(saxpy, oneThread, float32(1), []float32{1}, x, int32(1)),
		"has type <nil>":                                                   s.Launch(saxpy, oneThread, float32(1), nil, x, int32(1)),
		"nil buffer":                                                       s.Launch(saxpy, oneThread, float32(1), (*cuda.Buffer)(nil), x, int32(1)),
		"take 28 bytes, not 32":                                            s.LaunchPacked(saxpy, oneThread, make([]byte, 32)),
		"the kernel is nil":                                                s.Launch(nil, oneThread),
		"grid {0 0 0}":                                                     s.Launch(nothing, cuda.Linear(0, 32)),
		"grid {4294967297 0 0}":                                            s.Launch(nothing, cuda.Linear(1<<32+1, 1)),
		"block {1 -1 0}":                                                   s.Launch(nothing, cuda.LaunchConfig{Grid: cuda.Dim{X: 1}, Block: cuda.Dim{X: 1, Y: -1}}),
		"does not divide":                                                  s.Launch(nothing, cuda.LaunchConfig{Grid: cuda.Dim{X: 3}, Block: cuda.Dim{X: 1}, Cluster: cuda.Dim{X: 2}}),
		"cannot give nothing 1048576 bytes":                                s.Launch(nothing, cuda.LaunchConfig{Grid: cuda.Dim{X: 1}, Block: cuda.Dim{X: 1}, SharedBytes: 1 << 20}),
		"cuLaunchKernelEx":                                                 s.Launch(nothing, cuda.Linear(1, 2048)),
	} {
		refused(b, err, cuda.ErrInvalidValue, text)
	}
	b.ok(s.Synchronize(), x.Close())
}

func testGeometry(b *bench) {
	out := get(b.gpu.Alloc(32))(b)
	config := cuda.LaunchConfig{
		Grid: cuda.Dim{4, 2, 3}, Block: cuda.Dim{X: 8, Y: 5}, SharedBytes: 100 << 10,
		Cluster: cuda.Dim{X: 2, Y: 2}, ClusterScheduling: cuda.ClusterSpread, Programmatic: true, Priority: -1,
	}
	b.ok(b.stream.Launch(b.kernel("geometry"), config, out))
	b.equal([]uint32{4, 2, 3, 8, 5, 1, 4, 100 << 10}, download[uint32](b, out))
	b.ok(b.stream.Launch(b.kernel("geometry"), cuda.LaunchConfig{Grid: cuda.Dim{X: 2}, Block: cuda.Dim{X: 32}, Cooperative: true}, out))
	b.equal([]uint32{2, 1, 1, 32, 1, 1, 1, 0}, download[uint32](b, out))
}

func testOccupancy(b *bench) {
	k := b.kernel("saxpy")
	roomy, cramped := get(k.MaxActiveBlocks(128, 0))(b), get(k.MaxActiveBlocks(128, 90<<10))(b)
	clusters := func(size int) int {
		return get(k.MaxActiveClusters(cuda.LaunchConfig{Grid: cuda.Dim{X: 64}, Block: cuda.Dim{X: 1024}, Cluster: cuda.Dim{X: size}}))(b)
	}
	best, registers := get(k.BestBlockSize(0))(b), get(k.Attribute(cuda.KernelRegisters))(b)
	if cramped < 1 || roomy <= cramped || clusters(8) < 1 || clusters(2) <= clusters(8) || best < 32 || best%32 != 0 || registers < 1 {
		b.Errorf("blocks %d and %d, clusters %d and %d, best size %d, %d registers", roomy, cramped, clusters(2), clusters(8), best, registers)
	}
	b.ok(k.SetAttribute(cuda.KernelSharedMemoryCarveout, 50))
	b.equal(50, get(k.Attribute(cuda.KernelSharedMemoryCarveout))(b))
}

func testTensorMap(b *bench) {
	values := make([]float32, 4*8)
	for i := range values {
		values[i] = float32(i)
	}
	// Three rows of six, in a matrix of four by eight.
	config := cuda.TensorMapConfig{
		Type: cuda.Float32, Address: b.upload(cuda.Bytes(values)).Ptr(),
		Dims: []uint64{6, 3}, Strides: []uint64{32}, Box: []uint32{4, 2}, L2Promotion: cuda.L2Promotion128B,
	}
	m, out := get(b.gpu.EncodeTensorMap(config))(b), get(b.gpu.Alloc(32))(b)
	b.ok(b.stream.Launch(b.kernel("tile"), cuda.Linear(8, 8), &m, int32(4), int32(1), out))
	b.equal([]float32{12, 13, 0, 0, 20, 21, 0, 0}, download[float32](b, out))
	b.equal(0.0, testing.AllocsPerRun(10, func() { m, _ = b.gpu.EncodeTensorMap(config) }))

	config.Address += 4
	refused(b, errOf(b.gpu.EncodeTensorMap(config)), cuda.ErrInvalidValue, "cuTensorMapEncodeTiled")
	config.Strides = nil
	refused(b, errOf(b.gpu.EncodeTensorMap(config)), cuda.ErrInvalidValue, "one stride fewer")
}

func testEvents(b *bench) {
	const pause = 30 * time.Millisecond
	start, end, other := get(b.gpu.NewEvent())(b), get(b.gpu.NewEvent())(b), get(b.gpu.NewStream(-1))(b)
	counter, seen := b.upload(make([]byte, 4)), make([]uint32, 1)
	b.ok(b.stream.Record(start), b.stream.Launch(b.kernel("spin"), oneThread, pause), b.stream.Launch(b.kernel("count"), oneThread, counter), b.stream.Record(end))
	b.ok(errOf(end.Done()), errOf(b.stream.Done()), other.Wait(end), other.Download(cuda.Bytes(seen), counter))
	b.equal([]uint32{1}, seen)
	if d := get(end.Since(start))(b); d < pause*9/10 || d > time.Minute {
		b.Errorf("a pause of %v took %v", pause, d)
	}
	b.ok(end.Synchronize(), b.stream.Synchronize())
	b.equal([]bool{true, true}, []bool{get(end.Done())(b), get(b.stream.Done())(b)})
}

func testGraph(b *bench) {
	host := get(b.gpu.AllocHost(8))(b)
	x, y, spare := get(b.gpu.Alloc(8))(b), b.upload(make([]byte, 8)), b.upload(make([]byte, 8))
	g := get(b.stream.Capture(func() error {
		err := b.stream.Upload(x, host.Bytes())
		// Another goroutine, and so another thread, may take part.
		done := make(chan error)
		go func() {
			runtime.LockOSThread()
			done <- errors.Join(spare.Close(), b.stream.Launch(b.kernel("saxpy"), cuda.Linear(2, 32), float32(10), x, y, int32(2)))
		}()
		return errors.Join(err, <-done)
	}))(b)
	b.equal(2, g.Nodes())
	b.equal([]float32{0, 0}, download[float32](b, y))
	for _, values := range [][]float32{{1, 2}, {30, 40}} {
		copy(host.Bytes(), cuda.Bytes(values))
		b.ok(b.stream.Replay(g), b.stream.Synchronize())
	}
	b.equal([]float32{310, 420}, download[float32](b, y))
	b.ok(x.Close())
	refused(b, b.stream.Replay(g), cuda.ErrClosed, "a buffer that the graph uses")
	b.ok(y.Close(), host.Close(), g.Close())
}

func testForkedGraph(b *bench) {
	side, fork, join := get(b.gpu.NewStream(0))(b), get(b.gpu.NewEvent())(b), get(b.gpu.NewEvent())(b)
	counter := b.upload(make([]byte, 4))
	g := get(b.stream.Capture(func() error {
		defer func() { b.equal(true, side.Capturing()) }()
		return errors.Join(b.stream.Record(fork), side.Wait(fork), side.Launch(b.kernel("count"), oneThread, counter), side.Record(join), b.stream.Wait(join))
	}))(b)
	b.equal(false, side.Capturing())
	b.ok(b.stream.Replay(g), b.stream.Replay(g))
	b.equal([]uint32{2}, download[uint32](b, counter))
	b.ok(counter.Close())
	refused(b, b.stream.Replay(g), cuda.ErrClosed, "buffer")
}

func testBrokenCapture(b *bench) {
	s, x := b.stream, b.upload([]byte("kept"))
	refused(b, errOf(s.Capture(s.Synchronize)), cuda.ErrCaptureUnsupported, "capturing")
	refused(b, errOf(s.Capture(b.gpu.Synchronize)), cuda.ErrCaptureUnsupported, "capturing")
	refused(b, errOf(s.Capture(func() error { _ = s.Synchronize(); return nil })), cuda.ErrCaptureInvalidated, "")
	refused(b, errOf(s.Capture(func() error { return s.Download(make([]byte, 4), x) })), cuda.ErrCaptureUnsupported, "HostBuffer")
	func() {
		defer func() { b.equal("stop", recover()) }()
		_, _ = s.Capture(func() error { panic("stop") })
	}()
	b.equal("kept", string(download[byte](b, x)))
}

func testClosed(b *bench) {
	for _, together := range []bool{false, true} {
		live := newBench(b, b.rig, b.image)
		s, k := live.stream, live.kernel("count")
		buf, host, event := live.upload(make([]byte, 4)), get(live.gpu.AllocHost(4))(b), get(live.gpu.NewEvent())(b)
		part, stream, module := get(buf.Slice(0, 4))(b), get(live.gpu.NewStream(0))(b), get(live.gpu.LoadLibrary(b.image))(b)
		graph, gone := get(s.Capture(func() error { return s.Fill(buf, []byte{0}) }))(b), get(module.Kernel("nothing"))(b)
		closers := []func() error{buf.Close, host.Close, event.Close, stream.Close, module.Close, graph.Close}
		uses := slices.Clone(closers)
		if together {
			closers = []func() error{live.gpu.Close}
			uses = append(uses, live.gpu.Close, live.gpu.Synchronize, func() error { return errOf(live.gpu.Alloc(1)) }, func() error { return errOf(live.gpu.NewStream(0)) })
		}
		for _, f := range closers {
			b.ok(f())
		}
		errs := []error{
			part.Close(), s.Launch(k, oneThread, part), s.Launch(gone, oneThread), s.Upload(buf, []byte{1}), s.Fill(buf, []byte{1}), s.Record(event), s.Replay(graph),
			stream.Synchronize(), stream.Launch(k, oneThread, cuda.Ptr(0)), errOf(stream.Capture(nil)), event.Synchronize(), errOf(buf.Slice(0, 0)),
			errOf(module.Kernel("count")), errOf(gone.Attribute(cuda.KernelRegisters)), errOf(gone.BestBlockSize(0)),
			new(cuda.Buffer).Close(), new(cuda.Stream).Synchronize(), new(cuda.Context).Close(), errOf(new(cuda.Context).Alloc(1)),
		}
		for _, f := range uses {
			errs = append(errs, f())
		}
		for i, err := range errs {
			if !errors.Is(err, cuda.ErrClosed) {
				b.Errorf("with the context closed: %v; use %d: %v", together, i, err)
			}
		}
		b.equal([]any{cuda.Ptr(0), []byte(nil)}, []any{buf.Ptr(), host.Bytes()})
	}
}

func testGoroutines(b *bench) {
	counter, k := b.upload(make([]byte, 4)), b.kernel("count")
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			runtime.LockOSThread() // and never unlocked, so each has a thread that is new to CUDA
			own, err := b.gpu.NewStream(0)
			for i := 0; i < 25 && err == nil; i++ {
				err = errors.Join(own.Launch(k, oneThread, counter), b.stream.Launch(k, oneThread, counter))
			}
			if err != nil || own.Close() != nil {
				b.Error("launching, then closing:", err)
			}
		})
	}
	wg.Wait()
	b.equal([]uint32{800}, download[uint32](b, counter))
}

func testClosingUnderUse(b *bench) {
	k := b.kernel("count")
	var wg, started sync.WaitGroup
	for range 4 {
		started.Add(1)
		wg.Go(func() {
			began := sync.OnceFunc(started.Done)
			for {
				buf, err := b.gpu.AllocFenced(4)
				if err == nil {
					err = errors.Join(b.stream.Launch(k, oneThread, buf), buf.Close())
				}
				if began(); err != nil {
					refused(b, err, cuda.ErrClosed, "")
					return
				}
			}
		})
	}
	started.Wait()
	b.ok(b.gpu.Close())
	wg.Wait()
	b.ok(get(b.rig.Open(b).NewStream(0))(b).Synchronize())
}

func testAllocations(b *bench) {
	k, x, n := b.kernel("saxpy"), b.upload(make([]byte, 4096)), int32(1000)
	b.equal(0.0, testing.AllocsPerRun(100, func() {
		n--
		if err := b.stream.Launch(k, cuda.Linear(int(n), 256), float32(n), x, x.Ptr(), n); err != nil {
			b.Fatal(err)
		}
	}))
}
