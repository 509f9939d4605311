"""The constants behind every estimate of time on a GPU. docs/internals/costs.md gives the source of each.

`runtime.costs.cost_model` applies them to a launch, and the hosted policy to an offload. `scripts/gpu_check.py` fits
them to the card at hand, and writes a file for TENSORWASM_COSTS to name.
"""

from __future__ import annotations

import json
import math
import os
from dataclasses import asdict
from pathlib import Path

from ..errors import UsageError
from ..support.records import Record, changed
from .targets import Target

OFFLOAD_SECONDS = 100e-6  # the least work on the CPU that could win, since an offload takes several launches and waits
CPU_INSTRUCTION_SECONDS = 0.12e-9  # of Wasm, most of whose instructions become no machine instruction

FEWEST_TRIPS = 64  # of a loop. Fewer are not worth stopping for a launch
SHORT_RUNS = range(6, 1024)  # iterations that one block takes at once. For more, a launch is as quick
FEWEST_ROWS = 4  # where each iteration has loops of its own

WARP, SCHEDULERS = 32, 4  # of a multiprocessor
BLOCK_REGISTERS = 1 << 16  # the most that the threads of a block may have together
_CYCLES_IN_A_ROW = 8  # for each instruction of one thread, which mostly waits for the last or for memory
_SHARE_OF_PEAK = 0.25


class Gpu(Record):
    name: str
    multiprocessors: int
    hertz: float
    memory_bytes_per_second: float  # the maker's figure
    memory_efficiency: float  # the share of that which a kernel reaches
    shared_bytes: int  # of a multiprocessor, as are the next six
    f32_per_cycle: float  # multiply-adds
    f64_per_cycle: float
    tensor_f16_per_cycle: float
    tensor_f64_per_cycle: float
    special_per_cycle: float
    l2_bytes_per_cycle: float
    step_cycles: float  # latencies: of an integer addition, and of a load from each level
    l1_cycles: float
    l2_cycles: float
    memory_cycles: float
    block_cycles: float  # from the end of a block to the start of the next in its place
    blocks_per_cycle: float  # that the whole card can start
    atomic_cycles: float  # between two atomics on one address
    launch_seconds: float
    wait_seconds: float
    copy_seconds: float  # for each copy between the host and the card, however short
    copy_bytes_per_second: float

    @staticmethod
    def nearest(arch: str) -> Gpu:
        """The compiler goes by this one, so that its output depends on its options alone."""
        return H100 if Target.of(arch).capability >= 90 else A100

    @staticmethod
    def of(arch: str) -> Gpu:
        """The card that TENSORWASM_COSTS describes, or else the one that is nearest to the architecture."""
        card = Gpu.nearest(arch)
        return _read(card, path) if (path := os.environ.get("TENSORWASM_COSTS")) else card

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n", "utf-8")

    def rough_kernel_seconds(self, instructions: int, span: int) -> float:
        """From the counts that need no profile: the longest thread or the sum of them all, whichever takes longer."""
        issued = instructions / (WARP * SCHEDULERS * self.multiprocessors * _SHARE_OF_PEAK)
        return max(span * _CYCLES_IN_A_ROW, issued) / self.hertz

    def serial_seconds(self, instructions: float, loads: float = 0) -> float:
        """Of one thread. `loads` counts those that it must wait for, which are taken to come from L1."""
        return (instructions * _CYCLES_IN_A_ROW + loads * self.l1_cycles) / self.hertz

    def host_seconds(self, launches: int = 0, waits: int = 0, copies: int = 0, copied_bytes: int = 0) -> float:
        calls = launches * self.launch_seconds + waits * self.wait_seconds + copies * self.copy_seconds
        return calls + copied_bytes / self.copy_bytes_per_second


A100 = Gpu(
    name="A100",
    multiprocessors=108,
    hertz=1.41e9,
    memory_bytes_per_second=2.04e12,
    memory_efficiency=0.86,
    shared_bytes=164 << 10,
    f32_per_cycle=64,
    f64_per_cycle=32,
    tensor_f16_per_cycle=1024,
    tensor_f64_per_cycle=64,
    special_per_cycle=16,
    l2_bytes_per_cycle=35,
    step_cycles=4,
    l1_cycles=36,
    l2_cycles=213,
    memory_cycles=572,
    block_cycles=380,
    blocks_per_cycle=0.95,
    atomic_cycles=1,
    launch_seconds=3e-6,
    wait_seconds=10e-6,
    copy_seconds=10e-6,
    copy_bytes_per_second=12e9,
)
H100 = changed(
    A100,
    name="H100",
    multiprocessors=132,
    hertz=1.98e9,
    memory_bytes_per_second=3.35e12,
    memory_efficiency=0.9,
    shared_bytes=228 << 10,
    f32_per_cycle=128,
    f64_per_cycle=64,
    tensor_f16_per_cycle=1892,  # 989 TFLOPS, which it reaches at a lower clock
    tensor_f64_per_cycle=128,
    l1_cycles=34,
    l2_cycles=265,
    memory_cycles=650,
    block_cycles=450,
)


def _read(card: Gpu, path: str) -> Gpu:
    """The file's constants replace the card's, so it need not have them all."""
    try:
        constants = json.loads(Path(path).read_bytes())
        if not isinstance(constants, dict):
            raise ValueError("it must hold a JSON object")
        for name, value in constants.items():
            if name not in Gpu.__annotations__:
                raise ValueError(f"there is no constant {name!r:.60}")
            if name != "name" and not (type(value) in (int, float) and 0 < value < math.inf):
                raise ValueError(f"{name} must be a positive number, not {value!r:.60}")
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot use {path} (from TENSORWASM_COSTS): {error}") from None
    return changed(card, **constants)
