"""Finds the dependences through memory that are plain from the addresses, with no need of a run-time test.

An address is a start plus a step for each loop. The tests are those for subscripts of Goff, Kennedy and Tseng,
"Practical dependence testing" (1991), on polynomials, since Wasm has only flat addresses:

- Strong SIV: the steps are equal and the starts a few steps apart, as in `x[i] = x[i - 1]`.
- Weak-zero SIV: one access stays where the other passes. In Floyd-Warshall every row reads `d[k][j]`, which row `k`
  stores. In LU the rows start at `k + 1`, so they do not. To tell, the starts are put in terms of the loops around.
- MIV: an inner loop goes along the array that this one does, as in `x[i] -= x[j]`.
- ZIV: a store does not move at all, or moves by data and updates what it finds.

The polynomials are guesses. A dependence that is wrongly found keeps a loop serial, and one that is missed fails the
run-time test. Neither changes a result.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum, auto
from functools import lru_cache

from ..abi.regions import Region, overlap
from ..analysis.flows import closure, forward_flows
from ..analysis.polynomial import ITERATION, Polynomial
from ..analysis.scalar_evolution import INTEGERS, Guess, Lookup, ScalarEvolution
from ..analysis.slices import backward_slice
from ..ir import ops
from ..ir.cfg import incoming_edges
from ..ir.core import Block, Inst, Value
from ..ir.types import BITS
from ..support.records import Record, changed
from .array_groups import ArrayGroup, are_near
from .footprints import Access, from_memory
from .histograms import find_updates
from .plan import Plan
from .strides import Strides

_ROW = 1 << 20  # the unknown of `_loaded`, beyond those of any iteration
_MOST_PAIRS = 2000
_UNROLLINGS = (1, 2, 4, 8, 16)  # source iterations in one of the loop's
_SHORTEST_ROW = 4  # steps of an inner loop. With fewer, LLVM's unrolled copy of it may never run
_LONGEST_UNROLLED = 256  # bytes. An inner loop with a longer step goes down a column


class Kind(StrEnum):
    FLOW = auto()  # a later iteration loads what this one stores
    ANTI = auto()  # an earlier one does
    OUTPUT = auto()  # another stores there too
    UPDATE = auto()  # another may update the same element, which data chooses


class Dependence(Record):
    """Between different iterations of one `level` of the grid. `other` is None for a load that has been promoted."""

    kind: Kind
    store: Inst
    other: Inst | None
    level: int = 0
    distance: int | None = None  # in iterations, if it is always the same
    is_from_one: bool = False  # one iteration stores, and all the others load


class Surroundings(ScalarEvolution):
    """The integers of the function around a loop, with two guesses: at rows, and at where a scalar loop starts."""

    def counters_in(self, polynomial: Polynomial) -> list[int]:
        return [n for n in sorted(polynomial.unknowns) if n < ITERATION and isinstance(self.unknowns[n], Block)]

    def is_doubled(self, value: Value) -> bool:
        """By each iteration of its loop."""
        is_carried = value.type in INTEGERS and value in self.merges and self.merges[value].back
        return bool(is_carried) and self.increment(value) == self.leaf(value)

    def _needs(self, value: Value) -> Sequence[Value]:
        return value.args if _may_load_a_pointer(value) else super()._needs(value)

    def _rule(self, value: Value, of: Lookup) -> Polynomial | None:
        if _may_load_a_pointer(value):
            return _row(value, of) if self.counters_in(of(value.args[0])) else None
        merge = self.merges.get(value)
        if merge and not merge.back and any(not of(start).terms for start in merge.forward):
            return Polynomial.number(BITS[value.type], 0)  # or else it starts where a vector loop has ended
        return super()._rule(value, of)

    def low_zeros(self, polynomial: Polynomial) -> int:
        return 0 if _ROW in polynomial.unknowns else super().low_zeros(polynomial)


class _ThroughRows(Guess):
    def _needs(self, value: Value) -> Sequence[Value]:
        return value.args if _may_load_a_pointer(value) else super()._needs(value)

    def _rule(self, value: Value, of: Lookup) -> Polynomial | None:
        if _may_load_a_pointer(value):
            return _row(value, of) if ITERATION in of(value.args[0]).unknowns else None
        return super()._rule(value, of)


def _may_load_a_pointer(value: Value) -> bool:
    return isinstance(value.op, ops.LoadUnified) and value.args[0].type is value.type


def _row(pointer: Value, of: Lookup) -> Polynomial:
    assert isinstance(pointer.op, ops.LoadUnified)
    return _loaded(of(pointer.args[0]), pointer.op.offset)


def _loaded(address: Polynomial, offset: int) -> Polynomial:
    """Stands for the pointer at an address, as `rows[i]` is. Two are equal if they come from one place."""
    return (address + Polynomial.number(address.width, offset)) * Polynomial.unknown(address.width, _ROW)


class _Reference(Record):
    """`size` bytes at `start`, plus one of the `steps` for each iteration of a level, and likewise of inner loops."""

    inst: Inst | None
    writes: bool
    memory: int
    size: int
    start: Polynomial
    steps: tuple[Polynomial, ...]
    inner_steps: tuple[Polynomial, ...] = ()
    inner_loops: tuple[int, ...] = ()


def find_dependences(plan: Plan, groups: Sequence[ArrayGroup], surroundings: Surroundings) -> Iterator[Dependence]:
    for group in groups:
        if group.histogram:
            yield from _reads_of_counters(group, groups)
        elif group.writes and (found := _shared_store(plan, group, groups)):
            yield found
    if any(group.writes for group in groups):
        yield from _Pairs(plan, surroundings, has_rows=any(group.tables for group in groups)).dependences()


def within_an_iteration(plan: Plan) -> Iterator[tuple[Access, Access]]:
    """The accesses that seem to reach the same bytes in one iteration, if either stores. The earlier comes first."""
    for first, second in itertools.islice(itertools.combinations(plan.accesses, 2), _MOST_PAIRS):
        gap = (plan.strides.place(second) - plan.strides.place(first)).as_number
        if gap is not None and (first.writes or second.writes) and -second.alignment < gap < first.alignment:
            yield first, second


def _reads_of_counters(update: ArrayGroup, groups: Sequence[ArrayGroup]) -> Iterator[Dependence]:
    """Updates commute only while no iteration looks at their results."""
    for other in groups:
        if not other.writes and other.array == update.array and are_near(other.start, update.start):
            yield Dependence(Kind.FLOW, update.accesses[0].inst, other.accesses[0].inst)


def _shared_store(plan: Plan, group: ArrayGroup, groups: Sequence[ArrayGroup]) -> Dependence | None:
    """A store with no fixed step may be a scatter, whose places all differ. It is not if it is read, or keeps still.

    But what each iteration reaches through a pointer of its own, such as a row, is likely to be its own too.
    """
    if not (still := [level for level, step in enumerate(group.steps) if not step.terms]):
        return None
    function, strides, store = plan.iteration.function, plan.strides, group.accesses[0]
    counters = [[carried.param for carried in plan.evolution.steps], *([level.number] for level in plan.levels)]
    flows = forward_flows(function)
    moves = all(store.address in closure(counters[level], flows) for level in still)
    alike = (other for other in groups if other.motion == group.motion and are_near(other.start, group.start))
    is_loaded = store.address in from_memory(function)
    is_read = any(
        not load.writes and (load.address, load.offset) == (store.address, store.offset) for load in plan.accesses
    )
    is_read |= is_loaded and any(not other.writes for other in alike)
    has_own_pointer = any(ITERATION in strides[load.args[0]].unknowns for load in strides.pointer_loads(store))
    is_counter = len(strides.parts(store)) < 3 and store.inst in find_updates(function, [store.address], False)
    # In a sorting network or a bit reversal, an iteration swaps its element with a partner that is its alone.
    own_stores = (other for other in groups if other.writes and other.array == group.array and other.steps[0].terms)
    is_swap = not is_loaded and not plan.inner_loops and any(own_stores)
    # Rows that are plainly apart should not come to depend on what happens within them.
    if moves and (not is_read or is_swap or (has_own_pointer and not is_counter)) and still[0] == 0:
        return None
    return Dependence(Kind.UPDATE if is_loaded else Kind.OUTPUT, store.inst, store.inst, still[0])


class _Pairs:
    """Compares each store that moves with every other access."""

    def __init__(self, plan: Plan, surroundings: Surroundings, has_rows: bool) -> None:
        self._plan = plan
        self._surroundings = surroundings
        self._width = plan.strides.width
        self._zero = Polynomial.number(self._width, 0)
        self._strides = Strides(_ThroughRows(plan.evolution), self._width) if has_rows else plan.strides
        self._inner_loops = {plan.evolution.unknowns.number(loop.header) for loop in plan.inner_loops}
        self._resolutions: dict[Polynomial, Polynomial] = {}
        self._rows: dict[Value, Polynomial] = {}  # pointers that are loaded before the loop, as `rows[k]` is
        for region in plan.promoted:
            base = self._resolve(self._strides[plan.iteration[region.base]])
            if surroundings.counters_in(base) and not region.writes:
                self._rows |= {scalar.input: _loaded(base, scalar.start) for scalar in region.scalars}

    def dependences(self) -> Iterator[Dependence]:
        references = _without_unit_strides(list(filter(None, map(self._reference, self._plan.accesses))))
        stores = [store for store in references if store.writes and all(step.terms for step in store.steps)]
        references += self._promoted_loads()
        from_one_iteration = []
        for store, other in itertools.islice(itertools.product(stores, references), _MOST_PAIRS):
            if store.memory != other.memory:
                continue
            if found := self._strong(store, other) or self._crossing(store, other):
                yield found
            elif found := self._weak_zero(store, other):
                from_one_iteration.append(found)
        if from_one_iteration and not self._may_be_left_out(found.store for found in from_one_iteration):
            yield from from_one_iteration

    def _reference(self, access: Access) -> _Reference | None:
        if not isinstance(op := access.inst.op, ops.MemoryAccess):
            return None
        parts = self._strides.parts(access)
        start = self._resolved(parts.pop(None))
        steps = tuple(self._resolved(parts.pop(-level, self._zero)) for level in range(1 + len(self._plan.levels)))
        loops = tuple(loop for loop in parts if loop in self._inner_loops)
        if len(loops) < len(parts):  # it depends on data
            return None
        inner_steps = tuple(self._resolved(parts[loop]) for loop in loops)
        return _Reference(access.inst, access.writes, op.memory, op.size, start, steps, inner_steps, loops)

    def _promoted_loads(self) -> Iterator[_Reference]:
        steps = (self._zero,) * (1 + len(self._plan.levels))
        for region in (region for region in self._plan.promoted if not region.is_private):
            base = self._resolved(self._strides[self._plan.iteration[region.base]])
            for scalar in region.scalars:
                start = base + Polynomial.number(self._width, scalar.start)
                yield _Reference(None, False, region.memory, scalar.load.size, start, steps)

    def _strong(self, store: _Reference, other: _Reference) -> Dependence | None:
        """Two stores are compared only in a flat loop, and only with `store` as the earlier."""
        if other.steps != store.steps or (
            other.writes and (other is store or self._plan.inner_loops or self._plan.levels)
        ):
            return None
        gap = other.start - store.start
        for level, step in enumerate(store.steps):
            for distance in self._distances(gap, step, level):
                if self._meet(store, other, step, gap - step * Polynomial.number(self._width, distance)):
                    if not other.writes:
                        return _dependence(Kind.FLOW if distance < 0 else Kind.ANTI, store, other, level, abs(distance))
                    if distance < 0:
                        return _dependence(Kind.OUTPUT, store, other, level, -distance)
        return None

    def _distances(self, gap: Polynomial, step: Polynomial, level: int) -> list[int]:
        """Those worth trying. One that is longer than the shortest launch may be longer than the loop too."""
        if level or not gap.terms or not step.terms:
            return [-1, 1]
        (_, length), (_, stride) = gap.signed_terms()[-1], step.signed_terms()[-1]
        nearest = (length // stride, length // stride + 1)
        return [-1, 1, *(distance for distance in nearest if 1 < abs(distance) < self._plan.fewest_trips)]

    def _meet(self, store: _Reference, load: _Reference, step: Polynomial, gap: Polynomial) -> bool:
        """Whether two accesses that start `gap` bytes apart share a byte."""
        if not self._inner_loops:
            return gap.as_number is not None and overlap(Region(0, store.size), Region(gap.as_number, load.size))
        if (
            not store.inner_steps
        ):  # a piece that LLVM has peeled off a row may lie at the start of the next, by the guess
            return False
        if not gap.terms and (store.inner_loops, store.inner_steps) == (load.inner_loops, load.inner_steps):
            return True
        row, inner = step.as_number, (abs(each.as_number or 0) for each in (*store.inner_steps, *load.inner_steps))
        if row and any(abs(row) < _SHORTEST_ROW * each for each in inner if each <= _LONGEST_UNROLLED):
            return False
        if not gap.terms or gap in store.inner_steps or -gap in load.inner_steps:
            return True
        # Rows of a fixed length may have no scalar loop, whose step would have shown it.
        is_short = bool(row) and gap.as_number is not None and store.inner_steps == load.inner_steps
        return is_short and overlap(Region(0, store.size), Region(gap.constant_term, load.size))

    def _crossing(self, store: _Reference, other: _Reference) -> Dependence | None:
        """One that moves in another way may be a mirror image, and keep to the other side of a diagonal."""
        if _ROW in other.start.unknowns or (other.steps != store.steps and any(step.terms for step in other.steps)):
            return None
        for level, step in enumerate(store.steps):
            if not _unrolled(step).isdisjoint(other.inner_steps) and self._start_together(store, other):
                looks_back = other.steps == store.steps and step.looks_positive != other.inner_steps[0].looks_positive
                if other.steps == store.steps and not (looks_back or other.writes or store.inner_steps):
                    return _dependence(Kind.ANTI, store, other, level, 1)  # as a filter in place does
                return _dependence(
                    Kind.OUTPUT if other.writes else Kind.FLOW, store, other, level, 1 if looks_back else None
                )
        return None

    def _start_together(self, store: _Reference, other: _Reference) -> bool:
        """A triangular nest that is entered in the middle has its store some way along."""
        if (gap := (other.start - store.start).as_number) is not None:
            if other.steps != store.steps:
                return not gap
            slides = not gap and store.inner_steps == other.inner_steps == store.steps  # as `y[i + j]` does
            return slides or (not store.inner_steps and abs(gap) <= store.size)
        return self._plan.is_triangular and bool(set(_pointers(store.start)) & set(_pointers(other.start)))

    def _weak_zero(self, store: _Reference, load: _Reference) -> Dependence | None:
        """Every iteration reads one place. It is the first one's, or that of the one that an outer loop counts."""
        if load.writes or load.steps[0].terms or self._plan.levels:
            return None
        distance = load.start - store.start

        def chooses_a_row(counter: int) -> bool:
            slope, rest = distance.split(counter) or (self._zero, self._zero)
            is_a_step = any(slope * Polynomial.number(self._width, times) == store.steps[0] for times in _UNROLLINGS)
            # A constant leads to another array, or along the row. Anything else may be where the loop was entered.
            return is_a_step and not rest.constant_term and not self._is_counted_by(counter)

        is_same_array = set(_pointers(store.start)) <= set(_pointers(load.start))
        if not distance.terms or (is_same_array and any(map(chooses_a_row, self._surroundings.counters_in(distance)))):
            return changed(_dependence(Kind.FLOW, store, load), is_from_one=True)
        return None

    def _is_counted_by(self, counter: int) -> bool:
        """Whether the number of iterations depends on it, as that of `for (j = 0; j < k; j++)` does on `k`."""
        trips = self._plan.trips  # beside a test at its end, the others are most likely checks of bounds
        tests = [test for test in trips.counters if test in trips.last_test] or trips.counters
        lengths = [(test.bound - test.moving).start for test in tests]
        if any(counter in self._resolved(length).unknowns for length in lengths):
            return True
        # LLVM rounds the count of an unrolled loop, which hides it in an unknown.
        unknowns = (self._plan.evolution.unknowns.value(n) for length in lengths for n in length.unknowns)
        _, leaves = backward_slice((value for value in unknowns if value.inst), (), lambda _: True)
        outside = filter(None, map(self._plan.iteration.inputs.get, leaves))
        return any(counter in self._surroundings[value].unknowns for value in outside if value.type in INTEGERS)

    def _may_be_left_out(self, stores: Iterable[Inst]) -> bool:
        """Whether an iteration skips all these stores by its number alone, as under `if (i != k)`."""
        function, wanted = self._plan.iteration.function, set(stores)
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

    def _resolved(self, polynomial: Polynomial) -> Polynomial:
        """Once all the rows are known. Unrolled copies of an access differ only by a constant."""
        number = Polynomial.number(polynomial.width, polynomial.constant_term)
        if (rest := polynomial - number) not in self._resolutions:
            self._resolutions[rest] = self._resolve(rest)
        return self._resolutions[rest] + number

    def _resolve(self, polynomial: Polynomial) -> Polynomial:
        """With each input of the iteration in terms of the loops around it, whose unknowns are all negative."""
        evolution, inputs = self._plan.evolution, self._plan.iteration.inputs
        for unknown in sorted(unknown for unknown in polynomial.unknowns if ITERATION < unknown < _ROW):
            value = evolution.unknowns.value(unknown)
            outer = inputs.get(value)
            if found := self._surroundings[outer] if outer else self._rows.get(value):
                polynomial = polynomial.substituted(unknown, Polynomial.of(polynomial.width, found.signed_terms()))
        return polynomial


def _without_unit_strides(references: list[_Reference]) -> list[_Reference]:
    """Beside a loop down a column, `a[j * n + i]`, LLVM may put a vector one for when `n` is 1, which it seldom is."""

    def motion(one: _Reference) -> tuple[object, ...]:
        return one.writes, one.steps, *_pointers(one.start)

    def goes_down(one: _Reference) -> bool:
        return any(step.as_number is None for step in one.inner_steps)

    columns = {motion(one) for one in references if goes_down(one) and one.steps[0].as_number}
    return [one for one in references if goes_down(one) or not one.inner_steps or motion(one) not in columns]


@lru_cache(maxsize=64)
def _unrolled(step: Polynomial) -> frozenset[Polynomial]:
    """What a step may have become, in either direction."""
    return frozenset(step * Polynomial.number(step.width, sign * times) for times in _UNROLLINGS for sign in (1, -1))


def _pointers(start: Polynomial) -> Iterator[int]:
    """The unknowns that it adds unscaled."""
    return (monomial[0] for monomial, coefficient in start.terms if len(monomial) == 1 == coefficient)


def _dependence(
    kind: Kind, store: _Reference, other: _Reference, level: int = 0, distance: int | None = None
) -> Dependence:
    assert store.inst
    return Dependence(kind, store.inst, other.inst, level, distance)
