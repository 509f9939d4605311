"""Device memory that a loop needs for the time of one request. It is kept for the next."""

from __future__ import annotations

from ..device import Buffer, Device


class Workspace:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._buffers: dict[str, Buffer] = {}

    def reserve(self, purpose: str, size: int, zeroed: bool = False) -> Buffer:
        """Raises OutOfMemory if there is no room."""
        if purpose in self._buffers and self._buffers[purpose].size < size:
            self._buffers.pop(purpose).free()
        if purpose not in self._buffers:
            self._buffers[purpose] = self._device.allocate(max(size, 1))
        elif zeroed:
            self._buffers[purpose].zero(0, size)
        return self._buffers[purpose]
