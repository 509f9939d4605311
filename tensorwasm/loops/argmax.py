"""The first or last of the best offers in a loop, with its prizes. `contests` finds them.

No atomic instruction is wide enough for all that. So each warp writes its winner to a slot of its own, and the grid
agrees by compare-and-swap on the number of the best slot.

Finds `if (x > best) { best = x; where = i; }`, however the comparison is written and the loop is unrolled.

Each step offers a value to the carried one. Its condition is tried for every way that the two can be ordered, and all
steps must give the same answers. Values that the same conditions choose, such as an index, are the winner's prizes.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from .. import abi
from ..analysis.flows import closure, forward_flows
from ..analysis.slices import backward_slice
from ..ir import ops
from ..ir.builder import Builder, lanewise
from ..ir.cfg import incoming_edges
from ..ir.core import Inst, Value, constant
from ..ir.types import F32, F64, I32, I64, LANES, PRED, WARP, ElemType
from ..ir.words import from_words, to_words, word_count
from ..support.records import Record
from .iteration import INSPECTED_EXIT, Carried, Held, Iteration
from .reductions import Accumulator, exchanges, written_flags

_WORD = 4


class Rule(Record):
    """When an offer is taken."""

    kind: str  # the strict comparison of the offer with the best, such as "gt" or "lt_s"
    takes_ties: bool
    replaces_nans: bool
    takes_nans: bool


class Argmax:
    """Its state is the number of the winning iteration, from 1, then the best value and the prizes."""

    def __init__(
        self, iteration: Iteration, rule: Rule, carried: list[Carried], chain: Sequence[Value], chained: Carried
    ) -> None:
        """`chain` has the values of one of the carried ones, all merges and selects."""
        self._rule = rule
        self.carried = carried
        self.outputs: list[Held] = [each.next for each in carried]
        self._written = iteration.hold(written_flags(iteration, chain)[iteration[chained.next]])
        best, *prizes = (each.param.type for each in carried)
        elem, _ = LANES[best]
        worst = Accumulator(lanewise(("min" if rule.kind[0] == "l" else "max") + rule.kind[2:], elem, 1)).identity
        self.identities = [constant(I32, 0), constant(best, -1) if rule.replaces_nans else worst]
        self.identities += [constant(type, 0) for type in prizes]
        self.bytes = _WORD * sum(word_count(value.type) for value in self.identities)

    def arguments(self, state: Sequence[Value]) -> Sequence[Value]:
        return state[1:]

    def update(self, b: Builder, state: Sequence[Value], results: Sequence[Value], number: Value) -> list[Value]:
        rank = b.select(b.apply("ne", results[self._written], 0), b.add(b.resize(number, I32), 1), state[0])
        return [rank, *(results[held] for held in self.outputs)]

    def finals(self, b: Builder, starts: Sequence[Value], totals: Sequence[Value]) -> list[Value]:
        rule, (rank, best, *_), start = self._rule, totals, starts[0]
        wins = b.apply(rule.kind.replace("t", "e") if rule.takes_ties else rule.kind, best, start)
        if rule.replaces_nans:
            wins = b.any(wins, b.apply("ne", start, start))
        wins = b.all(wins, b.apply("ne", rank, 0))
        return [b.select(wins, new, old) for new, old in zip(totals[1:], starts, strict=True)]

    def _has_entered(self, b: Builder, state: Sequence[Value]) -> Value:
        return b.all(b.apply("ne", state[0], 0), b.apply("eq", state[1], state[1]))

    def _beats(self, b: Builder, one: Sequence[Value], other: Sequence[Value]) -> Value:
        by_rank = b.apply("gt_u" if self._rule.takes_ties else "lt_u", one[0], other[0])
        is_better = b.any(b.apply(self._rule.kind, one[1], other[1]), b.all(b.apply("eq", one[1], other[1]), by_rank))
        return b.all(self._has_entered(b, one), b.any(is_better, b.negate(self._has_entered(b, other))))

    def across_warp(self, b: Builder, state: Sequence[Value]) -> list[Value]:
        """Every lane gets the same."""
        for exchange in exchanges(b):
            other = [*map(exchange, state)]
            loses = self._beats(b, other, state)
            state = [b.select(loses, *pair) for pair in zip(other, state, strict=True)]
        has_entered = self._has_entered(b, state)
        return [b.select(has_entered, *pair) for pair in zip(state, self.identities, strict=True)]

    def enter(self, b: Builder, state: Sequence[Value], cell: int, slots: tuple[int, int]) -> None:
        """For one lane of each warp. `cell` has the best slot's number, from 1. `slots` are a start and a step."""
        block, thread = (b.emit(ops.GridQuery(query)) for query in ("block_id.x", "thread_id.x"))
        own = b.add(b.mul(block, abi.GRID_THREADS // WARP), b.apply("div_u", thread, WARP), 1)
        leader, done = b.add(b.ambient(abi.CONTEXT), cell), b.new_block()
        b.leave_if(b.negate(self._has_entered(b, state)), done)
        pointer = _slot(b, own, slots)
        for number, word in enumerate(word for value in state for word in to_words(b, value)):
            b.store(word, pointer, _WORD * number)
        b.do(ops.Fence())
        header = b.new_block([I32])
        (seen,) = b.fall_into(header, [b.emit(ops.RawLoad(ElemType.I32, volatile=True), leader)])
        with b.when(b.apply("ne", seen, 0)):
            b.do(ops.Fence())
            b.leave_if(b.negate(self._beats(b, state, self._read(b, _slot(b, seen, slots)))), done)
        found = b.emit(ops.RawAtomic("cas", ElemType.I32), leader, seen, own)
        b.leave_if(b.apply("ne", found, seen), header, [found])
        b.fall_into(done)

    def read(self, b: Builder, cell: int, slots: tuple[int, int]) -> list[Value]:
        leader = b.load(I32, b.ambient(abi.CONTEXT), cell)
        return b.either(
            b.apply("ne", leader, 0), lambda: self._read(b, _slot(b, leader, slots)), lambda: self.identities
        )

    def _read(self, b: Builder, pointer: Value) -> list[Value]:
        offsets = range(0, self.bytes, _WORD)
        words: Iterator[Value] = (b.emit(ops.RawLoad(ElemType.I32, 1, at, volatile=True), pointer) for at in offsets)
        types = (value.type for value in self.identities)
        return [from_words(b, type, [next(words) for _ in range(word_count(type))]) for type in types]


def _slot(b: Builder, number: Value, slots: tuple[int, int]) -> Value:
    start, step = slots
    return b.add(b.ambient(abi.CONTEXT), b.resize(b.mul(number, step), I64), start - step)


_LESS, _EQUAL, _GREATER, _NAN_OFFER, _NAN_BEST, _BOTH_NAN = _CASES = range(6)  # the offer, beside the best so far
_HOLDS = {
    "lt": (_LESS,),
    "le": (_LESS, _EQUAL),
    "eq": (_EQUAL,),
    "ge": (_EQUAL, _GREATER),
    "gt": (_GREATER,),
    "ne": (_LESS, _GREATER, _NAN_OFFER, _NAN_BEST, _BOTH_NAN),
}
_MOST_OTHER_CONDITIONS = 4


class _NoContest(Exception):
    pass


def find_argmaxes(iteration: Iteration, candidates: Iterable[Carried], fast_math: bool) -> list[Argmax]:
    """Leaves out a plain integer minimum or maximum, which is an ordinary fold."""
    winners: list[Argmax] = []
    if not iteration.function.has(ops.Select):
        return winners
    flows = _Flows(iteration)
    for carried in candidates:
        if carried.param.type in (F32, F64, I32, I64) and all(carried not in winner.carried for winner in winners):
            with suppress(_NoContest):
                winners.append(_Contest(iteration, flows, carried).prove(fast_math))
                flows = _Flows(iteration)  # a winner changes the iteration
    return winners


class _Flows:
    """What all the contests that are tried need to know about the iteration."""

    def __init__(self, iteration: Iteration) -> None:
        function = iteration.function
        self.incoming = incoming_edges(function.blocks)
        self.outputs = {iteration[held] for held in iteration.outputs()}
        self.all = forward_flows(function)
        choices = forward_flows(function, lambda inst: isinstance(inst.op, ops.Select) or _extreme(inst) is not None)
        self._choices = {value: [to for to in results if to.type is value.type] for value, results in choices.items()}

    def chain(self, param: Value) -> list[Value]:
        """The values that may be the parameter's own, starting with itself."""
        return list(closure([param], self._choices))


def _unmended(value: Value) -> Value:
    inst = value.inst
    return inst.args[0] if inst and isinstance(inst.op, ops.Unary) and inst.op.kind == "canonicalize" else value


class _Contest:
    def __init__(self, iteration: Iteration, flows: _Flows, carried: Carried) -> None:
        self.iteration, self.flows, self.carried, self.function = iteration, flows, carried, iteration.function
        self.is_float = carried.param.type in (F32, F64)
        self.bests = flows.chain(carried.param)
        self.own = set(self.bests)  # with the prizes' values
        self.prizes: dict[Carried, list[Value]] = {}
        reached = closure([carried.param], flows.all)
        for other in iteration.carried:
            if other is not carried and iteration[other.next] in reached:
                self.prizes[other] = chain = flows.chain(other.param)
                if not self.own.isdisjoint(chain):
                    raise _NoContest
                self.own.update(chain)
        self.affected = closure((c.param for c in (carried, *self.prizes)), flows.all)
        self.steps: dict[Value, tuple[Value, Value]] = {}  # for each result: the best before, and the offer
        self.rules: set[Rule] = set()

    def prove(self, fast_math: bool) -> Argmax:
        iteration, carried, prizes = self.iteration, self.carried, self.prizes
        for value in self.bests:
            if value.inst:
                self._note_step(value.inst)
        if not self.steps or not (self.is_float or prizes) or any(prize.param.type is PRED for prize in prizes):
            raise _NoContest
        self._require_sealed({carried: self.bests, **prizes})
        for prize, chain in prizes.items():
            self._require_in_step(prize, chain)
        if len(self.rules) != 1:
            raise _NoContest
        (rule,) = self.rules
        chosen = next(iter(prizes.values()), self.bests)
        if any(value.inst and not isinstance(value.op, ops.Select) for value in chosen):
            raise _NoContest
        winner = Argmax(iteration, rule, [carried, *prizes], chosen, next(iter(prizes), carried))
        if rule.takes_nans and not fast_math:
            self._stop_at_nans()
        return winner

    def _note_step(self, inst: Inst) -> None:
        arms = inst.args[-2:]
        if all(arm in self.bests for arm in arms) and inst.args[0] not in self.affected:
            return  # a merge
        best, offer = arms if arms[0] in self.bests else arms[::-1]
        if offer in self.affected:
            raise _NoContest
        self.steps[inst.result] = best, offer
        if isinstance(inst.op, ops.Select):
            self.rules.add(self._rule(inst.args[0], offer is arms[0], best, offer)[0])

    def _rule(self, condition: Value, takes_if: bool, best: Value, offer: Value) -> tuple[Rule, bool]:
        """Also says if nothing but the two values decides."""
        logic, leaves = backward_slice([condition], (), lambda inst: isinstance(inst.op, ops.Logic))
        tables = {leaf: table for leaf in leaves if (table := self._table(leaf, best, offer)) is not None}
        others = [leaf for leaf in leaves if leaf not in tables]
        signs = {leaf.op.kind[2:] for leaf in tables if isinstance(leaf.op, ops.Compare)} - {""}
        if len(others) > _MOST_OTHER_CONDITIONS or any(leaf in self.affected for leaf in others) or len(signs) > 1:
            raise _NoContest

        def takes(case: int, choices: tuple[bool, ...]) -> bool:
            known = {leaf: case in table for leaf, table in tables.items()} | dict(zip(others, choices, strict=True))
            for inst in logic:
                assert isinstance(inst.op, ops.Logic)
                args = [known.get(arg, bool(arg.bits)) for arg in inst.args]
                known[inst.result] = {"and": all(args), "or": any(args), "not": not args[0]}[inst.op.kind]
            return known[condition] == takes_if

        cases = _CASES if self.is_float else _CASES[:_NAN_OFFER]
        choices = itertools.product((False, True), repeat=len(others))
        answers = {tuple(case for case in cases if takes(case, chosen)) for chosen in choices} - {()}
        if len(answers) != 1 or (_LESS in (taken := answers.pop())) == (_GREATER in taken):
            raise _NoContest
        kind = ("lt" if _LESS in taken else "gt") + "".join(signs)
        return Rule(kind, _EQUAL in taken, _NAN_BEST in taken, _NAN_OFFER in taken or _BOTH_NAN in taken), not others

    def _table(self, leaf: Value, best: Value, offer: Value) -> tuple[int, ...] | None:
        """The cases in which it holds, if it compares the two, or tests one for a NaN."""
        if not leaf.inst or not isinstance(leaf.op, ops.Compare):
            return None
        args, kind, offer = [*map(_unmended, leaf.inst.args)], leaf.op.kind[:2], _unmended(offer)
        if args in ([offer, best], [best, offer]):
            return _HOLDS[kind if args[0] is offer else kind.translate(str.maketrans("lg", "gl"))]
        if self.is_float and kind in ("eq", "ne") and args in ([offer] * 2, [best] * 2):
            nans = _NAN_OFFER if args[0] is offer else _NAN_BEST, _BOTH_NAN
            return tuple(case for case in _CASES if (case in nans) == (kind == "ne"))
        return None

    def _require_sealed(self, chains: dict[Carried, list[Value]]) -> None:
        """Nothing else sees the best or its prizes, and no path starts them afresh."""
        own, seen, outputs = self.own, self.affected, self.flows.outputs
        for inst in self.function.insts():
            is_inside = bool(inst.results) and (inst.result in own or isinstance(inst.op, ops.Compare | ops.Logic))
            if not is_inside and not self.iteration.is_end(inst) and any(arg in seen for arg in inst.args):
                raise _NoContest
        for carried, chain in chains.items():
            if [value for value in chain if value in outputs] != [self.iteration[carried.next]]:
                raise _NoContest
            if any(source not in chain for value in chain[1:] if not value.inst for source in self._sources(value)):
                raise _NoContest
        if any(value not in own and (value.type is not PRED or not value.inst or value in outputs) for value in seen):
            raise _NoContest

    def _sources(self, param: Value) -> list[Value]:
        block = next(block for block in self.function.blocks if param in block.params)
        return [edge.args[block.params.index(param)] for _, edge in self.flows.incoming[block]]

    def _require_in_step(self, prize: Carried, chain: list[Value]) -> None:
        """Each of its values belongs to one of the best's, and changes just when that does."""
        owners = {prize.param: self.carried.param}
        merges: list[tuple[Value, Value]] = []
        for block in self.function.blocks:
            own = [param for param in block.params if param in chain and param not in owners]
            bests = [param for param in block.params if param in self.bests]
            if own and (len(own), len(bests)) != (1, 1):
                raise _NoContest
            for param in own:
                owners[param] = bests[0]
                merges += zip(self._sources(param), self._sources(bests[0]), strict=True)
            for inst in block.insts:
                if inst.results and inst.result in chain:
                    owners[inst.result] = self._owner_after(inst, owners)
        merges.append((self.iteration[prize.next], self.iteration[self.carried.next]))
        if any(owners.get(value) is not best for value, best in merges):
            raise _NoContest

    def _owner_after(self, inst: Inst, owners: dict[Value, Value]) -> Value:
        if not isinstance(inst.op, ops.Select) or (inst.args[1] in owners) == (inst.args[2] in owners):
            raise _NoContest
        condition, takes_if = inst.args[0], inst.args[2] in owners
        old, new = (inst.args[2], inst.args[1]) if takes_if else inst.args[1:]
        following = [(result, step[1]) for result, step in self.steps.items() if step[0] is owners[old]]
        for result, offer in following if new not in self.affected else ():
            assert result.inst
            if isinstance(result.op, ops.Select):
                if result.inst.args[0] is condition and (result.inst.args[1] is offer) == takes_if:
                    return result
                continue
            with suppress(_NoContest):
                rule, is_alone = self._rule(condition, takes_if, owners[old], offer)
                if is_alone and rule.kind == _extreme(result.inst):
                    self.rules.add(rule)
                    return result
        raise _NoContest

    def _stop_at_nans(self) -> None:
        """A NaN that is taken wipes out all before it."""
        offers = {result.inst: offer for result, (_, offer) in self.steps.items()}

        def stop(b: Builder, inst: Inst) -> None:
            if inst in offers:
                b.trap_if(b.apply("ne", offers[inst], offers[inst]), INSPECTED_EXIT)

        self.iteration.rewrite(ops.Select, stop)


def _extreme(inst: Inst) -> str | None:
    """For an integer minimum or maximum, the comparison that it goes by."""
    op = inst.op
    if isinstance(op, ops.Binary) and op.lanes == 1 and op.kind[:4] in ("min_", "max_"):
        return ("lt" if op.kind[1] == "i" else "gt") + op.kind[3:]
    return None
