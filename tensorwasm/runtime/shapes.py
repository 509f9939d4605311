"""The shape of a launch, checked against what every CUDA device allows."""

from __future__ import annotations

import math
import numbers
from typing import Any, NamedTuple

from .. import abi
from ..errors import UsageError
from .device import Shape

_BLOCK_THREADS = 1024


class LaunchShape(NamedTuple):
    grid: Shape
    block: Shape

    @staticmethod
    def of(grid: Any, block: Any) -> LaunchShape:
        """A grid may be empty, as it is for an empty array, and then nothing runs."""
        shape = LaunchShape(_shape("grid", grid, 0, abi.GRID_LIMITS), _shape("block", block, 1, abi.BLOCK_LIMITS))
        if (threads := math.prod(shape.block)) > _BLOCK_THREADS:
            raise UsageError(f"a block has at most {_BLOCK_THREADS} threads, and {shape.block} makes {threads}")
        return shape

    @staticmethod
    def hinted(count: int, blocks: int, threads: int, per_block: int) -> LaunchShape:
        """No more blocks than `count` needs."""
        return LaunchShape.of(max(1, min(blocks, -(-count // per_block))), threads)

    @staticmethod
    def if_given(grid: Any, block: Any, mapped: bool) -> LaunchShape | None:
        """For callers that choose between call, launch and map by keywords or flags."""
        if grid is None and block is None:
            return None
        if grid is None or block is None:
            raise UsageError("a launch needs both a grid and a block")
        if mapped:
            raise UsageError("a map takes no grid or block")
        return LaunchShape.of(grid, block)


def _shape(what: str, given: Any, least: int, limits: Shape) -> Shape:
    sizes = tuple(given) if isinstance(given, tuple | list) else (given,)
    if not 1 <= len(sizes) <= 3 or not all(isinstance(size, numbers.Integral) for size in sizes):
        raise UsageError(f"a {what} is an integer or up to three of them, not {given!r}")
    x, y, z = (*map(int, sizes), 1, 1)[:3]
    for axis, size, limit in zip("xyz", (x, y, z), limits, strict=True):
        if not least <= size <= limit:
            raise UsageError(f"a {what}'s {axis} is from {least} to {limit}, not {size}")
    return x, y, z
