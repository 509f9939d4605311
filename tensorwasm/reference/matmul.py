"""The `matmul.*` imports, in float64, and the bound on how far a tensor core may be from that."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..abi import traps
from ..errors import Trap
from ..runtime.machine import MatmulCall
from ..runtime.values import DTYPES, NDArray, bits_of, float_limits, is_float


class _Step(NamedTuple):
    """One step of accumulation folds in so many products, with this relative error at most."""

    products: int
    error: float

    def growth(self, steps: int) -> float:
        """The relative error of so many in a row."""
        return math.expm1(min(steps * math.log1p(self.error), 700))


class Promise(NamedTuple):
    """The options that decide how closely a device's product follows the exact one."""

    arch: str = "sm_80"
    fast_math: bool = False


_F32_SUMS = Promise()

# A tensor core cuts each of L products and the running sum to F fraction bits, adds them exactly and rounds once, so
# its error is (L + 1) * 2^-F + 2^-23. These are the worst of the models that Khattak and Mikaitis give for the A100,
# Ada and H100 in "Accurate Models of NVIDIA Tensor Cores". The f64 row also covers the error of our own product.
_STEPS = {
    "f16": _Step(8, 11 * 2.0**-24),
    "bf16": _Step(8, 11 * 2.0**-24),
    "tf32": _Step(4, 7 * 2.0**-24),
    "e4m3": _Step(8, 11 * 2.0**-24),
    "e5m2": _Step(8, 11 * 2.0**-24),
    "f32": _Step(1, 2.0**-23),
    "f64": _Step(1, 2.0**-51),
}
# Ada and wgmma have F = 13 for fp8, and round to 13 bits too. Two of Ada's steps cover one of wgmma's, with L = 32.
_FP8_STEP = _Step(16, 18 * 2.0**-13)
_FP8_INSTRUCTION = 32  # terms
_FP8_RUNS = {"sm_89": 32, "sm_90a": 128}  # how many terms the manual lets those steps sum before f32 takes over
_PAIRS = "f16.f32 f16.f16 bf16.f32 bf16.bf16 tf32.f32 i8.i32 u8.i32 e4m3.f32 e5m2.f32 f32.f32 f64.f64"
_NAME = re.compile(rf"matmul\.({'|'.join(map(re.escape, _PAIRS.split()))})\.[nt][nt]")
_TF32_DROPPED_BITS = 13


def is_matmul(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


@dataclass(frozen=True)
class Matrix:
    """`rows` and `columns` are as it lies in memory; `view` undoes a transposition."""

    address: int
    rows: int
    columns: int
    stride: int
    dtype: np.dtype[Any]
    transposed: bool

    @staticmethod
    def stored(address: int, shape: tuple[int, int], stride: int, dtype: np.dtype[Any], transposed: bool) -> Matrix:
        rows, columns = shape[::-1] if transposed else shape
        return Matrix(address, rows, columns, stride, dtype, transposed)

    @property
    def extent(self) -> int:
        """Bytes from its first to its last."""
        return ((self.rows - 1) * self.stride + self.columns) * self.dtype.itemsize if self.rows * self.columns else 0

    def view(self, memory: NDArray) -> NDArray:
        if not self.extent:
            stored = np.empty((self.rows, self.columns), self.dtype)
        elif self.address + self.extent > memory.size:
            raise Trap(traps.MEMORY_BOUNDS)
        else:
            strides = (self.stride * self.dtype.itemsize, self.dtype.itemsize)
            stored = np.ndarray((self.rows, self.columns), self.dtype, memory, self.address, strides)
        return stored.T if self.transposed else stored

    def overlaps(self, other: Matrix) -> bool:
        """Whether they share a byte. Both are in bounds."""
        if not self.extent or not other.extent:
            return False
        starts, other_starts = self._row_starts(), other._row_starts()
        # For each of our rows, the first row of the other that ends after ours starts.
        following = np.searchsorted(other_starts + other.columns * other.dtype.itemsize, starts, side="right")
        exists = following < other_starts.size
        return bool(np.any(other_starts[following[exists]] < starts[exists] + self.columns * self.dtype.itemsize))

    def _row_starts(self) -> NDArray:
        return self.address + np.arange(self.rows if self.stride else 1) * (self.stride * self.dtype.itemsize)


def matrices(call: MatmulCall) -> tuple[Matrix, Matrix, Matrix]:
    _, input_, output, order = call.name.split(".")
    element = DTYPES["f32" if input_ == "tf32" else input_]
    return (
        Matrix.stored(call.a, (call.m, call.k), call.lda, element, order[0] == "t"),
        Matrix.stored(call.b, (call.k, call.n), call.ldb, element, order[1] == "t"),
        Matrix.stored(call.c, (call.m, call.n), call.ldc, DTYPES[output], False),
    )


class Product:
    """`A·B + C` in float64, which holds sums of 8-bit products exactly too."""

    def __init__(self, call: MatmulCall, a: NDArray, b: NDArray, c: NDArray) -> None:
        self.call = call
        self.dtype = c.dtype
        self._input = call.name.split(".")[1]
        self._input_dtype = a.dtype
        with np.errstate(all="ignore"):
            self._a, self._b = ((to_tf32(x) if self._input == "tf32" else x).astype(np.float64) for x in (a, b))
            self._c = c.astype(np.float64) if call.accumulate else np.zeros(c.shape)
            self.exact: NDArray = self._a @ self._b + self._c

    def rounded(self) -> NDArray:
        return narrow(self.exact, self.dtype)

    @np.errstate(all="ignore")
    def bound(self, promise: Promise = _F32_SUMS) -> NDArray:
        """For each element of a float product; infinite where the accumulator could overflow on the way."""
        step, output = _STEPS[self._input], float_limits(self.dtype)
        accumulator = float_limits(np.float64 if self._input == "f64" else np.float32)
        # A subnormal input is aligned as if it were the smallest normal one.
        floor = float(float_limits(self._input_dtype).smallest_normal)
        terms = np.maximum(np.abs(self._a), floor) @ np.maximum(np.abs(self._b), floor)
        magnitude = terms + np.abs(self._c)
        bound = _FP8_STEP.growth(self._fp8_steps(promise)) * terms  # C never passes through those steps
        steps = -(-self.call.k // step.products) + 1
        bound += step.growth(steps) * (magnitude + bound + float(accumulator.smallest_normal))
        if output.bits < accumulator.bits:
            bound += (np.abs(self.exact) + bound) * float(output.eps) / 2 + float(output.smallest_subnormal)
        return np.where(magnitude + bound < float(accumulator.max), bound, np.inf)

    def _fp8_steps(self, promise: Promise) -> int:
        """The most steps of 13 bits that a term may pass through."""
        if self._input not in ("e4m3", "e5m2") or promise.arch not in _FP8_RUNS:
            return 0
        run = self.call.k if promise.fast_math else min(self.call.k, _FP8_RUNS[promise.arch])
        return -(-run // _FP8_INSTRUCTION) * _FP8_INSTRUCTION // _FP8_STEP.products

    @np.errstate(all="ignore")
    def admits(self, values: NDArray, promise: Promise = _F32_SUMS) -> NDArray:
        """Which elements of a device's float product are right."""
        got, bound = values.astype(np.float64), self.bound(promise)
        largest = float(float_limits(self.dtype).max)
        overflowed = np.isinf(got) & (self.exact * np.sign(got) + bound > largest)
        finite = np.isinf(bound) | overflowed | (np.abs(got - self.exact) <= bound)
        alike = (got == self.exact) | (np.isnan(got) & np.isnan(self.exact))
        return np.asarray(np.where(np.isfinite(self.exact), finite, alike))


def run(call: MatmulCall, memory: NDArray, settle: Callable[[Product], NDArray]) -> None:
    """Checks the call, then stores what `settle` makes of the product."""
    a, b, c = matrices(call)
    views = [matrix.view(memory) for matrix in (a, b, c)]
    if not c.extent:
        return
    if (c.rows > 1 and c.stride < c.columns) or c.overlaps(a) or c.overlaps(b):
        raise Trap(traps.MATMUL_OVERLAP)
    views[2][...] = settle(Product(call, *views))


@np.errstate(all="ignore")
def narrow(wide: NDArray, dtype: np.dtype[Any]) -> NDArray:
    """Rounds floats, with canonical NaNs, and wraps integers."""
    if is_float(dtype):
        return np.where(np.isnan(wide), np.nan, wide).astype(dtype)
    return wide.astype(np.int64).astype(dtype)


def to_tf32(values: NDArray) -> NDArray:
    """To nearest, with ties away from zero."""
    rounded = (bits_of(values) + (1 << _TF32_DROPPED_BITS - 1)) >> _TF32_DROPPED_BITS << _TF32_DROPPED_BITS
    return np.where(np.isfinite(values), rounded.view(np.float32), values)
