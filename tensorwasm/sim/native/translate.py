"""Translates one function of the dialect to LLVM IR. Every variable is a stack slot; LLVM does the rest."""

from __future__ import annotations

import ast
import functools
import inspect
import sys
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import dialect
from .dialect import SLOTS, WORD, Record, Vector, field_types, invoke, slot_address, unsigned_shift
from .emitter import REAL_INTRINSICS, Emitter, Typed, constant, llvm_type

Function = Callable[..., Any]

_ARITHMETIC = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "udiv", ast.Mod: "urem",
    ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "shl", ast.RShift: "ashr",
}  # fmt: skip
_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "slt", ast.LtE: "sle", ast.Gt: "sgt", ast.GtE: "sge"}


@dataclass(frozen=True)
class Translation:
    result: str
    parameters: str
    body: str
    callees: tuple[Function, ...]

    def define(self, symbol: str, linkage: str = "", attributes: str = "") -> str:
        return f"define {linkage} {self.result} @{symbol}({self.parameters}) nounwind {attributes} {{\n{self.body}\n}}"


class _Place(NamedTuple):
    pointer: str
    kind: Any = int
    bits: int = 64


def symbol_of(function: Function) -> str:
    return f"{function.__module__.rpartition('.')[2]}.{function.__name__}"


@functools.cache
def translate(function: Function) -> Translation:
    return _Translator(function).run(_definitions(function.__module__)[function.__name__])


@functools.cache
def _definitions(module: str) -> dict[str, ast.FunctionDef]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


@functools.cache
def _signature(function: Function) -> dict[str, Any]:
    return typing.get_type_hints(function, include_extras=True)


class _Translator(Emitter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.function = function
        self.variables: dict[str, Any] = {}
        self.callees: dict[Function, None] = {}
        self.loops: list[tuple[str, str]] = []  # where `continue` and `break` go

    def run(self, definition: ast.FunctionDef) -> Translation:
        names = [argument.arg for argument in definition.args.args]
        for name in names:
            self.assign(ast.Name(name), Typed(f"%{name}.in", _signature(self.function)[name]))
        self.block(definition.body)
        result = llvm_type(_signature(self.function)["return"])
        slots = [f"%{name}.var = alloca {llvm_type(kind)}" for name, kind in self.variables.items()]
        parameters = ", ".join(f"{llvm_type(self.variables[name])} %{name}.in" for name in names)
        body = "\n".join([*slots, *self.lines, f"ret {result} zeroinitializer"])
        return Translation(result, parameters, body, tuple(self.callees))

    def refuse(self, node: ast.AST) -> TypeError:
        return TypeError(f"{symbol_of(self.function)}: `{ast.unparse(node)}` is outside the dialect")

    def static(self, node: ast.expr) -> Any:
        """The value of a global name, or of a type written with global names."""
        return eval(node.id if isinstance(node, ast.Name) else ast.unparse(node), self.function.__globals__)

    # Statements

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(ast.Constant()):
                pass  # a docstring
            case ast.Expr(value):
                self.value(value)
            case ast.Assign(targets, value):
                result = self.value(value)
                for target in targets:
                    self.assign(target, result)
            case ast.AugAssign(target, operator, value):
                self.assign(target, self.value(ast.BinOp(target, operator, value)))
            case ast.Return(value):
                kind = _signature(self.function)["return"]
                self.lines.append(f"ret {llvm_type(kind)} {self.fit(self.value(value), kind) if value else 0}")
                self.start(self.fresh())
            case ast.If(test, body, otherwise):
                yes, no, end = self.fresh(), self.fresh(), self.fresh()
                self.branch(test, yes, no if otherwise else end)
                self.start(yes)
                self.block(body)
                if otherwise:
                    self.start(no, after_jump_to=end)
                    self.block(otherwise)
                self.start(end, after_jump_to=end)
            case ast.While(test, body, []):
                self.loop(test, body, [])
            case ast.For(counter, ast.Call(ast.Name("range"), bounds), body, []):
                first = bounds[0] if len(bounds) > 1 else ast.Constant(0)
                step = bounds[2] if len(bounds) > 2 else ast.Constant(1)
                stop = ast.Name(self.fresh())
                self.assign(stop, self.value(bounds[1] if len(bounds) > 1 else bounds[0]))
                self.assign(counter, self.value(first))
                advance = ast.Assign([counter], ast.BinOp(counter, ast.Add(), step))
                self.loop(ast.Compare(counter, [ast.Lt()], [stop]), body, [advance])
            case ast.Continue() | ast.Break():
                self.start(self.fresh(), after_jump_to=self.loops[-1][isinstance(node, ast.Break)])
            case _:
                raise self.refuse(node)

    def loop(self, test: ast.expr, body: list[ast.stmt], advance: list[ast.stmt]) -> None:
        head, inside, latch, end = (self.fresh() for _ in range(4))
        self.start(head, after_jump_to=head)
        self.branch(test, inside, end)
        self.start(inside)
        self.loops.append((latch, end))
        self.block(body)
        self.loops.pop()
        self.start(latch, after_jump_to=latch)
        self.block(advance)
        self.start(end, after_jump_to=head)

    def branch(self, test: ast.expr, yes: str, no: str) -> None:
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                self.branch(operand, no, yes)
            case ast.BoolOp(operator, [*earlier, last]):
                for operand in earlier:
                    undecided = self.fresh()
                    self.branch(operand, *((undecided, no) if isinstance(operator, ast.And) else (yes, undecided)))
                    self.start(undecided)
                self.branch(last, yes, no)
            case _:
                self.lines.append(f"br i1 {self.truth(test)}, label %{yes}, label %{no}")

    def assign(self, target: ast.expr, value: Typed) -> None:
        if isinstance(target, ast.Name):
            self.variables.setdefault(target.id, value.kind)
        place = self.place(target)
        text = self.fit(value, place.kind)
        if place.bits < 64:
            self.lines.append(
                f"store i{place.bits} {self.emit(f'trunc i64 {text} to i{place.bits}')}, ptr {place.pointer}"
            )
        else:
            self.lines.append(f"store {llvm_type(place.kind)} {text}, ptr {place.pointer}, align {WORD}")

    # Expressions

    def place(self, node: ast.expr) -> _Place:
        match node:
            case ast.Name(name):
                return _Place(f"%{name}.var", self.variables[name])
            case ast.Attribute(owner, name):
                record = self.value(owner)
                return _Place(self.pointer(record.text, record.kind.OFFSETS[name]), field_types(record.kind)[name])
            case ast.Subscript(owner, index):
                array = self.value(owner)
                (element,) = typing.get_args(array.kind)
                bits = getattr(element, "__metadata__", (64,))[0]
                size = element.SIZE if _is_record(element) else bits // WORD
                offset = self.emit(f"mul i64 {self.value(index).text}, {size}")
                return _Place(self.pointer(array.text, offset), element, bits)
        raise self.refuse(node)

    def truth(self, node: ast.expr) -> str:
        if not isinstance(node, ast.Compare):
            return self.emit(f"icmp ne i64 {self.value(node).text}, 0")
        terms = [self.value(term).text for term in (node.left, *node.comparators)]
        links = [
            self.emit(f"icmp {_COMPARISONS[type(operator)]} i64 {left}, {right}")
            for operator, left, right in zip(node.ops, terms, terms[1:], strict=False)
        ]
        return functools.reduce(lambda left, right: self.emit(f"and i1 {left}, {right}"), links)

    def value(self, node: ast.expr) -> Typed:
        match node:
            case ast.Constant(int(number)):
                return constant(number)
            case ast.Name(name) | ast.Attribute(ast.Name(name)) if name not in self.variables:
                return constant(self.static(node))
            case ast.Name() | ast.Attribute() | ast.Subscript():
                place = self.place(node)
                if isinstance(node, ast.Subscript) and _is_record(place.kind):
                    return Typed(self.emit(f"ptrtoint ptr {place.pointer} to i64"), place.kind)
                if place.bits < 64:
                    text = self.emit(f"load i{place.bits}, ptr {place.pointer}")
                    return Typed(self.emit(f"zext i{place.bits} {text} to i64"))
                return Typed(self.emit(f"load {llvm_type(place.kind)}, ptr {place.pointer}, align {WORD}"), place.kind)
            case ast.BinOp(left, operator, right):
                kind, operands = self.alike([self.value(left), self.value(right)])
                return Typed(self.emit(f"{_ARITHMETIC[type(operator)]} {llvm_type(kind)} {', '.join(operands)}"), kind)
            case ast.UnaryOp(ast.USub(), operand):
                return Typed(self.emit(f"sub i64 0, {self.value(operand).text}"))
            case ast.UnaryOp(ast.Invert(), operand):
                return Typed(self.emit(f"xor i64 {self.value(operand).text}, -1"))
            case ast.Compare():
                return Typed(self.emit(f"zext i1 {self.truth(node)} to i64"))
            case ast.UnaryOp(ast.Not()) | ast.BoolOp():
                return self.value(ast.IfExp(node, ast.Constant(1), ast.Constant(0)))
            case ast.IfExp(test, yes, no):
                result = ast.Name(self.fresh())
                self.statement(ast.If(test, [ast.Assign([result], yes)], [ast.Assign([result], no)]))
                return self.value(result)
            case ast.Call(ast.Attribute(owner, "bit_length"), []):
                zeros = self.emit(f"call i64 @llvm.ctlz.i64(i64 {self.value(owner).text}, i1 false)")
                return Typed(self.emit(f"sub i64 64, {zeros}"))
            case ast.Call(ast.Attribute(owner, "bit_count"), []):
                return Typed(self.emit(f"call i64 @llvm.ctpop.i64(i64 {self.value(owner).text})"))
            case ast.Call(ast.Name("cast"), [kind, operand]):
                return Typed(self.value(operand).text, self.static(kind))
            case ast.Call(ast.Name("where"), [ast.Compare(left, [operator], [right]), yes, no]):
                return self.select(_COMPARISONS[type(operator)], [self.value(part) for part in (left, right, yes, no)])
            case ast.Call(callee, arguments, []):
                return self.call(self.static(callee), [self.value(argument) for argument in arguments])
        raise self.refuse(node)

    def call(self, callee: Function, arguments: list[Typed]) -> Typed:
        if callee in (min, max):
            return self.select("slt" if callee is min else "sgt", arguments * 2)
        if callee is unsigned_shift:
            return Typed(self.emit(f"lshr i64 {arguments[0].text}, {arguments[1].text}"))
        if callee is dialect.prefetch:  # of data, to be read, into every cache
            self.lines.append(
                f"call void @llvm.prefetch.p0(ptr {self.pointer(arguments[0].text, 0)}, i32 0, i32 3, i32 1)"
            )
            return constant(0)
        if callee is dialect.spread:
            return Typed(self.fit(arguments[0], Vector), Vector)
        if callee in REAL_INTRINSICS:
            return self.real(callee, arguments)
        kinds: list[Any]
        if callee is invoke:
            target = self.emit(f"inttoptr i64 {arguments.pop(0).text} to ptr")
            kinds = [int] * (len(arguments) + 1)
        else:
            self.callees[callee] = None
            target, kinds = f"@{symbol_of(callee)}", list(_signature(callee).values())
            if callee in SLOTS:
                target = self.emit(f"load ptr, ptr inttoptr (i64 {slot_address(callee)} to ptr)")
        result = kinds.pop()
        passed = [f"{llvm_type(kind)} {self.fit(value, kind)}" for value, kind in zip(arguments, kinds, strict=True)]
        return Typed(self.emit(f"call {llvm_type(result)} {target}({', '.join(passed)})"), result)


def _is_record(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Record)
