"""What a module declares besides its code. The decoder makes these; the IR and the manifest carry them unchanged."""

from __future__ import annotations

import bisect
from typing import Literal

from ..support.records import Record

PAGE_BYTES = 65536

# Only a hosted module can have an "anyref", which stands for every other type of reference, or a "tag".
ValueType = Literal["i32", "i64", "f32", "f64", "v128", "funcref", "externref", "anyref"]
ExternKind = Literal["function", "table", "memory", "global", "tag"]

VALUE_BYTES: dict[str, int] = {"i32": 4, "i64": 8, "f32": 4, "f64": 8, "v128": 16, "funcref": 4, "externref": 4}

# Steps of a stack program, such as ("global.get", 0), ("const", 8), ("i32.add", 0). A "const" holds unsigned bits,
# and a reference is 0 for null or else a function's index plus one.
ConstantExpression = tuple[tuple[str, int], ...]


class Import(Record):
    module: str
    name: str


class Signature(Record):
    params: tuple[ValueType, ...]
    results: tuple[ValueType, ...]

    def __str__(self) -> str:
        return f"({', '.join(self.params)}) -> ({', '.join(self.results)})"


class Function(Record):
    """`start` and `end` bound the body in the binary; `name` is from the name section, else an export or the index."""

    name: str
    signature: Signature
    start: int = 0
    end: int = 0
    imported: Import | None = None
    # For a kernel that a plain call launches: the most blocks, their threads, and how much of argument 0 each covers.
    launch_hint: tuple[int, ...] = ()


class Memory(Record):
    pages: int
    max_pages: int | None = None
    is_64: bool = False
    shared: bool = False
    imported: Import | None = None


class Table(Record):
    type: ValueType
    size: int
    max_size: int | None = None
    is_64: bool = False
    imported: Import | None = None


class Global(Record):
    type: ValueType
    mutable: bool
    initial: ConstantExpression = ()
    name: str | None = None
    imported: Import | None = None


class Data(Record):
    """A data segment: active if it has an `offset` into `memory`, else passive."""

    content: bytes
    memory: int = 0
    offset: ConstantExpression | None = None


class Elements(Record):
    """An element segment: active if it has an `offset` into `table`, else passive or, if `declared`, never used."""

    items: tuple[ConstantExpression, ...]
    table: int = 0
    offset: ConstantExpression | None = None
    declared: bool = False


class Export(Record):
    name: str
    kind: ExternKind
    index: int


class Declarations(Record):
    """Each tuple is a Wasm index space, so imports come first."""

    functions: tuple[Function, ...] = ()
    memories: tuple[Memory, ...] = ()
    tables: tuple[Table, ...] = ()
    globals: tuple[Global, ...] = ()
    data: tuple[Data, ...] = ()
    elements: tuple[Elements, ...] = ()
    exports: tuple[Export, ...] = ()
    start: int | None = None

    def exported_signatures(self) -> dict[str, Signature]:
        return {e.name: self.functions[e.index].signature for e in self.exports if e.kind == "function"}

    def referenced_functions(self, table: int | None = None) -> list[int]:
        """The functions that segments and globals refer to, or only those that active segments put in one table."""
        segments = [s for s in self.elements if table is None or (s.offset is not None and s.table == table)]
        expressions = [item for segment in segments for item in segment.items]
        expressions += [g.initial for g in self.globals if g.type == "funcref"]
        return sorted({bits - 1 for steps in expressions for step, bits in steps if step == "const" and bits})

    def function_index_at(self, offset: int) -> int | None:
        """Of the function whose body holds this byte of the binary."""
        index = bisect.bisect_right(self.functions, offset, key=lambda function: function.end)
        return index if index < len(self.functions) and self.functions[index].start <= offset else None

    def function_at(self, offset: int | None) -> str | None:
        """The name of the function whose body holds this byte of the binary."""
        index = None if offset is None else self.function_index_at(offset)
        return None if index is None else self.functions[index].name
