"""The workloads that have a CUDA twin, and how to run each side of one."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

import tensorwasm as tw
from tensorwasm import wasm
from tensorwasm.cli.arguments import parse_arguments
from tensorwasm.runtime.device import Shape

ROOT = Path(__file__).resolve().parents[2]
WORKLOADS = ROOT / "tests" / "workloads"
FAST = "_fast_math"  # ends the name of a case that is compiled with that option

Kind = Literal["loop", "tiled", "straight", "gather"]
_KINDS: dict[str, Kind] = {
    "shared_transpose": "tiled",
    "tiled_matmul": "tiled",
    "rust_block_max": "tiled",
    "pair_sums": "straight",
    "histogram": "gather",
    "apply_lut": "gather",
    "rust_order_totals": "gather",
}
_LONG_SUMS = 1e-4  # relative: atomics and shuffles add in another order
_TOLERANCES = {"madd_f32": 1e-6}  # the module's scalar tail rounds twice, and the twin once


@dataclass(frozen=True)
class Case:
    name: str
    group: str
    file: Path
    export: str
    args: tuple[str, ...]
    twin: str  # its entry
    grid: Shape  # of the twin, and of our launch if this is a kernel
    block: Shape
    tolerance: float  # between the two sides
    is_tuned: bool  # the twin is an expert's kernel, and not the plain one
    traffic: int = 0  # the bytes that a run must read and write. sizes.py sets it
    fast_math: bool = False

    @property
    def kind(self) -> Kind:
        """Which target applies."""
        return _KINDS.get(self.name, "loop")

    def compile(self, arch: str = "sm_80", **options: Any) -> tw.Program:
        return tw.compile(self.file, arch, exports=[self.export], fast_math=self.fast_math, **options)

    def arguments(self) -> list[Any]:
        signature = wasm.load(self.file).declarations.exported_signatures()[self.export]
        return parse_arguments(self.args, signature, 0, False)

    def function(self, instance: tw.Instance) -> Callable[..., Any]:
        function = instance.function(self.export)
        return function[self.grid, self.block] if self.group == "kernel" else function

    def array_sizes(self) -> list[int]:
        return [math.prod(map(int, text.split(":")[1].split("x"))) for text in self.args if ":" in text]

    def array_bytes(self) -> list[int]:
        widths = [int(text.split(":")[0][1:]) // 8 for text in self.args if ":" in text]
        return [width * size for width, size in zip(widths, self.array_sizes(), strict=True)]

    @property
    def elements(self) -> int:
        """What "per element" divides by: the length of the longest array."""
        return max(self.array_sizes())

    def require_agreement(self, ours: Sequence[Any], twins: Sequence[Any]) -> None:
        """Figures of two programs that compute different things would mean nothing."""
        for position, (one, other) in enumerate(zip(ours, twins, strict=True)):
            if not isinstance(one, np.ndarray) or np.array_equal(one, other):
                continue
            if not np.allclose(one, other, rtol=_LONG_SUMS if self.tolerance else 0, atol=self.tolerance):
                raise AssertionError(f"{self.name}: argument {position} ends up unlike the twin's")


def shape(sizes: Sequence[int]) -> Shape:
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z


def _case(row: dict[str, Any]) -> Case:
    twin = row.get("tuned") or row["twin"]
    entry = twin["entry"] + "_step" * twin.get("cooperative", False)  # the simulator has no barrier over a grid
    launch = entry, shape(twin["grid"]), shape(twin["block"])
    row = row | row.get("tuned", {})
    source = WORKLOADS / row["file"], row["export"], tuple(row["args"])
    tolerance = row.get("tolerance", _TOLERANCES.get(row["name"], 0))
    return Case(row["name"], row["group"], *source, *launch, tolerance, is_tuned="tuned" in row)


_ROWS = json.loads((WORKLOADS / "cases.json").read_bytes())
CASES = {row["name"]: _case(row) for row in _ROWS if "twin" in row or "tuned" in row}
# A tuned twin that needs a tolerance reorders float sums, which our side may do only with --fast-math.
CASES |= {
    name + FAST: replace(case, name=name + FAST, fast_math=True)
    for name, case in CASES.items()
    if case.is_tuned and case.tolerance
}
# Instructions are counted only beside a plain twin, which does the work in the same way.
COUNTED = [name for name, case in CASES.items() if not case.is_tuned]
