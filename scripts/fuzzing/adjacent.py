"""Flat loops in C that follow one another through the same arrays, which is what fusion and a call's prologue act on.

Near misses come from shifted indices, unequal counts, statements between the loops, and arrays that overlap or end
beyond memory. A time loop may stand around them all, and change their counts. Some loops gather, by indices that
may go wrong in a late step.
"""

from __future__ import annotations

from random import Random

from .c_nests import HOMES, MEMORY_BYTES, any_flags, compiled
from .case import Call, Case

_TYPES = ("unsigned", "unsigned", "int", "float", "float", "unsigned char", "short", "double")
_ARRAYS = "abcd"
_CALLS = 5


def generate(rng: Random) -> Case:
    loops = _Loops(rng)
    return Case(compiled(loops.source(), any_flags(rng)), tuple(loops.call() for _ in range(_CALLS)))


class _Loops:
    def __init__(self, rng: Random) -> None:
        self.rng = rng
        usual = rng.choice(_TYPES)
        self.types = {array: usual if self.chance(0.8) else rng.choice(_TYPES) for array in _ARRAYS}
        self.oddness = rng.choice((0, 0.05, 0.1, 0.3))
        self.gathers = self.chance(0.25)
        self.goes_down = self.chance(0.1)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def source(self) -> str:
        rng, body = self.rng, self.loop()
        for _ in range(rng.choice((1, 1, 2, 3))):
            body += (self.aside() if self.chance(self.oddness + 0.15) else "") + self.loop()
        if self.gathers:
            wrong = rng.choice(("5", "n", "-1", "100000", "(int *)b - (int *)a + 3", "(int *)c - (int *)a + n / 2"))
            body += f"if (step == {rng.randint(3, 12)}) kept[8 + n / 3] = {wrong};\n" * self.chance(0.7)
        if self.gathers or self.chance(0.3):
            change = "" if self.gathers else rng.choice(("", ", n--", ", n -= 5", ", m++"))
            body = f"for (int step = 0; step < steps; step++{change}) {{\n{body}}}\n"
        if self.gathers:
            body = f"n %= 1000;\nfor (int i = 0; i < n; i++) kept[8 + i] = i * 7 % 64;\n{body}"
        arrays = ", ".join(f"{type} *{array}" for array, type in self.types.items())
        return (
            f'__attribute__((export_name("loops"))) void loops(int n, int m, int steps, {arrays}, int *kept) {{\n'
            f"int s = 1, t = 2;\n{body}kept[0] = s, kept[1] = t;\n}}"
        )

    def loop(self) -> str:
        rng, start, stop = self.rng, "0", "n"
        if self.chance(self.oddness):
            start, stop = rng.choice((("1", "n"), ("0", "n - 1"), ("0", "m"), ("0", "n + 9"), ("0", "n / 2")))
        goes_down = self.goes_down != self.chance(self.oddness / 2)
        header = f"int i = {stop}; i-- > {start};" if goes_down else f"int i = {start}; i < {stop}; i++"
        statements = " ".join(self.statement() for _ in range(rng.choice((1, 1, 1, 2))))
        return f"for ({header}) {{ {statements} }}\n"

    def statement(self) -> str:
        rng, value = self.rng, self.value()
        if self.chance(0.2):
            return self.idiom()
        if self.chance(0.25):
            total, value = rng.choice("st"), self.key()
            return rng.choice(
                (f"{total} += {value};", f"{total} ^= {value};", f"if ({value} > {total}) {total} = {value};")
            )
        store = f"{self.element(_ARRAYS[1:])} {rng.choice(('=', '=', '+='))} {value};"
        return f"if ({self.key()} & 1) {store}" if self.chance(0.1) else store

    def idiom(self) -> str:
        """LLVM hides each of these in a way that has to be undone."""
        rng, key, store = self.rng, self.key(), self.element(_ARRAYS[1:])
        bound, first = rng.choice(("m", "13", "n / 7", "m - n")), rng.choice(("0", "0", "1", "m % 5"))
        wrap = rng.choice(
            (
                f"if (++t {rng.choice(('==', '>=', '>'))} {bound}) t = {first}{rng.choice(('', ', s++'))};",
                f"if (--t {rng.choice(('==', '<=', '<'))} {first}) t = {bound};",
                f"t = (t + {rng.choice(('1', '3', 'm'))}) {rng.choice('%&')} ({bound} | 1);",
                f"t += {rng.choice(('2', 'm % 9'))}; if (t >= {bound}) t -= {bound};",
                f"if (t == {bound}) t = {first}; {self.element('bcd')} += t++;",
            )
        )
        choices = (
            f"{store} = {rng.choice(('t', 's + t', 'a[t & 63]'))}; {wrap}",
            f"if ({key} & 1) {rng.choice(('kept[4]++', 'kept[4] = ++s', 'kept[4] = s++', 's++; else kept[4] = s'))};",
            f"if ({key} > kept[4]) kept[4] = {key}{rng.choice(('', ', kept[5] = i', ', s = m', ', kept[5]++'))};",
            f"if ({key} < s) {rng.choice(('kept[5] = s', 't = m, s', 'kept[5] = i + 1, s'))} = {key};",
            f"if ({key} > m) (({rng.choice(('char', 'short'))} *)kept)[{rng.randint(8, 11)}] = {rng.choice('1i')};",
            f"if ({key} < s) s = {key}; else if ({key} > t) t = {key};",
            f"if ({key} & 2) {{ if (i < s) s = i; if (i > t) t = i; }}",
            f"if (i == {rng.choice(('n - 1', 'm', 'n / 2'))}) {store} = 7; else {self.element(_ARRAYS[1:])} = {key};",
        )
        return rng.choice(choices)

    def aside(self) -> str:
        rng = self.rng
        index = rng.choice(("0", "3", "n - 1", "n / 2", "n", "m", "m * 1000"))
        element = f"{rng.choice(_ARRAYS)}[{index}]"
        choices = (
            f"{element} = 7;",
            f"{element} += 1;",
            f"kept[2] = ((unsigned char *)&{element})[0];",
            f"t += ((unsigned char *)&{element})[0];",
            "kept[3] = s;",
            "kept[3] = 1000 / (n - m);",
            "if (n == m) return;",
            "if (n % 4 == 1) __builtin_trap();",
            "if (s & 1) n--;",
        )
        return rng.choice(choices) + "\n"

    def value(self) -> str:
        one, other = self.element(), self.element()
        if self.gathers and self.chance(0.5):
            one = "a[kept[8 + i]]"
        if self.chance(self.oddness):
            other = self.rng.choice(("s", "t", f"{self.rng.choice(_ARRAYS)}[0]", f"100 / ({self.key()} & 255)"))
        return self.rng.choice((f"{one} * 3", f"{one} + {other}", f"{one} * {other} - m", f"{one} + i"))

    def key(self) -> str:
        """An integer from an element, which no conversion makes trap."""
        array = self.rng.choice(_ARRAYS)
        element = self.element(array)
        return f"({element} > 0)" if self.types[array] in ("float", "double") else f"(int){element}"

    def element(self, arrays: str = "abbccd") -> str:
        is_odd = self.chance(self.oddness)
        index = self.rng.choice(("i + 1", "i - 1", "i + 4", "i + 16", "2 * i", "n - i")) if is_odd else "i"
        return f"{self.rng.choice(arrays)}[{index}]"

    def call(self) -> Call:
        rng, places = self.rng, list(HOMES)
        n = rng.choice((70, 300, 1100, 2100)) + rng.randrange(20)
        if self.chance(0.35):
            size = rng.choice((1, 4, 4, 8))
            near = rng.choice((0, 0, 1, -1, 4, n, n - 1, n - 3, -n, 1 - n, 3 - n)) * size
            places[rng.randrange(len(places))] = rng.choice((*places, MEMORY_BYTES)) + near
        m = rng.choice((n, n, n - 1, n + 3, n - 40, 5))
        return Call(0, (n, m, rng.choice((1, 2, 3, 9, 15)), *(place % 2**32 for place in places)))
