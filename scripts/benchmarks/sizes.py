"""Each case at a size that fills a GPU: one to be timed on a card, and a smaller one that the simulator can afford."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from .cases import CASES, FAST, Case, shape


class Scale(NamedTuple):
    stream: int  # elements, where each takes a few instructions
    costly: int  # elements, where each takes dozens, or a barrier
    side: int  # of a matrix or an image
    steps: int  # of jacobi
    product: int  # the side of a matrix product's result
    depth: int  # and the length of its sums
    tiled: int  # the side for tiled_matmul, whose barriers are slow to simulate
    striding: int  # blocks, for a grid-stride loop


TIMED = Scale(1 << 25, 1 << 25, 8192, 10, 2048, 2048, 2048, 4096)  # streams of 256 MiB or more, past any L2 cache
SIMULATED = Scale(1 << 24, 1 << 22, 4096, 2, 1024, 1024, 512, 4096)  # so that no twin is bound by its launch

_ROW = 1024  # the columns of softmax and layernorm


def enlarged(name: str, scale: Scale = TIMED) -> Case:
    args, grid, passes = _sizes(scale)[name.removesuffix(FAST)]
    case = replace(CASES[name], args=tuple(args.split()), grid=shape(grid))
    sizes = case.array_bytes()
    return replace(case, traffic=sum(map(math.prod, zip(sizes, passes or [1] * len(sizes), strict=True))))


def _sizes(scale: Scale) -> dict[str, tuple[str, list[int], list[int]]]:
    """The arguments, the twin's grid, and how often each array must be read or written, unless that is once for all."""
    n, few, side, steps, m, k, tiled, striding = scale
    three, image = f"{n} f32:{n} f32:{n} f32:{n}", f"{side}x{side}"
    images = f"{side} {side} f32:{image} f32:{image}:zeros"
    rows = side * side // _ROW
    table = f"f32:{rows}x{_ROW}"

    def product(element: str, result: str, m: int = m) -> str:
        return f"{m} {m} {k} {element}:{m}x{k} {element}:{k}x{m} {result}:{m}x{m}:zeros"

    return {
        "add_f32": (f"{three}:zeros", [n // 256], []),
        "madd_f32": (three, [n // 256], [1, 1, 2]),
        "mul_i32": (f"{n} u32:{n} u32:{n} u32:{n}:zeros", [n // 256], []),
        "brighten_bgra": (f"{n} 60 u8:{n}x4 u8:{n}x4:zeros", [n // 256], []),
        "dot_i16": (f"{2 * n} i16:{2 * n}:-9..9 i16:{2 * n}:-9..9 i32:1:zeros", [striding], []),
        "hypot_f64": (f"{n // 2} f64:{n // 2} f64:{n // 2} f64:{n // 2}:zeros", [n // 512], []),
        "saxpy": (f"{n} 2.5 f32:{n} f32:{n}", [n // 256], [1, 2]),
        "jacobi": (f"{steps} {images}", [side // 32, side // 8], [steps, steps]),
        "sgemm": (product("f32", "f32"), [m // 16] * 2, []),
        "igemm": (product("i8", "i32"), [m // 16] * 2, []),
        "apply_lut": (f"{4 * few} u8:256 u8:{4 * few} u8:{4 * few}:zeros", [few // 64], []),
        "rust_order_totals": (
            f"{few} 777 f32:777:1..50 u32:{few}:0..776 u8:{few}:1..20 f32:{few}:zeros",
            [few // 256],
            [],
        ),
        "grid_stride_add": (f"{three}:zeros", [striding], []),
        "shared_transpose": (images, [side // 32] * 2, []),
        "block_sum": (f"{2 * n} f32:{2 * n}:0..1 f32:1:zeros", [striding], []),
        "pair_sums": (f"{few} f32:{few} f32:{few}:zeros", [few // 128], []),
        "histogram": (f"{8 * few} u8:{8 * few} u32:256:zeros", [striding], []),
        "tiled_matmul": (product("f32", "f32", tiled), [tiled // 16] * 2, []),
        "row_median": (f"{few // 8} 19 f32:{few // 8}x19 f32:{few // 8}:zeros", [few // 1024], []),
        "fragment_matmul": (product("f16", "f32"), [m // 32, m // 16], []),
        "rust_block_max": (f"{2 * few} i32:{2 * few} i32:{few // 64}:zeros", [few // 64], []),
        "matvec": (f"{side} {side} f32:{image} f32:{side} f32:{side}", [side // 8], []),
        "softmax": (f"{rows} {_ROW} {table}:-8..8 {table}:zeros", [rows // 8], []),
        "layernorm": (f"{rows} {_ROW} {table} f32:{_ROW} f32:{_ROW} {table}:zeros", [rows // 8], []),
        "transpose": (images, [side // 32] * 2, []),
        "byte_histogram": (f"{8 * few} u8:{8 * few} i32:256:zeros", [striding // 4], []),
        "stencil": (images, [side // 128, side // 32], []),
        "byte_blur": (f"{side} {side} u8:{image}x3 u8:{image}x3:zeros", [3 * side // 128, side // 64], []),
    }
