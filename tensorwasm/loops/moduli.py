"""Guesses the modulus by which a recurrence is reduced, in the forms that programmers and LLVM give that.

x % m
x - x / m * m          where the quotient is wanted too, as in long division
x < m ? x : x - m      where what is added is less than the modulus. LLVM may make it `min(x, x - m)`
    x + (x >> 31 & m)      likewise, where it is subtracted
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Container
from functools import partial

from ..analysis.polynomial import Polynomial
from ..analysis.scalar_evolution import ScalarEvolution
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.core import Inst, Value
from ..ir.types import BITS
from .clamps import operation_of, passes_on
from .evolution import invariants
from .iteration import Iteration
from .monoids import Dataflow

LARGEST_MODULUS = 1 << 32  # so that a product fits 64 bits
_QUOTIENTS = ("div_s", "div_u", "shr_s")  # what says how often the modulus fits


def find_modulus(iteration: Iteration, dataflow: Dataflow, web: Collection[Value]) -> Callable[[Scope], Value] | None:
    """Gives what builds it, if the recurrence looks affine modulo that. `web` is what the recurrence leads to."""
    evolution = ScalarEvolution(iteration.function)
    odd = [value.inst for value in web if value.inst and not passes_on(value.inst, web)]
    reducing = {inst: modulus for inst in odd if (modulus := _modulus_of(evolution, inst, web))}
    if len({modulus.terms for modulus in reducing.values()}) != 1:
        return None
    modulus = next(iter(reducing.values()))
    number = modulus.terms[0][1] if modulus.terms and not modulus.unknowns else 1
    is_fixed = invariants(iteration).issuperset(map(evolution.unknowns.value, modulus.unknowns))

    def keeps_residues(inst: Inst) -> bool:
        if isinstance(inst.op, ops.Compare) or operation_of(inst) in _QUOTIENTS:
            return all(user in reducing for user in dataflow.users[inst.result] if any(r in web for r in user.results))
        return inst in reducing or _is_linear(inst, web, number)

    suits = modulus.terms and is_fixed and number <= LARGEST_MODULUS and all(map(keeps_residues, odd))
    return partial(evolution.evaluate, polynomial=modulus) if suits else None


def _modulus_of(evolution: ScalarEvolution, inst: Inst, web: Container[Value]) -> Polynomial | None:
    """If the instruction takes a multiple of one away, or gives such a multiple."""
    match inst:
        case Inst(ops.Binary(kind="rem_s" | "rem_u"), [_, divisor]):
            return evolution[divisor]
        case Inst(ops.VecMul() | ops.Binary(kind="and"), [one, other]) if (one in web) != (other in web):
            quotient, factor = (one, evolution[other]) if one in web else (other, evolution[one])
            match operation_of(inst), quotient:
                case "mul", Value(ops.Binary(kind="div_s" | "div_u"), [_, divisor]):
                    return evolution[divisor] if evolution[divisor] in (factor, -factor) else None
                case "and", Value(ops.Shift(kind="shr_s"), [_, count]) if count.bits == factor.width - 1:
                    return factor
        case Inst(ops.Binary(kind="min_u"), [one, other]) if one in web and other in web:
            return _distance(evolution, one, other)
        case Inst(ops.Select(), [Value(ops.Compare(kind=kind), operands), one, other]) if "_" in kind:
            modulus, bounds = _distance(evolution, one, other), [evolution[x] for x in operands if x not in web]
            if len(bounds) == 1 and bounds[0].width == modulus.width:  # it goes by whether it has left 0..m-1
                return modulus if {bounds[0].as_number, (bounds[0] - modulus).as_number} & {0, -1} else None
    return None


def _distance(evolution: ScalarEvolution, one: Value, other: Value) -> Polynomial:
    difference = evolution[one] - evolution[other]
    return difference if difference.looks_positive else -difference


def _is_linear(inst: Inst, web: Container[Value], modulus: int) -> bool:
    """Not where it is plain that it overflows."""
    operation, bits = operation_of(inst), BITS[inst.result.type]
    if isinstance(inst.op, ops.Convert) or operation in ("add", "sub"):
        return True
    if operation == "or":  # of a digit, where the others have been shifted up
        return all(isinstance(arg.op, ops.Shift) for arg in inst.args if arg in web)
    factors = [arg.bits or 1 for arg in inst.args if arg not in web]
    if operation == "shl" and inst.args[1] not in web:
        factors = [1 << factors[0] % bits]
    return operation in ("mul", "shl") and len(factors) == 1 and not factors[0] * modulus >> bits
