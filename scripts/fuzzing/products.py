"""Triple loops that are matrix products, and ones that miss by one index, sign, bound, order or alias."""

from __future__ import annotations

from random import Random

from .case import Call, Case
from .counting import Body, Counting

_MEMORY_BYTES = 2 * 65536
_HOMES = (0x1000, 0x5000, 0x9000, 0x14000)  # of A, B, C and what the epilogue reads
_CALLS = 8
_PARAMS = ("$m", "$n", "$k", "$lda", "$ldb", "$ldc", "$a", "$b", "$c", "$d")
_FLAWS = (
    *("index", "sign", "bound", "order", "extension", "partial sums"),
    *("skip", "stale", "steered", "twice", "start", "scale"),
)


def generate(rng: Random) -> Case:
    return _Product(rng).case()


class _Product(Counting):
    def __init__(self, rng: Random) -> None:
        super().__init__(rng)
        self.type = rng.choice(("i32", "i32", "f32"))
        self.size = 1 if self.type == "i32" else 4  # of an element of A or B
        self.extension = rng.choice("su")
        self.flaw = rng.choice(_FLAWS) if self.chance(0.5) else None
        self.variant = rng.randrange(3)  # of the flaw
        self.is_in_rows = self.chance(0.4)
        self.transposed = {"a": self.chance(0.2), "b": not self.is_in_rows and self.chance(0.5)}
        self.first = rng.choice(("zero", "zero", "old", "other", "minus zero"))
        self.epilogue = rng.choice((None, None, "scale", "other"))
        self.is_in_memory = self.is_in_rows or self.chance(0.3)
        self.sum, self.extra = self.local(self.type), self.local(self.type)
        self.transposed["c"] = self.chance(0.15)
        self.scaled = [name for name in "ab" if self.type == "f32" and self.chance(0.4)]
        self.is_triangular = self.chance(0.25)
        self.has_k_outside = self.chance(0.15)
        self.is_upper = self.is_triangular and self.chance(0.5)
        self.is_in_rows |= self.has_k_outside
        self.is_in_memory |= self.has_k_outside

    def case(self) -> Case:
        if self.has_k_outside:
            nest = self.counted("$k", lambda k: self.counted("$m", lambda i: self.line(i, k), k))
        else:
            nest = self.counted("$m", self.rows if self.is_in_rows else self.dots)
        params = " ".join(f"(param {name} {self.p})" for name in _PARAMS)
        parts = [f"(memory {self.p} 2 2)", f'(func (export "main") {params} {" ".join(self.locals)}\n{nest})']
        calls = [self.call() for _ in range(_CALLS)]
        if self.type == "f32":
            parts.append(self.taming())
            calls = [call for own in calls for call in (own, Call(1, ()))]
        return Case("(module\n" + "\n".join(parts) + ")", tuple(calls))

    def taming(self) -> str:
        """Sums of random bits would all be NaN. The hash is chained so that this costs no kernels."""
        at, hash_ = "(local.get $at)", "(i32.add (i32.mul (local.get $hash) (i32.const 69069)) (i32.const 1))"
        bits = f"(i32.or (i32.and (local.tee $hash {hash_}) (i32.const 0x81ffffff)) (i32.const 0x3e000000))"
        again = self.op("lt_u", f"(local.tee $at {self.op('add', at, 4)})", _MEMORY_BYTES)
        fill = f"(loop (i32.store {at} {bits}) (br_if 0 {again}))"
        return f'(func (export "tame") (local $at {self.p}) (local $hash i32) {fill})'

    def counted(self, bound: str, body: Body, outer: str | None = None, row: str | None = None) -> str:
        is_innermost = bound == ("$n" if self.is_in_rows else "$k")
        form = self.rng.choice(("rotated", "unequal", "tests first", *["unrolled"] * is_innermost))
        start, stop = self.row_ends(row) if row else (0, f"(local.get {bound})")
        if outer and self.flaw == "bound" and is_innermost == bool(self.variant):
            start, stop = self.rng.choice(((1, stop), (outer, stop), (0, self.op("add", outer, 9))))
        if self.flaw == "order" and bound == _PARAMS[self.variant]:
            form = "falling"
        return self.loop(form, start, stop, body)

    def row_ends(self, i: str) -> tuple[str | int, str]:
        """A lower triangle's first row has one element or two. An upper one may end in empty rows."""
        if self.is_triangular and not self.is_upper:
            return 0, self.op("add", i, self.op("add", self.op("and", "(local.get $n)", 1), 1))
        return i if self.is_upper else 0, "(local.get $n)"

    def scale(self, name: str, factor: str, k: str) -> str:
        if name not in self.scaled:
            return factor
        varies = self.flaw == "scale" and name == self.scaled[0]
        number = k if varies else "(local.get $lda)"
        return f"(f32.mul {'(f32.const 1.7)' if name == 'b' and not varies else self.as_float(number)} {factor})"

    def as_float(self, number: str) -> str:
        return f"(f32.convert_{self.p}_u {number})"

    def place(self, matrix: str, row: str, column: str) -> str:
        op, size = self.op, self.size if matrix in "ab" else 4
        row, column = (column, row) if self.transposed.get(matrix) else (row, column)
        number = op("add", op("mul", row, f"(local.get $ld{matrix.replace('d', 'c')})"), column)
        return op("add", f"(local.get ${matrix})", op("mul", number, size))

    def cell(self, matrix: str, i: str, j: str) -> str:
        return f"({self.type}.load {self.place(matrix, i, j)})"

    def start(self, i: str, j: str) -> str:
        constants = {"zero": "0", "minus zero": "-0" if self.type == "f32" else "1"}
        if self.first in constants:
            return f"({self.type}.const {constants[self.first]})"
        return self.cell("c" if self.first == "old" else "d", i, j)

    def finish(self, value: str, i: str, j: str) -> str:
        t = self.type
        if self.flaw == "partial sums":
            value = f"({t}.add {value} (local.get {self.extra}))"
        if self.epilogue:
            value = f"({t}.mul {value} {f'({t}.const 3)' if self.epilogue == 'scale' else self.cell('d', i, j)})"
        return f"({t}.store {self.place('c', i, j)} {value})"

    def step(self, i: str, j: str, k: str) -> str:
        t, flaw, variant = self.type, self.flaw, self.variant
        subscripts = [(i, k), (k, j)]
        if flaw == "index":
            subscripts[variant % 2] = ((i, j), (self.op("xor", k, 1), j), (i, self.op("and", k, 7)))[variant]
        loads = ["f32.load"] * 2 if t == "f32" else [f"i32.load8_{self.extension}"] * 2
        if flaw == "extension" and t == "i32":
            loads[variant % 2] = ("i32.load8_s", "i32.load8_u", "i32.load16_s")[variant]
        a, b = (f"({load} {self.place(x, *at)})" for load, x, at in zip(loads, "ab", subscripts, strict=True))
        old = self.cell("c", i, j) if self.is_in_memory else f"(local.get {self.sum})"
        if flaw == "stale":
            old = (self.cell("d", i, j), f"(local.get {self.extra})", self.cell("c", i, k))[variant]
        product = f"({t}.mul {self.scale('a', a, k)} {self.scale('b', b, k)})"
        new = f"({t}.{'sub' if flaw == 'sign' else 'add'} {old} {product})"
        text = f"(local.set {self.sum} {new})"
        text += f"({t}.store {self.place('c', i, j)} (local.get {self.sum}))" * self.is_in_memory
        less = f"{t}.lt{'_s' * (t == 'i32')}"
        if flaw == "partial sums":
            text += f"(local.set {self.extra} ({t}.sub (local.get {self.sum}) (local.get {self.extra})))"
        conditions = {
            "skip": (f"({t}.ne {a} ({t}.const 0))", self.op("ne", k, j), self.op("ne", k, 3))[variant],
            "steered": f"({less} {self.cell('cdc'[variant], i, j)} ({t}.const {'3' if t == 'f32' else '0x7fffff00'}))",
        }
        return f"(if {conditions[flaw]} (then {text}))" if flaw in conditions else text * (1 + (flaw == "twice"))

    def dots(self, i: str) -> str:
        def element(j: str) -> str:
            total = self.cell("c", i, j) if self.is_in_memory else f"(local.get {self.sum})"
            parts = [f"(local.set {self.extra} ({self.type}.const 0))"]
            if self.is_in_memory:
                parts.append(f"({self.type}.store {self.place('c', i, j)} {self.start(i, j)})")
            elif self.flaw != "start":
                parts.append(f"(local.set {self.sum} {self.start(i, j)})")
            return "\n".join([*parts, self.counted("$k", lambda k: self.step(i, j, k), j), self.finish(total, i, j)])

        return self.counted("$n", element, i, row=i)

    def line(self, i: str, k: str) -> str:
        return self.counted("$n", lambda j: self.step(i, j, k), k, row=i)

    def rows(self, i: str) -> str:
        def each(body: Body) -> str:
            start, stop = self.row_ends(i)
            return self.loop("rotated", 1 if self.flaw == "start" else start, stop, body)

        parts = [f"(local.set {self.extra} ({self.type}.const 0))"]
        if self.first != "old":
            parts.append(each(lambda j: f"({self.type}.store {self.place('c', i, j)} {self.start(i, j)})"))
        parts.append(self.counted("$k", lambda k: self.line(i, k), i))
        if self.epilogue or self.flaw == "partial sums":
            parts.append(each(lambda j: self.finish(self.cell("c", i, j), i, j)))
        return "\n".join(parts)

    def call(self) -> Call:
        rng = self.rng
        sides = (64, 65, 70) if self.type == "f32" else (7, 8, 9, 16, 17, 20, 33)
        m, n, k = rng.choice(sides), rng.choice(sides), rng.choice((8, 8, 9, 9, 12, 16, 17, 0))
        width = m + n % 2 if self.is_triangular and not self.is_upper else n
        rows = [m if self.transposed["a"] else k, k if self.transposed["b"] else width]
        rows.append(m if self.transposed["c"] else width)
        strides = [length + rng.choice((0, 0, 0, 1, 16)) for length in rows]
        places = list(_HOMES)
        if self.chance(0.15):
            which = rng.randrange(3)
            strides[which] = rng.choice((0, 1, rows[which] - 1, -rows[which]))
        if self.chance(0.4):
            which, c_bytes = rng.choice((0, 1, 2, 3, 3, 3)), ((m - 1) * strides[2] + n) * 4
            beside_c = places[2] + rng.choice((0, 0, 0, 4, c_bytes, c_bytes - 1, 4 * n))
            at_the_end = _MEMORY_BYTES - c_bytes + rng.choice((0, 4))
            places[which] = rng.choice((beside_c, beside_c, places[which] + rng.choice((1, 2, 4)), at_the_end))
        return Call(0, self.bits(m, n, k, *strides, *places))
