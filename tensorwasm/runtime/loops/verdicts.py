"""The host's part of a loop's run-time test: which rows may run in parallel, and how.

It asks the closed form first, then the inspector, then the shadow-array test, each only if the one before has failed.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ... import abi
from ...abi import traps
from ...abi.costs import SHORT_RUNS, WARP
from ...abi.loop_launch import Inspection, LoopLaunch
from ...abi.manifest import Request
from ...errors import Trap
from .findings import Findings
from .inspectors import InspectorRunner
from .stages import StageRunner

LAUNCH_TRIPS = 32  # a launch costs about as much as so many iterations in a row

_PILOT, _PILOT_SHARE = 1 << 18, 32  # iterations; and how many times more there must be to try them first
_ENOUGH_INNER_TRIPS = 1 << 10

Counts = tuple[int, ...]  # of the rows, and of each level inside them


class Verdict(NamedTuple):
    """The `runs` are rows from 0 on. Each needs a launch of its own, in that order."""

    runs: list[range]
    findings: Findings
    marks: dict[str, int] | None = None  # for the kernel that leaves only the last store to each place
    cannot_trap: bool = False  # whatever the data is
    run_length: int = 0  # if not 0, only so many rows at a time are independent, and one block takes them in turn


class LoopTest:
    """For one request. `tell` gets the reason for each fallback that the user should hear of."""

    def __init__(
        self,
        request: Request,
        counts: Counts,
        inputs: Sequence[int],
        inspectors: InspectorRunner,
        stages: StageRunner,
        tell: Callable[[int], None],
    ) -> None:
        assert request.loop_launch
        self._request, self._launch, self._inputs = request, request.loop_launch, inputs
        self._rows, *self._widths = counts
        self._columns = math.prod(self._widths)
        self._inspectors, self._stages, self._tell = inspectors, stages, tell

    def verdict(self) -> Verdict | None:
        """If there is one, the stages have run for its rows."""
        verdict = self._test()
        return verdict if verdict and self._run_stages(verdict.runs[-1].stop) else None

    def passes_in_closed_form(self) -> bool:
        findings = self._evaluate(self._rows)
        return findings is not None and not findings.totals["side_exit"] and not findings.objection

    def _run_stages(self, rows: int) -> bool:
        reason = self._stages.run(rows)
        if reason is not None and not self._launch.must_forget:
            self._tell(reason)
        return reason is None

    def _test(self) -> Verdict | None:
        findings = self._evaluate(self._rows)
        if findings and not findings.totals["side_exit"] and (verdict := self._by_regions(findings, self._rows)):
            # A closed form knows the range of a loaded key, but not that its counter is aligned.
            return verdict._replace(cannot_trap=not any(one.group.histogram for one in findings.footprints))
        if self._launch.inspector:
            return self._inspect(self._launch.inspector)
        if not findings:
            self._tell(abi.UNMEASURED)
        elif findings.totals["side_exit"]:
            self._tell_side_exit(findings)
        else:
            self._tell_objection(findings)
            return self._rows_in_bounds() if findings.objection == abi.OUT_OF_BOUNDS else None
        return None

    def _evaluate(self, rows: int) -> Findings | None:
        form = self._launch.closed_form
        return self._inspectors.evaluate(form, (rows, *self._widths), self._inputs) if form else None

    def _by_regions(self, findings: Findings, rows: int) -> Verdict | None:
        """A wavefront tests its own accesses."""
        if self._launch.wavefront or not findings.objection:
            return Verdict([range(rows)], findings)
        if not self._launch.may_be_split or findings.objection != abi.OVERLAP:
            return None
        if self._launch.short_runs and (length := findings.run_length(rows)) in SHORT_RUNS:
            return Verdict([range(rows)], findings, run_length=length)
        runs = findings.independent_runs(rows)
        return Verdict(runs, findings) if runs else None

    def _rows_in_bounds(self) -> Verdict | None:
        """A nest that is going to trap should not take long to get there."""

        def leaves_memory(rows: int) -> bool:
            return not (findings := self._evaluate(rows)) or findings.objection == abi.OUT_OF_BOUNDS

        rows = bisect.bisect_left(range(1, self._rows), True, key=leaves_memory)
        findings = self._evaluate(rows) if rows else None
        return self._by_regions(findings, rows) if findings and not findings.totals["side_exit"] else None

    def _inspect(self, how: Inspection) -> Verdict | None:
        """If an iteration would take a side exit, those before it are inspected again, on their own."""
        rows, columns, entry = self._rows, self._columns, self._request.entries[abi.INSPECT_FIRST]
        # A search with a huge bound often ends early, so its start is looked at first.
        tried = min(rows, -(-_PILOT // columns)) if rows * columns > _PILOT * _PILOT_SHARE else rows
        while rows and self._run_stages(tried):
            findings = self._inspectors.measure(entry, how, (tried, *self._widths), self._inputs)
            if isinstance(findings, Trap):
                self._tell(abi.UNMEASURED if findings.kind == traps.INSPECTOR_GAVE_UP else abi.OUT_OF_BOUNDS)
                break
            if findings.totals["side_exit"]:
                self._tell_side_exit(findings)
                rows = (tried * columns - findings.totals["side_exit"]) // columns
            elif not (verdict := self._by_regions(findings, tried) or self._by_elements(how, findings, tried)):
                self._tell_objection(findings)
                before = (findings.independent or 0) // columns  # a frame's last writers would be others
                is_worth_it = before * columns >= LAUNCH_TRIPS and not findings.frame
                return Verdict([range(before)], findings) if is_worth_it else None
            elif tried == rows:
                return verdict
            # Temporaries take room, so they grow by steps.
            tried = min(rows, tried * _PILOT_SHARE) if self._launch.stages else rows
        return None

    def _by_elements(self, inspection: Inspection, findings: Findings, rows: int) -> Verdict | None:
        """By the shadow-array test."""
        how, verdict = inspection.shadow_test, Verdict([range(rows)], findings)
        if findings.objection != abi.OVERLAP or not how or not (doubts := findings.doubts):
            return None
        count, entry, work = rows * self._columns, self._request.entries[-1], findings.totals["work"]
        if self._launch.inner_loops_parallel and work > (WARP if how.uses_warps else 1) * count * LAUNCH_TRIPS:
            return None  # launching the inner loops is quicker
        if findings.independent == count and how.is_repeatable:
            return verdict
        if how.last_writer and not doubts.has_loads and not self._launch.is_whole:
            marks = self._inspectors.last_writers(entry, how, doubts, count, self._inputs)
            if marks is not None:
                findings.independent = None if marks else count
                return verdict._replace(marks=marks)
        if findings.independent is None or not how.is_repeatable:
            # Iterations that depend on each other mostly do so from the start, which is cheaper to look at.
            has_pilot = count * work > _PILOT and entry.name not in self._inspectors.passed
            for first in (-(-count // _PILOT_SHARE), count) if has_pilot else (count,):
                findings.independent = self._inspectors.shadow_test(entry, how, doubts, first, self._inputs)
                if findings.independent < first:
                    break
            else:
                self._inspectors.passed.add(entry.name)
        return verdict if findings.independent == count else None

    def _tell_side_exit(self, findings: Findings) -> None:
        if findings.is_mispredicted:
            self._tell(abi.CARRIED)
        elif self._launch.has_rare_paths:
            self._tell(abi.RARE_PATH)
        elif self._launch.has_heap_scratch:
            self._tell(abi.LARGE_SCRATCH)

    def _tell_objection(self, findings: Findings) -> None:
        if findings.objection and not makes_up_for_it(self._launch, findings, self._rows):
            self._tell(findings.objection)


def makes_up_for_it(launch: LoopLaunch, findings: Findings, rows: int) -> bool:
    """Whether the inner loops are long enough to be launched, so that a fallback needs no warning but theirs."""
    trips = rows if launch.is_whole else findings.totals["work"]  # its loops have been interchanged
    return launch.inner_loops_parallel and trips >= _ENOUGH_INNER_TRIPS
