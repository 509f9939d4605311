"""Sets TensorWasm beside nvcc, on the workloads that have a CUDA twin. docs/performance.md has the method.

Unless another part is chosen, it counts our code with no GPU, and prints it beside the twins' recorded figures.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, TypeVar

from benchmarks import compiling, counts, gpu, host, hosting, page, products, record, targets, twins
from benchmarks.cases import CASES, Case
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
    part.add_argument("--sass", action="store_true", help="print the machine code that ran, too")
    part.add_argument("--twin-sass", action="store_true", help="print the twin's instead")
    part.add_argument("--check", action="store_true", help="fail if a count is worse than its record")
    part.add_argument("--compile", action="store_true", help="time the compiler")
    part.add_argument("--host", action="store_true", help="time the host's share of a call")
    part.add_argument("--hosted", action="store_true", help="set whole programs beside plain wasmtime")
    part.add_argument("--check-hosted", action="store_true", help="fail if one of them differs, or gains too little")
    part.add_argument("--all", action="store_true", help="the counts, --compile, --host and --hosted")
    part.add_argument("--gpu", nargs="?", const="cuda", metavar="cuda:N", help="time the cases and matmul on a GPU")
    part.add_argument("--rebuild-twins", action="store_true", help="compile the twins again, with nvcc")
    request = parser.parse_args()
    if unknown := [name for name in request.cases if name not in CASES]:
        parser.error(f"there is no case {unknown[0]}; choose from {', '.join(CASES)}")
    if request.gpu and not request.gpu.startswith("cuda"):
        parser.error("--gpu takes cuda or cuda:N; put cases before it")
    is_check = request.check or request.check_hosted
    if request.record and (request.unchecked or request.small or is_check or request.sass or request.twin_sass):
        parser.error("--record goes only with cases, --compile, --host, --hosted, --all or --gpu")
    if request.check and request.unchecked:
        parser.error("the record is of code with its checks")
    request.cases = request.cases or list(CASES)
    return request


def main() -> int:
    request = parse()
    os.environ["TENSORWASM_CACHE"] = "off"
    recorded = record.read()
    parts = {"compile": compiling, "host": host, "hosted": hosting}
    counts_cases = not any(getattr(request, name) for name in parts)
    if request.check_hosted:
        return 0 if check_hosted(request.jobs) else 1
    if request.rebuild_twins:
        twins.rebuild()
    elif request.twin_sass:
        print("\n\n".join(side.listing for side in each(counts.count_twin, request).values()))
    elif request.gpu:
        recorded["gpu"] = time_gpu(resolve_device(request.gpu), request)
    elif request.record and counts_cases:
        recorded["counts"] |= each(counts.count_both, request)
        print(targets.table(recorded["counts"]))
    elif counts_cases and not count(request, recorded):
        return 1
    for name, part in parts.items():
        if request.all or getattr(request, name):
            recorded[name] = {"machine": page.this_machine(), "figures": part.measure()}
            print(f"\n{part.report(recorded[name]['figures'])}")
    if request.record:
        record.write(recorded)
        page.write(recorded)
    return 0


def each(function: Callable[[Case], T], request: argparse.Namespace) -> dict[str, T]:
    with ProcessPoolExecutor(max(1, min(request.jobs, len(request.cases)))) as pool:
        return dict(zip(request.cases, pool.map(function, map(CASES.__getitem__, request.cases)), strict=True))


def count(request: argparse.Namespace, recorded: Mapping[str, Any]) -> bool:
    """False if the check was asked for, and fails."""
    pairs, worse = {}, list[str]()
    for name, side in each(partial(counts.count_ours, unchecked=request.unchecked), request).items():
        known = recorded["counts"].get(name) or counts.count_both(CASES[name])
        pairs[name] = {"ours": side.figures, "twin": known["twin"]}
        worse += record.regressions(name, side.figures, recorded) if request.check else []
        if request.sass:
            print(f"{side.listing}\n")
    print(f"Ours / the twin's. Instructions, waits, PTX and sectors are per element.\n\n{targets.table(pairs)}")
    if worse:
        print("\nWorse than recorded:", *worse, "If that is meant, run scripts/bench.py --record", sep="\n")
    return not worse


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
