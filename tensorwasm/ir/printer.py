"""The IR's text form, which `parser` reads back. It is ASCII, whatever names the module has."""

from __future__ import annotations

import dataclasses
import functools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ..support import records
from .core import Block, Function, Inst, Module, TensorWasmOp, Value, signed
from .types import BITS, I32, I64

FORMAT_VERSION = 1
HEADER = "tensorwasm-ir"
BARE_WORD = re.compile(r"[A-Za-z_$][A-Za-z0-9_$.]*")


def print_module(module: Module) -> str:
    lines = [f"{HEADER} {FORMAT_VERSION}"]
    for section, items in records.to_plain(module.declarations).items():
        lines += [f"declare {section} {json.dumps(item)}" for item in (items if isinstance(items, list) else [items])]
    for function in module.functions.values():
        lines += ["", *FunctionPrinter(function).lines()]
    return "\n".join(lines) + "\n"


@functools.lru_cache(maxsize=4096)
def print_op(op: TensorWasmOp) -> str:
    """Fields with no default go by position, and the others by name, where they differ from it."""
    parts = []
    for field in dataclasses.fields(op):
        value = getattr(op, field.name)
        if field.default is dataclasses.MISSING:
            parts.append(_field(value))
        elif value != field.default:
            parts.append(f"{field.name}={_field(value)}")
    return type(op).__name__ + (f"({', '.join(parts)})" if parts else "")


def _field(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{' '.join(map(_field, value))}]"
    if isinstance(value, int):
        return json.dumps(value)
    return str(value) if BARE_WORD.fullmatch(str(value)) else json.dumps(value)


class FunctionPrinter:
    def __init__(self, function: Function) -> None:
        self._function = function
        self.labels = {block: f"b{number}" for number, block in enumerate(function.blocks)}
        self._numbers: dict[Value, int] = {}
        for block in function.blocks:
            for value in (*block.params, *(result for inst in block.insts for result in inst.results)):
                self._numbers.setdefault(value, len(self._numbers))

    def lines(self) -> Iterator[str]:
        function = self._function
        traits = json.dumps(records.to_plain(function.traits))
        yield f"func {function.name} -> ({', '.join(map(str, function.results))}) {traits}"
        for block in function.blocks:
            yield self._header(block)
            yield from (f"  {self.inst(inst)}" for inst in block.insts)

    def inst(self, inst: Inst) -> str:
        edges = ", ".join(f"{self.labels.get(edge.target, 'b?')}({self._values(edge.args)})" for edge in inst.edges)
        parts = (
            inst.results and f"{self._definitions(inst.results)} =",
            print_op(inst.op),
            self._values(inst.args),
            edges and f"-> {edges}",
            inst.offset is not None and f"@{inst.offset:#x}",
        )
        return " ".join(part for part in parts if isinstance(part, str) and part)

    def _header(self, block: Block) -> str:
        termination = f" {block.termination}" if block.termination else ""
        return f"{self.labels[block]}({self._definitions(block.params)}){termination}:"

    def _definitions(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self._value(value)}: {value.type}" for value in values)

    def _values(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self._value, values))

    def _value(self, value: Value) -> str:
        if value.bits is None:
            return f"%{self._numbers.get(value, '?')}"
        number = str(signed(value.bits, BITS[value.type])) if value.type in (I32, I64) else hex(value.bits)
        return f"{value.type}:{number}"
