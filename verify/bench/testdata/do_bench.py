"""Prints triton.testing.do_bench's seconds for a silu_and_mul source on each shape.

Usage: do_bench.py SOURCE ENTRY TOKENS,D ...
"""

import runpy
import sys

import torch
import triton.testing

entry = runpy.run_path(sys.argv[1])[sys.argv[2]]
for shape in sys.argv[3:]:
    tokens, d = map(int, shape.split(","))
    x = torch.randn(tokens, 2 * d, device="cuda", dtype=torch.bfloat16)
    out = torch.empty(tokens, d, device="cuda", dtype=torch.bfloat16)
    print(triton.testing.do_bench(lambda x=x, out=out: entry(x, out)) / 1e3)
