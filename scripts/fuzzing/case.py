"""A module with the calls to make on it, and its file form: WAT whose first comments are those calls."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from tensorwasm.runtime.device import Shape

from .tools import wasm_tools

BLOCKS, THREADS = 2, 36  # of a launch, by default: each block has a whole warp and part of another

_CALL = re.compile(r"^;; (call|map|launch) (\d+)((?: \w+)*)(?: \[(\d+,\d+,\d+) (\d+,\d+,\d+)\])?$", re.MULTILINE)
_TIMED = ";; with a timeout\n"
_HOSTED = ";; hosted\n"
_ORDER = re.compile(r"^;; thread order (\d+)$", re.MULTILINE)


class Call(NamedTuple):
    """Of the export with that number, with arguments as bits. A map takes them as rows, one after another."""

    export: int
    args: tuple[int, ...]
    how: str = "call"
    grid: Shape = (BLOCKS, 1, 1)
    block: Shape = (THREADS, 1, 1)

    def __str__(self) -> str:
        shapes = " ".join(",".join(map(str, shape)) for shape in (self.grid, self.block))
        text = " ".join([self.how, str(self.export), *map(hex, self.args)])
        return f"{text} [{shapes}]" if self.how == "launch" else text

    @staticmethod
    def parse(how: str, export: str, args: str, *shapes: str) -> Call:
        sizes = (map(int, shape.split(",")) for shape in shapes if shape)
        return Call(int(export), tuple(int(a, 0) for a in args.split()), how, *((x, y, z) for x, y, z in sizes))


@dataclass(frozen=True)
class Case:
    module: str | bytes
    calls: tuple[Call, ...]
    timed: bool = False  # compile it to watch the clock
    order: int = 0  # the simulator's seed
    hosted: bool = False  # then `order` also seeds the policy and the host

    def wat(self) -> str:
        if isinstance(self.module, str):
            return self.module
        return wasm_tools("print", "--fold-instructions", "--name-unnamed", stdin=self.module).decode()

    def __str__(self) -> str:
        marks = {_HOSTED: self.hosted, _TIMED: self.timed, f";; thread order {self.order}\n": self.order}
        options = "".join(mark for mark, applies in marks.items() if applies)
        return options + "".join(f";; {call}\n" for call in self.calls) + self.wat().rstrip() + "\n"

    @staticmethod
    def parse(text: str) -> Case:
        calls = (Call.parse(*parts) for parts in _CALL.findall(text))
        module = _ORDER.sub("", _CALL.sub("", text)).replace(_TIMED, "").replace(_HOSTED, "").strip()
        return Case(module, tuple(calls), _TIMED in text, int([*_ORDER.findall(text), 0][0]), _HOSTED in text)
