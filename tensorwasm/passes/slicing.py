"""Removes all code that chosen instructions do not need, branches and loops included (Cytron et al., 1991).

It assumes that a loop which nothing needs would end, so it is only for code that the compiler itself has made.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from ..ir.builder import make_jump
from ..ir.cfg import incoming_edges, post_dominators, sort_blocks
from ..ir.core import Block, Edge, Function, Inst, Value
from ..ir.ssa import keep_params


def keep_only(function: Function, is_wanted: Callable[[Inst], bool]) -> None:
    following = post_dominators(function)
    deciders: defaultdict[Block, list[Inst]] = defaultdict(list)  # the branches that say whether a block runs
    for block in function.blocks:
        for edge in block.edges:
            runner: Block | None = edge.target
            while runner and runner is not following[block]:
                deciders[runner].append(block.insts[-1])
                runner = following[runner]

    incoming = incoming_edges(function.blocks)
    home = {inst: block for block in function.blocks for inst in block.insts}
    position = {param: (block, index) for block in function.blocks for index, param in enumerate(block.params)}
    pending: list[Inst | Value] = [inst for inst in home if is_wanted(inst)]
    pending += [block.insts[-1] for block in function.blocks if not following[block]]
    needed: set[Inst | Value] = set()
    while pending:
        item = pending.pop()
        if item in needed:
            continue
        needed.add(item)
        if isinstance(item, Inst):
            pending += [*item.args, *deciders[home[item]]]
        elif item.inst:
            pending.append(item.inst)
        elif item in position:
            block, index = position[item]
            pending += [cause for source, edge in incoming[block] for cause in (edge.args[index], source.insts[-1])]

    for block in function.blocks[1:]:
        keep_params(block, [param in needed for param in block.params], incoming[block])
    for block in function.blocks:
        *insts, last = block.insts
        block.insts = [*(inst for inst in insts if inst in needed), last]
        if last not in needed and last.args and (after := following[block]):
            make_jump(last, Edge(after))
    sort_blocks(function)
