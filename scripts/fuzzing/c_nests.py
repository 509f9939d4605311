"""Random loop nests in C, compiled by clang, so that the loops have whatever shapes LLVM gives them at each level.

The judge runs the same Wasm, so a program may have undefined behaviour in C, as long as it ends. A module's first
comments hold its source and flags.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from .case import Call, Case
from .tools import compile_c, wasm_tools

LEVELS = ("-O0", "-O1", "-O2", "-O3", "-Os", "-Oz")

MEMORY_BYTES = 2 * 65536
HOMES = (0x4000, 0xA000, 0x10000, 0x16000, 0x3000)  # of a, b, c, out and kept; the stack and the statics lie below
_LAYOUT = f"-Wl,--stack-first,-z,stack-size=4096,--initial-memory={MEMORY_BYTES}"
_CALLS = 4
_INTEGERS = ("unsigned", "unsigned", "int", "int", "unsigned long long", "long long")
_NARROW = ("signed char", "unsigned char", "short", "unsigned short")
_FLOATS = ("float", "float", "double")
# LLVM calls __multi3 for the closed form of a 64-bit sum of counters, and no runtime library is linked.
_PRELUDE = """#define MIN(x, y) ((x) < (y) ? (x) : (y))
#define MAX(x, y) ((x) > (y) ? (x) : (y))
typedef unsigned __int128 Wide;
Wide __multi3(Wide x, Wide y) { Wide r = 0; for (; y; y >>= 1, x += x) if (y & 1) r += x; return r; }"""


def generate(rng: Random) -> Case:
    flags, nest = any_flags(rng), _Nest(rng)
    return Case(compiled(nest.source(), flags), tuple(nest.call() for _ in range(_CALLS)))


def any_flags(rng: Random) -> list[str]:
    flags = [rng.choice(LEVELS), rng.choice(("-msimd128", "-mno-simd128")), "-mbulk-memory"]
    flags += [flag for flag in ("-fwrapv", "-fno-strict-aliasing", "-mnontrapping-fptoint") if rng.random() < 0.5]
    return [*flags, "-Wl,--strip-all"] if rng.random() < 0.2 else flags


def compiled(source: str, flags: list[str]) -> str:
    text = wasm_tools("print", "--fold-instructions", stdin=compile_c(source, [*flags, _LAYOUT])).decode()
    return "".join(f";; | {line}\n" for line in [f"// clang {' '.join(flags)}", *source.splitlines()]) + text


@dataclass(frozen=True)
class _Place:
    """Where a statement stands: the counters of the loops around it, and the scalars that it may use."""

    counters: tuple[str, ...]
    scalars: tuple[str, ...]


class _Nest:
    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.type = rng.choice(rng.choice((_INTEGERS, _INTEGERS, _INTEGERS, _FLOATS)))
        self.is_float = self.type in _FLOATS
        self.input_type = rng.choice(_NARROW) if self.chance(0.3) else self.type
        self.counter_type = rng.choice(("int", "int", "unsigned", "long long"))
        self.depth = rng.choice((1, 1, 2, 2, 3))
        self.usual_operator = self.any_operator()
        self.entanglement = rng.choice((0, 0.2, 0.5, 0.8))
        self.oddness = rng.choice((0, 0, 0.1, 0.3))
        self.is_product = self.depth == 3 and self.chance(0.5)  # or nearly: it has the same random statements
        if self.is_product:
            self.type, self.is_float, self.usual_operator = "int", False, "+"
            self.input_type = rng.choice(("signed char", "unsigned char"))
        self.variety = 0.04 if self.is_product else 0.3  # the chance of a loop or a statement that is not a plain one
        self.statics: list[str] = []
        self.names = 0

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def source(self) -> str:
        count = 0 if self.is_product else self.rng.choice((0, 1, 2, 2, 2, 3))
        declarations, scalars = self.declare(_Place((), ()), count, may_be_shared=True)
        place = _Place((), scalars)
        body = [*declarations, *self.loop(place)]
        if self.chance(self.variety / 2):
            body += self.loop(place)
        body += [f"kept[{8 + number}] = {scalar};" for number, scalar in enumerate(scalars)]
        inlining = self.rng.choice(("", "__attribute__((noinline)) "))
        pointer = "*restrict " if self.chance(0.5) else "*"
        arrays = [f"const S {pointer}a", f"const S {pointer}b", f"T {pointer}c", f"T {pointer}out", f"T {pointer}kept"]
        lines = [
            _PRELUDE,
            f"typedef {self.type} T; typedef {self.input_type} S; typedef {self.counter_type} I;",
            *self.statics,
            f"{inlining}static T blend(T x, T y) {{ return x > y ? x - y : x * 3 + y; }}",
            f'__attribute__((export_name("nest"))) void nest(int n, int m, {", ".join(arrays)}) {{',
            *_indented(body),
            "}",
        ]
        return "\n".join(lines)

    def call(self) -> Call:
        rng, places = self.rng, list(HOMES)
        if self.chance(0.25):
            end = MEMORY_BYTES - 256
            places[rng.randrange(len(places))] = rng.choice((*places, end)) + rng.choice((0, 0, 1, 4, 8, 64))
        # A vector loop that is unrolled needs several hundred elements to make 64 iterations.
        counts = {1: ((70, 8), (300, 3), (1100, 5)), 2: ((70, 9), (9, 70), (20, 33)), 3: ((9, 8), (12, 17), (8, 33))}
        n, m = rng.choice(counts[self.depth])
        return Call(0, (n + rng.randrange(4), 0 if self.chance(0.05) else m, *places))

    def name(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def declare(self, place: _Place, count: int, may_be_shared: bool = False) -> tuple[list[str], tuple[str, ...]]:
        """Gives the lines that start some new scalars, and their names. A shared one is static or behind a pointer."""
        lines, scalars = [], []
        for number in range(count):
            name, start = (
                self.name("s"),
                self.rng.choice(("0", "0", str(self.names), self.element(place), f"kept[{4 + number}]")),
            )
            home = self.rng.choice(("local", "local", "local", "static", "pointer")) if may_be_shared else "local"
            if home == "static":
                self.statics.append(f"static T {name};")
            scalars.append(f"kept[{number}]" if home == "pointer" else name)
            lines.append(f"T {name} = {start};" if home == "local" else f"{scalars[-1]} = {start};")
        return lines, tuple(scalars)

    # Statements, as lists of lines.

    def loop(self, outer: _Place) -> list[str]:
        rng, counter = self.rng, "ijk"[len(outer.counters)]
        start, stop = "0", "m" if outer.counters else "n"
        if self.chance(self.variety):
            bounds = [("1", stop)]
            if outer.counters:
                bounds += [("0", "8"), ("0", "3"), (outer.counters[-1], stop), ("0", outer.counters[-1])]
            start, stop = rng.choice(bounds)
        header = f"I {counter} = {start}; {counter} < {stop}; {counter}++"
        if self.chance(self.variety):
            headers = (
                f"I {counter} = {start}; {counter} < {stop}; {counter} += {rng.choice((2, 3))}",
                f"I {counter} = {start}; {counter} + 1 <= {stop}; ++{counter}",
                f"I {counter} = {stop}; {counter}-- > {start};",
            )
            header = rng.choice(headers)
        place = _Place((*outer.counters, counter), outer.scalars)
        if len(place.counters) == self.depth:
            body = self.statements(place, 1, rng.choice((1, 1, 2) if self.is_product else (1, 2, 4)))
        elif self.is_product and counter == "i":
            body = self.loop(place)
        else:
            body = self.around_a_loop(place)
        return [f"for ({header}) {{", *_indented(body), "}"]

    def around_a_loop(self, place: _Place) -> list[str]:
        """The inner loop may have scalars of its own, which are stored after it."""
        lines, own = self.declare(place, self.rng.choice((1, 1, 2) if self.is_product else (0, 0, 1, 2, 2)))
        inner = _Place(place.counters, own if own and self.chance(0.7) else place.scalars + own)
        lines += self.aside(inner) + self.loop(inner)
        if self.chance(self.variety / 2):
            lines += self.loop(inner)
        if own:
            stored = self.rng.sample(own, self.rng.randint(1, len(own)))
            lines.append(f"out[{self.own_index(place)}] = {' + '.join(stored)};")
        return lines + self.aside(_Place(place.counters, place.scalars + own))

    def aside(self, place: _Place) -> list[str]:
        """What may stand beside an inner loop."""
        return self.statement(place) if self.chance(self.variety) else []

    def statements(self, place: _Place, fewest: int, most: int) -> list[str]:
        return [line for _ in range(self.rng.randint(fewest, most)) for line in self.statement(place)]

    def statement(self, place: _Place) -> list[str]:
        kinds: list[Callable[[_Place], list[str]]] = [self.store]
        if self.chance(self.variety / 1.5):
            kinds = [self.branch, self.branch, self.histogram, self.scratch, self.leave]
        elif len(place.scalars) > 1 and self.chance(self.entanglement / 3):
            kinds = [self.copy, self.copy, self.swap]
        elif place.scalars and not self.chance(self.variety / 2):
            kinds = [self.argmax if self.usual_operator == "argmax" else self.update]
        return self.rng.choice(kinds)(place)

    def update(self, place: _Place) -> list[str]:
        """Some updates take in another scalar, and some of those give it the new value too."""
        value = target = self.rng.choice(place.scalars)
        operator = self.any_operator() if self.chance(self.oddness) else self.usual_operator
        operands = [self.operand(place)]
        if (others := [scalar for scalar in place.scalars if scalar != target]) and self.chance(self.entanglement):
            operands.insert(self.rng.randrange(2), other := self.rng.choice(others))
            target = f"{other} = {target}" if self.chance(0.6) else target
        for operand in operands:
            value = self.combined(place, operator, value, operand)
        return [f"{target} = {value};"]

    def argmax(self, place: _Place) -> list[str]:
        best, *others = self.rng.sample(place.scalars, len(place.scalars))
        other, offer = self.rng.choice(others or [best]), self.operand(place)
        comparison = self.rng.choice(("<", "<=", ">", ">="))
        passenger = self.own_index(place) if self.chance(0.6) else self.operand(place)
        return [f"if ({offer} {comparison} {best}) {{ {other} = {passenger}; {best} = {offer}; }}"]

    def copy(self, place: _Place) -> list[str]:
        return ["{} = {};".format(*self.rng.sample(place.scalars, 2))]

    def swap(self, place: _Place) -> list[str]:
        one, other = self.rng.sample(place.scalars, 2)
        return [f"{{ T old = {one}; {one} = {other}; {other} = old; }}"]

    def store(self, place: _Place) -> list[str]:
        array = self.rng.choice(("c", "c", "out"))
        index = self.any_index(place) if self.chance(self.oddness) else self.own_index(place)
        value = self.operand(place)
        if self.chance(self.oddness):
            value = f"{array}[{self.any_index(place)}] + {value}"
        return [f"{array}[{index}] {self.rng.choice(('=', '=', '+='))} {value};"]

    def branch(self, place: _Place) -> list[str]:
        lines = [f"if ({self.test(place)}) {{", *_indented(self.statements(place, 1, 2))]
        if self.chance(0.4):
            lines += ["} else {", *_indented(self.statements(place, 1, 1))]
        return [*lines, "}"]

    def histogram(self, place: _Place) -> list[str]:
        operator = "+" if self.is_float else self.rng.choice("++-^|")
        update = f"c[{self.key(place, 15)}] {operator}= {self.operand(place)};"
        return [f"{self.rng.choice(place.scalars)} += {update}" if place.scalars and self.chance(0.2) else update]

    def scratch(self, place: _Place) -> list[str]:
        name = self.name("window")
        fill = f"for (int w = 0; w < 8; w++) {name}[w] = a[{self.own_index(place)} + w];"
        change = f"{name}[{self.key(place, 7)}] += {self.operand(place)};"
        return [f"T {name}[8];", fill, change, f"out[{self.own_index(place)}] = {name}[{self.key(place, 7)}];"]

    def leave(self, place: _Place) -> list[str]:
        if self.chance(0.4):
            return [f"if ({self.test(place)}) continue;"]
        way_out = self.rng.choice(("break", "break", "return", "__builtin_trap()"))
        return [f"if ({self.key(place, 255)} == {self.rng.randrange(256)}) {way_out};"]

    # Expressions.

    def any_operator(self) -> str:
        operators = ("+", "+", "+", "MIN", "MAX", "choose", "argmax", "argmax")
        return self.rng.choice(operators if self.is_float else (*operators, "+", "-", "^", "|", "&"))

    def combined(self, place: _Place, operator: str, old: str, new: str) -> str:
        if operator in ("choose", "argmax"):
            return f"({self.test(place)} ? {new} : {old})"
        return f"{operator}({old}, {new})" if operator in ("MIN", "MAX") else f"({old} {operator} {new})"

    def operand(self, place: _Place) -> str:
        if place.scalars and self.chance(self.entanglement / 3):
            return self.rng.choice(place.scalars)
        one, other, counter = self.element(place), self.element(place), self.rng.choice(place.counters)
        if self.is_product and len(place.counters) == 3 and self.chance(0.9):
            return f"(T)a[i * m + k] * (T)b[{self.rng.choice(('k * m + j', 'j * m + k'))}]"
        choices = (one, f"({one} * {other})", f"({one} - {other})", f"blend({one}, {other})", f"({one} / 3)")
        return self.rng.choices((*choices, f"(T){counter}", f"(T){self.key(place, 3)}"), (8, 2, 1, 1, 1, 1, 2))[0]

    def element(self, place: _Place) -> str:
        index = self.any_index(place) if self.chance(0.3) else self.own_index(place)
        return f"(T){self.rng.choice('aab')}[{index}]"

    def test(self, place: _Place) -> str:
        tests = (
            self.key(place, 1),
            f"{self.key(place, 63)} == 1",
            f"{self.operand(place)} > {self.operand(place)}",
            f"{self.rng.choice(place.counters)} % 3",
        )
        return self.rng.choice(tests)

    def key(self, place: _Place, mask: int) -> str:
        return f"(((const unsigned char *){self.rng.choice('ab')})[{self.own_index(place)}] & {mask})"

    def own_index(self, place: _Place) -> str:
        """A different one for each iteration of the loops around it, as long as no row is longer than `m`."""
        index, *inner = place.counters or ("0",)
        for counter in inner:
            index = f"({index}) * m + {counter}"
        return index

    def any_index(self, place: _Place) -> str:
        own, counters = self.own_index(place), place.counters or ("0",)
        indices = (
            f"{own} + 1",
            f"{own} - 1",
            f"{own} + 5",
            f"2 * ({own})",
            f"n - {counters[0]}",
            f"{counters[-1]} * n + {counters[0]}",
            self.rng.choice(counters),
            self.key(place, 255),
        )
        return self.rng.choice(indices)


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]
