package compile_test

import (
	"os"
	"testing"
	"testing/fstest"

	"github.com/cacheon-go/cacheon/cuda"
	"github.com/cacheon-go/cacheon/internal/testing/cudatest"
	"github.com/cacheon-go/cacheon/verify/compile"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func compileFigures(t testing.TB, architecture string) *compile.Report {
	t.Helper()
	cudatest.NVRTC(t)
	r, err := compile.CUDA(t.Context(), os.DirFS("testdata"), "figures.cu", compile.Options{Architecture: architecture})
	if err != nil || len(r.Kernels) != 4 {
		t.Fatal(r, err)
	}
	return r
}

func TestFigures(t *testing.T) {
	for _, architecture := range []string{"sm80", "sm103"} {
		r := compileFigures(t, architecture)
		wantReport(t, r, nil, "warning register_spills figures.cu:20", "figures.cu")
		tile := map[string]float64{"sm80": 16.0 / 64, "sm103": 20.0 / 64}[architecture] // 4 or 5 blocks of 41 KiB
		want := []compile.Kernel{
			{Name: "plain", Line: 3, Occupancy: 1},
			{Name: "tile", Line: 7, Shared: 40 << 10, Threads: 128, Occupancy: tile},
			{Name: "indexed", Line: 14, Occupancy: r.Kernels[2].Occupancy},
			{Name: "crowded", Line: 20, Threads: 1024, Occupancy: 1},
		}
		if diff := cmp.Diff(want, r.Kernels, cmpopts.IgnoreFields(compile.Kernel{}, "Config", "Compiler", "Path", "Registers", "Spills", "Local", "SharedLimit", "Code")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", architecture, diff)
		}
		if indexed, crowded := r.Kernels[2], r.Kernels[3]; indexed.Local < 1024 || indexed.Spills != 0 || crowded.Registers != 32 || crowded.Spills == 0 {
			t.Errorf("%s: an indexed array: %+v\nspills: %+v", architecture, indexed, crowded)
		}
	}
}

func TestCUBINInPlaceOfSource(t *testing.T) {
	cubin := compileFigures(t, "sm90").Kernels[0].Code.CUBIN
	fsys := fstest.MapFS{"k.cubin": {Data: cubin}, "cut.cubin": {Data: cubin[:len(cubin)/2]}}
	for _, tt := range []struct{ file, architecture, problems, compiled string }{
		{"k.cubin", "sm90", "", "k.cubin"},
		{"k.cubin", "sm103", "warning compile_incomplete k.cubin:0", ""},
		{"cut.cubin", "sm90", "error kernel_load_failed cut.cubin:0", ""},
	} {
		r, err := compile.CUDA(t.Context(), fsys, tt.file, compile.Options{Architecture: tt.architecture})
		wantReport(t, r, err, tt.problems, tt.compiled)
	}
}

func TestOrdinaryCUDA(t *testing.T) {
	cudatest.NVRTC(t)
	for name, source := range map[string]string{
		"no includes": "constexpr float low = -INFINITY;\n__global__ void k(uint32_t* i, int64_t n, float* x) { *x = *i < n ? low : NAN; }",
		"own types":   "typedef unsigned long uint64_t;\n__global__ void k(uint64_t* i) { *i = 1; }",
		"includes": `#include <cstdint>
			#include <stdint.h>
			#include <float.h>
			#include <cmath>
			#include <climits>
			#include <stdio.h>
			#include <assert.h>
			#include <cuda_runtime.h>
			#include <cuda_bf16.h>
			#include <cuda/std/limits>
			#include <cuda/std/cstdint>
			static_assert(sizeof(std::uint64_t) == 8 && INT32_MAX == INT_MAX && FLT_MAX == cuda::std::numeric_limits<float>::max());
			__global__ void k(__nv_bfloat16* x) { assert(x); *x = fmaxf(-FLT_MAX, std::exp(float(*x)) * M_SQRT1_2 - INFINITY); printf("%u", UINT32_MAX); }`,
	} {
		t.Run(name, func(t *testing.T) {
			r, err := compile.CUDA(t.Context(), fstest.MapFS{"k.cuh": {Data: []byte(source)}}, "k.cuh", compile.Options{})
			wantReport(t, r, err, "", "k.cuh")
		})
	}
}

func FuzzCUBIN(f *testing.F) {
	f.Add(compileFigures(f, "sm90").Kernels[0].Code.CUBIN)
	f.Fuzz(func(t *testing.T, cubin []byte) {
		var r compile.Report
		r.Add(compile.Unit{CUBIN: cubin})
		for _, k := range r.Kernels {
			if k.Occupancy < 0 || k.Occupancy > 1 || k.Registers < 0 || k.Shared < 0 {
				t.Errorf("%+v", k)
			}
		}
	})
}

func TestGPUFiguresAreTheDrivers(t *testing.T) {
	gpu := cudatest.GPU(t).Open(t)
	for _, k := range compileFigures(t, gpu.Device().Arch()).Kernels {
		module, err := gpu.LoadModule(k.Code.CUBIN)
		if err != nil {
			t.Fatal(err)
		}
		symbol := k.Config
		if symbol == "" {
			symbol = k.Name
		}
		loaded, err := module.Kernel(symbol)
		if err != nil {
			t.Fatal(err)
		}
		must := func(n int, err error) int {
			if err != nil {
				t.Fatal(err)
			}
			return n
		}
		threads := k.Threads
		if threads == 0 {
			threads = must(loaded.BestBlockSize(0))
		}
		const threadsPerMultiprocessor = 39 // a CUdevice_attribute
		want := []int{
			must(loaded.Attribute(cuda.KernelRegisters)), must(loaded.Attribute(cuda.KernelLocalBytes)),
			must(loaded.Attribute(cuda.KernelStaticSharedBytes)), must(loaded.MaxActiveBlocks(threads, 0)) * threads,
		}
		got := []int{k.Registers, k.Local, k.Shared, int(k.Occupancy*float64(must(gpu.Device().Attribute(threadsPerMultiprocessor))) + 0.5)}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: registers, local, shared, resident threads (-driver +ours):\n%s", k.Name, diff)
		}
	}
}
