"""A small language of loop nests, which is written as WAT or compiled from C by clang, and the calls to make of one.

Each call works out the bytes that every array reaches, and puts the arrays apart, end to end, interleaved, or a byte
into each other or past an end of memory. Those are the places where a test of dependence or of bounds changes its
answer.
"""

from __future__ import annotations

import itertools
import operator
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple

from .case import Call, Case
from .tools import compile_c, wasm_tools, why_no_clang

_MEMORY_BYTES = 2 * 65536
_ROOM = 0x7000  # for each array
SIZES = ("n", "m", "k")
STRIDES = ("s", "t")  # of a row and of a plane, in elements
_ARRAYS = ("a", "b", "c", "d")  # the last two are written
TOTALS = ("x", "y")
_SHARE_OF_C = 0.25


class Element(NamedTuple):
    c_type: str
    type: str
    size: int
    load: str = "load"
    store: str = "store"


ELEMENTS = (
    *[Element("int", "i32", 4)] * 4,
    *[Element("float", "f32", 4)] * 2,
    Element("unsigned char", "i32", 1, "load8_u", "store8"),
    Element("short", "i32", 2, "load16_s", "store16"),
    Element("long long", "i64", 8),
    Element("double", "f64", 8),
)


# The syntax tree. An index is an i32, and every other value has the type of an element.


class Apply(NamedTuple):
    operator: str  # as in C, or "max" or "min"
    left: Expression
    right: Expression


class Subscript(NamedTuple):
    array: str
    at: Expression
    unless: tuple[Key, str] | None = None  # another array, for where the key is not 0


class Key(NamedTuple):
    """A small index that is read from memory."""

    source: Subscript
    mask: int = 15


Expression = int | str | Apply | Subscript | Key


class Assign(NamedTuple):
    target: str | Subscript
    value: Expression


class If(NamedTuple):
    """Runs its body where one index is less than another."""

    less: Expression
    more: Expression
    body: Sequence[Statement]


class When(NamedTuple):
    """Runs its body where one element is greater than another."""

    more: Expression
    less: Expression
    body: Sequence[Statement]


class Leave(NamedTuple):
    """Ends the whole nest where one index is less than another."""

    less: Expression
    more: Expression


class For(NamedTuple):
    """The counter stays at or above `low` and below `high`. With a negative step it starts from `high - 1`."""

    counter: str
    low: Expression
    high: Expression
    step: int
    body: Sequence[Statement]


Statement = Assign | If | When | Leave | For


def plus(left: Expression, right: Expression) -> Expression:
    return left if right == 0 else Apply("+", left, right)


class Nest(ABC):
    """`x` and `y` are its results, with the cursor `p`, an index that starts at 0 and only rises."""

    body: list[Statement]
    moves: tuple[int, ...] = (0, 1, 1, 1, 2)  # of arrays from their own places, in one call
    calls = 12

    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.element = rng.choice(ELEMENTS)
        self.is_float = self.element.type.startswith("f")
        self.scalars = list(TOTALS)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    @abstractmethod
    def numbers(self, is_c: bool, attempt: int) -> tuple[int, ...]:
        """The sizes and the strides of one call. Later attempts are smaller."""

    def case(self) -> Case:
        is_c = self.chance(_SHARE_OF_C) and not why_no_clang()
        module = _compiled(self, self.rng) if is_c else _WatWriter(self, self.rng).module()
        return Case(module, tuple(_call(self, self.rng, is_c) for _ in range(self.calls)))


# The calls


def _call(nest: Nest, rng: Random, is_c: bool) -> Call:
    size = nest.element.size
    for attempt in itertools.count():
        numbers = dict(zip((*SIZES, *STRIDES), nest.numbers(is_c, attempt), strict=True))
        ranges = _byte_ranges(nest, numbers)
        if all(len(reached) <= _ROOM for reached in ranges.values()):
            break
    places = {array: 0x1000 + at * _ROOM - ranges[array].start // 16 * 16 for at, array in enumerate(_ARRAYS)}
    for _ in range(rng.choice(nest.moves)):
        moved, other = rng.sample(_ARRAYS, 2)
        own, theirs, slip = ranges[moved], ranges[other], rng.choice((0, 0, 0, size, size, 1))
        shift = rng.choice((0, 0, 1, 2, 4, numbers["m"], numbers["s"], numbers["t"])) * rng.choice((size, -size))
        choices = (
            places[other] + shift,
            places[other] + shift,
            places[other] + theirs.stop - own.start - slip,
            places[other] + theirs.start - own.stop + slip,
            _MEMORY_BYTES - own.stop + rng.choice((slip, slip, len(own) // 2)),
            -own.start - slip,
            places[moved] + rng.choice((1, 2, 4, 8)),
        )
        places[moved] = rng.choice(choices)
    return Call(0, tuple(number % 2**32 for number in (*numbers.values(), *places.values())))


def _byte_ranges(nest: Nest, numbers: Mapping[str, int]) -> dict[str, range]:
    """From the base of each array. An affine subscript is least and greatest in a first or last iteration."""
    indices: defaultdict[str, list[int]] = defaultdict(list)
    for cursor in (0, numbers["n"]):
        for array, index in _corners(nest.body, {**numbers, "p": cursor}):
            indices[array].append(index)
    size, found = nest.element.size, {array: indices[array] or [0] for array in _ARRAYS}
    return {array: range(min(own) * size, (max(own) + 1) * size) for array, own in found.items()}


def _corners(nodes: Sequence[Statement | Expression], numbers: Mapping[str, int]) -> Iterator[tuple[str, int]]:
    for node in nodes:
        match node:
            case For(counter, low, high, step, body):
                values = range(_evaluate(low, numbers), _evaluate(high, numbers))[::step]
                for value in (*values[:2], *values[-2:]):  # a triangle's first or last row may be empty
                    yield from _corners(body, {**numbers, counter: value})
            case If(_, _, body):
                yield from _corners(body, numbers)
            case When(left, right, body):
                yield from _corners([left, right, *body], numbers)
            case Key(source) | Leave(Key(source), _):
                yield from _corners([source], numbers)
            case Assign(left, right) | Apply(_, left, right):
                yield from _corners([left, right], numbers)
            case Subscript(array, at, (chooser, other)):
                yield from _corners([Subscript(array, at), Subscript(other, at), chooser], numbers)
            case Subscript(array, at):
                yield from [(array, _evaluate(at, numbers, key)) for key in (0, -1)]
                yield from _corners([at], numbers)


_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "^": operator.xor}


def _evaluate(index: Expression, numbers: Mapping[str, int], key: int = 0) -> int:
    """With those bits in each key, and in each index that goes round."""
    if isinstance(index, Apply) and index.operator in "%&":
        return (abs(_evaluate(index.right, numbers)) - (index.operator == "%")) * bool(key)
    if isinstance(index, Apply):
        return int(_ARITHMETIC[index.operator](*(_evaluate(side, numbers, key) for side in (index.left, index.right))))
    if isinstance(index, Key):
        return key & index.mask
    assert isinstance(index, int | str)
    return index if isinstance(index, int) else numbers[index]


# As C


def _compiled(nest: Nest, rng: Random) -> str:
    """WAT whose first comments hold the source and the flags."""
    flags = rng.choice((["-O3", "-msimd128"], ["-O3", "-msimd128"], ["-O2"], ["-Os", "-msimd128"]))
    flags += ["-mbulk-memory", "-fwrapv", "-fno-strict-aliasing"]
    source = _c_source(nest, is_restricted=rng.random() < 0.3)
    binary = compile_c("\n".join(source), [*flags, f"-Wl,-z,stack-size=1024,--initial-memory={_MEMORY_BYTES}"])
    comments = "".join(f";; | {line}\n" for line in [f"// clang {' '.join(flags)}", *source])
    return comments + wasm_tools("print", "--fold-instructions", stdin=binary).decode()


def _c_source(nest: Nest, is_restricted: bool = False) -> list[str]:
    params = [f"int {name}" for name in (*SIZES, *STRIDES)]
    params += [f"T *{'restrict ' if is_restricted else ''}{name}" for name in _ARRAYS]
    return [
        f"typedef {nest.element.c_type} T; static inline T max(T x, T y) {{ return x > y ? x : y; }}",
        "static inline T min(T x, T y) { return x < y ? x : y; }",
        f'__attribute__((export_name("main"))) T nest({", ".join(params)}) {{',
        f"  T {', '.join(f'{name} = 0' for name in nest.scalars)}; int p = 0;",
        *_c_lines(nest.body),
        "  out: return x + y * 3 + p;",
        "}",
    ]


def _c_lines(body: Sequence[Statement]) -> Iterator[str]:
    for statement in body:
        match statement:
            case Assign(target, value):
                lines = [f"{_c(target)} = {_c(value)};"]
            case If(less, more, inner):
                lines = [f"if ({_c(less)} < {_c(more)}) {{", *_c_lines(inner), "}"]
            case When(more, less, inner):
                lines = [f"if ({_c(more)} > {_c(less)}) {{", *_c_lines(inner), "}"]
            case Leave(less, more):
                lines = [f"if ({_c(less)} < {_c(more)}) goto out;"]
            case For(i, low, high, step, inner):
                bounds = f"{_c(low)}; {i} < {_c(high)}" if step > 0 else f"{_c(high)} - 1; {i} >= {_c(low)}"
                lines = [f"for (int {i} = {bounds}; {i} += {step}) {{", *_c_lines(inner), "}"]
        yield from (f"  {line}" for line in lines)


def _c(expression: Expression) -> str:
    match expression:
        case Apply("max" | "min" as name, left, right):
            return f"{name}({_c(left)}, {_c(right)})"
        case Apply(symbol, left, right):
            return f"({_c(left)} {symbol} {_c(right)})"
        case Subscript(array, at, (key, other)):
            return f"({_c(key)} ? {other} : {array})[{_c(at)}]"
        case Subscript(array, at):
            return f"{array}[{_c(at)}]"
        case Key(source, mask):
            return f"(*(unsigned {'short' if mask > 255 else 'char'} *)&{_c(source)} & {mask})"
    return str(expression)


# As WAT

_INSTRUCTIONS = {"+": "add", "-": "sub", "*": "mul", "^": "xor", "|": "or", "&": "and", "%": "rem_s"}
_INSTRUCTIONS |= {"max": "max", "min": "min"}  # of floats


class _WatWriter:
    def __init__(self, nest: Nest, rng: Random) -> None:
        self.nest, self.element, self.rng = nest, nest.element, rng

    def module(self) -> str:
        type = self.element.type
        lines = [
            *(f";; | {line}" for line in _c_lines(self.nest.body)),
            '(module (memory 2 2) (func (export "main")',
            " ".join(f"(param ${name} i32)" for name in (*SIZES, *STRIDES, *_ARRAYS)),
            f"(result {type} {type} i32) (local $p i32) (local $i i32) (local $j i32) (local $l i32)",
            " ".join(f"(local ${name} {type})" for name in (*self.nest.scalars, "left", "right")),
            f"(block $out {self.statements(self.nest.body)})",
            "(local.get $x) (local.get $y) (local.get $p)))",
        ]
        return "\n".join(lines)

    def statements(self, body: Sequence[Statement]) -> str:
        return "\n".join(map(self.statement, body))

    def statement(self, statement: Statement) -> str:
        match statement:
            case Assign(Subscript() as target, value):
                return f"({self.element.type}.{self.element.store} {self.address(target)} {self.value(value)})"
            case Assign(name, value):
                return f"(local.set ${name} {self.index(value) if name == 'p' else self.value(value)})"
            case When(more, less, body):
                test = f"{self.element.type}.{'gt' if self.nest.is_float else 'gt_s'}"
                return f"(if ({test} {self.value(more)} {self.value(less)}) (then {self.statements(body)}))"
            case Leave(less, more):
                return f"(br_if $out (i32.lt_s {self.index(less)} {self.index(more)}))"
            case If(less, more, body):
                return f"(if (i32.lt_s {self.index(less)} {self.index(more)}) (then {self.statements(body)}))"
            case _:
                return self.loop(statement)

    def loop(self, loop: For) -> str:
        if loop.step > 0:
            first, test, bound = loop.low, "lt_s", loop.high
        else:
            first, test, bound = plus(loop.high, -1), "gt_s", plus(loop.low, -1)
        operands, body = f"(local.get ${loop.counter}) {self.index(bound)}", self.statements(loop.body)
        start = f"(local.set ${loop.counter} {self.index(first)})"
        advance = f"(local.set ${loop.counter} {self.index(plus(loop.counter, loop.step))})"
        if self.rng.random() < 0.25:
            return f"{start} (loop (if (i32.{test} {operands}) (then\n{body}\n{advance} (br 1))))"
        again = self.rng.choice((test, "ne")) if abs(loop.step) == 1 else test
        return (
            f"{start} (if (i32.{test} {operands}) (then (loop\n{body}\n{advance} (br_if 0 (i32.{again} {operands})))))"
        )

    def address(self, subscript: Subscript) -> str:
        pointer = self.index(subscript.array)
        if subscript.unless:
            key, other = subscript.unless
            pointer = f"(select {self.index(other)} {pointer} {self.index(key)})"
        return f"(i32.add {pointer} {self.index(Apply('*', subscript.at, self.element.size))})"

    def index(self, index: Expression) -> str:
        match index:
            case Apply(symbol, left, right):
                return f"(i32.{_INSTRUCTIONS[symbol]} {self.index(left)} {self.index(right)})"
            case Key(source, mask):
                return f"(i32.and (i32.load{16 if mask > 255 else 8}_u {self.address(source)}) (i32.const {mask}))"
        return f"(i32.const {index})" if isinstance(index, int) else f"(local.get ${index})"

    def value(self, value: Expression) -> str:
        type = self.element.type
        match value:
            case Apply("max" | "min" as name, left, right) if not self.nest.is_float:
                both = f"{self.value(left)} {self.value(right)} (local.set $right) (local.tee $left) (local.get $right)"
                order = "gt_s" if name == "max" else "lt_s"
                return f"(block (result {type}) {both} ({type}.{order} (local.get $left) (local.get $right)) (select))"
            case Apply(symbol, left, right):
                return f"({type}.{_INSTRUCTIONS[symbol]} {self.value(left)} {self.value(right)})"
            case Subscript():
                return f"({type}.{self.element.load} {self.address(value)})"
        return f"({type}.const {value})" if isinstance(value, int) else f"(local.get ${value})"
