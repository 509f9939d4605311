"""What the tensor cores of each architecture offer, as far as this compiler can write it."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from ..abi.targets import Target
from ..ir.tensor_forms import MATRIX_COUNTS, MATRIX_MOVES, Form, forms


@dataclass(frozen=True)
class MatmulFeatures:
    """A product has `m`, `n`, `k`, `inputs`, `accumulator` and `scale`. Its `str` is how an import's name ends."""

    arch: str
    cmma: frozenset[Form]  # wmma, on opaque fragments
    cube_mma: frozenset[Form]  # wgmma: products that four warps make together
    mma: frozenset[Form]  # mma.sync, on plain registers
    scaled_mma: frozenset[Form]
    ldmatrix: frozenset[str]  # "x1", "x1.trans", ...
    stmatrix: frozenset[str]
    cmma_tensor_addressing: bool  # tiles come and go through tensor maps (TMA)

    @staticmethod
    def of(arch: str) -> MatmulFeatures:
        return _features(Target.of(arch))


@functools.cache
def _features(target: Target) -> MatmulFeatures:
    def products(family: str) -> frozenset[Form]:
        return frozenset(form for form, needs in forms(family).items() if needs.met_by(target))

    def moves(family: str) -> frozenset[str]:
        names = (f"x{count}{suffix}" for count in MATRIX_COUNTS for suffix in ("", ".trans"))
        return frozenset(names if MATRIX_MOVES[family].met_by(target) else ())

    return MatmulFeatures(
        arch=target.name,
        cmma=products("cmma"),
        cube_mma=products("cube_mma"),
        mma=products("mma"),
        scaled_mma=products("scaled_mma"),
        ldmatrix=moves("ldmatrix"),
        stmatrix=moves("stmatrix"),
        cmma_tensor_addressing=target.has_warpgroups,
    )
