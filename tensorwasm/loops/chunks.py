"""Runs a recurrence that has no algebra in chunks side by side, if it soon forgets its past.

A stable filter, a saturating sum, a carry and most state machines end up in the same state wherever they started, bit
for bit. So a thread can guess the state at the start of its chunk, by running the iterations before it from any state.
This is value speculation, as in Prabhu, Ramalingam and Vaswani, "Safe programmable speculative parallelism" (2010).

One thread then goes from chunk to chunk. Where the guess differs from the state that the chunk before has left, it
runs the chunk again. So by induction every state is exact. If many guesses are wrong it gives up early, and the loop
runs in order.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING

from ..abi import traps
from ..analysis.flows import closure, find_merges, forward_flows
from ..analysis.loops import find_loops
from ..ir import ops
from ..ir.builder import Builder, Variable
from ..ir.core import Function, Inst, Value, constant
from ..ir.types import F32, F64, I64, V128
from ..ir.words import to_words
from .dependence import control_edges
from .iteration import Carried
from .stages import Stage
from .temporaries import Temporary, load_all, store_all

if TYPE_CHECKING:
    from .plan import Plan

_FLOAT_WARM_UP = 4  # chunks. A float forgets a fraction of a bit in each iteration
_FEW_WRONG, _RIGHT_FOR_ONE_WRONG = 4, 16  # guesses that are put right before it gives up
_ORDERS, _EXTREMES = ("lt", "le", "gt", "ge"), ("min", "max", "pmin", "pmax")


class ChunkedStage(Stage):
    """The host gives the length of a chunk in place of the lanes. The body has no loop."""

    kind = "chunked"

    def __init__(self, plan: Plan, body: Function, states: Mapping[Carried, Temporary]) -> None:
        super().__init__(plan, body)
        self._states = states
        self._guesses = [plan.new_temporary(state.type) for state in states.values()]  # by the chunk

    def build(self, name: str) -> list[Function]:
        return [self._guess(name), self._repair(f"{name}$repair")]

    def _guess(self, name: str) -> Function:
        threads = self.start_kernel(name)
        b, scope, length = threads.scope.b, threads.scope, threads.lanes
        first = b.mul(threads.first, length)
        with b.when(b.apply("lt_u", first, threads.count)):
            has_floats = any(state.type in (F32, F64, V128) for state in self._states.values())
            warm_up = b.apply("min_u", first, b.mul(length, _FLOAT_WARM_UP if has_floats else 1))
            guess = self.run_in_order(
                scope, self._states, self.starts(scope, self._states), b.sub(first, warm_up), first, stores=False
            )
            store_all(b, self._guesses, threads.first, guess)
            self.run_in_order(scope, self._states, guess, first, b.apply("min_u", b.add(first, length), threads.count))
        return self.finish_kernel(b)

    def _repair(self, name: str) -> Function:
        threads = self.start_kernel(name)
        b, scope, length = threads.scope.b, threads.scope, threads.lanes
        with b.when(b.apply("eq", threads.first, 0)):
            store_all(b, self._states.values(), constant(I64, 0), self.starts(scope, self._states))
            chunk, wrong = Variable(b, constant(I64, 0)), Variable(b, constant(I64, 0))
            with b.count(length, threads.count, length) as first:
                chunk.set(b.add(chunk.get(), 1))
                state = load_all(b, self._states.values(), first)
                with b.when(_differ(b, state, load_all(b, self._guesses, chunk.get()))):
                    wrong.set(b.add(wrong.get(), 1))
                    allowed = b.add(b.apply("div_u", chunk.get(), _RIGHT_FOR_ONE_WRONG), _FEW_WRONG)
                    b.trap_if(b.apply("gt_u", wrong.get(), allowed), traps.SPECULATION_FAILED)
                    self.run_in_order(
                        scope, self._states, state, first, b.apply("min_u", b.add(first, length), threads.count)
                    )
        return self.finish_kernel(b)


def _differ(b: Builder, one: Sequence[Value], other: Sequence[Value]) -> Value:
    """In their bits."""
    pairs = (pair for x, y in zip(one, other, strict=True) for pair in zip(to_words(b, x), to_words(b, y), strict=True))
    return b.any(*(b.apply("ne", *pair) for pair in pairs))


def may_forget(plan: Plan, recurrence: Sequence[Carried]) -> bool:
    """A guess, which only says whether chunks are worth trying."""
    iteration, function = plan.iteration, plan.iteration.function
    if find_loops(function):
        return False
    flows, sources = forward_flows(function), dict[Value, list[Value]]()
    for source, sink in control_edges(plan):
        flows.setdefault(source, []).append(sink)
    web = closure((carried.param for carried in recurrence), flows)
    for value in web:
        for result in flows.get(value, ()):
            sources.setdefault(result, []).append(value)
    cycle = closure((iteration[carried.next] for carried in recurrence), sources)
    inputs = (value for value, results in flows.items() if value not in web and not cycle.keys().isdisjoint(results))
    operations = {value.op.operation.partition("_")[0] for value in cycle if isinstance(value.op, ops.Lanewise)}
    # A record, such as a maximum, is broken ever more seldom.
    is_record = not operations.isdisjoint((*_ORDERS, *_EXTREMES)) and _only_chooses(plan, recurrence, web)
    if is_record or operations - {"canonicalize"} == {"mul"} or all(map(plan.evolution.is_invariant, inputs)):
        return False
    remembering = list(recurrence)
    while remembering:
        kept = _keeping(function, [carried.param for carried in remembering], web)
        if all(iteration[carried.next] in kept for carried in remembering):
            return False
        remembering = [carried for carried in remembering if iteration[carried.next] in kept]
    return True


def _only_chooses(plan: Plan, recurrence: Sequence[Carried], web: Container[Value]) -> bool:
    """Whether each new value is an old one, or one that does not depend on those."""
    choices = {param: merge.forward for param, merge in find_merges(plan.iteration.function).items()}
    for inst in plan.iteration.function.insts():
        if isinstance(inst.op, ops.Select) or (isinstance(inst.op, ops.Binary) and inst.op.kind.startswith(_EXTREMES)):
            choices[inst.result] = inst.args[-2:]
    chosen = closure((plan.iteration[carried.next] for carried in recurrence), choices)
    return not any(value.inst and value in web and value not in choices for value in chosen)


def _keeping(function: Function, params: Sequence[Value], web: Container[Value]) -> set[Value]:
    """The values that seem to lose nothing of these parameters."""
    kept, merges = set(params), find_merges(function)
    for block in function.blocks:
        kept.update(param for param in block.params if param in merges and kept.issuperset(merges[param].forward))
        for inst in block.insts:
            if inst.results and _keeps(inst, [arg in kept for arg in inst.args if arg in web], kept):
                kept.update(inst.results)
    return kept


def _keeps(inst: Inst, operands: Sequence[bool], kept: set[Value]) -> bool:
    """`operands` says the same of those that depend on the recurrence."""
    op = inst.op
    if isinstance(op, ops.Select):
        return kept.issuperset(inst.args[1:])
    if not operands or isinstance(op, ops.LoadUnified | ops.Compare):
        return False
    if not isinstance(op, ops.Lanewise):
        return all(operands)
    operation = op.operation.partition("_")[0]
    if op.elem.is_float:
        is_divisor = operation == "div" and inst.args[1] in kept  # as in a continued fraction
        return all(operands) and not is_divisor and operation not in ("mul", "fma", *_EXTREMES)
    if len(operands) > 1 and operation not in _EXTREMES:
        return True  # it mixes the state with itself, as a hash or a generator does
    is_masked = operation in ("and", "or") and inst.args[1].bits is None
    return all(operands) and not is_masked and operation not in ("shl", "shr", "div", *_EXTREMES)
