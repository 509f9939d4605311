"""Reads PTX text: first an index of its functions, which is cheap, then each function's body when it is needed.

Operands stay as text. What they mean depends on the instruction, so the lowering interprets them.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from .errors import PtxError

TYPE_BITS = {f"{kind}{bits}": bits for kind in "bus" for bits in (8, 16, 32, 64)}
TYPE_BITS |= {"pred": 1, "f16": 16, "bf16": 16, "f16x2": 32, "bf16x2": 32, "tf32": 32, "f32": 32, "f64": 64}

NAME = r"(?:[A-Za-z][\w$]*|[_$%][\w$]+)"

_COMMENT = re.compile(r'//[^\n]*|/\*.*?\*/|"[^"\n]*"', re.DOTALL)
_BRACE = re.compile(r"[{}]")
_MODULE_ITEM = re.compile(
    r"\s*(?:\.(?P<setting>version|target|address_size)\s+(?P<value>[\w.]+(?:\s*,\s*\w+)*)"
    r"|(?P<file>\.file[^\n]*)|(?P<text>[^;{]+)(?P<end>[;{]))"
)
_LINKAGE = r"(?:\.(?:visible|extern|weak)\s+)*"
_HEADER = re.compile(
    rf"{_LINKAGE}\.(?P<kind>entry|func)\s*(?:\((?P<results>[^)]*)\))?\s*(?P<name>{NAME})"
    r"\s*(?:\((?P<parameters>[^)]*)\))?(?P<directives>[^()]*)"
)
_DIRECTIVE = re.compile(
    r'\s*\.(?:(maxntid|reqntid|minnctapersm|maxnreg)\s+(\d+(?:\s*,\s*\d+){0,2})|noreturn|pragma\s*"")\s*'
)
_DECLARATION = re.compile(
    rf"(?P<linkage>{_LINKAGE})\.(?P<space>reg|param|shared|local)\s*(?:\.align\s+(?P<align>\d+)\s*)?\.(?P<type>\w+)"
    r"(?:\s*\.ptr(?:\s*\.(?:global|shared|local|const))?(?:\s*\.align\s+\d+)?)?\s+(?P<names>.+)",
    re.DOTALL,
)
_DECLARATOR = re.compile(rf"\s*({NAME})\s*(?:<(\d+)>|((?:\[\d*\])+))?\s*")
_STATEMENT = re.compile(
    rf"\s*(?:(?P<brace>[{{}}])|(?P<label>{NAME})\s*:(?!:)|(?P<location>\.loc\s[^\n]*)|(?P<directive>\.[^;]*);"
    rf"|(?P<instruction>(?:@(?P<guard>!?{NAME})\s+)?(?P<opcode>[a-z][\w.:]*)(?P<operands>[^;]*));)"
)
_OPERAND = re.compile(r"\s*(\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,]*[^,\s])\s*(?:,(?!\s*\Z)|\Z)")
_NUMBERED = re.compile(r"(.*?)(0|[1-9]\d*)")

# The one function of the driver's that a module may declare. Its handle is an address in disguise.
HANDLE_MASK = 0x5A5A << 48
_SET_CONDITIONAL = "cudaGraphSetConditional"
_SET_CONDITIONAL_HEADER = f".func {_SET_CONDITIONAL}(.param .b64 handle, .param .b32 value)"
_SET_CONDITIONAL_BODY = (
    f".reg .b64 %at; .reg .b32 %v; ld.param.b64 %at, [handle]; xor.b64 %at, %at, {HANDLE_MASK}; "
    "ld.param.b32 %v, [value]; st.volatile.global.b32 [%at], %v; ret;"
)


@dataclass(eq=False)
class Variable:
    """A register, a parameter, or an array in shared or local memory."""

    name: str
    space: str
    type: str
    size: int
    align: int
    external: bool = False

    @property
    def bits(self) -> int:
        return TYPE_BITS[self.type]


@dataclass(eq=False)
class Label:
    name: str
    position: int  # of the instruction that follows it
    targets: list[str] | None = None  # if it names a .branchtargets list


@dataclass(eq=False)
class Scope:
    parent: Scope | None = None
    names: dict[str, Variable | Label] = field(default_factory=dict)
    families: dict[str, tuple[int, Variable]] = field(default_factory=dict)  # %r<N>, whose members appear on use

    def add(self, item: Variable | Label) -> None:
        if self.names.setdefault(item.name, item) is not item:
            raise PtxError(f"{item.name} is defined twice")

    def find(self, name: str) -> Variable | Label | None:
        scope: Scope | None = self
        while scope:
            if found := scope.names.get(name) or scope._new_member(name):
                return found
            scope = scope.parent
        return None

    def _new_member(self, name: str) -> Variable | None:
        if self.families and (parts := _NUMBERED.fullmatch(name)) and parts[1] in self.families:
            count, like = self.families[parts[1]]
            if int(parts[2]) < count:
                member = self.names[name] = Variable(name, like.space, like.type, like.size, like.align)
                return member
        return None

    def declare(self, text: str) -> list[Variable]:
        declaration = _DECLARATION.fullmatch(text.strip())
        if not declaration or declaration["type"] not in TYPE_BITS:
            raise PtxError(f"unsupported declaration `{excerpt(text)}`")
        space, kind = declaration["space"], declaration["type"]
        size = -(-TYPE_BITS[kind] // 8)
        align = int(declaration["align"] or size)
        declared = []
        for declarator in declaration["names"].split(","):
            parts = _DECLARATOR.fullmatch(declarator)
            if not parts or align.bit_count() != 1 or parts[3 if space == "reg" else 2]:
                raise PtxError(f"malformed declaration `{excerpt(text)}`")
            count = math.prod(int(length or 0) for length in re.findall(r"\[(\d*)\]", parts[3] or ""))
            variable = Variable(parts[1], space, kind, size * count, align, "extern" in declaration["linkage"])
            if parts[2]:
                self.families[variable.name] = int(parts[2]), variable
            else:
                self.add(variable)
                declared.append(variable)
        return declared


class Instruction(NamedTuple):
    line: int
    guard: str | None
    opcode: str
    operands: list[str]
    scope: Scope

    def __str__(self) -> str:
        return excerpt(f"{self.opcode} {', '.join(self.operands)}")


@dataclass
class Signature:
    scope: Scope
    parameters: list[Variable]
    results: list[Variable]
    directives: dict[str, tuple[int, ...]]


@dataclass
class Body:
    instructions: list[Instruction]
    labels: list[Label]


@dataclass
class Definition:
    """A function that has been found, but not read."""

    name: str
    is_entry: bool
    line: int
    header: re.Match[str]
    text: str
    body_line: int

    def parse_signature(self, module: Scope) -> Signature:
        scope = Scope(module)

        def declare(group: str) -> list[Variable]:
            text = (self.header[group] or "").strip()
            return [variable for part in text.split(",") for variable in scope.declare(part)] if text else []

        try:
            signature = Signature(scope, declare("parameters"), declare("results"), {})
            allowed = {"param"} if self.is_entry else {"param", "reg"}
            if any(variable.space not in allowed for variable in signature.parameters + signature.results):
                raise PtxError(f"the parameters of {self.name} must be in .{' or .'.join(sorted(allowed))}")
            if unknown := _DIRECTIVE.sub("", self.header["directives"]).strip():
                raise PtxError(f"unsupported directive `{excerpt(unknown)}`")
        except PtxError as error:
            raise at_line(self.line, error) from None
        for name, numbers in _DIRECTIVE.findall(self.header["directives"]):
            if name:
                signature.directives[name] = tuple(map(int, numbers.split(",")))
        return signature

    def parse_body(self, signature: Signature) -> Body:
        body, scope = Body([], []), Scope(signature.scope)
        text, line, counted, position = self.text.rstrip(), self.body_line, 0, 0
        try:
            while position < len(text):
                statement = _STATEMENT.match(text, position)
                kind = statement and statement.lastgroup
                start = statement.start(kind) if statement and kind else len(text) - len(text[position:].lstrip())
                line, counted = line + text.count("\n", counted, start), start
                if not statement:
                    raise PtxError(f"cannot read `{excerpt(text[start : start + 200])}`")
                position = statement.end()
                if kind == "instruction":
                    guard, opcode, operands = statement.group("guard", "opcode", "operands")
                    body.instructions.append(Instruction(line, guard, opcode, split_operands(operands), scope))
                elif kind == "label":
                    body.labels.append(Label(statement["label"], len(body.instructions)))
                    scope.add(body.labels[-1])
                elif kind == "brace":
                    scope = Scope(scope) if statement["brace"] == "{" else scope.parent or scope
                elif kind == "directive":
                    _body_directive(statement["directive"], scope, body)
        except PtxError as error:
            raise at_line(line, error) from None
        return body


def _body_directive(text: str, scope: Scope, body: Body) -> None:
    if text.startswith(".branchtargets"):
        if not body.labels or body.labels[-1].position != len(body.instructions):
            raise PtxError(".branchtargets needs a label")
        body.labels.pop().targets = split_operands(text.removeprefix(".branchtargets"))
    elif not text.startswith(".pragma"):
        scope.declare(text)


def split_operands(text: str) -> list[str]:
    """Split at the commas that are outside brackets."""
    operands, position, text = [], 0, text.strip()
    while position < len(text):
        operand = _OPERAND.match(text, position)
        if not operand:
            raise PtxError(f"malformed operands `{excerpt(text)}`")
        operands.append(operand[1])
        position = operand.end()
    return operands


@dataclass
class Index:
    settings: dict[str, str] = field(default_factory=dict)
    scope: Scope = field(default_factory=Scope)
    definitions: dict[str, Definition] = field(default_factory=dict)


def index_module(text: str) -> Index:
    text = _COMMENT.sub(_blank, text).rstrip()
    index, line, counted, position = Index(), 1, 0, 0
    try:
        while position < len(text):
            item = _MODULE_ITEM.match(text, position)
            stop = item.end() if item else len(text)
            start = stop - len(text[position:stop].lstrip())
            line, counted = line + text.count("\n", counted, start), start
            if not item:
                raise PtxError(f"cannot read `{excerpt(text[start : start + 200])}`")
            position = _closing_brace(text, stop) + 1 if item["end"] == "{" else stop
            if item["setting"]:
                index.settings[item["setting"]] = item["value"].split(",")[0].strip()
            elif item["text"]:
                body = text[stop : position - 1] if item["end"] == "{" else None
                _module_item(index, item["text"], body, line)
    except PtxError as error:
        raise at_line(line, error) from None
    if "version" not in index.settings or not re.fullmatch(r"sm_\d+[af]?", index.settings.get("target", "")):
        raise PtxError("a module needs a .version and a .target such as sm_80")
    if index.settings.get("address_size") != "64":
        raise PtxError("only .address_size 64 is supported")
    return index


def _module_item(index: Index, text: str, body: str | None, line: int) -> None:
    if header := _HEADER.fullmatch(text):
        if body is None and header["name"] == _SET_CONDITIONAL and text.startswith(".extern"):
            _module_item(index, _SET_CONDITIONAL_HEADER, _SET_CONDITIONAL_BODY, line)
        elif body is not None:  # else a prototype, which says nothing that the definition does not
            name = header["name"]
            definition = Definition(name, header["kind"] == "entry", line, header, body, line + text.count("\n"))
            if index.definitions.setdefault(name, definition) is not definition:
                raise PtxError(f"{name} is defined twice")
    elif text.startswith((".pragma", ".section")):
        pass  # hints and debugging information
    elif body is not None or any(variable.space != "shared" for variable in index.scope.declare(text)):
        raise PtxError(f"unsupported declaration `{excerpt(text)}`")


def _closing_brace(text: str, position: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, position):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    raise PtxError("a brace is never closed")


def _blank(comment: re.Match[str]) -> str:
    """Drop a comment, or the contents of a string, but keep the line numbers."""
    return '""' if comment[0][0] == '"' else " " + "\n" * comment[0].count("\n")


def excerpt(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= 100 else text[:97] + "..."


def at_line(line: int, error: object) -> PtxError:
    return PtxError(f"PTX line {line}: {error}")
