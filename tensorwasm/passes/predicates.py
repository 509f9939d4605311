"""Keeps conditions in predicates, and tests each once. Wasm has none, so it combines them as the integers 0 and 1."""

from __future__ import annotations

from collections import defaultdict

from ..ir import ops
from ..ir.builder import Builder, rewrite
from ..ir.cfg import Dominators, defining_blocks, incoming_edges
from ..ir.core import Block, Function, Inst, Module, Value, constant, resolve
from ..ir.folding import as_condition
from ..ir.types import I32, PRED
from .simplify import simplify
from .state import Compilation


def combine_conditions(c: Compilation) -> None:
    for function in c.functions():
        if any(_is_logic(inst) and any(map(as_condition, inst.args)) for inst in function.insts()):
            rewrite(c.module, function, ops.Binary, _combine)
            simplify(function)


def drop_repeated_branches(c: Compilation) -> None:
    """LLVM cannot know that `thread_id` gives the same number each time, so a kernel tests an index again and again."""
    for entry in c.entries("launch"):
        dominators, incoming = Dominators(entry), incoming_edges(entry.blocks)
        arms: defaultdict[Value, list[tuple[Block, int]]] = defaultdict(list)  # where each condition has this value
        is_changed = False
        for block in dominators.preorder:
            if not isinstance((branch := block.insts[-1]).op, ops.Branch):
                continue
            (condition,) = branch.args
            known = next((bit for arm, bit in reversed(arms[condition]) if dominators.dominates(arm, block)), None)
            if known is None:
                sides = zip(branch.edges, (1, 0), strict=True)
                arms[condition] += [(edge.target, bit) for edge, bit in sides if len(incoming[edge.target]) == 1]
            else:
                branch.args, is_changed = [constant(PRED, known)], True
        if is_changed:
            simplify(entry)


def _is_logic(inst: Inst) -> bool:
    return isinstance(inst.op, ops.Binary) and inst.op.kind in ("and", "or", "xor") and inst.op.type is I32


def _combine(b: Builder, inst: Inst) -> list[Value] | None:
    assert isinstance(inst.op, ops.Binary)
    left, right = (resolve(b.replacements, arg) for arg in inst.args)
    first, second = as_condition(left), as_condition(right)
    if not _is_logic(inst) or not first:
        return None
    if second and inst.op.kind != "xor":
        return [b.select(b.emit(ops.Logic(inst.op.kind), first, second), constant(I32, 1), 0)]
    if right.bits == 1 and inst.op.kind != "or":
        return [left if inst.op.kind == "and" else b.select(b.negate(first), constant(I32, 1), 0)]
    return None


def merge_by_selects(module: Module, function: Function) -> None:
    """Where the two ways from a branch meet again, a select takes the place of each merge of values from before it."""
    b, home, parents = Builder(module, function), defining_blocks(function.blocks), Dominators(function).parents
    sources = incoming_edges(function.blocks)
    for block, incoming in sources.items():
        if len(incoming) != 2 or not isinstance((branch := parents[block].insts[-1]).op, ops.Branch):
            continue
        arms = {edge.target for edge in branch.edges} - {block}
        # An arm is one block, with no other way in or out.
        if any(len(sources[arm]) > 1 or [edge.target for edge in arm.edges] != [block] for arm in arms):
            continue
        first, second = (edge if edge.target is block else edge.target.edges[0] for edge in branch.edges)
        for param, *pair in zip(block.params, first.args, second.args, strict=True):
            if all(home.get(value) not in arms for value in pair):
                with b.before_the_end_of(parents[block]):
                    b.replacements[param] = b.select(branch.args[0], *pair)
    b.finish()
