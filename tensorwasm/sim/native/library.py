"""Compiles routines for the whole process: quickly on first need, and well once they have run long enough."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterable

from .. import jit
from .dialect import INLINE, SLOTS
from .emitter import DECLARATIONS
from .translate import Function, symbol_of, translate

HOT_SECONDS = 0.15  # about what it costs to optimise the scheduler

_arena = jit.CodeArena()
_lock = threading.RLock()
_microseconds: Counter[Function] = Counter()  # per routine that is not yet optimised
_optimised: set[Function] = set()


def require(routines: Iterable[Function]) -> None:
    """Make these routines, and those that they call, ready to run."""
    with _lock:
        missing = [function for function in routines if not SLOTS[function].value]
        if missing:
            _compile([function for function in _with_callees(missing) if not SLOTS[function].value], optimise=False)


def credit(routines: Iterable[Function], seconds: float) -> None:
    """Note time spent in a kernel that uses these routines."""
    with _lock:
        plain = [function for function in routines if function not in _optimised]
        _microseconds.update(dict.fromkeys(plain, int(seconds * 1e6)))
        if hot := [function for function in plain if _microseconds[function] > HOT_SECONDS * 1e6]:
            optimise(hot)


def optimise(routines: Iterable[Function]) -> None:
    with _lock:
        if plain := [function for function in _with_callees(routines) if function not in _optimised]:
            _compile(plain, optimise=True)
            _optimised.update(plain)


def inline_definitions(routines: Iterable[Function]) -> list[str]:
    """Private copies of routines, for a module of LLVM IR that calls them by symbol."""
    routines = list(routines)
    copies = [translate(function).define(symbol_of(function), "internal", "alwaysinline") for function in routines]
    return copies + _helper_definitions(routines)


def _reachable(roots: Iterable[Function], *, through_routines: bool) -> list[Function]:
    found = list(dict.fromkeys(roots))
    for function in found:
        callees = translate(function).callees
        found += [callee for callee in callees if callee not in found and (through_routines or callee not in SLOTS)]
    return found


def _with_callees(routines: Iterable[Function]) -> list[Function]:
    return [function for function in _reachable(routines, through_routines=True) if function in SLOTS]


def _helper_definitions(routines: list[Function]) -> list[str]:
    helpers = _reachable(routines, through_routines=False)[len(routines) :]
    return [
        translate(helper).define(symbol_of(helper), "internal", "alwaysinline" if helper in INLINE else "")
        for helper in helpers
    ]


def _compile(routines: list[Function], *, optimise: bool) -> None:
    symbols = [jit.unique(symbol_of(function)) for function in routines]
    definitions = [translate(function).define(symbol) for function, symbol in zip(routines, symbols, strict=True)]
    text = "\n".join([*DECLARATIONS, *definitions, *_helper_definitions(routines)])
    addresses = _arena.compile(text, symbols, optimise=optimise)
    # Callees come last in the list. They are published first, in case an interrupt cuts this loop short.
    for function, address in reversed(list(zip(routines, addresses, strict=True))):
        SLOTS[function].value = address
