"""Affine loop nests of one to three levels.

Bounds and subscripts are sums of counters times constants or parameters. The nests are triangular, strided, reversed
and imperfect, with reductions and histograms.
"""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

from .case import Case
from .nest_language import (
    SIZES,
    STRIDES,
    TOTALS,
    Apply,
    Assign,
    Expression,
    For,
    If,
    Key,
    Nest,
    Statement,
    Subscript,
    plus,
)


def generate(rng: Random) -> Case:
    return _Affine(rng).case()


class _Affine(Nest):
    def __init__(self, rng: Random) -> None:
        super().__init__(rng)
        self.depth = rng.choice((1, 1, 2, 2, 2, 3))
        self.oddness = rng.choice((0, 0, 0.1, 0.3))  # how often something is done that may tie iterations together
        self.operators = ("+", "+", "-", "*", "max") if self.is_float else ("+", "+", "-", "^", "|", "&", "max")
        self.monoids = {name: rng.choice(self.operators) for name in (*TOTALS, "bin")}
        self._own: dict[tuple[str, ...], Subscript] = {}
        self.body = [self.loop(())]

    def loop(self, outer: tuple[str, ...]) -> For:
        rng, counter = self.rng, "ijl"[len(outer)]
        low: Expression = rng.choice((0, 0, 0, 1, -2))
        high = plus(SIZES[len(outer)], rng.choice((0, 0, 0, -1)))
        if outer and self.chance(0.35):
            corner = plus(rng.choice(outer), rng.choice((0, 0, 1)))
            low, high = rng.choice(((low, corner), (corner, high), (corner, plus(corner, 5)), (0, rng.choice((3, 8)))))
        counters = (*outer, counter)
        body = self.innermost(counters) if len(counters) == self.depth else self.around_a_loop(counters)
        return For(counter, low, high, rng.choice((1, 1, 1, 1, 1, -1, -1, 2, 3, -2)), body)

    def around_a_loop(self, counters: tuple[str, ...]) -> list[Statement]:
        if len(counters) + 1 == self.depth and self.chance(0.35):  # a sum over each row
            self.scalars.append(total := f"sum{len(self.scalars)}")
            inner = self.loop(counters)
            term = self.value((*counters, inner.counter))
            steps = [Assign(total, Apply(self.rng.choice(self.operators), total, term))]
            if self.chance(0.4):  # and its running values
                steps.insert(self.rng.randrange(2), Assign(self.output((*counters, inner.counter)), total))
            inner = inner._replace(body=steps)
            start = [] if self.chance(self.oddness) else [Assign(total, self.load(counters))]
            return [*start, inner, Assign(self.output(counters), total)]
        body: list[Statement] = [self.loop(counters)]
        if self.chance(0.1):
            body.append(self.loop(counters))
        if self.chance(0.2):
            body.insert(self.rng.randint(0, len(body)), self.statement(counters))
        return body

    def innermost(self, counters: tuple[str, ...]) -> list[Statement]:
        return [self.statement(counters) for _ in range(self.rng.choice((1, 1, 1, 2)))]

    def statement(self, counters: tuple[str, ...]) -> Statement:
        rng, value = self.rng, self.value(counters)
        kinds = {"store": 10, "update": 5, "if": 1.5, "in memory": 0.5}
        if not self.is_float or self.chance(0.2):  # a sum of floats is serial
            kinds |= {"reduction": 3, "histogram": 1.5}
        match rng.choices(list(kinds), list(kinds.values()))[0]:
            case "store":
                return Assign(self.output(counters), value)
            case "update":
                target = self.output(counters)
                return Assign(target, Apply(rng.choice(self.operators), target, value))
            case "if":
                sides: list[Expression] = [rng.choice(counters), rng.choice((*counters, "k", 3))]
                less, more = rng.sample(sides, 2)
                return If(less, more, [self.statement(counters)])
            case "in memory":
                target = self.output(counters[:-1])
                return Assign(target, Apply(self.monoids["bin"], target, value))
            case "reduction":
                total = rng.choice(TOTALS)
                return Assign(total, Apply(self.monoids[total], total, value))
            case _:
                target = Subscript("d", Key(Subscript("a", self.index(counters))))
                return Assign(target, Apply(self.monoids["bin"], target, value))

    def output(self, counters: tuple[str, ...]) -> Subscript:
        """Mostly an element that is the iteration's own, if the strides are long enough."""
        if self.chance(self.oddness):
            return Subscript(self.rng.choice("cd"), self.index(counters))
        if counters not in self._own:
            self._own[counters] = Subscript("c" if len(counters) == self.depth else "d", self.index(counters, True))
        return self._own[counters]

    def index(self, counters: Sequence[str], has_all: bool = False) -> Expression:
        rng = self.rng
        chosen = [counter for counter in reversed(counters) if has_all or self.chance(0.8)]
        if self.chance(0.25):
            rng.shuffle(chosen)
        index: Expression = rng.choice((0, 0, 0, 0, 1, -1, 2))
        finest = rng.choice((1, 1, 1, 1, 1, 2, -1, 3, "s" if self.depth == 1 else 1))
        for counter, stride in zip(chosen, (finest, *STRIDES), strict=False):
            if self.chance(self.oddness / 2):
                stride = rng.choice((1, 16, 40, -40, *SIZES))
            moved = plus(counter, rng.choice((0, 0, 0, 0, 1, -1)))
            index = plus(moved if stride == 1 else Apply("*", moved, stride), index)
        return index

    def load(self, counters: tuple[str, ...]) -> Expression:
        if self.chance(self.oddness):
            own = self.output(counters)
            neighbour = own._replace(at=plus(own.at, self.rng.choice((1, -1, "s", Apply("-", 0, "s"), "n"))))
            return self.rng.choice((neighbour, neighbour, self.output(counters), self.rng.choice(self.scalars)))
        return Subscript(self.rng.choice("aab"), self.index(counters))

    def value(self, counters: tuple[str, ...]) -> Expression:
        value = self.load(counters)
        for _ in range(self.rng.choice((0, 1, 1, 2))):
            value = Apply(self.rng.choice((*self.operators, "*")), value, self.load(counters))
        return value

    def numbers(self, is_c: bool, attempt: int) -> tuple[int, ...]:
        """A loop needs 64 iterations to be parallel, and LLVM's take many elements each."""
        rng, depth = self.rng, self.depth
        counts: dict[int, list[tuple[int, ...]]] = {
            1: [(600, 1100, 1100, 5) if is_c else (70, 130, 300, 300, 5), (3,), (0, 40)],
            2: [(1, 5, 9, 20, 33, 70), (0, 3, 9, 20, 33, 70), (0, 9)],
            3: [(4, 5, 9, 12), (1, 4, 9, 12), (0, 3, 9, 17)],
        }
        n, m, k = ((rng.choice(choices) + rng.randrange(3)) >> attempt // 3 for choices in counts[depth])
        side = max(n, m, k) + 3
        row = m if depth == 2 else k
        s = rng.choice((side, side, side, 2 * side, 3 * side, row, row, row - 1, n, -side, -row, 0, 1))
        if depth == 1:
            s = rng.choice((1, 1, 2, 3, -1, -2, 0))
        t = rng.choice((s * side, s * side, s * side, s * m, s * m, s * m - 1, -s * side, s))
        return n, m, k, s, t
