"""Builds the code that computes a monoid in parallel. `monoids` finds which one a carried value is.

Each thread has its own *state*, which starts as the identity, and runs its iterations on that. A warp combines its
lanes' states with shuffles, and `accumulators` combines the warps'. Last, the guard combines the total with the value
from before the loop.

Threads take their iterations in no particular order, so the combination must be commutative. `Last` and `Best` are not,
so their states also hold the number of the iteration that set them, which settles ties as the serial loop would.
"""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence

from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder, lanewise
from ..ir.cfg import incoming_edges
from ..ir.core import Function, Inst, Value, constant
from ..ir.types import I32, I64, V128, ElemType
from ..ir.words import from_words, to_words, word_count
from .evolution import Evolution, can_rebuild
from .iteration import INSPECTED_EXIT, Carried, Held, Iteration
from .monoids import Best, Cycle, Operator, chooses_words, classify, recurrence
from .reasons import Serial


def build_reductions(evolution: Evolution, classified: Iterable[Cycle | Serial]) -> list[Reduction] | Serial:
    """Gives a reduction for each output that cannot be computed again after the loop.

    Unless the loop is serial, this adds to the iteration what the reductions need, which may be side exits.
    """
    iteration = evolution.iteration
    cycles: dict[Carried, Cycle] = {}
    for cycle in classified:
        if isinstance(cycle, Serial):
            return cycle
        if cycle.partial_uses:
            return recurrence(iteration, cycle.carried[0])
        if cycle.values:  # or else no iteration reads what the one before has left
            cycles[cycle.carried[0]] = cycle
    reductions = [_reduction_of(iteration, cycle) for cycle in cycles.values()]

    known = [held for reduction in reductions for held in reduction.outputs]
    reductions += [LastValue(iteration, held) for held in outputs_to_carry(evolution, known)]
    _exit_at_nans(iteration, [c for c in cycles.values() if isinstance(c.monoid, Best) and c.monoid.fails_at_nans])
    return reductions


def outputs_to_carry(evolution: Evolution, known: Iterable[Held]) -> list[Held]:
    """Those that cannot be computed again after the loop. One sweep finds them, since they may share operands."""
    iteration = evolution.iteration
    computable = {carried.param for carried in evolution.steps}
    for inst in iteration.function.insts():
        if can_rebuild(inst) and all(arg in computable or evolution.is_invariant(arg) for arg in inst.args):
            computable.update(inst.results)
    computable.update(iteration[held] for held in known)
    outputs = {iteration[held]: held for held in iteration.outputs() if iteration[held] not in computable}
    return [
        held for value, held in outputs.items() if not evolution.is_invariant(value) and not evolution.affine(value)
    ]


def _reduction_of(iteration: Iteration, cycle: Cycle) -> Reduction:
    if isinstance(cycle.monoid, Operator):
        return OperatorReduction(cycle.carried[0], cycle.monoid)
    if isinstance(cycle.monoid, Best):
        return Argmax(iteration, cycle, cycle.monoid)
    return LastValue(iteration, cycle.carried[0].next, cycle)


def _exit_at_nans(iteration: Iteration, cycles: list[Cycle]) -> None:
    """A NaN that is taken for the best wipes out all before it, so the serial loop takes over there."""
    candidates = {inst: candidate for cycle in cycles for inst, candidate in cycle.candidates}

    def test(b: Builder, inst: Inst) -> None:
        if inst in candidates:
            b.trap_if(b.apply("ne", candidates[inst], candidates[inst]), INSPECTED_EXIT)

    if candidates:
        iteration.rewrite(ops.Select, test)


class Reduction(ABC):
    carried: Sequence[Carried]  # the values that it takes the place of
    outputs: Sequence[Held]  # what it gives after the loop
    identities: list[Value]  # the state of a thread that has run nothing

    @abstractmethod
    def arguments(self, state: Sequence[Value]) -> Sequence[Value]:
        """What an iteration gets for the carried values."""

    @abstractmethod
    def update(self, b: Builder, state: Sequence[Value], results: Sequence[Value], number: Value) -> list[Value]:
        """The state after the iteration of that number has given these results."""

    @abstractmethod
    def combine(self, b: Builder, one: Sequence[Value], other: Sequence[Value]) -> list[Value]:
        """The states of two threads."""

    def settled(self, b: Builder, state: Sequence[Value]) -> list[Value]:
        """After all are combined, so that every lane has the same bits whichever way round they came."""
        return list(state)

    def addends(self, iteration: Iteration) -> Sequence[Value] | None:
        """What an iteration gives to it, if the iteration can be re-rolled by those."""
        return None

    def add_up(self, scope: Scope, addends: Sequence[tuple[Value, Value]]) -> dict[Held, Value]:
        """The results of a re-rolled iteration, from its own value for each addend of the first copy."""
        return {}

    @abstractmethod
    def finals(self, b: Builder, starts: Sequence[Value], totals: Sequence[Value]) -> list[Value]:
        """The outputs, from the carried values before the loop and the combined state of all threads."""


class InOrder(Reduction):
    """No monoid, but a recurrence that one team takes through all iterations. Its state is its outputs."""

    def __init__(self, iteration: Iteration, carried: Sequence[Carried], outputs: Sequence[Held]) -> None:
        self.carried, self.outputs = carried, outputs
        self.identities = [constant(iteration[held].type, 0) for held in outputs]

    def arguments(self, state: Sequence[Value]) -> Sequence[Value]:
        return [state[self.outputs.index(each.next)] for each in self.carried]

    def update(self, b: Builder, state: Sequence[Value], results: Sequence[Value], number: Value) -> list[Value]:
        return [results[held] for held in self.outputs]

    def combine(self, b: Builder, one: Sequence[Value], other: Sequence[Value]) -> list[Value]:
        """Each lane has either the final state or zeros."""
        combined = []
        for first, second in zip(one, other, strict=True):
            pairs = zip(to_words(b, first), to_words(b, second), strict=True)
            combined.append(from_words(b, first.type, [b.apply("or", *pair) for pair in pairs]))
        return combined

    def finals(self, b: Builder, starts: Sequence[Value], totals: Sequence[Value]) -> list[Value]:
        return list(totals)


def read_lane(b: Builder, source: Value, value: Value) -> Value:
    """The whole warp must come here."""
    words = [b.emit(ops.WarpRead(I32), word, source, constant(I32, -1)) for word in to_words(b, value)]
    return from_words(b, value.type, words)


class Elementwise(Reduction):
    """Each value of its state is combined on its own, by an op that has an atomic instruction."""

    def __init__(self, operators: list[Operator]) -> None:
        self.operators = operators
        self.identities = [operator.identity for operator in operators]

    def combine(self, b: Builder, one: Sequence[Value], other: Sequence[Value]) -> list[Value]:
        return [b.emit(operator.op, *pair) for operator, *pair in zip(self.operators, one, other, strict=True)]


class OperatorReduction(Elementwise):
    """The state is the carried value itself, so the iteration runs as it is."""

    def __init__(self, carried: Carried, monoid: Operator) -> None:
        super().__init__([monoid])
        self.carried, self.outputs, self.op = [carried], [carried.next], monoid.op

    def addends(self, iteration: Iteration) -> Sequence[Value] | None:
        """See `Cycle.addends`. They are found afresh, since passes replace values."""
        (cycle,) = classify(iteration, [self.carried], fast_math=True)
        return cycle.addends if isinstance(cycle, Cycle) else None

    def add_up(self, scope: Scope, addends: Sequence[tuple[Value, Value]]) -> dict[Held, Value]:
        total = scope(self.carried[0].param)
        for _, value in addends:
            total = scope.b.emit(self.op, total, value)
        return {self.outputs[0]: total}

    def arguments(self, state: Sequence[Value]) -> Sequence[Value]:
        return state

    def update(self, b: Builder, state: Sequence[Value], results: Sequence[Value], number: Value) -> list[Value]:
        return [results[self.outputs[0]]]

    def finals(self, b: Builder, starts: Sequence[Value], totals: Sequence[Value]) -> list[Value]:
        return [self.operators[0].final(b, starts[0], totals[0])]


class LastValue(Elementwise):
    """The state has a key for each word of the value: the iteration's number from 1, above the word. The largest wins.

    Without a cycle, every iteration writes the value.
    """

    def __init__(self, iteration: Iteration, output: Held, cycle: Cycle | None = None) -> None:
        self._type = iteration[output].type
        super().__init__([Operator(lanewise("max_u", ElemType.I64, 1))] * word_count(self._type))
        self.carried, self.outputs = cycle.carried if cycle else [], [output]
        self.written = iteration.hold(_written_flag(iteration, cycle) if cycle else constant(I32, 1))

    def arguments(self, state: Sequence[Value]) -> Sequence[Value]:
        return [constant(self._type, 0) for _ in self.carried]

    def update(self, b: Builder, state: Sequence[Value], results: Sequence[Value], number: Value) -> list[Value]:
        flags = itertools.cycle(b.apply("ne", flag, 0) for flag in to_words(b, results[self.written]))
        rank = b.apply("shl", b.add(b.resize(number, I64), 1), 32)
        keys = (b.apply("or", rank, b.resize(word, I64)) for word in to_words(b, results[self.outputs[0]]))
        return [b.select(next(flags), key, old) for key, old in zip(keys, state, strict=True)]

    def finals(self, b: Builder, starts: Sequence[Value], totals: Sequence[Value]) -> list[Value]:
        pairs = zip(totals, to_words(b, starts[0] if starts else constant(self._type, 0)), strict=True)
        return [from_words(b, self._type, [b.select(b.apply("ne", k, 0), b.resize(k, I32), old) for k, old in pairs])]


class Argmax(Reduction):
    """The state is the number of the winning iteration, from 1, then the best value and its payload."""

    def __init__(self, iteration: Iteration, cycle: Cycle, monoid: Best) -> None:
        self._monoid = monoid
        self.carried, self.outputs = cycle.carried, [carried.next for carried in cycle.carried]
        self._written = iteration.hold(_written_flag(iteration, cycle))
        best, *payload = (carried.param.type for carried in cycle.carried)
        self.identities = [constant(I32, 0), monoid.worst(best), *(constant(type, 0) for type in payload)]

    def arguments(self, state: Sequence[Value]) -> Sequence[Value]:
        return state[1:]

    def update(self, b: Builder, state: Sequence[Value], results: Sequence[Value], number: Value) -> list[Value]:
        rank = b.select(b.apply("ne", results[self._written], 0), b.add(b.resize(number, I32), 1), state[0])
        return [rank, *(results[held] for held in self.outputs)]

    def combine(self, b: Builder, one: Sequence[Value], other: Sequence[Value]) -> list[Value]:
        loses = self.beats(b, other, one)
        return [b.select(loses, *pair) for pair in zip(other, one, strict=True)]

    def settled(self, b: Builder, state: Sequence[Value]) -> list[Value]:
        has_candidate = self.has_candidate(b, state)
        return [b.select(has_candidate, *pair) for pair in zip(state, self.identities, strict=True)]

    def finals(self, b: Builder, starts: Sequence[Value], totals: Sequence[Value]) -> list[Value]:
        monoid, (rank, best, *_), start = self._monoid, totals, starts[0]
        wins = b.apply(monoid.comparison, best, start)
        if monoid.replaces_nans:
            wins = b.any(wins, b.apply("ne", start, start))
        wins = b.all(wins, b.apply("ne", rank, 0))
        return [b.select(wins, new, old) for new, old in zip(totals[1:], starts, strict=True)]

    def has_candidate(self, b: Builder, state: Sequence[Value]) -> Value:
        """Whether some iteration has set it, and not to a NaN."""
        return b.all(b.apply("ne", state[0], 0), b.apply("eq", state[1], state[1]))

    def beats(self, b: Builder, one: Sequence[Value], other: Sequence[Value]) -> Value:
        by_rank = b.apply("gt_u" if self._monoid.takes_ties else "lt_u", one[0], other[0])
        is_tie = b.apply("eq", one[1], other[1])
        is_better = b.any(b.apply(self._monoid.kind, one[1], other[1]), b.all(is_tie, by_rank))
        return b.all(self.has_candidate(b, one), b.any(is_better, b.negate(self.has_candidate(b, other))))


def _written_flag(iteration: Iteration, cycle: Cycle) -> Value:
    """1 if the iteration has replaced the cycle's last carried value, and else 0. A chosen word has its own."""
    type = V128 if any(map(chooses_words, cycle.values)) else I32
    ones = constant(type, sum(1 << 32 * word for word in range(word_count(type))))
    flags = shadow_merges(iteration.function, cycle.values, constant(type, 0), lambda _: ones)
    return flags[iteration[cycle.carried[-1].next]]


def shadow_merges(
    function: Function, web: Sequence[Value], for_old: Value, for_new: Callable[[Value], Value]
) -> dict[Value, Value]:
    """Gives each merge of the old value, which is first in `web`, a twin that makes the same choice between others."""
    type, twins = for_old.type, dict.fromkeys(web[:1], for_old)
    selects = {
        value.inst: Inst(value.inst.op if chooses_words(value) else ops.Select(type), (), [type])
        for value in web[1:]
        if value.inst
    }
    twins |= {value: selects[value.inst].result if value.inst else Value(type) for value in web[1:]}

    def shadow(value: Value) -> Value:
        return twins.get(value) or for_new(value)

    incoming = incoming_edges(function.blocks)
    for block in function.blocks:
        for index, param in enumerate(list(block.params) if incoming[block] else ()):
            if param in twins:
                block.params.append(twins[param])
                for _, edge in incoming[block]:
                    edge.args.append(shadow(edge.args[index]))
        block.insts = [new for inst in block.insts for new in (inst, selects.get(inst)) if new]
    for select, twin in selects.items():
        chooser = 0 if isinstance(select.op, ops.Select) else 2
        twin.args = [arg if place == chooser else shadow(arg) for place, arg in enumerate(select.args)]
    return twins
