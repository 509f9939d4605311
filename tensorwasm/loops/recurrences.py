"""Recomputes what an iteration takes over from the ones just before it.

LLVM turns `x[i - 1] + x[i]` into one load and a carried value. Loading both again makes the iterations independent.
"""

from __future__ import annotations

from ..analysis.slices import Scope, backward_slice
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Inst, Value, constant
from ..ir.types import I64
from .evolution import Evolution, can_rebuild
from .iteration import Carried

_MAX_DEPTH = 4  # iterations back
_MAX_OPS = 64  # for each


def recompute_recurrences(evolution: Evolution) -> bool:
    """Says if it changed the iteration."""
    iteration = evolution.iteration
    always = iteration.always_run()
    by_param = {carried.param: carried for carried in iteration.carried}

    def can_repeat(inst: Inst) -> bool:
        return can_rebuild(inst) or (isinstance(inst.op, ops.LoadUnified) and inst in always)

    needs: dict[Carried, list[Carried]] = {}  # other carried values, for its next one
    for carried in iteration.carried:
        insts, leaves = backward_slice([iteration[carried.next]], (), can_repeat)
        if carried not in evolution.steps and len(insts) <= _MAX_OPS and set(leaves) <= set(iteration.function.params):
            needs[carried] = [by_param[leaf] for leaf in leaves if leaf in by_param]
    solved = set(evolution.steps)
    for _ in range(_MAX_DEPTH):
        solved |= {carried for carried, others in needs.items() if solved.issuperset(others)}
    used = {value for inst in iteration.function.insts() for value in inst.uses()}
    chosen = [carried for carried in needs if carried in solved and carried.param in used]
    if not chosen:
        return False

    fixed = {param: param for param in iteration.function.params if param not in by_param}

    def earlier(b: Builder, number: Value, wanted: list[Carried], back: int) -> dict[Value, Value]:
        """Their values at the start of the iteration so many before this one.

        Each iteration back is built once for all that need it, so this recurses at most `_MAX_DEPTH` times.
        """
        scope, recomputed = Scope(b, dict(fixed)), [carried for carried in wanted if carried not in evolution.steps]
        values = {
            carried.param: evolution.moved(scope, carried, carried.param, constant(I64, -back))
            for carried in wanted
            if carried in evolution.steps
        }

        def from_the_start() -> list[Value]:
            first = scope.extended()
            return [first(iteration[carried.start]) for carried in recomputed]

        def from_the_one_before() -> list[Value]:
            needed = dict.fromkeys(other for carried in recomputed for other in needs[carried])
            before = Scope(b, fixed | earlier(b, number, list(needed), back + 1))
            return [before(iteration[carried.next]) for carried in recomputed]

        if recomputed:
            results = b.either(b.apply("eq", number, back), from_the_start, from_the_one_before)
            values.update(zip((carried.param for carried in recomputed), results, strict=True))
        return values

    def prologue(b: Builder) -> None:
        b.offset = iteration.offset
        b.replacements.update(earlier(b, iteration.new_counter(b, I64), chosen, 0))

    iteration.rewrite((), lambda *_: None, prologue)
    return True
