"""Takes memory at addresses that the loop does not change into registers.

A cell that is only read, such as a bound or a pointer in a struct, becomes an input. One that is written, such as a
stack slot or `*sum`, becomes a carried value. The guard loads and stores them, and tests that nothing else writes them.

Takes the globals that an iteration sets into registers. The guard reads them before the loop, and sets them after.

AssemblyScript keeps a module's variables in globals, and its `sin` and `cos` pass a result through one.

Sees that a field which a loop loads again and again, such as its bound, is one value throughout.

A store of a byte may alias anything, so LLVM reloads `image->width` after each, and passes the latest copy round the
loop. Once `cells` has taken the loads out, every merge chooses between equal values. The loop itself starts with a copy
from before, and the guard tests that this is still what the field holds.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ..analysis.flows import closure, forward_flows
from ..analysis.slices import Scope, is_pure
from ..ir import ops
from ..ir.builder import Builder, Variable
from ..ir.cfg import incoming_edges
from ..ir.core import Inst, Value, constant
from ..ir.folding import split_constant
from ..ir.types import I32, ElemType, Type
from ..ir.words import from_words, to_words
from ..support.records import Record
from .evolution import invariants
from .iteration import SIDE_EXIT, Carried, Held, Iteration

NEARBY = 64  # bytes between fixed places that are tested as one
_WORD = 4
_MAX_DISTANCE = 1 << 32
_MAX_ROUNDS = 3  # a cell may hold the address of another


@dataclass
class PromotedScalar:
    load: ops.LoadUnified
    start: int  # from the base
    input: Value  # the parameter with its content before the loop
    carried: Carried | None = None


@dataclass
class PromotedRange:
    """Cells close to each other, from `low` to `high` bytes after `base`."""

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
        return self.is_private or any(cell.carried for cell in self.scalars)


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


_Run = tuple[Value, list[_Use]]  # uses close to each other, and their base


def promote_memory(iteration: Iteration) -> list[PromotedRange]:
    """The guard must load the regions in this order."""
    regions: list[PromotedRange] = []
    for _ in range(_MAX_ROUNDS):
        runs = list(_runs(iteration))
        if mixed := {use.inst for _, run in runs if _is_mixed(run) for use in run if use.op.size > _WORD}:
            iteration.rewrite(ops.MemoryAccess, partial(_in_words, mixed))
            runs = list(_runs(iteration))
        if not (clusters := list(_clusters(iteration, runs))):
            break
        regions += _promote(iteration, clusters)
    return regions


def _runs(iteration: Iteration) -> Iterator[_Run]:
    fixed = invariants(iteration)
    by_base: defaultdict[tuple[int, Value], list[_Use]] = defaultdict(list)
    for inst in iteration.function.insts():
        if isinstance(op := inst.op, ops.MemoryAccess):
            base, summand = split_constant(inst.args[0])
            if (bits := base.bits) is not None:
                base, summand = constant(base.type, 0), bits
            if (base.bits is not None or base in fixed) and abs(summand) + op.offset < _MAX_DISTANCE:
                by_base[op.memory, base].append(_Use(inst, op, summand))
    for (_, base), uses in by_base.items():
        runs: list[list[_Use]] = []
        for use in sorted(uses, key=lambda use: use.start):
            if not runs or use.start - runs[-1][-1].end > NEARBY:
                runs.append([])
            runs[-1].append(use)
        yield from ((base, run) for run in runs)


def _clusters(iteration: Iteration, runs: list[_Run]) -> Iterator[_Run]:
    """What is only read must have the type of an address. If it may be skipped, it must steer the iteration too."""
    always, steering = (iteration.always_run(), _steering(iteration)) if runs else (set(), {})
    for base, run in runs:
        if any(use.is_store for use in run):
            yield from [(base, run)] * _are_separate(run)
        elif read := [u for u in run if u.op.type is base.type and (u.inst in always or u.inst.result in steering)]:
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
        (use.start - uses[0].start) % _WORD == use.op.size % _WORD == 0 for use in uses
    )


def _in_words(chosen: set[Inst], b: Builder, inst: Inst) -> list[Value] | None:
    op = inst.op
    if inst not in chosen or not isinstance(op, ops.MemoryAccess):
        return None
    parts = [op.but(elem=ElemType.I32, lanes=1, offset=op.offset + at, proven=0) for at in range(0, op.size, _WORD)]
    if isinstance(op, ops.LoadUnified):
        return [from_words(b, op.type, [b.emit(part, inst.args[0]) for part in parts])]
    for part, word in zip(parts, to_words(b, inst.args[1]), strict=True):
        b.do(part, inst.args[0], word)
    return []


def _are_separate(uses: list[_Use]) -> bool:
    """Whether every place that is written is a whole value, and always reached as one."""
    written = {(use.start, use.end) for use in uses if use.is_store}
    clashes = (
        (use.start, use.end) != (start, end) or use.op.size < _WORD
        for use in uses
        for start, end in written
        if use.start < end and start < use.end
    )
    return not any(clashes)


def _promote(iteration: Iteration, clusters: list[_Run]) -> list[PromotedRange]:
    regions, cell_of, always = [], {}, iteration.always_run()
    for base, uses in clusters:
        lowest_sum, high = min(use.summand for use in uses), max(use.end for use in uses)
        regions.append(
            region := PromotedRange(uses[0].op.memory, iteration.hold(base), lowest_sum, uses[0].start, high)
        )
        region.is_speculative = not any(use.is_store or use.inst in always for use in uses)
        cells: dict[object, PromotedScalar] = {}
        for use in uses:
            op = use.op
            key = (use.start, op.size, op.size < 4 and getattr(op, "signed", False))
            if key not in cells:
                load = ops.LoadUnified(op.elem, op.lanes, 0, op.memory, signed=key[2])
                cells[key] = PromotedScalar(load, use.start, iteration.new_param(Value(op.type)))
            cell = cell_of[use.inst] = cells[key]
            if use.is_store and not cell.carried:
                cell.carried = Carried(iteration.new_param(cell.input), iteration.hold(cell.input), next=-1)
        region.scalars += cells.values()
    everything = [cell for region in regions for cell in region.scalars]
    variables: dict[Value, Variable] = {}

    def start(b: Builder) -> None:
        variables.update({c.input: Variable(b, c.carried.param if c.carried else c.input) for c in everything})

    def follow(b: Builder, inst: Inst) -> Sequence[Value] | None:
        if iteration.is_end(inst):
            for cell in everything:
                if cell.carried:
                    cell.carried = replace(cell.carried, next=iteration.hold(variables[cell.input].get()))
                    iteration.carried.append(cell.carried)
        if inst not in cell_of:
            return None
        cell = cell_of[inst]
        if isinstance(inst.op, ops.LoadUnified):
            return [b.bitcast(variables[cell.input].get(), inst.op.type)]
        variables[cell.input].set(b.bitcast(inst.args[1], Type(str(cell.input.type))))
        return []

    iteration.rewrite((ops.MemoryAccess, ops.Return), follow, start)
    return regions


@dataclass(frozen=True)
class LoopGlobal:
    index: int
    input: Value  # the parameter with its value before the loop
    carried: Carried | None  # unless every iteration puts it back


def promote_globals(iteration: Iteration) -> list[LoopGlobal]:
    sets = {inst.op.index: inst.args[0] for inst in iteration.function.insts() if isinstance(inst.op, ops.GlobalSet)}
    if not sets:
        return []
    params = {index: iteration.new_param(like) for index, like in sets.items()}
    variables: dict[int, Variable] = {}
    nexts: dict[int, int] = {}

    def start(b: Builder) -> None:
        variables.update({index: Variable(b, param) for index, param in params.items()})

    def follow(b: Builder, inst: Inst) -> list[Value] | None:
        op = inst.op
        if iteration.is_end(inst):
            nexts.update({index: iteration.hold(variable.get()) for index, variable in variables.items()})
        if isinstance(op, ops.GlobalSet):
            variables[op.index].set(inst.args[0])
            return []
        return [variables[op.index].get()] if isinstance(op, ops.GlobalGet) and op.index in variables else None

    iteration.rewrite((ops.GlobalGet, ops.GlobalSet, ops.Return), follow, start)
    found = []
    for index, param in params.items():
        if iteration[nexts[index]] is param:
            found.append(LoopGlobal(index, param, None))
        else:
            before = iteration.new_param(param)
            iteration.carried.append(Carried(param, iteration.hold(before), nexts[index]))
            found.append(LoopGlobal(index, before, iteration.carried[-1]))
    return found


def forward_reloads(iteration: Iteration, regions: Iterable[PromotedRange]) -> None:
    function = iteration.function
    fields = [cell.input for region in regions for cell in region.scalars if not cell.carried]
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
        b.offset = iteration.offset
        scope = Scope(b, {param: param for param in function.params})
        b.replacements.update({merge: scope(value) for merge, value in same.items()})
        for carried in (carried for carried in iteration.locals if carried.param in same):
            words = zip(
                to_words(b, scope(iteration[carried.start])), to_words(b, scope(same[carried.param])), strict=True
            )
            differs = b.any(*(b.apply("ne", *pair) for pair in words))
            b.trap_if(differs, SIDE_EXIT)
            iteration.limits.append(iteration.hold(b.select(differs, constant(I32, 0), -1)))

    iteration.rewrite((), lambda *_: None, prologue)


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
