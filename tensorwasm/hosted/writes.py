"""Finds the pages of a hosted memory that the CPU has written since it was last asked.

Linux 6.7 and later keep that count themselves: pages are write-protected through a userfaultfd in its asynchronous
mode, which takes no signal and sees the kernel's own writes too, and `PAGEMAP_SCAN` lists and protects them again.
Elsewhere the memory is compared with a shadow copy.
"""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import platform
import struct
import sys
import weakref
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from ..runtime.values import NDArray

PAGE = 4096
_CHUNK = 1 << 20

_USERFAULTFD = {"x86_64": 323, "aarch64": 282}  # the system call
_USER_MODE_ONLY = 1
_API = 0xAA
_WP_UNPOPULATED = 1 << 13
_WP_ASYNC = 1 << 15
_UFFDIO_API = 0xC018AA3F
_UFFDIO_REGISTER = 0xC020AA00
_UFFDIO_WRITEPROTECT = 0xC018AA06
_PAGEMAP_SCAN = 0xC0606610
_REGISTER_FOR_WP = 2
_PROTECT_AND_CHECK = 3
_IS_WRITTEN = 2
_REGIONS_AT_ONCE = 512


class Writes(Protocol):
    """Of one memory, which may grow but stays where it is. Ranges are of its own addresses, in whole pages of Wasm."""

    def watch(self, memory: NDArray, span: range) -> None:
        """From now on, and as it is now."""

    def written(self, memory: NDArray, span: range) -> Iterator[range]:
        """Within a span that is watched. It may name more than has changed."""

    def store(self, memory: NDArray, start: int, content: NDArray) -> None:
        """A write that does not count. Nothing has been written since `written` was asked."""


def watcher() -> Writes:
    try:
        return KernelWrites()
    except OSError:
        return ShadowWrites()


def runs(flags: NDArray, unit: int, start: int = 0) -> list[range]:
    """The addresses of each run of true flags."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)) * unit + start
    return [range(first, end) for first, end in edges.reshape(-1, 2).tolist()]


def differing_pages(content: NDArray, other: NDArray | int, start: int) -> list[range]:
    words, others = content.view(np.uint64), other if isinstance(other, int) else other.view(np.uint64)
    return runs((words != others).reshape(-1, PAGE // 8).any(axis=1), PAGE, start)


def chunks(span: range) -> Iterator[slice]:
    """Each lies in one aligned stretch, which fits the CPU's cache."""
    for start in range(span.start - span.start % _CHUNK, span.stop, _CHUNK):
        yield slice(max(start, span.start), min(start + _CHUNK, span.stop))


class ShadowWrites:
    def __init__(self) -> None:
        self._shadows: dict[int, NDArray] = {}

    def _shadow(self, chunk: slice) -> NDArray:
        number, start = divmod(chunk.start, _CHUNK)
        if number not in self._shadows:
            self._shadows[number] = np.zeros(_CHUNK, np.uint8)
        return self._shadows[number][start : start + chunk.stop - chunk.start]

    def watch(self, memory: NDArray, span: range) -> None:
        for chunk in chunks(span):
            if memory[chunk].max():  # or else the shadow need not be touched
                self._shadow(chunk)[:] = memory[chunk]

    def written(self, memory: NDArray, span: range) -> Iterator[range]:
        for chunk in chunks(span):
            shadow = self._shadow(chunk)
            for pages in differing_pages(memory[chunk], shadow, chunk.start):
                shadow[pages.start - chunk.start : pages.stop - chunk.start] = memory[pages.start : pages.stop]
                yield pages

    def store(self, memory: NDArray, start: int, content: NDArray) -> None:
        memory[start : start + content.size] = content
        for chunk in chunks(range(start, start + content.size)):
            self._shadow(chunk)[:] = memory[chunk]


class KernelWrites:
    """Making one raises OSError where the system cannot do this."""

    def __init__(self) -> None:
        if sys.platform != "linux" or platform.machine() not in _USERFAULTFD:
            raise OSError("there is no userfaultfd")
        self._faults = ctypes.CDLL(None).syscall(_USERFAULTFD[platform.machine()], os.O_CLOEXEC | _USER_MODE_ONLY)
        if self._faults < 0:
            raise OSError("a userfaultfd is not allowed")
        weakref.finalize(self, os.close, self._faults)
        self._owner = os.getpid()
        self._control(self._faults, _UFFDIO_API, _API, _WP_UNPOPULATED | _WP_ASYNC, 0)
        self._pagemap = os.open("/proc/self/pagemap", os.O_RDONLY | os.O_CLOEXEC)
        weakref.finalize(self, os.close, self._pagemap)
        self._regions = np.zeros((_REGIONS_AT_ONCE, 3), np.uint64)
        self._try_out()

    def _try_out(self) -> None:
        """A missed write would be a wrong result, and some sandboxes accept calls that they do not carry out."""
        size = mmap.PAGESIZE
        memory, span = np.frombuffer(mmap.mmap(-1, 2 * size, mmap.MAP_PRIVATE), np.uint8), range(2 * size)
        self.watch(memory, span)
        memory[size] = 1
        if [list(self.written(memory, span)) for _ in range(2)] != [[range(size, 2 * size)], []]:
            raise OSError("writes are not tracked")

    def watch(self, memory: NDArray, span: range) -> None:
        self._control(self._faults, _UFFDIO_REGISTER, memory.ctypes.data + span.start, len(span), _REGISTER_FOR_WP, 0)
        self._protect(memory, span, True)

    def _protect(self, memory: NDArray, span: range, is_protected: bool) -> None:
        self._control(self._faults, _UFFDIO_WRITEPROTECT, memory.ctypes.data + span.start, len(span), is_protected)

    def written(self, memory: NDArray, span: range) -> Iterator[range]:
        base, found = memory.ctypes.data, (self._regions.ctypes.data, _REGIONS_AT_ONCE)
        start, end = base + span.start, base + span.stop
        while start < end:
            fields = (96, _PROTECT_AND_CHECK, start, end, 0, *found, 0, 0, _IS_WRITTEN, 0, _IS_WRITTEN)
            count, answer = self._control(self._pagemap, _PAGEMAP_SCAN, *fields)
            yield from [range(first - base, last - base) for first, last, _ in self._regions[:count].tolist()]
            start = answer[4]

    def store(self, memory: NDArray, start: int, content: NDArray) -> None:
        """Unprotecting first spares a fault for each page. If that fails, the pages only count as written."""
        end = start + content.size
        pages = range(start - start % mmap.PAGESIZE, end + -end % mmap.PAGESIZE)
        with contextlib.suppress(OSError):
            self._protect(memory, pages, False)
        memory[start:end] = content
        with contextlib.suppress(OSError):
            self._protect(memory, pages, True)

    def _control(self, descriptor: int, request: int, *fields: int) -> tuple[int, tuple[int, ...]]:
        """An ioctl on a structure of 64-bit fields. Gives its result, and the fields as it has left them."""
        import fcntl  # which Windows lacks

        if os.getpid() != self._owner:
            raise OSError("after a fork, the descriptors still stand for the parent's memory")
        layout = struct.Struct(f"{len(fields)}Q")
        structure = bytearray(layout.pack(*fields))
        return fcntl.ioctl(descriptor, request, structure), layout.unpack(structure)
