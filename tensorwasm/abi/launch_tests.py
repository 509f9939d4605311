"""What the host tests before it launches a kernel's proven entry: polynomials in the values of the launch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from .. import abi
from ..support.records import Record
from .declarations import PAGE_BYTES, Declarations

Terms = tuple[tuple[tuple[int, ...], int], ...]  # each is the places of some values, and a coefficient

# By width. Any number that is congruent to a value would do. These make offsets negative and pointers positive.
READINGS = {1: (0, 1), 32: (-(1 << 24), (1 << 32) - (1 << 24) - 1), 64: (-(1 << 63), (1 << 63) - 1)}
_ARGUMENTS = {"i32": READINGS[32], "i64": READINGS[64]}
_MOST_NESTED = 40  # Python's parser has a limit


def _quotient(a: int, b: int) -> int:
    """Any answer would do for a zero divisor, since the kernel traps before it uses one."""
    return abs(a) // abs(b or 1) * (-1 if (a < 0) != (b < 0) else 1)


# As Python. With the suffix _s, one of these sees signed operands.
_INFIX = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "and": "&", "or": "|", "xor": "^"}
OPERATIONS = {name: f"{{0}} {symbol} {{1}}" for name, symbol in _INFIX.items()} | {
    "not": "not {0}",
    "shl": "{0} << {1} % {bits}",
    "shr": "{0} >> {1} % {bits}",
    "min": "min({0}, {1})",
    "max": "max({0}, {1})",
    "div": "quotient({0}, {1})",
    "rem": "{0} - {1} * quotient({0}, {1})",
    "extend": "{0}",
    "select": "{1} if {0} else {2}",
}


class Derived(Record):
    """A value that the kernel computes from the launch's alone, but not as a polynomial. The host computes it too."""

    place: int  # after those of the launch's own values
    operation: str
    operands: tuple[Terms, ...]
    operand_bits: int
    bits: Literal[1, 32, 64]
    scale: int = 1  # the value is this many times what its place holds


class LaunchTest(Record):
    """`parts` are places among the earlier tests."""

    kind: Literal["all", "any", "at_least_zero", "multiple"]
    parts: tuple[int, ...] = ()
    terms: Terms = ()
    divisor: int = 0


class LaunchTests(Record):
    """A launch passes if the last test holds."""

    tests: tuple[LaunchTest, ...] = ()
    derived: tuple[Derived, ...] = ()


def launch_values(declarations: Declarations, params: Sequence[str]) -> dict[str, tuple[int, int]]:
    """In order, each with the least and the most that it is taken to be. The host gives its bits."""
    shapes = ("block_dim", abi.BLOCK_LIMITS), ("grid_dim", abi.GRID_LIMITS)
    values = {f"{name}.{axis}": (1, most) for name, limits in shapes for axis, most in zip("xyz", limits, strict=True)}
    half = 1 << 63 if declarations.memories and declarations.memories[0].is_64 else 1 << 31
    values[abi.WINDOWS] = -half, half - 1
    for index, memory in enumerate(declarations.memories):
        values[abi.memory_size(index)] = memory.pages * PAGE_BYTES, 1 << (64 if memory.is_64 else 32)
    return values | {abi.argument(n): _ARGUMENTS.get(type, (0, 0)) for n, type in enumerate(params)}


def places_in(*polynomials: Terms) -> set[int]:
    return {place for terms in polynomials for places, _ in terms for place in places}


def tester(table: LaunchTests, ranges: Sequence[tuple[int, int]]) -> Callable[[Sequence[int]], bool]:
    """Says whether a launch's values pass.

    It is Python written from the tests' numbers, since reading them at each launch would cost more than all the rest.
    """
    used = places_in(*(test.terms for test in table.tests), *(x for value in table.derived for x in value.operands))
    lines = [f"v{at:d} = {_reading(f'values[{at:d}]', *ranges[at])}" for at in sorted(used) if at < len(ranges)]
    lines += [f"v{value.place:d} = {_derivation(value)}" for value in table.derived]
    namespace: dict[str, Any] = {"quotient": _quotient}
    exec("\n ".join(["def passes(values):", *lines, *_statements(table.tests)]), namespace)
    passes: Callable[[Sequence[int]], bool] = namespace["passes"]
    return passes


def _statements(tests: Sequence[LaunchTest]) -> Iterator[str]:
    """A test that only one other needs is written inside it, so that `and` and `or` can skip it."""
    uses = Counter(part for test in tests for part in test.parts)
    texts: list[str] = []
    depths: list[int] = []
    for number, test in enumerate(tests):
        text = _expression(test, [texts[part] for part in test.parts])
        depth = 1 + max((depths[part] for part in test.parts), default=0)
        if uses[number] > 1 or depth > _MOST_NESTED:
            yield f"t{number} = {text}"
            text, depth = f"t{number}", 0
        texts.append(f"({text})")
        depths.append(depth)
    yield f"return {texts[-1]}"


def _reading(expression: str, lowest: int, highest: int) -> str:
    size = highest - lowest + 1
    return f"((({expression}) - {lowest:d}) % {size:d} + {lowest:d})" if lowest else f"(({expression}) % {size:d})"


def _sum(terms: Terms) -> str:
    def product(places: tuple[int, ...], factor: int) -> str:
        return "*".join([f"{factor:d}"] * (factor != 1 or not places) + [f"v{place:d}" for place in places])

    return " + ".join(product(*term) for term in terms) or "0"


def _derivation(value: Derived) -> str:
    (name, _, sign), size = value.operation.partition("_"), 1 << value.operand_bits
    lowest = -size // 2 if sign == "s" else 0
    operands = (_reading(_sum(terms), lowest, lowest + size - 1) for terms in value.operands)
    result = OPERATIONS[name].format(*operands, bits=value.operand_bits)
    return result if value.bits == 1 else f"{_reading(result, *READINGS[value.bits])} // {value.scale:d}"


def _expression(test: LaunchTest, parts: list[str]) -> str:
    match test.kind:
        case "all":
            return " and ".join(parts) or "True"
        case "any":
            return " or ".join(parts) or "False"
        case "at_least_zero":
            return f"{_sum(test.terms)} >= 0"
    return f"({_sum(test.terms)}) % {test.divisor:d} == 0"
