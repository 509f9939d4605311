"""Follows values along any relation between them, such as "is computed from"."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from ..ir.core import Block, Function, Inst, Value

Node = TypeVar("Node")


def closure(start: Iterable[Node], neighbours: Mapping[Node, Iterable[Node]]) -> dict[Node, None]:
    """`start` and all that it leads to, as an ordered set."""
    found = dict.fromkeys(start)
    pending = list(found)
    while pending:
        fresh = [value for value in neighbours.get(pending.pop(), ()) if value not in found]
        found.update(dict.fromkeys(fresh))
        pending += fresh
    return found


def forward_flows(
    function: Function, passes_on: Callable[[Inst], bool] = lambda _: True, blocks: list[Block] | None = None
) -> dict[Value, list[Value]]:
    """For each value, the block parameters that it is passed to, and the results computed from it."""
    flows: defaultdict[Value, list[Value]] = defaultdict(list)
    for inst in (inst for block in blocks or function.blocks for inst in block.insts):
        for arg in inst.args if passes_on(inst) else ():
            flows[arg] += inst.results
        for edge in inst.edges:
            for arg, param in zip(edge.args, edge.target.params, strict=True):
                flows[arg].append(param)
    return dict(flows)
