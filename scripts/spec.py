"""Runs WebAssembly specification tests (.wast files) through the emitted PTX.

The last line counts execution assertions: assert_return, assert_trap and assert_exhaustion. Any other command that
goes wrong counts as failed too. The only reasons to skip are cross-module linking and an unsupported proposal,
or with --hosted a reference that the host cannot pass.
"""

from __future__ import annotations

import argparse
import functools
import multiprocessing
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from spec_script import EXECUTION_ASSERTIONS, Tally, run_file

from tensorwasm.errors import Error, UsageError
from tensorwasm.runtime.devices import describe_device, open_device, resolve_device

FAILURES_SHOWN = 10  # for each file


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, metavar="FILE_OR_FOLDER")
    parser.add_argument("--device", help="auto, cuda, cuda:N or sim (default: TENSORWASM_DEVICE, or auto)")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 8), help="files to run at once")
    parser.add_argument("--assemble", action="store_true", help="also give each module's PTX to NVIDIA's assembler")
    parser.add_argument("--hosted", action="store_true", help="run each module hosted, with a guard in every loop")
    parser.add_argument("--at-least", type=int, default=0, metavar="N", help="fail if fewer assertions pass")
    parser.add_argument("--verbose", action="store_true", help="show every failure")
    arguments = parser.parse_args()
    os.environ["TENSORWASM_CACHE"] = "off"  # these modules would crowd out the user's own

    total = Tally()
    try:
        files, device = find_files(arguments.paths), resolve_device(arguments.device)
        open_device(device).close()  # a device that will not open is one message, not a failure for every module
        print(f"{len(files)} files on {describe_device(device)}", flush=True)
        run = functools.partial(run_file, device=device, assembles=arguments.assemble, is_hosted=arguments.hosted)
        for tally in run_files(files, run, arguments.jobs):
            total.add(tally)
            shown = tally.failures if arguments.verbose else tally.failures[:FAILURES_SHOWN]
            for failure in shown:
                print("FAILED", failure, flush=True)
            if hidden := len(tally.failures) - len(shown):
                print(f"... and {hidden} more in that file")
    except Error as error:
        parser.exit(2, f"spec.py: {error}\n")
    return report(total, arguments.at_least)


def find_files(paths: list[Path]) -> list[Path]:
    """The largest first, so that the workers finish together."""
    files = set()
    for path in paths:
        if not (found := [path] if path.is_file() else list(path.glob("*.wast"))):
            raise UsageError(f"there is no .wast file at {path}")
        files.update(found)
    return sorted(files, key=lambda file: (-file.stat().st_size, file))


def run_files(files: list[Path], run: Callable[[Path], Tally], jobs: int) -> Iterator[Tally]:
    if jobs <= 1 or len(files) == 1:
        yield from map(run, files)
        return
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))  # CUDA does not survive a fork
    try:
        running = {pool.submit(run, file): file for file in files}
        for done in as_completed(running):
            try:
                yield done.result()
            except BrokenProcessPool:
                yield Tally(failures=[f"{running[done]}: not finished, since a worker crashed; try --jobs 1"])
    finally:
        pool.shutdown(cancel_futures=True)


def report(total: Tally, at_least: int) -> int:
    passed: Counter[str] = Counter()
    skipped_assertions: Counter[str] = Counter()
    skipped_others: Counter[str] = Counter()
    for (command, outcome), count in total.outcomes.items():
        if outcome == "passed":
            passed[command] += count
        else:
            (skipped_assertions if command in EXECUTION_ASSERTIONS else skipped_others)[outcome] += count

    for reason in sorted({*skipped_assertions, *skipped_others}):
        print(f"skipped for {reason}: {skipped_assertions[reason]} assertions, {skipped_others[reason]} other commands")
    print(
        f"modules: {passed['module']} instantiated; rejected {passed['assert_invalid']} invalid, "
        f"{passed['assert_malformed']} malformed, {passed['assert_uninstantiable']} uninstantiable"
    )
    passes = sum(passed[command] for command in EXECUTION_ASSERTIONS)
    if passes < at_least:
        print(f"FAILED: at least {at_least} assertions must pass")
    print(f"{passes} passed, {len(total.failures)} failed, {skipped_assertions.total()} skipped")
    return 1 if total.failures or passes < at_least else 0


if __name__ == "__main__":
    sys.exit(main())
