"""Loops of scalars: a thread runs several iterations, and vectors that LLVM built from scalars are split again."""

from unittest import mock

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.runtime.loops.choice import Chooser

from . import c_loops
from .flat_loops import OUT, SIZE, counted, last_stats
from .test_patterns import shapes_of

pytestmark = pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning")

AROUND_BLOCKS = (65, 256, 257, 770, 1023, 1024, 1025, 1026, 1793, 2049, 4000)


def stencil(offset=0):
    loads = " ".join(f"(f32.load offset={offset + gap} (local.get $x))" for gap in (0, 4))
    return f"(f32.store offset={offset} (local.get $y) (f32.add {loads}))"


@pytest.mark.parametrize("unrolled", [1, 2])
def test_any_count_fills_whole_and_partial_blocks_of_coarsened_threads(unrolled):
    body = counted(" ".join(stencil(4 * copy) for copy in range(unrolled)), f"(i32.const {4 * unrolled})")
    stats = last_stats(body, *((count, 0, OUT, 0) for count in AROUND_BLOCKS))
    elements = AROUND_BLOCKS[-1] * unrolled
    assert stats.instructions / elements < 17
    assert stats.global_sectors / elements < 0.43  # three requests of four or five sectors for each warp


@pytest.mark.parametrize("step", [-4, -12, 20])
@pytest.mark.parametrize("is_known", [True, False])
def test_a_coarsened_loop_stays_between_the_ends_of_memory(step, is_known):
    """The arrays touch both ends, so any address beyond the loop's own would fault."""
    calls = []
    for count in (770, 1025, 1026, 2100):
        length = abs(step) * (count - 1)
        x, y = (length, SIZE - 4) if step < 0 else (0, SIZE - 4 - length)
        calls.append((count, x, y, step))
    stats = last_stats(counted(stencil(), f"(i32.const {step})" if is_known else "(local.get $step)"), *calls)
    assert stats.span < 1000


@pytest.mark.parametrize(("x", "y"), [(OUT, OUT), (1, OUT + 2), (OUT + 4, OUT), (OUT, OUT + 1024)])
def test_a_coarsened_loop_in_place_misaligned_or_overlapping(x, y):
    body = "(i32.store (local.get $y) (i32.mul (i32.load (local.get $x)) (i32.const 3)))"
    stats = last_stats(counted(body, "(i32.const 4)"), (1100, x, y, 0), (2500, x, y, 0))
    assert (stats.span < 2500) == (x == y or x == 1)


@pytest.mark.parametrize(
    ("shape", "operation"), [("i32x4", "mul"), ("f32x4", "div"), ("i64x2", "xor"), ("f64x2", "sub")]
)
def test_a_gather_by_a_vector_counter_needs_no_inspector(shape, operation):
    """Each lane combines the two halves of its own pair, as in LLVM's code for interleaved arrays."""
    scalar, count = shape[:3], int(shape[-1])
    pair = 32 // count

    def place(array, lane):
        return f"(i32.add (local.get ${array}) (i32x4.extract_lane {lane} (local.get $v)))"

    def gather(offset):
        vector = f"({shape}.splat ({scalar}.load offset={offset} {place('x', 0)}))"
        for lane in range(1, count):
            vector = f"({shape}.replace_lane {lane} {vector} ({scalar}.load offset={offset} {place('x', lane)}))"
        return vector

    result = f"({'v128' if operation == 'xor' else shape}.{operation} {gather(0)} {gather(pair // 2)})"
    stores = (f"({scalar}.store {place('y', lane)} ({shape}.extract_lane {lane} {result}))" for lane in range(count))
    body = f"""(local.set $v (v128.const i32x4 0 {pair} {2 * pair} {3 * pair}))
      (loop {" ".join(stores)} (local.set $v (i32x4.add (local.get $v) (i32x4.splat (i32.const 32))))
        (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))"""
    stats = last_stats(body, (70, 0, OUT, 0), (1500, 0, OUT, 0))
    assert stats.span < 1000 and stats.launches <= 3


def test_the_taps_of_a_filter_share_one_pointer():
    total = "(i32.load (local.get $x))"
    for gap in range(-4, -40, -4):
        total = f"(i32.add {total} (i32.load (i32.add (local.get $x) (i32.const {gap}))))"
    body = counted(f"(i32.store (local.get $y) {total})", "(i32.const 4)")
    stats = last_stats(body, (64, 36, SIZE - 256, 0), (4000, 36, OUT, 0))
    assert stats.instructions / 4000 < 40


@pytest.mark.parametrize("gap", [252, 256, 4096])
def test_two_taps_may_lie_at_opposite_ends_of_a_4_gib_memory(gap):
    ahead = f"(i32.load (i32.add (local.get $x) (i32.const {gap})))"
    body = counted(f"(i32.store (local.get $y) (i32.add (i32.load (local.get $x)) {ahead}))", "(i32.const 4)")
    params = "(param $n i32) (param $x i32) (param $y i32)"
    program = tw.compile(f'(module (memory (export "memory") 65536) (func (export "f") {params} {body}))')
    start = np.arange(gap // 4 + 64, dtype=np.int32) ** 2
    with program.instantiate("sim") as instance:
        instance.memory.write(2**32 - gap, start[: gap // 4].tobytes())
        instance.memory.write(0, start[gap // 4 :].tobytes())
        instance.exports.f(64, -gap, OUT)
        assert instance.memory.read(OUT, 256) == (start[:64] + start[-64:]).tobytes()


BYTE_ROWS = {
    "transpose": "EACH for (int j = 0; j < m; j++) ((char *)c)[j * n + i] = ((char *)a)[i * m + j];",
    "histogram": "EACH for (int j = 0; j < m; j++) c[((unsigned char *)a)[i * m + j]]++;",
}


@pytest.mark.parametrize("name", BYTE_ROWS)
def test_a_team_s_lanes_have_several_loads_of_bytes_in_flight(name):
    """The rows are long enough for one round of the largest team, and end within another."""
    program = c_loops.compiled(BYTE_ROWS[name], "-O2")
    assert max(request.loop_launch.workload.coarsening for request in program.manifest.requests) == 4
    for order, shape in enumerate(shapes_of(program)):
        with mock.patch.object(Chooser, "_best_shape", return_value=shape) as chosen:
            run, _ = c_loops.launched(program, c_loops.Call(9, 4500 + order))
        assert chosen.called and not run.warnings
