"""Sets TensorWasm beside nvcc, on the workloads that have a CUDA twin. docs/internals/benchmarks.md has the method.

Unless another part is chosen, it counts our code and estimates its time, with no GPU, beside the twins' figures.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, TypeVar

from benchmarks import compiling, counts, estimates, gpu, host, hosting, page, products, record, targets, twins
from benchmarks.cases import CASES, COUNTED, Case
from benchmarks.commands import PROGRAMS

from tensorwasm import Error
from tensorwasm.runtime.devices import resolve_device

T = TypeVar("T")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--record", action="store_true", help="keep the figures, and rewrite the docs page and chart")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 8), help="processes that count at once")
    parser.add_argument("--unchecked", action="store_true", help="count our code without its checks")
    parser.add_argument("--small", action="store_true", help="with --gpu: a rehearsal, at the sizes of the counts")
    part = parser.add_mutually_exclusive_group()
    part.add_argument("--sass", action="store_true", help="print the machine code that ran")
    part.add_argument("--twin-sass", action="store_true", help="print the twin's instead")
    part.add_argument("--estimate", action="store_true", help="only the estimated times, and not the counts")
    part.add_argument("--check", action="store_true", help="fail if a count or an estimate is worse than its record")
    part.add_argument("--compile", action="store_true", help="time the compiler")
    part.add_argument("--host", action="store_true", help="time the host's share of a call")
    part.add_argument("--hosted", action="store_true", help="set whole programs beside plain wasmtime")
    part.add_argument("--check-hosted", action="store_true", help="fail if one of them differs, or gains too little")
    part.add_argument("--all", action="store_true", help="the counts, the estimates, --compile, --host and --hosted")
    part.add_argument("--gpu", nargs="?", const="cuda", metavar="cuda:N", help="time the cases and matmul on a GPU")
    part.add_argument("--rebuild-twins", action="store_true", help="compile the twins again, with nvcc")
    request = parser.parse_args()
    if unknown := [name for name in request.cases if name not in CASES]:
        parser.error(f"there is no case {unknown[0]}; choose from {', '.join(CASES)}")
    if request.gpu and not request.gpu.startswith("cuda"):
        parser.error("--gpu takes cuda or cuda:N; put cases before it")
    is_check = request.check or request.check_hosted
    if request.record and (request.unchecked or request.small or is_check or request.sass or request.twin_sass):
        parser.error("--record goes only with cases, --estimate, --compile, --host, --hosted, --all or --gpu")
    if request.check and request.unchecked:
        parser.error("the record is of code with its checks")
    request.cases = request.cases or list(CASES)
    request.counted = [name for name in request.cases if name in COUNTED]
    return request


def main() -> int:
    request = parse()
    os.environ["TENSORWASM_CACHE"] = "off"
    os.environ.pop("TENSORWASM_COSTS", None)  # the tables and the record are of the built-in cards
    recorded = record.read()
    parts = {"compile": compiling, "host": host, "hosted": hosting}
    counts_cases = not any(getattr(request, name) for name in parts)
    if request.check_hosted:
        return 0 if check_hosted(request.jobs) else 1
    if request.rebuild_twins:
        twins.rebuild()
    elif request.sass or request.twin_sass:
        count_side = counts.count_twin if request.twin_sass else partial(counts.count_ours, unchecked=request.unchecked)
        print("\n\n".join(side.listing for side in each(count_side, request.cases, request.jobs).values()))
    elif request.gpu:
        recorded["gpu"] = time_gpu(resolve_device(request.gpu), request)
    elif counts_cases:
        worse = count(request, recorded) if request.counted and not request.estimate else []
        if not request.unchecked:
            worse += estimate(request, recorded)
        if request.check and worse:
            print("Worse than recorded:", *worse, "If that is meant, run scripts/bench.py --record", sep="\n")
            return 1
    for name, part in parts.items():
        if request.all or getattr(request, name):
            recorded[name] = {"machine": page.this_machine(), "figures": part.measure()}
            print(f"\n{part.report(recorded[name]['figures'])}")
    if request.record:
        record.write(recorded)
        page.write(recorded)
    return 0


def each(function: Callable[[Case], T], names: Sequence[str], jobs: int) -> dict[str, T]:
    with ProcessPoolExecutor(max(1, min(jobs, len(names)))) as pool:
        return dict(zip(names, pool.map(function, map(CASES.__getitem__, names)), strict=True))


def count(request: argparse.Namespace, recorded: dict[str, Any]) -> list[str]:
    """Prints the counts, and returns those that are worse than their record."""
    if request.record:
        pairs = each(counts.count_both, request.counted, request.jobs)
        recorded["counts"] |= pairs
    else:
        pairs, count_ours = {}, partial(counts.count_ours, unchecked=request.unchecked)
        for name, side in each(count_ours, request.counted, request.jobs).items():
            known = recorded["counts"].get(name) or counts.count_both(CASES[name])
            pairs[name] = {"ours": side.figures, "twin": known["twin"]}
    print(f"Ours / the twin's. Instructions, waits, PTX and sectors are per element.\n\n{targets.table(pairs)}\n")
    return [line for name, pair in pairs.items() for line in record.regressions(name, pair["ours"], recorded)]


def estimate(request: argparse.Namespace, recorded: dict[str, Any]) -> list[str]:
    """The same for the estimated times."""
    cases = each(estimates.measure, request.cases, request.jobs)
    if request.record:
        recorded["estimates"] |= cases
    print(f"{estimates.report(cases)}\n")
    return [line for name, case in cases.items() for line in estimates.regressions(name, case, recorded)]


def check_hosted(jobs: int) -> bool:
    with ProcessPoolExecutor(jobs) as pool:
        cases = list(pool.map(hosting.count, PROGRAMS))
    faults = [fault for case in cases for fault in hosting.faults(case)]
    print(hosting.table(cases), *faults, sep="\n")
    return not faults


def time_gpu(device: str, request: argparse.Namespace) -> dict[str, Any]:
    measured = gpu.measure(device, request.cases, request.small)
    sizes = [products.SMALL] if request.small else products.LARGE
    measured["products"] = [f"f16 product, {size} cubed: {products.compare_engines(size, device)}." for size in sizes]
    print(gpu.report(measured))
    return measured


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Error as error:
        sys.exit(f"bench.py: {error}")
