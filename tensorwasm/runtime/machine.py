"""One instantiated module, seen as raw bits. `Instance` adds arrays and Python values on top.

A PTX device and wasmtime each have an implementation. A value is the unsigned integer of its bits. A null reference
is 0, a funcref the function's index plus one, and an externref any other 32-bit number that the host chooses.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ..abi.declarations import PAGE_BYTES, Declarations
from ..errors import OutOfMemory
from .arrays.gpu_array import GpuArray
from .costs.timeline import Timeline
from .device import Device, Pin, Shape, Stats

Column = np.ndarray[Any, Any]
HostFunction = Callable[["Machine", Sequence[int]], Sequence[int]]  # from the bits of arguments to those of results


@dataclass(frozen=True)
class ImportedMemory:
    """A memory for a module that imports one: its size and limit in pages of 64 KiB, and its first bytes."""

    pages: int
    max_pages: int | None = None
    data: bytes = b""


@dataclass(frozen=True)
class ImportedTable:
    """A table of null references for a module that imports one."""

    size: int
    max_size: int | None = None


@dataclass(frozen=True)
class Linkage:
    """Every imported memory, table, global and function by its index, already checked, and the limits on a run."""

    memories: Mapping[int, ImportedMemory] = field(default_factory=dict)
    tables: Mapping[int, ImportedTable] = field(default_factory=dict)
    globals: Mapping[int, int] = field(default_factory=dict)
    max_memory: int | None = None  # bytes, for each memory
    timeout: float | None = None  # seconds, for each call, launch or map
    functions: Mapping[int, HostFunction] = field(default_factory=dict)  # an import that has none traps

    def memory_ceiling(self, declarations: Declarations, memory: int) -> int:
        """The bytes that a memory may span, with its hidden pages."""
        addressable: int = 2 ** (64 if declarations.memories[memory].is_64 else 32)
        return addressable if self.max_memory is None else min(addressable, self.max_memory)

    def memory_limit(self, declarations: Declarations, memory: int) -> int:
        """The bytes to which a memory may grow, as the module sees it."""
        ceiling = self.memory_ceiling(declarations, memory)
        pages = self.memories.get(memory, declarations.memories[memory]).max_pages
        return ceiling if pages is None else min(ceiling, pages * PAGE_BYTES)


@dataclass(frozen=True)
class MatmulCall:
    """A call of a `matmul.*` import. Sizes, strides and addresses are unsigned."""

    name: str
    m: int
    n: int
    k: int
    a: int
    lda: int
    b: int
    ldb: int
    c: int
    ldc: int
    accumulate: bool


class Machine(Protocol):
    """Making one applies the active segments, and runs no code. `function` is an index in the module."""

    device: str  # "sim", "cuda:N" or "wasmtime"
    linkage: Linkage
    after_matmul: Callable[[MatmulCall], None] | None  # called when a product has been stored
    is_blocking: bool  # if not, a run that has nothing to give may return before it has ended

    @property
    def backend(self) -> Device | None:
        """What runs the PTX, if its memory limits the room for arrays."""

    @property
    def stats(self) -> Stats | None: ...

    @property
    def timeline(self) -> Timeline | None: ...

    @property
    def one_run(self) -> AbstractContextManager[None]:
        """Inside it, copies count towards the `stats` and `timeline` of the run that they serve."""

    def memory_size(self, memory: int) -> int:
        """In bytes, as `memory.size` shows it."""

    @property
    def hidden(self) -> range:
        """The addresses of whole pages beyond the size of memory 0, which code can reach but is not shown."""

    def hide(self, hidden: range) -> None:
        """Replaces `hidden`. Pages that were hidden and still are keep their contents."""

    def memory_base(self, memory: int) -> int:
        """Where it lies in the device's address space, until it grows or is pinned."""

    def pin_memory(self, memory: int) -> Pin: ...

    def grow_memory(self, memory: int, pages: int) -> bool:
        """It raises OutOfMemory where only hidden pages or views are in the way, and so does `memory.grow`."""

    def read(self, memory: int, address: int, into: memoryview) -> None:
        """The caller has checked the range, as for `write`."""

    def write(self, memory: int, address: int, data: bytes | memoryview) -> None: ...

    def get_global(self, index: int) -> int: ...

    def set_global(self, index: int, bits: int) -> None: ...

    def call(self, function: int, args: Sequence[int]) -> list[int]: ...

    def launch(self, function: int, grid: Shape, block: Shape, args: Sequence[int]) -> None: ...

    def map(self, function: int, count: int, columns: Sequence[Column | GpuArray]) -> list[Column]:
        """Takes a contiguous uint32 or uint64 column for each parameter, of `count` elements or of one that all share.

        A column on a GPU is on this machine's own. Gives a column of `count` for each result.
        """

    def synchronize(self) -> None:
        """Waits for the runs that have returned early, and raises the first of their traps."""

    def close(self) -> None: ...


def is_in_reach(machine: Machine, address: int, size: int) -> bool:
    """Whether these bytes of memory 0 are the module's own or lie among the arrays."""
    end, hidden = address + size, machine.hidden
    return end <= machine.memory_size(0) or (hidden.start <= address and end <= hidden.stop)


def heap_meets_arrays(size: int, hidden: range) -> OutOfMemory:
    """This is no -1 from `memory.grow`, since an allocator that overlooked that would hand out the arrays."""
    return OutOfMemory(
        f"the module's memory cannot grow to {size:,} bytes, since arrays lie at {hidden.start:,}; "
        "free them, or leave it more room with heap_size (--heap-size)"
    )
