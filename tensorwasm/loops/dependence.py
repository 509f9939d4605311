"""The dependence graph of one loop, after Allen and Kennedy, "Optimizing Compilers for Modern Architectures" (2001).

Its nodes are the values and accesses of one iteration. Its edges say what must come before what:

- A *data* edge leads from an operand to a result, and a *control* edge from a branch's condition to the values that
  it chooses between. Both stay within an iteration.
- A *carried* edge leads from what an iteration leaves to the parameter that the next one starts with. An induction
  variable has none, since each iteration can work it out alone.
- A *memory* edge joins a store and another access of a different iteration. Wasm has no `restrict`, so there may be
  one between any two. Those that `subscripts` finds are in `through_memory`. All others are assumed absent, and the
  run-time test checks that assumption before the loop is launched.

With no carried edge and no memory edge, the iterations can run in any order. Carried edges form strongly connected
components, the *recurrences*, and each of those must be a monoid, such as a sum, for the loop to be parallel.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import cached_property

from ..analysis.flows import closure, components, forward_flows
from ..analysis.polynomial import ITERATION, Polynomial
from ..analysis.slices import backward_slice
from ..ir import ops
from ..ir.cfg import Dominators
from ..ir.core import Block, Inst, Value
from .array_groups import ArrayGroup, group_by_array, pointers_in
from .iteration import Carried
from .monoids import Cycle, classify
from .plan import Plan
from .reasons import CONFLICTS, Serial, place
from .reductions import Reduction, build_reductions
from .subscripts import Dependence, Kind, Surroundings, find_dependences

_LEVEL_NAMES = "ijk"


class DependenceGraph:
    """It holds until the plan's iteration is changed. Each part is built when it is first asked for."""

    def __init__(self, plan: Plan, surroundings: Surroundings) -> None:
        self.plan = plan
        self._surroundings = surroundings

    @cached_property
    def groups(self) -> list[ArrayGroup]:
        return group_by_array(self.plan)

    def through_memory(self) -> Iterator[Dependence]:
        return find_dependences(self.plan, self.groups, self._surroundings)

    @cached_property
    def first_through_memory(self) -> Dependence | None:
        return next(self.through_memory(), None)

    def is_placed_irregularly(self, access: Inst) -> bool:
        """Whether its index has a term that a loop around this one loads afresh, as a knapsack's weight, or doubles."""
        plan, around = self.plan, self._surroundings
        start = plan.strides[access.args[0]]
        terms = (plan.evolution.unknowns.value(n) for n in start.unknowns - set(pointers_in(start)) if n > ITERATION)
        params = backward_slice(terms, ())[1]
        bases = [plan.iteration[own.base] for own in plan.promoted if any(each.input in params for each in own.scalars)]

        def outside(values: list[Value]) -> Iterator[Value]:
            return filter(None, map(plan.iteration.inputs.get, backward_slice(values, ())[1]))

        leaves = backward_slice(outside(params), ())[1]
        if any(around.is_doubled(value) for value in leaves):
            return True
        loads = (value for value in leaves if isinstance(value.op, ops.LoadUnified))
        addresses = [*(load.args[0] for load in loads), *outside(bases)]
        return any(around.counters_in(around[address]) for address in addresses)

    def __str__(self) -> str:
        return "\n".join(_Printer(self.plan, self._surroundings).lines(self))


def find_reductions(plan: Plan, fast_math: bool) -> list[Reduction] | Serial:
    """Takes every carried edge away, if each recurrence is a monoid."""
    return build_reductions(plan.evolution, classify(plan.iteration, find_recurrences(plan), fast_math))


def find_recurrences(plan: Plan) -> list[list[Carried]]:
    """The carried values of each component. A component comes after those that it depends on."""
    iteration = plan.iteration
    unknown = (each for each in plan.evolution.unsteady if each not in plan.replayed)
    if not (carried := {each.param: each for each in unknown}):
        return []
    edges = forward_flows(iteration.function)
    for source, sink in (*control_edges(plan), *((iteration[each.next], param) for param, each in carried.items())):
        edges.setdefault(source, []).append(sink)
    found = ([carried[node] for node in nodes if node in carried] for nodes in components(carried, edges))
    return [recurrence for recurrence in found if recurrence][::-1]


def control_edges(plan: Plan) -> Iterator[tuple[Value, Value]]:
    """From the branch that dominates a merge to the merge's parameters."""
    function = plan.iteration.function
    has_merges = any(block.params for block in function.blocks[1:])
    for block, parent in Dominators(function).parents.items() if has_merges else ():
        if len(parent.edges) > 1:
            yield from ((parent.insts[-1].args[0], param) for param in block.params)


def reason_for(dependence: Dependence) -> Serial:
    store = f"the store{place(dependence.store)}"
    if dependence.kind is Kind.UPDATE:
        return Serial(f"{store} goes to an address that depends on data, so two iterations may share it")
    if dependence.other is dependence.store:
        return Serial(f"{store} does not move by a fixed step, so iterations may share it, as they do a scratch array")
    what = "store" if dependence.kind is Kind.OUTPUT else "load"
    return Serial(f"{'the' if dependence.other else 'a'} {what}{place(dependence.other)} {CONFLICTS}")


class _Printer:
    """The loops of the grid count `i`, `j` and `k`. The function's parameters are `arg0` and so on."""

    def __init__(self, plan: Plan, surroundings: Surroundings) -> None:
        self._plan = plan
        arguments = {param: f"arg{number}" for number, param in enumerate(surroundings.function.params)}
        inputs = plan.iteration.inputs
        self._names: dict[Value | Block, str] = {p: arguments[v] for p, v in inputs.items() if v in arguments}
        self._names |= {level.number: name for level, name in zip(plan.levels, _LEVEL_NAMES[1:], strict=False)}
        self._numbers = itertools.count()

    def lines(self, graph: DependenceGraph) -> Iterator[str]:
        plan = self._plan
        for carried in plan.iteration.locals:
            if carried in plan.evolution.steps and (found := plan.evolution.affine(carried.param)):
                yield f"induction {self._polynomial(found)}"
        recurrences = find_recurrences(plan)
        for recurrence, cycle in zip(recurrences, classify(plan.iteration, recurrences, fast_math=True), strict=True):
            nexts = (f"{each.param.type}{_at(self._source(plan.iteration[each.next]))}" for each in recurrence)
            yield f"recurrence {', '.join(nexts)}: {_kind(cycle)}"
        for group in graph.groups:
            first, *others = group.accesses
            verb = "update" if group.histogram else "store" if group.writes else "load"
            more = f", and {len(others)} near it" if others else ""
            yield f"{verb}{_at(first.inst)} {self._polynomial(plan.strides.place(first))}{more}"
        sure = list(graph.through_memory())
        for edge in sure:
            distance = "*" if edge.distance is None else edge.distance
            yield f"{edge.kind}{_at(edge.store)} ->{_at(edge.other)}, distance {distance} in {_LEVEL_NAMES[edge.level]}"
        for store in (group for group in graph.groups if group.writes and not sure):
            others_of = (_at(group.accesses[0].inst) for group in graph.groups if group.memory == store.memory)
            yield f"assumed absent{_at(store.accesses[0].inst)} ->{''.join(others_of)}"

    def _source(self, value: Value) -> Inst | None:
        """For a merge, an instruction that computes one of its values."""
        merges = {param: [*merge.forward, *merge.back] for param, merge in self._plan.evolution.merges.items()}
        return next((source.inst for source in closure([value], merges) if source.inst), None)

    def _polynomial(self, polynomial: Polynomial) -> str:
        terms = []
        for monomial, coefficient in polynomial.signed_terms():
            factors = [self._name(unknown) for unknown in reversed(monomial)]
            terms.append("*".join(factors if factors and coefficient == 1 else [str(coefficient), *factors]))
        return " + ".join(sorted(terms, key=lambda term: ("*" in term, term[0] in "-0123456789", term))) or "0"

    def _name(self, unknown: int) -> str:
        if unknown == ITERATION:
            return _LEVEL_NAMES[0]
        meaning = self._plan.evolution.unknowns[unknown]
        if meaning not in self._names:
            prefix = "inner" if isinstance(meaning, Block) else "fixed" if unknown > ITERATION else "data"
            self._names[meaning] = f"{prefix}{next(self._numbers)}"
        return self._names[meaning]


def _kind(cycle: Cycle | Serial) -> str:
    if isinstance(cycle, Serial):
        return "no monoid"
    return f"{cycle.monoid} {'scan' if cycle.partial_uses else 'reduction'}"


def _at(inst: Inst | None) -> str:
    return " @?" if inst is None or inst.offset is None else f" @{inst.offset:#x}"
