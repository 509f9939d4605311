"""Sets the cost model's estimates beside published measurements of simple kernels. It needs no GPU."""

from __future__ import annotations

import argparse

from benchmarks.calibration import published


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="list every point before the summary")
    arguments = parser.parse_args()
    points = [*published.streams(), *published.strides(), *published.launches()]
    if arguments.all:
        print(published.listing(points), end="\n\n")
    print(published.summary(points))


if __name__ == "__main__":
    main()
