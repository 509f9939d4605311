"""The `frag.*` imports. A fragment is the number of a whole matrix, whose elements the lanes hold in order."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ..abi import traps
from ..errors import Trap
from ..runtime.values import DTYPES, NDArray, bits_of, is_float
from .matmul import Matrix, narrow, to_tf32
from .warp import WARP_LANES, Arrivals, Collective

_POINTER_ALIGNMENT = 32
_STRIDE_ALIGNMENT = 16
_DTYPES = DTYPES | {"tf32": DTYPES["f32"]}
_NAME = re.compile(r"frag\.(\w+)\.(?:([abc])\.)?m(\d+)n(\d+)k(\d+)\.(\w+)(?:\.(\w+))?")

Dimensions = tuple[int, int]


class Fragments:
    def __init__(self, bytes_from: Callable[[int], NDArray]) -> None:
        self._bytes_from = bytes_from
        self._matrices: list[NDArray] = []

    def clear(self) -> None:
        self._matrices.clear()

    def operation(self, name: str) -> Collective | None:
        parts = _NAME.fullmatch(name)
        if not parts or parts[6] not in _DTYPES:
            return None
        verb, role, last = parts[1], parts[2] or "c", parts[7]
        m, n, k = map(int, parts.group(3, 4, 5))
        shapes = {"a": (m, k), "b": (k, n), "c": (m, n)}
        shape, dtype = shapes[role], _DTYPES[parts[6]]
        entering: Callable[[NDArray], NDArray]
        entering = to_tf32 if parts[6] == "tf32" else np.array  # either makes a copy
        operations: dict[str, Callable[[Arrivals], int | list[int]]] = {
            "fill": lambda lanes: self._new(entering(np.full(shape, _elements(_uniform(lanes, 1), dtype)))),
            "load": lambda lanes: self._new(entering(self._in_memory(lanes, shape, dtype, last))),
            "store": lambda lanes: self._store(lanes, shape, dtype, last),
            "mma": lambda lanes: self._mma(_uniform(lanes, 3), shapes, dtype, DTYPES[last]),
            "cast": lambda lanes: self._new(_cast(self._wide(_uniform(lanes, 1)[0], shape, dtype), DTYPES[last])),
            "get": lambda lanes: self._get(lanes, shape, dtype),
            "set": lambda lanes: self._set(lanes, shape, dtype),
        }
        return Collective(functools.partial(_as_whole_warp, operations[verb])) if verb in operations else None

    def _new(self, matrix: NDArray) -> int:
        self._matrices.append(matrix)
        return len(self._matrices)

    def _matrix(self, fragment: int, shape: Dimensions, dtype: np.dtype[Any]) -> NDArray:
        """Fragment 0 is an undefined one."""
        return self._matrices[fragment - 1] if fragment else np.zeros(shape, dtype)

    def _wide(self, fragment: int, shape: Dimensions, dtype: np.dtype[Any]) -> NDArray:
        with np.errstate(invalid="ignore"):
            return self._matrix(fragment, shape, dtype).astype(np.float64)

    def _in_memory(self, lanes: Arrivals, shape: Dimensions, dtype: np.dtype[Any], order: str) -> NDArray:
        pointer, stride = _uniform(lanes, 2)
        if pointer % _POINTER_ALIGNMENT:
            raise Trap(traps.FRAGMENT_POINTER)
        if stride * dtype.itemsize % _STRIDE_ALIGNMENT:
            raise Trap(traps.FRAGMENT_STRIDE)
        return Matrix.stored(0, shape, stride, dtype, transposed=order == "col").view(self._bytes_from(pointer))

    def _store(self, lanes: Arrivals, shape: Dimensions, dtype: np.dtype[Any], order: str) -> int:
        self._in_memory(lanes, shape, dtype, order)[...] = self._matrix(_uniform(lanes, 3)[2], shape, dtype)
        return 0

    def _mma(
        self, fragments: tuple[int, ...], shapes: dict[str, Dimensions], input_: np.dtype[Any], output: np.dtype[Any]
    ) -> int:
        a, b, c = map(self._wide, fragments, shapes.values(), (input_, input_, output))
        with np.errstate(all="ignore"):
            return self._new(narrow(a @ b + c, output))

    def _get(self, lanes: Arrivals, shape: Dimensions, dtype: np.dtype[Any]) -> list[int]:
        held, index = self._held(lanes, shape, dtype)
        values = held[:, index].astype(_value_type(dtype))
        return [int(bits) for bits in bits_of(values)]

    def _set(self, lanes: Arrivals, shape: Dimensions, dtype: np.dtype[Any]) -> int:
        held, index = self._held(lanes, shape, dtype)
        held[:, index] = _elements([args[2] for args in lanes.values()], dtype)
        return self._new(held.reshape(shape))

    def _held(self, lanes: Arrivals, shape: Dimensions, dtype: np.dtype[Any]) -> tuple[NDArray, int]:
        """A copy of the fragment with a row for each lane, and the index that they ask for."""
        fragment, index = _uniform(lanes, 2)
        held = self._matrix(fragment, shape, dtype).reshape(WARP_LANES, -1).copy()
        if index >= held.shape[1]:
            raise Trap(traps.FRAGMENT_INDEX)
        return held, index


def _cast(values: NDArray, dtype: np.dtype[Any]) -> NDArray:
    """To an integer it truncates and saturates, and a NaN gives 0."""
    return narrow(values if is_float(dtype) else np.trunc(np.nan_to_num(values)).clip(-(2**31), 2**31 - 1), dtype)


def _as_whole_warp(operation: Callable[[Arrivals], int | list[int]], lanes: Arrivals) -> dict[int, int]:
    if len(lanes) < WARP_LANES:
        raise Trap(traps.FRAGMENT_WARP)
    result = operation(lanes)
    return dict(enumerate(result)) if isinstance(result, list) else dict.fromkeys(lanes, result)


def _uniform(lanes: Arrivals, count: int) -> tuple[int, ...]:
    """The first arguments, which every lane must agree on."""
    if len({args[:count] for args in lanes.values()}) > 1:
        raise Trap(traps.FRAGMENT_ARGUMENTS)
    return lanes[0][:count]


def _value_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The Wasm type that carries one element."""
    return dtype if dtype.itemsize == 8 else DTYPES["f32" if is_float(dtype) else "i32"]


def _elements(bits: Any, dtype: np.dtype[Any]) -> NDArray:
    carrier = _value_type(dtype)
    with np.errstate(all="ignore"):
        return np.array(bits, f"u{carrier.itemsize}").view(carrier).astype(dtype)
