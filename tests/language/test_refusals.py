"""Imports that nothing supplies, and proposals that are not supported."""

import warnings

import pytest

import tensorwasm as tw

from ..modules import instantiate, traps

IMPORTING = """(module
    (import "host" "write" (func $write (param i32 i32 i32 i32) (result i32)))
    (import "env" "abort" (func $abort))
    (import "env" "unused" (func))
    (table funcref (elem $abort))
    (func $print (export "print") (param i32) (result i32)
      (if (result i32) (local.get 0)
        (then (call $write (i32.const 1) (i32.const 0) (i32.const 0) (i32.const 0)))
        (else (i32.const 7))))
    (func (export "indirect") (call_indirect (i32.const 0)))
    (func (export "pure") (result i32) (i32.const 1)))"""


def test_an_unresolved_import_warns_and_traps_only_when_reached(device):
    with pytest.warns(tw.TensorWasmWarning) as caught:
        functions = instantiate(IMPORTING, device).exports
    warned = " ".join(str(warning.message) for warning in caught)
    assert "host.write" in warned
    assert "env.abort" in warned

    for run in (functions.print, functions.print.map):
        with traps("call to unresolved import host.write") as trap:
            run(1)
        assert trap.value.function == "print"
        assert run(0) == 7
    with traps("call to unresolved import env.abort"):
        functions.indirect()


def test_an_import_that_the_chosen_exports_cannot_reach_is_not_mentioned(device):
    with warnings.catch_warnings(action="error"):
        assert instantiate(IMPORTING, device, exports=["pure"]).exports.pure() == 1


@pytest.mark.parametrize(
    ("source", "feature"),
    [
        ("(module (type (struct (field i32))) (func (drop (struct.new 0 (i32.const 1)))))", "GC"),
        ("(module (type (array i8)))", "GC"),
        ("(module (tag) (func (throw 0)))", "exceptions"),
        ("(module (func try catch_all end))", "exceptions"),
        ("(module (type (func)) (func (param (ref 0)) (call_ref 0 (local.get 0))))", "typed function references"),
        ("(module (func (param i64) (i64.mul_wide_u (local.get 0) (local.get 0)) (drop) (drop)))", "wide arithmetic"),
        ("(module (memory 1 (pagesize 1)))", "custom page sizes"),
        ("(component)", "component"),
    ],
)
def test_an_unsupported_proposal_is_named(source, feature):
    with pytest.raises(tw.Unsupported, match=feature):
        tw.compile(source)


def test_an_unsupported_instruction_is_named_with_its_place():
    with pytest.raises(tw.Unsupported, match="throw") as caught:
        tw.compile("(module (tag) (func $fails (throw 0)))")
    assert (caught.value.function, caught.value.offset) == ("fails", 28)
