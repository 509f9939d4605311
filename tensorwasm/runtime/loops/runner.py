"""Launches a parallel loop for serial code, after its inspector if it needs one, and tells the user when it cannot."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ... import abi
from ...abi import traps
from ...abi.loop_launch import LoopLaunch
from ...abi.manifest import Manifest, Request
from ...errors import Trap, printable, warn
from ..context import Context
from ..device import Device
from ..launcher import Launcher
from ..matmul.multiplier import Multiplier
from .findings import Findings
from .inspectors import FEW_ITERATIONS, MOST_STRIDING_THREADS, InspectorRunner
from .matmul import SMALLEST_SIDE, ProductRunner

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
    abi.NOT_A_PRODUCT: "ran in parallel, but not as a matrix product: its sizes or strides are not those of one",
}


class LoopRunner:
    def __init__(
        self, manifest: Manifest, device: Device, context: Context, launcher: Launcher, multiplier: Multiplier
    ) -> None:
        self._manifest = manifest
        self._context = context
        self._launcher = launcher
        self._products = ProductRunner(manifest, context, launcher, multiplier)
        self._inspectors = InspectorRunner(device, context, launcher)
        self.on_fallback: Callable[[int | None, str], None] | None = None  # in place of a warning
        self._passed: set[str] = set()  # the traces that have found no conflict at some time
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
        loop_launch, lanes, apart = request.loop_launch, 1, 0
        assert loop_launch
        if loop_launch.totals:
            self._context.record.write(abi.TOTALS, loop_launch.totals)
        if version == abi.INSPECT_FIRST:
            if self._multiplied_at_once(request, loop_launch, rows, rows * columns, inputs):
                return rows
            rows, findings = self._inspector(request, loop_launch, rows, widths, inputs)
            if not findings:
                return 0
            if self._multiplied(request, loop_launch, rows, rows * columns, inputs):
                return rows
            version = findings.version
            is_worth_it = findings.totals["longest"] >= loop_launch.warp_trips or rows * columns < FEW_ITERATIONS
            lanes = _WARP if loop_launch.warp_trips and is_worth_it and findings.allows_warps else 1
            if loop_launch.inner_loops_parallel and findings.totals["work"] > lanes * rows * _LAUNCH_TRIPS:
                return 0  # a launch for each inner loop makes better use of the GPU
            if findings.pad:
                self._context.record.write(abi.FRAME_TABLE, findings.pad.for_kernel)
            apart = abi.APART if lanes > 1 and findings.is_apart else 0
        count = rows * columns * loop_launch.unroll_factor
        threads = -(-count * lanes // loop_launch.coarsening)
        if loop_launch.batch:
            threads = min(-(-threads // loop_launch.batch), MOST_STRIDING_THREADS, loop_launch.most_threads or threads)
        self._launcher.queue_threads(request.entries[version], threads, [count, lanes + apart, *inputs])
        return rows

    def _multiplied_at_once(
        self, request: Request, loop_launch: LoopLaunch, rows: int, count: int, inputs: Sequence[int]
    ) -> bool:
        """Where the nest touches nothing but its terms, the product's own tests of bounds and overlap are enough."""
        nest = loop_launch.product
        if not nest or nest.suffices_from is None or rows < SMALLEST_SIDE or count > self._context.memories[0].size:
            return False
        findings = self._inspectors.measure(request.entries[abi.PRODUCT_CHECK], nest.check, count, inputs)
        if isinstance(findings, Trap) or any(findings.totals[name] < nest.suffices_from for name in "abc"):
            return False
        return self._products.run(request, nest, findings, (rows, count), inputs)

    def _multiplied(
        self, request: Request, loop_launch: LoopLaunch, rows: int, count: int, inputs: Sequence[int]
    ) -> bool:
        if not (nest := loop_launch.product) or rows < SMALLEST_SIDE:
            return False
        findings = self._inspectors.measure(request.entries[abi.PRODUCT_CHECK], nest.check, count, inputs)
        if isinstance(findings, Findings) and self._products.run(request, nest, findings, (rows, count), inputs):
            return True
        totals = findings.totals if isinstance(findings, Findings) else {}
        if not totals or totals["stop"] or not self._products.is_small(nest, rows, totals["n"], totals["k"]):
            self.tell(request.offset, abi.NOT_A_PRODUCT)
        return False

    def _inspector(
        self, request: Request, loop_launch: LoopLaunch, rows: int, widths: Sequence[int], inputs: Sequence[int]
    ) -> tuple[int, Findings | None]:
        """If an iteration would stop, those before it are inspected again, on their own."""
        entry, columns = request.entries[abi.INSPECT_FIRST], math.prod(widths)
        assert loop_launch.inspector
        # A search with a huge bound often ends early, so its start is looked at first.
        tried = min(rows, -(-_PILOT // columns)) if rows * columns > _PILOT * _PILOT_SHARE else rows
        while rows:
            findings = self._inspectors.measure(entry, loop_launch.inspector, tried * columns, inputs)
            if isinstance(findings, Trap):
                self.tell(
                    request.offset, abi.UNMEASURED if findings.kind == traps.INSPECTOR_GAVE_UP else abi.OUT_OF_BOUNDS
                )
                break
            if findings.totals["stop"]:
                if findings.is_mispredicted:
                    self.tell(request.offset, abi.CARRIED)
                elif loop_launch.has_rare_paths:
                    self.tell(request.offset, abi.RARE_PATH)
                rows = (tried * columns - findings.totals["stop"]) // columns
            elif objection := self._objection(request, loop_launch, findings, (tried, *widths), inputs):
                # Inner loops that are long enough to be launched make up for it, or give their own warning.
                if not (loop_launch.inner_loops_parallel and findings.totals["work"] * columns >= _ENOUGH_INNER_TRIPS):
                    self.tell(request.offset, objection)
                before = (findings.independent or 0) // columns  # a frame's last writers would be others
                return (before, findings) if before * columns >= _LAUNCH_TRIPS and not findings.pad else (0, None)
            elif tried == rows:
                return rows, findings
            tried = rows
        return 0, None

    def _objection(
        self,
        request: Request,
        loop_launch: LoopLaunch,
        findings: Findings,
        counts: Sequence[int],
        inputs: Sequence[int],
    ) -> int | None:
        objection = findings.objection([memory.size for memory in self._context.memories], counts)
        how = loop_launch.inspector and loop_launch.inspector.shadow_test
        if objection != abi.OVERLAP or not how or not (doubts := findings.doubts(counts)):
            return objection
        count, entry, work = math.prod(counts), request.entries[-1], findings.totals["work"]
        if loop_launch.inner_loops_parallel and work > (_WARP if how.uses_warps else 1) * counts[0] * _LAUNCH_TRIPS:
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
