"""Prints triton.testing.do_bench's seconds for a silu_and_mul source on each shape.

Usage: do_bench.py SOURCE ENTRY TOKENS,D ...
"""

import runpy
import statistics
import sys

import torch
import triton.testing

entry = runpy.run_path(sys.argv[1])[sys.argv[2]]
for shape in sys.argv[3:]:
    tokens, d = map(int, shape.split(","))
    x = torch.randn(tokens, 2 * d, device="cuda", dtype=torch.bfloat16)
    out = torch.empty(tokens, d, device="cuda", dtype=torch.bfloat16)
    # The first call in a process takes few samples, so one stall of the host can move its mean by a tenth.
    means = [triton.testing.do_bench(lambda x=x, out=out: entry(x, out)) for _ in range(5)]
    print(statistics.median(means) / 1e3)
