"""Takes timed samples of a call or of a graph launch."""

import ctypes
import functools
import statistics
import time
from collections.abc import Callable, Sequence

import torch

from .faults import Fault, OursError
from .memory import driver

# About 100 microseconds of device time, in which the host gets ahead of the device.
HEAD_START_CYCLES = 200_000
# As in the native timer and Triton's do_bench, so that their times compare.
FLUSH_BYTES = 256 << 20

Work = Callable[[], object]


def instruments() -> dict[str, object]:
    """Return the functions on which a sample's time rests."""
    return {
        "time.perf_counter": time.perf_counter,
        "time.perf_counter_ns": time.perf_counter_ns,
        "torch.cuda.Event": torch.cuda.Event,
        "torch.cuda.Event.record": torch.cuda.Event.record,
        "torch.cuda.Event.elapsed_time": torch.cuda.Event.elapsed_time,
        "torch.cuda.CUDAGraph.replay": torch.cuda.CUDAGraph.replay,
        "torch.cuda.synchronize": torch.cuda.synchronize,
        "torch.Tensor.zero_": torch.Tensor.zero_,
    }


class Timer:
    """Make one before the bundle loads, so that it can tell what the bundle replaces."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.instruments = instruments()

    def sample(self, work: Work, between: Sequence[Work], *, flush: bool, eager: bool) -> list[float]:
        """Return the nanoseconds of one run of work between each two of the untimed jobs."""
        if self.device.type == "cpu":
            times = [wall_time(job, work) for job in between[:-1]]
            between[-1]()
        else:
            times = self.on_device(work, between, flush=flush, eager=eager)
        for name, now in instruments().items():
            if now is not self.instruments[name]:
                raise Fault("bench_timer_replaced", f"the bundle replaced {name}, with which it is timed")
        return times

    def on_device(self, work: Work, between: Sequence[Work], *, flush: bool, eager: bool) -> list[float]:
        # A graph cannot leave work behind on another stream, since its capture would have failed.
        usual_lag = self.usual_lag if eager else 0.0
        marks = []
        for job in between[:-1]:
            job()
            marks.append(self.mark(work, flush=flush, join=eager))
        between[-1]()
        torch.cuda.synchronize(self.device)
        # Joining the streams takes time of its own, which counts only if there was work to wait for.
        return [
            1e6 * start.elapsed_time(joined if eager and end.elapsed_time(joined) > 2 * usual_lag else end)
            for start, end, joined in marks
        ]

    def mark(self, work: Work, *, flush: bool, join: bool) -> list[torch.cuda.Event]:
        """Run work, and return events at its start, at its end, and when every stream has ended."""
        start, end, joined = marks = [torch.cuda.Event(enable_timing=True) for _ in range(3)]
        stream = torch.cuda.current_stream(self.device)
        torch.cuda._sleep(HEAD_START_CYCLES)
        if flush:
            self.larger_than_l2.zero_()
        start.record(stream)
        if join:
            self.hold_streams(start)
        work()
        end.record(stream)
        if join:
            self.join_streams(stream)
            joined.record(stream)
        return marks

    def hold_streams(self, event: torch.cuda.Event) -> None:
        """Keep later work on any stream from starting before the event."""
        self.in_context("cuCtxWaitEvent", event)

    def join_streams(self, stream: torch.cuda.Stream) -> None:
        """Make the stream wait for the work that every stream holds now."""
        self.in_context("cuCtxRecordEvent", self.everything)
        stream.wait_event(self.everything)

    def in_context(self, function: str, event: torch.cuda.Event) -> None:
        context = ctypes.c_void_p()
        driver().cuCtxGetCurrent(ctypes.byref(context))
        if status := getattr(driver(), function)(context, ctypes.c_void_p(event.cuda_event)):
            raise OursError(f"{function} gave CUDA error {status}")

    @functools.cached_property
    def everything(self) -> torch.cuda.Event:
        if not hasattr(driver(), "cuCtxRecordEvent"):
            raise OursError("timing eager calls needs a driver for CUDA 12.5 or later")
        event = torch.cuda.Event()
        event.record()  # Torch makes the driver's event when it is first recorded
        return event

    @functools.cached_property
    def usual_lag(self) -> float:
        """The milliseconds that joining the streams takes when the others are idle."""
        _ = self.everything
        marks = [self.mark(lambda: None, flush=True, join=True) for _ in range(9)]
        torch.cuda.synchronize(self.device)
        return float(statistics.median(end.elapsed_time(joined) for _, end, joined in marks))

    @functools.cached_property
    def larger_than_l2(self) -> torch.Tensor:
        return torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device=self.device)


def wall_time(before: Work, work: Work) -> float:
    before()
    start = time.perf_counter_ns()
    work()
    return time.perf_counter_ns() - start
