"""Why a loop stays serial, in words for the person who wrote it."""

from __future__ import annotations

from ..ir.core import Inst
from ..support.records import Record

CONFLICTS = "goes where another iteration stores"  # of a load or a store


class Serial(Record):
    """What an analysis gives in place of its result where the loop must run in order."""

    reason: str


class StaysSerial(Exception):
    """The reason why a loop cannot run in parallel."""


class TooShort(StaysSerial):
    """It is a remainder, or has a small fixed count, so nobody need be told."""


class SharesCounters(StaysSerial):
    """It updates what is at an address that depends on data."""


class NoScratch(StaysSerial):
    """A private copy of the stack frame would not help."""


def place(inst: Inst | None) -> str:
    return "" if inst is None or inst.offset is None else f" at offset {inst.offset:#x}"
