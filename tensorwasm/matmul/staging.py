"""Where the bytes of an operand's tile lie in shared memory, so that neither copies nor reads conflict on banks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from ..support.records import Record

if TYPE_CHECKING:
    from ..ir.builder import Builder
    from ..ir.core import Value

CHUNK = 16  # bytes that a thread moves at once
_LINE = 128  # bytes in one pass over the banks
_CHUNKS_PER_LINE = _LINE // CHUNK


class Staging(Record):
    """A tile of `rows` rows, as it lies in global memory, in one of three arrangements.

    "padded" staggers the rows. "swizzled" permutes each row's chunks by its number, which needs no more room but a
    reader that takes an address for each row. "strips" keeps each column of chunks together, since wmma wants 32-byte
    aligned pointers and a fragment of 8-bit elements is only 16 bytes wide.
    """

    rows: int
    row_bytes: int
    kind: Literal["padded", "swizzled", "strips"]
    padding: int = 0  # bytes after each row or strip

    @staticmethod
    def of(rows: int, columns: int, element_bytes: int, engine: str) -> Staging:
        row_bytes = columns * element_bytes
        if engine == "wmma" and element_bytes == 1:
            return Staging(rows, row_bytes, "strips", 2 * CHUNK)
        if engine != "fma" and element_bytes == 8:  # half a warp reads 32 bytes from each of four rows
            return Staging(rows, row_bytes, "padded", 2 * CHUNK)
        if engine == "mma" and (_LINE % row_bytes == 0 or row_bytes % _LINE == 0):
            return Staging(rows, row_bytes, "swizzled")
        return Staging(rows, row_bytes, "padded", CHUNK)

    @property
    def chunks(self) -> int:
        """In each row."""
        return self.row_bytes // CHUNK

    @property
    def pitch(self) -> int:
        """Bytes from one row to the next."""
        return CHUNK if self.kind == "strips" else self.row_bytes + self.padding

    @property
    def size(self) -> int:
        size = self.chunks * self._strip_bytes if self.kind == "strips" else self.rows * self.pitch
        return -(-size // _LINE) * _LINE

    @property
    def _strip_bytes(self) -> int:
        return self.rows * CHUNK + self.padding

    def copied_row(self, b: Builder, position: Value) -> Value:
        """The row to copy at this position. Eight threads fill two padded 64-byte rows, which must be four apart."""
        if self.kind != "padded" or self.pitch != _LINE // 2 + CHUNK:
            return position
        low, high = b.apply("and", b.apply("shr_u", position, 1), 3), b.apply("shl", b.apply("and", position, 1), 2)
        return b.add(b.apply("and", position, ~7), low, high)

    def place(self, b: Builder, row: Value, byte: Value, more_rows: int = 0, more_bytes: int = 0) -> tuple[Value, int]:
        """The offset of a place in the tile, as an i32 and a constant. Places that share the i32 share a register.

        Unless the tile is padded, the place starts a chunk.
        """
        if self.kind == "padded":
            return b.add(b.mul(row, self.pitch), byte), more_rows * self.pitch + more_bytes
        if self.kind == "strips":
            strip = b.mul(b.apply("shr_u", byte, 4), self._strip_bytes)
            return b.add(strip, b.mul(row, CHUNK)), more_bytes // CHUNK * self._strip_bytes + more_rows * CHUNK
        # The pattern repeats every eight rows and every line.
        near_rows, near_bytes = more_rows % 8, more_bytes % _LINE
        row, byte, period = b.add(row, near_rows), b.add(byte, near_bytes), min(self.chunks, _CHUNKS_PER_LINE)
        key = b.apply("and", b.apply("div_u", row, _CHUNKS_PER_LINE // period), period - 1)
        near = b.add(b.mul(row, self.pitch), b.apply("xor", byte, b.mul(key, CHUNK)))
        return near, (more_rows - near_rows) * self.pitch + more_bytes - near_bytes
