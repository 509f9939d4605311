"""A parallelised loop leaves the same bits as a plain Python loop, wherever its arrays lie."""

import numpy as np
import pytest

from ..modules import OUT_OF_BOUNDS, PAGE, instantiate, module, traps

INDEX = "(local.get $i)"
WORDS = PAGE // 4


def at(array, index=INDEX):
    return f"(call $word (local.get ${array}) {index})"


# Each body, and the same in Python, on the memory as i32s with `x` and `y` as indices into it.
LOOPS = {
    "scale": (
        f"(i32.store {at('y')} (i32.mul (i32.load {at('x')}) (i32.const 3)))",
        lambda m, x, y, i: (y + i, m[x + i] * 3),
    ),
    "update": (
        f"(i32.store {at('y')} (i32.add (i32.load {at('y')}) (i32.xor (i32.load {at('x')}) {INDEX})))",
        lambda m, x, y, i: (y + i, m[y + i] + (m[x + i] ^ i)),
    ),
    "stencil": (
        f"(i32.store {at('y')} (i32.sub (i32.load offset=4 {at('x')}) (i32.load {at('x')})))",
        lambda m, x, y, i: (y + i, m[x + i + 1] - m[x + i]),
    ),
    "strided": (
        f"(i32.store {at('y', f'(i32.shl {INDEX} (i32.const 1))')} (i32.load {at('x')}))",
        lambda m, x, y, i: (y + 2 * i, m[x + i]),
    ),
    "backward": (
        f"(i32.store {at('y')} (i32.load {at('x', f'(i32.sub (i32.const 999) {INDEX})')}))",
        lambda m, x, y, i: (y + i, m[x + 999 - i]),
    ),
    "broadcast": (
        f"(i32.store {at('y')} (i32.add (i32.load offset=2000 (local.get $x)) {INDEX}))",
        lambda m, x, y, i: (y + i, m[x + 500] + i),
    ),
    "conditional": (
        f"(if (i32.and (i32.load {at('x')}) (i32.const 1)) (then (i32.store {at('y')} {INDEX})))",
        lambda m, x, y, i: (y + i, i if m[x + i] & 1 else m[y + i]),
    ),
}
SERIAL_LOOPS = {
    "reduction": (
        f"(i32.store (local.get $y) (i32.add (i32.load (local.get $y)) (i32.load {at('x')})))",
        lambda m, x, y, i: (y, m[y] + m[x + i]),
    ),
    "scatter": (
        f"(i32.store (call $word (local.get $y) (i32.and (i32.load {at('x')}) (i32.const 63))) {INDEX})",
        lambda m, x, y, i: (y + (m[x + i] & 63), i),
    ),
}
BODIES = {name: body for name, (body, _) in (LOOPS | SERIAL_LOOPS).items()} | {
    "divide": f"(i32.store {at('y')} (i32.div_u (i32.const 1000) (i32.load {at('x')})))",
    "root": f"(f32.store {at('y')} (f32.add (f32.sqrt (f32.load {at('x')})) (f32.const 0.1)))",
}
WAT = module(
    "".join(
        f"""(func ${name} (export "{name}") (param $n i32) (param $x i32) (param $y i32) (result i32) (local $i i32)
              (block (loop
                (br_if 1 (i32.ge_u {INDEX} (local.get $n)))
                {body}
                (local.set $i (i32.add {INDEX} (i32.const 1)))
                (br 0)))
              {INDEX})"""
        for name, body in BODIES.items()
    ),
    "(memory 1 1)",
)
START = np.random.default_rng(0).integers(0, 2**32, WORDS, np.uint32)


@pytest.fixture(scope="module")
def instance(device):
    return instantiate(WAT, device)


def in_python(name, n, x, y):
    """Memory after the loop, or as it was at the first access past its end."""
    memory = START.tolist()
    for i in range(n):
        try:
            index, value = (LOOPS | SERIAL_LOOPS)[name][1](memory, x, y, i)
            memory[index] = value % 2**32
        except IndexError:
            break
    return np.array(memory, np.uint32)


def words(instance):
    return np.frombuffer(instance.memory.read(0, PAGE), np.uint32)


@pytest.mark.parametrize("name", LOOPS | SERIAL_LOOPS)
def test_any_count_and_any_overlap(instance, name):
    apart = [(n, 0, 4096) for n in (0, 1, 63, 64, 65, 257, 1000)]
    overlapping = [(1000, 4096, 4096 + distance) for distance in (-2000, -1000, -999, -1, 0, 1, 500, 999, 1000, 1001)]
    for n, x, y in apart + overlapping:
        instance.memory.write(0, START)
        assert instance.exports[name](n, 4 * x, 4 * y) == n
        np.testing.assert_array_equal(words(instance), in_python(name, n, x, y), f"n={n} x={x} y={y}")


@pytest.mark.parametrize("name", ["scale", "update", "stencil", "strided"])
@pytest.mark.parametrize(("n", "x", "y"), [(1000, 0, WORDS - 999), (1000, WORDS - 700, 0), (2**32 - 1, 0, 12_000)])
def test_a_loop_that_runs_out_of_bounds_stores_exactly_what_came_before(instance, name, n, x, y):
    instance.memory.write(0, START)
    with traps(OUT_OF_BOUNDS) as trap:
        instance.exports[name](n, 4 * x, 4 * y)
    assert trap.value.function == name
    np.testing.assert_array_equal(words(instance), in_python(name, n, x, y))


@pytest.mark.parametrize(("x", "y"), [(1, 8192), (0, 8194), (3, 8193)])
def test_misaligned_arrays(instance, x, y):
    instance.memory.write(0, START)
    instance.exports.scale(1000, x, y)
    expected = bytearray(START.tobytes())
    expected[y : y + 4000] = (np.frombuffer(START.tobytes(), np.uint32, 1000, x) * 3).tobytes()
    assert instance.memory.read(0, PAGE) == expected


def test_floats_keep_their_bits_and_nans_are_canonical(instance):
    instance.memory.write(0, START)
    instance.exports.root(4096, 0, 4 * 4096)
    with np.errstate(invalid="ignore"):
        expected = np.sqrt(START[:4096].view(np.float32)) + np.float32(0.1)
    expected = np.where(np.isnan(expected), 0x7FC0_0000, expected.view(np.uint32))
    np.testing.assert_array_equal(words(instance)[4096:8192], expected)


def test_a_loop_that_traps_on_its_data_has_done_every_earlier_iteration(instance):
    instance.memory.write(0, np.r_[np.arange(700, -300, -1), np.full(1000, -1)].astype(np.int32))
    with traps("integer divide by zero"):
        instance.exports.divide(1000, 0, 4000)
    assert words(instance)[1000:1700].tolist() == [1000 // divisor for divisor in range(700, 0, -1)]


def test_parallelising_shortens_the_span_unless_the_arrays_overlap_or_serial_is_set():
    parallel, serial = (instantiate(WAT, "sim", serial=flag, exports=list(LOOPS)) for flag in (False, True))

    def span(instance, name, y):
        instance.exports[name](1000, 0, y)
        return instance.stats.span

    for name in LOOPS:
        assert 10 * span(parallel, name, 8192) < span(serial, name, 8192), name
    assert span(parallel, "scale", 4) > 1000 > span(parallel, "scale", 0)
