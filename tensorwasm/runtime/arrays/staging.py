"""The array arguments of one run: copied into linear memory so that views which overlap still do, and back.

They share one block of memory, with a guard zone around each. A run that has stored to a guard zone, or to an array
that its code has no pointer to store through, has overrun another array. Then nothing is copied back.
"""

from __future__ import annotations

from collections.abc import Collection, Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ...abi.manifest import Parameter, argument_text
from ..values import NDArray, describe_array, is_packed, packed_dtype
from .arena import Arena, rounded
from .array import Array
from .baseline import Baseline
from .gpu_array import AnyArray, layout_of
from .write_back import Snapshot, is_on_same_gpu, take_snapshot

_PADDING_BYTES = 64  # at least so many zeros follow an array, for vector code that runs a little past its end
_LEAST_GUARD_BYTES, _MOST_GUARD_BYTES = 1 << 10, 1 << 20
_LEAST_BASELINE_BYTES = 64 << 10  # a smaller block is read back as quickly as it is compared on the device
_CANARY = bytes((167 * index + 91) % 256 for index in range(256))


@dataclass(frozen=True)
class _Guard:
    address: int
    size: int
    position: int  # of the array that it follows, or for the first one precedes

    @property
    def content(self) -> bytes:
        return _CANARY * (self.size // len(_CANARY))

    @property
    def span(self) -> range:
        return range(self.address, self.address + self.size)


class Staging:
    """Takes the arrays by position. The caller holds the store's lock from `copy_in` to `release`."""

    def __init__(
        self,
        arena: Arena,
        originals: Mapping[int, AnyArray],
        never_stored_to: Container[int],
        parameters: Collection[Parameter],
    ) -> None:
        self.arrays: dict[int, Array] = {}
        self._arena = arena
        self._originals = originals
        self._never_stored_to = never_stored_to
        self._parameters = parameters
        self._layouts = {position: layout_of(array) for position, array in originals.items()}  # of those to be copied
        self._block: tuple[int, int] | None = None
        self._baseline: Baseline | None = None
        self._groups: list[list[int]] = []
        self._guards: list[_Guard] = []
        self._snapshots: dict[int, Snapshot] = {}

    def copy_in(self) -> None:
        memory = self._arena.memory
        for position, layout in list(self._layouts.items()):
            packed_dtype(layout.dtype)  # refuses objects before the memory grows for them
            address = memory.address_of(layout)
            if address is not None and is_packed(layout):  # a view of this very memory needs no copy
                self.arrays[position] = Array(address, layout.dtype, layout.shape, memory)
                del self._layouts[position]
        self._groups = sorted(_groups(self._layouts), key=min)
        if not self._groups:
            return

        sizes = [self._size(group) for group in self._groups]
        total = _LEAST_GUARD_BYTES + sum(_padded(size) + _guard_bytes(size) for size in sizes)
        address = self._arena.allocate(total)
        self._block = address, total
        if total >= _LEAST_BASELINE_BYTES or any(is_on_same_gpu(memory, self._originals[p]) for p in self._layouts):
            self._baseline = Baseline.of(memory, range(address, address + total))
        address = self._add_guard(address, 0, _LEAST_GUARD_BYTES, self._groups[0][0])
        for group, size in zip(self._groups, sizes, strict=True):
            for position, offset in self._offsets(group).items():
                layout, original = self._layouts[position], self._originals[position]
                may_come_back = layout.flags.writeable and not self._is_input(group)
                self._snapshots[position] = take_snapshot(
                    memory, address + offset, original, self._baseline, may_come_back
                )
                self.arrays[position] = Array(address + offset, packed_dtype(layout.dtype), layout.shape, memory)
            address = self._add_guard(address + size, _padded(size) - size, _guard_bytes(size), group[-1])
        if self._baseline:
            self._baseline.take()

    def _offsets(self, group: list[int]) -> dict[int, int]:
        starts = {position: byte_bounds(self._layouts[position])[0] for position in group}
        return {position: start - min(starts.values()) for position, start in starts.items()}

    def _size(self, group: list[int]) -> int:
        return max(offset + self._layouts[position].nbytes for position, offset in self._offsets(group).items())

    def _add_guard(self, address: int, padding: int, size: int, position: int) -> int:
        """Gives the address after it."""
        self._guards.append(guard := _Guard(address + padding, size, position))
        self._arena.memory.write(address, bytes(padding) + guard.content)
        return guard.address + size

    def overrun(self, has_trapped: bool = False) -> str | None:
        """Where the run has stored outside its arrays, if it has.

        One that ran off the last array and into a trap has harmed none of them, and the trap is its error.
        """
        if self._baseline:
            self._baseline.compare()
        for guard in self._guards[: -1 if has_trapped else None]:
            if self._was_stored_to(guard):
                side = "before the start" if guard.address < self.arrays[guard.position].ptr else "past the end"
                return f"it stored {side} of {self._named(guard.position)}"
        for group in self._groups:
            if self._is_input(group):
                for position in group:
                    if self._snapshots[position].has_changed():
                        return f"it stored outside another array, and into {self._named(position)}, which it only reads"
        return None

    def _was_stored_to(self, guard: _Guard) -> bool:
        if self._baseline:
            return self._baseline.has_changed(guard.span)
        return self._arena.memory.read(guard.address, guard.size) != guard.content

    def copy_out(self, has_trapped: bool = False) -> str | None:
        """Copies back what the run has changed. If any of it cannot be, returns a complaint and copies nothing."""
        if overrun := self.overrun(has_trapped):
            return f"{overrun}, so nothing was copied back; check the counts and indices against the arrays' sizes"
        outputs = []
        for group in self._groups:
            if self._is_input(group):
                continue
            for position in group:
                obstacle = self._obstacle(position, group)
                if obstacle and self._snapshots[position].has_changed():
                    return (
                        f"argument {position} {obstacle}, so what was stored to it cannot be copied back; pass a copy"
                    )
                if not obstacle and self._layouts[position].flags.writeable:
                    outputs.append(position)
        for position in outputs:
            self._snapshots[position].write_back()
        return None

    def release(self) -> None:
        block, self._block = self._block, None
        baseline, self._baseline = self._baseline, None
        self._snapshots.clear()
        if baseline:
            baseline.release()
        if block:
            self._arena.release(*block)

    def _is_input(self, group: list[int]) -> bool:
        return all(position in self._never_stored_to for position in group)

    def _named(self, position: int) -> str:
        layout = self._layouts[position]
        return f"{argument_text(position, self._parameters)}, {describe_array(layout.dtype, layout.shape)}"

    def _obstacle(self, position: int, group: list[int]) -> str | None:
        layout = self._layouts[position]
        if not layout.flags.writeable:
            # What changes under a read-only view may have been stored through a writable one.
            return "is read-only" if not any(self._layouts[other].flags.writeable for other in group) else None
        for other in self._layouts:
            if other not in group and np.shares_memory(layout, self._layouts[other]):
                return f"overlaps argument {other}, and one of them is not contiguous in row-major, native byte order"
        return None


def _padded(size: int) -> int:
    return rounded(size + _PADDING_BYTES)


def _guard_bytes(size: int) -> int:
    """An eighth of the array, so that a walk down a column of a matrix does not step over it."""
    return min(max(rounded(size // 8), _LEAST_GUARD_BYTES), _MOST_GUARD_BYTES)


def _groups(arrays: Mapping[int, NDArray]) -> Iterator[list[int]]:
    """Positions that share one block: packed arrays whose bytes overlap, and repeats of any other view."""
    repeats: dict[Any, list[int]] = {}
    group: list[int] = []
    group_end = 0
    for position in sorted(arrays, key=lambda position: byte_bounds(arrays[position])):
        array = arrays[position]
        start, end = byte_bounds(array)
        if not is_packed(array) or not array.size:
            repeats.setdefault((array.ctypes.data, array.shape, array.strides, array.dtype), []).append(position)
            continue
        if group and start >= group_end:
            yield group
            group = []
        group.append(position)
        group_end = max(group_end, end)
    yield from filter(None, [group, *repeats.values()])
