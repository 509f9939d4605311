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
from .graph import FIRST_DRIVER
from .module import CudaModule
from .stream import Stream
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
        self.has_loop_graphs = card.driver_version >= FIRST_DRIVER
        self._managed = managed
        self._comparer: Comparer | None = None
        self._context = CudaContext.of(card)
        self._owned: weakref.WeakSet[CudaBuffer | CudaModule] = weakref.WeakSet()
        self._stream = Stream(self._context, Timeline(is_estimated=False) if profile else None)

    @property
    def timeline(self) -> Timeline | None:
        return self._stream.timeline

    @timeline.setter
    def timeline(self, timeline: Timeline | None) -> None:
        self._stream.timeline = timeline

    @property
    def is_measuring(self) -> bool:
        return self.timeline is not None

    @property
    def transfers(self) -> int:
        return self._stream.transfers

    def use_stream(self, handle: int) -> None:
        self._stream.switch(handle)

    def load(self, ptx: str, lazily: bool = False) -> CudaModule:
        module = CudaModule(self._stream, ptx, lazily)
        self._owned.add(module)
        return module

    def allocate(self, size: int, linear: bool = False) -> CudaBuffer:
        buffer = CudaBuffer(self._stream, size, managed=linear and self._managed)
        self._owned.add(buffer)
        timeline, self.timeline = self.timeline, None  # allocating is no part of it
        try:
            buffer.prefetch()  # first, so that zeroing takes no page faults
            buffer.zero()
        except BaseException:
            buffer.free()
            raise
        finally:
            self.timeline = timeline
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
        self._stream.close()
