"""A kernel that makes the inspector's checks itself, for a loop that gathers or scatters.

In `out[i] = table[index[i]]`, the stores and the loads of `index` have a closed form, which the host tests as usual.
What is left for an inspector is that no iteration takes a side exit, and that each *gathered* load is in bounds and
reads nothing that the loop stores. This kernel tests those as it goes, and traps if one fails. The host has saved
the ranges that the loop stores to, so it then puts them back, and asks the inspector after all.

In `out[index[i]] = x[i]`, the host takes the stores to keep to the range that the inspector last found. Each tests that
it does, and that it is the first to set the bit of its element.
"""

from __future__ import annotations

from functools import partial

from .. import abi
from ..abi import traps
from ..abi.loop_launch import ClosedForm, GatherLaunch
from ..analysis.loops import find_loops
from ..ir import ops
from ..ir.builder import Builder, rewrite
from ..ir.core import Inst, constant
from ..ir.types import I32, I64, ElemType
from ..ir.words import WORD
from ..passes.state import Compilation
from .closed_form import summarise
from .footprints import MAX_ADDRESS
from .inspector import Inspector
from .kernels import Kernel
from .traversal import limit_iterations

_MOST_RANGES = 3


def summarise_gather(inspector: Inspector, usual: Kernel) -> ClosedForm | None:
    """Of all that is not at a loaded address, if the loop suits. Call it before the inspector reshapes the loops."""
    plan = inspector.plan
    gathered = {access.inst for access in plan.accesses if access.address in inspector.from_memory}
    if not gathered and not any(inst.args[0] in inspector.from_memory for inst in plan.trips.unsettled):
        return None
    if not all(isinstance(access.inst.op, ops.MemoryAccess) and not access.memory for access in plan.accesses):
        return None
    if plan.is_distributed or plan.is_split:
        return None
    if not all(inst.results for inst in gathered) and (plan.inner_loops or not inspector.may_have_last_writers):
        return None  # the lanes of a team would each make a store
    summary = summarise(plan, inspector.measured, usual.warps, (), left_out=gathered)
    return summary.closed_form if summary else None


def add_gather(
    c: Compilation, inspector: Inspector, closed_form: ClosedForm, usual: Kernel, name: str, entries: list[str]
) -> GatherLaunch | None:
    """Appends its kernel to the entries, unless that would have other teams than the usual one."""
    plan = inspector.plan
    kernel = Kernel(c, plan, per_warp=bool(usual.warps), keeps_side_exits=True)
    if kernel.warps != usual.warps:  # the host would go by what it knows of the usual teams
        return None
    ranges = min(len({group.array for group in inspector.measured if group.writes}), _MOST_RANGES)
    ranges += any(promoted.writes for promoted in plan.promoted)

    def test(b: Builder, load: Inst) -> None:
        """Only a gathered load still has its bounds check."""
        op = load.op
        assert isinstance(op, ops.LoadUnified)
        for number in range(0 if op.proven else ranges):
            low, size, _ = abi.watched(number)
            last = b.add(b.resize(load.args[0], I64), min(op.offset, MAX_ADDRESS) + op.size - 1)
            meets = b.apply("lt_u", b.sub(last, b.ambient(low)), b.add(b.ambient(size), op.size - 1))
            b.trap_if(b.all(meets, b.apply("ne", b.ambient(size), 0)), traps.SPECULATION_FAILED)

    scatters = any(access.writes and access.address in inspector.from_memory for access in plan.accesses)
    grain = inspector.shadow_grain if scatters else 0
    function = kernel.build(name)
    rewrite(c.module, function, ops.LoadUnified, test)
    if scatters:
        rewrite(c.module, function, ops.StoreUnified, partial(_claim, grain))
    if plan.inner_loops:  # after a side exit, an iteration's bounds may be nonsense
        limit_iterations(c.module, function, find_loops(function))
    entries.append(name)
    sizes = kernel.batch, kernel.unroll_factor, kernel.coarsening
    return GatherLaunch(len(entries) - 1, closed_form, ranges, *sizes, grain)


def _claim(grain: int, b: Builder, store: Inst) -> None:
    """Sets the bits of the grains that it is about to store to. Only a scattered store still has its bounds check."""
    op = store.op
    assert isinstance(op, ops.StoreUnified)
    if op.proven:
        return
    low = b.ambient(abi.MARKS_LOW)
    for at in range(0, op.size, grain):
        distance = b.sub(b.add(b.resize(store.args[0], I64), min(op.offset, MAX_ADDRESS) + at), low)
        is_outside = b.apply("ge_u", distance, b.sub(b.ambient(abi.MARKS_HIGH), low))
        b.trap_if(b.any(is_outside, b.apply("ne", b.apply("and", distance, grain - 1), 0)), traps.SPECULATION_FAILED)
        number = b.apply("shr_u", distance, grain.bit_length() - 1)
        word = b.add(b.ambient(abi.MARKS), b.mul(b.apply("shr_u", number, 5), WORD))
        bit = b.apply("shl", constant(I32, 1), b.resize(number, I32))
        old = b.emit(ops.RawAtomic("or", ElemType.I32), word, bit)
        b.trap_if(b.apply("ne", b.apply("and", old, bit), 0), traps.SPECULATION_FAILED)
