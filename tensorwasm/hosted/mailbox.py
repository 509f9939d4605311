"""The mailbox: a memory that is added to a hosted module, through which its guards and the host talk.

The module's own code cannot name that memory, so it cannot reach it.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Sequence

from ..abi.declarations import PAGE_BYTES, VALUE_BYTES, ValueType
from .sites import MOST_VALUES

SHOWN_PAGES = 0  # what `memory.size` gives
CLOCK, NEXT_SAMPLE = 8, 16  # in instructions, if the module is sampled
VALUES = 32  # a slot for each of a nest's inputs, and then for each of its results
SLOT = 16
SITE_BYTES = 32
_SITES = VALUES + SLOT * (MOST_VALUES + 1)

NEVER = 1 << 62  # as a budget
# The first result is a code. The nest has stopped at its header, or its exits follow from FIRST_EXIT on.
DECLINED, RESUME, FIRST_EXIT = range(3)


def value(number: int) -> int:
    return VALUES + SLOT * number


def budget(site: int) -> int:
    """The arrivals until a guard calls the host."""
    return _SITES + SITE_BYTES * site


def entries(site: int) -> int:
    return budget(site) + 8


def askings(site: int) -> int:
    """How often its guard took the slow path. For a guard at an entry, those are the long runs."""
    return budget(site) + 16


def calling_since(scope: int) -> int:
    """The clock when a sampled loop began the call that it is in, or 0. Scopes are numbered apart from sites."""
    return budget(scope) + 24


def pages(sites: int) -> int:
    return budget(sites) // PAGE_BYTES + 1


class Mailbox:
    """The host's side. The memory never grows, so it never moves."""

    def __init__(self, address: int, size: int) -> None:
        self._bytes = memoryview((ctypes.c_char * size).from_address(address)).cast("B")
        self._words = self._bytes.cast("q")

    def __getitem__(self, place: int) -> int:
        return self._words[place // 8]

    def __setitem__(self, place: int, number: int) -> None:
        self._words[place // 8] = number

    def marks(self, scopes: int) -> list[int]:
        """`calling_since`, for each."""
        return self._words[calling_since(0) // 8 :: SITE_BYTES // 8][:scopes].tolist()

    def inputs(self, types: Iterable[ValueType]) -> list[int]:
        """They follow the slot of the code."""
        places = ((value(number), VALUE_BYTES[type_]) for number, type_ in enumerate(types, start=1))
        return [int.from_bytes(self._bytes[at : at + size], "little") for at, size in places]

    def answer(self, results: Sequence[int]) -> None:
        self._bytes[VALUES : value(len(results))] = b"".join(bits.to_bytes(SLOT, "little") for bits in results)
