"""Access groups, and the guard's own test that a loop's iterations are in bounds and independent.

Accesses whose addresses differ by a constant form a group, as `x[i - 1]`, `x[i]` and `x[i + 1]` do. If that address is
a start plus a step, the group's first and last iterations bound all its bytes. The guard compares each group that
stores with every other, in the manner of LLVM's run-time alias checks; `abi/regions.py` has the comparison.

The test is made in signed 64-bit numbers, with limits on counts, steps and addresses that keep it from overflowing. An
address is only known modulo the address space, so the test also shows that all bytes are within memory. Then none
wraps.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from .. import abi
from ..abi.regions import Sweep, are_plainly_independent
from ..analysis.flows import closure, forward_flows
from ..analysis.polynomial import Polynomial
from ..analysis.ranges import Range
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Function, Inst, Value, constant
from ..ir.types import I64, PRED
from ..support.records import Record
from .evolution import Evolution
from .promote import NEARBY, PromotedRange

MAX_STEP = 1 << 30  # with MAX_TRIPS, this keeps all that follows within 63 bits
MAX_ADDRESS = 1 << 60
MAX_OFFSET = 1 << 30  # of an access that is rewritten, so that sums with it cannot overflow
MAX_PAIRS = 400  # of a store and an access that a test may compare
_SMALL_TABLE = 256  # bytes; arrays are placed this far apart, so taking all of it for read costs nothing

Alignment = tuple[int, int, int]  # a start, what it should be a multiple of, and the grain that will do


@dataclass(frozen=True, eq=False)
class Access:
    """A load, a store, or one side of a fill or copy. `length` is a number of bytes."""

    inst: Inst
    address: Value
    offset: int
    length: Value
    memory: int
    writes: bool

    @property
    def alignment(self) -> int:
        return self.inst.op.size if isinstance(self.inst.op, ops.MemoryAccess) else 1

    @property
    def histogram(self) -> str:
        """For an atomic update, a name that is the same for those that commute."""
        op = self.inst.op
        return f"{op.kind} {op.elem}" if isinstance(op, ops.Atomic) else ""

    @property
    def grain(self) -> int:
        """The alignment that is enough where vectors move in parts: that of a word, or of a 64-bit lane."""
        op = self.inst.op
        return max(op.elem.bytes, 4) if isinstance(op, ops.MemoryAccess) and op.lanes > 1 else self.alignment


def accesses_of(insts: Iterable[Inst]) -> Iterator[Access]:
    for inst in insts:
        op, args = inst.op, inst.args
        if isinstance(op, ops.MemoryAccess):
            offset, size = min(op.offset, MAX_ADDRESS), constant(I64, op.size)
            yield Access(inst, args[0], offset, size, op.memory, isinstance(op, ops.StoreUnified))
        elif isinstance(op, ops.Atomic):
            yield Access(inst, args[0], op.offset, constant(I64, op.elem.bytes), op.memory, True)
        elif isinstance(op, ops.MemoryOp) and op.kind in ("fill", "copy"):
            yield Access(inst, args[0], 0, args[2], op.index, True)
            yield from [Access(inst, args[1], 0, args[2], op.source, False)] * (op.kind == "copy")


@dataclass
class AccessGroup:
    """Accesses that move together. They reach from `low` to `high` bytes after `address`.

    A promoted group has no `accesses` left, since the loop keeps its bytes in registers.
    """

    memory: int
    writes: bool
    address: Polynomial
    low: int
    high: int
    lowest_sum: int = 0  # an address, before its instruction's offset, is at least this far after `address`
    alignments: dict[Alignment, None] = field(default_factory=dict)
    is_promoted: bool = False
    is_private: bool = False
    accesses: list[Access] = field(default_factory=list)


def promoted_groups(evolution: Evolution, regions: Iterable[PromotedRange]) -> Iterator[AccessGroup]:
    for region in regions:
        base = evolution.affine(evolution.iteration[region.base])
        assert base
        bounds = region.low, region.high, region.lowest_sum
        yield AccessGroup(region.memory, region.writes, base, *bounds, is_promoted=True, is_private=region.is_private)


def from_memory(function: Function) -> dict[Value, None]:
    loaded = (inst.result for inst in function.insts() if isinstance(inst.op, ops.LoadUnified | ops.RawLoad))
    return closure(loaded, forward_flows(function))


def is_small_table(evolution: Evolution, access: Access) -> bool:
    """Whether it reads a fixed place, a table in the module's own data, or one no larger than any array's room."""
    found = None if access.writes or access.length.bits is None else evolution.bounded(access.address)
    if not found or found[0].step.terms:
        return False
    return found[0].as_number is not None or found[1][1] - found[1][0] < _SMALL_TABLE


def find_groups(evolution: Evolution, accesses: Iterable[Access]) -> list[AccessGroup] | None:
    """For a test of one loop, in as few groups as will do. None if some address is not known."""
    places = {}
    for access in accesses:
        if not (found := evolution.bounded(access.address)) or access.length.bits is None:
            return None
        places[access] = found
    stores = group_accesses({access: place for access, place in places.items() if access.writes}, _fits_a_step)
    # Beside stores that leave no gaps, loads that are wider than a step can only be safe by lying elsewhere.
    are_dense = stores and all(0 < abs(s.address.step.as_number or 0) <= s.high - s.low for s in stores)
    loads = group_accesses(
        {a: place for a, place in places.items() if not a.writes}, _is_near if are_dense else _fits_a_step
    )
    if stores is None or loads is None or (len(stores) + len(loads)) * len(stores) > MAX_PAIRS:
        return None
    return loads + stores


def find_runs(evolution: Evolution, accesses: Iterable[Access], joins: bool) -> list[AccessGroup] | None:
    """Groups with no gaps in them, whatever their addresses are. An access with no fixed length is on its own."""
    places = {access: (evolution[access.address], (0, 0)) for access in accesses}
    return group_accesses(places, lambda group, low, high: joins and low <= group.high and group.low <= high)


def _is_near(group: AccessGroup, low: int, high: int) -> bool:
    return low - group.high <= NEARBY and group.low - low <= NEARBY


def _fits_a_step(group: AccessGroup, low: int, high: int) -> bool:
    """Wider than a step, a group would seem to run into its own next iteration, or into a store beside it."""
    if step := group.address.step.as_number:
        return max(group.high, high) - min(group.low, low) <= abs(step)
    return _is_near(group, low, high)


def group_accesses(
    places: Mapping[Access, tuple[Polynomial, Range]], joins: Callable[[AccessGroup, int, int], bool]
) -> list[AccessGroup] | None:
    """Each address is a polynomial plus something in a range. Those that differ by a constant may join."""
    by_base: defaultdict[tuple[object, ...], list[tuple[int, int, Access]]] = defaultdict(list)
    for access, (address, (below, above)) in places.items():
        if max(access.length.bits or 0, abs(address.constant_term)) >= MAX_ADDRESS:
            return None
        base = address - Polynomial.number(address.width, address.constant_term)
        kind = access if access.length.bits is None else (access.memory, access.writes, access.histogram)
        by_base[base, kind].append((address.constant_term + below, above - below, access))

    groups: list[AccessGroup] = []
    for members in by_base.values():
        group, first = None, 0
        for summand, spread, access in sorted(members, key=lambda member: member[0]):
            size = spread + (access.length.bits or 0)
            low = summand - first + access.offset
            if not group or not joins(group, low, low + size):
                first, low, (address, (below, _)) = summand, access.offset, places[access]
                address += Polynomial.number(address.width, below)
                groups.append(group := AccessGroup(access.memory, access.writes, address, low, low))
            group.low, group.high = min(group.low, low), max(group.high, low + size)
            group.accesses.append(access)
            if not spread and access.alignment > 1:
                group.alignments[low % access.alignment, access.alignment, access.grain] = None
    return groups


class Footprint:
    """A group at run time, in signed 64-bit numbers: its first iteration's bytes, and those of all iterations."""

    def __init__(self, evolution: Evolution, scope: Scope, group: AccessGroup, trips: Value) -> None:
        self.group = group
        self._b = b = scope.b
        self.base = b.resize(evolution.evaluate(scope, group.address.start), I64)
        self.step = b.resize(evolution.evaluate(scope, group.address.step), I64, signed=True)
        self.speed = b.apply("max_s", self.step, b.sub(constant(I64, 0), self.step))
        self.first_low, self.first_high = b.add(self.base, group.low), b.add(self.base, group.high)
        travel = b.mul(b.sub(trips, 1), self.step)
        is_falling = b.apply("lt_s", self.step, 0)
        lowest_base = b.select(is_falling, b.add(self.base, travel), self.base)
        self.low = b.add(lowest_base, group.low)
        self.high = b.select(is_falling, self.first_high, b.add(self.first_high, travel))
        # If this holds and `high` is within memory, no address has wrapped, so these numbers are the loop's own.
        self.is_sane = b.all(
            b.apply("lt_u", self.speed, MAX_STEP),
            b.apply("lt_u", self.base, MAX_ADDRESS),
            b.apply("ge_s", b.add(lowest_base, min(group.lowest_sum, 0)), 0),
        )

    @property
    def sweep(self) -> Sweep[Value]:
        return Sweep(self.low, self.high, self.first_low, self.first_high, self.step, self.speed)

    def misalignment(self) -> tuple[Value, Value]:
        return misalignment(self._b, self.base, self.step, self.group.alignments)


def misalignment(b: Builder, base: Value, step: Value, alignments: Collection[Alignment]) -> tuple[Value, Value]:
    """Low bits that are not all 0 unless every access is aligned, and the same if a vector may move in parts."""
    wholes = {(size, start % size) for start, size, _ in alignments}
    parts = {(grain, start % grain) for start, _, grain in alignments}
    whole = _stray_bits(b, base, step, wholes)
    return whole, whole if parts == wholes else _stray_bits(b, base, step, parts)


def _stray_bits(b: Builder, base: Value, step: Value, places: set[tuple[int, int]]) -> Value:
    """Each of the `places` is a size and a start. Those that can be aligned together are so if the widest is."""
    widest, first = max(places, default=(1, 0))
    if any((start - first) % size for size, start in places) or (step.bits or 0) % widest:
        return constant(I64, 1)
    start = b.add(base, first)
    return b.apply("and", b.apply("or", start, step) if step.bits is None else start, widest - 1)


class Tests(Record):
    in_bounds: Value
    independent: Value
    version: Value  # of the kernel, by alignment


def build_tests(evolution: Evolution, scope: Scope, groups: Sequence[AccessGroup], trips: Value) -> Tests:
    b = scope.b
    footprints = [Footprint(evolution, scope, group, trips) for group in groups]
    sizes = {memory: b.ambient(abi.memory_size(memory)) for memory in sorted({group.memory for group in groups})}
    in_bounds = independent = constant(PRED, 1)
    whole = in_words = constant(I64, 0)
    for own in footprints:
        in_bounds = b.all(in_bounds, own.is_sane, b.apply("le_s", own.high, sizes[own.group.memory]))
        if own.group.writes and not own.group.is_promoted:
            independent = b.all(independent, b.apply("ge_u", own.speed, own.group.high - own.group.low))
        whole, in_words = (b.apply("or", *pair) for pair in zip((whole, in_words), own.misalignment(), strict=True))
    for one, other in itertools.combinations(footprints, 2):
        if one.group.memory == other.group.memory and (one.group.writes or other.group.writes):
            independent = b.all(independent, _are_independent(b, one, other))
    version = b.select(b.apply("ne", whole, 0), constant(I64, abi.IN_WORDS), abi.ALIGNED)
    return Tests(in_bounds, independent, b.select(b.apply("ne", in_words, 0), constant(I64, abi.UNALIGNED), version))


def _are_independent(b: Builder, one: Footprint, other: Footprint) -> Value:
    width = None
    if one.group.address == other.group.address:
        width = constant(I64, max(one.group.high, other.group.high) - min(one.group.low, other.group.low))
    return are_plainly_independent(b, one.sweep, other.sweep, width)
