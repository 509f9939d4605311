"""Loops that are parallel only by special means, and near misses: argmaxes, stack arrays, histograms and scatters."""

from __future__ import annotations

from collections.abc import Callable
from random import Random

from .case import Call, Case
from .counting import FORMS, Counting

_HOMES = (0x1000, 0x6000, 0xB000)
_STACK, _FRAME = 0x800, 64
_CALLS = 8
_SIZES = {"i32": 4, "i64": 8, "f32": 4, "f64": 8}
_WIDTHS = {1: ("load8_s", "store8"), 2: ("load16_u", "store16"), 4: ("load", "store")}

Body = Callable[[str], str]


def generate(rng: Random) -> Case:
    return _Idiom(rng).case()


def _get(name: str) -> str:
    return f"(local.get {name})"


class _Idiom(Counting):
    def __init__(self, rng: Random) -> None:
        super().__init__(rng)
        self.oddness = rng.choice((0, 0, 0.1, 0.3))
        self.results: dict[str, str] = {}
        self.before = self.helpers = ""

    def odd(self) -> bool:
        return self.chance(self.oddness)

    def case(self) -> Case:
        p, body = self.p, self.rng.choice((self.argmax, self.scratch, self.histogram, self.scatter))()
        nest = self.repeat(0, _get("$n"), body)
        params = " ".join(f"(param ${name} {p})" for name in "nmabc")
        text = f"""(module (memory {p} 1 1) (global $__stack_pointer (mut {p}) ({p}.const {_STACK}))
          (func (export "main") {params} (result {" ".join(self.results.values())}) {" ".join(self.locals)}
          {self.before}\n{nest}\n{" ".join(map(_get, self.results))}) {self.helpers})"""
        return Case(text, tuple(self.call() for _ in range(_CALLS)))

    def repeat(self, start: str | int, stop: str, body: Body) -> str:
        plan = self.rng.getrandbits(32)

        def same(index: str) -> str:
            usual, self.rng = self.rng, Random(plan)
            text = body(index)
            self.rng = usual
            return text

        return self.loop(self.rng.choice(FORMS), start, stop, same)

    def maybe_nested(self, body: Body) -> Body:
        if self.chance(0.6):
            return body
        return lambda i: self.repeat(0, _get("$m"), lambda j: body(self.op("add", self.op("mul", i, _get("$m")), j)))

    def at(self, array: str, index: str, size: int) -> str:
        return self.op("add", _get(array), self.op("mul", index, size))

    def key(self, index: str, mask: int) -> str:
        return self.op("and", f"({self.p}.load8_u {self.at('$a', index, 1)})", mask)

    def word(self, index: str) -> str:
        return f"(i32.load {self.at('$a', index, 4)})"

    def argmax(self) -> Body:
        rng, type = self.rng, self.rng.choice(list(_SIZES))
        best, where, offer, wins = self.local(type), self.local(self.p), self.local(type), self.local("i32")
        self.results = {best: type, where: self.p} if self.chance(0.7) else {best: type}
        starts = ("0", "3", "nan:0x1", "-inf", "-0") if type[0] == "f" else ("0", "3", "-1")
        self.before = f"(local.set {best} ({type}.const {rng.choice(starts)}))"
        if type[0] == "f" and self.chance(0.4):
            self.helpers = self.libm_extreme(type)
            self.before += f"(local.set {best} ({type}.load {_get('$c')}))" * self.chance(0.5)

        def offered(index: str) -> str:
            """Few values, so that there are ties. Among floats there are both zeros."""
            small = f"(i32.rem_s {self.word(index)} (i32.const {self.rng.choice((2, 5, 999))}))"
            if type[0] == "i":
                few = small if type == "i32" else f"(i64.extend_i32_s {small})"
            else:
                few = f"({type}.copysign ({type}.convert_i32_s {small}) ({type}.convert_i32_s {self.word(index)}))"
            return self.rng.choice((few, few, f"({type}.load {self.at('$a', index, _SIZES[type])})"))

        def test() -> str:
            kind = self.rng.choice(("lt", "le", "gt", "ge")) + (self.rng.choice(("_s", "_u")) if type[0] == "i" else "")
            return f"({type}.{kind} {' '.join(self.rng.sample([_get(offer), _get(best)], 2))})"

        def step(index: str) -> str:
            rng, condition = self.rng, test()
            others = [f"(i32.and {self.word(index)} (i32.const 64))", f"({type}.ne {_get(best)} {_get(best)})"]
            others += [self.op("ne", _get(where), 3)] * self.odd()
            if self.chance(0.3):
                condition = f"(i32.{rng.choice(('and', 'or'))} {condition} (i32.eqz (i32.eqz {rng.choice(others)})))"
            order = rng.choice((1, -1))

            def choose(name: str, new: str) -> str:
                arms = " ".join([new, _get(name)][:: -order if self.odd() else order])
                return f"(local.set {name} (select {arms} {test() if self.odd() else _get(wins)}))"

            chosen = choose(where, index) + choose(best, _get(offer))
            if type[0] == "f" and self.chance(0.2):
                chosen = f"(local.set {best} ({type}.{rng.choice(('min', 'max'))} {_get(best)} {_get(offer)}))"
            if self.helpers:
                chosen = f"(local.set {best} (call $extreme {' '.join([_get(best), _get(offer)][::order])}))"
            seen = f"({type}.store {self.at('$b', index, _SIZES[type])} {_get(best if self.odd() else offer)})"
            chosen += seen * self.chance(0.4)
            return f"(local.set {offer} {offered(index)}) (local.set {wins} {condition}) {chosen}"

        return self.maybe_nested(step)

    def libm_extreme(self, type: str) -> str:
        """`fmax` or `fmin` as some library might write it, or a function that is nearly one."""
        rng, x, y, bits = self.rng, _get("0"), _get("1"), f"i{type[1:]}"

        def either(condition: str, *arms: str) -> str:
            first, second = arms[:: -1 if self.odd() else 1]
            return f"(if (result {type}) {condition} (then {first}) (else {second}))"

        signs = [f"({bits}.lt_s ({bits}.reinterpret_{type} {each}) ({bits}.const 0))" for each in (x, y)]
        compared = either(f"({type}.{rng.choice(('lt', 'le', 'gt', 'ge'))} {x} {y})", y, x)
        by_sign = either(f"(i32.ne {' '.join(signs)})", either(signs[0], y, x), compared)
        best = rng.choice((compared, by_sign, f"({type}.{rng.choice(('min', 'max'))} {x} {y})"))
        body = either(f"({type}.ne {x} {x})", y, either(f"({type}.ne {y} {y})", x, best))
        return f"(func $extreme (param {type} {type}) (result {type}) {body})"

    def scratch(self) -> Body:
        frame, op, size = self.local(self.p), self.op, self.rng.choice(list(_WIDTHS))
        self.before = f"(local.set {frame} {op('sub', '(global.get $__stack_pointer)', _FRAME)})"

        def slot(index: str | int) -> str:
            return op("add", _get(frame), op("add", op("mul", index, size), int(self.odd())))

        def body(i: str) -> str:
            rng, mask = self.rng, self.rng.choice((3, 7, 255 if self.odd() else 7))
            load, store = _WIDTHS[rng.choice(list(_WIDTHS)) if self.odd() else size]
            count = rng.choice((op("add", 8, 0), _get("$m"), op("add", self.key(i, 7), 1)))
            length = op("mul", count, size)
            first = rng.choice(
                (
                    self.repeat(0, count, lambda j: f"(i32.{store} {slot(j)} {self.word(op('add', i, j))})"),
                    f"(memory.fill {slot(0)} {self.word(i)} {length})",
                    f"(memory.copy {slot(0)} {self.at('$a', i, 4)} {length})",
                )
            )
            own = slot(op("rem_u", self.key(i, mask), op("add", count, int(self.odd()))))
            value = f"(i32.{load} {own})"
            steered = op("and", value if self.p == "i32" else f"(i64.extend_i32_u {value})", 63)
            middles = (
                "",
                f"(i32.{store} {own} (i32.add {value} (i32.const 1)))",
                f"(memory.copy {slot(rng.choice((0, 1)))} {slot(rng.choice((0, 1)))} {op('add', 2 * size, 0)})",
                f"(if (i32.eqz (i32.and {value} (i32.const 255))) (then unreachable))",
            )
            table = f"(i32.{load} offset={_FRAME // 2} {slot(self.key(i, 7))})"
            result = rng.choice((value, f"(i32.xor {value} {table})", self.word(steered)))
            return f"{first} {rng.choice(middles)} (i32.store {self.at('$b', i, 4)} {result})"

        return self.maybe_nested(body)

    def histogram(self) -> Body:
        def update(i: str, array: str) -> str:
            rng, type, counter = self.rng, self.rng.choice(("i32", "i32", "i64")), self.local(self.p)
            kind = rng.choice(("add", "add", "sub", "or", "xor", "and", "mul" if self.odd() else "add"))
            old = f"({type}.load {_get(counter)})"
            operands = " ".join([old, f"({type}.load {self.at('$a', i, 4)})"][:: rng.choice((1, 1, -1))])
            place = self.at(array, self.key(i, rng.choice((3, 255))), 1 if self.odd() else _SIZES[type])
            seen = f"({type}.store {self.at('$c', i, 8)} {old})" * self.odd()
            new, other = f"({type}.{kind} {operands})", f"({type}.load {self.at('$a', i, 8)})"
            if self.chance(0.2):
                comparison = rng.choice(("gt_s", "gt_u", "lt_s", "le_u"))
                new = f"(select {operands} ({type}.{comparison} {operands}))"
            elif self.chance(0.2):
                new = f"({type}.{'xor' if self.odd() else kind} {new} {other})"
            return f"(local.set {counter} {place}) ({type}.store {_get(counter)} {new}) {seen}"

        return self.maybe_nested(lambda i: update(i, "$b") + update(i, "$c") * self.chance(0.3))

    def scatter(self) -> Body:
        op, n, size = self.op, _get("$n"), self.rng.choice(list(_WIDTHS))
        load, store = _WIDTHS[size]

        def cell(row: str, column: str) -> str:
            return self.at("$b", op("add", op("mul", row, op("sub", n, int(self.odd()))), column), size)

        def mirrored(i: str) -> str:
            def both(j: str) -> str:
                value = self.rng.choice((self.word(op("add", i, j)), f"(i32.{load} {cell(j, i)})"))
                return f"(i32.{store} {cell(i, j)} {value}) (i32.{store} {cell(j, i)} {self.word(j)})"

            return self.repeat(0 if self.odd() else i, n, both)

        def permuted(i: str) -> str:
            places = (
                op("rem_u", op("mul", i, _get("$m")), n),
                op("xor", i, _get("$m")),
                op("add", op("mul", op("xor", i, 1), 4), self.key(i, 7 if self.odd() else 3)),
            )
            value = f"(i32.{load} {self.at('$c', i, size)})"
            return f"(i32.{store} {self.at('$b', self.rng.choice(places), size)} {value})"

        return self.rng.choice((mirrored, permuted))

    def call(self) -> Call:
        rng, places = self.rng, list(_HOMES)
        if self.chance(0.35):
            near = rng.choice((*places, _STACK - _FRAME, 0xFF00)) + rng.choice((0, 0, 1, 4, 64))
            places[rng.randrange(len(places))] = near
        return Call(0, self.bits(rng.choice((5, 20, 64, 67, 70, 131)), rng.choice((1, 3, 8, 11)), *places))
