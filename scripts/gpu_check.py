"""Checks TensorWasm on a real GPU, and the simulator against that GPU, then prints a short table.

It runs from a checkout that need not be installed. The cases run in child processes, so one that crashes, hangs or
ruins the CUDA context costs only itself. Correctness comes first, and speed gets the time that is left. That
starts with fitting the cost model to the card.
"""

from __future__ import annotations

import argparse
import contextlib
import fnmatch
import json
import os
import selectors
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
WORKER = "tests.gpu.worker"

# What the table calls each group, and how many of its cases share a process. The most telling come first.
GROUPS = {
    "probes": ("simulator against GPU", 3),
    "workloads": ("workloads", 6),
    "edges": ("edge cases", 40),
    "time_loops": ("time loops as graphs", 1),
    "hosted": ("hosted programs", 2),
    "libraries": ("PyTorch and CuPy", 5),
    "tests": ("test files", 1),
    "wgmma": ("wgmma kernels", 32),  # in one process, so that if they all hang they hold up no other
    "speed": ("speed beside CUDA", 5),
}
TIMED = "speed"  # it runs last and alone
OUTCOMES = ("passed", "failed", "skipped", "not run")
REMARKS_SHOWN = 25


@dataclass(frozen=True)
class Result:
    group: str
    name: str
    outcome: str
    detail: str = ""


class WorkerStopped(Exception):
    pass


class Runner:
    def __init__(self, device: str, seconds: float, case_seconds: float) -> None:
        self.device = device
        self.cancelled = threading.Event()
        self._deadline = time.monotonic() + seconds
        self._case_seconds = case_seconds

    @property
    def is_over(self) -> bool:
        return self.cancelled.is_set() or time.monotonic() >= self._deadline

    def run_batch(self, group: str, names: list[str]) -> list[Result]:
        """When a worker ends early, a new one takes up the cases that are left."""
        results: list[Result] = []
        while (left := names[len(results) :]) and not self.is_over:
            try:
                for answer in self.ask(group, *left):
                    results.append(Result(group, **answer))
            except WorkerStopped as cause:
                if len(results) < len(names) and not self.is_over:
                    results.append(Result(group, names[len(results)], "failed", str(cause)))
        print(f"  {group}: {sum(result.outcome == 'passed' for result in results)} of {len(names)} passed", flush=True)
        return results + [Result(group, name, "not run") for name in names[len(results) :]]

    def ask(self, *arguments: str) -> Iterator[dict[str, Any]]:
        """Starts a worker, and gives its answers as they come."""
        command = [sys.executable, "-X", "faulthandler", "-m", WORKER, self.device, *arguments]
        with (
            tempfile.TemporaryFile() as stderr,
            subprocess.Popen(
                command, 0, stdout=subprocess.PIPE, stderr=stderr, cwd=ROOT, env=_environment(), start_new_session=True
            ) as worker,
        ):
            try:
                answers = 0
                for line in self._lines(worker):
                    answers += 1
                    yield json.loads(line)
            finally:
                if worker.poll() is None:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(worker.pid, signal.SIGKILL)
            if worker.wait() or not answers:
                stderr.seek(0)
                output = stderr.read().decode(errors="replace").strip()
                last_words = output.rpartition("\n")[2] if worker.returncode > 0 else ""
                raise WorkerStopped(f"{last_words or f'the process ended with status {worker.returncode}'}\n{output}")

    def _lines(self, worker: subprocess.Popen[bytes]) -> Iterator[bytes]:
        assert worker.stdout
        pending, last_heard = b"", time.monotonic()
        with selectors.DefaultSelector() as selector:
            selector.register(worker.stdout, selectors.EVENT_READ)
            while not self.is_over and time.monotonic() - last_heard < self._case_seconds:
                if not selector.select(0.2):
                    continue
                if chunk := worker.stdout.read(1 << 16):
                    *lines, pending = (pending + chunk).split(b"\n")
                    last_heard = time.monotonic()
                    yield from lines
                    continue
                with contextlib.suppress(subprocess.TimeoutExpired):
                    worker.wait(0.2)
                    return
        raise WorkerStopped(f"no answer after {time.monotonic() - last_heard:.0f} s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="GROUP/CASE", help="such as 'workloads/*gemm'")
    parser.add_argument("--device", default="cuda", help="cuda or cuda:N")
    parser.add_argument("--only", choices=("correctness", "speed"), help="run one half of the check")
    parser.add_argument(
        "--memory",
        choices=("device", "managed"),
        default=os.environ.get("TENSORWASM_MEMORY") or "device",
        help="where linear memory lives (default: TENSORWASM_MEMORY, or else device, which is a plain allocation)",
    )
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 12), help="processes at once")
    parser.add_argument("--seconds", type=float, default=450, help="when to stop and report (default: 450)")
    parser.add_argument("--case-seconds", type=float, default=200, help="when to give up on a case (default: 200)")
    parser.add_argument("--log", type=Path, help="write every result here, with its full detail")
    parser.add_argument(
        "--costs", type=Path, default="costs.json", help="where speed/costs writes its fit (default: costs.json)"
    )
    arguments = parser.parse_args()
    os.environ["GPU_CHECK_COSTS"] = str(arguments.costs.resolve())
    os.environ["TENSORWASM_CACHE"] = "off"  # the check is of the compiler too
    os.environ["TENSORWASM_MEMORY"] = arguments.memory
    if not arguments.device.startswith("cuda"):
        parser.error("the device must be a GPU: cuda or cuda:N")

    start = time.monotonic()
    runner = Runner(arguments.device, arguments.seconds, arguments.case_seconds)
    try:
        [inspector] = runner.ask()
    except WorkerStopped as cause:
        parser.exit(2, f"gpu_check.py: {str(cause).splitlines()[0]}\n")
    batches = list(_batches(inspector["cases"], arguments.patterns))
    untimed = [batch for batch in batches if batch[0] != TIMED and arguments.only != "speed"]
    timed = [batch for batch in batches if batch[0] == TIMED and arguments.only != "correctness"]
    if not untimed and not timed:
        parser.error(f"no case matches; the groups are {', '.join(GROUPS)}")
    print(inspector["title"], flush=True)

    signal.signal(signal.SIGINT, lambda *_: runner.cancelled.set())  # Ctrl-C still gets its table
    with ThreadPoolExecutor(max(arguments.jobs, 1)) as pool:
        results = [result for batch in pool.map(lambda batch: runner.run_batch(*batch), untimed) for result in batch]
    results += [result for batch in timed for result in runner.run_batch(*batch)]
    status = report(results, f"{inspector['title']}; {time.monotonic() - start:.0f} s")
    if arguments.log:
        arguments.log.write_text("".join(f"{r.outcome}: {r.group}/{r.name}\n{r.detail}\n" for r in results), "utf-8")
    return status


def report(results: list[Result], title: str) -> int:
    """The table comes last, where it survives a log that is cut short."""
    remarks = sorted((result for result in results if result.detail), key=lambda result: result.outcome != "failed")
    print()
    for result in results:
        if (result.group, result.outcome) == (TIMED, "passed") and "\n" in result.detail:
            print(f"{result.group}/{result.name}: {result.detail}\n")
    for result in remarks[:REMARKS_SHOWN]:
        label = "note" if result.outcome == "passed" else result.outcome
        print(f"{label}: {result.group}/{result.name}: {result.detail.splitlines()[0]:.240}")
    if len(remarks) > REMARKS_SHOWN:
        print(f"... and {len(remarks) - REMARKS_SHOWN} more; --log FILE keeps them all")

    counts = Counter((result.group, result.outcome) for result in results)
    print(f"\n{title}\n{'':22}{''.join(f'{outcome:>9}' for outcome in OUTCOMES)}")
    for group, (heading, _) in GROUPS.items():
        print(f"{heading:22}{''.join(f'{counts[group, outcome]:9}' for outcome in OUTCOMES)}")
    outcomes = {result.outcome for result in results}
    verdict = "FAILED" if "failed" in outcomes else "INCOMPLETE" if "not run" in outcomes else "OK"
    print(verdict)
    return 0 if verdict == "OK" else 1


def _batches(cases: dict[str, list[str]], patterns: list[str]) -> Iterator[tuple[str, list[str]]]:
    for group, (_, size) in GROUPS.items():
        names = [name for name in cases[group] if any(fnmatch.fnmatch(f"{group}/{name}", p) for p in patterns)]
        for first in range(0, len(names), size):
            yield group, names[first : first + size]


def _environment() -> dict[str, str]:
    search_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return {**os.environ, "PYTHONPATH": search_path, "PYTHONOPTIMIZE": ""}  # the checks are assert statements


if __name__ == "__main__":
    sys.exit(main())
