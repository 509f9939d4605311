"""Recognises a nest that is a matrix product, so that it can run on the tiled kernels with the same bits.

What each lane computes is proved here. Which elements it goes through is only guessed, and checked at run time.
"""

from __future__ import annotations

from collections.abc import Callable

from ...abi.targets import Target
from ...errors import Unsupported
from ...ir import ops
from ...ir.types import ElemType
from ...options import Options
from ...support.records import Record
from ..plan import Plan
from ..reasons import StaysSerial


class Recognised(Record):
    """Its plans are copies of the nest's, cut down. Unless it `is_direct`, the product goes to a temporary matrix."""

    op: ops.MatrixProduct
    is_ordered: bool
    is_direct: bool
    accumulates: bool
    check: Plan
    before: Plan | None
    after: Plan | None
    suffices_from: int | None  # see `NestProduct`

    @property
    def description(self) -> str:
        how = "keeps the order of its additions" if self.is_ordered else "may add in any order"
        on_tensor_cores = self.op.inputs in (ElemType.I8, ElemType.U8, ElemType.TF32)
        return f"a product of {self.op.inputs} matrices " + ("on tensor cores" if on_tensor_cores else f"that {how}")


def recognise(plan: Plan, plan_again: Callable[[], Plan], options: Options) -> Recognised | None:
    """`plan_again` makes another like `plan`, to be cut down."""
    multiplies = any(isinstance(inst.op, ops.VecMul | ops.Dot) for inst in plan.iteration.function.insts())
    depth = len(plan.levels) + max((loop.height for loop in plan.inner_loops), default=0)
    writes_cells = bool(plan.globals) or any(region.writes for region in plan.promoted)
    if not multiplies or depth != 2 or len(plan.levels) > 1 or plan.reductions or writes_cells or plan.has_histograms:
        return None
    # Imported late, since few nests get this far.
    from ...matmul.plan import plan_product
    from .dots import Dots
    from .rows import Rows

    form = Dots if plan.levels else Rows

    def part(make: str) -> Plan:
        getattr(nest := form(plan_again()), make)()
        nest.plan.analyse()
        return nest.plan

    try:
        nest = form(plan_again())
        before, after = (
            part(m) if has else None for m, has in (("make_before", nest.has_before), ("make_after", nest.has_after))
        )
        nest.make_check()
        nest.plan.iteration.keep_only(ops.TrapIf, ops.Measure)
        nest.plan.analyse()
        if any(access.inst in nest.late_loads for access in nest.plan.accesses):
            return None  # the check stores nothing, so it could be steered by what is no longer there
        inputs = ElemType.TF32 if nest.inputs is ElemType.F32 and options.tf32 else nest.inputs
        op = ops.MatrixProduct(inputs, nest.sums, nest.claims.layout)
        is_ordered = inputs in (ElemType.F32, ElemType.F64) and not options.fast_math
        plan_product(op, Target.of(options.arch), options.engine, options.tile, is_ordered)
    except (StaysSerial, Unsupported):
        return None
    # The check's sums of an address and an offset wrap, and the nest's would trap. Such a sum is below the offset.
    reach = max(access.offset + access.alignment for access in plan.accesses)
    suffices_from = reach if nest.is_all_checked and not plan.promoted and not nest.plan.accesses else None
    return Recognised(op, is_ordered, nest.is_direct, nest.accumulates, nest.plan, before, after, suffices_from)
