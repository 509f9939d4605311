"""The `mma.*`, `ldmatrix.*` and `stmatrix.*` imports, with lane layouts that share nothing with the compiler's."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ..abi import traps
from ..errors import Trap
from ..runtime.values import DTYPES, NDArray, bits_of
from .lockstep import Lockstep
from .matmul import narrow, to_tf32
from .warp import WARP_LANES, Arrivals, Collective

_SHAPE = r"m(\d+)n(\d+)k(\d+)"
_PRODUCT = re.compile(rf"mma\.(scaled\.)?{_SHAPE}\.(\w+)\.(\w+)")
_POSITION = re.compile(rf"mma\.(row|col)\.(\w+)\.{_SHAPE}\.(\w+)")
_RESULT = re.compile(r"mma\.result\.(\d)\.[if](\d+)")
_MOVE = re.compile(r"(ld|st)matrix\.x(\d)(\.trans)?")

_ROW_BYTES = 16
_SCALE_BLOCKS = {"ue8m0": 32, "ue4m3": 16}
_E2M1 = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel()

Shape = tuple[int, ...]  # m, n and k
Registers = dict[int, list[int]]  # by lane
Results = dict[tuple[int, bool, int], int]  # by thread, whether it has 64 bits, and number


class ManualOps:
    def __init__(
        self, lockstep: Lockstep, results: Results, shared_bytes_from: Callable[[int], NDArray | None]
    ) -> None:
        self._lockstep = lockstep
        self._shared_bytes_from = shared_bytes_from
        self._results = results

    def function(self, name: str) -> Callable[..., int | None] | None:
        if parts := _RESULT.fullmatch(name):
            wide, number = parts[2] == "64", int(parts[1])
            return lambda: self._results.get((self._lockstep.thread, wide, number), 0)
        if parts := _POSITION.fullmatch(name):
            rows, columns = _cells(parts[2], tuple(map(int, parts.group(3, 4, 5))), parts[6])
            table = columns if parts[1] == "col" else rows
            return lambda lane, element: int(table[lane % WARP_LANES, element % table.shape[1]])
        if parts := _PRODUCT.fullmatch(name):
            types = (parts[5], "f32", parts[6]) if parts[1] else (parts[5], parts[6], "")
            run = functools.partial(_multiply, tuple(map(int, parts.group(2, 3, 4))), *types)
            return self._collective(run, wide=parts[6] == "f64")
        if parts := _MOVE.fullmatch(name):
            move = self._load if parts[1] == "ld" else self._store
            return self._collective(functools.partial(move, int(parts[2]), bool(parts[3])))
        return None

    def _collective(self, run: Callable[[Arrivals], Registers], wide: bool = False) -> Callable[..., None]:
        def as_whole_warp(lanes: Arrivals) -> Registers:
            if len(lanes) < WARP_LANES:
                raise Trap(traps.FRAGMENT_WARP)
            return run(lanes)

        def call(*args: int) -> None:
            for number, bits in enumerate(self._lockstep.join_warp(collective, *args)):
                self._results[self._lockstep.thread, wide, number] = bits

        collective = Collective(as_whole_warp)
        return call

    def _rows(self, count: int, lanes: Arrivals) -> list[NDArray]:
        addresses = [lanes[lane][0] for lane in range(8 * count)]
        if any(address % _ROW_BYTES for address in addresses):
            raise Trap(traps.MATRIX_ROW_ALIGNMENT)
        rows = [row[:_ROW_BYTES] for row in map(self._shared_bytes_from, addresses) if row is not None]
        if sum(row.size for row in rows) < len(addresses) * _ROW_BYTES:
            raise Trap(traps.MATRIX_ROW_SPACE)
        return rows

    def _load(self, count: int, transposed: bool, lanes: Arrivals) -> Registers:
        matrices = np.stack(self._rows(count, lanes)).view(np.uint16).reshape(count, 8, 8)
        held = np.ascontiguousarray(matrices.swapaxes(1, 2) if transposed else matrices)
        return dict(enumerate(held.view(np.uint32).reshape(count, WARP_LANES).T.tolist()))

    def _store(self, count: int, transposed: bool, lanes: Arrivals) -> Registers:
        words = np.array([[lanes[lane][1 + r] for lane in range(WARP_LANES)] for r in range(count)], np.uint32)
        held = words.view(np.uint16).reshape(count, 8, 8)
        matrices = np.ascontiguousarray(held.swapaxes(1, 2) if transposed else held)
        for row, data in zip(self._rows(count, lanes), matrices.view(np.uint8).reshape(-1, _ROW_BYTES), strict=True):
            row[:] = data
        return {lane: [] for lane in lanes}


def _bits(elem: str) -> int:
    return {"e2m1": 4, "tf32": 32, "ue8m0": 8, "ue4m3": 8}.get(elem) or 8 * DTYPES[elem].itemsize


@functools.cache
def _cells(role: str, shape: Shape, elem: str) -> tuple[NDArray, NDArray]:
    """The rows and the columns, each by lane and element."""
    m, n, k = shape
    blocks = k // _SCALE_BLOCKS.get(elem, k)
    count = {"a": m * k // WARP_LANES, "b": k * n // WARP_LANES, "sa": blocks, "sb": blocks}
    lane, i = np.indices((WARP_LANES, count.get(role, m * n // WARP_LANES)))
    (group, member), packed = divmod(lane, 4), max(32 // _bits(elem), 1)
    register, slot = divmod(i, packed)
    step, half = divmod(register, m // 8)
    sums = group + 8 * (i // 2), 2 * member + i % 2
    return {
        "a": (group + 8 * half, packed * (4 * step + member) + slot),
        "b": (packed * (4 * register + member) + slot, group),
        "c": sums,
        "ct": sums[::-1],
        "sa": (group + 8 * (member % 2), i),
        "sb": (i, group),
    }[role]


def _values(registers: NDArray, elem: str) -> NDArray:
    """The float64 of each element in each lane's registers."""
    data: Any = np.ascontiguousarray(registers, np.uint64 if elem == "f64" else np.uint32)
    octets = data.view(np.uint8)
    if elem == "e2m1":
        data = _E2M1[np.stack([octets & 15, octets >> 4], axis=-1).reshape(WARP_LANES, -1)]
    elif elem == "ue8m0":
        data = np.where(octets == 255, np.nan, np.exp2(octets - 127.0))
    elif elem == "ue4m3":
        data = (octets & 127).view(DTYPES["e4m3"])
    else:
        data = to_tf32(data.view(np.float32)) if elem == "tf32" else data.view(DTYPES[elem])
    return np.asarray(data, np.float64)


@np.errstate(all="ignore")
def _multiply(shape: Shape, inputs: str, sums: str, scale: str, lanes: Arrivals) -> Registers:
    m, n, k = shape
    remaining = np.array([lanes[lane] for lane in range(WARP_LANES)], np.uint64)

    def take(role: str, elem: str, size: tuple[int, int], suppliers: int = 4) -> NDArray:
        """The matrix in the next arguments. Only the first `suppliers` lanes of each four count."""
        nonlocal remaining
        rows, columns = _cells(role, shape, elem)
        count = -(-rows.shape[1] * _bits(elem) // max(_bits(elem), 32))
        values, remaining = _values(remaining[:, :count], elem)[:, : rows.shape[1]], remaining[:, count:]
        matrix, counted = np.empty(size), np.arange(WARP_LANES) % 4 < suppliers
        matrix[rows[counted], columns[counted]] = values[counted]
        return matrix

    a, b, c = take("a", inputs, (m, k)), take("b", inputs, (k, n)), take("c", sums, (m, n))
    if scale:
        block = _SCALE_BLOCKS[scale]
        a *= take("sa", scale, (m, k // block), suppliers=2).repeat(block, axis=1)
        b *= take("sb", scale, (k // block, n), suppliers=1).repeat(block, axis=0)
    held = np.ascontiguousarray(narrow(a @ b + c, DTYPES[sums])[_cells("c", shape, sums)])
    return dict(enumerate((held.view(np.uint32) if sums == "f16" else bits_of(held)).tolist()))
