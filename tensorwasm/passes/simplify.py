"""Folding, value numbering, dead code and control-flow clean-up."""

from __future__ import annotations

from ..ir import ops
from ..ir.builder import make_jump
from ..ir.cfg import Dominators, Incoming, incoming_edges
from ..ir.core import Block, Effect, Function, Inst, Value, resolve_all
from ..ir.folding import fold
from ..ir.ssa import drop_trivial_params, keep_params
from .state import Compilation

# A constant that appears through a block parameter or a folded branch needs another round. Real code needs about three.
_MAX_ROUNDS = 8
_PURE, _LASTING = Effect.PURE, (Effect.ACTS, Effect.ENDS_BLOCK)


def simplify_all(c: Compilation) -> None:
    for function in c.functions():
        simplify(function)


def simplify(function: Function) -> None:
    # Where a copy has been given constants for its parameters, this saves a round.
    folded_first = [block for block in function.blocks if block.insts[-1].args and _fold_branch(block.insts[-1])]
    dominators = Dominators(function)
    function.blocks = dominators.reverse_postorder
    incoming = incoming_edges(function.blocks)
    replacements: dict[Value, Value] = {}  # each round applies those of the last as it goes
    if folded_first:
        drop_trivial_params(function, replacements, incoming)
    for _ in range(_MAX_ROUNDS):
        if folded_branch := _number_values(dominators, replacements):
            dominators = Dominators(function)
            function.blocks = dominators.reverse_postorder
            incoming = incoming_edges(function.blocks)
        if not drop_trivial_params(function, replacements, incoming) and not folded_branch:
            break
    else:
        function.substitute(replacements)
    remove_dead_code(function, incoming)
    merge_blocks(function, incoming)


def _number_values(dominators: Dominators, replacements: dict[Value, Value]) -> bool:
    """Folds, and reuses what a dominating instruction has computed or checked. Says if a branch folded."""
    # In a preorder of the dominator tree, only the latest of equal instructions can dominate this one.
    latest: dict[tuple[object, ...], tuple[Block, Inst]] = {}
    folded_branch, is_untouched = False, replacements.keys().isdisjoint
    for block in dominators.preorder:
        kept = []
        for inst in block.insts:
            if replacements and not is_untouched(inst.args):
                inst.args = resolve_all(replacements, inst.args)
            results = fold(inst)
            if results is None and ((op := inst.op).effect is _PURE or type(op) is ops.TrapIf):
                key = (op.as_key, *inst.args)
                home, earlier = latest.setdefault(key, (block, inst))
                if earlier is not inst and (home is block or dominators.dominates(home, block)):
                    results = earlier.results
                elif earlier is not inst:
                    latest[key] = block, inst
            if results is None:
                kept.append(inst)
            else:
                for position, result in enumerate(inst.results):
                    replacements[result] = results[position]
        block.insts, last = kept, kept[-1]
        for edge in last.edges:
            if not is_untouched(edge.args):
                edge.args = resolve_all(replacements, edge.args)
        if last.args:
            folded_branch |= _fold_branch(last)
    return folded_branch


def _fold_branch(inst: Inst) -> bool:
    if not isinstance(inst.op, (ops.Branch, ops.Switch)) or (bits := inst.args[0].bits) is None:
        return False
    taken = 1 - bits if isinstance(inst.op, ops.Branch) else min(bits, len(inst.edges) - 1)
    make_jump(inst, inst.edges[taken])
    return True


def remove_dead_code(function: Function, incoming: Incoming | None = None) -> None:
    """Keeps what has an effect and what that needs, through block parameters too."""
    incoming = incoming or incoming_edges(function.blocks)
    position = {param: (block, index) for block in function.blocks for index, param in enumerate(block.params)}
    needed = {inst for block in function.blocks for inst in block.insts if inst.op.effect in _LASTING}
    used: set[Value] = set()
    pending = [arg for inst in needed for arg in inst.args]
    for value in pending:
        if value in used:
            continue
        used.add(value)
        if inst := value.inst:
            if inst not in needed:
                needed.add(inst)
                pending += inst.args
        elif value in position:
            block, index = position[value]
            for _, edge in incoming[block]:
                pending.append(edge.args[index])
    for block in function.blocks:
        if not needed.issuperset(block.insts):
            block.insts = list(filter(needed.__contains__, block.insts))
        if not used.issuperset(block.params) and block is not function.entry:
            keep_params(block, [param in used for param in block.params], incoming[block])


def merge_blocks(function: Function, incoming: Incoming | None = None) -> None:
    """Joins a block to its only predecessor, where that jumps to it or it is only a jump. The rest keep their order."""
    incoming = incoming or incoming_edges(function.blocks)
    merged: set[Block] = set()

    def joinable(target: Block) -> bool:
        return len(incoming[target]) == 1 and not target.params

    for block in function.blocks:
        if block in merged:
            continue
        while isinstance(block.insts[-1].op, ops.Jump) and joinable(target := block.edges[0].target):
            block.insts[-1:] = target.insts
            merged.add(target)
        for edge in block.insts[-1].edges:
            while isinstance(edge.target.insts[0].op, ops.Jump) and joinable(edge.target):
                merged.add(edge.target)
                (onward,) = edge.target.edges
                edge.target, edge.args = onward.target, onward.args
    function.blocks = [block for block in function.blocks if block not in merged]
