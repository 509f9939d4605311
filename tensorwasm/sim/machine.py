"""Sets up a launch, and serves the scheduler's requests until it is over."""

from __future__ import annotations

import ctypes
import functools
import math
import random
import time
from dataclasses import dataclass

from .limits import Shape
from .memory import AddressSpace, Mapping
from .native import scheduler
from .native.bulk import BULK_SIZE
from .native.dialect import SLOTS, WORD, Array
from .native.mbarriers import MBARRIER_SIZE
from .native.state import (
    BARRIERS,
    HORIZON,
    LANES,
    MAX_BULKS,
    MAX_MAPS,
    MAX_PRODUCTS,
    MAX_RACES,
    RECENT_REGIONS,
    Barrier,
    Block,
    Cell,
    Chain,
    Copy,
    Issued,
    Launch,
    Layout,
    Race,
    Region,
    Request,
    Thread,
    Warp,
)
from .native.steps import SCRATCH_WORDS
from .profile import Profiler, Work
from .program import Kernel, Program
from .reports import describe_fault, describe_race

# What an A100 holds at once. Blocks that wait for more than this many others hang, as they would there.
MAX_RESIDENT_BLOCKS = 108 * 32
MAX_RESIDENT_THREADS = 108 * 2048
MAX_RESIDENT_BYTES = 1 << 30  # of host memory, by estimate

_TOUCHED_PER_THREAD = 16 << 10  # large local arrays stay mostly untouched
_BRIEF = 0.001  # seconds; a shorter launch is not worth the search for hot code
_Scheduler = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)  # a call through this releases the GIL


@dataclass(frozen=True)
class LaunchStats:
    grid: Shape
    block: Shape
    instructions: int  # summed over threads; one whose guard is false counts too
    span: int  # the most that one thread ran
    mma: int  # matrix products, counted once for each warp
    global_sectors: int | None = None  # 32-byte sectors, summed over each warp's requests
    bank_conflicts: int | None = None  # passes over shared memory beyond the fewest possible
    races: tuple[str, ...] = ()
    work: Work | None = None  # when profiling, as for the sectors and conflicts


def _round_up(size: int) -> int:
    return -(-size // 64) * 64


@functools.lru_cache(256)
def _layout(block: Shape, transfer: int, stack: int, local: int, static_shared: int, dynamic_shared: int) -> Layout:
    threads, shared = math.prod(block), static_shared + dynamic_shared
    warps, private = -(-threads // LANES), _round_up(transfer + stack + local)
    layout = Layout(
        **dict(zip("xyz", block, strict=True)),
        thread_count=threads,
        warp_count=warps,
        transfer_size=transfer,
        stack_size=stack,
        local_size=local,
        private_size=private,
        shared_size=shared,
        dynamic_shared_size=dynamic_shared,
        copy_count=shared // 4 + threads,  # more than can be in flight without overlapping
    )
    layout.barriers = Block.SIZE
    layout.horizons = layout.barriers + BARRIERS * Barrier.SIZE
    layout.warps = layout.horizons + (BARRIERS + warps) * HORIZON * WORD
    layout.chains = layout.warps + (warps + 1) * Warp.SIZE
    layout.threads = layout.chains + warps * Chain.SIZE
    layout.shared = _round_up(layout.threads + (threads + warps + 1) * Thread.SIZE)
    layout.cells = layout.shared + _round_up(shared)
    layout.private = layout.cells + _round_up(shared) * Cell.SIZE
    layout.copies = layout.private + threads * private
    layout.bulks = layout.copies + layout.copy_count * Copy.SIZE
    layout.maps = layout.bulks + MAX_BULKS * BULK_SIZE
    layout.mbarriers = layout.maps + MAX_MAPS * WORD
    layout.issued = layout.mbarriers + shared // WORD * MBARRIER_SIZE
    layout.size = layout.issued + warps * MAX_PRODUCTS * Issued.SIZE
    return layout


def _max_resident(layout: Layout) -> int:
    touched = layout.private + layout.thread_count * min(layout.private_size, _TOUCHED_PER_THREAD)
    return min(MAX_RESIDENT_BLOCKS, MAX_RESIDENT_THREADS // layout.thread_count, MAX_RESIDENT_BYTES // touched)


def _region_bounds(sizes: dict[int, int]) -> list[int]:
    """Starts and ends, in order. Adopted ranges may touch or overlap, and are merged."""
    bounds: list[int] = []
    for start, size in sorted(sizes.items()):
        if bounds and start <= bounds[-1]:
            bounds[-1] = max(bounds[-1], start + size)
        else:
            bounds += [start, start + size]
    return bounds


class Machine:
    """Runs one launch at a time. It keeps what it can between them, since most launches are tiny."""

    def __init__(self, space: AddressSpace, seed: int, profile: bool) -> None:
        self._space = space
        self._random = random.Random(seed)
        self._launch = Launch()
        self._scratch = Mapping(WORD * SCRATCH_WORDS)
        self._recent = Mapping(RECENT_REGIONS * Region.SIZE)
        self._races = Mapping(MAX_RACES * Race.SIZE)
        self._profiler = Profiler() if profile else None
        self._first_block = Mapping(1 << 16)

        launch = self._launch
        launch.scratch = self._scratch.address
        launch.recent = Array(self._recent.address)
        launch.races = Array(self._races.address)
        launch.wanted_resident = 1
        self._blank = ctypes.string_at(launch.address, Launch.SIZE)
        self._sizes: dict[int, int] = {}  # the address space that the table of regions was made from
        self._regions: tuple[Array[Region], int] = Array(0), 0

    def run(
        self, program: Program, kernel: Kernel, grid: Shape, block: Shape, parameters: bytes, shared: int
    ) -> LaunchStats:
        launch = self._launch
        ctypes.memmove(launch.address, self._blank, Launch.SIZE)
        held: list[object] = [self._describe_memory(), buffer := ctypes.create_string_buffer(parameters)]
        sizes = kernel.transfer_size, kernel.stack_size, kernel.local_size, kernel.static_shared_size
        launch.layout = layout = _layout(block, *sizes, shared)
        launch.entry = kernel.entry.record
        launch.symbols = kernel.symbols
        launch.parameters, launch.parameter_size = ctypes.addressof(buffer), len(parameters)
        launch.max_resident = _max_resident(layout)
        self._shuffle_blocks(grid)
        if self._first_block.size < layout.size:
            self._first_block = Mapping(layout.size)
        self._first_block.zero(layout.private)
        launch.spare = Block.at(self._first_block.address)

        if profiler := self._profiler:
            profiler.start(launch, kernel.instructions)
        try:
            self._serve(program, kernel, held)
        finally:
            work = profiler.finish(layout.shared_size) if profiler else None
        races = tuple(describe_race(layout, launch.races[index]) for index in range(launch.race_count))
        sectors, conflicts = profiler.request_totals if profiler else (None, None)
        return LaunchStats(grid, block, launch.instructions, launch.span, launch.mma, sectors, conflicts, races, work)

    def _serve(self, program: Program, kernel: Kernel, held: list[object]) -> None:
        launch = self._launch
        while True:
            started = time.perf_counter()
            request = _Scheduler(SLOTS[scheduler.run].value)(launch.address)
            seconds = time.perf_counter() - started
            if request == Request.FAULT:
                raise describe_fault(launch, kernel.entry.definition.name)
            if request == Request.COMPILE:
                program.compile(launch.uncompiled)
            elif request == Request.MEMORY:
                held.append(mapping := Mapping(launch.layout.size))
                launch.spare = Block.at(mapping.address)
            elif request == Request.BREATHE or seconds > _BRIEF:
                program.optimise_hot(kernel, seconds)
            if request == Request.DONE:
                return

    def _shuffle_blocks(self, grid: Shape) -> None:
        launch, count = self._launch, math.prod(grid)
        launch.grid_x, launch.grid_y, launch.grid_z = grid
        launch.block_count = count
        launch.random = self._random.getrandbits(63)
        if count > 1:
            launch.next_block = self._random.randrange(count)
            while math.gcd(launch.block_step, count) != 1:
                launch.block_step = self._random.randrange(count)

    def _describe_memory(self) -> object:
        """Give the launch its table of regions. Returns what must be held to keep them mapped."""
        mappings, sizes = self._space.snapshot()
        if sizes != self._sizes:
            self._recent.zero(self._recent.size)
            bounds = _region_bounds(sizes)
            self._regions, self._sizes = (Array.of(bounds), len(bounds) // 2), sizes
            if self._profiler:
                self._profiler.describe_memory(bounds)
        self._launch.regions, self._launch.region_count = self._regions
        return mappings
