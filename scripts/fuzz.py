"""Compares random modules with wasmtime bit for bit, and feeds damaged input to everything that reads any.

Modules have the seeds N, N+1 and so on, so `--seed N --modules 1` makes any one again. A saved failure can be run
with `--replay FILE`, and made small with `--shrink FILE`.
"""

from __future__ import annotations

import argparse
import faulthandler
import functools
import itertools
import multiprocessing
import os
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from fuzzing.case import Case
from fuzzing.shrink import shrink
from fuzzing.sources import HOSTED_SOURCES, SOURCES, why_missing
from fuzzing.tools import wasm_tools_path
from fuzzing.trial import Tally, run_seed, symptom

from tensorwasm.errors import Error, UsageError
from tensorwasm.runtime.devices import resolve_device

PROGRESS_EVERY = 500
ENOUGH_TO_JUDGE = 50  # modules, after which a run that exercised too little is a failure
SHRINK_HANG_SECONDS = 5
# The sources that must find some.
_WITH_LOOPS = (
    None,
    "loops",
    "nests",
    "affine",
    "dependent",
    "carried",
    "c",
    "interrupted",
)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="of the first module (default: 1)")
    parser.add_argument("--modules", type=int, metavar="N", help="stop after this many")
    parser.add_argument("--seconds", type=float, metavar="S", help="stop after this long (60 if neither is given)")
    parser.add_argument("--jobs", type=int, default=1, help="processes (default: 1)")
    parser.add_argument("--source", choices=SOURCES | HOSTED_SOURCES, help="take every module from this one")
    parser.add_argument("--hosted", action="store_true", help="run every module hosted, and not only one in four")
    parser.add_argument("--device", default="sim", help="cuda, cuda:N or sim (default: sim)")
    parser.add_argument("--assemble", action="store_true", help="also give each module's PTX to NVIDIA's assembler")
    parser.add_argument("--quick", action="store_true", help="only compare: verify no IR, and damage no input")
    parser.add_argument("--failures", type=Path, default=Path("build/fuzz"), metavar="FOLDER", help="where they go")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one saved module")
    parser.add_argument("--shrink", type=Path, metavar="FILE", help="print a small module that fails as this one does")
    arguments = parser.parse_args(argv)
    os.environ["TENSORWASM_CACHE"] = "off"  # these modules would crowd out the user's own
    try:
        device = resolve_device(arguments.device)
        if path := arguments.replay or arguments.shrink:
            return revisit(Case.parse(path.read_text(encoding="utf-8")), device, shrinks=bool(arguments.shrink))
        wasm_tools_path()
        check_sources(arguments.source, arguments.hosted)
    except (Error, OSError, UnicodeError) as error:
        parser.exit(2, f"fuzz.py: {error}\n")

    seconds = 60 if arguments.seconds is None and arguments.modules is None else arguments.seconds
    work = functools.partial(
        run_seed,
        source=arguments.source,
        device=device,
        assembles=arguments.assemble,
        folder=arguments.failures,
        all_hosted=arguments.hosted,
        is_quick=arguments.quick,
    )
    total, started = Tally(), time.monotonic()
    for tally in run_seeds(work, seeds(arguments.seed, arguments.modules, seconds), arguments.jobs):
        total.counts.update(tally.counts)
        total.hosted.update(tally.hosted)
        total.failures += tally.failures
        for failure in tally.failures:
            print("FAILED", failure, flush=True)
        if (total.counts["modules"] + total.hosted["modules"]) % PROGRESS_EVERY == 0:
            print("so far:", summary(total, started), flush=True)
    expects_loops = device == "sim" and arguments.source in _WITH_LOOPS
    if idle := too_little_work(total, expects_loops):
        print("FAILED:", idle)
    print(summary(total, started))
    return 1 if total.failures or idle else 0


def check_sources(chosen: str | None, all_hosted: bool) -> None:
    """A source that lacks its tool is a visible skip, unless it was asked for by name or this is CI."""
    if chosen and all_hosted and chosen not in HOSTED_SOURCES:
        raise UsageError(f"the source {chosen} makes launches or maps, and is not for --hosted")
    for source in [chosen] if chosen else SOURCES:
        if reason := why_missing(source):
            if chosen or os.environ.get("CI") == "true":
                raise UsageError(f"the source {source} cannot run, since {reason}")
            print(f"SKIPPED: the source {source}, since {reason}", file=sys.stderr)


def seeds(first: int, count: int | None, seconds: float | None) -> Iterator[int]:
    started = time.monotonic()
    for seed in itertools.count(first) if count is None else range(first, first + count):
        if seconds is not None and time.monotonic() - started >= seconds:
            return
        yield seed


def run_seeds(work: Callable[[int], Tally], seeds: Iterator[int], jobs: int) -> Iterator[Tally]:
    if jobs <= 1:
        yield from map(work, seeds)
        return
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))  # CUDA does not survive a fork
    running: deque[tuple[int, Future[Tally]]] = deque()
    try:
        while True:
            running.extend((seed, pool.submit(work, seed)) for seed in itertools.islice(seeds, 4 * jobs - len(running)))
            if not running:
                return
            yield running[0][1].result()
            running.popleft()
    except BrokenProcessPool:
        yield Tally(failures=[f"a worker crashed on one of the seeds {[seed for seed, _ in running]}"])
    finally:
        pool.shutdown(cancel_futures=True)


def too_little_work(total: Tally, expects_loops: bool) -> str | None:
    """A generator that only makes traps, or a compiler that keeps every loop serial or every check, must not pass."""
    if not total.counts["modules"] and not total.hosted["modules"]:
        return "no module was tried"
    for counts, what in ((total.counts, "launched a parallel loop"), (total.hosted, "offloaded a nest")):
        modules = counts["modules"]
        if modules >= ENOUGH_TO_JUDGE and counts["finished"] < modules / 4:
            return "fewer than a quarter of the modules ran to the end"
        if modules >= ENOUGH_TO_JUDGE and expects_loops and counts["parallel"] < modules / 25:
            return f"fewer than one module in 25 {what}"
    if total.counts["launches"] >= ENOUGH_TO_JUDGE and total.counts["proven"] < total.counts["launches"] / 5:
        return "fewer than one launch in five used a proven entry"
    return None


def summary(total: Tally, started: float) -> str:
    lines = [describe(counts) for describe, counts in ((_compiled, total.counts), (_hosted, total.hosted)) if counts]
    modules = total.counts["modules"] + total.hosted["modules"]
    return "\n".join([*lines, f"{modules} modules in {time.monotonic() - started:.0f} s; {len(total.failures)} failed"])


def _compiled(counts: Counter[str]) -> str:
    return (
        f"{counts['modules']} compiled: {counts['finished']} ran to the end, "
        f"{counts['parallel']} launched a parallel loop, {counts['multiplied']} ran one on tensor cores, "
        f"{counts['cut_short']} met a limit of wasmtime; "
        f"{counts['launches']} launches, {counts['proven']} of them proven, and {counts['edges']} more at an edge; "
        f"{counts['calls']} calls, {counts['traps']} of them traps and {counts['parallel_calls']} parallel; "
        f"{counts['damaged']} damaged inputs"
    )


def _hosted(counts: Counter[str]) -> str:
    return (
        f"{counts['modules']} hosted: {counts['finished']} ran to the end, {counts['parallel']} offloaded a nest, "
        f"{counts['cut_short']} met a limit of wasmtime; {counts['offloads']} offloads, "
        f"{counts['resumed']} of them resumed by the CPU, and {counts['given up']} more given up; "
        f"{counts['calls']} calls, {counts['traps']} of them traps; {counts['host calls']} calls of the host"
    )


def revisit(case: Case, device: str, shrinks: bool) -> int:
    found = symptom(case, device)
    if found and shrinks:
        print(shrink(case, lambda smaller: symptom(smaller, device, SHRINK_HANG_SECONDS) == found), end="")
    print(found or "it matches wasmtime", file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    faulthandler.enable()
    sys.exit(main())
