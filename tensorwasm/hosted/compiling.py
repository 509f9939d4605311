"""Compiles an outlined nest with the ordinary compiler, and reads its remarks on the loops."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from .. import cache, wasm
from ..collector import collecting_seldom
from ..manifest import Manifest
from ..options import Options
from .outlining import ALLOWED, EXPORT, STEPS, Outline, StaysOnCpu
from .sites import Site


@dataclass(frozen=True)
class CompiledNest:
    outline: Outline
    ptx: str
    manifest: Manifest
    is_parallel: bool  # the loop itself
    has_parallel_inside: bool
    is_deep: bool  # more than one level of it is spread
    remark: str


def compile_nest(outline: Outline, site: Site | None, options: Options) -> CompiledNest:
    """Raises StaysOnCpu if its main work would be serial."""
    options = replace(options, stack_pointer=outline.stack_pointer, exports=None, require_parallel=False)
    path = cache.path_for(outline.binary, ("nest", options))
    if not (compiled := path and cache.read(path)):
        compiled = cache.Cached(_build(outline, options), ())
        if path:
            cache.write(path, compiled)
    manifest = Manifest.from_ptx(compiled.ptx)
    if not site or not site.is_loop:
        return CompiledNest(outline, compiled.ptx, manifest, True, False, False, "it is parallel")

    function = manifest.exported_functions()[EXPORT]
    own = [loop for loop in function.loops if outline.offsets.original(loop.offset or 0) == site.offset]
    is_parallel = any(loop.parallel for loop in own)
    has_parallel_inside = any(loop.parallel and loop not in own for loop in function.loops)
    remark = in_module_terms(outline, f"it {own[0].reason}" if own else "it is too short")
    if not is_parallel and not has_parallel_inside:
        raise StaysOnCpu(remark)
    if not is_parallel and function.verdict.startswith(("serial", "partly serial")):
        raise StaysOnCpu(f"{remark}; it has serial work as deep as its parallel loops, which are tried on their own")
    if not is_parallel:
        remark = "it runs in order on the device, where it launches the parallel loops inside it"
    is_deep = is_parallel and any(loop.reason != "is parallel" for loop in own)
    return CompiledNest(outline, compiled.ptx, manifest, is_parallel, has_parallel_inside, is_deep, remark)


def in_module_terms(outline: Outline, text: str) -> str:
    return re.sub(r"(?<=offset )0x[0-9a-f]+", lambda found: hex(outline.offsets.original(int(found[0], 16))), text)


def _build(outline: Outline, options: Options) -> str:
    from .. import ir, pipeline  # a hit saves importing the compiler
    from ..ir import ops

    def place_checkpoint(module: ir.Module) -> None:
        for inst in module.insts():
            if isinstance(inst.op, ops.Call) and module.functions[inst.op.callee].traits.index == outline.checkpoint:
                inst.op = ops.Checkpoint(tuple(arg.type for arg in inst.args), ALLOWED, STEPS)

    with collecting_seldom():
        return pipeline.build(pipeline.lower_module(wasm.load(outline.binary)), options, [place_checkpoint]).ptx
