"""With `--fast-math`, makes libm's `fmaxf` and its like one comparison, so that a loop over them is a reduction.

They still pass over a NaN. Only the choice between -0.0 and 0.0 may differ.
"""

from __future__ import annotations

import re

from ..ir.builder import Builder
from ..ir.types import F32, F64
from ..passes.state import Compilation

_ZIG_PREFIX = re.compile(r"^compiler_rt\.\w+\.")  # Zig has its own libm
_KNOWN = {"fmaxf": ("gt", F32), "fminf": ("lt", F32), "fmax": ("gt", F64), "fmin": ("lt", F64)}


def simplify_extremes(c: Compilation) -> None:
    if not c.options.fast_math:
        return
    for function in c.functions():
        index = function.traits.index
        if index is None or not (known := _KNOWN.get(_ZIG_PREFIX.sub("", c.module.declarations.functions[index].name))):
            continue
        kind, type = known
        if [param.type for param in function.params] == [type] * 2 and tuple(function.results) == (type,):
            b, (x, y) = Builder(c.module, function), function.params
            b.offset = function.entry.insts[0].offset
            function.blocks, function.entry.insts = [function.entry], []
            b.return_(b.select(b.any(b.apply(kind, y, x), b.apply("ne", x, x)), y, x))
            b.finish()
