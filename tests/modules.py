"""Writes the modules of the behavioural tests, and checks what they do."""

import contextlib
import re

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm import pipeline
from tensorwasm.options import Options

PAGE = 65536
OUT_OF_BOUNDS = "out of bounds memory access"

# Written from the documentation, so that a changed type fails the tests. PTR is the address type,
# and WIDEN makes one of an i32.
_IMPORT_TYPES = {
    r"(thread_id|block_id|block_dim|grid_dim)\.[xyz]|lane_id": "(result i32)",
    r"barrier": "",
    r"shared": "(param i32 i32) (result PTR)",
    r"shuffle\.\w+\.(\w+)": r"(param \1 i32) (result \1)",
    r"ballot": "(param i32) (result i32)",
    r"atomic_add\.(\w+)": r"(param PTR \1) (result \1)",
    r"fma\.(\w+)": r"(param \1 \1 \1) (result \1)",
    r"fast\.\w+\.f32": "(param f32) (result f32)",
    r"b?f16\.to_f32": "(param i32) (result f32)",
    r"b?f16\.from_f32": "(param f32) (result i32)",
    r"matmul\..+": "(param i32 i32 i32 PTR i32 PTR i32 PTR i32 i32)",
    r"frag\.fill\..+\.f64": "(param f64) (result i32)",
    r"frag\.get\..+\.f64": "(param i32 i32) (result f64)",
    r"frag\.set\..+\.f64": "(param i32 i32 f64) (result i32)",
    r"frag\.fill\..+\.[bt]?f(16|32)": "(param f32) (result i32)",
    r"frag\.fill\..+\.[iu]\d+|frag\.cast\..+": "(param i32) (result i32)",
    r"frag\.load\..+": "(param PTR i32) (result i32)",
    r"frag\.mma\..+|frag\.set\..+\.i32": "(param i32 i32 i32) (result i32)",
    r"frag\.get\..+\.([if])(16|32)": r"(param i32 i32) (result \g<1>32)",
    r"frag\.set\..+\.f(16|32)": "(param i32 i32 f32) (result i32)",
    r"frag\.store\..+": "(param PTR i32 i32)",
    r"mma\.result\.\d\.(\w+)": r"(result \1)",
    r"mma\.(row|col)\..+": "(param i32 i32) (result i32)",
    r"ldmatrix\..+": "(param PTR)",
    **{rf"stmatrix\.x{count}.*": f"(param PTR{' i32' * count})" for count in (1, 2, 4)},
}

# Each may use those after it.
_HELPERS = {
    # Stores this thread's element of an i32 array.
    "put": "(param PTR i32) (i32.store (call $word (local.get 0) (call $global_thread)) (local.get 1))",
    "word": "(param PTR i32) (result PTR) (PTR.add (local.get 0) (PTR.shl (local.get 1) WIDEN (PTR.const 2)))",
    "global_thread": """(result i32)
        (i32.add (call $thread) (i32.mul
          (i32.mul (call $block_dim.x) (i32.mul (call $block_dim.y) (call $block_dim.z)))
          (i32.add (call $block_id.x) (i32.mul (call $grid_dim.x)
            (i32.add (call $block_id.y) (i32.mul (call $grid_dim.y) (call $block_id.z)))))))""",
    "thread": """(result i32)
        (i32.add (call $thread_id.x) (i32.mul (call $block_dim.x)
          (i32.add (call $thread_id.y) (i32.mul (call $block_dim.y) (call $thread_id.z)))))""",
}


def module(body, memory="(memory 1)"):
    """WAT with `body`, plus each custom op and helper that it calls, as in `(call $thread_id.x)`."""
    for name, definition in _HELPERS.items():
        if re.search(rf"call \${name}[ )]", body):
            body += f"\n(func ${name} {definition})"
    imports = [
        f'(import "tensorwasm" "{name}" (func ${name} {match.expand(type_)}))'
        for name in dict.fromkeys(re.findall(r"call \$([\w.]+)", body))
        for pattern, type_ in _IMPORT_TYPES.items()
        if (match := re.fullmatch(pattern, name))
    ]
    text = "\n".join(["(module", *imports, memory, body, ")"])
    is_64 = memory.startswith("(memory i64")
    return text.replace("PTR", "i64" if is_64 else "i32").replace("WIDEN", "(i64.extend_i32_u)" if is_64 else "")


def instantiate(source, device, **options):
    return tw.compile(source, **options).instantiate(device=device)


def per_thread(kernel, grid, block, *args):
    """Launches a kernel whose first parameter is an i32 array with an element for each thread, -1 until it is put."""
    out = np.full(np.prod(grid) * np.prod(block), -1, np.int32)
    kernel[grid, block](out, *args)
    return out.tolist()


@contextlib.contextmanager
def traps(kind):
    """The block must trap in this way. The Trap is the `value` of what this yields."""
    with pytest.raises(tw.Trap) as caught:
        yield caught
    assert caught.value.kind == kind


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    bits = f"u{actual.itemsize}"
    np.testing.assert_array_equal(actual.view(bits), expected.view(bits))


def final_ir(source):
    """The IR after the last pass."""
    module = tw.lower(source)
    list(pipeline.stages(module, Options()))
    return module


def entry_text(program, role="launch"):
    """The PTX of one entry of a program that has one function. A kernel's roles are "launch" and "proven"."""
    (function,) = program.manifest.functions
    return text_of(program, getattr(function, role))


def text_of(program, entry):
    return re.search(rf"(?s)\.entry {re.escape(entry.name)}\(.*?\n}}\n", program.ptx)[0]
