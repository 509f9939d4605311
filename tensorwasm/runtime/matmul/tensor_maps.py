"""The tensor maps that a wgmma kernel reads its matrices through. TMA touches nothing outside what a map describes."""

from __future__ import annotations

from typing import NamedTuple

from ...abi import TENSOR_MAP_BYTES, round_up
from ..device import Buffer, Device, TiledTensor

CHUNK = 16  # bytes; a tensor map, like every tiled kernel, needs each row to start at a multiple
_LINE = 128  # bytes in each row of a box, and the width of its swizzle
_SLOTS = 64
_SLOT_BYTES = 3 * TENSOR_MAP_BYTES


class Boxed(NamedTuple):
    """A matrix whose bounds have been checked, as it lies in memory, and the rows of the boxes that move it."""

    pointer: int
    rows: int
    columns: int
    stride: int
    element_bytes: int
    box_rows: int


class MatmulMaps:
    """Keeps recent matmuls' maps on the device, so that to repeat one costs no copy. They depend on nothing else."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._buffer: Buffer | None = None
        self._offsets: dict[tuple[Boxed, ...], int] = {}
        self.freed = 0

    def pointer_to(self, *matrices: Boxed) -> int:
        """To their maps, one after another. It holds until the next call."""
        self._buffer = self._buffer or self._device.allocate(_SLOTS * _SLOT_BYTES)
        if matrices not in self._offsets:
            if len(self._offsets) == _SLOTS:
                self._offsets.clear()
                self.freed += _SLOTS
            offset = len(self._offsets) * _SLOT_BYTES
            self._buffer.write(offset, b"".join(map(self._encode, matrices)))
            self._offsets[matrices] = offset
        return self._buffer.address + self._offsets[matrices]

    def _encode(self, matrix: Boxed) -> bytes:
        pointer, rows, columns, stride, size, box_rows = matrix
        stride_bytes = stride * size if rows > 1 else round_up(columns * size, CHUNK)  # a lone row's can be anything
        tensor = TiledTensor(pointer, size, (columns, rows), (stride_bytes,), (_LINE // size, box_rows), _LINE)
        return self._device.tensor_map(tensor)
