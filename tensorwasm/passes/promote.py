"""Promotion: keeps what a function holds in memory or in globals in SSA values instead, as LLVM's mem2reg does.

Each *location* becomes a variable. A store sets it, a load reads it, and `ir.ssa` adds the block parameters where paths
merge. The caller says which accesses reach which location. It also answers for there being no other way to reach one,
by a proof or by a run-time test.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TypeVar

from ..ir import ops
from ..ir.builder import Builder, Selected, Variable, rewrite
from ..ir.core import Function, Inst, Module, TensorWasmOp, Value, resolve
from ..ir.types import Type, ValueType

Location = TypeVar("Location", bound=Hashable)
# Like the rule of a `rewrite`, it builds code before an instruction, and may give values to replace that.
Hook = Callable[[Builder, Inst, Mapping[Location, Variable]], Sequence[Value] | None]


def promote(
    module: Module,
    function: Function,
    accesses: Mapping[Inst, Location],
    initial: Callable[[Builder], Mapping[Location, Value]],
    hooked: Selected,
    hook: Hook[Location],
    keeps_accesses: bool = False,
) -> dict[Inst, Value]:
    """Gives the value that each load reads. `initial` builds what each location holds when the function starts.

    `hook` is called at each instruction whose op is `hooked`, to write a location back before a return, say.
    """
    variables: dict[Location, Variable] = {}
    types: dict[Location, ValueType] = {}
    loaded: dict[Inst, Value] = {}
    replacements: dict[Value, Value] = {}

    def start(b: Builder) -> None:
        b.replacements = replacements
        for location, value in initial(b).items():
            variables[location], types[location] = Variable(b, value), value.type

    def visit(b: Builder, inst: Inst) -> Sequence[Value] | None:
        if isinstance(inst.op, hooked) and (results := hook(b, inst, variables)) is not None:
            return results
        if inst not in accesses:
            return None
        location = accesses[inst]
        if inst.results:
            loaded[inst] = _as_type(b, variables[location].get(), inst.result.type)
            return None if keeps_accesses else [loaded[inst]]
        variables[location].set(_as_type(b, inst.args[-1], types[location]))
        return None if keeps_accesses else []

    rewrite(module, function, TensorWasmOp, visit, start)
    return {load: resolve(replacements, value) for load, value in loaded.items()}


def global_accesses(function: Function, indices: Sequence[int]) -> dict[Inst, int]:
    """The instructions that get or set these globals, each with its global."""
    return {
        inst: op.index
        for inst in function.insts()
        if isinstance(op := inst.op, ops.GlobalGet | ops.GlobalSet) and op.index in indices
    }


def _as_type(b: Builder, value: Value, type: ValueType) -> Value:
    """Memory may be stored as a float, and loaded as an integer."""
    return b.bitcast(value, type) if isinstance(type, Type) else value
