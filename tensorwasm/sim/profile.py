"""The record of the work that a launch would give a GPU, and the memory in which `native.replay` makes it."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from .lower.builder import Routine
from .memory import Mapping
from .native import caches, library, replay, requests, state
from .native.dialect import SLOTS, WORD, Array, slot_address
from .native.scheduler import SLICE
from .native.state import LANES, LOG_BACKLOG, Launch, Profile
from .pipes import Pipe
from .segments import COUNTERS, TENSOR_WIDTHS

ROUTINES: list[Routine] = [
    replay.lend_logs,
    replay.replay,
    replay.finish_block,
    replay.sum_segments,
    requests.count_tile,
    caches.count_bulk,
]

_WORDS_PER_INSTRUCTION = 3  # at most: a segment's key, and both addresses of a cp.async
_CACHE_LINE = 64  # of the host. Logs lie an odd number of these apart, so that they do not compete for its sets
_Summer = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 3)


class Chain(NamedTuple):
    """What one warp does in a row. Its dependent loads are counted by where the slowest of each round came from."""

    steps: int  # of arithmetic and branches, each as long as an integer addition
    l1_loads: int  # shared and local memory too
    l2_loads: int
    memory_loads: int

    @staticmethod
    def of(chain: state.Chain) -> Chain:
        return Chain(chain.steps, chain.l1_loads, chain.l2_loads, chain.memory_loads)


@dataclass(frozen=True)
class Work:
    """docs/internals/simulator.md explains each count."""

    pipes: dict[Pipe, int]  # warp instructions
    tensor_products: dict[int, int]  # multiply-adds, by the bits of an input
    slowest_block: Chain  # a block's chain is that of its slowest warp
    all_blocks: Chain
    shared_bytes: int  # of a block
    busiest_block: int  # its warp instructions
    requests: int
    lines: int
    l1_passes: int
    shared_passes: int
    l2_sectors: int
    sectors_read: int
    sectors_written: int
    atomic_sectors: int
    atomic_contention: int
    async_bytes: int
    bulk_bytes: int


_TOTALS = [name for name in Work.__annotations__ if Profile.__annotations__.get(name) == "int"]


class Profiler:
    """Its tables are never cleared: clocks tell a launch's entries from those that earlier launches have left."""

    def __init__(self) -> None:
        library.require(ROUTINES)
        self._record = profile = Profile(slowest_block=state.Chain(), all_blocks=state.Chain())
        for name in ("logs", "members", "addresses", "lanes", "line_numbers", "line_sectors", "depths"):
            setattr(profile, name, Array.of([0] * LANES))
        profile.bank_words = Array.of([0] * LANES * requests.BANKS)
        profile.lend_logs = Array(slot_address(replay.lend_logs))
        profile.replay = Array(slot_address(replay.replay))
        profile.finish_block = Array(slot_address(replay.finish_block))
        profile.count_tile = Array(slot_address(requests.count_tile))
        profile.count_bulk = Array(slot_address(caches.count_bulk))
        self._atomic_counters = Mapping(2 * requests.ATOMIC_COUNTERS * WORD)
        profile.atomic_counters = Array(self._atomic_counters.address)
        self._logs = self._lines = Mapping(WORD)
        self._totals = (ctypes.c_int64 * len(COUNTERS))()

    @property
    def request_totals(self) -> tuple[int, int]:
        """The global sectors and the bank conflicts of the last launch."""
        return self._record.global_sectors, self._record.bank_conflicts

    def describe_memory(self, bounds: list[int]) -> None:
        """Gives each region, by its start and end, a word for each of its lines."""
        sizes = [(end - start >> caches.LINE_BITS) + 2 for start, end in zip(bounds[::2], bounds[1::2], strict=True)]
        if self._lines.size < sum(sizes) * WORD:
            self._lines = Mapping(sum(sizes) * WORD)
        self._record.line_tables = Array.of([self._lines.address + at * WORD for at in accumulate([0, *sizes])])

    def start(self, launch: Launch, instructions: int) -> None:
        """A thread's turn ends at the first loop or call after its slice, so it logs that and its code once at most."""
        profile = self._record
        size = (LOG_BACKLOG + _WORDS_PER_INSTRUCTION * (2 * SLICE + instructions)) * WORD
        profile.log_size = (size // _CACHE_LINE + 1 | 1) * _CACHE_LINE
        if self._logs.size < (needed := launch.layout.warp_count * LANES * profile.log_size):
            self._logs = Mapping(needed)
        profile.log_area = self._logs.address
        profile.free_logs = (1 << launch.layout.warp_count) - 1
        profile.regions, profile.region_count = launch.regions, launch.region_count
        profile.first_line, profile.last_line = 0, -1
        profile.epoch = profile.clock = profile.clock + caches.L1_LINES
        profile.atomic_base += profile.atomic_contention
        for name in (*_TOTALS, "global_sectors", "bank_conflicts"):
            setattr(profile, name, 0)
        profile.slowest_block.clear()
        profile.all_blocks.clear()
        launch.profile = profile

    def finish(self, shared_bytes: int) -> Work:
        """This must follow every start, even if the launch has failed."""
        profile = self._record
        _Summer(SLOTS[replay.sum_segments].value)(profile.address, ctypes.addressof(self._totals), len(COUNTERS))
        counts = dict(zip(COUNTERS, self._totals, strict=True))
        return Work(
            {pipe: counts[pipe] for pipe in Pipe},
            {bits: counts[bits] for bits in TENSOR_WIDTHS if counts[bits]},
            Chain.of(profile.slowest_block),
            Chain.of(profile.all_blocks),
            shared_bytes,
            **{name: getattr(profile, name) for name in _TOTALS},
        )
