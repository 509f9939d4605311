"""Branches, calls and the ends of a thread. Arguments and results travel through the thread's transfer area."""

from __future__ import annotations

from ..errors import PtxError
from ..native.dialect import WORD
from ..native.faults import Cause, fault
from ..native.scheduler import poll
from ..native.state import Stop
from ..parser import Label, Variable, split_operands
from .builder import Builder, whole_words
from .forms import form
from .operands import bracketed, is_literal
from .value import Value


def label_name(label: Label) -> str:
    if label.targets is not None:
        raise PtxError(f"{label.name} is a list of targets")
    return f"at{label.position}"


@form(r"bra(?:\.uni)?")
def branch(b: Builder) -> None:
    """The one rule that handles its own guard."""
    target = label_name(b.find_label(*b.operands(1)))
    guard, after = b.instruction.guard, b.new_label("next")
    b.end(f"br {b.read(guard, 'pred')}, label %{target}, label %{after}" if guard else f"br label %{target}")
    b.start(after)


@form(r"brx\.idx(?:\.uni)?")
def indexed_branch(b: Builder) -> None:
    selector, table = b.operands(2)
    targets = b.find_label(table).targets
    if targets is None:
        raise PtxError(f"{table} is not a .branchtargets list")
    cases = " ".join(f"i32 {number}, label %{label_name(b.find_label(name))}" for number, name in enumerate(targets))
    index, outside = b.read(selector, "u32"), b.new_label("outside")
    b.end(f"switch {index}, label %{outside} [{cases}]")
    b.start(outside)
    _fail(b, Cause.BRANCH_INDEX, index)


@form("trap")
def trap(b: Builder) -> None:
    b.operands(0)
    _fail(b, Cause.TRAP, 0)


def _fail(b: Builder, cause: Cause, value: Value | int) -> None:
    b.call(fault, b.thread, cause, b.instruction.line, value, 0)
    b.leave(Stop.EXIT)


@form(r"(ret)(?:\.uni)?")
@form(r"(exit)")
def finish(b: Builder, mnemonic: str) -> None:
    b.operands(0)
    if mnemonic == "ret":
        return_(b)
    else:
        b.leave(Stop.EXIT)


def return_(b: Builder) -> None:
    if not b.is_entry:
        send_variables(b, b.signature.results)
    b.leave(Stop.EXIT if b.is_entry else Stop.RETURN)


@form(r"nanosleep\.u32")
def sleep(b: Builder) -> None:
    b.read(b.operands(1)[0], "u32")
    b.call(poll, b.thread, True)


@form(r"call(?:\.uni)?")
def call(b: Builder) -> None:
    operands = list(b.operands(1, 2, 3, 4))
    results = split_operands(bracketed(operands.pop(0), "()")) if operands[0][0] == "(" else []
    if len(operands) not in (1, 2) or b.instruction.scope.find(operands[0]):
        raise PtxError("only direct calls are supported")
    name = operands[0]
    arguments = split_operands(bracketed(operands[1], "()")) if operands[1:] else []
    function, signature = b.context.callee(name)
    if (len(arguments), len(results)) != (len(signature.parameters), len(signature.results)):
        raise PtxError(f"{name} has {len(signature.parameters)} parameters and {len(signature.results)} results")
    b.result.callees[name] = None
    send_variables(b, [_argument(b, *pair) for pair in zip(arguments, signature.parameters, strict=True)])
    b.set_field("callee", function.address)
    b.stop(Stop.CALL)
    receive_variables(b, [_matching(b, *pair) for pair in zip(results, signature.results, strict=True)])


def _argument(b: Builder, operand: str, formal: Variable) -> Variable | Value:
    return b.read(operand, formal.type).view("u") if is_literal(operand) else _matching(b, operand, formal)


def _matching(b: Builder, operand: str, formal: Variable) -> Variable:
    actual = b.find(operand)
    of_entry = b.is_entry and actual in b.signature.parameters
    if actual.space not in ("reg", "param") or actual.size != formal.size or of_entry:
        raise PtxError(f"{operand} does not match {formal.name}")
    return actual


def send_variables(b: Builder, items: list[Variable | Value] | list[Variable]) -> None:
    offset = 0
    for item in items:
        words = [item] if isinstance(item, Value) else _words(b, item)
        for word in words:
            b.send(offset, word.resize(64))
            offset += WORD


def _words(b: Builder, variable: Variable) -> list[Value]:
    if variable.space == "reg":
        return [b.get(variable)]
    return [b.load("%frame", b.slot(variable) + start) for start in range(0, variable.size, WORD)]


def receive_variables(b: Builder, variables: list[Variable]) -> None:
    offset = 0
    for variable in variables:
        if variable.space == "reg":
            b.set(variable, b.receive(offset).resize(variable.bits))
        else:
            for start in range(0, variable.size, WORD):
                b.store("%frame", b.slot(variable) + start, b.receive(offset + start))
        offset += whole_words(variable.size)
