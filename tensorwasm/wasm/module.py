"""A decoded module. Function bodies stay as bytes until something walks them."""

from __future__ import annotations

from typing import NamedTuple

from ..abi.declarations import Declarations, ExternKind, Import, Signature
from ..support.records import Record


class Section(NamedTuple):
    """The section's header is at `header`, and its content is `binary[start:end]`."""

    id: int
    header: int
    start: int
    end: int


class Module(Record):
    binary: bytes
    sections: tuple[Section, ...]
    types: tuple[Signature, ...]
    declarations: Declarations
    memory_limits: tuple[range, ...]  # where each memory's are in the binary
    imports: tuple[tuple[Import, ExternKind, int], ...]  # in order, each with its index among its kind
