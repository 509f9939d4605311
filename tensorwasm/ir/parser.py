"""Reads the text that `printer` writes, one line at a time. `;` starts a comment line."""

from __future__ import annotations

import dataclasses
import functools
import json
import re
import typing
from typing import Any

from ..abi.declarations import Declarations
from ..errors import InvalidModule, Unsupported, UsageError, printable
from ..support import records
from .core import Block, Edge, Function, Inst, Module, TensorWasmOp, Termination, Traits, Value, constant
from .printer import BARE_WORD, FORMAT_VERSION, HEADER
from .types import I32, FragmentType, Type, ValueType, parse_type
from .verifier import verify

_STRING = r'"(?:[^"\\]|\\.)*"'
_FUNCTION = re.compile(rf"func ({BARE_WORD.pattern}) -> \((.*?)\)\s*(\{{.*)?")
_BLOCK = re.compile(r"(\w+)\((.*)\)(?: (\w+))?:")
_INST = re.compile(
    rf"(?:(?P<results>%[^=]*)=\s*)?(?P<op>\w+)(?:\((?P<fields>(?:{_STRING}|[^\")])*)\))?"
    r"(?P<args>[^>@]*)(?:->(?P<edges>[^@]*))?(?:@(?P<offset>\w+))?"
)
_FIELD = re.compile(rf"(?:(\w+)=)?({_STRING}|\[[^\]]*\]|[^\s,]+)")
_EDGE = re.compile(r"(\w+)\(([^)]*)\)")


def parse_ir(text: str) -> Module:
    """The verified module that `str(module)` gave this text for."""
    if not isinstance(text, str):
        raise UsageError(f"parse_ir takes the text that str(module) gives, not {text!r:.60}")
    parser = _Parser()
    lines = [(number, line.strip()) for number, line in enumerate(text.removeprefix("\ufeff").split("\n"), start=1)]
    lines = [(number, line) for number, line in lines if line and not line.startswith(";")]
    _check_header(lines[0][1] if lines else "")
    place = ""
    try:
        for number, line in lines[1:]:
            place = f"line {number} of the IR"
            parser.line(line)
        place = "the IR's declarations"
        parser.module.declarations = records.from_plain(Declarations, parser.declarations)
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidModule(f"{place}: {printable(error)}") from None
    verify(parser.module)
    return parser.module


def _check_header(line: str) -> None:
    header = re.fullmatch(rf"{HEADER} ([0-9]{{1,9}})", line)
    if not header:
        raise InvalidModule(f"IR text starts with the line '{HEADER} {FORMAT_VERSION}'")
    if int(header[1]) > FORMAT_VERSION:
        raise Unsupported(f"this IR has format version {header[1]}, and this TensorWasm reads up to {FORMAT_VERSION}")


class _Parser:
    def __init__(self) -> None:
        self.module = Module()
        self.declarations: dict[str, Any] = {}
        self.function: Function | None = None
        # Both are made on first mention. The verifier finds those that are never defined.
        self.values: dict[str, Value] = {}
        self.blocks: dict[str, Block] = {}
        self.defined: set[Block] = set()

    def line(self, line: str) -> None:
        if line.startswith("declare "):
            _, section, item = line.split(maxsplit=2)
            if section == "start":
                self.declarations[section] = json.loads(item)
            else:
                self.declarations.setdefault(section, []).append(json.loads(item))
        elif match := _FUNCTION.fullmatch(line):
            self.start_function(*match.groups())
        elif self.function and (match := _BLOCK.fullmatch(line)):
            block = self.blocks.setdefault(match[1], Block())
            if block in self.defined:
                raise ValueError(f"{match[1]} is defined twice")
            self.defined.add(block)
            block.params = self.definitions(match[2], None)
            block.termination = Termination(match[3]) if match[3] else None
            self.function.blocks.append(block)
        elif self.function and self.function.blocks and (match := _INST.fullmatch(line)):
            self.function.blocks[-1].insts.append(self.inst(match))
        else:
            raise ValueError(f"cannot read {line[:60]!r}")

    def start_function(self, name: str, results: str, traits: str | None) -> None:
        if name in self.module.functions:
            raise ValueError(f"{name} is defined twice")
        types = map(parse_type, _items(results))
        self.function = self.module.add(
            Function(name, (), types, records.from_plain(Traits, json.loads(traits or "{}")))
        )
        self.function.blocks.clear()
        self.values, self.blocks = {}, {}

    def inst(self, match: re.Match[str]) -> Inst:
        edges = [
            Edge(self.blocks.setdefault(label, Block()), map(self.value, _items(args)))
            for label, args in _EDGE.findall(match["edges"] or "")
        ]
        offset = int(match["offset"], 0) if match["offset"] else None
        inst = Inst(_op(match["op"], match["fields"] or ""), map(self.value, _items(match["args"])), (), offset, edges)
        inst.results = self.definitions(match["results"] or "", inst)
        return inst

    def definitions(self, text: str, inst: Inst | None) -> list[Value]:
        values = []
        for item in _items(text):
            name, _, type_name = item.partition(":")
            value = self.values.setdefault(name, Value(I32))
            value.type, value.inst = parse_type(type_name.strip()), inst
            values.append(value)
        return values

    def value(self, text: str) -> Value:
        if text.startswith("%"):
            return self.values.setdefault(text, Value(I32))
        type_name, _, number = text.partition(":")
        return constant(Type(type_name), int(number, 0))


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


@functools.lru_cache(maxsize=4096)
def _op(name: str, fields: str) -> TensorWasmOp:
    op_class = TensorWasmOp.registry.get(name)
    if op_class is None:
        raise ValueError(f"there is no op {name}")
    hints = typing.get_type_hints(op_class)
    positional = iter(field.name for field in dataclasses.fields(op_class))
    values = {}
    for keyword, text in _FIELD.findall(fields):
        field = keyword or next(positional, "")
        if field not in hints:
            raise ValueError(f"{name} has no field for {text}")
        values[field] = _field(hints[field], text)
    return op_class(**values)


def _field(hint: Any, text: str) -> Any:
    if typing.get_origin(hint) is tuple:
        return tuple(_field(typing.get_args(hint)[0], item) for item in text.strip("[]").split())
    if hint == ValueType:
        return parse_type(text)
    if hint is FragmentType:
        return FragmentType.parse(text)
    return records.from_plain(hint, json.loads(text) if hint in (int, bool) or text.startswith('"') else text)
