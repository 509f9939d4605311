"""`f.map`: an export applied to each element."""

import numpy as np
import pytest

import tensorwasm as tw

from ..modules import OUT_OF_BOUNDS, assert_same_bits, instantiate, module, traps

WAT = module("""
    (func (export "hypot") (param f32 f32) (result f32)
      (f32.sqrt (f32.add (f32.mul (local.get 0) (local.get 0)) (f32.mul (local.get 1) (local.get 1)))))
    (func (export "mixed") (param i32 i64 f32 f64) (result f64 i32 i64)
      (f64.add (f64.promote_f32 (local.get 2)) (local.get 3))
      (i32.mul (local.get 0) (i32.const 3))
      (i64.add (local.get 1) (i64.extend_i32_s (local.get 0))))
    (func $divide (export "divide") (param i32 i32) (result i32) (i32.div_s (local.get 0) (local.get 1)))
    (func (export "look_up") (param i32 i32) (result i32) (i32.load (call $word (local.get 0) (local.get 1))))
    (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))
    (func $fibonacci (export "fibonacci") (param i32) (result i32)
      (if (result i32) (i32.lt_u (local.get 0) (i32.const 2))
        (then (local.get 0))
        (else (i32.add
          (call $fibonacci (i32.sub (local.get 0) (i32.const 1)))
          (call $fibonacci (i32.sub (local.get 0) (i32.const 2)))))))
    (func (export "collatz") (param $n i64) (result i32) (local $steps i32)
      (block (loop
        (br_if 1 (i64.eq (local.get $n) (i64.const 1)))
        (local.set $n (select
          (i64.add (i64.mul (local.get $n) (i64.const 3)) (i64.const 1))
          (i64.shr_u (local.get $n) (i64.const 1))
          (i32.wrap_i64 (i64.and (local.get $n) (i64.const 1)))))
        (local.set $steps (i32.add (local.get $steps) (i32.const 1)))
        (br 0)))
      (local.get $steps))
    (func (export "no_result") (param i32))
    (func (export "vector") (param v128) (result i32) (i32.const 0))
""")


@pytest.fixture(scope="module")
def instance(device):
    return instantiate(WAT, device)


@pytest.mark.parametrize(
    "shapes",
    [((), ()), (0, 1), (1, 1), (255, ()), (257, 257), ((7, 1), 300), ((2, 1, 3), (4, 1)), (20_000, 1)],
    ids=str,
)
def test_arguments_broadcast(instance, shapes):
    x, y = (np.random.default_rng(seed).random(shape, np.float32) for seed, shape in enumerate(shapes))
    assert_same_bits(instance.exports.hypot.map(x, y), np.sqrt(x * x + y * y))


def test_arguments_are_cast_and_may_be_any_view(instance):
    x = np.linspace(0, 9, 60).reshape(6, 10).T[::2]
    narrowed = x.astype(np.float32)
    assert_same_bits(instance.exports.hypot.map(x, 2), np.sqrt(narrowed * narrowed + 4))


def test_every_number_type_goes_in_and_out(instance):
    n = np.arange(-150, 150, dtype=np.int32)
    wide, single = n.astype(np.int64) << 40, n.astype(np.float32) / 3
    results = instance.exports.mixed.map(n, wide, single, 0.1)
    for actual, expected in zip(results, (single.astype(float) + 0.1, n * 3, wide + n), strict=True):
        assert_same_bits(actual, expected)


def test_elements_may_loop_and_recurse_differently(instance):
    assert instance.exports.collatz.map([1, 2, 3, 27, 97, 1 << 40]).tolist() == [0, 1, 7, 111, 118, 40]
    assert instance.exports.fibonacci.map(np.arange(600) % 10).tolist() == [0, 1, 1, 2, 3, 5, 8, 13, 21, 34] * 60


def test_an_array_in_linear_memory_is_passed_whole(instance):
    table = instance.array(np.arange(100, dtype=np.int32) ** 2)
    assert instance.exports.look_up.map(table, [3, 99, 0]).tolist() == [9, 9801, 0]
    with traps(OUT_OF_BOUNDS):
        instance.exports.look_up.map(table, [3, 1 << 20])


def test_a_trap_names_its_element(instance):
    with traps("integer divide by zero") as trap:
        instance.exports.divide.map(1, np.arange(-700, 300))
    assert (trap.value.function, trap.value.element) == ("divide", 700)
    assert instance.exports.divide.map([7, -7], 2).tolist() == [3, -3]


def test_memory_does_not_grow_in_a_map(instance):
    size = instance.memory.size
    assert instance.exports.grow.map([1, 2]).tolist() == [-1, -1]
    assert instance.memory.size == size


@pytest.mark.parametrize(("name", "reason"), [("no_result", "returns nothing"), ("vector", "number")])
def test_what_cannot_be_mapped_says_why(instance, name, reason):
    with pytest.raises(tw.Unsupported, match=f"cannot be mapped.*{reason}"):
        instance.exports[name].map([1])


def test_no_maps_leaves_out_the_copy_for_threads_and_a_map_says_why(device, recwarn):
    text = """(module (func $steps (export "steps") (param i32) (result i32)
      (if (result i32) (local.get 0)
        (then (i32.add (call $steps (i32.shr_u (local.get 0) (i32.const 1))) (i32.const 1))) (else (i32.const 0)))))"""
    whole, lean = tw.compile(text), tw.compile(text, no_maps=True)
    assert "$threaded" in whole.ptx and "$threaded" not in lean.ptx and not recwarn
    steps = tw.load(lean.ptx).instantiate(device).exports.steps
    assert steps(8) == 4
    with pytest.raises(tw.Unsupported, match="cannot be mapped: it was compiled with no_maps"):
        steps.map([8])
    assert tw.compare(text, "steps", np.int32([8, 9]), map=True, device=device).match
