"""Asynchronous copies."""

from __future__ import annotations

from ..errors import PtxError
from ..native import copies
from .builder import Builder
from .forms import Modifiers, form
from .memory import PREFETCH_SIZES, address_of, take_policy
from .operands import group_count, integer, is_literal
from .value import Value

SIZES = {"ca": (4, 8, 16), "cg": (16,)}


def _supplied(b: Builder, operand: str, size: int) -> Value:
    """The bytes to read, from their number or from a predicate that says to read none."""
    if not is_literal(operand) and b.find(operand.removeprefix("!")).type == "pred":
        return b.constant(size).unless(b.read(operand, "pred"), 0)
    return b.read(operand, "u32")


@form(r"cp\.async\.(ca|cg)\.shared(?:::cta)?\.global((?:\..+)?)")
def copy(b: Builder, level: str, text: str) -> None:
    b.require_architecture(80)
    modifiers = Modifiers(text)
    modifiers.take(*PREFETCH_SIZES)
    destination, source, length, *rest = take_policy(b, modifiers, 3, 4)
    modifiers.finish()
    size = integer(length)
    if size not in SIZES[level]:
        raise PtxError(f".{level} copies {' or '.join(map(str, SIZES[level]))} bytes")
    to, start = b.log_address(address_of(b, destination, "shared")), address_of(b, source, "global")
    supplied = _supplied(b, rest[0], size) if rest else b.constant(size)
    b.log_address(start.unless(supplied.equals(0), 0))
    b.call(copies.issue, b.thread, to, start, size, supplied, b.instruction.line)


@form(r"cp\.async\.commit_group")
def commit(b: Builder) -> None:
    b.operands(0)
    b.call(copies.commit, b.thread)


@form(r"cp\.async\.wait_group")
def wait(b: Builder) -> None:
    b.call(copies.wait, b.thread, group_count(*b.operands(1)))


@form(r"cp\.async\.wait_all")
def wait_all(b: Builder) -> None:
    commit(b)
    b.call(copies.wait, b.thread, 0)
