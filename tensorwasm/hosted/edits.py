"""The pieces of which the code that is added to a hosted module is made."""

from __future__ import annotations

from typing import NamedTuple

from ..wasm import Module, writer
from ..wasm.writer import const, op

GUARD, GROW, SAMPLE = HOOKS = range(3)  # places in the table of the host's functions, and among the added types
BLOCK, END = op("block") + writer.EMPTY_BLOCK, op("end")

_ZERO = const("i32", 0)


class Edit(NamedTuple):
    """These bytes of the module give way to `code`. A `slow_path` follows a `br_if 0` that is usually taken."""

    start: int
    end: int
    code: bytes
    slow_path: bytes = b""


class HostAccess:
    """Writes the instructions that reach the mailbox and the host's functions."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self.memory = len(module.declarations.memories)

    def call(self, hook: int) -> bytes:
        return const("i32", hook) + op(
            "call_indirect", len(self._module.types) + hook, len(self._module.declarations.tables)
        )

    def load(self, type_: str, place: int) -> bytes:
        return _ZERO + writer.access(f"{type_}.load", self.memory, place)

    def store(self, type_: str, place: int, value: bytes) -> bytes:
        return _ZERO + value + writer.access(f"{type_}.store", self.memory, place)

    def add(self, place: int, number: int) -> bytes:
        return self.store("i64", place, self.load("i64", place) + const("i64", number) + op("i64.add"))
