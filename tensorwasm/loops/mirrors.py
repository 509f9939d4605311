"""Finds the promoted scalars that only mirror a value which the loop keeps in a register too.

For `if (x[i] > limit) ++*count`, LLVM keeps the count in a register, and stores it each time that it changes. Those
stores use every partial sum, so the count would need a scan. But whenever the scalar has been written, it equals the
register. So the loop need only carry whether it has, and the guard then stores the register's last value.
"""

from __future__ import annotations

from collections.abc import Iterable

from ..analysis.flows import Merge, find_merges
from ..analysis.scalar_evolution import INTEGERS
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Value, constant
from ..ir.ssa import merge_equal_params
from ..ir.types import I32
from .iteration import Carried, Iteration
from .promote import PromotedRange
from .reductions import shadow_merges


def drop_mirrors(iteration: Iteration, ranges: Iterable[PromotedRange]) -> None:
    scalars = [(scalar, scalar.carried) for promoted in ranges for scalar in promoted.scalars if scalar.carried]
    if not scalars:
        return
    merge_equal_params(iteration.function)  # a register that is loaded in each iteration of a nest is the scalar
    iteration.tidy()
    merges = find_merges(iteration.function)
    for scalar, own in scalars:
        for register in iteration.locals:
            if (web := _mirroring(iteration, merges, own, register)) and _serves_nothing_else(iteration, own, web):
                flag = iteration.new_param(zero := constant(I32, 0))
                flags = shadow_merges(iteration.function, web, flag, lambda _: constant(I32, 1))
                written = Carried(flag, iteration.hold(zero), iteration.hold(flags[iteration[own.next]]))
                iteration.carried[iteration.carried.index(own)] = scalar.carried = written
                iteration[own.next], scalar.mirrors = scalar.input, register
                iteration.tidy()
                iteration.function.params.remove(own.param)
                merges = find_merges(iteration.function)
                break


def merge_twins(iteration: Iteration) -> bool:
    """Says if a scalar and a register are given the same value, and have been made one.

    LLVM keeps a counter so if its address is taken, as by `push_back(i)`, and goes on from whichever is at hand.
    """
    registers = {iteration[each.next]: each for each in iteration.locals if each.param.type in INTEGERS}
    scalars = (each for each in iteration.carried if each not in iteration.locals)
    twins = {scalar: registers[iteration[scalar.next]] for scalar in scalars if iteration[scalar.next] in registers}

    def prologue(b: Builder) -> None:
        scope = Scope.within(b, iteration.function.params)
        for scalar, register in twins.items():
            iteration.assume_not(b, b.apply("ne", *(scope(iteration[each.start]) for each in (scalar, register))))
            b.replacements[scalar.param] = register.param

    if twins:
        iteration.prepend(prologue)
    return bool(twins)


def _mirroring(iteration: Iteration, merges: dict[Value, Merge], scalar: Carried, register: Carried) -> list[Value]:
    """The scalar's parameter and merges, if on every path it either takes the register's value or both are kept."""
    twins, pending = {scalar.param: register.param}, [(iteration[scalar.next], iteration[register.next])]
    for one, other in pending:
        if one is other or twins.get(one) is other:
            continue
        first, second = merges.get(one), merges.get(other)
        if one in twins:
            return []
        if first and second and first.block is second.block:
            pending += zip(first.forward + first.back, second.forward + second.back, strict=True)
        elif isinstance(one.op, ops.Select) and one.op == other.op and one.args[0] is other.args[0]:
            pending += zip(one.args[1:], other.args[1:], strict=True)
        else:
            return []
        twins[one] = other
    return list(twins) if iteration[scalar.next] in twins else []


def _serves_nothing_else(iteration: Iteration, scalar: Carried, web: list[Value]) -> bool:
    inside = set(web)
    for inst in iteration.function.insts():
        if iteration.is_end(inst):
            used = [value for held, value in enumerate(inst.args) if held != scalar.next]
        elif inst.edges:
            passed = (pair for edge in inst.edges for pair in zip(edge.args, edge.target.params, strict=True))
            used = [*inst.args, *(arg for arg, param in passed if param not in inside)]
        else:
            used = inst.args[:1] if inst.results and inst.result in inside else inst.args
        if not inside.isdisjoint(used):
            return False
    return True
