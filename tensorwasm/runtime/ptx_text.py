"""Takes apart the PTX that the compiler writes, so that a device can be given only the code that is about to run.

Such a file is a header, then functions and entries, each after those that it calls. Each starts in the first column of
a line, and so does its closing brace. No other brace does.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import pairwise

from ..errors import DeviceError, printable

_START = re.compile(r"^\.(?:visible \.entry|func(?: \([^)]*\))?) ([^\s(]+)\(", re.MULTILINE)
_CALL = re.compile(r"^\tcall (?:\([^)]*\), )?([^\s,;]+)[,;]", re.MULTILINE)  # a comment may quote any name
_COMMENT = re.compile(r"^\s*//.*\n", re.MULTILINE)
_PARAMETER_LOAD = re.compile(r"ld\.param\.(\w+) (%\w+), \[\$(?!returned\b)(\w+)(?:\+(\d+))?\];")


class PtxText:
    def __init__(self, ptx: str) -> None:
        starts = list(_START.finditer(ptx))
        bounds = [*(start.start() for start in starts), len(ptx)]
        self.header = _COMMENT.sub("", ptx[: bounds[0]])
        self._definitions = {start[1]: ptx[at:end] for start, (at, end) in zip(starts, pairwise(bounds), strict=True)}

    def for_entry(self, entry: str) -> str:
        """A module of one entry and the functions that it reaches."""
        return self.header + self.callees([entry]) + self._definition(entry)

    def callees(self, entries: Iterable[str]) -> str:
        """The definitions of all that the entries reach."""
        reached: set[str] = set()
        pending = list(entries)
        while pending:
            new = set(_CALL.findall(self._definition(pending.pop()))) - reached
            reached |= new
            pending += new
        return "".join(text for name, text in self._definitions.items() if name in reached)

    def body(self, entry: str, fetch: Callable[[str, str, str, int], str]) -> str:
        """An entry's code in its braces, for use inside another.

        `fetch` gives the instruction that stands for each load of a parameter. It gets the type, the register, the
        parameter's name and an offset in it.
        """
        text = self._definition(entry)
        text = text[text.index("\n{") + 1 : text.index("\n}") + 2]
        return _PARAMETER_LOAD.sub(lambda load: fetch(load[1], load[2], load[3], int(load[4] or 0)), text)

    def variant(self, entry: str, name: str, parameters: str, start: str) -> str:
        """A copy of an entry under another name, with those parameters before its own, and that code before its own."""
        head, body = self._definition(entry).split("\n{", 1)
        return f"{head.replace(f'{entry}(', f'{name}({parameters},', 1)}\n{{\n{start}{body}"

    def _definition(self, name: str) -> str:
        if name not in self._definitions:
            raise DeviceError(f"this PTX has no entry named {printable(name)}")
        return self._definitions[name]
