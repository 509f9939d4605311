"""Guesses how each access of a nest moves with the outer loops, whatever LLVM has made of the inner ones.

A guess sorts accesses into streams, and says what to subtract from their addresses to compare one iteration with
another. The survey measures the true addresses, so a wrong guess can only make a nest fall back.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ...ir import ops
from ...ir.cfg import incoming_edges
from ...ir.core import Block, Inst, Value
from ...ir.loops import find_loops
from ...ir.types import BITS, I32, I64
from ..flows import closure, forward_flows
from ..polynomial import ITERATION, Monomial, Polynomial, combine
from .evolution import Evolution
from .footprints import Access, from_memory
from .plan import Plan
from .reasons import CONFLICTS, SharesCounters, StaysSerial, place
from .tallies import find_updates

_NEARBY = 256  # bytes between the starts of accesses that are measured as one
_MAX_ADDENDS = 8
_WIDE_MASK = 1 << 24  # one as large only rounds a little, or drops bits that are not there
_MAX_TERMS = 64
_MAX_DEGREE = 6


@dataclass(eq=False)
class Walk:
    """Accesses that seem to go through one array in the same way."""

    memory: int
    writes: bool
    start: Polynomial
    steps: tuple[Polynomial, ...]  # for an iteration of each loop that is part of the grid
    tables: frozenset[object] = frozenset()  # the arrays that its pointer is loaded from, as `rows` is for `rows[i][j]`
    accesses: list[Access] = field(default_factory=list)
    inner_steps: list[Polynomial] = field(default_factory=list)
    periods: list[Polynomial] = field(
        default_factory=list
    )  # multiples of the length of a row, if it walks down columns

    is_doubtful: bool = False  # it stores, and its extents may well overlap others where its elements do not

    @property
    def tally(self) -> str:
        return self.accesses[0].tally

    @property
    def goes_down(self) -> bool:
        """Whether an inner loop seems to take it from row to row."""
        return any(step.as_number is None for step in self.inner_steps)

    @cached_property
    def pointer(self) -> tuple[object, ...]:
        """The same for two walks that seem to be in one array."""
        return self.memory, _pointers_in(self.start), self.tables

    @property
    def array(self) -> tuple[object, ...]:
        """The same for two walks that seem to be in one array, and in step."""
        return self.pointer, self.steps


def _pointers_in(address: Polynomial) -> tuple[object, ...]:
    return tuple(term for term in address.terms if len(term[0]) == 1 == term[1] and term[0][0] > ITERATION)


class Strides:
    """The unknown -1 stands for the first collapsed level, and so on down through the levels and the inner loops."""

    def __init__(self, evolution: Evolution, levels: Sequence[Value], width: int) -> None:
        self._evolution = evolution
        self._width = width
        self.function = evolution.iteration.function
        self._guesses = {number: Polynomial.unknown(width, -depth) for depth, number in enumerate(levels, start=1)}
        self._inner_loops = -len(levels)
        self.counters: dict[Block, int] = {}  # the unknown of the loop that a block heads, if it does
        blocks = evolution.iteration.function.blocks
        self.has_loops = bool(find_loops(evolution.iteration.function))
        incoming, seen = incoming_edges(blocks), set()
        self._summands = {
            param: [edge.args[index] for _, edge in incoming[block]]
            for block in blocks
            for index, param in enumerate(block.params)
        } | {inst.result: inst.args for inst in self.function.insts() if self._gives_a_pointer(inst)}
        for block in blocks:
            counter = self._new_unknown()
            self.counters[block] = self._inner_loops
            for index, param in enumerate(block.params if incoming[block] else ()):
                if param.type in (I32, I64):
                    forward = [edge.args[index] for source, edge in incoming[block] if source in seen]
                    back = [edge.args[index] for source, edge in incoming[block] if source not in seen]
                    self._guesses[param] = self._merged(param, forward, back, counter)
            seen.add(block)
            for inst in block.insts:
                if inst.results and inst.result.type in (I32, I64) and not evolution.is_invariant(inst.result):
                    self._guesses[inst.result] = self._result(inst)

    def _result(self, inst: Inst) -> Polynomial:
        op, found = inst.op, self._evolution.affine(inst.result)
        if isinstance(op, ops.Convert | ops.Select) and inst.args[-1].type in (I32, I64):
            found = self[inst.args[-1]]
        elif isinstance(op, ops.Binary) and op.kind == "and" and (inst.args[1].bits or 0) >= _WIDE_MASK:
            found = self[inst.args[0]]
        elif isinstance(op, ops.Lanewise) and len(inst.args) == 2 and not found:
            found = combine(
                "add" if op.operation == "or" else op.operation, self[inst.args[0]], self[inst.args[1]], op.elem.bits
            )
        # Anything else may move, like the counter of some inner loop.
        is_usable = found and found.is_within(_MAX_TERMS, _MAX_DEGREE)
        return Polynomial.of(self._width, found.signed_terms()) if found and is_usable else self._new_unknown()

    def _new_unknown(self) -> Polynomial:
        self._inner_loops -= 1
        return Polynomial.unknown(self._width, self._inner_loops)

    def __getitem__(self, value: Value) -> Polynomial:
        found = self._guesses.get(value) or self._evolution.affine(value)
        return Polynomial.of(self._width, found.signed_terms() if found else ())

    def _merged(self, param: Value, forward: list[Value], back: list[Value], counter: Polynomial) -> Polynomial:
        """A remainder loop starts at 0 or where the vector loop ended. Taking 0 puts both in one stream."""
        guess = self[next((value for value in forward if value.bits is not None), forward[0])]
        value, step = back[0] if back else param, Polynomial.number(self._width, 0)
        for _ in range(_MAX_ADDENDS):
            if value.inst and isinstance(value.op, ops.VecAdd):
                addend, value = sorted(value.inst.args, key=self._evolution.is_invariant)[::-1]
                step += self[addend]
        return guess + counter * step if value is param else guess

    def _gives_a_pointer(self, inst: Inst) -> bool:
        """If an operand is one."""
        op = inst.op
        return isinstance(op, ops.VecAdd | ops.VecSub | ops.Select) or (
            isinstance(op, ops.LoadUnified) and op.size * 8 == self._width
        )

    def pointer_loads(self, access: Access) -> list[Inst]:
        """The loads of what seem to be pointers on the way to its address: two for `a[i][j][k]`."""
        sources = (value.inst for value in closure([access.address], self._summands) if value.inst)
        return [i for i in sources if isinstance(i.op, ops.LoadUnified) and self._gives_a_pointer(i)]

    def place(self, access: Access) -> Polynomial:
        return self[access.address] + Polynomial.number(self._width, access.offset)

    def parts(self, access: Access) -> dict[int | None, Polynomial]:
        """The address's step for each loop, and its start under None."""
        terms: defaultdict[int | None, list[tuple[Monomial, int]]] = defaultdict(list, {None: []})
        for monomial, coefficient in self.place(access).terms:
            match [unknown for unknown in monomial if unknown <= ITERATION]:
                case []:
                    terms[None].append((monomial, coefficient))
                case [loop]:
                    terms[loop].append((monomial[1:], coefficient))
        return {loop: Polynomial.of(self._width, found) for loop, found in terms.items()}


def find_walks(plan: Plan, accesses: Sequence[Access]) -> list[Walk]:
    evolution, levels = plan.evolution, [level.number for level in plan.levels]
    width = max((BITS[access.address.type] for access in accesses), default=32)
    strides, zero = Strides(evolution, levels, width), Polynomial.number(width, 0)
    walks: list[Walk] = []
    for access in accesses:
        parts = strides.parts(access)
        start, steps = parts.pop(None), tuple(parts.pop(-depth, zero) for depth in range(len(levels) + 1))
        tables = frozenset(_pointers_in(strides[load.args[0]]) for load in strides.pointer_loads(access))
        similar = (
            walk
            for walk in walks
            if (walk.memory, walk.writes, walk.steps, walk.tally) == (access.memory, access.writes, steps, access.tally)
            and walk.tables == tables
            and _are_near(walk.start, start)
        )
        if not (walk := next(similar, None)):
            walks.append(walk := Walk(access.memory, access.writes, start, steps, tables))
        walk.accesses.append(access)
        walk.inner_steps += parts.values()
    for walk in walks:
        walk.periods = _periods(walk, [other for other in walks if other.array == walk.array])
    for walk in (walk for walk in walks if walk.writes and not walk.tally):
        family = [other for other in walks if other.pointer == walk.pointer and not other.tally]
        is_scatter = not all(step.terms for step in walk.steps)
        if is_scatter:
            _refuse_shared_stores(plan, strides, walk, family)
        is_tiled = bool(levels) and (bool(walk.periods) or sum(other.writes for other in family) > 1)
        crosses = len({other.goes_down for other in family if other.writes and other.inner_steps}) > 1
        # Other stores may be to the same column, at a distance that the periods have missed.
        shares_columns = bool(walk.periods) and sum(other.writes and other.steps == walk.steps for other in walks) > 1
        is_out_of_step = any(other.steps != walk.steps for other in family)
        walk.is_doubtful = bool(is_scatter or walk.tables or is_tiled or crosses or shares_columns or is_out_of_step)
    _refuse_plain_dependences(strides, walks)
    return walks


def _are_near(one: Polynomial, other: Polynomial) -> bool:
    return (distance := (one - other).as_number) is not None and abs(distance) < _NEARBY


def _periods(walk: Walk, siblings: list[Walk]) -> list[Polynomial]:
    """Inner steps that may be longer than the outer ones, and the distances between unrolled copies of a store."""
    outer = [step.as_number for step in walk.steps if step.terms]
    shortest = min((abs(step) for step in outer if step is not None), default=None)

    def may_be_longer(step: Polynomial) -> bool:
        return step.as_number is None or (shortest is not None and abs(step.as_number) > max(shortest, 16))

    steps = [step for other in siblings for step in other.inner_steps if outer and may_be_longer(step)]
    longest = max((abs(step.as_number or 0) for step in steps), default=0)
    stores = [other.start for other in siblings if other.writes]
    distances = (start - stores[0] for start in stores if steps)
    steps += [d for d in distances if d.as_number is None or (may_be_longer(d) and abs(d.as_number) < longest)]
    return list(dict.fromkeys(steps))


def _refuse_plain_dependences(strides: Strides, walks: list[Walk]) -> None:
    """The run-time test would fail, and it is better to say so now."""
    loads = {access: strides.place(access) for walk in walks if not walk.writes for access in walk.accesses}
    for walk in (walk for walk in walks if walk.writes and not walk.tables and all(step.terms for step in walk.steps)):
        # A piece that LLVM has peeled off a row may well lie at the start of the next, by the guess.
        stores = [a for a in walk.accesses if not strides.has_loops or len(strides.parts(a)) > 1 + len(walk.steps)]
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
    function, store, flows = strides.function, walk.accesses[0], forward_flows(strides.function)
    loops = [[carried.param for carried in plan.evolution.steps], *([level.number] for level in plan.levels)]
    moves = all(
        store.address in closure(own, flows) for own, step in zip(loops, walk.steps, strict=True) if not step.terms
    )
    alike = (other for other in family if other.steps == walk.steps and _are_near(other.start, walk.start))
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
