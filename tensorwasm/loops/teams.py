"""Teams: the threads that share one iteration of a nest, and how they meet and pass values to each other.

The host chooses a team's shape for each launch (`abi.loop_launch.Shape`), so one kernel serves for all of them:

    8 lanes, 4 abreast      a warp has four teams. Short rows leave few lanes idle.
    32 lanes, 1 abreast     a warp is a team.
    256 lanes, 1 abreast    a block is a team, so a few long rows still fill the card.
    64 lanes, 4 abreast     a block has four teams, and each warp eight lanes of each. A request then covers a patch
                            of the matrix, which suits a transpose, since both of its sides use whole sectors.

A team within one warp meets by a warp's synchronisation. A larger one uses the block's barrier. The teams of a block
may then reach different numbers of barriers, which does no harm: barriers pair up by arrival, and do not wait for a
thread that has ended.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .. import abi
from ..abi.loop_launch import FEWEST_LANES
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Value, constant
from ..ir.types import I32, I64, WARP, ElemType
from ..ir.words import WORD, from_words, to_words

Combine = Callable[[Builder, Sequence[Value], Sequence[Value]], list[Value]]
_ALL = constant(I32, -1)  # lanes of a warp
MOST_EXCHANGED = 16  # words that pass through shared memory at once, so that any state fits


class Room(NamedTuple):
    """The shared memory that a team needs: so many bytes for each lane, and `extra`, which is a multiple of 16."""

    per_lane: int = 0
    extra: int = 0
    fewest_lanes: int = FEWEST_LANES

    def __or__(self, other: Room) -> Room:
        """Enough for either."""
        return Room(*map(max, self, other))

    @property
    def per_warp(self) -> int:
        return WARP * self.per_lane + WARP // self.fewest_lanes * self.extra


class Team(NamedTuple):
    """As one of its threads sees it. A thread that works alone is a team of 1."""

    lane: Value
    size: Value
    abreast: Value  # how many teams have lanes in this warp
    mask: Value  # which of those lanes are its own
    meeting: Value  # the same if it lies within one warp. A constant mask saves the hardware five instructions
    area: Value  # a pointer to its shared memory

    @staticmethod
    def of_parameters() -> Team:
        return Team(Value(I32), Value(I32), Value(I32), Value(I32), Value(I32), Value(I64))

    @staticmethod
    def of_warp(b: Builder, room: Room, start: int) -> Team:
        """The teams' shared memory is that from `start` on."""
        number, size = b.apply("div_u", b.emit(ops.GridQuery("thread_id.x")), WARP), constant(I32, WARP)
        lane = b.emit(ops.GridQuery("lane_id"))
        return Team(lane, size, constant(I32, 1), _ALL, _ALL, _area(b, room, start, number, size))

    @staticmethod
    def of_block(b: Builder) -> Team:
        lane, size = b.emit(ops.GridQuery("thread_id.x")), constant(I32, abi.GRID_THREADS)
        return Team(lane, size, constant(I32, 1), _ALL, _ALL, b.emit(ops.SharedPointer()))

    @staticmethod
    def of_shape(b: Builder, room: Room, start: int) -> tuple[Team, Value]:
        """By the launch's shape. Also gives its number in the block."""
        shape, thread = b.ambient(abi.SHAPE, I32), b.emit(ops.GridQuery("thread_id.x"))
        size, abreast = b.apply("and", shape, 0xFFFF), b.apply("shr_u", shape, 16)
        size_bits, abreast_bits = (log2(b, count) for count in (size, abreast))
        # Teams that are abreast take turns, so their first lanes are neighbours, and reach shared memory in one pass.
        turn, place = b.apply("and", thread, b.sub(abreast, 1)), b.apply("shr_u", thread, abreast_bits)
        lane = b.apply("and", place, b.sub(size, 1))
        number = b.add(b.apply("shl", b.apply("shr_u", place, size_bits), abreast_bits), turn)
        mask = b.apply("shl", b.resize(b.apply("shr_u", b.ambient(abi.SHAPE), 32), I32), turn)
        meeting = _ALL if room.fewest_lanes >= WARP else mask
        return Team(lane, size, abreast, mask, meeting, _area(b, room, start, number, size)), number

    def is_several(self, b: Builder) -> Value:
        return b.apply("ne", self.size, 1)

    def meet(self, b: Builder) -> None:
        """Each lane then sees what all have stored."""
        spans_warps = b.apply("gt_u", b.mul(self.size, self.abreast), WARP)
        b.either(spans_warps, lambda: b.emit_all(ops.Barrier()), lambda: b.emit_all(ops.LanesSync(), self.meeting))

    def pointer(self, b: Builder, offset: Value) -> Value:
        return b.add(self.area, b.resize(offset, I64))

    def combined(self, b: Builder, state: Sequence[Value], combine: Combine) -> list[Value]:
        """A butterfly, after which all lanes have the same bits."""
        header, done = b.new_block([I32, *(value.type for value in state)]), b.new_block()
        distance, *state = b.fall_into(header, [constant(I32, 1), *state])
        b.leave_if(b.apply("ge_u", distance, self.size), done)
        words = [to_words(b, value) for value in state]
        others = iter(self._exchange(b, [word for own in words for word in own], distance))
        other = [
            from_words(b, value.type, [next(others) for _ in own]) for value, own in zip(state, words, strict=True)
        ]
        b.jump(header, [b.add(distance, distance), *combine(b, state, other)])
        b.block = done
        return state

    def end_if_broken(self, b: Builder) -> None:
        """After `combined`, where a lane may have trapped by itself.

        The others have then read nonsense from it, each its own. If they branched on that, some could wait at a shuffle
        for others that wait at a meeting. A trap is recorded before its thread ends, so all such lanes see it here.
        """
        code = b.emit(ops.RawLoad(ElemType.I32, offset=abi.TRAP_CODE, volatile=True), b.ambient(abi.CONTEXT))
        with b.when(b.apply("ne", code, 0)):
            b.end(ops.Exit())

    def _exchange(self, b: Builder, words: list[Value], distance: Value) -> list[Value]:
        in_warp = b.mul(distance, self.abreast)

        def by_shuffles() -> list[Value]:
            return [b.emit(ops.WarpRead(I32, "xor"), word, in_warp, self.mask) for word in words]

        def in_parts() -> list[Value]:
            parts = (words[at : at + MOST_EXCHANGED] for at in range(0, len(words), MOST_EXCHANGED))
            return [word for part in parts for word in through_memory(part)]

        def through_memory(part: list[Value]) -> list[Value]:
            lanes = self.lane, b.apply("xor", self.lane, distance)
            own, partner = (self.pointer(b, b.mul(lane, WORD * len(part))) for lane in lanes)
            for number, word in enumerate(part):
                b.store(word, own, WORD * number, "shared")
            b.do(ops.Barrier())
            others = [b.load(I32, partner, WORD * number, "shared") for number in range(len(part))]
            b.do(ops.Barrier())
            return others

        return b.either(b.apply("lt_u", in_warp, WARP), by_shuffles, in_parts)


def log2(b: Builder, power: Value) -> Value:
    return b.emit(ops.Unary(ElemType.I32, 1, "popcnt"), b.sub(power, 1))


def _area(b: Builder, room: Room, start: int, number: Value, size: Value) -> Value:
    if not room.per_lane:
        return constant(I64, 0)
    offset = b.add(b.mul(number, b.add(b.mul(size, room.per_lane), room.extra)), start)
    return b.add(b.emit(ops.SharedPointer()), b.resize(offset, I64))
