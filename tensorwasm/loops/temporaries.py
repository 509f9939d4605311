"""Temporaries: arrays on the device, outside the sandbox, in which values cross from one kernel of a loop to the next.

This is scalar expansion. A temporary has an element for each iteration and some more (`abi.temporary_length`), and the
host provides it for the time of one request.
"""

from __future__ import annotations

from collections.abc import Iterable

from .. import abi
from ..ir.builder import Builder
from ..ir.core import Value
from ..ir.folding import split_constant
from ..ir.types import I32, PRED, ValueType
from ..ir.words import from_words, to_words, word_count
from ..support.records import Record

_MOST_LATER = 1 << 10


class Temporary(Record):
    number: int
    type: ValueType

    @property
    def size(self) -> int:
        """Of an element."""
        return 4 * word_count(self.type)

    def load(self, b: Builder, index: Value) -> Value:
        if self.type is PRED:
            return from_words(b, PRED, [b.load(I32, *self._place(b, index))])
        return b.load(self.type, *self._place(b, index))

    def store(self, b: Builder, index: Value, value: Value) -> None:
        b.store(to_words(b, value)[0] if self.type is PRED else value, *self._place(b, index))

    def _place(self, b: Builder, index: Value) -> tuple[Value, int]:
        """A pointer and an offset, so that neighbouring elements share the pointer."""
        base, later = split_constant(index)
        if not 0 < later < _MOST_LATER:
            base, later = index, 0
        return b.add(b.ambient(abi.temporary(self.number)), b.mul(base, self.size)), later * self.size


def load_all(b: Builder, temporaries: Iterable[Temporary], index: Value) -> list[Value]:
    return [temporary.load(b, index) for temporary in temporaries]


def store_all(b: Builder, temporaries: Iterable[Temporary], index: Value, values: Iterable[Value]) -> None:
    for temporary, value in zip(temporaries, values, strict=True):
        temporary.store(b, index, value)
