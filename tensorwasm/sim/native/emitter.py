"""Writes the instructions of one LLVM function, on the dialect's values: words, and vectors of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from . import dialect
from .dialect import VECTOR, Vector

DECLARATIONS = {"declare i64 @llvm.ctlz.i64(i64, i1)", "declare i64 @llvm.ctpop.i64(i64)"}
DECLARATIONS |= {"declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"}

_WORDS, _REALS = f"<{VECTOR} x i64>", f"<{VECTOR} x double>"
_REAL_OPERATORS = {dialect.real_add: "fadd", dialect.real_sub: "fsub", dialect.real_mul: "fmul"}
_REAL_FUNCTIONS = {dialect.real_truncate: ("trunc", 1), dialect.real_nearest: ("rint", 1), dialect.real_fma: ("fma", 3)}
DECLARATIONS |= {
    f"declare {_REALS} @llvm.{name}.v{VECTOR}f64({', '.join([_REALS] * arity)})"
    for name, arity in _REAL_FUNCTIONS.values()
}
REAL_INTRINSICS = {*_REAL_OPERATORS, *_REAL_FUNCTIONS, dialect.real_max}


class Typed(NamedTuple):
    text: str
    kind: Any = int


class Emitter:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.serial = 0

    def fresh(self) -> str:
        self.serial += 1
        return f"t{self.serial}"

    def emit(self, instruction: str) -> str:
        name = "%" + self.fresh()
        self.lines.append(f"{name} = {instruction}")
        return name

    def start(self, label: str, *, after_jump_to: str | None = None) -> None:
        self.lines += [f"br label %{after_jump_to}", f"{label}:"] if after_jump_to else [f"{label}:"]

    def pointer(self, base: str, offset: str | int) -> str:
        return self.emit(f"getelementptr i8, ptr {self.emit(f'inttoptr i64 {base} to ptr')}, i64 {offset}")

    def fit(self, value: Typed, kind: Any) -> str:
        """The value, spread over a vector if that is what is wanted."""
        if kind is not Vector or value.kind is Vector:
            return value.text
        first = self.emit(f"insertelement {_WORDS} poison, i64 {value.text}, i32 0")
        return self.emit(f"shufflevector {_WORDS} {first}, {_WORDS} poison, <{VECTOR} x i32> zeroinitializer")

    def alike(self, values: list[Typed]) -> tuple[Any, list[str]]:
        kind = Vector if any(value.kind is Vector for value in values) else int
        return kind, [self.fit(value, kind) for value in values]

    def select(self, comparison: str, values: list[Typed]) -> Typed:
        kind, (left, right, yes, no) = self.alike(values)
        words, truths = llvm_type(kind), llvm_type(kind).replace("i64", "i1")
        holds = self.emit(f"icmp {comparison} {words} {left}, {right}")
        return Typed(self.emit(f"select {truths} {holds}, {words} {yes}, {words} {no}"), kind)

    def real(self, intrinsic: Callable[..., Any], values: list[Typed]) -> Typed:
        """Only the operators take scalars alone."""
        kind, operands = self.alike(values)
        words, reals = llvm_type(kind), llvm_type(kind).replace("i64", "double")
        operands = [self.emit(f"bitcast {words} {operand} to {reals}") for operand in operands]
        typed = ", ".join(f"{reals} {operand}" for operand in operands)
        if intrinsic in _REAL_OPERATORS:
            result = self.emit(f"{_REAL_OPERATORS[intrinsic]} {reals} {', '.join(operands)}")
        elif intrinsic in _REAL_FUNCTIONS:
            result = self.emit(f"call {reals} @llvm.{_REAL_FUNCTIONS[intrinsic][0]}.v{VECTOR}f64({typed})")
        else:
            first = self.emit(f"fcmp ogt {reals} {', '.join(operands)}")
            result = self.emit(f"select <{VECTOR} x i1> {first}, {typed}")
        return Typed(self.emit(f"bitcast {reals} {result} to {words}"), kind)


def llvm_type(kind: Any) -> str:
    return _WORDS if kind is Vector else "i64"


def constant(number: int) -> Typed:
    return Typed(str((int(number) + 2**63) % 2**64 - 2**63))
