"""An array in a GPU's memory, and the copies to and from it."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..cuda.context import CudaContext
from ..device import Pin
from ..values import NDArray, array_at, is_packed


@dataclass(frozen=True, eq=False)
class GpuArray:
    outline: NDArray = field(repr=False)  # its layout, at its address on the GPU: to read an element would crash
    context: CudaContext

    @staticmethod
    def empty(context: CudaContext, dtype: np.dtype[Any], shape: tuple[int, ...], nbytes: int) -> GpuArray:
        pin = Pin(context.allocate(max(nbytes, 1), managed=False), None, on_host=False)
        context.release_with(pin, functools.partial(context.free, pin.address))
        return GpuArray(array_at(pin.address, dtype, shape, pin), context)

    def is_direct(self, device: str) -> bool:
        """Whether one copy within the card moves it to or from that device. Any other goes through the host."""
        return device == f"cuda:{self.context.card.ordinal}" and is_packed(self.outline)

    def copy_to(self, address: int) -> None:
        self._copy(address, self.outline.ctypes.data)

    def copy_from(self, address: int) -> None:
        self._copy(self.outline.ctypes.data, address)

    def _copy(self, target: int, source: int) -> None:
        if self.outline.size:
            self.context.call("cuMemcpyDtoD", target, source, self.outline.nbytes)
            self.context.wait()  # the copy is asynchronous, and the array's owner may use any stream next

    def read(self) -> NDArray:
        return self._download()[1]

    def write(self, content: NDArray, where: NDArray) -> None:
        span, view = self._download()  # for what lies between its elements
        np.copyto(view, content, where=where)
        if span.size:
            self.context.call("cuMemcpyHtoD", byte_bounds(self.outline)[0], span.data, span.size)
            self.context.wait()

    def _download(self) -> tuple[NDArray, NDArray]:
        """All bytes from its lowest element to its highest, and a view of them with its layout."""
        outline = self.outline
        if not outline.size:
            return np.empty(0, np.uint8), np.empty(outline.shape, outline.dtype)
        start, end = byte_bounds(outline)
        span = np.empty(end - start, np.uint8)
        self.context.call("cuMemcpyDtoH", span.data, start, span.size)
        return span, np.ndarray(outline.shape, outline.dtype, span.data, outline.ctypes.data - start, outline.strides)


AnyArray = NDArray | GpuArray


def layout_of(array: AnyArray) -> NDArray:
    """For its shape, type, address and flags only."""
    return array.outline if isinstance(array, GpuArray) else array


def on_host(array: AnyArray) -> NDArray:
    return array.read() if isinstance(array, GpuArray) else array
