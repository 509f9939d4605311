"""Tests a nest in its own guard, from its closed form, so that a time loop need not ask the host about each sweep.

The host remembers its verdict on a nest, and a graph repeats that for as long as the counts and addresses repeat. In a
Gaussian elimination they never do. So there the guard makes a plainer test of its own, and leaves to the host only
what that does not pass. It takes each region by its outline, which is a stretch of bytes for the first row and a step
from row to row, and tests those as it would a flat loop's groups.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

from .. import abi
from ..abi.loop_launch import BoundedGroup
from ..abi.regions import Sweep, are_plainly_independent
from ..analysis.flows import closure, forward_flows
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Function, Value, constant
from ..ir.types import I32, I64, PRED
from .closed_form import Summary
from .footprints import misalignment

_MOST_COUNT, _MOST_STRIDE = 1 << 24, 1 << 32  # so that no sum of their products overflows
_MOST_PAIRS = 64  # more would take one thread as long as a wait
_SIZE_CLASSES = (16, 128, 1024, 8192)  # iterations of the longest loop in a row
_TRUE, _FALSE = constant(PRED, 1), constant(PRED, 0)


def build_nest_test(summary: Summary, scope: Scope, counts: Sequence[Value], inputs: Sequence[Value]) -> Value:
    """Gives the version of the kernel with its flags, or INSPECT_FIRST to ask the host."""
    b, form, undecided = scope.b, summary.closed_form, constant(I64, abi.INSPECT_FIRST)
    if form.levels > 1 or any(one.group.histogram or one.group.phase for one in form.groups):
        return undecided
    outlines, failures, longest = _evaluate(summary, b, counts, [*map(scope, inputs)])
    pairs = [
        (one, other)
        for one, other in combinations(outlines, 2)
        if one.rules.memory == other.rules.memory and (one.rules.writes or other.rules.writes)
    ]
    if len(pairs) > _MOST_PAIRS:
        return undecided

    failures += (b.all(one.is_reached, b.negate(one.is_safe_alone)) for one in outlines)
    distant_meetings = [_FALSE]  # of a store with a load that the teams would like to take as distant
    for one, other in pairs:
        rules, first, second = (one.rules, other.rules), one.sweep, other.sweep
        overlap = b.all(b.apply("lt_s", first.low, second.high), b.apply("lt_s", second.low, first.high))
        meet = b.all(one.is_reached, other.is_reached, overlap)
        is_isolated = any(each.is_isolated or each.is_isolated_in_warps for each in rules)
        failures.append(meet if is_isolated else b.all(meet, b.negate(are_plainly_independent(b, first, second))))
        if any(each.is_distant for each in rules):
            distant_meetings.append(meet)

    # Whole vectors would be aligned only in some sweeps, and a graph does best if all are alike.
    are_stray = (b.all(one.is_reached, b.apply("ne", one.stray_bits, 0)) for one in outlines)
    version = b.select(b.any(_FALSE, *are_stray), constant(I64, abi.UNALIGNED), abi.IN_WORDS)
    flags = b.select(b.any(*distant_meetings), constant(I64, abi.NEST_TESTED), abi.NEST_TESTED | abi.APART)
    classes = (b.select(b.apply("ge_u", longest, least), constant(I64, abi.SIZE_CLASS), 0) for least in _SIZE_CLASSES)
    return b.select(b.any(*failures), undecided, b.add(version, flags, *classes))


def _evaluate(
    summary: Summary, b: Builder, counts: Sequence[Value], inputs: Sequence[Value]
) -> tuple[list[_Outline], list[Value], Value]:
    """The regions of every setting of the choices, the conditions under which they do not tell all, and "longest"."""
    form, function, (bits, *params) = summary.closed_form, summary.function, summary.function.params
    (may_exit, longest, *_), regions = form.split(function.blocks[-1].insts[-1].args)
    chosen = closure([bits], forward_flows(function))
    known = dict(zip(params, (*counts, *inputs), strict=True))
    outlines, failures, most = [], [b.apply("ge_u", counts[0], _MOST_COUNT)], constant(I64, 0)
    for choices in range(1 << form.choices):
        scope = Scope(b, known | {bits: constant(I32, choices)})
        failures += scope(may_exit), *_reasons_to_leave(function, scope)
        most = b.apply("max_u", scope(longest), most)
        for bounded, region in zip(form.groups, regions, strict=True):
            is_new, may_be_reached = not choices or not chosen.keys().isdisjoint(region), scope(region[0]).bits != 0
            if is_new and may_be_reached:
                outlines.append(_Outline(b, bounded, counts[0], *map(scope, region)))
        known = {value: copy for value, copy in scope.known.items() if value not in chosen}
    return outlines, failures, most


def _reasons_to_leave(function: Function, scope: Scope) -> Iterator[Value]:
    """Where the closed form's host program would give no results."""
    for inst in function.insts():
        if isinstance(inst.op, ops.TrapIf):
            yield scope(inst.args[0])
        elif isinstance(inst.op, ops.Binary) and inst.op.kind.startswith(("div", "rem")):
            yield scope.b.apply("eq", scope(inst.args[1]), 0)


class _Outline:
    """Of a region, in signed 64-bit numbers. `inner` has a stride and a last index for each of its inner dimensions."""

    def __init__(
        self,
        b: Builder,
        bounded: BoundedGroup,
        rows: Value,
        is_reached: Value,
        base: Value,
        width: Value,
        step: Value,
        *inner: Value,
    ) -> None:
        self.rules, self.is_reached = bounded.group, is_reached
        are_sane = [_is_short(b, step), *(b.apply("le_u", number, _MOST_STRIDE) for number in (base, width))]
        first, moves = (b.add(base, bounded.offset), b.add(base, width, bounded.offset)), step
        for stride, last in zip(inner[::2], inner[1::2], strict=True):
            are_sane += _is_short(b, stride), b.apply("lt_u", last, _MOST_COUNT)
            first = _stretched(b, first, b.mul(stride, last))
            moves = b.apply("or", moves, b.select(b.apply("ne", last, 0), stride, 0))
        low, high = _stretched(b, first, b.mul(step, b.sub(rows, 1)))
        self.sweep = Sweep(low, high, *first, step, b.apply("max_s", step, b.sub(constant(I64, 0), step)))
        _, self.stray_bits = misalignment(b, base, moves, bounded.alignments)
        # An address wraps before its instruction's offset is added, so it must not be negative itself.
        size = b.ambient(abi.memory_size(self.rules.memory))
        in_bounds = b.all(b.apply("ge_s", low, max(bounded.offset, 0)), b.apply("le_s", high, size))
        may_meet_itself = self.rules.writes and not self.rules.is_isolated
        keeps_to_its_row = b.apply("le_s", b.sub(first[1], first[0]), self.sweep.speed) if may_meet_itself else _TRUE
        self.is_safe_alone = b.all(*are_sane, in_bounds, keeps_to_its_row)


def _stretched(b: Builder, bounds: tuple[Value, Value], travel: Value) -> tuple[Value, Value]:
    return b.add(bounds[0], b.apply("min_s", travel, 0)), b.add(bounds[1], b.apply("max_s", travel, 0))


def _is_short(b: Builder, stride: Value) -> Value:
    return b.apply("le_u", b.add(stride, _MOST_STRIDE), 2 * _MOST_STRIDE)
