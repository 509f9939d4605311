"""Random kernels whose addresses are mostly provable, and launches for them at the edges of what is safe.

Loads read memory 0, which nothing writes. Every store to memory 1 writes the same bytes, and each thread leaves a hash
of its loads in memory 2. So threads cannot race, wherever their addresses lead, and the only trap is out of bounds.
"""

from __future__ import annotations

from random import Random

from tensorwasm.abi.declarations import PAGE_BYTES

from .case import Call, Case
from .counting import Counting

_MOST_THREADS = 128  # in a block
_STACK_WORDS = 16
_LAUNCHES = 4
_POINTERS, _COUNTS, _OFFSETS = ("$a", "$b"), ("$m", "$n"), ("$j", "$k")
# `$divisor` is positive and `$slack` is 0 in a case's own launches: wasmtime has no edge to its windows.
_PARAMS = (*_POINTERS, *_COUNTS, *_OFFSETS, "$divisor", "$slack")
_PLACES = ("lane_id", *(f"{query}.{axis}" for query in ("thread_id", "block_id") for axis in "xy"))
_SHAPES = tuple(f"{query}.{axis}" for query in ("block_dim", "grid_dim") for axis in "xy")
_BLOCKS = ((32, 1), (32, 1), (64, 1), (32, 2), (96, 1), (16, 2), (8, 4), (1, 1), (5, 3), (36, 1))
_GRIDS = ((1, 1), (1, 1), (2, 1), (3, 1), (2, 2))
_ORDERS = tuple(f"{order}_{sign}" for order in ("lt", "lt", "le", "gt", "ge") for sign in "su")
_FILLER = 0x5A5A5A5A
_LOADS = {  # by the bytes that they read, each giving an i32
    1: ("(i32.load8_u {})", "(i32.load8_s {})"),
    2: ("(i32.load16_s {})",),
    4: ("(i32.load {})", "(i32.atomic.load {})"),
    8: ("(i32.wrap_i64 (i64.shr_u (i64.load {}) (i64.const 16)))",),
    16: ("(i32x4.extract_lane 3 (v128.load {}))",),
}
_STORES = {
    1: f"(i32.store8 1 {{}} (i32.const {_FILLER}))",
    2: f"(i32.store16 1 {{}} (i32.const {_FILLER}))",
    4: f"(i32.store 1 {{}} (i32.const {_FILLER}))",
    16: f"(v128.store 1 {{}} (i32x4.splat (i32.const {_FILLER})))",
}


def generate(rng: Random) -> Case:
    kernel = _Kernel(rng)
    return Case(kernel.module(), tuple(kernel.launch() for _ in range(_LAUNCHES)))


def _get(name: str) -> str:
    return f"(local.get {name})"


class _Kernel(Counting):
    def __init__(self, rng: Random) -> None:
        super().__init__(rng)
        self.has_shared, self.has_stack = self.chance(0.35), self.chance(0.25)
        self.meeting = rng.choice(("", "", "", "ballot", *(f"shuffle.{mode}.i32" for mode in ("xor", "up", "down"))))
        self.recent: list[str] = []  # counters and merges, which stay in use after their loop or branch
        self.depth = 0  # of loops

    # Numbers

    def widened(self, word: str) -> str:
        return word if self.p == "i32" else f"(i64.extend_i32_{self.rng.choice('uus')} {word})"

    def query(self, name: str) -> str:
        return self.widened(f"(call ${name})")

    def place(self, query: str, within: str) -> str:
        return self.op("add", self.op("mul", self.query(query), self.query(within)), self.query("thread_id.x"))

    def leaf(self) -> str:
        rng = self.rng
        if self.recent and self.chance(0.45):
            return _get(rng.choice(self.recent[-3:]))
        return rng.choice(
            (
                *(self.query("thread_id.x"), self.place("block_id.x", "block_dim.x")) * 2,
                self.query(rng.choice(_PLACES)),
                self.query(rng.choice(_SHAPES)),
                *(_get(rng.choice(names)) for names in (_COUNTS, _COUNTS, _OFFSETS)),
            )
        )

    def small(self) -> int:
        return self.rng.choice((1, 2, 3, 4, 7, 8, 31, 32, 33, 64))

    def index(self, depth: int = 2) -> str:
        if not depth or self.chance(0.3):
            return self.leaf()
        rng, op, x, y = self.rng, self.op, self.index(depth - 1), self.index(depth - 1)
        divisor = rng.choice((self.small(), _get("$divisor"), self.query("block_dim.x")))
        byte = self.widened(f"(i32.load8_u {op('and', x, 0xFFF)})")
        return rng.choice(
            (
                *(op("add", x, y), op("add", op("mul", x, _get(rng.choice(_COUNTS + _OFFSETS))), y)) * 2,
                op("sub", x, y),
                op("add", x, rng.choice((-4, -1, 1, 5, 1 << 31))),
                op(rng.choice(("mul", "shl")), x, rng.choice((1, 2, 3, 5))),
                op(rng.choice(("div_s", "div_u", "rem_s", "rem_u")), x, divisor),
                op(rng.choice(("shr_s", "shr_u")), x, rng.choice((1, 2, 5, 31, 33))),
                op("and", x, rng.choice((3, 31, 0xF0, -4, -32, 0x7FFFFFFC))),
                op("or", op("shl", x, 2), rng.choice((1, 3, 4))),
                op("xor", x, rng.choice((-1, 1))),
                op(rng.choice(("extend8_s", "extend16_s")), x),
                f"(select {x} {y} {op(rng.choice(_ORDERS), x, y)})",
                f"(select {x} {y} {self.condition(0)})",
                rng.choice((byte, op("sub", _get(rng.choice(_COUNTS)), x))),
            )
        )

    def condition(self, depth: int = 1) -> str:
        rng, op = self.rng, self.op
        if depth and self.chance(0.2):
            return f"(i32.{rng.choice(('and', 'and', 'or'))} {self.condition(0)} {self.condition(0)})"
        by_warp = op(*rng.choice((("shr_u", self.leaf(), 5), ("div_s", self.leaf(), 32), ("add", self.leaf(), 0))))
        left = by_warp if self.meeting and self.chance(0.5) else self.index(depth)
        right = rng.choice((self.leaf(), _get(rng.choice(_COUNTS)), self.small(), rng.choice((0, 1, -4))))
        return op(rng.choice((*_ORDERS, "ne", "ne", "eq")), left, right)

    # Statements

    def mix(self, word: str) -> str:
        return f"(local.set $hash (i32.add (i32.mul (local.get $hash) (i32.const 31)) {word}))"

    def access(self, index: str | None = None) -> str:
        rng, op, stores = self.rng, self.op, self.chance(0.3)
        size = rng.choice([*(_STORES if stores else _LOADS), 4, 4])
        text = _STORES[size] if stores else rng.choice(_LOADS[size])
        address = op("add", _get(rng.choice(_POINTERS)), op("mul", index or self.index(), size))
        if "atomic" in text:  # or it could trap as misaligned
            address = op("and", address, -size)
        address = op("add", address, size * rng.choice((0, 0, 0, 1, -1, -3)))
        text = text.format(f"offset={size * rng.choice((0, 0, 0, 2))} {address}")
        return text if stores else self.mix(text)

    def in_window(self) -> str:
        """The index is in range, for one reason or another, unless there is slack."""
        name, words = self.rng.choice(
            [("$area", _MOST_THREADS)] * self.has_shared + [("$frame", _STACK_WORDS)] * self.has_stack
        )
        op, index = self.op, self.index(1)
        guard = op("lt_u", index, words)
        inside = self.rng.choice((index, op("rem_u", index, words), op("and", index, words - 1)))
        address = op("add", _get(name), op("shl", op("add", inside, _get("$slack")), 2))
        stores = name == "$frame" and self.chance(0.5)
        text = f"(i32.store {address} (local.get $hash))" if stores else self.mix(f"(i32.load {address})")
        return f"(if {guard} (then {text}))" if inside is index else text

    def guarded_access(self) -> str:
        op, index, end = self.op, self.index(), _get(self.rng.choice(_COUNTS))
        both = f"(i32.and {op('ge_s', index, 0)} {op('lt_s', index, end)})"
        guard = self.rng.choice((both, op("lt_s", index, end), op("lt_u", index, end)))
        return f"(if {guard} (then {self.access(index)}))"

    def first_lane(self) -> str:
        """The shift leaves an aligned address only if the mask is wide enough."""
        op, name = self.op, self.local(self.p)
        low = op("and", f"(local.tee {name} {self.index(1)})", self.rng.choice((31, 31, 15, 29)))
        address = op("add", _get("$a"), op(self.rng.choice(("shr_s", "shr_u")), _get(name), 3))
        return f"(if {op('eqz', low)} (then {self.mix(f'(i32.load {address})')}))"

    def merge(self) -> str:
        name = self.local(self.p)
        arms = [f"{self.statements(0, 1)} (local.set {name} {self.index(1)})" for _ in range(2)]
        text = f"(if {self.condition()} (then {arms[0]}) (else {arms[1]}))"
        self.recent.append(name)
        return f"{text} {self.access(_get(name))}"

    def meet(self) -> str:
        operand = self.rng.choice(("(i32.const 1)", "(i32.const 16)", "(i32.const 33)", "(call $lane_id)"))
        operands = self.condition(0) if self.meeting == "ballot" else f"(local.get $hash) {operand}"
        return self.mix(f"(call $meet {operands})")

    def counted_loop(self) -> str:
        rng, op = self.rng, self.op
        name, origin, end, follower = (self.local(self.p) for _ in range(4))
        counter, size, sign = _get(name), rng.choice((1, 1, 2, 3, 4)), rng.choice((1, 1, -1))
        start, step, reach = rng.choice((op("add", 0, 0), self.leaf(), self.index(1))), op("add", size, 0), 512 // size
        if is_strided := self.chance(0.35):
            threads = op("mul", self.query("grid_dim.x"), self.query("block_dim.x"))
            step = rng.choice((threads, self.query("block_dim.x"), op("add", op("and", _get("$k"), 7), 1)))
            start, reach = rng.choice((start, self.place("block_id.x", "block_dim.x"))), 64
        length = op("mul", _get(rng.choice(_COUNTS)), sign * rng.choice((1, size)))
        stop = rng.choice((length, op("add", start, length), op("add", start, length)))
        order = ("l" if sign > 0 else "g") + rng.choice(("t_s", "t_s", "t_u", "e_s", "e_u"))
        test = "ne" if not is_strided and self.chance(0.35) else order
        starts = {name: start, origin: counter, end: stop, follower: self.leaf()}
        setup = " ".join(f"(local.set {variable} {value})" for variable, value in starts.items())

        # However its test goes wrong, the loop soon ends: this access leaves memory.
        fence = op("add", op("mul", op("sub", counter, _get(origin)), reach), PAGE_BYTES // 2)
        self.recent += [follower, name]
        self.depth += 1
        body = f"{self.mix(f'(i32.load8_u {fence})')} {self.access(counter)} {self.statements(0, 2)}"
        self.depth -= 1
        follow = f"(local.set {follower} {op('add', _get(follower), rng.choice((1, -2, _get('$j'))))})"
        move = f"{follow} (local.set {name} {op('add' if sign > 0 else 'sub', counter, step)})"
        goes_on, enters = op(test, counter, _get(end)), op(order, counter, _get(end))
        forms = (
            *(f"(if {enters} (then (loop {body} {move} (br_if 0 {goes_on}))))",) * 4,
            f"(loop {body} {move} (br_if 0 {goes_on}))",
            f"(block (loop (br_if 1 (i32.eqz {goes_on})) {body} {move} (br 0)))",
            f"(block (loop (br_if 1 {self.condition(0)}) {body} {move} (br_if 0 {goes_on})))",
            f"(loop {body} {move} (br_if 0 (i32.and {goes_on} {self.condition(0)})) (br_if 0 {enters}))",
        )
        return f"{setup} {rng.choice(forms)}"

    def tree(self) -> str:
        """A stride that halves or doubles. The count of turns ends it if its own test does not."""
        rng, op, name, turns = self.rng, self.op, self.local(self.p), self.local(self.p)
        stride, limit = _get(name), rng.choice((self.query("block_dim.x"), _get("$n"), _get("$k")))
        if self.chance(0.5):
            start, test = limit, op(rng.choice(("gt_s", "gt_u", "ne")), stride, 0)
            later = op(*rng.choice((("shr_u", stride, 1), ("shr_s", stride, 1), ("div_s", stride, 3))))
        else:
            start, test = rng.choice((op("add", 1, 0), _get("$m"))), op(rng.choice(_ORDERS[:6]), stride, limit)
            later = op("mul", stride, rng.choice((2, 3)))
        thread = self.query("thread_id.x")
        near = op(rng.choice(("add", "sub")), thread, stride)
        body = f"(if {op(rng.choice(_ORDERS), thread, stride)} (then {self.access(near)}))"
        move, verdict = f"(local.set {name} {later})", f"(local.set $goes_on {test})"
        steps = " ".join(rng.sample((move, verdict), 2))
        count = op("lt_u", f"(local.tee {turns} {op('add', _get(turns), 1)})", 40)
        self.recent.append(name)
        setup = f"(local.set {name} {start}) (local.set {turns} {op('add', 0, 0)})"
        return f"{setup} (loop {body} {steps} (br_if 0 (i32.and (local.get $goes_on) {count})))"

    def branch(self) -> str:
        if self.chance(0.3):
            return f"(br_if $end {self.condition()})"
        return f"(if {self.condition()} (then {self.statements(1, 2)}))"

    def statements(self, least: int, most: int) -> str:
        makers = [self.access, self.guarded_access, self.merge, self.branch] + [self.first_lane] * self.chance(0.3)
        makers += [self.counted_loop] * (3 - 2 * self.depth) + [self.tree] * (not self.depth)
        makers += [self.in_window] * 2 * (self.has_shared or self.has_stack) + [self.meet] * 2 * bool(self.meeting)
        return "\n".join(self.rng.choice(makers)() for _ in range(self.rng.randint(least, most)))

    # The whole

    def module(self) -> str:
        p, op, query = self.p, self.op, self.query
        body = self.statements(1, 2)
        thread = self.place("thread_id.y", "block_dim.x")
        block = op("add", op("mul", query("block_id.y"), query("grid_dim.x")), query("block_id.x"))
        slot = op("shl", op("add", op("mul", block, _MOST_THREADS), thread), 2)
        before, after = [], [f"(i32.store 2 {slot} (local.get $hash))"]
        if self.has_shared:
            area = f"(local.tee $area (call $shared (i32.const 0) (i32.const {4 * _MOST_THREADS})))"
            before += [f"(i32.store {op('add', area, op('shl', thread, 2))} (local.get $hash)) (call $barrier)"]
        if self.has_stack:
            lowered = op("sub", "(global.get $__stack_pointer)", 4 * _STACK_WORDS)
            before += [f"(global.set $__stack_pointer (local.tee $frame {lowered}))"]
            after += [f"(global.set $__stack_pointer {op('add', _get('$frame'), 4 * _STACK_WORDS)})"]

        types = dict.fromkeys((*_PLACES, *_SHAPES), "(result i32)")
        types |= {"barrier": "", "shared": f"(param i32 i32) (result {p})"}
        parts = [f'(import "tensorwasm" "{name}" (func ${name} {type}))' for name, type in types.items()]
        if self.meeting:
            params = "i32" if self.meeting == "ballot" else "i32 i32"
            parts.append(f'(import "tensorwasm" "{self.meeting}" (func $meet (param {params}) (result i32)))')
        parts += [f"(memory {p} 1)"] * 3 + [f"(global $__stack_pointer (mut {p}) ({p}.const {PAGE_BYTES}))"]
        parts += [
            f'(func (export "kernel") {" ".join(f"(param {name} {p})" for name in _PARAMS)}',
            f"(local $hash i32) (local $goes_on i32) (local $area {p}) (local $frame {p}) {' '.join(self.locals)}",
            "(local.set $hash (i32.add (call $thread_id.x) (call $thread_id.y)))",
            *before,
            f"(block $end\n{body})",
            *after,
        ]
        return "(module\n" + "\n".join(parts) + "))"

    def launch(self) -> Call:
        rng, width = self.rng, int(self.p[1:])
        rate = rng.choice((0, 0, 0.1, 0.3))

        def number(*usual: int) -> int:
            power = 1 << rng.choice((16, 24, 30, 31, 32, width - 1))
            odd = rng.choice((0, -1, -rng.randrange(70), power - rng.randrange(40), power, usual[0] + 1))
            return odd if self.chance(rate) else rng.choice(usual)

        pointers = [number(16 * rng.randrange(64, 3000), 4096, PAGE_BYTES - 16 * rng.randrange(99)) for _ in _POINTERS]
        counts = [number(rng.randrange(13), 4 * rng.randrange(9), 12) for _ in _COUNTS]
        offsets = [number(rng.randrange(9), rng.randint(-3, 40)) for _ in _OFFSETS]
        args = self.bits(*pointers, *counts, *offsets, rng.choice((1, 2, 5, 32)), 0)
        return Call(0, args, "launch", (*rng.choice(_GRIDS), 1), (*rng.choice(_BLOCKS), 1))
