"""Finds the fastest tile for a large product by timing each, once for each model of GPU and class of shapes."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable

from ...abi.manifest import Product, TiledKernel
from ...errors import UsageError
from ...support import cache

# In multiply-adds. Below these a launch costs more than a tile can save, and above them the trials take seconds.
WORK = range(1 << 32, 1 << 42)
_RUNS = 5
_MARGIN = 0.97  # a tile must beat the default by more than the noise

Trial = Callable[[TiledKernel], None]  # runs the product to its end, into a scratch C

_known: dict[str, str] = {}  # the fastest entry's name, by key


def is_wanted(product: Product, m: int, n: int, k: int) -> bool:
    if len(product.kernels) < 2 or m * n * k not in WORK:
        return False
    if (setting := os.environ.get("TENSORWASM_TUNE", "").lower() or "on") not in ("on", "off"):
        raise UsageError(f"TENSORWASM_TUNE is 'on' or 'off', not {setting!r}")
    return setting == "on"


def key_of(model: str, product: Product, m: int, n: int, k: int) -> str:
    """Shapes are in one class if each side rounds up to the same power of two."""
    sides = [(side - 1).bit_length() for side in (m, n, k)]
    return repr((model, sides, [(kernel.entry.name, kernel.stages) for kernel in product.kernels]))


def recall(key: str, product: Product) -> TiledKernel | None:
    if key not in _known and (name := cache.recall(key)):
        _known[key] = name
    return next((kernel for kernel in product.kernels if kernel.entry.name == _known.get(key)), None)


def tune(key: str, product: Product, default: TiledKernel, trial: Trial) -> TiledKernel:
    seconds = dict.fromkeys(product.kernels, math.inf)
    for _ in range(_RUNS):  # in turns, so that a change of clock speed favours none
        for kernel in product.kernels:
            start = time.perf_counter()
            trial(kernel)
            seconds[kernel] = min(seconds[kernel], time.perf_counter() - start)
    seconds[default] *= _MARGIN
    fastest = min(product.kernels, key=seconds.__getitem__)
    _known[key] = fastest.entry.name
    cache.remember(key, fastest.entry.name)
    return fastest
