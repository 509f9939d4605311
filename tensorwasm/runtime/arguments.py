"""The bits of an argument that is a number, or an address in an instance's memory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..abi.declarations import ValueType
from ..errors import UsageError
from .arrays.array import AddressOf, Array
from .memory import Memory
from .store import Store
from .values import to_bits


def number_bits(store: Store, type_: ValueType, value: Any) -> int:
    """An array that lies in linear memory stands for its address."""
    if not isinstance(value, Array):
        return to_bits(type_, value[()] if isinstance(value, np.ndarray) else value)
    check_address(store, type_)
    if value.memory.store is not store:
        raise UsageError("this array lies in the memory of another instance; pass its numpy()")
    value.check_live()
    return value.ptr


def address_bits(store: Store, type_: ValueType, address: AddressOf, arrays: Mapping[int, Array]) -> int:
    """`arrays` are the arguments that have been placed, by position."""
    check_address(store, type_)
    if address.argument not in arrays:
        raise UsageError(f"it points into argument {address.argument}, which is not an array")
    return to_bits(type_, arrays[address.argument].ptr + address.offset)


def check_address(store: Store, type_: ValueType) -> None:
    """Whether a parameter of this type can take an array."""
    if not store.manifest.declarations.memories:
        raise UsageError("the module has no memory to hold an array; to apply it to each element, use map")
    if type_ != (wanted := Memory(store, 0).address_type):
        raise UsageError(f"an array is passed as its address, which is an {wanted}, not {type_}")
