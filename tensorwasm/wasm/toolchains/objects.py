"""Reads the symbol table of an object file, whose format is in Linking.md of WebAssembly's tool conventions."""

from __future__ import annotations

from typing import NamedTuple

from ..decoder import CUSTOM, IMPORT, decode_sections
from ..reader import Reader

_INIT_FUNCTIONS, _SYMBOL_TABLE = 6, 8
_FUNCTION, _DATA, _SECTION = 0, 1, 3
_WEAK, _LOCAL, _UNDEFINED, _EXPORTED, _EXPLICIT_NAME = 0x1, 0x2, 0x10, 0x20, 0x40


class Symbols(NamedTuple):
    functions: list[str]  # those that it defines and that are neither static nor inline
    defined: set[str]  # functions and data that other files can use
    needed: set[str]  # those that another file must define. A declared Wasm import is not among them
    marks_exports: bool
    has_constructors: bool


def read_symbols(binary: bytes) -> Symbols:
    module = decode_sections(binary, [IMPORT])
    parts: dict[int, Reader] = {}
    for section in module.sections:
        reader = Reader(binary, section.start)
        if section.id == CUSTOM and reader.name() == "linking":
            reader.unsigned()  # the version
            while reader.position < section.end:
                kind = reader.byte()
                parts[kind] = Reader(reader.take(reader.unsigned()))

    imports = [source for source, kind, _ in module.imports if kind == "function"]
    functions, defined, needed, marks_exports = [], set(), set(), False
    table = parts.get(_SYMBOL_TABLE, Reader(b"\0"))
    for kind, flags, index, name in table.vector(lambda: _symbol(table)):
        if kind not in (_FUNCTION, _DATA) or flags & _LOCAL:
            continue
        if not flags & _UNDEFINED:
            defined.add(name)
            marks_exports |= bool(flags & _EXPORTED)
            if kind == _FUNCTION and not flags & _WEAK:
                functions.append(name)
        elif kind == _DATA:
            needed.add(name)
        elif not flags & _EXPLICIT_NAME:
            needed.add(imports[index].name)
    return Symbols(functions, defined, needed, marks_exports, _INIT_FUNCTIONS in parts)


def _symbol(table: Reader) -> tuple[int, int, int, str]:
    kind, flags = table.byte(), table.unsigned()
    if kind == _DATA:
        name = table.name()
        if not flags & _UNDEFINED:
            table.unsigned(), table.unsigned(), table.unsigned()  # its segment, offset and size
        return kind, flags, 0, name
    index = table.unsigned()
    has_name = kind != _SECTION and (flags & _EXPLICIT_NAME or not flags & _UNDEFINED)
    return kind, flags, index, table.name() if has_name else ""
