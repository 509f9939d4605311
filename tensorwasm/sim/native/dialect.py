"""The subset of Python in which the simulator's host code is written.

Every value is a 64-bit signed integer, or the address of a `Record` or an `Array`; `typing.cast` turns one into
another. Arithmetic wraps, `//` and `%` need non-negative operands, and shift counts must be below 64. The statements
are assignment, `if`, `while`, `for ... in range(...)`, `break`, `continue` and `return`. Besides each other and the
intrinsics below, functions may call `min`, `max`, `int.bit_length` and `int.bit_count`.

A `Vector` is eight such integers. An operator with a vector on either side works on each element, and a comparison of
vectors can only be the condition of `where`. The `real_` intrinsics take integers, or vectors, as the bits of an f64.

Records and arrays also work in ordinary Python, which is how a launch is set up and read back.
"""

from __future__ import annotations

import ctypes
import functools
import typing
from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

WORD = 8
U8 = Annotated[int, 8]  # narrow, unsigned elements of an Array
U32 = Annotated[int, 32]
VECTOR = 8
Vector = Annotated[int, 64 * VECTOR]


class Array(Generic[T]):
    """Integers or whole records, one after another, with no length. Python can only index arrays of records."""

    def __init__(self, address: int, element: Any = int, owner: object = None) -> None:
        self.address, self._element, self._owner = address, element, owner

    @staticmethod
    def of(words: Sequence[int]) -> Array[Any]:
        """A new array that starts with these words."""
        storage = (ctypes.c_int64 * len(words))(*words)
        return Array(ctypes.addressof(storage), owner=storage)

    def __getitem__(self, index: int) -> T:
        return typing.cast(T, self._element.at(self.address + index * self._element.SIZE))

    def __setitem__(self, index: int, value: T) -> None:
        raise TypeError("only host code writes to an Array")


class Record:
    """A structure with one word for each annotated field."""

    SIZE: ClassVar[int]
    OFFSETS: ClassVar[dict[str, int]]
    address: int

    def __init_subclass__(cls) -> None:
        cls.OFFSETS = {name: WORD * index for index, name in enumerate(cls.__annotations__)}
        cls.SIZE = WORD * len(cls.OFFSETS)
        for index, (name, annotation) in enumerate(cls.__annotations__.items()):
            setattr(cls, name, _integer_field(index) if annotation == "int" else _pointer_field(index, name))

    def __init__(self, **fields: object) -> None:
        self._words = (ctypes.c_int64 * len(self.OFFSETS))()
        self._referents: dict[str, object] = {}
        self.address = ctypes.addressof(self._words)
        for name, value in fields.items():
            getattr(type(self), name).fset(self, value)

    @classmethod
    def at(cls, address: int) -> Self:
        """A view of a record that lives elsewhere."""
        view = cls.__new__(cls)
        view._words = (ctypes.c_int64 * len(cls.OFFSETS)).from_address(address)
        view._referents = {}
        view.address = address
        return view

    def clear(self) -> None:
        ctypes.memset(self.address, 0, self.SIZE)


@functools.cache
def field_types(record: type) -> dict[str, Any]:
    return typing.get_type_hints(record, include_extras=True)


def _integer_field(index: int) -> property:
    def store(record: Record, value: int) -> None:
        record._words[index] = value

    return property(lambda record: record._words[index], store)


def _pointer_field(index: int, name: str) -> property:
    def load(record: Any) -> Any:
        kind, address = field_types(record.__class__)[name], record._words[index]
        return Array(address, *typing.get_args(kind)) if typing.get_origin(kind) else kind.at(address)

    def store(record: Record, value: Record | Array[Any]) -> None:
        record._words[index] = value.address
        record._referents[name] = value  # host code holds no references, so the record keeps its referent alive

    return property(load, store)


#: Where each routine's code is. Every call goes through this word, so better code can replace it at any time.
SLOTS: dict[Callable[..., Any], ctypes.c_int64] = {}


def routine(function: F) -> F:
    """Mark a function that is compiled once and shared. Any other function is copied into its callers' code."""
    SLOTS[function] = ctypes.c_int64()
    return function


INLINE: set[Callable[..., Any]] = set()


def inline(function: F) -> F:
    """Mark a function that optimised code expands at every call, however long it is."""
    INLINE.add(function)
    return function


def slot_address(function: Callable[..., Any]) -> int:
    return ctypes.addressof(SLOTS[function])


def invoke(code: int, *arguments: object) -> int:
    """Intrinsic: call the host code at an address."""
    raise TypeError("only host code can call invoke")


def unsigned_shift(value: int, count: int) -> int:
    """Intrinsic: `>>` that shifts in zeros."""
    return (value % 2**64) >> count


def _intrinsic() -> Callable[..., int]:
    def only_in_host_code(*arguments: object) -> int:
        raise TypeError("only host code can call this intrinsic")

    return only_in_host_code


prefetch = _intrinsic()  # (address), which need not be valid
spread = _intrinsic()  # a vector of one value
where = _intrinsic()  # (condition, if so, if not)
real_add, real_sub, real_mul, real_fma = _intrinsic(), _intrinsic(), _intrinsic(), _intrinsic()
real_max = _intrinsic()  # of numbers that are not NaN
real_truncate, real_nearest = _intrinsic(), _intrinsic()  # to a whole number
