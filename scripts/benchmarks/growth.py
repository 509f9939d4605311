"""A module of any size, for timing the compiler: a tree of functions with loops, branches, accesses and arithmetic."""

from __future__ import annotations

from random import Random

import wasmtime

_STATEMENTS = 24  # in a function
_INTEGER, _FLOAT = ("add", "sub", "mul", "xor", "and", "shr_u"), ("add", "sub", "mul")


def module_of(size: int) -> bytes:
    """About so many bytes, all of them reached from `main`. As a command, it ends at once."""
    sample = 50
    return _module(max(1, round(size * sample / len(_module(sample)))))


def _module(count: int) -> bytes:
    functions = "\n".join(_function(index, count) for index in range(count))
    exports = '(export "main" (func 0)) (func (export "_start")) (memory (export "memory") 1)'
    return bytes(wasmtime.wat2wasm(f"(module {functions} {exports})"))


def _function(index: int, count: int) -> str:
    random = Random(index)

    def get() -> str:
        return f"(local.get {random.randrange(5)})"

    def statement() -> str:
        offset, target = f"offset={4 * random.randrange(64)}", random.randrange(2, 5)
        value = f"(i32.{random.choice(_INTEGER)} {get()} (i32.add {get()} (i32.const {random.randrange(1000)})))"
        return random.choice(
            [
                f"(local.set {target} {value})",
                f"(local.set {target} (i32.add (local.get {target}) (i32.load {offset} {get()})))",
                f"(i32.store {offset} {get()} {value})",
                f"(local.set $f (f32.{random.choice(_FLOAT)} (local.get $f) (f32.load {offset} {get()})))",
                f"(if (i32.lt_u {get()} {get()}) (then (local.set {target} {value})))",
            ]
        )

    def statements() -> str:
        return " ".join(statement() for _ in range(_STATEMENTS // 2))

    # Two calls of each child, so that the tree is not inlined into one function.
    children = [child for child in (2 * index + 1, 2 * index + 2) if child < count] * 2
    calls = " ".join(f"(local.set 2 (call {child} (local.get 2) {get()}))" for child in children)
    return f"""(func (param i32 i32) (result i32) (local i32 i32 i32) (local $f f32)
      (local.set 2 (i32.load (local.get 0))) (local.set 3 (local.get 0)) (local.set 4 (local.get 1)) {statements()}
      (loop {statements()} (br_if 0 (local.tee 1 (i32.sub (local.get 1) (i32.const 1)))))
      {calls} (f32.store (local.get 3) (local.get $f)) (i32.add (local.get 2) (local.get 4)))"""
