"""The few instructions that cannot run as they are, and the WAT function that runs before or instead of each.

In a call these are `memory.atomic.wait`, which would block, the dropping of a segment, which a later launch must know
of, and the measuring and growing of memory 0, which must not show the pages of arrays. In a launch or map, growing
fails, and where there are windows each address goes through `$locate`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..abi import traps
from ..abi.declarations import VALUE_BYTES, Declarations, Signature, ValueType
from . import layout
from .layout import Windows, address_type
from .wat import located, narrowed, widened

# The kinds that WAT raises through the host function "trap", by position.
RAISED = (traps.MEMORY_BOUNDS, traps.TABLE_BOUNDS, traps.UNSHARED_WAIT, traps.STACK_EXHAUSTED)

_MAY_SPIN = re.compile(r"\.atomic\.load|xchg")
_ACCESS = re.compile(r"\.(load|store|rmw|notify)(\d*)(?:x(\d+))?")
_DROPS = ("data.drop", "elem.drop")
_CALL_HOOKS = {"memory.atomic.wait32", "memory.atomic.wait64", "memory.size", "memory.grow", *_DROPS}
_NOTE_MEASURED = f"(i32.store $scratch (i32.const {layout.HAS_MEASURED}) (i32.const 1))"


class Hook(NamedTuple):
    """Its results take the place of its parameters on the stack. Unless it `replaces` the instruction, that follows."""

    signature: Signature
    body: str
    replaces: bool = False


@dataclass(frozen=True)
class Threading:
    """What a launch or map changes about the guest."""

    function: int
    windows: Windows | None
    lockstep: bool
    table_sizes: tuple[int, ...]
    dropped: frozenset[int]  # segments, as `segment_key` numbers them


def segment_key(instruction: str, index: int) -> int:
    return 2 * index + instruction.startswith(("elem", "table"))


def raise_trap(kind: str) -> str:
    return f"(call $trap (i32.const {RAISED.index(kind)})) unreachable"


class Hooks:
    def __init__(self, declarations: Declarations, threading: Threading | None) -> None:
        self._declarations = declarations
        self._threading = threading
        self._has_windows = bool(threading and threading.windows)

    def may_hook(self, instructions: set[str]) -> bool:
        return self._threading is not None or not _CALL_HOOKS.isdisjoint(instructions)

    def for_instruction(self, name: str, immediate: Any) -> list[Hook]:
        if name.startswith("memory.atomic.wait"):
            return [self._wait(int(name[-2:]), immediate.memory, immediate.offset)]
        if name == "memory.size" and immediate == 0:
            return [self._size()]
        if self._threading is None:
            if name == "memory.grow" and immediate == 0:
                return [self._growth()]
            drop = f"(call $dropped (i32.const {segment_key(name, immediate)}))" if name in _DROPS else None
            return [_hook([], [], drop)] if drop else []
        hooks = []
        if name in ("memory.init", "table.init") and segment_key(name, immediate[0]) in self._threading.dropped:
            hooks.append(_dropped_segment(traps.MEMORY_BOUNDS if name == "memory.init" else traps.TABLE_BOUNDS))
        if _MAY_SPIN.search(name) and self._threading.lockstep:  # it may be spinning until another thread stores
            hooks.append(_hook([], [], "(call $give_way)"))
        hook = self._failed_growth(name, immediate) or (self._has_windows and self._through_windows(name, immediate))
        return [*hooks, hook] if hook else hooks

    def _type(self, memory: int) -> ValueType:
        return address_type(self._declarations, memory)

    def _address(self, memory: int, local: int, size: str, offset: int = 0) -> str:
        operand = f"(local.get {local})"
        return located(self._type(0), operand, offset, size) if memory == 0 and self._has_windows else operand

    def _size(self) -> Hook:
        pages = narrowed(self._type(0), f"(i64.load $scratch (i32.const {layout.SHOWN_PAGES}))")
        return _hook([], [self._type(0)], f"{_NOTE_MEASURED} {pages}", replaces=True)

    def _growth(self) -> Hook:
        pointer = self._type(0)
        before = narrowed(pointer, f"(call $grow {widened(pointer, '(local.get 0)')})")
        return _hook([pointer], [pointer], f"{_NOTE_MEASURED} {before}", replaces=True)

    def _failed_growth(self, name: str, index: Any) -> Hook | None:
        if name == "memory.grow":
            return _hook([self._type(index)], [self._type(index)], f"{self._type(index)}.const -1", replaces=True)
        if name == "table.grow":
            table = self._declarations.tables[index]
            size = "i64" if table.is_64 else "i32"
            return _hook([table.type, size], [size], f"{size}.const -1", replaces=True)
        return None

    def _through_windows(self, name: str, immediate: Any) -> Hook | None:
        pointer = self._type(0)
        if name == "memory.copy":
            length = "i64" if all(self._type(memory) == "i64" for memory in immediate) else "i32"
            return self._bulk(immediate, [*map(self._type, immediate), length])
        if name == "memory.fill":
            return self._bulk((immediate, None), [self._type(immediate), "i32", self._type(immediate)])
        if name == "memory.init":
            return self._bulk((immediate[1], None), [self._type(immediate[1]), "i32", "i32"])
        access = _ACCESS.search(name)
        if not access or immediate.memory != 0:
            return None
        kind, bits, lanes = access.groups()
        value = "i32" if kind == "notify" else name.partition(".")[0]
        size = int(bits) * int(lanes or 1) // 8 if bits else VALUE_BYTES[value]
        values = 2 if "cmpxchg" in name else int(kind != "load" or name.endswith("_lane"))
        types = [pointer, *[value] * values]
        address = self._address(0, 0, f"(i64.const {size})", immediate.offset)
        return _hook(types, types, " ".join([address, *(f"(local.get {i + 1})" for i in range(values))]))

    def _bulk(self, memories: tuple[int, int | None], types: list[str]) -> Hook:
        length = widened(types[2], "(local.get 2)")
        operands = [f"(local.get {i})" if m is None else self._address(m, i, length) for i, m in enumerate(memories)]
        return _hook(types, types, " ".join([*operands, "(local.get 2)"]))

    def _wait(self, bits: int, memory: int, offset: int) -> Hook:
        """Nothing is ever notified: a wait ends when the value changes, or at once if it has a timeout."""
        address = self._address(memory, 0, f"(i64.const {bits // 8})", offset)
        changed = f"(i{bits}.ne (i{bits}.atomic.load $m{memory} offset={offset} {address}) (local.get 1))"
        body = f"""
            (if {changed} (then (return (i32.const 1))))
            (if (i64.ge_s (local.get 2) (i64.const 0)) (then (return (i32.const 2))))
            (loop (call $wait) (br_if 0 (i32.eqz {changed})))
            (i32.const 0)"""
        if not self._declarations.memories[memory].shared:
            body = f"(drop {changed}) {raise_trap(traps.UNSHARED_WAIT)}"
        return _hook([self._type(memory), f"i{bits}", "i64"], ["i32"], body, replaces=True)


def _dropped_segment(kind: str) -> Hook:
    """A dropped segment is empty, so any start or length but 0 is out of bounds."""
    body = f"(if (i32.or (local.get 0) (local.get 1)) (then {raise_trap(kind)})) (local.get 0) (local.get 1)"
    return _hook(["i32", "i32"], ["i32", "i32"], body)


def _hook(params: list[Any], results: list[Any], body: str, replaces: bool = False) -> Hook:
    return Hook(Signature(tuple(params), tuple(results)), body, replaces)
