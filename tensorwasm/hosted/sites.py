"""Chooses the places in a module that get a guard, and works out what passes between each and its nest."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ..abi import costs, emscripten
from ..abi.declarations import ValueType
from ..wasm import Module
from ..wasm.opcodes import Opcode
from ..wasm.reader import MemoryArgument
from ..wasm.writer import EMPTY_BLOCK, op, value_type
from .bodies import CALLS, INDIRECT_CALLS, NUMBERS, OPENERS, Body, Construct, locals_in
from .expressions import Count, Expression, Frame, Relation, find_count, find_frame, find_relations

CUSTOM_OPS = "tensorwasm"
MOST_VALUES = 200  # that pass each way

_FEWEST_TIMED = 16  # iterations of a nest. With fewer to go, the loops inside it make better use of a GPU
_FEWEST_BULK_STEPS = 256
_MOST_INSTRUCTIONS = 20_000
_MOST_HEIGHT = 8
# Beside so many instructions, a guard in each iteration costs little.
_LONG_BODY = 48  # if the body has a call
_TIGHT_BODY = 192  # if it has none
_BULK_STEP = 16  # bytes that count as one iteration of a fill or copy
_LOOP_MARKS = [op("loop") + type_ for type_ in (EMPTY_BLOCK, *map(value_type, NUMBERS))]
_BULK_MARKS = [op("memory.fill"), op("memory.copy")]
_HOST_FAMILIES = ("table.", "elem.", "data.", "ref.", "memory.atomic.")


class Exit(NamedTuple):
    """A way out of a nest. `label` is the depth of its target, and the nest's own for falling off its end."""

    label: int
    types: tuple[ValueType, ...]  # of the values that go with it
    live: int


class Site(NamedTuple):
    """A loop, or a fill or copy, whose operands are then in three new locals.

    A guard at the "header" counts iterations. One at the "entry" looks at the `count` once, so it suits a tight loop.
    Without a guard there is a `reason`. The nest gives a code, its outputs, and the values of each exit in turn.
    """

    function: int
    position: int
    offset: int
    guard: Literal["header", "entry"] | None = None
    reason: str = ""
    is_loop: bool = True
    size: int = 0  # in instructions
    is_flat: bool = False  # it has no inner loop and no call
    count: Count | None = None  # type: ignore[assignment]
    fewest: int = 0  # iterations that must remain by that count, or the guard does nothing
    may_end_early: bool = False  # it has more than one way out, so its count is only a limit
    inputs: tuple[tuple[int, ValueType], ...] = ()  # locals; those that are outputs too come first in both
    outputs: tuple[tuple[int, ValueType], ...] = ()
    exits: tuple[Exit, ...] = ()
    relations: tuple[Relation, ...] = ()
    frame: Frame | None = None

    @property
    def result_types(self) -> tuple[ValueType, ...]:
        return ("i32", *(type_ for _, type_ in self.outputs), *(type_ for way in self.exits for type_ in way.types))


def obstacle(body: Body, position: int, allows_relaxed: bool) -> str | None:
    """What an instruction needs that a nest cannot have. A call of one of the module's own functions is not judged."""
    _, (name, _, proposal), immediate = body.instructions[position]
    declarations = body.module.declarations
    types: tuple[ValueType, ...] = ()
    if name.startswith("local."):
        types = (body.local_type(immediate),)
    elif name.startswith("global."):
        types = (declarations.globals[immediate].type,)
    elif name in OPENERS:
        types, proposal = body.constructs[position].signature.params + body.constructs[position].signature.results, None
    elif name == "select":
        types = immediate or ()
    elif name in CALLS:
        callee = declarations.functions[immediate]
        if callee.imported and callee.imported.module != CUSTOM_OPS and not emscripten.is_memory_copy(callee):
            return "calls the host"
        types = callee.signature.params + callee.signature.results
    elif name in INDIRECT_CALLS:
        return "makes an indirect call"
    elif name in ("memory.size", "memory.grow"):
        return "allocates memory"
    elif name.startswith(_HOST_FAMILIES) or name == "memory.init":
        return f"uses {name}"
    elif "relaxed" in name and not allows_relaxed:
        return f"uses {name}, whose result is this CPU's own without --exact-nans"
    elif _reaches_another_memory(name, immediate):
        return "uses a second memory"
    if proposal:
        return f"uses {proposal} ({name})"
    return None if all(type_ in NUMBERS for type_ in types) else "uses references"


def _reaches_another_memory(name: str, immediate: object) -> bool:
    if isinstance(immediate, MemoryArgument):
        return immediate.memory != 0
    return name in ("memory.fill", "memory.copy") and immediate not in (0, (0, 0))


def find_sites(body: Body, guards_all: bool) -> Iterator[Site]:
    """In the order of the code. Unless it `guards_all`, it spares the CPU the guards that could seldom pay."""
    body.find_live_locals()
    frame, branches = find_frame(body), list(body.targets)
    loops = [(loop, _within(branches, loop), _within(body.calls, loop)) for loop in body.loops]
    counts = [find_count(body, loop, _tests(body, loop, inside)) for loop, inside, _ in loops]
    counted = [loop.start for loop, (is_counted, _) in zip(body.loops, counts, strict=True) if is_counted]
    for (loop, inside, calls), (is_counted, count) in zip(loops, counts, strict=True):
        is_cheap = loop.end - loop.start >= (_LONG_BODY if calls else _TIGHT_BODY)
        site: Site | str | None = _reason(body, loop, inside, calls)
        if not (site or guards_all or is_counted or is_cheap or _within(counted, loop)):
            site = "it is short, and has no counter"
        site = site or _loop_site(body, loop, inside, not (calls or loop.inner), count, frame, guards_all)
        yield Site(body.index, loop.start, body.span(loop.start)[0], reason=site) if isinstance(site, str) else site
    if guards_all:
        yield from _bulk_sites(body)


def _within(positions: list[int], loop: Construct) -> list[int]:
    return positions[bisect.bisect(positions, loop.start) : bisect.bisect(positions, loop.end)]


def _reason(body: Body, loop: Construct, branches: list[int], calls: list[int]) -> str | None:
    if loop.height > _MOST_HEIGHT or loop.end - loop.start > _MOST_INSTRUCTIONS:
        return "it is too large a nest, so the loops inside it are tried"
    if loop.signature.params or not all(type_ in NUMBERS for type_ in loop.signature.results):
        return "it takes values on the stack, or gives references"
    for position in branches:
        name = body.instructions[position][1].name
        if name not in ("br", "br_if", "br_table", "return") and _leaves(body, loop, position):
            return f"it is left by {name}"
    found = {position: why for position in calls if (why := obstacle(body, position, allows_relaxed=True))}
    if found and not body.reachable(loop, found.__contains__)[1]:
        return f"each iteration {next(iter(found.values()))}"
    return None


def _leaves(body: Body, loop: Construct, position: int) -> bool:
    return any(target.depth < loop.depth for target in body.targets[position])


def _ways_out(body: Body, loop: Construct, branches: list[int]) -> int:
    falls_off = body.instructions[loop.end - 1][1].name not in ("br", "br_table", "return", "unreachable")
    return falls_off + sum(_leaves(body, loop, position) for position in branches)


def _loop_site(
    body: Body,
    loop: Construct,
    branches: list[int],
    is_flat: bool,
    count: Count | None,
    frame: Frame | None,
    guards_all: bool,
) -> Site | str:
    size = loop.end - loop.start
    may_end_early = _ways_out(body, loop, branches) > 1
    if may_end_early and is_flat and size < _LONG_BODY and not (count or guards_all):
        return "it is a short search, with no count"
    if is_tight := bool(count and is_flat and size < _TIGHT_BODY):
        worthwhile = int(costs.OFFLOAD_SECONDS / (size * costs.CPU_INSTRUCTION_SECONDS))
        fewest = costs.FEWEST_TRIPS if guards_all else worthwhile
    else:
        fewest = _FEWEST_TIMED if count and not guards_all else 0

    exits = {loop.depth: Exit(loop.depth, loop.signature.results, loop.live_after)}
    for target in (target for position in branches for target in body.targets[position]):
        if target.depth < loop.depth and all(type_ in NUMBERS for type_ in target.label_types):
            exits[target.depth] = Exit(target.depth, target.label_types, target.live)
    needed = loop.live
    for way in exits.values():
        needed |= way.live

    inputs, outputs = (mask & body.numbers for mask in (loop.live & loop.mentioned, loop.assigned & needed))
    relations = find_relations(body, loop, locals_in(inputs & ~loop.assigned))
    for leaf in (leaf for relation in relations for leaf in relation.value.leaves()):
        inputs |= 1 << leaf
    both = body.typed(inputs & outputs)
    site = Site(
        body.index,
        loop.start,
        body.instructions[loop.start][0],
        guard="entry" if is_tight else "header",
        size=size,
        is_flat=is_flat,
        count=count,
        fewest=fewest,
        may_end_early=may_end_early,
        inputs=both + body.typed(inputs & ~outputs),
        outputs=both + body.typed(outputs & ~inputs),
        exits=tuple(exits.values()),
        relations=tuple(relations),
        frame=frame if frame and inputs >> frame.local & 1 else None,
    )
    return site if max(len(site.inputs), len(site.result_types)) <= MOST_VALUES else "it uses too many locals"


def _tests(body: Body, loop: Construct, branches: list[int]) -> list[int]:
    """The conditions that may end it: of branches that repeat or leave it, and of an `if` around one that does."""
    tests = []
    for position in branches:
        if body.instructions[position][1].name == "br_if" and body.targets[position][0].depth <= loop.depth + 1:
            tests.append(position)
    first = next(filter(None, map(body.constructs.get, range(loop.start + 1, min(loop.start + 12, loop.end)))), None)
    return [first.start, *tests] if first and first.kind == "if" else tests


def _bulk_sites(body: Body) -> Iterator[Site]:
    memories = body.module.declarations.memories
    address: ValueType = "i64" if memories and memories[0].is_64 else "i32"
    for position, (offset, opcode, immediate) in enumerate(body.instructions):
        if _is_long_bulk(body, position, opcode) and not _reaches_another_memory(opcode.name, immediate):
            to, source, length, value = range(body.local_count, body.local_count + 4)
            middle = (source, address) if opcode.name == "memory.copy" else (value, "i32")
            yield Site(
                body.index,
                position,
                offset,
                guard="entry",
                is_loop=False,
                size=1,
                is_flat=True,
                count=Count(length, -_BULK_STEP, Expression(f"{address}.const"), address),
                inputs=((to, address), middle, (length, address)),
                fewest=_FEWEST_BULK_STEPS,
                exits=(Exit(0, (), 0),),
            )


def _is_long_bulk(body: Body, position: int, opcode: Opcode) -> bool:
    if opcode.name not in ("memory.fill", "memory.copy"):
        return False
    _, length, bits = body.instructions[position - 1]
    return not length.name.endswith(".const") or bits >= 1 << 12


def may_have_sites(module: Module, index: int, guards_all: bool) -> bool:
    """A look at the bytes, which spares most functions from being decoded."""
    function = module.declarations.functions[index]
    marks = _LOOP_MARKS + _BULK_MARKS if guards_all else _LOOP_MARKS
    return any(module.binary.find(mark, function.start, function.end) >= 0 for mark in marks)
