"""Lays out the grid of a parallel loop's kernel, and queues it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from ... import abi
from ...abi.costs import BLOCK_REGISTERS, WARP
from ...abi.loop_launch import ALONE, LoopLaunch, Shape
from ...abi.manifest import Entry
from ..launcher import Launcher
from .choice import Chooser, Nest
from .findings import Findings
from .inspectors import MOST_STRIDING_THREADS, in_batches

_UPDATES_PER_BYTE = 2  # that a block should make to its bins, to pay for clearing them and adding them up


class Layout(NamedTuple):
    """What the run-time test has settled about a launch. The defaults are for a loop that its guard has tested."""

    shape: Shape = ALONE
    is_apart: bool = False
    bins: range = range(0)  # the counters of a histogram that each block has a copy of
    work: int = 1  # the re-rolled iterations of the loops inside one of its own

    @staticmethod
    def of(launch: LoopLaunch, shape: Shape, findings: Findings, iterations: int) -> Layout:
        work = max(findings.totals["work"] * launch.workload.unroll_factor, 1)
        counters = [one for one in findings.footprints if one.group.histogram and launch.has_bins]
        low, high = min((one.low for one in counters), default=0), max((one.high for one in counters), default=0)
        bins = range(low - low % abi.SLOT, abi.round_up(high, abi.SLOT))  # aligned for a counter of any size
        are_worth_it = len(bins) <= min(abi.MOST_BINS_BYTES, iterations * launch.unroll_factor * work)
        return Layout(shape, shape != ALONE and findings.is_apart, bins if are_worth_it else range(0), work)


class Grids:
    """For the kernels of one loop."""

    def __init__(self, launcher: Launcher, chooser: Chooser, launch: LoopLaunch) -> None:
        self._launcher, self.chooser, self._launch = launcher, chooser, launch
        self._grid = lru_cache(maxsize=16)(self._lay_out)  # that would be a fifth of the host's share of a call

    def shape_for(self, entry: Entry, nest: Nest, allows_teams: bool, is_apart: bool) -> Shape | None:
        """The entry is assembled here only for a team so large that its registers may not fit a block."""
        shape = self.chooser.best_shape(nest, allows_teams, is_apart)
        if shape and shape.threads > abi.GRID_THREADS and (registers := self._launcher.registers(entry)):
            return self.chooser.best_shape(nest, allows_teams, is_apart, BLOCK_REGISTERS // registers)
        return shape

    def queue(
        self, entry: Entry, iterations: range, inputs: Sequence[int], layout: Layout, ambients: Mapping[str, int]
    ) -> None:
        threads, block, lanes, known = self._grid(len(iterations), layout)
        args = [iterations.stop * self._launch.unroll_factor, lanes, *inputs]
        self._launcher.queue_threads(entry, threads, args, {**known, **ambients}, block)

    def _lay_out(self, iterations: int, layout: Layout) -> tuple[int, int, int, dict[str, int]]:
        """The threads, those of a block, the kernel's parameter for its lanes, and its ambients."""
        launch, shape, bins = self._launch, layout.shape, layout.bins
        count = iterations * launch.unroll_factor
        threads = -(-count * shape.lanes // launch.coarsening)
        if launch.batch:
            wanted = max(in_batches(threads, launch.batch), self.chooser.reducing_threads(threads))
            threads = min(wanted, MOST_STRIDING_THREADS, launch.most_threads or threads)
        if bins:
            blocks = -(-count * layout.work // (_UPDATES_PER_BYTE * len(bins)))
            threads = min(threads, blocks * abi.GRID_THREADS, MOST_STRIDING_THREADS)
        block = self.chooser.block_size(threads, shape, is_full=bool(bins) or not launch.fits_any_block)
        lanes = 1 if shape == ALONE else WARP + abi.APART * layout.is_apart
        return threads, block, lanes, {abi.SHAPE: shape.bits, abi.BINS_LOW: bins.start, abi.BINS_BYTES: len(bins)}
