"""Makes a step fixed where only the last iteration takes another, by leaving that one to the serial loop.

Rust's `chunks` moves by `min(left, size)`, and its `a..=b` by `i < b`.
"""

from __future__ import annotations

from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Inst, Value
from ..ir.types import I32, I64
from .evolution import Evolution
from .iteration import SIDE_EXIT


def assume_full_steps(evolution: Evolution) -> bool:
    """Says if it changed the iteration."""
    iteration = evolution.iteration
    unsteady = {c.param for c in iteration.carried if c not in evolution.steps and c.param.type in (I32, I64)}

    def limits(moving: Value, fixed: Value) -> bool:
        return moving in unsteady and evolution.is_invariant(fixed)

    def is_step(inst: Inst) -> bool:
        match inst.op:
            case ops.Binary(kind="min_u" | "min_s"):
                return limits(*inst.args) or limits(*inst.args[::-1])
            case ops.Select() if [arg.bits for arg in inst.args[1:]] == [1, 0]:
                test = inst.args[0].inst
                return bool(test and isinstance(test.op, ops.Compare) and limits(*test.args))
        return False

    def full_step(b: Builder, inst: Inst) -> list[Value] | None:
        if inst not in steps:
            return None
        if isinstance(inst.op, ops.Binary):
            left, size = inst.args if inst.args[0] in unsteady else inst.args[::-1]
            b.trap_if(b.apply(inst.op.kind.replace("min", "lt"), left, size), SIDE_EXIT)
            return [size]
        b.trap_if(b.negate(inst.args[0]), SIDE_EXIT)
        return [inst.args[1]]

    if steps := set(filter(is_step, iteration.always_run())):
        iteration.rewrite((ops.Binary, ops.Select), full_step)
    return bool(steps)
