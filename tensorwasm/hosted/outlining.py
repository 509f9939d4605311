"""Copies a nest out as a small module of its own, which the ordinary compiler takes.

Its one export takes the site's inputs, runs the loop from its header, and gives the site's results. Direct callees are
copied too. Whatever needs the host is cut out and becomes a trap, which the paralleliser treats as a side exit.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ..abi import emscripten
from ..abi.declarations import Signature, ValueType
from ..diagnostics.places import demangled
from ..errors import printable
from ..wasm import Module, decoder, writer
from ..wasm.patches import OffsetMap, Patched, code_section
from ..wasm.writer import const, op
from . import mailbox
from .bodies import CALLS, INDIRECT_CALLS, NUMBERS, OPENERS, Body, Construct, locals_in
from .expressions import Relation, find_frame
from .hooking import address_type
from .sites import CUSTOM_OPS, Site, obstacle

EXPORT = "nest"
ALLOWED, STEPS, _OWN_GLOBALS = range(3)  # see `ops.Checkpoint`

_MOST_BYTES = 40_000  # of one callee
_MOST_INSTRUCTIONS = 30_000
_MOST_CALL_DEPTH = 16
_ALLOCATES = "allocates memory"


class StaysOnCpu(Exception):
    """The reason why a nest is not offloaded."""


@dataclass(frozen=True)
class Outline:
    binary: bytes
    offsets: OffsetMap
    globals: tuple[tuple[int, int, bool], ...]  # each one's index here and in the module, and whether it may be set
    checkpoint: int | None = None  # the function that stands for it
    stack_pointer: int | None = None


class Callees:
    """Knows, for a module, which calls a nest can make. It decodes a function when that is first asked about."""

    def __init__(self, module: Module, allows_relaxed: bool) -> None:
        self.module = module
        self.allows_relaxed = allows_relaxed
        self.kept: dict[int, tuple[Body, dict[int, str]]] = {}  # with the cuts in each
        self._reasons: dict[int, str | None] = {}

    def cuts(self, body: Body, construct: Construct, depth: int = 0) -> dict[int, str]:
        """Each instruction inside that needs the host, with what it does."""
        found = {}
        for position in range(construct.start + 1, construct.end):
            _, (name, _, _), immediate = body.instructions[position]
            reason = obstacle(body, position, self.allows_relaxed)
            if name in CALLS + INDIRECT_CALLS and body.instructions[position + 1][1].name == "unreachable":
                reason = "ends in a trap"  # a panic, whose code is not worth a look
            elif not reason and name in CALLS and not self.module.declarations.functions[immediate].imported:
                reason = self._reason(immediate, depth + 1)
            if reason:
                found[position] = reason
        return found

    def _reason(self, index: int, depth: int) -> str | None:
        if index not in self._reasons:
            function = self.module.declarations.functions[index]
            self._reasons[index] = f"calls {printable(demangled(function.name))}, which is recursive"
            if function.end - function.start > _MOST_BYTES or depth > _MOST_CALL_DEPTH:
                self._reasons[index] = f"calls {printable(demangled(function.name))}, which is too large"
            else:
                self._reasons[index] = self._judge(Body(self.module, index), depth)
        return self._reasons[index]

    def _judge(self, body: Body, depth: int) -> str | None:
        """An allocator or a stream of libc seldom needs the host, but no loop that uses one is parallel either."""
        cuts, name = self.cuts(body, body.outermost, depth), printable(demangled(body.function.name))
        if any(reason.endswith(_ALLOCATES) for reason in cuts.values()):
            return f"calls {name}, which {_ALLOCATES}"
        reached, can_return = body.reachable(body.outermost, cuts.__contains__)
        if "makes an indirect call" in cuts.values():
            return f"calls {name}, which makes an indirect call"
        if not can_return:
            return f"calls {name}, which {_last_reason(reached, cuts).rpartition('which ')[2]}"
        self.kept[body.index] = body, cuts
        return None


def _last_reason(reached: list[int], cuts: dict[int, str]) -> str:
    reasons = [cuts[position] for position in reached if position in cuts]
    return next((reason for reason in reversed(reasons) if reason != "ends in a trap"), "ends in a trap")


def outline_site(callees: Callees, site: Site, relations: Sequence[Relation]) -> Outline:
    """The nest takes each of `relations` for granted."""
    body, builder = Body(callees.module, site.function), _Builder(callees)
    if site.is_loop:
        builder.add_nest(body, site, relations)
    else:
        builder.add_bulk(body, site)
    return builder.finish()


def outline_import(callees: Callees, index: int) -> Outline:
    """A module whose export calls a custom op."""
    builder, signature = _Builder(callees), callees.module.declarations.functions[index].signature
    operands = b"".join(op("local.get", local) for local in range(len(signature.params)))
    builder.start(signature).insert(writer.vector([]) + operands + op("call", builder.imports[index]) + op("end"))
    return builder.finish()


class _Builder:
    """The custom ops come first among its functions, then the export, the checkpoint and the callees."""

    def __init__(self, callees: Callees) -> None:
        self._callees = callees
        self._module = module = callees.module
        custom = (
            i for i, f in enumerate(module.declarations.functions) if f.imported and f.imported.module == CUSTOM_OPS
        )
        self.imports = {index: number for number, index in enumerate(custom)}
        self._functions = dict(self.imports)
        self._defined: list[tuple[Signature, Patched]] = []
        self._pending: list[int] = []
        self._types: dict[Signature, int] = {}
        self._globals: dict[int, int] = {}
        self._set_globals: set[int] = set()
        self._stack_pointer: int | None = None
        self._checkpoint: int | None = None
        self._size = 0

    def start(self, signature: Signature) -> Patched:
        self._defined.append((signature, Patched(self._module.binary)))
        return self._defined[-1][1]

    def add_bulk(self, body: Body, site: Site) -> None:
        """The checkpoint comes last, and only serves to make the module a nest."""
        code = self.start(Signature(tuple(type_ for _, type_ in site.inputs), site.result_types))
        self._add_checkpoint(site)
        code.insert(writer.vector([]) + b"".join(op("local.get", local) for local in range(3)))
        code.copy(*body.span(site.position))
        code.insert(const("i32", mailbox.FIRST_EXIT) + op("call", self._checkpoint or 0))
        code.insert(const("i32", mailbox.FIRST_EXIT) + op("end"))

    def _add_checkpoint(self, site: Site) -> None:
        self._checkpoint = len(self.imports) + len(self._defined)
        self.start(Signature(site.result_types, ())).insert(writer.vector([]) + op("end"))

    def add_nest(self, body: Body, site: Site, relations: Sequence[Relation]) -> None:
        body.find_live_locals()
        loop = body.constructs[site.position]
        cuts = self._callees.cuts(body, loop)
        cuts |= {at: "ends in a tail call" for at in body.calls if body.instructions[at][1].name == "return_call"}
        reached, comes_round = body.reachable(loop, cuts.__contains__)
        if not comes_round:
            raise StaysOnCpu(f"each iteration {_last_reason(reached, cuts)}")

        code = self.start(Signature(tuple(type_ for _, type_ in site.inputs), site.result_types))
        self._add_checkpoint(site)
        renamed = self._declare_locals(code, body, [local for local, _ in site.inputs], loop.mentioned, site)
        spare = len(renamed)  # the locals from here on hold the values of the exits
        self._prologue(code, site, relations, renamed)

        for way in reversed(site.exits):  # each has a block, and the first is the innermost
            code.insert(op("block") + self._block_type(Signature((), way.types)))
        code.copy(site.offset, site.offset)  # so that the loop and its checkpoint have the site's offset
        code.insert(op("loop") + self._block_type(loop.signature))
        code.insert(self._results(site, mailbox.RESUME, loop.live, renamed) + op("call", self._checkpoint or 0))
        places = {way.label: number for number, way in enumerate(site.exits)}

        def label(around: Construct, target: Construct) -> int | None:
            if target.depth >= loop.depth:
                return around.depth - target.depth
            return around.depth - loop.depth + 1 + places[target.depth] if target.depth in places else None

        self._copy(code, body, [*reached, loop.end], cuts, renamed, label)
        for number, way in enumerate(site.exits):
            values = range(spare, spare := spare + len(way.types))
            code.insert(op("end") + b"".join(op("local.set", local) for local in reversed(values)))
            code.insert(self._results(site, mailbox.FIRST_EXIT + number, way.live, renamed, values) + op("return"))
        code.insert(op("end"))

    def _declare_locals(
        self, code: Patched, body: Body, params: Iterable[int], mentioned: int, site: Site | None = None
    ) -> dict[int, int]:
        """Gives the new number of each local."""
        params = list(params)
        others = [local for local in locals_in(mentioned) if local not in params and body.local_type(local) in NUMBERS]
        types = [body.local_type(local) for local in others]
        if site:
            types += [type_ for way in site.exits for type_ in way.types]
        code.insert(writer.vector(b"\1" + writer.value_type(type_) for type_ in types))
        return {local: number for number, local in enumerate(params + others)}

    def _prologue(self, code: Patched, site: Site, relations: Sequence[Relation], renamed: dict[int, int]) -> None:
        """Computes inputs again, since the paralleliser needs to see how they are related, and which are the stack."""
        if frame := site.frame:
            self._stack_pointer, type_ = frame.pointer, dict(site.inputs)[frame.local]
            pointer, local = self._global(frame.pointer, is_set=frame.is_pushed), renamed[frame.local]
            code.insert(op("global.get", pointer) + const(type_, frame.size) + op(f"{type_}.sub"))
            code.insert(op("local.tee", local) + (op("global.set", pointer) if frame.is_pushed else op("drop")))
        for relation in relations:
            code.insert(relation.value.encode(renamed) + op("local.set", renamed[relation.local]))

    def _results(self, site: Site, outcome: int, live: int, renamed: dict[int, int], values: range = range(0)) -> bytes:
        """What is dead there is given as zero, or the paralleliser would have to find its last value."""
        parts = [const("i32", outcome)]
        parts += [op("local.get", renamed[local]) if live >> local & 1 else const(t, 0) for local, t in site.outputs]
        for local, type_ in enumerate(site.result_types[1 + len(site.outputs) :], start=len(renamed)):
            parts.append(op("local.get", local) if local in values else const(type_, 0))
        return b"".join(parts)

    def _copy(
        self,
        code: Patched,
        body: Body,
        reached: list[int],
        cuts: dict[int, str],
        renamed: dict[int, int],
        label: Callable[[Construct, Construct], int | None],
    ) -> None:
        self._size += len(reached)
        if self._size > _MOST_INSTRUCTIONS:
            raise StaysOnCpu(f"with what it calls, it has more than {_MOST_INSTRUCTIONS:,} instructions")
        previous = None
        for position in reached:
            if previous is not None and position != previous + 1:
                code.insert(op("unreachable"))  # in place of dead code, which may have balanced the stack
            start, end = body.span(position)
            new = op("unreachable") if position in cuts else self._translated(body, position, renamed, label)
            code.copy(start, start if new else end)
            code.insert(new or b"")
            previous = position

    def _translated(
        self, body: Body, position: int, renamed: dict[int, int], label: Callable[[Construct, Construct], int | None]
    ) -> bytes | None:
        """None for an instruction that stays as it is."""
        _, (name, _, _), immediate = body.instructions[position]
        if name.startswith("local."):
            return op(name, renamed[immediate])
        if name.startswith("global."):
            declared = self._module.declarations.globals[immediate]
            if not declared.mutable and len(declared.initial) == 1 and declared.initial[0][0] == "const":
                return const(declared.type, declared.initial[0][1])
            return op(name, self._global(immediate, is_set=name == "global.set"))
        if name in OPENERS:  # nothing in a nest throws, so a `try_table` is a block
            return op(name.replace("try_table", "block")) + self._block_type(body.constructs[position].signature)
        if name in CALLS:
            return self._call(name, immediate)
        if position not in body.targets:
            return None
        labels = [label(body.around[position], target) for target in body.targets[position]]
        if None in labels:  # it takes references with it
            return op("unreachable")
        known = [number for number in labels if number is not None]
        return writer.branch_table(known) if name == "br_table" else op(name.replace("return", "br"), *known)

    def _call(self, name: str, index: int) -> bytes:
        callee = self._module.declarations.functions[index]
        if emscripten.is_memory_copy(callee) and index not in self._functions:
            self._functions[index] = len(self.imports) + len(self._defined)
            operands = b"".join(op("local.get", local) for local in range(3))
            result = op("local.get", 0) if callee.signature.results else b""
            self.start(callee.signature).insert(b"\0" + operands + op("memory.copy", 0, 0) + result + op("end"))
        elif index not in self._functions:
            self._functions[index] = len(self.imports) + len(self._defined)
            self.start(callee.signature)
            self._pending.append(index)
        return op(name, self._functions[index])

    def _add_callee(self, index: int) -> None:
        (body, cuts), code = self._callees.kept[index], self._defined[self._functions[index] - len(self.imports)][1]
        if frame := find_frame(body):
            self._stack_pointer = frame.pointer if self._stack_pointer is None else self._stack_pointer
        params = range(len(body.function.signature.params))
        used = sum(1 << local for local in {i for _, o, i in body.instructions if o.name.startswith("local.")})
        renamed = self._declare_locals(code, body, params, used)
        reached, _ = body.reachable(body.outermost, cuts.__contains__)
        self._copy(code, body, [*reached, body.outermost.end], cuts, renamed, lambda at, to: at.depth - to.depth)

    def _global(self, index: int, is_set: bool) -> int:
        if is_set:
            self._set_globals.add(index)
        return self._globals.setdefault(index, _OWN_GLOBALS + len(self._globals))

    def _type(self, signature: Signature) -> int:
        return self._types.setdefault(signature, len(self._types))

    def _block_type(self, signature: Signature) -> bytes:
        return writer.signed(self._type(signature)) if signature.params or signature.results else writer.EMPTY_BLOCK

    def finish(self) -> Outline:
        for index in self._pending:  # which grows
            self._add_callee(index)
        declarations = self._module.declarations
        imports = []
        for function in (declarations.functions[index] for index in self.imports):
            assert function.imported
            name = writer.name(CUSTOM_OPS) + writer.extern(function.imported.name, "function")
            imports.append(name + writer.unsigned(self._type(function.signature)))
        types: list[ValueType] = ["i64", "i64", *(declarations.globals[index].type for index in self._globals)]
        code, copied = code_section(patched for _, patched in self._defined)
        sections = {
            decoder.IMPORT: writer.vector(imports),
            decoder.FUNCTION: writer.vector(writer.unsigned(self._type(signature)) for signature, _ in self._defined),
            decoder.MEMORY: writer.vector(writer.limits(m.pages, None, m.is_64) for m in declarations.memories[:1]),
            decoder.GLOBAL: writer.vector(writer.value_type(t) + b"\1" + const(t, 0) + op("end") for t in types),
            decoder.EXPORT: writer.vector([writer.extern(EXPORT, "function") + writer.unsigned(len(self.imports))]),
            decoder.CODE: code,
        }
        sections[decoder.TYPE] = writer.vector(map(writer.function_type, self._types))
        binary, starts = writer.module(sections)
        pointer = self._stack_pointer
        is_usable = pointer in self._globals and declarations.globals[pointer or 0].type == address_type(self._module)
        return Outline(
            binary,
            OffsetMap(copied, starts[decoder.CODE]),
            tuple((number, index, index in self._set_globals) for index, number in self._globals.items()),
            self._checkpoint,
            self._globals[pointer] if pointer is not None and is_usable else None,
        )
