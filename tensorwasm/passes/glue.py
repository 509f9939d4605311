"""Finds the glue of a call: the integer arithmetic and branches around its first request, which the host can run.

Glue touches no memory, so the entry can run it again to reach the same place. `runtime/glue.py` describes the steps.
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from .. import abi
from ..abi.manifest import Glue
from ..ir import ops
from ..ir.cfg import reverse_postorder
from ..ir.core import Block, Edge, Effect, Function, Inst, Module, Value
from ..ir.types import BITS, ElemType

_MOST_OPS = 600  # beyond this, Python would take longer than a launch
_INTEGERS = (ElemType.I32, ElemType.I64)
_SIGNED_OR_NOT = ("div", "rem", "min", "max", "shr", "lt", "le", "gt", "ge")
_KINDS = {"add", "sub", "mul", "and", "or", "xor", "shl", "eq", "ne"}
_KINDS |= {f"{kind}_{sign}" for kind in _SIGNED_OR_NOT for sign in "su"}


@dataclass
class _Stretch:
    """What the host can run of a block: all of it, up to its `end`, or only the start."""

    steps: list[tuple[str, Inst]] = field(default_factory=list)
    end: Inst | None = None
    asks: bool = False


def find_glue(module: Module, entry: Function, numbers: Mapping[Inst, int]) -> tuple[Glue, set[Inst]]:
    """Also gives the requests that the host may reach, out of those numbered. Without any, there is no glue."""
    stretches = _explore(module, entry)
    requests = {inst for stretch in stretches.values() for _, inst in stretch.steps if inst in numbers}
    return (_Writer(entry, stretches, numbers).write() if requests else ()), requests


def _explore(module: Module, entry: Function) -> dict[Block, _Stretch]:
    """Follows forward edges only, so the host never loops."""
    sizes = {abi.memory_size(index): index for index in range(len(module.declarations.memories))}
    stretches: dict[Block, _Stretch] = {}
    reached = {entry.entry}
    unknown: set[Value] = set()
    budget = _MOST_OPS
    for block in reverse_postorder(entry):
        if block not in reached:
            continue
        stretches[block] = stretch = _Stretch()
        for inst in block.insts:
            op, budget = inst.op, budget - 1
            verb = _verb(inst, sizes) if unknown.isdisjoint(inst.args) else None
            if budget < 0 or not (verb or op.effect is Effect.PURE or isinstance(op, ops.Ambient)):
                break
            if not verb:
                unknown.update(inst.results)
            elif op.effect is Effect.ENDS_BLOCK:
                stretch.end = inst
            else:
                stretch.steps.append((verb, inst))
                stretch.asks |= isinstance(op, ops.HostRequest)
        for edge in stretch.end.edges if stretch.end else ():
            if edge.target not in stretches:
                reached.add(edge.target)
                unknown.update(p for p, arg in zip(edge.target.params, edge.args, strict=True) if arg in unknown)
    return stretches


def _verb(inst: Inst, sizes: Mapping[str, int]) -> str | None:
    """A step's name and number, if the host can run the instruction."""
    match op := inst.op:
        case ops.Lanewise() if op.lanes == 1 and op.elem in _INTEGERS and op.operation in _KINDS:
            return f"{op.operation} {op.elem.bits}"
        case ops.Convert() if op.lanes == 1 and op.to in _INTEGERS and not op.source.is_float:
            if op.signed and op.source.bits < op.to.bits:
                return f"extend{op.source.bits}_s {op.to.bits}"
            return f"wrap {min(op.source.bits, op.to.bits)}"
        case ops.Bitcast():
            return f"wrap {BITS[op.to]}"
        case ops.Logic():
            return f"{op.kind} 1"
        case ops.Select():
            return "select 0"
        case ops.Ambient() if op.name in sizes:
            return f"size {sizes[op.name]}"
        case ops.TrapIf():
            return "leave_if 0"
        case ops.HostRequest() if op.kind in ("loop", "matmul"):  # the others change what glue can see
            return "request"
        case ops.Jump() | ops.Branch() | ops.Return():
            return "end"
    return None


class _Writer:
    """Writes from the end back, to leave out what leads to no request and no return."""

    def __init__(self, entry: Function, stretches: dict[Block, _Stretch], numbers: Mapping[Inst, int]) -> None:
        self._stretches = stretches
        self._numbers = numbers
        self._places = {block: place for place, block in enumerate(stretches)}
        self._names = {param: f"v{number}" for number, param in enumerate(entry.params)}  # of the values in use
        self._written: dict[Block, tuple[str, ...]] = {}

    def write(self) -> Glue:
        for block, stretch in reversed(self._stretches.items()):
            steps = self._end(stretch.end, self._written) if stretch.end else []
            if not steps and not stretch.asks:
                continue
            for verb, inst in reversed(stretch.steps):
                if inst.op.effect is Effect.ACTS or inst.result in self._names:
                    number = f" {self._numbers[inst]}" if inst in self._numbers else ""
                    result = self._name(inst.result) if inst.results else "_"
                    steps.append(" ".join([verb + number, result, *map(self._name, inst.args)]))
            self._written[block] = tuple(reversed(steps))
        return tuple(self._written.get(block, ()) for block in self._stretches)

    def _end(self, inst: Inst, useful: Container[Block]) -> list[str]:
        """Last step first."""
        if not inst.edges:
            return ["return 0 _"]
        if not any(edge.target in useful for edge in inst.edges):
            return []
        steps = [self._go("go", inst.edges[-1], useful)]
        return steps + [self._go("go_if", inst.edges[0], useful, self._name(condition)) for condition in inst.args]

    def _go(self, verb: str, edge: Edge, useful: Container[Block], *condition: str) -> str:
        if edge.target not in useful:
            return " ".join([verb, str(len(self._places)), "_", *condition])
        moves = [pair for pair in zip(edge.target.params, edge.args, strict=True) if pair[0] in self._names]
        names = (self._name(value) for move in moves for value in move)
        return " ".join([verb, str(self._places[edge.target]), "_", *condition, *names])

    def _name(self, value: Value) -> str:
        return self._names.setdefault(value, f"v{len(self._names)}") if value.bits is None else str(value.bits)
