"""Has the driver encode a tensor map.

The driver wants the map that it writes to be 64-byte aligned. The bindings keep theirs inside a Python object, which is
only 16-byte aligned, and take no other. So this one function is called through ctypes.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from ctypes import c_int, c_uint32, c_uint64, c_void_p
from typing import Any

from ...abi import TENSOR_MAP_BYTES, round_up
from ...errors import DeviceError
from ..device import TiledTensor
from .context import CudaContext
from .driver import bindings, error_of, function_address

_FUNCTION = "cuTensorMapEncodeTiled"
_CUDA_VERSION = 12000  # whose signature this is
_Signature = ctypes.CFUNCTYPE(c_int, c_void_p, c_int, c_uint32, *[c_void_p] * 5, *[c_int] * 4)
_ALIGNMENT = 128  # as CUDA 13's header declares the type
_TYPES = {1: "UINT8", 2: "UINT16", 4: "UINT32", 8: "UINT64"}  # a copy of integers changes no bit
_SWIZZLES = {0: "NONE", 32: "32B", 64: "64B", 128: "128B"}


def encode_tiled(context: CudaContext, tensor: TiledTensor) -> bytes:
    address, element_bytes, sizes, strides, box, swizzle = tensor
    if element_bytes not in _TYPES or swizzle not in _SWIZZLES:
        raise DeviceError(f"a tensor map cannot have elements of {element_bytes} bytes and a swizzle of {swizzle}")
    if not len(sizes) == len(box) == len(strides) + 1:  # the driver would read past the shorter list
        raise DeviceError("a tensor map needs a box side for each axis, and one stride fewer")
    driver, room = bindings(), ctypes.create_string_buffer(TENSOR_MAP_BYTES + _ALIGNMENT)
    encoded = round_up(ctypes.addressof(room), _ALIGNMENT)
    with context.current():
        status = _encoder()(
            encoded,
            getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{_TYPES[element_bytes]}"),
            len(sizes),
            address,
            _array(c_uint64, sizes),
            _array(c_uint64, strides),
            _array(c_uint32, box),
            _array(c_uint32, [1] * len(sizes)),  # every element of a box is copied
            driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{_SWIZZLES[swizzle]}"),
            driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
    if status:
        raise error_of(_FUNCTION, driver.CUresult(status))
    return ctypes.string_at(encoded, TENSOR_MAP_BYTES)


@functools.cache
def _encoder() -> Any:
    return _Signature(function_address(_FUNCTION, _CUDA_VERSION))


def _array(element: Any, numbers: Sequence[int]) -> Any:
    return (element * max(len(numbers), 1))(*numbers)
