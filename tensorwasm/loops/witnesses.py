"""Refuses a loop whose run-time test would fail, by finding a store and a load that meet in different iterations.

Addresses are polynomials in the counters of the loop, of those inside it and of those around it. In Floyd-Warshall,
every row reads `d[k][j]`, which row `k` stores. In LU the rows start at `k + 1`, so there is no such witness. Like
those of `strides`, the polynomials are guesses: a wrong one keeps a loop serial, and never changes a result.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

from ..analysis.flows import closure, forward_flows
from ..analysis.polynomial import ITERATION, Polynomial
from ..analysis.scalar_evolution import Guess, Lookup, ScalarEvolution
from ..analysis.slices import backward_slice
from ..ir import ops
from ..ir.cfg import incoming_edges
from ..ir.core import Block, Inst, Value
from ..ir.types import BITS, I32, I64
from ..support.records import Record
from .footprints import from_memory, is_small_table
from .histograms import find_updates
from .plan import Plan
from .reasons import CONFLICTS, SharesCounters, StaysSerial, place
from .strides import Strides
from .walks import Walk, are_near, find_walks

_ROW = 1 << 20  # the unknown of `_loaded`, beyond those of any iteration. Those of the surroundings follow it
_MOST_PAIRS = 2000
_UNROLLINGS = (1, 2, 4, 8, 16)  # source iterations in one of the loop's
_SHORTEST_ROW = 4  # steps of an inner loop. With fewer, LLVM's unrolled copy of it may never run


class Surroundings(ScalarEvolution):
    """A function's integers, with two guesses: at pointers to rows, and at where a scalar loop starts."""

    def counters_in(self, polynomial: Polynomial) -> list[int]:
        return [n for n in sorted(polynomial.unknowns) if n < ITERATION and isinstance(self.unknowns[n], Block)]

    def _needs(self, value: Value) -> Sequence[Value]:
        return value.args if _may_load_a_pointer(value) else super()._needs(value)

    def _rule(self, value: Value, of: Lookup) -> Polynomial | None:
        if isinstance(value.op, ops.LoadUnified) and _may_load_a_pointer(value):
            return _loaded(of(value.args[0]), value.op.offset) if self.counters_in(of(value.args[0])) else None
        merge = self.merges.get(value)
        if merge and not merge.back and any(not of(start).terms for start in merge.forward):
            return Polynomial.number(BITS[value.type], 0)  # or after a vector loop or a peeled iteration
        return super()._rule(value, of)

    def _low_zeros(self, polynomial: Polynomial) -> int:
        return 0 if _ROW in polynomial.unknowns else super()._low_zeros(polynomial)


def _may_load_a_pointer(value: Value) -> bool:
    return isinstance(value.op, ops.LoadUnified) and value.args[0].type is value.type


def _loaded(address: Polynomial, offset: int) -> Polynomial:
    """Stands for the pointer at an address, as `rows[i]` is. Two are equal if they come from one place."""
    return (address + Polynomial.number(address.width, offset)) * Polynomial.unknown(address.width, _ROW)


class _ThroughRows(Guess):
    def _needs(self, value: Value) -> Sequence[Value]:
        return value.args if _may_load_a_pointer(value) else super()._needs(value)

    def _rule(self, value: Value, of: Lookup) -> Polynomial | None:
        if isinstance(value.op, ops.LoadUnified) and _may_load_a_pointer(value):
            address = of(value.args[0])
            return _loaded(address, value.op.offset) if ITERATION in address.unknowns else None
        return super()._rule(value, of)


class _Reference(Record):
    """`size` bytes at `start`, plus `step` for each iteration, plus any number of each of the `inner_steps`."""

    inst: Inst | None
    memory: int
    size: int
    start: Polynomial
    step: Polynomial
    inner_steps: tuple[Polynomial, ...] = ()


def refuse_witnessed_dependence(plan: Plan, surroundings: Surroundings) -> None:
    if not any(access.writes for access in plan.accesses):
        return
    search = _Search(plan, surroundings)
    stores = [store for store in search.references(writes=True) if store.step.terms]
    loads = [*search.references(writes=False), *search.cells()] if stores else []
    pairs = itertools.islice(itertools.product(stores, loads), _MOST_PAIRS)
    witnesses = [(store, load) for store, load in pairs if store.memory == load.memory and search.meet(store, load)]
    is_in_each = any(load.step.terms for _, load in witnesses)  # or else one iteration alone is at fault
    if witnesses and (is_in_each or not search.may_be_left_out(store.inst for store, _ in witnesses)):
        load = witnesses[0][1].inst
        raise StaysSerial(f"{'the' if load else 'a'} load{place(load)} {CONFLICTS}")


class _Search:
    def __init__(self, plan: Plan, surroundings: Surroundings) -> None:
        self._plan = plan
        self._surroundings = surroundings
        self._function = plan.iteration.function
        self.width = max((BITS[access.address.type] for access in plan.accesses), default=32)
        self._strides = Strides(plan.evolution, (), self.width, _ThroughRows)
        self._inner_counters = {plan.evolution.unknowns.number(loop.header) for loop in plan.inner_loops}
        self._rows: dict[Value, Polynomial] = {}  # pointers that are loaded before the loop, as `rows[k]` is
        for region in plan.promoted:
            base = self._resolved(self._strides[plan.iteration[region.base]])
            if surroundings.counters_in(base) and not region.writes:
                self._rows |= {cell.input: _loaded(base, cell.start) for cell in region.scalars}

    def references(self, writes: bool) -> Iterator[_Reference]:
        for access in self._plan.accesses:
            if access.writes == writes and isinstance(op := access.inst.op, ops.MemoryAccess):
                parts = self._strides.parts(access)
                start, step = parts.pop(None), parts.pop(ITERATION, self._number(0))
                if self._inner_counters.issuperset(parts):  # or else it depends on data
                    start, step, *inner = map(self._resolved, (start, step, *parts.values()))
                    yield _Reference(access.inst, op.memory, op.size, start, step, tuple(inner))

    def cells(self) -> Iterator[_Reference]:
        """Loads from fixed places, which have been taken out of the loop."""
        for region in (region for region in self._plan.promoted if not region.is_private):
            base = self._resolved(self._strides[self._plan.iteration[region.base]])
            for cell in region.scalars:
                yield _Reference(None, region.memory, cell.load.size, base + self._number(cell.start), self._number(0))

    def meet(self, store: _Reference, load: _Reference) -> bool:
        distance = load.start - store.start
        if load.step == store.step:
            return self._meet_next_door(store, load, distance)
        if load.step.terms:
            return False
        # Every iteration reads one place. It is the first one's, or that of the one that an outer loop counts.
        if not distance.terms:
            return True
        counters = (Polynomial.unknown(self.width, n) for n in self._surroundings.counters_in(distance))
        scaled = {distance * self._number(times) for times in _UNROLLINGS}
        return any(counter * store.step in scaled and not self._is_counted_by(counter) for counter in counters)

    def _meet_next_door(self, store: _Reference, load: _Reference, distance: Polynomial) -> bool:
        gaps: Sequence[Polynomial] = distance - store.step, distance + store.step
        if not self._inner_counters:
            return any(gap.as_number is not None and -load.size < gap.as_number < store.size for gap in gaps)
        row = store.step.as_number
        steps = [step.as_number for step in (*store.inner_steps, *load.inner_steps)]
        if not store.inner_steps or (row and any(step and _SHORTEST_ROW * abs(step) > abs(row) for step in steps)):
            return False
        shifts = {self._number(0), *store.inner_steps, *(-step for step in load.inner_steps)}
        return not shifts.isdisjoint(gaps)

    def _is_counted_by(self, counter: Polynomial) -> bool:
        """Whether the number of iterations depends on it, as that of `for (j = 0; j < k; j++)` does on `k`."""
        value_of, inputs = self._plan.evolution.unknowns.value, self._plan.iteration.inputs
        trips = self._plan.trips  # beside a test at its end, the others are most likely checks of bounds
        tests = [test for test in trips.counters if test in trips.last_test] or trips.counters
        lengths = [(test.bound - test.moving).start for test in tests]
        if any(counter.unknowns <= self._resolved(length).unknowns for length in lengths):
            return True
        # LLVM rounds the count of an unrolled loop, which hides it in an unknown.
        opaque = (value_of(n) for length in lengths for n in length.unknowns if value_of(n).inst)
        leaves = (inputs.get(leaf) for leaf in backward_slice(opaque, (), lambda _: True)[1])
        integers = (leaf for leaf in leaves if leaf is not None and leaf.type in (I32, I64))
        return any(counter.unknowns <= self._surroundings[leaf].unknowns for leaf in integers)

    def may_be_left_out(self, stores: Iterable[Inst | None]) -> bool:
        """Whether an iteration skips all these stores by its number alone, as under `if (i != k)`."""
        function, wanted = self._function, set(stores)
        order = {block: at for at, block in enumerate(function.blocks)}
        sources = {block: [s for s, _ in edges] for block, edges in incoming_edges(function.blocks).items()}
        storing = [block for block in function.blocks if not wanted.isdisjoint(block.insts)]
        before = {block: [s for s in found if order[s] < order[block]] for block, found in sources.items()}
        leading = closure(storing, before)
        onward = {b: [] if b in storing else [edge.target for edge in b.edges] for b in function.blocks}
        numbered = closure((carried.param for carried in self._plan.evolution.steps), forward_flows(function))
        loaded = from_memory(function)
        for block in closure([function.entry], onward):
            last = block.insts[-1]
            is_by_number = last.args and last.args[0] in numbered and last.args[0] not in loaded
            if block in leading and block not in storing and is_by_number:
                targets = [edge.target for edge in last.edges]
                if all(order[t] > order[block] for t in targets) and any(t not in leading for t in targets):
                    return True
        return False

    def _number(self, value: int) -> Polynomial:
        return Polynomial.number(self.width, value)

    def _resolved(self, polynomial: Polynomial) -> Polynomial:
        """With each input of the iteration in terms of the loops around it."""
        evolution, inputs = self._plan.evolution, self._plan.iteration.inputs
        for unknown in sorted(unknown for unknown in polynomial.unknowns if ITERATION < unknown < _ROW):
            outer = inputs.get(evolution.unknowns.value(unknown))
            if outer is not None and outer.type in (I32, I64):
                found = Polynomial.of(polynomial.width, self._surroundings[outer].signed_terms())
                polynomial = polynomial.substituted(unknown, found)
            elif row := self._rows.get(evolution.unknowns.value(unknown)):
                polynomial = polynomial.substituted(unknown, Polynomial.of(polynomial.width, row.signed_terms()))
        return polynomial


def refuse_shared_accesses(plan: Plan) -> None:
    walks = find_walks(plan, [access for access in plan.accesses if not is_small_table(plan.evolution, access)])
    for walk in (walk for walk in walks if walk.writes and not walk.histogram):
        if not all(step.terms for step in walk.steps):
            family = [other for other in walks if other.pointer == walk.pointer and not other.histogram]
            _refuse_shared_stores(plan, plan.strides, walk, family)
    _refuse_plain_dependences(plan.strides, walks, bool(plan.inner_loops))


def _refuse_plain_dependences(strides: Strides, walks: list[Walk], has_loops: bool) -> None:
    """The run-time test would fail, and it is better to say so now."""
    loads = {access: strides.place(access) for walk in walks if not walk.writes for access in walk.accesses}
    for walk in (walk for walk in walks if walk.writes and not walk.tables and all(step.terms for step in walk.steps)):
        # A piece that LLVM has peeled off a row may well lie at the start of the next, by the guess.
        stores = [a for a in walk.accesses if not has_loops or len(strides.parts(a)) > 1 + len(walk.steps)]
        next_door = {to for at in map(strides.place, stores) for step in walk.steps for to in (at + step, at - step)}
        unrolled = {step * Polynomial.number(step.width, times) for step in walk.steps for times in (1, 2, 4, 8)}
        for other in (other for other in walks if other.memory == walk.memory and other is not walk):
            # As x[j] does beside x[i]: an inner loop goes along the same array as the grid does.
            is_same = other.start == walk.start and not other.tables  # or it may be in any row
            crosses = is_same and other.steps != walk.steps and unrolled & {*other.inner_steps}
            for access in other.accesses:
                if crosses or loads.get(access) in next_door:
                    what = f"the {'store' if access.writes else 'load'}{place(access.inst)}"
                    raise StaysSerial(f"{what} {CONFLICTS}")


def _refuse_shared_stores(plan: Plan, strides: Strides, walk: Walk, family: list[Walk]) -> None:
    """A store with no fixed step may be a scatter, whose places all differ. It is not if it is read, or keeps still.

    But what each iteration reaches through a pointer of its own, such as a row, is likely to be its own too.
    """
    function, store, flows = plan.iteration.function, walk.accesses[0], forward_flows(plan.iteration.function)
    loops = [[carried.param for carried in plan.evolution.steps], *([level.number] for level in plan.levels)]
    moves = all(
        store.address in closure(own, flows) for own, step in zip(loops, walk.steps, strict=True) if not step.terms
    )
    alike = (other for other in family if other.steps == walk.steps and are_near(other.start, walk.start))
    loads = [access.address for other in alike if not other.writes for access in other.accesses]
    is_loaded = store.address in from_memory(function)
    is_read = bool(loads) if is_loaded else store.address in loads
    has_own_pointer = any(ITERATION in strides[load.args[0]].unknowns for load in strides.pointer_loads(store))
    is_counter = len(strides.parts(store)) < 3 and store.inst in find_updates(function, [store.address], False)
    # Rows that are plainly apart should not come to depend on what happens within them.
    if moves and (not is_read or (has_own_pointer and not is_counter)) and not walk.steps[0].terms:
        return
    what = f"the store{place(store.inst)}"
    if is_loaded:
        raise SharesCounters(f"{what} goes to an address that depends on data, so two iterations may share it")
    raise StaysSerial(f"{what} does not move by a fixed step, so iterations may share it, as they do a scratch array")
