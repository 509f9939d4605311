"""An instance's state on a device: its memories, and the context record with its globals, tables and segments."""

from __future__ import annotations

import operator
import struct
from collections.abc import Iterable

from .. import abi
from ..abi import traps
from ..abi.declarations import PAGE_BYTES, VALUE_BYTES, ConstantExpression, Declarations
from ..abi.limits import TABLE_ELEMENTS
from ..abi.manifest import Manifest
from .device import Device
from .growable import Growable
from .machine import Linkage

_REFERENCE = struct.Struct("<I")
_RECORD = struct.Struct("<QQ")  # of a table or segment: a pointer and a length
_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}


class Context:
    """Making one applies the active segments, which may trap."""

    def __init__(self, manifest: Manifest, device: Device, linkage: Linkage, lent: Growable | None = None) -> None:
        """A `lent` memory 0 belongs to a hosted instance, which has applied its data segments."""
        self._declarations = declarations = manifest.declarations
        self.layout = abi.ContextLayout(declarations)
        self.record = device.allocate(manifest.context_bytes)
        self._initial_globals: list[int] = []
        for index, declared in enumerate(declarations.globals):
            self._initial_globals.append(linkage.globals[index] if declared.imported else self._value(declared.initial))
        self.record.write(self.layout.globals, b"".join(b.to_bytes(abi.SLOT, "little") for b in self._initial_globals))

        self.memories = [lent] if lent else []
        for index in range(len(self.memories), len(declarations.memories)):
            self.memories.append(_new_memory(device, declarations, index, linkage))
        self._reads_memory_size = manifest.reads_memory_size
        self._hidden_bytes = 0
        self._tables = []
        for index, table in enumerate(declarations.tables):
            given = linkage.tables.get(index, table)
            limit = TABLE_ELEMENTS if given.max_size is None else min(given.max_size, TABLE_ELEMENTS)
            limit *= _REFERENCE.size
            self._tables.append(Growable(device, given.size * _REFERENCE.size, limit, limit, linear=False))
            self._publish_table(index)
        self._apply_segments(device, has_data=lent is not None)

    def _value(self, expression: ConstantExpression) -> int:
        stack: list[int] = []
        for step, number in expression:
            if step in ("const", "global.get"):
                stack.append(number if step == "const" else self._initial_globals[number])
            else:
                type, _, operation = step.partition(".")
                stack[-2:] = [_ARITHMETIC[operation](*stack[-2:]) % 256 ** VALUE_BYTES[type]]
        return stack[0]

    def _references(self, items: Iterable[ConstantExpression]) -> bytes:
        return b"".join(_REFERENCE.pack(self._value(item)) for item in items)

    def _apply_segments(self, device: Device, has_data: bool) -> None:
        """An active or declared segment counts as dropped, so its record stays empty."""
        passive: list[tuple[int, bytes, int]] = []  # where its record is, its bytes and its length
        for index, elements in enumerate(self._declarations.elements):
            content = self._references(elements.items)
            if elements.offset is not None:
                start = self._value(elements.offset) * _REFERENCE.size
                self._tables[elements.table].initialise(start, content, traps.TABLE_BOUNDS)
            elif not elements.declared:
                passive.append((self.layout.elements + index * abi.SLOT, content, len(elements.items)))
        for index, data in enumerate(self._declarations.data):
            if data.offset is None:
                passive.append((self.layout.data + index * abi.SLOT, data.content, len(data.content)))
            elif not has_data:
                self.memories[data.memory].initialise(self._value(data.offset), data.content, traps.MEMORY_BOUNDS)

        room = [abi.round_up(len(content), abi.SLOT) for _, content, _ in passive]
        self._segments = device.allocate(sum(room)) if any(room) else None
        start = 0
        for (record, content, length), size in zip(passive, room, strict=True):
            if self._segments:
                self._segments.write(start, content)
                self.record.write(record, _RECORD.pack(self._segments.address + start, length))
                start += size

    def _publish_table(self, index: int) -> None:
        table = self._tables[index]
        record = _RECORD.pack(table.buffer.address, table.size // _REFERENCE.size)
        self.record.write(self.layout.tables + index * abi.SLOT, record)

    def grow_memory(self, index: int, pages: int) -> int:
        """The size before, or -1, as for `grow_table`."""
        before = self.memories[index].shown // PAGE_BYTES
        if not self.memories[index].grow(pages * PAGE_BYTES):
            return -1
        self.publish_hidden_bytes(self.memories[0].size - self.memories[0].shown)
        return before

    def hide(self, hidden: range) -> None:
        self.memories[0].hide(hidden)
        self.publish_hidden_bytes(self.memories[0].size - self.memories[0].shown)

    def publish_hidden_bytes(self, count: int) -> None:
        if self._reads_memory_size and count != self._hidden_bytes:
            self.record.write(self.layout.hidden_bytes, count.to_bytes(8, "little"))
            self._hidden_bytes = count

    def grow_table(self, index: int, reference: int, count: int) -> int:
        table = self._tables[index]
        before = table.size
        if not table.grow(count * _REFERENCE.size):
            return -1
        table.buffer.write(before, _REFERENCE.pack(reference) * count)
        self._publish_table(index)
        return before // _REFERENCE.size

    def get_global(self, index: int) -> int:
        bits = bytearray(VALUE_BYTES[self._declarations.globals[index].type])
        self.record.read(self.layout.globals + index * abi.SLOT, memoryview(bits))
        return int.from_bytes(bits, "little")

    def set_global(self, index: int, bits: int) -> None:
        self.record.write(self.layout.globals + index * abi.SLOT, bits.to_bytes(abi.SLOT, "little"))


def _new_memory(device: Device, declarations: Declarations, index: int, linkage: Linkage) -> Growable:
    given = linkage.memories.get(index)
    size = (given or declarations.memories[index]).pages * PAGE_BYTES
    limits = linkage.memory_limit(declarations, index), linkage.memory_ceiling(declarations, index)
    memory = Growable(device, size, *limits, linear=True)
    if given:
        memory.buffer.write(0, given.data)
    return memory
