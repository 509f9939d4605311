"""Times simple kernels on a GPU, and fits the cost model's constants to them.

Each constant has a kernel that it alone should bound, given the constants before it. It is set so that the estimate of
that kernel equals the measurement. Other kernels are only timed, to show the error that remains.
"""

from __future__ import annotations

import functools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from tensorwasm.abi.costs import A100, H100, Gpu
from tensorwasm.runtime.costs.cost_model import estimate
from tensorwasm.runtime.cuda.context import CudaContext
from tensorwasm.runtime.cuda.driver import Card
from tensorwasm.runtime.cuda.events import Stopwatch
from tensorwasm.runtime.device import Device
from tensorwasm.runtime.devices import open_device
from tensorwasm.support.records import changed

from ..tables import markdown
from . import kernels
from .kernels import Kernel

_SAMPLES = 5
_SAMPLE_SECONDS, _MOST_REPEATS = 2e-3, 200  # short kernels are launched in a row, until they have taken so long
_WIDEST_CHANGE = 10_000  # a constant that would have to move by more has not been measured by its kernel
_RESERVED_SHARED_BYTES = 1 << 10  # of a multiprocessor, which no block can have
_SMALL = 1 << 11  # how much less work a rehearsal does


class Trial(NamedTuple):
    name: str
    constant: str  # that it sets, if any
    estimate: Callable[[Gpu], float]
    seconds: float


def probes(card: Card, shrink: int = 1) -> Iterator[tuple[str, str, Kernel]]:
    """A name, the constant that it sets, and a kernel. The large ones use several times the largest L2 cache."""

    def some(count: int) -> int:
        return max(count // shrink, 1)

    elements, full = some(1 << 25), max(8 * card.multiprocessors // shrink, 1)
    fma, wide_fma = "fma.rn.f32 %f0, %f0, %f0, %f0;", "fma.rn.f64 %d0, %d0, %d0, %d0;"
    two_blocks = min(kernels.TWO_BLOCKS_BYTES, card.shared_bytes)
    yield "empty kernel", "launch_seconds", kernels.empty()
    yield "chain of f32", "hertz", kernels.arithmetic(fma, 1, 32, some(4096))
    yield "chase through memory", "memory_cycles", kernels.chase(some(1 << 22), some(1 << 21))
    yield "chase through L2", "l2_cycles", kernels.chase(1 << 13, some(1 << 19))
    yield "chase through L1", "l1_cycles", kernels.chase(1 << 6, some(1 << 17))
    yield "triad", "memory_bytes_per_second", kernels.stream("triad", elements, 512)
    yield "reads from L2", "l2_bytes_per_cycle", kernels.l2_reads(full, some(64))
    yield "init, few resident blocks", "block_cycles", kernels.stream("init", some(1 << 21), 64, two_blocks)
    yield "scale, blocks of 32", "blocks_per_cycle", kernels.stream("scale", some(1 << 22), 32)
    yield "f32 arithmetic", "f32_per_cycle", kernels.arithmetic(fma, full, 256, some(16))
    yield "f64 arithmetic", "f64_per_cycle", kernels.arithmetic(wide_fma, full, 256, some(8))
    yield "special functions", "special_per_cycle", kernels.arithmetic("sin.approx.f32 %f0, %f0;", full, 256, some(2))
    yield "atomics on one word", "atomic_cycles", kernels.contended_atomics(full, some(4))
    for name in ("read", "scale", "3-point"):
        yield name, "", kernels.stream(name, elements)
    yield "scale, few resident blocks", "", kernels.stream("scale", elements, 256, two_blocks)
    for count in (1 << 14, 1 << 17, 1 << 20):
        yield f"scale of {some(count):,}", "", kernels.stream("scale", some(count))
    for stride in (2, 8, 32):
        yield f"reads from memory, stride {stride}", "", kernels.sparse_read(4 * elements // stride, stride)
    for stride in (1, 3, 8, 33):
        yield f"reads from L1, stride {stride}", "", kernels.cached_reads(4, stride, some(1024))


def _median(sample: Callable[[], float]) -> float:
    sample()
    return statistics.median(sample() for _ in range(_SAMPLES))


def _host_seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _time_kernel(device: Device, context: CudaContext, kernel: Kernel) -> float:
    memory, module = device.allocate(kernel.allocation_bytes), device.load(kernel.ptx)

    def each(repeats: int) -> float:
        arguments = kernel.launch_arguments(memory.address)
        with Stopwatch(context, times_launches=False) as stopwatch, stopwatch.span():
            for _ in range(repeats):
                module.queue(*arguments)
        return stopwatch.seconds / repeats

    each(1)  # which loads it
    seconds = _median(functools.partial(each, min(math.ceil(_SAMPLE_SECONDS / each(1)), _MOST_REPEATS)))
    module.free()
    memory.free()
    return seconds


def _host_trials(device: Device, copied_bytes: int) -> Iterator[Trial]:
    """These go by the host's clock, since it is the host that waits."""
    kernel, data = kernels.empty(), memoryview(bytearray(copied_bytes))
    memory, module, reply = device.allocate(copied_bytes), device.load(kernel.ptx), memoryview(bytearray(64))

    def call() -> None:
        module.queue(*kernel.launch_arguments(memory.address))
        module.wait(memory, reply)

    def copy(size: int) -> None:
        memory.write(0, data[:size])
        memory.read(0, data[:size])

    def trial(name: str, constant: str, action: Callable[[], None], *counts: int) -> Trial:
        """The counts are of launches, waits, copies and copied bytes."""
        return Trial(name, constant, lambda gpu: gpu.host_seconds(*counts), _median(lambda: _host_seconds(action)))

    yield trial("launch and wait", "wait_seconds", call, 1, 1, 0, 0)
    yield trial("short copies", "copy_seconds", lambda: copy(64), 0, 0, 2, 128)
    yield trial("long copies", "copy_bytes_per_second", lambda: copy(copied_bytes), 0, 0, 2, 2 * copied_bytes)


def kernel_trial(name: str, constant: str, kernel: Kernel, seconds: float) -> Trial:
    record = kernel.record()
    return Trial(name, constant, lambda gpu: estimate(record, gpu).seconds, seconds)


def fit(gpu: Gpu, trials: Sequence[Trial]) -> tuple[Gpu, list[str]]:
    """Also gives the constants that were left as they were, since no value makes their trial's estimate right."""
    unfitted = []
    for trial in trials:
        if trial.constant:
            value = _solve(gpu, trial)
            if value is None:
                unfitted.append(trial.constant)
            else:
                gpu = changed(gpu, **{trial.constant: value})
    return gpu, unfitted


def _solve(gpu: Gpu, trial: Trial) -> float | None:
    """By bisection, since an estimate only rises or only falls with each constant."""

    def is_over(value: float) -> bool:
        return trial.estimate(changed(gpu, **{trial.constant: value})) > trial.seconds

    start: float = getattr(gpu, trial.constant)
    low, high = start / _WIDEST_CHANGE, start * _WIDEST_CHANGE
    if (rises := is_over(high)) == is_over(low):
        return None
    while high / low > 1.0001:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if is_over(middle) == rises else (middle, high)
    return float(f"{low:.4g}")


def refit(device_name: str, path: Path, small: bool = False) -> str:
    """Writes the constants to a file for TENSORWASM_COSTS, and gives a report. A `small` fit only rehearses that."""
    context, shrink = CudaContext.named(device_name), _SMALL if small else 1
    assert context, "only a GPU can be timed"
    card = context.card
    shared_bytes = card.shared_bytes + _RESERVED_SHARED_BYTES
    nearest = H100 if card.capability >= 90 else A100
    before = changed(nearest, name=card.name, multiprocessors=card.multiprocessors, shared_bytes=shared_bytes)
    with closing(open_device(device_name)) as device:
        timed = [(*probe, _time_kernel(device, context, probe[2])) for probe in probes(card, shrink)]
        host = list(_host_trials(device, (64 << 20) // shrink))
    trials = [kernel_trial(*row) for row in timed] + host
    after, unfitted = fit(before, trials)
    after.write(path)

    def setting(constant: str) -> str:
        value = "not fitted" if constant in unfitted else f"{getattr(after, constant, 0):.4g}"
        return f"{constant}: {value}" if constant else ""

    rows = [
        [t.name, *(f"{s * 1e6:,.1f}" for s in (t.seconds, t.estimate(before), t.estimate(after))), setting(t.constant)]
        for t in trials
    ]
    table = markdown(["Microseconds", "Measured", f"Estimate, as {nearest.name}", "Estimate, fitted", "It sets"], rows)
    return f"the fitted constants are in {path}; set TENSORWASM_COSTS to that file\n{table}"
