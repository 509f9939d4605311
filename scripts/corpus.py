"""Estimates the time of every workload, corpus loop and whole program, and fails if one is worse than its record.

Worse is over 10% more estimated time, over twice the span, or off the tensor cores. Brackets in the table hold the
ratio to the record, or the recorded count of launches. No GPU is needed.
"""

from __future__ import annotations

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor

from benchmarks import corpus


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="of a case's name, such as polybench/ or heat")
    parser.add_argument("--record", action="store_true", help="keep the new figures")
    parser.add_argument("--jobs", type=int, default=1, help="processes (default: 1)")
    request = parser.parse_args()
    if unknown := [part for part in request.parts if not any(part in name for name in corpus.CASES)]:
        parser.error(f"no case has {unknown[0]} in its name; they are {', '.join(corpus.CASES)}")
    names = [name for name in corpus.CASES if any(part in name for part in request.parts or [""])]

    os.environ["TENSORWASM_CACHE"] = "off"
    os.environ.pop("TENSORWASM_COSTS", None)  # the record is of the built-in card
    with ProcessPoolExecutor(max(1, request.jobs)) as pool:
        cases = dict(zip(names, pool.map(corpus.measure, names), strict=True))
    record = corpus.read_record()
    print(corpus.table(cases, record))
    if request.record:
        corpus.write_record(record | cases)
        return 0
    worse = [line for name, figures in cases.items() for line in corpus.regressions(name, figures, record)]
    print("", *worse, f"{len(cases)} cases, {len(worse)} regressions", sep="\n")
    return 1 if worse else 0


if __name__ == "__main__":
    sys.exit(main())
