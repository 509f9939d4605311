"""Builds the kernel that measures a nest's footprints, where they have no closed form.

It is the nest itself with no stores, sliced down to what addresses and stops depend on. It steps over each counted
innermost loop in one go, so for most nests it does the work of one row or cell per thread. Since it runs the real
control flow, it is exact whatever the unrolling, peeling or triangular bounds. `runtime.survey` judges what it finds.

Its loads see memory as it was before the nest. That is what the real ones see too if no iteration writes what another
reads, and if a load that comes after a store in its own iteration reads nothing that is written at all.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from functools import cached_property

from ... import abi, traps
from ...ir import ops
from ...ir.builder import Builder, Variable, rewrite, splice
from ...ir.core import Block, Edge, Function, Inst, TensorWasmOp, Value, constant
from ...ir.loops import find_loops
from ...ir.slices import Scope
from ...ir.types import I32, I64, ElemType
from ...manifest import SurveyedStream, Surveying, Tracing
from ..addresses import fits, memory_size
from ..flows import closure
from ..polynomial import Polynomial
from ..simplify import simplify
from ..slicing import keep_only
from ..state import Compilation
from .candidates import Candidates
from .evolution import Evolution
from .extents import Extents, Largest, publish
from .footprints import (
    MAX_ADDRESS,
    Access,
    Footprint,
    Stream,
    accesses_of,
    find_streams,
    from_memory,
    is_small_table,
    region_streams,
)
from .iteration import STALE_READ
from .plan import Plan
from .reasons import StaysSerial
from .scratchpad import SurveyPad, steers
from .shortcuts import Shortcut, find_shortcuts
from .strides import Walk, find_walks
from .teams import Teams
from .threads import Threads
from .trace import build_trace, grain_of

# An iteration that will never really run may loop without end on stale data. Past this, the nest runs serially.
_MOST_TURNS = 1 << 24
_TURNS_PER_POLL = 1 << 12
_BATCH = 8  # iterations without loops: one alone costs less than a thread's start, its poll and its atomics


class Survey:
    """Making one raises StaysSerial where the test would be sure to fail."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        evolution = plan.evolution
        tables = [access for access in plan.accesses if is_small_table(evolution, access)]
        measured = [access for access in plan.accesses if access not in tables]
        if (fixed := find_streams(evolution, tables)) is None:
            raise StaysSerial("it reads an address that no memory has")
        self.fixed = [*fixed, *region_streams(evolution, plan.regions)]
        self.walks = find_walks(evolution, [level.number for level in plan.levels], measured)
        most = abi.PAD_STREAMS if plan.iteration.frame else abi.SURVEY_STREAMS
        if len(self.walks) + len(self.fixed) > most:
            raise StaysSerial(f"it goes through more than {most} places at once")
        self.flags_stale_reads = any(i.op == ops.TrapIf(STALE_READ) for i in plan.iteration.function.insts())
        self._walks = {(access.inst, access.writes): walk for walk in self.walks for access in walk.accesses}

    @cached_property
    def from_memory(self) -> dict[Value, None]:
        return from_memory(self.plan.iteration.function)

    @cached_property
    def closed_forms(self) -> dict[Walk, list[Stream]]:
        always = self.plan.iteration.always_run()
        return {walk: found for walk in self.walks if (found := self._closed_form(walk, always))}

    def _closed_form(self, walk: Walk, always: Container[Inst]) -> list[Stream] | None:
        """One thread can measure such a walk for all iterations."""
        evolution = self.plan.evolution
        is_plain = all(access.inst in always and evolution.affine(access.address) for access in walk.accesses)
        return None if not is_plain or walk.periods or self.plan.levels else find_streams(evolution, walk.accesses)

    def walk_of(self, inst: Inst, writes: bool) -> Walk | None:
        """Unless it has a closed form."""
        walk = self._walks.get((inst, writes))
        return None if walk in self.closed_forms else walk

    def build(
        self, c: Compilation, kernel: Function, teams: Teams | None = None, trace: Function | None = None
    ) -> Surveying:
        """Builds `trace` too, and names it in the result if it may be of use."""
        body, first = self.plan.iteration.function, kernel.entry
        shortcuts = list(find_shortcuts(Candidates(c.module, body), self.walk_of, self.from_memory))
        while True:
            first.insts, kernel.blocks = [], [first]
            builder = _Builder(self, c, kernel, shortcuts)
            kept = set(builder.build().insts())
            # What a skipped iteration would have computed is unknown. If that is needed, the loop must run whole.
            needed = {id(shortcut) for inst, shortcut in builder.unknowns.items() if inst in kept}
            if not needed:
                break
            shortcuts = [shortcut for shortcut in shortcuts if id(shortcut) not in needed]
        has_loops = any(loop.parent for loop in find_loops(kernel))
        _limit_turns(c, kernel)
        stale = self._stale({inst for inst, twin in builder.twins.items() if twin in kept})
        tracing, stale_in_trace = self._build_trace(c, trace) if trace else (None, set())
        streams = [
            SurveyedStream(
                walk.memory,
                walk.writes,
                is_isolated=any(access.inst in stale for access in walk.accesses),
                is_isolated_in_teams=bool(teams and _has_a_load(walk, teams.unknown_loads)),
                is_distant=bool(teams and _has_a_load(walk, teams.distant_loads)),
                tally=walk.tally,
                is_traced=bool(tracing) and walk.is_doubtful,
                is_isolated_if_traced=any(access.inst in stale_in_trace for access in walk.accesses),
            )
            for walk in self.walks
        ]
        streams += [SurveyedStream(stream.memory, stream.writes, is_isolated=True) for stream in self.fixed]
        return Surveying(
            tuple(streams),
            has_teams=has_loops and any(shortcut.streams is None for shortcut in shortcuts),
            batch=1 if has_loops else _BATCH,
            is_repeatable=_is_repeatable(kernel),
            trace=tracing,
            grains=frame.size // frame.grain if (frame := self.plan.iteration.frame) else 0,
            flags_stale_reads=self.flags_stale_reads,
        )

    @property
    def may_need_a_trace(self) -> bool:
        iteration = self.plan.iteration
        memories = {walk.memory for walk in self.walks if walk.is_doubtful}
        return len(memories) == 1 and not (iteration.frame and steers(iteration.function))

    def _build_trace(self, c: Compilation, kernel: Function) -> tuple[Tracing | None, set[Inst]]:
        walks = [walk for walk in self.walks if walk.is_doubtful]
        stale = self._stale(build_trace(c.module, self.plan, walks, kernel))
        if any(access.inst in stale for walk in walks for access in walk.accesses):
            return None, set()
        _limit_turns(c, kernel, is_in_a_loop=False)
        return Tracing(grain_of(walks), _is_repeatable(kernel)), stale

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


def _has_a_load(walk: Walk, offsets: Container[int | None]) -> bool:
    return not walk.writes and any(access.inst.offset in offsets for access in walk.accesses)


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


class _Builder:
    def __init__(self, survey: Survey, c: Compilation, kernel: Function, shortcuts: Sequence[Shortcut]) -> None:
        self.survey, self.plan, self.shortcuts = survey, survey.plan, shortcuts
        self.b = b = Builder(c.module, kernel)
        self.threads = Threads(b, self.plan, has_teams=True)
        self.stopped, self.stopped_by_stale_read = b.new_block(), b.new_block()
        self.largest = {name: Largest(b, abi.survey_total(name)) for name in abi.SURVEY_TOTALS}
        self.work = Variable(b, constant(I64, 0))
        self.extents = {walk: Extents(c, b, number, *self._guesses(walk)) for number, walk in enumerate(survey.walks)}
        self.place: list[Value] = []  # the iteration of each loop of the grid
        self.twins: dict[Inst, Inst] = {}  # in the kernel, of the iteration's instructions
        self.unknowns: dict[Inst, Shortcut] = {}
        frame = self.plan.iteration.frame
        self.pad = frame and SurveyPad(self.threads.scope, self.plan.iteration, frame)

    def _guesses(self, walk: Walk) -> tuple[Value, list[Value], list[Value]]:
        def evaluate(polynomial: Polynomial, signed: bool = True) -> Value:
            return self.b.resize(self.plan.evolution.evaluate(self.threads.scope, polynomial), I64, signed)

        return evaluate(walk.start, signed=False), [*map(evaluate, walk.steps)], [*map(evaluate, walk.periods)]

    def build(self) -> Function:
        b, threads = self.b, self.threads
        with b.when(b.apply("eq", threads.first, 0)):
            self._note_fixed_streams()
            self._note_closed_forms()
        if self.pad:
            self.pad.start()
        done, turns = b.new_block(), Variable(b, constant(I32, 0))
        is_light = sum(shortcut.streams is not None for shortcut in self.shortcuts) == len(self.plan.inner_loops)
        with b.count(threads.first, threads.count, threads.step) as number:
            from_the_end = b.mul(b.sub(threads.count, number), 1 + self.survey.flags_stale_reads)
            with b.when(b.apply("eq", b.apply("and", turns.get(), _BATCH - 1 if is_light else 0), 0)):
                b.leave_if(b.apply("gt_u", self.largest["stop"].read(), from_the_end), done)
            turns.set(b.add(turns.get(), 1))
            self._measure_iteration(number)
            onward = b.block
            for flag, stopped in enumerate((self.stopped, self.stopped_by_stale_read)):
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
        b.return_()
        keep_only(b.finish(), lambda inst: isinstance(inst.op, ops.RawAtomic | ops.RawStore))
        simplify(b.function)
        return b.function

    def _measure_iteration(self, number: Value) -> None:
        b, plan, scope = self.b, self.plan, self.threads.scope.extended()
        self.place = plan.split(scope, number)
        self.work.set(constant(I64, 0))
        _, copies, values = splice(b, plan.iteration.function, plan.arguments(scope, number, plan.identities))
        after = b.block
        self.twins = {old: new for block in copies for old, new in zip(block.insts, copies[block].insts, strict=True)}
        edges = {
            old: new for inst, twin in self.twins.items() for old, new in zip(inst.edges, twin.edges, strict=False)
        }
        for shortcut in self.shortcuts:
            inputs = shortcut.evolution.iteration.inputs
            scope = Scope(b, {param: values.get(value, value) for param, value in inputs.items()})
            self._take(shortcut, scope, copies[shortcut.loop.header], edges)
        if self.pad:
            self.pad.number = number
        self._note_accesses(list(copies.values()))
        b.block = after
        self.largest["work"].note(self.work.get())
        for walk, extents in self.extents.items():  # it would trap
            if walk not in self.survey.closed_forms:
                b.leave_if(extents.exceed(memory_size(b, walk.memory)), self.stopped)

    def _note_closed_forms(self) -> None:
        scope, count = self.threads.scope.extended(), self.threads.count
        for walk, streams in self.survey.closed_forms.items():
            for stream in streams:
                footprint = Footprint(self.plan.evolution, scope, stream, count)
                self.extents[walk].note_all(footprint, self.b.sub(count, 1))
                self._note_alignment(footprint.misalignment())

    def _note_fixed_streams(self) -> None:
        scope = self.threads.scope.extended()
        for number, stream in enumerate(self.survey.fixed, start=len(self.extents)):
            footprint = Footprint(self.plan.evolution, scope, stream, constant(I64, 1))
            Extents.publish_fixed(self.b, number, footprint)
            self._note_alignment(footprint.misalignment())

    def _note_alignment(self, misalignment: tuple[Value, Value]) -> None:
        for name, bits in zip(("misaligned", "misaligned_words"), misalignment, strict=True):
            self.largest[name].note(bits)

    def _take(self, shortcut: Shortcut, scope: Scope, header: Block, edges: dict[Edge, Edge]) -> None:
        """Every lane ends with the loop's last iteration, which leaves it for real. Coming round again is a stop."""
        b, evolution, loop = self.b, shortcut.evolution, shortcut.loop
        way_in = edges[loop.entry_edges[0]]
        b.block = way_in.target = b.new_block()
        way_in.args = []
        last = count = shortcut.trips.count(scope)
        if evolution.iteration.last_test:
            b.leave_if(b.apply("eq", count, 0), self.stopped)
            last = b.sub(count, 1)
        self.largest["longest"].note(count)
        # Within a loop that the lanes share, each sees only its own part of the work.
        self.work.set(b.add(self.work.get(), b.mul(count, self.threads.lanes if loop.parent else 1)))
        if shortcut.streams is not None:
            self._note_loop(shortcut, scope, last if shortcut.tests_first and last is count else b.add(last, 1))

        turn, again = b.new_block([I64]), self.stopped
        (number,) = b.fall_into(turn, [self.threads.lane if shortcut.streams is None else last])
        number = b.apply("min_u", number, last)
        args = [
            evolution.at(scope, carried, number)
            if carried in evolution.steps
            else self._unknown(carried.param, shortcut)
            for carried in evolution.iteration.carried
        ]
        b.jump(header, args)
        if shortcut.streams is None:
            b.block = again = b.new_block()
            b.leave_if(b.apply("eq", number, last), self.stopped)
            b.jump(turn, [b.add(number, self.threads.lanes)])
        for edge in loop.back_edges:
            edges[edge].target, edges[edge].args = again, []

    def _unknown(self, like: Value, shortcut: Shortcut) -> Value:
        value = self.b.emit(ops.Unknown(like.type))
        self.unknowns[self.b.block.insts[-1]] = shortcut
        return value

    def _note_loop(self, shortcut: Shortcut, scope: Scope, trips: Value) -> None:
        b, scope = self.b, scope.extended()
        with b.when(b.apply("ne", trips, 0)):
            for walk, stream in shortcut.streams or ():
                footprint = Footprint(shortcut.evolution, scope, stream, trips)
                b.leave_if(b.negate(footprint.is_sane), self.stopped)
                self.extents[walk].note_loop(self.place, footprint)
                self._note_alignment(footprint.misalignment())

    def _note_accesses(self, blocks: list[Block]) -> None:
        stepped_over = {inst for shortcut in self.shortcuts if shortcut.streams is not None for inst in shortcut.insts}
        originals = {new: old for old, new in self.twins.items()}

        def note(b: Builder, inst: Inst) -> list[Value] | None:
            if isinstance(inst.op, ops.TrapIf):
                b.leave_if(inst.args[0], self.stopped_by_stale_read if inst.op.kind == STALE_READ else self.stopped)
                return []
            if self.pad and isinstance(inst.op, ops.RawAccess):
                return self.pad.access(b, inst)
            if isinstance(inst.op, ops.Measure):
                self.largest[inst.op.name].note(inst.args[0])
            for access in accesses_of([] if originals[inst] in stepped_over else [inst]):
                if walk := self.survey.walk_of(originals[inst], access.writes):
                    misalignment = self.extents[walk].note_access(self.place, access)
                    if originals[inst].args[0] not in self.survey.from_memory:
                        self._note_alignment(misalignment)
            if isinstance(inst.op, ops.LoadUnified):
                inst.args[0] = _within_memory(b, inst.op, inst.args[0])
            return None if inst.results else []

        self.b.rewrite_blocks(
            blocks, (ops.TrapIf, ops.Measure, ops.MemoryAccess, ops.MemoryOp, ops.Atomic, ops.RawAccess), note
        )


def _within_memory(b: Builder, load: ops.LoadUnified, address: Value) -> Value:
    """An iteration after a stop must not trap. If one before it leaves memory, its extents show that."""
    length = constant(I64, min(load.offset + load.size, MAX_ADDRESS))
    return b.select(fits(b, b.resize(address, I64), length, memory_size(b, load.memory)), address, 0)


def _limit_turns(c: Compilation, kernel: Function, is_in_a_loop: bool = True) -> None:
    heads = {loop.header.insts[0] for loop in find_loops(kernel) if loop.parent or not is_in_a_loop}
    turns: list[Variable] = []

    def tick(b: Builder, inst: Inst) -> None:
        if inst in heads:
            turns[0].set(b.add(turns[0].get(), 1))
            with b.when(b.apply("eq", b.apply("and", turns[0].get(), _TURNS_PER_POLL - 1), 0)):
                code = b.emit(ops.RawLoad(ElemType.I32, offset=abi.TRAP_CODE, volatile=True), b.ambient(abi.CONTEXT))
                b.trap_if(b.any(b.apply("ne", code, 0), b.apply("ge_u", turns[0].get(), _MOST_TURNS)), traps.SURVEY)

    if heads:
        rewrite(c.module, kernel, TensorWasmOp, tick, lambda b: turns.append(Variable(b, constant(I32, 0))))
