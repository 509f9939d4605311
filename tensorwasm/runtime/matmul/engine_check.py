"""Checks a matmul's kernels on a card, on small matrices of whole numbers in memory of the check's own.

Every sum is exact in any order, so a sound engine gives NumPy's answer. That also tells which engine is at fault when
two differ.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...abi import round_up
from ...abi.manifest import MatmulKernels
from ...errors import DeviceError, OutOfMemory
from ..cuda.driver import ContextRuined
from ..device import Device
from ..machine import MatmulCall
from ..values import DTYPES, NDArray, is_float

Multiply = Callable[[MatmulKernels, MatmulCall], None]  # the call's addresses are device pointers

_MARGIN = 16  # rows and columns of filler beyond each matrix; a stray load or store shows in the result
_FILLER = 7


class _Trial(NamedTuple):
    m: int
    n: int
    k: int
    accumulate: bool


def find_fault(matmul: MatmulKernels, device: Device, multiply: Multiply) -> str | None:
    """What the first faulty kernel of the matmul does wrong, if one is faulty."""
    for trial in _trials(matmul):
        a, b, c, expected = _matrices(matmul.name, trial)
        for kernel in matmul.kernels:
            tile = "the {}x{}x{} tile".format(*kernel.tile)
            try:
                actual = _result(replace(matmul, kernels=(kernel,)), trial, (a, b, c), device, multiply)
            except OutOfMemory:
                raise
            except ContextRuined as error:  # no other engine can run now
                cause = f"{matmul.name} faulted in the check of the {matmul.engine} engine; choose another --engine"
                raise ContextRuined(f"{cause}: {error}", error.status) from None
            except DeviceError as error:
                return f"{tile} did not run: {error}"
            if wrong := np.count_nonzero(actual != expected):
                return f"{tile} got {wrong:,} elements of a {trial.m} x {trial.n} x {trial.k} product wrong"
    return None


def _trials(matmul: MatmulKernels) -> list[_Trial]:
    """One for each path through a kernel. All have ragged edges."""
    rows, columns, step = (max(sides) for sides in zip(*(kernel.tile for kernel in matmul.kernels), strict=True))
    return [
        _Trial(rows + 24, columns + 40, 4 * step + 16, False),  # tile after tile, around the ring of stages
        _Trial(72, 88, 24, True),
        _Trial(70, 67, 24, True),  # rows of C that TMA cannot store
        _Trial(40, 24, 16 * step, False),  # long enough for K to be split
    ]


def _matrices(name: str, trial: _Trial) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """A, B and C as they lie in memory, and what C should become."""
    _, inputs, output, layout = name.split(".")
    input_type, output_type = DTYPES["f32" if inputs == "tf32" else inputs], DTYPES[output]
    m, n, k, accumulate = trial
    # Every float type holds these numbers, and even fp8's short sums of them are exact.
    low, high = (-2, 2) if is_float(input_type) else (np.iinfo(input_type).min, np.iinfo(input_type).max)
    numbers = np.random.default_rng(0)
    a, b, c = (numbers.integers(low, high, shape, endpoint=True).astype(float) for shape in ((m, k), (k, n), (m, n)))
    return (
        _with_margin(a if layout[0] == "n" else a.T, input_type),
        _with_margin(b if layout[1] == "n" else b.T, input_type),
        _with_margin(c, output_type),
        _with_margin(a @ b + c if accumulate else a @ b, output_type),
    )


def _with_margin(matrix: NDArray, dtype: np.dtype[Any]) -> NDArray:
    rows, columns = matrix.shape
    stored = np.full((rows + _MARGIN, round_up(columns, _MARGIN) + _MARGIN), _FILLER, dtype)
    stored[:rows, :columns] = matrix.astype(dtype)
    return stored


def _result(
    matmul: MatmulKernels, trial: _Trial, matrices: tuple[NDArray, NDArray, NDArray], device: Device, multiply: Multiply
) -> NDArray:
    with ExitStack() as stack:
        buffers, operands = [], []
        for matrix in matrices:
            buffers.append(buffer := device.allocate(matrix.nbytes))
            stack.callback(buffer.free)
            buffer.write(0, matrix.tobytes())
            operands += [buffer.address, matrix.shape[1]]
        a, lda, b, ldb, c, ldc = operands
        multiply(matmul, MatmulCall(matmul.name, trial.m, trial.n, trial.k, a, lda, b, ldb, c, ldc, trial.accumulate))
        result = np.empty_like(matrices[-1])
        buffers[-1].read(0, result.view(np.uint8).data)
    return result
