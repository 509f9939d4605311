"""How a wgmma kernel divides its tile among warpgroups, and where everything lies in its shared memory."""

from __future__ import annotations

from dataclasses import dataclass

from ..ir.types import WARP, ElemType
from .tile import FRAGMENT, WmmaTile

GROUP_WARPS = 4
GROUP_THREADS = GROUP_WARPS * WARP
SLAB = 64  # rows of one wgmma
LINE = 128  # bytes in a row of every box that TMA moves, which is the width of the swizzle
PATTERN = 8 * LINE  # the swizzle repeats after so many bytes, and every box starts at a multiple
OUT_BOX_BYTES = FRAGMENT * LINE  # a warp has two, to fill one while the other is stored
MBARRIER_BYTES = 8
MOST_STAGES = 8
# With two consumers a thread starts with 168 registers, and 40 + 2 * 232 = 3 * 168.
PRODUCER_REGISTERS, CONSUMER_REGISTERS = 40, 232
_MOST_SUMS = 192  # of those registers
_LONGEST_SIDE = 256  # of a box, and of a wgmma


@dataclass(frozen=True)
class Warpgroups:
    """The tile's warps are consumers, four to a group. Groups lie along M if they can, however the tile lays warps."""

    tile: WmmaTile
    inputs: ElemType
    stages: int
    promotes: bool  # a thread holds each sum twice: the step's, and the total

    @property
    def consumers(self) -> int:
        return self.tile.warps // GROUP_WARPS

    @property
    def threads(self) -> int:
        """One more group is the producer."""
        return self.tile.threads + GROUP_THREADS

    @property
    def across(self) -> int:
        """Consumers along N."""
        return self.consumers if self.tile.bm % (SLAB * self.consumers) else 1

    @property
    def rows(self) -> int:
        """Of C, for each consumer."""
        return self.tile.bm * self.across // self.consumers

    @property
    def columns(self) -> int:
        return self.tile.bn // self.across

    @property
    def stage_bytes(self) -> int:
        """A's tile and then B's. In either layout, 64 rows of A or columns of B take 64 lines."""
        return (self.tile.bm + self.tile.bn) * LINE

    @property
    def out_boxes(self) -> int:
        """Their offset, from the first stage."""
        return self.stages * self.stage_bytes

    @property
    def mbarriers(self) -> int:
        """Their offset. Each stage has two."""
        return self.out_boxes + self.tile.warps * 2 * OUT_BOX_BYTES

    @property
    def shared_bytes(self) -> int:
        """With room to align the first stage."""
        return PATTERN + self.mbarriers + self.stages * 2 * MBARRIER_BYTES

    def broken_limit(self) -> str | None:
        tile, step = self.tile, LINE // self.inputs.bytes
        if tile.warps not in (GROUP_WARPS, 2 * GROUP_WARPS):
            return "needs 4 or 8 warps for the wgmma engine"
        sums = 2 * tile.accumulators if self.promotes else tile.accumulators
        limits = (
            (tile.bk == step, f"a bk of {step}"),
            (self.rows % SLAB == self.columns % SLAB == 0, f"whole squares of {SLAB} x {SLAB} for each four warps"),
            (max(tile.bm, tile.bn) <= _LONGEST_SIDE, f"a bm and bn of at most {_LONGEST_SIDE}"),
            (sums <= _MOST_SUMS, f"at most {_MOST_SUMS} registers for a thread's sums, not {sums},"),
        )
        broken = (f"needs {what} for the wgmma engine to take {self.inputs}" for holds, what in limits if not holds)
        return next(broken, None)
