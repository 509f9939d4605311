"""Loads move ahead of stores only where no overlap that passes the run-time test could make them meet."""

import pytest
from fuzzing.differential import Mismatch

from tensorwasm.loops import load_motion

from .test_combinations import A, add, compared, load, loop, op, store

pytestmark = [pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning"), pytest.mark.no_assemble]


def word(array, step, offset, index="i"):
    return add(array, op("mul", index, step), offset)


def moves(step, pairs, index="i", target="b"):
    """Each pair has the offsets of a load from `a`, and of the store that follows it."""
    return [store(word(target, step, to, index), add(load(word("a", step, at, index)), 1)) for at, to in pairs]


SHAPES = {
    "in order": (12, [(0, 0), (4, 4), (8, 8)]),
    "reversed": (12, [(8, 0), (4, 4), (0, 8)]),
    "with room to shift": (16, [(0, 0), (4, 4)]),
    "falling": (-16, [(4, 4), (0, 0), (8, 8)]),
}


def at_every_overlap(shape, is_nest):
    step, pairs = SHAPES[shape]
    body = loop("i", "n", *moves(step, pairs))
    if is_nest:
        body = loop("k", "m", loop("j", "n", *moves(step, pairs, add("j", op("mul", "k", 80)))))
    body = f"(local.set $a {add('a', 0x3000)}) {body}"
    return sum(compared(body, 70, 6, A + 0x3000 + gap).parallel for gap in range(-12, 13, 2))


@pytest.mark.parametrize("is_nest", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("shape", SHAPES)
def test_arrays_may_overlap_in_any_way(shape, is_nest):
    assert at_every_overlap(shape, is_nest)


def test_a_load_stays_behind_a_store_to_its_own_array():
    assert compared(loop("i", "n", *moves(12, [(0, 4), (4, 8), (8, 0)], target="a")), 70, 0).parallel


@pytest.mark.parametrize("shape", ["reversed", "with room to shift"])
def test_moving_every_load_would_be_seen(shape, monkeypatch):
    monkeypatch.setattr(load_motion, "_may_meet", lambda *_: False)
    with pytest.raises(Mismatch):
        at_every_overlap(shape, is_nest=False)
