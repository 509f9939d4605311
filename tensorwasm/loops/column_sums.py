"""Separates the parts of a nest that accumulates down its columns, so that each part gets columns of its own.

    for (i...) { for (j...) y[j..j+3] += a[i][j..j+3];  for (the rest of j) y[j] += a[i][j]; }

A *part* is an inner loop, or a stretch of code between the loops that stores. Plain interchange gives a column the
iteration `j` of every loop, under branches, and so `y[j]` stays in memory. Here the columns of each part follow those
of the one before. A column is then one loop down the rows, whose `y[j]` is promoted, and which a team shares like any
reduction or chain. As before, the run-time test shows that the columns are independent.

That needs every row to take the same way through the parts. The code around the loops is if-converted (Allen et al.,
1983), which gives each part's count as an expression. If no count depends on the row, the branches can be left behind.
Only a *filter*, which skips all the parts of some rows, stays in each column.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from ..analysis.flows import closure, forward_flows
from ..analysis.polynomial import Polynomial
from ..analysis.slices import Scope, backward_slice
from ..ir import ops
from ..ir.builder import Builder, splice
from ..ir.cfg import Dominators, incoming_edges, post_dominators
from ..ir.core import Block, Edge, Function, Inst, Value, constant
from ..ir.types import I64, PRED
from .collapse import Row
from .evolution import can_rebuild
from .footprints import accesses_of
from .iteration import INSPECTED_EXIT
from .plan import Plan
from .trips import MAX_TRIPS

_MOST_PARTS = 4  # each is a loop in the kernel
_FAR = 1 << 20  # bytes. With a shorter step, the elements after a vector loop would seem to run into each other


class Separated(NamedTuple):
    """A body runs one column of a part in one row. It takes the outer iteration's parameters, and then that column."""

    bodies: list[Function]
    counts: Function  # of each part's columns, from the plan's inputs


def separate_parts(outer: Plan, plan: Plan, rows: Sequence[Row]) -> Separated | None:
    """`plan` is a copy of `outer` with only its accesses and side exits, and the `rows` are its loops."""
    is_flat = all(not row.loop.children and row.evolution.iteration.last_test for row in rows)
    if not is_flat or plan.iteration.function.has(ops.Switch):
        return None
    around = _IfConverted(plan, rows)
    if len(around.counts) > _MOST_PARTS or not _accumulates(plan, around.starts):
        return None
    if not _are_steady(plan, around.counts.values()):
        around = _IfConverted(plan, rows, _tests_for_aliasing(outer, plan, rows))
    counts = list(around.counts.values())
    if not _are_steady(plan, counts) or not around.is_covered():
        return None
    b = Builder(plan.iteration.module, Function("counts", (value.type for value in plan.inputs), [I64] * len(counts)))
    b.return_(*map(Scope(b, dict(zip(plan.inputs, b.function.params, strict=True))), counts))
    return Separated(list(map(around.build_body, around.counts)), b.finish())


def only_in_column_0(b: Builder, address: Value, column: Value) -> Value:
    """This adds 0, but then no analysis takes the address for one that all columns reach."""
    return b.add(address, b.mul(b.resize(column, address.type), _FAR))


def emit_if(b: Builder, condition: Value, inst: Inst, operands: Sequence[Value]) -> list[Value]:
    """Otherwise its results are 0."""
    zeros = [constant(result.type, 0) for result in inst.results]
    return b.either(condition, lambda: b.emit_all(inst.op, *operands), lambda: zeros)


def _are_steady(plan: Plan, values: Iterable[Value]) -> bool:
    """Whether they are the same in every row."""
    return not backward_slice(values, plan.inputs, can_rebuild)[1]


def _tests_for_aliasing(outer: Plan, plan: Plan, rows: Sequence[Row]) -> dict[Value, Value]:
    """LLVM may compare each row's addresses with the sums'. Gives each such test with its outcome in the first row."""
    looping = {block for row in rows for block in row.loop.own_blocks}
    insts = (inst for block in plan.iteration.function.blocks if block not in looping for inst in block.insts)
    tests = (inst.result for inst in insts if isinstance(inst.op, ops.Compare) and inst.op.kind.endswith("_u"))
    first_row = Scope.within(Builder(plan.iteration.module, Function("first_row", (), ())), plan.inputs)
    first_row.known |= {carried.param: first_row(outer.iteration[carried.start]) for carried in outer.evolution.steps}
    known = set(first_row.known)
    varying = (test for test in tests if test.type is PRED and not _are_steady(plan, [test]))
    return {test: first_row(test) for test in varying if not backward_slice([test], known)[1]}


def _accumulates(plan: Plan, parts: Mapping[Block, Block]) -> bool:
    """Whether every store stays where it is from row to row, and no two parts seem to share a place."""
    owners: dict[Polynomial, Block] = {}  # of each start
    moving = closure((carried.param for carried in plan.iteration.carried), forward_flows(plan.iteration.function))
    for block, part in parts.items():
        counter = plan.evolution.unknowns.number(part)
        for store in (access for access in accesses_of(block.insts) if access.writes):
            step_and_start = plan.evolution[store.address].split(counter)
            if not step_and_start or store.address in moving:
                return False
            if owners.setdefault(step_and_start[1], part) is not part:
                return False
    return True


class _IfConverted:
    """The code around the loops, with predicates in place of branches. It never runs, and only serves to copy from.

    Each `assumed` condition has the value that it is taken to have. A row in which it has not is a side exit.
    """

    def __init__(self, plan: Plan, rows: Sequence[Row], assumed: Mapping[Value, Value] | None = None) -> None:
        self.counts: dict[Block, Value] = {}  # of each part, by its first block
        self.starts = {block: row.loop.header for row in rows for block in row.loop.own_blocks}  # of each one's stretch
        self._plan, function = plan, plan.iteration.function
        self._b = Builder(plan.iteration.module, Function("around", (), ()))
        self._scope = Scope.within(self._b, function.params)
        self._dominators, self._following = Dominators(function), post_dominators(function)
        self._rows = {row.loop.header: row for row in rows}
        self._reached: dict[Block, Value] = {}
        self._taken: dict[Edge, Value] = {}
        self._effects: dict[Block, list[Inst]] = {}
        self._filters: dict[Block, Value] = {}  # what lies below one is `_reached` only if that holds too
        exits, incoming = [self._assume(*each) for each in (assumed or {}).items()], incoming_edges(function.blocks)
        for block in function.blocks:
            edges = [edge for _, edge in incoming[block] if edge in self._taken]
            if block in self._rows:
                self._pass_loop(self._rows[block], self._taken[edges[0]])
            elif block not in self.starts:
                self._enter(block, edges)
                self._pass_block(block, edges)
        self._effects[function.entry] += exits

    def _assume(self, condition: Value, expected: Value) -> Inst:
        actual, self._scope.known[condition] = self._scope(condition), expected
        differs = self._b.select(expected, self._b.negate(actual), actual)
        return Inst(ops.TrapIf(INSPECTED_EXIT), [differs], offset=self._plan.iteration.offset)

    def _enter(self, block: Block, edges: Sequence[Edge]) -> None:
        """A stretch ends at a loop, and at a branch that goes the same way in every row."""
        above = self._dominators.parents.get(block)
        is_reached = self._b.any(*(self._taken[edge] for edge in edges)) if edges else constant(PRED, 1)
        self.starts[block], self._reached[block] = block, is_reached
        if not above or self.starts[above] in self._rows:
            return
        if self._following[above] is block:
            self.starts[block], self._reached[block] = self.starts[above], self._reached[above]
        elif _are_steady(self._plan, [is_reached]):
            return
        elif self._dominates_all(block, self._rows):
            self._filters[block], self._reached[block] = is_reached, constant(PRED, 1)
        else:
            self.starts[block] = self.starts[above]

    def _dominates_all(self, block: Block, others: Iterable[Block]) -> bool:
        return all(self._dominators.dominates(block, other) for other in others)

    def _pass_block(self, block: Block, edges: Sequence[Edge]) -> None:
        b, scope, is_reached, (*insts, last) = self._b, self._scope, self._reached[block], block.insts
        for position, param in enumerate(block.params if edges else ()):
            merged = scope(edges[0].args[position])
            for edge in edges[1:]:
                merged = b.select(self._taken[edge], scope(edge.args[position]), merged)
            scope.known[param] = merged
        self._effects[block] = []
        for inst in (inst for inst in insts if not can_rebuild(inst)):
            copy = Inst(inst.op, map(scope, inst.args), (result.type for result in inst.results), inst.offset)
            scope.known.update(zip(inst.results, copy.results, strict=True))
            self._effects[block].append(copy)
        if any(access.writes for access in accesses_of(insts)):
            self.counts[self.starts[block]] = b.select(self._reached[self.starts[block]], constant(I64, 1), 0)
        if isinstance(last.op, ops.Branch):
            ways = scope(last.args[0]), b.negate(scope(last.args[0]))
            self._taken.update((edge, b.all(is_reached, way)) for edge, way in zip(last.edges, ways, strict=True))
        else:
            self._taken.update(dict.fromkeys(last.edges, is_reached))

    def _pass_loop(self, row: Row, is_reached: Value) -> None:
        """A loop that would go further than its count is given more columns than any grid has."""
        b, header, evolution = self._b, row.loop.header, row.evolution
        inner = Scope(b, {param: self._scope(value) for param, value in evolution.iteration.inputs.items()})
        count, goes_further = row.count(inner)
        self._scope.known |= {value: evolution.value_at(inner, at, b.sub(count, 1)) for value, at in row.finals.items()}
        self._reached[header] = self._taken[row.exit] = is_reached
        self.counts[header] = b.select(is_reached, b.select(goes_further, constant(I64, MAX_TRIPS + 1), count), 0)

    def _makes(self, part: Block, block: Block) -> bool:
        """Whether the columns of a part have all the effects of a block. From another part they take what they need."""
        start = self.starts[block]
        return start is part or (start not in self.counts and self._dominators.dominates(block, part))

    def is_covered(self) -> bool:
        """Whether some column makes each load, and tests each side exit, whenever the serial nest would."""

        def has_a_maker(block: Block) -> bool:
            makers = [self._reached[part] for part in self.counts if self._makes(part, block)]
            return len(makers) == len(self.counts) or self._reached[self.starts[block]] in makers

        storing = [block for block in self._effects if self.starts[block] in self.counts]
        if not all(self._dominates_all(block, storing) for block in self._filters):
            return False
        return all(has_a_maker(block) for block, effects in self._effects.items() if effects)

    def build_body(self, part: Block) -> Function:
        params = self._plan.iteration.function.params
        b = Builder(self._b.module, Function("column", [*(param.type for param in params), I64], ()))
        *own, column = b.function.params
        scope = Scope(b, dict(zip(params, own, strict=True)))
        with ExitStack() as filters:
            for block in self._effects:
                if block in self._filters:
                    filters.enter_context(b.when(scope(self._filters[block])))
                if self._makes(part, block):
                    self._copy_effects(scope, block, column if self.starts[block] is part else None)
            if row := self._rows.get(part):
                inner, b.offset = row.evolution.iteration, row.evolution.iteration.offset
                args = Scope(b, {param: scope(self._scope(value)) for param, value in inner.inputs.items()})
                args.known |= {carried.param: row.evolution.at(args, carried, column) for carried in inner.carried}
                splice(b, inner.function, list(map(args, inner.function.params)))
        b.return_()
        return b.finish()

    def _copy_effects(self, scope: Scope, block: Block, column: Value | None) -> None:
        """There is a `column` if the block belongs to the part itself."""
        b, is_sure = scope.b, self._reached[block] is self._reached[self.starts[block]]
        for inst in self._effects[block]:
            operands, b.offset = list(map(scope, inst.args)), inst.offset
            if column and isinstance(inst.op, ops.MemoryAccess):
                operands[0] = only_in_column_0(b, operands[0], column)
            results = emit_if(b, constant(PRED, 1) if is_sure else scope(self._reached[block]), inst, operands)
            scope.known.update(zip(inst.results, results, strict=True))
