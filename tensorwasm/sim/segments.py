"""Cuts a function into the straight runs of instructions that the profile counts, and works out what each costs.

A thread logs the address of a `Segment` as it enters one. The segments lie in memory in the order in which a warp would
prefer them, so `native.replay` brings diverged lanes together again by always taking the lowest address. That order is
topological, except that each loop is contiguous and has its header last: a lane that goes round again waits there for
those that are still in the body. It is Bourdoncle's weak topological order, with each head moved to the end.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from .memory import Mapping
from .native.caches import marks_of
from .native.dialect import WORD, Array
from .native.state import Segment, Space, Way
from .parser import NAME, TYPE_BITS, Body, Instruction, Label
from .pipes import STEPS, Pipe, pipe_of, tensor_work

TENSOR_WIDTHS = (1, 4, 8, 16, 32, 64)  # in bits
COUNTERS = (*Pipe, *TENSOR_WIDTHS)  # instructions by pipe, then multiply-adds by the width of their inputs

_NAMES = re.compile(NAME)
_JUMPS = ("bra", "brx", "ret", "exit", "trap")
_MAY_STOP = ("call", "bar", "mbarrier", "shfl", "vote", "match", "activemask", "elect")
_BY_WARP = ("mma", "wmma", "ldmatrix", "stmatrix", "movmatrix", "wgmma", "setmaxnreg")  # a run of these is one stop
_ORDERED = ("st.", "atom", "red.", "bar", "mbarrier", "membar", "fence", "call")  # no load moves up past these
_COHERENT = {"volatile", "relaxed", "acquire", "cg", "cv"}
_DEEPEST_NEST = 16  # tangled branches look like loops nested without end
_COPY_STEPS = 100  # a wait for all asynchronous copies lasts about as long as a load


@dataclass
class Plan:
    """What lowering needs in order to log a function."""

    starts: dict[int, Segment] = field(default_factory=dict)  # by the position of the first instruction
    owned: list[object] = field(default_factory=list)  # the memory that they lie in and point to


def plan_segments(body: Body) -> Plan:
    spans = _spans(body)
    plan, waits = Plan(), _Waits()
    plan.owned.append(table := Mapping(max(len(spans), 1) * Segment.SIZE))
    successors = _successors(body, spans)
    ranks = {number: rank for rank, number in enumerate(_preferred_order(successors))}
    headers = {target for number, targets in enumerate(successors) for target in targets if target <= number}
    for number, span in enumerate(spans):
        if number in headers or (number and number not in successors[number - 1]):
            waits.drain()
        instructions = body.instructions[span.start : span.stop]
        uses = [use for instruction in instructions for use in waits.issue(instruction)]
        counts, steps = _costs(instructions)
        segment = plan.starts[span.start] = Segment.at(table.address + ranks[number] * Segment.SIZE)
        segment.uses = Array.of([word for use in uses for word in use])
        segment.use_count, segment.steps = len(uses), steps
        segment.counts = Array.of([counts[counter] for counter in COUNTERS])
        segment.instructions = len(instructions)
    return plan


def _spans(body: Body) -> list[range]:
    """A segment ends wherever a thread may leave it or stop, so that a log always holds whole segments."""
    cuts = {0, len(body.instructions), *(label.position for label in body.labels)}
    for position, (last, following) in enumerate(pairwise(body.instructions), 1):
        ends_run = last.opcode.startswith(_BY_WARP) and not following.opcode.startswith(_BY_WARP)
        if ends_run or last.opcode.startswith(_JUMPS + _MAY_STOP):
            cuts.add(position)
    return [range(start, stop) for start, stop in pairwise(sorted(cuts))]


def _successors(body: Body, spans: list[range]) -> list[list[int]]:
    numbers = {span.start: number for number, span in enumerate(spans)}
    found = []
    for span in spans:
        last = body.instructions[span.stop - 1]
        positions = branch_targets(last) + ([span.stop] if last.guard or not last.opcode.startswith(_JUMPS) else [])
        found.append([numbers[position] for position in positions if position in numbers])
    return found


def branch_targets(instruction: Instruction) -> list[int]:
    """Their positions. Lowering reports a target that is no label."""
    if not instruction.opcode.startswith(("bra", "brx")) or not instruction.operands:
        return []
    named = instruction.scope.find(instruction.operands[-1])
    targets = map(instruction.scope.find, named.targets or [named.name]) if isinstance(named, Label) else ()
    return [target.position for target in targets if isinstance(target, Label)]


def _preferred_order(successors: list[list[int]]) -> list[int]:
    reachable = _reverse_postorder(successors)
    predecessors = defaultdict(list)
    for node in reachable:
        for target in successors[node]:
            predecessors[target].append(node)
    place = {node: index for index, node in enumerate(reachable)}

    def order(nodes: list[int], depth: int) -> Iterator[int]:
        """Kosaraju's second pass: what reaches the first node that is left is in a loop with it."""
        left = set(nodes)
        for head in nodes:
            if head in left:
                left.remove(head)
                loop = [head]
                for node in loop:
                    loop += (entering := left.intersection(predecessors[node]))
                    left -= entering
                inside = sorted(loop[1:], key=place.__getitem__)
                yield from order(inside, depth + 1) if depth < _DEEPEST_NEST else inside
                yield head

    return [*order(reachable, 0), *(node for node in range(len(successors)) if node not in place)]


def _reverse_postorder(successors: list[list[int]]) -> list[int]:
    finished, seen = [], {0}
    path = [(0, iter(targets)) for targets in successors[:1]]
    while path:
        target = next(path[-1][1], None)
        if target is None:
            finished.append(path.pop()[0])
        elif target not in seen:
            seen.add(target)
            path.append((target, iter(successors[target])))
    return finished[::-1]


def _registers(instruction: Instruction) -> tuple[list[str], list[str]]:
    """The names that it writes, and those that it reads."""
    operands = instruction.operands
    has_result = bool(operands) and operands[0][0] != "[" and not instruction.opcode.startswith(_JUMPS)
    read = operands[1:] if has_result else operands
    sources = " ".join([instruction.guard or "", *read])
    return _NAMES.findall(operands[0]) if has_result else [], _NAMES.findall(sources)


def _costs(instructions: list[Instruction]) -> tuple[Counter[Pipe | int], int]:
    """The counts, and the steps that one warp needs: its longest chain, or the time to issue it all if that is more."""
    counts: Counter[Pipe | int] = Counter()
    ready: dict[str, int] = {}
    longest = 0
    for instruction in instructions:
        opcode, pipe = instruction.opcode, pipe_of(instruction.opcode)
        if (
            opcode.startswith(("div", "rem"))
            and "f" not in opcode
            and not _NAMES.match("".join(instruction.operands[2:]))
        ):
            pipe = Pipe.WIDE_INTEGER  # by a constant, it becomes a multiplication and a shift
        elif opcode.startswith("bra") and not instruction.guard:
            pipe = Pipe.MOVE
        counts[pipe] += 1
        if pipe is Pipe.TENSOR:
            bits, products = tensor_work(opcode)
            counts[next(width for width in TENSOR_WIDTHS if width >= bits)] += products
        awaits_copies = opcode == "cp.async.wait_all" or (opcode, instruction.operands) == (
            "cp.async.wait_group",
            ["0"],
        )
        written, read = _registers(instruction)
        end = max((ready.get(name, 0) for name in read), default=0) + (_COPY_STEPS if awaits_copies else STEPS[pipe])
        ready |= dict.fromkeys(written, end)
        longest = max(longest, end)
    return counts, max(longest, (len(instructions) - counts[Pipe.MOVE]) // 2)


class _Waits:
    """Groups loads into rounds. A warp has all the loads of a round in flight at once, and waits once for them.

    An assembler moves loads up as far as their addresses allow, but not past a store, nor past a branch. So `a[i] +
    b[i]` takes one round, and `a[b[i]]` two. This follows the text, and is drained where control does not.
    """

    def __init__(self) -> None:
        self._ready: dict[str, int] = {}  # the round in which each register can first be used
        self._floor = 0  # the earliest round for the next load
        self._reached = 0  # the latest round in which anything has been issued
        self._opened = 0  # rounds that have a load

    def drain(self) -> None:
        self._floor = self._reached = self._opened

    def issue(self, instruction: Instruction) -> Iterator[tuple[int, ...]]:
        """Gives the fields of a `Use`, in order, for each address that the instruction logs."""
        opcode, (written, read) = instruction.opcode, _registers(instruction)
        round_ = max([self._floor, *(self._ready.get(name, 0) for name in read)])
        accesses = _accesses(instruction)
        is_awaited = bool(accesses and written)
        for space, way, size in accesses:
            opens_round = is_awaited and round_ >= self._opened
            yield space, way, marks_of(way), size, bool(instruction.guard), is_awaited, opens_round
        ready = round_ + 1 if is_awaited else round_
        self._ready |= dict.fromkeys(written, ready)
        self._opened = max(self._opened, ready)
        self._reached = max(self._reached, round_)
        if opcode.startswith(_JUMPS):
            self._floor = self._reached
        elif opcode.startswith(_ORDERED) and pipe_of(opcode) is not Pipe.MOVE:
            self._floor = round_


def _accesses(instruction: Instruction) -> list[tuple[Space, Way, int]]:
    """In the order in which lowering logs their addresses. An instruction that is malformed never gets to run."""
    mnemonic, *modifiers = (part.partition("::")[0] for part in instruction.opcode.split("."))
    is_coherent = not _COHERENT.isdisjoint(modifiers)
    if mnemonic == "cp" and modifiers[1:2] in (["ca"], ["cg"]):
        size = next((size for size in (4, 8) if instruction.operands[2:3] == [str(size)]), 2 * WORD)
        return [(Space.SHARED, Way.WRITE, size), (Space.GLOBAL, Way.COPY, size)]
    if mnemonic not in ("ld", "st", "atom", "red") or "param" in modifiers:
        return []
    space = next((Space[name.upper()] for name in modifiers if name in ("global", "shared", "local")), Space.GENERIC)
    count = 4 if "v4" in modifiers else 2 if "v2" in modifiers else 1
    size = count * max(TYPE_BITS.get(name, 0) for name in ["b8", *modifiers]) // 8
    ways = {"ld": Way.COHERENT_READ if is_coherent else Way.READ, "st": Way.WRITE}
    return [(space, ways.get(mnemonic, Way.ATOMIC), size)]
