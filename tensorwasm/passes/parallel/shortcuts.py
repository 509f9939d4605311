"""The inner loops that a survey need not run whole: those that it can step over, or share among a warp's lanes."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from ...ir import ops
from ...ir.core import Block, Inst, Value
from ...ir.loops import Loop
from .candidates import Candidates
from .evolution import Evolution
from .footprints import Access, Stream, accesses_of, find_streams
from .reasons import StaysSerial
from .trips import Trips

Group = TypeVar("Group")  # of accesses that may be measured as one
GroupOf = Callable[[Inst, bool], Group | None]  # for an instruction's store, or else its load


@dataclass(eq=False)
class Shortcut(Generic[Group]):
    """A counted loop. With `streams`, its footprints have a closed form."""

    loop: Loop
    evolution: Evolution
    trips: Trips
    insts: list[Inst]
    streams: list[tuple[Group, Stream]] | None = None

    @property
    def tests_first(self) -> bool:
        """Whether its last visit to the header touches nothing. Any other exit may come after every access."""
        return _exits(self.loop) == [self.loop.header] and not any(accesses_of(self.loop.header.insts))


def find_shortcuts(
    candidates: Candidates, group_of: GroupOf[Group], from_memory: Container[Value]
) -> Iterator[Shortcut[Group]]:
    for loop in (loop for loop in candidates.loops if not loop.parent or not loop.children):
        if any(isinstance(inst.op, ops.RawAccess) for inst in candidates.insts(loop)):
            continue  # it reaches a private frame, where the order of its iterations matters
        try:
            iteration = candidates.iteration(loop)
            if iteration.last_test and len(_exits(loop)) > 1:
                iteration.give_up_last_test()
        except StaysSerial:
            continue
        evolution = Evolution(iteration)
        trips, exits = Trips(evolution), {block.insts[-1].offset for block in _exits(loop)}
        if trips.counters and trips.last_test_is_counted and exits.isdisjoint(i.offset for i in trips.unsettled):
            shortcut: Shortcut[Group] = Shortcut(loop, evolution, trips, candidates.insts(loop))
            shortcut.streams = _closed_form(shortcut, group_of, from_memory)
            yield from [shortcut] * (shortcut.streams is not None or not loop.parent)


def _closed_form(
    shortcut: Shortcut[Group], group_of: GroupOf[Group], from_memory: Container[Value]
) -> list[tuple[Group, Stream]] | None:
    evolution, inside = shortcut.evolution, set(shortcut.loop.blocks())
    # A branch on the index may keep an access from running off its array. One on data is taken both ways.
    branches = (i for i in shortcut.insts if len(i.edges) > 1 and all(edge.target in inside for edge in i.edges))
    measures = any(isinstance(inst.op, ops.Measure) for inst in shortcut.insts)
    if (
        measures
        or shortcut.loop.children
        or shortcut.trips.unsettled
        or any(i.args[0] not in from_memory for i in branches)
    ):
        return None
    by_group: dict[Group, list[Access]] = {}
    for access in accesses_of(evolution.iteration.function.insts()):
        if group := group_of(evolution.iteration.originals[access.inst], access.writes):
            by_group.setdefault(group, []).append(access)
            if not evolution.affine(access.address):
                return None
    found = {group: find_streams(evolution, accesses) for group, accesses in by_group.items()}
    return None if None in found.values() else [(group, s) for group, streams in found.items() for s in streams or ()]


def _exits(loop: Loop) -> list[Block]:
    inside = set(loop.blocks())
    return [block for block in loop.blocks() if any(edge.target not in inside for edge in block.edges)]
