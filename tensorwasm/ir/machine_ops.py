"""Ops close to the hardware, outside the sandbox. The frontend never makes them; passes do, after their checks."""

from __future__ import annotations

from .control_ops import Action, Terminator
from .core import Effect, Module, Signature, TensorWasmOp
from .types import I32, I64, PRED, V128, ElemType, FragmentType, Type, ValueType


class Ambient(TensorWasmOp):
    """A 64-bit value, named in `abi`, that every function of a launch can read.

    It is an entry's parameter unless the entry defines it. It may differ after a host request, so it is never reused.
    """

    effect = Effect.READS

    name: str

    def signature(self, module: Module) -> Signature:
        return (), (I64,)


class DefineAmbient(Action):
    name: str

    def signature(self, module: Module) -> Signature:
        return (I64,), ()


class Suspend(Action):
    """Saves the function's state, and returns with 1 as its first result, if it has any."""


class Resume(Terminator):
    """Goes on after the `Suspend` where the function last stopped, with the values that it had then."""


class WindowAddress(TensorWasmOp):
    """The Wasm address of the start of "shared" memory, or of the top of the thread's "stack"."""

    space: str

    def signature(self, module: Module) -> Signature:
        return (), (module.address_type(),)


class InRegion(TensorWasmOp):
    """Whether an address is aligned, and `length` bytes from it are all in a space of `MemoryAccess`.

    Only for threads, under which memory cannot grow.
    """

    space: str
    memory: int
    alignment: int
    length: int

    def signature(self, module: Module) -> Signature:
        return (module.address_type(self.memory),), (PRED,)


class RegionPointer(TensorWasmOp):
    """The pointer, in its own PTX space, of an address that is known to be in a space of `MemoryAccess`."""

    space: str
    memory: int

    def signature(self, module: Module) -> Signature:
        return (module.address_type(self.memory),), (I64,)


class Distance(TensorWasmOp):
    """A signed count times `size`, in 64 bits. The assembler adds it to a pointer in one instruction."""

    size: int

    def signature(self, module: Module) -> Signature:
        return (I32,), (I64,)


class SharedPointer(TensorWasmOp):
    """The start of the block's shared memory, in the shared space or as a `generic` pointer."""

    generic: bool = False

    def signature(self, module: Module) -> Signature:
        return (), (I64,)


class LocalStorage(Action):
    """A generic pointer to so many bytes of the thread's local memory. At most one, in an entry."""

    size: int

    def signature(self, module: Module) -> Signature:
        return (), (I64,)


class IsLocal(TensorWasmOp):
    def signature(self, module: Module) -> Signature:
        return (I64,), (PRED,)


class RawAccess(Action, abstract=True):
    """An aligned, unchecked access through a pointer into the PTX space "global", "shared", "local" or "generic"."""

    elem: ElemType
    lanes: int = 1
    offset: int = 0
    space: str = "global"
    volatile: bool = False

    @property
    def type(self) -> Type:
        return self.elem.scalar if self.lanes == 1 else V128


class RawLoad(RawAccess):
    effect = Effect.READS

    def signature(self, module: Module) -> Signature:
        return (I64,), (self.type,)


class RawStore(RawAccess):
    def signature(self, module: Module) -> Signature:
        return (I64, self.type), ()


class RawAtomic(Action):
    """PTX's relaxed "add", "and", "or", "xor", "exch", "cas", or the likes of "min_s", of 32 or 64 bits."""

    kind: str
    elem: ElemType
    space: str = "global"

    def signature(self, module: Module) -> Signature:
        return (I64, *(self.elem.scalar,) * (2 if self.kind == "cas" else 1)), (self.elem.scalar,)


class RaiseMaximum(Action):
    """Operands: a number, and the last that was seen at `offset` in the context record. The larger ends up there.

    It is an atomic maximum of 64 unsigned bits, which is skipped where it could change nothing.
    """

    offset: int

    def signature(self, module: Module) -> Signature:
        return (I64, I64), ()


class AddOuterProduct(TensorWasmOp):
    """Operands: a column, a row, and a tile of sums, row by row. Gives each sum plus the product of its two factors."""

    updates_operands = True

    elem: ElemType
    rows: int
    columns: int
    fused: bool

    def signature(self, module: Module) -> Signature:
        sums = (self.elem.scalar,) * (self.rows * self.columns)
        return (self.elem.scalar,) * (self.rows + self.columns) + sums, sums


class Unknown(TensorWasmOp):
    """Stands for a value that a pass has yet to show is not needed."""

    effect = Effect.READS

    type: ValueType

    def signature(self, module: Module) -> Signature:
        return (), (self.type,)


class Measure(Action):
    """In the code that an inspector is made from: reports a number, of which the host gets the largest."""

    name: str

    def signature(self, module: Module) -> Signature:
        return (I64,), ()


class Clock(TensorWasmOp):
    """Nanoseconds, from a timer that all threads share."""

    effect = Effect.READS

    def signature(self, module: Module) -> Signature:
        return (), (I64,)


class WarpVote(Action):
    """Operands: a predicate, and the mask of the lanes to wait for. Gives the lanes where it holds."""

    def signature(self, module: Module) -> Signature:
        return (PRED, I32), (I32,)


class WarpRead(Action):
    """Operands: a value, a lane or distance below 32 as for a `Shuffle`, and the mask of the lanes to wait for."""

    type: Type
    mode: str = "idx"

    def signature(self, module: Module) -> Signature:
        return (self.type, I32, I32), (self.type,)


class WarpAgrees(Action):
    """Whether all 32 lanes have the same value."""

    type: Type

    def signature(self, module: Module) -> Signature:
        return (self.type,), (PRED,)


class WarpSync(Action):
    """Orders the memory accesses of a whole warp."""


class LanesSync(Action):
    """Orders the memory accesses of the lanes in a mask."""

    def signature(self, module: Module) -> Signature:
        return (I32,), ()


class FunnelShift(TensorWasmOp):
    """The low word of a low and a high one, shifted right together by a count modulo 32."""

    def signature(self, module: Module) -> Signature:
        return (I32, I32, I32), (I32,)


class FragmentFromWords(TensorWasmOp):
    type: FragmentType

    def signature(self, module: Module) -> Signature:
        return (self.type.word,) * self.type.registers, (self.type,)


class FragmentToWords(TensorWasmOp):
    type: FragmentType

    def signature(self, module: Module) -> Signature:
        return (self.type,), (self.type.word,) * self.type.registers
