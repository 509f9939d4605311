"""Proves that a loop ends in the launches that pass a test, as a grid-stride loop does unless its counter wraps."""

from __future__ import annotations

from ..analysis.loops import Loop
from ..analysis.termination import MAX_STEP, ExitTest, LoopAnalysis
from ..ir.core import Termination
from .constraints import ONE, within
from .prover import Prover

_MARGIN = 64 * MAX_STEP  # for the steps that the assembler adds to a distance when it unrolls


def prove_termination(prover: Prover) -> None:
    loops = [loop for loop in prover.symbols.loops.values() if loop.header.termination is not Termination.COUNTED]
    if not loops:
        return
    analysis = LoopAnalysis(prover.symbols.function)
    for loop in loops:
        best = Termination.COUNTED if analysis.has_one_exit(loop) else Termination.FINITE
        if loop.header.termination is best or ((counter := analysis.counter(loop)) and counter.meets_bound):
            continue  # a test would gain nothing, and a launch might fail it
        if any(_is_regular(prover, loop, test) for test in analysis.exit_tests(loop)):
            loop.header.termination = best


def _is_regular(prover: Prover, loop: Loop, test: ExitTest) -> bool:
    """Whether the launch can be tested for the two sides meeting with no overflow. If so, it is."""
    iteration, relation = prover.symbols.iterations[loop], prover.constraints.relation(test.kind, test.left, test.right)
    parts = relation.gap.split(iteration)
    if not parts or not parts[0].terms or max(relation.left.last_unknown, relation.right.last_unknown) > iteration:
        return False
    step, distance = parts
    if abs(step.as_number or 0) > MAX_STEP:
        return False
    if relation.kind == "ne" and (speed := step.as_number):
        return prover.require(prover.multiple(distance, speed & -speed), loop.header)
    if not relation.kind.startswith("l") or step.looks_positive:
        return False
    half = relation.half
    lowest = -half if relation.kind.endswith("_s") else 0
    unwrapped = [goal for side in (relation.left, relation.right) for goal in within(side, lowest, lowest + 2 * half)]
    return prover.rely_on([-step - ONE, *unwrapped, *within(distance, _MARGIN - half, half - _MARGIN)], loop.header)
