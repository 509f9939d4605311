"""The control flow of a nest's iteration, as `closed_form.py` needs to know it.

That pass visits each block once, and follows a branch only where the host can. This file finds the order of the visit,
the test that counts each loop, the merges and selects that an address depends on, and the branches that decide them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ..analysis.flows import closure
from ..analysis.loops import Loop
from ..analysis.polynomial import ITERATION
from ..analysis.scalar_evolution import INTEGERS
from ..analysis.slices import backward_slice
from ..ir import ops
from ..ir.cfg import Dominators, defining_blocks, incoming_edges, post_dominators
from ..ir.core import Block, Edge, Inst, Value
from ..ir.folding import opposite
from ..ir.types import PRED
from .array_groups import ArrayGroup
from .footprints import (
    AccessGroup,
    accesses_of,
    from_memory,
)
from .plan import Plan


class ControlFlow:
    """Back edges are left out of all but `exits`."""

    def __init__(self, plan: Plan, arrays: Sequence[ArrayGroup], side_exits: set[Inst]) -> None:
        self._plan, function = plan, plan.iteration.function
        self.dominators = Dominators(function)
        blocks = self.dominators.reverse_postorder
        self._order = {block: position for position, block in enumerate(blocks)}
        self._following = post_dominators(function)
        self._loop_of = {block: loop for loop in plan.inner_loops for block in loop.own_blocks}
        self._back_edges = {edge for loop in plan.inner_loops for edge in loop.back_edges}
        self._arrays_of = {(access.inst, access.writes): array for array in arrays for access in array.accesses}
        self._written = {group.array for group in arrays if group.writes}
        self._pointers = {unknown for group in arrays for unknown in group.pointers}
        self.loaded = from_memory(function)
        self.side_exits = side_exits
        self.forward = {
            block: [(source, edge) for source, edge in edges if edge not in self._back_edges]
            for block, edges in incoming_edges(blocks).items()
        }

        self.members: defaultdict[Loop | None, list[Block | Loop]] = defaultdict(list)  # in the order of a visit
        for block in blocks:
            loop = self._loop_of.get(block)
            self.members[loop].append(block)
            if loop and block is loop.header:
                self.members[loop.parent].append(loop)
        self.exits: dict[Loop, list[tuple[Block, Edge]]] = {}
        for loop in plan.inner_loops:
            inside = dict.fromkeys(loop.blocks())
            self.exits[loop] = [(block, edge) for block in inside for edge in block.edges if edge.target not in inside]

        self._sources = {result: inst.args for inst in function.insts() for result in inst.results}
        self._sources |= {param: [*merge.forward, *merge.back] for param, merge in plan.evolution.merges.items()}
        self.alternatives = {  # for a value that is one of several others
            value: args[1:] if value.op else args
            for value, args in self._sources.items()
            if value in self.loaded and isinstance(value.op, ops.Select | None) and value not in function.params
        }
        self.looping = defining_blocks(list(self._loop_of))
        steered = self._steered_by_data()
        selected = (value for value in steered if isinstance(value.op, ops.Select) and value.type in INTEGERS)
        self.selects = {value.inst for value in selected if value.args[0] in self.loaded}
        self.merges = self._merges_that_matter(steered)
        self.deciders = {block: self._deciders(block) for block in dict.fromkeys(self.merges.values())}
        self.all_deciders = {branching for found in self.deciders.values() for branching in found}
        self.has_choices_in_loops = not self.all_deciders.isdisjoint(self._loop_of)

    def counted_test(self, loop: Loop) -> Block | None:
        """The block with the loop's one exit that no data decides, if each iteration passes it once."""
        exits = [block for block, _ in self.exits[loop]]
        match [block for block in exits if len(exits) == 1 or block.insts[-1].args[0] not in self.loaded]:
            case [block] if self._loop_of[block] is loop and isinstance(block.insts[-1].op, ops.Branch):
                latches = (own for own in loop.blocks() if not set(own.edges).isdisjoint(loop.back_edges))
                return block if all(self.dominators.dominates(block, latch) for latch in latches) else None
        return None

    def always_follows(self, block: Block) -> Block | None:
        """Its dominator, if every path from there comes to it."""
        parent = self.dominators.parents.get(block)
        return parent if parent and self._following[parent] is block else None

    def is_in_a_written_array(self, group: AccessGroup) -> bool:
        arrays = (self._arrays_of.get((access.inst, access.writes)) for access in group.accesses)
        return any(each and each.array in self._written for each in arrays)

    def is_harmless(self, block: Block) -> bool:
        """Whether an inspector would do no better than to take its branch both ways. A wrong guess costs a fallback.

        That is so for a branch on data in an innermost loop, and for LLVM's test for aliasing, which chooses
        between two versions of a loop.
        """
        loop, end = self._loop_of.get(block), self._following[block]
        if block.insts[-1].args[0] in self.loaded:
            return bool(loop and not loop.children and not any(map(self._has_checks, loop.own_blocks)))
        if not self._tests_aliasing(block.insts[-1].args[0]):
            return False
        onward = {own: [] if own is end else self._successors(own) for own in self._order}
        sides = [[own for own in closure([edge.target], onward) if own is not end] for edge in block.edges]
        have_loops = all(any(self._loop_of.get(own) is not loop for own in side) for side in sides)
        one, other = ({*self._arrays(side)} for side in sides)
        return have_loops and one == other

    def _tests_aliasing(self, condition: Value) -> bool:
        """Whether it compares addresses, and nothing else that a counter moves."""
        evolution, verdicts = self._plan.evolution, []
        levels = range(-len(self._plan.levels), ITERATION + 1)
        for inst in backward_slice([condition], ())[0]:
            if compare := integer_comparison(inst.result, True):
                unknowns = evolution[compare[1]].unknowns | evolution[compare[2]].unknowns
                # The check of a matmul has no accesses left to tell pointers by.
                has_pointer = not self._arrays_of or not unknowns.isdisjoint(self._pointers)
                if any(u in levels or isinstance(evolution.unknowns[u], Block) for u in unknowns):
                    verdicts.append(compare[0].endswith("_u") and has_pointer)
        return bool(verdicts) and all(verdicts)

    def _arrays(self, blocks: Iterable[Block]) -> Iterator[object]:
        for access in accesses_of(inst for block in blocks for inst in block.insts):
            if array := self._arrays_of.get((access.inst, access.writes)):
                yield array.motion, array.writes

    def _has_checks(self, block: Block) -> bool:
        return any(inst in self.side_exits or isinstance(inst.op, ops.Measure) for inst in block.insts)

    def _successors(self, block: Block) -> list[Block]:
        return [edge.target for edge in block.edges if edge not in self._back_edges]

    def _steered_by_data(self) -> dict[Value, None]:
        """What goes, outside the loops, into the addresses that have no small range and that data only steers."""
        evolution, found = self._plan.evolution, dict[Value, None]()
        addresses = [a.address for a in self._plan.accesses if a.address in self.loaded]
        wide = [address for address in addresses if not evolution.bounded(address)]
        sources = {v: args[1:] if isinstance(v.op, ops.Select) else args for v, args in self._sources.items() if wide}
        for parts in (closure([address], sources) for address in wide):
            if not any(isinstance(part.op, ops.LoadUnified | ops.RawLoad) for part in parts):
                found |= parts
        return {value: None for value in found if value not in self.looping}

    def _merges_that_matter(self, steered: Iterable[Value]) -> dict[Value, Block]:
        """The parameters that paths give different values, where an address, a check or the way to one needs them."""
        evolution, accesses = self._plan.evolution, self._plan.accesses
        needed = [value for access in accesses for value in (access.address, access.length)]
        has_work = {block for block in self._order if self._has_checks(block) or any(accesses_of(block.insts))}
        idle = {loop for loop in self._plan.inner_loops if has_work.isdisjoint(loop.blocks())}
        for block in self._order:
            if self._loop_of.get(block) not in idle:
                tests = (i for i in block.insts if i.edges or i in self.side_exits or isinstance(i.op, ops.Measure))
                needed += [inst.args[0] for inst in tests if inst.args]
        return {
            value: merge.block
            for value in (*closure((value for value in needed if value not in self.loaded), self._sources), *steered)
            if (merge := evolution.merges.get(value)) and merge.block and not merge.back
            if value.type in (*INTEGERS, PRED)
        }

    def _deciders(self, merge: Block) -> list[Block]:
        """The blocks from whose branch two paths lead to the merge without meeting before it."""
        top = self.dominators.parents[merge]
        sources = {block: [source for source, _ in edges] for block, edges in self.forward.items() if block is not top}
        passed: dict[Block, frozenset[Block]] = {merge: frozenset()}  # on every path from a block to the merge
        found = []
        for block in sorted(closure([merge], sources), key=self._order.__getitem__, reverse=True)[1:]:
            ways = [passed[target] for target in self._successors(block) if target in passed]
            common = frozenset.intersection(*ways) if ways else frozenset()
            if len(ways) > 1 and not common:
                found.append(block)
            passed[block] = common | {block}
        return found


def integer_comparison(condition: Value, holds: bool) -> tuple[str, Value, Value] | None:
    """The kind and the operands of a comparison of integers that is true where the condition is `holds`."""
    match condition:
        case Value(ops.Compare(kind=kind), [left, right]) if left.type in INTEGERS:
            return kind if holds else opposite(kind), left, right
    return None
