"""Ops on a module's memories, tables and globals, with Wasm's meaning and Wasm's traps."""

from __future__ import annotations

from functools import cached_property
from typing import ClassVar

from .control_ops import Action
from .core import Effect, Module, Signature, TensorWasmOp
from .types import I32, I64, TENSOR_ONLY, V128, ElemType, Type, ValueType, address_type, type_of


class MemoryAccess(Action, abstract=True):
    """Reaches `lanes` x `elem` at the first operand plus `offset`, in the one address space that a thread sees.

    `space` says where the address is expected: "linear", "shared", "stack", or "local" for a stack that lies in PTX
    local memory. It only picks the fast path; any other address goes to `slow_path`, which finds it or traps.
    If `proven` is not 0, the access is known to be inside `space` and aligned to that many bytes, and has no check.
    """

    elem: ElemType
    lanes: int
    offset: int = 0
    memory: int = 0
    space: str = "linear"
    proven: int = 0
    slow_path: str = ""
    summand: int = 0  # is added to the operand first and, unlike `offset`, wraps, unless the access is proven
    is_outlined: bool = False  # it has no fast path of its own, and `slow_path` starts with one

    @cached_property
    def type(self) -> Type:
        return self.elem.scalar if self.lanes == 1 else V128

    @cached_property
    def size(self) -> int:
        return self.lanes * self.elem.bytes

    def problem(self) -> str | None:
        if self.elem in TENSOR_ONLY:
            return f"only the tensor cores take {self.elem}"
        if self.lanes != 1 and self.size != 16:
            return "an access is one element or 16 bytes"
        if self.space not in ("linear", "shared", "stack", "local") or not 0 <= self.offset < 2**64 or self.memory < 0:
            return "its space, offset or memory is impossible"
        return None if self.proven in (0, 1, self.size) or self.size == 16 == 4 * self.proven else "a bad alignment"


class LoadUnified(MemoryAccess):
    """A narrow scalar is widened to i32, as `signed` says. With `read_only`, nothing in its launch stores there."""

    signed: bool = False
    read_only: bool = False

    def signature(self, module: Module) -> Signature:
        return (module.address_type(self.memory),), (self.type,)


class StoreUnified(MemoryAccess):
    def signature(self, module: Module) -> Signature:
        return (module.address_type(self.memory), self.type), ()


class Atomic(Action):
    """One of Wasm's atomic instructions, a float "add", or a minimum or maximum.

    A narrow result is zero-extended to i32.
    """

    EXTREMES: ClassVar[tuple[str, ...]] = ("min_s", "min_u", "max_s", "max_u")
    _OPERANDS: ClassVar[dict[str, int]] = {"load": 0, "cmpxchg": 2} | dict.fromkeys(
        ("store", "add", "sub", "and", "or", "xor", "xchg", "wait", "notify", *EXTREMES), 1
    )

    kind: str
    elem: ElemType
    offset: int = 0
    memory: int = 0
    space: str = "linear"
    proven: int = 0  # as for a `MemoryAccess`

    def signature(self, module: Module) -> Signature:
        operands = (module.address_type(self.memory), *(self.elem.scalar,) * self._OPERANDS[self.kind])
        if self.kind == "wait":
            return (*operands, I64), (I32,)
        return operands, () if self.kind == "store" else (self.elem.scalar,)

    def problem(self) -> str | None:
        if self.elem.is_float:
            exists = self.kind == "add" and self.elem.bits >= 32
        else:
            exists = self.kind in self._OPERANDS and (self.elem.bits >= 32 or self.kind not in self.EXTREMES)
        return None if exists else f"there is no atomic {self.kind} of {self.elem}"


class Fence(Action):
    """Orders this thread's accesses as all others see them."""


class GlobalGet(TensorWasmOp):
    effect = Effect.READS

    index: int

    def signature(self, module: Module) -> Signature:
        return (), (type_of(module.declarations.globals[self.index].type),)


class GlobalSet(Action):
    index: int

    def signature(self, module: Module) -> Signature:
        return (type_of(module.declarations.globals[self.index].type),), ()


class StorageOp(Action, abstract=True):
    """`source` is the memory or table copied from, or the segment. "drop" has only that."""

    kind: str
    index: int = 0
    source: int = 0

    def wide(self, module: Module, index: int) -> bool:
        raise NotImplementedError

    def signature(self, module: Module) -> Signature:
        if self.kind == "drop":
            return (), ()
        at = address_type(self.wide(module, self.index))
        if self.kind == "copy":
            source = address_type(self.wide(module, self.source))
            return (at, source, at if at is source else I32), ()
        signatures: dict[str, tuple[tuple[ValueType, ...], tuple[ValueType, ...]]] = {
            "size": ((), (at,)),
            "grow": ((I32, at) if isinstance(self, TableOp) else (at,), (at,)),
            "fill": ((at, I32, at), ()),
            "init": ((at, I32, I32), ()),
        }
        if isinstance(self, TableOp):
            signatures |= {"get": ((at,), (I32,)), "set": ((at, I32), ())}
        return signatures[self.kind]


class MemoryOp(StorageOp):
    """`memory.size`, `grow`, `fill`, `copy` or `init`, or `data.drop`."""

    def wide(self, module: Module, index: int) -> bool:
        return module.declarations.memories[index].is_64


class TableOp(StorageOp):
    """`table.get`, `set`, `size`, `grow`, `fill`, `copy` or `init`, or `elem.drop`."""

    def wide(self, module: Module, index: int) -> bool:
        return module.declarations.tables[index].is_64

    @property
    def writes(self) -> bool:
        return self.kind in ("set", "fill", "copy", "init", "grow")


class MatrixProduct(Action):
    """A `matmul.*` import, which the whole GPU works on. `layout` is "nn", "nt", "tn" or "tt"."""

    inputs: ElemType
    output: ElemType
    layout: str

    def signature(self, module: Module) -> Signature:
        matrix = (module.address_type(), I32)
        return (I32, I32, I32, *matrix, *matrix, *matrix, I32), ()

    def problem(self) -> str | None:
        known = (self.inputs, self.output) in PRODUCT_TYPES and self.layout in ("nn", "nt", "tn", "tt")
        return None if known else "there is no such product"


PRODUCT_TYPES = (
    (ElemType.F16, ElemType.F32),
    (ElemType.F16, ElemType.F16),
    (ElemType.BF16, ElemType.F32),
    (ElemType.BF16, ElemType.BF16),
    (ElemType.I8, ElemType.I32),
    (ElemType.U8, ElemType.I32),
    (ElemType.TF32, ElemType.F32),
    (ElemType.E4M3, ElemType.F32),
    (ElemType.E5M2, ElemType.F32),
    (ElemType.F32, ElemType.F32),
    (ElemType.F64, ElemType.F64),
)
