"""Python values to and from the bits that a machine takes."""

from __future__ import annotations

import math
import numbers
import struct
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np

from ..abi.declarations import VALUE_BYTES
from ..errors import UsageError

NDArray = np.ndarray[Any, np.dtype[Any]]

# Wasm's four number types, and the elements that its imports work on.
DTYPES: dict[str, np.dtype[Any]] = {
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for size in (1, 2, 4, 8) for kind in "iu"},
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "e5m2": np.dtype(ml_dtypes.float8_e5m2),
}
NUMBER_TYPES = ("i32", "i64", "f32", "f64")

INTEGER_MODULI = {"i32": 1 << 32, "i64": 1 << 64}
_FLOAT_FORMATS = {"f32": struct.Struct("<f"), "f64": struct.Struct("<d")}
_SURELY_FITS = 1e38
_CLEARED_AT_ONCE = 1 << 20


def is_float(dtype: np.dtype[Any]) -> bool:
    """NumPy does not count the narrow types of ml_dtypes as floats."""
    return dtype.kind == "f" or "float" in dtype.type.__name__


def float_limits(dtype: Any) -> Any:
    """`np.finfo`, for the narrow types too."""
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def bits_of(array: NDArray) -> NDArray:
    return array.view(f"u{array.itemsize}")


def as_numpy(value: Any) -> NDArray:
    try:
        return np.asarray(value)
    except ValueError as error:
        raise UsageError(f"this {type(value).__name__} is not an array: {error}") from None


def is_packed(array: NDArray) -> bool:
    """Whether its bytes already lie as they would in linear memory."""
    return array.flags.c_contiguous and array.dtype.isnative


def packed_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.hasobject:
        raise UsageError(f"an array of dtype {dtype} holds Python objects, which cannot go into linear memory")
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def packed(array: NDArray) -> NDArray:
    return np.asarray(array, packed_dtype(array.dtype), order="C")


def clear(content: NDArray) -> None:
    """Zeroes bytes. It does not store to what is zero already, so untouched pages go on costing no memory."""
    for start in range(0, content.size, _CLEARED_AT_ONCE):
        if (part := content[start : start + _CLEARED_AT_ONCE]).max():
            part[:] = 0


def array_at(
    address: int, dtype: np.dtype[Any], shape: tuple[int, ...], owner: object, strides: tuple[int, ...] | None = None
) -> NDArray:
    """An array over memory that `owner` keeps alive. Making it reads nothing."""
    if not math.prod(shape):
        return np.empty(shape, dtype)
    if not address:
        raise UsageError("the array's data pointer is null")
    layout = {"shape": shape, "strides": strides, "typestr": f"|V{dtype.itemsize}", "data": (address, False)}
    return np.asarray(SimpleNamespace(__array_interface__={**layout, "version": 3}, owner=owner)).view(dtype)


def describe_array(dtype: np.dtype[Any], shape: tuple[int, ...]) -> str:
    """Such as "f32[64x32]"."""
    name = next((name for name, known in DTYPES.items() if known in (dtype, dtype.newbyteorder())), str(dtype))
    return f"{name}[{'x'.join(map(str, shape))}]"


def to_bits(type_: str, value: Any) -> int:
    """Of a number or a vector. An integer may be written signed or unsigned."""
    # The usual arguments first, without NumPy, which costs microseconds each.
    if type(value) is int and 0 <= value < INTEGER_MODULI.get(type_, 0):
        return value
    if type(value) is float and (bits := usual_float_bits(type_, value)) is not None:
        return bits
    if type_ == "v128":
        if not isinstance(value, bytes | bytearray) or len(value) != VALUE_BYTES["v128"]:
            raise UsageError(f"a v128 is 16 bytes, not {_shown(value)}")
        return int.from_bytes(value, "little")
    return _float_bits(type_, value) if type_.startswith("f") else _integer_bits(type_, value)


def usual_float_bits(type_: str, value: float) -> int | None:
    if type_ in _FLOAT_FORMATS and abs(value) < _SURELY_FITS:
        return int.from_bytes(_FLOAT_FORMATS[type_].pack(value), "little")
    return None


def from_bits(type_: str, bits: int) -> int | float | bytes:
    if modulus := INTEGER_MODULI.get(type_):
        return bits - modulus if 2 * bits >= modulus else bits
    array = as_array(type_, bits)
    return array.tobytes() if type_ == "v128" else array.item()


def as_array(type_: str, bits: int) -> NDArray:
    """A number as a 0-d array with those very bits, a reference as its number, and a v128 as four u32."""
    array = np.frombuffer(bits.to_bytes(VALUE_BYTES[type_], "little"), DTYPES.get(type_, np.uint32))
    return array if type_ == "v128" else array.reshape(())


def _integer_bits(type_: str, value: Any) -> int:
    if not isinstance(value, numbers.Integral | np.bool_):
        raise UsageError(f"an {type_} is an integer, not {_shown(value)}")
    modulus = 1 << 8 * VALUE_BYTES[type_]
    if not -modulus // 2 <= int(value) < modulus:
        raise UsageError(f"{_shown(value)} does not fit in an {type_}")
    return int(value) % modulus


def _float_bits(type_: str, value: Any) -> int:
    is_numpy_float = isinstance(value, np.generic) and is_float(value.dtype)
    if not (is_numpy_float or isinstance(value, numbers.Real | np.bool_)):
        raise UsageError(f"an {type_} is a number, not {_shown(value)}")
    try:
        with np.errstate(over="raise", invalid="ignore"):
            return int(bits_of(np.asarray(value if is_numpy_float else float(value)).astype(DTYPES[type_])))
    except (FloatingPointError, OverflowError):
        raise UsageError(f"{_shown(value)} does not fit in an {type_}") from None


def _shown(value: Any) -> str:
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an integer of {value.bit_length()} bits"
    if isinstance(value, np.ndarray):
        return f"an array, {describe_array(value.dtype, value.shape)}"
    return f"{value!r:.60}" if isinstance(value, numbers.Number | None) else f"the {type(value).__name__} {value!r:.60}"
