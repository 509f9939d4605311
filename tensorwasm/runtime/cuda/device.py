"""An NVIDIA GPU as a `Device`."""

from __future__ import annotations

import weakref

from ...errors import DeviceError
from ..costs.timeline import Timeline
from ..device import Buffer, Stats, TiledTensor
from ..values import NDArray
from .buffers import CudaBuffer
from .comparer import Comparer
from .context import CudaContext
from .driver import Card
from .events import Profiler
from .module import CudaModule
from .tensor_maps import encode_tiled

# Room to grow. Unlike the host's, a card's is taken whether it is used or not.
_USUAL_ROOM_BYTES, _LEAST_ROOM_BYTES = 1 << 30, 64 << 20


class CudaDevice:
    def __init__(self, card: Card, managed: bool, profile: bool = False) -> None:
        if managed and not card.has_managed_memory:
            raise DeviceError(f"the {card.name} has no managed memory; use --memory device")
        self.name = f"cuda:{card.ordinal}"
        self.model: str | None = str(card)
        self.multiprocessors = card.multiprocessors
        self.stats: Stats | None = None
        self._managed = managed
        self._comparer: Comparer | None = None
        self._context = CudaContext.of(card)
        self._owned: weakref.WeakSet[CudaBuffer | CudaModule] = weakref.WeakSet()
        self._profiler = Profiler(self._context, Timeline(is_estimated=False) if profile else None)

    @property
    def timeline(self) -> Timeline | None:
        return self._profiler.timeline

    @timeline.setter
    def timeline(self, timeline: Timeline | None) -> None:
        self._profiler.timeline = timeline

    def load(self, ptx: str) -> CudaModule:
        module = CudaModule(self._context, ptx, self._profiler)
        self._owned.add(module)
        return module

    def allocate(self, size: int, linear: bool = False) -> CudaBuffer:
        buffer = CudaBuffer(self._context, size, managed=linear and self._managed)
        self._owned.add(buffer)
        try:
            buffer.prefetch()  # first, so that zeroing takes no page faults
            buffer.zero()
        except BaseException:
            buffer.free()
            raise
        buffer.profiler = self._profiler  # only now, since allocating is no part of a timeline
        return buffer

    def compare(self, now: Buffer, start: int, before: Buffer, size: int) -> NDArray:
        assert isinstance(now, CudaBuffer) and isinstance(before, CudaBuffer)
        now.check(start, size)
        before.check(0, size)
        self._comparer = self._comparer or Comparer(self)
        return self._comparer.compare(self, now.address + start, before.address, size)

    def tensor_map(self, tensor: TiledTensor) -> bytes:
        return encode_tiled(self._context, tensor)

    def free_bytes(self) -> int:
        return self._context.free_bytes()

    def room_to_grow(self, size: int) -> int:
        free = self.free_bytes()
        room = min(max(size, _USUAL_ROOM_BYTES), free // 8)
        return min(size + max(room, _LEAST_ROOM_BYTES), free // 2)

    def close(self) -> None:
        for resource in list(self._owned):
            resource.free()
