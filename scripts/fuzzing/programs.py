"""Random modules of the kinds that wasm-smith seldom makes: ones that do a lot of work and live to show it.

Addresses are mostly in bounds, loops are counted, calls spend fuel, and each function ends by storing its locals.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from tensorwasm.abi.declarations import PAGE_BYTES

from .case import Call, Case
from .expressions import Expressions
from .instructions import ACCESSES, Access
from .values import literal, random_bits

SHOWN_AT = 0x9000  # where functions leave their locals
_TABLE_SLOTS = 4
_SEGMENT_BYTES = 48


@dataclass(frozen=True)
class Theme:
    """`statements` names methods of `Program`, each as often as it should be drawn."""

    types: str
    operators: str
    statements: str
    helpers: int = 0


class Signature(NamedTuple):
    params: tuple[str, ...]
    results: tuple[str, ...]

    def __str__(self) -> str:
        return f"(param {' '.join(self.params)}) (result {' '.join(self.results)})"


class Program(Expressions):
    """One export that is called, and its helpers. `threads` has the kinds that are mapped or launched."""

    fuels: tuple[int, ...] = (5, 40, 300)  # calls that the export may lead to

    def __init__(self, theme: Theme, rng: Random) -> None:
        types = rng.sample(theme.types.split(), rng.randint(2, 4))
        super().__init__(rng, types, theme.operators, trap_rate=rng.choice((0, 0.3)))
        self.kinds = theme.statements.split()
        self.memories = rng.choice((["i32"], ["i32"], ["i32"], ["i64"], ["i32", "i64"], ["i32", "i32"]))
        self.window = rng.choice((0x3F, 0xFF, 0x7FFF))  # a small one makes loads meet stores
        self.accesses = [a for a in ACCESSES if {*a.operands, a.result} <= {*types, "i32", None}]
        if self.chance(0.7):
            self.accesses = [access for access in self.accesses if "atomic" not in access.name]
        self.globals = [(self.fresh("g"), self.any_type()) for _ in range(rng.randint(1, 2))]
        shapes = [self.signature(types) for _ in range(2)]
        self.helpers = [rng.choice(shapes) for _ in range(rng.randint(theme.helpers > 1, theme.helpers))]
        self.main = self.signature(["i32", *types], least=1)
        self.parts: list[str] = []  # of the module
        self.variables: list[tuple[str, str]] = []  # the current function's, which statements may assign
        self.labels: list[str] = []
        self.results: tuple[str, ...] = ()
        self.budget = 0  # statements left for the current function

    def signature(self, types: list[str], least: int = 0) -> Signature:
        params, results = (tuple(self.rng.choices(types, k=self.rng.randint(least, most))) for most in (4, 3))
        return Signature(params, results)

    def case(self) -> Case:
        rng, parts = self.rng, self.parts
        parts += [f"(memory {type} 1 4)" for type in self.memories]
        parts += [f"(global {name} (mut {type}) {self.constant(type)})" for name, type in self.globals]
        parts += ["(global $fuel (mut i32) (i32.const 0))"]
        if "bulk" in self.kinds:
            content = "".join(f"\\{byte:02x}" for byte in rng.randbytes(_SEGMENT_BYTES))
            parts.append(f'(data $bytes "{content}")')
        if self.helpers:
            slots = " ".join(f"$f{slot % len(self.helpers)}" for slot in range(_TABLE_SLOTS))
            parts += [f"(table {_TABLE_SLOTS} 9 funcref)", f"(elem (i32.const 0) {slots})"]
            parts.append(f"(elem $functions func {slots})")
        for number, signature in enumerate(self.helpers):
            parts.append(self.function(f"$f{number}", signature, rng.randint(1, 3), is_export=False))
        budget = rng.randint(4, 20 - 3 * len(self.helpers))
        parts.append(self.function('$main (export "main")', self.main, budget, is_export=True))
        return Case("(module\n" + "\n".join(parts) + ")", tuple(self.calls()))

    def calls(self) -> list[Call]:
        return [Call(0, self.arguments()) for _ in range(8)]

    def arguments(self) -> tuple[int, ...]:
        return tuple(random_bits(self.rng, type) for type in self.main.params)

    def function(self, name: str, signature: Signature, budget: int, is_export: bool) -> str:
        self.locals, self.labels, self.results, self.budget = [], [], signature.results, budget
        self.variables = [(self.fresh("p"), type) for type in signature.params]
        params = " ".join(f"(param {name} {type})" for name, type in self.variables)
        self.readable.clear()
        for variable, type in self.variables:
            self.readable[type].append(f"(local.get {variable})")
        for variable, type in self.globals if self.chance(0.5) else ():
            self.readable[type].append(f"(global.get {variable})")

        body = self.prologue(is_export)
        for type in ("i32", *self.types) if is_export else (self.any_type(),):
            variable = self.local(type)
            body.append(f"(local.set {variable} {self.loaded(type) if self.chance(0.7) else self.leaf(type)})")
            self.variables.append((variable, type))
            self.readable[type].append(f"(local.get {variable})")
        while self.budget > 0:
            body.append(self.statement())
        shown = [variable for variable in self.variables if self.chance(0.9 if is_export else 0.4)]
        body += [*self.show(shown, is_export), self.values(self.results, 2), self.epilogue()]
        header = f"(func {name} {params} (result {' '.join(self.results)}) {self.declarations()}"
        return "\n  ".join([header, *body]) + ")"

    def prologue(self, is_export: bool) -> list[str]:
        if not self.helpers or "call" not in self.kinds:
            return []
        if is_export:
            return [f"(global.set $fuel (i32.const {self.rng.choice(self.fuels)}))"]
        empty = f"(if (i32.le_s (global.get $fuel) (i32.const 0)) (then (return {self.values(self.results, 0)})))"
        return [empty, "(global.set $fuel (i32.sub (global.get $fuel) (i32.const 1)))"]

    def epilogue(self) -> str:
        """What comes before every way out of a function."""
        return ""

    def show(self, variables: list[tuple[str, str]], is_export: bool) -> list[str]:
        places = (literal(self.memories[0], at) for at in itertools.count(SHOWN_AT + 0x100 * is_export, 16))
        return [f"({type}.store {next(places)} (local.get {name}))" for name, type in variables]

    def values(self, types: tuple[str, ...], depth: int) -> str:
        return " ".join(self.value(type, depth) for type in types)

    def consume(self, types: tuple[str, ...]) -> str:
        """Takes values of these types off the operand stack."""
        names = [[name for name, own in self.variables if own == type] for type in reversed(types)]
        return " ".join(f"(local.set {self.rng.choice(found)})" if found else "(drop)" for found in names)

    def statement(self) -> str:
        self.budget -= 1
        method: Callable[[], str] = getattr(self, self.rng.choice(self.kinds) if self.budget >= 0 else "assign")
        return method()

    def statements(self, *labels: str) -> str:
        self.labels += labels
        body = " ".join(self.statement() for _ in range(self.rng.randint(1, 3 if self.budget > 2 else 1)))
        del self.labels[len(self.labels) - len(labels) :]
        return body

    # Data

    def assign(self) -> str:
        name, type = self.rng.choice(self.variables)
        return f"(local.set {name} {self.value(type, self.rng.randint(1, 3))})"

    def shuffle(self) -> str:
        """Permutes variables, which gives the edges of a loop or a merge cycles of moves."""
        chosen = self.rng.choices(self.variables, k=self.rng.randint(2, 4))
        return " ".join([*(f"(local.get {name})" for name, _ in chosen), self.consume(tuple(t for _, t in chosen))])

    def set_global(self) -> str:
        name, type = self.rng.choice(self.globals)
        return f"(global.set {name} {self.value(type, 1)})"

    # Memory

    def index(self, type: str, mask: int, base: int = 0) -> str:
        masked = f"(i32.and {self.value('i32', self.rng.randint(0, 1))} {literal('i32', mask)})"
        masked = masked if type == "i32" else f"(i64.extend_i32_u {masked})"
        return f"({type}.add {masked} {literal(type, base)})" if base else masked

    def address(self, memory: int, alignment: int = 1) -> str:
        type = self.memories[memory]
        if self.chance(self.trap_rate / 2):
            end = f"({type}.shl (memory.size {memory}) ({type}.const 16))"
            return self.rng.choice(
                (f"({type}.sub {end} {self.index(type, 63)})", self.index(type, 63, -32), self.leaf(type))
            )
        if self.chance(0.2):
            return literal(type, self.rng.randint(0, self.window) & -alignment)
        return self.index(type, self.window & -alignment, self.rng.choice((0, 0, 16, PAGE_BYTES // 4)))

    def reach(self, access: Access) -> str:
        memory = self.rng.randrange(len(self.memories))
        aligned = self.chance(1 - self.trap_rate / 5 if "atomic" in access.name else 0.5)
        alignment = access.size if aligned else self.rng.choice((1, 4))
        offset = self.rng.choice((0, self.rng.randrange(40) & -alignment))
        if self.chance(self.trap_rate / 10):
            offset = self.rng.choice((PAGE_BYTES, 2**31, 2**32, 2 ** int(self.memories[memory][1:]))) - 16
        return self.access(access, memory, offset, self.address(memory, alignment), 1)

    def loaded(self, type: str) -> str:
        return self.reach(self.rng.choice([access for access in self.accesses if access.result == type]))

    def load(self) -> str:
        name, type = self.rng.choice(self.variables)
        return f"(local.set {name} {self.loaded(type)})"

    def store(self) -> str:
        return self.reach(self.rng.choice([access for access in self.accesses if not access.result]))

    def bulk(self) -> str:
        to, source = self.rng.choices(range(len(self.memories)), k=2)
        target, narrower = self.address(to, self.rng.choice((1, 16))), min(self.memories[to], self.memories[source])
        return self.rng.choice(
            (
                f"(memory.fill {to} {target} {self.leaf('i32')} {self.index(self.memories[to], 0x7F)})",
                f"(memory.copy {to} {source} {target} {self.address(source, 4)} {self.index(narrower, 0x7F)})",
                f"(memory.init {to} $bytes {target} {self.index('i32', 15)} {self.index('i32', 31)})",
                "(data.drop $bytes)" if self.chance(self.trap_rate) else "(atomic.fence)",
            )
        )

    def grow(self) -> str:
        memory = self.rng.randrange(len(self.memories))
        type = self.memories[memory]
        last_word = f"({type}.sub ({type}.shl (memory.size {memory}) ({type}.const 16)) ({type}.const 4))"
        grown = f"(memory.grow {memory} {self.index(type, 1)}) {self.consume((type,))}"
        return f"{grown} (i32.store {memory} {last_word} {self.leaf('i32')})"

    # Control

    def branch(self) -> str:
        label, condition = self.fresh("if"), self.condition()
        otherwise = f" (else {self.statements(label)})" if self.chance(0.5) else ""
        return f"(if {label} {condition} (then {self.statements(label)}){otherwise})"

    def block(self) -> str:
        label = self.fresh("block")
        return f"(block {label} {self.statements(label)} (br_if {label} {self.condition()}) {self.statements(label)})"

    def loop(self) -> str:
        counter, again, out = self.local("i32", "count"), self.fresh("loop"), self.fresh("out")
        limit = self.rng.choice((self.index("i32", 3), literal("i32", self.rng.randint(2, 5))))
        more = f"(i32.le_u (local.tee {counter} (i32.add (local.get {counter}) (i32.const 1))) {limit})"
        self.readable["i32"].append(f"(local.get {counter})")
        if self.chance(0.5):
            body = f"{self.statements(out)} (br_if {again} {more})"
        else:  # tested at the top, so anything may branch back
            body = f"(br_if {out} (i32.eqz {more})) {self.statements(out, again)} (br {again})"
        return f"(local.set {counter} (i32.const 0)) (block {out} (loop {again} {body}))"

    def switch(self) -> str:
        cases = [self.fresh("case") for _ in range(self.rng.randint(2, 4))]
        targets = self.rng.choices(cases * 2 + self.labels, k=self.rng.randint(1, 9))
        text = f"(br_table {' '.join(targets)} {self.index('i32', 7) if self.chance(0.8) else self.leaf('i32')})"
        for position, label in enumerate(cases):
            text = f"(block {label} {text}) {self.statements(*cases[position + 1 :])}"
        return text

    def multi_value(self) -> str:
        """Constructs that take and give several values, on top of others that wait on the operand stack."""
        types = tuple(type for _, type in self.rng.choices(self.variables, k=self.rng.randint(1, 3)))
        both, label, inner = Signature(types, types), self.fresh("multi"), self.fresh("multi")
        counter = self.local("i32", "count")
        more = f"(i32.and (local.tee {counter} (i32.add (local.get {counter}) (i32.const 1))) (i32.const 3))"

        def replace() -> str:
            return f"{self.statements()} {self.consume(types)} {self.values(types, 1)}"

        forms: tuple[Callable[[], str], ...] = (
            lambda: f"(block {label} {both} (br_if {label} {self.condition()}) {replace()})",
            lambda: f"(loop {label} {both} {replace()} (br_if {label} {more}))",
            lambda: f"(if {both} {self.condition()} (then {replace()}))",
            lambda: (
                f"(block {label} {both} (block {inner} {both} "
                f"(br_table {inner} {label} {inner} {self.index('i32', 3)})) {replace()})"
            ),
        )
        below = (self.any_type(),)
        return f"{self.values(below + types, 0)} {self.rng.choice(forms)()} {self.consume(below + types)}"

    def leave(self) -> str:
        if self.labels and self.chance(0.8):
            label = self.rng.choice(self.labels)
            return f"(br_if {label} {self.condition()})" if self.chance(0.8) else f"(br {label}) {self.assign()}"
        ending = "(unreachable)" if self.chance(self.trap_rate) else f"(return {self.values(self.results, 1)})"
        return f"(if (i32.and {self.condition()} {self.condition()}) (then {self.epilogue()} {ending}))"

    # Calls

    def call(self) -> str:
        if not self.helpers:
            return self.assign()
        number = self.rng.randrange(len(self.helpers))
        callee = self.helpers[number]
        args = self.values(callee.params, 1)
        if self.chance(0.5):
            text = f"call $f{number} {args}"
        else:
            alike = len(set(self.helpers)) == 1 or self.chance(self.trap_rate)
            slot = self.index("i32", 7 if self.chance(self.trap_rate) else 3) if alike else literal("i32", number)
            text = f"call_indirect {callee} {args} {slot}"
        if callee.results == self.results and self.chance(0.4):
            return f"(if {self.condition()} (then {self.epilogue()} (return_{text})))"
        return f"({text}) {self.consume(callee.results)}"

    def table(self) -> str:
        number = self.rng.randrange(len(self.helpers))
        twin = self.rng.choice([n for n, other in enumerate(self.helpers) if other == self.helpers[number]])
        reference = "(ref.null func)" if self.chance(self.trap_rate) else f"(ref.func $f{twin})"
        slot, count = literal("i32", number), self.index("i32", 3 if self.chance(self.trap_rate) else 1)
        return self.rng.choice(
            (
                f"(table.set {slot} {reference})",
                f"(table.grow {reference} {count}) {self.consume(('i32',))}",
                f"(table.fill {slot} {reference} {count})",
                f"(table.copy (i32.const 3) {slot} {count})",
                f"(table.init $functions {slot} {slot} {count})",
                f"(ref.is_null (table.get {self.index('i32', 3)})) {self.consume(('i32',))}",
            )
        )
