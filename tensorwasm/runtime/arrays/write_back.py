"""Copies an array into linear memory, and later copies back only the elements that have changed there.

Another thread may be storing to the rest of the array meanwhile, and a memory-mapped file must not be rewritten by a
run that only reads it. So each array has a snapshot of what was copied in: on the host, or as a part of the device's
baseline, or both. With a baseline, only the parts of an array that have changed come to the host.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from ... import abi
from ..memory import Memory
from ..values import NDArray, is_packed, packed_dtype
from .baseline import Baseline
from .gpu_array import AnyArray, GpuArray, layout_of, on_host

_CHUNK_BYTES = 4 << 20
_WORD_SIZES = (1, 2, 4, 8)


class Snapshot(Protocol):
    def has_changed(self) -> bool: ...

    def write_back(self) -> None: ...


def take_snapshot(
    memory: Memory, address: int, array: AnyArray, baseline: Baseline | None, may_come_back: bool
) -> Snapshot:
    """Also copies the array in. What the snapshot holds is what was copied, whatever other threads do."""
    if baseline and (is_on_same_gpu(memory, array) or not may_come_back):
        return _DeviceSnapshot(memory, address, array, baseline)
    return _HostSnapshot(memory, address, array, baseline)


def is_on_same_gpu(memory: Memory, array: AnyArray) -> bool:
    return isinstance(array, GpuArray) and array.is_direct(memory.store.device)


def _word_bytes(dtype: np.dtype[np.generic]) -> int:
    """What is compared and copied as one: a number, or else a byte, since each field of a record may have a writer."""
    return dtype.itemsize if dtype.itemsize in _WORD_SIZES and not dtype.names and dtype.kind not in "SUc" else 1


def _words(array: NDArray) -> NDArray:
    """Of an array that `is_packed`."""
    return array.reshape(-1).view(f"u{_word_bytes(array.dtype)}")


class _HostSnapshot:
    def __init__(self, memory: Memory, address: int, array: AnyArray, baseline: Baseline | None) -> None:
        self._memory = memory
        self._array = array
        self._baseline = baseline
        content = on_host(array)
        self._before = np.array(content, packed_dtype(content.dtype), order="C")
        self._span = range(address, address + self._before.nbytes)
        memory.write(address, self._before)

    def _chunks(self) -> Iterator[slice]:
        """Of the words that may have changed."""
        address, size = self._span.start, _word_bytes(self._before.dtype)
        for part in self._baseline.changed_parts(self._span) if self._baseline else [self._span]:
            first, end = (part.start - address) // size, abi.round_up(part.stop - address, size) // size
            for start in range(first, end, _CHUNK_BYTES // size):
                yield slice(start, min(start + _CHUNK_BYTES // size, end))

    def _changes(self) -> Iterator[tuple[slice, NDArray, NDArray]]:
        """For each chunk of words with a change: its place, its words now, and which of them have changed."""
        before = _words(self._before)
        for chunk in self._chunks():
            address = self._span.start + chunk.start * before.itemsize
            now = self._memory.read_array(address, before.dtype, before[chunk].shape)
            if (changed := now != before[chunk]).any():
                yield chunk, now, changed

    def has_changed(self) -> bool:
        return any(self._changes())

    def write_back(self) -> None:
        array, before = self._array, self._before
        if not isinstance(array, GpuArray) and is_packed(array):
            for chunk, now, changed in self._changes():
                np.copyto(_words(array)[chunk], now, where=True if changed.all() else changed)  # a mask is slow
            return
        now = before.copy()
        for chunk, words, _ in self._changes():
            _words(now)[chunk] = words
        words_in_element = before.itemsize // _word_bytes(before.dtype)
        changed = (_words(now) != _words(before)).reshape(*before.shape, words_in_element).any(axis=-1)
        if not isinstance(array, GpuArray):
            np.copyto(array, now, where=changed)
        elif changed.any():
            array.write(now, where=changed)


class _DeviceSnapshot:
    """For an array that needs none on the host: one that is only read, or that lies on the same GPU."""

    def __init__(self, memory: Memory, address: int, array: AnyArray, baseline: Baseline) -> None:
        self._memory = memory
        self._layout = layout_of(array)
        self._baseline = baseline
        self._span = range(address, address + self._layout.nbytes)
        memory.copy_in(address, array)

    def has_changed(self) -> bool:
        return self._baseline.has_changed(self._span)

    def write_back(self) -> None:
        if not self._baseline.changed_parts(self._span):
            return
        store, target, address = self._memory.store, self._layout.ctypes.data, self._span.start
        now, before = store.ready().memory_base(self._memory.index) + address, self._baseline.address_of(address)
        word = _word_bytes(self._layout.dtype)
        if (target | now) % word:
            word = 1
        store.merger.merge(target, now, before, word, len(self._span) // word)
