"""Finds `if (x > best) { best = x; where = i; }`, however the comparison is written and the loop is unrolled.

Each step offers a value to the carried one. Its condition is tried for every way that the two can be ordered, and all
steps must give the same answers. Values that the same conditions choose, such as an index, are the winner's prizes.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from contextlib import suppress

from ...ir import ops
from ...ir.builder import Builder
from ...ir.cfg import incoming_edges
from ...ir.core import Inst, Value
from ...ir.slices import backward_slice
from ...ir.types import F32, F64, I32, I64, PRED
from ..flows import closure, forward_flows
from .iteration import SURVEYED_STOP, Carried, Iteration
from .winners import Rule, Winner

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


def find_winners(iteration: Iteration, candidates: Iterable[Carried], fast_math: bool) -> list[Winner]:
    """Leaves out a plain integer minimum or maximum, which is an ordinary fold."""
    winners: list[Winner] = []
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

    def prove(self, fast_math: bool) -> Winner:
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
        winner = Winner(iteration, rule, [carried, *prizes], chosen, next(iter(prizes), carried))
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
                b.trap_if(b.apply("ne", offers[inst], offers[inst]), SURVEYED_STOP)

        self.iteration.rewrite(ops.Select, stop)


def _extreme(inst: Inst) -> str | None:
    """For an integer minimum or maximum, the comparison that it goes by."""
    op = inst.op
    if isinstance(op, ops.Binary) and op.lanes == 1 and op.kind[:4] in ("min_", "max_"):
        return ("lt" if op.kind[1] == "i" else "gt") + op.kind[3:]
    return None
