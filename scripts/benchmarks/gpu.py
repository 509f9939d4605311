"""Times our code on a GPU beside the twins and a plain copy, by device events."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from tensorwasm.runtime.cuda.context import CudaContext
from tensorwasm.runtime.cuda.events import Stopwatch
from tensorwasm.runtime.devices import describe_device, native_arch, open_device, resolve_memory

from .cases import CASES, Case
from .sizes import enlarged
from .tables import against_targets, markdown
from .twins import Twin

RUNS = 9
_WARM_UPS = 2
_COPY_BYTES, _SMALL_COPY_BYTES = 256 << 20, 1 << 20
_SHARE_OF_COPY = 0.9
# The cases that this share is asked of, besides those with a tuned twin.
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


def device_seconds(device: str, run: Callable[[Stopwatch], object]) -> list[float]:
    """The median, the least and the most time that the launches and spans of one `run` take."""
    context, times = CudaContext.named(device), []
    assert context, f"{device} is no GPU"
    for _ in range(_WARM_UPS + RUNS):
        with Stopwatch(context) as stopwatch:
            run(stopwatch)
        assert stopwatch.spans, "nothing was timed"
        times.append(stopwatch.seconds)
    times = times[_WARM_UPS:]
    return [statistics.median(times), min(times), max(times)]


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
        ours = device_seconds(device, lambda _: function(*placed))
        traffic = case.traffic if case.is_tuned or case.name in _STREAMS else 0
        return {"ours": ours, "twin": device_seconds(device, lambda _: twin()), "traffic": traffic}


def measure(device: str, names: Sequence[str], small: bool = False) -> dict[str, Any]:
    """`small` keeps the sizes of cases.json, for a rehearsal."""
    return {
        "hardware": f"{describe_device(device)}, {resolve_memory(None)} memory",
        "copy_bandwidth": copy_bandwidth(device, _SMALL_COPY_BYTES if small else _COPY_BYTES),
        "cases": {name: time_case(CASES[name] if small else enlarged(name), device) for name in names},
    }


def _speed(times: Mapping[str, Any]) -> float:
    return float(times["twin"][0] / times["ours"][0])


def report(measured: Mapping[str, Any]) -> str:
    cases, bandwidth = measured["cases"], measured["copy_bandwidth"]
    shares = {
        name: times["traffic"] / times["ours"][0] / bandwidth for name, times in cases.items() if times["traffic"]
    }
    rows = [
        [
            name,
            *("{:.3f} ({:.3f} to {:.3f})".format(*(1e3 * t for t in times[side])) for side in ("ours", "twin")),
            f"{_speed(times):.2f}",
            f"{shares[name]:.0%}" if name in shares else "",
        ]
        for name, times in cases.items()
    ]
    mean = statistics.geometric_mean(map(_speed, cases.values()))
    verdicts = [("Speed over the twins', geometric mean", f"{mean:.2f}", "at least 1", mean >= 1)]
    if shares:
        least, name = min((share, name) for name, share in shares.items())
        target = f"at least {_SHARE_OF_COPY:.0%}"
        verdicts += [("Least share of copy bandwidth", f"{least:.0%} ({name})", target, least >= _SHARE_OF_COPY)]
    title = f"{measured['hardware']}. A copy moves {bandwidth / 1e9:.0f} GB/s."
    table = markdown(["Case", "Ours, ms", "Twin, ms", "Speed", "Of copy bandwidth"], rows)
    return "\n\n".join([title, table, against_targets(verdicts), *measured.get("products", [])])
