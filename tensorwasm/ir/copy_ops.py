"""Ops that the compiler's own kernels feed shared memory with: asynchronous copies, and the loops around them."""

from __future__ import annotations

from .control_ops import Action
from .core import Module, Signature, TensorWasmOp
from .types import I32, I64, PRED


class Stride(TensorWasmOp):
    """A pointer plus the whole product of two unsigned i32s. As one op, it needs no 64-bit offset kept in registers."""

    def signature(self, module: Module) -> Signature:
        return (I64, I32, I32), (I64,)


class KeepRolled(Action):
    """First in a loop, asks the assembler not to unroll it."""


class AsyncCopy(Action):
    """Starts to copy 16 aligned bytes. Operands: whether to, a shared pointer and a global one.

    If it is `partial`, a fourth operand says how many bytes to read, and zeros follow them.
    """

    offset: int = 0  # added to the shared pointer
    partial: bool = False

    def signature(self, module: Module) -> Signature:
        return (PRED, I64, I64, I32) if self.partial else (PRED, I64, I64), ()


class CommitCopies(Action):
    """Makes a group of the copies that this thread has started since its last group."""


class AwaitCopies(Action):
    """Waits for all of this thread's groups of copies but the latest `pending`."""

    pending: int


class UniformBarrier(Action):
    """A barrier that the whole block reaches at this instruction. Knowing that saves the assembler many registers."""
