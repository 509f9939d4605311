"""The structure of a function body, and the locals that are live at each of its labels.

This reads Wasm itself and not the IR, since a hosted function may use anything that wasmtime runs. Sets of locals are
bit masks. Liveness is the usual backward dataflow, over the runs of instructions between two pieces of control.
"""

from __future__ import annotations

import bisect
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ..abi.declarations import Signature, ValueType
from ..wasm import Module
from ..wasm.code import read_body

NUMBERS: tuple[ValueType, ...] = ("i32", "i64", "f32", "f64", "v128")
OPENERS = ("block", "loop", "if", "try_table")
CALLS = ("call", "return_call")
INDIRECT_CALLS = ("call_indirect", "return_call_indirect", "call_ref", "return_call_ref")

_CONDITIONAL = ("br_if", "br_on_null", "br_on_non_null", "br_on_cast", "br_on_cast_fail")
_ENDING = (
    "return",
    "unreachable",
    "throw",
    "throw_ref",
    *(name for name in CALLS + INDIRECT_CALLS if "return" in name),
)
_CONTROL = frozenset((*OPENERS, *_CONDITIONAL, *_ENDING, *CALLS, *INDIRECT_CALLS, "br", "br_table", "else", "end"))
_SETTING = frozenset(("local.set", "local.tee"))
_SETTING_OR_CONTROL = _SETTING | _CONTROL
_MOST_PASSES = 40  # of liveness, which takes one for each level of loops


class TooDeep(Exception):
    """Its loops are nested too deeply for liveness to be worth finding."""


@dataclass(eq=False, slots=True)
class Construct:
    """A block, a loop, an `if`, a `try_table` or the whole function. `start` and `end` number instructions."""

    kind: str
    start: int
    depth: int
    signature: Signature
    loop: Construct | None  # the innermost loop around it
    catches: tuple[Construct, ...] = ()  # where an exception inside it may lead
    end: int = 0
    live: int = 0  # at its label
    live_after: int = 0
    live_otherwise: int | None = None  # at the start of an `else` arm
    # Only of a loop, with the loops inside it:
    mentioned: int = 0
    assigned: int = 0
    height: int = 1
    inner: tuple[Construct, ...] = ()

    @property
    def label_types(self) -> tuple[ValueType, ...]:
        return self.signature.params if self.kind == "loop" else self.signature.results


class Body:
    def __init__(self, module: Module, index: int) -> None:
        self.module = module
        self.index = index
        self.function = function = module.declarations.functions[index]
        self.runs, self.instructions = read_body(module.binary, function)
        runs = [(1, type_) for type_ in function.signature.params] + self.runs
        self._local_ends = list(itertools.accumulate(count for count, _ in runs))
        self._local_types = [type_ for _, type_ in runs]
        self.numbers = 0  # the locals that are no references
        for (count, type_), end in zip(runs, self._local_ends, strict=True):
            if type_ in NUMBERS:
                self.numbers |= (1 << end) - (1 << end - count)
        self.outermost = Construct("function", -1, 0, _giving(function.signature.results), None)
        self.loops: list[Construct] = []
        self.constructs: dict[int, Construct] = {}  # by the number of the instruction that opens it
        self.targets: dict[int, tuple[Construct, ...]] = {}  # of each branch, and of each `try_table`
        self.around: dict[int, Construct] = {}  # the innermost construct that each of those lies in
        self.calls: list[int] = []
        self.assignments: defaultdict[int, list[int]] = defaultdict(list)  # where each local is set, in order
        self._steps: list[tuple[int, int, str, Any]] = []  # what a run reads first and sets, then the control after it
        self._read()

    @property
    def local_count(self) -> int:
        return self._local_ends[-1] if self._local_ends else 0

    def local_type(self, local: int) -> ValueType:
        return self._local_types[bisect.bisect_right(self._local_ends, local)]

    def typed(self, mask: int) -> tuple[tuple[int, ValueType], ...]:
        return tuple([(local, self.local_type(local)) for local in locals_in(mask)])

    def span(self, position: int) -> tuple[int, int]:
        """The bytes of an instruction."""
        is_last = position + 1 == len(self.instructions)
        return self.instructions[position][0], self.function.end if is_last else self.instructions[position + 1][0]

    def assignments_between(self, local: int, start: int, end: int) -> list[int]:
        places = self.assignments.get(local, [])
        return places[bisect.bisect_left(places, start) : bisect.bisect_left(places, end)]

    def _read(self) -> None:
        stack, loop, read, assigned = [self.outermost], None, 0, 0
        for position, (_, opcode, immediate) in enumerate(self.instructions):
            if (name := opcode.name) == "local.get":
                read |= 1 << immediate & ~assigned
            elif name not in _SETTING_OR_CONTROL:
                continue
            elif name in _SETTING:
                assigned |= 1 << immediate
                self.assignments[immediate].append(position)
            elif step := self._control(stack, position, name, immediate):
                kind, subject = step
                self._steps.append((read, assigned, kind, subject))
                if loop is not None:
                    loop.mentioned |= read | assigned
                    loop.assigned |= assigned
                read = assigned = 0
                if name == "loop":
                    loop = subject
                elif name == "end" and subject.kind == "loop" and (loop := subject.loop):
                    loop.mentioned |= subject.mentioned
                    loop.assigned |= subject.assigned
                    loop.height = max(loop.height, subject.height + 1)

    def _control(self, stack: list[Construct], position: int, name: str, immediate: Any) -> tuple[str, Any] | None:
        """The step that liveness must take for it, if any."""
        top = stack[-1]
        if name == "end":
            top.end = position
            return name, stack.pop()
        if name == "else":
            return name, top
        if name in OPENERS:
            return "open", self._open(stack, position, name, immediate)
        if name in CALLS or name in INDIRECT_CALLS:
            self.calls.append(position)
            if name not in _ENDING:
                return ("fork", top.catches) if top.catches else None
        if name in _ENDING and name != "return":
            return "jump", top.catches
        labels = (top.depth,) if name == "return" else immediate if name == "br_table" else (immediate,)
        self.targets[position], self.around[position] = tuple(stack[-1 - label] for label in labels), top
        return "fork" if name in _CONDITIONAL else "jump", self.targets[position]

    def _open(self, stack: list[Construct], position: int, kind: str, block_type: Any) -> Construct:
        top, catches = stack[-1], stack[-1].catches
        if kind == "try_table":
            block_type, labels = block_type
            self.targets[position], self.around[position] = tuple(stack[-1 - label] for label in labels), top
            catches = tuple(dict.fromkeys(catches + self.targets[position]))
        signature = self.module.types[block_type] if isinstance(block_type, int) else _giving(block_type)
        around = top if top.kind == "loop" else top.loop
        self.constructs[position] = construct = Construct(kind, position, len(stack), signature, around, catches)
        stack.append(construct)
        if kind == "loop":
            self.loops.append(construct)
            if around:
                around.inner += (construct,)
        return construct

    def find_live_locals(self) -> None:
        for _ in range(_MOST_PASSES):
            has_changed, live = False, 0
            for read, assigned, kind, subject in reversed(self._steps):
                if kind == "end":
                    subject.live_after, subject.live_otherwise = live, None
                    if subject.kind != "loop":
                        subject.live = live
                elif kind == "else":
                    subject.live_otherwise, live = live, subject.live_after
                elif kind != "open":
                    live = live if kind == "fork" else 0
                    for target in subject:
                        live |= target.live
                elif subject.kind == "if":
                    live |= subject.live_after if subject.live_otherwise is None else subject.live_otherwise
                elif subject.kind == "loop":
                    has_changed |= subject.live != live
                    subject.live = live
                live = live & ~assigned | read
            if not has_changed:
                return
        raise TooDeep

    def reachable(self, construct: Construct, is_cut: Callable[[int], bool]) -> tuple[list[int], bool]:
        """The instructions inside it that are reached without passing one that `is_cut`, and whether its label is.

        So the second says if a loop can come round, or a function return. The first has each cut that is reached, and
        the `else` and `end` of each construct that is.
        """
        reached: list[int] = []
        entered: list[Construct] = []
        targets: set[Construct] = set()
        skips_arm: set[Construct] = set()  # each `if` that has no `else`, so far
        is_live, position = True, construct.start + 1
        while position < construct.end:
            name = self.instructions[position][1].name
            if is_live or name in ("else", "end"):
                reached.append(position)
            if name == "else":
                if is_live:
                    targets.add(entered[-1])
                skips_arm.discard(entered[-1])
                is_live = True
            elif name == "end":
                inner = entered.pop()
                is_live = is_live or inner in skips_arm or (inner in targets and inner.kind != "loop")
            elif not is_live or is_cut(position):
                is_live = False
                position = self.constructs[position].end if name in OPENERS else position
            elif name in OPENERS:
                entered.append(self.constructs[position])
                if name == "if":
                    skips_arm.add(entered[-1])
            else:
                targets.update([self.outermost] if name == "return_call" else self.targets.get(position, ()))
                is_live = name not in _ENDING and name not in ("br", "br_table")
            position += 1
        return reached, construct in targets or (is_live and construct.kind != "loop")


@functools.cache
def _giving(results: tuple[ValueType, ...]) -> Signature:
    return Signature((), results)


def locals_in(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1
