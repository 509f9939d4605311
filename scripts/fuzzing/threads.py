"""Random exports to map and to launch. They never trap or race, since what follows either is outside the promise."""

from __future__ import annotations

from random import Random

from tensorwasm.abi.declarations import PAGE_BYTES

from .case import THREADS, Call
from .programs import SHOWN_AT, Program, Signature, Theme
from .values import NUMBERS, literal

_MAP_ROWS = 40
_FRAME_BYTES = 192  # room for the window, plus the largest offset or length
_SHOWN_BYTES = 256  # for each thread
_SLOT_BYTES = 24  # of shared memory, for each thread; every other vector is misaligned


class Mapped(Program):
    """Only reads memory."""

    def __init__(self, theme: Theme, rng: Random) -> None:
        super().__init__(theme, rng)
        self.trap_rate = 0
        self.main = self.signature([type for type in ("i32", *self.types) if type in NUMBERS], least=1)
        self.every_access = self.accesses
        self.accesses = [access for access in self.accesses if "load" in access.name]

    def calls(self) -> list[Call]:
        rows = tuple(bits for _ in range(_MAP_ROWS) for bits in self.arguments())
        return [Call(0, rows, "map"), *super().calls()[:2]]

    def show(self, variables: list[tuple[str, str]], is_export: bool) -> list[str]:
        return []


class WithStack(Mapped):
    """Works in frames on a C stack. The export fills its own from memory, and callees reach it through a global."""

    def __init__(self, theme: Theme, rng: Random) -> None:
        super().__init__(theme, rng)
        self.memories, self.window, self.accesses = self.memories[:1], 0x3F, self.every_access
        self.pointer = p = self.memories[0]
        self.parts += [f"(global {name} (mut {p}) {literal(p, PAGE_BYTES)})" for name in ("$__stack_pointer", "$top")]

    def prologue(self, is_export: bool) -> list[str]:
        p, size = self.pointer, literal(self.pointer, _FRAME_BYTES)
        self.locals.append(("$frame", p))
        code = super().prologue(is_export)
        code.append(f"(global.set $__stack_pointer (local.tee $frame ({p}.sub (global.get $__stack_pointer) {size})))")
        if is_export:
            code.append(f"(memory.copy (local.get $frame) {self.index(p, 0xFFF)} {size})")
            code.append("(global.set $top (local.get $frame))")
        return code

    def epilogue(self) -> str:
        raised = f"({self.pointer}.add (local.get $frame) {literal(self.pointer, _FRAME_BYTES)})"
        return f"(global.set $__stack_pointer {raised})"

    def address(self, memory: int, alignment: int = 1) -> str:
        frame = "(local.get $frame)" if self.chance(0.7) else "(global.get $top)"
        fixed = literal(self.pointer, self.rng.randint(0, self.window) & -alignment)
        within = fixed if self.chance(0.5) else self.index(self.pointer, self.window & -alignment)
        return f"({self.pointer}.add {frame} {within})"


class Kernel(WithStack):
    """Threads diverge and meet. They meet in one way only, since different ways would wait for each other for ever."""

    fuels = (3,)

    def __init__(self, theme: Theme, rng: Random) -> None:
        super().__init__(theme, rng)
        self.main = Signature(self.main.params, ())
        self.meeting = rng.choice(("barrier", "ballot", f"shuffle.{rng.choice(('idx', 'xor', 'up', 'down'))}.i32"))
        types = {"barrier": "", "ballot": "(param i32) (result i32)"}
        imports = {
            "$meet": (self.meeting, types.get(self.meeting, "(param i32 i32) (result i32)")),
            "$thread": ("thread_id.x", "(result i32)"),
            "$block": ("block_id.x", "(result i32)"),
            "$shared": ("shared", f"(param i32 i32) (result {self.pointer})"),
        }
        self.parts[:0] = [f'(import "tensorwasm" "{name}" (func {id} {type}))' for id, (name, type) in imports.items()]
        self.parts.append(f"(global $area (mut {self.pointer}) {literal(self.pointer, 0)})")
        self.area = ""

    def calls(self) -> list[Call]:
        return [Call(0, self.arguments(), "launch")]

    def prologue(self, is_export: bool) -> list[str]:
        self.readable["i32"] += ["(call $thread)", "(i32.add (call $thread) (call $block))"]
        area = f"(call $shared (i32.const 1) (i32.const {_SLOT_BYTES * THREADS}))"
        self.area = area if is_export and self.chance(0.7) else "(global.get $area)"
        return [*super().prologue(is_export), f"(global.set $area {area})" if is_export else ""]

    def show(self, variables: list[tuple[str, str]], is_export: bool) -> list[str]:
        thread = f"(i32.add (call $thread) (i32.mul (call $block) (i32.const {THREADS})))"
        place = self.scaled(thread, _SHOWN_BYTES)
        stores = enumerate(variables if is_export else ())
        return [f"({type}.store offset={SHOWN_AT + 16 * n} {place} (local.get {name}))" for n, (name, type) in stores]

    def scaled(self, number: str, size: int) -> str:
        product = f"(i32.mul {number} (i32.const {size}))"
        return product if self.pointer == "i32" else f"(i64.extend_i32_u {product})"

    def meet(self) -> str:
        if self.meeting != "barrier":
            operands = self.condition() if self.meeting == "ballot" else f"{self.leaf('i32')} {self.index('i32', 63)}"
            return f"(call $meet {operands}) {self.consume(('i32',))}"
        # Barriers come in pairs, so on every path all writes precede an odd one and all reads an even one.
        name, type = self.rng.choice(self.variables)
        other = f"(i32.rem_u {self.value('i32', 1)} (i32.const {THREADS}))"
        own, theirs = (
            f"({self.pointer}.add {self.area} {self.scaled(n, _SLOT_BYTES)})" for n in ("(call $thread)", other)
        )
        exchange = f"({type}.store {own} {self.leaf(type)}) (call $meet) (local.set {name} ({type}.load {theirs}))"
        return f"{exchange} (call $meet)"
