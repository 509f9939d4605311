"""Takes the choices of the cost model away from it, since a fuzzer's loops are too small for most code to pay."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from random import Random
from unittest import mock

from tensorwasm.abi.loop_launch import ALONE, Price, Shape
from tensorwasm.loops import break_even, restructuring, team_nests
from tensorwasm.passes import addresses
from tensorwasm.runtime.loops import runner
from tensorwasm.runtime.loops.choice import Chooser, Nest

_SHARE_LEFT_TO_THE_MODEL = 0.2
_SHARE_TAKEN_FOR_LONG = 0.2  # their serial code is compiled as if it were


def free_launches() -> contextlib.AbstractContextManager[object]:
    """While it compiles, a loop is restructured however short it may be."""
    return mock.patch.object(break_even, "price", lambda *_: Price())


@contextlib.contextmanager
def at_random(seed: int) -> Iterator[None]:
    """Mostly, every transformation is then made, and a team has any shape that its kernel allows."""
    rng = Random(seed)

    def any_shape(chooser: Chooser, nest: Nest, allows_teams: bool, is_apart: bool) -> Shape:
        return rng.choice(chooser.shapes()) if allows_teams else ALONE

    with contextlib.ExitStack() as patches:
        patches.enter_context(mock.patch.object(runner, "LEAST_TRIANGLE", 0))
        if rng.random() > _SHARE_LEFT_TO_THE_MODEL:
            patches.enter_context(free_launches())
            patches.enter_context(mock.patch.object(break_even, "LEAST_SAVED_SECONDS", rng.choice((0, 3e-7))))
            patches.enter_context(mock.patch.object(team_nests, "ROW_SECONDS", 0))
            patches.enter_context(mock.patch.object(Chooser, "_best_shape", any_shape))
            patches.enter_context(mock.patch.object(restructuring, "FEWEST_FOR_CHUNKS", 0))
        if rng.random() < _SHARE_TAKEN_FOR_LONG:
            patches.enter_context(mock.patch.object(addresses, "LONG_SERIAL_OPS", 0))
        yield
