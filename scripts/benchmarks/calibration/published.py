"""The cost model beside measurements that others have published.

The figures are Dominik Ernst's, from github.com/te42kyfo/gpu-benches at commit 1c36d50: the result files of gpu-stream,
gpu-strides and gpu-small-kernels. The kernels are ours, written to do what the ones that he measured do.
"""

from __future__ import annotations

import functools
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tensorwasm.abi.costs import A100, H100, Gpu
from tensorwasm.runtime.costs.cost_model import estimate
from tensorwasm.support.records import changed

from ..tables import markdown
from . import kernels
from .kernels import F64_BYTES, Kernel

# He has no figures for the H100 SXM. These two have its multiprocessors, and only the maker's figures are changed.
H100_PCIE = changed(H100, name="H100 PCIe", multiprocessors=114, hertz=1.755e9, memory_bytes_per_second=2.04e12)
H200 = changed(H100, name="H200", memory_bytes_per_second=4.8e12)

#: GB/s of each of `kernels.STREAMS`, by the threads in a block. Two blocks are resident on each multiprocessor.
STREAM_RATES = {
    A100: {
        64: (414, 167, 305, 427, 280),
        128: (804, 325, 581, 799, 530),
        256: (1506, 619, 1026, 1372, 962),
        512: (1897, 1122, 1577, 1659, 1517),
        1024: (1880, 1769, 1732, 1759, 1696),
    },
    H100_PCIE: {
        64: (452, 189, 341, 459, 316),
        128: (888, 368, 607, 821, 567),
        256: (1686, 702, 1037, 1399, 1005),
        512: (2017, 1261, 1583, 1675, 1556),
        1024: (2016, 1942, 1704, 1832, 1686),
    },
    H200: {
        64: (590, 244, 463, 638, 425),
        128: (1163, 485, 852, 1129, 779),
        256: (2196, 935, 1395, 1905, 1338),
        512: (3670, 1707, 2263, 2919, 2181),
        1024: (3884, 2756, 3165, 3534, 3128),
    },
}
#: Cycles for each load of a warp from the L1 cache, by the bytes of an element and the stride.
STRIDE_CYCLES = {
    A100: {
        4: {1: 1.02, 2: 2.0, 3: 1.63, 4: 4.0, 7: 2.67, 8: 8.0, 16: 16.0, 17: 5.1, 32: 32.0, 33: 8.8},
        8: {1: 2.01, 2: 4.0, 3: 2.42, 4: 8.0, 7: 4.04, 8: 16.0, 16: 32.0, 17: 8.9, 32: 32.0, 33: 9.0},
    },
    H200: {
        4: {1: 1.01, 2: 2.01, 3: 1.63, 4: 4.01, 7: 2.41, 8: 8.0},
        8: {1: 2.01, 2: 4.01, 3: 2.32, 4: 8.0, 7: 4.32, 8: 16.0},
    },
}
#: GB/s of "scale" launched again and again, by its elements: in blocks of 32 threads, and of 256.
LAUNCH_RATES = {
    A100: {
        4096: (24, 24),
        16350: (89, 97),
        65320: (244, 349),
        261002: (471, 1108),
        1042953: (614, 2401),
        3858933: (660, 1533),
    },
    H200: {
        4096: (26, 26),
        15625: (94, 98),
        59658: (274, 365),
        227855: (551, 1219),
        870325: (745, 2900),
        3324400: (815, 3375),
    },
}
#: The points that a constant was set from, and which constant.
FITTED = {
    ("A100", "triad, blocks of 1024"): "memory_efficiency",
    ("H100 PCIe", "triad, blocks of 1024"): "memory_efficiency",
    ("A100", "init, blocks of 64"): "block_cycles",
    ("H100 PCIe", "init, blocks of 64"): "block_cycles",
    ("A100", "3858933 elements, blocks of 32"): "blocks_per_cycle",
    ("A100", "4096 elements, blocks of 256"): "launch_seconds",
}

_STREAMED = 1 << 22  # elements. His arrays are 32 times as long, so the cost of the launch is left out of the rate
_STRIDE_TRIPS = 100


class Point(NamedTuple):
    group: str
    card: str
    name: str
    ratio: float  # of the estimated time to the measured
    limit: str


_record = functools.cache(Kernel.record)


def _running(kernel: Kernel, gpu: Gpu) -> tuple[float, str]:
    seconds, limit, _ = estimate(_record(kernel), gpu)
    return seconds - gpu.launch_seconds, limit


def streams() -> Iterator[Point]:
    for gpu, rows in STREAM_RATES.items():
        for threads, rates in rows.items():
            group = "streams, full occupancy" if threads == 1024 else "streams, 6% to 50% occupancy"
            for name, rate in zip(kernels.STREAMS, rates, strict=True):
                kernel = kernels.stream(name, _STREAMED, threads, kernels.TWO_BLOCKS_BYTES)
                seconds, limit = _running(kernel, gpu)
                measured = kernel.memory_bytes / (rate * 1e9)
                yield Point(group, gpu.name, f"{name}, blocks of {threads}", seconds / measured, limit)


def strides() -> Iterator[Point]:
    for gpu, sizes in STRIDE_CYCLES.items():
        for size, row in sizes.items():
            for stride, cycles in row.items():
                kernel = kernels.cached_reads(size, stride, _STRIDE_TRIPS)
                seconds, limit = _running(kernel, gpu)
                measured = cycles * _STRIDE_TRIPS * kernels.UNROLLED * kernel.threads / kernels.WARP / gpu.hertz
                yield Point("strided reads", gpu.name, f"f{8 * size}, stride {stride}", seconds / measured, limit)


def launches() -> Iterator[Point]:
    for gpu, rows in LAUNCH_RATES.items():
        for elements, rates in rows.items():
            for threads, rate in zip((32, 256), rates, strict=True):
                seconds, limit, _ = estimate(_record(kernels.stream("scale", elements, threads)), gpu)
                measured = 2 * F64_BYTES * elements / (rate * 1e9)
                name = f"{elements} elements, blocks of {threads}"
                yield Point("small launches", gpu.name, name, seconds / measured, limit)


def listing(points: Iterable[Point]) -> str:
    rows = [[p.card, p.name, f"{p.ratio:.2f}", p.limit, FITTED.get((p.card, p.name), "")] for p in points]
    return markdown(["Card", "Kernel", "Estimate / measured", "Limit", "Used to set"], rows)


def summary(points: Iterable[Point]) -> str:
    """Points that set a constant are left out."""
    groups = defaultdict(list)
    for point in points:
        if (point.card, point.name) not in FITTED:
            groups[point.group, point.card].append(point.ratio)
    rows = [
        [group, card, str(len(ratios)), f"{_typical_error(ratios):.0%}", f"{min(ratios):.2f} to {max(ratios):.2f}"]
        for (group, card), ratios in sorted(groups.items())
    ]
    return markdown(["Kernels", "Card", "Points", "Median error", "Estimate / measured"], rows)


def _typical_error(ratios: list[float]) -> float:
    return statistics.median(abs(ratio - 1) for ratio in ratios)
