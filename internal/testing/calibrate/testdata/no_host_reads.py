# Appended to a starter. Its entries then raise on what a CUDA graph cannot capture:
# a value read back to the host, a shape that depends on values, or a copy from the host.

UNCAPTURABLE = {
    "item", "tolist", "numpy", "cpu", "__bool__", "__int__", "__index__", "__float__",
    "nonzero", "unique", "masked_select", "bincount", "tensor", "as_tensor",
}


class NoHostReads(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        name = getattr(func, "__name__", "")
        if name in ("__getitem__", "__setitem__"):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            if any(isinstance(i, torch.Tensor) and (i.dtype == torch.bool or i.dim() == 0) for i in index):
                raise RuntimeError("a mask or a scalar tensor as an index cannot be captured")
        if name in UNCAPTURABLE:
            raise RuntimeError(f"{name} cannot be captured")
        return func(*args, **(kwargs or {}))


def without_host_reads(entry):
    def guarded(*args):
        with NoHostReads():
            entry(*args)

    return guarded
