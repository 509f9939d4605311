"""Runs a recurrence in chunks side by side, each from a guess of the state at its start.

One thread then goes from chunk to chunk. Where the guess differs from the state that the chunk before has left, it runs
the chunk again. So by induction every state is exact. If many guesses are wrong it gives up early, and the loop runs in
order. This is value speculation, as in Prabhu, Ramalingam and Vaswani, "Safe programmable speculative parallelism"
(2010). There are two ways to guess:

- A stable filter, a saturating sum and most state machines *forget*: they end up with the same bits wherever they
  started. So a thread runs the iterations before its chunk, from any state.
- A CRC or an xorshift generator is *linear* in its bits. A chunk makes `M x ^ v` of the state `x`, where the matrix `M`
  is the same for all chunks, and `v` is what it makes of 0. That is a scan, but with summaries too large to have one
  for each iteration.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ..abi import traps
from ..abi.costs import WARP
from ..ir import ops
from ..ir.builder import Builder, Variable
from ..ir.core import Function, Value, constant
from ..ir.types import F32, F64, I32, I64, V128
from ..ir.words import from_words, to_words, word_count
from .iteration import Carried
from .monoids import recurrence
from .reductions import read_lane
from .stages import Stage
from .temporaries import Temporary, load_all, store_all
from .threads import Threads

if TYPE_CHECKING:
    from .plan import Plan

_FLOAT_WARM_UP = 4  # chunks. A float forgets a fraction of a bit in each iteration
_FEW_WRONG, _RIGHT_FOR_ONE_WRONG = 4, 16  # guesses that are put right before it gives up


class ChunkedStage(Stage):
    """Its kernels take turns: a thread for each chunk, and then one warp. The body has no loop.

    The host gives the length of a chunk in place of the lanes.
    """

    def __init__(self, plan: Plan, body: Function, states: Mapping[Carried, Temporary]) -> None:
        super().__init__(plan, body)
        self._states = states
        self._guesses = self._new_temporaries()

    def _new_temporaries(self) -> list[Temporary]:
        """For a state of each chunk."""
        return [self.plan.new_temporary(state.type) for state in self._states.values()]

    @abstractmethod
    def _guess(self, threads: Threads) -> list[Value]:
        """For the thread's chunk. It is in `_guesses` afterwards."""

    def build(self, name: str) -> list[Function]:
        return [self._run_all(name), self._repair(f"{name}$repair")]

    def _run_chunk(self, threads: Threads, chunk: Value, state: Sequence[Value], stores: bool) -> list[Value]:
        b = threads.scope.b
        first = b.mul(chunk, threads.lanes)
        end = b.apply("min_u", b.add(first, threads.lanes), threads.count)
        return self.run_in_order(threads.scope, self._states, state, first, end, stores)

    def _run_all(self, name: str) -> Function:
        threads = self.start_kernel(name)
        with threads.scope.b.when(_has_chunk(threads)):
            self._run_chunk(threads, threads.first, self._guess(threads), stores=True)
        return self.finish_kernel(threads.scope.b)

    def _repair(self, name: str) -> Function:
        threads = self.start_kernel(name)
        b, zero = threads.scope.b, constant(I64, 0)
        with b.when(b.apply("eq", threads.first, 0)):
            store_all(b, self._states.values(), zero, self.starts(threads.scope, self._states))
            wrong = Variable(b, zero)
            with b.count(0, _count_chunks(threads)) as chunk:
                state = load_all(b, self._states.values(), b.mul(chunk, threads.lanes))
                with b.when(_differ(b, state, load_all(b, self._guesses, chunk))):
                    wrong.set(b.add(wrong.get(), 1))
                    allowed = b.add(b.apply("div_u", chunk, _RIGHT_FOR_ONE_WRONG), _FEW_WRONG)
                    b.trap_if(b.apply("gt_u", wrong.get(), allowed), traps.SPECULATION_FAILED)
                    self._run_chunk(threads, chunk, state, stores=True)
        return self.finish_kernel(b)


class ForgetfulStage(ChunkedStage):
    """Only the data can tell whether it works, so the user is told that the loop is serial, and why."""

    kind = "forgetful"

    def __init__(self, plan: Plan, body: Function, states: Mapping[Carried, Temporary]) -> None:
        super().__init__(plan, body, states)
        self.obstacle = recurrence(plan.iteration, next(iter(states)))

    def _guess(self, threads: Threads) -> list[Value]:
        b, scope = threads.scope.b, threads.scope
        has_floats = any(state.type in (F32, F64, V128) for state in self._states.values())
        end = b.mul(threads.first, threads.lanes)
        first = b.sub(end, b.apply("min_u", end, b.mul(threads.lanes, _FLOAT_WARM_UP if has_floats else 1)))
        guess = self.run_in_order(scope, self._states, self.starts(scope, self._states), first, end, stores=False)
        store_all(b, self._guesses, threads.first, guess)
        return guess


class LinearStage(ChunkedStage):
    kind = "linear"

    def __init__(self, plan: Plan, body: Function, states: Mapping[Carried, Temporary]) -> None:
        super().__init__(plan, body, states)
        self._types = [state.type for state in states.values()]
        self._from_zero = self._new_temporaries()

    def _guess(self, threads: Threads) -> list[Value]:
        return load_all(threads.scope.b, self._guesses, threads.first)

    def build(self, name: str) -> list[Function]:
        return [self._summarise(f"{name}$summaries"), self._combine(f"{name}$combine"), *super().build(name)]

    def _summarise(self, name: str) -> Function:
        threads = self.start_kernel(name)
        b, zeros = threads.scope.b, [constant(type, 0) for type in self._types]
        with b.when(_has_chunk(threads)):
            store_all(b, self._from_zero, threads.first, self._run_chunk(threads, threads.first, zeros, stores=False))
        return self.finish_kernel(b)

    def _combine(self, name: str) -> Function:
        """Each lane has the column of the matrix for its own bit in each word of the state."""
        threads = self.start_kernel(name)
        b, zero = threads.scope.b, constant(I64, 0)
        lane = b.emit(ops.GridQuery("lane_id"))
        bit, vector = b.apply("shl", constant(I32, 1), lane), _words(b, load_all(b, self._from_zero, zero))
        columns = []
        for place in range(len(vector)):
            unit = self._state(b, [bit if other == place else constant(I32, 0) for other in range(len(vector))])
            columns.append(_xor(b, _words(b, self._run_chunk(threads, zero, unit, stores=False)), vector))
        state = [Variable(b, word) for word in _words(b, self.starts(threads.scope, self._states))]
        with b.count(0, _count_chunks(threads)) as chunk:
            old, product = [word.get() for word in state], [constant(I32, 0)] * len(state)
            with b.when(b.apply("eq", lane, 0)):
                store_all(b, self._guesses, chunk, self._state(b, old))
            for word, column in zip(old, columns, strict=True):
                is_set = b.apply("ne", b.apply("and", word, bit), 0)
                product = _xor(b, product, [b.select(is_set, each, 0) for each in column])
            for level in range(WARP.bit_length() - 1):
                partner = b.apply("xor", lane, 1 << level)
                product = _xor(b, product, [read_lane(b, partner, each) for each in product])
            news = _xor(b, product, _words(b, load_all(b, self._from_zero, chunk)))
            for variable, new in zip(state, news, strict=True):
                variable.set(new)
        return self.finish_kernel(b)

    def _state(self, b: Builder, words: Sequence[Value]) -> list[Value]:
        each = iter(words)
        return [from_words(b, type, [next(each) for _ in range(word_count(type))]) for type in self._types]


def _has_chunk(threads: Threads) -> Value:
    return threads.scope.b.apply("lt_u", threads.first, _count_chunks(threads))


def _count_chunks(threads: Threads) -> Value:
    b = threads.scope.b
    return b.apply("div_u", b.add(threads.count, threads.lanes, -1), threads.lanes)


def _words(b: Builder, state: Sequence[Value]) -> list[Value]:
    return [word for value in state for word in to_words(b, value)]


def _xor(b: Builder, one: Sequence[Value], other: Sequence[Value]) -> list[Value]:
    return [b.apply("xor", *pair) for pair in zip(one, other, strict=True)]


def _differ(b: Builder, one: Sequence[Value], other: Sequence[Value]) -> Value:
    """In their bits."""
    return b.any(*(b.apply("ne", *pair) for pair in zip(_words(b, one), _words(b, other), strict=True)))
