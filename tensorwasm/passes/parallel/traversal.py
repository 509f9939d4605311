"""Builds a kernel that goes through a nest's iterations without storing, as both the survey and the trace do.

It steps over each counted innermost loop in one go, and the lanes of a warp share a counted loop around those. A
subclass says what to note about each access. Whatever its notes do not depend on is sliced away.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

from ... import abi, traps
from ...ir import ops
from ...ir.builder import Builder, Variable, rewrite, splice
from ...ir.core import Block, Edge, Function, Inst, Module, TensorWasmOp, Value, constant
from ...ir.loops import Loop
from ...ir.slices import Scope
from ...ir.types import I32, I64, ElemType
from ..addresses import fits, memory_size
from ..simplify import simplify
from ..slicing import keep_only
from .footprints import MAX_ADDRESS, Access, Footprint, accesses_of
from .plan import Plan
from .shortcuts import Group, Shortcut
from .threads import Threads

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
        self.threads = Threads(self.b, plan, has_teams=True)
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
        if shortcut.streams is not None:
            self._note_streams(shortcut, scope, last if shortcut.tests_first and last is count else b.add(last, 1))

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

    def _unknown(self, like: Value, shortcut: Shortcut[Group]) -> Value:
        value = self.b.emit(ops.Unknown(like.type))
        self._unknowns[self.b.block.insts[-1]] = shortcut
        return value

    def _note_streams(self, shortcut: Shortcut[Group], scope: Scope, trips: Value) -> None:
        b, scope = self.b, scope.extended()
        with b.when(b.apply("ne", trips, 0)):
            for group, stream in shortcut.streams or ():
                footprint = Footprint(shortcut.evolution, scope, stream, trips)
                b.leave_if(b.negate(footprint.is_sane), self.stopped)
                self.note_stream(group, footprint, trips)

    def _note_accesses(self, blocks: list[Block]) -> None:
        stepped_over = {inst for shortcut in self.shortcuts if shortcut.streams is not None for inst in shortcut.insts}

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
                b.trap_if(b.any(b.apply("ne", code, 0), b.apply("ge_u", turns[0].get(), _MOST_TURNS)), traps.SURVEY)

    if heads:
        rewrite(module, kernel, TensorWasmOp, tick, lambda b: turns.append(Variable(b, constant(I32, 0))))
