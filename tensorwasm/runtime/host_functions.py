"""Host functions that the user writes: Python values in and out, and `caller`, by which they reach their instance."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from typing import Any

from ..declarations import Signature
from ..errors import UsageError
from .arena import Arena
from .function import decode, encode
from .instance import Exports
from .machine import HostFunction, Machine
from .memory import Memory
from .values import from_bits, to_bits

_calling: contextvars.ContextVar[Machine] = contextvars.ContextVar("calling")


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
    machine = _calling.get(None)
    if machine is None:
        raise UsageError("caller() is for host functions, and none is running on this thread")
    return Caller(Arena.of(machine))


def from_python(name: str, signature: Signature, function: Callable[..., Any]) -> HostFunction:
    """Values cross as they do for an export, the other way round."""

    def call(machine: Machine, bits: Sequence[int]) -> list[int]:
        args = [_value(machine, type_, value) for type_, value in zip(signature.params, bits, strict=True)]
        token = _calling.set(machine)
        try:
            returned = function(*args)
        finally:
            _calling.reset(token)
        try:
            results = _results(len(signature.results), returned)
            return [_bits(machine, type_, value) for type_, value in zip(signature.results, results, strict=True)]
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


def _value(machine: Machine, type_: Any, bits: int) -> Any:
    return decode(Arena.of(machine), type_, bits) if type_.endswith("ref") else from_bits(type_, bits)


def _bits(machine: Machine, type_: Any, value: Any) -> int:
    return encode(Arena.of(machine).memory.store, type_, value) if type_.endswith("ref") else to_bits(type_, value)
