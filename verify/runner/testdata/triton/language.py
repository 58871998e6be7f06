"""Small kernels that together use most of Triton's language, each held to Torch.

The same file runs interpreted and on a GPU, so an expectation here is what a GPU really does.
"""

import math

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor

CHECKS = []


def check(function):
    CHECKS.append(function)
    return function


def randn(*shape, dtype=torch.float32):
    return torch.randn(*shape).to(dtype).cuda()


def ints(low, high, *shape, dtype=torch.int32):
    return torch.randint(low, high, shape).to(dtype).cuda()


def same(got, want):
    near(got, want, 0)


def near(got, want, tolerance=1e-5):
    got, want = got.double(), want.double()
    wrong = ~torch.isclose(got, want, tolerance, tolerance, equal_nan=True)
    assert not wrong.any(), f"got {got[wrong][:4].tolist()}, want {want[wrong][:4].tolist()}"


@triton.jit
def each_kernel(a, b, out, F: tl.constexpr):
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(out + at, F(tl.load(a + at), tl.load(b + at)))


def each(function, a, b=None, dtype=None):
    out = torch.empty_like(a, dtype=dtype)
    each_kernel[(a.numel() // 64,)](a, a if b is None else b, out, function)
    return out


@triton.jit
def first(a, b):
    return a


@triton.jit
def toward_zero(a, b):
    return a.to(tl.bfloat16, fp_downcast_rounding="rtz")


@check
def conversions():
    every = torch.arange(-32768, 32768).to(torch.int16).cuda()
    x = every.view(torch.float16).float()  # has every tie of the narrower formats
    same(each(first, x, dtype=torch.bfloat16), x.bfloat16())
    same(each(toward_zero, x, dtype=torch.bfloat16), (x.view(torch.int32) & -65536).view(torch.float32))
    same(each(first, x * 1.0003, dtype=torch.float16), (x * 1.0003).half())
    for small in (torch.float8_e4m3fn, torch.float8_e5m2):
        limit = torch.finfo(small).max
        same(each(first, x, dtype=small), x.clamp(-limit, limit).to(small))
        codes = every[:256].to(torch.int8).view(small)
        same(each(first, codes, dtype=torch.float32), codes.float())
    same(each(first, x * 1e5, dtype=torch.int32), (x * 1e5).double().nan_to_num().clamp(-(2**31), 2**31 - 1).trunc())


@triton.jit
def total(a, b):
    return a + b


@triton.jit
def larger(a, b):
    return tl.maximum(a, b)


@check
def narrow_arithmetic():
    for dtype in (torch.bfloat16, torch.float16):
        a, b = randn(1024, dtype=dtype), randn(1024, dtype=dtype)
        same(each(total, a, b, torch.float32), a + b)
    a, b = randn(64), randn(64)
    a[::3] = math.nan
    same(each(larger, a, b), torch.fmax(a, b))


@triton.jit
def quotient(a, b):
    return a // b * 1000 + a % b


@triton.jit
def shifted(a, b):
    return (a >> 3) ^ (a.to(tl.uint32) >> 5).to(tl.int32) ^ (a * b) ^ tl.umulhi(a, b)


@check
def integers():
    a, b = ints(-999, 999, 256), ints(1, 30, 256) * (ints(0, 2, 256) * 2 - 1)
    same(each(quotient, a, b), torch.div(a, b, rounding_mode="trunc") * 1000 + torch.fmod(a, b))
    a, b = ints(-(2**31), 2**31, 256), ints(0, 2**31, 256)
    wide = a.long() & 0xFFFFFFFF
    same(each(shifted, a, b), (a >> 3) ^ (wide >> 5).int() ^ (a * b) ^ (wide * b >> 32).int())


@triton.jit
def functions(a, b):
    x = libdevice.tanh(a) + libdevice.pow(tl.abs(a), b) + libdevice.rint(a * 4) + libdevice.fast_expf(a) + tl.erf(b)
    x += libdevice.log1p(tl.abs(a)) + libdevice.round(b * 4) + tl.clamp(a, -1.0, 1.0) + libdevice.isnan(a)
    return x + tl.inline_asm_elementwise("ex2.approx.ftz.f32 $0, $1;", "=f,f", [b], tl.float32, True, 1)


@check
def library():
    a, b = randn(256), randn(256)
    want = a.tanh() + a.abs() ** b + (a * 4).round() + a.exp() + b.erf()
    near(each(functions, a, b), want + a.abs().log1p() + (b * 4).round() + a.clamp(-1, 1) + b.exp2(), 1e-4)


@triton.jit
def rarer_functions(a, b):
    x = libdevice.fast_dividef(a, 2 + tl.abs(b)) + libdevice.sinpi(a) + libdevice.cospi(b)
    return x + libdevice.scalbn(a, tl.full(a.shape, 2, tl.int32)) + libdevice.normcdfinv(libdevice.normcdf(b / 4))


@triton.jit
def counted_bits(a, b):
    return libdevice.clz(a) + 100 * libdevice.ffs(a) + 10000 * libdevice.popc(a)


@triton.jit
def moved_bits(a, b):
    return libdevice.brev(a) ^ libdevice.byte_perm(a, b, tl.full(a.shape, 0x7160, tl.int32))


@check
def rarer_library():
    a, b = randn(64), randn(64)
    want = a / (2 + b.abs()) + (a * math.pi).sin() + (b * math.pi).cos() + 4 * a + b / 4
    near(each(rarer_functions, a, b), want, 1e-4)
    a, b = ints(0, 2**31, 64) >> ints(0, 32, 64), ints(0, 2**31, 64)
    counts = [32 - n.bit_length() + 100 * (n & -n).bit_length() + 10000 * n.bit_count() for n in a.tolist()]
    same(each(counted_bits, a), torch.tensor(counts).cuda())
    picked = (a & 0xFF) | (b >> 8 & 0xFF00) | (a << 8 & 0xFF0000) | (b >> 24 << 24)
    same(each(moved_bits, a, b), torch.tensor([int(f"{n:032b}"[::-1], 2) for n in a.tolist()]).int().cuda() ^ picked)


@check
def host_code():
    a = randn(32, 32, dtype=torch.bfloat16)
    with torch.cuda.nvtx.range("products"), torch.cuda.device_of(a):
        near(torch.mm(a, a, out_dtype=torch.float32), a.double() @ a.double(), 1e-4)
        with torch.autocast("cuda", torch.bfloat16):
            assert (a.float() @ a).dtype == torch.bfloat16


@triton.jit
def steps_to_one(n):
    if n == 1:
        return 0
    steps = 0
    while n != 1:
        if n % 2 == 0:
            n = n // 2
        else:
            n = 3 * n + 1
        steps += 1
    return steps


@triton.jit
def paths_kernel(lengths, x, out, skip):
    row = tl.program_id(0) + tl.num_programs(0) * tl.program_id(1)
    if row == skip:
        return
    length, sums = tl.load(lengths + row), tl.zeros([8], tl.float32)
    for start in range(0, length, 8):
        at = start.to(tl.int64) + tl.arange(0, 8)
        if start % 16 == 0 and row % 3 != 1:
            sums += tl.load(x + at, mask=at < length, other=1.0)
    for down in range(row, 0, -2):
        sums += steps_to_one(down)
    tl.store(out + row, tl.sum(sums))


@check
def programs_that_part():
    def steps(n):
        return 0 if n == 1 else 1 + steps(n // 2 if n % 2 == 0 else 3 * n + 1)

    lengths, x, out = ints(0, 60, 21), randn(64), torch.zeros(21).cuda()
    paths_kernel[(7, 3)](lengths, x, out, 5)
    want = []
    for row, length in enumerate(lengths.tolist()):
        padded = x.tolist()[:length] + [1.0] * 8
        chunks = sum(sum(padded[s : s + 8]) for s in range(0, length, 16)) if row % 3 != 1 else 0
        want.append(0 if row == 5 else chunks + 8 * sum(map(steps, range(row, 0, -2))))
    near(out, torch.tensor(want).cuda(), 1e-4)


@triton.jit
def compose(a1, b1, a2, b2):
    return a1 * a2, b1 * a2 + b2


@triton.jit
def rows_kernel(x, out):
    at = tl.program_id(0) * 64 + tl.arange(0, 4)[:, None] * 16 + tl.arange(0, 16)[None, :]
    v = tl.load(x + at)
    best, where = tl.max(v, 1, return_indices=True)
    even, odd = tl.split(tl.reshape(v, [4, 8, 2]))
    counts = tl.histogram(tl.ravel(tl.abs(v) * 4).to(tl.int32) % 64, 64)
    tl.store(out + at, (best + where)[:, None] + tl.min(v, 0)[None, :])
    tl.store(out + 192 + at, tl.cumsum(v, 1, reverse=True))
    tl.store(out + 384 + at, tl.associative_scan((v, v + 1), 0, compose)[1])
    tl.store(out + 576 + at, tl.sort(v, descending=True))
    tl.store(out + 768 + at, tl.interleave(odd, even))
    tl.store(out + 960 + at, tl.gather(v, (at * 5) % 16, 1))
    tl.store(out + 1152 + at, tl.reshape(counts, [4, 16]))


@check
def reductions_and_shapes():
    x, out = randn(3, 4, 16), torch.empty(7, 3, 4, 16).cuda()
    rows_kernel[(3,)](x, out)
    near(out[0], (x.amax(2) + x.argmax(2))[..., None] + x.amin(1, keepdim=True))
    near(out[1], x.flip(2).cumsum(2).flip(2))
    state = torch.zeros_like(x[:, 0])
    for i in range(4):
        state = state * x[:, i] + x[:, i] + 1
        near(out[2, :, i], state)
    same(out[3], x.sort(descending=True).values)
    same(out[4], x.view(3, 4, 8, 2).flip(3).view_as(x))
    same(out[5], x[..., [i * 5 % 16 for i in range(16)]])
    same(out[6].flatten(1), torch.stack([(row.abs() * 4).long().flatten().bincount(minlength=64) for row in x]))


@triton.jit
def dot_kernel(a, b, out, k, PRECISION: tl.constexpr):
    i = tl.arange(0, 32)
    rows = tl.program_id(0) * 32 + i[:, None]
    left, right = a + rows * k + i[None, :], b + i[:, None] * k + i[None, :]
    sums = tl.zeros([32, 32], out.dtype.element_ty)
    for _ in range(k // 32):
        sums = tl.dot(tl.load(left), tl.load(right).T, sums, input_precision=PRECISION, out_dtype=sums.dtype)
        left, right = left + 32, right + 32
    tl.store(out + rows * 32 + i[None, :], sums)


@check
def dots():
    def dot(a, b, precision=None, dtype=torch.float32):
        out = torch.empty(96, 32, dtype=dtype).cuda()
        dot_kernel[(3,)](a, b, out, 64, precision)
        return out

    for dtype, tolerance in ((torch.bfloat16, 1e-4), (torch.float8_e4m3fn, 1e-2)):
        a, b = randn(96, 64, dtype=dtype), randn(32, 64, dtype=dtype)
        near(dot(a, b), a.double() @ b.double().T, tolerance)
    a, b = ints(-128, 128, 96, 64, dtype=torch.int8), ints(-128, 128, 32, 64, dtype=torch.int8)
    same(dot(a, b, dtype=torch.int32), a.double() @ b.double().T)
    a, b = randn(96, 64), randn(32, 64)
    near(dot(a, b, "ieee"), a.double() @ b.double().T, 1e-4)
    cut = [(t.view(torch.int32) & -8192).view(torch.float32).double() for t in (a, b)]
    near(dot(a, b), cut[0] @ cut[1].T, 1e-4)  # TF32 is the default


@triton.jit
def scaled_kernel(a, scales, b, out):
    i, j = tl.arange(0, 32), tl.arange(0, 64)
    left = tl.load(a + i[:, None] * 32 + i[None, :])
    scale = tl.load(scales + i[:, None] * 2 + tl.arange(0, 2)[None, :])
    right = tl.load(b + j[:, None] * 32 + i[None, :])
    tl.store(out + i[:, None] * 32 + i[None, :], tl.dot_scaled(left, scale, "e2m1", right, None, "bf16"))


@check
def scaled_dot():
    a, scales = ints(0, 256, 32, 32, dtype=torch.uint8), ints(125, 130, 32, 2, dtype=torch.uint8)
    b, out = randn(64, 32, dtype=torch.bfloat16), torch.empty(32, 32).cuda()
    scaled_kernel[(1,)](a, scales, b, out)
    values = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6]).cuda()
    left = values[torch.stack([a & 15, a >> 4], 2).flatten(1).long()]
    near(out, (left * (scales.float() - 127).exp2().repeat_interleave(32, 1)).double() @ b.double(), 1e-3)


@triton.jit
def atomics_kernel(x, sums, largest, tickets, counter, lock, guarded):
    program = tl.program_id(0)
    v = tl.load(x + program * 16 + tl.arange(0, 16))
    tl.atomic_add(sums + tl.arange(0, 16) % 4, v, mask=v > -1)
    tl.atomic_max(largest, tl.max(v))
    tl.store(tickets + program, tl.atomic_add(counter, 1))
    if lock is not None:
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(guarded, tl.load(guarded, volatile=True) + 1)
        tl.debug_barrier()
        tl.atomic_xchg(lock, 0)


@check
def atomics():
    for locked in (False, True):
        x, sums, largest = randn(9, 16), torch.zeros(4).cuda(), torch.tensor([-9.0]).cuda()
        tickets, counter, lock, guarded = (torch.zeros(n, dtype=torch.int32).cuda() for n in (9, 1, 1, 1))
        atomics_kernel[(9,)](x, sums, largest, tickets, counter, lock if locked else None, guarded)
        near(sums, (x * (x > -1)).view(-1, 4).sum(0))
        same(largest[0], x.max())
        assert sorted(tickets.tolist()) == list(range(9)) and guarded.item() == 9 * locked


@triton.jit
def descriptors_kernel(given, out, rows):
    made = tl.make_tensor_descriptor(out, [rows, 40], [40, 1], [16, 32])
    at = [tl.program_id(0) * 16, tl.program_id(1) * 32]
    block = given.load(at)
    made.store(at, block + tl.sum(block, 0)[None, :])


@check
def descriptors():
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    x, out = randn(20, 40), torch.zeros(21, 40).cuda()
    descriptors_kernel[(2, 2)](TensorDescriptor.from_tensor(x, [16, 32]), out, 20)
    near(out, torch.cat([x[:16] + x[:16].sum(0), x[16:] + x[16:].sum(0), torch.zeros_like(x[:1])]))


@triton.jit
def arguments_kernel(table, pair, flags, out, big, scale, on):
    source = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    at = tl.arange(0, 8)
    v = tl.load(source + at) * scale + tl.load(pair[0] + at, mask=tl.load(flags + at), other=0.0) + pair[1]
    tl.store(out + tl.program_id(0) * 8 + at, tl.where(on, v + (big >> 40), 0.0))


@check
def arguments():
    a, b, c, flags, out = randn(8), randn(8), randn(8), randn(8) > 0, torch.empty(2, 8).cuda()
    table = torch.tensor([a.data_ptr(), b.data_ptr()]).cuda()
    arguments_kernel[lambda meta: (2,)](table, (c, 3), flags, out, 5 << 40, 0.25, True)
    near(out, torch.stack([a, b]) * 0.25 + c * flags + 8)


@triton.autotune([triton.Config({"TILE": n}) for n in (2, 16, 32)], key=["n"], restore_value=["x"])
@triton.heuristics({"EVEN": lambda args: args["n"] % args["TILE"] == 0})
@triton.jit
def doubling_kernel(x, n, TILE: tl.constexpr, EVEN: tl.constexpr):
    tl.static_assert(TILE > 2)
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    live = at >= 0 if EVEN else at < n
    tl.store(x + at, 2 * tl.load(x + at, mask=live), mask=live)


@check
def tuning():
    x = randn(48)
    want = x * 8
    for _ in range(3):
        doubling_kernel[lambda meta: (triton.cdiv(48, meta["TILE"]),)](x, 48)
    same(x, want)


def run(x, out):
    torch.manual_seed(0)
    failures = []
    while CHECKS:
        function = CHECKS.pop(0)
        try:
            function()
        except Exception as error:
            failures.append(f"{function.__name__}: {error}")
    assert not failures, "\n".join(failures)
    d = out.shape[-1]
    out.copy_(torch.nn.functional.silu(x[..., :d].float()) * x[..., d:].float())
