"""The host's part in a matmul: its checks, for the kernels have none, and its launches."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from ... import abi
from ...abi import traps
from ...abi.costs import Gpu
from ...abi.manifest import MatmulKernels, TiledKernel
from ...abi.regions import Region, overlap
from ...errors import DeviceError, OutOfMemory, warn
from ..device import Device
from ..launcher import Launcher
from ..machine import MatmulCall
from ..values import DTYPES
from ..workspace import Workspace
from .engine_check import find_fault
from .tensor_maps import CHUNK, Boxed, MatmulMaps

# Blocks that keep a large GPU busy. It is not the device's own count, so that every device adds in the same order.
_ENOUGH_BLOCKS = 128
_OPERAND_COST = 128  # of bringing an element of A or B to a block, in multiply-adds; a fit to the cost model
_LEAST_SPLIT_STEPS = 8  # along K; fewer would not pay for filling the pipeline and adding up afterwards
_LONGEST_MAPPED_SIDE = 1 << 30  # TMA's coordinates are i32s, and those of a box at the edge lie beyond it
_C_BOX_ROWS = 16  # a warp's
_CHECKING_BLOCKS = 2  # so few that each block of a wgmma kernel makes several tiles, even of a small matmul


def bytes_of(type: str) -> int:
    return DTYPES["f32" if type == "tf32" else type].itemsize


def _parts(size: int, each: int) -> int:
    return -(-size // each)


def trap_of(call: MatmulCall, memory_bytes: int, has_output: bool = True) -> str | None:
    """The kind of trap that the call ends in, if any. An empty matrix is nowhere."""
    _, inputs, output, layout = call.name.split(".")

    def matrix(address: int, shape: tuple[int, int], stride: int, type: str, order: str) -> Region:
        size, (rows, columns) = bytes_of(type), shape[::-1] if order == "t" else shape
        return Region(address, columns * size, inner=((stride * size, rows),))

    a = matrix(call.a, (call.m, call.k), call.lda, inputs, layout[0])
    b = matrix(call.b, (call.k, call.n), call.ldb, inputs, layout[1])
    c = matrix(call.c, (call.m if has_output else 0, call.n), call.ldc, output, "n")
    if any(not operand.is_empty and operand.bounds()[1] > memory_bytes for operand in (a, b, c)):
        return traps.MEMORY_BOUNDS
    if c.is_empty:
        return None
    repeats_itself = call.m > 1 and call.ldc < call.n
    if repeats_itself or overlap(a, c, math.inf) or overlap(b, c, math.inf):
        return traps.MATMUL_OVERLAP
    return None


def output_bytes(call: MatmulCall) -> int:
    """From the first element of C to the end of its last, which there must be."""
    return ((call.m - 1) * call.ldc + call.n) * bytes_of(call.name.split(".")[2])


class Schedule(NamedTuple):
    kernel: TiledKernel
    tiles: int
    splits: int
    span: int  # of K, for each split


def schedule(matmul: MatmulKernels, m: int, n: int, k: int, multiprocessors: int) -> Schedule:
    """The tile with which the busiest multiprocessor ends soonest. If that leaves most of them idle, K is split.

    Tiles run in waves, and a last wave that is nearly empty takes as long as a full one.
    """

    def count(kernel: TiledKernel) -> int:
        return _parts(m, kernel.tile[0]) * _parts(n, kernel.tile[1])

    def cost(kernel: TiledKernel) -> int:
        rows, columns, _ = kernel.tile
        return _parts(count(kernel), multiprocessors) * (rows * columns + _OPERAND_COST * (rows + columns))

    kernel = min(matmul.kernels, key=cost)
    tiles, step = count(kernel), kernel.tile[2]
    wanted = min(_ENOUGH_BLOCKS // tiles, k // (step * _LEAST_SPLIT_STEPS)) if matmul.reduce else 1
    if wanted <= 1:
        return Schedule(kernel, tiles, 1, k)
    span = abi.round_up(_parts(k, wanted), step)
    return Schedule(kernel, tiles, _parts(k, span), span)


def _on_mma(matmul: MatmulKernels) -> MatmulKernels:
    assert matmul.fallback
    return replace(matmul, engine="mma", kernels=(matmul.fallback,), fallback=None)


class _Job(NamedTuple):
    """A matmul whose operands the kernels can read. Each matrix is a pointer and a stride."""

    matmul: MatmulKernels
    sizes: tuple[int, int, int]
    a: tuple[int, int]
    b: tuple[int, int]
    c: tuple[int, int]
    accumulate: int
    splits: int
    span: int

    @property
    def c_bytes(self) -> int:
        return bytes_of(self.matmul.name.split(".")[2])

    def boxed(self, kernel: TiledKernel) -> list[Boxed]:
        """A, B and, if TMA can store it, C. TMA stores whole chunks, so it would overrun a row that ends within one."""
        (m, n, k), (bm, bn, bk), size = self.sizes, kernel.tile, bytes_of(self.matmul.inputs)
        (a, lda), (b, ldb), (c, ldc), layout = self.a, self.b, self.c, self.matmul.layout
        matrices = [
            Boxed(a, m, k, lda, size, bm) if layout[0] == "n" else Boxed(a, k, m, lda, size, bk),
            Boxed(b, n, k, ldb, size, bn) if layout[1] == "t" else Boxed(b, k, n, ldb, size, bk),
        ]
        stride_bytes = ldc * self.c_bytes if m > 1 else 0
        if self.splits == 1 and not any(x % CHUNK for x in (c, n * self.c_bytes, stride_bytes)):
            matrices.append(Boxed(c, m, n, ldc, self.c_bytes, _C_BOX_ROWS))
        return matrices


class Multiplier:
    """Runs matmuls. It keeps the buffers for repacked operands and partial sums from one to the next."""

    def __init__(self, launcher: Launcher, device: Device, arch: str, persistent_blocks: int | None = None) -> None:
        """Tiles are chosen for the card that `arch` stands for, so that every device adds in the same order."""
        self._arch = arch
        self._launcher = launcher
        self._device = device
        self._workspace = Workspace(device)
        self._maps = MatmulMaps(device)
        self._persistent_blocks = persistent_blocks or device.multiprocessors
        self._checked: dict[str, MatmulKernels] = {}

    @property
    def freed(self) -> int:
        """As of a `Workspace`, with the tensor maps that others have replaced."""
        return self._workspace.freed + self._maps.freed

    def checked(self, matmul: MatmulKernels) -> MatmulKernels:
        """The matmul to run. On a GPU, the first use of a wgmma one checks its kernels, and takes mma if they fail."""
        if not (matmul.fallback and self._device.model):
            return matmul
        if matmul.name not in self._checked:
            multiply = Multiplier(self._launcher, self._device, self._arch, _CHECKING_BLOCKS)._run
            if fault := find_fault(matmul, self._device, multiply):
                problem = f"{matmul.name}: the wgmma engine failed its check on the {self._device.model} ({fault})"
                matmul = _on_mma(matmul)
                if fault := find_fault(matmul, self._device, multiply):
                    raise DeviceError(f"{problem}, and so did mma ({fault}); try --engine wmma")
                warn(f"{problem}, so it runs on mma, which passed; --engine mma has larger tiles and needs no check")
            self._checked[matmul.name] = matmul
        return self._checked[matmul.name]

    def run(self, matmul: MatmulKernels, call: MatmulCall, base: int = 0) -> None:
        """`base` plus each of the call's addresses is a device pointer. The caller has checked bounds and overlap."""
        if call.m * call.n and (call.k or not call.accumulate):
            self._run(self.checked(matmul), call, base)

    def _run(self, matmul: MatmulKernels, call: MatmulCall, base: int = 0) -> None:
        m, n, k = call.m, call.n, call.k
        if matmul.fallback and max(m, n, k) > _LONGEST_MAPPED_SIDE:
            warn(f"{matmul.name}: a side of {max(m, n, k):,} is too long for the wgmma engine, so it runs on mma")
            matmul = _on_mma(matmul)
        c, accumulate = ((base + call.c) % 2**64, call.ldc), int(call.accumulate)
        if not k and matmul.engine == "wgmma":  # no map is empty, but the sum of no splits is zero
            assert matmul.reduce
            self._launcher.queue_threads(matmul.reduce, m * n, [m, n, 0, 0, 0, *c, 0])
            return
        a = self._operand(matmul, 0, (base + call.a) % 2**64, (m, k), call.lda)
        b = self._operand(matmul, 1, (base + call.b) % 2**64, (k, n), call.ldb)
        kernel, _, splits, span = schedule(matmul, m, n, k, Gpu.nearest(self._arch).multiprocessors)
        job = _Job(matmul, (m, n, k), a, b, c, accumulate, splits, span)
        if splits == 1:
            self._queue(self._tuned(kernel, job), job)
            return
        assert matmul.reduce
        sum_bytes = max(bytes_of(matmul.inputs), 4)
        stride = abi.round_up(n, CHUNK // sum_bytes)
        partials = self._workspace.reserve("partials", splits * m * stride * sum_bytes).address
        self._queue(kernel, job._replace(c=(partials, stride), accumulate=0))
        self._launcher.queue_threads(matmul.reduce, m * n, [m, n, splits, partials, stride, *c, accumulate])

    def _queue(self, kernel: TiledKernel, job: _Job) -> None:
        blocks = _parts(job.sizes[0], kernel.tile[0]) * _parts(job.sizes[1], kernel.tile[1])
        operands = [*job.a, *job.b]
        if kernel.has_maps:
            blocks, matrices = min(blocks, self._persistent_blocks), job.boxed(kernel)
            operands = [self._maps.pointer_to(*matrices), len(matrices) - 2]
        args = [*job.sizes, *operands, *job.c, job.accumulate, job.span]
        self._launcher.queue(kernel.entry, (blocks, job.splits, 1), (kernel.threads, 1, 1), args)

    def _tuned(self, default: TiledKernel, job: _Job) -> TiledKernel:
        """Every wgmma tile adds an element's terms in the same order, so the choice changes no bit."""
        if not default.has_maps or not (model := self._device.model):
            return default
        from . import tuning  # it brings the cache with it

        if not tuning.is_wanted(job.matmul, *job.sizes):
            return default
        key, (m, n, _) = tuning.key_of(model, job.matmul, default, *job.sizes), job.sizes
        if (known := tuning.recall(key, job.matmul)) or self._launcher.has_deadline:
            return known or default
        try:
            scratch = self._device.allocate(m * n * job.c_bytes)
        except OutOfMemory:
            warn(f"{job.matmul.name}: the GPU has no room for a scratch C to tune with, so the default tile runs")
            return default

        def trial(kernel: TiledKernel) -> None:
            self._queue(kernel, job._replace(c=(scratch.address, n)))
            self._launcher.finish()

        try:
            return tuning.tune(key, job.matmul, default, trial)
        finally:
            scratch.free()

    def _operand(
        self, matmul: MatmulKernels, which: int, pointer: int, shape: tuple[int, int], stride: int
    ) -> tuple[int, int]:
        """The pointer and stride of A or B, or of a copy if the tiled kernels cannot read it as it lies."""
        given, wanted, size = matmul.name[-2:][which], matmul.layout[which], bytes_of(matmul.inputs)
        rows, columns = shape if wanted == "n" else shape[::-1]
        is_aligned = pointer % CHUNK == 0 and (rows == 1 or stride * size % CHUNK == 0)
        if not rows * columns:
            return self._workspace.reserve("ab"[which], CHUNK).address, 0  # even a copy of no bytes needs a pointer
        rows_overlap = matmul.engine == "wgmma" and rows > 1 and stride < columns  # no tensor map's may
        if is_aligned and not rows_overlap and given == wanted and not matmul.converts:
            return pointer, stride
        chunks = _parts(columns * size, CHUNK)
        if chunks * CHUNK // size >> 32:
            raise DeviceError(f"a row of {columns:,} elements is too long to repack; align the operands to 16 bytes")
        packed = self._workspace.reserve("ab"[which], rows * chunks * CHUNK).address
        strides = (stride, 1) if given == wanted else (1, stride)
        self._launcher.queue_threads(matmul.repack, rows * chunks, [rows, columns, pointer, *strides, packed])
        return packed, chunks * CHUNK // size
