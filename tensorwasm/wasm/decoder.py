"""Decodes the sections of a module that wasmtime has validated."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Container, Iterator

from ..abi.declarations import (
    ConstantExpression,
    Data,
    Declarations,
    Elements,
    Export,
    ExternKind,
    Function,
    Global,
    Import,
    Memory,
    Signature,
    Table,
)
from ..support.records import changed
from .code import instructions_of, read_constant_expression
from .module import Module, Section
from .reader import Reader

CUSTOM, TYPE, IMPORT, FUNCTION, TABLE, MEMORY, GLOBAL, EXPORT, START, ELEMENT, CODE, DATA = range(12)
DATA_COUNT, TAG = 12, 13
SECTION_ORDER = (*range(TYPE, GLOBAL), TAG, *range(GLOBAL, CODE), DATA_COUNT, CODE, DATA)
EXTERN_KINDS: tuple[ExternKind, ...] = ("function", "table", "memory", "global", "tag")
_HEADER_BYTES = 8
_FUNCTION_NAMES, _GLOBAL_NAMES = 1, 7
_RECURSIVE_GROUP = 0x4E
_SUBTYPES = 0x4F, 0x50
_FUNCTION_TYPE = 0x60
_STRUCT_TYPE = 0x5F
_INITIALISED_TABLE = b"\x40\x00"


def decode(binary: bytes) -> Module:
    return _Decoder(binary).module(range(DATA + 1))


def decode_sections(binary: bytes, wanted: Container[int]) -> Module:
    """Lists every section, but decodes only those that are wanted."""
    return _Decoder(binary).module(wanted)


def first_foreign_instruction(binary: bytes) -> tuple[str, str, str, int] | None:
    """The name, proposal, function and offset of the first instruction from an unsupported proposal, if any.

    Such a module's types are not ours to read, so this skips every section that could mention one.
    """
    with contextlib.suppress(LookupError):
        for function in decode_sections(binary, (CUSTOM, IMPORT, FUNCTION, EXPORT, CODE)).declarations.functions:
            for offset, opcode, _ in instructions_of(binary, function):
                if opcode.proposal:
                    return opcode.name, opcode.proposal, function.name, offset
    return None


class _Decoder(Reader):
    def __init__(self, binary: bytes) -> None:
        super().__init__(binary, _HEADER_BYTES)
        self.types: list[Signature] = []
        self.functions: list[tuple[Signature, Import | None]] = []
        self.bodies: dict[int, tuple[int, int]] = {}  # the start and end of each
        self.tables: list[Table] = []
        self.memories: list[Memory] = []
        self.memory_limits: list[range] = []
        self.globals: list[Global] = []
        self.imports: list[tuple[Import, ExternKind, int]] = []
        self.exports: list[Export] = []
        self.elements: list[Elements] = []
        self.data: list[Data] = []
        self.start: int | None = None
        self.names: dict[int, dict[int, str]] = {_FUNCTION_NAMES: {}, _GLOBAL_NAMES: {}}

    def module(self, wanted: Container[int]) -> Module:
        sections = []
        while (header := self.position) < len(self.binary):
            section_id, size = self.byte(), self.unsigned()
            sections.append(section := Section(section_id, header, self.position, self.position + size))
            if section_id in wanted:
                self.section(section)
            self.position = section.end
        declarations = Declarations(
            tuple(self.named_functions()),
            tuple(self.memories),
            tuple(self.tables),
            tuple(self.named_globals()),
            tuple(self.data),
            tuple(self.elements),
            tuple(self.exports),
            self.start,
        )
        limits, imports = tuple(self.memory_limits), tuple(self.imports)
        return Module(self.binary, tuple(sections), tuple(self.types), declarations, limits, imports)

    def section(self, section: Section) -> None:
        readers: dict[int, Callable[[], object]] = {
            CUSTOM: lambda: self.custom(section.end),
            TYPE: lambda: self.vector(self.type_group),
            IMPORT: lambda: self.vector(self.import_),
            FUNCTION: lambda: self.functions.extend(self.vector(self.function)),
            TABLE: lambda: self.tables.extend(self.vector(self.table)),
            MEMORY: lambda: self.memories.extend(self.vector(self.memory)),
            GLOBAL: lambda: self.globals.extend(self.vector(self.global_)),
            EXPORT: lambda: self.exports.extend(self.vector(self.export)),
            START: lambda: setattr(self, "start", self.unsigned()),
            ELEMENT: lambda: self.elements.extend(self.vector(self.element_segment)),
            CODE: self.code,
            DATA: lambda: self.data.extend(self.vector(self.data_segment)),
        }
        readers[section.id]()

    def type_group(self) -> None:
        if self.binary[self.position] == _RECURSIVE_GROUP:
            self.byte()
            self.types.extend(self.vector(self.signature))
        else:
            self.types.append(self.signature())

    def signature(self) -> Signature:
        """A structure or an array only takes up its index."""
        if (form := self.byte()) in _SUBTYPES:
            self.vector(self.unsigned)
            form = self.byte()
        if form == _FUNCTION_TYPE:
            return Signature(self.vector(self.value_type), self.vector(self.value_type))
        for _ in range(self.unsigned() if form == _STRUCT_TYPE else 1):
            self.value_type(), self.byte()
        return Signature((), ())

    def import_(self) -> None:
        source, kind = Import(self.name(), self.name()), self.byte()
        index = len((self.functions, self.tables, self.memories, self.globals, ())[kind])
        self.imports.append((source, EXTERN_KINDS[kind], index))
        match kind:
            case 0:
                self.functions.append(self.function(source))
            case 1:
                self.tables.append(self.table(source))
            case 2:
                self.memories.append(self.memory(source))
            case 3:
                self.globals.append(self.global_(source))
            case _:  # an exception tag
                self.byte(), self.unsigned()

    def function(self, imported: Import | None = None) -> tuple[Signature, Import | None]:
        index = self.unsigned()
        return self.types[index] if self.types else Signature((), ()), imported

    def limits(self) -> tuple[int, int | None, bool, bool]:
        """Minimum, maximum, whether 64-bit and whether shared."""
        flags = self.byte()
        return self.unsigned(), self.unsigned() if flags & 1 else None, bool(flags & 4), bool(flags & 2)

    def table(self, imported: Import | None = None) -> Table:
        if is_initialised := self.binary.startswith(_INITIALISED_TABLE, self.position):
            self.take(len(_INITIALISED_TABLE))
        table = Table(self.value_type(), *self.limits()[:3], imported)
        if is_initialised:
            self.expression()
        return table

    def memory(self, imported: Import | None = None) -> Memory:
        start, limits = self.position, self.limits()
        self.memory_limits.append(range(start, self.position))
        return Memory(*limits, imported)

    def global_(self, imported: Import | None = None) -> Global:
        return Global(self.value_type(), bool(self.byte()), () if imported else self.expression(), imported=imported)

    def export(self) -> Export:
        return Export(self.name(), EXTERN_KINDS[self.byte()], self.unsigned())

    def expression(self) -> ConstantExpression:
        return read_constant_expression(self)

    def element_segment(self) -> Elements:
        flags = self.unsigned()
        active, uses_expressions = not flags & 1, flags & 4
        table = self.unsigned() if flags & 3 == 2 else 0
        offset = self.expression() if active else None
        if flags & 3:
            self.value_type()
        items = self.vector(self.expression if uses_expressions else lambda: (("const", self.unsigned() + 1),))
        return Elements(items, table, offset, declared=flags & 3 == 3)

    def data_segment(self) -> Data:
        flags = self.unsigned()
        memory = self.unsigned() if flags == 2 else 0
        offset = None if flags == 1 else self.expression()
        return Data(self.take(self.unsigned()), memory, offset)

    def code(self) -> None:
        for index in range(len(self.functions) - self.unsigned(), len(self.functions)):
            size = self.unsigned()
            self.bodies[index] = self.position, self.position + size
            self.position += size

    def custom(self, end: int) -> None:
        if self.name() != "name":
            return
        # Validation skips custom sections, and the specification says that a damaged one is ignored.
        names = Reader(self.take(end - self.position))
        with contextlib.suppress(IndexError):
            while names.position < len(names.binary):
                kind, part = names.byte(), Reader(names.take(names.unsigned()))
                for _ in range(part.unsigned() if kind in self.names else 0):
                    index = part.unsigned()
                    self.names[kind][index] = part.name()

    def names_of(self, kind: ExternKind, subsection: int) -> dict[int, str]:
        """What the name section calls each, or else its first export."""
        exported = {export.index: export.name for export in reversed(self.exports) if export.kind == kind}
        return exported | {index: name for index, name in self.names[subsection].items() if name}

    def named_functions(self) -> Iterator[Function]:
        names = self.names_of("function", _FUNCTION_NAMES)
        for index, (signature, imported) in enumerate(self.functions):
            start, end = self.bodies.get(index, (0, 0))
            yield Function(names.get(index) or f"func[{index}]", signature, imported=imported, start=start, end=end)

    def named_globals(self) -> Iterator[Global]:
        names = self.names_of("global", _GLOBAL_NAMES)
        for index, global_ in enumerate(self.globals):
            yield changed(global_, name=names.get(index) or (global_.imported and global_.imported.name) or None)
