"""Runs a plan on the grid: the part of its guard that asks the host, and the kernels that the host then launches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .. import abi
from ..abi.loop_launch import LoopLaunch, NestProduct
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.core import Value, constant
from ..ir.types import I32, I64, PRED, WARP
from ..passes.lower.matmul import add_product
from ..passes.state import Compilation
from .footprints import build_tests
from .guards import GiveUpIf, tell
from .inspector import Inspector
from .kernels import Kernel
from .matmul import Recognised
from .plan import Plan
from .reasons import StaysSerial
from .threads import as_parameter, new_kernel
from .trips import MAX_TRIPS

_REQUEST_SLOTS = 1 + abi.GRID_LEVELS  # the version and the counts


class GridRun:
    """Making one raises StaysSerial where the run-time test would be sure to fail."""

    def __init__(self, c: Compilation, plan: Plan) -> None:
        self._c = c
        self.plan = plan
        inspector = Inspector(plan)
        self._inspector = inspector if plan.groups is None or not plan.is_exact else None
        self.kernel = Kernel(c, plan, per_warp=self._inspector is not None)
        self.product: Recognised | None = None
        if len(plan.inputs) + _REQUEST_SLOTS > abi.MIN_MAILBOX_SLOTS or not self.kernel.accumulators.fit:
            raise StaysSerial("it takes in or gives out too many values")

    @property
    def most_trips(self) -> int:
        """A thread numbers its piece in 32 bits."""
        return MAX_TRIPS // self.kernel.unroll_factor

    def spread(
        self, name: str, fewest: int, inner_loops_parallel: bool, scope: Scope, count: Value, give_up_if: GiveUpIf
    ) -> tuple[Value, Sequence[Value]]:
        b, plan = scope.b, self.plan
        for limit in plan.iteration.limits:
            with b.when(b.apply("ge_u", count, b.resize(scope(plan.iteration[limit]), I64))):
                tell(b, constant(I32, abi.CARRIED))
        widths, columns = plan.widths(scope, count), constant(I64, 1)
        for width in widths:
            columns = b.mul(columns, width)
        if widths:
            give_up_if(b.any(*(b.apply("ge_u", b.sub(size, 1), MAX_TRIPS) for size in (*widths, columns))))
            count = b.apply("min_u", count, b.apply("div_u", constant(I64, MAX_TRIPS), columns))
        give_up_if(b.apply("lt_u", b.mul(count, columns), max(fewest, plan.fewest_trips)))
        version = self._test(scope, count, give_up_if)

        args = [version, count, *widths, *[constant(I64, 1)] * (abi.GRID_LEVELS - 1 - len(widths))]
        args += [as_parameter(b, scope(value)) for value in plan.inputs]
        entries = self.kernel.build_versions(name)
        loop_launch = self._describe(name, entries, inner_loops_parallel)
        self._c.loop_launches.append(replace(loop_launch, totals=self.kernel.accumulators.identities(b)))
        types, number = tuple(arg.type for arg in args), len(self._c.loop_launches) - 1
        done = b.emit(ops.HostRequest("loop", types, (I64,), number, tuple(entries)), *args)
        give_up_if(b.apply("eq", done, 0))
        return done, self.kernel.accumulators.read(b)

    def _test(self, scope: Scope, count: Value, give_up_if: GiveUpIf) -> Value:
        """The closed form comes first. Gives the kernel to launch, which may be the inspector."""
        b, plan, inspector = scope.b, self.plan, constant(I64, abi.INSPECT_FIRST)
        if plan.groups is None:
            return inspector
        tests = build_tests(plan.evolution, scope, plan.groups, count)
        is_safe = b.all(tests.in_bounds, tests.independent)
        if self._inspector:
            return b.select(is_safe, tests.version, inspector)
        with b.when(b.negate(is_safe)):
            tell(b, b.select(tests.in_bounds, constant(I32, abi.OVERLAP), abi.OUT_OF_BOUNDS))
            give_up_if(constant(PRED, 1))
        return tests.version

    def _describe(self, name: str, entries: list[str], inner_loops_parallel: bool) -> LoopLaunch:
        """Adds the inspector, the product's kernels and the shadow_test to `entries`."""
        warps = self.kernel.warps
        loop_launch = LoopLaunch(
            batch=self.kernel.batch,
            warp_trips=warps.worthwhile_trips if warps else 0,
            inner_loops_parallel=inner_loops_parallel,
            has_rare_paths=self.plan.iteration.has_rare_paths,
            unroll_factor=self.kernel.unroll_factor,
            coarsening=self.kernel.coarsening,
            most_threads=self.kernel.accumulators.most_threads,
        )
        if not self._inspector:
            return loop_launch
        entries.append((kernel := new_kernel(self._c.module, self.plan, f"{name}$inspector")).name)
        shadow_test = (
            new_kernel(self._c.module, self.plan, f"{name}$shadow_test") if self._inspector.may_need_a_trace else None
        )
        inspector = self._inspector.build(self._c, kernel, warps, shadow_test)
        product = self._add_product(self.product, name, entries) if self.product else None
        if shadow_test:
            entries.append(shadow_test.name)
        return replace(loop_launch, inspector=inspector, product=product)

    def _add_product(self, product: Recognised, name: str, entries: list[str]) -> NestProduct:
        c = self._c
        entries.append((kernel := new_kernel(c.module, product.check, f"{name}$check")).name)
        check = Inspector(product.check).build(c, kernel)

        def add_part(plan: Plan | None, suffix: str) -> tuple[int, int] | None:
            if not plan:
                return None
            part = Kernel(c, plan, per_warp=True, is_aligned=False)
            entries.append(part.build(f"{name}${suffix}").name)
            return len(entries) - 1, WARP if part.warps and not part.warps.unknown_loads else 1

        index = add_product(c, product.op, self.plan.iteration.offset, product.is_ordered)
        parts = add_part(product.before, "before"), add_part(product.after, "after")
        return NestProduct(index, product.is_direct, product.accumulates, check, product.suffices_from, *parts)
