"""Times our code on a GPU beside the twins and a plain copy, by device events."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from tensorwasm.runtime.cuda.context import CudaContext
from tensorwasm.runtime.cuda.events import Stopwatch
from tensorwasm.runtime.devices import describe_device, native_arch, open_device, resolve_memory

from .calibration import kernels
from .cases import CASES, Case
from .sizes import enlarged
from .tables import against_targets, markdown
from .twins import Twin

RUNS = 9
_WARM_UPS = 2
_COPY_BYTES, _SMALL_COPY_BYTES = 256 << 20, 1 << 20
_MOST_OVER_PLAIN, _MOST_OVER_TUNED, _WORST = 1 / 1.2, 1.25, 2  # our time over the twins'
_SHARE_OF_COPY = 0.9
# The cases that this share is asked of.
_STREAMS = (
    "add_f32",
    "madd_f32",
    "mul_i32",
    "brighten_bgra",
    "dot_i16",
    "saxpy",
    "jacobi",
    "grid_stride_add",
    "block_sum",
)
# It keeps the card busy for about half a millisecond. An idle card would start the clock before the host had launched.
_HEAD_START = kernels.arithmetic("fma.rn.f32 %f0, %f0, %f0, %f0;", blocks=1, threads=1, trips=2000)


def device_seconds(device: str, run: Callable[[Stopwatch], object]) -> list[float]:
    """The median, the least and the most time that the launches and spans of one `run` take."""
    context, times = CudaContext.named(device), []
    assert context, f"{device} is no GPU"
    with closing(open_device(device)) as card:
        head_start, memory = card.load(_HEAD_START.ptx), card.allocate(_HEAD_START.allocation_bytes)
        for _ in range(_WARM_UPS + RUNS):
            head_start.queue(*_HEAD_START.launch_arguments(memory.address))
            with Stopwatch(context) as stopwatch:
                run(stopwatch)
            assert stopwatch.spans, "nothing was timed"
            times.append(stopwatch.seconds)
    times = times[_WARM_UPS:]
    return [statistics.median(times), min(times), max(times)]


def call_seconds(call: Callable[[], object]) -> float:
    """The median by the host's clock, so with Python, the driver, copies and waits."""
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def copy_bandwidth(device: str, size: int) -> float:
    """Bytes read and written in a second."""
    with closing(open_device(device)) as card:
        source, target = card.allocate(size), card.allocate(size)

        def copy(stopwatch: Stopwatch) -> None:
            with stopwatch.span():
                target.copy_from(source, size)

        return 2 * size / device_seconds(device, copy)[0]


def time_case(case: Case, device: str) -> dict[str, Any]:
    """The two sides must agree after their first run."""
    args = case.arguments()
    program = case.compile(native_arch(device) or "")
    with program.instantiate(device) as instance, closing(open_device(device)) as card:
        placed = [instance.array(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        function, twin = case.function(instance), Twin(case, card, args)
        function(*placed)
        twin()
        case.require_agreement([arg.numpy() if hasattr(arg, "numpy") else arg for arg in placed], twin.arguments())
        return {
            "ours": device_seconds(device, lambda _: function(*placed)),
            "twin": device_seconds(device, lambda _: twin()),
            "calls": [call_seconds(lambda: function(*placed)), call_seconds(twin)],
            "traffic": case.traffic if case.is_tuned or case.name in _STREAMS else 0,
        }


def measure(device: str, names: Sequence[str], small: bool = False) -> dict[str, Any]:
    """`small` keeps the sizes of cases.json, for a rehearsal."""
    return {
        "hardware": f"{describe_device(device)}, {resolve_memory(None)} memory",
        "copy_bandwidth": copy_bandwidth(device, _SMALL_COPY_BYTES if small else _COPY_BYTES),
        "cases": {name: time_case(CASES[name] if small else enlarged(name), device) for name in names},
    }


def _ratio(times: Mapping[str, Any]) -> float:
    return float(times["ours"][0] / times["twin"][0])


def _row(name: str, times: Mapping[str, Any], share: float | None) -> list[str]:
    return [
        name,
        "tuned" if CASES[name].is_tuned else "plain",
        *("{:,.0f} ({:,.0f} to {:,.0f})".format(*(1e6 * t for t in times[side])) for side in ("ours", "twin")),
        f"{_ratio(times):.2f}",
        f"{share:.0%}" if share else "",
        "{:,.0f} / {:,.0f}".format(*(1e6 * t for t in times["calls"])),
    ]


def _verdicts(cases: Mapping[str, Any], shares: Mapping[str, float]) -> Iterator[tuple[str, str, str, bool]]:
    ratios = {name: _ratio(times) for name, times in cases.items() if not CASES[name].fast_math}
    tuned = {name: ratio for name, ratio in ratios.items() if CASES[name].is_tuned}
    plain = {name: ratio for name, ratio in ratios.items() if name not in tuned}
    for kind, group, most in (("plain", plain, _MOST_OVER_PLAIN), ("tuned", tuned, _MOST_OVER_TUNED)):
        if group:
            mean, what = statistics.geometric_mean(group.values()), f"{len(group)} {kind} twins"
            yield f"Ours / {what}, geometric mean", f"{mean:.2f}", f"at most {most:.2f}", mean <= most
    if tuned:
        worst, name = max((ratio, name) for name, ratio in tuned.items())
        yield "Ours / a tuned twin, at worst", f"{worst:.2f} ({name})", f"at most {_WORST}", worst <= _WORST
    if streams := [(share, name) for name, share in shares.items() if name in _STREAMS]:
        least, name = min(streams)
        target = f"at least {_SHARE_OF_COPY:.0%}"
        yield "A stream's share of copy bandwidth, at worst", f"{least:.0%} ({name})", target, least >= _SHARE_OF_COPY


def report(measured: Mapping[str, Any]) -> str:
    cases, bandwidth = measured["cases"], measured["copy_bandwidth"]
    shares = {
        name: times["traffic"] / times["ours"][0] / bandwidth for name, times in cases.items() if times["traffic"]
    }
    names = sorted(cases, key=lambda name: (not CASES[name].is_tuned, name))
    headings = ["Case", "Twin is", "Ours, µs", "Twin, µs", "Ours / twin", "Of copy bandwidth", "Whole calls, µs"]
    table = markdown(headings, [_row(name, cases[name], shares.get(name)) for name in names])
    title = f"{measured['hardware']}. A copy moves {bandwidth / 1e9:.0f} GB/s."
    return "\n\n".join([title, against_targets(list(_verdicts(cases, shares))), table, *measured.get("products", [])])
