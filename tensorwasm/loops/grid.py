"""Runs a plan on the grid: the part of its guard that asks the host, and the kernels that the host then launches.

A loop's iterations are shown to be in bounds and independent by the cheapest of three tests that can do it:

1. The guard itself tests a loop whose addresses are each a start plus a step (`footprints.py`).
2. The host evaluates the closed form of an affine nest (`closed_form.py`). If that changes with each step of a time
   loop, the guard tries it first (`nest_tests.py`).
3. An inspector kernel measures whatever else there is (`inspector.py`).

Each takes over where the one before has failed, and is built only if that one may take in more than the loop touches.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from .. import abi
from ..abi.costs import FEWEST_ROWS, Gpu
from ..abi.loop_launch import ClosedForm, Inspection, LoopLaunch, NestMatmul, Price, StageLaunch, Workload
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Function, Inst, Value, constant
from ..ir.types import I32, I64, PRED, WARP
from ..passes.lower.matmul import add_matmul
from ..passes.state import Compilation
from ..support.records import changed
from . import break_even
from .accumulators import GridAccumulators
from .array_groups import ArrayGroup, group_by_array
from .break_even import Original, build_price_test, teams_pay
from .closed_form import Summary, summarise
from .collapse import keep_to_its_row
from .distribution import earlier_parts
from .footprints import build_tests
from .gathers import add_gather, summarise_gather
from .guards import GiveUpIf, tell
from .inspector import Inspector, find_inspector
from .kernels import Kernel
from .matmul import Recognised
from .matmul.copies import build_copy
from .nest_tests import build_nest_test
from .plan import Plan
from .reasons import Serial
from .shadow_arrays import keep_last_writes
from .short_runs import build_short_runs, suits_short_runs
from .threads import as_parameter, new_kernel
from .trips import MAX_TRIPS
from .warps import WarpMapping
from .wavefront import Wavefront
from .workload import describe_workload

_MOST_ROWS = 1 << 26  # where more than the number of a row must fit 32 bits


def find_grid_run(
    c: Compilation, plan: Plan, groups: list[ArrayGroup], kind: type[GridRun] | None = None
) -> GridRun | Serial:
    if isinstance(inspector := find_inspector(plan, groups), Serial):
        return inspector
    if len(plan.inputs) + abi.FIRST_INPUT > abi.MIN_MAILBOX_SLOTS or not GridAccumulators(plan.reductions).fit:
        return Serial("it takes in or gives out too many values")
    return (kind or GridRun)(c, plan, inspector)


class Inside(NamedTuple):
    """How the loops inside a loop run if it does not."""

    runs: Sequence[GridRun] = ()  # of those directly inside it. Their launches are built before its own
    are_parallel: bool = False  # all of those
    serial: Collection[int | None] = ()  # the offsets of the others, at any depth


class GridRun:
    """Making one builds no code, so a planner may throw it away."""

    def __init__(self, c: Compilation, plan: Plan, inspector: Inspector) -> None:
        self._c, self._gpu = c, Gpu.nearest(c.options.arch)
        self.plan = plan
        self._inspector = inspector
        self.matmul: Recognised | None = None
        self.wavefront: Wavefront | None = None  # in place of the kernel
        self.is_whole = self.has_heap_scratch = False  # see `LoopLaunch`
        self.original: Original | None = None  # if it is priced, as a restructured loop is
        self.drifting: set[Value] = set()  # the inputs of a nest that move with a loop around it
        self.is_rare = False  # it runs only where arrays overlap, and the nest around it was not launched
        self._price = Price()  # once its launch is built
        self._summary: Summary | None = None  # if its guard is to test it by that, once its kernels are built
        self.is_optional = False  # if its test fails, its loops are still parallel, each on its own
        self.obstacle: Serial | None = None  # if there is one, the loop still counts as serial

    @cached_property
    def _asks_host(self) -> bool:
        """To test it."""
        return self.plan.groups is None or not (self.plan.is_exact or self.is_optional)

    @cached_property
    def kernel(self) -> Kernel:
        return Kernel(self._c, self.plan, per_warp=self._asks_host)

    @property
    def most_trips(self) -> int:
        """A thread numbers its re-rolled iteration in 32 bits. A wavefront has a thread for each row."""
        if self.wavefront:
            return self.wavefront.accumulators.most_threads or _MOST_ROWS
        return MAX_TRIPS // self.kernel.unroll_factor

    @property
    def uses_warps(self) -> bool:
        return not self.wavefront and bool(self.kernel.warps)

    @property
    def depth(self) -> int:
        return 1 + len(self.plan.levels) + self.uses_warps

    def build_launch(
        self, name: str, fewest: int, inside: Inside, scope: Scope, count: Value, give_up_if: GiveUpIf
    ) -> tuple[Value, Sequence[Value]]:
        b, plan, whole = scope.b, self.plan, count
        for limit in plan.iteration.limits:
            with b.when(b.apply("ge_u", count, b.resize(scope(plan.iteration[limit]), I64))):
                tell(b, constant(I32, abi.CARRIED))
        widths, columns = plan.widths(scope, count), constant(I64, 1)
        for width in widths:
            columns = b.mul(columns, width)
        if widths:
            give_up_if(b.any(*(b.apply("ge_u", b.sub(size, 1), MAX_TRIPS) for size in (*widths, columns))))
            count = b.apply("min_u", count, b.apply("div_u", constant(I64, MAX_TRIPS), columns))
        if self.is_whole:
            give_up_if(b.apply("ne", b.apply("min_u", count, self.most_trips), whole))
        self._test_count(max(fewest, plan.fewest_trips), inside, scope, b.mul(count, columns), give_up_if)

        counts = [count, *widths, *[constant(I64, 1)] * (abi.GRID_LEVELS - 1 - len(widths))]
        entries, launch = self._add_wavefront(self.wavefront, name) if self.wavefront else self._add_kernels(name)
        launch = self._described(launch, inside, b)
        if self.original:
            launch = self._priced(launch, self.original, scope, counts, give_up_if)
        version = self._test(scope, counts, give_up_if)
        self._c.loop_launches.append(changed(launch, has_nest_test=plan.groups is None and version.bits is None))

        args = [version, *counts, *(as_parameter(b, scope(value)) for value in plan.inputs)]
        types, number = tuple(arg.type for arg in args), len(self._c.loop_launches) - 1
        done = b.emit(ops.HostRequest("loop", types, (I64,), number, tuple(entries)), *args)
        give_up_if(b.apply("eq", done, 0))
        return done, GridAccumulators(plan.reductions).read(b)

    def _test_count(self, fewest: int, inside: Inside, scope: Scope, count: Value, give_up_if: GiveUpIf) -> None:
        """Even one row may be worth a team, if a long loop in it would otherwise run on one thread."""
        b, plan = scope.b, self.plan
        are_few = b.apply("lt_u", count, fewest)
        is_plain_nest = fewest == FEWEST_ROWS and not (plan.levels or self.original or self.matmul)
        if not (inside.serial and is_plain_nest and self.uses_warps):
            give_up_if(are_few)
            return
        with b.when(are_few):
            give_up_if(b.negate(teams_pay(self._gpu, plan, inside.serial, scope, count)))

    def _priced(
        self, launch: LoopLaunch, original: Original, scope: Scope, counts: list[Value], give_up_if: GiveUpIf
    ) -> LoopLaunch:
        self._price = break_even.price(self._gpu, original, self.plan, launch)
        counts = counts if original.plan is self.plan else [original.plan.trips.count(scope)]
        is_tested = build_price_test(self._gpu, self._price, original.plan, scope, counts, give_up_if)
        # Any loop but a wavefront has had most of its cost by the time that the host knows more.
        return changed(launch, price=self._price) if launch.wavefront and not is_tested else launch

    def _described(self, launch: LoopLaunch, inside: Inside, b: Builder) -> LoopLaunch:
        accumulators = GridAccumulators(self.plan.reductions)
        return changed(
            launch,
            inner_loops_parallel=inside.are_parallel,
            sweep_cycles=max((run._price.fixed for run in inside.runs), default=0),
            is_batch=any(run.matmul for run in inside.runs),
            has_rare_paths=self.plan.iteration.has_rare_paths,
            totals=accumulators.identities(b),
            most_threads=launch.most_threads or accumulators.most_threads,
            is_deep=self.depth > 1 or bool(self.matmul),
            workload=self._workload(),
            is_whole=self.is_whole,
            is_serial=self.obstacle is not None,
            has_heap_scratch=self.has_heap_scratch,
        )

    def _workload(self) -> Workload:
        if self.wavefront or not self.plan.inner_loops:
            return Workload()
        return changed(describe_workload(self.plan, self.kernel.warps), largest_block=self.kernel.largest_block)

    def _add_wavefront(self, wavefront: Wavefront, name: str) -> tuple[list[str], LoopLaunch]:
        """Its test only has to find the side exits, and about where the stores go."""
        entries, side_exits = [wavefront.build(name).name] * abi.INSPECT_FIRST, self.plan.trips.unsettled
        tests = self._add_test(self._inspector, side_exits, f"{name}$inspector", entries, is_rough=not side_exits)
        return entries, LoopLaunch(closed_form=tests[0], inspector=tests[1], wavefront=wavefront.launch)

    def _add_kernels(self, name: str) -> tuple[list[str], LoopLaunch]:
        """The entries are the versions, the inspector, a matmul's kernels, any others, and the shadow-array test."""
        plan, kernel, shadow_name = self.plan, self.kernel, f"{name}$shadow_test"
        entries = (
            [_idle_kernel(self._c, plan, name)] * abi.INSPECT_FIRST
            if plan.only_searches
            else kernel.build_versions(name, self.is_rare)
        )
        launch = LoopLaunch(
            kernel.batch,
            kernel.warps.sharing_trips if kernel.warps else 0,
            unroll_factor=kernel.unroll_factor,
            coarsening=kernel.coarsening,
            fits_any_block=kernel.coarsening == 1,
            has_bins=bool(kernel.bins),
            only_searches=plan.only_searches,
        )
        if not self._asks_host:
            return entries, launch
        gather_form = None if self.matmul else summarise_gather(self._inspector, kernel)
        closed_form, inspection = self._add_test(
            self._inspector, plan.trips.unsettled, f"{name}$inspector", entries, kernel.warps, shadow_name
        )
        matmul = self._add_matmul(self.matmul, name, entries) if self.matmul else None

        def add(*kernels: Function) -> int:
            entries.extend(each.name for each in kernels)
            return len(entries) - len(kernels)

        stages = []
        for number, stage in enumerate(plan.stages):
            kernels = stage.build(f"{name}$stage{number}")
            stages.append(StageLaunch(stage.kind, add(*kernels), any(map(stage.may_give_up, kernels))))
        earlier = (Kernel(self._c, part, per_warp=False, is_aligned=False) for part in earlier_parts(plan))
        parts = [add(part.build(f"{name}$part{n}")) for n, part in enumerate(earlier)]
        short_runs = gather = None
        if plan.is_split and suits_short_runs(plan):
            short_runs = add(build_short_runs(self._c.module, plan, f"{name}$runs"))
        if gather_form and inspection and not inspection.is_repeatable:
            gather = add_gather(self._c, self._inspector, gather_form, kernel, f"{name}$gather", entries)
        if inspection and inspection.shadow_test:
            if self._inspector.may_have_last_writers:
                reshape = partial(keep_last_writes, plan, inspection.shadow_test.grain)
                last = Kernel(self._c, plan, per_warp=False, is_aligned=False, reshape=reshape)
                entry = add(last.build(f"{name}$last_writer"))
                inspection = changed(inspection, shadow_test=changed(inspection.shadow_test, last_writer=entry))
            entries.append(shadow_name)
        return entries, changed(
            launch,
            closed_form=closed_form,
            inspector=inspection,
            matmul=matmul,
            gather=gather,
            temporaries=tuple(each.size for each in plan.temporaries),
            stages=tuple(stages),
            parts=tuple(parts),
            short_runs=short_runs,
            may_be_split=plan.may_be_split and not self.is_whole,
        )

    def _test(self, scope: Scope, counts: list[Value], give_up_if: GiveUpIf) -> Value:
        """Builds the guard's own test. Gives the version of the kernel to launch, or asks the host to choose."""
        b, plan, undecided = scope.b, self.plan, constant(I64, abi.INSPECT_FIRST)
        if plan.groups is None:
            return build_nest_test(self._summary, scope, counts, plan.inputs) if self._summary else undecided
        tests = build_tests(plan.evolution, scope, plan.groups, counts[0])
        is_safe = b.all(tests.in_bounds, tests.independent)
        if self._asks_host:
            return b.select(is_safe, tests.version, undecided)
        with b.when(b.negate(is_safe)):
            if not self.obstacle and not self.is_optional:  # with an obstacle, it was never said to be parallel
                tell(b, b.select(tests.in_bounds, constant(I32, abi.OVERLAP), abi.OUT_OF_BOUNDS))
            give_up_if(constant(PRED, 1))
        return tests.version

    def _add_test(
        self,
        inspector: Inspector,
        side_exits: list[Inst],
        name: str,
        entries: list[str],
        warps: WarpMapping | None = None,
        shadow_name: str | None = None,
        is_rough: bool = False,
    ) -> tuple[ClosedForm | None, Inspection | None]:
        module, plan = self._c.module, inspector.plan
        summary = summarise(plan, inspector.measured, warps, side_exits)
        closed_form = summary.closed_form if summary else None
        is_one_kernel = not (self.matmul or self.original)  # a wavefront and a distributed loop have an original
        if summary and self.drifting and is_one_kernel and self._drifts(summary.closed_form):
            self._summary = summary
        if summary and (summary.is_exact or is_rough):
            entries.append(entries[0])  # keeps the inspector's place
            return closed_form, None
        entries.append(name)
        kernel = new_kernel(module, plan, name)
        shadow = new_kernel(module, plan, shadow_name) if shadow_name and inspector.may_need_shadow_test else None
        return closed_form, inspector.build(self._c, kernel, warps, shadow)

    def _drifts(self, form: ClosedForm) -> bool:
        """Whether its counts or its addresses seem never to repeat, so that the host would test each sweep anew."""
        plan, used = self.plan, form.program.used_inputs
        deciding = [value for place, value in enumerate(plan.inputs, start=abi.FIRST_INPUT) if place in used]
        deciding += (value for counter in plan.trips.counters for value in counter.inputs(plan.evolution))
        return not self.drifting.isdisjoint(deciding)

    def _add_matmul(self, matmul: Recognised, name: str, entries: list[str]) -> NestMatmul | None:
        c, match = self._c, matmul.match
        if isinstance(checker := find_inspector(match.check, group_by_array(match.check)), Serial):
            return None
        # The count is the nest's, which knows nothing of the side exits that the check has added.
        side_exits = [inst for inst in match.check.iteration.function.insts() if isinstance(inst.op, ops.TrapIf)]
        closed_form, check = self._add_test(checker, side_exits, f"{name}$check", entries)

        def add_part(plan: Plan | None, suffix: str) -> tuple[int, int] | None:
            if not plan:
                return None
            reshape = partial(keep_to_its_row, plan) if match.slope and plan.levels else None
            part = Kernel(c, plan, per_warp=True, is_aligned=False, reshape=reshape)
            entries.append(part.build(f"{name}${suffix}").name)
            return len(entries) - 1, WARP if part.warps and not part.warps.unknown_loads else 1

        index = add_matmul(c, matmul.op, self.plan.iteration.offset, matmul.is_ordered)
        parts = add_part(match.before, "before"), add_part(match.after, "after")

        def add_copy(matrix: str) -> int | None:
            if matrix not in match.scales and not (matrix == "c" and match.slope and match.is_direct):
                return None
            scale = match.scales.get(matrix)
            entries.append(build_copy(c.module, match.check, f"{name}$copy_{matrix}", matmul.op.output, scale).name)
            return len(entries) - 1

        copies = tuple(map(add_copy, "abc"))
        how = match.is_direct, match.accumulates, check, matmul.suffices_from
        return NestMatmul(index, *how, *parts, closed_form, copies, match.is_transposed, match.slope)


def _idle_kernel(c: Compilation, plan: Plan, name: str) -> str:
    """It keeps the places of the versions among a request's entries."""
    b = Builder(c.module, new_kernel(c.module, plan, name))
    b.return_()
    return b.finish().name
