"""Nests that now and then need the CPU, for hosted runs.

On rare paths they call the host, grow the memory, throw, allocate, call through a table, or leave with values. Most
lie in a time loop, between whose steps the CPU stores, grows the memory or calls the host.
"""

from __future__ import annotations

from random import Random

from .case import Call, Case
from .nests import CALLS, MEMORY_BYTES, PARAMS, STACK, Indices, Nest

_MOST_PAGES = 5
_OUTPUTS = (PARAMS.index("$c"), PARAMS.index("$d"))


def generate(rng: Random) -> Case:
    return _Interrupted(rng).case()


class _Interrupted(Nest):
    def case(self) -> Case:
        p, type = self.p, self.element.type
        work = f"(block $out\n{self.level([])})"
        if self.chance(0.6):
            work = self.loop("rotated", 0, f"({p}.const {self.rng.choice((2, 6, 11))})", lambda t: self.step(t, work))
        first, second, last = (f"(local.get {name})" for name in (*self.kept, self.last_index))
        caught = f"(block $caught (result {type} {p}) (try_table (catch $thrown $caught) {work}) {first} {last})"
        parts = [
            '(import "host" "report" (func $report (param i32) (result i32)))',
            f"(memory {p} 2 {_MOST_PAGES})" * (1 + self.second_memory),
            f"(global $__stack_pointer (mut {p}) ({p}.const {STACK})) (global $tally (mut i32) (i32.const 0))",
            f"(tag $thrown (param {type} {p})) (type $box (struct (field {type}))) (table funcref (elem $helper))",
            self.helper(),
            f'(func (export "main") {" ".join(f"(param {name} {p})" for name in PARAMS)} (result {type} {p} {type})',
            *self.locals,
            *(f"(local.set {name} ({self.element.load} ({p}.const 64)))" for name in self.kept),
            f"(block $valued (result {type} {p}) {caught} {self.op('add', 1)}) {second})",
        ]
        return Case("(module\n" + "\n".join(parts) + ")", tuple(self.call() for _ in range(CALLS)))

    def step(self, time: str, work: str) -> str:
        op = self.op
        swap = "(local.get $a) (local.set $a (local.get $c)) (local.set $c)"
        poke = f"(i32.store8 {op('add', op('and', '(local.get $a)', 0xFFFF), time)} (global.get $tally))"
        now_and_then = f"(if {op('eq', op('rem_u', time, 5), 4)} (then {self.on_the_cpu([time])}))"
        return "\n".join([work, *self.rng.sample([swap, poke, now_and_then, now_and_then], self.rng.randint(0, 2))])

    def statement(self, indices: Indices, exit_label: str) -> str:
        if self.chance(0.3):
            return super().statement(indices, exit_label)
        on_data = self.test(self.load(indices), self.rng.choice((63, 255, 1023)))
        on_index = self.op("eq", self.op("rem_u", indices[0], self.rng.choice((7, 29, 67))), self.rng.choice((0, 6)))
        rare, values = self.rng.choice((on_data, on_index)), f"{self.load(indices)} {indices[-1]}"
        choices = (
            f"(if {rare} (then {self.on_the_cpu(indices)}))",
            f"(if {rare} (then {self.on_the_cpu(indices)}))",
            f"(if {rare} (then {self.on_the_cpu(indices)}))",
            f"(br_if $valued {values} {rare}) (drop) (drop)",
            f"(if {rare} (then (return {values} (local.get {self.kept[0]}))))",
            f"(if {rare} (then (throw $thrown {values})))",
            f"(block $on (br_table $on {exit_label} $out (i32.shl {rare} {self.test(self.load(indices), 1)})))",
            f"(block $on (try_table (catch_all $on) (if {rare} (then (throw $thrown {values})))))",
            f"(global.set $tally (i32.add (global.get $tally) {self.element.to_i32.format(self.load(indices))}))",
        )
        return self.rng.choice(choices)

    def body(self, indices: Indices, exit_label: str) -> str:
        parts = [super().body(indices, exit_label)]
        if self.chance(0.5):
            parts.insert(self.rng.randrange(2), self.statement(indices, exit_label))
        return "\n".join(parts)

    def on_the_cpu(self, indices: Indices) -> str:
        type, kept, value = self.element.type, self.rng.choice(self.kept), self.load(indices)
        report = f"(call $report {self.element.to_i32.format(self.rng.choice((value, f'(local.get {kept})')))})"
        choices = (
            f"(drop {report})",
            f"(global.set $tally {report})",
            f"(i32.store {self.output(indices)} {report})",
            f"(local.set {self.last_index} (memory.grow ({self.p}.const 1)))",
            f"(drop (memory.grow ({self.p}.const 1)))",
            f"(local.set {kept} (call_indirect (param {type} {type}) (result {type}) {value} {value} (i32.const 0)))",
            f"(local.set {kept} (struct.get $box 0 (struct.new $box {value})))",
        )
        return self.rng.choice(choices)

    def call(self) -> Call:
        """Some write to pages that are there only if the memory has grown."""
        args = list(super().call().args)
        if self.chance(0.15):
            args[self.rng.choice(_OUTPUTS)] = MEMORY_BYTES + self.rng.choice((-256, 0x7000, 0x17000))
        return Call(0, tuple(args))
