"""Keeps conditions in predicates, and tests each once. Wasm has none, so it combines them as the integers 0 and 1."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from ..analysis.slices import is_pure
from ..ir import ops
from ..ir.builder import Builder, make_jump, rewrite
from ..ir.cfg import Dominators, incoming_edges, sort_blocks
from ..ir.core import Block, Edge, Function, Inst, Module, Value, constant, resolve
from ..ir.folding import as_condition
from ..ir.types import I32, PRED
from .simplify import simplify
from .state import Compilation

_MOST_SPECULATED = 8  # instructions
_MOST_PARTS = 8  # of a condition


def combine_conditions(c: Compilation) -> None:
    for function in c.functions():
        if any(_is_logic(inst) and any(map(as_condition, inst.args)) for inst in function.insts()):
            rewrite(c.module, function, ops.Binary, _combine)
            simplify(function)


def split_selects(c: Compilation) -> None:
    """Gives each of two conditions its own select again, where other selects go by them one at a time.

    In an unrolled search for the best element, LLVM joins those that take the same value, such as the row's number.
    """
    for function in c.functions():
        selects = [inst for inst in function.insts() if type(inst.op) is ops.Select]
        order = {inst.args[0]: place for place, inst in enumerate(selects)}
        if any(_parts(inst.args[0], order) for inst in selects):
            rewrite(c.module, function, ops.Select, partial(_split, order))


def _parts(condition: Value, order: Mapping[Value, int]) -> list[Value]:
    """The comparisons that it is the `and` or the `or` of, in the order of the selects that have them."""
    if not isinstance(op := condition.op, ops.Logic) or op.kind == "not":
        return []
    parts, pending = list[Value](), list(condition.args)
    while pending and len(parts) + len(pending) <= _MOST_PARTS:
        if (part := pending.pop()).op == op:
            pending += part.args
        else:
            parts.append(part)
    return sorted(parts, key=order.__getitem__) if not pending and all(part in order for part in parts) else []


def _split(order: Mapping[Value, int], b: Builder, select: Inst) -> list[Value] | None:
    condition, chosen, otherwise = select.args
    if not (parts := _parts(condition, order)):
        return None
    is_or = condition.op == ops.Logic("or")
    value = otherwise if is_or else chosen
    for part in parts:
        value = b.select(part, chosen, value) if is_or else b.select(part, value, otherwise)
    return [value]


def resolve_selects(c: Compilation) -> None:
    """Beyond a branch on its condition, a select is one of its operands. So Rust's `1..=9` counts up like any loop."""
    for function in c.functions():
        branches = {last.args[0]: last for block in function.blocks if type((last := block.insts[-1]).op) is ops.Branch}
        selects = {
            i.result: branches[i.args[0]]
            for i in function.insts()
            if type(i.op) is ops.Select and i.args[0] in branches
        }
        if selects and _resolve(function, selects):
            simplify(function)


def _resolve(function: Function, selects: Mapping[Value, Inst]) -> bool:
    """Each select comes with its branch. Says if any use has changed."""
    dominators, incoming, is_changed = Dominators(function), incoming_edges(function.blocks), False

    def resolved(value: Value, user: Inst | Edge, block: Block) -> Value:
        for edge, operand in zip(selects[value].edges, value.args[1:], strict=True) if value in selects else ():
            if user is edge or (len(incoming[edge.target]) == 1 and dominators.dominates(edge.target, block)):
                return operand
        return value

    for block in dominators.preorder:
        users: list[Inst | Edge] = [*block.insts, *block.edges]
        for user in (user for user in users if not selects.keys().isdisjoint(user.args)):
            before, user.args = user.args, [resolved(arg, user, block) for arg in user.args]
            is_changed |= before != user.args
    return is_changed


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


def merge_by_selects(module: Module, function: Function) -> bool:
    """If-conversion. Where the two ways from a branch meet again, selects choose between the values from before it.

    Short arms of plain arithmetic run in any case, and then the branch goes. Says if any did.
    """
    _bypass_empty_merges(function)
    b, incoming, has_gone = Builder(module, function), incoming_edges(function.blocks), False

    def is_arm(block: Block) -> bool:
        return len(incoming[block]) == 1 and not block.params and isinstance(block.insts[-1].op, ops.Jump)

    for block in function.blocks:
        if not isinstance((branch := block.insts[-1]).op, ops.Branch):
            continue
        first, second = (edge.target.edges[0] if is_arm(edge.target) else edge for edge in branch.edges)
        if first.target is not second.target:
            continue
        arms = [edge.target for edge in branch.edges if is_arm(edge.target)]
        insts = [inst for arm in arms for inst in arm.insts[:-1]]
        if can_go := len(insts) <= _MOST_SPECULATED and all(map(_can_speculate, insts)):
            block.insts[-1:-1] = insts
            for arm in arms:
                del arm.insts[:-1]
        inside = set() if can_go else {result for inst in insts for result in inst.results}
        with b.before_the_end_of(block):
            for place, pair in enumerate(zip(first.args, second.args, strict=True)):
                if inside.isdisjoint(pair):
                    first.args[place] = second.args[place] = b.select(branch.args[0], *pair)
        if can_go:
            make_jump(branch, Edge(first.target, first.args))
            has_gone = True
    b.finish()
    return has_gone


def _bypass_empty_merges(function: Function) -> None:
    """Those that only pass their values on to another merge, which they do not dominate."""
    incoming, dominators = incoming_edges(function.blocks), Dominators(function)
    for block in dominators.reverse_postorder:
        match block.insts:
            case [Inst(ops.Jump(), edges=[onward])] if block.params and block is not function.entry:
                if dominators.dominates(block, onward.target) or dominators.dominates(onward.target, block):
                    continue
                for source, edge in incoming[block]:
                    given = dict(zip(block.params, edge.args, strict=True))
                    edge.target, edge.args = onward.target, [given.get(arg, arg) for arg in onward.args]
                    incoming[onward.target].append((source, edge))
    sort_blocks(function)


def _can_speculate(inst: Inst) -> bool:
    """The branch may be what keeps a divisor from 0."""
    return is_pure(inst) and not (isinstance(inst.op, ops.Binary) and inst.op.kind.startswith(("div_", "rem_")))
