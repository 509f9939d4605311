"""Host functions that the user writes: Python values in and out, and `caller`, by which they reach their instance."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from typing import Any

from ...abi.declarations import Signature
from ...errors import UsageError
from ..arrays.arena import Arena
from ..function import decode, encode
from ..instance import Exports
from ..machine import HostFunction, Machine
from ..memory import Memory

_calling: contextvars.ContextVar[Arena] = contextvars.ContextVar("calling")


class Caller:
    """The `exports`, `memories` and `memory` of the instance that has called a host function."""

    def __init__(self, arena: Arena) -> None:
        store = arena.memory.store
        self.exports = Exports(arena)
        self.memories = tuple(Memory(store, index) for index in range(len(store.manifest.declarations.memories)))

    @property
    def memory(self) -> Memory:
        if not self.memories:
            raise UsageError("the module has no memory")
        return self.memories[0]


def caller() -> Caller:
    """For a host function that has no instance to name: one that runs during start-up, or under `compare`."""
    arena = _calling.get(None)
    if arena is None:
        raise UsageError("caller() is for host functions, and none is running on this thread")
    return Caller(arena)


def from_python(name: str, signature: Signature, function: Callable[..., Any]) -> HostFunction:
    """Values cross as they do for an export, the other way round."""

    def call(machine: Machine, bits: Sequence[int]) -> list[int]:
        arena = Arena.of(machine)
        store = arena.memory.store
        args = [decode(arena, type_, value) for type_, value in zip(signature.params, bits, strict=True)]
        token = _calling.set(arena)
        store.host_calls += 1
        try:
            returned = function(*args)
        finally:
            store.host_calls -= 1
            _calling.reset(token)
        try:
            results = _results(len(signature.results), returned)
            return [encode(store, type_, value) for type_, value in zip(signature.results, results, strict=True)]
        except UsageError as error:
            raise UsageError(f"the host function {name}{signature} returned a wrong result: {error}") from None

    return call


def _results(count: int, returned: Any) -> Sequence[Any]:
    """As in JavaScript, what is returned for an import with no result is dropped."""
    if count == 0:
        return ()
    if count == 1:
        return (returned,)
    if not isinstance(returned, tuple | list) or len(returned) != count:
        raise UsageError(f"{count} results are a tuple of {count}, not {returned!r:.60}")
    return returned
