"""Builds the kernel that runs a plan's iterations, once they are known to be whole, in bounds and independent."""

from __future__ import annotations

from .. import abi
from ..ir import ops
from ..ir.builder import Builder, copy_function, rewrite
from ..ir.core import Function, Value, constant
from ..ir.types import I64, PRED
from ..passes.simplify import simplify
from ..passes.state import Compilation
from .accumulators import GridAccumulators
from .coalescing import VECTOR, find_coalescing
from .footprints import Access, from_memory, is_small_table
from .histograms import lower_histogram
from .plan import Plan
from .privatise import with_private_frame
from .rerolling import build_rerolled, reroll
from .threads import Threads, new_kernel
from .warps import share_inner_loops

_OPS_PER_THREAD = 256  # to outweigh the shuffles and atomics that end a reduction
_BUNDLE_OPS, _LARGEST_BUNDLE = 64, 4
# For each version but the first: what a known alignment becomes.
_VERSIONS = {"words": {1: 1, 2: 2, 4: 4, 8: 8, 16: 4}, "unaligned": dict.fromkeys((1, 2, 4, 8, 16), 1)}


def _alignment_is_tested(plan: Plan, access: Access) -> bool:
    """A closed form knows some addresses only by their range. An inspector sees each, apart from those of tables."""
    is_inspected = plan.groups is None and not is_small_table(plan.evolution, access)
    return access.alignment == 1 or is_inspected or plan.evolution.affine(access.address) is not None


class Kernel:
    def __init__(self, c: Compilation, plan: Plan, per_warp: bool, is_aligned: bool = True) -> None:
        self._c = c
        self._plan = plan
        self.accumulators = GridAccumulators(plan.reductions)
        # An address that was loaded keeps its check, in case the host's memory changes after the inspector.
        loaded, proven = from_memory(plan.iteration.function), {}
        for access in plan.accesses:
            if isinstance(op := access.inst.op, ops.MemoryAccess):
                is_proven = is_aligned and access.address not in loaded and _alignment_is_tested(plan, access)
                proven[access.inst] = op.but(proven=op.size if is_proven else 0)
        self._proven = proven
        # A vector is work enough for a thread, and a reduction has its batch.
        narrow = [access.alignment < VECTOR and not plan.reductions for access in plan.accesses]
        self._pieces = pieces = reroll(plan, may_be_whole=any(narrow)) if is_aligned else None
        self.unroll_factor = pieces.count if pieces else 1
        self._body = build_rerolled(plan, pieces, proven) if pieces else plan.without_side_exits("body", proven)
        self.coarsening = 1
        if pieces and narrow and all(narrow):
            self.coarsening = max(min(_BUNDLE_OPS // len(pieces.insts), _LARGEST_BUNDLE), 1)
        if plan.has_histograms:
            rewrite(c.module, self._body, ops.Atomic, lower_histogram)
        per_warp &= not plan.iteration.frame and not plan.has_histograms
        self.warps = share_inner_loops(c.module, self._body, c.options.fast_math) if per_warp else None
        self._coalescing = (
            find_coalescing(plan, self._body, self.unroll_factor) if is_aligned and not per_warp else None
        )

    @property
    def batch(self) -> int:
        """See `LoopLaunch`."""
        if not self._plan.reductions:
            return 0
        return 1 if self._plan.inner_loops else max(_OPS_PER_THREAD // self._body.size(), 1)

    def build(self, name: str, is_coalesced: bool = False, is_unrolled: bool = True) -> Function:
        plan, b = self._plan, Builder(self._c.module, new_kernel(self._c.module, self._plan, name))
        threads = Threads(b, plan, uses_warps=bool(self.warps), coarsening=self.coarsening)
        count = threads.count
        extra = [threads.is_warp, threads.is_apart, constant(PRED, is_coalesced)] if self.warps else []
        body = self._body
        if plan.iteration.frame:
            body, extra = with_private_frame(threads.scope, plan.iteration, body)
        if is_coalesced and self._coalescing:
            self._coalescing.run(threads.scope, b.resize(b.emit(ops.GridQuery("lane_id")), I64), count, threads.first)
        elif plan.reductions:
            state = plan.run_each(threads.scope, body, (threads.first, count, threads.step), *extra)
            is_copy = b.apply("ne", threads.lane, 0)
            own = [b.select(is_copy, *pair) for pair in zip(plan.identities, state, strict=True)]
            self.accumulators.add(b, plan.across_warp(b, own))
        elif self.coarsening > 1:
            self._run_bundle(threads, is_unrolled)
        else:
            with b.when(threads.has_work()):
                plan.run(threads.scope, body, threads.first, (), *extra)
        b.return_()
        simplify(b.finish())
        return b.function

    def _run_bundle(self, threads: Threads, is_unrolled: bool) -> None:
        b, first = threads.scope.b, threads.first
        reach = (self.coarsening - 1) * abi.GRID_THREADS
        stop = threads.count if is_unrolled else b.apply("min_u", threads.count, b.add(first, reach + 1))

        def at_once() -> list[Value]:
            assert self._pieces
            body = build_rerolled(self._plan, self._pieces, self._proven, self.coarsening)
            return self._plan.run(threads.scope.extended(), body, first, ())

        def one_by_one() -> list[Value]:
            return self._plan.run_each(threads.scope, self._body, (first, stop, constant(I64, abi.GRID_THREADS)))

        if is_unrolled:
            b.either(threads.has_work(reach), at_once, one_by_one)
        else:
            one_by_one()

    def build_versions(self, name: str) -> list[str]:
        """For each alignment, in the order of `abi`."""
        kernel = self.build(name)
        known = {inst.op.proven for inst in kernel.insts() if isinstance(inst.op, ops.MemoryAccess)} - {0}
        names = [name]
        for suffix, weaker in _VERSIONS.items():
            if all(weaker.get(alignment) == alignment for alignment in known):
                names.append(name)
                continue
            if suffix == "words" and (self._coalescing or (self.warps and self.warps.coalesces)):
                copy = self.build(f"{name}${suffix}", is_coalesced=True)
            elif self.coarsening > 1:
                copy = self.build(f"{name}${suffix}", is_unrolled=False)
            else:
                copy = self._c.module.add(copy_function(kernel, f"{name}${suffix}"))
            for inst in copy.insts():
                if isinstance(inst.op, ops.MemoryAccess):
                    inst.op = inst.op.but(proven=weaker.get(inst.op.proven, 0))
            names.append(copy.name)
        return names
