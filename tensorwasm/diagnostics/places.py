"""Names a byte of a module for its author: by source line if that is known, or else by function and offset."""

from __future__ import annotations

import bisect
import functools
import re
from collections.abc import Hashable, Iterable
from itertools import chain
from typing import NamedTuple

from ..abi.declarations import Declarations
from ..errors import Trap, printable
from ..support.records import Record
from .libraries import is_library_file, is_library_function

_MANGLED = ("_Z", "_R")  # C++ and Rust's legacy scheme; Rust's v0
_LONGEST_NAME = 200
_BRACKETED = re.compile(r"<[^<>]*>|\([^()]*\)|\[abi:\w+\]")
_QUOTED_OFFSET = re.compile(r"(loop )?at offset (0x[0-9a-f]+)")


class Line(NamedTuple):
    file: str
    line: int
    column: int = 0


class Declared(NamedTuple):
    """A parameter as the source has it. `type` is that of the number that it is or points to, as in "f32", or empty."""

    name: str
    is_pointer: bool
    type: str


class Place(Record):
    """`file` and `line` are None without debug information. `is_users` is false in a language's own library."""

    function: str | None
    file: str | None
    line: int | None
    offset: int
    is_users: bool

    @property
    def source(self) -> str | None:
        """As in `file.c:12`."""
        return None if self.file is None else f"{_shown(self.file.rpartition('/')[2])}:{self.line}"

    def __str__(self) -> str:
        if self.function is None:
            return self.source or f"offset {self.offset:#x}"
        return self.source or f"{_shown(self.function)} at {self.offset:#x}"


class SourceLines(Record):
    """What stored PTX keeps of the debug information. A row is an offset, an index in `files` and a line, or 0."""

    files: tuple[str, ...] = ()
    code: tuple[tuple[int, int, int], ...] = ()  # each holds up to the next
    loops: tuple[tuple[int, int, int], ...] = ()
    library: tuple[int, ...] = ()  # functions that the debug information shows not to be the user's


class Places:
    """The places of compiled code. Its subclass `SourceMap` has the module, and so knows every line."""

    def __init__(self, declarations: Declarations, lines: SourceLines | None = None) -> None:
        self.declarations = declarations
        self._lines = lines or SourceLines()

    def place(self, offset: int) -> Place:
        """Of an instruction. Library code that was inlined has the user's line that called it."""
        return self._place(offset, self._line_at(offset))

    def loop_place(self, offset: int) -> Place:
        """Of the `for` or `while` of the loop that starts at this offset, or else of the innermost one around it."""
        return self._place(offset, self._loop_line_at(offset))

    def source_loop(self, offset: int) -> Hashable:
        """The same for all the copies that were made of one loop of the source."""
        return offset

    def parameters(self, function: int) -> tuple[Declared, ...]:
        """One for each parameter of an exported function, or none if the debug information does not have them."""
        return ()

    def lines_for(self, code: Iterable[int], loops: Iterable[int]) -> SourceLines:
        """What is needed to name these instructions and loops without the module."""
        return self._lines

    def name_loop(self, offset: int | None) -> str:
        return "the loop" if offset is None else f"the loop {self._at(self.loop_place(offset))}"

    def with_lines(self, text: str) -> str:
        """Turns each "at offset 0x1f3" into "at file.c:12", if its line is known, and adds a library's function."""

        def replace(found: re.Match[str]) -> str:
            offset = int(found[2], 16)
            return f"loop {self._at(self.loop_place(offset))}" if found[1] else self._at(self.place(offset))

        return _QUOTED_OFFSET.sub(replace, text)

    def trap(self, kind: str, offset: int | None, callers: Iterable[int] = ()) -> Trap:
        """A trap in a library takes its line from the first of the calls, where those are known, that is the user's."""
        if offset is None:
            return Trap(kind)
        place = self.place(offset)
        users = (found for found in chain([place], map(self.place, callers)) if found.is_users)
        return Trap(kind, place.function, offset, source=next(users, place).source)

    @staticmethod
    def _at(place: Place) -> str:
        owner = "" if place.is_users or place.function is None else f" in {_shown(brief(place.function))}"
        return f"at {place.source or f'offset {place.offset:#x}'}{owner}"

    def _place(self, offset: int, line: Line | None) -> Place:
        index = self.declarations.function_index_at(offset)
        function = None if index is None else demangled(self.declarations.functions[index].name)
        if line:
            return Place(function, line.file, line.line, offset, not is_library_file(line.file))
        if index is None or function is None:
            return Place(None, None, None, offset, True)
        is_library = self._is_library(index) or (
            index not in self._exported and is_library_function(function, self._names)
        )
        return Place(function, None, None, offset, not is_library)

    @functools.cached_property
    def _exported(self) -> set[int]:
        return {export.index for export in self.declarations.exports if export.kind == "function"}

    @functools.cached_property
    def _names(self) -> set[str]:
        return {function.name for function in self.declarations.functions}

    def _is_library(self, function: int) -> bool:
        return function in self._lines.library

    def _line_at(self, offset: int) -> Line | None:
        at = bisect.bisect_right(self._lines.code, offset, key=lambda row: row[0])
        return self._line_of(self._lines.code[at - 1]) if at else None

    def _loop_line_at(self, offset: int) -> Line | None:
        row = next((row for row in self._lines.loops if row[0] == offset), None)
        return self._line_of(row) if row else self._line_at(offset)

    def _line_of(self, row: tuple[int, int, int]) -> Line | None:
        _, file, line = row
        return Line(self._lines.files[file], line) if line and 0 <= file < len(self._lines.files) else None


@functools.lru_cache(4096)
def demangled(name: str) -> str:
    if not name.startswith(_MANGLED):
        return name
    import demangle

    return demangle.demangle(name, language=("rust", "itanium"))


def brief(function: str) -> str:
    """Without the types that make a library's name fill a line: `std::sort` for `void std::sort<int*>(int*, int*)`."""
    name, count = function[: 10 * _LONGEST_NAME], 1
    while count and "operator" not in name:
        name, count = _BRACKETED.subn("", name)
    words = [word for word in name.split() if word != "const"]
    return function if count or not words or name == function else words[-1].lstrip(":")


def _shown(name: str) -> str:
    return printable(name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}...")
