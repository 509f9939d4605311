"""Keeps Python's cycle collector from walking the IR again and again while it is being built."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS = 20_000  # between collections of the youngest; so few are still in the processor's cache
_YOUNG_COLLECTIONS = 500  # before the survivors are walked again; seldom, but it bounds a large module's garbage


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Only a thread that finds the usual setting changes and restores it, so threads need no lock."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _OBJECTS:
        yield
        return
    try:
        gc.set_threshold(_OBJECTS, _YOUNG_COLLECTIONS)
        yield
    finally:
        gc.set_threshold(*usual)
