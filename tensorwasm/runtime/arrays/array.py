"""An array in linear memory, and the views of it that other libraries take.

A view holds a pin, which keeps the memory allocated, and the array's lease, which keeps its room from being reused.
"""

from __future__ import annotations

import math
import weakref
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...errors import UsageError
from ..device import Pin
from ..memory import Memory
from ..store import Store
from ..values import NDArray, array_at, describe_array, packed_dtype
from . import dlpack
from .arena import Arena
from .gpu_array import AnyArray, GpuArray, layout_of

_HOST = (dlpack.CPU, 0)


class _Lease:
    """The room of a freed array goes back when this is collected."""


@dataclass(slots=True)
class _Tenure:
    arena: Arena | None = None  # that the room came from
    lease: _Lease | None = field(default_factory=_Lease)  # None once it is freed
    returning: object = None  # the finalizer that gives the room back after the lease, once there is one
    lent: dict[int, tuple[Pin, _Lease]] = field(default_factory=dict)  # by address, through the CUDA array interface


@dataclass(frozen=True)
class Array:
    """A row-major array that lies in linear memory at `ptr`."""

    ptr: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    memory: Memory = field(repr=False)
    _tenure: _Tenure = field(default_factory=_Tenure, repr=False, compare=False)

    @staticmethod
    def place(memory: Memory, address: int, content: AnyArray) -> Array:
        layout = layout_of(content)
        address = memory.checked(address, layout.nbytes)
        memory.copy_in(address, content)
        return Array(address, packed_dtype(layout.dtype), layout.shape, memory)

    @staticmethod
    def allocate(arena: Arena, content: AnyArray) -> Array:
        layout = layout_of(content)
        packed_dtype(layout.dtype)  # refuses objects before the memory grows for them
        with arena.memory.store.lock:
            address = arena.allocate(layout.nbytes)
            try:
                array = Array.place(arena.memory, address, content)
            except BaseException:
                arena.release(address, layout.nbytes)
                raise
        array._tenure.arena = arena
        return array

    @staticmethod
    def reserve(arena: Arena, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
        """With whatever the room held before. The room goes back once the array and all its views are collected."""
        with arena.memory.store.lock:
            address = arena.allocate(dtype.itemsize * math.prod(shape))
            array = Array(address, dtype, shape, arena.memory, _Tenure(arena))
            array._return_room_after(array.check_live(), arena)
        return array

    def _return_room_after(self, lease: _Lease, arena: Arena) -> None:
        if not self._tenure.returning:
            self._tenure.returning = weakref.finalize(lease, arena.returned.append, (self.ptr, self.nbytes))

    @property
    def nbytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape)

    def numpy(self) -> NDArray:
        """A copy of what it holds now."""
        with self.memory.store.lock:
            self.check_live()
            return self.memory.read_array(self.ptr, self.dtype, self.shape)

    def free(self) -> None:
        """Gives its room to later arrays, as soon as no view of it is left."""
        with self.memory.store.lock:
            lease, self._tenure.lease = self._tenure.lease, None
            if lease and self._tenure.arena:
                self._return_room_after(lease, self._tenure.arena)
                del lease
                if self.memory.store.is_open:
                    self._tenure.arena.take_back()

    def is_live_in(self, store: Store) -> bool:
        return self.memory.store is store and self._tenure.lease is not None

    def check_live(self) -> _Lease:
        if (lease := self._tenure.lease) is None:
            raise UsageError("this array has been freed")
        return lease

    def _hold(self) -> tuple[Pin, _Lease]:
        with self.memory.store.lock:
            lease = self.check_live()
            return self.memory.pin(), lease

    def _view(self, on_host: bool) -> NDArray | None:
        """None if the host is to read it, and cannot."""
        pin, _ = hold = self._hold()
        if on_host and self.nbytes:
            pin.host_views.append(range(self.ptr, self.ptr + self.nbytes))
        return array_at(pin.address + self.ptr, self.dtype, self.shape, hold) if pin.on_host or not on_host else None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        """A copy unless one is forbidden, so that `np.asarray` means the same on every device."""
        if copy is not False:
            return np.asarray(self.numpy(), dtype)
        if (view := self._view(on_host=True)) is None:
            raise UsageError("the host cannot reach this GPU's memory, so the array can only be copied out")
        return np.asarray(view, dtype, copy=False)

    def __dlpack_device__(self) -> tuple[int, int]:
        """Managed memory too is said to be on the GPU, since PyTorch refuses DLPack's type for it."""
        gpu = self.memory.store.gpu
        return (dlpack.CUDA, gpu.card.ordinal) if gpu else _HOST

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """All work on the array has ended when this returns, so it is ready on any `stream`."""
        own = self.__dlpack_device__()
        device = own if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
        if device not in (own, _HOST):
            raise BufferError(f"this array is on the DLPack device {own}, and cannot be given on {device}")
        if device == _HOST and stream not in (None, -1):
            raise BufferError(f"an array on the CPU takes no stream, not {stream!r}")
        view = None if copy else self._view(on_host=device == _HOST)
        if view is None and copy is False:
            raise BufferError("the host cannot reach this GPU's memory, so the array can only be copied out")
        content = self._copy(on_host=device == _HOST) if view is None else view
        return dlpack.make_capsule(content, device, versioned=bool(max_version and max_version[0]), copied=view is None)

    def capsule_for_own_stream(self) -> Any:
        """A DLPack capsule that waits for nothing, so its consumer must queue its work on the instance's stream."""
        with self.memory.store.lock:
            lease, pin = self.check_live(), self.memory.store.machine.pin_memory(self.memory.index)
        view = array_at(pin.address + self.ptr, self.dtype, self.shape, (pin, lease))
        return dlpack.make_capsule(view, self.__dlpack_device__(), versioned=False, copied=False)

    def _copy(self, on_host: bool) -> NDArray:
        gpu = self.memory.store.gpu
        if on_host or not gpu:
            return self.numpy()
        with self.memory.store.lock:
            self.check_live()
            twin = GpuArray.empty(gpu, self.dtype, self.shape, self.nbytes)
            twin.copy_from(self.memory.store.ready().memory_base(self.memory.index) + self.ptr)
        return twin.outline

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """Its consumers keep this object and never say when they are done, so what is lent lasts as long as it does."""
        if not self.memory.store.gpu:
            raise AttributeError("only an array on a GPU has a __cuda_array_interface__")
        if self.dtype.kind not in "biufc" or self.dtype.type.__module__ != "numpy":
            raise AttributeError(f"__cuda_array_interface__ has no type for {self.dtype}; use DLPack")
        pin, _ = hold = self._hold()
        self._tenure.lent[pin.address] = hold
        data = (pin.address + self.ptr if self.nbytes else 0, False)
        layout = {"shape": self.shape, "typestr": self.dtype.str, "strides": None}
        return {**layout, "data": data, "stream": None, "version": 3}

    def __repr__(self) -> str:
        place = f"at {self.ptr:#x}" if self._tenure.lease else "(freed)"
        return f"<{describe_array(self.dtype, self.shape)} {place}>"


@dataclass(frozen=True)
class AddressOf:
    """An argument that is the address of another argument, an array, plus some bytes."""

    argument: int
    offset: int = 0
