"""Affine loop nests of one to three levels, written as WAT or compiled from C by clang.

Bounds and subscripts are sums of counters times constants or parameters. The nests are triangular, strided, reversed
and imperfect, with reductions and histograms. Each call works out the bytes that every array reaches, and puts the
arrays apart, end to end, interleaved, or a byte into each other or past an end of memory. Those are the places where a
test of dependence or of bounds changes its answer.
"""

from __future__ import annotations

import itertools
import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple

from .case import Call, Case
from .tools import compile_c, wasm_tools, why_no_clang

_MEMORY_BYTES = 2 * 65536
_ROOM = 0x7000  # for each array
_SIZES = ("n", "m", "k")
_STRIDES = ("s", "t")  # of a row and of a plane, in elements
_ARRAYS = ("a", "b", "c", "d")  # the last two are written
_TOTALS = ("x", "y")
_CALLS = 12
_SHARE_OF_C = 0.25


class Element(NamedTuple):
    c_type: str
    type: str
    size: int
    load: str = "load"
    store: str = "store"


_ELEMENTS = (
    *[Element("int", "i32", 4)] * 4,
    *[Element("float", "f32", 4)] * 2,
    Element("unsigned char", "i32", 1, "load8_u", "store8"),
    Element("short", "i32", 2, "load16_s", "store16"),
    Element("long long", "i64", 8),
    Element("double", "f64", 8),
)


# The syntax tree. An index is an i32, and every other value has the type of an element.


class Apply(NamedTuple):
    operator: str  # as in C, or "max"
    left: Expression
    right: Expression


class Subscript(NamedTuple):
    array: str
    at: Expression


class Key(NamedTuple):
    """A small index that is read from memory."""

    source: Subscript


Expression = int | str | Apply | Subscript | Key


class Assign(NamedTuple):
    target: str | Subscript
    value: Expression


class If(NamedTuple):
    """Runs its body where one index is less than another."""

    less: Expression
    more: Expression
    body: Sequence[Statement]


class For(NamedTuple):
    """The counter stays at or above `low` and below `high`. With a negative step it starts from `high - 1`."""

    counter: str
    low: Expression
    high: Expression
    step: int
    body: Sequence[Statement]


Statement = Assign | If | For


def _plus(left: Expression, right: Expression) -> Expression:
    return left if right == 0 else Apply("+", left, right)


def generate(rng: Random) -> Case:
    nest = _Nest(rng)
    is_c = rng.random() < _SHARE_OF_C and not why_no_clang()
    module = _compiled(nest, rng) if is_c else _WatWriter(nest, rng).module()
    return Case(module, tuple(_call(nest, rng, is_c) for _ in range(_CALLS)))


class _Nest:
    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.element = rng.choice(_ELEMENTS)
        self.is_float = self.element.type.startswith("f")
        self.depth = rng.choice((1, 1, 2, 2, 2, 3))
        self.oddness = rng.choice((0, 0, 0.1, 0.3))  # how often something is done that may tie iterations together
        self.operators = ("+", "+", "-", "*", "max") if self.is_float else ("+", "+", "-", "^", "|", "&", "max")
        self.monoids = {name: rng.choice(self.operators) for name in (*_TOTALS, "bin")}
        self.scalars = list(_TOTALS)
        self._own: dict[tuple[str, ...], Subscript] = {}
        self.body = [self.loop(())]

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def loop(self, outer: tuple[str, ...]) -> For:
        rng, counter = self.rng, "ijl"[len(outer)]
        low: Expression = rng.choice((0, 0, 0, 1, -2))
        high = _plus(_SIZES[len(outer)], rng.choice((0, 0, 0, -1)))
        if outer and self.chance(0.35):
            corner = _plus(rng.choice(outer), rng.choice((0, 0, 1)))
            low, high = rng.choice(((low, corner), (corner, high), (corner, _plus(corner, 5)), (0, rng.choice((3, 8)))))
        counters = (*outer, counter)
        body = self.innermost(counters) if len(counters) == self.depth else self.around_a_loop(counters)
        return For(counter, low, high, rng.choice((1, 1, 1, 1, 1, -1, -1, 2, 3, -2)), body)

    def around_a_loop(self, counters: tuple[str, ...]) -> list[Statement]:
        if len(counters) + 1 == self.depth and self.chance(0.35):  # a sum over each row
            self.scalars.append(total := f"sum{len(self.scalars)}")
            inner = self.loop(counters)
            term = self.value((*counters, inner.counter))
            inner = inner._replace(body=[Assign(total, Apply(self.rng.choice(self.operators), total, term))])
            start = [] if self.chance(self.oddness) else [Assign(total, self.load(counters))]
            return [*start, inner, Assign(self.output(counters), total)]
        body: list[Statement] = [self.loop(counters)]
        if self.chance(0.1):
            body.append(self.loop(counters))
        if self.chance(0.2):
            body.insert(self.rng.randint(0, len(body)), self.statement(counters))
        return body

    def innermost(self, counters: tuple[str, ...]) -> list[Statement]:
        return [self.statement(counters) for _ in range(self.rng.choice((1, 1, 1, 2)))]

    def statement(self, counters: tuple[str, ...]) -> Statement:
        rng, value = self.rng, self.value(counters)
        kinds = {"store": 10, "update": 5, "if": 1.5, "in memory": 0.5}
        if not self.is_float or self.chance(0.2):  # a sum of floats is serial
            kinds |= {"reduction": 3, "histogram": 1.5}
        match rng.choices(list(kinds), list(kinds.values()))[0]:
            case "store":
                return Assign(self.output(counters), value)
            case "update":
                target = self.output(counters)
                return Assign(target, Apply(rng.choice(self.operators), target, value))
            case "if":
                sides: list[Expression] = [rng.choice(counters), rng.choice((*counters, "k", 3))]
                less, more = rng.sample(sides, 2)
                return If(less, more, [self.statement(counters)])
            case "in memory":
                target = self.output(counters[:-1])
                return Assign(target, Apply(self.monoids["bin"], target, value))
            case "reduction":
                total = rng.choice(_TOTALS)
                return Assign(total, Apply(self.monoids[total], total, value))
            case _:
                target = Subscript("d", Key(Subscript("a", self.index(counters))))
                return Assign(target, Apply(self.monoids["bin"], target, value))

    def output(self, counters: tuple[str, ...]) -> Subscript:
        """Mostly an element that is the iteration's own, if the strides are long enough."""
        if self.chance(self.oddness):
            return Subscript(self.rng.choice("cd"), self.index(counters))
        if counters not in self._own:
            self._own[counters] = Subscript("c" if len(counters) == self.depth else "d", self.index(counters, True))
        return self._own[counters]

    def index(self, counters: Sequence[str], has_all: bool = False) -> Expression:
        rng = self.rng
        chosen = [counter for counter in reversed(counters) if has_all or self.chance(0.8)]
        if self.chance(0.25):
            rng.shuffle(chosen)
        index: Expression = rng.choice((0, 0, 0, 0, 1, -1, 2))
        finest = rng.choice((1, 1, 1, 1, 1, 2, -1, 3, "s" if self.depth == 1 else 1))
        for counter, stride in zip(chosen, (finest, *_STRIDES), strict=False):
            if self.chance(self.oddness / 2):
                stride = rng.choice((1, 16, 40, -40, *_SIZES))
            moved = _plus(counter, rng.choice((0, 0, 0, 0, 1, -1)))
            index = _plus(moved if stride == 1 else Apply("*", moved, stride), index)
        return index

    def load(self, counters: tuple[str, ...]) -> Expression:
        if self.chance(self.oddness):
            own = self.output(counters)
            neighbour = own._replace(at=_plus(own.at, self.rng.choice((1, -1, "s", Apply("-", 0, "s"), "n"))))
            return self.rng.choice((neighbour, neighbour, self.output(counters), self.rng.choice(self.scalars)))
        return Subscript(self.rng.choice("aab"), self.index(counters))

    def value(self, counters: tuple[str, ...]) -> Expression:
        value = self.load(counters)
        for _ in range(self.rng.choice((0, 1, 1, 2))):
            value = Apply(self.rng.choice((*self.operators, "*")), value, self.load(counters))
        return value


# The calls


def _call(nest: _Nest, rng: Random, is_c: bool) -> Call:
    size = nest.element.size
    for attempt in itertools.count():
        numbers = _sizes_and_strides(rng, nest.depth, is_c, attempt)
        ranges = _byte_ranges(nest, numbers)
        if all(len(reached) <= _ROOM for reached in ranges.values()):
            break
    places = {array: 0x1000 + at * _ROOM - ranges[array].start // 16 * 16 for at, array in enumerate(_ARRAYS)}
    for _ in range(rng.choice((0, 1, 1, 1, 2))):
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


def _sizes_and_strides(rng: Random, depth: int, is_c: bool, attempt: int) -> dict[str, int]:
    """Later attempts are smaller. A loop needs 64 iterations to be parallel, and LLVM's take many elements each."""
    counts: dict[int, list[tuple[int, ...]]] = {
        1: [(600, 1100, 1100, 5) if is_c else (70, 130, 300, 300, 5), (3,), (0, 40)],
        2: [(1, 5, 9, 20, 33, 70), (0, 3, 9, 20, 33, 70), (0, 9)],
        3: [(4, 5, 9, 12), (1, 4, 9, 12), (0, 3, 9, 17)],
    }
    n, m, k = ((rng.choice(choices) + rng.randrange(3)) >> attempt // 3 for choices in counts[depth])
    side = max(n, m, k) + 3
    row = m if depth == 2 else k
    s = rng.choice((side, side, side, 2 * side, 3 * side, row, row, row - 1, n, -side, -row, 0, 1))
    if depth == 1:
        s = rng.choice((1, 1, 2, 3, -1, -2, 0))
    t = rng.choice((s * side, s * side, s * side, s * m, s * m, s * m - 1, -s * side, s))
    return dict(zip((*_SIZES, *_STRIDES), (n, m, k, s, t), strict=True))


def _byte_ranges(nest: _Nest, numbers: Mapping[str, int]) -> dict[str, range]:
    """From the base of each array. An affine subscript is least and greatest in a first or last iteration."""
    indices: defaultdict[str, list[int]] = defaultdict(list)
    for array, index in _corners(nest.body, numbers):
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
            case Assign(left, right) | Apply(_, left, right):
                yield from _corners([left, right], numbers)
            case Subscript(array, Key(source)):
                yield from [(array, 0), (array, 15), *_corners([source], numbers)]
            case Subscript(array, at):
                yield array, _evaluate(at, numbers)


_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def _evaluate(index: Expression, numbers: Mapping[str, int]) -> int:
    if isinstance(index, Apply):
        return int(_ARITHMETIC[index.operator](_evaluate(index.left, numbers), _evaluate(index.right, numbers)))
    assert isinstance(index, int | str)
    return index if isinstance(index, int) else numbers[index]


# As C


def _compiled(nest: _Nest, rng: Random) -> str:
    """WAT whose first comments hold the source and the flags."""
    flags = rng.choice((["-O3", "-msimd128"], ["-O3", "-msimd128"], ["-O2"], ["-Os", "-msimd128"]))
    flags += ["-mbulk-memory", "-fwrapv", "-fno-strict-aliasing"]
    source = _c_source(nest, is_restricted=rng.random() < 0.3)
    binary = compile_c("\n".join(source), [*flags, f"-Wl,-z,stack-size=1024,--initial-memory={_MEMORY_BYTES}"])
    comments = "".join(f";; | {line}\n" for line in [f"// clang {' '.join(flags)}", *source])
    return comments + wasm_tools("print", "--fold-instructions", stdin=binary).decode()


def _c_source(nest: _Nest, is_restricted: bool = False) -> list[str]:
    params = [f"int {name}" for name in (*_SIZES, *_STRIDES)]
    params += [f"T *{'restrict ' if is_restricted else ''}{name}" for name in _ARRAYS]
    return [
        f"typedef {nest.element.c_type} T; static inline T max(T x, T y) {{ return x > y ? x : y; }}",
        f'__attribute__((export_name("main"))) T nest({", ".join(params)}) {{',
        f"  T {', '.join(f'{name} = 0' for name in nest.scalars)};",
        *_c_lines(nest.body),
        "  return x + y * 3;",
        "}",
    ]


def _c_lines(body: Sequence[Statement]) -> Iterator[str]:
    for statement in body:
        match statement:
            case Assign(target, value):
                lines = [f"{_c(target)} = {_c(value)};"]
            case If(less, more, inner):
                lines = [f"if ({_c(less)} < {_c(more)}) {{", *_c_lines(inner), "}"]
            case For(i, low, high, step, inner):
                bounds = f"{_c(low)}; {i} < {_c(high)}" if step > 0 else f"{_c(high)} - 1; {i} >= {_c(low)}"
                lines = [f"for (int {i} = {bounds}; {i} += {step}) {{", *_c_lines(inner), "}"]
        yield from (f"  {line}" for line in lines)


def _c(expression: Expression) -> str:
    match expression:
        case Apply("max", left, right):
            return f"max({_c(left)}, {_c(right)})"
        case Apply(symbol, left, right):
            return f"({_c(left)} {symbol} {_c(right)})"
        case Subscript(array, at):
            return f"{array}[{_c(at)}]"
        case Key(source):
            return f"*(unsigned char *)&{_c(source)} & 15"
    return str(expression)


# As WAT

_INSTRUCTIONS = {"+": "add", "-": "sub", "*": "mul", "^": "xor", "|": "or", "&": "and", "max": "max"}


class _WatWriter:
    def __init__(self, nest: _Nest, rng: Random) -> None:
        self.nest, self.element, self.rng = nest, nest.element, rng

    def module(self) -> str:
        type = self.element.type
        lines = [
            *(f";; | {line}" for line in _c_lines(self.nest.body)),
            '(module (memory 2 2) (func (export "main")',
            " ".join(f"(param ${name} i32)" for name in (*_SIZES, *_STRIDES, *_ARRAYS)),
            f"(result {type} {type}) (local $i i32) (local $j i32) (local $l i32)",
            " ".join(f"(local ${name} {type})" for name in (*self.nest.scalars, "left", "right")),
            self.statements(self.nest.body),
            "(local.get $x) (local.get $y)))",
        ]
        return "\n".join(lines)

    def statements(self, body: Sequence[Statement]) -> str:
        return "\n".join(map(self.statement, body))

    def statement(self, statement: Statement) -> str:
        match statement:
            case Assign(Subscript() as target, value):
                return f"({self.element.type}.{self.element.store} {self.address(target)} {self.value(value)})"
            case Assign(name, value):
                return f"(local.set ${name} {self.value(value)})"
            case If(less, more, body):
                return f"(if (i32.lt_s {self.index(less)} {self.index(more)}) (then {self.statements(body)}))"
            case _:
                return self.loop(statement)

    def loop(self, loop: For) -> str:
        if loop.step > 0:
            first, test, bound = loop.low, "lt_s", loop.high
        else:
            first, test, bound = _plus(loop.high, -1), "gt_s", _plus(loop.low, -1)
        operands, body = f"(local.get ${loop.counter}) {self.index(bound)}", self.statements(loop.body)
        start = f"(local.set ${loop.counter} {self.index(first)})"
        advance = f"(local.set ${loop.counter} {self.index(_plus(loop.counter, loop.step))})"
        if self.rng.random() < 0.25:
            return f"{start} (loop (if (i32.{test} {operands}) (then\n{body}\n{advance} (br 1))))"
        again = self.rng.choice((test, "ne")) if abs(loop.step) == 1 else test
        return (
            f"{start} (if (i32.{test} {operands}) (then (loop\n{body}\n{advance} (br_if 0 (i32.{again} {operands})))))"
        )

    def address(self, subscript: Subscript) -> str:
        return self.index(Apply("+", subscript.array, Apply("*", subscript.at, self.element.size)))

    def index(self, index: Expression) -> str:
        match index:
            case Apply(symbol, left, right):
                return f"(i32.{_INSTRUCTIONS[symbol]} {self.index(left)} {self.index(right)})"
            case Key(source):
                return f"(i32.and (i32.load8_u {self.address(source)}) (i32.const 15))"
        return f"(i32.const {index})" if isinstance(index, int) else f"(local.get ${index})"

    def value(self, value: Expression) -> str:
        type = self.element.type
        match value:
            case Apply("max", left, right) if not self.nest.is_float:
                both = f"{self.value(left)} {self.value(right)} (local.set $right) (local.tee $left) (local.get $right)"
                return f"(block (result {type}) {both} ({type}.gt_s (local.get $left) (local.get $right)) (select))"
            case Apply(symbol, left, right):
                return f"({type}.{_INSTRUCTIONS[symbol]} {self.value(left)} {self.value(right)})"
            case Subscript():
                return f"({type}.{self.element.load} {self.address(value)})"
        return f"(local.get ${value})"
