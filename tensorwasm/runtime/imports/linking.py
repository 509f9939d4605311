"""Matches what the user supplies against the functions, memories, tables and globals that a module imports."""

from __future__ import annotations

import difflib
import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...abi.declarations import PAGE_BYTES, Declarations, Global, Import, Memory, Table
from ...abi.emscripten import is_memory_copy
from ...abi.limits import TABLE_ELEMENTS
from ...abi.manifest import Manifest
from ...abi.wasi import MODULES as WASI_MODULES
from ...abi.wasi import Wasi
from ...errors import Unsupported, UsageError, printable
from ...options import Options
from ..machine import HostFunction, ImportedMemory, ImportedTable, Linkage
from ..values import to_bits
from .emscripten import emscripten_functions
from .host_functions import from_python
from .wasi import wasi_functions

Imports = Mapping[str, Mapping[str, Any]]

_KINDS: dict[type, tuple[str, type]] = {
    Global: ("global", numbers.Number),
    Memory: ("memory", ImportedMemory),
    Table: ("table", ImportedTable),
}


def link(declarations: Declarations, imports: Imports, options: Options, wasi: Wasi | None = None) -> Linkage:
    """As in other hosts, what the module does not import is ignored. With `wasi`, it gets our own small WASI."""
    if not isinstance(imports, Mapping) or not all(isinstance(names, Mapping) for names in imports.values()):
        raise UsageError('imports are given by module and name, as in {"env": {"memory": tw.ImportedMemory(16)}}')
    given = {Import(module, name): value for module, names in imports.items() for name, value in names.items()}
    _check_complete(declarations, given)
    functions = emscripten_functions(declarations)
    if wasi is not None:
        functions |= wasi_functions(declarations, wasi)
    linkage = Linkage(
        {i: _memory(m, m.imported, given) for i, m in enumerate(declarations.memories) if m.imported},
        {i: _table(t, t.imported, given) for i, t in enumerate(declarations.tables) if t.imported},
        {i: _global(g, g.imported, given) for i, g in enumerate(declarations.globals) if g.imported},
        options.max_memory,
        options.timeout,
        functions | _supplied_functions(declarations, given),
    )
    for index, memory in enumerate(declarations.memories):
        size = linkage.memories.get(index, memory).pages * PAGE_BYTES
        if options.max_memory is not None and size > options.max_memory:
            raise UsageError(f"memory {index} starts at {size:,} bytes, above the limit of {options.max_memory:,}")
    for index, table in enumerate(declarations.tables):
        if (size := linkage.tables.get(index, table).size) > TABLE_ELEMENTS:
            raise Unsupported(f"table {index} starts with {size:,} elements, and the limit is {TABLE_ELEMENTS:,}")
    return linkage


def link_compiled(manifest: Manifest, imports: Imports, options: Options, wasi: Wasi | None) -> Linkage:
    linkage = link(manifest.declarations, imports, options, Wasi() if wasi is None else wasi)
    for source in filter(None, (manifest.declarations.functions[i].imported for i in manifest.trapping_imports)):
        if source.name in imports.get(source.module, ()) or (wasi is not None and source.module in WASI_MODULES):
            raise Unsupported(
                f"{_name(source)} cannot be supplied, since this program is from a release that could not call the "
                "host; compile the module again"
            )
    functions = {i: function for i, function in linkage.functions.items() if i not in manifest.trapping_imports}
    return replace(linkage, functions=functions)


def _check_complete(declarations: Declarations, given: Mapping[Import, Any]) -> None:
    """A global must be supplied. A memory or table need not, unless one was supplied under another name."""
    declared: list[Global | Memory | Table] = [*declarations.globals, *declarations.memories, *declarations.tables]
    imported = {item.imported: item for item in declared if item.imported}
    for source, item in imported.items():
        if source in given:
            continue
        kind, value_class = _KINDS[type(item)]
        unused = [
            _name(name) for name, value in given.items() if name not in imported and isinstance(value, value_class)
        ]
        missing = f"the imported {kind} {_name(source)} was not supplied"
        if unused:
            missing += f", and the module does not import {difflib.get_close_matches(_name(source), unused, 1, 0)[0]}"
        if isinstance(item, Global):
            value = "None" if _is_ref(item) else "VALUE"
            raise UsageError(
                f"{missing}; give its {item.type} with imports={{{source.module!r}: {{{source.name!r}: {value}}}}}, "
                f"or with --global {_name(source)}={'null' if _is_ref(item) else value}"
            )
        if unused:
            raise UsageError(missing)


def _supplied_functions(declarations: Declarations, given: Mapping[Import, Any]) -> dict[int, HostFunction]:
    """Emscripten's copies are compiled as `memory.copy`, so what is supplied for one is checked and not called."""
    functions = {}
    for index, declared in enumerate(declarations.functions):
        if (source := declared.imported) is None or source not in given:
            continue
        if source.module == "tensorwasm":
            raise UsageError(f"import {_name(source)} is a custom op, and no host function can take its place")
        if not callable(given[source]):
            raise UsageError(f"import {_name(source)} is a function: supply a callable, not {given[source]!r:.60}")
        if not is_memory_copy(declared):
            functions[index] = from_python(_name(source), declared.signature, given[source])
    return functions


def _memory(declared: Memory, source: Import, given: Mapping[Import, Any]) -> ImportedMemory:
    memory = given.get(source, ImportedMemory(declared.pages))
    if not isinstance(memory, ImportedMemory):
        raise UsageError(f"import {_name(source)} is a memory: supply a tw.ImportedMemory, not {memory!r:.60}")
    addressable = (1 << (64 if declared.is_64 else 32)) // PAGE_BYTES
    limit = _limit(source, "pages", (declared.pages, declared.max_pages), (memory.pages, memory.max_pages), addressable)
    try:
        data = bytes(memoryview(memory.data))
    except (TypeError, ValueError):
        raise UsageError(f"import {_name(source)}: its data is bytes, not {type(memory.data).__name__}") from None
    if len(data) > memory.pages * PAGE_BYTES:
        raise UsageError(f"import {_name(source)}: {len(data):,} bytes of data do not fit in {memory.pages} pages")
    return ImportedMemory(memory.pages, limit, data)


def _table(declared: Table, source: Import, given: Mapping[Import, Any]) -> ImportedTable:
    table = given.get(source, ImportedTable(declared.size))
    if not isinstance(table, ImportedTable):
        raise UsageError(f"import {_name(source)} is a table: supply a tw.ImportedTable, not {table!r:.60}")
    addressable = (1 << (64 if declared.is_64 else 32)) - 1
    limit = _limit(source, "elements", (declared.size, declared.max_size), (table.size, table.max_size), addressable)
    return ImportedTable(table.size, limit)


def _limit(
    source: Import, unit: str, declared: tuple[int, int | None], given: tuple[int, int | None], addressable: int
) -> int | None:
    """Checks a size and its limit against the declared ones. With no limit of its own, it takes the declared one."""
    least, most = declared[0], addressable if declared[1] is None else declared[1]
    size, limit = given[0], most if given[1] is None else given[1]
    if not (isinstance(size, int) and isinstance(limit, int) and least <= size <= limit <= most):
        raise UsageError(
            f"import {_name(source)} needs a size and a limit from {least} to {most} {unit}, not {size!r} and {limit!r}"
        )
    return declared[1] if given[1] is None else limit


def _global(declared: Global, source: Import, given: Mapping[Import, Any]) -> int:
    if _is_ref(declared):
        if given[source] is not None:
            raise Unsupported(f"import {_name(source)}: an imported {declared.type} can only be None")
        return 0
    try:
        return to_bits(declared.type, given[source])
    except UsageError as error:
        raise UsageError(f"import {_name(source)}: {error}") from None


def _is_ref(declared: Global) -> bool:
    return declared.type.endswith("ref")


def _name(source: Import) -> str:
    return printable(f"{source.module}.{source.name}")
