"""Scalar promotion: takes what a loop keeps at fixed addresses, or in globals, into registers.

A bound in a struct, a stack slot or `*sum` is one location for the whole loop, but in memory it looks like a dependence
between all iterations. LLVM often has to leave it there, since any store might alias it. Here it is promoted anyway,
and the run-time test shows that no other access reaches it (Lu and Cooper, "Register Promotion in C Programs", with a
test in place of their alias analysis). `passes.promote` does the rewriting.

- A location that is only read becomes an input of the iteration, which the guard loads before the loop.
- One that is written becomes a carried value, which the guard also stores after the loop. It may then prove to be a
  reduction or an induction variable, like any other.

Globals are treated alike, and need no test. AssemblyScript keeps a module's variables in them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from ..analysis.flows import closure, forward_flows
from ..analysis.slices import Scope, is_pure
from ..ir import ops
from ..ir.builder import Builder, Variable
from ..ir.cfg import incoming_edges
from ..ir.core import Inst, Value, constant
from ..ir.folding import split_constant
from ..ir.types import ElemType
from ..ir.words import WORD, from_words, to_words
from ..passes.promote import Location, global_accesses, promote
from ..support.records import Record
from .evolution import Evolution, invariants
from .iteration import SIDE_EXIT, Carried, Held, Iteration

NEARBY = 64  # bytes between fixed places that are tested as one
_MAX_DISTANCE = 1 << 32
_MAX_ROUNDS = 3  # of promotion, as for `a->b->c`


@dataclass(eq=False)
class PromotedScalar:
    load: ops.LoadUnified
    start: int  # from the base
    input: Value  # the parameter with its content before the loop
    carried: Carried | None = None
    mirrors: Carried | None = None  # then it is that value, and only whether it has been written is `carried`


@dataclass
class PromotedRange:
    """Scalars close to each other, from `low` to `high` bytes after `base`."""

    memory: int
    base: Held
    lowest_sum: int  # that the code adds to the base; the result must not wrap
    low: int
    high: int
    scalars: list[PromotedScalar] = field(default_factory=list)
    is_speculative: bool = False  # the loop may never read it
    is_private: bool = False  # it is a frame that each iteration has a copy of

    @property
    def writes(self) -> bool:
        return self.is_private or any(scalar.carried for scalar in self.scalars)


class _Use(Record):
    inst: Inst
    op: ops.MemoryAccess
    summand: int

    @property
    def start(self) -> int:
        return self.summand + self.op.offset

    @property
    def end(self) -> int:
        return self.start + self.op.size

    @property
    def is_store(self) -> bool:
        return isinstance(self.op, ops.StoreUnified)


_Cluster = tuple[Value, list[_Use]]  # a base that the loop does not change, and uses close to each other


def promote_memory(iteration: Iteration, with_stores: bool) -> list[PromotedRange]:
    """The guard must load the ranges in this order, since one may hold the address of a later one."""
    ranges: list[PromotedRange] = []
    for _ in range(_MAX_ROUNDS):
        clusters = _clusters(iteration, with_stores)
        if mixed := {use.inst for _, uses in clusters if _is_mixed(uses) for use in uses if use.op.size > WORD}:
            iteration.rewrite(ops.MemoryAccess, partial(_in_words, mixed))
            clusters = _clusters(iteration, with_stores)
        if not (chosen := list(_worth_promoting(iteration, clusters))):
            break
        ranges += _promote(iteration, chosen)
    return ranges


def _clusters(iteration: Iteration, with_stores: bool) -> list[_Cluster]:
    fixed = invariants(iteration)
    by_base: defaultdict[tuple[int, Value], list[_Use]] = defaultdict(list)
    for inst in iteration.function.insts():
        if isinstance(op := inst.op, ops.MemoryAccess):
            base, summand = split_constant(inst.args[0])
            if (bits := base.bits) is not None:
                base, summand = constant(base.type, 0), bits
            if (base.bits is not None or base in fixed) and abs(summand) + op.offset < _MAX_DISTANCE:
                by_base[op.memory, base].append(_Use(inst, op, summand))
    clusters: list[_Cluster] = []
    for (_, base), uses in by_base.items():
        runs: list[list[_Use]] = []
        for use in sorted(uses, key=lambda use: use.start):
            if not runs or use.start - runs[-1][-1].end > NEARBY:
                runs.append([])
            runs[-1].append(use)
        clusters += [(base, run) for run in runs if with_stores or not any(use.is_store for use in run)]
    return clusters


def _worth_promoting(iteration: Iteration, clusters: list[_Cluster]) -> Iterator[_Cluster]:
    """What is only read must have the type of an address. If it may be skipped, it must steer the iteration too."""
    if not clusters:
        return
    always, steering = iteration.always_run(), _steering(iteration)
    for base, uses in clusters:
        if any(use.is_store for use in uses):
            if _are_separate(uses):
                yield base, uses
        elif read := [u for u in uses if u.op.type is base.type and (u.inst in always or u.inst.result in steering)]:
            yield base, read


def _steering(iteration: Iteration) -> dict[Value, None]:
    """The values that an address, a path or a later iteration depends on, other than through memory."""
    sources: defaultdict[Value, list[Value]] = defaultdict(list)
    for value, results in forward_flows(iteration.function, is_pure).items():
        for result in results:
            sources[result].append(value)
    deciders = (ops.MemoryAccess, ops.MemoryOp, ops.Branch, ops.TrapIf)
    decided = [inst.args[0] for inst in iteration.function.insts() if isinstance(inst.op, deciders) and inst.args]
    return closure([*decided, *map(iteration.__getitem__, iteration.outputs())], sources)


def _is_mixed(uses: list[_Use]) -> bool:
    """Whether values of several sizes share whole words, as they do where LLVM reuses a stack slot."""
    return not _are_separate(uses) and all(
        (use.start - uses[0].start) % WORD == use.op.size % WORD == 0 for use in uses
    )


def split_pairs_of_words(evolution: Evolution) -> bool:
    """LLVM moves two floats of a struct as one 64-bit integer, which is then not aligned. Says if there were any."""

    def is_pair(inst: Inst) -> bool:
        if not isinstance(op := inst.op, ops.MemoryAccess) or (op.elem, op.lanes) != (ElemType.I64, 1):
            return False
        address = evolution.affine(inst.args[0])
        return bool(address and any(factor % op.size == WORD for _, factor in address.step.terms))

    pairs = set(filter(is_pair, evolution.iteration.function.insts()))
    if pairs:
        evolution.iteration.rewrite(ops.MemoryAccess, partial(_in_words, pairs))
    return bool(pairs)


def _in_words(chosen: set[Inst], b: Builder, inst: Inst) -> list[Value] | None:
    op = inst.op
    if inst not in chosen or not isinstance(op, ops.MemoryAccess):
        return None
    parts = [op.but(elem=ElemType.I32, lanes=1, offset=op.offset + at, proven=0) for at in range(0, op.size, WORD)]
    if isinstance(op, ops.LoadUnified):
        return [from_words(b, op.type, [b.emit(part, inst.args[0]) for part in parts])]
    for part, word in zip(parts, to_words(b, inst.args[1]), strict=True):
        b.do(part, inst.args[0], word)
    return []


def _are_separate(uses: list[_Use]) -> bool:
    """Whether every place that is written is always reached as one value. A narrow one, such as a flag, is not read."""
    written = {(use.start, use.end) for use in uses if use.is_store}
    clashes = (
        (use.start, use.end) != (start, end) or (use.op.size < WORD and not use.is_store)
        for use in uses
        for start, end in written
        if use.start < end and start < use.end
    )
    return not any(clashes)


def _promote(iteration: Iteration, clusters: list[_Cluster]) -> list[PromotedRange]:
    always = iteration.always_run()
    ranges: list[PromotedRange] = []
    accesses: dict[Inst, PromotedScalar] = {}
    for base, uses in clusters:
        scalars: dict[tuple[int, int, bool], PromotedScalar] = {}
        for use in uses:
            op = use.op
            is_signed = isinstance(op, ops.LoadUnified) and op.signed and op.size < WORD
            if (key := (use.start, op.size, is_signed)) not in scalars:
                load = ops.LoadUnified(op.elem, op.lanes, 0, op.memory, signed=is_signed)
                scalars[key] = PromotedScalar(load, use.start, iteration.new_param(Value(op.type)))
            accesses[use.inst] = scalars[key]
        ranges.append(
            PromotedRange(
                uses[0].op.memory,
                iteration.hold(base),
                lowest_sum=min(use.summand for use in uses),
                low=uses[0].start,
                high=max(use.end for use in uses),
                scalars=list(scalars.values()),
                is_speculative=not any(use.is_store or use.inst in always for use in uses),
            )
        )
    written = dict.fromkeys(scalar for inst, scalar in accesses.items() if not inst.results)
    starts = {scalar: scalar.input for scalar in accesses.values()}
    starts |= {scalar: iteration.new_param(scalar.input) for scalar in written}
    for scalar, after in _promote_to_the_end(iteration, accesses, starts, written).items():
        scalar.carried = Carried(starts[scalar], iteration.hold(scalar.input), after)
        iteration.carried.append(scalar.carried)
    return ranges


def _promote_to_the_end(
    iteration: Iteration,
    accesses: Mapping[Inst, Location],
    starts: Mapping[Location, Value],
    written: Iterable[Location],
) -> dict[Location, Held]:
    """Gives what each written location holds at the end of the iteration."""
    ends: dict[Location, Held] = {}

    def hold(b: Builder, end: Inst, variables: Mapping[Location, Variable]) -> None:
        ends.update({location: iteration.hold(variables[location].get()) for location in written})

    promote(iteration.module, iteration.function, accesses, lambda _: starts, ops.Return, hold)
    iteration.tidy()
    return ends


class LoopGlobal(Record):
    index: int
    input: Value  # the parameter with its value before the loop
    carried: Carried | None  # unless every iteration puts it back


def promote_globals(iteration: Iteration) -> list[LoopGlobal]:
    """Those that the iteration sets."""
    function = iteration.function
    sets = {inst.op.index: inst.args[0] for inst in function.insts() if isinstance(inst.op, ops.GlobalSet)}
    if not sets:
        return []
    params = {index: iteration.new_param(like) for index, like in sets.items()}
    found = []
    for index, after in _promote_to_the_end(iteration, global_accesses(function, [*sets]), params, params).items():
        if iteration[after] is params[index]:
            found.append(LoopGlobal(index, params[index], None))
        else:
            before = iteration.new_param(params[index])
            iteration.carried.append(Carried(params[index], iteration.hold(before), after))
            found.append(LoopGlobal(index, before, iteration.carried[-1]))
    return found


def promote_stack_pointer(iteration: Iteration, index: int) -> None:
    """Unlike other globals, it is assumed to be put back, so that the frames of callees are at fixed addresses."""
    accesses = global_accesses(iteration.function, [index])
    if len(accesses) < 2 and all(inst.results for inst in accesses):  # several reads must be seen to be one value
        return
    starts: dict[int, Value] = {}

    def read(b: Builder) -> dict[int, Value]:
        starts[index] = b.emit(ops.GlobalGet(index))
        return starts

    def test(b: Builder, end: Inst, variables: Mapping[int, Variable]) -> None:
        b.trap_if(b.apply("ne", variables[index].get(), starts[index]), SIDE_EXIT)  # folds if each frame is popped

    promote(iteration.module, iteration.function, accesses, read, ops.Return, test)
    iteration.tidy()


def forward_reloads(iteration: Iteration, ranges: Iterable[PromotedRange]) -> None:
    """Sees that a field which the loop loads again and again, such as its bound, is one value throughout.

    A store of a byte may alias anything, so LLVM reloads `image->width` after each, and passes the latest copy round
    the loop. Once the loads are promoted, every merge chooses between equal values. The loop itself starts with a copy
    from before, and a side exit tests that this is still what the field holds.
    """
    function = iteration.function
    fields = [scalar.input for promoted in ranges for scalar in promoted.scalars if not scalar.carried]
    if not fields:
        return
    incoming = incoming_edges(function.blocks)
    sources = {
        param: [edge.args[index] for _, edge in incoming[block]]
        for block in function.blocks[1:]
        for index, param in enumerate(block.params)
    }
    carrying = {carried.param: [iteration[carried.next]] for carried in iteration.locals}
    # One that is never given anything new, as where two pointers are swapped, is a source in its own right.
    sources |= {param: carrying[param] for param in _sole_sources(sources | carrying) if param in carrying}
    loaded = invariants(iteration).intersection(closure(fields, forward_flows(function)))
    same = {merge: value for merge, value in _sole_sources(sources).items() if value in loaded}
    if not same:
        return

    def prologue(b: Builder) -> None:
        scope = Scope.within(b, function.params)
        b.replacements.update({merge: scope(value) for merge, value in same.items()})
        for carried in (carried for carried in iteration.locals if carried.param in same):
            words = zip(
                to_words(b, scope(iteration[carried.start])), to_words(b, scope(same[carried.param])), strict=True
            )
            iteration.assume_not(b, b.any(*(b.apply("ne", *pair) for pair in words)))

    iteration.prepend(prologue)


def _sole_sources(sources: dict[Value, list[Value]]) -> dict[Value, Value]:
    """For each merge that, through any others, is given exactly one value."""
    takers: dict[Value, list[Value]] = {}
    for merge, values in sources.items():
        for value in values:
            takers.setdefault(value, []).append(merge)
    found: dict[Value, Value | None] = {}  # None where there are several
    pending: list[tuple[Value, Value | None]] = [(value, value) for value in takers if value not in sources]
    for given, source in pending:
        for merge in takers.get(given, ()):
            if merge not in found or found[merge] not in (source, None):
                found[merge] = None if merge in found else source
                pending.append((merge, found[merge]))
    return {merge: source for merge, source in found.items() if source}
