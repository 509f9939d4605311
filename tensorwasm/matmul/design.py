"""All that is fixed in one tiled kernel."""

from __future__ import annotations

from dataclasses import dataclass

from ..ir.types import ElemType
from .staging import CHUNK, Staging
from .tile import FRAGMENT, WmmaTile
from .warpgroups import Warpgroups

FMA_LANE_ROWS, FMA_LANE_COLUMNS = 8, 4  # how a warp's lanes divide its part of C, without tensor cores


def sum_type(inputs: ElemType) -> ElemType:
    return ElemType.F64 if inputs is ElemType.F64 else ElemType.F32 if inputs.is_float else ElemType.I32


@dataclass(frozen=True)
class Design:
    """`inputs` and `layout` are of the operands as the kernel reads them, which is after any repacking."""

    engine: str  # "wgmma", "mma", "wmma" or "fma"
    shape: tuple[int, int, int]  # m, n and k of the engine's instruction
    inputs: ElemType
    output: ElemType
    layout: str
    tile: WmmaTile
    stages: int
    copies_async: bool
    ordered: bool = False
    promotes: bool = False  # the tensor cores make short sums from zero, and ordinary f32 additions gather those

    @property
    def sums(self) -> ElemType:
        return sum_type(self.inputs)

    @property
    def warpgroups(self) -> Warpgroups:
        """For the wgmma engine, in place of the stagings and the strip."""
        return Warpgroups(self.tile, self.inputs, self.stages, self.promotes)

    @property
    def threads(self) -> int:
        return self.warpgroups.threads if self.engine == "wgmma" else self.tile.threads

    def k_major(self, role: str) -> bool:
        """Whether the rows of "a" or "b" in memory run along K."""
        return self.layout[0] == "n" if role == "a" else self.layout[1] == "t"

    def staging(self, role: str) -> Staging:
        return self.tile.stagings(self.inputs.bytes, self.layout, self.engine)["ab".index(role)]

    def start(self, role: str) -> int:
        """Of an operand's tile within a stage."""
        return 0 if role == "a" else self.staging("a").size

    @property
    def stage_bytes(self) -> int:
        return self.staging("a").size + self.staging("b").size

    def fma_run(self, role: str) -> int:
        """How many neighbouring rows (of "a") or columns (of "b") a lane has, so as to read them in one access."""
        run = CHUNK // self.inputs.bytes
        return 1 if self.k_major(role) or (role == "a" and self.tile.wm % (FMA_LANE_ROWS * run)) else run

    @property
    def strip(self) -> Staging:
        """The rows of its part of C that a warp passes through shared memory at once."""
        rows = FMA_LANE_ROWS * self.fma_run("a") if self.engine == "fma" else FRAGMENT
        return Staging(rows, self.tile.wn * self.sums.bytes, "padded", 2 * CHUNK)

    @property
    def shared_bytes(self) -> int:
        if self.engine == "wgmma":
            return self.warpgroups.shared_bytes
        return max(self.stages * self.stage_bytes, self.tile.warps * self.strip.size)
