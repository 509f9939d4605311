"""Host programs: the one form of all that the compiler leaves for the host to compute at run time.

A call's prologue, a kernel's launch test and the closed-form test of a loop nest are all host programs. Each is
integer arithmetic that touches no memory. It can only go back a few times without a request, so it ends if the runtime
declines those. This one gives `v0 / v1` unless `v1` is zero:

    v2 = eq.32 v1 0
    leave_if v2
    v3 = div_u.32 v0 v1
    return v3

| step | meaning |
|---|---|
| `vN = OPERATION.BITS a b ...` | Wasm's arithmetic (`SIZED`). A value is the unsigned integer of its bits |
| `vN = OPERATION a b ...` | arithmetic on unbounded integers, and logic (`_EXACT`, `_VARIADIC`) |
| `vN = request NUMBER a b ...` | asks the runtime for that request of the manifest, and leaves if it declines |
| `access size a end` | leaves if `a + end` is over `size`, or if the runtime declines the request `ACCESS` |
| `jump BLOCK`, `jump_if c BLOCK` | goes to a later block |
| `repeat_if c BLOCK v a w b ...` | goes back, with `v, w = a, b`. It leaves after 48 times with no request |
| `leave_if c` | gives no results. So does running off the end of a block |
| `return a b ...` | gives the results |

The first variables are the inputs. An operand is a number, a variable, or an exact product of those, as `-4*v0*v1`.

`evaluator` compiles a program to a Python function, because interpreting it would cost more than the rest of a launch.
A stored manifest may be damaged, so it checks every step first: only numbers and variables get into the Python text.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from ..errors import InvalidModule
from ..support.records import Record

Operand = str | int
Serve = Callable[[int, Sequence[int]], int | None]  # from a request's number and arguments to its reply
ACCESS = 0  # as a request's number: the serial code has a load or store to make before its next real request

_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
SIZED = {
    "add": "{0} + {1} & {mask}",
    "sub": "{0} - {1} & {mask}",
    "mul": "{0} * {1} & {mask}",
    # A zero divisor counts as 1. Wasm has trapped by then, so any answer would do.
    "div_u": "{0} // ({1} or 1)",
    "rem_u": "{0} % ({1} or 1)",
    "div_s": "quotient(({0} ^ {sign}) - {sign}, ({1} ^ {sign}) - {sign} or 1) & {mask}",
    "rem_s": "remainder(({0} ^ {sign}) - {sign}, ({1} ^ {sign}) - {sign} or 1) & {mask}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "shl": "{0} << {1} % {bits} & {mask}",
    "shr_u": "{0} >> {1} % {bits}",
    "shr_s": "({0} ^ {sign}) - {sign} >> {1} % {bits} & {mask}",
    "min_u": "{0} if {0} < {1} else {1}",
    "max_u": "{0} if {0} > {1} else {1}",
    "min_s": "{0} if {0} ^ {sign} < {1} ^ {sign} else {1}",
    "max_s": "{0} if {0} ^ {sign} > {1} ^ {sign} else {1}",
    "eq": "{0} == {1}",
    "ne": "{0} != {1}",
    **{f"{kind}_u": f"{{0}} {symbol} {{1}}" for kind, symbol in _COMPARISONS.items()},
    **{f"{kind}_s": f"{{0}} ^ {{sign}} {symbol} {{1}} ^ {{sign}}" for kind, symbol in _COMPARISONS.items()},
    **{f"extend{n}_s": f"({{0}} & {2**n - 1} ^ {2 ** (n - 1)}) - {2 ** (n - 1)} & {{mask}}" for n in (8, 16, 32)},
    "wrap": "{0} & {mask}",
}
_EXACT = {
    "copy": "{0}",
    "not": "not {0}",
    "select": "{1} if {0} else {2}",
    "floor_div": "{0} // ({1} or 1)",
    "is_multiple": "{0} % ({1} or 1) == 0",
    "at_least_zero": "{0} >= 0",
}
_VARIADIC = {"sum": (" + ", "0"), "all": (" and ", "1"), "any": (" or ", "0")}  # each with its value for no operands

_OPERAND = r"(?:v\d+|-?\d+)(?:\*(?:v\d+|-?\d+))*"
_STEP = re.compile(rf"(?:(v\d+) = )?([a-z0-9_]+)(?:\.(1|8|16|32|64|128))?((?: {_OPERAND})*)", re.ASCII)
_VARIABLE = re.compile(r"v\d+")
_MOST_IDLE = 48  # repeats in a row with no request: enough to look ahead through some remainder loops
_MOST_NESTED = 20  # Python's parser has a limit


class HostProgram(Record):
    inputs: int
    blocks: tuple[tuple[str, ...], ...]

    @property
    def used_inputs(self) -> set[int]:
        names = {name for block in self.blocks for text in block for name in _VARIABLE.findall(text)}
        return {number for number in range(self.inputs) if f"v{number}" in names}


class Evaluator(Protocol):
    def __call__(self, inputs: Sequence[int], serve: Serve = ..., /) -> tuple[int, ...] | None:
        """The program's results, or None if it leaves."""


def step(operation: str, *operands: Operand, result: str | None = None) -> str:
    text = " ".join([operation, *map(str, operands)])
    return f"{result} = {text}" if result else text


def evaluator(program: HostProgram) -> Evaluator:
    scope: dict[str, Any] = {"__builtins__": {}, "quotient": _quotient, "remainder": _remainder}
    try:
        source = "\n".join(_function(program))
        exec(compile(source, f"{__file__} (generated)", "exec"), scope)
    except (ValueError, LookupError, SyntaxError, RecursionError) as error:
        raise InvalidModule(f"the manifest of this PTX is damaged: {error}") from None
    run: Evaluator = scope["run"]
    return run


class _Statement(NamedTuple):
    """A step as Python. `code` is an expression if it has a result, and otherwise a line."""

    result: str | None
    code: str
    target: int | None = None
    is_request: bool = False
    goes_back: bool = False


def _function(program: HostProgram) -> Iterator[str]:
    """A block is a `while` that runs once, so that a jump can be a `break`."""
    inputs = [f"v{number}" for number in range(program.inputs)]
    blocks = [[_statement(text) for text in block] for block in program.blocks]
    _check_flow(set(inputs), blocks)
    uses = Counter(name for block in blocks for statement in block for name in _VARIABLE.findall(statement.code))
    yield "def run(inputs, serve=lambda number, args: None):"
    yield f" [{', '.join(inputs)}], block, again, idle = inputs, 0, True, 0"
    yield f" while again and idle <= {_MOST_IDLE}:"
    yield "  again, idle = False, idle + 1"
    for number, block in enumerate(blocks):
        if block:
            yield f"  while block == {number}:"
            yield from (f"   {line}" for line in _lines(block, uses))
            yield "   return None"


def _statement(text: str) -> _Statement:
    if not (parts := _STEP.fullmatch(text)):
        raise ValueError(f"{text!r:.60} is no step")
    result, operation, width, operands = *parts.group(1, 2, 3), parts[4].split()
    if result and width:
        size = 1 << int(width)
        return _Statement(result, SIZED[operation].format(*operands, bits=width, mask=size - 1, sign=size // 2))
    match result, operation, operands:
        case str(), "request", [number, *args]:
            return _Statement(result, f"serve({int(number)}, [{', '.join(args)}])", is_request=True)
        case str(), _, _ if operation in _VARIADIC:
            separator, empty = _VARIADIC[operation]
            return _Statement(result, separator.join(operands) or empty)
        case str(), _, _:
            return _Statement(result, _EXACT[operation].format(*operands))
        case None, "jump", [target]:
            return _Statement(None, f"block = {int(target)}; break", int(target))
        case None, "jump_if", [condition, target]:
            return _Statement(None, f"if {condition}: block = {int(target)}; break", int(target))
        case None, "repeat_if", [condition, target, *moves] if all(map(_VARIABLE.fullmatch, moves[::2])):
            pairs = [
                *zip(moves[::2], moves[1::2], strict=True),
                ("block", str(int(target))),
                ("again", "True"),
            ]
            variables, values = (", ".join(side) for side in zip(*pairs, strict=True))
            return _Statement(None, f"if {condition}: {variables} = {values}; break", int(target), goes_back=True)
        case None, "access", [limit, address, end]:
            return _Statement(None, f"if {address} + {end} > {limit} or serve({ACCESS}, ()) is None: return None")
        case None, "leave_if", [condition]:
            return _Statement(None, f"if {condition}: return None")
        case None, "return", _:
            return _Statement(None, f"return ({''.join(f'{operand}, ' for operand in operands)})")
    raise ValueError(f"{text!r:.60} is no step")


def _check_flow(inputs: set[str], blocks: list[list[_Statement]]) -> None:
    """Every jump goes the way that it should, and every variable is set on each path to its uses."""
    set_at = {0: inputs}
    for number, block in enumerate(blocks):
        if number not in set_at:
            continue
        defined = set_at[number].copy()
        for statement in block:
            used = set(_VARIABLE.findall(statement.code))
            if not used <= defined:
                raise ValueError(f"{min(used - defined)} has no value")
            if statement.result:
                defined.add(statement.result)
            if statement.target is not None and statement.goes_back:
                if statement.target > number or statement.target not in set_at or set_at[statement.target] - defined:
                    raise ValueError(f"block {number} does not repeat a loop")
            elif statement.target is not None:
                if statement.target <= number:
                    raise ValueError(f"block {number} jumps back")
                set_at[statement.target] = defined & set_at.get(statement.target, defined)


def _lines(block: list[_Statement], uses: Counter[str]) -> Iterator[str]:
    """A value with one use in its own block is written at that use, so that `all`, `any` and `select` can skip it."""
    local = {name for statement in block for name in _VARIABLE.findall(statement.code)}
    deferred: dict[str, str] = {}
    depths: dict[str, int] = {}
    for statement in block:
        result = statement.result
        depth = max((depths.get(name, 0) for name in _VARIABLE.findall(statement.code)), default=0)
        code = _VARIABLE.sub(lambda name: deferred.get(name[0], name[0]), statement.code)
        if result is None:
            yield code
        elif statement.is_request:
            yield f"if ({result} := {code}) is None: return None"
            yield "idle = 0"
        elif result in local and uses[result] == 1 and depth < _MOST_NESTED:
            deferred[result], depths[result] = f"({code})", depth + 1
        else:
            yield f"{result} = {code}"


def _quotient(dividend: int, divisor: int) -> int:
    quotient = abs(dividend) // abs(divisor)
    return quotient if (dividend < 0) == (divisor < 0) else -quotient


def _remainder(dividend: int, divisor: int) -> int:
    return dividend - divisor * _quotient(dividend, divisor)
