"""Takes other libraries' arrays, dtypes and streams, by the protocols that they share."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from ...errors import UsageError
from ..cuda.context import CudaContext
from ..cuda.driver import CudaError, bindings
from ..values import DTYPES, NDArray, array_at, packed_dtype
from . import dlpack
from .gpu_array import AnyArray, GpuArray

_IMMUTABLE_LIBRARIES = ("jax", "jaxlib")  # a legacy capsule cannot say that it is read-only
_AMBIGUOUS_NAMES = ("i8", "u8", "f16")  # NumPy counts bytes in these, and Wasm bits
_HANDLE_ATTRIBUTES = ("cuda_stream", "ptr")  # of PyTorch's and CuPy's streams


def adopt(value: Any, device: str) -> AnyArray | None:
    """The array that `value` is, with no copy, or None if it is no array. `device` is the one that will use it."""
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if hasattr(value, "__dlpack__"):
        array, ordinal = dlpack.take(value)
        context = None if ordinal is None else CudaContext.numbered(ordinal)
    elif (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
        array, context = _from_interface(interface, value, CudaContext.named(device) or CudaContext.numbered(0))
    else:
        return None
    is_broadcast = any(size > 1 and not stride for size, stride in zip(array.shape, array.strides, strict=True))
    if is_broadcast or type(value).__module__.partition(".")[0] in _IMMUTABLE_LIBRARIES:
        array.flags.writeable = False
    return GpuArray(array, context) if context else array


def _from_interface(interface: Any, owner: Any, context: CudaContext) -> tuple[NDArray, CudaContext]:
    try:
        (address, read_only), dtype = interface["data"], np.dtype(interface["typestr"])
        if interface.get("mask") is not None or dtype.hasobject:
            raise ValueError("it is masked, or holds Python objects")
        array = array_at(address, dtype, tuple(interface["shape"]), owner, interface.get("strides"))
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise UsageError(f"the __cuda_array_interface__ of this {type(owner).__name__} is unusable: {error}") from None
    array.flags.writeable = not read_only
    if array.size:
        context = _context_of(address, context)
    if (stream := interface.get("stream")) is not None:
        context.wait(stream_handle(stream))
    return array, context


def _context_of(address: int, any_context: CudaContext) -> CudaContext:
    ordinal = bindings().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    try:
        return CudaContext.numbered(int(any_context.call("cuPointerGetAttribute", ordinal, address)))
    except CudaError as error:
        if error.status != "INVALID_VALUE":
            raise
        raise UsageError(f"the array at {address:#x} is not in a GPU's memory") from None


def dtype_of(given: Any) -> np.dtype[Any]:
    """Of a dtype of NumPy's or PyTorch's, an `ElemType`, or a name such as "float32" or "f32"."""
    if type(given) is str and given in _AMBIGUOUS_NAMES:
        raise UsageError(f"{given!r} is {DTYPES[given]} in Wasm, but another type in NumPy; write '{DTYPES[given]}'")
    if isinstance(given, str) and given in DTYPES:
        return DTYPES[given]
    try:
        dtype = np.dtype(str(given).removeprefix("torch.") if type(given).__module__ == "torch" else given)
    except (TypeError, ValueError):
        raise UsageError(f"{given!r:.60} is not a dtype that an array can have") from None
    return packed_dtype(dtype)


def stream_handle(stream: Any) -> int:
    """The CUstream of an integer or of a library's stream object."""
    if (protocol := getattr(stream, "__cuda_stream__", None)) is not None:
        _, handle = protocol() if callable(protocol) else protocol
    else:
        handle = next((getattr(stream, name) for name in _HANDLE_ATTRIBUTES if hasattr(stream, name)), stream)
    if isinstance(handle, bool) or not isinstance(handle, numbers.Integral) or not 0 <= int(handle) < 2**64:
        raise UsageError(f"a stream is a CUDA stream object or its handle, not {stream!r:.60}")
    return int(handle)
