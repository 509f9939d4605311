"""DLPack capsules, made and read.

NumPy makes each capsule, and we correct its element type and device. So the deleter is C: one written in Python would
be called while an exception is in flight, or after the interpreter has gone. For the same reason a capsule that we
read is never marked as used: it is kept, and its own destructor gives the tensor back.
"""

from __future__ import annotations

import ctypes
from typing import Any

import ml_dtypes
import numpy as np

from ...errors import UsageError
from ..values import NDArray, array_at

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13  # DLDeviceType
VERSION = (1, 1)  # the first with 8-bit floats

_READ_ONLY, _IS_COPIED = 1, 2
_LEGACY_NAME, _VERSIONED_NAME = b"dltensor", b"dltensor_versioned"
_TYPES_BY_CODE: dict[int, tuple[Any, ...]] = {
    0: (np.int8, np.int16, np.int32, np.int64),
    1: (np.uint8, np.uint16, np.uint32, np.uint64),
    2: (np.float16, np.float32, np.float64),
    4: (ml_dtypes.bfloat16,),
    5: (np.complex64, np.complex128),
    6: (np.bool_,),
    10: (ml_dtypes.float8_e4m3fn,),
    12: (ml_dtypes.float8_e5m2,),
}
_CODES = {np.dtype(type_): code for code, types in _TYPES_BY_CODE.items() for type_ in types}
_DTYPES = {(code, 8 * dtype.itemsize, 1): dtype for dtype, code in _CODES.items()}  # by code, bits and lanes


class _Tensor(ctypes.Structure):
    """DLTensor, with which a legacy DLManagedTensor also begins."""

    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


# Prototypes of our own, since every library shares those of ctypes.pythonapi.
_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def make_capsule(array: NDArray, device: tuple[int, int], versioned: bool, copied: bool) -> Any:
    """It keeps `array` alive and never reads it, so the array's address may be a GPU's."""
    if array.dtype not in _CODES:
        raise BufferError(f"DLPack has no type for {array.dtype}")
    carrier = array if array.dtype.kind == "c" else array.view(f"u{array.itemsize}")
    capsule = _ask(carrier) if versioned else carrier.__dlpack__()
    header, tensor = _open(capsule)
    tensor.code = _CODES[array.dtype]
    tensor.device_type, tensor.device_id = device
    if header:
        header.minor = max(header.minor, VERSION[1])
        header.flags |= _IS_COPIED * copied
    return capsule


def take(producer: Any) -> tuple[NDArray, int | None]:
    """An array over the producer's own memory, and the GPU that holds it, if any: then the host must not read it."""
    try:
        kind, number = producer.__dlpack_device__()
        if kind not in (CPU, CUDA, CUDA_HOST, CUDA_MANAGED):
            raise BufferError(f"it is on a device of type {int(kind)}, which is neither the CPU nor a CUDA GPU")
        on_gpu = kind in (CUDA, CUDA_MANAGED)
        # 1 is the default stream, which the producer now makes wait for its own work.
        capsule = _ask(producer, stream=1) if on_gpu else _ask(producer)
        header, tensor = _open(capsule)
    except (BufferError, RuntimeError, TypeError, ValueError, AttributeError) as error:
        raise UsageError(f"this {type(producer).__name__} cannot be taken through DLPack: {error}") from error

    dtype = _DTYPES.get((tensor.code, tensor.bits, tensor.lanes))
    if dtype is None:
        raise UsageError(f"the DLPack type {tensor.code}, of {tensor.lanes} x {tensor.bits} bits, is not supported")
    axes = range(tensor.ndim)
    shape = tuple(tensor.shape[axis] for axis in axes)
    strides = tuple(tensor.strides[axis] * dtype.itemsize for axis in axes) if tensor.strides else None
    array = array_at(tensor.data + tensor.byte_offset, dtype, shape, capsule, strides)
    if header and header.flags & (_READ_ONLY | _IS_COPIED):  # a store to a copy would be lost
        array.flags.writeable = False
    return array, int(number) if on_gpu else None


def _ask(producer: Any, **keywords: Any) -> Any:
    try:
        return producer.__dlpack__(max_version=VERSION, **keywords)
    except TypeError:  # it is older than versioned capsules
        return producer.__dlpack__(**keywords)


def _open(capsule: Any) -> tuple[_Versioned | None, _Tensor]:
    if _is_named(capsule, _LEGACY_NAME):
        return None, _Tensor.from_address(_pointer(capsule, _LEGACY_NAME))
    if not _is_named(capsule, _VERSIONED_NAME):
        raise BufferError("__dlpack__ did not give an unused DLPack capsule")
    header = _Versioned.from_address(_pointer(capsule, _VERSIONED_NAME))
    if header.major != VERSION[0]:
        raise BufferError(f"its capsule is of version {header.major}, not {VERSION[0]}")
    return header, header.tensor
