"""Compiles an outlined nest with the ordinary compiler, and reads its remarks on the loops."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from .. import wasm
from ..abi.manifest import LoopRemark, Manifest
from ..options import Options
from ..support import cache
from ..support.collector import collecting_seldom
from .outlining import ALLOWED, EXPORT, STEPS, Outline, StaysOnCpu
from .sites import Site

if TYPE_CHECKING:
    from .. import ir


@dataclass(frozen=True)
class CompiledNest:
    outline: Outline
    ptx: str
    manifest: Manifest
    is_parallel: bool  # the loop itself
    has_parallel_inside: bool
    is_deep: bool  # more than one level of it is parallel
    remark: str
    may_be_time_loop: bool = False  # if it cannot be restructured after all, it should launch the loops inside it


def why_serial(outline: Outline, site: Site, options: Options) -> str:
    """Of the nest's own loop, and empty if it is parallel. That takes far less time to learn than a compile."""

    def find_remark() -> str:
        from .. import pipeline

        module, is_own = _lower(outline), lambda offset: outline.offsets.original(offset) == site.offset
        own = pipeline.judge_loops(module, _for_nest(outline, options), is_own)
        return "" if any(loop.parallel for loop in own) else _remark(outline, own)

    return _cached(outline, ("remark", options), find_remark)


def compile_nest(outline: Outline, site: Site | None, options: Options) -> CompiledNest:
    """Raises StaysOnCpu if its main work would be serial."""

    def build() -> str:
        from .. import pipeline

        return pipeline.build(_lower(outline), _for_nest(outline, options)).ptx

    ptx = _cached(outline, ("nest", options), build)
    manifest = Manifest.from_ptx(ptx)
    if not site or not site.is_loop:
        return CompiledNest(outline, ptx, manifest, True, False, False, "it is parallel")

    function = manifest.exported_functions()[EXPORT]
    own = [loop for loop in function.loops if outline.offsets.original(loop.offset or 0) == site.offset]
    is_parallel = any(loop.parallel for loop in own)
    has_parallel_inside = any(loop.parallel and loop not in own for loop in function.loops)
    remark = _remark(outline, own)
    if not is_parallel and not has_parallel_inside:
        raise StaysOnCpu(remark)
    if not is_parallel and function.verdict.startswith(("serial", "partly serial")):
        raise StaysOnCpu(f"{remark}; it has serial work as deep as its parallel loops, which are tried on their own")
    if not is_parallel:
        remark = "it runs in order on the device, where it launches the parallel loops inside it"
    launches = [
        request.loop_launch
        for request in manifest.requests
        if request.loop_launch and outline.offsets.original(request.offset or 0) == site.offset
    ]
    is_deep = is_parallel and any(launch.is_deep for launch in launches)
    declining = (each for each in launches if each.is_whole or each.wavefront or each.sweep_cycles)
    is_time_loop = any(each.inner_loops_parallel for each in declining)
    return CompiledNest(outline, ptx, manifest, is_parallel, has_parallel_inside, is_deep, remark, is_time_loop)


def in_module_terms(outline: Outline, text: str) -> str:
    return re.sub(r"(?<=offset )0x[0-9a-f]+", lambda found: hex(outline.offsets.original(int(found[0], 16))), text)


def _remark(outline: Outline, own: list[LoopRemark]) -> str:
    return in_module_terms(outline, f"it {own[0].reason}" if own else "it is too short")


def _cached(outline: Outline, key: object, make: Callable[[], str]) -> str:
    """`make` imports the compiler, so a hit saves that too."""
    path = cache.path_for(outline.binary, (key, outline.stack_pointer, outline.offsets))
    if path and (body := cache.read_body(path)) is not None:
        return body.decode()
    with collecting_seldom():
        text = make()
    if path:
        cache.write_body(path, text.encode())
    return text


def _for_nest(outline: Outline, options: Options) -> Options:
    return replace(options, stack_pointer=outline.stack_pointer, exports=None, require_parallel=False, no_maps=True)


def _lower(outline: Outline) -> ir.Module:
    from .. import pipeline
    from ..ir import ops

    def place_checkpoint(module: ir.Module) -> None:
        for inst in module.insts():
            if isinstance(inst.op, ops.Call) and module.functions[inst.op.callee].traits.index == outline.checkpoint:
                inst.op = ops.Checkpoint(tuple(arg.type for arg in inst.args), ALLOWED, STEPS)

    return pipeline.run_user_passes(pipeline.lower_module(wasm.load(outline.binary)), [place_checkpoint])
