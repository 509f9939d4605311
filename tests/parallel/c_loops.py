"""Compiles statements of C as a function of two numbers and four arrays, and runs it against wasmtime."""

import functools
from typing import NamedTuple
from unittest import mock

import numpy as np
from fuzzing.tools import compile_c, why_no_clang

import tensorwasm as tw
from tensorwasm.runtime.loops.runner import LoopRunner

from .. import tools
from .check import run_on_memory

A, B, C, D, END = 0x2000, 0x10000, 0x20000, 0x30000, 0x40000
N = 2051  # every vector loop leaves a remainder
VECTORS, SCALARS = "-O3 -msimd128", "-O1"


class Call(NamedTuple):
    n: int = N
    m: int = 0
    a: int = A
    b: int = B
    c: int = C
    d: int = D


@functools.cache
def module(body, flags):
    source = f"""#define EACH for (int i = 0; i < n; i++)
        __attribute__((export_name("f"))) int f(int n, int m, int *a, int *b, int *c, int *d) {{
            int s = 0; {body} return s; }}"""
    return compile_c(source, [*flags.split(), "-fwrapv", f"-Wl,-z,stack-size=1024,--initial-memory={END}"])


def compiled(body, flags=VECTORS):
    """Afresh, since the compiler may have been sabotaged."""
    tools.require(why_no_clang())
    return tw.compile(module(body, flags), "sm_80")


def launched(program, call):
    """Checks the call against wasmtime. Gives the run, and for each loop that it launched whether that was fused."""
    loops, run_loop = [], LoopRunner.run

    def noted(runner, request, args):
        loops.append(any("$fused" in entry.name for entry in request.entries))
        return run_loop(runner, request, args)

    with mock.patch.object(LoopRunner, "run", noted):
        return run_on_memory(program, call, np.random.default_rng(0).bytes(END)), loops
