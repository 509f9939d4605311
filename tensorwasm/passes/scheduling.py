"""Keeps loads near the arithmetic that uses them, in kernels and maps that would otherwise take many registers.

LLVM's code for Wasm parts the two in two ways. The assembler mends some of that, but it cannot move a checked load,
which may be a call.

- In `s = x[0] + ... + x[31]; if (i < n) y[i] = s`, it sinks the additions into the `if` and leaves the loads before
  it. `hoist_consumers` brings the additions back, where that leaves fewer values live at the branch.
- Wasm is a stack machine, so it pushes the last term first, and all 32 are live before the first addition.
  `schedule_loads` sorts each *run* of arithmetic and loads by the longest chain of uses that follows an instruction,
  so that everything happens as late as it can. That order is kept if fewer values are live at its peak.

No load passes a store or a trap. If several loads of a run would trap, any of them may be the one that is reported.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby

from ..analysis.loops import find_loops
from ..analysis.slices import backward_slice
from ..ir import ops
from ..ir.cfg import Dominators, defining_blocks
from ..ir.core import Block, Effect, Function, Inst, Value
from ..ir.types import BITS, FragmentType
from .state import Compilation

_FEW_WORDS = 16  # that are live at once. So many do no harm


def _thread_functions(c: Compilation) -> list[Function]:
    return [function for function in c.functions() if function.traits.threaded and function.traits.role != "grid"]


def hoist_consumers(c: Compilation) -> None:
    for function in _thread_functions(c):
        if crowded := [block for block in function.blocks if _words(_loaded(block)) > _FEW_WORDS]:
            hoister = _Hoister(function)
            for block in crowded:
                hoister.hoist_into(block)


def _loaded(block: Block) -> list[Value]:
    return [inst.result for inst in block.insts if isinstance(inst.op, ops.LoadUnified)]


class _Hoister:
    def __init__(self, function: Function) -> None:
        self._dominators = Dominators(function)
        self._home = defining_blocks(function.blocks)
        self._loop = {block: loop for loop in find_loops(function, self._dominators) for block in loop.own_blocks}
        self._users: defaultdict[Value, list[Inst]] = defaultdict(list)
        for inst in function.insts():
            for value in inst.uses():
                self._users[value].append(inst)

    def hoist_into(self, block: Block) -> None:
        own = set(block.insts[:-1])
        leaving = [value for value in _loaded(block) if not own.issuperset(self._users[value])]
        moved = dict.fromkeys(self._consumers(block, leaving))
        own.update(moved)
        results = leaving + [inst.result for inst in moved]
        still_leaving = [value for value in results if not own.issuperset(self._users[value])]
        if _words(leaving) - _words(still_leaving) <= _FEW_WORDS // 2:
            return
        for source in dict.fromkeys(self._home[inst.result] for inst in moved):
            source.insts = [inst for inst in source.insts if inst not in moved]
        block.insts[-1:-1] = moved
        self._home.update((inst.result, block) for inst in moved)

    def _consumers(self, block: Block, loaded: list[Value]) -> list[Inst]:
        """The arithmetic on these values that could run at the end of the block, with the rest that it needs."""
        dominates, loop = self._dominators.dominates, self._loop.get(block)
        ready: set[Inst | None] = set()
        dependent = dict.fromkeys(loaded)
        for below in self._dominators.preorder:
            if below is block or self._loop.get(below) is not loop or not dominates(block, below):
                continue
            for inst in filter(_is_harmless, below.insts):
                if all(v.bits is not None or v.inst in ready or dominates(self._home[v], block) for v in inst.args):
                    ready.add(inst)
                    if not dependent.keys().isdisjoint(inst.args):
                        dependent[inst.result] = None
        return backward_slice(dependent, (), ready.__contains__)[0]


def _is_harmless(inst: Inst) -> bool:
    """Arithmetic, but for an integer division, which must stay behind the test of its divisor."""
    op = inst.op
    return isinstance(op, ops.Convert) or (isinstance(op, ops.Lanewise) and op.operation[:4] not in ("div_", "rem_"))


def schedule_loads(c: Compilation) -> None:
    for function in _thread_functions(c):
        for block in function.blocks:
            if _loaded(block):
                _schedule(block)


def _can_move(inst: Inst) -> bool:
    return inst.op.effect is Effect.PURE or isinstance(inst.op, ops.LoadUnified)


def _schedule(block: Block) -> None:
    insts, block.insts = block.insts, []
    for can_move, group in groupby(insts, _can_move):
        run = list(group)
        if can_move and _peak(run) > _FEW_WORDS:
            run = min(run, _as_late_as_possible(run), key=_peak)
        block.insts += run


def _as_late_as_possible(run: list[Inst]) -> list[Inst]:
    levels = dict.fromkeys(run, 0)
    for inst in reversed(run):
        for arg in inst.args:
            if arg.inst in levels:
                levels[arg.inst] = max(levels[arg.inst], levels[inst] + 1)
    return sorted(run, key=lambda inst: -levels[inst])


def _peak(run: list[Inst]) -> int:
    """The most words that are live between an instruction of the run and a later one."""
    inside = set(run)
    live: set[Value] = set()
    words = peak = 0
    for inst in reversed(run):
        words -= _words(live.intersection(inst.results))
        needed = {arg for arg in inst.args if arg.inst in inside} - live
        words += _words(needed)
        live |= needed
        peak = max(peak, words)
    return peak


def _words(values: Iterable[Value]) -> int:
    return sum(v.type.registers if isinstance(v.type, FragmentType) else BITS[v.type] // 32 for v in values)
