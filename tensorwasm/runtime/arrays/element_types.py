"""Refuses an array whose type clearly is not what an export takes its elements for.

Where debug information declares a pointer to numbers, that decides. Otherwise the code is the evidence.

Each way in which the export uses the memory agrees with the array's type, conflicts with it, or says nothing. An array
is refused if some use conflicts and none agrees. Code that computes with several types takes records, and any array.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...abi.manifest import Access, Parameter
from ...errors import UsageError
from ..values import DTYPES, is_float

_BITS = {"b8": "u8", "b16": "i16", "b32": "i32", "b64": "i64"}  # bitwise uses, and the type that each suggests


def check_element_type(parameter: Parameter | None, dtype: np.dtype[Any], size: int) -> None:
    """`size` counts the array's elements."""
    if not parameter:
        return
    # Code may keep an address in an integer, so the declaration alone is not enough.
    if parameter.declared.startswith("i") and parameter.role == "number":
        raise UsageError("the source declares it as a number, but this is an array")
    if not size or dtype.names or dtype.type is np.void:
        return
    if parameter.declared.startswith("*") and (element := parameter.declared[1:]) in DTYPES:
        _check_declared(element, dtype, size)
    else:
        _check_accesses(parameter.accesses, dtype, size)


def _check_declared(element: str, dtype: np.dtype[Any], size: int) -> None:
    """Code that wants the bits of floats takes them as unsigned integers, so a signed type means integers."""
    wanted = DTYPES[element]
    if is_float(wanted):
        agrees = _agrees(Access(element, ()), dtype, size)
    elif is_float(dtype) or dtype.kind == "c":
        agrees = wanted.kind == "u" and dtype.itemsize == wanted.itemsize
    else:
        agrees = dtype.kind not in "SU" and dtype.itemsize in (1, wanted.itemsize)
    if not agrees:
        raise _refusal(dtype, "the source declares", element)


def _check_accesses(accesses: tuple[Access, ...], dtype: np.dtype[Any], size: int) -> None:
    if dtype.kind != "U" and any(access.type == "b8" for access in accesses):
        # Code for bytes, such as memcpy or a hash, takes them in words where it can.
        accesses = tuple(access for access in accesses if not _is_integer(access))
    if len({access.type for access in accesses} - _BITS.keys()) > 1:
        return
    findings = [(access, _agrees(access, dtype, size)) for access in accesses]
    conflicts = [access for access, agrees in findings if agrees is False]
    if not conflicts or any(agrees for _, agrees in findings):
        return
    clearest = min(conflicts, key=lambda access: (_is_integer(access), access.type in _BITS))
    verb = "writes" if clearest.is_stored else "reads"
    raise _refusal(dtype, f"the export {verb}", _BITS.get(clearest.type, clearest.type))


def _refusal(dtype: np.dtype[Any], evidence: str, type_: str) -> UsageError:
    wanted = DTYPES[type_]
    return UsageError(
        f"the array is {_shown(dtype)}, but {evidence} it as {type_} ({wanted}); "
        f"convert it with astype({_spelt(wanted)}), or if its bits are meant, pass view(np.uint8)"
    )


def _is_integer(access: Access) -> bool:
    return access.type in _BITS or access.type.startswith("i")


def _agrees(access: Access, dtype: np.dtype[Any], size: int) -> bool | None:
    used = DTYPES[_BITS.get(access.type, access.type)]
    if dtype.kind == "U":  # text is no number, and its code units are 32 bits wide
        return False
    if dtype.kind == "S":
        return None if _is_integer(access) else False
    if dtype.itemsize == 1 and not is_float(dtype):
        return True
    element = np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype.newbyteorder("=")
    width = element.itemsize
    if not _is_integer(access):
        # Integers hold the bits of floats: unsigned ones by custom, and narrow ones since NumPy lacks such floats.
        holds_bits = element.kind == "u" or (element.kind == "i" and width == 2)
        return bool(element == used) or (holds_bits and width == used.itemsize)
    if width == used.itemsize:
        return True
    if access.type in _BITS and (used.itemsize > width or element.kind == "u"):
        return None  # bitwise code may take its data in words of another size
    if used.itemsize > width:
        return False
    # One part of each element is a truncation or a bit cast. All its parts alike are an array of narrower elements.
    takes_parts_alike = len({offset % width for offset in access.offsets}) > 1
    return False if takes_parts_alike or (access.is_stored and size == 1) else None


def _shown(dtype: np.dtype[Any]) -> str:
    if dtype.kind in "SU":
        return f"of strings ({dtype})"
    native = dtype.newbyteorder("=")
    return next((f"{name} ({known})" for name, known in DTYPES.items() if known == native), str(native))


def _spelt(dtype: np.dtype[Any]) -> str:
    return f"{'np' if dtype.type.__module__ == 'numpy' else 'ml_dtypes'}.{dtype}"
