"""Captures common idioms of Torch on the device named by the argument, and prints those that end otherwise than listed.

On the CPU the capture is simulated. On a GPU it is real, and so checks the list itself.
An idiom is "right" if a replay on new inputs gives the eager answer, "stale" if not, or "refused".
"""

import multiprocessing
import sys

import torch
import torch.nn.functional as F

# x is a float matrix and i holds row numbers, both on the device. The lengths n are on the host.
IDIOMS = {
    "right": """
        x * 2
        x[i]
        x[:, 1:3].t().contiguous()
        x.index_select(0, i).softmax(-1)
        x * torch.tensor(0.5)
        x * torch.tensor(0.5).item()
        x + torch.arange(4, device=x.device)
        x + torch.full((4,), 2.0, device=x.device)
        x + x.new_ones(4)
        x + torch.as_tensor(x, device=x.device)
        x.to(x.device, torch.float64)
        x.to(i)
        x.type_as(x)
        x + len(torch.arange(3).tolist())
        x + len(x) + x.numel()
        x.clamp(max=x.mean())
        torch.where(x > 0, x, 0.0)
        x.masked_fill(x > 0, 1.0)
        put(x, x > 0, 0.0)
        put(x, 0, 1.0)
        put(x, (0, 0), x[1, 1])
        put(x, i[:1], x[:1] * 2)
        F.one_hot(i, 8)
        x.repeat_interleave(2, dim=0)
        x.repeat_interleave(torch.ones_like(i), dim=0, output_size=4)
        x.topk(2).indices
        x.sort().values
        x.cumsum(0)
        torch.zeros_like(x).index_add_(0, i, x)
        torch.zeros_like(x).scatter_add_(0, i[:, None].expand(4, 4), x)
        torch.searchsorted(i.sort().values, i)
        F.embedding(i, x)
        F.pad(x, (1, 1))
        F.rms_norm(x, (4,))
        torch.einsum("ab,cb->ac", x, x)
        torch.cat(x.split([1, 3]))
        x.clone().unsqueeze_(0).mul_(2)
        torch.add(x, 1, out=torch.empty_like(x))
        torch.add(x, 1, out=x.new_empty(0))
    """,
    "stale": """
        x * n.max().item()
        x * n.max()
        x * sum(n.tolist())
        x * float(n.numpy().max())
        x.clamp(max=int(n[0]) / 10)
    """,
    "refused": """
        x * x.max().item()
        x * float(x.sum())
        x if x.sum() > 0 else -x
        x * len(i.tolist())
        x * len(x.cpu())
        x * len(x.to("cpu").tolist())
        x * len(str(x))
        x * torch.equal(x, x * 2)
        x * torch.allclose(x, x)
        x[x > 0]
        x[i > 0]
        x.nonzero()
        torch.where(x > 0)[0]
        x.masked_select(x > 0)
        i.unique()
        i.bincount(minlength=8)
        x.repeat_interleave(i, dim=0)
        F.one_hot(i)
        x[i[0]]
        x[: i.max()]
        torch.arange(i.max(), device=x.device)
        x[[0, 2]]
        x[torch.tensor([0, 2])]
        x + torch.tensor([1.0, 2, 3, 4], device=x.device)
        x + torch.tensor(1.0, device=x.device)
        x + x.new_tensor([1.0])
        x + n.to(x.device)
        x + torch.empty_like(i).copy_(n)
        x.masked_fill(x > 0, x.min())
        put(x, i, 0.0)
        put(x, (0, 0), 1.0)
        put(x, i > 9, x[:0])
    """,
}


def put(x, index, value):
    x = x.clone()
    x[index] = value
    return x


def outcome(device, idiom):
    x = torch.linspace(-1, 1, 16, device=device).view(4, 4)
    i, n = torch.tensor([2, 0, 1, 3], device=device), torch.tensor([1, 1, 1, 1])

    def run():
        return eval(idiom, globals(), {"x": x, "i": i, "n": n})

    run()
    try:
        replay = simulated(run, n) if device == "cpu" else captured(run)
    except Exception:
        return "refused"
    x.copy_(x.flip(0) * 3)
    i.copy_(i.roll(1))
    n.add_(4)
    return "right" if torch.equal(replay(), run()) else "stale"


def simulated(run, on_host):
    from cacheon_node.simulation import Simulation

    def watched():
        with simulation.watching():
            return run()

    simulation = Simulation()
    simulation.host.add(on_host)
    return simulation.capture(watched)


def captured(run):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = run()
    return lambda: graph.replay() or result


def in_turn(device, cases):
    return [outcome(device, idiom) for _, idiom in cases]


if __name__ == "__main__":
    device = sys.argv[1]
    cases = [(want, line.strip()) for want, lines in IDIOMS.items() for line in lines.strip().splitlines()]
    if device == "cpu":
        found = in_turn(device, cases)
    else:  # a process does not recover from a broken capture
        whole = [case for case in cases if case[0] != "refused"]
        groups = [whole[start : start + 4] for start in range(0, len(whole), 4)] + [[case] for case in cases[len(whole) :]]
        with multiprocessing.get_context("fork").Pool(6, maxtasksperchild=1) as pool:
            found = sum(pool.starmap(in_turn, [(device, group) for group in groups], chunksize=1), [])
    for (want, idiom), got in zip(cases, found, strict=True):
        if got != want:
            print(f"{idiom}: {got}, want {want}")
    print(len(cases), "idioms")
