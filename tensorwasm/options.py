"""The options that the command line and `tensorwasm.compile` share, checked in one place."""

from __future__ import annotations

import dataclasses
import numbers
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .abi.targets import Target
from .errors import UsageError
from .matmul.tile import ENGINES, WmmaTile

_SIZE = re.compile(r"\s*(\d{1,30}(?:\.\d+)?)\s*(?:([kmgt])i?)?b?\s*", re.IGNORECASE)
_MAX_STACK_SIZE = 16 << 20
_LONGEST = sys.float_info.max
_SWITCHES = ("fast_math", "unchecked", "serial", "require_parallel", "no_maps", "tf32")


@dataclass(frozen=True)
class Options:
    arch: str = "sm_80"
    fast_math: bool = False
    unchecked: bool = False
    serial: bool = False
    require_parallel: bool = False
    no_maps: bool = False
    tf32: bool = False
    timeout: float | None = None
    memory: str | None = None
    engine: str = "auto"
    tile: WmmaTile | None = None
    max_memory: int | None = None
    heap_size: int | None = None
    stack_size: int | None = None
    stack_pointer: str | int | None = None
    exports: Sequence[str] | None = None

    @staticmethod
    def of(**keywords: Any) -> Options:
        """Also takes sizes and tiles as they are typed: "64MiB", "128x128x32:2x4"; and NumPy's numbers."""
        known = [field.name for field in dataclasses.fields(Options)]
        if unknown := [name for name in keywords if name not in known]:
            raise UsageError(f"unknown option {unknown[0]!r}; the options are {', '.join(known)}")
        readers = {"max_memory": parse_size, "heap_size": parse_size, "stack_size": parse_size, "tile": WmmaTile.parse}
        for name, read in readers.items():
            if isinstance(keywords.get(name), str):
                keywords[name] = read(keywords[name])
        if keywords.get("exports") is not None:
            keywords["exports"] = _names(keywords["exports"])
        return Options(**{name: _plain(value) for name, value in keywords.items()})

    def __post_init__(self) -> None:
        Target.of(self.arch)
        for name in _SWITCHES:  # or unchecked="no" would drop the sandbox
            if not isinstance(value := getattr(self, name), bool):
                raise UsageError(f"{name} is True or False, not {value!r:.60}")
        if self.serial and self.require_parallel:
            raise UsageError("--serial and --require-parallel contradict each other")
        if self.timeout is not None and not (type(self.timeout) in (int, float) and 0 < self.timeout <= _LONGEST):
            raise UsageError(f"the timeout is a positive number of seconds, not {self.timeout!r:.60}")
        if self.memory not in (None, "managed", "device"):
            raise UsageError(f"memory is 'managed' or 'device', not {self.memory!r}")
        if self.engine not in ENGINES:
            raise UsageError(f"the engine is one of {', '.join(ENGINES)}, not {self.engine!r}")
        if self.tile is not None and not isinstance(self.tile, WmmaTile):
            raise UsageError(f"a tile is a WmmaTile or text such as '128x128x32:2x4', not {self.tile!r}")
        if self.max_memory is not None and not (type(self.max_memory) is int and self.max_memory >= 0):
            raise UsageError(f"the memory limit is a number of bytes, not {self.max_memory!r}")
        if self.heap_size is not None and not (type(self.heap_size) is int and self.heap_size >= 0):
            raise UsageError(f"the heap size is a number of bytes, not {self.heap_size!r}")
        size = self.stack_size
        if size is not None and not (type(size) is int and 0 < size <= _MAX_STACK_SIZE):
            raise UsageError(f"the stack size is between 1 byte and {_MAX_STACK_SIZE >> 20} MiB, not {size!r}")


def parse_size(text: str) -> int:
    """Bytes in "4096", "64K" or "1.5GiB". Every suffix is a power of 1024."""
    match = _SIZE.fullmatch(text)
    if not match:
        raise UsageError(f"{text!r} is not a size; write it as 4096, 64K, 512MiB or 2G")
    return int(float(match[1]) * (1 << 10 * " kmgt".index((match[2] or " ").lower())))


def _names(given: Any) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise UsageError(f"exports is a list of names, not {given!r:.60}")
    return names


def _plain(value: Any) -> Any:
    """Python's own number for another library's, since options go into JSON and into the cache's key."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return value
    return int(value) if isinstance(value, numbers.Integral) else float(value)
