"""Recognises a nest that is a matrix product, so that it can run on the tiled kernels with the same bits.

The nest is already known to be parallel. The rest of the work is split between compile time and run time:

- The *arithmetic* is proved. Each result is a first value plus products of loaded elements, each added exactly once,
  and for floats in one chain. `dots` does so for the loop order i, j, k, and `rows` for i, k, j.
- *Which* elements those are is hard to prove through LLVM's unrolling, so `matrices` guesses A, B and C from the scalar
  evolution of the addresses. A copy of the nest, the *check*, compares each term's addresses with that guess. The
  run-time test evaluates the check, and if it disagrees, the nest runs as an ordinary parallel one.

Whatever else the nest does, such as adding a bias or a ReLU, is cut out as parts that run before and after the matmul.
A scaled operand and a triangular C go through `copies`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...abi.targets import Target
from ...errors import Unsupported
from ...ir import ops
from ...ir.core import Termination
from ...ir.types import BITS, ElemType
from ...options import Options
from ...support.records import Record
from ..plan import Plan

if TYPE_CHECKING:
    from .matrices import Match


class Recognised(Record):
    op: ops.MatrixProduct
    is_ordered: bool
    match: Match
    suffices_from: int | None  # see `NestMatmul`

    @property
    def description(self) -> str:
        how = "keeps the order of its additions" if self.is_ordered else "may add in any order"
        on_tensor_cores = self.op.inputs in (ElemType.I8, ElemType.U8, ElemType.TF32)
        return f"a product of {self.op.inputs} matrices " + ("on tensor cores" if on_tensor_cores else f"that {how}")


def recognise(plan: Plan, options: Options) -> Recognised | None:
    """It leaves the plan as it is."""
    if not _has_the_shape(plan):
        return None
    # Imported late, since few nests get this far.
    from ...matmul.plan import plan_matmul
    from .dots import match_dots
    from .rows import match_rows

    if not (match := match_dots(plan.copy()) if plan.levels else match_rows(plan.copy())):
        return None
    parts = filter(None, (match.check, match.before, match.after))
    if _open_loops(plan).difference(*map(_open_loops, parts)):
        return None  # a loop that no part needs has been cut out, but it might never have ended
    inputs = ElemType.TF32 if match.inputs is ElemType.F32 and options.tf32 else match.inputs
    op = ops.MatrixProduct(inputs, match.sums, match.layout)
    is_ordered = inputs in (ElemType.F32, ElemType.F64) and not options.fast_math
    try:
        plan_matmul(op, Target.of(options.arch), options.engine, options.tile, is_ordered)
    except Unsupported:  # the options ask for an engine or a tile that has no kernel for these types
        return None
    # The check's sums of an address and an offset wrap, and the nest's would trap. Such a sum is below the offset.
    reach = max(access.offset + access.alignment for access in plan.accesses)
    suffices_from = reach if match.is_all_checked and not plan.promoted and not match.check.accesses else None
    return Recognised(op, is_ordered, match, suffices_from)


def _open_loops(plan: Plan) -> set[int | None]:
    """The inner loops that may not end, each by the offsets of the branches that repeat it."""
    loops = (loop for loop in plan.inner_loops if loop.header.termination is Termination.UNKNOWN)
    back_edges = {edge for loop in loops for edge in loop.back_edges}
    return {inst.offset for inst in plan.iteration.function.insts() if not back_edges.isdisjoint(inst.edges)}


def _has_the_shape(plan: Plan) -> bool:
    """Three loops that multiply, and whose iterations leave nothing but their stores."""
    iteration = plan.iteration
    depth = 1 + len(plan.levels) + max((loop.height for loop in plan.inner_loops), default=0)
    if depth != 3 or len(plan.levels) > 1 or not iteration.function.has((ops.VecMul, ops.Dot)):
        return False
    if plan.is_distributed or plan.is_split:
        return False
    if plan.reductions or plan.has_histograms or plan.globals or any(promoted.writes for promoted in plan.promoted):
        return False
    return plan.strides.width == BITS[iteration.module.address_type()]
