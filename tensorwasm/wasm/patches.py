"""Code that is made of stretches of a module's own and of new bytes, and the way back to the module's offsets."""

from __future__ import annotations

import bisect
from collections.abc import Iterable
from dataclasses import dataclass

from . import writer


class Patched:
    """A function body under construction."""

    def __init__(self, binary: bytes) -> None:
        self._binary = binary
        self.content = bytearray()
        self.copied: list[tuple[int, int, int]] = []  # each stretch: its start here, and its start and end there

    def copy(self, start: int, end: int) -> None:
        at, first, last = self.copied[-1] if self.copied else (0, 0, -1)
        if last == start and at + last - first == len(self.content):
            self.copied[-1] = at, first, end
        else:
            self.copied.append((len(self.content), start, end))
        self.content += self._binary[start:end]

    def insert(self, code: bytes) -> None:
        self.content += code


@dataclass(frozen=True)
class OffsetMap:
    copied: tuple[tuple[int, int, int], ...]
    code_start: int = 0

    def original(self, offset: int) -> int:
        """New code counts as the instruction that it was made for, which is where the stretch before it ends."""
        if not self.copied:
            return 0
        offset -= self.code_start
        start, original_start, original_end = self.copied[max(bisect.bisect(self.copied, (offset + 1,)) - 1, 0)]
        return min(original_start + max(offset - start, 0), original_end)


def code_section(bodies: Iterable[Patched]) -> tuple[bytes, tuple[tuple[int, int, int], ...]]:
    """Its content, and the stretches in it."""
    bodies = list(bodies)
    content, copied = bytearray(writer.unsigned(len(bodies))), []
    for body in bodies:
        content += writer.unsigned(len(body.content))
        copied += [(len(content) + at, start, end) for at, start, end in body.copied]
        content += body.content
    return bytes(content), tuple(copied)
