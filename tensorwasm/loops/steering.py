"""Recognises two kinds of integer that steer their own iteration, and yet most likely have an algebra.

- A *latch* starts as a sentinel, such as -1, and never changes once it is something else. That is a search for the
  first match which does not leave its loop.
- A *cursor* says where the loop stores, and is only added to. It is compared with the room that is left, or by LLVM's
  test for aliasing, and those comparisons seldom change.

Both are guesses, for `guessed_scans`.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..analysis.flows import closure, find_merges, forward_flows
from ..analysis.scalar_evolution import INTEGERS
from ..analysis.slices import is_pure
from ..ir import ops
from ..ir.core import Function, Inst, Value, constant, signed
from ..ir.folding import evaluate
from ..ir.types import BITS, PRED
from .clamps import passes_on
from .evolution import invariants
from .footprints import accesses_of
from .iteration import Carried, Iteration
from .monoids import Dataflow


def is_latch(iteration: Iteration, dataflow: Dataflow, recurrence: Sequence[Carried]) -> bool:
    """It is if an iteration simplifies to nothing, given the answers that its tests have once it is set."""
    carried, *others = recurrence
    if others or carried.param.type not in INTEGERS:
        return False
    web = dataflow.web(carried.param)
    arms = {value: value.args[1:] for value in web if isinstance(value.op, ops.Select)}
    held = closure([iteration[carried.next]], dataflow.sources(web) | arms).keys() & web.keys()
    if any(value.inst and value not in arms for value in held):
        return False
    tests = (user for value in held for user in dataflow.users[value] if isinstance(user.op, ops.Compare))
    answers = {test: answer for test in tests if (answer := _once_set(iteration, carried, test)) is not None}
    if not answers:
        return False
    copy = iteration.copy()
    twins = dict(zip(iteration.function.insts(), copy.function.insts(), strict=True))
    copy.function.substitute({twins[test].result: constant(PRED, answer) for test, answer in answers.items()})
    copy.tidy()
    return copy[carried.next] is carried.param


def _once_set(iteration: Iteration, carried: Carried, test: Inst) -> bool | None:
    """What a test for the sentinel then says."""
    start = iteration[carried.start]
    match test:
        case Inst(ops.Compare(kind="eq" | "ne" as kind), operands):
            is_fixed = any(operand.bits is not None or operand in invariants(iteration) for operand in operands)
            return kind == "ne" if is_fixed else None
        case Inst(ops.Compare(kind=kind), [_, Value(bits=int(bound))]) if start.bits is not None:
            is_near = abs(signed(start.bits, width := BITS[start.type]) - signed(bound, width)) <= 1
            return not evaluate(kind, width, start.bits, bound) if is_near else None
    return None


def is_cursor(iteration: Iteration, recurrence: Sequence[Carried]) -> bool:
    carried, *others = recurrence
    if others or carried.param.type not in INTEGERS:
        return False
    function, new = iteration.function, iteration[carried.next]
    web = closure([carried.param], forward_flows(function, lambda i: is_pure(i) and not isinstance(i.op, ops.Compare)))
    reaching = [access for access in accesses_of(function.insts()) if access.address in web]
    if not any(access.writes for access in reaching) or not _is_only_added_to(function, web, carried.param, new):
        return False
    # It must not go by what it finds there, nor by whether it has moved, as where commas go between the items.
    found = closure((value for access in reaching for value in access.inst.results), forward_flows(function))
    tests = [inst.args for inst in function.insts() if isinstance(inst.op, ops.Compare)]
    is_first = {carried.param, iteration[carried.start]}
    return new not in found and not any(set(test) == is_first or not found.keys().isdisjoint(test) for test in tests)


def _is_only_added_to(function: Function, web: Collection[Value], old: Value, new: Value) -> bool:
    sources = {param: [*merge.forward, *merge.back] for param, merge in find_merges(function).items()}
    for value in web:
        if isinstance(value.op, ops.Select):
            sources[value] = value.args[1:]
        elif value.inst and passes_on(value.inst, web):
            sources[value] = [arg for arg in value.args if arg in web]
    return all(value is old or (value in web and value in sources) for value in closure([new], sources))
