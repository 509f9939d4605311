"""Recognises a latch: an integer that starts as a sentinel, such as -1, and never changes once it is something else.

That is a search for the first match which does not leave its loop. Whether a new value may be a sentinel again is not
known, so this is a guess, for `guessed_scans`.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.flows import closure
from ..analysis.scalar_evolution import INTEGERS
from ..ir import ops
from ..ir.core import Inst, Value, constant, signed
from ..ir.folding import evaluate
from ..ir.types import BITS, PRED
from .evolution import invariants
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
