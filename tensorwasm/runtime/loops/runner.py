"""Launches a parallel loop for serial code, after any test that is left to the host, and says when it cannot."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Sequence

from ... import abi
from ...abi import traps
from ...abi.loop_launch import ClosedForm, Inspection, LoopLaunch, NestMatmul
from ...abi.manifest import Manifest, Request
from ...errors import Trap, printable, warn
from ..context import Context
from ..device import Device
from ..launcher import Launcher
from ..matmul.multiplier import Multiplier
from .findings import Findings
from .inspectors import FEW_ITERATIONS, MOST_STRIDING_THREADS, InspectorRunner
from .matmul import SMALLEST_SIDE, MatmulRunner

_WARP = 32
_PILOT, _PILOT_SHARE = 1 << 18, 32  # iterations; and how many times more there must be to try them first
_LAUNCH_TRIPS = 32  # a launch costs about as much as so many iterations in a row
_ENOUGH_INNER_TRIPS = 1 << 10
_EXPLANATIONS = {
    abi.CARRIED: "ran in order, because an iteration needs a value from the one before",
    abi.OUT_OF_BOUNDS: "ran in order, because it may leave memory",
    abi.OVERLAP: "ran in order, because one iteration may write what another reads or writes",
    abi.RARE_PATH: "ran in order, because an iteration took a path that keeps an array on the stack",
    abi.UNMEASURED: "ran in order, because its addresses could not be measured beforehand",
    abi.NOT_A_MATMUL: "ran in parallel, but not as a matrix product: its sizes or strides are not those of one",
}

Counts = tuple[int, ...]  # of the rows, and of each level inside them


class LoopRunner:
    def __init__(
        self, manifest: Manifest, device: Device, context: Context, launcher: Launcher, multiplier: Multiplier
    ) -> None:
        self._manifest = manifest
        self._context = context
        self._launcher = launcher
        self._matmuls = MatmulRunner(manifest, context, launcher, multiplier)
        self._inspectors = InspectorRunner(device, context, launcher)
        self.on_fallback: Callable[[int | None, str], None] | None = None  # in place of a warning
        self._passed: set[str] = set()  # the shadow-array tests that have found no conflict at some time
        self._told: set[tuple[int | None, int]] = set()

    def start_call(self) -> None:
        self._told.clear()

    def tell(self, offset: int | None, reason: int) -> None:
        """Once in a call, for each loop and reason."""
        if (offset, reason) not in self._told:
            self._told.add((offset, reason))
            (self.on_fallback or self._warn)(offset, _EXPLANATIONS[reason])

    def _warn(self, offset: int | None, explanation: str) -> None:
        loop = "a long fill or copy"
        if offset:
            place = self._manifest.places.loop_place(offset)
            loop = f"the loop at {place.source or f'offset {offset:#x}'} in {printable(place.function)}"
        warn(f"{loop} {explanation}")

    def run(self, request: Request, args: Sequence[int]) -> int:
        """Gives the number of iterations that it ran, or has queued."""
        version, rows, *widths = args[: 1 + abi.GRID_LEVELS]
        inputs, columns = args[1 + abi.GRID_LEVELS :], math.prod(widths)
        launch, lanes, apart = request.loop_launch, 1, 0
        assert launch
        if launch.totals:
            self._context.record.write(abi.TOTALS, launch.totals)
        if version == abi.INSPECT_FIRST:
            if launch.matmul and self._multiply_untested(request, launch.matmul, (rows, *widths), inputs):
                return rows
            rows, findings = self._test(request, launch, (rows, *widths), inputs)
            if not findings:
                return 0
            if launch.matmul and self._multiply(request, launch.matmul, (rows, *widths), inputs):
                return rows
            version = findings.version
            is_worth_it = findings.totals["longest"] >= launch.warp_trips or rows * columns < FEW_ITERATIONS
            lanes = _WARP if launch.warp_trips and is_worth_it and findings.allows_warps else 1
            if launch.inner_loops_parallel and findings.totals["work"] > lanes * rows * columns * _LAUNCH_TRIPS:
                return 0  # a launch for each inner loop makes better use of the GPU
            if findings.frame:
                self._context.record.write(abi.FRAME_TABLE, findings.frame.for_kernel)
            apart = abi.APART if lanes > 1 and findings.is_apart else 0
        count = rows * columns * launch.unroll_factor
        threads = -(-count * lanes // launch.coarsening)
        if launch.batch:
            threads = min(-(-threads // launch.batch), MOST_STRIDING_THREADS, launch.most_threads or threads)
        self._launcher.queue_threads(request.entries[version], threads, [count, lanes + apart, *inputs])
        return rows

    def _multiply_untested(self, request: Request, nest: NestMatmul, counts: Counts, inputs: Sequence[int]) -> bool:
        """Where the nest touches nothing but its terms, the matmul's own tests of bounds and overlap are enough."""
        is_plausible = counts[0] >= SMALLEST_SIDE and math.prod(counts) <= self._context.memories[0].size
        if nest.suffices_from is None or not is_plausible:
            return False
        findings = self._check(request, nest, counts, inputs)
        if not findings or any(findings.totals[name] < nest.suffices_from for name in "abc"):
            return False
        return self._matmuls.run(request, nest, findings, counts, inputs)

    def _multiply(self, request: Request, nest: NestMatmul, counts: Counts, inputs: Sequence[int]) -> bool:
        if counts[0] < SMALLEST_SIDE:
            return False
        findings = self._check(request, nest, counts, inputs)
        if findings and self._matmuls.run(request, nest, findings, counts, inputs):
            return True
        totals = findings.totals if findings else {}
        if not totals or totals["side_exit"] or not self._matmuls.is_small(nest, counts[0], totals["n"], totals["k"]):
            self.tell(request.offset, abi.NOT_A_MATMUL)
        return False

    def _check(self, request: Request, nest: NestMatmul, counts: Counts, inputs: Sequence[int]) -> Findings | None:
        findings = self._inspectors.evaluate(nest.closed_form, counts, inputs) if nest.closed_form else None
        if not nest.check or (findings and not findings.totals["side_exit"]):
            return findings
        measured = self._inspectors.measure(request.entries[abi.MATMUL_CHECK], nest.check, counts, inputs)
        return None if isinstance(measured, Trap) else measured

    def _test(
        self, request: Request, launch: LoopLaunch, counts: Counts, inputs: Sequence[int]
    ) -> tuple[int, Findings | None]:
        """How many rows may run in parallel, and what was found about them."""
        findings = self._inspectors.evaluate(launch.closed_form, counts, inputs) if launch.closed_form else None
        if findings and not findings.totals["side_exit"] and not findings.objection:
            return counts[0], findings
        if launch.inspector:
            return self._inspect(request, launch, launch.inspector, counts, inputs)
        if not findings:
            self.tell(request.offset, abi.UNMEASURED)
        elif findings.totals["side_exit"]:
            self._tell_side_exit(request, launch, findings)
        elif findings.objection:
            self._tell_objection(request, launch, findings, findings.objection)
            if launch.closed_form and findings.objection == abi.OUT_OF_BOUNDS:
                return self._rows_in_bounds(launch.closed_form, counts, inputs)
        return 0, None

    def _rows_in_bounds(self, form: ClosedForm, counts: Counts, inputs: Sequence[int]) -> tuple[int, Findings | None]:
        """A nest that is going to trap should not take long to get there."""

        def evaluate(rows: int) -> Findings | None:
            return self._inspectors.evaluate(form, (rows, *counts[1:]), inputs)

        def leaves_memory(rows: int) -> bool:
            return not (findings := evaluate(rows)) or findings.objection == abi.OUT_OF_BOUNDS

        rows = bisect.bisect_left(range(1, counts[0]), True, key=leaves_memory)
        findings = evaluate(rows) if rows else None
        return (
            (rows, findings) if findings and not findings.objection and not findings.totals["side_exit"] else (0, None)
        )

    def _inspect(
        self, request: Request, launch: LoopLaunch, how: Inspection, counts: Counts, inputs: Sequence[int]
    ) -> tuple[int, Findings | None]:
        """If an iteration would take a side exit, those before it are inspected again, on their own."""
        (rows, *widths), columns = counts, math.prod(counts[1:])
        # A search with a huge bound often ends early, so its start is looked at first.
        tried = min(rows, -(-_PILOT // columns)) if rows * columns > _PILOT * _PILOT_SHARE else rows
        while rows:
            findings = self._inspectors.measure(request.entries[abi.INSPECT_FIRST], how, (tried, *widths), inputs)
            if isinstance(findings, Trap):
                gave_up = findings.kind == traps.INSPECTOR_GAVE_UP
                self.tell(request.offset, abi.UNMEASURED if gave_up else abi.OUT_OF_BOUNDS)
                break
            if findings.totals["side_exit"]:
                self._tell_side_exit(request, launch, findings)
                rows = (tried * columns - findings.totals["side_exit"]) // columns
            elif objection := self._objection(request, launch, findings, (tried, *widths), inputs):
                self._tell_objection(request, launch, findings, objection)
                before = (findings.independent or 0) // columns  # a frame's last writers would be others
                return (before, findings) if before * columns >= _LAUNCH_TRIPS and not findings.frame else (0, None)
            elif tried == rows:
                return rows, findings
            tried = rows
        return 0, None

    def _tell_side_exit(self, request: Request, launch: LoopLaunch, findings: Findings) -> None:
        if findings.is_mispredicted:
            self.tell(request.offset, abi.CARRIED)
        elif launch.has_rare_paths:
            self.tell(request.offset, abi.RARE_PATH)

    def _tell_objection(self, request: Request, launch: LoopLaunch, findings: Findings, objection: int) -> None:
        """Inner loops that are long enough to be launched make up for it, or give their own warning."""
        if not (launch.inner_loops_parallel and findings.totals["work"] >= _ENOUGH_INNER_TRIPS):
            self.tell(request.offset, objection)

    def _objection(
        self, request: Request, launch: LoopLaunch, findings: Findings, counts: Counts, inputs: Sequence[int]
    ) -> int | None:
        """What is left of an inspector's objection after the shadow-array test."""
        objection, how = findings.objection, launch.inspector and launch.inspector.shadow_test
        if objection != abi.OVERLAP or not how or not (doubts := findings.doubts):
            return objection
        count, entry, work = math.prod(counts), request.entries[-1], findings.totals["work"]
        if launch.inner_loops_parallel and work > (_WARP if how.uses_warps else 1) * count * _LAUNCH_TRIPS:
            return objection  # launching the inner loops is quicker
        if findings.independent is None or not how.is_repeatable:
            # Iterations that depend on each other mostly do so from the start, which is cheaper to look at.
            has_pilot = count * work > _PILOT and entry.name not in self._passed
            for first in (-(-count // _PILOT_SHARE), count) if has_pilot else (count,):
                findings.independent = self._inspectors.shadow_test(entry, how, doubts, first, inputs)
                if findings.independent < first:
                    break
            else:
                self._passed.add(entry.name)
        return None if findings.independent == count else objection
