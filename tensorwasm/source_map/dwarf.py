"""Reads source lines, inlined calls and prototypes with pyelftools, one compilation unit at a time.

Nothing has validated these sections. Whatever goes wrong in reading one part, the answer is what was read before it.
"""

from __future__ import annotations

import bisect
import contextlib
import functools
import io
import itertools
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from elftools.dwarf.compileunit import CompileUnit
from elftools.dwarf.die import DIE
from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo
from elftools.dwarf.ranges import BaseAddressEntry

from ..diagnostics.places import Line
from .line_tables import LineTable
from .prototypes import Prototype, prototype_of

MOST_SECONDS = 10.0  # of reading, for one module
_DEEPEST_CALL = 100
_LAST_LINE = 1 << 32
_READ = ("info", "abbrev", "str", "line", "line_str", "ranges", "rnglists", "loclists", "addr", "str_offsets")
_UNREAD = ("aranges", "frame", "loc", "pubtypes", "pubnames", "sup", "types")


class _Allowance:
    """The time that is left for reading. Sections may refer to each other so as to make the work quadratic."""

    def __init__(self) -> None:
        self._left = MOST_SECONDS
        self._deadline = 0.0

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        self._deadline = time.monotonic() + self._left
        with contextlib.suppress(Exception):  # on damaged input, pyelftools raises errors of every class
            yield
        self._left = self._deadline - time.monotonic()

    def check(self) -> None:
        if time.monotonic() > self._deadline:
            raise TimeoutError


class _Section(io.BytesIO):
    """Every loop in pyelftools that the input can prolong calls one of these two methods."""

    def __init__(self, content: bytes, allowance: _Allowance) -> None:
        super().__init__(content)
        self._check = allowance.check

    def read(self, size: int | None = -1, /) -> bytes:
        self._check()
        return io.BytesIO.read(self, size)

    def tell(self) -> int:
        self._check()
        return io.BytesIO.tell(self)


class _InlinedCall(NamedTuple):
    site: Line | None
    bounds: list[int]  # the start and end of each of its ranges, in order
    caller: _InlinedCall | None
    depth: int


class Dwarf:
    def __init__(self, sections: Mapping[str, bytes], address_bytes: int) -> None:
        self._allowance = _Allowance()

        def describe(name: str) -> DebugSectionDescriptor | None:
            content = sections.get(name)
            return (
                DebugSectionDescriptor(_Section(content, self._allowance), name, 0, len(content), 0)
                if content
                else None
            )

        given = {f"debug_{name}_sec": describe(f".debug_{name}") for name in _READ}
        given |= dict.fromkeys(["eh_frame_sec", "gnu_debugaltlink_sec", *(f"debug_{name}_sec" for name in _UNREAD)])
        self._info = DWARFInfo(DwarfConfig(True, "wasm", address_bytes), **given)
        self._unread = self._info.iter_CUs()
        self._by_table: dict[int, CompileUnit] = {}
        self._units: dict[int, Unit | None] = {}

    def unit(self, table: LineTable) -> Unit | None:
        if table.offset not in self._units:
            with self._allowance.reading():
                while table.offset not in self._by_table:
                    self._index(next(self._unread))
            found = self._by_table.get(table.offset)
            self._units[table.offset] = Unit(found, table.files, self._allowance) if found else None
        return self._units[table.offset]

    def _index(self, unit: CompileUnit) -> None:
        with contextlib.suppress(Exception):  # the units after it may be sound
            if unit.dwarf_format() == 32:  # which is how `line_tables` has read its table
                self._by_table.setdefault(unit.get_top_DIE().attributes["DW_AT_stmt_list"].value, unit)


class Unit:
    """Addresses count from the start of the code section's content."""

    def __init__(self, unit: CompileUnit, files: tuple[str, ...], allowance: _Allowance) -> None:
        self._unit = unit
        self._files = files
        self._allowance = allowance

    def line(self, address: int) -> Line | None:
        at = bisect.bisect_right(self._rows, address, key=lambda row: row[0])
        return self._rows[at - 1][1] if at else None

    def call_sites(self, address: int) -> list[Line]:
        """Of the inlined calls that this code is in, from the innermost."""
        at = bisect.bisect_right(self._calls, address, key=lambda start: start[0])
        call, sites = self._calls[at - 1][1] if at else None, []
        while call:
            if call.site and bisect.bisect_right(call.bounds, address) % 2:
                sites.append(call.site)
            call = call.caller
        return sites

    def prototype(self, addresses: range) -> Prototype | None:
        """Of the function that starts among these."""
        at = bisect.bisect_left(self._functions, addresses.start, key=lambda function: function[0])
        found = None
        if at < len(self._functions) and self._functions[at][0] in addresses:
            with self._allowance.reading():
                found = prototype_of(self._functions[at][1])
        return found

    @functools.cached_property
    def _functions(self) -> list[tuple[int, DIE]]:
        """By where their code starts."""
        functions = {}
        with self._allowance.reading():
            for entry in self._unit.iter_DIEs():
                if entry.tag == "DW_TAG_subprogram" and "DW_AT_low_pc" in entry.attributes:
                    functions[_value(entry, "low_pc")] = entry
        return sorted(functions.items())

    @functools.cached_property
    def _rows(self) -> list[tuple[int, Line | None]]:
        rows: dict[int, Line | None] = {}
        with self._allowance.reading():
            program = self._unit.dwarfinfo.line_program_for_CU(self._unit)
            entries = program.get_entries() if program else ()
            for state in (entry.state for entry in entries if entry.state):
                rows[state.address] = None if state.end_sequence else self._line(state.file, state.line, state.column)
        return sorted(rows.items())

    @functools.cached_property
    def _calls(self) -> list[tuple[int, _InlinedCall]]:
        """By the start of each range. Of those that start together, the innermost is last."""
        starts: list[tuple[int, _InlinedCall]] = []
        around: list[_InlinedCall | None] = [None]  # for each entry whose children are being read
        with self._allowance.reading():
            for entry in self._unit.iter_DIEs():
                call = None if entry.tag == "DW_TAG_subprogram" else around[-1]
                if entry.tag == "DW_TAG_inlined_subroutine" and (not call or call.depth < _DEEPEST_CALL):
                    site = self._line(*(_value(entry, f"call_{part}") for part in ("file", "line", "column")))
                    bounds = list(itertools.chain(*sorted(self._ranges(entry))))
                    call = _InlinedCall(site, bounds, call, call.depth + 1 if call else 0)
                    starts += [(start, call) for start in bounds[::2]]
                if entry.is_null():
                    around.pop()
                elif entry.has_children:
                    around.append(call)
        return sorted(starts, key=lambda start: (start[0], start[1].depth))

    def _ranges(self, entry: DIE) -> Iterator[tuple[int, int]]:
        if high := entry.attributes.get("DW_AT_high_pc"):
            low = _value(entry, "low_pc")
            yield low, _value(entry, "high_pc") + (0 if high.form.startswith("DW_FORM_addr") else low)
        elif "DW_AT_ranges" in entry.attributes and (lists := self._unit.dwarfinfo.range_lists()):
            base = _value(self._unit.get_top_DIE(), "low_pc")
            for item in lists.get_range_list_at_offset(_value(entry, "ranges"), self._unit):
                if isinstance(item, BaseAddressEntry):
                    base = item.base_address
                else:
                    origin = 0 if item.is_absolute else base
                    yield origin + item.begin_offset, origin + item.end_offset

    def _line(self, file: int, line: int, column: int) -> Line | None:
        """Line 0 marks code that the optimiser has made up, or merged from several lines."""
        is_known = 0 < line < _LAST_LINE and 0 <= file < len(self._files) and self._files[file]
        return Line(self._files[file], line, column) if is_known else None


def _value(entry: DIE, name: str) -> int:
    attribute: Any = entry.attributes.get(f"DW_AT_{name}")
    return attribute.value if attribute and isinstance(attribute.value, int) else 0
