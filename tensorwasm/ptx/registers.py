"""Register allocation by liveness, for each class of register.

In SSA form a value interferes only with those that are live where it is defined, so one pass in dominance order that
always takes a free register is optimal. PTX has as many registers as are asked for, and the assembler spills.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..ir import ops
from ..ir.cfg import live_in, live_out
from ..ir.core import Block, Function, Inst, Value
from ..ir.types import BITS, FragmentType, ValueType
from ..support.records import Record

PREFIXES = {"pred": "%p", "b32": "%r", "b64": "%rd"}
_BY_BITS = {1: ("pred", 1), 32: ("b32", 1), 64: ("b64", 1), 128: ("b32", 4)}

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


class _Place(NamedTuple):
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
    live = live_in(function)
    for block in function.blocks:
        allocator.allocate_block(block, live[block], live_out(block, live))
    counts = dict.fromkeys(PREFIXES, 0)
    for kind, mask, _ in set(allocator.places.values()):
        counts[kind] = max(counts[kind], mask.bit_length())
    return Allocation({value: place.names for value, place in allocator.places.items()}, counts)


class _Allocator:
    def __init__(self, function: Function) -> None:
        self.places: dict[Value, _Place] = {}
        self.busy = dict.fromkeys(PREFIXES, 0)  # a bit for each register
        # A value that shares its registers with the parameter it is passed to needs no move on the edge.
        self.passed_to: dict[Value, Value] = {}
        self.wishes: dict[Value, _Place] = {}
        for block in function.blocks:
            for edge in block.edges:
                for arg, param in zip(edge.args, edge.target.params, strict=True):
                    self.passed_to.setdefault(arg, param)

    def allocate_block(self, block: Block, at_start: Iterable[Value], at_end: dict[Value, None]) -> None:
        busy = self.busy = dict.fromkeys(PREFIXES, 0)
        for kind, mask, _ in map(self.places.__getitem__, at_start):
            busy[kind] |= mask
        deaths, needed = _deaths(block, at_end)
        if block.params:
            for param in sorted(block.params, key=lambda param: param not in self.wishes):
                self.assign(param)
            self.release([param for param in block.params if param not in needed])
        for inst, dying in zip(block.insts, deaths, strict=True):
            results = inst.results
            if len(results) > 1 or (results and shape_of(results[0].type)[1] > 1):
                self.allocate_wide(inst, dying)
            else:
                if dying:
                    self.release(dying)
                if results:
                    self.assign(results[0])
            if not needed.issuperset(results):
                self.release([result for result in results if result not in needed])
        for edge in block.edges:
            for arg, param in zip(edge.args, edge.target.params, strict=True):
                if arg in self.places:
                    self.wishes.setdefault(param, self.places[arg])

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
        busy, place = self.busy[kind], self.wish_of(value)
        if not place or place.mask & busy:
            taken = busy
            for _ in range(count):
                taken |= taken + 1  # the lowest that is free
            place = _place(kind, taken ^ busy)
        self.places[value] = place
        self.busy[kind] |= place.mask

    def release(self, values: list[Value]) -> None:
        for value in values:
            kind, mask, _ = self.places[value]
            self.busy[kind] &= ~mask


def _deaths(block: Block, at_end: Iterable[Value]) -> tuple[list[list[Value]], set[Value]]:
    """For each instruction the operands that it is the last to need, and all that is needed in or after the block."""
    needed, deaths = set(at_end), []
    for edge in block.edges:
        needed.update(edge.args)
    for inst in reversed(block.insts):
        dying = []
        for value in inst.args:
            if value not in needed and value.bits is None:
                dying.append(value)
                needed.add(value)
        deaths.append(dying)
    return deaths[::-1], needed


def _sums_of(inst: Inst) -> list[Value]:
    """The operands that a product adds to."""
    if isinstance(inst.op, ops.ManualMma):
        first = len(inst.op.registers("a") + inst.op.registers("b"))
        return inst.args[first : first + len(inst.results)]
    return inst.args[-len(inst.results) :] if inst.op.updates_operands and len(inst.args) >= len(inst.results) else []


def sequence_moves(moves: Sequence[tuple[str, str | int]], spare: str) -> Iterator[tuple[str, str | int]]:
    """Orders (target, source) moves that are meant to happen at once. `spare` is a register that breaks cycles."""
    pending = {target: source for target, source in moves if target != source}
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
