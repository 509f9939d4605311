"""Values that every iteration adds to, in any order: folds such as a sum, and "the last one written".

Each thread keeps its own accumulators, which start as identities. A warp combines them with shuffles, and one lane
adds the result to the grid's with an atomic instruction.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from ..ir import ops
from ..ir.builder import Builder, lanewise
from ..ir.cfg import incoming_edges
from ..ir.core import Function, Inst, Value, constant
from ..ir.types import I32, I64, WARP, ElemType
from ..ir.words import from_words, to_words, word_count
from ..support.records import Record
from .evolution import Evolution
from .iteration import Carried, Held, Iteration
from .reasons import Serial, StaysSerial

if TYPE_CHECKING:
    from .accumulators import Reduction


def exchanges(b: Builder) -> Iterator[Callable[[Value], Value]]:
    """For each round of a reduction over the warp, a function that gives the partner's value."""
    lane = b.emit(ops.GridQuery("lane_id"))

    def exchange(source: Value, value: Value) -> Value:
        words = [b.emit(ops.WarpRead(I32), word, source, constant(I32, -1)) for word in to_words(b, value)]
        return from_words(b, value.type, words)

    return (partial(exchange, b.apply("xor", lane, 1 << level)) for level in range(WARP.bit_length() - 1))


class Accumulator(Record):
    op: ops.Lanewise

    @property
    def identity(self) -> Value:
        bits = self.op.elem.bits
        top, ones = 1 << bits - 1, (1 << bits) - 1
        lane = {"and": ones, "min_u": ones, "min_s": top - 1, "max_s": top}.get(self.op.operation, 0)
        if self.op.elem.is_float:
            infinity = top - (1 << (23 if bits == 32 else 52))
            lane = {"add": top, "min": infinity, "max": top | infinity}[self.op.operation]  # a sum starts at -0.0
        return constant(self.op.type, sum(lane << bits * number for number in range(self.op.lanes)))

    def across_warp(self, b: Builder, value: Value) -> Value:
        """Every lane gets the same bits, since the op is commutative."""
        for exchange in exchanges(b):
            value = b.emit(self.op, value, exchange(value))
        return value

    def lanes(self, b: Builder, value: Value) -> list[Value]:
        """Each has a cell of its own, since atomics start at 32 bits."""
        op = self.op
        extractions = (
            ops.ExtractLane(op.elem, n, op.elem.bits < 32 and op.operation[-2:] == "_s") for n in range(op.lanes)
        )
        return [value] if op.lanes == 1 else [b.emit(extraction, value) for extraction in extractions]


class _Accumulating:
    accumulators: list[Accumulator]

    @property
    def identities(self) -> list[Value]:
        return [accumulator.identity for accumulator in self.accumulators]

    def across_warp(self, b: Builder, state: Sequence[Value]) -> list[Value]:
        return [accumulator.across_warp(b, value) for accumulator, value in zip(self.accumulators, state, strict=True)]


class Monoid(_Accumulating):
    """The iteration itself adds to the thread's accumulator."""

    def __init__(self, carried: Carried, op: ops.Lanewise) -> None:
        self.carried = [carried]
        self.outputs = [carried.next]
        self.op = op
        self.accumulators = [Accumulator(op)]

    def arguments(self, state: Sequence[Value]) -> Sequence[Value]:
        return state

    def update(self, b: Builder, state: Sequence[Value], results: Sequence[Value], number: Value) -> list[Value]:
        return [results[self.outputs[0]]]

    def finals(self, b: Builder, starts: Sequence[Value], totals: Sequence[Value]) -> list[Value]:
        total = b.emit(self.op, starts[0], totals[0])
        is_exact_float = self.op.operation in ("min", "max")
        return [b.emit(ops.Unary(self.op.elem, self.op.lanes, "canonicalize"), total) if is_exact_float else total]


class LastValue(_Accumulating):
    """A value that iterations replace but never read. Each word is the low half of a key; the largest key wins."""

    def __init__(self, iteration: Iteration, output: Held, carried: Carried | None, web: Sequence[Value]) -> None:
        self.carried = [carried] if carried else []
        self.outputs = [output]
        self._type = iteration[output].type
        self._written = iteration.hold(written_flags(iteration, web).get(iteration[output], constant(I32, 1)))
        self.accumulators = [Accumulator(lanewise("max_u", ElemType.I64, 1))] * word_count(self._type)

    def arguments(self, state: Sequence[Value]) -> Sequence[Value]:
        return [constant(self._type, 0)] * len(self.carried)

    def update(self, b: Builder, state: Sequence[Value], results: Sequence[Value], number: Value) -> list[Value]:
        written, rank = b.apply("ne", results[self._written], 0), b.apply("shl", b.add(b.resize(number, I64), 1), 32)
        keys = (b.apply("or", rank, b.resize(word, I64)) for word in to_words(b, results[self.outputs[0]]))
        return [b.select(written, key, old) for key, old in zip(keys, state, strict=True)]

    def finals(self, b: Builder, starts: Sequence[Value], totals: Sequence[Value]) -> list[Value]:
        value = from_words(b, self._type, [b.resize(key, I32) for key in totals])
        return [b.select(b.apply("ne", totals[0], 0), value, starts[0] if starts else constant(self._type, 0))]


def written_flags(iteration: Iteration, web: Sequence[Value]) -> dict[Value, Value]:
    """For each merge of the old value, which is first in `web`, whether a new one was chosen."""
    return shadow_merges(iteration.function, web, constant(I32, 0), lambda _: constant(I32, 1))


def shadow_merges(
    function: Function, web: Sequence[Value], for_old: Value, for_new: Callable[[Value], Value]
) -> dict[Value, Value]:
    """Gives each merge of the old value, which is first in `web`, a twin that makes the same choice between others."""
    type, twins = for_old.type, dict.fromkeys(web[:1], for_old)
    selects = {value.inst: Inst(ops.Select(type), (), [type]) for value in web[1:] if value.inst}
    twins |= {value: selects[value.inst].result if value.inst else Value(type) for value in web[1:]}

    def shadow(value: Value) -> Value:
        return twins.get(value) or for_new(value)

    incoming = incoming_edges(function.blocks)
    for block in function.blocks:
        for index, param in enumerate(list(block.params) if incoming[block] else ()):
            if param in twins:
                block.params.append(twins[param])
                for _, edge in incoming[block]:
                    edge.args.append(shadow(edge.args[index]))
        block.insts = [new for inst in block.insts for new in (inst, selects.get(inst)) if new]
    for select, twin in selects.items():
        twin.args = [select.args[0], *map(shadow, select.args[1:])]
    return twins


def find_reductions(evolution: Evolution, replayed: Container[Carried], fast_math: bool) -> list[Reduction] | Serial:
    from .carried import find_reductions

    try:
        return find_reductions(evolution, replayed, fast_math)
    except StaysSerial as serial:
        return Serial(str(serial))
