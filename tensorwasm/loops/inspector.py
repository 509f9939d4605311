"""Builds the kernel that measures a nest's footprints, where they have no closed form.

It is the nest itself with no stores, sliced down to what addresses and stops depend on. It steps over each counted
innermost loop in one go, so for most nests it does the work of one row or cell per thread. Since it runs the real
control flow, it is exact whatever the unrolling, peeling or triangular bounds. `runtime.loops.findings` judges what it
finds.

Its loads see memory as it was before the nest. That is what the real ones see too if no iteration writes what another
reads, and if a load that comes after a store in its own iteration reads nothing that is written at all.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from functools import cached_property, partial

from .. import abi
from ..abi.loop_launch import InspectedGroup, Inspection, ShadowTest
from ..analysis.flows import closure
from ..analysis.loops import Loop, find_loops
from ..analysis.polynomial import Polynomial
from ..ir import ops
from ..ir.builder import Variable
from ..ir.core import Block, Function, Inst, Value, constant
from ..ir.types import I32, I64
from ..passes.addresses import memory_size
from ..passes.state import Compilation
from ..support.records import changed
from .address_ranges import AddressRanges, Largest, publish
from .candidates import Candidates
from .evolution import Evolution
from .footprints import (
    Access,
    AccessGroup,
    Footprint,
    accesses_of,
    find_groups,
    from_memory,
    is_small_table,
    promoted_groups,
)
from .iteration import MISPREDICTED
from .plan import Plan
from .privatise import InspectorFrame, steers
from .reasons import Serial
from .shadow_arrays import ShadowKernel
from .traversal import Shortcut, Traversal, build_traversal, find_shortcuts, limit_turns
from .walks import Walk
from .warps import WarpMapping

_BATCH = 8  # iterations without loops: one alone costs less than a thread's start, its poll and its atomics


def find_inspector(plan: Plan, walks: list[Walk]) -> Inspector | Serial:
    evolution = plan.evolution
    tables = [access for access in plan.accesses if is_small_table(evolution, access)]
    if (fixed := find_groups(evolution, tables)) is None:
        return Serial("it reads an address that no memory has")
    fixed += promoted_groups(evolution, plan.promoted)
    most = abi.GROUPS_BESIDE_FRAME if plan.iteration.frame else abi.INSPECTOR_GROUPS
    if len(walks) + len(fixed) > most:
        return Serial(f"it goes through more than {most} places at once")
    return Inspector(plan, walks, fixed)


class Inspector:
    """It measures the `walks`. The `fixed` groups are at the same place in every iteration."""

    def __init__(self, plan: Plan, walks: list[Walk], fixed: list[AccessGroup]) -> None:
        self.plan, self.walks, self.fixed = plan, walks, fixed
        self.flags_mispredictions = any(i.op == ops.TrapIf(MISPREDICTED) for i in plan.iteration.function.insts())
        self._walks = {(access.inst, access.writes): walk for walk in self.walks for access in walk.accesses}

    @cached_property
    def from_memory(self) -> dict[Value, None]:
        return from_memory(self.plan.iteration.function)

    @cached_property
    def closed_forms(self) -> dict[Walk, list[AccessGroup]]:
        always = self.plan.iteration.always_run()
        return {walk: found for walk in self.walks if (found := self._closed_form(walk, always))}

    def _closed_form(self, walk: Walk, always: Container[Inst]) -> list[AccessGroup] | None:
        """One thread can measure such a walk for all iterations."""
        evolution = self.plan.evolution
        is_plain = all(access.inst in always and evolution.affine(access.address) for access in walk.accesses)
        return None if not is_plain or walk.periods or self.plan.levels else find_groups(evolution, walk.accesses)

    def walk_of(self, inst: Inst, writes: bool) -> Walk | None:
        """Unless it has a closed form."""
        walk = self._walks.get((inst, writes))
        return None if walk in self.closed_forms else walk

    def build(
        self, c: Compilation, kernel: Function, warps: WarpMapping | None = None, shadow_test: Function | None = None
    ) -> Inspection:
        """Builds `shadow_test` too, and names it in the result if it may be of use."""
        candidates = Candidates(c.module, self.plan.iteration.function)
        shortcuts = list(find_shortcuts(candidates, self.walk_of, self.from_memory))
        built = build_traversal(partial(_Builder, self, c, kernel), shortcuts)
        inner_loops = [loop for loop in find_loops(kernel) if loop.parent]
        limit_turns(c.module, kernel, inner_loops)
        stale = self._stale(built.kept)
        tracing, stale_in_trace = self._build_trace(c, shadow_test, candidates, stale) if shadow_test else (None, set())
        groups = [
            changed(
                describe(walk.accesses, warps),
                is_isolated=any(access.inst in stale for access in walk.accesses),
                is_shadowed=bool(tracing) and walk.memory in self._doubtful_memories,
                is_isolated_if_shadowed=any(access.inst in stale_in_trace for access in walk.accesses),
            )
            for walk in self.walks
        ]
        groups += [
            InspectedGroup(
                stream.memory, stream.writes, True, is_shadowed=bool(tracing) and stream in self._traced_fixed
            )
            for stream in self.fixed
        ]
        return Inspection(
            tuple(groups),
            uses_warps=bool(inner_loops) and any(shortcut.groups is None for shortcut in built.shortcuts),
            batch=1 if inner_loops else _BATCH,
            is_repeatable=_is_repeatable(kernel),
            shadow_test=tracing,
            grains=frame.size // frame.grain if (frame := self.plan.iteration.frame) else 0,
            flags_mispredictions=self.flags_mispredictions,
        )

    @cached_property
    def _doubtful_memories(self) -> set[int]:
        return {walk.memory for walk in self.walks if walk.is_doubtful}

    @property
    def _traced_fixed(self) -> list[AccessGroup]:
        return [stream for stream in self.fixed if stream.memory in self._doubtful_memories and not stream.writes]

    @property
    def may_need_shadow_test(self) -> bool:
        iteration = self.plan.iteration
        return len(self._doubtful_memories) == 1 and not (iteration.frame and steers(iteration.function))

    def _build_trace(
        self, c: Compilation, kernel: Function, candidates: Candidates, stale: set[Inst]
    ) -> tuple[ShadowTest, set[Inst]]:
        """Also gives the loads that are stale in either kernel. The first build shows which they are."""
        accesses = [access for walk in self.walks if walk.memory in self._doubtful_memories for access in walk.accesses]
        by_inst = {(access.inst, access.writes): access for access in accesses}
        shortcuts = list(find_shortcuts(candidates, lambda *key: by_inst.get(key), self.from_memory))
        grain = min(a.grain for walk in self.walks if walk.is_doubtful for a in walk.accesses)
        while True:
            make = partial(ShadowKernel, c.module, self.plan, kernel, accesses, self._traced_fixed, stale, grain)
            built = build_traversal(make, shortcuts)
            if (found := self._stale(built.kept)) <= stale:
                break
            stale, shortcuts = stale | found, list(built.shortcuts)
        limit_turns(c.module, kernel, find_loops(kernel))
        return ShadowTest(grain, _is_repeatable(kernel), uses_warps=bool(built.shortcuts)), stale

    def _stale(self, kept: Container[Inst]) -> set[Inst]:
        """The loads among these that may miss a store of their own iteration, in a kernel that makes none."""
        stale = {inst for inst in after_a_store(self.plan.iteration.function) if inst in kept and inst.results}
        return stale - {load.inst for load in self.plan.accesses if load.inst in stale and self._is_fresh(load)}

    def _is_fresh(self, load: Access) -> bool:
        """Whether it plainly misses every store before it in its iteration, as in an unrolled update in place."""
        plan = self.plan
        near = {store.inst for store in plan.accesses if store.writes and not _are_apart(plan.evolution, load, store)}
        return load.inst not in after_a_store(plan.iteration.function, near)


def _is_repeatable(kernel: Function) -> bool:
    return not kernel.has((ops.LoadUnified, ops.GlobalGet))


def describe(accesses: Sequence[Access], warps: WarpMapping | None) -> InspectedGroup:
    """For a group of them."""
    first, loads = accesses[0], {access.inst.offset for access in accesses if not access.writes}
    return InspectedGroup(
        first.memory,
        first.writes,
        is_isolated=False,
        is_isolated_in_warps=bool(warps and loads & warps.unknown_loads),
        is_distant=bool(warps and loads & warps.distant_loads),
        histogram=first.histogram,
    )


def _are_apart(evolution: Evolution, one: Access, other: Access) -> bool:
    first, second = evolution.affine(one.address), evolution.affine(other.address)
    if one.memory != other.memory or not first or not second or (gap := (second - first).as_number) is None:
        return False
    if one.length.bits is None or other.length.bits is None:
        return False
    # Modulo the size of the address space, since either address may have wrapped.
    gap, size = gap + other.offset - one.offset, 1 << first.width
    return one.length.bits <= gap % size <= size - other.length.bits


def after_a_store(function: Function, among: Container[Inst] | None = None) -> set[Inst]:
    found: set[Inst] = set()
    later: list[Block] = []
    for block in function.blocks:
        stores = (a.inst for a in accesses_of(block.insts) if a.writes and (among is None or a.inst in among))
        if store := next(stores, None):
            found.update(block.insts[block.insts.index(store) :])
            later += [edge.target for edge in block.edges]
    successors = {block: [edge.target for edge in block.edges] for block in function.blocks}
    return found.union(inst for block in closure(later, successors) for inst in block.insts)


class _Builder(Traversal[Walk]):
    def __init__(
        self, inspector: Inspector, c: Compilation, kernel: Function, shortcuts: Sequence[Shortcut[Walk]]
    ) -> None:
        super().__init__(c.module, inspector.plan, kernel, shortcuts)
        self.inspector, b = inspector, self.b
        self.mispredicted = b.new_block()
        self.largest = {name: Largest(b, abi.inspector_total(name)) for name in abi.INSPECTOR_TOTALS}
        self.work = Variable(b, constant(I64, 0))
        self.extents = {
            walk: AddressRanges(c, b, number, *self._guesses(walk)) for number, walk in enumerate(inspector.walks)
        }
        self.place: list[Value] = []  # the iteration of each loop of the grid
        frame = self.plan.iteration.frame
        self.pad = frame and InspectorFrame(self.threads.scope, self.plan.iteration, frame)

    def _guesses(self, walk: Walk) -> tuple[Value, list[Value], list[Value]]:
        def evaluate(polynomial: Polynomial, signed: bool = True) -> Value:
            return self.b.resize(self.plan.evolution.evaluate(self.threads.scope, polynomial), I64, signed)

        return evaluate(walk.start, signed=False), [*map(evaluate, walk.steps)], [*map(evaluate, walk.periods)]

    def build(self) -> None:
        b, threads = self.b, self.threads
        with b.when(b.apply("eq", threads.first, 0)):
            self._note_fixed_groups()
            self._note_closed_forms()
        if self.pad:
            self.pad.start()
        done, turns = b.new_block(), Variable(b, constant(I32, 0))
        is_light = sum(shortcut.groups is not None for shortcut in self.shortcuts) == len(self.plan.inner_loops)
        with b.count(threads.first, threads.count, threads.step) as number:
            from_the_end = b.mul(b.sub(threads.count, number), 1 + self.inspector.flags_mispredictions)
            with b.when(b.apply("eq", b.apply("and", turns.get(), _BATCH - 1 if is_light else 0), 0)):
                b.leave_if(b.apply("gt_u", self.largest["stop"].read(), from_the_end), done)
            turns.set(b.add(turns.get(), 1))
            self._measure_iteration(number)
            onward = b.block
            for flag, stopped in enumerate((self.stopped, self.mispredicted)):
                b.block = stopped
                self.largest["stop"].note(b.add(from_the_end, flag))
                b.jump(done)
            b.block = onward
        b.fall_into(done)
        publish(b, self.largest.values())
        for extents in self.extents.values():
            extents.publish()
        if self.pad:
            self.pad.publish()

    def _measure_iteration(self, number: Value) -> None:
        b, plan, scope = self.b, self.plan, self.threads.scope.extended()
        self.place = plan.split(scope, number)
        self.work.set(constant(I64, 0))
        if self.pad:
            self.pad.number = number
        self.visit(scope, number)
        self.largest["work"].note(self.work.get())
        for walk, extents in self.extents.items():  # it would trap
            if walk not in self.inspector.closed_forms:
                b.leave_if(extents.exceed(memory_size(b, walk.memory)), self.stopped)

    def _note_closed_forms(self) -> None:
        scope, count = self.threads.scope.extended(), self.threads.count
        for walk, groups in self.inspector.closed_forms.items():
            for stream in groups:
                footprint = Footprint(self.plan.evolution, scope, stream, count)
                self.extents[walk].note_all(footprint, self.b.sub(count, 1))
                self._note_alignment(footprint.misalignment())

    def _note_fixed_groups(self) -> None:
        scope = self.threads.scope.extended()
        for number, stream in enumerate(self.inspector.fixed, start=len(self.extents)):
            footprint = Footprint(self.plan.evolution, scope, stream, constant(I64, 1))
            AddressRanges.publish_fixed(self.b, number, footprint)
            self._note_alignment(footprint.misalignment())

    def _note_alignment(self, misalignment: tuple[Value, Value]) -> None:
        for name, bits in zip(("misaligned", "misaligned_words"), misalignment, strict=True):
            self.largest[name].note(bits)

    def note_count(self, loop: Loop, count: Value) -> None:
        self.largest["longest"].note(count)
        # Within a loop that the lanes share, each sees only its own part of the work.
        self.work.set(self.b.add(self.work.get(), self.b.mul(count, self.threads.lanes if loop.parent else 1)))

    def note_stream(self, group: Walk, footprint: Footprint, trips: Value) -> None:
        self.extents[group].note_loop(self.place, footprint)
        self._note_alignment(footprint.misalignment())

    def note_access(self, original: Inst, access: Access) -> None:
        if walk := self.inspector.walk_of(original, access.writes):
            misalignment = self.extents[walk].note_access(self.place, access)
            if original.args[0] not in self.inspector.from_memory:
                self._note_alignment(misalignment)

    def replace(self, inst: Inst) -> list[Value] | None:
        if isinstance(inst.op, ops.TrapIf):
            self.b.leave_if(inst.args[0], self.mispredicted if inst.op.kind == MISPREDICTED else self.stopped)
        elif isinstance(inst.op, ops.Measure):
            self.largest[inst.op.name].note(inst.args[0])
        elif self.pad:
            return self.pad.access(self.b, inst)
        return super().replace(inst)
