"""Builds the inspector: a kernel that measures which bytes a nest touches, where that has no closed form.

This is the inspector of the inspector-executor method (Saltz, Mirchandaney and Crowley, 1991). It is the nest itself
with no stores, sliced down to what its addresses and side exits depend on. It runs the real control flow, so it can
follow a gather, a search or a triangle. It steps over each counted innermost loop in one go (`traversal.py`), and
notes address ranges (`address_ranges.py`) that the host then judges (`runtime/loops/findings.py`).

Its loads see memory as it was before the nest. The real loads see the same if two things hold, and the host tests both.
No iteration may write what another reads. And a *stale* load, which comes after a store in its own iteration, may read
nothing that is written at all.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from functools import cached_property, partial

from .. import abi
from ..abi.loop_launch import GroupRules, Inspection, ShadowTest
from ..abi.regions import Region, overlap
from ..analysis.flows import closure, forward_flows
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
from .array_groups import ArrayGroup
from .candidates import Candidates
from .evolution import Evolution
from .footprints import (
    Access,
    AccessGroup,
    Footprint,
    accesses_of,
    find_groups,
    from_memory,
    promoted_groups,
)
from .iteration import MISPREDICTED
from .plan import Plan
from .privatise import InspectorFrame, steers
from .reasons import Serial
from .shadow_arrays import ShadowKernel
from .threads import ignored_inputs
from .traversal import Shortcut, Traversal, build_traversal, find_shortcuts, find_skips, limit_iterations
from .warps import WarpMapping

_BATCH = 8  # iterations without loops: one alone costs less than a thread's start, its poll and its atomics


def find_inspector(plan: Plan, measured: list[ArrayGroup]) -> Inspector | Serial:
    evolution = plan.evolution
    tables = [access for access in plan.accesses if plan.is_table(access)]
    if (fixed := find_groups(evolution, tables)) is None:
        return Serial("it reads an address that no memory has")
    fixed += promoted_groups(evolution, plan.promoted)
    most = abi.GROUPS_BESIDE_FRAME if plan.iteration.frame else abi.INSPECTOR_GROUPS
    if len(measured) + len(fixed) > most:
        return Serial(f"it goes through more than {most} places at once")
    return Inspector(plan, measured, fixed)


class Inspector:
    """The `measured` groups move from one iteration to the next, and the `fixed` ones do not."""

    def __init__(self, plan: Plan, measured: list[ArrayGroup], fixed: list[AccessGroup]) -> None:
        self.plan, self.measured, self.fixed = plan, measured, fixed
        self.flags_mispredictions = ops.TrapIf(MISPREDICTED) in (inst.op for inst in plan.iteration.function.insts())
        self._groups = {(access.inst, access.writes): group for group in self.measured for access in group.accesses}

    @cached_property
    def from_memory(self) -> dict[Value, None]:
        return from_memory(self.plan.iteration.function)

    @cached_property
    def affine_groups(self) -> dict[ArrayGroup, list[AccessGroup]]:
        always = self.plan.iteration.always_run()
        return {group: found for group in self.measured if (found := self._as_affine(group, always))}

    def _as_affine(self, group: ArrayGroup, always: Container[Inst]) -> list[AccessGroup] | None:
        """One thread can measure such a group for all iterations."""
        evolution = self.plan.evolution
        is_plain = all(access.inst in always and evolution.affine(access.address) for access in group.accesses)
        return None if not is_plain or group.periods or self.plan.levels else find_groups(evolution, group.accesses)

    def group_of(self, inst: Inst, writes: bool) -> ArrayGroup | None:
        """Unless it is affine."""
        group = self._groups.get((inst, writes))
        return None if group in self.affine_groups else group

    def build(
        self, c: Compilation, kernel: Function, warps: WarpMapping | None = None, shadow_test: Function | None = None
    ) -> Inspection:
        """Fills in `kernel`, and `shadow_test` if there is one."""
        candidates = Candidates(c.module, self.plan.iteration.function)
        self.plan.inner_loops = candidates.loops  # which now have preheaders
        shortcuts = list(find_shortcuts(candidates, self.group_of, self.from_memory))
        built = build_traversal(partial(_Builder, self, c, kernel), shortcuts)
        inner_loops = [loop for loop in find_loops(kernel) if loop.parent]
        limit_iterations(c.module, kernel, inner_loops)
        stale = self._stale(built.kept)
        shadowing, stale_if_shadowed = None, set[Inst]()
        if shadow_test:
            shadowing, stale_if_shadowed = self._build_shadow_test(c, shadow_test, candidates, stale)
        groups = [
            changed(
                describe(self.plan, group.accesses, warps),
                is_isolated=any(access.inst in stale for access in group.accesses),
                is_scattered=group.writes and any(access.address in self.from_memory for access in group.accesses),
                has_cursor=bool(group.cursor),
                steers=any(access.inst in built.kept for access in group.accesses),
                is_shadowed=bool(shadowing) and group.memory in self._doubtful_memories,
                is_isolated_if_shadowed=any(access.inst in stale_if_shadowed for access in group.accesses),
            )
            for group in self.measured
        ]
        groups += [
            changed(describe_fixed(group), is_shadowed=bool(shadowing) and group in self._shadowed_fixed)
            for group in self.fixed
        ]
        return Inspection(
            tuple(groups),
            uses_warps=bool(inner_loops) and any(shortcut.groups is None for shortcut in built.shortcuts),
            batch=1 if inner_loops else _BATCH,
            is_repeatable=self._is_repeatable(kernel),
            shadow_test=shadowing,
            grains=frame.size // frame.grain if (frame := self.plan.iteration.frame) else 0,
            flags_mispredictions=self.flags_mispredictions,
            ignored=tuple(sorted(_unused_inputs(kernel) & _unused_inputs(shadow_test or kernel))),
        )

    @cached_property
    def skips(self) -> dict[Inst, int]:
        """Those that stale loads of a written array decide. To go by such a load would fail the test."""
        written = {group.array for group in self.measured if group.writes}
        groups = (group for group in self.measured if group.array in written and not group.writes)
        loads = {access.inst for group in groups for access in group.accesses}
        function = self.plan.iteration.function
        if not any(len(block.edges) == 2 and block.insts[-1].args[0] in self.from_memory for block in function.blocks):
            return {}
        stale = (inst.result for inst in self._stale(loads) if inst.results)
        return find_skips(self.plan, closure(stale, forward_flows(function)))

    @cached_property
    def _doubtful_memories(self) -> set[int]:
        return {group.memory for group in self.measured if group.is_doubtful}

    @property
    def _shadowed_fixed(self) -> list[AccessGroup]:
        return [group for group in self.fixed if group.memory in self._doubtful_memories and not group.writes]

    @property
    def may_need_shadow_test(self) -> bool:
        plan, iteration = self.plan, self.plan.iteration
        if plan.is_pipelined or plan.is_split or plan.earlier_phases:
            return False
        return len(self._doubtful_memories) == 1 and not (iteration.frame and steers(iteration.function))

    @property
    def shadow_grain(self) -> int:
        return min(access.grain for group in self.measured if group.is_doubtful for access in group.accesses)

    @property
    def may_have_last_writers(self) -> bool:
        """Whether it scatters to an array that it does not read, and all that it stores are whole grains."""
        stores = [access for access in self.plan.accesses if access.writes]
        read = {group.array for group in self.measured if not group.writes}
        scatters = [group for group in self.measured if group.writes and group.accesses[0].address in self.from_memory]
        if not self._doubtful_memories or self.plan.iteration.frame or all(group.array in read for group in scatters):
            return False
        are_whole = (type(a.inst.op) is ops.StoreUnified and a.alignment % self.shadow_grain == 0 for a in stores)
        return all(are_whole) and len({store.memory for store in stores}) == 1

    def _build_shadow_test(
        self, c: Compilation, kernel: Function, candidates: Candidates, stale: set[Inst]
    ) -> tuple[ShadowTest, set[Inst]]:
        """Also gives the loads that are stale in either kernel. The first build shows which they are."""
        accesses = [
            access for group in self.measured if group.memory in self._doubtful_memories for access in group.accesses
        ]
        by_inst = {(access.inst, access.writes): access for access in accesses}
        shortcuts = list(find_shortcuts(candidates, lambda *key: by_inst.get(key), self.from_memory))
        if self.may_have_last_writers:  # a mark with no store would keep an earlier store from being made
            shortcuts = [shortcut for shortcut in shortcuts if not shortcut.may_note_unmade_stores]
        grain, skips = self.shadow_grain, {} if self.may_have_last_writers else self.skips
        while True:
            make = partial(ShadowKernel, c, self.plan, kernel, accesses, self._shadowed_fixed, stale, grain, skips)
            built = build_traversal(make, shortcuts)
            if (found := self._stale(built.kept)) <= stale:
                break
            stale, shortcuts = stale | found, list(built.shortcuts)
        limit_iterations(c.module, kernel, find_loops(kernel))
        return ShadowTest(grain, self._is_repeatable(kernel), bool(built.shortcuts), built.rank_bits), stale

    def _stale(self, kept: Container[Inst]) -> set[Inst]:
        """The loads among these that may miss a store of their own iteration, in a kernel that makes none."""
        if self.plan.earlier_phases:  # or a store of an earlier launch
            return {access.inst for access in self.plan.accesses if access.inst in kept and not access.writes}
        stale = {inst for inst in after_a_store(self.plan.iteration.function) if inst in kept and inst.results}
        return stale - {load.inst for load in self.plan.accesses if load.inst in stale and self._is_fresh(load)}

    def _is_fresh(self, load: Access) -> bool:
        """Whether it plainly misses every store before it in its iteration, as in an unrolled update in place."""
        plan = self.plan
        near = {store.inst for store in plan.accesses if store.writes and not _are_apart(plan.evolution, load, store)}
        return load.inst not in after_a_store(plan.iteration.function, near)

    def _is_repeatable(self, kernel: Function) -> bool:
        temporaries = {ops.Ambient(abi.temporary(each.number)) for each in self.plan.temporaries}
        return not kernel.has((ops.LoadUnified, ops.GlobalGet)) and temporaries.isdisjoint(i.op for i in kernel.insts())


def _unused_inputs(kernel: Function) -> set[int]:
    return ignored_inputs(kernel, (value for inst in kernel.insts() for value in inst.args))


def describe_fixed(group: AccessGroup) -> GroupRules:
    return GroupRules(group.memory, group.writes, True, is_promoted=group.is_promoted, is_private=group.is_private)


def describe(plan: Plan, accesses: Sequence[Access], warps: WarpMapping | None) -> GroupRules:
    """The rules for a group of them."""
    first, loads = accesses[0], {access.inst.offset for access in accesses if not access.writes}
    order = [plan.order[access.inst] for access in accesses] if plan.is_distributed else [(0, 0)]
    return GroupRules(
        first.memory,
        first.writes,
        is_isolated=False,
        is_isolated_in_warps=bool(warps and loads & warps.unknown_loads),
        is_distant=bool(warps and loads & warps.distant_loads),
        histogram=first.histogram,
        phase=plan.phase_of(first),
        since=min(since for since, _ in order),
        until=max(until for _, until in order),
    )


def _are_apart(evolution: Evolution, one: Access, other: Access) -> bool:
    """Within one iteration."""
    first, second = evolution.affine(one.address), evolution.affine(other.address)
    if one.memory != other.memory or not first or not second or (gap := (second - first).as_number) is None:
        return False
    if one.length.bits is None or other.length.bits is None:
        return False
    # Either address may have wrapped, so the other is taken both above and below.
    space = 1 << first.width
    above = (gap + other.offset - one.offset) % space
    return not overlap(Region(0, one.length.bits), Region(above, other.length.bits, inner=((-space, 2),)))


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


class _Builder(Traversal[ArrayGroup]):
    def __init__(
        self, inspector: Inspector, c: Compilation, kernel: Function, shortcuts: Sequence[Shortcut[ArrayGroup]]
    ) -> None:
        super().__init__(c.module, inspector.plan, kernel, shortcuts, inspector.skips)
        self.inspector, b = inspector, self.b
        self.mispredicted = b.new_block()
        self.largest = {name: Largest(b, abi.inspector_total(name)) for name in abi.INSPECTOR_TOTALS}
        self.work = Variable(b, constant(I64, 0))
        self.ranges = {
            group: AddressRanges(c, b, number, *self._guesses(group), bool(group.cursor))
            for number, group in enumerate(inspector.measured)
        }
        self.place: list[Value] = []  # the iteration of each loop of the grid
        frame = self.plan.iteration.frame
        self.frame = frame and InspectorFrame(self.threads.scope, self.plan.iteration, frame)

    def _guesses(self, group: ArrayGroup) -> tuple[Value, list[Value], list[Value]]:
        def evaluate(polynomial: Polynomial, signed: bool = True) -> Value:
            return self.b.resize(self.plan.evolution.evaluate(self.threads.scope, polynomial), I64, signed)

        return evaluate(group.start, signed=False), [*map(evaluate, group.steps)], [*map(evaluate, group.periods)]

    def build(self) -> None:
        b, threads = self.b, self.threads
        with b.when(b.apply("eq", threads.first, 0)):
            self._note_fixed_groups()
            self._note_affine_groups()
        if self.frame:
            self.frame.start()
        done, visited = b.new_block(), Variable(b, constant(I32, 0))
        is_light = sum(shortcut.groups is not None for shortcut in self.shortcuts) == len(self.plan.inner_loops)
        with b.count(threads.first, threads.count, threads.step) as number:
            from_the_end = b.mul(b.sub(threads.count, number), 1 + self.inspector.flags_mispredictions)
            with b.when(b.apply("eq", b.apply("and", visited.get(), _BATCH - 1 if is_light else 0), 0)):
                earliest_exit = self.largest["side_exit"].read(b.ambient(abi.CONTEXT))
                b.leave_if(b.apply("gt_u", earliest_exit, from_the_end), done)
            visited.set(b.add(visited.get(), 1))
            self._measure_iteration(number)
            onward = b.block
            for flag, target in enumerate((self.side_exit, self.mispredicted)):
                b.block = target
                self.largest["side_exit"].note(b.add(from_the_end, flag))
                b.jump(done)
            b.block = onward
        b.fall_into(done)
        publish(b, self.largest.values())
        for ranges in self.ranges.values():
            ranges.publish()
        if self.frame:
            self.frame.publish()

    def _measure_iteration(self, number: Value) -> None:
        b, plan, scope = self.b, self.plan, self.threads.scope.extended()
        self.place = plan.split(scope, number)
        self.work.set(constant(I64, 0))
        if self.frame:
            self.frame.number = number
        for group, ranges in self.ranges.items():
            if cursor := group.cursor:
                counts = (cursor.counts.load(b, b.add(number, later)) for later in (0, 1))
                ranges.note_cursor(*(b.mul(b.resize(b.resize(count, I32), I64, True), cursor.size) for count in counts))
        self.visit(scope, number)
        self.largest["work"].note(self.work.get())
        for group, ranges in self.ranges.items():  # an iteration that leaves memory would trap
            if group not in self.inspector.affine_groups:
                b.leave_if(ranges.exceed(memory_size(b, group.memory)), self.side_exit)

    def _note_affine_groups(self) -> None:
        scope, count = self.threads.scope.extended(), self.threads.count
        for group, groups in self.inspector.affine_groups.items():
            for part in groups:
                footprint = Footprint(self.plan.evolution, scope, part, count)
                self.ranges[group].note_all(footprint, self.b.sub(count, 1))
                self._note_alignment(footprint.misalignment())

    def _note_fixed_groups(self) -> None:
        scope = self.threads.scope.extended()
        for number, group in enumerate(self.inspector.fixed, start=len(self.ranges)):
            footprint = Footprint(self.plan.evolution, scope, group, constant(I64, 1))
            AddressRanges.publish_fixed(self.b, number, footprint)
            self._note_alignment(footprint.misalignment())

    def _note_alignment(self, misalignment: tuple[Value, Value]) -> None:
        for name, bits in zip(("misaligned", "misaligned_words"), misalignment, strict=True):
            self.largest[name].note(bits)

    def note_count(self, loop: Loop, count: Value) -> None:
        self.largest["longest"].note(count)
        # Within a loop that the lanes share, each sees only its own part of the work.
        self.work.set(self.b.add(self.work.get(), self.b.mul(count, self.threads.lanes if loop.parent else 1)))

    def note_loop(self, group: ArrayGroup, footprint: Footprint, trips: Value) -> None:
        self.ranges[group].note_loop(self.place, footprint)
        self._note_alignment(footprint.misalignment())

    def note_access(self, original: Inst, access: Access) -> None:
        if group := self.inspector.group_of(original, access.writes):
            misalignment = self.ranges[group].note_access(self.place, access)
            if original.args[0] not in self.inspector.from_memory:
                self._note_alignment(misalignment)

    def replace(self, inst: Inst) -> list[Value] | None:
        if isinstance(inst.op, ops.TrapIf):
            self.b.leave_if(inst.args[0], self.mispredicted if inst.op.kind == MISPREDICTED else self.side_exit)
        elif isinstance(inst.op, ops.Measure):
            self.largest[inst.op.name].note(inst.args[0])
        elif self.frame:
            return self.frame.access(self.b, inst)
        return super().replace(inst)
