"""Rewrites a module for hosting: a guard at each site, and exports of what the host must reach.

Things are only ever appended, so no index in the code changes: the mailbox, a table that holds the host's functions,
their types, and one function through which every guard calls, since wasmtime is slow to compile an indirect call.
A guarded loop is wrapped in one more block, which its nest can leave by:

    block                               ;; the loop's own type
      loop
        block
          br_if 0 (remaining < fewest)
          br_if 0 (--budget > 0)        ;; at an entry, the block comes before the loop, and leaves this to `ask`
          store the inputs
          ask(site)
          load the outputs              ;; if the host declines, those that are live find their own values
          for each exit: br_if its label (its values, code == exit)
        end
        ...                             ;; a branch out of the loop now passes one more label
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ..abi.declarations import PAGE_BYTES, Memory, Signature, ValueType
from ..support.collector import collecting_seldom
from ..wasm import Module, decoder, writer
from ..wasm.patches import OffsetMap, Patched, code_section
from ..wasm.writer import const, op
from . import mailbox
from .bodies import Body, Construct, TooDeep
from .edits import BLOCK, END, GROW, GUARD, HOOKS, Edit, HostAccess
from .sampling import Scope, ticks
from .sites import Site, find_sites, may_have_sites

GUARD_SIGNATURE = Signature(("i32",), ())
PREFIX = "\0tensorwasm "  # of the exports that are added
MEMORY64_BYTES = 256 << 30  # of address space, so that such a memory never moves under a view

# How these instructions start on memory 0, whose index may be padded.
_MEASURING_MARKS = [op(name) + index for name in ("memory.size", "memory.grow") for index in (b"\0", b"\x80")]


@dataclass(frozen=True)
class Hooking:
    """What to add."""

    has_guards: bool = True
    guards_all: bool = False  # see `find_sites`
    guards_headers: bool = False  # even of tight loops, so that a test can offload them from any iteration
    counts_all: bool = False  # each loop counts its entries, for a report
    hides_arrays: bool = False  # `memory.size` and `memory.grow` go through the host
    is_sampled: bool = False  # for a profile


@dataclass(frozen=True)
class Hooked:
    sites: tuple[Site, ...]
    offsets: OffsetMap
    measures_memory: bool  # it has `memory.size` or `memory.grow`, and `hides_arrays` was asked for
    scopes: tuple[Scope, ...]  # if it is sampled
    mailbox_pages: int


def hook(module: Module, hooking: Hooking) -> tuple[bytes, Hooked]:
    declarations, rewriter = module.declarations, _Rewriter(module, hooking)
    with collecting_seldom():
        bodies = [rewriter.body(i) for i, function in enumerate(declarations.functions) if not function.imported]
    code, copied = code_section([*bodies, rewriter.asking()])
    sections = {section.id: module.binary[section.start : section.end] for section in module.sections}
    sections.pop(decoder.START, None)  # the host calls it, once the guards can be served
    if hooking.hides_arrays and declarations.memories:
        sections |= _with_maximum_lifted(module)
    signatures = GUARD_SIGNATURE, grow_signature(module), GUARD_SIGNATURE
    pages = mailbox.pages(max(len(rewriter.sites), len(rewriter.scopes)))
    additions = {
        decoder.TYPE: list(map(writer.function_type, signatures)),
        decoder.FUNCTION: [writer.unsigned(len(module.types) + GUARD)],
        decoder.TABLE: [writer.value_type("funcref") + writer.limits(len(HOOKS), len(HOOKS))],
        decoder.MEMORY: [writer.limits(pages, pages)],
        decoder.EXPORT: list(_exports(module)),
    }
    sections |= {section: writer.appended(sections.get(section), items) for section, items in additions.items()}
    binary, starts = writer.module(sections | {decoder.CODE: code}, writer.branch_hints(rewriter.likely_branches))
    offsets = OffsetMap(copied, starts[decoder.CODE])
    return binary, Hooked(tuple(rewriter.sites), offsets, rewriter.measures_memory, tuple(rewriter.scopes), pages)


def lifted_maximum(memory: Memory) -> int | None:
    """Arrays may lie beyond the module's own, which the host then keeps. A shared memory must have one."""
    return (MEMORY64_BYTES if memory.is_64 else 1 << 32) // PAGE_BYTES if memory.shared else None


def _with_maximum_lifted(module: Module) -> dict[int, bytes]:
    """The section that has memory 0."""
    memory, place = module.declarations.memories[0], module.memory_limits[0]
    section = next(section for section in module.sections if section.start <= place.start < section.end)
    limits = writer.limits(memory.pages, lifted_maximum(memory), memory.is_64, memory.shared)
    return {section.id: module.binary[section.start : place.start] + limits + module.binary[place.stop : section.end]}


def address_type(module: Module) -> ValueType:
    memories = module.declarations.memories
    return "i64" if memories and memories[0].is_64 else "i32"


def grow_signature(module: Module) -> Signature:
    return Signature((address_type(module),), (address_type(module),))


def _exports(module: Module) -> Iterator[bytes]:
    declarations = module.declarations
    yield writer.extern(f"{PREFIX}hooks", "table") + writer.unsigned(len(declarations.tables))
    yield writer.extern(f"{PREFIX}mailbox", "memory") + writer.unsigned(len(declarations.memories))
    for index in range(len(declarations.memories)):
        yield writer.extern(f"{PREFIX}memory {index}", "memory") + writer.unsigned(index)
    for index, declared in enumerate(declarations.globals):
        if declared.type != "anyref":
            yield writer.extern(f"{PREFIX}global {index}", "global") + writer.unsigned(index)
    if declarations.start is not None:
        yield writer.extern(f"{PREFIX}start", "function") + writer.unsigned(declarations.start)


class _Rewriter:
    def __init__(self, module: Module, hooking: Hooking) -> None:
        self._module = module
        self._hooking = hooking
        self._host = HostAccess(module)
        self._code = self._host.load("i32", mailbox.value(0))
        self._transfers = functools.cache(self._transfer)
        self.sites: list[Site] = []
        self.likely_branches: defaultdict[int, list[int]] = defaultdict(list)  # offsets, by function
        self.scopes: list[Scope] = []
        self.measures_memory = False

    def body(self, index: int) -> Patched:
        module, hooking = self._module, self._hooking
        function = module.declarations.functions[index]
        has_sites = hooking.has_guards and may_have_sites(module, index, hooking.guards_all)
        marks = _MEASURING_MARKS if hooking.hides_arrays else []
        may_measure = any(module.binary.find(mark, function.start, function.end) >= 0 for mark in marks)
        edits: list[Edit] = []
        if has_sites or may_measure or hooking.is_sampled:
            body = Body(module, index)
            if hooking.is_sampled:
                edits += ticks(body, self.scopes, self._host)
            if may_measure:
                edits += self._measuring(body)
            with contextlib.suppress(TooDeep):
                edits += self._guards(body, list(find_sites(body, hooking.guards_all))) if has_sites else []
        patched, position = Patched(module.binary), function.start
        for start, end, code, slow_path in sorted(edits, key=lambda edit: edit[:2]):
            patched.copy(position, start)
            patched.insert(code)
            if slow_path:
                self.likely_branches[index].append(len(patched.content))
                patched.insert(op("br_if", 0) + slow_path)
            position = end
        patched.copy(position, function.end)
        return patched

    def asking(self) -> Patched:
        """The function that counts an arrival at a site, and takes its number to the host if its budget is spent."""
        place = op("local.get", 0) + const("i32", mailbox.SITE_BYTES) + op("i32.mul")

        def at(name: str, offset: int, value: bytes = b"") -> bytes:
            return place + value + writer.access(name, self._host.memory, offset)

        parts = [writer.vector([]), self._host.store("i32", mailbox.value(0), const("i32", mailbox.DECLINED))]
        for offset, change in (mailbox.askings(0), 1), (mailbox.budget(0), -1):
            parts.append(at("i64.store", offset, at("i64.load", offset) + const("i64", change) + op("i64.add")))
        parts += [at("i64.load", mailbox.budget(0)), const("i64", 0), op("i64.gt_s"), op("br_if", 0)]
        body = Patched(b"")
        body.insert(b"".join([*parts, op("local.get", 0), self._host.call(GUARD), END]))
        return body

    def _measuring(self, body: Body) -> Iterator[Edit]:
        for position, (_, (name, _, _), memory) in enumerate(body.instructions):
            if name in ("memory.size", "memory.grow") and memory == 0:
                self.measures_memory = True
                size = self._host.load(address_type(self._module), mailbox.SHOWN_PAGES)
                yield Edit(*body.span(position), size if name == "memory.size" else self._host.call(GROW))

    def _guards(self, body: Body, sites: list[Site]) -> Iterator[Edit]:
        wrapped = {body.constructs[site.position] for site in sites if site.guard and site.is_loop}
        for site in sites:
            if site.guard and site.is_loop and self._hooking.guards_headers:
                site = site._replace(guard="header", fewest=0)
            if not (site.guard or self._hooking.counts_all):
                continue
            self.sites.append(site)
            number, (start, end) = len(self.sites) - 1, body.span(site.position)
            counting = self._count_entry(site, number)
            if not site.guard:
                yield Edit(start, start, counting)
            elif not site.is_loop:
                operands = [local for local, _ in site.inputs]
                before = b"".join(op("local.set", local) for local in reversed(operands)) + counting + BLOCK
                after = b"".join(op("local.get", local) for local in operands) + self._module.binary[start:end] + END
                yield Edit(start, end, before + self._test(site, number), self._slow_path(site, number, [0]) + after)
            else:
                loop = body.constructs[site.position]
                labels = [_label(loop, way.label, wrapped) for way in site.exits]
                wrapper = counting + op("block") + self._module.binary[start + 1 : end]
                if site.guard == "entry":
                    end, labels = start, [label - 1 for label in labels]
                before = wrapper + self._module.binary[start:end] + self._test(site, number)
                yield Edit(start, end, before, self._slow_path(site, number, labels))
                yield Edit(*body.span(loop.end), END + END)
        yield from _renumbered(body, wrapped)
        if any(not site.is_loop for site in sites):
            yield self._more_locals(body)

    def _more_locals(self, body: Body) -> Edit:
        """For the operands of a fill or copy."""
        start, end = body.function.start, body.instructions[0][0]
        runs = [writer.unsigned(3) + writer.value_type(address_type(self._module)), b"\1" + writer.value_type("i32")]
        return Edit(start, end, writer.appended(self._module.binary[start:end], runs))

    def _test(self, site: Site, number: int) -> bytes:
        """Opens the guard's block, and gives the condition for skipping it."""
        if site.guard == "entry":
            return BLOCK + _is_short(site)
        budget = self._host.load("i64", mailbox.budget(number))
        return (
            BLOCK
            + _unless_short(site)
            + self._host.add(mailbox.budget(number), -1)
            + budget
            + const("i64", 0)
            + op("i64.gt_s")
        )

    def _count_entry(self, site: Site, number: int) -> bytes:
        """Counts an entry of the loop."""
        if self._hooking.counts_all:
            return self._host.add(mailbox.entries(number), 1)
        if site.guard == "header":
            return BLOCK + _unless_short(site) + self._host.add(mailbox.entries(number), 1) + END
        return b""

    def _slow_path(self, site: Site, number: int, labels: list[int]) -> bytes:
        """The rest of that block. `labels` are those of the exits, from just outside it."""
        ask = const("i32", number) + op("call", len(self._module.declarations.functions))
        parts = [self._transfers(slot, *local, True) for slot, local in enumerate(site.inputs, start=1)]
        parts.append(ask)
        parts += [self._transfers(slot, *local, False) for slot, local in enumerate(site.outputs, start=1)]
        slots = itertools.count(len(site.outputs) + 1)
        for taken, (way, label) in enumerate(zip(site.exits, labels, strict=True), start=mailbox.FIRST_EXIT):
            parts += [self._host.load(type_, mailbox.value(next(slots))) for type_ in way.types]
            parts += [self._code, const("i32", taken), op("i32.eq"), op("br_if", label + 1)]
            parts += [op("drop")] * len(way.types)
        return b"".join([*parts, END])

    def _transfer(self, slot: int, local: int, type_: ValueType, is_input: bool) -> bytes:
        if is_input:
            return self._host.store(type_, mailbox.value(slot), op("local.get", local))
        return self._host.load(type_, mailbox.value(slot)) + op("local.set", local)


def _is_short(site: Site) -> bytes:
    assert site.count
    return site.count.encode_fewer(site.fewest, is_signed=site.guard == "entry")


def _unless_short(site: Site) -> bytes:
    """Leaves the block that it is in. It touches no memory, so a small nest pays little for its guards."""
    return _is_short(site) + op("br_if", 0) if site.fewest else b""


def _label(loop: Construct, target: int, wrapped: set[Construct]) -> int:
    """From directly inside a loop to the construct at that depth. Its own depth stands for its wrapper."""
    return 1 if target == loop.depth else loop.depth - target + _wrappers(loop, target, wrapped)


def _wrappers(loop: Construct | None, target: int, wrapped: set[Construct]) -> int:
    """How many a branch from this loop passes on its way to the construct at that depth."""
    count = 0
    while loop and loop.depth > target:
        count += loop in wrapped
        loop = loop.loop
    return count


def _renumbered(body: Body, wrapped: set[Construct]) -> Iterator[Edit]:
    if not wrapped:
        return
    for position, targets in body.targets.items():
        name, around = body.instructions[position][1].name, body.around[position]
        loop = around if around.kind == "loop" else around.loop
        extra = [_wrappers(loop, target.depth, wrapped) for target in targets]
        if name != "return" and any(extra):
            labels = [around.depth - target.depth + more for target, more in zip(targets, extra, strict=True)]
            yield Edit(*body.span(position), writer.branch_table(labels) if name == "br_table" else op(name, *labels))
