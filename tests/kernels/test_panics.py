"""A thread that starts a panic traps at once, and a call runs it in another entry.

What only looks a little like one runs as it is written.
"""

import pytest

import tensorwasm as tw

pytestmark = [pytest.mark.no_assemble, pytest.mark.filterwarnings("ignore::tensorwasm.TensorWasmWarning")]


def exports(device, stores, ending="(unreachable)", imports="", **options):
    """`$panic` comes round once through `$format`, which stores, and then ends."""
    work = "".join(f"(i32.store8 offset={at} (local.get 0) (i32.const 1))" for at in range(stores))
    text = f"""(module {imports} (memory 1)
      (func $format (param i32) {work} (if (local.get 0) (then (call $panic (i32.const 0)))))
      (func $panic (param i32) (call $format (local.get 0)) {ending})
      (func $fail (param i32) (call $panic (local.get 0)) (unreachable))
      (func (export "f") (param i32) (result i32)
        (if (local.get 0) (then (call $fail (local.get 0)) (unreachable))) (i32.const 7)))"""
    return tw.compile(text, **options).instantiate(device)


def test_a_map_does_not_carry_the_panic_and_a_call_still_runs_it(device):
    instance = exports(device, 1000)
    assert instance.exports.f.map([0, 0]).tolist() == [7, 7]
    with pytest.raises(tw.Trap) as caught:
        instance.exports.f.map([0, 8])
    assert (caught.value.kind, caught.value.function, caught.value.element) == ("unreachable", "f", 1)
    assert instance.memory.read(8, 1) == b"\0"
    with pytest.raises(tw.Trap, match="unreachable"):
        instance.exports.f(8)
    assert instance.memory.read(8, 1) == b"\1"


@pytest.mark.parametrize("options", [{}, {"timeout": 60}])
def test_a_call_s_panic_may_ask_the_host_and_leaves_the_instance_usable(device, options):
    instance = exports(device, 1000, "(drop (memory.grow (i32.const 1))) (unreachable)", **options)
    for pages in (2, 3):
        with pytest.raises(tw.Trap) as caught:
            instance.exports.f(8)
        assert (caught.value.kind, caught.value.function) == ("unreachable", "panic")
        assert instance.memory.size == pages << 16 and instance.exports.f(0) == 7
    with pytest.raises(tw.Trap, match="out of bounds"):
        instance.exports.f(1 << 20)


def test_a_small_one_faults_where_it_does(device):
    with pytest.raises(tw.Trap, match="out of bounds"):
        exports(device, 10).exports.f.map([1 << 20])


def test_one_that_leads_to_an_import_names_it(device):
    instance = exports(device, 1000, "(call $abort) (unreachable)", '(import "env" "abort" (func $abort))')
    with pytest.raises(tw.Trap, match=r"env\.abort"):
        instance.exports.f.map([8])
    with pytest.raises(tw.Trap, match=r"env\.abort"):
        instance.exports.f(8)
