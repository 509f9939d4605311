"""The inner loops that an inspector need not run whole: those that it can step over, or share among a warp's lanes.

Builds a kernel that goes through a nest's iterations without storing, as both the inspector and the trace do.

It steps over each counted innermost loop in one go, and the lanes of a warp share a counted loop around those. A
subclass says what to note about each access. Whatever its notes do not depend on is sliced away.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from .. import abi
from ..abi import traps
from ..analysis.loops import Loop
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder, Variable, rewrite, splice
from ..ir.core import Block, Edge, Function, Inst, Module, TensorWasmOp, Value, constant
from ..ir.types import I32, I64, ElemType
from ..passes.addresses import fits, memory_size
from ..passes.simplify import simplify
from ..passes.slicing import keep_only
from .candidates import Candidates
from .evolution import Evolution
from .footprints import MAX_ADDRESS, Access, AccessGroup, Footprint, accesses_of, find_groups
from .plan import Plan
from .threads import Threads
from .trips import Trips

Group = TypeVar("Group")  # of accesses that may be measured as one
GroupOf = Callable[[Inst, bool], Group | None]  # for an instruction's store, or else its load


@dataclass(eq=False)
class Shortcut(Generic[Group]):
    """A counted loop. With `groups`, its footprints have a closed form."""

    loop: Loop
    evolution: Evolution
    trips: Trips
    insts: list[Inst]
    groups: list[tuple[Group, AccessGroup]] | None = None

    @property
    def tests_first(self) -> bool:
        """Whether its last visit to the header touches nothing. Any other exit may come after every access."""
        return _exits(self.loop) == [self.loop.header] and not any(accesses_of(self.loop.header.insts))


def find_shortcuts(
    candidates: Candidates, group_of: GroupOf[Group], from_memory: Container[Value]
) -> Iterator[Shortcut[Group]]:
    for loop in (loop for loop in candidates.loops if not loop.parent or not loop.children):
        if any(isinstance(inst.op, ops.RawAccess) for inst in candidates.insts(loop)):
            continue  # it reaches a private frame, where the order of its iterations matters
        iteration = candidates.iteration(loop)
        if iteration.last_test and len(_exits(loop)) > 1:
            iteration.give_up_last_test()
        if not iteration.comes_round:
            continue
        evolution = Evolution(iteration)
        trips, exits = Trips(evolution), {block.insts[-1].offset for block in _exits(loop)}
        if trips.counters and trips.last_test_is_counted and exits.isdisjoint(i.offset for i in trips.unsettled):
            shortcut: Shortcut[Group] = Shortcut(loop, evolution, trips, candidates.insts(loop))
            shortcut.groups = _closed_form(shortcut, group_of, from_memory)
            yield from [shortcut] * (shortcut.groups is not None or not loop.parent)


def _closed_form(
    shortcut: Shortcut[Group], group_of: GroupOf[Group], from_memory: Container[Value]
) -> list[tuple[Group, AccessGroup]] | None:
    evolution, inside = shortcut.evolution, set(shortcut.loop.blocks())
    # A branch on the index may keep an access from running off its array. One on data is taken both ways.
    branches = (i for i in shortcut.insts if len(i.edges) > 1 and all(edge.target in inside for edge in i.edges))
    measures = any(isinstance(inst.op, ops.Measure) for inst in shortcut.insts)
    if (
        measures
        or shortcut.loop.children
        or shortcut.trips.unsettled
        or any(i.args[0] not in from_memory for i in branches)
    ):
        return None
    by_group: dict[Group, list[Access]] = {}
    for access in accesses_of(evolution.iteration.function.insts()):
        if group := group_of(evolution.iteration.originals[access.inst], access.writes):
            by_group.setdefault(group, []).append(access)
            if not evolution.affine(access.address):
                return None
    found = {group: find_groups(evolution, accesses) for group, accesses in by_group.items()}
    return None if None in found.values() else [(group, s) for group, groups in found.items() for s in groups or ()]


def _exits(loop: Loop) -> list[Block]:
    inside = set(loop.blocks())
    return [block for block in loop.blocks() if any(edge.target not in inside for edge in block.edges)]


# An iteration that will never really run may loop without end on stale data. Past this, the nest runs serially.
_MOST_TURNS = 1 << 24
_TURNS_PER_POLL = 1 << 12
_VISITED = (ops.TrapIf, ops.Measure, ops.MemoryAccess, ops.MemoryOp, ops.Atomic, ops.RawAccess)


class Traversal(ABC, Generic[Group]):
    """Making one empties the kernel. An iteration that cannot be followed to its end goes to `stopped`."""

    def __init__(self, module: Module, plan: Plan, kernel: Function, shortcuts: Sequence[Shortcut[Group]]) -> None:
        kernel.entry.insts, kernel.blocks = [], [kernel.entry]
        self.plan, self.shortcuts = plan, shortcuts
        self.b = Builder(module, kernel)
        self.threads = Threads(self.b, plan, uses_warps=True)
        self.stopped = self.b.new_block()
        self.kept: set[Inst] = set()  # of the iteration's instructions, those that the finished kernel still runs
        self.needed_whole: list[Shortcut[Group]] = []  # it needs what their skipped iterations would have computed
        self._originals: dict[Inst, Inst] = {}
        self._unknowns: dict[Inst, Shortcut[Group]] = {}

    @abstractmethod
    def build(self) -> None:
        """Calls `visit` for the thread's iterations."""

    @abstractmethod
    def note_access(self, original: Inst, access: Access) -> None: ...

    @abstractmethod
    def note_stream(self, group: Group, footprint: Footprint, trips: Value) -> None:
        """For a loop that is stepped over."""

    def note_count(self, loop: Loop, count: Value) -> None:
        """For a loop that is stepped over or shared."""

    def replace(self, inst: Inst) -> list[Value] | None:
        """For a stop, a measurement or an access of the private frame."""
        return None if inst.results else []

    def finish(self) -> None:
        self.build()
        self.b.return_()
        kernel = self.b.finish()
        keep_only(kernel, lambda inst: isinstance(inst.op, ops.RawAtomic | ops.RawStore))
        simplify(kernel)
        self.kept = {self._originals[inst] for inst in kernel.insts() if inst in self._originals}
        self.needed_whole = [self._unknowns[inst] for inst in kernel.insts() if inst in self._unknowns]

    def visit(self, scope: Scope, number: Value) -> None:
        b, plan = self.b, self.plan
        _, copies, values = splice(b, plan.iteration.function, plan.arguments(scope, number, plan.identities))
        after = b.block
        self._originals = {
            new: old for block in copies for old, new in zip(block.insts, copies[block].insts, strict=True)
        }
        edges = {
            old: new for twin, inst in self._originals.items() for old, new in zip(inst.edges, twin.edges, strict=False)
        }
        for shortcut in self.shortcuts:
            inputs = shortcut.evolution.iteration.inputs
            scope = Scope(b, {param: values.get(value, value) for param, value in inputs.items()})
            self._take(shortcut, scope, copies[shortcut.loop.header], edges)
        self._note_accesses(list(copies.values()))
        b.block = after

    def _take(self, shortcut: Shortcut[Group], scope: Scope, header: Block, edges: dict[Edge, Edge]) -> None:
        """Every lane ends with the loop's last iteration, which leaves it for real. Coming round again is a stop."""
        b, evolution, loop = self.b, shortcut.evolution, shortcut.loop
        way_in = edges[loop.entry_edges[0]]
        b.block = way_in.target = b.new_block()
        way_in.args = []
        last = count = shortcut.trips.count(scope)
        if evolution.iteration.last_test:
            b.leave_if(b.apply("eq", count, 0), self.stopped)
            last = b.sub(count, 1)
        self.note_count(loop, count)
        if shortcut.groups is not None:
            self._note_groups(shortcut, scope, last if shortcut.tests_first and last is count else b.add(last, 1))

        turn, again = b.new_block([I64]), self.stopped
        (number,) = b.fall_into(turn, [self.threads.lane if shortcut.groups is None else last])
        number = b.apply("min_u", number, last)
        args = [
            evolution.at(scope, carried, number)
            if carried in evolution.steps
            else self._unknown(carried.param, shortcut)
            for carried in evolution.iteration.carried
        ]
        b.jump(header, args)
        if shortcut.groups is None:
            b.block = again = b.new_block()
            b.leave_if(b.apply("eq", number, last), self.stopped)
            b.jump(turn, [b.add(number, self.threads.lanes)])
        for edge in loop.back_edges:
            edges[edge].target, edges[edge].args = again, []

    def _unknown(self, like: Value, shortcut: Shortcut[Group]) -> Value:
        value = self.b.emit(ops.Unknown(like.type))
        self._unknowns[self.b.block.insts[-1]] = shortcut
        return value

    def _note_groups(self, shortcut: Shortcut[Group], scope: Scope, trips: Value) -> None:
        b, scope = self.b, scope.extended()
        with b.when(b.apply("ne", trips, 0)):
            for group, stream in shortcut.groups or ():
                footprint = Footprint(shortcut.evolution, scope, stream, trips)
                b.leave_if(b.negate(footprint.is_sane), self.stopped)
                self.note_stream(group, footprint, trips)

    def _note_accesses(self, blocks: list[Block]) -> None:
        stepped_over = {inst for shortcut in self.shortcuts if shortcut.groups is not None for inst in shortcut.insts}

        def note(b: Builder, inst: Inst) -> list[Value] | None:
            if isinstance(inst.op, ops.TrapIf | ops.Measure | ops.RawAccess):
                return self.replace(inst)
            for access in accesses_of([] if self._originals[inst] in stepped_over else [inst]):
                self.note_access(self._originals[inst], access)
            if isinstance(inst.op, ops.LoadUnified):
                inst.args[0] = _within_memory(b, inst.op, inst.args[0])
            return None if inst.results else []

        self.b.rewrite_blocks(blocks, _VISITED, note)


Built = TypeVar("Built", bound=Traversal[Any])


def build_traversal(make: Callable[[list[Shortcut[Any]]], Built], shortcuts: list[Shortcut[Any]]) -> Built:
    """With as many of the shortcuts as it can take."""
    while True:
        traversal = make(shortcuts)
        traversal.finish()
        if not traversal.needed_whole:
            return traversal
        shortcuts = [shortcut for shortcut in shortcuts if shortcut not in traversal.needed_whole]


def _within_memory(b: Builder, load: ops.LoadUnified, address: Value) -> Value:
    """An iteration after a stop must not trap. If one before it leaves memory, its extents show that."""
    length = constant(I64, min(load.offset + load.size, MAX_ADDRESS))
    return b.select(fits(b, b.resize(address, I64), length, memory_size(b, load.memory)), address, 0)


def limit_turns(module: Module, kernel: Function, loops: Iterable[Loop]) -> None:
    heads = {loop.header.insts[0] for loop in loops}
    turns: list[Variable] = []

    def tick(b: Builder, inst: Inst) -> None:
        if inst in heads:
            turns[0].set(b.add(turns[0].get(), 1))
            with b.when(b.apply("eq", b.apply("and", turns[0].get(), _TURNS_PER_POLL - 1), 0)):
                code = b.emit(ops.RawLoad(ElemType.I32, offset=abi.TRAP_CODE, volatile=True), b.ambient(abi.CONTEXT))
                b.trap_if(
                    b.any(b.apply("ne", code, 0), b.apply("ge_u", turns[0].get(), _MOST_TURNS)), traps.INSPECTOR_GAVE_UP
                )

    if heads:
        rewrite(module, kernel, TensorWasmOp, tick, lambda b: turns.append(Variable(b, constant(I32, 0))))
