"""One launch or map under wasmtime. It runs on a copy of the memories, with the windows behind memory 0."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..abi import traps
from ..abi.declarations import PAGE_BYTES, VALUE_BYTES
from ..errors import Trap, Unsupported
from ..runtime.device import Shape
from ..runtime.machine import Column
from ..runtime.values import NDArray
from . import layout
from .approximations import APPROXIMATIONS
from .engine import Linker, SharedMemory
from .fragments import Fragments
from .hooks import Threading
from .linked import Compiled, LinkedGuest, write_slots
from .lockstep import Lockstep
from .manual import ManualOps, Results
from .reach import Reach
from .warp import warp_operation

_MOST_THREADS = 1 << 62  # the driver counts them in an i64; no one will wait for more
_WAITING_IMPORTS = (
    "barrier",
    "shared",
    "shuffle.",
    "ballot",
    "frag.",
    "mma.",
    "ldmatrix.",
    "stmatrix.",
    "atomic_load.",
)
_WAITING_INSTRUCTIONS = ("atomic.load", "atomic.wait")


def needs_lockstep(reach: Reach) -> bool:
    """Whether threads of a block may wait for each other, or share its areas."""
    return any(name.startswith(_WAITING_IMPORTS) for name in reach.imports) or any(
        part in name for name in reach.instructions for part in _WAITING_INSTRUCTIONS
    )


@dataclass(frozen=True)
class Snapshot:
    """The instance as every thread finds it. `memories` are views, which the run's stores go back to."""

    memories: list[NDArray]
    shown_bytes: int  # of memory 0
    hidden: range
    globals: list[int]
    tables: list[list[int]]


class Grid:
    def __init__(
        self,
        compiled: Compiled,
        threading: Threading,
        snapshot: Snapshot,
        keep_tables: Callable[[list[list[int]]], None] | None,
        timeout: float | None,
    ) -> None:
        self._compiled = compiled
        self._declarations = compiled.module.declarations
        self._threading = threading
        self._windows = threading.windows
        self._snapshot = snapshot
        self._keep_tables = keep_tables
        self._timeout = timeout
        self._memories: list[SharedMemory] = []
        self._areas: dict[int, int] = {}  # the position of each shared area, by its id

        self._scratch = SharedMemory(compiled.engine, layout.scratch_pages(self._declarations))
        self._linear_bytes = snapshot.memories[0].size if snapshot.memories else 0
        self._area_sizes = self._scratch_array(layout.AREA_SIZES, "u4", layout.AREAS)
        self._scratch_array(layout.LINEAR_BYTES, "u8", 1)[:] = self._linear_bytes
        self._scratch_array(layout.SHOWN_PAGES, "u8", 1)[:] = snapshot.shown_bytes // PAGE_BYTES
        write_slots(self._scratch.bytes, layout.GLOBALS, snapshot.globals)

    def launch(self, grid: Shape, block: Shape, args: Sequence[int]) -> None:
        self._scratch_array(layout.GRID, "u4", 3)[:] = grid
        self._scratch_array(layout.BLOCK, "u4", 3)[:] = block
        write_slots(self._scratch.bytes, layout.VALUES, args)
        threads = min(math.prod(grid) * math.prod(block), _MOST_THREADS)
        stores = math.prod(block) if self._threading.lockstep else 1
        fragments = Fragments(self._fragment_bytes)
        results: Results = {}
        lockstep = Lockstep(stores, between_blocks=(self._clear_areas, fragments.clear, results.clear))
        manual = ManualOps(lockstep, results, self._shared_bytes)
        named: dict[str, Callable[..., int | None]] = {"barrier": lockstep.barrier, "shared": self._area}

        def supply(name: str) -> Callable[..., int | None] | None:
            if collective := warp_operation(name) or fragments.operation(name):
                return functools.partial(lockstep.join_warp, collective)
            return named.get(name) or manual.function(name) or APPROXIMATIONS.get(name)

        def run(guests: list[LinkedGuest], store: int) -> None:
            try:
                guests[store].invoke("launch", self._stack_home(store), store, threads, stores)
            except Trap as trap:
                number, thread = divmod(_thread_number(guests[store]), math.prod(block))
                trap.block, trap.thread = _coordinates(number, grid), _coordinates(thread, block)
                raise

        runtime = {"wait": lockstep.pause, "give_way": lockstep.give_way, "leave": lockstep.leave}
        with self._guests(self._compiled.linker(supply, **runtime), stores) as guests:
            engine, thread = self._compiled.engine, functools.partial(run, guests)
            engine.supervise(lambda: lockstep.run(engine, thread), self._timeout)

    def map(self, count: int, columns: Sequence[Column]) -> list[Column]:
        types = self._declarations.functions[self._threading.function].signature.results
        results = [np.empty(count, f"u{VALUE_BYTES[type_]}") for type_ in types]
        width = len(columns) + len(results)
        rows = layout.batch_rows(width)
        batch = self._scratch_array(layout.COLUMNS, "u8", width * rows).reshape(width, rows)

        def run(guest: LinkedGuest) -> None:
            for first in range(0, count, rows):
                size = min(rows, count - first)
                for cells, column in zip(batch, columns, strict=False):
                    cells[:size] = np.broadcast_to(column, count)[first : first + size]
                try:
                    guest.invoke("map", self._stack_home(0), size)
                except Trap as trap:
                    trap.element = first + _thread_number(guest)
                    raise
                for cells, result in zip(batch[len(columns) :], results, strict=True):
                    result[first : first + size] = cells[:size]  # of a 32-bit value, the cast keeps the low half

        with self._guests(self._compiled.linker(APPROXIMATIONS.get), 1) as (guest,):
            self._compiled.engine.supervise(lambda: run(guest), self._timeout)
        return results

    @contextlib.contextmanager
    def _guests(self, linker: Linker, stores: int) -> Iterator[list[LinkedGuest]]:
        with contextlib.ExitStack() as owned:
            owned.enter_context(self._scratch)
            owned.enter_context(linker)
            for index, declared in enumerate(self._declarations.memories):
                memory = SharedMemory(self._compiled.engine, self._pages(index, stores), declared.is_64)
                self._memories.append(owned.enter_context(memory))
            guests = []
            for _ in range(stores):
                store = owned.enter_context(self._compiled.new_store())
                guests.append(self._compiled.link(linker, store, self._scratch, self._memories))
                guests[-1].set_tables(self._snapshot.tables)
            # Only now, since each instantiation has applied the data segments again.
            copies = [(view, self._memories[i].bytes[: view.size]) for i, view in enumerate(self._snapshot.memories)]
            if copies:  # the rest of memory 0 is large, and unused
                hidden = self._snapshot.hidden
                parts = slice(self._snapshot.shown_bytes), slice(hidden.start, hidden.stop)
                copies[:1] = [(copies[0][0][part], copies[0][1][part]) for part in parts]
            for view, copy in copies:
                copy[:] = view
            try:
                yield guests
            finally:
                for view, copy in copies:
                    view[:] = copy
                if self._keep_tables:
                    self._keep_tables(guests[0].tables())

    def _pages(self, memory: int, stores: int) -> int:
        size: int = self._snapshot.memories[memory].size
        if memory == 0 and self._windows:
            size += self._windows.stack_home(stores)
            if size > self._windows.areas_start:
                raise Unsupported("under wasmtime, memory and the stacks of a block must together stay below 3.8 GiB")
        return -(-size // PAGE_BYTES)

    def _scratch_array(self, start: int, dtype: str, count: int) -> NDArray:
        return np.frombuffer(self._scratch.bytes, dtype, count, start)

    def _stack_home(self, store: int) -> int:
        return self._windows.stack_home(store) if self._windows else 0

    def _area(self, id_: int, size: int) -> int:
        """The import `shared`."""
        assert self._windows
        position = self._areas.setdefault(id_, len(self._areas))
        if position >= layout.AREAS or size > layout.AREA_BYTES:
            raise Unsupported(f"wasmtime gives a block {layout.AREAS} shared areas of {layout.AREA_BYTES >> 10} KiB")
        self._area_sizes[position] = max(size, self._area_sizes[position])
        return self._windows.areas_start + position * layout.AREA_BYTES

    def _area_bytes(self, position: int) -> NDArray:
        start = self._linear_bytes + layout.AREAS_HOME + position * layout.AREA_BYTES
        return self._memories[0].bytes[start : start + int(self._area_sizes[position])]

    def _clear_areas(self) -> None:
        for position in self._areas.values():
            self._area_bytes(position)[:] = 0

    def _shared_bytes(self, address: int) -> NDArray | None:
        """The bytes from `address` to the end of the shared area that it points into, if there is one."""
        if not self._windows or not self._memories:
            return None
        position, offset = divmod(address - self._windows.areas_start, layout.AREA_BYTES)
        return self._area_bytes(position)[offset:] if 0 <= position < len(self._areas) else None

    def _fragment_bytes(self, address: int) -> NDArray:
        """The bytes from `address` to the end of linear memory, or of the shared area that it points into."""
        if not self._memories:
            return np.empty(0, np.uint8)
        if self._windows and self._windows.stack_start <= address < self._windows.stack_top:
            raise Trap(traps.FRAGMENT_STACK)
        if (shared := self._shared_bytes(address)) is not None:
            return shared
        return self._memories[0].bytes[min(address, self._linear_bytes) : self._linear_bytes]


def _thread_number(guest: LinkedGuest) -> int:
    return int(guest.exports["thread"].value(guest.store))


def _coordinates(number: int, shape: Shape) -> Shape:
    return number % shape[0], number // shape[0] % shape[1], number // (shape[0] * shape[1])
