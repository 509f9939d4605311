"""Register allocation by liveness, for each class of register.

In SSA form a value interferes only with those that are live where it is defined, so one pass in dominance order that
always takes a free register is optimal. PTX has as many registers as are asked for, and the assembler spills.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..ir import ops
from ..ir.cfg import live_in
from ..ir.core import Block, Function, Inst, Value
from ..ir.types import BITS, V128, FragmentType, Type, ValueType
from ..support.records import Record

PREFIXES = {"pred": "%p", "b32": "%r", "b64": "%rd"}
_BY_BITS = {1: ("pred", 1), 32: ("b32", 1), 64: ("b64", 1), 128: ("b32", 4)}
_IN_ONE_REGISTER = frozenset(Type) - {V128}

# These read each register of an operand only for the same register of the result, or are one instruction.
_IN_PLACE = (ops.Lanewise, ops.Select, ops.BitSelect, ops.ReplaceLane, ops.MatMul)


@functools.cache
def shape_of(type: ValueType) -> tuple[str, int]:
    """The class of the registers that hold a value, and how many."""
    return (f"b{BITS[type.word]}", type.registers) if isinstance(type, FragmentType) else _BY_BITS[BITS[type]]


class Allocation(Record):
    """Any result of one register may share it with an operand, so its instructions write it after their last read."""

    registers: dict[Value, tuple[str, ...]]  # for every value but the constants
    counts: dict[str, int]  # for each class
    suspensions: dict[Inst, int]  # each `Suspend`, with its number
    saved: dict[str, tuple[str, ...]]  # for each class, the registers that are live at any of those


@dataclass(frozen=True, slots=True)
class _Place:
    kind: str
    mask: int
    names: tuple[str, ...]


@functools.lru_cache(maxsize=4096)
def _place(kind: str, mask: int) -> _Place:
    names, rest = [], mask
    while rest:
        names.append(f"{PREFIXES[kind]}{(rest & -rest).bit_length() - 1}")
        rest &= rest - 1
    return _Place(kind, mask, tuple(names))


def allocate(function: Function) -> Allocation:
    """The function's blocks must be in dominance order."""
    allocator = _Allocator(function)
    for block in function.blocks:
        allocator.allocate_block(block)
    counts = {kind: mask.bit_length() for kind, mask in allocator.used.items()}
    saved = {kind: _place(kind, mask).names for kind, mask in allocator.saved.items()}
    return Allocation(
        {value: place.names for value, place in allocator.places.items()}, counts, allocator.suspensions, saved
    )


class _Allocator:
    def __init__(self, function: Function) -> None:
        self.live = live_in(function)
        self.places: dict[Value, _Place] = {}
        self.busy = dict.fromkeys(PREFIXES, 0)  # a bit for each register
        self.used = dict.fromkeys(PREFIXES, 0)  # those that have ever been busy
        self.saved = dict.fromkeys(PREFIXES, 0)  # and those that have been so at a `Suspend`
        self.suspensions: dict[Inst, int] = {}
        # A value that shares its registers with the parameter it is passed to needs no move on the edge.
        self.passed_to: dict[Value, Value] = {}
        self.wishes: dict[Value, _Place] = {}
        for block in function.blocks:
            for edge in block.edges:
                for arg, param in zip(edge.args, edge.target.params, strict=True):
                    self.passed_to.setdefault(arg, param)

    def allocate_block(self, block: Block) -> None:
        places = self.places
        busy = self.busy = dict.fromkeys(PREFIXES, 0)
        for value in self.live[block]:
            place = places[value]
            busy[place.kind] |= place.mask
        last_users = self.last_users(block)
        if block.params:
            for param in sorted(block.params, key=self.wishes.__contains__, reverse=True):
                self.assign(param)
            self.release([param for param in block.params if param not in last_users])
        for inst in block.insts:
            results = inst.results
            if results and (len(results) > 1 or results[0].type not in _IN_ONE_REGISTER):
                operands = (arg for arg in dict.fromkeys(inst.args) if arg.bits is None)
                self.allocate_wide(inst, [arg for arg in operands if last_users[arg] is inst])
                self.release([result for result in results if result not in last_users])
                continue
            for arg in inst.args:
                if arg.bits is None and last_users[arg] is inst:
                    place = places[arg]
                    busy[place.kind] &= ~place.mask
            if results:
                self.assign(results[0])
                if results[0] not in last_users:
                    self.release(results)
            elif type(inst.op) is ops.Suspend:
                self.suspensions[inst] = len(self.suspensions)
                self.saved = {kind: mask | busy[kind] for kind, mask in self.saved.items()}
        for edge in block.edges:
            for arg, param in zip(edge.args, edge.target.params, strict=True):
                if arg in places:
                    self.wishes.setdefault(param, places[arg])

    def last_users(self, block: Block) -> dict[Value, Inst | None]:
        """For each value that is needed in or after the block. It is None for those that are needed after."""
        users: dict[Value, Inst | None] = {arg: inst for inst in block.insts for arg in inst.args}
        for target in {edge.target for edge in block.edges}:
            users.update(self.live[target])
        for edge in block.edges:
            for arg in edge.args:
                users[arg] = None
        return users

    def allocate_wide(self, inst: Inst, dying: list[Value]) -> None:
        """For results of several registers, which may be written before all operands have been read."""
        results = inst.results
        sums = _sums_of(inst)  # they stay where they are, so a loop around a product needs no moves
        if sums and len(set(sums)) == len(sums) and all(value in dying for value in sums):
            self.places.update((result, self.places[value]) for result, value in zip(results, sums, strict=True))
            self.release([value for value in dying if value not in sums])
            return
        heirs = [value for value in dying if value.type == results[0].type] if isinstance(inst.op, _IN_PLACE) else []
        if heirs:
            wish = self.wish_of(results[0])
            donor = next((value for value in heirs if self.places[value] == wish), heirs[0])
            self.places[results[0]] = self.places[donor]
            self.release([value for value in dying if value is not donor])
            return
        for result in results:
            self.assign(result)
        self.release(dying)

    def wish_of(self, value: Value) -> _Place | None:
        if value in self.wishes or (param := self.passed_to.get(value)) is None:
            return self.wishes.get(value)
        return self.places.get(param) or self.wishes.get(param)

    def assign(self, value: Value) -> None:
        kind, count = shape_of(value.type)
        busy = self.busy[kind]
        place = self.wish_of(value) if value in self.passed_to or value in self.wishes else None
        if not place or place.mask & busy:
            taken = busy | busy + 1  # the lowest that is free
            while count := count - 1:
                taken |= taken + 1
            place = _place(kind, taken ^ busy)
            self.used[kind] |= taken
        self.places[value] = place
        self.busy[kind] = busy | place.mask

    def release(self, values: list[Value]) -> None:
        for value in values:
            place = self.places[value]
            self.busy[place.kind] &= ~place.mask


def _sums_of(inst: Inst) -> list[Value]:
    """The operands that a product adds to."""
    if isinstance(inst.op, ops.ManualMma):
        first = len(inst.op.registers("a") + inst.op.registers("b"))
        return inst.args[first : first + len(inst.results)]
    return inst.args[-len(inst.results) :] if inst.op.updates_operands and len(inst.args) >= len(inst.results) else []


def sequence_moves(moves: Sequence[tuple[str, str | int]], spare: str) -> Iterator[tuple[str, str | int]]:
    """Orders (target, source) moves that are meant to happen at once. `spare` is a register that breaks cycles."""
    pending = {target: source for target, source in moves if target != source}
    if pending.keys().isdisjoint(pending.values()):  # any order will do
        yield from reversed(pending.items())
        return
    readers = Counter(pending.values())
    ready = [target for target in pending if not readers[target]]
    saved = None
    while pending:
        if not ready:  # only cycles are left
            saved = next(iter(pending))
            yield spare, saved
            ready.append(saved)
        target = ready.pop()
        source = pending.pop(target)
        yield target, spare if source == saved else source
        readers[source] -= 1
        if isinstance(source, str) and not readers[source] and source in pending:
            ready.append(source)
