"""Work that a compile leaves out, and what it must leave as it was."""

from __future__ import annotations

import dataclasses
import gc
import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm import pipeline, wasm

from ..modules import final_ir

MODULE = """(module
  (global $__stack_pointer (mut i32) (i32.const 1024))
  (global $unnamed (mut i32) (i32.const 0))
  (table funcref (elem $in_table))
  (func $start) (start $start)
  (func $in_table)
  (func $helper (result i32) (global.get $__stack_pointer))
  (func $direct (export "direct") (result i32) (call $helper))
  (func $indirect (export "indirect") (call_indirect (i32.const 0)))
  (func $rewires (export "rewires") (table.set (i32.const 0) (ref.func $counts)))
  (func $counts (export "counts") (result i32) (global.get $unnamed)))"""
EVERYTHING = {"start", "in_table", "helper", "direct", "indirect", "rewires", "counts"}


def names(module: tw.ir.Module) -> set[str]:
    return {name.split("$")[0] for name in module.functions}


@pytest.mark.parametrize(
    ("export", "lowered"),
    [
        ("direct", {"start", "helper", "direct"}),
        ("indirect", {"start", "in_table", "indirect"}),
        ("rewires", EVERYTHING),
        ("counts", EVERYTHING),
    ],
)
def test_only_what_an_export_depends_on_is_lowered(export: str, lowered: set[str]) -> None:
    assert names(pipeline.lower_module(wasm.load(MODULE), [export])) == lowered


def test_a_pass_sees_the_whole_module() -> None:
    seen: set[str] = set()
    tw.compile(MODULE, exports=["direct"], passes=[lambda module: seen.update(names(module))])
    assert seen == EVERYTHING


def test_the_collector_is_left_as_it_was() -> None:
    before = gc.get_threshold(), gc.isenabled()
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: tw.emit(tw.lower(MODULE)), range(12)))) == 1
    with pytest.raises(ZeroDivisionError):
        tw.compile(MODULE, passes=[lambda _: 1 / 0])
    assert (gc.get_threshold(), gc.isenabled()) == before


def mappable(body: str) -> str:
    """`$work` is too long to inline at two places, so both the call and the map reach it."""
    padding = "".join(f"(i32.store offset={4 * n} (i32.const 0) (local.get 0))" for n in range(80))
    return f"""(module (memory 1)
      (func $work (param i32) {padding} {body})
      (func (export "f") (param i32) (result i32)
        (call $work (local.get 0)) (call $work (local.get 0)) (local.get 0)))"""


def copies_of_work(source: str) -> int:
    functions = final_ir(source).functions.values()
    return sum(function.traits.index == 0 for function in functions if function.traits.role == "function")


def test_calls_and_threads_share_a_function_until_its_loop_is_parallelised() -> None:
    fill = """(loop (i32.store8 (local.get 0) (i32.const 1))
      (br_if 0 (i32.lt_u (local.tee 0 (i32.add (local.get 0) (i32.const 1))) (i32.const 60000))))"""
    assert [copies_of_work(mappable(body)) for body in ("", fill)] == [1, 2]
    assert [remark.parallel for remark in tw.compile(mappable(fill)).remarks()] == [True]
    assert tw.compare(mappable(fill), "f", 59000, device="sim").exact
    assert tw.compare(mappable(fill), "f", np.full(3, 59000, np.int32), map=True, device="sim").exact


def test_records_behave_as_frozen_dataclasses() -> None:
    op = tw.ir.Convert(tw.ir.ElemType.I64, source=tw.ir.ElemType.I32, signed=True)
    assert op == pickle.loads(pickle.dumps(op)) == dataclasses.replace(op.but(signed=False), signed=True)
    assert len({op, op.but(signed=True), op.but(lanes=2)}) == 2
    assert str(inspect.signature(tw.ir.Convert)) == "(to, source, signed=False, lanes=1, first=0)"
    with pytest.raises(dataclasses.FrozenInstanceError):
        op.lanes = 2


@pytest.mark.parametrize(
    ("values", "named"), [((1,), {}), ((1, 2, 3), {}), ((1, 2), {"lanes": 2}), ((1,), {"x": 2}), ((), {"lanes": 2})]
)
def test_a_record_refuses_the_wrong_fields(values: tuple[int, ...], named: dict[str, int]) -> None:
    with pytest.raises(TypeError, match=r"VecAdd takes \(elem, lanes\)"):
        tw.ir.VecAdd(*values, **named)


def test_long_serial_code_has_a_branch_for_an_access_only_in_its_innermost_loops() -> None:
    kinds = [("i32", "8_s", "8"), ("i32", "16_u", "16"), ("i64", "32_s", "32"), ("f32", "", ""), ("f64", "", "")]
    moves = "".join(
        f"({type}.store{narrow} offset={7 * n} (local.get 0) ({type}.load{extension} offset={3 * n} (local.get 0)))"
        for n, (type, extension, narrow) in enumerate([*kinds, ("v128", "", "")] * 850)
    )
    walk = "(loop (br_if 0 (i32.and (local.tee 0 (i32.load (local.get 0))) (i32.const 0))))"
    source = f'(module (memory 1) (func (export "f") (param i32) {moves} {walk}))'
    assert tw.compile(source).ptx.count(" bra ") < 100
    assert tw.compare(source, "f", np.random.default_rng(0).integers(0, 256, 36000, np.uint8), device="sim").exact


def test_a_function_that_stops_in_many_places_saves_its_registers_in_one() -> None:
    count = 40
    locals_ = range(1, 21)
    start = "".join(f"(local.set {n} (i32.mul (local.get 0) (i32.const {n + 1})))" for n in locals_)
    total = "".join(f"(i32.add (local.get {n}))" for n in locals_)
    body = (
        f"(local{' i32' * len(locals_)}) {start} {'(drop (memory.grow (i32.const 1)))' * count} (memory.size) {total}"
    )
    program = tw.compile(f'(module (memory 1) (func (export "f") (param i32) (result i32) {body}))', no_maps=True)
    assert program.ptx.count("st.global") < 4 * count
    assert program.instantiate("sim").exports.f(3) == 1 + count + 3 * sum(n + 1 for n in locals_)


def counting(before: str, test: str) -> str:
    return f"""(module (memory 1) (func (export "f") (param $n i32) (param $p i32) (local $i i32) {before}
      (block (loop (br_if 1 (i32.ge_u (local.get $i) (local.get $p)))
        (i32.store8 (local.get $i) (local.get $i))
        (br_if 0 (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) {test}))))))"""


def test_a_count_that_is_squared_at_every_branch_is_not_multiplied_out() -> None:
    def squared(addend: str) -> str:
        return f"(local.set $n (i32.mul (local.get $n) (i32.add (local.get $n) {addend})))"

    step = f"(if (i32.load (local.get $n)) (then {squared('(local.get $p)')}) (else {squared('(i32.const 3)')}))"
    assert [remark.parallel for remark in tw.compile(counting(step * 12, "(local.get $n)")).remarks()] == [True]


def test_a_counter_that_starts_just_past_its_bound_is_no_remainder() -> None:
    arms = "(then (i32.const 1)) (else (i32.store (i32.const 0) (i32.const 0)) (i32.const 2))"
    start = f"(local.set $i (if (result i32) (local.get $n) {arms}))"
    assert [remark.parallel for remark in tw.compile(counting(start, "(i32.const 0)")).remarks()] == [True]
