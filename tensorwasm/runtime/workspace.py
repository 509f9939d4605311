"""Device memory that a loop or a matmul needs for the time of one request, and that may be kept for the next."""

from __future__ import annotations

from ..abi import round_up
from .device import Buffer, Device
from .launcher import Launcher
from .recording import MOVE_GRAIN, Move

_MOST_KEPT = 1 << 28  # bytes. More might leave no room for the module's own memory to grow


class Workspace:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._buffers: dict[str, Buffer] = {}
        self.freed = 0  # buffers so far. Whoever has kept an address can tell by this that it may be gone

    @property
    def is_large(self) -> bool:
        return bool(self._buffers) and sum(buffer.size for buffer in self._buffers.values()) > _MOST_KEPT

    def release(self) -> None:
        for purpose in list(self._buffers):
            self._free(purpose)

    def _free(self, purpose: str) -> None:
        self._buffers.pop(purpose).free()
        self.freed += 1

    def reserve(self, purpose: str, size: int) -> Buffer:
        """Raises OutOfMemory if there is no room."""
        if purpose in self._buffers and self._buffers[purpose].size < size:
            self._free(purpose)
        if purpose not in self._buffers:
            self._buffers[purpose] = self._device.allocate(max(size, 1))
        return self._buffers[purpose]

    def cleared(self, purpose: str, size: int, launcher: Launcher) -> int:
        """The address of so many zeros."""
        size = round_up(size, MOVE_GRAIN)
        launcher.move(Move(buffer := self.reserve(purpose, size), 0, size))
        return buffer.address
