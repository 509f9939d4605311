"""Packs an entry's parameter buffer, by a layout that is worked out once."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping, Sequence

from ..abi.declarations import VALUE_BYTES
from ..abi.manifest import Entry

Packer = Callable[[Mapping[str, int], Sequence[int]], bytes]  # of the ambients, and the bits of the arguments

_CODES = {4: "I", 8: "Q", 16: "16s"}


def packer(entry: Entry) -> Packer:
    names, sizes = entry.ambients, [VALUE_BYTES[type] for type in entry.params]
    layout = "<" + "Q" * len(names)
    for size in sizes:
        layout += "x" * (-struct.calcsize(layout) % size) + _CODES[size]
    pack = struct.Struct(layout).pack

    def with_vectors(ambients: Mapping[str, int], args: Sequence[int]) -> bytes:
        values = (bits.to_bytes(16, "little") if size == 16 else bits for size, bits in zip(sizes, args, strict=True))
        return pack(*map(ambients.__getitem__, names), *values)

    return with_vectors if 16 in sizes else lambda ambients, args: pack(*map(ambients.__getitem__, names), *args)
