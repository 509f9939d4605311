"""Ops that compute a value from values. A scalar is one lane, so `f32.add` and `f32x4.add` are the same op.

None of them traps: the frontend puts a `TrapIf` before a division or truncation. An op that computes a NaN may give
any NaN, until the pass `canonicalise_nans` has run.
"""

from __future__ import annotations

from functools import cached_property
from typing import ClassVar

from .core import Module, Signature, TensorWasmOp
from .types import BITS, I32, PRED, TENSOR_ONLY, V128, ElemType, Type, ValueType


class Lanewise(TensorWasmOp, abstract=True):
    """Does the same to each lane. Subclasses have `kind`, as a field or a constant."""

    arity: ClassVar[int] = 2
    integer_kinds: ClassVar[tuple[str, ...]] = ()
    float_kinds: ClassVar[tuple[str, ...]] = ()
    narrow_kinds: ClassVar[tuple[str, ...]] = ()  # only for 8- and 16-bit lanes
    wide_kinds: ClassVar[tuple[str, ...]] = ()  # only for 32- and 64-bit integers

    elem: ElemType
    lanes: int

    @cached_property
    def type(self) -> Type:
        return self.elem.scalar if self.lanes == 1 else V128

    @cached_property
    def operation(self) -> str:
        return self.kind  # type: ignore[attr-defined, no-any-return]

    def signature(self, module: Module) -> Signature:
        return (self.type,) * self.arity, (self.type,)

    def problem(self) -> str | None:
        elem = self.elem
        whole = self.lanes * elem.bits == 128 or (self.lanes == 1 and elem.bits >= 32)
        if not whole or elem in (ElemType.U8, ElemType.F16, ElemType.BF16, *TENSOR_ONLY):
            return f"Wasm has no arithmetic on {self.lanes} x {elem}"
        by_width = self.narrow_kinds if elem.bits < 32 else self.wide_kinds
        kinds = self.float_kinds if elem.is_float else self.integer_kinds + by_width
        return None if self.operation in kinds else f"there is no {self.operation} of {elem}"


class VecAdd(Lanewise):
    kind = "add"
    integer_kinds = float_kinds = ("add",)


class VecSub(Lanewise):
    kind = "sub"
    integer_kinds = float_kinds = ("sub",)


class VecMul(Lanewise):
    kind = "mul"
    integer_kinds = float_kinds = ("mul",)


class VecFma(Lanewise):
    """a * b + c, with one rounding."""

    kind = "fma"
    arity = 3
    integer_kinds = float_kinds = ("fma",)


APPROXIMATIONS = ("exp2", "log2", "sin", "cos", "rsqrt", "tanh")


class Unary(Lanewise):
    arity = 1
    integer_kinds = ("abs", "neg", "not", "popcnt")
    wide_kinds = ("clz", "ctz")
    float_kinds = ("abs", "neg", "sqrt", "ceil", "floor", "trunc", "nearest", "canonicalize", *APPROXIMATIONS)

    kind: str

    def problem(self) -> str | None:
        if self.kind in APPROXIMATIONS and self.elem is not ElemType.F32:
            return f"{self.kind} is only for f32"
        return super().problem()


class Binary(Lanewise):
    integer_kinds = ("and", "or", "xor", "andnot", "min_s", "min_u", "max_s", "max_u")
    wide_kinds = ("div_s", "div_u", "rem_s", "rem_u")
    narrow_kinds = ("add_sat_s", "add_sat_u", "sub_sat_s", "sub_sat_u", "avgr_u", "q15mulr_sat_s")
    float_kinds = ("div", "min", "max", "pmin", "pmax", "copysign")

    kind: str


class Shift(Lanewise):
    """The count is one i32, taken modulo the width of a lane."""

    integer_kinds = ("shl", "shr_s", "shr_u")
    wide_kinds = ("rotl", "rotr")

    kind: str

    def signature(self, module: Module) -> Signature:
        return (self.type, I32), (self.type,)


class Compare(Lanewise):
    """A scalar comparison gives a predicate, and a vector one a lane of ones or zeros."""

    integer_kinds = ("eq", "ne", "lt_s", "lt_u", "gt_s", "gt_u", "le_s", "le_u", "ge_s", "ge_u")
    float_kinds = ("eq", "ne", "lt", "gt", "le", "ge")

    kind: str

    def signature(self, module: Module) -> Signature:
        return (self.type, self.type), (PRED if self.lanes == 1 else V128,)


class Logic(TensorWasmOp):
    """ "and", "or" or "not" of predicates."""

    kind: str

    def signature(self, module: Module) -> Signature:
        return (PRED,) * (1 if self.kind == "not" else 2), (PRED,)

    def problem(self) -> str | None:
        return None if self.kind in ("and", "or", "not") else f"there is no {self.kind} of predicates"


class Select(TensorWasmOp):
    """Operands: a predicate, the value if it holds, the value if not."""

    type: ValueType

    def signature(self, module: Module) -> Signature:
        return (PRED, self.type, self.type), (self.type,)


class BitSelect(TensorWasmOp):
    """Bits of the first operand where the third has ones, and of the second elsewhere."""

    def signature(self, module: Module) -> Signature:
        return (V128, V128, V128), (V128,)


class Bitcast(TensorWasmOp):
    to: Type
    source: Type

    def signature(self, module: Module) -> Signature:
        return (self.source,), (self.to,)

    def problem(self) -> str | None:
        return None if BITS[self.to] == BITS[self.source] else "the two types differ in size"


class Convert(TensorWasmOp):
    """Converts `lanes` lanes from lane `first` on, and zeroes the rest of a vector.

    `signed` is of the integer side. Floats round to nearest, and truncate to integers with saturation.
    """

    to: ElemType
    source: ElemType
    signed: bool = False
    lanes: int = 1
    first: int = 0

    def signature(self, module: Module) -> Signature:
        return ((self.source.scalar,), (self.to.scalar,)) if self.lanes == 1 else ((V128,), (V128,))

    def problem(self) -> str | None:
        if self.to in TENSOR_ONLY or self.source in TENSOR_ONLY:
            return "there is no such conversion"
        fits = 0 <= self.first < self.first + self.lanes <= 16 // self.source.bytes and self.lanes * self.to.bytes <= 16
        halves = {self.to, self.source} & {ElemType.F16, ElemType.BF16}
        if not fits or self.to is self.source or (halves and ElemType.F32 not in (self.to, self.source)):
            return "there is no such conversion"
        return None


class OnVectors(TensorWasmOp, abstract=True):
    """An op on whole vectors whose lanes are `elem`."""

    elems: ClassVar[tuple[str, ...]] = ("i8", "i16", "i32", "i64", "f32", "f64")

    elem: ElemType

    def problem(self) -> str | None:
        return None if self.elem in self.elems else f"it takes no lanes of {self.elem}"


class Splat(OnVectors):
    def signature(self, module: Module) -> Signature:
        return (self.elem.scalar,), (V128,)


class OnLane(OnVectors, abstract=True):
    lane: int

    def problem(self) -> str | None:
        return super().problem() if 0 <= self.lane < 16 // self.elem.bytes else f"there is no lane {self.lane}"


class ExtractLane(OnLane):
    signed: bool = False

    def signature(self, module: Module) -> Signature:
        return (V128,), (self.elem.scalar,)


class ReplaceLane(OnLane):
    def signature(self, module: Module) -> Signature:
        return (V128, self.elem.scalar), (V128,)


class Permute(TensorWasmOp):
    """Picks 16 of the 32 bytes of two vectors."""

    picks: tuple[int, ...]

    def signature(self, module: Module) -> Signature:
        return (V128, V128), (V128,)

    def problem(self) -> str | None:
        return None if len(self.picks) == 16 and set(self.picks) <= set(range(32)) else "it needs 16 picks below 32"


class Swizzle(TensorWasmOp):
    """Picks bytes of the first vector by those of the second; a pick past 15 gives zero."""

    def signature(self, module: Module) -> Signature:
        return (V128, V128), (V128,)


class Narrow(OnVectors):
    """Saturates the signed lanes of two vectors into half-width lanes, `signed` or not."""

    elems = ("i16", "i32")

    signed: bool

    def signature(self, module: Module) -> Signature:
        return (V128, V128), (V128,)


class PairwiseAdd(OnVectors):
    """Adds neighbouring lanes into lanes twice as wide."""

    elems = ("i8", "i16")

    signed: bool

    def signature(self, module: Module) -> Signature:
        return (V128,), (V128,)


class Dot(OnVectors):
    """Multiplies signed lanes, and adds neighbouring products into lanes twice as wide, wrapping."""

    elems = ("i8", "i16")

    def signature(self, module: Module) -> Signature:
        return (V128, V128), (V128,)


class DotAdd(TensorWasmOp):
    """Adds the four products of signed bytes in each i32 lane to that lane of the third. Only the whole sum wraps."""

    def signature(self, module: Module) -> Signature:
        return (V128, V128, V128), (V128,)


class Bitmask(OnVectors):
    """The top bit of each lane."""

    def signature(self, module: Module) -> Signature:
        return (V128,), (I32,)


class AnyTrue(TensorWasmOp):
    def signature(self, module: Module) -> Signature:
        return (V128,), (PRED,)
