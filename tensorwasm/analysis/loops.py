"""The forest of natural loops. Wasm's control flow is reducible, so these are all the loops it has."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..abi.declarations import Declarations
from ..ir import ops
from ..ir.cfg import Dominators, incoming_edges
from ..ir.core import Block, Edge, Effect, Function, Inst
from ..ir.types import I32, I64


@dataclass(eq=False)
class Loop:
    header: Block
    back_edges: list[Edge]
    entry_edges: list[Edge]
    own_blocks: list[Block] = field(default_factory=list)  # those in no inner loop
    children: list[Loop] = field(default_factory=list)
    parent: Loop | None = None
    height: int = 1  # of the nest that it heads

    def offset(self, declarations: Declarations) -> int | None:
        """Of its first instruction, unless that belongs to an inlined function or only enters an inner loop."""
        start = self.header.insts[0].offset
        latches = (block.insts[-1] for block in self.own_blocks if not set(block.edges).isdisjoint(self.back_edges))
        repeat = next((inst.offset for inst in latches if inst.offset is not None), None)
        if start is None or repeat is None or (home := declarations.function_index_at(repeat)) is None:
            return start
        body = range(declarations.functions[home].start, repeat)
        if start in body and not isinstance(self.header.insts[0].op, ops.Jump):
            return start
        own = (inst.offset for inst in self.own_insts() if not isinstance(inst.op, ops.Jump))
        return min((offset for offset in own if offset is not None and offset in body), default=repeat)

    def own_insts(self) -> list[Inst]:
        return [inst for block in self.own_blocks for inst in block.insts]

    def blocks(self) -> list[Block]:
        nest = [self]
        for loop in nest:
            nest.extend(loop.children)
        return [block for loop in nest for block in loop.own_blocks]


def find_loops(function: Function, dominators: Dominators | None = None) -> list[Loop]:
    """Every loop, inner ones first. A finished loop is stepped over in one go, so deep nests cost no more."""
    if _only_goes_forward(function):
        return []
    dominators = dominators or Dominators(function)
    incoming = incoming_edges(dominators.preorder)
    loops: dict[Block, Loop] = {}
    enclosing: dict[Block, Block] = {}  # leads to the header of the outermost loop found so far

    def outermost(block: Block) -> Block:
        top = block
        while top in enclosing:
            top = enclosing[top]
        while block is not top:
            enclosing[block], block = top, enclosing[block]
        return top

    for header in reversed(dominators.preorder):
        if len(incoming[header]) < 2:
            continue
        latches = [(source, edge) for source, edge in incoming[header] if dominators.dominates(header, source)]
        if not latches:
            continue
        entries = [edge for source, edge in incoming[header] if not dominators.dominates(header, source)]
        loop = loops[header] = Loop(header, [edge for _, edge in latches], entries, [header])
        pending = [source for source, _ in latches]
        while pending:
            block = outermost(pending.pop())
            if block is header:
                continue
            enclosing[block] = header
            pending.extend(source for source, _ in incoming[block])
            if inner := loops.get(block):
                inner.parent = loop
                loop.children.append(inner)
                loop.height = max(loop.height, inner.height + 1)
            else:
                loop.own_blocks.append(block)
    return list(loops.values())


def _only_goes_forward(function: Function) -> bool:
    passed = set()
    for block in function.blocks:
        passed.add(block)
        for edge in block.edges:
            if edge.target in passed:
                return False
    return True


def is_reducible(function: Function) -> bool:
    """Whether every cycle is in a natural loop. IR that a user has built may have others."""
    dominators = Dominators(function)
    order = {block: position for position, block in enumerate(dominators.reverse_postorder)}
    backward = ((edge.target, block) for block in order for edge in block.edges if order[edge.target] <= order[block])
    return all(dominators.dominates(*pair) for pair in backward)


def hoist_integers(function: Function) -> None:
    """Moves out of each loop the integers that it does not change. To LLVM, a thread's place is a call, which stays."""
    sources = {edge: block for block in function.blocks for edge in block.edges}
    order = {block: position for position, block in enumerate(function.blocks)}
    for loop in find_loops(function):
        if len(loop.entry_edges) > 1:
            continue
        blocks = loop.blocks()
        changing = {value for block in blocks for inst in block.insts for value in inst.results}
        changing.update(param for block in blocks for param in block.params)
        for block in sorted(loop.own_blocks, key=order.__getitem__):
            for inst in list(block.insts):
                is_integer = inst.op.effect is Effect.PURE and inst.results and inst.result.type in (I32, I64)
                if is_integer and changing.isdisjoint(inst.args):
                    changing.difference_update(inst.results)
                    block.insts.remove(inst)
                    sources[loop.entry_edges[0]].insts.insert(-1, inst)
