"""Sees that a field which a loop loads again and again, such as its bound, is one value throughout.

A store of a byte may alias anything, so LLVM reloads `image->width` after each, and passes the latest copy round the
loop. Once `cells` has taken the loads out, every merge chooses between equal values. The loop itself starts with a copy
from before, and the guard tests that this is still what the field holds.
"""

from __future__ import annotations

from collections.abc import Iterable

from ...ir.builder import Builder
from ...ir.cfg import incoming_edges
from ...ir.core import Value, constant
from ...ir.slices import Scope
from ...ir.types import I32
from ...ir.words import to_words
from ..flows import closure, forward_flows
from .cells import Region
from .evolution import invariants
from .iteration import STOP, Iteration


def forward_reloads(iteration: Iteration, regions: Iterable[Region]) -> None:
    function = iteration.function
    fields = [cell.input for region in regions for cell in region.cells if not cell.carried]
    if not fields:
        return
    incoming = incoming_edges(function.blocks)
    sources = {
        param: [edge.args[index] for _, edge in incoming[block]]
        for block in function.blocks[1:]
        for index, param in enumerate(block.params)
    }
    carrying = {carried.param: [iteration[carried.next]] for carried in iteration.locals}
    # One that is never given anything new, as where two pointers are swapped, is a source in its own right.
    sources |= {param: carrying[param] for param in _sole_sources(sources | carrying) if param in carrying}
    loaded = invariants(iteration).intersection(closure(fields, forward_flows(function)))
    same = {merge: value for merge, value in _sole_sources(sources).items() if value in loaded}
    if not same:
        return

    def prologue(b: Builder) -> None:
        b.offset = iteration.offset
        scope = Scope(b, {param: param for param in function.params})
        b.replacements.update({merge: scope(value) for merge, value in same.items()})
        for carried in (carried for carried in iteration.locals if carried.param in same):
            words = zip(
                to_words(b, scope(iteration[carried.start])), to_words(b, scope(same[carried.param])), strict=True
            )
            differs = b.any(*(b.apply("ne", *pair) for pair in words))
            b.trap_if(differs, STOP)
            iteration.limits.append(iteration.hold(b.select(differs, constant(I32, 0), -1)))

    iteration.rewrite((), lambda *_: None, prologue)


def _sole_sources(sources: dict[Value, list[Value]]) -> dict[Value, Value]:
    """For each merge that, through any others, is given exactly one value."""
    takers: dict[Value, list[Value]] = {}
    for merge, values in sources.items():
        for value in values:
            takers.setdefault(value, []).append(merge)
    found: dict[Value, Value | None] = {}  # None where there are several
    pending: list[tuple[Value, Value | None]] = [(value, value) for value in takers if value not in sources]
    for given, source in pending:
        for merge in takers.get(given, ()):
            if merge not in found or found[merge] not in (source, None):
                found[merge] = None if merge in found else source
                pending.append((merge, found[merge]))
    return {merge: source for merge, source in found.items() if source}
