"""The text of tensorwasm.rs."""

from __future__ import annotations

from . import rust_atomics
from .formatting import paragraphs, wrapped
from .prototypes import Prototype, Wrapper, counts, fragment_types, register_groups, spell, takes_pointer

_FILE = """\
// TensorWasm's custom ops for Rust 1.82 or later, with or without std. Written by scripts/guest_files.py.
// The import "a.b.c" is the function a_b_c. docs/kernels.md and docs/matmul.md say what each one does.
// There are no inner attributes here, so that `include!` works as well as `mod`.

macro_rules! transparent {{
    ($($(#[$doc:meta])* $name:ident($visibility:vis $bits:ty);)*) => {{$(
        $(#[$doc])*
        #[allow(dead_code)]
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name($visibility $bits);
    )*}};
}}

transparent! {{
    /// The bits of an IEEE 16-bit float.
    F16(pub u16);
    /// The bits of a bfloat16.
    Bf16(pub u16);

    // Fragments, by role, shape and element.
{fragments}
}}

#[allow(dead_code)]
#[link(wasm_import_module = "tensorwasm")]
unsafe extern "C" {{
{functions}
}}

{atomics}

// The manual ops again, on arrays of a lane's registers.

{wrappers}

// What a lane holds of each operand of a manual op.

macro_rules! counts {{
    ($($name:ident = $value:literal;)*) => {{$(
        #[allow(dead_code)]
        pub const $name: usize = $value;
    )*}};
}}

counts! {{
{counts}
}}
"""


def _declaration(p: Prototype) -> str:
    head = f"    pub {'unsafe' if takes_pointer(p) else 'safe'} fn {p.name.replace('.', '_')}"
    params = [f"{param}: {spell(type_).rust}" for param, type_ in p.params.items()]
    tail = f" -> {spell(p.result).rust};" if p.result else ";"
    return f'    #[link_name = "{p.name}"]\n{wrapped(head, params, tail)}'


def _wrapper(p: Prototype) -> str:
    name, params, args, results = Wrapper.of(p)
    types = {param: f"[{spell(t).rust}; {count}]" if count else spell(t).rust for param, (t, count) in params.items()}
    declared = [f"{param}: {type_}" for param, type_ in types.items() if param != "d"]
    head, call = (f"pub unsafe fn {name}", f"unsafe {{ {name}") if takes_pointer(p) else (f"pub fn {name}", name)
    lines = ["#[allow(dead_code)]", "#[inline(always)]"]
    lines.append(wrapped(f"{head}_array", declared, f" -> {types['d']} {{" if results else " {"))
    lines.append(wrapped(f"    {call}", args, " };" if takes_pointer(p) else ";"))
    if results:
        cast = " as u32" if params["d"][0] == "word" else ""
        lines.append(f"    [{', '.join(result + cast for result in results)}]")
    return "\n".join([*lines, "}"])


def text(prototypes: dict[str, Prototype]) -> str:
    return _FILE.format(
        fragments="\n".join(f"    {type_.rust}(i32);" for type_ in fragment_types()),
        functions=paragraphs({name: _declaration(p) for name, p in prototypes.items()}),
        atomics=rust_atomics.text(),
        wrappers="\n".join(_wrapper(p) for p in prototypes.values() if register_groups(p.op)),
        counts="\n".join(f"    {name} = {value};" for name, value in counts()),
    )
