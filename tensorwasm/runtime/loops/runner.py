"""Launches a parallel loop for serial code, after any test that is left to the host, and says when it cannot."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from ... import abi
from ...abi.costs import WARP, Gpu
from ...abi.loop_launch import LoopLaunch, NestMatmul
from ...abi.manifest import Manifest, Request
from ...abi.regions import INTEGERS
from ...errors import OutOfMemory, Trap, printable, warn
from ..context import Context
from ..device import Device
from ..launcher import Launcher
from ..matmul.multiplier import Multiplier
from ..recording import Move
from ..workspace import Workspace
from .choice import Chooser, Nest
from .findings import Findings
from .gathers import GatherRunner
from .grids import Grids, Layout
from .inspectors import InspectorRunner
from .matmul import SMALLEST_SIDE, MatmulRunner, is_regular
from .stages import StageRunner
from .verdicts import Counts, LoopTest, Verdict, makes_up_for_it
from .wavefronts import WavefrontRunner

LEAST_TRIANGLE = 1 << 21  # iterations of a triangular product that pay for its check and its copies

_PLAIN = Layout()
_EXPLANATIONS = {
    abi.CARRIED: "ran in order, because an iteration needs a value from the one before",
    abi.OUT_OF_BOUNDS: "ran in order, because it may leave memory",
    abi.OVERLAP: "ran in order, because one iteration may write what another reads or writes",
    abi.RARE_PATH: "ran in order, because an iteration took a path that keeps an array on the stack",
    abi.UNMEASURED: "ran in order, because its addresses could not be measured beforehand",
    abi.NOT_A_MATMUL: "ran in parallel, but not as a matrix product: its sizes or strides are not those of one",
    abi.NO_ROOM: "ran in order, because the device has no room for its temporaries",
    abi.LARGE_SCRATCH: "ran in order, because its scratch array may be too large for each iteration to have a copy",
    abi.NOT_A_WAVEFRONT: "ran in order, because it may leave memory, or its data is not aligned",
    abi.FULL_MEMORY: "ran in order, because memory has the full 4 GiB, so its addresses could wrap",
}


class LoopRunner:
    def __init__(
        self, manifest: Manifest, device: Device, context: Context, launcher: Launcher, multiplier: Multiplier
    ) -> None:
        self._manifest = manifest
        self._context = context
        self._launcher = launcher
        self.workspace = Workspace(device)
        self._matmuls = MatmulRunner(manifest, context, launcher, multiplier, self.workspace)
        self._inspectors = InspectorRunner(context, launcher, self.workspace)
        self._wavefronts = WavefrontRunner(context, launcher, self.workspace)
        self.on_fallback: Callable[[int | None, str], None] | None = None  # in place of a warning
        self._gpu = Gpu.of(manifest.arch)
        self._grids: dict[int, Grids] = {}  # by the identity of a launch, which the manifest keeps alive
        self._gathers: dict[int, GatherRunner] = {}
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
        done = self._run(request, args)
        if self.workspace.is_large:
            self._launcher.finish()
            self.workspace.release()
        return done

    def _run(self, request: Request, args: Sequence[int]) -> int:
        version, rows, *widths = args[: abi.FIRST_INPUT]
        inputs, launch = args[abi.FIRST_INPUT :], request.loop_launch
        assert launch
        grids = self._grids.get(id(launch)) or self._first_request(request, launch)
        for memory in self._context.memories:
            if memory.size == 1 << 32 and any(entry.shares_pointers for entry in request.entries):
                self.tell(request.offset, abi.FULL_MEMORY)
                return 0
        if launch.totals:
            self._launcher.start_totals(launch.totals)
        if version & abi.NEST_TESTED:
            return self._run_tested_by_guard(request, launch, version, rows, inputs)
        if version != abi.INSPECT_FIRST:
            grids.queue(request.entries[version], range(rows * math.prod(widths)), inputs, _PLAIN, {})
            return rows
        if launch.matmul and self._multiply_untested(request, launch.matmul, (rows, *widths), inputs):
            self._launcher.vouch()
            return rows
        stages = StageRunner(self._launcher, self.workspace, request, inputs)
        test = LoopTest(request, (rows, *widths), inputs, self._inspectors, stages, partial(self.tell, request.offset))
        try:
            gather = self._gathers[id(launch)] if launch.gather and not test.passes_in_closed_form() else None
            if gather and gather.run(self._inspectors, (rows, *widths), inputs):
                return rows
            verdict = test.verdict()
            if gather and verdict and verdict.runs == [range(rows)] and not verdict.marks:
                gather.note_pass(verdict.findings, inputs)
            if not verdict or (launch.is_whole and verdict.runs[-1].stop < rows):
                return 0
            if launch.wavefront:
                return self._run_wavefront(request, launch, verdict, inputs)
        except OutOfMemory:
            self.tell(request.offset, abi.NO_ROOM)
            return 0
        done = self._run_tested(request, launch, verdict, widths, inputs)
        if done and verdict.cannot_trap:
            self._launcher.vouch()
        return done

    def _first_request(self, request: Request, launch: LoopLaunch) -> Grids:
        chooser = Chooser(self._gpu, launch)
        if launch.gather:
            self._gathers[id(launch)] = GatherRunner(request, self._context, self._launcher, self.workspace, chooser)
        self._grids[id(launch)] = Grids(self._launcher, chooser, launch)
        return self._grids[id(launch)]

    def _run_tested_by_guard(
        self, request: Request, launch: LoopLaunch, verdict: int, rows: int, inputs: Sequence[int]
    ) -> int:
        """A graph repeats this for other inputs, so only the shape of the teams may go by the host's findings."""
        assert launch.closed_form and not (launch.stages or launch.parts or launch.wavefront)
        findings = self._inspectors.evaluate(launch.closed_form, (rows, 1, 1), inputs)
        version, is_apart = verdict % abi.NEST_TESTED, bool(verdict & abi.APART)
        assert findings and findings.admit(version, is_apart), "the guard's test is the stricter one"
        entry, grids = request.entries[version], self._grids[id(launch)]
        if not (shape := grids.shape_for(entry, Nest.of([rows], findings), True, is_apart)):
            return 0
        grids.queue(entry, range(rows), inputs, Layout(shape, is_apart), {abi.FIRST_ROW: 0})
        self._launcher.vouch()
        return rows

    def _run_wavefront(self, request: Request, launch: LoopLaunch, verdict: Verdict, inputs: Sequence[int]) -> int:
        rows, findings = verdict.runs[-1].stop, verdict.findings
        longest, work = findings.totals["longest"], findings.totals["work"]  # 0 if the test could not count them
        if (price := launch.price) and work and price.loses(INTEGERS, rows, longest, work, work * price.trip):
            return 0
        reason = self._wavefronts.run(request, findings, rows, inputs)
        if reason is not None and not makes_up_for_it(launch, findings, rows):
            self.tell(request.offset, reason)
        return rows if reason is None else 0

    def _run_tested(
        self, request: Request, launch: LoopLaunch, verdict: Verdict, widths: Sequence[int], inputs: Sequence[int]
    ) -> int:
        rows, columns, findings = verdict.runs[-1].stop, math.prod(widths), verdict.findings
        if launch.only_searches:
            return rows
        if verdict.run_length:
            assert launch.short_runs
            block = min(abi.round_up(verdict.run_length, WARP), abi.GRID_THREADS)
            entry = request.entries[launch.short_runs]
            self._launcher.queue_threads(entry, block, [rows, verdict.run_length, *inputs], block=block)
            return rows
        is_independent = len(verdict.runs) == 1 and not verdict.marks
        nest = launch.matmul if is_independent else None
        if nest and nest.slope and rows * columns * findings.totals["work"] < LEAST_TRIANGLE:
            nest = None
        # The rows past an upper triangle's tip are empty, and are left to the serial loop.
        filled = min(rows, columns) if nest and nest.slope < 0 and columns > 1 else rows
        if nest and self._multiply(request, nest, (filled, *widths), inputs):
            return filled
        allows_teams = findings.allows_warps and not verdict.marks
        grids, shadow_test = self._grids[id(launch)], launch.inspector and launch.inspector.shadow_test
        entry = request.entries[(verdict.marks and shadow_test and shadow_test.last_writer) or findings.version]
        if not (shape := grids.shape_for(entry, Nest.of([rows, *widths], findings), allows_teams, findings.is_apart)):
            return 0
        if findings.frame:
            self._launcher.move(
                Move(self._context.record, abi.FRAME_TABLE, len(table := findings.frame.for_kernel), table)
            )
        for part in launch.parts:
            self._launcher.queue_threads(request.entries[part], rows, [rows, 1, *inputs])
        layout = Layout.of(launch, shape, findings, rows * columns)
        for run in verdict.runs:
            ambients = {abi.FIRST_ROW: run.start, **(verdict.marks or {})}
            iterations = range(run.start * columns, run.stop * columns)
            grids.queue(entry, iterations, inputs, layout, ambients)
        return rows

    def _multiply_untested(self, request: Request, nest: NestMatmul, counts: Counts, inputs: Sequence[int]) -> bool:
        """Where the nest touches nothing but its terms, the matmul's own tests of bounds and overlap are enough."""
        is_plausible = counts[0] >= SMALLEST_SIDE and math.prod(counts) <= self._context.memories[0].size
        if nest.suffices_from is None or nest.slope or not is_plausible:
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
        if not nest.check or (findings and is_regular(findings)):
            return findings
        measured = self._inspectors.measure(request.entries[abi.MATMUL_CHECK], nest.check, counts, inputs)
        return None if isinstance(measured, Trap) else measured
