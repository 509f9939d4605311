"""Finds the fastest tile for a large matmul by timing each, once for each model of GPU and class of shapes."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable

from ...abi.manifest import MatmulKernels, TiledKernel
from ...errors import UsageError
from ...support import cache

# In multiply-adds. Below these a launch costs more than a tile can save, and above them the trials take seconds.
WORK = range(1 << 32, 1 << 42)
_RUNS = 5
_MARGIN = 0.97  # a tile must beat the default by more than the noise

Trial = Callable[[TiledKernel], None]  # runs the matmul to its end, into a scratch C

_known: dict[str, str] = {}  # the fastest entry's name, by key


def is_wanted(matmul: MatmulKernels, m: int, n: int, k: int) -> bool:
    if len(matmul.kernels) < 2 or m * n * k not in WORK:
        return False
    if (setting := os.environ.get("TENSORWASM_TUNE", "").lower() or "on") not in ("on", "off"):
        raise UsageError(f"TENSORWASM_TUNE is 'on' or 'off', not {setting!r}")
    return setting == "on"


def key_of(model: str, matmul: MatmulKernels, default: TiledKernel, m: int, n: int, k: int) -> str:
    """Shapes are in one class if each side rounds up to the same power of two, and their waves favour one tile."""
    sides = [(side - 1).bit_length() for side in (m, n, k)]
    return repr((model, sides, default.tile, [(kernel.entry.name, kernel.stages) for kernel in matmul.kernels]))


def recall(key: str, matmul: MatmulKernels) -> TiledKernel | None:
    if key not in _known and (name := cache.recall(key)):
        _known[key] = name
    return next((kernel for kernel in matmul.kernels if kernel.entry.name == _known.get(key)), None)


def tune(key: str, matmul: MatmulKernels, default: TiledKernel, trial: Trial) -> TiledKernel:
    seconds = dict.fromkeys(matmul.kernels, math.inf)
    for _ in range(_RUNS):  # in turns, so that a change of clock speed favours none
        for kernel in matmul.kernels:
            start = time.perf_counter()
            trial(kernel)
            seconds[kernel] = min(seconds[kernel], time.perf_counter() - start)
    seconds[default] *= _MARGIN
    fastest = min(matmul.kernels, key=seconds.__getitem__)
    _known[key] = fastest.entry.name
    cache.remember(key, fastest.entry.name)
    return fastest
