"""The WASI of a compiled instance: standard streams, arguments, variables, clocks and random bytes, and no files.

A pointer that is out of bounds is a trap, as under wasmtime.
"""

from __future__ import annotations

import codecs
import functools
import io
import itertools
import os
import struct
import sys
import time
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any

from ...abi import traps
from ...abi.declarations import Declarations
from ...abi.wasi import (
    CLOCK_EVENT,
    IS_ABSOLUTE,
    OTHERWISE_IN_UNSTABLE,
    PREVIEW_1,
    REALTIME,
    SUBSCRIPTION,
    Wasi,
    is_function,
    whole_arguments,
)
from ...errors import Exit, Trap, UsageError
from ..machine import HostFunction, Machine, is_in_reach


class Errno(IntEnum):
    SUCCESS = 0
    BADF = 8
    INVAL = 28
    IO = 29
    NOSYS = 52
    NOTDIR = 54
    NOTSOCK = 57
    NOTSUP = 58
    PIPE = 64
    SPIPE = 70


_CLOCKS = range(4)
_UNKNOWN_TYPE, _CHARACTER_DEVICE = 0, 2
_RIGHT_TO_READ, _RIGHT_TO_WRITE = 1 << 1, 1 << 6
_MOST_VECTORS = 1024  # of one read or write; libc carries on after a short one
_MOST_BYTES = 1 << 30
_MOST_READ_BYTES = 1 << 20
_LONGEST_SLEEP = 1e9  # seconds; `time.sleep` refuses much more

_EVENT = struct.Struct("<QHB5xQH6x")  # user data, error, kind, bytes ready, flags

# What the other functions give for a descriptor that is open, by how their names start.
_REFUSALS = (
    (("fd_seek", "fd_tell", "fd_pread", "fd_pwrite"), Errno.SPIPE),
    (("path_", "fd_readdir"), Errno.NOTDIR),
    (("sock_",), Errno.NOTSOCK),
    (("fd_",), Errno.BADF),
)


def wasi_functions(declarations: Declarations, wasi: Wasi) -> dict[int, HostFunction]:
    """By the index of each of WASI's imports. They share their state, so they are for one instance."""
    if not isinstance(wasi, Wasi):
        raise UsageError(f"wasi is a tw.Wasi, not {wasi!r:.60}")
    if wasi.dirs:
        raise UsageError("a compiled instance has no files; to give a module folders, run it with tw.instantiate")
    process = _Process(wasi)
    functions: dict[int, HostFunction] = {}
    for index, function in enumerate(declarations.functions):
        if (source := function.imported) and is_function(function):
            serve = getattr(process, source.name, None)
            if serve and source.module != PREVIEW_1 and source.name in OTHERWISE_IN_UNSTABLE:
                serve = _not_implemented
            serve = serve or functools.partial(process.refuse, source.name)
            functions[index] = functools.partial(_call, serve, source.name, bool(declarations.memories))
    return functions


def _call(serve: Callable[..., Errno], name: str, has_memory: bool, machine: Machine, args: Sequence[int]) -> list[int]:
    return [int(serve(_Guest(machine, has_memory), *whole_arguments(name, args)))]


def _not_implemented(*_: Any) -> Errno:
    return Errno.NOSYS


class _Guest:
    """The caller's memory 0, and its limit on time."""

    def __init__(self, machine: Machine, has_memory: bool) -> None:
        self.timeout = machine.linkage.timeout
        self._machine = machine
        self._has_memory = has_memory

    def check(self, address: int, size: int) -> None:
        if not (self._has_memory and is_in_reach(self._machine, address, size)):
            raise Trap(traps.MEMORY_BOUNDS)

    def read(self, address: int, size: int) -> bytes:
        self.check(address, size)
        content = bytearray(size)
        if size:
            self._machine.read(0, address, memoryview(content))
        return bytes(content)

    def write(self, address: int, content: bytes) -> None:
        self.check(address, len(content))
        if content:
            self._machine.write(0, address, content)

    def store(self, address: int, layout: str, *values: int) -> Errno:
        self.write(address, struct.pack(f"<{layout}", *values))
        return Errno.SUCCESS

    def vectors(self, address: int, count: int) -> list[tuple[int, int]]:
        """The address and size of each buffer."""
        vectors, room = [], _MOST_BYTES
        for start, size in struct.iter_unpack("<II", self.read(address, 8 * min(count, _MOST_VECTORS))):
            if size:
                self.check(start, size)
                vectors.append((start, min(size, room)))
                room -= min(size, room)
        return vectors


class _Stream:
    """One of Python's standard streams. It is looked up at each use, so it can be redirected, as in a notebook."""

    def __init__(self, name: str) -> None:
        self.is_input = name == "stdin"
        self._name = name
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")  # a write may end within a character
        self._unread = b""

    @property
    def file_type(self) -> int:
        """Standard output passes for a terminal, or libc would hold lines back until an exit that may never come."""
        stream = getattr(sys, self._name)
        is_terminal = self._name == "stdout" or (stream is not None and not stream.closed and stream.isatty())
        return _CHARACTER_DEVICE if is_terminal else _UNKNOWN_TYPE

    def write(self, content: bytes) -> None:
        if (stream := getattr(sys, self._name)) is None:
            return
        if hasattr(stream, "buffer"):
            stream.flush()  # what Python has printed comes first
            stream.buffer.write(content)
        else:
            stream.write(self._decoder.decode(content))
        stream.flush()

    def read(self, size: int) -> bytes:
        """Waits only until there is something to give."""
        if (stream := getattr(sys, self._name)) is None or not size:
            return b""
        if isinstance(binary := getattr(stream, "buffer", None), io.BufferedIOBase):
            return binary.read1(size)
        self._unread = self._unread or stream.readline(size).encode(errors="replace")
        content, self._unread = self._unread[:size], self._unread[size:]
        return content


class _Process:
    """A method that is named after a function of WASI is that function."""

    def __init__(self, wasi: Wasi) -> None:
        self._args = [f"{arg}\0".encode() for arg in wasi.args]
        self._variables = [f"{name}={value}\0".encode() for name, value in wasi.env.items()]
        self._streams = dict(enumerate(map(_Stream, ("stdin", "stdout", "stderr"))))
        self._start = time.monotonic_ns()

    def refuse(self, name: str, _: _Guest, *args: int) -> Errno:
        descriptor = args[2] if name == "path_symlink" else args[0]
        for prefixes, errno in _REFUSALS:
            if name.startswith(prefixes):
                return errno if descriptor in self._streams else Errno.BADF
        return Errno.NOTSUP

    def proc_exit(self, _: _Guest, status: int) -> Errno:
        raise Exit(status - (status >> 31 << 32))

    def sched_yield(self, _: _Guest) -> Errno:
        return Errno.SUCCESS

    def random_get(self, guest: _Guest, address: int, size: int) -> Errno:
        guest.check(address, size)
        guest.write(address, os.urandom(size))
        return Errno.SUCCESS

    # Arguments and variables

    def args_sizes_get(self, guest: _Guest, count: int, size: int) -> Errno:
        return _store_sizes(guest, self._args, count, size)

    def args_get(self, guest: _Guest, pointers: int, text: int) -> Errno:
        return _store_strings(guest, self._args, pointers, text)

    def environ_sizes_get(self, guest: _Guest, count: int, size: int) -> Errno:
        return _store_sizes(guest, self._variables, count, size)

    def environ_get(self, guest: _Guest, pointers: int, text: int) -> Errno:
        return _store_strings(guest, self._variables, pointers, text)

    # Clocks

    def _now(self, clock: int) -> int:
        """In nanoseconds. All but the calendar's clock count from when the instance was made."""
        return time.time_ns() if clock == REALTIME else time.monotonic_ns() - self._start

    def clock_res_get(self, guest: _Guest, clock: int, result: int) -> Errno:
        if clock not in _CLOCKS:
            return Errno.INVAL
        seconds = time.get_clock_info("time" if clock == REALTIME else "monotonic").resolution
        return guest.store(result, "Q", max(round(seconds * 1e9), 1))

    def clock_time_get(self, guest: _Guest, clock: int, _precision: int, result: int) -> Errno:
        return guest.store(result, "Q", self._now(clock)) if clock in _CLOCKS else Errno.INVAL

    def poll_oneoff(self, guest: _Guest, subscriptions: int, events: int, count: int, result: int) -> Errno:
        """This is how a program sleeps. A stream always counts as ready."""
        waits: list[tuple[int, bytes]] = []  # nanoseconds, and the event that comes then
        for data, kind, source, until, _, flags in SUBSCRIPTION.iter_unpack(
            guest.read(subscriptions, count * SUBSCRIPTION.size)
        ):
            if kind != CLOCK_EVENT:
                errno = Errno.SUCCESS if source in self._streams else Errno.BADF
                waits.append((0, _EVENT.pack(data, errno, kind, 1, 0)))
            elif source in _CLOCKS:
                wait = max(until - self._now(source), 0) if flags & IS_ABSOLUTE else until
                waits.append((wait, _EVENT.pack(data, Errno.SUCCESS, kind, 0, 0)))
            else:
                return Errno.INVAL
        if not waits:
            return Errno.INVAL
        shortest = min(wait for wait, _ in waits)
        time.sleep(min(shortest / 1e9, guest.timeout or _LONGEST_SLEEP))  # the call then finds that its time is up
        ready = [event for wait, event in waits if wait == shortest]
        guest.write(events, b"".join(ready))
        return guest.store(result, "I", len(ready))

    # Streams

    def fd_write(self, guest: _Guest, descriptor: int, vectors: int, count: int, result: int) -> Errno:
        if not (stream := self._streams.get(descriptor)) or stream.is_input:
            return Errno.BADF
        guest.check(result, 4)
        content = b"".join(guest.read(*vector) for vector in guest.vectors(vectors, count))
        try:
            stream.write(content)
        except (OSError, ValueError) as error:  # the second if it is closed
            return Errno.PIPE if isinstance(error, BrokenPipeError) else Errno.IO
        return guest.store(result, "I", len(content))

    def fd_read(self, guest: _Guest, descriptor: int, vectors: int, count: int, result: int) -> Errno:
        if not (stream := self._streams.get(descriptor)) or not stream.is_input:
            return Errno.BADF
        guest.check(result, 4)
        buffers = guest.vectors(vectors, count)
        try:
            content = stream.read(min(sum(size for _, size in buffers), _MOST_READ_BYTES))
        except (OSError, ValueError):
            return Errno.IO
        rest = content
        for address, size in buffers:
            guest.write(address, rest[:size])
            rest = rest[size:]
        return guest.store(result, "I", len(content))

    def fd_close(self, _: _Guest, descriptor: int) -> Errno:
        """Python's own stream stays open."""
        return Errno.SUCCESS if self._streams.pop(descriptor, None) else Errno.BADF

    def fd_renumber(self, _: _Guest, descriptor: int, to: int) -> Errno:
        if descriptor not in self._streams or to not in self._streams:
            return Errno.BADF
        self._streams[to] = self._streams.pop(descriptor)
        return Errno.SUCCESS

    def fd_fdstat_get(self, guest: _Guest, descriptor: int, result: int) -> Errno:
        if not (stream := self._streams.get(descriptor)):
            return Errno.BADF
        rights = _RIGHT_TO_READ if stream.is_input else _RIGHT_TO_WRITE
        return guest.store(result, "B7xQQ", stream.file_type, rights, rights)

    def fd_filestat_get(self, guest: _Guest, descriptor: int, result: int) -> Errno:
        if not (stream := self._streams.get(descriptor)):
            return Errno.BADF
        return guest.store(result, "16xB47x", stream.file_type)


def _store_sizes(guest: _Guest, strings: Sequence[bytes], count: int, size: int) -> Errno:
    guest.store(count, "I", len(strings))
    return guest.store(size, "I", sum(map(len, strings)))


def _store_strings(guest: _Guest, strings: Sequence[bytes], pointers: int, text: int) -> Errno:
    guest.write(text, b"".join(strings))
    starts = itertools.accumulate(map(len, strings), initial=text)
    return guest.store(pointers, f"{len(strings)}I", *itertools.islice(starts, len(strings)))
