"""The text of tensorwasm.h."""

from __future__ import annotations

from tensorwasm.ir import ops

from .formatting import WIDTH, paragraphs, wrapped
from .prototypes import Prototype, Wrapper, counts, fragment_types, register_groups, spell, takes_pointer

# C would promote 16 bits to a signed int, which overflows when two are packed into a word.
_RESULTS = {"f16": "uint32_t", "bf16": "uint32_t"}

# Second names in C, for the commonest imports. Their fragments are all `tw_frag`.
SHORT_NAMES = {
    **{f"{place}_{axis}": f"{place}_id.{axis}" for place in ("thread", "block") for axis in "xyz"},
    "shuffle_i32": "shuffle.idx.i32",
    "shuffle_f32": "shuffle.idx.f32",
    "fma": "fma.f32",
    **{
        f"matmul_{inputs}_{layout}": f"matmul.{inputs}.{output}.{layout}"
        for inputs, output in (("f16", "f32"), ("bf16", "f32"), ("i8", "i32"), ("u8", "i32"))
        for layout in ("nn", "nt", "tn", "tt")
    },
    "frag_fill": "frag.fill.c.m16n16k16.f32",
    **{
        f"frag_load_{role}_{elem}{suffix}": f"frag.load.{role}.m16n16k16.{elem}.{order}"
        for role in "ab"
        for elem in ("f16", "bf16")
        for suffix, order in (("", "row"), ("_col", "col"))
    },
    "frag_load_c": "frag.load.c.m16n16k16.f32.row",
    "frag_mma_f16": "frag.mma.m16n16k16.f16.f32",
    "frag_mma_bf16": "frag.mma.m16n16k16.bf16.f32",
    "frag_get": "frag.get.m16n16k16.f32",
    "frag_set": "frag.set.m16n16k16.f32",
    "frag_store": "frag.store.m16n16k16.f32.row",
}

_FILE = """\
// TensorWasm's custom ops for C and C++, on wasm32 and wasm64. Written by scripts/guest_files.py.
// The import "a.b.c" is the function tw_a_b_c. docs/kernels.md and docs/matmul.md say what each one does.
#ifndef TENSORWASM_H
#define TENSORWASM_H

#include <stddef.h>
#include <stdint.h>

// Without -matomics, clang turns every atomic into a plain load and store. It does the same without -mbulk-memory, if
// the file uses a thread-local such as errno. One function's features hold for its whole file, so this supplies both.
#if defined(__wasm__) && !(defined(__wasm_atomics__) && defined(__wasm_bulk_memory__))
__attribute__((target("atomics,bulk-memory"), used)) static void tw_keep_atomics_(void) {{}}
#endif

// As in: void TW_EXPORT(scale)(int n, float *x) {{ ... }}
#define TW_EXPORT(name) __attribute__((export_name(#name))) name

#define TW_IMPORT(name) __attribute__((import_module("tensorwasm"), import_name(name)))
// Threads meet here, so the optimiser must not move or copy the call into a branch.
#define TW_COLLECTIVE_(name) TW_IMPORT(name) __attribute__((convergent))
#define TW_PURE_(name) TW_IMPORT(name) __attribute__((const))

// Declares a matmul import under a name of one's own.
#define TW_MATMUL(name, import, In, Out) \\
    TW_IMPORT(import) \\
    void name(int m, int n, int k, const In *a, int lda, const In *b, int ldb, Out *c, int ldc, int accumulate)

// The bits of a 16-bit float.
typedef uint16_t tw_f16;
typedef uint16_t tw_bf16;

// Any fragment. The kinds are enums, which convert to it, and not silently to each other.
typedef int32_t tw_frag;
#define TW_FRAGMENT_(name) typedef enum {{ name##_opaque_ = INT32_MIN }} name
{fragments}

#ifdef __cplusplus
extern "C" {{
#endif

{functions}

// The manual ops again, on arrays of a lane's registers. `d` takes the results, and may be `c`.

#define TW_ON_ARRAYS_ static inline __attribute__((always_inline, convergent, unused)) void

{wrappers}

// What a lane holds of each operand of a manual op.

{counts}

// Short names. A fragment is m16n16k16 and row-major, and sums are f32 or i32, unless the name says otherwise.

{short}

#ifdef __cplusplus
}}
#endif

#endif
"""


def _declaration(p: Prototype, short_name: str | None = None) -> str:
    def declare(type_: str, name: str) -> str:
        spelled = "tw_frag" if short_name and "." in type_ else spell(type_).c
        return f"{spelled} {name}".replace("* ", "*")

    name = f"tw_{short_name or p.name.replace('.', '_')}"
    if isinstance(p.op, ops.MatrixProduct):
        return f'TW_MATMUL({name}, "{p.name}", {spell(p.params["a"][1:]).c}, {spell(p.params["c"][1:]).c});'
    # A grid query is not pure: were its call dropped, the export might stop being a kernel.
    pure = not p.op.per_thread and not takes_pointer(p) and not isinstance(p.op, ops.Fence)
    macro = "TW_COLLECTIVE_" if isinstance(p.op, ops.Collective) else "TW_PURE_" if pure else "TW_IMPORT"
    head = f"{_RESULTS[p.result]} {name}" if p.result in _RESULTS else declare(p.result or "void", name)
    params = [declare(type_, param) for param, type_ in p.params.items()] or ["void"]
    one_line = f'{macro}("{p.name}") {head}({", ".join(params)});'
    return one_line if len(one_line) <= WIDTH else f'{macro}("{p.name}")\n{wrapped(head, params, ";")}'


def _wrapper(p: Prototype) -> str:
    name, params, args, results = Wrapper.of(p)
    declared = [
        f"{'' if param == 'd' else 'const '}{spell(type_).c} {param}[{count}]" if count else f"{spell(type_).c} {param}"
        for param, (type_, count) in params.items()
    ]
    cast = "(uint32_t)" if results and params["d"][0] == "word" else ""
    lines = [wrapped(f"TW_ON_ARRAYS_ tw_{name}_array", declared, " {").replace("* ", "*")]
    lines += [wrapped(f"    tw_{name}", args, ";"), *(f"    d[{n}] = {cast}tw_{r};" for n, r in enumerate(results))]
    return "\n".join([*lines, "}"])


def text(prototypes: dict[str, Prototype]) -> str:
    return _FILE.format(
        fragments="\n".join(f"TW_FRAGMENT_({type_.c});" for type_ in fragment_types()),
        functions=paragraphs({name: _declaration(p) for name, p in prototypes.items()}),
        wrappers="\n".join(_wrapper(p) for p in prototypes.values() if register_groups(p.op)),
        counts="\n".join(f"#define TW_{name} {value}" for name, value in counts()),
        short=paragraphs({name: _declaration(prototypes[name], short) for short, name in SHORT_NAMES.items()}),
    )
