"""An index of `.debug_line`: the files that each table names, and where its code starts.

libc brings DWARF even to a build without `-g`. The index shows whether any of it is about the user's code, in far less
time than pyelftools takes to import.
"""

from __future__ import annotations

import contextlib
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..diagnostics.libraries import is_library_file
from ..wasm.reader import Reader

_SET_ADDRESS = re.compile(rb"\x00[\x05\x09]\x02(....)", re.DOTALL)  # DW_LNE_set_address, which starts each function
_PATH, _DIRECTORY = 1, 2  # DW_LNCT_*
_STRING, _UDATA = 0x08, 0x0F  # DW_FORM_*
_STRING_SECTIONS = {0x0E: ".debug_str", 0x1F: ".debug_line_str"}
_DATA_BYTES = {0x0B: 1, 0x05: 2, 0x06: 4, 0x07: 8, 0x1E: 16}
_LONGEST_PATH = 1024
_MOST_FILES = 200_000  # in all tables


class LineTable(NamedTuple):
    offset: int
    files: tuple[str, ...]  # by the numbers that DWARF gives them
    starts: tuple[int, ...]  # addresses in the code section
    is_users: bool


def line_tables(sections: Mapping[str, bytes]) -> Iterator[LineTable]:
    """Leaves out those whose headers are damaged."""
    section, offset, room = sections.get(".debug_line", b""), 0, _MOST_FILES
    while length := int.from_bytes(section[offset : offset + 4], "little"):
        header = _Header(section[offset + 4 : offset + 4 + length], sections, room)
        with contextlib.suppress(LookupError, ValueError):
            files = header.files()
            starts = (int.from_bytes(start, "little") for start in _SET_ADDRESS.findall(header.binary, header.position))
            is_users = any(file and not is_library_file(file) for file in files)
            yield LineTable(offset, files, tuple(starts), is_users)
        offset, room = offset + 4 + length, header.room


class _Header(Reader):
    def __init__(self, table: bytes, sections: Mapping[str, bytes], room: int) -> None:
        super().__init__(table)
        self._sections = sections
        self.room = room  # for more paths

    def files(self) -> tuple[str, ...]:
        version = self.bits(2)
        self.take({2: 8, 3: 8, 4: 9, 5: 11}[version])
        self.take(max(self.byte() - 1, 0))  # the lengths of the standard opcodes
        if version == 5:
            folders = ["", *(folder for folder, _ in self._entries()[1:])]  # the first is where the compiler ran
            files = self._entries()
        else:
            folders, files = ["", *iter(self._string, "")], [("", 0)]
            for name in iter(self._string, ""):
                files.append((name, self.unsigned()))
                self.unsigned(), self.unsigned()  # its time and size
        return tuple(posixpath.join(folders[folder], name) for name, folder in files)

    def _entries(self) -> list[tuple[str, int]]:
        forms = [(self.unsigned(), self.unsigned()) for _ in range(self.byte())]
        entries = []
        for _ in range(self.unsigned()):
            # An entry with no path is refused here, since pyelftools would read any number of empty ones.
            entry = {content: self._value(form) for content, form in forms}
            entries.append((str(entry[_PATH]), int(entry.get(_DIRECTORY, 0))))
        return entries

    def _value(self, form: int) -> str | int:
        if form == _STRING:
            return self._string()
        if form in _STRING_SECTIONS:
            return self._path(self._sections[_STRING_SECTIONS[form]], self.bits(4))[0]
        if self.position >= len(self.binary):
            raise ValueError("the header is cut short")
        return self.unsigned() if form == _UDATA else self.bits(_DATA_BYTES[form])

    def _string(self) -> str:
        path, self.position = self._path(self.binary, self.position)
        return path

    def _path(self, strings: bytes, start: int) -> tuple[str, int]:
        if self.room <= 0:
            raise ValueError("there are too many paths")
        self.room -= 1
        end = strings.index(0, start, start + _LONGEST_PATH)
        return strings[start:end].decode(errors="replace").replace("\\", "/"), end + 1
