"""Loop distribution: splits an iteration into parts, each of which runs for all iterations before the next starts.

The parts are the strongly connected components of the dependence graph, in its order (Allen and Kennedy, 2001, chapter
6). Values that cross from one to another wait in temporaries. Edges go in three ways:

- A *recurrence* that is no reduction gets `stages`, which work out its value at the start of every iteration. The
  iteration then loads that value, and carries nothing. If the recurrence is a monoid, that is a scan. If not, its terms
  are computed in parallel, and one thread combines them in order. Where that would gain little, `chunks` may do.
- An *anti-dependence*, a load of what a later iteration overwrites, gets a stage that takes a snapshot of what is read.
- A *flow dependence* between two statements puts the one that stores into an earlier launch. So does an *output
  dependence*, as where each face of a mesh adds its flux to the cells on both sides.

Each access then has a *phase*. Stages have `EARLY`, the last launch has 0, and those between count up to it. Nothing
here needs to be right about memory, since the run-time test checks the phases: iterations must be independent within
each, and no access may have to come before one of an earlier phase. All parts have the same count, so side exits stay
exact.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping

from ..abi.loop_launch import EARLY
from ..analysis.flows import closure, forward_flows
from ..analysis.loops import find_loops
from ..analysis.slices import Scope, is_pure
from ..ir import ops
from ..ir.builder import Builder, rewrite
from ..ir.core import Function, Inst, TensorWasmOp, Value
from ..ir.types import PRED
from .candidates import looping_insts
from .chunks import LinearStage
from .dependence import DependenceGraph, control_edges, find_recurrences
from .distances import reads_ahead
from .evolution import invariants
from .guessed_scans import guess_summaries
from .iteration import MISPREDICTED, Carried, Iteration
from .moduli import find_modulus
from .monoids import Dataflow, classify
from .plan import Plan
from .reasons import Serial
from .recurrences import stage_for_chunks
from .scans import Associative, ScanStage, Summaries, find_summaries, find_transitions
from .stages import MapStage, OrderedStage, Slice, Stage
from .steering import is_cursor, is_latch
from .subscripts import Dependence, Kind, within_an_iteration
from .temporaries import Temporary, store_all

_LEAST_SHARE = 8  # times the ordered part that a whole iteration must be, since one thread of a GPU is slow
_LEAST_LIGHT_SHARE = 3
_INNER_TRIPS = 16  # a guess
_MOST_STAGES = 6
_MOST_STATEMENTS = 16
_MOST_TEMPORARIES = 48
_ARITHMETIC, _LOGIC, _RIGHT_SHIFTS = {"add", "sub", "mul"}, {"and", "or", "xor"}, {"shr_u", "shr_s"}


def has_hopeless_recurrence(plan: Plan) -> bool:
    """A quick look, which spares most serial loops a second analysis.

    Unless a cycle has few states, suits chunks or is a latch or a cursor, it must not go through a load or a branch,
    and must be a scan or short beside the iteration.
    """
    iteration = plan.iteration
    dataflow, always = Dataflow(iteration.function), iteration.always_run()
    choices = list(control_edges(plan))
    for recurrence in find_recurrences(plan):
        if find_transitions(plan.evolution, recurrence) or stage_for_chunks(plan, recurrence):
            continue
        web = dataflow.web(*(carried.param for carried in recurrence))
        steered = dataflow.web(*(merged for condition, merged in choices if condition in web))
        if any(iteration[carried.next] in steered for carried in recurrence):
            if is_latch(iteration, dataflow, recurrence) or is_cursor(iteration, recurrence):
                continue
            return True
        values = dict.fromkeys(value for own in recurrence for value in dataflow.between(web, iteration[own.next]))
        cycle = {value.inst for value in values if value.inst and value.inst in always}
        if any(isinstance(inst.op, ops.LoadUnified) for inst in cycle):
            return True
        is_long = _weight(iteration.function) < _LEAST_SHARE * len(cycle)
        if is_long and _scrambles(cycle, web) and not find_modulus(iteration, dataflow, values):
            return True
    return False


def _scrambles(cycle: Iterable[Inst], web: Container[Value]) -> bool:
    """Whether it shifts right, multiplies by itself, or mixes arithmetic with logic other than a constant mask."""
    operations = set()
    for inst in cycle:
        if isinstance(inst.op, ops.Lanewise):
            if inst.op.operation == "mul" and all(arg in web for arg in inst.args):
                return True
            if inst.op.operation not in _LOGIC or inst.args[-1].bits is None:
                operations.add(inst.op.operation)
    return bool(operations & _RIGHT_SHIFTS or (operations & _LOGIC and operations & _ARITHMETIC))


def distribute_recurrences(plan: Plan, fast_math: bool, takes_light_terms: bool) -> bool:
    """Gives stages to each recurrence that is no reduction. If that fails, it says so, and the plan is of no use.

    With light terms, an ordered stage is still most of the work, and only spares one thread its waits for memory.
    """
    while recurrence := _first_obstacle(plan, fast_math):
        if len(plan.stages) >= _MOST_STAGES or not _solve_ahead(plan, recurrence, fast_math, takes_light_terms):
            return False
    return len(plan.temporaries) <= _MOST_TEMPORARIES


def _first_obstacle(plan: Plan, fast_math: bool) -> list[Carried] | None:
    recurrences = find_recurrences(plan)
    cycles = zip(recurrences, classify(plan.iteration, recurrences, fast_math), strict=True)
    return next((own for own, cycle in cycles if isinstance(cycle, Serial) or cycle.partial_uses), None)


def _solve_ahead(plan: Plan, recurrence: list[Carried], fast_math: bool, takes_light_terms: bool) -> bool:
    number, iteration = plan.row_number(), plan.iteration
    part = Slice(iteration, [carried.next for carried in recurrence])
    own, params = part.iteration, {carried.param for carried in recurrence}
    if not own.comes_round or not _is_known(plan, part.reads() - params):
        return False
    states = {carried: plan.new_temporary(carried.param.type) for carried in recurrence}
    is_sum, is_wrong = False, None
    if params.isdisjoint(part.reads()):
        plan.stages.append(_passing_on(plan, part, states))
    elif summaries := _summaries_of(plan, own, recurrence, fast_math):
        is_sum = isinstance(summaries, Associative) and summaries.is_sum
        plan.stages.append(ScanStage(plan, part.function, summaries, states, is_relative=is_sum))
        is_wrong = _test_guess(plan, part, states, is_sum) if summaries.is_guess else None
    elif stages := _without_a_scan(plan, part, states, takes_light_terms):
        plan.stages += stages
    else:
        return False
    if plan.inner_loops and not is_sum and _leads_to_a_store(plan, params):
        return False  # as where a time loop swaps its arrays, which would hide its dependences from the graph

    def load_states(b: Builder) -> None:
        if is_wrong:
            b.trap_if(is_wrong.load(b, number), MISPREDICTED)
        for carried, state in states.items():
            b.replacements[carried.param] = _state_at(b, plan, carried, state, number, is_sum)
            iteration.replace_next(carried, _state_at(b, plan, carried, state, b.add(number, 1), is_sum))

    _copy_loads(plan, {load: [EARLY] for load in part.loads})
    iteration.prepend(load_states)
    _drop_unused(iteration, part.loads)
    plan.analyse()
    return True


def _state_at(b: Builder, plan: Plan, carried: Carried, state: Temporary, number: Value, is_sum: bool) -> Value:
    """A sum is kept without its start, so that a cursor still shows which array it is in."""
    value = state.load(b, number)
    return b.add(Scope.within(b, plan.inputs)(plan.iteration[carried.start]), value) if is_sum else value


def _summaries_of(plan: Plan, part: Iteration, recurrence: list[Carried], fast_math: bool) -> Summaries | None:
    exact = find_summaries(part, recurrence, fast_math) or find_transitions(plan.evolution, recurrence)
    return exact or guess_summaries(plan.iteration, part, recurrence)


def _without_a_scan(
    plan: Plan, part: Slice, states: Mapping[Carried, Temporary], takes_light_terms: bool
) -> list[Stage] | None:
    """To run it in order gains less than chunks do, but is sure to work where it might not forget."""
    chunked = stage_for_chunks(plan, list(states))
    if chunked is not LinearStage and (stages := _in_order(plan, part, states, _LEAST_SHARE)):
        return stages
    if chunked:
        return [chunked(plan, part.function, states)]
    return _in_order(plan, part, states, _LEAST_LIGHT_SHARE) if takes_light_terms else None


def _test_guess(plan: Plan, part: Slice, states: Mapping[Carried, Temporary], is_sum: bool) -> Temporary:
    """Adds a stage that notes each iteration which does not turn its own state into that of the next."""
    number, own, is_wrong = plan.row_number(), part.iteration.copy(), plan.new_temporary(PRED)

    def start(b: Builder) -> None:
        for carried, state in states.items():
            b.replacements[carried.param] = _state_at(b, plan, carried, state, number, is_sum)

    def compare(b: Builder, end: Inst) -> None:
        nexts = (_state_at(b, plan, *each, b.add(number, 1), is_sum) for each in states.items())
        pairs = zip((own[carried.next] for carried in states), nexts, strict=True)
        is_wrong.store(b, number, b.any(*(b.apply("ne", *pair) for pair in pairs)))

    own.rewrite(ops.Return, compare, start)
    plan.stages.append(MapStage(plan, own.function))
    return is_wrong


def _is_known(plan: Plan, params: Iterable[Value]) -> bool:
    """Whether a stage can work these out from the number of the iteration."""
    known = {*plan.inputs, *(carried.param for carried in (*plan.evolution.steps, *plan.replayed))}
    return known.issuperset(params)


def _leads_to_a_store(plan: Plan, values: Iterable[Value]) -> bool:
    reached = closure(values, forward_flows(plan.iteration.function, is_pure))
    return any(access.writes and access.address in reached for access in plan.accesses)


def _passing_on(plan: Plan, part: Slice, states: Mapping[Carried, Temporary]) -> Stage:
    """For a value that an iteration leaves for the next, and that is on no cycle."""
    number, own = plan.row_number(), part.iteration

    def store(b: Builder, end: Inst) -> None:
        store_all(b, states.values(), b.add(number, 1), [own[carried.next] for carried in states])
        with b.when(b.apply("eq", number, 0)):
            scope = Scope.within(b, plan.inputs)
            store_all(b, states.values(), number, [scope(plan.iteration[carried.start]) for carried in states])

    own.rewrite(ops.Return, store)
    return MapStage(plan, part.function)


def _in_order(plan: Plan, part: Slice, states: Mapping[Carried, Temporary], least_share: int) -> list[Stage] | None:
    """A stage that stores the recurrence's *terms*, which is all that it takes from outside, and one that uses them."""
    number, ordered = plan.row_number(), part.iteration.copy()
    users = dict(zip(ordered.function.insts(), part.function.insts(), strict=True))
    web = closure((carried.param for carried in states), forward_flows(ordered.function))
    fixed, looping = invariants(ordered), looping_insts(ordered.function)
    if any(inst.edges and inst.args and inst.args[0] in web for inst in users):
        return None  # which terms there are would depend on the recurrence
    # Until it is known which terms are needed, an `Unknown` stands for each.
    terms: dict[Inst, tuple[Inst, int]] = {}  # the user of each, and its place among what that uses

    def cut(b: Builder, inst: Inst) -> None:
        is_in_web = ordered.is_end(inst) or any(result in web for result in inst.results)
        for place, (operands, index, param) in enumerate(_operands(inst)):
            value, is_used = operands[index], param in web if param else is_in_web or bool(inst.edges)
            if is_used and inst not in looping and value.bits is None and value not in web and value not in fixed:
                operands[index] = b.emit(ops.Unknown(value.type))
                terms[b.block.insts[-1]] = users[inst], place

    rewrite(ordered.module, ordered.function, TensorWasmOp, cut)
    ordered.keep_only(lambda _: False)
    if find_loops(ordered.function) or ordered.function.has(ops.LoadUnified):
        return None
    if _weight(plan.iteration.function) < least_share * ordered.function.size():
        return None
    needed = {inst: plan.new_temporary(inst.result.type) for inst in ordered.function.insts() if inst in terms}
    ordered.rewrite(ops.Unknown, lambda b, inst: [needed[inst].load(b, number)])

    def store_terms(b: Builder, user: Inst) -> None:
        for inst, temporary in needed.items():
            if terms[inst][0] is user:
                temporary.store(b, number, user.uses()[terms[inst][1]])

    rewrite(ordered.module, part.function, TensorWasmOp, store_terms)
    part.iteration.slice((), {inst for inst in part.function.insts() if isinstance(inst.op, ops.RawStore)})
    return [*([MapStage(plan, part.function)] if needed else []), OrderedStage(plan, ordered.function, states)]


def _operands(inst: Inst) -> Iterator[tuple[list[Value], int, Value | None]]:
    """Each of its `uses`, as a list and a place in it, with the parameter that it is passed to."""
    yield from ((inst.args, index, None) for index in range(len(inst.args)))
    for edge in inst.edges:
        yield from ((edge.args, index, param) for index, param in enumerate(edge.target.params))


def _weight(function: Function) -> int:
    return function.size() + _INNER_TRIPS * len(looping_insts(function))


def _copy_loads(plan: Plan, phases: Mapping[Inst, Iterable[int]]) -> None:
    """Puts beside each load a copy for each of those phases. Only the run-time test looks at a copy."""

    def copy(b: Builder, load: Inst) -> None:
        for phase in phases.get(load, ()):
            b.do(load.op, *load.args)
            plan.phases[b.block.insts[-1]] = phase

    rewrite(plan.iteration.module, plan.iteration.function, ops.LoadUnified, copy)


def distribute_statements(plan: Plan, graph: DependenceGraph) -> bool:
    """Takes away the edges through memory. If that fails, it says so, and the plan is of no use.

    The only recurrences left are reductions, whose partial values no access depends on.
    """
    edges = list(graph.through_memory())
    if any(edge.kind is Kind.UPDATE or not edge.other or edge.distance is None for edge in edges):
        return False
    looping, fed = looping_insts(plan.iteration.function), {e.other for e in edges if e.kind is Kind.FLOW}
    ahead = [*(edge.other for edge in edges if edge.kind is Kind.ANTI), *reads_ahead(graph.plan, graph.groups)]
    statements = list(_statements(graph, edges))

    def unstaged() -> set[Inst]:
        return set(plan.iteration.function.insts()).difference(plan.phases)

    def snapshot(loads: Iterable[Inst | None]) -> bool:
        plain = (load for load in dict.fromkeys(loads) if load and isinstance(load.op, ops.LoadUnified))
        if taken := [load for load in plain if load not in looping and load not in fed and load in unstaged()]:
            _take_snapshot(plan, taken)
        left = unstaged()
        edges[:] = [edge for edge in edges if edge.other in left]
        return bool(taken)

    if stores := _stores_after_loops(plan, [edge for edge in edges if edge.kind is Kind.ANTI], looping, fed):
        _compute_ahead(plan, stores)
    snapshot(ahead)
    is_ordered = not edges or _order(plan, statements, edges)
    if not is_ordered and snapshot(_old_values(plan)):
        is_ordered = _order(plan, statements, edges)
    return is_ordered and len(plan.temporaries) <= _MOST_TEMPORARIES


def _old_values(plan: Plan) -> Iterator[Inst]:
    """The loads of what their own iteration then stores. A later statement that needs one would find it overwritten."""
    pairs = list(within_an_iteration(plan))
    stored = {second for first, second in pairs if first.writes}
    return (first.inst for first, _ in pairs if not first.writes and first not in stored)


def _statements(graph: DependenceGraph, edges: Iterable[Dependence]) -> Iterator[list[Inst]]:
    """Each is the stores of one group. If a later iteration overwrites some of those, each is on its own."""
    overwritten = {edge.store for edge in edges if edge.kind is Kind.OUTPUT}
    for stores in ([access.inst for access in group.accesses] for group in graph.groups if group.writes):
        yield from [stores] if overwritten.isdisjoint(stores) else ([store] for store in stores)


def _stores_after_loops(
    plan: Plan, ahead: Iterable[Dependence], looping: Container[Inst], fed: Container[Inst | None]
) -> list[Inst]:
    """Those that overwrite what an inner loop has read. A temporary holds one value for each iteration, so theirs."""
    stores = list(dict.fromkeys(edge.store for edge in ahead if edge.other in looping))
    suits = all(store not in looping and type(store.op) is ops.StoreUnified for store in stores)
    return (
        stores if stores and suits and not any(load in fed for load in Slice(plan.iteration, (), stores).loads) else []
    )


def _compute_ahead(plan: Plan, stores: list[Inst]) -> None:
    """A stage works out what they store, from memory as it was before the loop."""
    number, iteration = plan.row_number(), plan.iteration
    part = Slice(iteration, (), stores)
    temporaries = {store: plan.new_temporary(store.args[1].type) for store in stores}
    twins = {part.twins[store]: temporary for store, temporary in temporaries.items()}

    def keep(b: Builder, store: Inst) -> list[Value]:
        twins[store].store(b, number, store.args[1])
        return []

    def take(b: Builder, store: Inst) -> None:
        if store in temporaries:
            store.args[1] = temporaries[store].load(b, number)

    part.iteration.rewrite(ops.StoreUnified, keep)
    plan.stages.append(MapStage(plan, part.function))
    _copy_loads(plan, {load: [EARLY] for load in part.loads})
    iteration.rewrite(ops.StoreUnified, take)
    _drop_unused(iteration, part.loads)
    plan.analyse()


def _drop_unused(iteration: Iteration, loads: Iterable[Inst]) -> None:
    """A stage has made them, and their copies stand for them."""
    unused = {load.result for load in loads}.difference(*(inst.uses() for inst in iteration.function.insts()))
    for block in iteration.function.blocks:
        block.insts = [inst for inst in block.insts if unused.isdisjoint(inst.results)]


def _take_snapshot(plan: Plan, loads: list[Inst]) -> None:
    number, iteration = plan.row_number(), plan.iteration
    part = Slice(iteration, (), loads)
    temporaries = {load: plan.new_temporary(load.result.type) for load in loads}
    twins = {part.twins[load]: temporary for load, temporary in temporaries.items()}

    def store(b: Builder, load: Inst) -> list[Value] | None:
        if load not in twins:
            return None
        twins[load].store(b, number, value := b.emit(load.op, *load.args))
        return [value]

    part.iteration.rewrite(ops.LoadUnified, store)
    plan.stages.append(MapStage(plan, part.function))
    _copy_loads(plan, {load: [EARLY] for load in part.loads})
    iteration.rewrite(ops.LoadUnified, lambda b, load: [temporaries[load].load(b, number)] if load in loads else None)
    plan.analyse()


def _order(plan: Plan, statements: list[list[Inst]], edges: list[Dependence]) -> bool:
    """Gives each statement the latest phase that it can have."""
    iteration = plan.iteration
    if len(statements) > _MOST_STATEMENTS or not all(type(i.op) is ops.StoreUnified for own in statements for i in own):
        return False
    # One more statement stands for the side exits and the outputs, which belong to the last phase.
    # So does each inner loop, since the last launch still goes through it.
    exits = [*(inst for inst in iteration.function.insts() if isinstance(inst.op, ops.TrapIf)), *plan.latches]
    parts = [*(Slice(iteration, (), own) for own in statements), Slice(iteration, list(iteration.outputs()), exits)]
    owners: defaultdict[Inst | None, list[int]] = defaultdict(list)
    for statement, (part, stores) in enumerate(zip(parts, (*statements, []), strict=True)):
        for inst in (*part.loads, *stores):
            owners[inst].append(statement)

    pairs = [(e.other, e.store, 1) if e.kind is Kind.ANTI else (e.store, e.other, 1) for e in edges]
    pairs += [(first.inst, second.inst, 0) for first, second in within_an_iteration(plan)]
    before = [(one, other, gap) for first, second, gap in pairs for one in owners[first] for other in owners[second]]
    phases = [0] * len(parts)
    for _ in parts:  # the shortest paths, after Bellman and Ford
        for one, other, gap in before:
            phases[one] = min(phases[one], phases[other] - gap)
    if phases[-1] or any(phases[one] > phases[other] - gap for one, other, gap in before):
        return False

    own_phases = {
        inst: sorted({phases[statement] for statement in own}) for inst, own in owners.items() if inst and own
    }
    plan.phases |= {inst: first for inst, (first, *_) in own_phases.items()}
    _copy_loads(plan, {inst: others for inst, (_, *others) in own_phases.items()})
    plan.analyse()
    return True


def earlier_parts(plan: Plan) -> Iterator[Plan]:
    """A plan for each launch that comes between the run-time test and the last one."""
    for phase in plan.earlier_phases:
        part = plan.copy()
        stores = {access.inst for access in part.accesses if access.writes and part.phase_of(access) == phase}
        counters = [*part.evolution.steps, *part.replayed]
        part.iteration.slice([held for carried in counters for held in (carried.start, carried.next)], stores)
        part.phases, part.reductions, part.identities, part.promoted = {}, [], [], []
        part.analyse()
        yield part
