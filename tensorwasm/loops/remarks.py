"""Says of each export how much of its work is parallel, and of each loop that matters why it is not."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from ..abi.manifest import LoopRemark
from ..analysis.calls import CallGraph
from ..analysis.flows import closure, forward_flows
from ..analysis.loops import Loop
from ..diagnostics.libraries import is_allocator, is_service, is_sort, is_string_function
from ..diagnostics.places import Places
from ..diagnostics.remarks import main_copy
from ..errors import printable
from ..ir import ops
from ..ir.core import Block, Effect, Function
from ..passes.state import Compilation, FunctionRemark
from ..support.records import changed
from .bulk import is_bulk_loop
from .calls import returning_blocks
from .reasons import CONFLICTS

_MOST_LISTED = 1000  # loops, roughly, for one export: so many of the user's, and so many more of libraries
_MATMUL_DEPTH = 3  # a `matmul` stands for so many loops
_SEARCH_DEPTH = 0.5  # see `_is_search`. The likes of `strlen` count for as little
_INSIDE = "runs inside"

_Listed = dict[LoopRemark, None]


@dataclass
class _Work:
    """A loop's depth stands for its share of the work. The loops of a service do not count."""

    loops: _Listed = field(default_factory=dict)
    library_loops: _Listed = field(default_factory=dict)
    parallel_depth: float = 0
    serial_depth: float = 0
    short_depth: float = 0  # of loops that only count within another
    culprit: LoopRemark | None = None  # the deepest serial loop with nothing parallel inside it
    outermost: LoopRemark | None = None  # of the serial loops around the culprit
    has_parallel_bulk_memory: bool = False  # it has no depth, since the length may well be short

    def take_in(self, inner: _Work) -> None:
        self.loops |= inner.loops if len(self.loops) < _MOST_LISTED else {}
        self.library_loops |= inner.library_loops if len(self.library_loops) < _MOST_LISTED else {}
        self.parallel_depth = max(self.parallel_depth, inner.parallel_depth)
        self.short_depth = max(self.short_depth, inner.short_depth)
        self.has_parallel_bulk_memory |= inner.has_parallel_bulk_memory
        if inner.serial_depth > self.serial_depth:
            self.serial_depth, self.culprit, self.outermost = inner.serial_depth, inner.culprit, inner.outermost

    def repeated(self, remark: LoopRemark, depth: float = 1) -> _Work:
        if remark.parallel:
            return _Work(parallel_depth=max(self.parallel_depth, self.serial_depth, self.short_depth) + 1)
        listed = self.loops, self.library_loops
        if not self.parallel_depth:
            return _Work(
                *listed, 0, max(self.serial_depth, self.short_depth) + depth, 0, self.culprit or remark, remark
            )
        return _Work(
            *listed, self.parallel_depth + 1, self.serial_depth + bool(self.serial_depth), 0, self.culprit, remark
        )


def judge(c: Compilation, graph: CallGraph, found: Mapping[Function, Mapping[Loop, LoopRemark | None]]) -> None:
    """`found` has each function's loops, inner ones first, with None for one that does not matter."""
    work: dict[str, _Work] = {}
    places, declarations = c.places, c.module.declarations
    copies: defaultdict[Hashable, set[int]] = defaultdict(set)
    working = functools.cache(lambda: _working_functions(c))

    def of_calls(blocks: list[Block], warm: set[Block]) -> _Work:
        total = _Work()
        for inst in (inst for block in blocks if block in warm for inst in block.insts):
            if isinstance(inst.op, ops.Call):
                total.take_in(work.get(inst.op.callee, _Work()))
            elif isinstance(inst.op, ops.MatrixProduct):
                total.take_in(_Work(parallel_depth=_MATMUL_DEPTH))
        return total

    def around(inner: _Work, remark: LoopRemark, depth: float = 1) -> _Work:
        place = places.loop_place(remark.offset or 0)
        is_users = place.is_users and not is_allocator(place.function or "")
        counts = is_users or declarations.function_index_at(place.offset) in working()
        library_name = "" if is_users else place.function or ""
        is_bytewise = is_string_function(library_name)
        if not counts:
            total = inner
        elif not remark.parallel:
            total = inner.repeated(remark, _SEARCH_DEPTH if is_bytewise else depth)
        elif is_bytewise or is_sort(library_name):  # such a loop is most often short
            total = _Work(has_parallel_bulk_memory=True)
        else:  # without lines, an inner loop's copies would each be listed
            total = inner.repeated(remark)
            reason = f"{_INSIDE} {places.name_loop(remark.offset)}, which is parallel"
            with_lines = (loop.offset for loop in inner.loops if places.loop_place(loop.offset or 0).line)
            total.loops = dict.fromkeys(LoopRemark(offset, True, reason) for offset in with_lines)
        (total.loops if is_users else total.library_loops)[remark] = None
        return total

    for function in graph.functions:
        warm, loops = set(returning_blocks(function)), found.get(function, {})
        in_loops = {block for loop in loops for block in loop.own_blocks}
        total = of_calls([block for block in function.blocks if block not in in_loops], warm)
        own = {loop: of_calls(loop.own_blocks, warm) for loop in loops}
        offsets = {loop: loop.offset(declarations) or 0 for loop in loops}
        sources = {loop: places.source_loop(offset) for loop, offset in offsets.items()}
        idle = set(_idle_copies(loops, sources))
        for loop, remark in loops.items():
            copies[sources[loop]].add(offsets[loop])
            result = own[loop]
            if remark and loop.header in warm and loop not in idle:
                is_search = not remark.parallel and _is_search(function, loop)
                result = around(result, remark, _SEARCH_DEPTH if is_search else 1)
            elif not remark and loop.parent and loop.header in warm and places.place(offsets[loop]).is_users:
                result.short_depth += 1
            (own[loop.parent] if loop.parent else total).take_in(result)
        total.has_parallel_bulk_memory |= bool(loops) and is_bulk_loop(function)
        if function in graph.recursive and function.traits.index is not None:
            offset = declarations.functions[function.traits.index].start
            total = around(total, LoopRemark(offset, False, "stays serial: it is a recursion"))
        work[function.name] = total
    for entry in c.entries("call"):
        assert entry.traits.index is not None
        total = work[entry.name]
        listed = _each_once(places, [*total.loops, *total.library_loops], copies)
        c.remarks[entry.traits.index] = _summary(places, total, listed)


def _working_functions(c: Compilation) -> set[int]:
    """The user's, and all that they call but services. So `memcpy` is not among them if only `printf` calls it."""
    functions = c.module.declarations.functions
    places = {index: c.places.place(functions[index].start) for index in c.callees}

    def is_working(index: int) -> bool:
        name = places[index].function or ""
        if places[index].is_users:
            return not is_allocator(name)
        return not is_service(name) and name != f"func[{index}]"

    working = set(filter(is_working, places))
    callees = {index: c.callees[index] & working for index in working}
    exported = {export.index for export in c.module.declarations.exports if export.kind == "function"}
    return set(closure([index for index in working if places[index].is_users or index in exported], callees))


def _idle_copies(loops: Mapping[Loop, LoopRemark | None], sources: Mapping[Loop, Hashable]) -> Iterator[Loop]:
    """A vector loop leaves little to its scalar copy, unless their accesses conflict: then LLVM's own test skips it."""

    def has_vectors(loop: Loop) -> bool:
        insts = (inst for block in loop.blocks() for inst in block.insts)
        return any(isinstance(inst.op, ops.MemoryAccess) and inst.op.lanes > 1 for inst in insts)

    versions: defaultdict[Hashable, dict[Loop, LoopRemark]] = defaultdict(dict)
    for loop, remark in loops.items():
        if remark:
            versions[sources[loop], loop.parent][loop] = remark
    for group in versions.values():
        if len(group) > 1 and (vector := list(filter(has_vectors, group))):
            scalar = [loop for loop in group if loop not in vector]
            yield from vector if any(group[loop].reason.endswith(CONFLICTS) for loop in scalar) else scalar


def _each_once(
    places: Places, loops: Iterable[LoopRemark], copies: Mapping[Hashable, set[int]]
) -> tuple[LoopRemark, ...]:
    """One for each loop of the source, whose other copies were inlined elsewhere or made for another case."""
    groups: defaultdict[Hashable, list[LoopRemark]] = defaultdict(list)
    for loop in sorted(loops, key=lambda loop: (loop.reason.startswith(_INSIDE), loop.offset or 0)):
        groups[places.source_loop(loop.offset or 0)].append(loop)
    merged = []
    for source, group in groups.items():
        main, offsets = main_copy(group), tuple(sorted(copies.get(source, ())))
        merged.append(changed(main, reason=places.with_lines(main.reason), copies=offsets if len(offsets) > 1 else ()))
    return tuple(sorted(merged, key=lambda loop: loop.offset or 0))


def _is_search(function: Function, loop: Loop) -> bool:
    """It follows links, and neither stores nor counts. So does an allocator that has no name, or has been inlined."""
    insts = loop.own_insts()
    effects = [inst.op for inst in insts if inst.op.effect in (Effect.READS, Effect.ACTS)]
    if loop.children or not effects or not all(isinstance(op, ops.LoadUnified) for op in effects):
        return False
    computed = {inst for inst in insts if inst.op.effect is Effect.PURE}
    flows = forward_flows(function, computed.__contains__, loop.own_blocks)
    sums = [inst.result for inst in insts if isinstance(inst.op, ops.VecAdd | ops.VecSub)]
    return not any(total in closure(flows.get(total, ()), flows) for total in sums)


def _summary(places: Places, work: _Work, loops: tuple[LoopRemark, ...]) -> FunctionRemark:
    def told(loop: LoopRemark) -> str:
        return f"{places.name_loop(loop.offset)} {places.with_lines(loop.reason)}"

    if not work.culprit and not work.parallel_depth and work.has_parallel_bulk_memory:
        return FunctionRemark("parallel: a long fill or copy is spread", loops)
    if not work.culprit:
        return FunctionRemark("parallel" if work.parallel_depth else "no loop of its own matters", loops)
    is_serial = work.serial_depth >= work.parallel_depth
    share = "mostly parallel" if not is_serial else "partly serial" if work.parallel_depth else "serial"
    summary = f"{share}: {told(work.culprit)}"
    # Fixing either would do, and the outer one is often the easier.
    if work.outermost and work.outermost.reason != work.culprit.reason:
        summary += f". Around it, {told(work.outermost)}"
    return FunctionRemark(summary, loops, is_serial)


def serial_exports(c: Compilation) -> Iterator[str]:
    """A warning for each. A function of numbers alone that can be mapped is most likely meant to be."""
    graph = CallGraph(c.module, c.mappable)
    with_arrays = graph.reaching_op(
        lambda inst: (
            isinstance(inst.op, ops.StoreUnified | ops.LoadUnified) and not inst.op.proven and inst.op.space == "linear"
        )
    )
    meant_for_map = {entry.traits.index for entry in c.mappable if entry not in with_arrays}
    for export in c.module.declarations.exports:
        remark = c.remarks.get(export.index) if export.kind == "function" else None
        is_excused = (
            c.options.serial
            or export.name == "_initialize"
            or (export.index in meant_for_map and not c.options.require_parallel)
        )
        if remark and remark.is_serial and not is_excused:
            yield f"{printable(export.name)} is {remark.summary}"
