"""Finds the loops of a function's body, and the branches that control each."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..abi.declarations import Function
from ..wasm.code import instructions_of

_OPENERS = ("block", "loop", "if", "try_table")


@dataclass(eq=False)
class Loop:
    start: int
    parent: Loop | None
    depth: int  # of constructs around it
    end: int = 0
    following: Loop | None = None  # the next loop with the same parent
    own: list[int] = field(default_factory=list)  # instructions that are in no inner loop
    repeats: list[int] = field(default_factory=list)  # branches back to its start
    tests: list[int] = field(default_factory=list)  # its own conditional branches that repeat or leave it
    conditions: list[int] = field(default_factory=list)  # all its own conditional branches

    @property
    def control(self) -> list[int]:
        return self.repeats + (self.tests or self.conditions)


def loops_of(binary: bytes, function: Function) -> list[Loop]:
    """In the order of their starts."""
    loops: list[Loop] = []
    labels: list[Loop | None] = [None]
    inner: Loop | None = None
    last: Loop | None = None  # to have ended
    for offset, (name, _, _), immediate in instructions_of(binary, function):
        if name == "loop":
            loops.append(inner := Loop(offset, inner, len(labels)))
            labels.append(inner)
            if last and last.parent is inner.parent:
                last.following = inner
        elif name in _OPENERS:
            labels.append(None)
        elif name == "end":
            if closed := labels.pop():
                closed.end, inner, last = offset, closed.parent, closed
        elif inner:
            inner.own.append(offset)
            if name in ("br", "br_if") and (target := labels[-1 - immediate]):
                target.repeats.append(offset)
            if name == "br_if":
                inner.conditions.append(offset)
                if len(labels) - 1 - immediate <= inner.depth:
                    inner.tests.append(offset)
    return loops
