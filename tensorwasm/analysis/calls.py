"""The call graph: who calls whom, what is reachable, and which functions recurse.

Its strongly connected components come callees first, so one pass carries a property up from callee to caller.
Indirect calls must have been made direct first, and the graph does not follow later changes to the module.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import attrgetter

from ..ir import ops
from ..ir.core import Block, Function, Inst, Module, TensorWasmOp
from .flows import closure, components

# For each class of op that may call a function: the field that names it, or is "".
_CALLEE_OF: dict[type, Callable[[TensorWasmOp], str]] = {
    ops.Call: attrgetter("callee"),
    ops.LoadUnified: attrgetter("slow_path"),
    ops.StoreUnified: attrgetter("slow_path"),
}


class CallGraph:
    """A snapshot of the functions reachable from `roots`, which are the module's entries by default.

    Only the calls in the blocks that `blocks_of` gives count.
    """

    def __init__(
        self,
        module: Module,
        roots: Iterable[Function] | None = None,
        blocks_of: Callable[[Function], list[Block]] = attrgetter("blocks"),
    ) -> None:
        roots = module.entries() if roots is None else list(roots)
        self.callees: dict[Function, list[Function]] = {}
        pending = roots[::-1]
        while pending:
            if (function := pending.pop()) not in self.callees:
                self.callees[function] = _called_in(module, blocks_of(function))
                pending += reversed(self.callees[function])
        self.components = list(components(roots, self.callees))  # callees come before their callers
        self.recursive: set[Function] = set()
        for component in self.components:
            if len(component) > 1 or component[0] in self.callees[component[0]]:
                self.recursive.update(component)

    @property
    def functions(self) -> list[Function]:
        """Callees first."""
        return [function for component in self.components for function in component]

    def reachable(self, roots: Iterable[Function]) -> list[Function]:
        return list(closure(roots, self.callees))

    def reaching(self, holds: Callable[[Function], bool]) -> set[Function]:
        """The functions for which `holds` is true, and all that call them."""
        found: set[Function] = set()
        for component in self.components:
            if any(not found.isdisjoint(self.callees[function]) or holds(function) for function in component):
                found.update(component)
        return found

    def reaching_op(self, holds: Callable[[Inst], bool]) -> set[Function]:
        return self.reaching(lambda function: any(map(holds, function.insts())))


def _called_in(module: Module, blocks: list[Block]) -> list[Function]:
    calls = [inst.op for block in blocks for inst in block.insts if type(inst.op) in _CALLEE_OF]
    names = {_CALLEE_OF[type(op)](op): None for op in calls}
    return [module.functions[name] for name in names if name]


def drop_unreachable(module: Module) -> CallGraph:
    graph = CallGraph(module)
    module.functions = {name: function for name, function in module.functions.items() if function in graph.callees}
    return graph
