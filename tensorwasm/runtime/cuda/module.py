"""PTX that the driver has loaded, and the launches of its entries."""

from __future__ import annotations

import functools
import math
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...abi.targets import TARGETS
from ...errors import DeviceError, printable, warn
from ..device import Buffer, Launch, Shape
from ..ptx_text import PtxText
from . import assembling
from .buffers import CudaBuffer, ParameterBuffer
from .context import CudaContext
from .driver import Card, CudaError, bindings
from .graph import CudaGraph
from .stream import PinnedBuffer, Stream

_TARGET = re.compile(r"^\s*\.target\s+(sm_(\d+)(a?))", re.MULTILINE)
_PLAIN_HEADER = re.compile(r"^\.version (\d+)\.(\d+)\s+\.target sm_(\d+)\b", re.MULTILINE)
# The first PTX version that knows each card's own target.
_FIRST_VERSIONS = {target.capability: target.ptx_version for target in TARGETS.values() if target.name[-1] != "a"}
_FIRST_VERSIONS |= {87: (7, 4), 88: (7, 3), 103: (8, 8), 110: (9, 0), 121: (8, 8)}
_SERIAL_SUFFIX = "$call"  # of an entry that runs on one thread


@dataclass(slots=True)
class _Kernel:
    handle: Any
    registers: int
    max_threads: int
    static_shared_bytes: int
    allowed_shared_bytes: int  # dynamic; what is left of 48 KiB until the kernel opts in to more


class CudaModule:
    """Loaded `lazily`, each entry becomes a module of the driver's when it is first used."""

    def __init__(self, stream: Stream, ptx: str, lazily: bool = False) -> None:
        self._stream = stream
        self._context = context = stream.context
        _check_target(ptx, context.card)
        self._ptx = _for_own_clock(ptx, context.card)
        self._kernels: dict[str, _Kernel] = {}
        self._refitted: dict[tuple[str, int], CudaModule] = {}
        self._lock = threading.Lock()  # for the two buffers
        self._parameters = ParameterBuffer()
        self._pinned: PinnedBuffer | None = None
        self._handles: list[Any] = []  # of the driver's modules
        self._release = stream.release_with(self, functools.partial(_unload, context, self._handles))
        self._is_lazy = lazily
        if not lazily:
            self._handles.append(assembling.load(context, self._ptx))

    @functools.cached_property
    def _text(self) -> PtxText:
        return PtxText(self._ptx)

    def _ptx_for(self, entry: str) -> str:
        return self._text.for_entry(entry) if self._is_lazy else self._ptx

    def launch(self, entry: str, grid: Shape, block: Shape, params: bytes, shared_bytes: int) -> None:
        self.queue(entry, grid, block, params, shared_bytes)
        self.wait()

    def queue(self, entry: str, grid: Shape, block: Shape, params: bytes, shared_bytes: int) -> None:
        kernel = self._kernels.get(entry) or self._find(entry)
        if (threads := math.prod(block)) > kernel.max_threads:
            return self._refit(entry, kernel, threads).queue(entry, grid, block, params, shared_bytes)
        if shared_bytes > kernel.allowed_shared_bytes:
            self._allow_shared(entry, kernel, shared_bytes)
        with self._lock, self._stream.step("kernel", entry):
            self._stream.launch(kernel.handle, grid, block, shared_bytes, self._parameters.holding(params))

    def loop_graph(self, launches: Sequence[Launch]) -> CudaGraph:
        kernels = []
        for launch in launches:
            kernel = self._kernels.get(launch.entry) or self._find(launch.entry)
            if launch.shared_bytes > kernel.allowed_shared_bytes:
                self._allow_shared(launch.entry, kernel, launch.shared_bytes)
            kernels.append(kernel.handle)
        return CudaGraph(self._stream, kernels, launches)

    def registers(self, entry: str) -> int:
        return (self._kernels.get(entry) or self._find(entry)).registers

    def wait(self, source: Buffer | None = None, into: memoryview | None = None) -> None:
        with self._stream.step("wait"):
            if source and into:
                self._finish_and_read(source, into)
            else:
                self._stream.finish()

    def _finish_and_read(self, source: Buffer, into: memoryview) -> None:
        assert isinstance(source, CudaBuffer)
        source.check(0, size := into.nbytes)
        with self._lock:
            if not self._pinned or self._pinned.size < size:
                self._stream.finish()  # allocating may block, where Ctrl-C does not work
                self._pinned = PinnedBuffer(self._context, size)
            self._stream.finish((self._pinned.address, source.address, size))
            into[:] = self._pinned.view[:size]

    def free(self) -> None:
        for module in self._refitted.values():
            module.free()
        self._kernels.clear()
        if self._pinned:
            self._pinned.free()
            self._pinned = None
        self._release()

    def _refit(self, entry: str, kernel: _Kernel, threads: int) -> CudaModule:
        """Loads the PTX again with a bound on the entry's block, so that the driver gives a thread fewer registers."""
        if (entry, threads) not in self._refitted:
            problem = (
                f"{entry} uses {kernel.registers} registers a thread and can have {kernel.max_threads} threads "
                f"in a block on the {self._context.card.name}, not {threads}"
            )
            unbounded = rf"(\.entry\s+{re.escape(entry)}\s*\([^)]*\))(?=\s*\{{)"
            ptx, found = re.subn(unbounded, rf"\1 .maxntid {threads}, 1, 1", self._ptx_for(entry))
            if not found:
                raise DeviceError(f"{problem}; use a smaller block")
            self._refitted[entry, threads] = CudaModule(self._stream, ptx)
            warn(f"{problem}, so it was assembled again with fewer registers; a smaller block may be faster")
        return self._refitted[entry, threads]

    def _find(self, entry: str) -> _Kernel:
        if not self._release.alive:
            raise DeviceError("this module has been unloaded")
        if self._is_lazy:
            self._handles.append(assembling.load(self._context, self._ptx_for(entry), entry.endswith(_SERIAL_SUFFIX)))
        try:
            handle = self._context.call("cuModuleGetFunction", self._handles[-1], entry.encode())
        except CudaError as error:
            if error.status != "NOT_FOUND":
                raise
            raise DeviceError(f"this PTX has no entry named {printable(entry)}") from None
        names = ("NUM_REGS", "MAX_THREADS_PER_BLOCK", "SHARED_SIZE_BYTES", "MAX_DYNAMIC_SHARED_SIZE_BYTES")
        needs = (self._context.call("cuFuncGetAttribute", _attribute(name), handle) for name in names)
        return self._kernels.setdefault(entry, _Kernel(handle, *needs))

    def _allow_shared(self, entry: str, kernel: _Kernel, shared_bytes: int) -> None:
        card = self._context.card
        if (needed := kernel.static_shared_bytes + shared_bytes) > card.shared_bytes:
            raise DeviceError(
                f"{entry} needs {needed:,} bytes of shared memory, and the {card.name} gives a block "
                f"{card.shared_bytes:,}"
            )
        limit = _attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES")
        self._context.call("cuFuncSetAttribute", kernel.handle, limit, shared_bytes)
        kernel.allowed_shared_bytes = shared_bytes


def _check_target(ptx: str, card: Card) -> None:
    """A plain target runs on every later card, and one that ends in `a` only on its own."""
    if target := _TARGET.search(ptx):
        name, capability, specific = target[1], int(target[2]), target[3]
        if capability > card.capability or (specific and capability != card.capability):
            raise DeviceError(
                f"this PTX is for {name}, which the {card.name} (sm_{card.capability}) cannot run; "
                "compile it again with that card's --arch"
            )


def _for_own_clock(ptx: str, card: Card) -> str:
    """The clock that a timeout reads is specified only for PTX whose target is the card's own, so it is given that."""
    header = _PLAIN_HEADER.search(ptx)
    if "%globaltimer" not in ptx or not header or int(header[3]) == card.capability:
        return ptx
    if card.capability not in _FIRST_VERSIONS:
        raise DeviceError(
            f"a timeout needs PTX for the {card.name}'s own target, and this TensorWasm does not know "
            f"sm_{card.capability}; compile without a timeout"
        )
    major, minor = max((int(header[1]), int(header[2])), _FIRST_VERSIONS[card.capability])
    return f"{ptx[: header.start()]}.version {major}.{minor}\n.target sm_{card.capability}{ptx[header.end() :]}"


def _unload(context: CudaContext, handles: list[Any]) -> None:
    while handles:
        context.call("cuModuleUnload", handles.pop())


def _attribute(name: str) -> Any:
    return getattr(bindings().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
