"""Copies an array into linear memory, and later copies back only the elements that have changed there.

Another thread may be storing to the rest of the array meanwhile, and a memory-mapped file must not be rewritten by a
run that only reads it. So each array has a snapshot of what was copied in, on the host or on its GPU.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from ..memory import Memory
from ..values import NDArray, is_packed, packed_dtype
from .gpu_array import AnyArray, GpuArray, on_host

_CHUNK_BYTES = 4 << 20
_WORD_SIZES = (1, 2, 4, 8)


class Snapshot(Protocol):
    def has_changed(self) -> bool: ...

    def write_back(self) -> None: ...


def take_snapshot(memory: Memory, address: int, array: AnyArray) -> Snapshot:
    """Also copies the array in, from the snapshot, so that the two are the same whatever other threads do."""
    if isinstance(array, GpuArray) and array.is_direct(memory.store.device):
        return _GpuSnapshot(memory, address, array)
    return _HostSnapshot(memory, address, array)


def _word_bytes(dtype: np.dtype[np.generic]) -> int:
    """What is compared and copied as one: a number, or else a byte, since each field of a record may have a writer."""
    return dtype.itemsize if dtype.itemsize in _WORD_SIZES and not dtype.names and dtype.kind not in "SUc" else 1


def _words(array: NDArray) -> NDArray:
    """Of an array that `is_packed`."""
    return array.reshape(-1).view(f"u{_word_bytes(array.dtype)}")


class _HostSnapshot:
    def __init__(self, memory: Memory, address: int, array: AnyArray) -> None:
        self._memory = memory
        self._address = address
        self._array = array
        content = on_host(array)
        self._before = np.array(content, packed_dtype(content.dtype), order="C")
        memory.write(address, self._before)

    def _changes(self) -> Iterator[tuple[slice, NDArray, NDArray]]:
        """For each chunk of words with a change: its place, its words now, and which of them have changed."""
        before = _words(self._before)
        step = _CHUNK_BYTES // before.itemsize
        for start in range(0, before.size, step):
            chunk = slice(start, start + step)
            now = self._memory.read_array(self._address + start * before.itemsize, before.dtype, before[chunk].shape)
            if (changed := now != before[chunk]).any():
                yield chunk, now, changed

    def has_changed(self) -> bool:
        return any(self._changes())

    def write_back(self) -> None:
        array, before = self._array, self._before
        if not isinstance(array, GpuArray) and is_packed(array):
            for chunk, now, changed in self._changes():
                np.copyto(_words(array)[chunk], now, where=changed)
            return
        now = self._memory.read_array(self._address, before.dtype, before.shape)
        words_in_element = before.itemsize // _word_bytes(before.dtype)
        changed = (_words(now) != _words(before)).reshape(*before.shape, words_in_element).any(axis=-1)
        if not isinstance(array, GpuArray):
            np.copyto(array, now, where=changed)
        elif changed.any():
            array.write(now, where=changed)


class _GpuSnapshot:
    def __init__(self, memory: Memory, address: int, array: GpuArray) -> None:
        self._memory = memory
        self._address = address
        self._outline = outline = array.outline
        self._before = GpuArray.empty(array.context, outline.dtype, outline.shape, outline.nbytes)
        array.copy_to(self._before.outline.ctypes.data)
        memory.copy_in(address, self._before)

    def has_changed(self) -> bool:
        return self._memory.store.merger.differs(*self._operands())

    def write_back(self) -> None:
        self._memory.store.merger.merge(self._outline.ctypes.data, *self._operands())

    def _operands(self) -> tuple[int, int, int, int]:
        now = self._memory.store.ready().memory_base(self._memory.index) + self._address
        word = _word_bytes(self._outline.dtype)
        if (self._outline.ctypes.data | now) % word:
            word = 1
        return now, self._before.outline.ctypes.data, word, self._outline.nbytes // word
