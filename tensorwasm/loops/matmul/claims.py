"""Guesses the three matrices of a nest, and turns a copy of the nest into a check of that guess.

The nest's loops are the rows, a middle loop, and innermost a line of terms, in however many pieces LLVM has left it.
The check counts the terms as they come, and stops unless each one's addresses are those that the guess gives it.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from ...analysis.polynomial import ITERATION, Polynomial
from ...analysis.slices import Scope
from ...ir import ops
from ...ir.builder import Builder
from ...ir.core import Block, Inst, Value, constant
from ...ir.types import BITS, I64
from ..footprints import Access, accesses_of
from ..iteration import SIDE_EXIT, Carried
from ..plan import Plan
from ..reasons import StaysSerial
from ..strides import Strides

Site = dict[str, Access]  # where one term reaches "a", "b" and maybe "c"
_AXES = {"a": "ik", "b": "kj", "c": "ij"}


class NotAProduct(StaysSerial):
    def __init__(self) -> None:
        super().__init__("it is not a matrix product")


@dataclass(frozen=True)
class Matrix:
    starts: list[Polynomial]  # the least is its address
    stride: Polynomial  # in bytes
    axes: str  # the one with that stride, then the contiguous one
    size: int


def add_row_number(plan: Plan) -> Value:
    iteration = plan.iteration
    row = iteration.new_param(constant(I64, 0))

    def count(b: Builder) -> None:
        iteration.carried.append(Carried(row, iteration.hold(constant(I64, 0)), iteration.hold(b.add(row, 1))))

    iteration.rewrite((), lambda *_: None, count)
    plan.analyse()
    return row


class Claims:
    """`order` names the axes from the outermost loop inwards, and `middles` are the headers of the middle loop."""

    def __init__(self, plan: Plan, order: str, middles: Sequence[Block] = ()) -> None:
        self._plan, self._order = plan, order
        self._type = plan.iteration.module.address_type()
        self._strides = Strides(plan.evolution, [level.number for level in plan.levels], BITS[self._type])
        self._zero = Polynomial.number(BITS[self._type], 0)
        self._middles = [self._strides.counters[header] for header in middles] or [-1]
        self.matrices: dict[str, Matrix] = {}

    def place(self, access: Access) -> Polynomial:
        return self._strides.place(access)

    def moves_with_rows(self, access: Access) -> bool:
        return ITERATION in self._strides.parts(access)

    def is_row_major(self, access: Access) -> bool:
        return not access.memory and self._strides.parts(access).get(-1, self._zero).as_number == access.length.bits

    def at(self, scope: Scope, access: Access, numbers: Sequence[Value]) -> Value:
        """The address that an access is guessed to have in these iterations of the grid's loops."""
        b, parts, evaluate = scope.b, self._strides.parts(access), self._plan.evolution.evaluate
        steps = (evaluate(scope, parts.get(-depth, self._zero)) for depth in range(len(numbers)))
        moves = (b.mul(b.resize(number, self._type), step) for number, step in zip(numbers, steps, strict=True))
        return b.add(evaluate(scope, parts[None]), *moves)

    def in_order(self, sites: list[Site]) -> list[Site]:
        """By the address of a matrix whose elements lie side by side along the line. For sums in any order."""
        for name in sites[0]:
            distances = [(self.place(site[name]) - self.place(sites[0][name])).as_number for site in sites]
            if None not in distances and len(set(distances)) == len(sites):
                return [site for _, site in sorted(zip(distances, sites, strict=True), key=lambda pair: pair[0] or 0)]
        return sites

    def guess(self, name: str, groups: Sequence[Sequence[Access]]) -> Matrix:
        """Each group is what one block reaches of the matrix."""
        parts = [[self._strides.parts(access) for access in group] for group in groups]
        lines = []
        # A vector loop may be only for one value of a stride, and a scalar one is for all.
        for group, (own, *_) in sorted(zip(groups, parts, strict=True), key=lambda pair: pair[0][0].alignment):
            steps = [step for loop, step in own.items() if loop not in (None, ITERATION, *self._middles)]
            lines += [line for step in steps if (line := step.divided(len(group)))]
        first = parts[0][0]
        middle = next((first[loop] for loop in self._middles if loop in first), self._zero)
        along = dict(zip(self._order, (first.get(ITERATION, self._zero), middle, [*lines, self._zero][0]), strict=True))
        size = groups[0][0].length.bits or 0
        for axes in (_AXES[name], _AXES[name][::-1]):
            if (
                along[axes[1]].as_number == size
                and along[axes[0]].terms
                and not any(a.memory for g in groups for a in g)
            ):
                starts = list(dict.fromkeys(own[None] for group in parts for own in group))
                return self.matrices.setdefault(name, Matrix(starts, along[axes[0]], axes, size))
        raise NotAProduct

    @property
    def layout(self) -> str:
        return "".join("n" if self.matrices[name].axes == _AXES[name] else "t" for name in "ab")

    def start_check(self, b: Builder) -> None:
        """Computes each matrix's address and stride, and reports them."""
        scope = Scope(b, {param: param for param in self._plan.inputs})
        self._numbers: dict[str, tuple[Value, Value]] = {}
        for name, matrix in self.matrices.items():
            start, *others = (self._plan.evolution.evaluate(scope, start) for start in matrix.starts)
            for other in others:
                start = b.apply("min_u", start, other)
            self._numbers[name] = start, self._plan.evolution.evaluate(scope, matrix.stride)
            for measure, value in zip((name, f"{name}_stride"), self._numbers[name], strict=True):
                b.do(ops.Measure(measure), b.resize(value, I64))

    def check(self, b: Builder, name: str, access: Access, indices: Mapping[str, Value]) -> None:
        matrix, (start, stride) = self.matrices[name], self._numbers[name]
        row, column = (b.resize(indices[axis], self._type) for axis in matrix.axes)
        claimed = b.add(start, b.mul(row, stride), b.mul(column, matrix.size))
        b.trap_if(b.apply("ne", b.add(access.address, access.offset), claimed), SIDE_EXIT)


def are_all_checked(blocks: Sequence[Block], sites: Mapping[Inst, list[Site]], besides: Container[object] = ()) -> bool:
    """Whether each byte that a block reaches is in one of its own `sites`, which go by its last instruction."""
    for block in blocks:
        checked = [access for site in sites.get(block.insts[-1], ()) for access in site.values()]
        covered = {(a.inst, a.offset + byte) for a in checked for byte in range(a.length.bits or 0)}
        for access in accesses_of(inst for inst in block.insts if inst not in besides):
            if not isinstance(access.inst.op, ops.MemoryAccess):
                return False
            if any((access.inst, access.offset + byte) not in covered for byte in range(access.inst.op.size)):
                return False
    return True


def measure_count(b: Builder, name: str, count: Value) -> None:
    """The host sees from the largest and the least that it is always the same."""
    wide = b.resize(count, I64)
    b.do(ops.Measure(name), wide)
    b.do(ops.Measure(f"not_{name}"), b.apply("xor", wide, -1))
