"""Writes a kernel's integers as exact polynomials, each congruent to its value modulo the size of its type.

The unknowns are what the host knows at a launch and what it can derive from that, then the thread's place, then, in
dominance order, each loop's iteration and each value that is no sum or product of earlier ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .. import abi
from ..abi.declarations import PAGE_BYTES, Declarations
from ..analysis.loops import Loop, find_loops
from ..analysis.polynomial import EXACT, Polynomial, combine
from ..analysis.ranges import Ranges
from ..ir import ops
from ..ir.cfg import incoming_edges
from ..ir.core import Block, Edge, Function, Inst, Module, Value, signed
from ..ir.types import BITS, I32, I64, PRED, ElemType
from ..passes.host_programs import host_operation

PLACES = ("lane_id", *(f"{query}.{axis}" for query in ("thread_id", "block_id") for axis in "xyz"))
_MAX_TERMS, _MAX_DEGREE, _MAX_COEFFICIENT = 16, 4, 1 << 32
_MOST_DERIVED = 128  # the host may have to compute them all, at each launch
_WRAP = ops.Convert(ElemType.I32, ElemType.I64)

# By width. Any number that is congruent to a value would do. These make offsets negative and pointers positive.
READINGS = {1: (0, 1), 32: (-(1 << 24), (1 << 32) - (1 << 24) - 1), 64: (-(1 << 63), (1 << 63) - 1)}
_ARGUMENTS = {"i32": READINGS[32], "i64": READINGS[64]}


def launch_values(declarations: Declarations, params: Sequence[str]) -> dict[str, tuple[int, int]]:
    """The inputs of a launch test, in order, each with the least and the most that it is taken to be."""
    shapes = ("block_dim", abi.BLOCK_LIMITS), ("grid_dim", abi.GRID_LIMITS)
    values = {f"{name}.{axis}": (1, most) for name, limits in shapes for axis, most in zip("xyz", limits, strict=True)}
    half = 1 << 63 if declarations.memories and declarations.memories[0].is_64 else 1 << 31
    values[abi.WINDOWS] = -half, half - 1
    for index, memory in enumerate(declarations.memories):
        values[abi.memory_size(index)] = memory.pages * PAGE_BYTES, 1 << (64 if memory.is_64 else 32)
    return values | {abi.argument(n): _ARGUMENTS.get(type, (0, 0)) for n, type in enumerate(params)}


def number(value: int) -> Polynomial:
    return Polynomial.number(EXACT, value)


@dataclass(frozen=True)
class Unknown:
    """It has a `name` from `launch_values` or `PLACES`, or counts the iterations of `loop`, or else stands for `value`.

    That value is `scale` times the unknown: read as a signed number, or as `READINGS` has it if the host derives it.
    """

    name: str = ""
    loop: Loop | None = None
    value: Value | None = None
    block: Block | None = None
    scale: int = 1


class Symbols:
    """The function's blocks are in dominance order."""

    def __init__(self, module: Module, function: Function) -> None:
        self.function = function
        self.ranges = Ranges(function)
        self.incoming = incoming_edges(function.blocks)
        self.loops = {loop.header: loop for loop in find_loops(function)}
        at_launch = launch_values(module.declarations, [str(param.type) for param in function.params])
        self.inputs = list(at_launch.values())
        self._at_launch = list(self.inputs)
        self.unknowns = [Unknown(name) for name in at_launch]
        self._named = {name: index for index, name in enumerate(at_launch)}
        arguments = enumerate(function.params)
        self._plain = {param: self.named(abi.argument(n)) for n, param in arguments if param.type in (I32, I64)}
        self.derived: dict[int, Value] = {}  # by unknown: what the host computes, though it is no polynomial
        for block in function.blocks:
            self._read_launch_values(block)

        self.first_varying = len(self.unknowns)
        self._named |= {name: index for index, name in enumerate(PLACES, self.first_varying)}
        self.unknowns += map(Unknown, PLACES)
        self.iterations: dict[Loop, int] = {}
        for block in function.blocks:
            self._read(block)

        # A loop's steps are only known once all of it has been read.
        self._meanings: dict[int, Polynomial] = {}
        for index, unknown in enumerate(self.unknowns):
            if (meaning := self._meaning(index, unknown)) and _is_tame(meaning):
                self._meanings[index] = meaning

    def __getitem__(self, value: Value) -> Polynomial:
        found = self.plainly(value)
        for index in sorted(found.unknowns & self._meanings.keys()):
            # A power could have very many terms, and the prover could do nothing with them.
            if (parts := found.split(index)) and is_workable(plainer := parts[0] * self._meanings[index] + parts[1]):
                found = plainer
        return found

    def at_launch(self, condition: Value) -> Polynomial | None:
        """A predicate as 1 or 0, if the host can derive it."""
        return self._plain.get(condition)

    def named(self, name: str) -> Polynomial:
        return Polynomial.unknown(EXACT, self._named[name])

    def window(self, space: str) -> Polynomial:
        return self.named(abi.WINDOWS) - number(abi.WINDOW_GAP if space == "stack" else 0)

    def source_of(self, edge: Edge) -> Block:
        return next(source for source, other in self.incoming[edge.target] if other is edge)

    def is_known_at_launch(self, polynomial: Polynomial) -> bool:
        return polynomial.last_unknown < self.first_varying

    def bounds_at_launch(self, polynomial: Polynomial) -> tuple[int, int]:
        """The least and the most that it may be in any launch."""
        lowest = highest = 0
        for monomial, coefficient in polynomial.terms:
            ends = [coefficient]
            for index in monomial:
                ends = [end * other for end in ends for other in self._at_launch[index]]
            lowest, highest = lowest + min(ends), highest + max(ends)
        return lowest, highest

    def plainly(self, value: Value) -> Polynomial:
        return self._plain[value] if value.bits is None else number(signed(value.bits, BITS[value.type]))

    def _read_launch_values(self, block: Block) -> None:
        for inst in block.insts:
            if len(inst.results) != 1 or inst.result.type not in (I32, I64, PRED):
                continue
            if isinstance(inst.op, ops.GridQuery) and inst.op.name in PLACES:
                continue
            if not all(arg in self._plain or (arg.bits is not None and arg.type in (I32, I64)) for arg in inst.args):
                continue
            if (found := self._result(inst)) and _is_tame(found):
                self._plain[inst.result] = found
            elif len(self.derived) < _MOST_DERIVED and host_operation(inst):
                self._derive(inst.result, block)

    def _derive(self, value: Value, block: Block) -> None:
        place, bits = len(self.unknowns), BITS[value.type]
        self._plain[value], scale = self._fresh(value, block), self.unknowns[place].scale
        self.derived[place] = value
        lowest, highest = READINGS[bits]
        if value.type is not PRED and self.ranges[value][0] >= lowest:
            lowest, highest = self.ranges[value]
        self._at_launch.append((lowest // scale, highest // scale))

    def _read(self, block: Block) -> None:
        if loop := self.loops.get(block):
            self.iterations[loop] = len(self.unknowns)
            self.unknowns.append(Unknown(loop=loop))
        for index, param in enumerate(block.params if self.incoming[block] else ()):
            if param.type in (I32, I64):
                merged = set() if loop else {self.plainly(edge.args[index]) for _, edge in self.incoming[block]}
                self._plain[param] = merged.pop() if len(merged) == 1 else self._fresh(param, block)
        for inst in block.insts:
            for result in inst.results:
                if result.type in (I32, I64) and result not in self._plain:
                    found = self._result(inst)
                    self._plain[result] = found if found and _is_tame(found) else self._fresh(result, block)

    def _result(self, inst: Inst) -> Polynomial | None:
        match op := inst.op:
            case ops.GridQuery(name):
                return self.named(name)
            case ops.WindowAddress(space):
                return self.window(space)
            case ops.Lanewise() if len(inst.args) == 2 and op.elem.bits >= 32:
                left, right = map(self.plainly, inst.args)
                return combine(op.operation, left, right, op.elem.bits)
        return self.plainly(inst.args[0]) if op == _WRAP else None

    def _fresh(self, value: Value, block: Block) -> Polynomial:
        mask = value.args[1].bits if _is(value, "and") else None
        scale = mask & -mask if mask else 1
        self.unknowns.append(Unknown(value=value, block=block, scale=scale))
        return Polynomial.unknown(EXACT, len(self.unknowns) - 1) * number(scale)

    def _meaning(self, index: int, unknown: Unknown) -> Polynomial | None:
        value, block = unknown.value, unknown.block
        if value and _is(value, "or"):  # LLVM writes it for an addition that cannot carry
            for high, low in (value.args, value.args[::-1]):
                lowest, highest = self.ranges[low]
                if lowest >= 0 and self[high].divided(1 << highest.bit_length()):
                    return self[high] + self[low]
        if value and block and not value.inst and (loop := self.loops.get(block)):
            position, iteration = block.params.index(value), self.iterations[loop]
            starts = {self[edge.args[position]] for edge in loop.entry_edges}
            steps = {self[edge.args[position]] - Polynomial.unknown(EXACT, index) for edge in loop.back_edges}
            if len(starts) == len(steps) == 1 and (step := steps.pop()).last_unknown < iteration:
                return starts.pop() + step * Polynomial.unknown(EXACT, iteration)
        return None


def _is(value: Value, kind: str) -> bool:
    return isinstance(value.op, ops.Binary) and value.op.kind == kind


def is_workable(polynomial: Polynomial) -> bool:
    """Products of polynomials grow fast, and the host must evaluate what is left of them."""
    return polynomial.is_within(3 * _MAX_TERMS, 2 * _MAX_DEGREE) and _is_below(polynomial, _MAX_COEFFICIENT**4)


def _is_below(polynomial: Polynomial, limit: int) -> bool:
    return all(abs(coefficient) < limit for _, coefficient in polynomial.terms)


def _is_tame(polynomial: Polynomial) -> bool:
    return polynomial.is_within(_MAX_TERMS, _MAX_DEGREE) and _is_below(polynomial, _MAX_COEFFICIENT)
