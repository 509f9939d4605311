"""Estimates of the time that work takes on a GPU. docs/costs.md explains the model and gives its error."""

from __future__ import annotations

from .records import Record
from .targets import Target

LAUNCH_SECONDS = 3e-6
WAIT_SECONDS = 10e-6
COPY_BYTES_PER_SECOND = 12e9  # between the host and the card
OFFLOAD_SECONDS = 100e-6  # the least work on the CPU that could win, since an offload takes several launches and waits
CPU_INSTRUCTION_SECONDS = 0.12e-9  # of Wasm, most of whose instructions become no machine instruction

_WARP, _SCHEDULERS = 32, 4  # of a multiprocessor
_CYCLES_IN_A_ROW = 8  # for each instruction of one thread, which mostly waits for the last or for memory
_SHARE_OF_PEAK = 0.25


class Gpu(Record):
    name: str
    multiprocessors: int
    hertz: float
    memory_bytes_per_second: float

    @staticmethod
    def of(arch: str) -> Gpu:
        return H100 if Target.of(arch).capability >= 90 else A100

    def kernel_seconds(self, instructions: int, span: int) -> float:
        """From the simulator's counts: the longest thread or the sum of them all, whichever takes longer."""
        issued = instructions / (_WARP * _SCHEDULERS * self.multiprocessors * _SHARE_OF_PEAK)
        return max(span * _CYCLES_IN_A_ROW, issued) / self.hertz


A100, H100 = Gpu("A100", 108, 1.41e9, 2.04e12), Gpu("H100", 132, 1.98e9, 3.35e12)


def host_seconds(launches: int, waits: int, copied_bytes: int) -> float:
    return launches * LAUNCH_SECONDS + waits * WAIT_SECONDS + copied_bytes / COPY_BYTES_PER_SECOND
