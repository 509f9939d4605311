"""A linear memory as the host sees it."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..abi.declarations import PAGE_BYTES, ValueType
from ..errors import UsageError
from .arrays.gpu_array import AnyArray, GpuArray, on_host
from .device import Pin
from .store import OnDevice, Store
from .values import INTEGER_MODULI, NDArray, packed


class Memory:
    def __init__(self, store: Store, index: int) -> None:
        self.store = store
        self.index = index

    @property
    def size(self) -> int:
        """In bytes, as the module sees it. Arrays may lie beyond."""
        with self.store.lock:
            return self.store.machine.memory_size(self.index)

    @property
    def address_type(self) -> ValueType:
        return "i64" if self.store.manifest.declarations.memories[self.index].is_64 else "i32"

    def grow(self, pages: int) -> int:
        """Like `memory.grow`: adds pages of 64 KiB and gives the number that there were, or -1."""
        if not _is_count(pages):
            raise UsageError(f"a memory grows by a whole number of pages, not {pages!r}")
        with self.store.lock:
            before = self.size // PAGE_BYTES
            return before if self.store.ready().grow_memory(self.index, int(pages)) else -1

    def read(self, address: int, size: int) -> bytes:
        address = self.checked(address, size)
        return self.read_array(address, np.dtype(np.uint8), (int(size),)).tobytes()

    def write(self, address: int, data: bytes | bytearray | memoryview | NDArray) -> None:
        if not isinstance(data, bytes | bytearray | memoryview | np.ndarray):
            raise UsageError(f"memory takes bytes or a NumPy array, not {type(data).__name__}")
        content = _bytes_of(packed(data if isinstance(data, np.ndarray) else np.asarray(memoryview(data))))
        with self.store.lock:
            address = self.checked(address, len(content))
            if len(content):
                self.store.ready().write(self.index, address, content)

    def zero(self, address: int, size: int) -> None:
        """A device clears its own memory, with nothing sent to it."""
        with self.store.lock:
            if isinstance(machine := self.store.ready(), OnDevice):
                machine.memory_buffer(self.index).zero(self.checked(address, size), size)
            else:
                self.write(address, np.zeros(size, np.uint8))

    def read_array(self, address: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray:
        """A copy of the row-major array at `address`."""
        array = np.empty(shape, dtype)
        with self.store.lock:
            address = self.checked(address, array.nbytes)
            if array.nbytes:
                self.store.ready().read(self.index, address, _bytes_of(array))
        return array

    def copy_in(self, address: int, array: AnyArray) -> None:
        with self.store.lock:
            machine = self.store.ready()
            if isinstance(array, GpuArray) and array.is_direct(machine.device):
                array.copy_to(machine.memory_base(self.index) + self.checked(address, array.outline.nbytes))
            else:
                self.write(address, on_host(array))

    def address_of(self, view: NDArray) -> int | None:
        """Where the lowest byte of a view lies in this memory, if it is a view of it."""
        return self.address_of_bytes(*byte_bounds(view))

    def address_of_bytes(self, start: int, end: int) -> int | None:
        """Likewise, for the bytes between two pointers of the process."""
        with self.store.lock:
            base = self.store.machine.memory_base(self.index)
            return start - base if start < end and self._holds(start - base, end - base) else None

    def pin(self) -> Pin:
        """For a view, which may be used at once on any stream."""
        with self.store.lock:
            pin = self.store.ready().pin_memory(self.index)
            if self.store.gpu:
                self.store.gpu.wait()  # a copy to the card may return before it has landed
            return pin

    def checked(self, address: int, size: int) -> int:
        """The address, unsigned: an export gives one in the upper half of memory as a negative number."""
        if not (isinstance(address, numbers.Integral) and _is_count(size)):
            raise UsageError(f"an address is an integer, and a size one from 0 up, not {address!r} and {size!r}")
        start, modulus = int(address), INTEGER_MODULI[self.address_type]
        if -modulus // 2 <= start < 0:
            start += modulus
        if not self._holds(start, start + int(size)):
            raise UsageError(f"{size:,} bytes at {start:#x} are out of bounds: the memory has {self.size:,} bytes")
        return start

    @property
    def hidden(self) -> range:
        """The addresses of the pages that hold arrays beyond `size`."""
        return self.store.machine.hidden if self.index == 0 else range(0)

    def _holds(self, start: int, end: int) -> bool:
        hidden = self.hidden
        return (start >= 0 and end <= self.size) or (hidden.start <= start and end <= hidden.stop)

    def __repr__(self) -> str:
        return f"<memory {self.index}>"


def _bytes_of(array: NDArray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data  # the narrow floats have no buffer format of their own


def _is_count(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and int(value) >= 0
