"""Chains: recurrences that a team keeps in order, while its lanes share the rest of their loop.

In `sum += a[j] * x[j]` on floats, only the additions must keep their order. So the iteration is distributed, as in
`distribution.py`, but within a team and through shared memory. In each round, every lane runs one iteration without the
recurrence, and leaves its *terms*: the values that the recurrence takes from outside, here the product. Neighbouring
lanes load neighbouring elements, and share whatever costly function the term needs. The team's first lane then takes
the recurrence through those terms, one after another.

The recurrence may be anything that only computes, branches included. If the loop stores its running values, as a prefix
sum or a recursive filter does, the first lane leaves those in shared memory too, and all the lanes then store them.
"""

from __future__ import annotations

import operator
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import accumulate, combinations, dropwhile
from typing import TYPE_CHECKING, NamedTuple

from .. import abi
from ..analysis.flows import closure, forward_flows
from ..analysis.polynomial import Polynomial
from ..analysis.slices import Scope, is_pure
from ..ir import ops
from ..ir.builder import Builder, Variable, splice
from ..ir.cfg import defining_blocks, post_dominators
from ..ir.core import Block, Function, Value, constant
from ..ir.types import I32, LANES, PRED, V128, ValueType
from ..ir.words import VECTOR, WORD, from_words, to_words, word_count
from ..passes.nans import shows_nan_bits
from .dependence import find_recurrences
from .footprints import AccessGroup, find_groups
from .iteration import Carried, Held, Iteration
from .monoids import Cycle, Last, classify
from .reductions import InOrder, LastValue, outputs_to_carry
from .rerolling import Rerolled, build_rerolled
from .teams import Room, Team

if TYPE_CHECKING:
    from .plan import Plan

_BATCHES = (32, 8)  # iterations whose terms are loaded at once. Each is a multiple of every unroll factor
_MOST_BATCHED_OPS = 96
_SLOTS = 4  # light iterations that a lane takes in a round, so that their loads are in flight together
_LIGHT_OPS, _LIGHT_BYTES = 24, 16
_PADDING = 32  # bytes, which put the teams of a warp in different banks
_MOST_TERM_BYTES = 64


def find_chain(plan: Plan) -> Chain | None:
    """For all that the loop carries, other than its induction variables and what it only notes on some path.

    It adds outputs to the iteration, even if it finds none.
    """
    iteration, evolution, noted = plan.iteration, plan.evolution, _noted(plan)
    carried = [each for each in evolution.unsteady if each not in noted]
    if plan.inner_loops or (web := _web(iteration, carried)) is None or (rows := _find_rows(plan, web)) is None:
        return None
    if steered := [each for each in noted if iteration[each.next] in web]:
        carried += steered
        web |= closure((each.param for each in steered), forward_flows(iteration.function))
    notes = [LastValue(iteration, each.next, cycle) for each, cycle in noted.items() if each not in carried]
    ordered = iteration.copy()
    pairs = zip(_defined(iteration.function.blocks), _defined(ordered.function.blocks), strict=True)
    twins = {own: twin for own, twin in pairs if own not in web and not evolution.is_invariant(own)}
    given = {own: Value(own.type) for own in twins}
    ordered.function.substitute({twins[own]: param for own, param in given.items()})
    known = [held for note in notes for held in note.outputs]
    outputs = list(dict.fromkeys([*(each.next for each in carried), *outputs_to_carry(evolution, known)]))
    deferred = _defer_canonicalising(ordered, carried, outputs)
    ordered.slice([*outputs, *(held for row in rows for held in row.values)], ())
    used = {value for inst in ordered.function.insts() for value in inst.uses()}
    terms = [own for own, param in given.items() if param in used]
    ordered.function.params.extend(given[term] for term in terms)
    if not terms or sum(_size(term.type) for term in terms) + sum(row.bytes for row in rows) > _MOST_TERM_BYTES:
        return None
    return Chain(plan, carried, outputs, ordered.function, terms, rows, notes, deferred)


def _defer_canonicalising(ordered: Iteration, carried: list[Carried], outputs: list[Held]) -> dict[Held, ops.Unary]:
    """A sum that was in memory gets a canonical NaN at each step, which trebles its cost. Once at the end will do."""
    deferred, params = {}, {each.next: each.param for each in carried}
    for held in outputs:
        match ordered[held]:
            case Value(ops.Unary(kind="canonicalize") as op, [raw]):
                if held not in params or not shows_nan_bits(ordered.function, params[held], op.elem):
                    ordered[held], deferred[held] = raw, op
    return deferred


def _hold_from_any_path(iteration: Iteration, values: Sequence[Value]) -> list[Held]:
    """One whose block is skipped becomes 0. The recurrence then skips its use too."""
    b, homes = Builder(iteration.module, iteration.function), defining_blocks(iteration.function.blocks)
    end = iteration.end_block
    for value in values:
        b.variables.initial[value] = constant(value.type, 0)
        b.variables.write(value, homes[value], value)
    held = [iteration.hold(b.variables.read(value, end, value.type)) for value in values]
    b.finish()
    return held


def _noted(plan: Plan) -> dict[Carried, Cycle]:
    """The last values that a branch sets, as Rust's `expf` does when it underflows. Each lane can keep its own."""
    if len(plan.iteration.function.blocks) == 1:
        return {}
    cycles = (each for each in classify(plan.iteration, find_recurrences(plan), False) if isinstance(each, Cycle))
    return {c.carried[0]: c for c in cycles if isinstance(c.monoid, Last) and c.values and not c.partial_uses}


class _Row(NamedTuple):
    """Running values that are stored side by side. The first goes to `address`, and each a `stride` after the last."""

    op: ops.StoreUnified
    address: Polynomial
    stride: int
    values: list[Held]  # those of one iteration
    turns: list[int]  # where their stores come among its accesses

    @property
    def bytes(self) -> int:
        return _size(self.op.type) * len(self.values)

    def may_precede(self, other: _Row) -> bool:
        """Rows with one step may be one array. One lane must then make both stores to a place, in the loop's order."""
        if self.stride * len(self.values) != other.stride * len(other.values):
            return True
        return self.stride == other.stride and all(map(operator.lt, self.turns, other.turns))


def _find_rows(plan: Plan, web: Container[Value]) -> list[_Row] | None:
    """If any store takes a running value, then all must, and they must leave no gaps."""
    iteration, stores = plan.iteration, [access for access in plan.accesses if access.writes]
    running = [store for store in stores if isinstance(store.inst.op, ops.StoreUnified) and store.inst.args[1] in web]
    if not running:
        return []
    if running != stores or not iteration.always_run().issuperset(store.inst for store in stores):
        return None
    if not all(plan.evolution.affine(store.address) for store in stores):
        return None
    groups = find_groups(plan.evolution, stores) or ()
    rows = sorted((row for group in groups if (row := _as_row(plan, group))), key=lambda row: row.turns)
    are_in_order = all(one.may_precede(other) for one, other in combinations(rows, 2))
    return rows if rows and len(rows) == len(groups) and are_in_order else None


def _as_row(plan: Plan, group: AccessGroup) -> _Row | None:
    step, width = group.address.step.as_number or 0, group.address.width
    places = {
        store.inst: plan.evolution[store.address] + Polynomial.number(width, store.offset) for store in group.accesses
    }
    order = sorted(places, key=lambda store: (places[store] - group.address).constant_term * step)
    op, stride = order[0].op.but(offset=0), step // len(order)
    assert isinstance(op, ops.StoreUnified)
    if not WORD <= op.size == abs(stride) or any(store.op.but(offset=0) != op for store in order):
        return None
    if [(places[store] - places[order[0]]).as_number for store in order] != list(range(0, step, stride)):
        return None
    turns = list(map([access.inst for access in plan.accesses].index, order))
    return _Row(op, places[order[0]].start, stride, [plan.iteration.hold(store.args[1]) for store in order], turns)


def _defined(blocks: Sequence[Block]) -> Iterator[Value]:
    for block in blocks:
        yield from block.params
        yield from (result for inst in block.insts for result in inst.results)


def _web(iteration: Iteration, carried: Sequence[Carried]) -> dict[Value, None] | None:
    """All that depends on them, through data or through control. None if an address or a side exit does."""
    function, following = iteration.function, post_dominators(iteration.function)
    flows = forward_flows(function)
    decided: dict[Value, list[Block]] = {}  # the blocks that each condition leads through
    for block in (block for block in function.blocks if len(block.edges) > 1):
        end, condition = following[block], block.insts[-1].args[0]
        onward = {own: [edge.target for edge in own.edges] for own in function.blocks if own is not end}
        between = [own for own in closure(onward[block], onward) if own is not end]
        decided.setdefault(condition, []).extend(between)
        flows.setdefault(condition, []).extend([*_defined(between), *(end.params if end else ())])
    web = closure((each.param for each in carried), flows)
    operands = {
        inst: inst.args[:1] if isinstance(inst.op, ops.StoreUnified) else inst.args for inst in function.insts()
    }
    affected = [inst for inst, args in operands.items() if not web.keys().isdisjoint(args)]
    affected += [inst for condition in web for block in decided.get(condition, ()) for inst in block.insts]
    return web if all(is_pure(inst) or inst.edges or iteration.is_end(inst) for inst in affected) else None


def _now(variables: Sequence[Variable]) -> list[Value]:
    return [variable.get() for variable in variables]


def _size(type: ValueType) -> int:
    return WORD * word_count(type)


class Chain(InOrder):
    """`ordered` is the recurrence alone, and has the terms as further parameters."""

    def __init__(
        self,
        plan: Plan,
        carried: list[Carried],
        outputs: list[Held],
        ordered: Function,
        terms: list[Value],
        rows: list[_Row],
        notes: list[LastValue],
        deferred: Mapping[Held, ops.Unary],
    ) -> None:
        super().__init__(iteration := plan.iteration, carried, outputs)
        self.ordered, self.rows, self.notes, self._deferred = ordered, rows, notes, deferred
        self._plan, self._iteration = plan, iteration
        self.terms = dict(zip(terms, _hold_from_any_path(iteration, terms), strict=True))

    def take_stores(self) -> bool:
        """Takes those of its rows out of the iteration. It cannot if a load follows one, since they will come last."""
        plan, stores = self._plan, {access.inst for access in self._plan.accesses if access.writes and self.rows}
        if any(not access.writes for access in dropwhile(lambda access: access.inst not in stores, plan.accesses)):
            return False
        for block in self._iteration.function.blocks:
            block.insts = [inst for inst in block.insts if inst not in stores]
        plan.accesses = [access for access in plan.accesses if access.inst not in stores]
        return True

    def without_recurrence(self) -> Function:
        rest = self._iteration.copy()
        twins = dict(zip(self._iteration.function.insts(), rest.function.insts(), strict=True))
        kept = [*self.terms.values(), *(held for note in self.notes for held in (*note.outputs, note.written))]
        rest.slice(kept, {twins[access.inst] for access in self._plan.accesses if access.writes})
        return rest.function

    def addends(self, iteration: Iteration) -> Sequence[Value]:
        return list(self.terms)

    def add_up(self, scope: Scope, addends: Sequence[tuple[Value, Value]]) -> dict[Held, Value]:
        return {self.terms[term]: value for term, value in addends}

    def arguments(self, state: Sequence[Value]) -> Sequence[Value]:
        return [constant(each.param.type, 0) for each in self.carried]

    def update(self, b: Builder, state: Sequence[Value], results: Sequence[Value], number: Value) -> list[Value]:
        return list(state)

    def finals(self, b: Builder, starts: Sequence[Value], totals: Sequence[Value]) -> list[Value]:
        pairs = zip(map(self._deferred.get, self.outputs), totals, strict=True)
        return [b.emit(op, total) if op else total for op, total in pairs]

    def step(self, scope: Scope, state: Sequence[Variable], terms: Mapping[Value, Value]) -> list[Value]:
        """Takes the recurrence through one whole iteration, and gives all that it holds."""
        variables = dict(zip(self.outputs, state, strict=True))
        known = {param: scope(param) for param in self._plan.inputs}
        known |= {each.param: variables[each.next].get() for each in self.carried}
        args = [known.get(param) or constant(param.type, 0) for param in self._iteration.function.params]
        results, _, _ = splice(scope.b, self.ordered, [*args, *(terms[term] for term in self.terms)])
        for held, variable in variables.items():
            variable.set(results[held])
        return results


class ChainedLoop:
    """Its body is that of one re-rolled iteration. Its copies have the terms of each of those that make a whole one."""

    def __init__(self, plan: Plan, chain: Chain, rerolled: Rerolled | None) -> None:
        body = build_rerolled(plan, rerolled) if rerolled else chain.without_recurrence()
        copies = rerolled.addends[0] if rerolled else [[*chain.terms]]
        self._plan, self.chain, self.body, self._copies = plan, chain, body, copies
        self.unroll_factor = len(copies)
        term_bytes, stores = sum(_size(term.type) for term in copies[0]), any(a.writes for a in plan.accesses)
        self._row_bytes = [abi.round_up(-(-row.bytes // len(copies)), WORD) for row in chain.rows]  # for each term
        is_narrow = max(term_bytes, sum(self._row_bytes)) <= _LIGHT_BYTES
        is_light = len(body.blocks) == 1 and body.size() <= _LIGHT_OPS and is_narrow
        self._slots = _SLOTS if is_light and not stores else 1
        self.room = Room((term_bytes + sum(self._row_bytes)) * self._slots, _PADDING)

    def run(self, scope: Scope, team: Team, count: Value) -> list[Value]:
        """Gives the chain's state in the first lane and zeros in the others, and then the states of its notes."""
        b, chain, terms = scope.b, self.chain, self._copies[0]
        starts = {each.next: scope(self._plan.iteration[each.start]) for each in chain.carried}
        state = [
            Variable(b, starts.get(held, zero)) for held, zero in zip(chain.outputs, chain.identities, strict=True)
        ]
        notes = {note: [Variable(b, identity) for identity in note.identities] for note in chain.notes}
        *offsets, _ = accumulate([*(_size(term.type) for term in terms), *self._row_bytes], initial=0)
        types = [*(term.type for term in terms), *(row.op.type for row in chain.rows)]
        size, is_first = b.mul(team.size, self._slots), b.apply("eq", team.lane, 0)
        columns = [_Column(team, type, b.mul(size, at)) for type, at in zip(types, offsets, strict=True)]
        columns, results = columns[: len(terms)], columns[len(terms) :]
        with b.count(0, count, size) as done:
            length = b.apply("min_u", b.sub(count, done), size)
            with b.when(b.apply("lt_u", team.lane, length)):
                for number, own in self._leave_terms(scope, team, columns, done, length):
                    for note, variables in notes.items():
                        for variable, new in zip(variables, note.update(b, _now(variables), own, number), strict=True):
                            variable.set(new)
            team.meet(b)
            with b.when(is_first):
                self._take_terms(scope, state, columns, results, length)
            team.meet(b)
            for row, column in zip(chain.rows, results, strict=True):
                self._store_row(scope.extended(), team, row, column, done, length)
        return [
            *(b.select(is_first, value, 0) for value in _now(state)),
            *(variable.get() for own in notes.values() for variable in own),
        ]

    def _leave_terms(
        self, scope: Scope, team: Team, columns: list[_Column], done: Value, length: Value
    ) -> list[tuple[Value, list[Value]]]:
        """Gives each slot's number and results. One past the end repeats the last iteration, which stores nothing."""
        b, plan = scope.b, self._plan
        places = [b.add(team.lane, b.mul(team.size, slot)) for slot in range(self._slots)]
        numbers = [b.add(done, b.apply("min_u", place, b.sub(length, 1))) for place in places]
        results = [plan.results_of(scope.extended(), self.body, number, plan.identities) for number in numbers]
        for place, own in zip(places, results, strict=True):
            for column, term in zip(columns, self._copies[0], strict=True):
                column.store(b, place, own[self.chain.terms[term]])
        return list(zip(numbers, results, strict=True))

    def _take_terms(
        self, scope: Scope, state: list[Variable], columns: list[_Column], results: list[_Column], length: Value
    ) -> None:
        b, factor, start = scope.b, len(self._copies), constant(I32, 0)
        fitting = (batch for batch in _BATCHES if self.chain.ordered.size() * batch <= _MOST_BATCHED_OPS * factor)
        for batch in dict.fromkeys([next(fitting, factor), factor]):
            with b.count(start, start := b.apply("and", length, -batch), batch) as place:
                loaded = [column.load(b, place, batch) for column in columns]
                for first in range(0, batch, factor):
                    terms = (
                        zip(copy, (own[first + n] for own in loaded), strict=True)
                        for n, copy in enumerate(self._copies)
                    )
                    held = self.chain.step(scope, state, {term: value for pairs in terms for term, value in pairs})
                    for row, column in zip(self.chain.rows, results, strict=True):
                        before = self._values_in(b, row, place)
                        for number, value in enumerate(row.values, first // factor * len(row.values)):
                            column.store(b, before, held[value], later_by=number)

    def _values_in(self, b: Builder, row: _Row, terms: Value) -> Value:
        """How many the row gets from so many re-rolled iterations, which make whole ones."""
        factor, each = len(self._copies), len(row.values)
        return terms if each == factor else b.mul(b.apply("div_u", terms, factor), each)

    def _store_row(self, scope: Scope, team: Team, row: _Row, column: _Column, done: Value, length: Value) -> None:
        b, start = scope.b, self._plan.evolution.evaluate(scope, row.address)
        before = self._values_in(b, row, done)
        with b.count(team.lane, self._values_in(b, row, length), team.size) as place:
            address = b.add(start, b.mul(b.resize(b.add(before, place), start.type), row.stride))
            b.do(row.op, address, *column.load(b, place, 1))


class _Column:
    """One term of each iteration of a round, side by side in the team's shared memory from the byte `start` on."""

    def __init__(self, team: Team, type: ValueType, start: Value) -> None:
        self._team, self._type, self._start = team, type, start

    def _pointer(self, b: Builder, place: Value) -> Value:
        return self._team.pointer(b, b.add(b.mul(place, _size(self._type)), self._start))

    def store(self, b: Builder, place: Value, value: Value, later_by: int = 0) -> None:
        stored = to_words(b, value)[0] if value.type is PRED else value
        b.store(stored, self._pointer(b, place), later_by * _size(self._type), "shared")

    def load(self, b: Builder, first: Value, count: int) -> list[Value]:
        """`first` is a multiple of `count`."""
        pointer, size, type = self._pointer(b, first), _size(self._type), I32 if self._type is PRED else self._type
        if size < VECTOR <= size * count:
            vectors = [b.load(V128, pointer, at, "shared") for at in range(0, size * count, VECTOR)]
            values = [b.emit(ops.ExtractLane(LANES[type][0], n), v) for v in vectors for n in range(VECTOR // size)]
        else:
            values = [b.load(type, pointer, size * number, "shared") for number in range(count)]
        return [from_words(b, PRED, [value]) for value in values] if self._type is PRED else values
