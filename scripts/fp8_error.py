"""Measures how far fp8 products are from the exact ones, on the simulator's model of each tensor core.

docs/internals/matmul-kernels.md has its output.
"""

from __future__ import annotations

import warnings
from unittest import mock

import ml_dtypes
import numpy as np

import tensorwasm as tw
from tensorwasm.runtime.matmul import multiplier

SIDE = 16
DEPTHS = (4096, 16384)
DATA = ("positive", "signed")
CASES = (("sm_80", False), ("sm_89", False), ("sm_90a", False), ("sm_120", False), ("sm_89", True), ("sm_90a", True))

_PARAMS = f"(param{' i32' * 10})"
_SOURCE = f"""(module (import "tensorwasm" "matmul.e4m3.f32.nt" (func $multiply {_PARAMS})) (memory 1)
  (func (export "f") {_PARAMS} (call $multiply {"".join(f"(local.get {number})" for number in range(10))})))"""


def relative_error(program: tw.Program, k: int, data: str) -> float:
    """The largest error in C, over its largest element."""
    random, shape = np.random.default_rng(0), (2, SIDE, k)
    values = random.uniform(0, 1, shape) if data == "positive" else random.normal(size=shape)
    a, b = values.astype(ml_dtypes.float8_e4m3fn)
    c, exact = np.zeros((SIDE, SIDE), np.float32), a.astype(np.float64) @ b.astype(np.float64).T
    # K stays whole, as it does for a C that is large enough to fill a GPU.
    with mock.patch.object(multiplier, "_ENOUGH_BLOCKS", 1), program.instantiate("sim") as instance:
        instance.exports.f(SIDE, SIDE, k, a, k, b, k, c, SIDE, 0)
    return float(np.abs(c - exact).max() / np.abs(exact).max())


def main() -> None:
    warnings.filterwarnings("ignore", ".*has no tensor instruction")
    columns = [(k, data) for data in DATA for k in DEPTHS]
    print(f"| Architecture | {' | '.join(f'{data.capitalize()}, K = {k:,}' for k, data in columns)} |")
    print("|---" * (1 + len(columns)) + "|")
    for arch, fast_math in CASES:
        program = tw.compile(_SOURCE, arch=arch, fast_math=fast_math)
        errors = (f"{relative_error(program, k, data):.1e}".replace("e-0", "e-") for k, data in columns)
        label = f"{arch} with `--fast-math`" if fast_math else arch
        print(f"| {label} | {' | '.join(errors)} |")


if __name__ == "__main__":
    main()
