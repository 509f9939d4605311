"""Groups the accesses of a nest by the array that each seems to go through, and by how it seems to move there.

LLVM leaves one source access as many: in a vector loop, its remainder, a peeled iteration and a scalar copy. Their
exact addresses (`footprints.AccessGroup`) have little in common, but their guessed ones (`strides.py`) differ by a
small constant. An inspector keeps one record for each such group, and the dependence graph has one node for it.

All here is a guess. A wrong one can make a run-time test fail that need not have, and never changes a result.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from .. import abi
from ..analysis.polynomial import ITERATION, Polynomial
from ..analysis.slices import backward_slice
from ..ir import ops
from ..ir.core import Value
from .footprints import Access
from .plan import Plan
from .temporaries import Temporary

_NEARBY = 256  # bytes between the starts of accesses that are measured as one
_FEW_STEPS = 4
_DIAGONAL = 16  # bytes by which its step may exceed a row's


class Cursor(NamedTuple):
    """A running count that a scan has worked out, and the bytes by which an address moves for each."""

    counts: Temporary
    size: int


@dataclass(eq=False)
class ArrayGroup:
    """Accesses that seem to go through one array in the same way."""

    memory: int
    writes: bool
    start: Polynomial
    steps: tuple[Polynomial, ...]  # for an iteration of each loop that is part of the grid
    pointers: tuple[int, ...]  # in its start
    tables: frozenset[object] = frozenset()  # the arrays that its pointer is loaded from, as `rows` is for `rows[i][j]`
    accesses: list[Access] = field(default_factory=list)
    inner_steps: list[Polynomial] = field(default_factory=list)
    periods: list[Polynomial] = field(default_factory=list)  # multiples of the length of a row, if it goes down columns
    origin: int = 0  # about where its array starts, after those pointers
    cursor: Cursor | None = None  # if it stores, and seems to move only with that
    is_out_of_step: bool = False  # it stores, and another goes through the same array with other steps
    is_doubtful: bool = False  # it stores, and its address ranges may well overlap others where its elements do not

    @property
    def histogram(self) -> str:
        return self.accesses[0].histogram

    @property
    def goes_down(self) -> bool:
        """Whether an inner loop seems to take it from row to row."""
        return any(step.as_number is None for step in self.inner_steps)

    @property
    def base(self) -> tuple[object, ...]:
        return self.memory, self.pointers, self.tables

    @property
    def array(self) -> tuple[object, ...]:
        """The same for two groups that seem to be in one array."""
        return self.base, self.origin

    @property
    def motion(self) -> tuple[object, ...]:
        """The same for two groups that seem to be in one array, and in step."""
        return self.array, self.steps


def pointers_in(address: Polynomial) -> tuple[int, ...]:
    """The invariants that it adds unscaled."""
    return tuple(m[0] for m, coefficient in address.terms if len(m) == 1 == coefficient and m[0] > ITERATION)


def group_by_array(plan: Plan) -> list[ArrayGroup]:
    """Small tables are left out."""
    accesses = [access for access in plan.accesses if not plan.is_table(access)]
    levels, strides = plan.levels, plan.strides
    zero = Polynomial.number(strides.width, 0)
    groups: list[ArrayGroup] = []
    for access in accesses:
        parts = strides.parts(access)
        start, steps = parts.pop(None), tuple(parts.pop(-depth, zero) for depth in range(len(levels) + 1))
        tables = frozenset(pointers_in(strides[load.args[0]]) for load in strides.pointer_loads(access))
        similar = (
            group
            for group in groups
            if (group.memory, group.writes, group.steps, group.histogram)
            == (access.memory, access.writes, steps, access.histogram)
            and (group.tables, plan.phase_of(group.accesses[0])) == (tables, plan.phase_of(access))
            and are_near(group.start, start)
        )
        if not (group := next(similar, None)):
            groups.append(group := ArrayGroup(access.memory, access.writes, start, steps, pointers_in(start), tables))
        group.accesses.append(access)
        group.inner_steps += parts.values()
    _find_origins(groups)
    for group in groups:
        group.periods = _periods(group, [other for other in groups if other.motion == group.motion])
    for group in groups:
        if group.writes and not group.histogram:
            # A doubt only adds a test, so it takes in arrays that constants alone seem to keep apart.
            family = [other for other in groups if other.base == group.base and not other.histogram]
            group.is_out_of_step = any(other.steps != group.steps for other in family)
            group.cursor = _find_cursor(plan, group)
            group.is_doubtful = group.is_out_of_step or _may_interleave(group, family, groups)
    return groups


def _find_origins(groups: list[ArrayGroup]) -> None:
    """Only constants tell apart the arrays of a module's own data, of a stack frame or of a structure.

    A group is in the array before it if it starts within a few steps of that, or goes backwards from its start.
    """
    latest: dict[object, tuple[int, int]] = {}  # for a base: an origin, and how far its array is known to go
    for group in sorted(groups, key=lambda group: group.start.constant_term):
        key, start = group.base, group.start.constant_term
        steps = [step.as_number or 0 for step in (*group.steps, *group.inner_steps)]
        reach = max(_NEARBY, _FEW_STEPS * max(steps))
        origin, end = latest.get(key, (start, start))
        group.origin = origin if start < end or min(steps) < 0 else start
        latest[key] = group.origin, max(end, start + reach)


def _find_cursor(plan: Plan, store: ArrayGroup) -> Cursor | None:
    cursors: dict[object, Temporary]
    cursors = {ops.Ambient(abi.temporary(own.number)): own for stage in plan.stages for own in stage.cursors}
    if not cursors or plan.levels or store.periods or store.steps[0].terms:
        return None
    for unknown, step in plan.strides.parts(store.accesses[0]).items():
        meaning = plan.evolution.unknowns[unknown] if unknown else None
        if (
            isinstance(meaning, Value)
            and isinstance(meaning.op, ops.RawLoad)
            and 0 < abs(step.as_number or 0) < _NEARBY
        ):
            sources = (inst.op for inst in backward_slice(meaning.args, (), lambda _: True)[0])
            if counts := next((cursors[op] for op in sources if op in cursors), None):
                return Cursor(counts, step.as_number or 0)
    return None


def _may_interleave(store: ArrayGroup, family: list[ArrayGroup], groups: list[ArrayGroup]) -> bool:
    """Whether iterations seem to store among each other's elements. `family` has the groups of the same array."""
    stores = [other for other in family if other.writes]
    is_scatter = bool(store.tables) or not all(step.terms for step in store.steps)
    is_tiled = len(store.steps) > 1 and (bool(store.periods) or len(stores) > 1)
    crosses = len({other.goes_down for other in stores if other.inner_steps}) > 1
    # Other stores may be to the same column, at a distance that the periods have missed.
    in_step = [other for other in groups if other.writes and other.steps == store.steps]
    # It leaves gaps along its row, as a sweep over the red cells does, and other rows are read there.
    width = max(access.alignment for access in store.accesses)
    has_gaps = len(store.accesses) * width < max((abs(step.as_number or 0) for step in store.inner_steps), default=0)
    is_chequered = has_gaps and any(not are_near(other.start, store.start) for other in family)
    return is_scatter or is_tiled or crosses or is_chequered or (bool(store.periods) and len(in_step) > 1)


def are_near(one: Polynomial, other: Polynomial) -> bool:
    return (distance := (one - other).as_number) is not None and abs(distance) < _NEARBY


def _periods(group: ArrayGroup, siblings: list[ArrayGroup]) -> list[Polynomial]:
    """Inner steps that may be longer than the outer ones, and the distances between unrolled copies of a store."""
    outer = [step.as_number for step in group.steps if step.terms]
    shortest = min((abs(step) for step in outer if step is not None), default=None)

    def may_be_longer(step: Polynomial) -> bool:
        """Or a little shorter, where the outer loop goes down a diagonal."""
        if (number := step.as_number) is None or shortest is None:
            return number is None
        return abs(number) > max(shortest - _DIAGONAL, _DIAGONAL) and abs(number) != shortest

    steps = [step for other in siblings for step in other.inner_steps if outer and may_be_longer(step)]
    longest = max((abs(step.as_number or 0) for step in steps), default=0)
    stores = [other.start for other in siblings if other.writes]
    distances = (start - stores[0] for start in stores if steps)
    steps += [d for d in distances if d.as_number is None or (may_be_longer(d) and abs(d.as_number) < longest)]
    return list(dict.fromkeys(steps))
