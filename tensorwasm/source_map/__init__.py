"""Source lines and parameters, from a module's DWARF sections. Nothing is read, or imported, until one is asked for."""

from __future__ import annotations

import bisect
import functools
import threading
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

from .. import wasm
from ..diagnostics.libraries import is_library_file
from ..diagnostics.places import Declared, Line, Places, SourceLines
from ..wasm.decoder import CODE, CUSTOM
from ..wasm.reader import Reader
from .line_tables import LineTable, line_tables
from .loops import Loop, loops_of

if TYPE_CHECKING:
    from .dwarf import Dwarf, Unit


class SourceMap(Places):
    """Takes a valid module, as bytes or decoded. A library that was compiled on its own is named by function only."""

    def __init__(self, binary: bytes | wasm.Module) -> None:
        self._module = wasm.decode(binary) if isinstance(binary, bytes) else binary
        super().__init__(self._module.declarations)
        self._code_start = next((section.start for section in self._module.sections if section.id == CODE), 0)
        self._loops: dict[int, list[Loop]] = {}
        self._loop_lines: dict[Loop, Line | None] = {}
        self._lock = threading.Lock()  # pyelftools seeks in its sections

    def __reduce__(self) -> tuple[type[SourceMap], tuple[wasm.Module]]:
        """A `Program` pickles with its map, but not with what that has read."""
        return SourceMap, (self._module,)

    def source_loop(self, offset: int) -> Hashable:
        loop = self._loop_at(offset)
        if not loop or not (line := self._line_of_loop(loop)):
            return offset
        level = 0  # the loops of one macro all have its line and column
        while loop := loop.parent:
            level += self._line_of_loop(loop) == line
        return line, level

    def parameters(self, function: int) -> tuple[Declared, ...]:
        body = self.declarations.functions[function]
        if not (unit := self._unit_at(body.start)):
            return ()
        with self._lock:
            found = unit.prototype(range(body.start - self._code_start, body.end - self._code_start))
        if not found or len(found.parameters) != len(body.signature.params):
            return ()
        # Compilers merge functions that have the same code, and then the entry may be that of another.
        exports = [e.name for e in self.declarations.exports if e.kind == "function" and e.index == function]
        return found.parameters if all(name in found.names for name in exports) else ()

    def lines_for(self, code: Iterable[int], loops: Iterable[int]) -> SourceLines:
        files: dict[str, int] = {}

        def row(offset: int, line: Line | None) -> tuple[int, int, int]:
            return (offset, files.setdefault(line.file, len(files)), line.line) if line else (offset, 0, 0)

        if not self._tables:
            return SourceLines()
        code, rows = set(code), [(0, 0, 0)]
        functions = {index for offset in code if (index := self.declarations.function_index_at(offset)) is not None}
        bodies = (self.declarations.functions[index] for index in functions)
        for offset in sorted(code.union(*((body.start, body.end) for body in bodies))):  # no row outlasts its function
            if (found := row(offset, self._line_at(offset)))[1:] != rows[-1][1:]:
                rows.append(found)
        loop_rows = [row(offset, line) for offset in sorted(set(loops)) if (line := self._loop_line_at(offset))]
        library = sorted(filter(self._is_library, functions))
        return SourceLines(tuple(files), tuple(rows[1:]), tuple(loop_rows), tuple(library))

    def _is_library(self, function: int) -> bool:
        return function in self._tables and not self._tables[function].is_users

    def _line_at(self, offset: int) -> Line | None:
        unit = self._unit_at(offset)
        with self._lock:
            line = unit.line(offset - self._code_start) if unit else None
        return line if line and not is_library_file(line.file) else next(iter(self._frames(offset)), None)

    def _loop_line_at(self, offset: int) -> Line | None:
        loop = self._loop_at(offset)
        return self._line_of_loop(loop) if loop else self._line_at(offset)

    def _line_of_loop(self, loop: Loop) -> Line | None:
        """A vector loop's branch has the place of something in the body, so it borrows that of its remainder loop."""
        if loop not in self._loop_lines:
            frames = self._controlling_frames(loop)
            later = self._controlling_frames(loop.following) if loop.following else []
            # Loops of two inlined calls may share a constant, but a remainder is of the same call as its vector loop.
            is_earlier_in_same_call = later and frames and later[0] < frames[0] and set(later[1:]) <= set(frames[1:])
            if is_earlier_in_same_call and loop.following and self._share_code(loop, loop.following):
                frames = later
            self._loop_lines[loop] = next(iter(frames), None)
        return self._loop_lines[loop]

    def _share_code(self, *loops: Loop) -> bool:
        first, second = ({tuple(self._frames(offset)) for offset in loop.own} for loop in loops)
        return any(first & second)

    def _controlling_frames(self, loop: Loop) -> list[Line]:
        """Compilers give the line of a `for` to the branch that repeats it, or to the one that leaves it.

        A `break` or `continue` comes later in the source, and a branch of an inlined function has more frames.
        """
        found = list(filter(None, map(self._frames, loop.control))) or list(filter(None, map(self._frames, loop.own)))
        return min(found, key=lambda frames: (is_library_file(frames[0].file), len(frames), frames[0]), default=[])

    def _frames(self, offset: int) -> list[Line]:
        """Its line, then those of the inlined calls around it. If any are the user's, only those."""
        if not (unit := self._unit_at(offset)):
            return []
        address = offset - self._code_start
        with self._lock:
            frames = list(filter(None, [unit.line(address), *unit.call_sites(address)]))
        return [frame for frame in frames if not is_library_file(frame.file)] or frames

    def _loop_at(self, offset: int) -> Loop | None:
        return self.loop_around(offset) if self._unit_at(offset) else None

    def loop_around(self, offset: int) -> Loop | None:
        """The innermost loop of the Wasm that has this instruction. It needs no debug information."""
        if (index := self.declarations.function_index_at(offset)) is None:
            return None
        if index not in self._loops:
            self._loops[index] = loops_of(self._module.binary, self.declarations.functions[index])
        at = bisect.bisect_right(self._loops[index], offset, key=lambda loop: loop.start)
        loop = self._loops[index][at - 1] if at else None
        while loop and loop.end < offset:
            loop = loop.parent
        return loop

    def _unit_at(self, offset: int) -> Unit | None:
        index = self.declarations.function_index_at(offset)
        table = None if index is None else self._tables.get(index)
        with self._lock:
            return self._dwarf.unit(table) if table and table.is_users else None

    @functools.cached_property
    def _sections(self) -> dict[str, bytes]:
        sections = {}
        for section in self._module.sections:
            if section.id == CUSTOM:
                reader = Reader(self._module.binary, section.start)
                if (name := reader.name()).startswith(".debug_"):
                    sections[name] = reader.take(section.end - reader.position)
        return sections

    @functools.cached_property
    def _tables(self) -> dict[int, LineTable]:
        """By function."""
        function_at = self.declarations.function_index_at
        found = (
            (function_at(self._code_start + at), table) for table in line_tables(self._sections) for at in table.starts
        )
        return {index: table for index, table in found if index is not None}

    @functools.cached_property
    def _dwarf(self) -> Dwarf:
        from .dwarf import Dwarf

        return Dwarf(self._sections, 8 if any(memory.is_64 for memory in self.declarations.memories[:1]) else 4)
