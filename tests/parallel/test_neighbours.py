"""Neighbouring accesses of a loop share one pointer, unless their addresses could wrap."""

import re

import numpy as np
import pytest

import tensorwasm as tw

from .test_soundness import loop

N, OUT = 100, 0x2000
AT = "(i32.mul (i32.rem_u (local.get $i) (local.get $m)) (i32.const 5))"


def taps(pages):
    """Each iteration adds up three bytes, whose addresses are sums in different orders."""
    starts = [f"(i32.add (local.get $x) (i32.const {distance}))" for distance in (1, 0, 2)]
    a, b, c = (f"(i32.load8_u (i32.add {start} {AT}))" for start in starts)
    body = f"(i32.store8 offset={OUT} (local.get $i) (i32.add {a} (i32.add {b} {c})))"
    params = "(param $x i32) (param $m i32) (local $i i32)"
    memory = f'(memory (export "memory") {pages})'
    return tw.compile(f'(module {memory} (func (export "f") {params} {loop("i", f"(i32.const {N})", body)}))')


def test_three_taps_are_loaded_through_one_pointer():
    program = taps(1)
    assert re.search(r"\[(%pointer\d)\];.*\[\1\+-1\];.*\[\1\+1\];", program.ptx, re.DOTALL)
    data = np.random.default_rng(0).integers(0, 256, (N, 5), np.uint8)
    with program.instantiate("sim") as instance:
        instance.memory.write(0, data.tobytes())
        instance.exports.f(0, N)
        assert instance.memory.read(OUT, N) == data[:, :3].sum(axis=1, dtype=np.uint8).tobytes()


def test_in_a_full_memory_the_taps_may_wrap_so_the_loop_runs_in_order():
    with taps(65536).instantiate("sim") as instance:
        instance.memory.write(2**32 - 1, b"\1")
        instance.memory.write(0, b"\2\4")
        with pytest.warns(tw.TensorWasmWarning, match="memory has the full 4 GiB"):
            instance.exports.f(-1, 1)
        assert instance.memory.read(OUT, N) == b"\7" * N
