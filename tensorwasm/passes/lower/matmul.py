"""Builds the kernels of matmuls, and turns each `matmul.*` call into a request that the host run them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from ...abi import GRID_THREADS
from ...abi.manifest import Entry, MatmulKernels, TiledKernel
from ...abi.targets import Target
from ...errors import Unsupported
from ...ir import ops
from ...ir.builder import Builder, rewrite
from ...ir.core import Function, Inst, Traits, Value
from ...ir.types import I64
from ..state import Compilation


def lower_matmuls(c: Compilation) -> None:
    def request(b: Builder, inst: Inst) -> list[Value]:
        assert isinstance(inst.op, ops.MatrixProduct)
        types = tuple(arg.type for arg in inst.args)
        return b.emit_all(ops.HostRequest("matmul", types, index=add_matmul(c, inst.op, inst.offset)), *inst.args)

    for function in c.functions():
        rewrite(c.module, function, ops.MatrixProduct, request)
    if c.options.engine == "wgmma":  # a nest whose matmul was refused has become a plain parallel loop
        from ...matmul.plan import check_engine

        check_engine(c.options.engine, Target.of(c.options.arch))


def add_matmul(c: Compilation, op: ops.MatrixProduct, offset: int | None, ordered: bool = False) -> int:
    """Adds a matmul's kernels to the module, if they are new, and gives its index in the manifest's `matmuls`.

    An `ordered` matmul, of f32 or f64, gives each element the bits of the loop `sum = sum + a * b` in rising k. The
    sum starts from +0.0 or, when it accumulates, from C, and a NaN ends as the canonical one.
    """
    # Imported late, since most modules multiply no matrices.
    from ...matmul import helpers, tiled
    from ...matmul.design import Design
    from ...matmul.plan import plan_matmul

    name = f"{'ordered' if ordered else 'matmul'}.{op.inputs}.{op.output}.{op.layout}"
    if name in (known := [matmul.name for matmul in c.matmuls]):
        return known.index(name)
    options = c.options
    try:
        plan = plan_matmul(op, Target.of(options.arch), options.engine, options.tile, ordered, options.fast_math)
    except Unsupported as error:
        raise Unsupported(f"{name}: {error}", c.module.declarations.function_at(offset), offset) from None

    def kernel(design: Design) -> TiledKernel:
        tile, has_maps = design.tile, design.engine == "wgmma"
        params: Sequence[str]
        label, params, build = name, tiled.PARAMETERS, tiled.build_tiled
        traits = Traits(role="grid", threads=design.threads, shared_bytes=design.shared_bytes)
        if has_maps:
            from ...matmul import persistent

            label, params, build = f"{name}.wgmma", persistent.PARAMETERS, persistent.build_persistent
        entry = _entry(c, f"{label}.{tile.bm}x{tile.bn}x{tile.bk}", params, partial(build, design=design), traits)
        return TiledKernel(entry, (tile.bm, tile.bn, tile.bk), design.threads, design.stages, has_maps)

    first, per_element = plan.designs[0], Traits(role="grid", threads=GRID_THREADS)
    build_repack = partial(helpers.build_repack, source=op.inputs, target=first.inputs)
    repack = _entry(c, f"repack.{op.inputs}.{first.inputs}", helpers.REPACK_PARAMETERS, build_repack, per_element)
    build_reduce = partial(helpers.build_reduce, sums=first.sums, elem=op.output)
    reduce = None if ordered else _entry(c, f"reduce.{op.output}", helpers.REDUCE_PARAMETERS, build_reduce, per_element)
    kernels, converts = tuple(map(kernel, plan.designs)), (op.inputs, first.inputs) in helpers.CONVERSIONS
    reading = first.engine, first.inputs.value, first.layout
    fallback = kernel(plan.fallback) if plan.fallback else None
    c.matmuls.append(MatmulKernels(name, *reading, kernels, repack, converts, reduce, plan.note, fallback))
    return len(c.matmuls) - 1


def _entry(c: Compilation, name: str, params: Sequence[str], build: Callable[[Builder], None], traits: Traits) -> Entry:
    """These kernels read no ambients, and all their parameters are i64."""
    symbol = "$" + name.replace(".", "_")
    if symbol not in c.module.functions:
        b = Builder(c.module, c.module.add(Function(symbol, [I64] * len(params), (), traits)))
        build(b)
        b.return_()
        b.finish()
    return Entry(symbol, params=tuple("i64" for _ in params), shared_bytes=traits.shared_bytes)
