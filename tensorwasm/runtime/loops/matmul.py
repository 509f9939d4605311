"""Runs a nest as the matmul that it was recognised to be, if its check agrees."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ... import abi
from ...abi.loop_launch import ALONE, WHOLE_WARP, NestMatmul
from ...abi.manifest import Manifest, Request
from ...errors import OutOfMemory
from ..context import Context
from ..launcher import Launcher
from ..machine import MatmulCall
from ..matmul.multiplier import Multiplier, bytes_of, output_bytes, trap_of
from ..workspace import Workspace
from .findings import Findings

SMALLEST_SIDE = 8  # a thinner matmul would be nearly all padding
_FEWEST_FMA_CELLS = 64 * 64  # below this, a thread for each cell does as well as a tile without tensor cores


class _Matrix(NamedTuple):
    """As it lies in the device's memory."""

    pointer: int
    stride: int  # in elements
    size: int  # of an element
    rows: int
    columns: int

    @property
    def place(self) -> tuple[int, int]:
        return self.pointer, self.stride * self.size

    @property
    def can_be_copied(self) -> bool:
        return not self.pointer % self.size and self.rows * self.columns < 2**31


class MatmulRunner:
    def __init__(
        self, manifest: Manifest, context: Context, launcher: Launcher, multiplier: Multiplier, workspace: Workspace
    ) -> None:
        self._workspace = workspace
        self._manifest = manifest
        self._context = context
        self._launcher = launcher
        self._multiplier = multiplier

    def is_small(self, nest: NestMatmul, m: int, n: int, k: int) -> bool:
        has_tensor_cores = self._manifest.matmuls[nest.index].engine != "fma"
        return min(m, n, k) < SMALLEST_SIDE or (not has_tensor_cores and m * n < _FEWEST_FMA_CELLS)

    def run(
        self, request: Request, nest: NestMatmul, findings: Findings, counts: Sequence[int], inputs: Sequence[int]
    ) -> bool:
        """Says if it did. If not, nothing has been stored."""
        if not (call := self._as_call(nest, findings, counts)):
            return False
        matmul, memory, count = self._manifest.matmuls[nest.index], self._context.memories[0], math.prod(counts)
        originals = _matrices(call, memory.buffer.address)
        copied = {name: entry for name, entry in zip("abc", nest.copies, strict=True) if entry is not None}
        if not all(originals[name].can_be_copied for name in copied):
            return False
        try:
            matmul = self._multiplier.checked(matmul)  # here, since it may raise, and `nest.before` stores
            used = {name: self._temporary(name, originals[name]) for name in (*copied, *"c" * (not nest.is_direct))}
        except OutOfMemory:
            return False
        a, b, c = (originals | used).values()

        def launch(part: tuple[int, int] | None) -> None:
            if part:
                entry, lanes = request.entries[part[0]], part[1]
                ambients = {abi.PRODUCT: c.pointer, abi.SHAPE: (ALONE if lanes == 1 else WHOLE_WARP).bits}
                self._launcher.queue_threads(entry, count * lanes, [count, lanes, *inputs], ambients)

        def copy(name: str, source: _Matrix, target: _Matrix, diagonals: range) -> None:
            values = (*source.place, *target.place, source.columns, diagonals.start % 2**64, len(diagonals))
            ambients, cells = dict(zip(abi.MATRIX_COPY, values, strict=True)), source.rows * source.columns
            self._launcher.queue_threads(request.entries[copied[name]], cells, [cells, 1, *inputs], ambients)

        launch(nest.before)
        for name in copied:
            copy(name, originals[name], used[name], range(-used[name].rows, used[name].columns))
        moved = replace(call, a=a.pointer, lda=a.stride, b=b.pointer, ldb=b.stride, c=c.pointer, ldc=c.stride)
        self._multiplier.run(matmul, moved)
        if "c" in copied:
            copy("c", c, originals["c"], range(-c.rows if nest.slope > 0 else 0, findings.totals["n"]))
        if nest.is_direct:
            memory.note_store(call.c, output_bytes(call))
        launch(nest.after)
        return True

    def _as_call(self, nest: NestMatmul, findings: Findings, counts: Sequence[int]) -> MatmulCall | None:
        """If the check has found a matmul that is worth running, and that would not trap."""
        name, found = self._manifest.matmuls[nest.index].name, findings.totals
        sizes, n, k = _element_sizes(name), found["n"], found["k"]
        m, width, *_ = counts
        n += m - 1 if nest.slope > 0 else 0
        if width not in (1, n):  # the grid was laid out for a larger triangle, whose last rows do not run
            return None
        m, n = (n, m) if nest.is_transposed else (m, n)
        if not is_regular(findings) or self.is_small(nest, m, n, k):
            return None
        if any(found[f"{x}_stride"] % size or not 0 <= found[f"{x}_stride"] < 2**31 for x, size in sizes.items()):
            return None
        a, b, c = ((found[x], found[f"{x}_stride"] // size) for x, size in sizes.items())
        call = MatmulCall(name, m, n, k, *a, *b, *c, nest.accumulates)
        return None if trap_of(call, self._context.memories[0].size, has_output=nest.is_direct) else call

    def _temporary(self, name: str, like: _Matrix) -> _Matrix:
        pointer = self._workspace.reserve(f"matrix {name}", like.rows * like.columns * like.size).address
        return like._replace(pointer=pointer, stride=like.columns)


def is_regular(findings: Findings) -> bool:
    """Whether a check has found each term in its place, and as many in every line."""
    found = findings.totals
    return (found["n"], found["k"]) == (~found["not_n"], ~found["not_k"]) and found["n"] > 0 and not found["side_exit"]


def _element_sizes(matmul: str) -> dict[str, int]:
    _, inputs, sums, _ = matmul.split(".")
    return {"a": bytes_of(inputs), "b": bytes_of(inputs), "c": bytes_of(sums)}


def _matrices(call: MatmulCall, base: int) -> dict[str, _Matrix]:
    shapes = (call.m, call.k), (call.k, call.n), (call.m, call.n)
    places = (call.a, call.lda), (call.b, call.ldb), (call.c, call.ldc)
    each = zip(_element_sizes(call.name).items(), places, shapes, f"{call.name[-2:]}n", strict=True)
    return {
        name: _Matrix(base + address, stride, size, *(shape if order == "n" else shape[::-1]))
        for (name, size), (address, stride), shape, order in each
    }
