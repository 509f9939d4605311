"""A guarded cast from a float loses its traps only if the guard rules out every one of them."""

import numpy as np
import pytest
from fuzzing.case import Call, Case
from fuzzing.differential import check

import tensorwasm as tw
from tensorwasm.abi import traps

X, Y = "(local.get $x)", "(local.get $y)"
# T is the float's type, and TOP the first whole number that the integer cannot hold.
BELOW, NOT_NEGATIVE = f"(T.lt {X} (T.const TOP))", f"(T.ge {X} (T.const 0))"
GUARDS = [
    ("s", f"(T.lt (T.abs {X}) (T.const TOP))", True),
    ("u", f"(i32.and {BELOW} {NOT_NEGATIVE})", True),
    ("u", f"(i32.and {BELOW} (T.gt {X} (T.const -1)))", True),
    ("s", f"(T.le (T.abs {X}) (T.const TOP))", False),
    ("s", f"(T.lt (T.abs {Y}) (T.const TOP))", False),
    ("s", f"(T.gt (T.abs {X}) (T.const 5))", False),
    ("s", f"(i32.eqz (T.ge (T.abs {X}) (T.const TOP)))", False),
    ("s", BELOW, False),
    ("u", f"(T.lt (T.abs {X}) (T.const TOP))", False),
    ("u", f"(i32.or {BELOW} {NOT_NEGATIVE})", False),
    ("u", f"(i32.and {BELOW} (T.ge {X} (T.const -1)))", False),
]


@pytest.mark.parametrize(("sign", "guard", "is_enough"), GUARDS)
@pytest.mark.parametrize(("to", "source"), [(32, 32), (32, 64), (64, 32), (64, 64)])
def test_a_guarded_cast(to, source, sign, guard, is_enough):
    top, cast = 2 ** (to - (sign == "s")), f"(i{to}.trunc_T_{sign} {X})"
    arms = f"(then {cast}) (else (i{to}.const 77))", f"(then (i{to}.const 77)) (else {cast})"
    edges = np.array([top, -top, -1, 0], f"f{source // 8}")
    numbers = [edges, *(np.nextafter(edges, far, dtype=edges.dtype) for far in (-np.inf, np.inf))]
    numbers += [np.array([np.nan, np.inf, -np.inf, -0.0, 9.7], edges.dtype)]
    calls = tuple(Call(0, (int(bits), 0)) for bits in np.concatenate(numbers).view(f"u{source // 8}"))
    for condition, arm in zip((guard, f"(i32.eqz {guard})"), arms, strict=True):
        head = f'(export "f") (param $x T) (param $y T) (result i{to})'
        text = f"(module (func {head} (if (result i{to}) {condition} {arm})))"
        text = text.replace("TOP", str(top)).replace("T", f"f{source}")
        assert (check(Case(text, calls, False, 0)).returned == len(calls)) == is_enough
        assert (traps.INTEGER_OVERFLOW not in tw.compile(text).manifest.traps) == is_enough
