"""Calls, traps, and the ops that end a block."""

from __future__ import annotations

from typing import ClassVar

from .core import Effect, Module, Signature, TensorWasmOp
from .types import I32, PRED, ValueType, address_type, type_of


class Action(TensorWasmOp, abstract=True):
    """An op that stays although nothing uses its results."""

    effect = Effect.ACTS

    def signature(self, module: Module) -> Signature:
        return (), ()


class Call(Action):
    """After a `tail` call the caller only returns its results, so it needs no frame.

    A call that `exits` is expected to end the program, and not as a failure. That only guides what is optimised.
    """

    callee: str
    tail: bool = False
    exits: bool = False

    def signature(self, module: Module) -> Signature:
        callee = module.functions[self.callee]
        return [param.type for param in callee.params], callee.results


class CallIndirect(Action):
    """The last operand is the table slot. The types are Wasm's, since references differ there."""

    table: int
    params: tuple[str, ...]
    results: tuple[str, ...]
    tail: bool = False

    def signature(self, module: Module) -> Signature:
        slot = address_type(module.declarations.tables[self.table].is_64)
        return [*map(type_of, self.params), slot], [*map(type_of, self.results)]


class HostCall(Action):
    """A call of the imported function of that `index`. The host may change any memory or global meanwhile."""

    index: int
    exits: bool = False  # as for a `Call`

    def signature(self, module: Module) -> Signature:
        declared = module.declarations.functions[self.index]
        if not declared.imported:
            raise LookupError(f"function {self.index} is no import")
        return [*map(type_of, declared.signature.params)], [*map(type_of, declared.signature.results)]


class TrapIf(Action):
    """With `sited`, a second operand is the offset to report: support functions trap on behalf of their callers."""

    kind: str
    sited: bool = False

    def signature(self, module: Module) -> Signature:
        return (PRED, I32) if self.sited else (PRED,), ()


class HostRequest(Action):
    """Stops serial code until the host has done something. See `manifest.Request` for the fields."""

    kind: str
    params: tuple[ValueType, ...]
    results: tuple[ValueType, ...] = ()
    index: int = 0
    entries: tuple[str, ...] = ()

    def signature(self, module: Module) -> Signature:
        return self.params, self.results


class Checkpoint(Action):
    """The start of an iteration of an offloaded nest, where the call may end early, with its operands as the results.

    The globals `allowed` and `steps` count the checkpoints that may still be passed, and serial work.
    """

    types: tuple[ValueType, ...]
    allowed: int
    steps: int

    def signature(self, module: Module) -> Signature:
        return self.types, ()


class Terminator(Action, abstract=True):
    effect = Effect.ENDS_BLOCK
    edge_count: ClassVar[int | None] = 0  # None for one or more


class Jump(Terminator):
    edge_count = 1


class Branch(Terminator):
    """Takes the first edge if the predicate holds, else the second."""

    edge_count = 2

    def signature(self, module: Module) -> Signature:
        return (PRED,), ()


class Switch(Terminator):
    """Takes the edge of that number, or the last if there is none."""

    edge_count = None

    def signature(self, module: Module) -> Signature:
        return (I32,), ()


class Return(Terminator):
    """Its operands are the function's results."""


class Trap(Terminator):
    kind: str
    sited: bool = False

    def signature(self, module: Module) -> Signature:
        return (I32,) if self.sited else (), ()


class Exit(Terminator):
    """Ends the thread, from any depth of calls."""
