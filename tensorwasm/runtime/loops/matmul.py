"""Runs a nest as the matmul that it was recognised to be, if its check agrees."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ... import abi
from ...abi.loop_launch import NestMatmul
from ...abi.manifest import Manifest, Request
from ...errors import OutOfMemory
from ..context import Context
from ..launcher import Launcher
from ..machine import MatmulCall
from ..matmul.multiplier import Multiplier, bytes_of, output_bytes, trap_of
from .findings import Findings

SMALLEST_SIDE = 8  # a thinner matmul would be nearly all padding
_FEWEST_FMA_CELLS = 64 * 64  # below this, a thread for each cell does as well as a tile without tensor cores


class MatmulRunner:
    def __init__(self, manifest: Manifest, context: Context, launcher: Launcher, multiplier: Multiplier) -> None:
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
        matmul, memory, found = self._manifest.matmuls[nest.index], self._context.memories[0], findings.totals
        _, input_type, sum_type, _ = matmul.name.split(".")
        sizes = {"a": bytes_of(input_type), "b": bytes_of(input_type), "c": bytes_of(sum_type)}
        count, m, n, k = math.prod(counts), counts[0], found["n"], found["k"]
        is_regular = (n, k) == (~found["not_n"], ~found["not_k"]) and not found["side_exit"]
        if not is_regular or self.is_small(nest, m, n, k):
            return False
        if any(
            found[f"{name}_stride"] % size or not 0 <= found[f"{name}_stride"] < 2**31 for name, size in sizes.items()
        ):
            return False
        a, b, c = ((found[name], found[f"{name}_stride"] // size) for name, size in sizes.items())
        call = MatmulCall(matmul.name, m, n, k, *a, *b, *c, nest.accumulates)
        if trap_of(call, memory.size, has_output=nest.is_direct):
            return False

        ambients = {}
        try:
            matmul = self._multiplier.checked(matmul)  # here, since it may raise, and `nest.before` stores
            if not nest.is_direct:
                ambients[abi.PRODUCT] = self._multiplier.reserve("product", m * n * sizes["c"])
                call = replace(call, c=ambients[abi.PRODUCT] - memory.buffer.address, ldc=n)
        except OutOfMemory:
            return False

        def launch(part: tuple[int, int] | None) -> None:
            if part:
                entry, lanes = request.entries[part[0]], part[1]
                self._launcher.launch_threads(entry, count * lanes, [count, lanes, *inputs], ambients)

        launch(nest.before)
        self._multiplier.run(matmul, call, memory.buffer.address)
        if nest.is_direct:
            memory.note_store(call.c, output_bytes(call))
        launch(nest.after)
        return True
