"""Loop nests of up to three levels, most of them parallel for some arguments and a small step from not being so.

The calls put the arrays apart, in place, overlapping, misaligned and across the end of memory.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from .case import Call, Case
from .counting import FORMS, Counting

MEMORY_BYTES = 2 * 65536
_HOMES = (0x1000, 0x9000, 0x11000, 0x19000)  # of two inputs and two outputs
_ROOM = 0x6000
STACK = 0x800
CALLS = 14
_BOUNDS = ("$n", "$m", "$k")
PARAMS = (*_BOUNDS, "$s", "$a", "$b", "$c", "$d", "$cell")


@dataclass(frozen=True)
class _Element:
    type: str
    size: int
    load: str
    store: str
    operators: tuple[str, ...]
    to_i32: str


def _integer(type: str, size: int, suffix: str = "") -> _Element:
    operators = tuple(f"{type}.{name}" for name in ("add", "add", "sub", "xor", "or", "and", "mul"))
    load = f"{type}.load{suffix}{'_s' * bool(suffix)}"
    return _Element(type, size, load, f"{type}.store{suffix}", operators, "(i32.wrap_i64 {})" if size == 8 else "{}")


_LANEWISE = ("i32x4.add", "i16x8.sub", "i8x16.max_s", "i16x8.min_u", "i64x2.add", "v128.xor", "i32x4.min_s")
_ELEMENTS = (
    *[_integer("i32", 4)] * 4,
    _integer("i32", 1, "8"),
    _integer("i32", 2, "16"),
    _integer("i64", 8),
    _Element("f32", 4, "f32.load", "f32.store", ("f32.add", "f32.mul", "f32.max"), "(i32.reinterpret_f32 {})"),
    _Element("v128", 16, "v128.load", "v128.store", _LANEWISE, "(i32x4.extract_lane 1 {})"),
)

Indices = Sequence[str]


def generate(rng: Random) -> Case:
    return Nest(rng).case()


class Nest(Counting):
    def __init__(self, rng: Random) -> None:
        super().__init__(rng)
        self.element = rng.choice(_ELEMENTS)
        self.depth = rng.choice((1, 2, 2, 2, 2, 3))
        self.oddness = rng.choice((0, 0, 0.05, 0.2))  # how often something is done that may tie iterations together
        self.is_transposed = self.chance(0.25)
        self.second_memory = self.chance(0.1)  # for the input $b
        self.kept = [self.local(self.element.type) for _ in range(2)]  # across the whole nest
        self.folds = {name: rng.choice(self.element.operators) for name in (*self.kept, "$cell")}
        self.readable: list[str] = []
        self.last_index = self.local(self.p)

    def odd(self) -> bool:
        return self.chance(self.oddness)

    def case(self) -> Case:
        p, type = self.p, self.element.type
        nest = self.level([])
        params = " ".join(f"(param {name} {p})" for name in PARAMS)
        results = [(f"(local.get {name})", type) for name in self.kept] + [(f"(local.get {self.last_index})", p)]
        results = [result for result in results if self.chance(0.8)]
        first = " ".join(f"(local.set {name} ({self.element.load} ({p}.const 64)))" for name in self.kept)
        work = f'(func (export "main") {params} (result {" ".join(t for _, t in results)}) {" ".join(self.locals)}'
        parts = [f"(memory {p} 2 2)" * (1 + self.second_memory)]
        parts += [f"(global $__stack_pointer (mut {p}) ({p}.const {STACK}))", self.helper()]
        parts += [work, first, f"(block $out\n{nest})", *(text for text, _ in results), ")"]
        return Case("(module\n" + "\n".join(parts) + ")", tuple(self.call() for _ in range(CALLS)))

    def helper(self) -> str:
        """It spills its arguments to a C stack frame, and now and then indexes that."""
        e, frame = self.element, "(local.get $frame)"
        spill = f"{e.type}.store", f"{e.type}.load"
        index = self.op("and", self.index_from("(local.get $x)"), 16)
        rare = (
            f"(if {self.test('(local.get $x)', 255)} (then (local.set $y ({spill[1]} {self.op('add', frame, index)}))))"
        )
        return (
            f"(func $helper (param $x {e.type}) (param $y {e.type}) (result {e.type}) (local $frame {self.p})\n"
            f"(global.set $__stack_pointer (local.tee $frame {self.op('sub', '(global.get $__stack_pointer)', 32)}))\n"
            f"({spill[0]} {frame} (local.get $x)) {rare * self.chance(0.3)}\n"
            f"(if {self.test('(local.get $y)', 1)} (then ({spill[0]} offset=16 {frame} (local.get $y))))\n"
            f"({e.operators[0]} ({spill[1]} {f'offset=16 {frame}' if self.odd() else frame}) (local.get $y))\n"
            f"(global.set $__stack_pointer {self.op('add', frame, 32)}))"
        )

    def test(self, value: str, mask: int) -> str:
        return f"(i32.eq (i32.and {self.element.to_i32.format(value)} (i32.const {mask})) (i32.const {mask // 3}))"

    def index_from(self, value: str) -> str:
        number = self.element.to_i32.format(value)
        return number if self.p == "i32" else f"(i64.extend_i32_u {number})"

    def level(self, outer: Indices) -> str:
        depth, op = len(outer), self.op
        start: str | int = self.rng.choice((0, 0, 0, 1))
        stop = f"(local.get {_BOUNDS[depth]})"
        before = ""
        if outer and self.chance(0.35):
            match self.rng.choice(("below", "above", "data")):
                case "below":
                    stop = op("add", outer[-1], self.rng.choice((0, 1)))
                case "above":
                    start = outer[-1]
                case _:
                    count = self.local(self.p)
                    before = f"(local.set {count} {op('and', self.index_from(self.load(outer)), 15)})"
                    stop = f"(local.get {count})"
        form = self.rng.choice([form for form in FORMS if form != "unrolled" or depth == self.depth - 1])
        exit_label = f"$exit{len(self.locals)}"
        plan = self.rng.getrandbits(32)

        def body(index: str) -> str:
            # The copies of an unrolled body are the same.
            usual, self.rng = self.rng, Random(plan)
            text = self.body([*outer, index], exit_label)
            self.rng = usual
            return text

        return f"{before}(block {exit_label} {self.loop(form, start, stop, body)})"

    def body(self, indices: Indices, exit_label: str) -> str:
        e, known = self.element, len(self.readable)
        is_innermost = len(indices) == self.depth
        parts = [self.statement(indices, exit_label) for _ in range(self.rng.choice((0, 0, 1)))]
        if is_innermost:
            if len(indices) < 3 and self.chance(0.8):
                parts.append(self.store(indices))
            else:
                parts.append(self.statement(indices, exit_label))
            if self.readable:
                parts.append(self.fold(self.readable[-1], indices))
        else:
            if has_sum := self.chance(0.7 if len(indices) == 2 else 0.4):
                own = self.local(e.type)
                self.folds[own] = self.rng.choice(e.operators)
                parts += [] if self.odd() else [f"(local.set {own} {self.load(indices)})"]
                self.readable.append(own)
            parts += [self.level(indices) for _ in range(2 if self.chance(0.15) else 1)]
            if has_sum:
                parts.append(f"({e.store} {self.output(indices)} (local.get {self.readable[-1]}))")
            elif len(indices) == 2:
                parts.append(self.store(indices))
        parts += [self.statement(indices, exit_label) for _ in range(self.rng.choice((0, 0, 1)))]
        del self.readable[known:]
        return "\n".join(parts)

    def statement(self, indices: Indices, exit_label: str) -> str:
        e, op, kept = self.element, self.op, self.rng.choice(self.kept)
        cell = self.rng.choice(("(local.get $cell)", op("add", "(local.get $cell)", op("mul", indices[0], e.size))))
        row = op("mul", "(local.get $m)", e.size)
        rows = [self.address(array, [indices[0], op("add", 0, 0)]) for array in ("$c", self.rng.choice(("$a", "$c")))]
        choices: list[Callable[[], str]] = [
            lambda: self.fold(kept, indices),
            lambda: self.fold(self.kept[0], indices) + self.fold(self.kept[1], indices),
            lambda: self.sometimes(indices, f"(local.set {kept} {self.value(indices)})"),
            lambda: self.sometimes(indices, f"(local.set {self.last_index} {indices[-1]})"),
            lambda: self.sometimes(indices, self.fold(kept, indices)),
            lambda: self.sometimes(indices, self.store(indices)),
            lambda: self.sometimes(indices, f"({e.store} {cell} {self.value(indices)})"),
            lambda: f"({e.store} {cell} ({self.folds['$cell']} ({e.load} {cell}) {self.value(indices)}))",
            lambda: f"(br_if {exit_label} {self.test(self.load(indices), self.rng.choice((15, 255)))})",
            lambda: (
                f"(if {self.test(self.load(indices), 1023)} (then {self.rng.choice(('unreachable', '(br $out)'))}))"
            ),
            lambda: f"(if {op('ge_u', op('add', indices[0], indices[-1]), 90)} (then unreachable))",
            lambda: f"(local.set {self.kept[1]} (local.get {self.kept[0]})) (local.set {kept} {self.load(indices)})",
        ]
        if len(indices) > 1:
            choices += [lambda: f"(br_if {exit_label} {self.test(self.load(indices), 7)})"] * 2
        else:
            choices += [lambda: f"(memory.fill {rows[0]} (i32.const 7) {row})"]
            choices += [lambda: f"(memory.copy {rows[0]} {op('add', rows[1], self.rng.choice((0, 1, 4)))} {row})"]
        return self.rng.choice(choices)()

    def sometimes(self, indices: Indices, text: str) -> str:
        on_index = self.op("lt_s", indices[-1], self.rng.choice((indices[0], "(local.get $k)")))
        on_data = self.test(self.load(indices), self.rng.choice((1, 7)))
        return (
            f"(if {self.rng.choice((on_index, on_data, on_data, self.op('gt_s', '(local.get $k)', 3)))} (then {text}))"
        )

    def fold(self, name: str, indices: Indices) -> str:
        operator = self.rng.choice(self.element.operators) if self.odd() else self.folds[name]
        addend = f"(local.get {self.rng.choice(self.kept)})" if self.odd() or self.odd() else self.value(indices)
        operands = [f"(local.get {name})", addend][:: -1 if self.odd() else 1]
        if self.element.type[0] == "i" and operator.endswith("mul"):  # stands for a maximum
            new = self.local(self.element.type)
            larger = f"({self.element.type}.gt_s (local.get {new}) (local.get {name}))"
            return f"(local.set {name} (select (local.tee {new} {addend}) (local.get {name}) {larger}))"
        return f"(local.set {name} ({operator} {' '.join(operands)}))"

    def store(self, indices: Indices) -> str:
        return f"({self.element.store} {self.output(indices)} {self.value(indices)})"

    def output(self, indices: Indices) -> str:
        if self.odd():
            return self.address(self.rng.choice(("$c", "$d")), self.subscripts(indices))
        own = list(indices[:2])[:: -1 if self.is_transposed else 1]
        return self.address("$c" if len(own) == 2 else "$d", own)

    def subscripts(self, indices: Indices) -> list[str]:
        chosen = self.rng.sample(list(indices), self.rng.randint(1, min(len(indices), 2)))
        return [self.op("add", index, self.rng.choice((0, 0, 0, 1, -1))) for index in chosen]

    def address(self, array: str, subscripts: Indices) -> str:
        op, (*rows, number) = self.op, subscripts
        number = op("add", op("mul", rows[0], "(local.get $s)"), number) if rows else number
        return op("add", f"(local.get {array})", op("mul", number, self.element.size))

    def load(self, indices: Indices) -> str:
        e, op, kind = self.element, self.op, self.rng.random()
        array = self.rng.choice(("$c", "$d") if self.odd() else ("$a", "$b"))
        load = f"{e.load} {int(self.second_memory and array == '$b')}"
        if kind < 0.15:
            return f"({e.load} {self.output(indices)})"
        if kind < 0.3:
            source = self.index_from(self.load(indices)) if self.chance(0.6) else op("mul", indices[-1], 5)
            place = op("mul", op("and", source, self.rng.choice((7, 255))), self.rng.choice((e.size, e.size, 1)))
            return f"({load} {op('add', f'(local.get {array})', place)})"
        if kind < 0.35:
            return f"({load} (local.get {self.rng.choice(('$cell', array))}))"
        return f"({load} offset={self.rng.choice((0, 0, 0, e.size))} {self.address(array, self.subscripts(indices))})"

    def value(self, indices: Indices) -> str:
        e, kind = self.element, self.rng.random()
        if kind < 0.4:
            return self.load(indices)
        if kind < 0.5:
            return f"(call $helper {self.load(indices)} {self.load(indices)})"
        if kind < 0.53 and e.type[0] == "i":
            return f"({e.type}.div_u {self.load(indices)} ({e.type}.add {self.load(indices)} ({e.type}.const 12345)))"
        other = f"(local.get {self.rng.choice(self.readable + self.kept)})" if self.odd() else self.load(indices)
        return f"({self.rng.choice(e.operators)} {self.load(indices)} {other})"

    def call(self) -> Call:
        rng, size = self.rng, self.element.size
        n = rng.choice((70, 100, 200, 3) if self.depth == 1 else (0, 1, 4, 5, 9, 20, 20, 33, 70))
        m = rng.choice((0, 1, 5, 8, 13, 33, 40, n)) if self.depth > 1 else rng.choice((1, 8, 70))
        side = max(n, m) + 1
        stride = rng.choice((side, side, side, side + 3, m, m, n, max(m - 1, 0), 0, -side))
        if abs(stride) * side * size > _ROOM and self.depth > 1:
            n = min(n, _ROOM // (abs(stride) * size))
        places = [home + (stride < 0) * _ROOM for home in _HOMES] + [0xC00]
        for _ in range(rng.choice((0, 0, 1, 1, 2))):
            extent = rng.choice((n * size, ((n - 1) * stride + m) * size))
            near = rng.choice((0, 0, size, -size, 1, stride * size, m * size, extent, extent - size, -extent))
            which = rng.randrange(len(places))
            beside, at_the_end = rng.choice(places) + near, MEMORY_BYTES - extent + rng.choice((0, 1, size))
            places[which] = rng.choice(
                (beside, beside, beside, at_the_end, places[which] + rng.choice((1, 2, 4)), -size)
            )
        if self.chance(0.03):
            places[rng.randrange(len(places))] = STACK - 64
        return Call(0, self.bits(n, m, rng.choice((0, 1, 3, 9, 12)), stride, *places))
