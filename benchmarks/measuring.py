"""Time, peak memory and the machine's matmul rate."""

import ctypes
import gc
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import torch

from rivcot.inference.speed.kernels import fast_linears, plain_linears

FIRST_STARTER = str(Path(__file__).with_name("first_starter"))  # a model that writes its boxes, as the paper's does


def now(device: torch.device) -> float:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter()


@dataclass
class Measure:
    seconds: float = 0.0
    peak: int = 0  # bytes: allocated on a GPU, else resident in this process
    phases: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    def __str__(self) -> str:
        shares = {**self.phases, "other": self.seconds - sum(self.phases.values())} if self.phases else {}
        split = ", ".join(f"{name} {spent / self.seconds:.0%}" for name, spent in shares.items())
        return f"{self.seconds:8.1f} s  peak {self.peak / 2**30:5.2f} GiB  {split}"


@contextmanager
def measured(device: torch.device) -> Iterator[Measure]:
    measure, over, process = Measure(), threading.Event(), psutil.Process()

    def watch() -> None:
        while not over.wait(0.05):
            measure.peak = max(measure.peak, process.memory_info().rss)

    gc.collect()
    with suppress(OSError, AttributeError):  # so that what an earlier run freed does not count for this one
        ctypes.CDLL("libc.so.6").malloc_trim(0)
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    watcher = threading.Thread(target=watch)
    watcher.start()
    start = now(device)
    try:
        yield measure
    finally:
        measure.seconds = now(device) - start
        over.set()
        watcher.join()
    if device.type == "cuda":
        measure.peak = torch.cuda.max_memory_allocated(device)


@contextmanager
def timing(
    module: torch.nn.Module, measure: Measure, phase: str | Callable[[dict[str, torch.Tensor]], str]
) -> Iterator[None]:
    """Add the time in `module` to a phase: a name, or a function from its keyword arguments to one."""
    started: list[float] = []

    def clock() -> float:
        return now(next(module.parameters()).device)

    def after(_module: object, _args: object, kwargs: dict[str, torch.Tensor], _output: object) -> None:
        measure.phases[phase(kwargs) if callable(phase) else phase] += clock() - started.pop()

    with (
        module.register_forward_pre_hook(lambda *_: started.append(clock())),
        module.register_forward_hook(after, with_kwargs=True),
    ):
        yield


@torch.inference_mode()
def matmul_rate(device: torch.device, dtype: torch.dtype) -> float:
    """The best FLOP/s of a large product, by PyTorch's own route or ours."""
    side, best = 2048 if device.type == "cpu" else 8192, 0.0
    layer = torch.nn.Linear(side, side, bias=False, device=device, dtype=dtype)
    x = torch.randn(side, side, device=device, dtype=dtype)
    for layers in ([], plain_linears(layer)):
        for _ in range(8):
            start = now(device)
            with fast_linears(layers):
                layer(x)
            best = max(best, 2 * side**3 / (now(device) - start))
    return best
