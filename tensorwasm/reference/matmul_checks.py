"""Checks each float matmul where it happens, so that its rounding need not be excused in all that follows.

The device runs first, and each product that it stores is kept. When the reference reaches the same call, it holds the
device's product to the error bound and then stores that product as its own.
"""

from __future__ import annotations

import collections
import dataclasses
import functools

import numpy as np

from ..abi.manifest import Manifest
from ..runtime.machine import Machine, MatmulCall
from ..runtime.values import NDArray, is_float
from .differences import differing, first_mismatch
from .machine import WasmtimeMachine
from .matmul import Product, Promise, matrices
from .report import Mismatch, Report


class MatmulChecks:
    def __init__(self, report: Report, manifest: Manifest) -> None:
        self._report = report
        self._promise = Promise(manifest.arch, manifest.fast_math)
        self._kept: collections.deque[tuple[MatmulCall, NDArray]] = collections.deque()
        self._seen = 0
        self._rounded_otherwise = 0
        self._failed = False

    def keep_from(self, device: Machine) -> None:
        device.after_matmul = functools.partial(self._keep, device)

    def settle_on(self, reference: Machine) -> None:
        assert isinstance(reference, WasmtimeMachine)
        reference.settle_matmul = functools.partial(self._settle, self._promise)

    def _keep(self, machine: Machine, call: MatmulCall) -> None:
        """This reads past the instance's lock, which the caller of the export holds, maybe on another thread."""
        c = matrices(call)[2]
        if c.extent and is_float(c.dtype):
            stored = np.empty(c.extent, np.uint8)
            machine.read(0, c.address, stored.data)
            self._kept.append((call, dataclasses.replace(c, address=0).view(stored).copy()))

    def _settle(self, promise: Promise, product: Product) -> NDArray:
        rounded = product.rounded()
        if not is_float(product.dtype) or self._failed:
            return rounded
        self._seen += 1
        where = f"float matmul number {self._seen}"
        call, stored = self._kept.popleft() if self._kept else (None, rounded)
        if call != product.call:
            self._fail(Mismatch(where, _shown(call), _shown(product.call)))
            return rounded
        if (different := differing(stored, rounded)).any():
            self._rounded_otherwise += 1
            if (wrong := different & ~product.admits(stored, promise)).any():
                allowed = f"an error of {product.bound(promise).flat[wrong.argmax()]:.3g}"
                self._fail(first_mismatch(f"C of {where}, {_shown(call)}", wrong, stored, rounded, allowed))
                return rounded
        return stored

    def conclude(self) -> None:
        if self._kept and not self._failed:
            self._fail(Mismatch(f"float matmul number {self._seen + 1}", _shown(self._kept[0][0]), _shown(None)))
        if self._rounded_otherwise and not self._failed:
            self._report.tolerated.append(
                f"{self._rounded_otherwise} of {self._seen} float matmuls differ from float64, within the error bound"
            )

    def _fail(self, mismatch: Mismatch) -> None:
        """After this the two sides have parted, so later products are not checked."""
        self._failed = True
        self._report.mismatches.append(mismatch)


def _shown(call: MatmulCall | None) -> str:
    if call is None:
        return "no such call"
    return f"{call.name}({', '.join(str(int(value)) for value in dataclasses.astuple(call)[1:])})"
