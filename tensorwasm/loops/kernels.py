"""Code generation for a parallel loop: the kernel that runs iterations which are known to be independent and in bounds.

The kernel's body is a copy of the outlined iteration, without its side exits and without the checks that the run-time
test has made for it. A thread takes one iteration, or several where that pays: a reduction's threads stride over the
grid, a light loop is coarsened (see `rerolling`), and an iteration with loops inside may go to a team (see `warps`).

Wasm promises no alignment, and PTX faults on a misaligned access. So the kernel is multi-versioned, and the run-time
test picks the first version that fits:

    aligned     every access is aligned to its size
    words       vectors are only aligned to their lanes, as in the rows of an array of floats (see `coalescing`)
    unaligned   nothing is known to be aligned. Narrow data then goes through shared memory (see `tiles`)

A version is correct wherever an earlier one is. Each costs compile time, so one that cannot pay is not built, and the
next takes its place. A loop that seldom runs gets only the last.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from .. import abi
from ..analysis.polynomial import Polynomial
from ..ir import ops
from ..ir.builder import Builder, copy_function, rewrite
from ..ir.core import Function, Inst, Value, constant
from ..ir.types import I32, I64, PRED, WARP
from ..ir.words import VECTOR, WORD
from ..passes.simplify import simplify
from ..passes.state import Compilation, update_traits
from .accumulators import GridAccumulators
from .bins import find_bins, update_in_place
from .coalescing import find_coalescing
from .footprints import Access, from_memory, is_small_table
from .load_motion import hoist_loads
from .plan import Plan
from .privatise import with_private_frame
from .rerolling import build_rerolled, reroll
from .teams import Room, Team
from .threads import TeamThreads, Threads, new_kernel
from .tiles import find_tiles, has_narrow_data
from .warps import Nest, find_sharing

_OPS_PER_THREAD = 256  # to outweigh the shuffles and atomics that end a reduction
_COARSENED_OPS, _MOST_COARSENING = 64, 4
_HEAVY_OPS = 100  # for each access
_LARGE_TEAMS = (512, 1024)
_PLAIN_SHARED_BYTES = 48 << 10  # that every card gives a block
# What the alignment of an access becomes in each version.
_ALIGNMENTS = {"": {}, "$words": {VECTOR: WORD}, "$unaligned": dict.fromkeys((2, 4, 8, VECTOR), 1)}


class _Form(Enum):
    """All forms of a kernel take the same launch."""

    USUAL = auto()
    COALESCED = auto()  # the lanes of a warp take neighbouring words, and not neighbouring vectors
    TILED = auto()  # also the accesses that need a tile only if they are misaligned go through one
    COMPACT = auto()  # a thread runs its iterations alone and one at a time, which takes the least code


class _Version(NamedTuple):
    suffix: str  # of its entry's name
    form: _Form


class Kernel:
    """With `per_warp`, a warp shares the loops inside an iteration, if it can.

    Without `is_aligned`, no run-time test has seen the addresses, so every access keeps its check.
    If it `keeps_side_exits`, those that the count does not keep clear of are traps.
    `reshape` may change the body of a kernel that has a thread for each iteration.
    """

    def __init__(
        self,
        c: Compilation,
        plan: Plan,
        per_warp: bool,
        is_aligned: bool = True,
        reshape: Callable[[Function], None] | None = None,
        keeps_side_exits: bool = False,
    ) -> None:
        self._c = c
        self._plan = plan
        self.accumulators = GridAccumulators(plan.reductions)
        if is_aligned and not per_warp and plan.groups and plan.is_exact:  # the guard's own test
            hoist_loads(plan, plan.groups)
        self._may_be_split = is_aligned and plan.may_be_split
        self._proven = _proven_accesses(plan, is_aligned)
        # A vector is work enough for a thread, and a reduction has its batch.
        is_light = [access.alignment < VECTOR and not plan.reductions for access in plan.accesses]
        self._exits = plan.trips.unsettled if keeps_side_exits else []
        may_reshape = is_aligned and not self._exits
        self._rerolled = rerolled = reroll(plan, may_be_whole=any(is_light)) if may_reshape else None
        self.unroll_factor = rerolled.factor if rerolled else 1
        self._tiles = None
        if may_reshape and self.unroll_factor == 1 and not self._may_be_split:
            self._tiles = find_tiles(plan, self._proven)
        self.bins = find_bins(plan) if is_aligned else None
        self.coarsening = 1
        if rerolled and is_light and all(is_light) and not self._tiles:
            more = 2 if self.bins else 1  # bins are for few blocks, whose threads need more loads in flight
            self.coarsening = max(min(_COARSENED_OPS // len(rerolled.insts), _MOST_COARSENING), 1) * more
        self._body = self._new_body()
        if reshape:
            reshape(self._body)
        self._sharing = self._coalescing = None
        if per_warp and plan.inner_loops and not plan.iteration.frame:
            may_trap = keeps_side_exits or c.options.timeout is not None
            nest = Nest(c.options.fast_math, may_trap, bool(plan.levels), plan.has_histograms)
            self._sharing = find_sharing(c.module, self._body, nest)
        elif is_aligned and not per_warp:
            self._coalescing = find_coalescing(plan, self._body, self.unroll_factor)
        self.warps = self._sharing.mapping if self._sharing else None

    @cached_property
    def _team_body(self) -> Function:
        """It is built late, since the planner makes some kernels only to ask about their teams."""
        assert self._sharing
        self._sharing.apply()
        return self._body

    def _new_body(self) -> Function:
        if self._rerolled:
            return build_rerolled(self._plan, self._rerolled, self._proven)
        return self._plan.without_side_exits("body", self._proven, self._exits)

    @property
    def batch(self) -> int:
        """See `LoopLaunch`."""
        if not self._plan.reductions:
            return 0
        return 1 if self._plan.inner_loops else max(_OPS_PER_THREAD // self._body.size(), 1)

    @property
    def largest_block(self) -> int:
        """A few long rows want larger teams, as far as their shared memory allows."""
        room = _PLAIN_SHARED_BYTES - abi.MOST_BINS_BYTES * bool(self.bins)
        fitting = (size for size in _LARGE_TEAMS if self.warps and self.warps.room.per_warp * size // WARP <= room)
        return max(fitting, default=abi.GRID_THREADS)

    def build_versions(self, name: str, is_rare: bool) -> list[str]:
        """The entry for each alignment, in the order of `abi`. One entry may serve for several."""
        versions = self._choose_versions(is_rare)
        by_form: dict[_Form, Function] = {}
        kernels: dict[_Version, Function] = {}
        for version in dict.fromkeys(versions):
            if original := by_form.get(version.form):
                kernels[version] = self._c.module.add(copy_function(original, name + version.suffix))
            else:
                kernels[version] = by_form[version.form] = self.build(name + version.suffix, version.form)
        for version, kernel in kernels.items():
            alignments = _ALIGNMENTS[version.suffix]
            for inst in kernel.insts() if alignments else ():
                if isinstance(op := inst.op, ops.MemoryAccess) and op.proven in alignments:
                    inst.op = op.but(proven=alignments[op.proven])
        return [kernels[version].name for version in versions]

    def _choose_versions(self, is_rare: bool) -> list[_Version]:
        is_tiled = self._tiles and self._tiles.are_always_wanted
        tiled = self._tiles.insts if self._tiles and is_tiled else set()
        sizes = {op.proven for inst, op in self._proven.items() if inst not in tiled}
        aligned = in_words = unaligned = _Version("", _Form.USUAL)
        if not sizes.isdisjoint(_ALIGNMENTS["$unaligned"]):
            unaligned = _Version("$unaligned", self._unaligned_form())
        if is_rare:
            return [unaligned] * 3
        if VECTOR in sizes:
            can_coalesce = (self._coalescing and not is_tiled) or (self.warps and self.warps.coalesces)
            in_words = _Version("$words", _Form.COALESCED if can_coalesce else _Form.USUAL)
            aligned = aligned if self._aligned_vectors_may_pay() else in_words
        return [aligned, in_words, unaligned]

    def _unaligned_form(self) -> _Form:
        if (self._tiles and not self._tiles.are_always_wanted) or (self.warps and self.warps.has_tiles):
            return _Form.TILED
        is_rare = self.coarsening > 1 or (self.warps and not has_narrow_data(self._body))
        return _Form.COMPACT if is_rare else _Form.USUAL

    def _aligned_vectors_may_pay(self) -> bool:
        """They save three instructions an access, which is nothing beside an iteration that has much to compute.

        A team that coalesces its words asks for the same sectors, and its kernel is long.
        """
        if self.warps and self.warps.coalesces and not self.warps.has_whole_vectors:
            return False
        is_heavy = not self._plan.inner_loops and self._body.size() > _HEAVY_OPS * len(self._proven)
        return not is_heavy and _vectors_may_be_aligned(self._plan)

    def build(self, name: str, form: _Form = _Form.USUAL) -> Function:
        bound = abi.GRID_THREADS if self.largest_block == abi.GRID_THREADS else 0  # a higher one would limit registers
        plan, b = self._plan, Builder(self._c.module, new_kernel(self._c.module, self._plan, name, bound))
        start = b.ambient(abi.FIRST_ROW, I32) if self._may_be_split else None
        bins_bytes, room, body, extra = abi.MOST_BINS_BYTES if self.bins else 0, Room(), self._body, []
        if self.warps and form is not _Form.COMPACT:
            threads: Threads
            body = self._team_body
            threads = teams = TeamThreads(b, plan, room := self.warps.room, bins_bytes, start)
            extra = [*teams.team, teams.is_apart, *(constant(PRED, form is f) for f in (_Form.COALESCED, _Form.TILED))]
        else:
            threads = Threads(b, plan, False, self.coarsening, start)
            if self.warps:
                body = self._new_body()
                threads.leave_if_block_is_spare()
            elif plan.iteration.frame:
                body, extra = with_private_frame(threads.scope, plan.iteration, body)
        if self.bins:
            self.bins.clear(b)
        if self._tiles and (self._tiles.are_always_wanted or form is _Form.TILED):
            team = Team.of_warp(b, room := self._tiles.room, bins_bytes)
            first = b.sub(threads.first, b.resize(team.lane, I64))
            state = self._tiles.run(threads.scope, team, (first, threads.count, threads.step))
        else:
            state = self._run(threads, form, body, extra)
        if plan.reductions:
            is_copy = b.apply("ne", threads.lane, 0)
            own = [b.select(is_copy, *pair) for pair in zip(plan.identities, state, strict=True)]
            self.accumulators.add(b, plan.across_warp(b, own))
        if self.bins:
            self.bins.flush(b)
        b.return_()
        kernel = b.finish()
        update_traits(kernel, shared_bytes=bins_bytes, warp_shared_bytes=room.per_warp)
        if plan.has_histograms or self.warps:
            rewrite(self._c.module, kernel, ops.Atomic, self.bins.update if self.bins else update_in_place)
        if not all(op.proven for op in self._proven.values()):
            simplify(kernel)  # `group_checks` needs equal bases to be one value. Otherwise the last pass will do
        return kernel

    def _run(self, threads: Threads, form: _Form, body: Function, extra: list[Value]) -> list[Value]:
        """Builds a thread's iterations, and gives its accumulators."""
        plan, b = self._plan, threads.scope.b
        if form is _Form.COALESCED and self._coalescing:
            self._coalescing.run(threads.scope, threads.first, threads.count)
        elif self.coarsening > 1 and self.bins:
            with b.count(threads.first, threads.count, threads.step) as first:
                self._run_coarsened(threads, form, first)
        elif self.coarsening > 1:
            self._run_coarsened(threads, form, threads.first)
        elif plan.reductions or self.bins:
            return plan.run_each(threads.scope, body, (threads.first, threads.count, threads.step), *extra)
        else:
            with b.when(threads.has_work()):
                plan.run(threads.scope, body, threads.first, (), *extra)
        return []

    def _run_coarsened(self, threads: Threads, form: _Form, first: Value) -> None:
        """A thread's iterations are a block of threads apart. Those of the last block may not all exist."""
        b, reach = threads.scope.b, (self.coarsening - 1) * abi.GRID_THREADS

        def at_once() -> list[Value]:
            assert self._rerolled
            body = build_rerolled(self._plan, self._rerolled, self._proven, self.coarsening)
            return self._plan.run(threads.scope.extended(), body, first, ())

        def one_by_one(stop: Value) -> list[Value]:
            return self._plan.run_each(threads.scope, self._body, (first, stop, constant(I64, abi.GRID_THREADS)))

        if form is _Form.COMPACT:
            one_by_one(b.apply("min_u", threads.count, b.add(first, reach + 1)))
        else:
            are_all_there = b.apply("lt_u", b.add(b.resize(first, I32), reach), b.resize(threads.count, I32))
            b.either(are_all_there, at_once, lambda: one_by_one(threads.count))


def _proven_accesses(plan: Plan, is_tested: bool) -> dict[Inst, ops.MemoryAccess]:
    """The op of each load and store in the aligned version.

    An address that was loaded keeps its check, in case the host's memory changes after the inspector. So does one whose
    alignment is not tested: a closed form knows some addresses only by their range, and an inspector skips tables.
    """
    loaded, proven = from_memory(plan.iteration.function), {}
    for access in plan.accesses:
        if isinstance(op := access.inst.op, ops.MemoryAccess):
            is_inspected = plan.groups is None and not plan.is_table(access)
            is_aligned = access.alignment == 1 or is_inspected or plan.evolution.affine(access.address) is not None
            is_proven = is_tested and is_aligned and access.address not in loaded
            proven[access.inst] = op.but(proven=op.size if is_proven else 0)
            if not access.writes and is_tested and _is_read_only(plan, access):
                proven[access.inst] = proven[access.inst].but(read_only=True)
    return proven


def _is_read_only(plan: Plan, load: Access) -> bool:
    """The run-time test lets an iteration store where it loads, but not to a table that all of them may read."""
    is_tested_by_guard = plan.groups is not None and plan.is_exact
    if is_tested_by_guard and is_small_table(plan.evolution, load):
        return True
    return not plan.iteration.frame and not any(access.writes for access in plan.accesses)


def _vectors_may_be_aligned(plan: Plan) -> bool:
    """Not if two of them lie part of a vector apart, as a stencil's do."""
    remainders: dict[Polynomial, int] = {}
    for access in plan.accesses:
        if access.alignment == VECTOR:
            address = plan.evolution[access.address]
            base = address - Polynomial.number(address.width, address.constant_term)
            remainder = (address.constant_term + access.offset) % VECTOR
            if remainders.setdefault(base, remainder) != remainder:
                return False
    return True
