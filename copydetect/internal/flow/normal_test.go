package flow

import (
	"slices"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/ordered"
)

func normalSteps(f File) (steps []uint32) {
	for _, d := range f.Definitions {
		steps = append(steps, d.Normal...)
	}
	return ordered.Set(steps)
}

// checkNormal wants the other body to hold every step of the one, if they are the same work.
func checkNormal(t *testing.T, rewrites []rewrite, read func(body string) File) {
	for _, r := range rewrites {
		one, other := normalSteps(read(r.one)), normalSteps(read(r.other))
		held := !slices.ContainsFunc(one, func(s uint32) bool { return !slices.Contains(other, s) })
		if len(one) == 0 || held != r.same {
			t.Errorf("%q has %d steps and %q has %d; want held = %t", r.one, len(one), r.other, len(other), r.same)
		}
	}
}

func TestPythonNormalForm(t *testing.T) {
	const counted = "for k in range(0, n, B):\n  v += tl.load(p + (k + r) * s)"
	const pointers = "v = tl.load(p + (i * B + r)[:, None] * s + tl.arange(0, n)[None, :])"
	checkNormal(t, []rewrite{
		{"v = tl.load(p + i * n * s + r * s)", "v = tl.load((i * n + r) * s + p)", true},
		{"v = tl.load(p + i * n * s + r * s)", "v = tl.load((i * n + r * r) * s + p)", false},
		{"v = i - r * n", "v = i + r * n", false},
		{"v = i % n", "v = i - i // n * n", true},
		{"v = i % 8 + i // 4 * 2", "v = (i & 7) + (i >> 2 << 1)", true},
		{"v = r % n + r * (2 << s)", "v = (r & (n - 1)) + 2 * (r << s)", true},
		{"v = (i - 1) % n + (i - s) // n", "v = (i + n - 1) % n + (i - s + n) // n", true},
		{"v = tl.where(r < n, r + s, r - s)", "v = r + tl.where(r >= n, -s, s)", true},
		{"v = tl.where(r < n, r + s, r - s)", "v = r + tl.where(r >= n, -i, i)", false},
		{"for k in range(n):\n  v += tl.load(p + (i + k + 1) % s)", "for k in range(1, n + 1):\n  v += tl.load(p + (i + k) % s)", true},
		{"v = tl.log(tl.exp(r - i))", "v = tl.log2(tl.exp2((r - i) * 1.44))", true},
		{"v = tl.minimum(tl.maximum(r, i), n)", "v = tl.clamp(r, i, n)", true},
		{"v = tl.maximum(r, i)", "v = tl.where(r > i, r, i)", true},
		{"v = tl.maximum(r, i)", "v = tl.where(r > n, r, i)", false},
		{"v = tl.cdiv(i, n)", "v = (i + n - 1) // n", true},
		{"v = r * i / tl.exp(r)", "v = 1.0 / tl.exp(r) * i * r", true},
		{"v = r * tl.rsqrt(i)", "v = r / tl.sqrt(i)", true},
		{"v = r * tl.sigmoid(r)", "v = r / (1 + tl.exp(-r))", true},
		{"v = i * B + r < n", "v = r <= n - B * i - 1", true},
		{"v = tl.dot(r, i) + tl.exp(r)", "v = tl.dot(r, i, tl.exp(r))", true},
		{"v = i // (n * s) + i // s % n * r", "v = i // s // n + i % (n * s) // s * r", true},
		{"v = i // (n * s)", "v = i // (n + s)", false},
		{"v = i % s", "q = i % (n * s); v = q - q // s * s", true},
		{"v = i // n * n", "v = i - i % n", true},
		{"v = tl.load(p + i * s)", "v = tl.load(p + i // n * n * s + i % n * s)", true},
		{"v = tl.load(p + i * s)", "v = tl.load(p + i // n * B * s + i % n * s)", false},
		{"v = tl.load(p + i // B)", "v = tl.load(p + i // (B * n) * n + i // B % n)", true},
		{"v = tl.cdiv(i, n) * r", "v = ((i - 1) // n + 1) * r", true},
		{"v = tl.cdiv(i, n * s + B)", "v = (i + n * s + B - 1) // (n * s + B)", true},
		{"v = (n - 1) * s + r", "v = n * s - s + r", true},
		{"v = (i + r) * (n + 1)", "v = i * n + r * n + i + r", true},
		{"v = r + 2 * s", "v = r + s + s", true},
		{"v = i - r", "v = -1 * (r - i)", true},
		{"v = r * i", "v = r * i + (n + s) - n - s", true},
		{"v = r * i", "v = r * i + r[:, None] - r[None, :]", false},
		{"v = tl.abs(r * i)", "x = r * i; v = tl.maximum(x, -x)", true},
		{"v = tl.maximum(r - i, 0)", "v = tl.where(r > i, r - i, 0)", true},
		{"v = tl.where((r < n) & (i < s), r, i)", "v = tl.where((r >= n) | (i >= s), i, r)", true},
		{"v = r / tl.sum(v)", "v = r * (1.0 / tl.sum(v))", true},
		{"v = tl.load(p + r * s, r < n, 0)", "v = tl.where(r < n, tl.load(p + r * s), 0)", true},
		{"v = tl.load(p + i * B + r, i * B + r < n)", "v = tl.load(tl.make_block_ptr(p, (n,), (1,), (i * B,), (B,), (0,)), boundary_check=(0,))", true},
		{"for k in range(n):\n  v += tl.load(p + k * s + r)", "for k in range(n - 1, -1, -1):\n  v += tl.load(p + k * s + r)", true},
		{"for k in range(n):\n  v += tl.load(p + k * s + r)", "for k in range(1, n + 1):\n  v += tl.load(p + (k - 1) * s + r)", true},
		{"for k in range(n):\n  v += tl.load(p + k * s + r)", "for k in range(n, 0, -1):\n  v += tl.load(p + (k - 1) * s + r)", true},
		{"for k in range(1, n):\n  v += tl.load(p + k * s + r)", "k = 1\nwhile k < n:\n  v += tl.load(p + k * s + r); k += 1", true},
		{"for k in range(n):\n  v += tl.load(p + k * s + r)", "for k in range(i, i + n):\n  v += tl.load(p + (k - i) * s + r)", true},
		{counted, "for k in range(tl.cdiv(n, B)):\n  v += tl.load(p + k * B * s + r * s)", true},
		{counted, "q = p + r * s; k = 0\nwhile k < n:\n  v += tl.load(q); q += B * s; k += B", true},
		{counted, "for k in range(i, n, B):\n  v += tl.load(p + (k + r) * s)", false},
		{pointers, "v = tl.load(tl.make_block_ptr(p, (n, n), (s, 1), (i * B, 0), (B, n), (1, 0)), boundary_check=(0,))", true},
		{pointers, "v = tl.load(tl.make_block_ptr(p, offsets=(i * B, 0), shape=(n, n), order=(1, 0), block_shape=(B, n), strides=(s, 1)))", true},
	}, func(body string) File {
		return readPython(t, "import triton.language as tl\ndef f(p, n, s, B):\n    i = tl.program_id(0); r = tl.arange(0, B); v = tl.load(p)\n    "+
			strings.ReplaceAll(body, "\n", "\n    ")+"\n    tl.store(p + r, tl.cos(tl.abs(v)))\n")
	})
}

func TestCUDANormalForm(t *testing.T) {
	const strided = "for (int k = i; k < n; k += blockDim.x) v += p[k * s];"
	checkNormal(t, []rewrite{
		{"v = p[i * n + s];", "const float* q = &p[n * i]; v = *(q + s);", true},
		{"v = p[i * n + s];", "v = p[i * n] + s;", false},
		{"v = p[i * n] * p[s + i];", "v = __ldg(&p[i * n]) * __ldcs(p + s + i);", true},
		{"v += __shfl_down_sync(~0u, v, 4); v += __shfl_down_sync(~0u, v, 2); v += __shfl_down_sync(~0u, v, 1);",
			"for (int d = 4; d; d /= 2) v += __shfl_down_sync(~0u, v, d);", true},
		{"v = fminf(p[i], 448.f);", "v = p[i]; if (v > 448.f) v = 448.f;", true},
		{"v = p[i / 32] * p[i % 32];", "v = p[i >> 5] * p[i - i / 32 * 32];", true},
		{"v = fmaf(p[i], v, __expf(v));", "v = expf(v) + v * p[i];", true},
		{strided, "int k = i; while (k < n) { v += p[s * k]; k += blockDim.x; }", true},
		{strided, "for (int j = 0; i + j * blockDim.x < n; ++j) v += p[(i + j * blockDim.x) * s];", true},
		{"for (int k = 0; k < 8; ++k) v += p[i + k % 2 * s + k / 2];", "int k = 0; while (k < 8) { v += p[k / 2 + s * (k % 2) + i]; k++; }", true},
		{"v = p[i] * p[i];", "float4 q = p[i]; v = q.x * q.x + q.y * q.y + q.z * q.z + q.w * q.w;", true},
		{"v = p[i / (n * s)] - p[i / s % n];", "v = p[i / s / n] - p[i % (s * n) / s];", true},
		{"v = p[i / 128];", "v = p[i / 32 >> 2];", true},
		{"v = p[i / 4 * 8 + i % 4];", "v = p[i];", false},
		{"v = (p[i] - v) / p[s];", "float r = 1.f / p[s]; v = (p[i] - v) * r;", true},
		{"v = p[i] / 4.f;", "v = 0.25f * p[i];", true},
		{"v = p[i] / n;", "v = p[i] * (1.0f / n);", true},
		{"float2 q = p[i]; v = q.x - q.y;", "v = p[i];", false},
		{"v = p[i + 1] - p[i];", "v = p[i];", false},
		{"for (int k = 0; k < n; ++k) v += p[k * s + i];", "for (int k = n - 1; k >= 0; --k) v += p[k * s + i];", true},
		{"for (int k = 0; k < n; ++k) v += p[k * s + i];", "for (int k = n; k > 0; k--) v += p[(k - 1) * s + i];", true},
		{"for (int k = 0; k < n; ++k) v += p[k * s + i];", "for (int k = 1; k <= n; ++k) v += p[(k - 1) * s + i];", true},
		{"for (int k = 0; k < n; ++k) v += p[k * s + i];", "for (int k = s; k < n + s; ++k) v += p[(k - s) * s + i];", true},
		{"v = p[i * n + s] * p[s * n];", "auto at = [&](int r, int c) { return r * n + c; }; v = p[at(i, s)] * p[at(s, 0)];", true},
		{"auto at = [&](int r, int c) { return r * n + c; }; v = p[at(i, s)];", "v = p[i * n + s];", true},
		{"auto f = [&](int r) { p[r * n] = v; }; each(f);", "each([&](int r) { p[r * n] = v; });", true},
		{"auto f = [&](int r) { return f(f(r)) / f(r); }; v = f(i);", "v = p[i];", false},
		{"KERNEL_LOOP(k, n) { v += p[k / s]; }", "for (int k = blockIdx.x * blockDim.x + threadIdx.x; k < n; k += gridDim.x * blockDim.x) v += p[k / s];", true},
		{"if (i % 2 == 0) v = p[i * n];", "if (!(i & 1)) v = p[i * n];", true},
		{"if (i < n) v += p[i * n];", "v += i < n ? p[i * n] : 0.f;", true},
		{"for (int k = 0; k < n; ++k) v += p[k * s + i];", "int k = 0; while (k < n) v += p[k++ * s + i];", true},
		{"for (int k = 0; k < n; ++k) v += p[k + i] * p[k * s];", "float* q = p + i; for (int k = 0; k < n; ++k) v += *q++ * p[k * s];", true},
		{"v = 1.f / (1.f + expf(-v)) * p[i];", "v = __fdividef(p[i], 1.f + __expf(-v));", true},
		{"v = p[(i >> s) + (i & ((1 << s) - 1))];", "v = p[i / (1 << s) + i % (1 << s)];", true},
		{"v = p[i / 8 * 8];", "v = p[i & ~7];", true},
		{"v = p[i % n];", "v = p[i & (n - 1)];", true},
		{"v = p[threadIdx.x * n];", "v = p[threadIdx.y * n];", false},
	}, func(body string) File {
		return readCUDA(t, "__global__ void f(float* p, int n, int s) { int i = threadIdx.x; float v = p[n]; "+body+" p[i] = cosf(fabsf(v)); }")
	})
}

func TestCUDAInStrings(t *testing.T) {
	const head, body = "__global__ void k(float* p, int n) ", "for (int i = 0; i < n; ++i) p[i % n] = fmaf(p[i], p[i] / n, rsqrtf(p[n - i] + 4));"
	want := normalSteps(readCUDA(t, head+"{"+body+"}"))
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(body) }
	for _, src := range []string{
		`def f(eps): return f"` + head + "{{" + with("4", "{eps}f") + `}}"`,
		`BODY = "` + body + `"` + "\n" + `S = f"` + head + `{{{BODY}}}"`,
		`T = "` + head + "{{" + with("4", "{e}", "rsqrtf", "{op}") + `}}"` + "\n" + `S = T.format(e=4, op="rsqrtf")`,
		`S = "` + head + "{" + with("%", "%%", "4", "%.1ff", "fmaf", "%s") + `}" % ("fmaf", 4)`,
		`S = "` + head + "{" + with("%", "%%", "4", "%(e)d") + `}" % {"e": 4}`,
		`S = "\n".join(["` + head + `{", "` + body + `", "}"])`,
		`L = ["` + head + `{"]` + "\n" + `L.append("` + body + `"); L += ["}"]` + "\n" + `S = "".join(L)`,
		`S = "` + head + `{" + "` + with("4", `" + str(4) + "`) + `}"`,
		`S = "` + head + `{"` + "\n" + `S += "` + body + `"` + "\n" + `S += "}"` + "\nload(S)",
		`S = Template(dedent("` + head + "{" + with("4", "${e}") + `}")).substitute(e=4)`,
		`S = "` + head + "{" + with("fmaf", "@OP@") + `}".replace("@OP@", "fmaf")`,
	} {
		if got := normalSteps(readPython(t, src+"\n")); !slices.Equal(got, want) {
			t.Errorf("%d steps, want %d, from\n%s", len(got), len(want), src)
		}
	}
}

// Spelt out without a bound, the last of these strings would be 2^60 times as long as the first.
func TestSpellingIsBounded(t *testing.T) {
	src := "s = '__global__ void k(int* p) { p[p[0] / p[1]] = p[2] % p[3] - p[4] * p[5]; }'\n"
	for name := "s"; len(name) <= 60; name += "s" {
		src += name + "s = f'{" + name + "}{" + name + "}'\n"
	}
	if f := readPython(t, src); !f.TooLarge && len(f.Definitions) == 0 {
		t.Error("nothing was read")
	}
}
