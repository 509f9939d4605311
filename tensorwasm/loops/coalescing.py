"""Memory coalescing for a loop whose vectors are aligned to words, but not to their own size.

Such a vector moves as four words. If each lane of a warp took one vector, each request would use a quarter of every
sector that it touches. But where no op mixes one word with another, as in `y[i] = a * x[i] + y[i]`, it does not matter
which four words make a vector. So the warp's 32 vectors are dealt out afresh: lane 0 takes words 0, 32, 64 and 96, lane
1 takes words 1, 33, 65 and 97, and each request covers 128 consecutive bytes. Doubles are dealt out in the same way.
The word or double is called the *grain*.

The grains stay independent. Where two access groups meet, the run-time test keeps them within one step, and here each
of them fills its step. So they meet only at the same grain, which one lane has.
"""

from __future__ import annotations

from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Function, Inst, Value, constant
from ..ir.types import I64, INTEGER_OF_BYTES, V128, WARP
from ..ir.words import VECTOR
from .plan import Plan


def find_coalescing(plan: Plan, body: Function, unroll_factor: int) -> Coalescing | None:
    """`body` is the iteration, after re-rolling by that factor."""
    grains = {access.grain for access in plan.accesses if access.alignment == VECTOR}
    if len(grains) != 1 or plan.reductions or len(plan.iteration.function.blocks) > 1 or plan.groups is None:
        return None
    for access in plan.accesses:
        address, is_vector = plan.evolution.affine(access.address), access.alignment == VECTOR
        if not address or address.step.as_number != (VECTOR * unroll_factor if is_vector else 0):
            return None
        if access.writes and not is_vector:
            return None
    (grain,) = grains
    return Coalescing(plan, body, grain) if _keeps_grains_apart(plan, grain) else None


def _keeps_grains_apart(plan: Plan, grain: int) -> bool:
    """Whether each grain that is stored comes from the same grain of the loads, and in the same way as all others."""
    alike: set[Value] = set()  # such vectors, and the scalars that are the same in every iteration

    def is_alike(value: Value) -> bool:
        if value.type is not V128:
            return value in alike or plan.evolution.is_invariant(value)
        if value.bits is None:
            return value in alike
        own = value.bits.to_bytes(VECTOR, "little")
        return own[grain:] == own[:-grain]

    for inst in plan.iteration.function.insts():
        if isinstance(inst.op, ops.StoreUnified) and not is_alike(inst.args[1]):
            return False
        if isinstance(inst.op, ops.LoadUnified) or (_is_within(inst, grain) and all(map(is_alike, inst.args))):
            alike.update(inst.results)
    return True


def _is_within(inst: Inst, grain: int) -> bool:
    match op := inst.op:
        case _ if all(value.type is not V128 for value in (*inst.args, *inst.results)):
            return True
        case ops.Lanewise() | ops.Splat():
            return op.elem.bytes <= grain
        case ops.Convert():
            return op.to.bytes == op.source.bytes == VECTOR // op.lanes <= grain
        case ops.Permute(picks):
            in_place = all(pick % VECTOR < grain for pick in picks[:grain])
            return in_place and all(later == pick + grain for pick, later in zip(picks, picks[grain:], strict=False))
    return isinstance(op, ops.BitSelect | ops.Select | ops.Dot | ops.DotAdd | ops.PairwiseAdd)


class Coalescing:
    """A place is a number of bytes from the start of each access group."""

    def __init__(self, plan: Plan, body: Function, grain: int) -> None:
        self._plan = plan
        self._body = body
        self._grain = grain

    def run(self, scope: Scope, first: Value, vectors: Value, step: Value | None = None) -> None:
        """Builds a lane's share of the 32 vectors among which it had the `first`, and of those each `step` later."""
        b, row = scope.b, WARP * self._grain
        end, grains = b.mul(vectors, VECTOR), VECTOR // self._grain
        lane = b.apply("and", first, WARP - 1)
        place = b.add(b.mul(lane, self._grain), b.mul(b.sub(first, lane), VECTOR))
        header, rest, done = b.new_block([place.type]), b.new_block(), b.new_block()
        (place,) = b.fall_into(header, [place])
        b.leave_if(b.apply("ge_u", b.add(place, (grains - 1) * row), end), rest)
        self._run_at(scope, place, grains)
        if step:
            b.jump(header, [b.add(place, b.mul(step, VECTOR))])
        else:
            b.jump(done)
        b.block = rest
        with b.count(place, end, row) as last:
            self._run_at(scope, last, 1)
        b.fall_into(done)

    def _run_at(self, scope: Scope, place: Value, grains: int) -> None:
        """With one grain, the assembler drops the arithmetic on the others."""
        b, elem = scope.b, INTEGER_OF_BYTES[self._grain]

        def deal(b: Builder, inst: Inst) -> list[Value] | None:
            op = inst.op
            assert isinstance(op, ops.MemoryAccess)
            if op.lanes == 1:
                return None
            address, vector = b.add(inst.args[0], b.resize(place, inst.args[0].type)), constant(V128, 0)
            for number in range(grains):
                offset = op.offset + number * WARP * self._grain
                one = op.but(elem=elem, lanes=1, offset=offset, proven=op.proven and self._grain)
                if inst.results:
                    vector = b.emit(ops.ReplaceLane(elem, number), vector, b.emit(one, address))
                else:
                    b.do(one, address, b.emit(ops.ExtractLane(elem, number), inst.args[1]))
            return [vector] if inst.results else []

        first_new = len(b.function.blocks)
        self._plan.run(scope.extended(), self._body, constant(I64, 0), ())
        after = b.block
        b.rewrite_blocks(b.function.blocks[first_new:], ops.MemoryAccess, deal)
        b.block = after
