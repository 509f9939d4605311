"""Integer expressions over locals, read back from the instructions that compute them.

They serve two guesses, and no result rests on either: how many iterations a loop has left, and which of its inputs are
simple functions of others. The host tests the second on the actual values before each offload.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from ..wasm import writer
from .bodies import Body, Construct

_MOST_DEPTH = 5
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_SPLATS = {"i8x16": 8, "i16x8": 16, "i32x4": 32, "i64x2": 64, "f32x4": 32, "f64x2": 64}
_CONSTANTS = ("i32.const", "i64.const", "v128.const")
_LEAVES = {"local.get", "global.get", *_CONSTANTS}
_BINARY = {*_ARITHMETIC, "shl", "shr", "div", *_COMPARISONS}
_COMPUTABLE = {*_ARITHMETIC, "shl", "splat", "const"}


@functools.cache
def _operation(name: str) -> str:
    return name.partition(".")[2].partition("_")[0]


class Expression(NamedTuple):
    """An instruction and its operands. `number` is the bits of a constant, or the index of a local or global."""

    name: str
    number: int = 0
    operands: tuple[Expression, ...] = ()

    @property
    def operation(self) -> str:
        return _operation(self.name)

    def leaves(self, name: str = "local.get") -> Iterator[int]:
        if self.name == name:
            yield self.number
        for operand in self.operands:
            yield from operand.leaves(name)

    def is_computable(self) -> bool:
        """From locals alone."""
        is_known = self.operation in _COMPUTABLE or self.name == "local.get"
        return is_known and all(operand.is_computable() for operand in self.operands)

    def evaluate(self, values: Mapping[int, int]) -> int:
        if not self.operands:
            return values[self.number] if self.name == "local.get" else self.number
        type_, operands = self.name.partition(".")[0], [operand.evaluate(values) for operand in self.operands]
        if type_ in _SPLATS:
            return sum(operands[0] % (1 << _SPLATS[type_]) << at for at in range(0, 128, _SPLATS[type_]))
        (left, right), width = operands, int(type_[1:])
        value = left << right % width if self.operation == "shl" else _ARITHMETIC[self.operation](left, right)
        return value % (1 << width)

    def encode(self, renamed: Mapping[int, int] | None = None) -> bytes:
        if self.name == "local.get":
            return writer.op(self.name, renamed[self.number] if renamed else self.number)
        if self.name in _CONSTANTS:
            return writer.const(self.name.partition(".")[0], self.number)
        return b"".join(operand.encode(renamed) for operand in self.operands) + writer.op(self.name)


_UNKNOWN = Expression("unknown")


def operand_of(body: Body, position: int) -> Expression:
    """The last operand of an instruction. What `local.tee` gives stands as its local."""
    return _read_back(body, position - 1, _MOST_DEPTH)[0]


def _read_back(body: Body, position: int, depth: int) -> tuple[Expression, int | None]:
    """Also gives where it starts, if that is known."""
    if position < 0 or not depth:
        return _UNKNOWN, None
    _, opcode, immediate = body.instructions[position]
    if (name := opcode.name) in _LEAVES:
        return Expression(name, immediate), position
    is_integer, operation = name.startswith(("i32.", "i64.")), _operation(name)
    if name == "local.tee":
        return Expression("local.get", immediate), _read_back(body, position - 1, depth - 1)[1]
    if operation == "splat" or (is_integer and operation in ("eqz", "load", "extend", "wrap")):
        operand, start = _read_back(body, position - 1, depth - 1)
        return Expression(name, 0, (operand,)), start
    if is_integer and operation in _BINARY:
        right, start = _read_back(body, position - 1, depth - 1)
        left, start = (_UNKNOWN, None) if start is None else _read_back(body, start - 1, depth - 1)
        return Expression(name, 0, (left, right)), start
    return _UNKNOWN, None


class Count(NamedTuple):
    """A loop seems to run until `counter`, which changes by `step`, reaches `bound`."""

    counter: int
    step: int
    bound: Expression
    type: str

    def remaining(self, values: Mapping[int, int]) -> int | None:
        modulus = 2 ** int(self.type[1:])
        distance = (self.bound.evaluate(values) - values[self.counter]) * (1 if self.step > 0 else -1) % modulus
        return distance // abs(self.step) if distance < modulus // 2 else None

    def encode_fewer(self, iterations: int, is_signed: bool) -> bytes:
        """The test that fewer remain. If it `is_signed`, a counter that has passed its bound has none left."""
        operands = [self.bound.encode(), writer.op("local.get", self.counter)][:: 1 if self.step > 0 else -1]
        distance = writer.const(self.type, min(iterations * abs(self.step), 2 ** (int(self.type[1:]) - 1) - 1))
        test = writer.op(f"{self.type}.lt_{'s' if is_signed else 'u'}")
        return b"".join(operands) + writer.op(f"{self.type}.sub") + distance + test


def find_count(body: Body, loop: Construct, tests: list[int]) -> tuple[bool, Count | None]:
    """Whether one of these tests of the loop is on a counter, and the count, if locals alone give it."""
    is_counted = False
    for position in reversed(tests):
        test = operand_of(body, position)
        while test.operation == "eqz":
            (test,) = test.operands
        sides = test.operands if test.operation in _COMPARISONS else (test, None)
        for side, other in (sides, sides[::-1]):
            if side is None or not (found := _counter_in(body, loop, side)):
                continue
            is_counted, (counter, step), type_ = True, found, body.local_type(found[0])
            bound = other or Expression(f"{type_}.const")
            if step and bound.is_computable() and not any(loop.assigned >> leaf & 1 for leaf in bound.leaves()):
                return True, Count(counter, step, bound, type_)
    return is_counted, None


def _counter_in(body: Body, loop: Construct, side: Expression) -> tuple[int, int | None] | None:
    """The local that it is a sum with, and that local's step if it is constant. The sum may pass through a copy."""
    for _ in range(3):
        if side.operation in ("add", "sub") and side.operands[1].name in _CONSTANTS:
            side = side.operands[0]
        if side.name != "local.get" or not (update := _only_value(body, loop, side.number)):
            return None
        if loop.live >> side.number & 1:
            counter = side
            while update.name == "local.get" and update != side and (copied := _only_value(body, loop, update.number)):
                side, update = update, copied if copied.name != "local.get" else _UNKNOWN
            if update.operation not in ("add", "sub") or counter not in update.operands:
                return None
            step = update.operands[1] if update.operands[0] == counter else update.operands[0]
            if step.name not in _CONSTANTS:
                return counter.number, None
            modulus = 2 ** int(step.name[1:3])
            number = (step.number + modulus // 2) % modulus - modulus // 2
            return counter.number, -number if update.operation == "sub" else number
        side = update
    return None


def _only_value(body: Body, loop: Construct, local: int) -> Expression | None:
    """What the loop's last assignment gives it."""
    places = body.assignments_between(local, loop.start, loop.end)
    return operand_of(body, places[-1]) if places else None


class Relation(NamedTuple):
    """Before the loop, `local` was set to `value`, over locals that do not seem to have changed since."""

    local: int
    value: Expression


def find_relations(body: Body, loop: Construct, invariants: Iterable[int]) -> list[Relation]:
    """For these locals and those that they come from, in the order in which they were set."""
    found: dict[int, tuple[int, Expression]] = {}
    pending = [(local, _MOST_DEPTH) for local in invariants]
    for local, depth in pending:
        places = body.assignments_between(local, 0, loop.start)
        if local in found or not places or not (value := operand_of(body, places[-1])).is_computable():
            continue
        if not any(body.assignments_between(leaf, places[-1], loop.end) for leaf in value.leaves()):
            found[local] = places[-1], value
            pending += [(leaf, depth - 1) for leaf in value.leaves() if depth > 1]
    return [Relation(local, found[local][1]) for local in sorted(found, key=lambda local: found[local][0])]


class Frame(NamedTuple):
    """A function's C stack frame: `local` points `size` bytes below what the global `pointer` was at its start."""

    local: int
    pointer: int
    size: int
    is_pushed: bool  # a function that calls no other may leave the global as it is


def find_frame(body: Body) -> Frame | None:
    """Follows the function's first instructions, which is where every compiler makes the frame."""
    stack: list[tuple[int | None, int]] = []  # a global or None, plus a constant
    known: dict[int, tuple[int | None, int]] = {}
    pushed = None
    for _, opcode, number in body.instructions[:16]:
        if (name := opcode.name) in ("global.get", "i32.const", "i64.const"):
            stack.append((number, 0) if name == "global.get" else (None, number))
        elif name == "local.get" and number in known:
            stack.append(known[number])
        elif name in ("local.set", "local.tee") and stack:
            known[number] = stack.pop() if name == "local.set" else stack[-1]
        elif name[4:] in ("add", "sub") and len(stack) > 1 and stack[-1][0] is None:
            (base, start), (_, change), modulus = stack[-2], stack[-1], 2 ** int(name[1:3])
            stack[-2:] = [(base, (start + change if name[4:] == "add" else start - change) % modulus - modulus)]
        else:
            pushed = stack[-1] if name == "global.set" and stack and stack[-1][0] == number else None
            break
    for local, (pointer, offset) in known.items():
        if pointer is not None and -(1 << 30) < offset < 0 and len(body.assignments[local]) == 1:
            return Frame(local, pointer, -offset, pushed == (pointer, offset))
    return None
