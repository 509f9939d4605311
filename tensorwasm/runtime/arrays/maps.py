"""A map's arguments, cast and broadcast as a NumPy ufunc's are, and its results."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...abi.declarations import ValueType
from ...abi.manifest import CompiledFunction
from ...errors import OutOfMemory, UsageError
from ..arguments import number_bits
from ..device import host_memory_bytes
from ..store import Store
from ..values import DTYPES, INTEGER_MODULI, NDArray, as_numpy, bits_of, is_float, to_bits
from .array import AddressOf, Array
from .foreign import adopt
from .gpu_array import AnyArray, GpuArray, layout_of, on_host


def operand(store: Store, type_: ValueType, value: Any) -> AnyArray:
    """The bits of an argument, cast as NumPy's "same_kind" rule allows, if each element fits."""
    dtype = DTYPES[type_]
    if isinstance(value, AddressOf):
        raise UsageError("a map does not place its arrays in linear memory, so they have no address")
    if isinstance(value, Array | int | float):
        return np.array(number_bits(store, type_, value), f"u{dtype.itemsize}")
    source = adopt(value, store.device)
    if isinstance(source, GpuArray):
        store.ready()
        if source.outline.dtype == dtype and source.is_direct(store.device):
            return GpuArray(bits_of(source.outline), source.context)
    array = as_numpy(value) if source is None else on_host(source)
    if not (array.dtype.kind in "biu" or not array.size or (is_float(array.dtype) and is_float(dtype))):
        raise UsageError(f"{array.dtype} is not cast to {type_} implicitly; convert it with astype")
    distinct = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]  # of a broadcast array
    return np.broadcast_to(bits_of(_cast(np.asarray(distinct), type_)), array.shape)


def _cast(array: NDArray, type_: ValueType) -> NDArray:
    """An element is refused where the same number would be as a scalar."""
    if type_ in INTEGER_MODULI and array.size and array.itemsize > DTYPES[type_].itemsize:
        for extreme in (array.min(), array.max()):
            to_bits(type_, int(extreme))
    try:
        with np.errstate(all="ignore", over="raise"):
            return array.astype(DTYPES[type_], copy=False)
    except FloatingPointError:
        raise UsageError(f"{np.abs(array[np.isfinite(array)]).max()} does not fit in an {type_}") from None


def apply(store: Store, function: CompiledFunction, operands: Sequence[AnyArray], shown: str) -> list[NDArray]:
    """An array of the broadcast shape for each result. An error calls the function `shown`."""
    shapes = [layout_of(each).shape for each in operands]
    shape = _broadcast(shapes)
    if shape is None:
        raise UsageError(f"{shown}: the shapes {', '.join(map(str, shapes))} do not broadcast together")

    dtypes = [DTYPES[type_] for type_ in function.signature.results]
    if not (count := math.prod(shape)):
        return [np.empty(shape, dtype) for dtype in dtypes]
    varying = [layout.dtype for layout in map(layout_of, operands) if layout.size > 1]
    needed = count * sum(dtype.itemsize for dtype in (*varying, *dtypes))
    too_large = OutOfMemory(
        f"{shown}: a map of the shape {shape} has {count:,} elements and needs {needed:,} bytes, which is more than "
        "there is room for; check that the shapes broadcast as meant, or map it in parts"
    )
    with store.lock:
        machine = store.ready()
        # Asking first, since the system may grant more memory than it has, and then kill the process.
        if needed > (machine.backend.free_bytes() if machine.backend else host_memory_bytes()):
            raise too_large
        try:
            results = machine.map(function.index, count, [_column(each, shape) for each in operands])
        except MemoryError:
            raise too_large from None
    return [result.view(dtype).reshape(shape) for result, dtype in zip(results, dtypes, strict=True)]


def _broadcast(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...] | None:
    """NumPy's own function gives the same error for shapes that differ and for a result that is too large."""
    axes = [set(sizes) - {1} for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1)]
    return None if any(len(sizes) > 1 for sizes in axes) else tuple(max(sizes, default=1) for sizes in reversed(axes))


def _column(array: AnyArray, shape: tuple[int, ...]) -> AnyArray:
    """One element that all share, or one for each."""
    size = layout_of(array).size
    if isinstance(array, GpuArray) and size in (1, math.prod(shape)):
        return array
    return (on_host(array) if size == 1 else np.broadcast_to(on_host(array), shape)).ravel()
