"""A recurrence that forgets, or is linear, runs in chunks, with exact bits whether or not their guesses are right."""

import zlib

import numpy as np
import pytest

from .test_restructuring import ORDERS, A, B, Call, compared, compile_export, loops_of, run, words

N = 10_000  # in a hundred chunks


def remembering(*spans):
    """A call of `smoothed` that forgets nothing within those spans."""
    factors = np.full(N, 0.5)
    for span in spans:
        factors[span] = 1
    return Call(N, k=3, data={B: words(factors, np.float32)})


@pytest.mark.parametrize(
    "name",
    [
        "smoothed",
        "resonant",
        "eliminated",
        "looked_up",
        "looked_up_in_bytes",
        "halved",
        "chosen_by_itself",
    ],
)
def test_it_runs_in_parallel_though_the_compiler_cannot_promise_that(name):
    program = compile_export(name)
    assert all(not loop.parallel and "forgets its past" in loop.reason for loop in loops_of(program, name))
    for order in ORDERS:
        (found,) = compared(program, name, Call(N, k=3), order=order)
        assert sum(found.launched) >= N - 2 and not found.warnings
        assert found.stats.instructions > 10 * found.stats.span


@pytest.mark.no_assemble
def test_a_few_wrong_guesses_are_put_right():
    assert run("smoothed", remembering(slice(1000, 1650), slice(9300, N))).launched == [N]


@pytest.mark.no_assemble
def test_a_nan_is_never_forgotten():
    assert run("smoothed", Call(N, data={A + 4 * 9400: words([np.nan], np.float32)})).launched == [N]


@pytest.mark.no_assemble
def test_it_gives_up_early_where_nothing_is_forgotten():
    found, serial = (run("smoothed", remembering(slice(N)), serial=serial) for serial in (False, True))
    assert not found.launched and not found.warnings
    assert found.stats.span < 1.2 * serial.stats.span


@pytest.mark.no_assemble
@pytest.mark.parametrize("name", ["float_prefix", "squares", "flipped", "best_of_two", "linked"])
def test_none_is_tried_for_a_recurrence_that_plainly_remembers(name):
    assert "forgets" not in loops_of(compile_export(name), name)[0].reason


CRC_TABLE = words([zlib.crc32(bytes([byte])) ^ zlib.crc32(b"\0") for byte in range(256)], np.uint32)


@pytest.mark.parametrize("name", ["xorshift", "wide_xorshift", "rotated", "checksum", "checksum_by_table"])
def test_a_recurrence_that_is_linear_in_its_bits_is_a_scan(name):
    program = compile_export(name)
    assert all(loop.parallel and "with a scan" in loop.reason for loop in loops_of(program, name))
    for order, count in zip(ORDERS, (N, N + 1, N + 99), strict=True):
        (found,) = compared(program, name, Call(count, k=-3, data={B: CRC_TABLE}), order=order)
        assert count - 1 <= sum(found.launched) and not found.warnings
        assert found.stats.instructions > 10 * found.stats.span


@pytest.mark.no_assemble
def test_a_table_that_is_not_linear_leaves_the_loop_in_order():
    found = run("checksum_by_table", Call(N))
    assert not found.launched and "needs a value from the one before" in found.warnings[0]
