"""The parameters of a parallel loop's kernels, and which iterations each of their threads takes.

The iterations are numbered from 0, after collapsing and re-rolling, and the grid has one dimension. A launch says
whether a thread, a warp or another team takes each iteration, so one kernel can serve for all.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from .. import abi
from ..analysis.flows import closure, forward_flows
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Function, Module, Traits, Value, constant
from ..ir.types import I32, I64, PRED, WARP
from ..ir.words import from_words, to_words
from .plan import Plan
from .teams import Room, Team, log2


def new_kernel(module: Module, plan: Plan, name: str, threads: int = abi.GRID_THREADS) -> Function:
    """Its parameters are the count of iterations, the lanes for each (1 or a warp), and the plan's inputs."""
    types = [I64, I32, *(I32 if value.type is PRED else value.type for value in plan.inputs)]
    return module.add(Function(name, types, (), grid_traits(plan, threads)))


def grid_traits(plan: Plan, threads: int = abi.GRID_THREADS) -> Traits:
    return Traits(plan.iteration.function.traits.index, "grid", threads=threads)


def as_parameter(b: Builder, value: Value) -> Value:
    return to_words(b, value)[0] if value.type is PRED else value


def input_scope(b: Builder, plan: Plan) -> Scope:
    """At the start of such a kernel."""
    pairs = zip(plan.inputs, b.function.params[abi.OWN_ARGUMENTS :], strict=True)
    return Scope(b, {old: from_words(b, PRED, [new]) if old.type is PRED else new for old, new in pairs})


def ignored_inputs(kernel: Function, needed: Iterable[Value]) -> set[int]:
    """The places of those that none of these values of the kernel is computed from."""
    sources = defaultdict(list)
    for value, users in forward_flows(kernel).items():
        for user in users:
            sources[user].append(value)
    reached = closure(needed, sources)
    return {place for place, param in enumerate(kernel.params[abi.OWN_ARGUMENTS :]) if param not in reached}


class Seat(NamedTuple):
    """Where a thread is in its block."""

    lane: Value
    iteration: Value  # counted within the block
    shift: Value  # the logarithm of the lanes for each iteration


def _seat_in_block(b: Builder, thread: Value, is_warp: Value) -> Seat:
    shift = b.select(is_warp, constant(I32, WARP.bit_length() - 1), 0)
    return Seat(b.select(is_warp, b.emit(ops.GridQuery("lane_id")), 0), b.apply("shr_u", thread, shift), shift)


class Threads:
    """A thread, or its warp, takes the iteration `first`, and in a grid that is too small every `step`th after it.

    Unless it is coarsened, a block may have any number of whole warps.
    """

    def __init__(
        self,
        b: Builder,
        plan: Plan,
        uses_warps: bool,
        coarsening: int = 1,
        start: Value | None = None,
        seat: Seat | None = None,
    ) -> None:
        b.offset = plan.iteration.offset
        self.count, lanes, *_ = b.function.params
        self.scope = input_scope(b, plan)
        self.is_apart = b.apply("ge_u", lanes, abi.APART)
        self.lanes = b.resize(lanes, I64)
        queries = ("block_id.x", "thread_id.x", "grid_dim.x", "block_dim.x")
        self._block, thread, blocks, self._size = (b.emit(ops.GridQuery(query)) for query in queries)
        is_warp = b.apply("ge_u", lanes, WARP) if uses_warps else constant(PRED, 0)
        lane, in_block, shift = seat or _seat_in_block(b, thread, is_warp)
        self.lane = b.resize(lane, I64)
        per_block = b.apply(
            "shr_u", constant(I32, abi.GRID_THREADS * coarsening) if coarsening > 1 else self._size, shift
        )
        # A count fits 32 bits, even rounded up to whole blocks.
        self._first = b.add(b.mul(self._block, per_block), in_block, start or 0)
        self.first = b.resize(self._first, I64)
        self.step = b.mul(b.resize(blocks, I64), b.resize(per_block, I64))

    def has_work(self) -> Value:
        """Whether the count takes in `first`."""
        b = self.scope.b
        return b.apply("lt_u", self._first, b.resize(self.count, I32))

    def leave_if_block_is_spare(self) -> None:
        """For threads that work alone in a launch that was sized for teams. There, `first` might wrap."""
        b = self.scope.b
        with b.when(b.apply("ge_u", b.mul(b.resize(self._block, I64), b.resize(self._size, I64)), self.count)):
            b.return_()


class TeamThreads(Threads):
    """A team of the launch's shape takes each iteration. Their shared memory starts at `area`."""

    def __init__(self, b: Builder, plan: Plan, room: Room, area: int, start: Value | None) -> None:
        self.team, number = Team.of_shape(b, room, area)
        super().__init__(b, plan, False, start=start, seat=Seat(self.team.lane, number, log2(b, self.team.size)))
