"""Guesses whether a recurrence suits `chunks`. A wrong guess can only cost time."""

from __future__ import annotations

from collections.abc import Collection, Container, Sequence

from ..analysis.flows import closure, find_merges, forward_flows
from ..analysis.scalar_evolution import INTEGERS
from ..ir import ops
from ..ir.core import Function, Inst, Value
from ..ir.words import word_count
from .chunks import ChunkedStage, ForgetfulStage, LinearStage
from .dependence import control_edges
from .iteration import Carried
from .plan import Plan

_MOST_LINEAR_WORDS = 8
_POINTER = 1 << 20  # what may be as large is no index of a table
_ORDERS, _EXTREMES = ("lt", "le", "gt", "ge"), ("min", "max", "pmin", "pmax")


def stage_for_chunks(plan: Plan, recurrence: Sequence[Carried]) -> type[ChunkedStage] | None:
    if plan.inner_loops:
        return None
    iteration, flows = plan.iteration, forward_flows(plan.iteration.function)
    for source, sink in control_edges(plan):
        flows.setdefault(source, []).append(sink)
    web = closure((carried.param for carried in recurrence), flows)
    sources: dict[Value, list[Value]] = {}
    for value in web:
        for result in flows.get(value, ()):
            sources.setdefault(result, []).append(value)
    cycle = closure((iteration[carried.next] for carried in recurrence), sources)
    if _seems_linear(plan, recurrence, cycle):
        return LinearStage
    if _points(plan, cycle):
        return None
    inputs = (value for value, results in flows.items() if value not in web and not cycle.keys().isdisjoint(results))
    has_input = not all(map(plan.evolution.is_invariant, inputs))
    return ForgetfulStage if has_input and _may_forget(plan, recurrence, cycle) else None


def _points(plan: Plan, cycle: Container[Value]) -> bool:
    """Whether it is a cursor or follows links. A machine's state is narrow, or is scaled to index its table."""
    evolution, iteration = plan.evolution, plan.iteration
    nexts = {carried.param: iteration[carried.next] for carried in iteration.carried}
    for access in plan.accesses:
        for monomial, coefficient in evolution[access.address].signed_terms():
            base = evolution.unknowns[monomial[0]] if len(monomial) == coefficient == 1 and monomial[0] else None
            if isinstance(base, Value) and base in cycle and evolution.ranges[nexts.get(base, base)][1] >= _POINTER:
                return True
    return False


def _operation(value: Value) -> str:
    """Without its signedness."""
    return value.op.operation.partition("_")[0] if isinstance(value.op, ops.Lanewise) else ""


def _seems_linear(plan: Plan, recurrence: Sequence[Carried], cycle: Collection[Value]) -> bool:
    """Whether it only moves bits about and adds them modulo 2, in the same way in every iteration."""
    types = [carried.param.type for carried in recurrence]
    if not set(types) <= set(INTEGERS) or sum(map(word_count, types)) > _MOST_LINEAR_WORDS:
        return False
    addresses = {value.args[0] for value in cycle if isinstance(value.op, ops.LoadUnified)}  # of a CRC's table

    def is_linear(value: Value) -> bool:
        if not value.inst:
            return value in plan.iteration.function.params
        others = [arg for arg in value.args if arg not in cycle]
        is_steady = all(map(plan.evolution.is_invariant, others))
        match _operation(value):
            case "xor":
                return True
            case "and" | "eq" | "ne" | "lt" | "gt":  # a mask, or the test of one bit
                return is_steady and bool(others)
            case "shl" | "shr" | "rotl" | "rotr":
                return is_steady and value.args[1] in others
            case "or":  # of a rotation's two halves
                return all(_operation(arg) in ("shl", "shr", "and", "or") for arg in value.args)
            case "sub":  # which spreads one bit over a word
                return value.args[0].bits == 0
            case "add":
                return is_steady and value in addresses
        return is_steady and isinstance(value.op, ops.Select | ops.Convert | ops.LoadUnified)

    operations = set(map(_operation, cycle))
    mixes = any(_operation(value) == "xor" and all(arg in cycle for arg in value.args) for value in cycle)
    spreads = mixes or (
        "xor" in operations and not operations.isdisjoint(("or", "rotl", "rotr", "lt", "gt", "eq", "ne"))
    )
    return spreads and all(map(is_linear, cycle))


def _may_forget(plan: Plan, recurrence: Sequence[Carried], cycle: Collection[Value]) -> bool:
    iteration, operations = plan.iteration, set(map(_operation, cycle)) - {"", "canonicalize"}
    # A record, such as a maximum, is broken ever more seldom.
    is_record = not operations.isdisjoint((*_ORDERS, *_EXTREMES)) and _only_chooses(plan, recurrence, cycle)
    if is_record or operations == {"mul"}:
        return False
    remembering = list(recurrence)
    while remembering:
        kept = _keeping(iteration.function, [carried.param for carried in remembering], cycle)
        if all(iteration[carried.next] in kept for carried in remembering):
            return False
        remembering = [carried for carried in remembering if iteration[carried.next] in kept]
    return True


def _only_chooses(plan: Plan, recurrence: Sequence[Carried], cycle: Container[Value]) -> bool:
    """Whether each new value is an old one, or one that does not depend on those."""
    choices = {param: merge.forward for param, merge in find_merges(plan.iteration.function).items()}
    for inst in plan.iteration.function.insts():
        if isinstance(inst.op, ops.Select) or (isinstance(inst.op, ops.Binary) and inst.op.kind.startswith(_EXTREMES)):
            choices[inst.result] = inst.args[-2:]
    chosen = closure((plan.iteration[carried.next] for carried in recurrence), choices)
    return not any(value.inst and value in cycle and value not in choices for value in chosen)


def _keeping(function: Function, params: Sequence[Value], cycle: Container[Value]) -> set[Value]:
    """The values that seem to lose nothing of these parameters."""
    kept, merges = set(params), find_merges(function)
    for block in function.blocks:
        kept.update(param for param in block.params if param in merges and kept.issuperset(merges[param].forward))
        for inst in block.insts:
            if inst.results and _keeps(inst, [arg in kept for arg in inst.args if arg in cycle], kept):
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
    operation = _operation(inst.result)
    if op.elem.is_float:
        is_divisor = operation == "div" and inst.args[1] in kept  # as in a continued fraction
        return all(operands) and not is_divisor and operation not in ("mul", "fma", *_EXTREMES)
    if len(operands) > 1 and operation not in _EXTREMES:
        return True  # it mixes the state with itself, as a hash or a generator does
    is_masked = operation in ("and", "or") and inst.args[1].bits is None
    return all(operands) and not is_masked and operation not in ("shl", "shr", "div", *_EXTREMES)
