"""The instructions that a value is computed from, and copies of them elsewhere."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable

from ..ir.builder import Builder
from ..ir.core import Effect, Inst, Value

_PURE = Effect.PURE  # a member of an enum is slow to look up


def is_pure(inst: Inst) -> bool:
    return inst.op.effect is _PURE


def backward_slice(
    values: Iterable[Value], known: Container[Value], can_copy: Callable[[Inst], bool] = is_pure
) -> tuple[list[Inst], list[Value]]:
    """The instructions to copy, operands first, and the values that they need but that are not known."""
    insts: dict[Inst, None] = {}
    missing: dict[Value, None] = {}
    pending = [(value, False) for value in values]
    while pending:
        value, has_operands = pending.pop()
        inst = value.inst
        if value.bits is not None or value in known or inst in insts:
            continue
        if not inst or not can_copy(inst):
            missing[value] = None
        elif has_operands:
            insts[inst] = None
        else:
            pending.append((value, True))
            for arg in inst.args:
                pending.append((arg, False))
    return list(insts), list(missing)


class Scope:
    """Gives a value from elsewhere at the builder's place, copying its instructions the first time."""

    def __init__(self, b: Builder, known: dict[Value, Value]) -> None:
        self.b = b
        self.known = known

    @staticmethod
    def within(b: Builder, values: Iterable[Value]) -> Scope:
        """For building in the function that those values belong to."""
        return Scope(b, {value: value for value in values})

    def __call__(self, value: Value) -> Value:
        if value.bits is not None or value in self.known:
            return self.known.get(value, value)
        insts, missing = backward_slice([value], self.known, lambda _: True)
        assert not missing, "the caller has checked that the value can be copied"
        offset = self.b.offset
        for inst in insts:
            self.b.offset, args = inst.offset, map(self.known.get, inst.args, inst.args)
            self.known.update(zip(inst.results, self.b.emit_all(inst.op, *args), strict=True))
        self.b.offset = offset
        return self.known.get(value, value)

    def extended(self, more: Iterable[tuple[Value, Value]] = ()) -> Scope:
        """For one iteration or one arm of a branch. This scope must hold nothing that depends on `more`."""
        return Scope(self.b, self.known | dict(more))
