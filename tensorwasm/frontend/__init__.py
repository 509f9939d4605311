"""Lowers a decoded Wasm module to the IR."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .. import ir, wasm
from ..abi.declarations import Declarations
from ..ir import ops
from ..ir.core import Traits
from ..ir.module_builder import symbol
from ..ir.types import type_of
from ..ir.verifier import roots
from .control import FunctionLowering
from .imports import lower_import

__all__ = ["declare_module", "lower_function", "lower_module"]


def declare_module(source: wasm.Module) -> ir.Module:
    """Its functions are in the order of their indices, and have no bodies yet."""
    functions = (
        ir.Function(
            symbol(function.name, index),
            map(type_of, function.signature.params),
            map(type_of, function.signature.results),
            Traits(index=index),
        )
        for index, function in enumerate(source.declarations.functions)
    )
    return ir.Module(source.declarations, {function.name: function for function in functions})


def lower_module(source: wasm.Module, exports: Sequence[str] | None = None) -> ir.Module:
    """Lowers every function that an export, the start function or a reference can lead to, or what `exports` need."""
    declarations, module = source.declarations, declare_module(source)
    functions = list(module.functions.values())
    lowered: set[ir.Function] = set()

    def lower_from(indices: list[int]) -> None:
        pending = [functions[index] for index in indices]
        while pending:
            if (function := pending.pop()) not in lowered:
                lowered.add(function)
                lower_function(source, module, functions, function)
                calls = (inst.op for inst in function.insts())
                pending += [module.functions[op.callee] for op in calls if isinstance(op, ops.Call)]

    def lowered_ops() -> Iterator[ir.TensorWasmOp]:
        return (inst.op for function in lowered for inst in function.insts())

    if exports is not None:
        chosen = [e.index for e in declarations.exports if e.kind == "function" and e.name in exports]
        lower_from(chosen if declarations.start is None else [*chosen, declarations.start])
        if any(isinstance(op, ops.CallIndirect) for op in lowered_ops()):
            lower_from(declarations.referenced_functions())
    if exports is None or any(_depends_on_the_rest(declarations, op) for op in lowered_ops()):
        lower_from(roots(declarations))
    module.functions = {function.name: function for function in functions if function in lowered}
    return module


def lower_function(
    source: wasm.Module, module: ir.Module, functions: Sequence[ir.Function], function: ir.Function
) -> None:
    assert function.traits.index is not None
    declared = source.declarations.functions[function.traits.index]
    if declared.imported:
        lower_import(module, function, function.traits.index)
    else:
        FunctionLowering(source, module, functions, function).run(declared)
    if any(inst.op.per_thread for inst in function.insts()):
        function.traits = replace(function.traits, per_thread=True)


def _depends_on_the_rest(declarations: Declarations, op: ir.TensorWasmOp) -> bool:
    """A written table may hold any export, and a stack pointer with no name is known by how all functions use it."""
    if isinstance(op, (ops.GlobalGet, ops.GlobalSet)):
        declared = declarations.globals[op.index]
        return declared.mutable and not (declared.name or "").endswith("__stack_pointer")
    return isinstance(op, ops.TableOp) and op.writes
