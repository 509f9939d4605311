"""Nests that carry a dependence: one kind for each transformation, with near misses that it must not be made for.

A near miss differs in one place, such as the sign of a distance, an operator that is not associative, or a read that
comes before the write.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from random import Random

from .case import Case
from .nest_language import Apply, Assign, Expression, For, If, Key, Leave, Nest, Statement, Subscript, When, plus


def generate(rng: Random) -> Case:
    return _Dependent(rng).case()


def _at(array: str, *terms: Expression) -> Subscript:
    index, *others = terms
    for term in others:
        index = plus(index, term)
    return Subscript(array, index)


def _cell(array: str, row: Expression, column: Expression) -> Subscript:
    return _at(array, Apply("*", row, "s"), column)


class _Dependent(Nest):
    moves = (0, 0, 0, 1, 1, 2)
    calls = 6

    def __init__(self, rng: Random) -> None:
        super().__init__(rng)
        self.depth, self.oddness = 1, rng.choice((0, 0, 0.15, 0.4))
        self.operators = ("+", "+", "-", "*", "max") if self.is_float else ("+", "+", "-", "^", "|", "*", "max")
        kinds: list[Callable[[], list[Statement]]] = [
            *(self.statements, self.statements, self.shift, self.scan, self.scan, self.ordered, self.compaction),
            *(self.scatter, self.best_index, self.wavefront, self.wavefront, self.triangle, self.columns),
            *(self.pivot, self.scratch, self.product, self.neighbours, self.scan),
            *(self.neighbours, self.forgetful, self.forgetful, self.partners, self.echo, self.chosen_arrays),
            *(
                self.periodic,
                self.row_histograms,
                self.guessed,
                self.guessed,
                self.assembly,
                self.assembly,
                self.ordered_rows,
                self.ordered_rows,
            ),
        ]
        self.body = rng.choice(kinds)()

    def numbers(self, is_c: bool, attempt: int) -> tuple[int, ...]:
        rng = self.rng
        counts = {1: (1100, 1400) if is_c else (300, 300, 1100), 2: (20, 35, 70), 3: (9, 12, 17)}[self.depth]
        n, m = ((rng.choice(counts) + rng.randrange(4)) >> attempt // 3 for _ in range(2))
        side = max(n, m) + 4
        s = rng.choice((1, 2, 3, 5, -1, 0, 40)) if self.depth == 1 else rng.choice((*[side] * 6, m, m - 1, -side))
        return n, m, rng.choice((0, 1, 7, 18)), s, s * side

    def is_odd(self) -> bool:
        return self.chance(self.oddness)

    def combine(self, first: Expression, *others: Expression) -> Expression:
        for other in others:
            first = Apply(self.rng.choice(self.operators), first, other)
        return first

    def datum(self, counter: Expression = "i") -> Expression:
        """Mostly of an array that is only read."""
        array = self.rng.choice("cd" if self.is_odd() else "ab")
        return _at(array, counter, self.rng.choice((0, 0, 0, 1, -1)))

    def flat(self, body: list[Statement]) -> list[Statement]:
        if self.chance(0.1):
            body.insert(self.rng.randint(0, len(body)), Leave(Key(_at("b", "i"), 1023), self.rng.choice((1, 2))))
        step = self.rng.choice((1, 1, 1, 1, -1, 2))
        return [For("i", self.rng.choice((0, 1)), "n", step, self.with_more(body, "i", _at("c", "i")))]

    def nest(self, row: Sequence[Statement], depth: int = 2) -> list[Statement]:
        self.depth = depth
        step = -1 if self.chance(0.15) else 1
        return [For("i", self.rng.choice((0, 1)), "n", step, self.with_more(row, "i", _cell("c", "i", 0)))]

    def row(self, *body: Statement, counter: str = "j", high: Expression = "m") -> For:
        step = self.rng.choice((-1, 2)) if self.is_odd() else 1
        return For(counter, int(self.is_odd()), high, step, self.with_more(body, counter, _cell("c", "i", counter)))

    def with_more(self, body: Sequence[Statement], counter: str, stored: Subscript) -> Sequence[Statement]:
        """Most faults need two features in one nest: a scatter, a histogram, or a load that is passed on."""
        if not self.chance(0.15):
            return body
        place = _at("d", Key(_at("b", counter), 63))
        scatter = Assign(place, self.datum(counter))
        choices: tuple[Sequence[Statement], ...] = (
            [*body, scatter],
            [*body, When(self.datum(counter), self.datum(), [scatter])],
            [Assign(place, plus(place, 1)), *body],
            [Assign("x", stored), *body, Assign(_at("d", counter), "y"), Assign("y", "x")],
        )
        return self.rng.choice(choices)

    # One loop

    def statements(self) -> list[Statement]:
        """Each reads near what any of them stores."""
        rng, body = self.rng, list[Statement]()
        for array in rng.sample("cd", 2) + ["c"] * self.is_odd():
            near = _at(rng.choice("cd"), "i", rng.choice((1, 1, 2, 5, 0, -1, -2, -5)))
            store = Assign(_at(array, "i"), self.combine(near, self.datum()))
            body.append(When(self.datum(), self.datum(), [store]) if self.chance(0.15) else store)
        return self.flat(body)

    def neighbours(self) -> list[Statement]:
        """A recurrence through memory."""
        rng, way = self.rng, self.rng.choice((1, -1))
        arrays = "cd" if self.chance(0.25) else "c"

        def before() -> Subscript:
            distance = rng.choice((-1, 5, 0) if self.is_odd() else (1, 1, 1, 2, 3))
            return _at(rng.choice(arrays), "i", way * distance)

        body: list[Statement] = []
        for array in arrays + "c" * self.is_odd():
            own, earlier = _at(array, "i"), [before() for _ in range(rng.choice((1, 1, 2)))]
            store = Assign(own, self.combine(*earlier, *rng.sample((own, self.datum()), rng.randrange(2))))
            more, less = rng.sample((own, earlier[0], self.datum()), 2)
            body.append(When(more, less, [store]) if self.chance(0.3) else store)
        if self.chance(0.3):
            body.insert(rng.randint(0, len(body)), Assign(_at("d", "i"), self.datum()))
        return self.flat(body)

    def shift(self) -> list[Statement]:
        rng = self.rng
        sources = (plus("i", "s"), plus("i", "s"), Apply("*", "i", 2), Apply("*", "i", "s"), plus("i", 1), 0, "k")
        loads = [_at("c", rng.choice(sources)) for _ in range(rng.choice((1, 1, 2)))]
        return self.flat([Assign(_at("c", "i"), self.combine(*loads, self.datum()))] * (1 + self.is_odd()))

    def echo(self) -> list[Statement]:
        """A load that follows a store from afar."""
        rng = self.rng
        distance = rng.choice((Apply("*", "k", 20), Apply("*", "k", 20), Apply("*", "s", 8), "k", 9, 40, 300, "i"))
        own = _at("c", "i", distance)
        body: list[Statement] = [Assign(own, self.combine(_at("c", "i"), rng.choice((own, self.datum()))))]
        if self.chance(0.3):
            body.append(Assign(rng.choice(("x", _at("d", "i"))), self.combine("x", _at("c", "i"))))
        return self.flat(body)

    def chosen_arrays(self) -> list[Statement]:
        """Data chooses which array a load or a store goes to."""
        rng, is_nest = self.rng, self.chance(0.4)
        at = plus(Apply("*", "i", "s"), "j") if is_nest else "i"

        def chosen(arrays: str) -> Subscript:
            one, other = rng.sample("abcd" if self.is_odd() else arrays, 2)
            return Subscript(one, plus(at, int(self.is_odd())), (Key(Subscript("b", at), 1), other))

        target = rng.choice((chosen("cd"), Subscript("c", at)))
        store = Assign(target, self.combine(chosen("ab"), rng.choice((target, 1))))
        return self.nest([self.row(store)]) if is_nest else self.flat([store])

    def scan(self) -> list[Statement]:
        rng = self.rng
        steps: list[Expression] = [
            self.combine("x", self.datum()),
            self.combine("x", self.datum()),
            Apply("+", Apply("*", "x", rng.choice((31, 1664525, self.datum()))), self.datum()),
            Apply("+", Apply("+", "x", "y"), self.datum()),
            self.datum(),
        ]
        if not self.is_float:
            steps.append(Apply("&", Apply("+", Apply("*", "x", 69069), 1), rng.choice((127, 127, 126))))
            small = Apply("&", self.datum(), rng.choice((15, 15, -1)))  # without the mask, a guessed scan fails
            steps.append(Apply("max", Apply("-", plus("x", small), 9), Apply("&", self.datum(), 31)))
            steps.append(Apply("min", steps[-1], rng.choice((40, Apply("&", self.datum(), 63)))))
            steps.append(Apply("%", plus(Apply("*", "x", rng.choice((1, 5, 48271))), small), rng.choice((23, 65521))))
        step: Statement = Assign("x", self.combine(rng.choice(steps), "x") if self.is_odd() else rng.choice(steps))
        if self.chance(0.25):
            step = When(self.datum(), "x" if self.is_odd() else self.datum(), [step])
        body = [step, Assign(_at("c", "i"), self.combine("x", self.datum()))][:: rng.choice((1, -1))]
        if self.chance(0.4):
            body.append(Assign("y", self.combine("y", "x")))
        return self.flat(body)

    def guessed(self) -> list[Statement]:
        """A scan that holds only for small data. A near miss has large data, or starts out of range."""
        rng, modulus = self.rng, self.rng.choice((23, 100))
        small, other = (self.datum() if self.is_float or self.is_odd() else Apply("&", self.datum(), 15) for _ in "xy")
        best, following = rng.choice(("min", "max")), Assign("y", "x")
        reduced = Assign("x", Apply("-", "x", modulus - self.is_odd()))
        forms: list[list[Statement]] = [
            [Assign("x", Apply(best, plus("x", small), plus("y", 3))), Assign("y", Apply(best, plus("y", other), "x"))],
            [Assign("x", plus("x", small)), When("x", modulus - 1, [reduced])],
            [When(1, "x", [If(Key(_at("b", "i"), 255), 2, [Assign("x", small)])])],
        ]
        if not self.is_float:
            total = Apply("%", plus(plus(Apply("*", "x", rng.choice((1, 3))), "y"), small), modulus)
            forms.append(
                [Assign("x", total), rng.choice((following, Assign("y", Apply("%", plus("x", "y"), modulus))))]
            )
        starts = [Assign(name, 0) for name in "xy" if not self.is_odd()]
        return [*starts, *self.flat([*rng.choice(forms), Assign(_at("c", "i"), "x")])]

    def assembly(self) -> list[Statement]:
        """Each iteration stores to several neighbours. A near miss reads one of them after another has been stored."""
        rng, start = self.rng, self.rng.choice(("i", "i", Apply("*", "i", 2)))
        places = [_at("c", start, offset) for offset in rng.sample(range(4), rng.choice((2, 2, 3)))]
        olds = [rng.choice(places) if self.is_odd() else rng.choice((place, place, 1)) for place in places]
        body: list[Statement] = [
            Assign(new, self.combine(old, self.datum())) for new, old in zip(places, olds, strict=True)
        ]
        return self.flat([When(self.datum(), self.datum(), body)] if self.chance(0.2) else body)

    def forgetful(self) -> list[Statement]:
        """A recurrence with no algebra, which has few states or is often reset. A near miss seldom is."""
        rng = self.rng
        step = self.combine(Apply("*", "x", rng.choice(("x", self.datum()))), self.datum())
        if not self.is_float and self.chance(0.5):
            step = Apply("&", step, rng.choice((1, 3, 7, 15)))
        elif not self.is_float and self.chance(0.3):  # linear in its bits
            step = Apply("^", Apply("^", "x", Apply("*", "x", 32)), self.datum())
        reset = Key(_at("b", "i"), 255 if self.is_odd() else 3)
        forms: tuple[list[Statement], ...] = (
            [Assign("x", step), If(reset, 1, [Assign("x", self.datum())])],
            [When("x", self.datum(), [Assign("x", step)]), If(reset, 1, [Assign("x", 0)])],
            [Assign("p", Key(_at("b", plus("p", Key(_at("a", "i")))))), Assign("x", _at("a", "p"))],
            [Assign("x", step)],
        )
        body = [*rng.choice(forms), Assign(_at("c", "i"), "x")]
        return [Assign("x", 0)] * self.chance(0.5) + self.flat(body)

    def ordered(self) -> list[Statement]:
        term: Expression = self.combine(*(self.datum() for _ in range(self.rng.choice((1, 2, 12)))))
        step = Assign("x", self.combine(Apply("*", "x", 3), "x" if self.is_odd() else 1, term))
        places = [_at(array, "i") for array in "cd"]
        if self.chance(0.3):
            places = [_at(array, "i", "i", offset) for array in "cd" for offset in (0, 1)]
        values = ("x", "x", plus("x", "x"), plus("x", term), *[term] * self.chance(0.3))
        stored = self.rng.sample(places, self.rng.choice((0, 1, len(places))))
        stores = [Assign(place, self.rng.choice(values)) for place in stored]
        return self.flat([When(self.datum(), self.datum(), [step]) if self.chance(0.3) else step, *stores])

    def ordered_rows(self) -> list[Statement]:
        """A recurrence that goes through every row. In a near miss, a row reads what it has just stored."""
        rng, cell = self.rng, _cell("c", "i", "j")
        term = self.combine(
            _cell("a", "i", "j"), _cell("c", "i", plus("j", -1)) if self.is_odd() else rng.choice((cell, 1))
        )
        row: list[Statement] = [Assign("x", self.combine(Apply("*", "x", rng.choice((1, "x"))), term))]
        if self.chance(0.6):
            row.insert(rng.randrange(2), Assign(rng.choice((cell, _at("d", "j"))), rng.choice((term, "x"))))
        around: list[Statement] = [Assign(_at("d", "i"), "x"), Assign("y", self.combine("y", "x"))]
        return self.nest([self.row(*row), *rng.sample(around, rng.randrange(3))])

    def compaction(self) -> list[Statement]:
        rng = self.rng
        source, advance = _at(rng.choice("aac"), "i"), Assign("p", plus("p", 1))
        keep = Assign(_at("c", "p", rng.choice((1, -1)) if self.is_odd() else 0), source)
        test = source, (_at("c", "p", -1) if self.is_odd() else self.datum())
        forms: tuple[list[Statement], ...] = (
            [When(*test, [keep, advance])],
            [keep, When(*test, [advance])],
            [When(*test, [advance, keep])],
            [When(*test, [If("p", rng.choice(("n", "n", 100)), [keep, advance])])],
        )
        return self.flat(rng.choice(forms))

    def scatter(self) -> list[Statement]:
        rng = self.rng
        places = [
            _at("c", Key(_at(array, "i"), rng.choice((15, 255, 1023)))) for array in "ab"[: rng.choice((1, 1, 2))]
        ]
        body: list[Statement] = [Assign(place, self.datum()) for place in places]
        if self.is_odd():
            body.append(Assign(_at("d", "i"), rng.choice((places[0], _at("c", "i")))))
        return self.flat([When(self.datum(), self.datum(), body)] if self.chance(0.3) else body)

    def partners(self) -> list[Statement]:
        """A swap with a partner that the counter gives, or an extreme at a key."""
        rng, own = self.rng, _at("c", "i")
        if self.chance(0.5):
            place, datum = _at("c", Key(_at("b", "i"), 63)), _at("a", "i")
            more, less = rng.sample((place, self.datum() if self.is_odd() else datum), 2)
            return self.flat([When(more, less, [Assign(place, datum)])])
        other = Apply("^", "i", rng.choice((1, 4, 7, "k")))
        swap = [Assign("x", own), Assign(own, _at("c", other)), Assign(_at("c", other), "x")]
        ordered = When(own, _at("c", other), swap)
        return self.flat([ordered if self.is_odd() else If("i", other, [ordered])])

    def best_index(self) -> list[Statement]:
        candidate, best = _at("a", "i"), _at("b" if self.is_odd() else "a", "p")
        choice = Assign("p", plus("i", 1) if self.is_odd() else "i")
        stores = [Assign(_at(self.rng.choice("ac"), "i"), self.datum())] * self.is_odd()
        more, less = self.rng.sample((candidate, best), 2)
        return self.flat([When(more, less, [choice]), *stores])

    # Nests

    def wavefront(self) -> list[Statement]:
        rng = self.rng
        offsets = [(-1, 0), (0, -1), (-1, -1), (-1, 1), (1, 0), (0, 1), (-2, 0), (1, -1)]
        offsets += [(-1, 5), (1, -5), (-1, 40)] * self.is_odd()
        near = [_cell("c", plus("i", di), plus("j", dj)) for di, dj in rng.sample(offsets, rng.choice((1, 2, 3, 4)))]
        if self.is_odd():
            near.append(_cell("c", plus("i", -1), Key(_cell("a", "i", "j"), 15)))
        store = Assign(_cell("c", "i", "j"), self.combine(*near, _cell("a", "i", "j")))
        body: list[Statement] = [When(near[0], self.datum("j"), [store]) if self.chance(0.15) else store]
        if self.chance(0.2):
            body.append(Assign("x", Apply("max", "x", _cell("c", "i", "j"))))
        return self.nest([self.row(*body)] * (1 + self.is_odd()))

    def periodic(self) -> list[Statement]:
        """Neighbours whose indices go round, by a remainder or a mask."""
        rng = self.rng

        def wrapped(counter: str) -> Expression:
            index = plus(counter, rng.choice((1, -1, "k", "m", -20)))
            return Apply(rng.choice("%%&"), index, rng.choice(("m", "n", "s" if self.is_odd() else "m")))

        array = "c" if self.is_odd() else "a"
        if self.chance(0.5):
            return self.flat([Assign(_at("c", "i"), self.combine(_at(array, wrapped("i")), self.datum()))])
        around = (_cell(array, wrapped("i"), wrapped("j")) for _ in range(2))
        return self.nest([self.row(Assign(_cell("c", "i", "j"), self.combine(*around)))])

    def row_histograms(self) -> list[Statement]:
        """Each row counts in a row of its own, which it may read afterwards."""

        def update() -> Statement:
            counter = _cell("c", "i", Key(_cell("c" if self.is_odd() else "b", "i", "j"), 15))
            return Assign(counter, self.combine(counter, _cell("c" if self.is_odd() else "a", "i", "j")))

        use = Assign(_at("d", "i"), _cell("c", "i", self.rng.randrange(16)))
        return self.nest([self.row(*(update() for _ in range(1 + self.is_odd()))), *[use] * self.chance(0.5)])

    def triangle(self) -> list[Statement]:
        """A triangular solve, or sums down the columns beside sums along the rows."""
        cell = _cell("a", "i", "j")
        if self.chance(0.5):
            term = Assign("y", self.combine("y", Apply("*", cell, _at("c", "j"))))
            row = self.row(term, high="n" if self.is_odd() else "i")
            return self.nest([Assign("y", self.datum()), row, Assign(_at("c", "i"), "y")])
        updates = [Assign(_at(array, at), self.combine(_at(array, at), cell)) for array, at in ("cj", "di")]
        return self.nest([self.row(*updates)] if self.chance(0.5) else [self.row(update) for update in updates])

    def columns(self) -> list[Statement]:
        rng = self.rng
        shift = rng.choice((1, -1, "i")) if self.is_odd() else 0
        target, source = rng.choice(
            [
                (_at("c", "j"), _at("c", "j", shift)),
                (_cell("c", "i", "j"), _cell("c", plus("i", -1), plus("j", shift))),
            ]
        )
        update: Statement = Assign(target, self.combine(source, _at("a", "i", "j"), self.datum()))
        if self.chance(0.25):
            update = When(rng.choice((source, self.datum("j"))), _at("a", "i", "j"), [update])
        beside: list[Statement] = [Assign(_at(rng.choice("cd"), rng.choice(("i", "m", 0))), self.datum())]
        beside *= self.chance(0.2)
        second = _at(rng.choice("cd"), "j", "m" if self.chance(0.5) else 0)
        beside += [self.row(Assign(second, self.combine(second, self.datum("j"))), high="n")] * self.chance(0.25)
        beside += [Leave(Key(_at("b", "i"), 63), 1)] * self.chance(0.1)
        parts: list[Statement] = [self.row(update, high="i" if self.is_odd() else "m"), *beside]
        rng.shuffle(parts)
        if self.chance(0.25):  # some rows skip the first parts, or all
            skipped = rng.randint(1, len(parts))
            parts[:skipped] = [When(self.datum(), self.datum(), parts[:skipped])]
        return self.nest(parts)

    def pivot(self) -> list[Statement]:
        """Every row reads one of them."""
        chosen: Expression = self.rng.choice((0, "k", "k"))
        sources = [_cell("c", chosen, "j"), _cell("c", "i", chosen), _cell("c", "i", "j")]
        if self.is_odd():
            sources.append(self.rng.choice((_at("a", Key(sources[0], 15)), _cell("c", plus("i", -1), "j"))))
        return self.nest([self.row(Assign(_cell("c", "i", "j"), self.combine(*sources)))])

    def scratch(self) -> list[Statement]:
        fill: Statement = Assign(_at("d", "j"), self.combine(_cell("a", "i", "j"), self.datum("j")))
        if self.is_odd():
            fill = self.rng.choice((If("i", "j", [fill]), When(_cell("a", "i", "j"), self.datum(), [fill])))
        place = Apply("-", plus("m", -1), "j") if self.chance(0.3) else plus("j", int(self.is_odd()))
        use = Assign(_cell("c", "i", "j"), self.combine(_at("d", place), self.datum("j")))
        return self.nest([self.row(fill), self.row(use)][:: -1 if self.is_odd() else 1])

    def product(self) -> list[Statement]:
        """In any loop order."""
        row, column, term = self.rng.sample("ijl", 3)
        factors = _cell("c" if self.is_odd() else "a", row, term), _cell("b", term, column)
        update = Assign(_cell("c", row, column), Apply("+", _cell("c", row, column), Apply("*", *factors)))
        return self.nest([self.row(self.row(update, counter="l", high="j" if self.is_odd() else "m"))], depth=3)
