"""Says of each export how much of its work is parallel, and of each loop that matters why it is not."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ...errors import printable
from ...ir import ops
from ...ir.calls import CallGraph
from ...ir.core import Block, Effect, Function
from ...ir.loops import Loop
from ...manifest import LoopVerdict
from ..flows import closure, forward_flows
from ..state import Compilation, Verdict
from .bulk import is_bulk_loop
from .calls import returning_blocks

_MOST_LISTED = 100  # loops, roughly, for one export
_PRODUCT_DEPTH = 3  # a `matmul` stands for so many loops
_SEARCH_DEPTH = 0.5  # see `_is_search`
_ALLOCATORS = re.compile(r"dlmalloc|^(dl)?(malloc|calloc|realloc|free|dispose_chunk)$|^~lib/rt/")


@dataclass
class _Work:
    """A loop's depth stands for its share of the work. Short loops do not count."""

    loops: dict[LoopVerdict, None] = field(default_factory=dict)
    parallel_depth: float = 0
    serial_depth: float = 0
    culprit: LoopVerdict | None = None  # the deepest serial loop with nothing parallel inside it
    outermost: LoopVerdict | None = None  # of the serial loops around the culprit
    spreads_bulk_memory: bool = False  # it has no depth, since the length may well be short

    def take_in(self, inner: _Work) -> None:
        self.loops |= inner.loops if len(self.loops) < _MOST_LISTED else {}
        self.parallel_depth = max(self.parallel_depth, inner.parallel_depth)
        self.spreads_bulk_memory |= inner.spreads_bulk_memory
        if inner.serial_depth > self.serial_depth:
            self.serial_depth, self.culprit, self.outermost = inner.serial_depth, inner.culprit, inner.outermost

    def repeated(self, verdict: LoopVerdict, depth: float = 1) -> _Work:
        if verdict.parallel:
            return _Work({verdict: None}, max(self.parallel_depth, self.serial_depth) + 1)
        loops = {verdict: None, **self.loops} if len(self.loops) < _MOST_LISTED else self.loops
        if not self.parallel_depth:
            return _Work(loops, 0, self.serial_depth + depth, self.culprit or verdict, verdict)
        return _Work(loops, self.parallel_depth + 1, self.serial_depth + bool(self.serial_depth), self.culprit, verdict)


def judge(c: Compilation, graph: CallGraph, found: Mapping[Function, Mapping[Loop, LoopVerdict | None]]) -> None:
    """`found` has each function's loops, inner ones first, with None for one that does not matter."""
    work: dict[str, _Work] = {}

    def of_calls(blocks: list[Block], warm: set[Block]) -> _Work:
        total = _Work()
        for inst in (inst for block in blocks if block in warm for inst in block.insts):
            if isinstance(inst.op, ops.Call):
                total.take_in(work.get(inst.op.callee, _Work()))
            elif isinstance(inst.op, ops.MatrixProduct):
                total.take_in(_Work(parallel_depth=_PRODUCT_DEPTH))
        return total

    for function in graph.functions:
        warm, loops = set(returning_blocks(function)), found.get(function, {})
        in_loops = {block for loop in loops for block in loop.own_blocks}
        total = of_calls([block for block in function.blocks if block not in in_loops], warm)
        own = {loop: of_calls(loop.own_blocks, warm) for loop in loops}
        for loop, verdict in loops.items():
            matters = verdict and loop.header in warm and not _is_in_allocator(c, verdict)
            result = own[loop]
            if verdict and matters:
                is_search = not verdict.parallel and _is_search(function, loop)
                result = result.repeated(verdict, _SEARCH_DEPTH if is_search else 1)
            (own[loop.parent] if loop.parent else total).take_in(result)
        total.spreads_bulk_memory |= bool(loops) and is_bulk_loop(function)
        if function in graph.recursive and function.traits.index is not None:
            offset = c.module.declarations.functions[function.traits.index].start
            total = total.repeated(LoopVerdict(offset, False, "stays serial: it is a recursion"))
        work[function.name] = total
    for entry in c.entries("call"):
        assert entry.traits.index is not None
        c.verdicts[entry.traits.index] = _verdict(work[entry.name])


def _is_in_allocator(c: Compilation, loop: LoopVerdict) -> bool:
    """Such a loop searches a short list, and is not the user's to mend."""
    return bool(_ALLOCATORS.search(c.module.declarations.function_at(loop.offset) or ""))


def _is_search(function: Function, loop: Loop) -> bool:
    """It follows links, and neither stores nor counts. So does an allocator that has no name, or has been inlined."""
    insts = [inst for block in loop.own_blocks for inst in block.insts]
    effects = [inst.op for inst in insts if inst.op.effect in (Effect.READS, Effect.ACTS)]
    if loop.children or not effects or not all(isinstance(op, ops.LoadUnified) for op in effects):
        return False
    computed = {inst for inst in insts if inst.op.effect is Effect.PURE}
    flows = forward_flows(function, computed.__contains__, loop.own_blocks)
    sums = [inst.result for inst in insts if isinstance(inst.op, ops.VecAdd | ops.VecSub)]
    return not any(total in closure(flows.get(total, ()), flows) for total in sums)


def _verdict(work: _Work) -> Verdict:
    loops = tuple(sorted(work.loops, key=lambda loop: loop.offset or 0))
    if not work.culprit and not work.parallel_depth and work.spreads_bulk_memory:
        return Verdict("parallel: a long fill or copy is spread", loops)
    if not work.culprit:
        return Verdict("parallel" if work.parallel_depth else "no loop of its own matters", loops)
    is_serial = work.serial_depth >= work.parallel_depth
    share = "mostly parallel" if not is_serial else "partly serial" if work.parallel_depth else "serial"
    summary = f"{share}: the loop{_place(work.culprit)} {work.culprit.reason}"
    # Mending either would do, and the outer one is often the easier.
    if work.outermost and work.outermost.reason != work.culprit.reason:
        summary += f". Around it, the loop{_place(work.outermost)} {work.outermost.reason}"
    return Verdict(summary, loops, is_serial)


def _place(loop: LoopVerdict) -> str:
    return "" if loop.offset is None else f" at offset {loop.offset:#x}"


def serial_exports(c: Compilation) -> Iterator[str]:
    """A warning for each. A function of numbers alone that can be mapped is most likely meant to be."""
    graph = CallGraph(c.module, c.entries("map"))
    with_arrays = graph.reaching_op(
        lambda inst: (
            isinstance(inst.op, ops.StoreUnified | ops.LoadUnified) and not inst.op.proven and inst.op.space == "linear"
        )
    )
    meant_for_map = {entry.traits.index for entry in c.entries("map") if entry not in with_arrays}
    for export in c.module.declarations.exports:
        verdict = c.verdicts.get(export.index) if export.kind == "function" else None
        is_excused = (
            c.options.serial
            or export.name == "_initialize"
            or (export.index in meant_for_map and not c.options.require_parallel)
        )
        if verdict and verdict.is_serial and not is_excused:
            yield f"{printable(export.name)} is {verdict.summary}"
