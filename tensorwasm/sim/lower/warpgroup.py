"""wgmma and setmaxnreg."""

from __future__ import annotations

import functools

from .. import tensor_cores
from ..errors import PtxError
from ..fragments import ELEMENT_BITS, Matrix, permanent
from ..native import warpgroup
from ..native.descriptors import BAND
from ..native.dialect import Array
from ..native.products import Product
from .builder import Builder
from .forms import Modifiers, form
from .operands import group_count, integer, is_literal, vector
from .steps import add_step, source


def _require_hopper(b: Builder) -> None:
    if b.context.target != "sm_90a":
        raise PtxError("this instruction needs sm_90a")


@form(r"setmaxnreg\.(?:inc|dec)\.sync\.aligned\.u32")
def set_registers(b: Builder) -> None:
    """There is no register file to share out."""
    _require_hopper(b)
    if integer(*b.operands(1)) not in range(24, 257, 8):
        raise PtxError("the count must be a multiple of 8 from 24 to 256")
    add_step(b, warpgroup.converge, 0, [])


@form(r"wgmma\.fence\.sync\.aligned")
def fence(b: Builder) -> None:
    _require_hopper(b)
    b.operands(0)
    b.register_fences.append(add_step(b, warpgroup.fence, 0, []))


def finish_fences(b: Builder) -> None:
    """Only at the end of a function is it known which registers its products use."""
    for step in b.register_fences:
        step.places, step.detail = Array.of(list(b.fenced_places)), len(b.fenced_places)


@form(r"wgmma\.commit_group\.sync\.aligned")
def commit(b: Builder) -> None:
    _require_hopper(b)
    b.operands(0)
    add_step(b, warpgroup.commit, 0, [])


@form(r"wgmma\.wait_group\.sync\.aligned")
def wait(b: Builder) -> None:
    _require_hopper(b)
    add_step(b, warpgroup.wait, group_count(*b.operands(1)), [])


def _registers(b: Builder, operand: str, count: int) -> list[int]:
    places = [b.slot(b.register(name, "b32", False)) for name in vector(operand, count)]
    b.fenced_places |= dict.fromkeys(places)
    return places


def _choice(operand: str, *choices: int) -> int:
    if integer(operand) not in choices:
        raise PtxError(f"expected {' or '.join(map(str, choices))}, not {operand}")
    return integer(operand)


@functools.cache
def _record(product: Product, **fields: int) -> warpgroup.Wgmma:
    return permanent(warpgroup.Wgmma(product=product, **fields))


@form(r"wgmma\.mma_async\.sync\.aligned\.m64n(\d+)k(\d+)(\..+)")
def multiply(b: Builder, n: str, k: str, text: str) -> None:
    _require_hopper(b)
    modifiers = Modifiers(text)
    d_type, a_type, b_type = (modifiers.require(*ELEMENT_BITS) for _ in "dab")
    option = modifiers.take("satfinite")
    modifiers.finish()
    is_float = d_type != "s32"
    if int(n) not in range(BAND, 257, BAND) or (not is_float and int(n) > 32 and int(n) % 16):
        raise PtxError(f"wgmma has no n{n} with .{d_type}")
    # Each warp's share of eight columns lies in its registers as in mma.
    kinds = zip("abcc", (a_type, b_type, d_type, d_type), ("row", "col", "row", "row"), strict=True)
    matrices = tuple(Matrix("mma", role, f"m16n8k{k}", element, layout) for role, element, layout in kinds)
    product = tensor_cores.product("wgmma", matrices, option, None, b.context.architecture)

    in_registers = any(operand[0] == "{" for operand in b.instruction.operands[1:2])
    in_shared_memory = 1 if in_registers else 2
    transpose_flags = in_shared_memory if ELEMENT_BITS[a_type] == 16 else 0
    d, a, descriptor, scale, *immediates = b.operands((6 if is_float else 4) + transpose_flags)
    signs = [_choice(operand, 1, -1) for operand in immediates[:2]]
    transposes = [_choice(operand, 0, 1) for operand in immediates[2:]]
    a_transposed = transposes[0] if len(transposes) == 2 else 0
    b_transposed = transposes[-1] if transposes else 0
    bands = int(n) // BAND
    record = _record(
        product,
        bands=bands,
        registers=bands * product.d.registers,
        a_registers=product.a.registers * in_registers,
        a_transposed=a_transposed,
        b_transposed=b_transposed,
        negated=len(set(signs)) == 2,
    )
    places = _registers(b, d, record.registers)
    places.append(source(b, str(_choice(scale, 0, 1)), "b32") if is_literal(scale) else source(b, scale, "pred"))
    places.append(source(b, descriptor, "b64"))
    places += _registers(b, a, record.a_registers) if in_registers else [source(b, a, "b64")]
    add_step(b, warpgroup.multiply, record, places)
