"""The skeleton of the inspector and of the shadow-array test: a kernel that goes through a nest without storing.

It starts as a copy of the iteration, and takes two shortcuts. A counted innermost loop with affine addresses is stepped
over in one go, and only its last iteration runs. The lanes of a warp share the iterations of a counted outermost loop.
A subclass says what to note about each access, and whatever its notes do not depend on is sliced away (Weiser, 1981).

A skipped iteration computes nothing, so a value that a loop carries is `Unknown` after a shortcut. If the slice still
needs such a value, the kernel is built again without that shortcut. Nor can it know what an iteration has stored, so
where that decides whether some accesses are skipped, as in `if (x > best[j]) best[j] = x`, it notes them all the same.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Generic, TypeVar

from .. import abi
from ..abi import traps
from ..analysis.flows import closure
from ..analysis.loops import Loop
from ..analysis.slices import Scope, is_pure
from ..ir import ops
from ..ir.builder import Builder, Variable, make_jump, splice
from ..ir.cfg import incoming_edges, post_dominators
from ..ir.core import Block, Edge, Function, Inst, Module, Value, constant
from ..ir.folding import split_constant
from ..ir.types import I32, I64, ElemType
from ..ir.words import to_words
from ..passes.addresses import fits, memory_size
from ..passes.simplify import simplify
from ..passes.slicing import keep_only
from .candidates import Candidates
from .evolution import Evolution
from .footprints import MAX_ADDRESS, Access, AccessGroup, Footprint, accesses_of, find_groups
from .plan import Plan
from .threads import Threads
from .trips import Trips

_MOST_ITERATIONS = 1 << 24  # of all inner loops, in one thread
_ITERATIONS_PER_POLL = 1 << 12

Group = TypeVar("Group")  # of accesses that may be measured as one
GroupOf = Callable[[Inst, bool], Group | None]  # for an instruction's store, or else its load


@dataclass(eq=False)
class Shortcut(Generic[Group]):
    """A counted loop. With `groups`, its addresses are affine."""

    loop: Loop
    evolution: Evolution
    trips: Trips
    insts: list[Inst]
    groups: list[tuple[Group, AccessGroup]] | None = None

    @property
    def tests_first(self) -> bool:
        """Whether its last visit to the header touches nothing. Any other exit may come after every access."""
        return _exits(self.loop) == [self.loop.header] and not any(accesses_of(self.loop.header.insts))

    @property
    def may_note_unmade_stores(self) -> bool:
        """Stepping over it takes each branch on data both ways, and counts its last iteration as whole."""
        iteration = self.evolution.iteration
        stores = {access.inst for access in accesses_of(iteration.function.insts()) if access.writes}
        is_exact = (iteration.last_test or self.tests_first) and stores <= iteration.always_run()
        return self.groups is not None and bool(stores) and not is_exact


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
            shortcut.groups = _affine_groups(shortcut, group_of, from_memory)
            if shortcut.groups is not None or not loop.parent:
                yield shortcut


def find_skips(plan: Plan, doubtful: Container[Value]) -> dict[Inst, int]:
    """The branches on a `doubtful` value that do nothing but skip some accesses, each with its way to those."""
    function, skips = plan.iteration.function, {}
    branching = [block for block in function.blocks if len(block.edges) == 2 and block.insts[-1].args[0] in doubtful]
    following, headers = post_dominators(function) if branching else {}, {loop.header for loop in plan.inner_loops}
    for block in branching:
        end = following[block]
        onward = {own: [edge.target for edge in own.edges if edge.target is not end] for own in function.blocks}
        arms = [closure([] if edge.target is end else [edge.target], onward) for edge in block.edges]
        insts = [[inst for own in arm for inst in own.insts if not inst.edges] for arm in arms]
        is_plain = end and not end.params and all(map(headers.isdisjoint, arms)) and not all(insts)
        if is_plain and all(is_pure(inst) or isinstance(inst.op, ops.MemoryAccess) for inst in chain(*insts)):
            skips[block.insts[-1]] = int(not insts[0])
    return skips


def _affine_groups(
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


_VISITED = (ops.TrapIf, ops.Measure, ops.MemoryAccess, ops.MemoryOp, ops.Atomic, ops.RawAccess)
_EFFECTS = (ops.RaiseMaximum, ops.RawAtomic, ops.RawStore)  # of the finished kernel


class Traversal(ABC, Generic[Group]):
    """Making one empties the kernel. An iteration that cannot be followed to its end goes to `side_exit`."""

    def __init__(
        self,
        module: Module,
        plan: Plan,
        kernel: Function,
        shortcuts: Sequence[Shortcut[Group]],
        skips: Mapping[Inst, int],
    ) -> None:
        kernel.entry.insts, kernel.blocks = [], [kernel.entry]
        self.plan, self.shortcuts = plan, shortcuts
        self.b = Builder(module, kernel)
        self.threads = Threads(self.b, plan, uses_warps=True)
        self.side_exit = self.b.new_block()
        self.kept: set[Inst] = set()  # of the iteration's instructions, those that the finished kernel still runs
        self.needed_whole: list[Shortcut[Group]] = []  # it needs what their skipped iterations would have computed
        self._skips = skips  # see `find_skips`
        self._originals: dict[Inst, Inst] = {}
        self._unknowns: dict[Inst, Shortcut[Group]] = {}

    @abstractmethod
    def build(self) -> None:
        """Calls `visit` for the thread's iterations."""

    @abstractmethod
    def note_access(self, original: Inst, access: Access) -> None: ...

    @abstractmethod
    def note_loop(self, group: Group, footprint: Footprint, trips: Value) -> None:
        """For a loop that is stepped over."""

    def note_count(self, loop: Loop, count: Value) -> None:
        """For a loop that is stepped over or shared."""

    def replace(self, inst: Inst) -> list[Value] | None:
        """For a side exit, a measurement or an access of the private frame."""
        return None if inst.results else []

    def finish(self) -> None:
        self.build()
        self.b.return_()
        kernel = self.b.finish()
        keep_only(kernel, lambda inst: isinstance(inst.op, _EFFECTS))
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
        for twin, inst in self._originals.items():
            if inst in self._skips:
                make_jump(twin, twin.edges[self._skips[inst]])
        for shortcut in self.shortcuts:
            inputs = shortcut.evolution.iteration.inputs
            scope = Scope(b, {param: values.get(value, value) for param, value in inputs.items()})
            self._take(shortcut, scope, copies[shortcut.loop.header], edges)
        self._note_accesses(list(copies.values()))
        b.block = after

    def _take(self, shortcut: Shortcut[Group], scope: Scope, header: Block, edges: dict[Edge, Edge]) -> None:
        """Every lane ends with the loop's last iteration, which leaves it for real. To come round is a side exit."""
        b, evolution, loop = self.b, shortcut.evolution, shortcut.loop
        way_in = edges[loop.entry_edges[0]]
        b.block = way_in.target = b.new_block()
        way_in.args = []
        last = count = shortcut.trips.count(scope)
        if evolution.iteration.last_test:
            b.leave_if(b.apply("eq", count, 0), self.side_exit)
            last = b.sub(count, 1)
        self.note_count(loop, count)
        if shortcut.groups is not None:
            self._note_groups(shortcut, scope, last if shortcut.tests_first and last is count else b.add(last, 1))

        next_trip, again = b.new_block([I64]), self.side_exit
        (number,) = b.fall_into(next_trip, [self.threads.lane if shortcut.groups is None else last])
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
            b.leave_if(b.apply("eq", number, last), self.side_exit)
            b.jump(next_trip, [b.add(number, self.threads.lanes)])
        for edge in loop.back_edges:
            edges[edge].target, edges[edge].args = again, []

    def _unknown(self, like: Value, shortcut: Shortcut[Group]) -> Value:
        value = self.b.emit(ops.Unknown(like.type))
        self._unknowns[self.b.block.insts[-1]] = shortcut
        return value

    def _note_groups(self, shortcut: Shortcut[Group], scope: Scope, trips: Value) -> None:
        b, scope = self.b, scope.extended()
        with b.when(b.apply("ne", trips, 0)):
            for key, group in shortcut.groups or ():
                footprint = Footprint(shortcut.evolution, scope, group, trips)
                b.leave_if(b.negate(footprint.is_sane), self.side_exit)
                self.note_loop(key, footprint, trips)

    def _note_accesses(self, blocks: list[Block]) -> None:
        stepped_over = {inst for shortcut in self.shortcuts if shortcut.groups is not None for inst in shortcut.insts}

        def note(b: Builder, inst: Inst) -> list[Value] | None:
            if isinstance(inst.op, ops.TrapIf | ops.Measure | ops.RawAccess):
                return self.replace(inst)
            if self._originals[inst] not in stepped_over:
                for access in accesses_of([inst]):
                    self.note_access(self._originals[inst], access)
            if isinstance(inst.op, ops.LoadUnified):
                inst.args[0] = within_memory(b, inst.op, inst.args[0])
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


def within_memory(b: Builder, load: ops.LoadUnified, address: Value) -> Value:
    """An iteration after a side exit must not trap. If one before it leaves memory, its ranges show that."""
    length = constant(I64, min(load.offset + load.size, MAX_ADDRESS))
    return b.select(fits(b, b.resize(address, I64), length, memory_size(b, load.memory)), address, 0)


def limit_iterations(module: Module, kernel: Function, loops: Sequence[Loop]) -> None:
    """Makes the kernel give up in a loop that does not end, as one may that follows links which are yet to be stored.

    Memory does not change under this kernel, so a loop that comes back to an earlier state never ends. Brent's
    algorithm (1980) finds that: it compares the state with a copy, which it renews after 1, 2, 4... iterations.
    A loop that does not repeat itself is cut off by a plain count.
    """
    if not loops:
        return
    b = Builder(module, kernel)
    total = Variable(b, constant(I32, 0))
    states = {loop: _steering_state(kernel, loop) for loop in loops}
    for loop, state in states.items():
        # The header gets the iteration's number, and the copy, as more parameters.
        header, own = loop.header, len(loop.header.params)
        header.params += [Value(I32), *(Value(param.type) for param in state)]
        for edge in loop.entry_edges:
            edge.args += [constant(param.type, 0) for param in header.params[own:]]
        body, header.insts, b.block = header.insts, [], header
        (number, *copy), count = header.params[own:], b.add(total.get(), 1)
        total.set(count)
        with b.when(b.apply("eq", b.apply("and", count, _ITERATIONS_PER_POLL - 1), 0)):
            code = b.emit(ops.RawLoad(ElemType.I32, offset=abi.TRAP_CODE, volatile=True), b.ambient(abi.CONTEXT))
            b.trap_if(b.any(b.apply("ne", code, 0), b.apply("ge_u", count, _MOST_ITERATIONS)), traps.INSPECTOR_GAVE_UP)
        if state:
            now, then = ([word for value in values for word in to_words(b, value)] for values in (state, copy))
            repeats = b.all(b.apply("ne", number, 0), *(b.apply("eq", *pair) for pair in zip(now, then, strict=True)))
            b.trap_if(repeats, traps.INSPECTOR_GAVE_UP)
        is_due = b.apply("eq", b.apply("and", number, b.sub(number, 1)), 0)
        onward = [b.add(number, 1), *(b.select(is_due, *pair) for pair in zip(state, copy, strict=True))]
        for edge in loop.back_edges:
            edge.args += onward
        b.block.insts += body
    b.finish()


def _steering_state(kernel: Function, loop: Loop) -> list[Value]:
    """The parameters that the loop's branches depend on. None of them, unless it only follows links in memory."""
    blocks, incoming = loop.blocks(), incoming_edges(kernel.blocks)
    insts = [inst for block in blocks for inst in block.insts]
    sources = {result: inst.args for inst in insts for result in inst.results}
    for block in blocks:
        sources |= {param: [edge.args[at] for _, edge in incoming[block]] for at, param in enumerate(block.params)}
    steering = closure((arg for inst in insts if inst.edges for arg in inst.args), sources)
    state = [param for param in loop.header.params if param in steering]
    has_counter = any(split_constant(new)[0] is param is not new for param in state for new in sources[param])
    loads = {type(inst.op) for inst in insts if inst.results and inst.result in steering}
    return state if ops.LoadUnified in loads and ops.RawLoad not in loads and not has_counter else []
