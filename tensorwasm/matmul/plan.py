"""Chooses the engine, the element type, the tiles and their stages for a matmul on one architecture."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..abi.targets import Target
from ..errors import Unsupported
from ..ir import ops
from ..ir.tensor_forms import Form
from ..ir.types import ElemType
from .design import Design, sum_type
from .features import MatmulFeatures
from .mma import SLICE_BYTES
from .tile import MIN_STAGES, WmmaTile
from .warpgroups import MOST_STAGES, SLAB

# By the bytes of an input, the shapes that each engine can use. The best comes first.
_SHAPES: dict[str, dict[int, tuple[tuple[int, int, int], ...]]] = {
    "mma": {1: ((16, 8, 32), (8, 8, 16)), 2: ((16, 8, 16), (16, 8, 8)), 4: ((16, 8, 8),), 8: ((8, 8, 4),)},
    "wmma": {1: ((16, 16, 16),), 2: ((16, 16, 16),), 4: ((16, 16, 8),), 8: ((8, 8, 4),)},
}
# What holds every value of a type exactly, for where the tensor cores lack it.
_WIDER = {
    ElemType.E4M3: ElemType.F16,
    ElemType.E5M2: ElemType.F16,
    ElemType.BF16: ElemType.F32,
    ElemType.TF32: ElemType.F32,
}
# From large to small, by the bytes of an input. A side of 96 or 192 fills the last wave where the others cannot.
_TILES = {
    "wgmma": {
        1: "128x256x128:8x1 128x192x128:8x1 128x128x128:8x1 64x128x128:4x1 64x64x128:4x1",
        2: "128x256x64:8x1 128x192x64:8x1 128x128x64:8x1 64x128x64:4x1 64x64x64:4x1",
        4: "128x256x32:8x1 128x192x32:8x1 128x128x32:8x1 64x128x32:4x1 64x64x32:4x1",
    },
    "mma": {
        1: "128x256x128:2x4:3 128x192x128:2x4:3 128x128x64:2x2 64x64x64:2x2",
        2: "128x256x64:2x4:3 128x192x64:2x4:3 128x128x32:2x2 64x64x32:2x2",
        4: "128x128x16:2x2 96x96x16:2x2 64x64x16:2x2",
        8: "64x64x16:2x2",
    },
    "wmma": {
        1: "128x128x64:2x4 64x64x64:2x2",
        2: "128x128x32:2x2 64x64x32:2x2",
        4: "128x128x16:2x4 64x64x16:2x2",
        8: "64x64x16:2x2",
    },
    "fma": {4: "128x128x16:2x4 96x96x16:2x3 64x64x16:2x4", 8: "64x64x16:2x2"},
}
# Without asynchronous copies, a step's tiles pass through registers, which then hold fewer sums.
_TURING_TILES = {1: "128x128x64:2x4 64x64x64:2x2", 2: "128x128x32:2x4 64x64x32:2x2"}
# Where each instruction's sums are added to the totals afterwards, they need registers too, so a warp takes less of C.
_PROMOTING_TILES = "128x128x128:2x4:3 64x64x64:2x2"
# An ordered matmul cannot split K, so only smaller tiles spread a small one over more of the GPU.
_SMALL_ORDERED_TILE = "32x32x16:2x1"
_ASYNC_CAPABILITY = 80
_FP8 = (ElemType.E4M3, ElemType.E5M2)
_ADA_CAPABILITY = 89
_EMULATES_FP8 = (90, 100)  # the assembler makes an fp8 `mma.sync` from two of f16, and f32 additions


@dataclass(frozen=True)
class Plan:
    designs: tuple[Design, ...]  # they differ only in their tiles and stages
    note: str  # how it falls short of what was asked, if it does
    fallback: Design | None = None  # for sizes that the designs cannot take


def plan_matmul(
    op: ops.MatrixProduct, target: Target, engine: str, tile: WmmaTile | None, ordered: bool, fast_math: bool = False
) -> Plan:
    """Raises Unsupported, with no place, for an engine or tile that cannot be."""
    check_engine(engine, target)
    if ordered and (op.inputs is not op.output or op.inputs not in (ElemType.F32, ElemType.F64)):
        raise Unsupported(f"an ordered matmul is of f32 or f64, not of {op.inputs}")
    if engine in ("auto", "wgmma") and target.has_warpgroups and not ordered:
        return _plan_for_hopper(op, target, engine, tile, fast_math)
    return _plan_for_warps(op, target, engine, tile, ordered, fast_math)


def check_engine(engine: str, target: Target) -> None:
    if engine == "wgmma" and not target.has_warpgroups:
        raise Unsupported(f"the wgmma engine needs sm_90a, and the target is {target.name}")


def _loses_bits(engine: str, inputs: ElemType, target: Target) -> bool:
    """Whether the instruction keeps only 13 fraction bits of its f32 sums, as those of Ada and wgmma do for fp8."""
    return inputs in _FP8 and (engine == "wgmma" or target.capability == _ADA_CAPABILITY)


def _plan_for_hopper(
    op: ops.MatrixProduct, target: Target, engine: str, tile: WmmaTile | None, fast_math: bool
) -> Plan:
    # Its operands are repacked as wgmma's are: only 16-bit ones can be transposed.
    older = _plan_for_warps(op, target, "auto", None, False, fast_math).designs[-1]
    shape = SLAB, SLAB, SLICE_BYTES // op.inputs.bytes

    def instead(reason: str) -> Plan:
        plan = _plan_for_warps(op, target, "auto", tile, False, fast_math)
        note = reason and f"{reason}, so it runs on {plan.designs[0].engine}"
        return replace(plan, note="; ".join(filter(None, (note, plan.note))))

    if Form(*shape, op.inputs, sum_type(op.inputs)) not in MatmulFeatures.of(target.name).cube_mma:
        return instead(f"wgmma has no instruction for {op.inputs}" if engine == "wgmma" else "")
    promotes = _loses_bits("wgmma", op.inputs, target) and not fast_math
    base, designs = replace(older, engine="wgmma", shape=shape, promotes=promotes), []
    tiles = [tile] if tile else map(WmmaTile.parse, _TILES["wgmma"][op.inputs.bytes].split())
    for each in tiles:
        choices = [each.stages] if each.stages else range(MOST_STAGES, MIN_STAGES - 1, -1)
        staged = [replace(base, tile=each, stages=stages) for stages in choices]
        design = next((d for d in staged if d.shared_bytes <= target.shared_bytes), staged[-1])
        if not (limit := design.warpgroups.broken_limit() or _broken_limit(design, target)):
            designs.append(design)
        elif tile and engine == "auto":
            return instead(f"tile {tile} {limit}")
        elif tile:
            raise Unsupported(f"tile {tile} {limit}")
    return Plan(tuple(designs), "", older)


def _plan_for_warps(
    op: ops.MatrixProduct, target: Target, engine: str, tile: WmmaTile | None, ordered: bool, fast_math: bool
) -> Plan:
    chosen, inputs, shape = ("fma", op.inputs, (1, 1, 1)) if ordered else _instruction(op.inputs, target, engine, tile)
    # ldmatrix transposes only 16-bit elements, and tf32 is repacked anyway, to be rounded.
    along_k = (chosen == "mma" and inputs.bytes == 1) or inputs is ElemType.TF32
    copies_async = target.capability >= _ASYNC_CAPABILITY
    promotes = _loses_bits(chosen, inputs, target) and not fast_math
    designs = []
    tiles = [tile] if tile else _default_tiles(chosen, inputs, target, ordered, promotes)
    for each in tiles:
        layout, stages = "nt" if along_k else op.layout, each.stages or MIN_STAGES
        design = Design(chosen, shape, inputs, op.output, layout, each, stages, copies_async, ordered, promotes)
        if not (limit := _broken_limit(design, target)):
            designs.append(design if each.stages else _with_stages(design, target))
        elif tile:
            raise Unsupported(f"tile {tile} {limit}")
    return Plan(tuple(designs), _note(op, designs[0], target, engine))


def _default_tiles(engine: str, inputs: ElemType, target: Target, ordered: bool, promotes: bool) -> list[WmmaTile]:
    if promotes or (inputs in _FP8 and target.capability in _EMULATES_FP8):
        sizes = _PROMOTING_TILES.split()
    elif engine != "fma" and target.capability < _ASYNC_CAPABILITY:
        sizes = _TURING_TILES[inputs.bytes].split()
    else:
        sizes = _TILES[engine][inputs.bytes].split()
    if ordered:
        sizes.append(_SMALL_ORDERED_TILE)
    return [WmmaTile.parse(size) for size in sizes]


def _instruction(
    inputs: ElemType, target: Target, engine: str, tile: WmmaTile | None
) -> tuple[str, ElemType, tuple[int, int, int]]:
    features = MatmulFeatures.of(target.name)
    offered = {"mma": features.mma, "wmma": features.cmma}
    for elem in (inputs, _WIDER.get(inputs, inputs)):
        names = ["mma", "wmma"] if engine == "auto" else [engine]
        if engine == "auto" and tile and tile.bk * elem.bytes % SLICE_BYTES:
            names.remove("mma")
        for name in names:
            for shape in _SHAPES[name][elem.bytes]:
                if Form(*shape, elem, sum_type(elem)) in offered[name]:
                    return name, elem, shape
    return "fma", _WIDER.get(inputs, inputs), (1, 1, 1)


def _broken_limit(design: Design, target: Target) -> str | None:
    tile = design.tile
    if design.engine == "mma" and tile.bk * design.inputs.bytes % SLICE_BYTES:
        return f"needs a bk that is a multiple of {SLICE_BYTES} for the mma engine to take {design.inputs}"
    if (needed := tile.accumulators * design.sums.bytes // 4) >= tile.registers:
        return f"needs {needed} registers for each thread's sums of {design.sums}, and a thread has {tile.registers}"
    if design.stages > MIN_STAGES and not design.copies_async:
        return f"has {design.stages} stages, and {target.name}, which has no cp.async, can use only {MIN_STAGES}"
    if design.shared_bytes > target.shared_bytes:
        return (
            f"needs {design.shared_bytes:,} bytes of shared memory with {design.stages} stages, "
            f"and {target.name} has {target.shared_bytes:,}"
        )
    return None


def _with_stages(design: Design, target: Target) -> Design:
    """Four if two blocks then fit on a multiprocessor, or else three if they fit at all."""
    for stages, room in ((4, target.shared_bytes // 2), (3, target.shared_bytes)):
        if design.copies_async and stages * design.stage_bytes <= room:
            return replace(design, stages=stages)
    return design


def _note(op: ops.MatrixProduct, design: Design, target: Target, engine: str) -> str:
    if design.engine == "fma" and op.inputs is not ElemType.F32 and not design.ordered:
        return f"{target.name} has no tensor instruction for {op.inputs}, so it runs on FMA in {design.inputs}"
    if design.inputs is not op.inputs:
        if engine == "wmma":
            which = "wmma"
        elif design.engine == "wmma":
            which = f"{target.name} with tile {design.tile}"
        else:
            which = target.name
        return f"{which} has no tensor instruction for {op.inputs}, so its operands are widened to {design.inputs}"
    return ""
