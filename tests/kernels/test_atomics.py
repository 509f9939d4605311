"""Atomics of every width, in linear memory, shared memory and a private stack."""

import operator

import numpy as np
import pytest

import tensorwasm as tw

from ..modules import OUT_OF_BOUNDS, assert_same_bits, entry_text, instantiate, module, per_thread, traps

pytestmark = pytest.mark.usefixtures("either_entry")

WIDTHS = [("i32", 8), ("i32", 16), ("i32", 32), ("i64", 8), ("i64", 16), ("i64", 32), ("i64", 64)]
UPDATES = {
    "add": operator.add,
    "sub": operator.sub,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "xchg": lambda old, value: value,
}
KINDS = [*UPDATES, "cmpxchg", "load", "store"]
CASES = [(kind, *width) for kind in KINDS for width in WIDTHS]
SPACES = ["linear", "shared", "stack"]
THREADS = 70


def atomic(kind, type_, bits):
    """Code that does this atomic at $p with $value, and with $expected if it compares. It gives the old i64."""
    size, unsigned = ("", "") if type_ == f"i{bits}" else (bits, "_u")
    narrow, widen = ("(i32.wrap_i64)", "(i64.extend_i32_u)") if type_ == "i32" else ("", "")
    value = f"(local.get $value) {narrow}"
    if kind == "load":
        return f"({type_}.atomic.load{size}{unsigned} (local.get $p)) {widen}"
    if kind == "store":
        return f"({type_}.atomic.store{size} (local.get $p) {value}) (i64.const 0)"
    expected = f"(local.get $expected) {narrow}" if kind == "cmpxchg" else ""
    return f"({type_}.atomic.rmw{size}.{kind}{unsigned} (local.get $p) {expected} {value}) {widen}"


def source(space):
    """`run` has each thread do one atomic on a copy of the 16 bytes at $cell, which then replaces them."""
    place = {
        "linear": "(local.get $cell)",
        "shared": "(call $shared (i32.const 0) (i32.const 16))",
        "stack": "(global.get $__stack_pointer)",
    }[space]
    switch = "".join(
        f"(if (i32.eq (local.get $case) (i32.const {number})) (then (return {atomic(*case)})))"
        for number, case in enumerate(CASES)
    )
    return module(f"""
        (global $__stack_pointer (mut i32) (i32.const 4096))
        (func $atomic (param $case i32) (param $p i32) (param $expected i64) (param $value i64) (result i64)
          {switch} (unreachable))
        (func (export "run") (param $case i32) (param $cell i32) (param $rows i32) (local $row i32) (local $copy i32)
          (global.set $__stack_pointer (i32.sub (global.get $__stack_pointer) (i32.const 16)))
          (local.set $copy {place})
          (local.set $row (i32.add (local.get $rows) (i32.shl (call $thread) (i32.const 5))))
          (if (i32.eqz (call $thread)) (then (v128.store (local.get $copy) (v128.load (local.get $cell)))))
          (call $barrier)
          (i64.store offset=24 (local.get $row)
            (call $atomic (local.get $case) (i32.add (local.get $copy) (i32.load (local.get $row)))
              (i64.load offset=8 (local.get $row)) (i64.load offset=16 (local.get $row))))
          (call $barrier)
          (if (i32.eqz (call $thread)) (then (v128.store (local.get $cell) (v128.load (local.get $copy)))))
          (global.set $__stack_pointer (i32.add (global.get $__stack_pointer) (i32.const 16))))""")


@pytest.fixture(scope="module")
def run(device):
    """Takes a row (offset, expected, value) for each thread. Gives the old values, and changes `cell`."""
    instances = {space: instantiate(source(space), device) for space in SPACES}

    def launch(space, case, cell, rows):
        table = np.array([[*row, 0] for row in rows], np.uint64)
        instances[space].exports.run[1, len(rows)](CASES.index(case), cell, table)
        return table[:, 3].tolist()

    return launch


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("kind", KINDS)
def test_an_atomic_changes_only_its_own_bytes_and_gives_the_old_value(run, space, kind):
    value = 0xF1E2_D3C4_B5A6_9788
    for type_, bits in WIDTHS:
        for index in range(128 // bits):
            cell = np.arange(0xE0, 0xF0, dtype=np.uint8).view(f"u{bits // 8}")
            wanted, old = cell.copy(), int(cell[index])
            matches = index % 2
            expected = (old ^ (not matches) | -1 << bits) % 2**64  # a narrow compare ignores the high bits
            new = {"load": old, "store": value, "cmpxchg": value if matches else old}.get(kind)
            wanted[index] = (UPDATES[kind](old, value) if new is None else new) % 2**bits
            olds = run(space, (kind, type_, bits), cell, [(index * bits // 8, expected, value)])
            assert (olds, cell.tolist()) == ([0 if kind == "store" else old], wanted.tolist()), (type_, bits, index)


@pytest.mark.parametrize("space", ["linear", "shared"])
@pytest.mark.parametrize("width", WIDTHS, ids=str)
def test_threads_that_contend_for_neighbouring_cells_lose_nothing(run, space, width):
    size = width[1] // 8
    rows = [(thread % 2 * size, 0, 1) for thread in range(THREADS)]
    cell = np.zeros(16 // size, f"u{size}")
    olds = run(space, ("add", *width), cell, rows)
    assert sorted(olds[::2]) == sorted(olds[1::2]) == list(range(THREADS // 2))
    assert cell.tolist() == [THREADS // 2] * 2 + [0] * (len(cell) - 2)

    cell[:] = 0
    olds = run(space, ("cmpxchg", *width), cell, [(size, 0, thread + 1) for thread in range(THREADS)])
    winner = olds.index(0)
    assert cell[1] == winner + 1
    assert olds == [0 if thread == winner else winner + 1 for thread in range(THREADS)]


@pytest.mark.parametrize("space", SPACES)
def test_atomics_trap_when_misaligned_or_out_of_bounds(run, space):
    for case in CASES:
        if case[2] > 8:
            with traps("unaligned atomic"):
                run(space, case, np.zeros(16, np.uint8), [(case[2] // 16, 0, 0)])
        with traps(OUT_OF_BOUNDS):
            run(space, case, np.zeros(16, np.uint8), [(1 << 20 if space == "linear" else 16, 0, 0)])


FLOAT_SUMS = "".join(
    f"""(func (export "sum_{type_}") (param $total i32) (param $olds i32) (local $block_sum i32)
          (local.set $block_sum (call $shared (i32.const 0) (i32.const 8)))
          ({type_}.store (i32.add (local.get $olds) (i32.mul (call $global_thread) (i32.const {size})))
            (call $atomic_add.{type_} (local.get $block_sum) ({type_}.const 0.5)))
          (call $barrier)
          (if (i32.eqz (call $thread))
            (then (drop (call $atomic_add.{type_} (local.get $total) ({type_}.load (local.get $block_sum)))))))
        (func (export "add_{type_}") (param i32 {type_}) (result {type_})
          (call $atomic_add.{type_} (local.get 0) (local.get 1)))"""
    for type_, size in (("f32", 4), ("f64", 8))
)
PROTOCOLS = module(
    f"""{FLOAT_SUMS}
    (func (export "locked_count") (param i32) (param $lock i32)
      (loop (br_if 0 (i32.atomic.rmw.cmpxchg (local.get $lock) (i32.const 0) (i32.const 1))))
      (call $put (local.get 0) (i32.load offset=4 (local.get $lock)))
      (i32.store offset=4 (local.get $lock) (i32.add (i32.load offset=4 (local.get $lock)) (i32.const 1)))
      (i32.atomic.store (local.get $lock) (i32.const 0)))

    (func (export "wait") (param i32) (param $flag i32) (param $expected i32) (param $timeout i64)
      (call $put (local.get 0) (memory.atomic.wait32 (local.get $flag) (local.get $expected) (local.get $timeout))))

    (func (export "hand_over") (param i32) (param $flag i32)
      (if (i32.eq (call $thread) (i32.const 37))
        (then
          (i32.store offset=4 (local.get $flag) (i32.const 99))
          (atomic.fence)
          (i32.atomic.store (local.get $flag) (i32.const 1))
          (drop (memory.atomic.notify (local.get $flag) (i32.const -1)))))
      (drop (memory.atomic.wait32 (local.get $flag) (i32.const 0) (i64.const -1)))
      (call $put (local.get 0) (i32.load offset=4 (local.get $flag))))

    (func (export "count") (param $bins i32) (param $bin i32) (result i32)
      (i32.atomic.rmw.add (call $word (local.get $bins) (local.get $bin)) (i32.const 1)))""",
    "(memory 1 16 shared)",
)


@pytest.fixture(scope="module")
def instance(device):
    return instantiate(PROTOCOLS, device)


@pytest.mark.parametrize(("type_", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_float_atomics_add_up(instance, type_, dtype):
    total, olds = np.ones(1, dtype), np.zeros((3, THREADS), dtype)
    instance.exports[f"sum_{type_}"][3, THREADS](total, olds)
    assert total[0] == 1 + 1.5 * THREADS
    assert_same_bits(np.sort(olds), np.tile(np.arange(THREADS, dtype=dtype) / 2, (3, 1)))


@pytest.mark.parametrize(("type_", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_a_float_atomic_works_in_a_call(instance, type_, dtype):
    cell = np.array([1.5], dtype)
    assert instance.exports[f"add_{type_}"](cell, 2.25) == 1.5
    assert cell[0] == 3.75


def test_a_spin_lock_lets_every_thread_through_once(instance):
    assert sorted(per_thread(instance.exports.locked_count, 2, 40, np.zeros(2, np.int32))) == list(range(80))


def test_a_wait_ends_when_the_value_differs_or_its_time_is_up(instance):
    flag = np.array([5], np.int32)
    assert per_thread(instance.exports.wait, 1, 2, flag, 6, -1) == [1, 1]
    assert per_thread(instance.exports.wait, 1, 2, flag, 5, 1000) == [2, 2]


def test_a_wait_sees_what_was_stored_before_the_flag(instance):
    assert per_thread(instance.exports.hand_over, 1, 64, np.zeros(2, np.int32)) == [99] * 64


def test_atomics_are_fenced_only_where_a_thread_can_act_on_their_order():
    def fences(body):
        kernel = f'(func (export "f") (i32.atomic.store (i32.const 8) (call $lane_id)) {body})'
        program = tw.compile(module(kernel, "(memory 1 1 shared)"))
        return [entry_text(program, role).count("fence.sc") for role in ("launch", "proven")]

    assert fences("(drop (i32.atomic.rmw.add (i32.const 0) (i32.const 1)))") == [0, 0]
    assert fences("(i32.store (i32.const 4) (i32.atomic.load (i32.const 0)))") == [4, 4]
    assert fences("(drop (memory.atomic.wait32 (i32.const 0) (i32.const 0) (i64.const 0)))") == [3, 3]


def test_atomics_are_atomic_in_a_map(instance):
    bins, values = instance.array(np.zeros(7, np.int32)), np.arange(1000) ** 2 % 7
    tickets = instance.exports.count.map(bins, values)
    assert bins.numpy().tolist() == np.bincount(values, minlength=7).tolist()
    assert sorted(tickets[values == 1]) == list(range((values == 1).sum()))


# The `xor` with a zero from memory hides where a pointer leads, so it takes the slow path and a generic address.
PLACES = {
    "linear": "(local.get $sums)",
    "shared": "(call $shared (i32.const 0) (i32.const 2048))",
    "generic": "(i32.xor (call $shared (i32.const 0) (i32.const 2048)) (i32.load (i32.const 0)))",
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("type_", ["f32", "f64"])
def test_a_float_sum_is_exact_among_subnormals(device, type_, place):
    dtype = np.dtype(f"f{int(type_[1:]) // 8}")
    own = f"(i32.add (local.get {{}}) (i32.mul (call $thread) (i32.const {dtype.itemsize})))".format
    wat = module(f"""(func (export "add") (param $sums i32) (param $terms i32) (local $copy i32)
        (local.set $copy {PLACES[place]})
        ({type_}.store {own("$copy")} ({type_}.load {own("$sums")}))
        ({type_}.store {own("$terms")} (call $atomic_add.{type_} {own("$copy")} ({type_}.load {own("$terms")})))
        ({type_}.store {own("$sums")} ({type_}.load {own("$copy")})))""")
    add = instantiate(wat, device).exports.add
    # Each side of the smallest normal number, and of the sizes from which an f32's flush is harmless or is allowed.
    edges = np.finfo(dtype).tiny * np.array([1, 2**23, 2**24, 2**25, 2**31], dtype)
    sizes = np.concatenate([np.array([0, np.finfo(dtype).smallest_subnormal], dtype), edges, np.nextafter(edges, 0)])
    numbers = np.concatenate([sizes, -sizes])
    for start in numbers:
        sums, terms = np.full_like(numbers, start), numbers.copy()
        add[1, len(numbers)](sums, terms)
        assert_same_bits(sums, start + numbers)
        assert_same_bits(terms, np.full_like(numbers, start))


def test_threads_that_contend_with_subnormal_terms_lose_nothing(device, sass):
    program = tw.compile(
        module("""(func (export "total") (param $terms i32) (param $sum i32)
          (drop (call $atomic_add.f32 (local.get $sum) (f32.load (call $word (local.get $terms) (call $thread))))))""")
    )
    terms, total = np.arange(1000, 1256, dtype=np.uint32).view(np.float32), np.zeros(1, np.float32)
    program.instantiate(device).exports.total[3, 256](terms, total)
    assert total.view(np.uint32) == 3 * terms.view(np.uint32).sum()
    assert "RED.E.ADD.F32" in sass(program.ptx)  # ordinary terms still take one instruction that waits for nothing


def test_a_parallel_loops_float_sums_keep_subnormals(device):
    wat = module("""(func (export "sum") (param $n i32) (param $x i32) (param $keys i32) (param $bins i32) (result f32)
        (local $i i32) (local $bin i32) (local $term f32) (local $total f32)
        (loop
          (local.set $term (f32.load (call $word (local.get $x) (local.get $i))))
          (local.set $bin (call $word (local.get $bins) (i32.load (call $word (local.get $keys) (local.get $i)))))
          (f32.store (local.get $bin) (f32.add (f32.load (local.get $bin)) (local.get $term)))
          (local.set $total (f32.add (local.get $total) (local.get $term)))
          (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
        (local.get $total))""")
    program = tw.compile(wat, fast_math=True)
    assert "atom.global.add.f32" in program.ptx
    x, bins = np.ones(5000, np.uint32).view(np.float32), np.zeros(4, np.float32)
    total = program.instantiate(device).exports.sum(len(x), x, np.arange(len(x), dtype=np.int32) % 4, bins)
    assert (np.float32(total).view(np.uint32), bins.view(np.uint32).tolist()) == (5000, [1250] * 4)
