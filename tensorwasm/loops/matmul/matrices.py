"""Guesses the three matrices of a nest, and builds the check of that guess. Both loop orders share this.

The nest's loops are the rows, a middle loop, and innermost a line of terms, in however many pieces LLVM has left it.
An address that moves by one element along one of these axes, and by some stride along another, is taken for a matrix.
The check counts the terms as they come, and takes a side exit unless each one's addresses are those that the guess
gives it. So a wrong guess cannot change a result.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence

from ...analysis.polynomial import ITERATION, Polynomial
from ...analysis.slices import Scope
from ...ir import ops
from ...ir.builder import Builder
from ...ir.core import Block, Inst, Value
from ...ir.types import I64, ElemType
from ...support.records import Record
from ..evolution import invariants
from ..footprints import Access, accesses_of
from ..iteration import SIDE_EXIT
from ..plan import Plan
from .terms import Term

Site = dict[str, Access]  # where one term reaches "a", "b" and maybe "c"
Sites = Mapping[Inst, Sequence[Site]]  # those of each block, in order, under the block's last instruction
_AXES = {"a": "ik", "b": "kj", "c": "ij"}


class Match(Record):
    """A nest whose arithmetic is that of a matmul.

    Its plans are copies of the nest's, cut down. Unless it `is_direct`, the product goes to a temporary matrix.
    """

    inputs: ElemType
    sums: ElemType
    layout: str
    is_direct: bool
    accumulates: bool
    is_all_checked: bool  # the nest touches nothing but its terms and C
    check: Plan
    before: Plan | None
    after: Plan | None
    scales: dict[str, Value]  # of A or B, which can be built from the check's inputs
    slope: int  # see `NestMatmul`
    is_transposed: bool = False  # the rows of the nest are the columns of C, so its A and B are the matmul's B and A


class Matrix(Record):
    starts: list[Polynomial]  # the least is its address
    stride: Polynomial  # in bytes
    axes: str  # the one with that stride, then the contiguous one
    size: int  # of an element


class Addresses:
    """How a nest's addresses seem to move. It holds until the plan is analysed again.

    `order` names the axes from the outermost loop inwards. The middle loop is the plan's collapsed level, or else any
    of those that `middles` head. In an upper triangle, j is counted from the diagonal, so B moves with the rows too.
    """

    def __init__(self, plan: Plan, order: str, middles: Sequence[Block] = ()) -> None:
        self.slope = 0
        self._evolution, self._strides, self._order = plan.evolution, plan.strides, order
        self._zero = Polynomial.number(self._strides.width, 0)
        counters: list[Block | Value] = [*(level.number for level in plan.levels), *middles]
        self._middles = [plan.evolution.unknowns.number(counter) for counter in counters]

    def note_triangle(self, terms: Iterable[Term]) -> None:
        is_upper = all(ITERATION in self._strides.parts(factor.access) for term in terms for factor in term)
        self.slope = -1 if is_upper else 1

    def factors(self, term: Term) -> Term:
        """That of A, which moves with the rows and not with j, and that of B."""
        if self.slope < 0:
            a, b = sorted(term, key=lambda factor: self._moves_with_j(factor.access))
        else:
            b, a = sorted(term, key=lambda factor: ITERATION in self._strides.parts(factor.access))
        return a, b

    def _moves_with_j(self, access: Access) -> bool:
        loops = self._strides.parts(access).keys() - {None, ITERATION}
        return bool(loops.intersection(self._middles) if self._order[1] == "j" else loops.difference(self._middles))

    def _middle_step(self, access: Access) -> Polynomial:
        parts = self._strides.parts(access)
        return next((parts[loop] for loop in self._middles if loop in parts), self._zero)

    def is_row_major(self, access: Access) -> bool:
        return not access.memory and self._middle_step(access).as_number == access.length.bits

    def at(self, scope: Scope, access: Access, row: Value, middle: Value) -> Value:
        """The address that an access seems to have in these iterations of the two outer loops."""
        b, parts = scope.b, self._strides.parts(access)
        address = self._evolution.evaluate(scope, parts[None])
        for number, step in ((row, parts.get(ITERATION, self._zero)), (middle, self._middle_step(access))):
            address = b.add(address, b.mul(b.resize(number, address.type), self._evolution.evaluate(scope, step)))
        return address

    def in_order(self, sites: list[Site]) -> list[Site]:
        """By the address of a matrix whose elements lie side by side along the line. For sums in any order."""
        for name, first in sites[0].items():
            distances = [(self._strides.place(site[name]) - self._strides.place(first)).as_number for site in sites]
            if None not in distances and len(set(distances)) == len(sites):
                return [site for _, site in sorted(zip(distances, sites, strict=True), key=lambda pair: pair[0] or 0)]
        return sites

    def guess_all(self, names: str, sites: Sites) -> dict[str, Matrix] | None:
        found = {name: self.guess(name, [[site[name] for site in own] for own in sites.values()]) for name in names}
        matrices = {name: matrix for name, matrix in found.items() if matrix}
        return matrices if len(matrices) == len(names) else None

    def guess(self, name: str, groups: Sequence[Sequence[Access]]) -> Matrix | None:
        """Each group is what one block reaches of the matrix."""
        if any(access.memory for group in groups for access in group):
            return None
        parts, line_step = self._strides.parts, self._line_step(groups)
        for first, *_ in groups:  # a vector loop may hide its addresses in lanes, where its remainder loop shows them
            steps = parts(first).get(ITERATION, self._zero), self._middle_step(first), line_step
            along, size = dict(zip(self._order, steps, strict=True)), first.length.bits or 0
            if self.slope < 0:
                along["i"] -= along["j"]
            for axes in (_AXES[name], _AXES[name][::-1]):
                if along[axes[1]].as_number == size and along[axes[0]].terms:
                    starts = dict.fromkeys(parts(access)[None] for group in groups for access in group)
                    return Matrix(list(starts), along[axes[0]], axes, size)
        return None

    def _line_step(self, groups: Sequence[Sequence[Access]]) -> Polynomial:
        """From one term to the next. A scalar loop is asked first, since a vector one may be for one stride only."""
        for group in sorted(groups, key=lambda group: group[0].alignment):
            for loop, step in self._strides.parts(group[0]).items():
                if loop not in (None, ITERATION, *self._middles) and (share := step.divided(len(group))):
                    return share
        return self._zero


def scales_of(terms: Iterable[Term], addresses: Addresses, plan: Plan) -> dict[str, Value] | None:
    """What the elements of "a" and "b" are multiplied by, if that is the same in every term and iteration."""
    found = {tuple(factor.scale for factor in addresses.factors(term)) for term in terms}
    scales = {name: scale for name, scale in zip("ab", found.pop(), strict=True) if scale}
    is_fixed = all(scale.bits is not None or scale in invariants(plan.iteration) for scale in scales.values())
    return scales if is_fixed and not found else None


def is_transposed(matrices: Mapping[str, Matrix]) -> bool:
    return "c" in matrices and matrices["c"].axes == "ji"


def roles_of(matrices: Mapping[str, Matrix]) -> dict[str, str]:
    """What each is to the matmul, whose C lies row by row. The transpose of A B is that of B times that of A."""
    return dict(zip("abc", "bac" if is_transposed(matrices) else "abc", strict=True))


def layout_of(matrices: Mapping[str, Matrix]) -> str:
    is_plain = (matrices[name].axes == _AXES[name] for name in map(roles_of(matrices).__getitem__, "ab"))
    return "".join("n" if plain != is_transposed(matrices) else "t" for plain in is_plain)


class Check:
    """Builds the check into a plan's iteration. It also reports each matrix's address and stride to the host."""

    def __init__(self, plan: Plan, matrices: Mapping[str, Matrix], row: Value, slope: int) -> None:
        self._plan, self._matrices, self._row, self._slope = plan, matrices, row, slope
        self._numbers: dict[str, tuple[Value, Value]] = {}

    def start(self, b: Builder) -> None:
        scope, evolution = Scope.within(b, self._plan.inputs), self._plan.evolution
        for name, matrix in self._matrices.items():
            start, *others = (evolution.evaluate(scope, start) for start in matrix.starts)
            for other in others:
                start = b.apply("min_u", start, other)
            self._numbers[name] = start, evolution.evaluate(scope, matrix.stride)
            role = roles_of(self._matrices)[name]
            for measure, value in zip((role, f"{role}_stride"), self._numbers[name], strict=True):
                b.do(ops.Measure(measure), b.resize(value, I64))

    def measure_row(self, b: Builder, length: Value) -> None:
        measure_count(b, "n", b.sub(length, b.mul(self._row, self._slope)))

    def expect(self, b: Builder, name: str, access: Access, j: Value, k: Value) -> None:
        """A side exit, unless the access is of that matrix's element for term `k` of this row's sum `j`."""
        matrix, (start, stride) = self._matrices[name], self._numbers[name]
        indices = {"i": self._row, "j": b.add(j, self._row) if self._slope < 0 else j, "k": k}
        row, column = (b.resize(indices[axis], start.type) for axis in matrix.axes)
        expected = b.add(start, b.mul(row, stride), b.mul(column, matrix.size))
        b.trap_if(b.apply("ne", b.add(access.address, access.offset), expected), SIDE_EXIT)

    def finish(self, late_loads: Container[Inst]) -> bool:
        """Slices the rest away. The check stores nothing, so it fails if it needs a load that came after a store."""
        return keep_only(self._plan, ops.TrapIf, ops.Measure) and not any(
            access.inst in late_loads for access in self._plan.accesses
        )


def copy_for_part(plan: Plan) -> tuple[Plan, dict[Inst, Inst], dict[Value, Value]]:
    """A copy of the plan, and of each of its instructions and values."""
    part = plan.copy()
    original, copy = plan.iteration.function, part.iteration.function
    insts = dict(zip(original.insts(), copy.insts(), strict=True))
    values = {old: new for inst, twin in insts.items() for old, new in zip(inst.results, twin.results, strict=True)}
    for block, twin in zip(original.blocks, copy.blocks, strict=True):
        values.update(zip(block.params, twin.params, strict=True))
    return part, insts, values


def keep_only(plan: Plan, *kinds: type) -> bool:
    """Leaves the instructions of these kinds, and what they need. Says if that is still an iteration."""
    plan.iteration.keep_only(lambda inst: isinstance(inst.op, kinds))
    plan.analyse()
    return plan.iteration.comes_round


def are_all_checked(blocks: Sequence[Block], sites: Sites, besides: Container[object] = ()) -> bool:
    """Whether each byte that a block reaches is in one of its own `sites`."""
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
    """The host sees from the largest and the least that it is always the same.

    It has 64 bits. In 32, a line of terms that runs right round the address space would seem to be a short one.
    """
    b.do(ops.Measure(name), count)
    b.do(ops.Measure(f"not_{name}"), b.apply("xor", count, -1))
