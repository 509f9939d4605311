"""Restates a kernel's scalar evolution in the unknowns that the prover eliminates.

`analysis/scalar_evolution.py` gives each integer as a polynomial modulo the size of its type. Here its coefficients are
read as signed numbers, which gives an exact polynomial that is congruent to the value, and its unknowns are renumbered:

1. what the host knows at a launch: the grid, the sizes of memories and the arguments;
2. what the host can derive from those though it is no polynomial, such as `n / 4`;
3. the thread's place in the grid;
4. in dominance order, each loop's iteration number and each other value.

So an unknown is made only from those with lower numbers, and eliminating the last one first ends at the host's.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from .. import abi
from ..abi.declarations import PAGE_BYTES, Declarations
from ..analysis.loops import Loop, find_loops
from ..analysis.polynomial import EXACT, Polynomial
from ..analysis.scalar_evolution import INTEGERS, ScalarEvolution
from ..ir import ops
from ..ir.cfg import incoming_edges
from ..ir.core import Block, Edge, Function, Module, Value
from ..ir.types import BITS, PRED
from ..passes.host_programs import host_operation

PLACES = ("lane_id", *(f"{query}.{axis}" for query in ("thread_id", "block_id") for axis in "xyz"))
_MAX_TERMS, _MAX_DEGREE, _MAX_COEFFICIENT = 48, 8, 1 << 128
_MOST_DERIVED = 128  # the host may have to compute them all, at each launch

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


class Unknown(NamedTuple):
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
        self.evolution = ScalarEvolution(function)
        self.ranges = self.evolution.ranges
        self.incoming = incoming_edges(function.blocks)
        self.loops = {loop.header: loop for loop in find_loops(function)}
        self.derived: dict[int, Value] = {}  # by unknown
        self.iterations: dict[Loop, int] = {}
        self._meanings: dict[Value | Block, Polynomial] = {}  # of the evolution's unknowns
        self._found: dict[Value, Polynomial] = {}

        at_launch = launch_values(module.declarations, [str(param.type) for param in function.params])
        self.inputs = list(at_launch.values())
        self._at_launch = list(self.inputs)
        self.unknowns = [Unknown(name) for name in at_launch]
        self._named = {name: index for index, name in enumerate(at_launch)}
        self._number_launch_values()

        self.first_varying = len(self.unknowns)
        self._named |= {name: index for index, name in enumerate(PLACES, self.first_varying)}
        self.unknowns += map(Unknown, PLACES)
        for block in function.blocks:
            self._number_varying_values(block)

    def __getitem__(self, value: Value) -> Polynomial:
        """For an integer, or for a predicate that the host derives."""
        if value not in self._found:
            self._found[value] = self._meanings[value] if value.type is PRED else self.exact(self.evolution[value])
        return self._found[value]

    def exact(self, polynomial: Polynomial) -> Polynomial:
        """Restates one of the evolution's polynomials."""
        total = number(0)
        for monomial, coefficient in polynomial.signed_terms():
            factors = (self._meanings[self.evolution.unknowns[unknown]] for unknown in monomial)
            total += math.prod(factors, start=number(coefficient))
        return total

    def at_launch(self, condition: Value) -> Polynomial | None:
        """A predicate as 1 or 0, if the host can derive it."""
        return self._meanings.get(condition)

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

    def _number_launch_values(self) -> None:
        for position, param in enumerate(self.function.params):
            if param.type in INTEGERS:
                self._meanings[param] = self.named(abi.argument(position))
        known = set(self._meanings)
        for block in self.function.blocks:
            for inst in block.insts:
                if len(inst.results) != 1 or (value := inst.result).type not in (*INTEGERS, PRED):
                    continue
                if not all(arg in known or (arg.bits is not None and arg.type in INTEGERS) for arg in inst.args):
                    continue
                if isinstance(inst.op, ops.GridQuery) and inst.op.name not in PLACES:
                    self._meanings[value] = self.named(inst.op.name)
                elif isinstance(inst.op, ops.WindowAddress):
                    self._meanings[value] = self.window(inst.op.space)
                elif not host_operation(inst.op):
                    continue
                elif value.type is PRED or self.evolution[value] == self.evolution.leaf(value):
                    if len(self.derived) == _MOST_DERIVED:
                        continue
                    self._derive(value, block)
                known.add(value)

    def _derive(self, value: Value, block: Block) -> None:
        self.derived[len(self.unknowns)] = value
        scale = self._add_unknown(value, block).scale
        lowest, highest = READINGS[BITS[value.type]]
        if value.type is not PRED and self.ranges[value][0] >= lowest:
            lowest, highest = self.ranges[value]
        self._at_launch.append((lowest // scale, highest // scale))

    def _number_varying_values(self, block: Block) -> None:
        """Every integer gets a number, though most are polynomials in others and never use it."""
        if loop := self.loops.get(block):
            self.iterations[loop] = len(self.unknowns)
            self._meanings[block] = Polynomial.unknown(EXACT, len(self.unknowns))
            self.unknowns.append(Unknown(loop=loop))
        for value in (*block.params, *(result for inst in block.insts for result in inst.results)):
            if isinstance(value.op, ops.GridQuery):
                self._meanings[value] = self.named(value.op.name)
            elif value.type in INTEGERS and value not in self._meanings:
                self._add_unknown(value, block)

    def _add_unknown(self, value: Value, block: Block) -> Unknown:
        """A mask's low zeros become the scale, so that alignment shows in the coefficients."""
        mask = value.args[1].bits if isinstance(value.op, ops.Binary) and value.op.kind == "and" else None
        unknown = Unknown(value=value, block=block, scale=mask & -mask if mask else 1)
        self._meanings[value] = Polynomial(EXACT, (((len(self.unknowns),), unknown.scale),))
        self.unknowns.append(unknown)
        return unknown


def is_workable(polynomial: Polynomial) -> bool:
    """Products of polynomials grow fast, and the host must evaluate what is left of them."""
    has_small_coefficients = all(abs(coefficient) < _MAX_COEFFICIENT for _, coefficient in polynomial.terms)
    return has_small_coefficients and polynomial.is_within(_MAX_TERMS, _MAX_DEGREE)
