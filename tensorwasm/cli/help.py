"""What `--help` says besides the flags. The tests run every example, in this order."""

from __future__ import annotations

OVERVIEW = """\
to start:
  tensorwasm doctor
  tensorwasm samples .
  tensorwasm inspect saxpy.c
  tensorwasm compare saxpy.c saxpy 1000 2.5 f32:1000 f32:1000
Each command has a --help of its own, with examples.

environment:
  TENSORWASM_DEVICE   the default of --device
  TENSORWASM_MEMORY   the default of --memory
  TENSORWASM_CACHE    the compile cache's folder, or off

exit status: 0 success or match, 1 trap or mismatch, 2 bad usage, bad input or no usable device"""

ARGUMENTS = """\
an ARG is one of:
  7  -1.5  0x10  nan   a number
  x.npy                an array from a file
  TYPE:SHAPE[:FILL]    an array to make, as in f32:1024, f16:64x32, i32:256:zeros, u8:100:0..9
  @2+4                 the address of argument 2 (from 0), plus 4 bytes
TYPE is i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32 f64 e4m3 e5m2. FILL is zeros, ones, iota or LOW..HIGH;
by default -1..1 for floats, and the whole range for integers. An array is passed as its address."""

EXAMPLES = {
    "exec": ("--device sim --offload always --report report.json primes.wat",),
    "compile": (
        "vector_add.wat -o add.ptx",
        "vector_add.wat --export add --arch sm_90 --emit cubin -o add.cubin",
        "saxpy.c --cflags '-O2 -Wall' --emit wasm -o saxpy.wasm",
    ),
    "run": (
        "vector_add.wat add 1000 f32:1000:iota f32:1000:ones f32:1000:zeros --save out",
        "add.ptx add 1000 out/arg1.npy out/arg3.npy @1",
        "block_sum.wat block_sum 1000 f32:1000:ones f32:4:zeros --grid 4 --block 256",
        "smoothstep.wat smoothstep f32:1000:0..2 0 2 --map",
    ),
    "compare": (
        "vector_add.wat add 1000 f32:1000 f32:1000 f32:1000:zeros",
        "smoothstep.wat smoothstep f32:1000 0 1 --map --fast-math --rtol 1e-4 --json",
    ),
    "bench": ("vector_add.wat add 1000 f32:1000 f32:1000 f32:1000:zeros",),
    "profile": (
        "vector_add.wat add 100000 f32:100000 f32:100000 f32:100000:zeros --arch sm_90",
        "--exec --offload always --trace trace.json primes.wat",
    ),
    "inspect": ("vector_add.wat", "block_sum.wat --arch sm_90 --json", "add.ptx"),
}


def examples(command: str) -> str:
    lines = [f"  tensorwasm {command} {line}" for line in EXAMPLES[command]]
    return "\n".join(["examples, in the folder that `tensorwasm samples` writes:", *lines])
