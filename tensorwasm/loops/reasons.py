"""Why a loop stays serial, in words for the person who wrote it."""

from __future__ import annotations

from ..ir.core import Inst
from ..support.records import Record

CONFLICTS = "goes where another iteration stores"  # of a load or a store


class Serial(Record):
    """What an analysis gives in place of its result where the loop must run in order."""

    reason: str


TOO_SHORT = Serial("it has few iterations")  # as a remainder has, so nobody need be told


def place(inst: Inst | None) -> str:
    return "" if inst is None or inst.offset is None else f" at offset {inst.offset:#x}"
