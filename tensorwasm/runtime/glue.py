"""Runs the glue of a call on the host, as a Python function that is written from the manifest's steps.

Glue is a list of blocks, and a block a list of steps: `VERB NUMBER RESULT OPERAND...`. An operand is a constant or a
variable, and `v0` is the first argument. A value is the unsigned integer of its bits.

| verb | number | operands |
|---|---|---|
| one of `_FORMULAS` | the width in bits; for `size`, a memory | as the formula has them |
| `request` | that of the request, from 1 | its arguments. The host serves one, and leaves at a second |
| `leave_if` | | a condition |
| `go_if`, `go` | a later block | for `go_if` a condition; then each variable to set, with its value |
| `return` | | |

To leave, which includes running off the end of a block, is to hand the call over to its entry.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from ..abi.manifest import Glue
from ..errors import InvalidModule
from .growable import Growable

Serve = Callable[[int, Sequence[int]], int]
# It gives whether the call has ended, and the reply to the request that was served, if one was.
Runner = Callable[[Sequence[int], Sequence[Growable], Serve], tuple[bool, int | None]]

_STEP = re.compile(r"[a-z0-9_]+ \d+ (_|v\d+)( v?\d+)*", re.ASCII)  # so no other text can reach `exec`
_LEAVE = "return False, reply"
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_FORMULAS = {
    "add": "{0} + {1} & {mask}",
    "sub": "{0} - {1} & {mask}",
    "mul": "{0} * {1} & {mask}",
    "div_u": "{0} // {1}",
    "rem_u": "{0} % {1}",
    "div_s": "quotient(({0} ^ {sign}) - {sign}, ({1} ^ {sign}) - {sign}) & {mask}",
    "rem_s": "{0} - {1} * quotient(({0} ^ {sign}) - {sign}, ({1} ^ {sign}) - {sign}) & {mask}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "not {0}",
    "shl": "{0} << {1} % {number} & {mask}",
    "shr_u": "{0} >> {1} % {number}",
    "shr_s": "({0} ^ {sign}) - {sign} >> {1} % {number} & {mask}",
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
    "select": "{1} if {0} else {2}",
    "size": "memories[{number}].size",
}


def make_runner(glue: Glue, arguments: int) -> Runner:
    names = "".join(f"v{number}, " for number in range(arguments))
    lines = ["def run(args, memories, serve):", f" ({names}), at, reply = args, 0, None"]
    scope: dict[str, Any] = {"__builtins__": {}, "quotient": _quotient}
    try:
        for place, steps in enumerate(glue):
            if steps:
                lines += [f" if at == {place}:", *(f"  {line}" for line in _lines(steps))]
        exec(compile("\n".join([*lines, f" {_LEAVE}"]), f"{__file__} (generated)", "exec"), scope)
    except (ValueError, LookupError, SyntaxError) as error:
        raise InvalidModule(f"the manifest of this PTX is damaged: {error}") from None
    return cast(Runner, scope["run"])


def _lines(steps: Sequence[str]) -> Iterator[str]:
    otherwise = ""
    for step in steps:
        if not _STEP.fullmatch(step):
            raise ValueError(f"{step!r:.60} is no step")
        verb, number, result, *operands = step.split()
        if verb == "request":
            yield f"if reply is not None: {_LEAVE}"
            yield f"{result} = reply = serve({number}, [{', '.join(operands)}])"
        elif verb == "leave_if":
            yield f"if {operands[0]}: {_LEAVE}"
        elif verb == "go_if":
            yield f"if {operands[0]}: {_go(number, operands[1:])}"
            otherwise = "else: "
        elif verb == "go":
            yield otherwise + _go(number, operands)
        elif verb == "return":
            yield "return True, reply"
        else:
            if verb.startswith(("div", "rem")) and not (operands[1].isdigit() and int(operands[1])):
                yield f"if not {operands[1]}: {_LEAVE}"
            size = 1 << min(int(number), 128)
            yield f"{result} = {_FORMULAS[verb].format(*operands, number=number, mask=size - 1, sign=size // 2)}"


def _quotient(dividend: int, divisor: int) -> int:
    return abs(dividend) // abs(divisor) * (-1 if (dividend < 0) != (divisor < 0) else 1)


def _go(place: str, moves: Sequence[str]) -> str:
    return "; ".join([f"at = {place}", *(f"{to} = {value}" for to, value in zip(moves[::2], moves[1::2], strict=True))])
