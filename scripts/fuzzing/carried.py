"""Loops whose carried values feed each other: true reductions, and look-alikes that are one assignment away.

The values live in locals, globals or fixed places in memory. Most of a module's updates use one operator, since a loop
that mixes two is refused before any recogniser has to think.
"""

from __future__ import annotations

from collections.abc import Callable
from random import Random
from typing import NamedTuple

from .case import Call, Case
from .counting import FORMS, Counting

_HOMES = (0x1000, 0x6000, 0xB000, 0x800)  # of the input, the output, the counters and the values kept in memory
_CALLS = 4
_SIZES = {"i32": 4, "i64": 8, "f32": 4, "f64": 8, "v128": 16}
_SHAPES = ("i8x16", "i16x8", "i32x4")  # of a vector

Statement = Callable[[str], str]  # from the text of an index


def generate(rng: Random) -> Case:
    return _Tangle(rng).case()


class _Variable(NamedTuple):
    read: str
    write: str  # with a place for the new value

    def set(self, value: str) -> str:
        return self.write.format(value)


class _Tangle(Counting):
    """Every choice is made before the text is written, so the copies of an unrolled body are alike."""

    def __init__(self, rng: Random) -> None:
        super().__init__(rng)
        self.shape = rng.choice(("flat", "flat", "flat", "nest", "nest", "rows", "rows", "product"))
        self.type = "i32" if self.shape == "product" else rng.choice(("i32", "i32", "i32", "i32", *_SIZES))
        self.lanes = rng.choice(_SHAPES)
        self.usual_operator = "add" if self.shape == "product" else self.any_operator()
        self.usual_comparison = self.comparison()
        self.entanglement = rng.choice((0, 0.2, 0.5, 0.8))
        self.globals: list[str] = []
        self.variables = [self.variable(number) for number in range(rng.choice((2, 2, 2, 3, 3, 4)))]
        self.spare, self.condition = self.local(self.type), self.local("i32")
        self.row, self.column = self.local(self.p), self.local(self.p)  # of a product's cell

    def case(self) -> Case:
        starts = "\n".join(variable.set(self.number(self.rng.randint(-3, 40))) for variable in self.variables)
        if self.chance(0.7):
            starts = "\n".join(v.set(self.data()(self.op("add", n, 0))) for n, v in enumerate(self.variables))
        nest = {"flat": self.flat, "nest": self.nest, "rows": self.rows, "product": self.product}[self.shape]()
        results = self.rng.sample(self.variables, self.rng.randint(1, len(self.variables)))
        if self.shape == "product" and self.chance(0.9):
            results = []  # a nest that leaves a value behind is never taken for a product
        params = " ".join(f"(param ${name} {self.p})" for name in "nmabcd")
        text = f"""(module (memory {self.p} 1 1) {" ".join(self.globals)}
          (func (export "main") {params} (result {" ".join(self.type for _ in results)}) {" ".join(self.locals)}
          {starts}\n{nest}\n{" ".join(variable.read for variable in results)}))"""
        return Case(text, tuple(self.call() for _ in range(_CALLS)))

    def variable(self, number: int) -> _Variable:
        type, home = self.type, self.rng.choice(("global", "memory"))
        if self.chance(0.95 if self.shape == "product" else 0.65):
            home = "local"
        if home == "memory":
            place = f"offset={number * _SIZES[type]} (local.get $d)"
            return _Variable(f"({type}.load {place})", f"({type}.store {place} {{}})")
        if home == "global":
            name = f"$g{number}"
            self.globals.append(f"(global {name} (mut {type}) {self.number(0)})")
        else:
            name = self.local(type)
        return _Variable(f"({home}.get {name})", f"({home}.set {name} {{}})")

    def call(self) -> Call:
        rng, places = self.rng, list(_HOMES)
        if self.chance(0.15):
            places[rng.randrange(len(places))] = rng.choice(places) + rng.choice((0, 4, 64))
        counts = {"flat": (64, 131, 300), "nest": (5, 70), "rows": (5, 9), "product": (8, 11)}[self.shape]
        lengths = (3, 33, 70) if self.shape == "rows" else (0, 1, 8, 11)
        return Call(0, self.bits(rng.choice(counts), rng.choice(lengths), *places))

    # The shapes of a module.

    def flat(self) -> str:
        return self.repeat("$n", self.statements(1, 3))

    def nest(self) -> str:
        """The values are carried through both levels."""
        before, inner, after = self.statements(0, 1), self.statements(1, 2), self.statements(0, 1)
        return self.repeat("$n", lambda i: before(i) + self.along_row(i, inner) + after(i))

    def rows(self) -> str:
        """Each row starts the values afresh, so the rows are independent and their loops are shared among a warp."""
        reset, inner, store = self.reset(), self.statements(1, 3), self.store()
        return self.repeat("$n", lambda i: reset(i) + self.along_row(i, inner) + store(i))

    def product(self) -> str:
        """A matrix product of bytes, if the values turn out to be one plain sum."""
        reset, inner, store = self.reset(), self.statements(1, 2), self.store()

        def cell(i: str, j: str) -> str:
            number = self.op("add", self.op("mul", i, "(local.get $n)"), j)
            place = f"(local.set {self.row} {i}) (local.set {self.column} {j})"
            return place + reset(number) + self.repeat("$m", inner) + store(number)

        count = "(local.get $n)"
        return self.loop("rotated", 0, count, lambda i: self.loop("rotated", 0, count, lambda j: cell(i, j)))

    def repeat(self, count: str, body: Statement) -> str:
        return self.loop(self.rng.choice(FORMS), 0, f"(local.get {count})", body)

    def along_row(self, i: str, body: Statement) -> str:
        return self.repeat("$m", lambda j: body(self.op("add", self.op("mul", i, "(local.get $m)"), j)))

    # Statements.

    def statements(self, fewest: int, most: int) -> Statement:
        chosen = [self.statement() for _ in range(self.rng.randint(fewest, most))]
        return lambda i: "".join(statement(i) + "\n" for statement in chosen)

    def statement(self) -> Statement:
        if self.chance(self.entanglement / 3):
            return self.rng.choice((self.copy, self.copy, self.copy, self.swap))()
        if self.chance(0.15):
            return self.rng.choice((self.branch, self.branch, self.branch, self.store, self.histogram))()
        return self.argmax() if self.usual_operator == "argmax" else self.update()

    def update(self) -> Statement:
        """Some updates take in another variable, and some of those give it the new value too."""
        target, other = self.rng.sample(self.variables, 2)
        combine = self.combiner(self.any_operator() if self.chance(0.05) else self.usual_operator)
        operands, echo = [self.operand()], ""
        if self.chance(self.entanglement):
            operands.insert(self.rng.randrange(2), lambda _: other.read)
            echo = other.set(target.read) if self.chance(0.6) else ""

        def write(i: str) -> str:
            value = target.read
            for operand in operands:
                value = combine(i, value, operand(i))
            return target.set(value) + echo

        return write

    def argmax(self) -> Statement:
        """One condition chooses the best value and another that goes with it."""
        best, other = self.rng.sample(self.variables, 2) if self.chance(self.entanglement) else self.variables[:2]
        rival = self.rng.choice(self.variables) if self.chance(self.entanglement / 2) else best
        comparison = self.comparison() if self.chance(0.1) else self.usual_comparison
        offer, passenger = self.operand(), self.operand()
        offered, wins = f"(local.get {self.spare})", f"(local.get {self.condition})"

        def write(i: str) -> str:
            test = f"(local.set {self.spare} {offer(i)})"
            test += f"(local.set {self.condition} ({comparison} {offered} {rival.read}))"
            chosen = other.set(f"(select {passenger(i)} {other.read} {wins})")
            return test + chosen + best.set(f"(select {offered} {best.read} {wins})")

        return write

    def copy(self) -> Statement:
        target, source = self.rng.sample(self.variables, 2)
        return lambda _: target.set(source.read)

    def swap(self) -> Statement:
        one, other = self.rng.sample(self.variables, 2)
        text = f"(local.set {self.spare} {one.read})" + one.set(other.read) + other.set(f"(local.get {self.spare})")
        return lambda _: text

    def branch(self) -> Statement:
        test, then, otherwise = self.test(), self.statements(1, 2), self.statements(0, 1)
        return lambda i: f"(if {test(i)} (then {then(i)}) (else {otherwise(i)}))"

    def reset(self) -> Statement:
        is_zero = self.chance(0.6)
        starts = [(variable, self.data()) for variable in self.variables if self.chance(0.95)]
        return lambda i: "".join(variable.set(self.number(0) if is_zero else start(i)) for variable, start in starts)

    def store(self) -> Statement:
        variable = self.rng.choice(self.variables)
        return lambda i: f"({self.type}.store {self.at('$b', i, _SIZES[self.type])} {variable.read})"

    def histogram(self) -> Statement:
        """A counter takes in an operand, and a variable may take in the counter."""
        type, combine, operand = self.type, self.combiner(self.usual_operator), self.operand()
        reader = self.rng.choice(self.variables) if self.chance(self.entanglement) else None

        def write(i: str) -> str:
            place = self.at("$c", self.op("and", f"({self.p}.load8_u {self.at('$a', i, 1)})", 7), _SIZES[type])
            old = f"(local.tee {self.spare} ({type}.load {place}))"
            update = f"({type}.store {place} {combine(i, old, operand(i))})"
            return update + (reader.set(combine(i, reader.read, f"(local.get {self.spare})")) if reader else "")

        return write

    # Expressions.

    def any_operator(self) -> str:
        if self.type in ("f32", "f64"):
            return self.rng.choice(("min", "max", "select", "argmax", "argmax"))
        operators = ("add", "add", "add", "sub", "xor", "or", "and", "min", "max", "select", "select")
        return self.rng.choice(operators if self.type == "v128" else (*operators, "argmax", "argmax"))

    def combiner(self, operator: str) -> Callable[[str, str, str], str]:
        """A function of an index, the old value and an operand."""
        type, test, sign = self.type, self.test(), self.rng.choice("su")
        if operator in ("select", "argmax"):
            return lambda i, old, new: f"(select {new} {old} {test(i)})"
        if operator in ("min", "max") and type in ("i32", "i64"):
            comparison = f"{type}.{'lt' if operator == 'min' else 'gt'}_{sign}"
            one, other = self.local(type), self.local(type)
            choice = f"({comparison} (local.get {one}) (local.get {other}))"
            return lambda _, old, new: f"(select (local.tee {one} {old}) (local.tee {other} {new}) {choice})"
        name = f"{type}.{operator}"
        if type == "v128" and operator not in ("and", "or", "xor"):
            name = f"{self.lanes}.{operator}_{sign}" if operator in ("min", "max") else f"{self.lanes}.{operator}"
        return lambda _, old, new: f"({name} {old} {new})"

    def operand(self) -> Statement:
        if not self.chance(self.entanglement / 2):
            return self.term if self.shape == "product" else self.data()
        value = self.rng.choice(self.variables).read
        if self.type == "v128" and self.chance(0.3):
            lane = f"(i32x4.extract_lane {self.rng.randrange(4)} {value})"
            value = self.rng.choice((f"(i32x4.splat {lane})", f"(i32x4.replace_lane 1 {value} {lane})"))
        return lambda _: value

    def data(self) -> Statement:
        """Sparse bits keep `or` and `and` from filling up at once, and few values make ties."""
        type, offset = self.type, self.rng.choice((0, 0, 16))
        kind = self.rng.choice(("loaded", "loaded", "few", "few", "sparse", "index", "fixed"))

        def write(i: str) -> str:
            if kind == "loaded":
                return f"({type}.load offset={offset} {self.at('$a', i, _SIZES[type])})"
            index, word = i if self.p == "i32" else f"(i32.wrap_i64 {i})", self.word(i, offset)
            few = f"(i32.rem_s {word} (i32.const 50))"
            sparse = f"(i32.shl (i32.eqz (i32.and {index} (i32.const 31))) {word})"
            return self.widened({"few": few, "sparse": sparse, "index": index, "fixed": "(i32.const 3)"}[kind])

        return write

    def term(self, k: str) -> str:
        row, column = (f"(local.get {name})" for name in (self.row, self.column))
        left = self.at("$a", self.op("add", self.op("mul", row, "(local.get $m)"), k), 1)
        right = self.at("$c", self.op("add", self.op("mul", k, "(local.get $n)"), column), 1)
        return f"(i32.mul (i32.load8_s {left}) (i32.load8_s {right}))"

    def test(self) -> Statement:
        if self.type != "v128" and self.chance(self.entanglement / 4):
            comparison, variable, operand = self.comparison(), self.rng.choice(self.variables), self.operand()
            return lambda i: f"({comparison} {variable.read} {operand(i)})"
        divisor, kind = self.rng.choice((2, 3, 61)), self.rng.choice(("eq", "ne"))
        return lambda i: f"(i32.{kind} (i32.rem_u {self.word(i)} (i32.const {divisor})) (i32.const 1))"

    def comparison(self) -> str:
        sign = self.rng.choice(("_s", "_u")) if self.type in ("i32", "i64") else ""
        return f"{self.type}.{self.rng.choice(('lt', 'le', 'gt', 'ge'))}{sign}"

    def widened(self, word: str) -> str:
        conversions = {"i64": "i64.extend_i32_s", "f32": "f32.convert_i32_s", "f64": "f64.convert_i32_s"}
        return word if self.type == "i32" else f"({conversions.get(self.type, f'{self.lanes}.splat')} {word})"

    def number(self, value: int) -> str:
        return f"(v128.const i32x4 {value} 0 {value} 1)" if self.type == "v128" else f"({self.type}.const {value})"

    def word(self, index: str, offset: int = 0) -> str:
        return f"(i32.load offset={offset} {self.at('$a', index, 4)})"

    def at(self, array: str, index: str, size: int) -> str:
        return self.op("add", f"(local.get {array})", self.op("mul", index, size))
