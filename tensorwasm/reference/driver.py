"""The driver module: it moves raw bits between the scratch memory and the guest, and loops over threads and elements.

Values never pass through wasmtime's Python binding, which cannot carry a v128 and would change a NaN. Nor does Python
run once for each thread or element, as a call into Wasm costs 40 microseconds.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..abi.declarations import Declarations
from . import layout, wat
from .hooks import Hook, Threading

_IMPORTS = f"""
    (func $trap (import "host" "trap") (param i32))
    (func $dropped (import "host" "dropped") (param i32))
    (func $wait (import "host" "wait"))
    (func $give_way (import "host" "give way"))
    (func $leave (import "host" "leave"))
    (func $name_funcref (import "host" "name funcref") (param funcref i32))
    (func $from_funcref (import "host" "from funcref") (param funcref) (result i32))
    (func $from_externref (import "host" "from externref") (param externref) (result i32))
    (func $to_externref (import "host" "to externref") (param i32) (result externref))
    (global $thread (export "thread") (import "support" "thread") (mut i64))
    (global $stack_home (import "support" "stack home") (mut i64))
    {wat.SCRATCH}"""


def driver_text(
    declarations: Declarations,
    hooks: Sequence[Hook],
    functions: Iterable[int],
    served: Sequence[int],
    threading: Threading | None,
    moves_tables: bool,
) -> str:
    """With `threading` it exports "launch" and "map", and otherwise "call N" for each of `functions`.

    It also has the code of the `served` imports, which the support module calls through a table.
    """
    parts = ["(module $driver", _IMPORTS, *wat.memory_imports(declarations, shared=threading is not None)]
    if not threading:
        parts.append('(func $grow (import "host" "grow") (param i64) (result i64))')
        parts.append('(func $serve (import "host" "serve") (param i32))')
        parts.append('(table $served (import "support" "served") 0 funcref)')
    if threading and threading.windows:
        parts.append('(func $locate (import "support" "locate") (param i64 i64 i64) (result i64))')
    for index, declared in enumerate(declarations.globals):
        parts.append(f'(global $g{index} (import "guest" "global {index}") {wat.global_type(declared)})')
    for index, table in enumerate(declarations.tables):
        address = "i64" if table.is_64 else ""
        parts.append(f'(table $t{index} (import "guest" "table {index}") {address} 0 {table.type})')
    parts.append(f'(table $entries (import "guest" "table {len(declarations.tables)}") 0 funcref)')

    parts += [f"(func $hook{i} {wat.function_type(hook.signature)} {hook.body})" for i, hook in enumerate(hooks)]
    hook_names = " ".join(f"$hook{i}" for i in range(len(hooks)))
    parts.append(f"(elem (table $entries) (i32.const {len(declarations.functions) + 1}) func {hook_names})")
    parts += [_references(declarations), _globals(declarations), _tables(declarations) if moves_tables else ""]
    if threading:
        parts += [
            _begin_thread(declarations, threading),
            _launch(declarations, threading),
            _map(declarations, threading.function),
        ]
    else:
        parts += [_call(declarations, function) for function in functions]
        parts += [_import(declarations, function) for function in served]
    return "\n".join([*parts, ")"])


def _load(type_: str, address: str) -> str:
    if type_.endswith("ref"):
        return f"(call $to_{type_} (i32.load $scratch {address}))"
    return f"({type_}.load $scratch {address})"


def _store(type_: str, address: str, value: str) -> str:
    if type_.endswith("ref"):
        return f"(i32.store $scratch {address} (call $from_{type_} {value}))"
    return f"({type_}.store $scratch {address} {value})"


def _slot(start: int, index: int) -> str:
    return f"(i32.const {start + layout.SLOT_BYTES * index})"


def _invocation(declarations: Declarations, function: int, params: list[str], results: list[str]) -> tuple[str, str]:
    """Locals, and code that calls a function with its arguments and results at these addresses."""
    signature = declarations.functions[function].signature
    code = [_load(type_, address) for type_, address in zip(signature.params, params, strict=True)]
    code.append(f"(call_indirect $entries {wat.function_type(signature)} (i32.const {function + 1}))")
    code += [f"(local.set $r{i})" for i in reversed(range(len(signature.results)))]
    code += [_store(signature.results[i], address, f"(local.get $r{i})") for i, address in enumerate(results)]
    return " ".join(f"(local $r{i} {type_})" for i, type_ in enumerate(signature.results)), "\n".join(code)


def _slots(count: int) -> list[str]:
    return [_slot(layout.VALUES, index) for index in range(count)]


def _call(declarations: Declarations, function: int) -> str:
    signature = declarations.functions[function].signature
    locals_, code = _invocation(declarations, function, _slots(len(signature.params)), _slots(len(signature.results)))
    return f'(func (export "call {function}") {locals_} {code})'


def _import(declarations: Declarations, function: int) -> str:
    """The arguments and results of a host function pass through the same slots as those of an export."""
    signature = declarations.functions[function].signature
    code = [_store(type_, _slot(layout.VALUES, i), f"(local.get {i})") for i, type_ in enumerate(signature.params)]
    code.append(f"(call $serve (i32.const {function}))")
    code += [_load(type_, _slot(layout.VALUES, i)) for i, type_ in enumerate(signature.results)]
    return f"""
    (func $import{function} {wat.function_type(signature)} {" ".join(code)})
    (elem (table $served) (i32.const {function}) func $import{function})"""


def _begin_thread(declarations: Declarations, threading: Threading) -> str:
    """A thread has the instance's globals, and a stack of zeros."""
    clear = ""
    if threading.windows and threading.windows.stack_bytes:
        pointer = layout.address_type(declarations)
        home = f"(i64.add (i64.load $scratch (i32.const {layout.LINEAR_BYTES})) (global.get $stack_home))"
        size = f"({pointer}.const {threading.windows.stack_bytes})"
        clear = f"(memory.fill $m0 {wat.narrowed(pointer, home)} (i32.const 0) {size})"
    return f"(func $begin_thread (call $load_globals) {clear})"


def _launch(declarations: Declarations, threading: Threading) -> str:
    signature = declarations.functions[threading.function].signature
    locals_, code = _invocation(declarations, threading.function, _slots(len(signature.params)), [])
    return f"""
    (func (export "launch") (param $home i64) (param $first i64) (param $end i64) (param $step i64) {locals_}
      (global.set $stack_home (local.get $home))
      (global.set $thread (local.get $first))
      (loop $threads
        (call $begin_thread)
        {code}
        {"(call $leave)" if threading.lockstep else ""}
        (global.set $thread (i64.add (global.get $thread) (local.get $step)))
        (br_if $threads (i64.lt_u (global.get $thread) (local.get $end)))))"""


def _map(declarations: Declarations, function: int) -> str:
    signature = declarations.functions[function].signature
    params, columns = len(signature.params), len(signature.params) + len(signature.results)
    row = "(i32.shl (i32.wrap_i64 (global.get $thread)) (i32.const 3))"
    stride = 8 * layout.batch_rows(columns)
    cells = [f"(i32.add {row} (i32.const {layout.COLUMNS + column * stride}))" for column in range(columns)]
    locals_, code = _invocation(declarations, function, cells[:params], cells[params:])
    return f"""
    (func (export "map") (param $home i64) (param $rows i64) {locals_}
      (global.set $stack_home (local.get $home))
      (global.set $thread (i64.const 0))
      (loop $elements
        (call $begin_thread)
        {code}
        (global.set $thread (i64.add (global.get $thread) (i64.const 1)))
        (br_if $elements (i64.lt_u (global.get $thread) (local.get $rows)))))"""


def _references(declarations: Declarations) -> str:
    """Wasm cannot tell two funcrefs apart, so each is shown to the host once, with its number."""
    return f"""
    (func $to_funcref (param i32) (result funcref) (table.get $entries (local.get 0)))
    (func $name_funcrefs (local $i i32)
      (loop $each
        (if (i32.eqz (ref.is_null (table.get $entries (local.get $i))))
          (then (call $name_funcref (table.get $entries (local.get $i)) (local.get $i))))
        (local.set $i (i32.add (local.get $i) (i32.const 1)))
        (br_if $each (i32.le_u (local.get $i) (i32.const {len(declarations.functions)})))))
    (start $name_funcrefs)"""


def _globals(declarations: Declarations) -> str:
    saves, loads = [], []
    for index, declared in enumerate(declarations.globals):
        slot = _slot(layout.GLOBALS, index)
        saves.append(_store(declared.type, slot, f"(global.get $g{index})"))
        if declared.mutable:
            loads.append(f"(global.set $g{index} {_load(declared.type, slot)})")
    return f"""
    (func (export "save globals") {" ".join(saves)})
    (func $load_globals (export "load globals") {" ".join(loads)})"""


def _tables(declarations: Declarations) -> str:
    parts = []
    for index, table in enumerate(declarations.tables):
        size = "i64" if table.is_64 else "i32"
        element = wat.narrowed(size, "(local.get 0)")
        parts.append(f"""
        (func (export "table size {index}") (result i64) {wat.widened(size, f"(table.size $t{index})")})
        (func (export "table get {index}") (param i64) (result i32)
          (call $from_{table.type} (table.get $t{index} {element})))
        (func (export "table set {index}") (param i64 i32)
          (table.set $t{index} {element} (call $to_{table.type} (local.get 1))))""")
    return "\n".join(parts)
