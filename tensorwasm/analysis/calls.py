"""The call graph: who calls whom, what is reachable, and which functions recurse.

One depth-first search finds the strongly connected components (Tarjan, "Depth-first search and linear graph
algorithms"). Callees' components come before their callers', so one pass carries a property up from callee to caller.
Indirect calls must have been made direct first, and the graph does not follow later changes to the module.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import attrgetter

from ..ir import ops
from ..ir.core import Block, Function, Inst, Module, TensorWasmOp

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
        self._blocks_of = blocks_of
        self.callees: dict[Function, list[Function]] = {}
        self.components: list[list[Function]] = []  # strongly connected; callees come before their callers
        self.recursive: set[Function] = set()
        self._module = module
        self._order: dict[Function, int] = {}
        if roots is None:
            roots = module.entries()
        for root in roots:
            if root not in self._order:
                self._search(root)

    @property
    def functions(self) -> list[Function]:
        """Callees first."""
        return [function for component in self.components for function in component]

    def reachable(self, roots: Iterable[Function]) -> list[Function]:
        found = dict.fromkeys(roots)
        pending = list(found)
        while pending:
            for callee in self.callees[pending.pop()]:
                if callee not in found:
                    found[callee] = None
                    pending.append(callee)
        return list(found)

    def reaching(self, holds: Callable[[Function], bool]) -> set[Function]:
        """The functions for which `holds` is true, and all that call them."""
        found: set[Function] = set()
        for component in self.components:
            if any(not found.isdisjoint(self.callees[function]) or holds(function) for function in component):
                found.update(component)
        return found

    def reaching_op(self, holds: Callable[[Inst], bool]) -> set[Function]:
        return self.reaching(lambda function: any(map(holds, function.insts())))

    def _search(self, root: Function) -> None:
        """Tarjan's algorithm, on an explicit stack."""
        order = self._order
        lowest: dict[Function, int] = {}  # only for functions whose component is still open
        path = [(root, iter(self._visit(root, lowest)))]
        while path:
            function, callees = path[-1]
            for callee in callees:
                if callee not in order:
                    path.append((callee, iter(self._visit(callee, lowest))))
                    break
                lowest[function] = min(lowest[function], lowest.get(callee, len(order)))
            else:
                path.pop()
                if lowest[function] < order[function]:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[function])
                    continue
                component = [lowest.popitem()[0]]
                while component[-1] is not function:
                    component.append(lowest.popitem()[0])
                self.components.append(component[::-1])
                if len(component) > 1 or function in self.callees[function]:
                    self.recursive.update(component)

    def _visit(self, function: Function, lowest: dict[Function, int]) -> list[Function]:
        lowest[function] = self._order[function] = len(self._order)
        calls = [inst.op for block in self._blocks_of(function) for inst in block.insts if type(inst.op) in _CALLEE_OF]
        names = {_CALLEE_OF[type(op)](op): None for op in calls}
        self.callees[function] = [self._module.functions[name] for name in names if name]
        return self.callees[function]


def drop_unreachable(module: Module) -> CallGraph:
    graph = CallGraph(module)
    module.functions = {name: function for name, function in module.functions.items() if function in graph.callees}
    return graph
