"""Brings a warp's lanes together: lowers shuffles and ballots, and checks that a fragment op has the whole warp.

Each starts with a convergence vote, which is one ballot for each of those three kinds that the kernel uses. A lane says
yes in the ballot for its own kind, and goes on with the lanes that did too. Lanes on their way to a barrier answer as
well, saying no until nobody else is left, so a warp that has split between any of these does not hang.
An entry whose warps are known to stay whole needs none of that.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ...abi import traps
from ...analysis.calls import CallGraph
from ...ir import ops
from ...ir.builder import Builder, rewrite
from ...ir.core import Effect, Function, Inst, Value, constant
from ...ir.types import I32, PRED, WARP
from ..polling import may_trap
from ..state import Compilation

_KINDS = (ops.Shuffle, ops.Ballot, ops.FragmentOp)
_WHOLE_WARP = constant(I32, -1)
_SOURCE_LANE = {"xor": "xor", "up": "sub", "down": "add"}


def lower_collectives(c: Compilation) -> None:
    entries = [entry for entry in c.entries("launch") if not entry.traits.whole_warps]
    graph = CallGraph(c.module, entries)
    collective = graph.reaching(lambda function: function.has(ops.Collective))
    # Kernels that may share a function must call the same roll. One that has inlined everything has its own.
    alone = dict.fromkeys(entry for entry in entries if collective.isdisjoint(graph.callees[entry]))
    together = [function for function in graph.functions if function in collective and function not in alone]
    for group in (together, *([entry] for entry in alone)):
        if kinds := [kind for kind in _KINDS if any(function.has(kind) for function in group)]:
            for function in group:
                rewrite(c.module, function, ops.Collective, partial(_lower, kinds, _after_a_split(function)))


def check_whole_warps(c: Compilation) -> None:
    """Even a whole warp loses the lanes that trap, and a fragment op is undefined without them."""

    def check(unchecked: dict[Inst, int], b: Builder, inst: Inst) -> None:
        if inst in unchecked:
            present = b.emit(ops.WarpVote(), constant(PRED, 1), _WHOLE_WARP)
            b.trap_if(b.apply("ne", present, _WHOLE_WARP), traps.FRAGMENT_WARP)

    for entry in c.entries("launch"):
        if entry.traits.whole_warps and may_trap(entry):
            rewrite(c.module, entry, ops.FragmentOp, partial(check, _after_a_split(entry)))


def _after_a_split(function: Function) -> dict[Inst, int]:
    """Numbers the fragment ops before which a lane may have gone: all but those that follow another directly."""
    found: dict[Inst, int] = {}
    for block in function.blocks:
        whole = False
        for inst in block.insts:
            if isinstance(inst.op, ops.FragmentOp) and not whole:
                found[inst] = len(found)
            if inst.op.effect is Effect.ACTS:
                whole = isinstance(inst.op, ops.FragmentOp)
    return found


def _lower(kinds: Sequence[type], unchecked: dict[Inst, int], b: Builder, inst: Inst) -> list[Value] | None:
    op = inst.op

    def convergence_vote() -> list[Value]:
        return [b.emit(ops.WarpVote(), constant(PRED, isinstance(op, kind)), _WHOLE_WARP) for kind in kinds]

    def companions() -> Value:
        return next(lanes for kind, lanes in zip(kinds, convergence_vote(), strict=True) if isinstance(op, kind))

    if isinstance(op, ops.Shuffle):
        return [_shuffle(b, op, companions(), *inst.args)]
    if isinstance(op, ops.Ballot):
        return [b.emit(ops.WarpVote(), inst.args[0], companions())]
    if isinstance(op, ops.Barrier):
        with b.loop() as everyone_here:
            b.leave_if(b.all(*(b.apply("eq", lanes, 0) for lanes in convergence_vote())), everyone_here)
    elif inst in unchecked:
        b.trap_if(b.apply("ne", companions(), _WHOLE_WARP), traps.FRAGMENT_WARP)
        b.trap_if(b.negate(b.emit(ops.WarpAgrees(I32), constant(I32, unchecked[inst]))), traps.FRAGMENT_WARP)
    return None


def lower_in_whole_warp(b: Builder, inst: Inst) -> list[Value]:
    """The hardware looks only at an operand's low five bits, so it finds the lane itself only for a small constant."""
    if not isinstance(op := inst.op, ops.Shuffle):
        return [b.emit(ops.WarpVote(), inst.args[0], _WHOLE_WARP)]
    value, operand = inst.args
    if operand.bits is not None and operand.bits < WARP:
        return [b.emit(ops.WarpRead(op.type, op.mode), value, operand, _WHOLE_WARP)]
    return [b.emit(ops.WarpRead(op.type), value, _lanes(b, op, operand)[1], _WHOLE_WARP)]


def _shuffle(b: Builder, op: ops.Shuffle, present: Value, value: Value, operand: Value) -> Value:
    """Always by index: other lanes may be at a shuffle of another mode, and PTX only pairs those of one."""
    own, wanted = _lanes(b, op, operand)

    def among_some() -> list[Value]:
        is_present = b.apply("ne", b.apply("and", b.apply("shr_u", present, wanted), 1), 0)
        return [b.emit(ops.WarpRead(op.type), value, b.select(is_present, wanted, own), present)]

    # The hardware needs several more instructions for a mask that is not a constant.
    is_whole = b.apply("eq", present, _WHOLE_WARP)
    return b.either(is_whole, lambda: [b.emit(ops.WarpRead(op.type), value, wanted, _WHOLE_WARP)], among_some)[0]


def _lanes(b: Builder, op: ops.Shuffle, operand: Value) -> tuple[Value, Value]:
    """This one, and the one that it would read."""
    own = b.emit(ops.GridQuery("lane_id"))
    source = operand if op.mode == "idx" else b.apply(_SOURCE_LANE[op.mode], own, operand)
    return own, b.select(b.apply("lt_u", b.apply("or", source, operand), WARP), source, own)
