"""Follows values along any relation between them, such as "is computed from"."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from ..ir.core import Block, Function, Inst, Value

Node = TypeVar("Node")


class Merge(NamedTuple):
    """What a parameter is given on the edges that lead forward to its block, and on those that come back."""

    block: Block | None  # None for the loop that the whole function is an iteration of
    forward: list[Value]
    back: list[Value]


def find_merges(function: Function) -> dict[Value, Merge]:
    """For each parameter of a block but the entry. The blocks must be in dominance order."""
    merges: dict[Value, Merge] = {}
    passed: set[Block] = set()
    for block in function.blocks:
        passed.add(block)
        for edge in block.edges:
            for param, arg in zip(edge.target.params, edge.args, strict=True):
                merge = merges.get(param) or merges.setdefault(param, Merge(edge.target, [], []))
                (merge.back if edge.target in passed else merge.forward).append(arg)
    return merges


def postorder(root: Node, needs: Callable[[Node], Iterable[Node]], done: Container[Node]) -> Iterator[Node]:
    """What `root` needs that is not `done`, and then itself. It does not recurse, since a chain may be long."""
    pending, seen = [(root, False)], set()
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            yield node
        elif node not in done and node not in seen:
            seen.add(node)
            pending.append((node, True))
            for other in needs(node):
                pending.append((other, False))


def closure(start: Iterable[Node], neighbours: Mapping[Node, Iterable[Node]]) -> dict[Node, None]:
    """`start` and all that it leads to, as an ordered set."""
    found = dict.fromkeys(start)
    pending = list(found)
    while pending:
        for node in neighbours.get(pending.pop(), ()):
            if node not in found:
                found[node] = None
                pending.append(node)
    return found


def components(start: Iterable[Node], neighbours: Mapping[Node, Iterable[Node]]) -> Iterator[list[Node]]:
    """The strongly connected components that `start` leads to, each after all that it leads to (Tarjan, 1972)."""
    order: dict[Node, int] = {}
    lowest: dict[Node, int] = {}  # only for nodes whose component is still open

    def visit(node: Node) -> tuple[Node, Iterator[Node]]:
        lowest[node] = order[node] = len(order)
        return node, iter(neighbours.get(node, ()))

    for root in start:
        path = [] if root in order else [visit(root)]
        while path:
            node, onward = path[-1]
            for neighbour in onward:
                if neighbour not in order:
                    path.append(visit(neighbour))
                    break
                lowest[node] = min(lowest[node], lowest.get(neighbour, len(order)))
            else:
                path.pop()
                if lowest[node] < order[node]:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[node])
                    continue
                component = [lowest.popitem()[0]]
                while component[-1] is not node:
                    component.append(lowest.popitem()[0])
                yield component[::-1]


def forward_flows(
    function: Function, passes_on: Callable[[Inst], bool] = lambda _: True, blocks: list[Block] | None = None
) -> dict[Value, list[Value]]:
    """For each value, the block parameters that it is passed to, and the results computed from it."""
    flows: defaultdict[Value, list[Value]] = defaultdict(list)
    for block in blocks or function.blocks:
        for inst in block.insts:
            for arg in inst.args if passes_on(inst) else ():
                flows[arg] += inst.results
        for edge in block.edges:
            for arg, param in zip(edge.args, edge.target.params, strict=True):
                flows[arg].append(param)
    return dict(flows)
