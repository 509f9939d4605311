"""The two ops that only a stack program needs. The IR has neither, since there a value is named and used freely."""

from __future__ import annotations

import math
import numbers
import struct

from ..errors import UsageError
from ..ir.compute_ops import Lanewise
from ..ir.core import Module, Signature, TensorWasmOp
from ..ir.types import ElemType


class StackOp(TensorWasmOp, abstract=True):
    """Its subclasses are declared abstract too, which keeps them out of the IR's text form."""

    def signature(self, module: Module) -> Signature:
        raise UsageError(f"a {type(self).__name__} is only for blueprints; a builder has constant() and reuses values")


class Dup(StackOp, abstract=True):
    """Pushes a copy of the value that has `depth` others on top of it."""

    depth: int = 0


class Constant(StackOp, Lanewise, abstract=True):
    """Pushes `value` in every lane."""

    kind = "const"
    arity = 0
    integer_kinds = float_kinds = ("const",)

    value: float

    def problem(self) -> str | None:
        return super().problem() or (f"its value does not fit in an {self.elem}" if self.held() is None else None)

    def held(self) -> float | None:
        """The number that a lane holds: a float rounded to its type, or an integer as signed. None if none fits."""
        if not self.elem.is_float:
            half = 1 << self.elem.bits - 1
            fits = isinstance(self.value, numbers.Integral) and -half <= int(self.value) < 2 * half
            return (int(self.value) + half) % (2 * half) - half if fits else None
        if not isinstance(self.value, numbers.Real):
            return None
        layout = struct.Struct("<f" if self.elem is ElemType.F32 else "<d")
        try:
            return math.nan if math.isnan(self.value) else float(layout.unpack(layout.pack(float(self.value)))[0])
        except OverflowError:
            return None

    def __eq__(self, other: object) -> bool:
        """By its text, since 0.0 and -0.0 are different constants, and a NaN is the same as itself."""
        return isinstance(other, Constant) and self._text() == other._text()

    def __hash__(self) -> int:
        return hash(self._text())

    def _text(self) -> str:
        return f"{self.elem} {self.lanes} {self.value!r}"
