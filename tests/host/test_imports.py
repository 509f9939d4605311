"""Imported memories, tables, globals and functions."""

import pytest

import tensorwasm as tw

MODULE = """(module
  (import "env" "memory" (memory 1 4))
  (import "env" "table" (table 2 funcref))
  (import "env" "base" (global $base i32))
  (import "env" "scale" (global $scale (mut f64)))
  (data (global.get $base) "\\07")
  (elem (i32.const 1) $answer)
  (func $answer (result i32) (i32.const 42))
  (func (export "byte") (param i32) (result i32) (i32.load8_u (local.get 0)))
  (func (export "sizes") (result i32 i32) (memory.size) (table.size))
  (func (export "grow table") (result i32) (table.grow (ref.null func) (i32.const 1)))
  (func (export "call") (param i32) (result i32) (call_indirect (result i32) (local.get 0)))
  (func (export "double") (result f64)
    (global.set $scale (f64.add (global.get $scale) (global.get $scale)))
    (global.get $scale)))"""
GLOBALS = {"base": 2, "scale": -1.5}


def test_what_is_supplied_is_used(start):
    supplied = {"memory": tw.ImportedMemory(2, 3, b"abcd"), "table": tw.ImportedTable(5, 6), "unused": 1}
    instance = start(MODULE, {"env": supplied | GLOBALS})
    exports = instance.exports
    assert exports.sizes() == (2, 5)
    assert bytes(map(exports.byte, range(4))) == b"ab\7d"
    assert exports.call(1) == 42
    assert (exports.double(), exports.double()) == (-3, -6)
    assert (instance.memory.grow(2), exports["grow table"](), exports["grow table"]()) == (-1, 5, -1)
    with pytest.raises(tw.Trap, match="uninitialized element"):
        exports.call(4)


def test_a_memory_or_table_that_is_not_supplied_is_fresh(start):
    exports = start(MODULE, {"env": GLOBALS}).exports
    assert (exports.sizes(), exports.byte(2)) == ((1, 2), 7)


@pytest.mark.parametrize(
    ("supplied", "message"),
    [
        ({"base": 1}, "global env.scale was not supplied; give its f64 with imports=.* --global env.scale=VALUE"),
        ({"base": 1, "scael": 2.0}, "env.scale was not supplied, and the module does not import env.scael"),
        (GLOBALS | {"memroy": tw.ImportedMemory(1)}, "memory env.memory was not supplied, .* import env.memroy"),
        (GLOBALS | {"tabel": tw.ImportedTable(2)}, "table env.table was not supplied, .* import env.tabel"),
    ],
)
def test_a_missing_or_misspelt_import_is_refused(start, supplied, message):
    with pytest.raises(tw.UsageError, match=message):
        start(MODULE, {"env": supplied})


def test_compare_gives_the_imports_to_both_sides(device):
    imports = {"env": {"memory": tw.ImportedMemory(1, data=b"abcd"), **GLOBALS}}
    report = tw.compare(MODULE, "byte", 3, imports=imports, device=device)
    assert report.exact and report.outputs["result0"] == ord("d")


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"memory": tw.ImportedMemory(5)}, "env.memory needs a size and a limit from 1 to 4 pages"),
        ({"memory": tw.ImportedMemory(1, data=bytes(65537))}, "do not fit"),
        ({"memory": tw.ImportedMemory(1, data="text")}, "env.memory: its data is bytes"),
        ({"memory": bytes(4)}, "supply a tw.ImportedMemory"),
        ({"table": tw.ImportedTable(1)}, "env.table needs a size"),
        ({"table": 2}, "supply a tw.ImportedTable"),
        ({"base": 0.5}, "env.base: an i32 is an integer"),
    ],
)
def test_a_wrong_import_is_named(wrong, message):
    with pytest.raises(tw.UsageError, match=message):
        tw.compile(MODULE, exports=["byte"]).instantiate("sim", {"env": GLOBALS | wrong})


def test_a_foreign_function_is_harmless_until_it_is_reached(device):
    source = """(module (import "env" "abort" (func $abort))
      (func (export "f") (param i32) (result i32) (if (local.get 0) (then (call $abort))) (i32.const 1)))"""
    with pytest.warns(tw.TensorWasmWarning, match="env.abort"):
        program = tw.compile(source, "sm_75")
    assert program.instantiate(device).exports.f(0) == 1
    report = tw.compare(program, "f", 1, device=device)
    assert report.trap.kind == "call to unresolved import env.abort"
    assert not report.match and "both sides only stopped at an import" in str(report)
    assert program.instantiate(device, {"env": {"abort": lambda: None}}).exports.f(1) == 1
