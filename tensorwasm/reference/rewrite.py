"""Makes the guest: the user's module, opened up for the driver.

Its memories become imports, its globals and tables exports, and its start function is left for the host to call. One
more table holds its functions (at their index plus one) and then the hooks. Things are only ever appended, so every
index in the code stays as it is, and the code is copied byte for byte between the calls of hooks.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from ..abi.declarations import ExternKind, Signature, Table
from ..wasm import Module, decoder, writer
from ..wasm.code import read_body
from ..wasm.patches import OffsetMap, Patched, code_section
from ..wasm.writer import const, op
from .hooks import Hook, Hooks
from .reach import CallGraph
from .wat import largest_memory

_ACTIVE_EXPRESSIONS = b"\x06"  # a kind of element segment


@dataclass(frozen=True)
class Guest:
    binary: bytes
    hooks: tuple[Hook, ...]
    offsets: OffsetMap


def rewrite(module: Module, graph: CallGraph, hooks: Hooks, tables: Sequence[Table], shared: bool) -> Guest:
    """The guest defines all of `tables`, imported or not. `shared` is whether its memories are."""
    declarations = module.declarations
    code = _Code(module, graph, hooks)
    content, copied = code_section(code.body(i) for i, f in enumerate(declarations.functions) if not f.imported)
    entries = Table("funcref", len(declarations.functions) + 1 + len(code.hooks))

    sections = {section.id: module.binary[section.start : section.end] for section in module.sections}
    sections.pop(decoder.MEMORY, None)
    sections.pop(decoder.START, None)
    sections |= {
        decoder.TYPE: writer.appended(sections.get(decoder.TYPE), list(map(writer.function_type, code.types))),
        decoder.IMPORT: writer.vector(_imports(module, shared)),
        decoder.TABLE: writer.vector(map(_table_type, (*tables, entries))),
        decoder.EXPORT: writer.vector(_exports(module)),
        decoder.ELEMENT: writer.appended(sections.get(decoder.ELEMENT), [_entries_segment(module, graph.escaping)]),
        decoder.CODE: content,
    }
    binary, starts = writer.module(sections)
    return Guest(binary, tuple(code.hooks), OffsetMap(copied, starts[decoder.CODE]))


class _Code:
    """Makes the new bodies, and gathers the hooks that they call and the types of those."""

    def __init__(self, module: Module, graph: CallGraph, hooks: Hooks) -> None:
        self._module = module
        self._graph = graph
        self._choices = hooks
        self.hooks: dict[Hook, int] = {}
        self.types: dict[Signature, int] = {}

    def body(self, index: int) -> Patched:
        function, patched = self._module.declarations.functions[index], Patched(self._module.binary)
        start = function.start
        if self._choices.may_hook(self._graph.instructions_of(index)):
            _, instructions = read_body(self._module.binary, function)
            for (offset, opcode, immediate), (following, _, _) in itertools.pairwise(instructions):
                if found := self._choices.for_instruction(opcode.name, immediate):
                    patched.copy(start, offset)
                    patched.insert(b"".join(map(self._call, found)))
                    start = following if found[-1].replaces else offset
        patched.copy(start, function.end)
        return patched

    def _call(self, hook: Hook) -> bytes:
        declarations = self._module.declarations
        slot = self.hooks.setdefault(hook, len(declarations.functions) + 1 + len(self.hooks))
        type_index = self.types.setdefault(hook.signature, len(self._module.types) + len(self.types))
        return const("i32", slot) + op("call_indirect", type_index, len(declarations.tables))


def _imports(module: Module, shared: bool) -> list[bytes]:
    declarations, support = module.declarations, writer.name("support")
    imports = [
        support + _extern("function", index) + writer.unsigned(module.types.index(function.signature))
        for index, function in enumerate(declarations.functions)
        if function.imported
    ]
    for index, memory in enumerate(declarations.memories):
        limits = writer.limits(0, largest_memory(memory.is_64) if shared else None, memory.is_64, shared)
        imports.append(writer.name("host") + _extern("memory", index) + limits)
    for index, declared in enumerate(declarations.globals):
        if declared.imported:
            imports.append(
                support + _extern("global", index) + writer.value_type(declared.type) + bytes([declared.mutable])
            )
    return imports


def _exports(module: Module) -> list[bytes]:
    declarations = module.declarations
    counts: dict[ExternKind, int] = {"global": len(declarations.globals), "table": len(declarations.tables) + 1}
    return [_extern(kind, index) + writer.unsigned(index) for kind, count in counts.items() for index in range(count)]


def _entries_segment(module: Module, escaping: set[int]) -> bytes:
    funcref = writer.value_type("funcref")
    references = [
        (op("ref.func", index) if index in escaping else op("ref.null") + funcref) + op("end")
        for index in range(len(module.declarations.functions))
    ]
    place = writer.unsigned(len(module.declarations.tables)) + const("i32", 1) + op("end")
    return _ACTIVE_EXPRESSIONS + place + funcref + writer.vector(references)


def _extern(kind: ExternKind, index: int) -> bytes:
    """It is named as in "global 3"."""
    return writer.extern(f"{kind} {index}", kind)


def _table_type(table: Table) -> bytes:
    return writer.value_type(table.type) + writer.limits(table.size, table.max_size, table.is_64)
