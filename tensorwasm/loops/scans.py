"""Scans: the value of a recurrence at the start of every iteration, in logarithmic depth.

An iteration does something to the recurrence, and that something has a *summary*: "add 3", "raise it to 7", or
"multiply by 31 and add 5". If two summaries compose into one of the same kind, they form a monoid, and the summary of
everything before each iteration is a parallel prefix (Ladner and Fischer, 1980). There are three kinds:

- An associative op. An iteration that starts from the op's identity ends with its own summary.
- An affine map of up to four integers, modulo their size: congruential generators, polynomial hashes, and totals that
  feed each other. Its summary is a matrix and a vector, which are read off from what it makes of 0 and of each unit
  vector. Keeping or replacing a value is affine too, with a factor of 1 or 0, whatever the value's type.
- Any function of a few states, such as a carry or a flag for being inside quotes. Its summary is a table of what it
  makes of each state.

None of them looks at how LLVM has arranged the iteration. It is only run.

The prefix is a tree of blocks. Each warp scans 32 summaries with shuffles (Kogge and Stone, 1973), and takes in those
of the warps before it. The block's total goes to the next level, which has a launch of its own. So two levels serve for
65,000 iterations, and three for 16 million. A last launch composes the prefixes on each iteration's way to the root.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Container, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import Protocol, cast

from .. import abi
from ..analysis.loops import find_loops
from ..analysis.scalar_evolution import INTEGERS
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder, Variable
from ..ir.core import Function, Inst, Value, constant
from ..ir.types import BITS, I32, I64, LANES, WARP, Type, ValueType
from ..ir.words import WORD, from_words, to_words, word_count
from ..passes.state import update_traits
from .evolution import Evolution
from .iteration import Carried, Iteration
from .monoids import Best, Cycle, Dataflow, Operator, classify
from .plan import Plan
from .reductions import read_lane
from .stages import Slice, Stage
from .temporaries import Temporary, load_all, store_all
from .threads import grid_traits

_MOST_AFFINE = 4  # values in one recurrence
_LONGEST_STEP = 200  # ops, of a machine with few states
_STATE_BITS = 3
_MOST_STATES = 1 << _STATE_BITS
_WARP_BITS, _LEVEL_BITS = WARP.bit_length() - 1, abi.GRID_THREADS.bit_length() - 1


class Run(Protocol):
    def __call__(self, state: Sequence[Value], body: Function | None = None) -> list[Value]:
        """Builds an iteration from these values, and gives their next. `body` is a reshaped copy of its function."""


class Summaries(ABC):
    """A monoid of them. A summary is a list of values."""

    identity: list[Value]
    is_guess = False  # if so, what the scan gives must be tested

    @abstractmethod
    def of_iteration(self, scope: Scope, run: Run) -> list[Value]: ...

    @abstractmethod
    def compose(self, b: Builder, first: Sequence[Value], second: Sequence[Value]) -> list[Value]: ...

    @abstractmethod
    def apply(self, b: Builder, summary: Sequence[Value], state: Sequence[Value]) -> list[Value]:
        """For a summary of at least one iteration."""


class Associative(Summaries):
    def __init__(self, monoid: Operator | Best, identity: Value) -> None:
        self._monoid, self.identity = monoid, [identity]

    @property
    def is_sum(self) -> bool:
        """Of scalar integers, as a count or a cursor is."""
        return self.identity[0].type in INTEGERS and self._monoid == Operator(ops.VecAdd(*LANES[self.identity[0].type]))

    def of_iteration(self, scope: Scope, run: Run) -> list[Value]:
        return run(self.identity)

    def compose(self, b: Builder, first: Sequence[Value], second: Sequence[Value]) -> list[Value]:
        if isinstance(self._monoid, Operator):
            return [b.emit(self._monoid.op, *first, *second)]
        return [b.select(b.apply(self._monoid.comparison, second[0], first[0]), second[0], first[0])]

    def apply(self, b: Builder, summary: Sequence[Value], state: Sequence[Value]) -> list[Value]:
        if isinstance(self._monoid, Operator):
            return [self._monoid.final(b, *state, *summary)]
        return self.compose(b, state, summary)


class Linear(Summaries):
    """An affine map of some values, over any semiring. A summary is the columns of the matrix and then the vector."""

    def __init__(self, size: int, zero: Value, one: Value) -> None:
        self._size, self._zeros = size, [zero] * size
        self.identity = list(chain.from_iterable(self._probes(zero, one)))

    @abstractmethod
    def _multiply_add(self, b: Builder, summary: Sequence[Value], factor: Value, value: Value, total: Value) -> Value:
        """`factor` is from the summary."""

    def compose(self, b: Builder, first: Sequence[Value], second: Sequence[Value]) -> list[Value]:
        *columns, vector = self._columns(first)
        products = (self._times(b, second, column, self._zeros) for column in columns)
        return [*chain.from_iterable(products), *self._image(b, second, vector)]

    def _probes(self, zero: Value, one: Value) -> list[list[Value]]:
        """Each unit vector, and then the zero vector."""
        return [[one if row == column else zero for row in range(self._size)] for column in range(self._size + 1)]

    def _columns(self, summary: Sequence[Value]) -> list[Sequence[Value]]:
        return [summary[column * self._size :][: self._size] for column in range(self._size + 1)]

    def _image(self, b: Builder, summary: Sequence[Value], vector: Sequence[Value]) -> list[Value]:
        return self._times(b, summary, vector, self._columns(summary)[-1])

    def _times(
        self, b: Builder, summary: Sequence[Value], vector: Sequence[Value], plus: Sequence[Value]
    ) -> list[Value]:
        totals = list(plus)
        for column, value in zip(self._columns(summary)[:-1], vector, strict=True):
            pairs = zip(column, totals, strict=True)
            totals = [self._multiply_add(b, summary, factor, value, total) for factor, total in pairs]
        return totals


class Affine(Linear):
    """Modulo the size of the integers. Only the bits of `mask` count."""

    def __init__(self, types: Sequence[ValueType], mask: int) -> None:
        self._types, self._mask = types, mask
        self._integer = I32 if BITS[types[0]] == 32 else I64
        super().__init__(len(types), constant(self._integer, 0), constant(self._integer, 1))

    def of_iteration(self, scope: Scope, run: Run) -> list[Value]:
        b = scope.b
        *images, vector = (self._as_integers(b, run(self._as_state(b, unit))) for unit in self._columns(self.identity))
        return [*(b.sub(*pair) for image in images for pair in zip(image, vector, strict=True)), *vector]

    def apply(self, b: Builder, summary: Sequence[Value], state: Sequence[Value]) -> list[Value]:
        after = self._image(b, summary, self._as_integers(b, state))
        return self._as_state(b, [b.apply("and", value, self._mask) for value in after])

    def _multiply_add(self, b: Builder, summary: Sequence[Value], factor: Value, value: Value, total: Value) -> Value:
        return b.add(total, b.mul(factor, value))

    def _as_integers(self, b: Builder, state: Sequence[Value]) -> list[Value]:
        return [b.bitcast(value, self._integer) for value in state]

    def _as_state(self, b: Builder, integers: Sequence[Value]) -> list[Value]:
        return [b.bitcast(value, cast(Type, type)) for value, type in zip(integers, self._types, strict=True)]


class Transitions(Summaries):
    """A summary is one word, with a digit for each state. What it says of a state that never occurs is never read."""

    def __init__(self, type: ValueType, count: int) -> None:
        self._type, self._states = type, range(count)
        self.identity = [constant(I32, sum(state << _STATE_BITS * state for state in self._states))]

    def of_iteration(self, scope: Scope, run: Run) -> list[Value]:
        b = scope.b
        images = (b.resize(run([constant(self._type, state)])[0], I32) for state in self._states)
        return self._table(b, [b.apply("and", image, _MOST_STATES - 1) for image in images])

    def compose(self, b: Builder, first: Sequence[Value], second: Sequence[Value]) -> list[Value]:
        between = (self._look_up(b, first, constant(I32, state)) for state in self._states)
        return self._table(b, [self._look_up(b, second, state) for state in between])

    def apply(self, b: Builder, summary: Sequence[Value], state: Sequence[Value]) -> list[Value]:
        return [b.resize(self._look_up(b, summary, b.resize(state[0], I32)), self._type)]

    def _table(self, b: Builder, images: Sequence[Value]) -> list[Value]:
        return [b.add(*(b.apply("shl", image, _STATE_BITS * state) for state, image in enumerate(images)))]

    def _look_up(self, b: Builder, summary: Sequence[Value], state: Value) -> Value:
        return b.apply("and", b.apply("shr_u", summary[0], b.mul(state, _STATE_BITS)), _MOST_STATES - 1)


def find_summaries(iteration: Iteration, recurrence: Sequence[Carried], fast_math: bool) -> Summaries | None:
    """The iteration has been cut down to what the recurrence needs."""
    match classify(iteration, [recurrence], fast_math):
        case [Cycle(monoid=Operator() as operator)]:
            return Associative(operator, operator.identity)
        case [Cycle(monoid=Best(replaces_nans=False, fails_at_nans=False) as best)]:
            return Associative(best, best.worst(recurrence[0].param.type))
    return _as_affine(iteration, recurrence)


def find_transitions(evolution: Evolution, recurrence: Sequence[Carried]) -> Transitions | None:
    """For one integer that is always one of the first few, by induction."""
    iteration, carried = evolution.iteration, recurrence[0]
    if len(recurrence) > 1 or carried.param.type not in INTEGERS:
        return None
    low, high = evolution.ranges[iteration[carried.start]]
    while low >= 0 and high < _MOST_STATES:
        low, highest_next = evolution.ranges.assuming(carried.param, (0, high))[iteration[carried.next]]
        if low >= 0 and highest_next <= high:
            return Transitions(carried.param.type, high + 1) if _is_quick(iteration, carried) else None
        high = highest_next
    return None


def _is_quick(iteration: Iteration, carried: Carried) -> bool:
    """Its step is built once for each state. A loop in it might never end from a state that never occurs."""
    step = Slice(iteration, [carried.next]).function
    return step.size() <= _LONGEST_STEP and not find_loops(step)


def _as_affine(iteration: Iteration, recurrence: Sequence[Carried]) -> Affine | None:
    types = [carried.param.type for carried in recurrence]
    if len(types) > _MOST_AFFINE or {BITS[type] for type in types} not in ({32}, {64}):
        return None
    dataflow = Dataflow(iteration.function)
    web = dataflow.web(*(carried.param for carried in recurrence))
    if not all(map(iteration.is_end, dataflow.effects(web))):
        return None
    if not all(_keeps_affine(value.inst, web) for value in web if value.inst):
        return None
    # A sum or a product depends only on the low bits of its operands. So a mask may wait, if every value ends with it.
    mask = min(filter(None, map(_low_mask, web)), default=None)
    if mask and any(_low_mask(iteration[carried.next]) != mask for carried in recurrence):
        return None
    return Affine(types, mask or -1)


def _keeps_affine(inst: Inst, web: Container[Value]) -> bool:
    """Whether its result is affine in the recurrence, if its operands in the web are."""
    inside = [arg in web for arg in inst.args]
    match op := inst.op:
        case ops.Select() | ops.Bitcast():  # a condition in the web would come from a comparison
            return True
        case ops.Lanewise() if inst.result.type in INTEGERS:
            return {
                "add": True,
                "sub": True,
                "mul": not all(inside),
                "shl": not inside[-1],
                "xor": inst.args[-1] is constant(inst.result.type, -1),
                "and": bool(_low_mask(inst.result)),
            }.get(op.operation, False)
    return False


def _low_mask(value: Value) -> int | None:
    match value:
        case Value(ops.Binary(kind="and"), [_, Value(bits=int(mask))]) if mask & mask + 1 == 0:
            return mask
    return None


class ScanStage(Stage):
    """The scan has one element more than the loop has iterations, whose prefix is the value after the loop.

    Its levels follow each other in the same temporaries, each filled up to whole blocks.
    """

    kind = "scan"

    def __init__(
        self, plan: Plan, body: Function, summaries: Summaries, states: Mapping[Carried, Temporary], is_relative: bool
    ) -> None:
        """With `is_relative`, the states are as if the loop had started from the identity."""
        super().__init__(plan, body)
        self._summaries, self._states, self._is_relative = summaries, states, is_relative
        self._prefixes = [plan.new_temporary(value.type) for value in summaries.identity]

    @property
    def cursors(self) -> list[Temporary]:
        return [*self._states.values()] if self._is_relative else []

    def build(self, name: str) -> list[Function]:
        return [self._first_level(name), self._next_level(f"{name}$up"), self._states_of(f"{name}$down")]

    def _first_level(self, name: str) -> Function:
        threads = self.start_kernel(name)
        b, number = threads.scope.b, threads.first

        def run(state: Sequence[Value], body: Function | None = None) -> list[Value]:
            given = {carried.param: value for carried, value in zip(self._states, state, strict=True)}
            results = self.run(threads.scope, body or self.body, number, given)
            return [results[carried.next] for carried in self._states]

        summarise = partial(self._summaries.of_iteration, threads.scope.extended(), run)
        own = b.either(threads.has_work(), summarise, lambda: self._summaries.identity)
        self._scan_block(b, own, number, b.add(threads.count, 1), constant(I64, 0))
        return self.finish_kernel(b)

    def _next_level(self, name: str) -> Function:
        """Its parameters are the length of the level, and where that starts."""
        module = self.plan.iteration.module
        b = Builder(module, module.add(Function(name, [I64, I64], (), grid_traits(self.plan))))
        b.offset, (length, start) = self.plan.iteration.offset, b.function.params
        block, thread = (b.resize(b.emit(ops.GridQuery(query)), I64) for query in ("block_id.x", "thread_id.x"))
        index = b.add(b.mul(block, abi.GRID_THREADS), thread)
        load = partial(load_all, b, self._prefixes, b.add(start, index))
        own = b.either(b.apply("lt_u", index, length), load, lambda: self._summaries.identity)
        self._scan_block(b, own, index, length, start)
        b.return_()
        return b.finish()

    def _scan_block(self, b: Builder, own: Sequence[Value], index: Value, length: Value, start: Value) -> None:
        """Leaves at each index the summary of the threads before it, and at the next level that of the whole block."""
        lane, thread = (b.emit(ops.GridQuery(query)) for query in ("lane_id", "thread_id.x"))
        compose, identity = partial(self._summaries.compose, b), self._summaries.identity

        def from_before(values: Sequence[Value], distance: int) -> list[Value]:
            source, exists = b.apply("and", b.sub(lane, distance), WARP - 1), b.apply("ge_u", lane, distance)
            pairs = zip(values, identity, strict=True)
            return [b.select(exists, read_lane(b, source, value), nothing) for value, nothing in pairs]

        for level in range(_WARP_BITS):
            own = compose(from_before(own, 1 << level), own)
        before, earlier = from_before(own, 1), self._of_earlier_warps(b, own, thread)
        store_all(b, self._prefixes, b.add(start, index), compose(earlier, before))
        with b.when(b.apply("eq", thread, abi.GRID_THREADS - 1)):
            above = b.add(start, _whole_blocks(b, length), b.apply("shr_u", index, _LEVEL_BITS))
            store_all(b, self._prefixes, above, compose(earlier, own))

    def _of_earlier_warps(self, b: Builder, own: Sequence[Value], thread: Value) -> list[Value]:
        """The last lane of each warp has that warp's summary as its `own`, and passes it through shared memory."""
        size = WORD * sum(word_count(value.type) for value in own)
        update_traits(b.function, shared_bytes=size * abi.GRID_THREADS // WARP)
        shared, place = b.emit(ops.SharedPointer()), b.mul(b.apply("shr_u", thread, _WARP_BITS), size)
        with b.when(b.apply("eq", b.apply("and", thread, WARP - 1), WARP - 1)):
            for number, word in enumerate(word for value in own for word in to_words(b, value)):
                b.store(word, b.add(shared, b.resize(place, I64)), WORD * number, "shared")
        b.do(ops.Barrier())
        totals = [Variable(b, value) for value in self._summaries.identity]
        with b.count(0, place, size) as at:
            words = (b.load(I32, b.add(shared, b.resize(at, I64)), offset, "shared") for offset in range(0, size, WORD))
            other = [from_words(b, value.type, [*islice(words, word_count(value.type))]) for value in own]
            composed = self._summaries.compose(b, [total.get() for total in totals], other)
            for total, value in zip(totals, composed, strict=True):
                total.set(value)
        return [total.get() for total in totals]

    def _states_of(self, name: str) -> Function:
        threads, summaries = self.start_kernel(name), self._summaries
        b, number = threads.scope.b, threads.first
        starts = self.starts(threads.scope, self._states)
        starts = summaries.identity if self._is_relative else starts
        with b.when(b.apply("le_u", number, threads.count)):
            header, root = b.new_block([I64, I64, I64, *(value.type for value in summaries.identity)]), b.new_block()
            first = [number, b.add(threads.count, 1), constant(I64, 0), *summaries.identity]
            index, length, start, *below = b.fall_into(header, first)
            prefix = summaries.compose(b, load_all(b, self._prefixes, b.add(start, index)), below)
            b.leave_if(b.apply("le_u", length, abi.GRID_THREADS), root)
            end = _whole_blocks(b, length)
            b.jump(header, [*(b.apply("shr_u", n, _LEVEL_BITS) for n in (index, end)), b.add(start, end), *prefix])
            b.block = root
            pairs = zip(starts, summaries.apply(b, prefix, starts), strict=True)
            store_all(b, self._states.values(), number, [b.select(b.apply("eq", number, 0), *pair) for pair in pairs])
        b.return_()
        return b.finish()


def _whole_blocks(b: Builder, length: Value) -> Value:
    return b.apply("and", b.add(length, abi.GRID_THREADS - 1), -abi.GRID_THREADS)
