"""Finds out how each value that outlives an iteration can be had without running the iterations in order."""

from __future__ import annotations

from collections.abc import Container, Iterator

from ..analysis.flows import closure, forward_flows
from ..ir import ops
from ..ir.builder import lanewise
from ..ir.cfg import incoming_edges
from ..ir.core import Inst, Value
from ..ir.types import V128, ElemType
from .accumulators import Reduction
from .argmax import find_argmaxes
from .evolution import Evolution, can_rebuild
from .iteration import Carried, Iteration
from .reasons import StaysSerial, place
from .reductions import LastValue, Monoid

_FOLDS = ("add", "and", "or", "xor", "min_s", "min_u", "max_s", "max_u", "min", "max")
_MOST_SHARES = 2  # more than one is already wrong
_LANE_MOVES = (ops.Splat, ops.ExtractLane, ops.ReplaceLane, ops.Permute, ops.Select)

# A carried value's parameter, then every value that is computed from it within one iteration.
Web = dict[Value, None]
# For each lane of a value, the lanes of the carried value that have gone into it, with repeats.
Shares = tuple[tuple[int, ...], ...]


def find_reductions(evolution: Evolution, replayed: Container[Carried], fast_math: bool) -> list[Reduction]:
    """Every other output moves by a step, or is a pure function of values that do."""
    iteration = evolution.iteration
    unknown = [carried for carried in iteration.carried if carried not in evolution.steps and carried not in replayed]
    winners = find_argmaxes(iteration, unknown, fast_math)
    flows = forward_flows(iteration.function)
    users: dict[Value, list[Inst]] = {}
    for inst in iteration.function.insts():
        for arg in inst.args if not iteration.is_end(inst) else ():
            users.setdefault(arg, []).append(inst)
    outputs = {iteration[held]: held for held in iteration.outputs()}

    def users_of(web: Web) -> list[Inst]:
        return list(dict.fromkeys(inst for value in web for inst in users.get(value, ())))

    won = {carried for winner in winners for carried in winner.carried}
    webs: dict[Carried, Web] = {}
    taken: set[Value] = set()
    for winner in winners:
        _require_independent(iteration, winner.carried[0], closure((c.param for c in winner.carried), flows), taken)
    for carried in iteration.carried:
        is_read = carried.param in flows or carried.param in outputs
        if not is_read or carried in won or carried in evolution.steps or carried in replayed:
            continue
        webs[carried] = web = closure([carried.param], flows)
        insts, after = users_of(web), iteration[carried.next]
        if [value for value in web if value in outputs] != [after] or any(_steers(inst, web) for inst in insts):
            raise _carried(carried, insts, after)
        _require_independent(iteration, carried, web, taken)

    reductions: list[Reduction] = [*winners]
    for carried, web in webs.items():
        insts = users_of(web)
        if all(isinstance(inst.op, ops.Select) for inst in insts):
            reductions.append(LastValue(iteration, carried.next, carried, list(web)))
        else:
            reductions.append(Monoid(carried, _fold_op(iteration, carried, web, insts, fast_math)))

    # One sweep finds what can be computed again after the loop, since outputs may share most of their operands.
    computable = {carried.param for carried in evolution.steps}
    for inst in iteration.function.insts():
        if can_rebuild(inst) and all(arg in computable or evolution.is_invariant(arg) for arg in inst.args):
            computable.update(inst.results)
    for value, held in outputs.items():
        is_known = value in taken or value in computable or evolution.is_invariant(value)
        if not is_known and not evolution.affine(value):
            reductions.append(LastValue(iteration, held, None, ()))
    return reductions


def _require_independent(iteration: Iteration, carried: Carried, web: Web, taken: set[Value]) -> None:
    """Adds one reduction's web to those that are `taken`, which it must not meet.

    Each recogniser takes whatever lies outside its web for data, the same in any order of the iterations. In
    `x = y = x + y + v[i]` both values look like sums, but what is added to one is the running total of the other.
    """
    if not taken.isdisjoint(web):
        raise _carried(carried, [], iteration[carried.next])
    taken.update(web)


def _steers(inst: Inst, web: Web) -> bool:
    return not inst.results or (isinstance(inst.op, ops.Select) and inst.args[0] in web)


def _carried(carried: Carried, insts: list[Inst], after: Value) -> StaysSerial:
    source = after.inst or next(iter(insts), None)
    return StaysSerial(f"each iteration needs the {carried.param.type}{place(source)} from the one before")


def _kind(op: ops.Lanewise) -> str:
    return {"sub": "add", "fma": "add", "pmin": "min", "pmax": "max"}.get(op.operation, op.operation)


def _fold_op(iteration: Iteration, carried: Carried, web: Web, insts: list[Inst], fast_math: bool) -> ops.Lanewise:
    arithmetic = [inst for inst in insts if not isinstance(inst.op, _LANE_MOVES) and not _is_mend(inst)]
    kinds = {(_kind(i.op), i.op.elem) if isinstance(i.op, ops.Lanewise) else ("", ElemType.I32) for i in arithmetic}
    kind, elem = kinds.pop() if len(kinds) == 1 else ("", ElemType.I32)
    op = lanewise(kind or "add", elem, 16 // elem.bytes if carried.param.type is V128 else 1)
    is_fold = kind in _FOLDS and op.type is carried.param.type
    if not is_fold or not _Linearity(op, carried, web).holds(iteration, carried):
        raise _carried(carried, insts, iteration[carried.next])
    # Wasm's own minimum and maximum are exact in any order. Where a path may skip them, a NaN's bits could survive.
    last = iteration[carried.next].inst
    last = last.args[0].inst if last and _is_mend(last) else last
    is_exact = kind != "add" and last in arithmetic and all(inst.op == op for inst in arithmetic)
    if elem.is_float and not is_exact and not fast_math:
        what = {"add": "sum", "min": "minimum", "max": "maximum"}[kind]
        raise StaysSerial(f"the {elem} {what}{place(arithmetic[0])} depends on order; --fast-math allows it")
    return op


def _is_mend(inst: Inst) -> bool:
    return isinstance(inst.op, ops.Unary) and inst.op.kind == "canonicalize"


class _Linearity:
    """Checks that on every path each lane of the old value goes into the same lane of the new one, exactly once.

    The way there may lead through inner loops, and through the vector that LLVM sums them in.
    """

    def __init__(self, op: ops.Lanewise, carried: Carried, web: Web) -> None:
        self.elem, self.web = op.elem, web
        self.counts_repeats = op.operation in ("add", "xor")
        self.shares: dict[Value, Shares | None] = {carried.param: tuple((lane,) for lane in range(op.lanes))}

    def holds(self, iteration: Iteration, carried: Carried) -> bool:
        blocks = iteration.function.blocks
        incoming = incoming_edges(blocks)
        merges = []
        for block in blocks:
            for index, param in enumerate(block.params if incoming[block] else ()):
                if param in self.web:
                    merges.append(sources := [edge.args[index] for _, edge in incoming[block]])
                    self.shares[param] = next((self.shares[v] for v in sources if v in self.shares), None)
            for inst in block.insts:
                if inst.results and inst.result in self.web:
                    self.shares[inst.result] = self._through(inst)
        if None in self.shares.values() or any(len(set(map(self._of, sources))) > 1 for sources in merges):
            return False
        return self.shares[iteration[carried.next]] == self.shares[carried.param]

    def _of(self, value: Value) -> Shares:
        return self.shares.get(value) or ((),) * (16 // self.elem.bytes if value.type is V128 else 1)

    def _through(self, inst: Inst) -> Shares | None:
        op, args = inst.op, [self._of(arg) for arg in inst.args]
        if getattr(op, "elem", self.elem) is not self.elem or (self.elem.bits < 32 and inst.result.type is not V128):
            return None
        match op:
            case ops.Select():
                return args[1] if args[1] == args[2] else None
            case ops.Splat():
                return args[0] * (16 // self.elem.bytes)
            case ops.ExtractLane(lane=lane):
                return (args[0][lane],)
            case ops.ReplaceLane(lane=lane):
                return (*args[0][:lane], *args[1], *args[0][lane + 1 :])
            case ops.Permute(picks):
                return tuple(self._picked(picks, args[0] + args[1]))
            case ops.VecSub() | ops.VecFma():
                only = 0 if isinstance(op, ops.VecSub) else 2
                return args[only] if not any(any(arg) for n, arg in enumerate(args) if n != only) else None
        merged = (sum(lanes, ()) for lanes in zip(*args, strict=True))
        return tuple(tuple(sorted(lane if self.counts_repeats else set(lane)))[:_MOST_SHARES] for lane in merged)

    def _picked(self, picks: tuple[int, ...], pool: Shares) -> Iterator[tuple[int, ...]]:
        size = self.elem.bytes
        for own in (picks[at : at + size] for at in range(0, 16, size)):
            is_whole = own[0] % size == 0 and own == tuple(range(own[0], own[0] + size))
            # LLVM fills the lanes that it does not care about with any bytes. These are not the fold of anything.
            yield pool[own[0] // size] if is_whole else (-1,) if any(pool[pick // size] for pick in own) else ()
