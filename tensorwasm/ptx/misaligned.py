"""Loads and stores that are in bounds but may have any alignment, as a vector of bytes has beside its neighbour.

A load takes the aligned words that hold its bytes. Memory is whole words, so they are in bounds too. A store may touch
only its own bytes, so those at its two ends go singly.
"""

from __future__ import annotations

from itertools import pairwise

from ..ir.words import WORD
from .code import Code, Operand, Words, address


def load(code: Code, space: str, size: int, data: Words, pointer: str, signed: bool) -> None:
    first = code.compute("and.b64", pointer, -WORD, kind="b64")
    last = code.compute("and.b64", code.compute("add.s64", pointer, size - 1, kind="b64"), -WORD, kind="b64")
    places = [*(address(first, at) for at in range(0, size, WORD)), address(last)]
    words = [code.compute(f"ld{space}.b32", place) for place in places]
    shift = code.compute("shl.b32", code.compute("cvt.u32.u64", pointer), 3)
    parts = (code.scratch(), code.scratch()) if size == 8 else data
    for part, pair in zip(parts, pairwise(words), strict=True):
        code.op("shf.r.wrap.b32", part, *pair, shift)
    if size == 8:
        code.op("mov.b64", *data, parts)
    elif size == 2:
        code.op("cvt.s32.s16" if signed else "cvt.u32.u16", *data, *data)


def store(code: Code, space: str, size: int, data: Words, pointer: str) -> None:
    def store_bytes(base: str, start: int, word: Operand, count: Operand) -> None:
        for at in range(WORD - 1 if isinstance(count, str) else count):
            byte = code.compute("shr.u32", word, 8 * at)
            guard = f"@{code.compute('setp.gt.u32', count, at, kind='pred')} " if isinstance(count, str) else ""
            code.op(f"{guard}st{space}.u8", address(base, start + at), byte)

    if size == 2:
        store_bytes(pointer, 0, data[0], size)
        return
    if size == 8:
        whole, data = code.in_register(data[0], "b64"), (code.scratch(), code.scratch())
        code.op("mov.b64", data, whole)
    low = code.compute("cvt.u32.u64", pointer)
    head, tail = (code.compute("and.b32", bits, WORD - 1) for bits in (code.compute("neg.s32", low), low))
    aligned, shift = code.compute("mad.wide.u32", head, 1, pointer, kind="b64"), code.compute("shl.b32", head, 3)
    *words, rest = (code.compute("shf.r.wrap.b32", *pair, shift) for pair in pairwise((*data, 0)))
    store_bytes(pointer, 0, data[0], head)
    for number, word in enumerate(words):
        code.op(f"st{space}.b32", address(aligned, WORD * number), word)
    store_bytes(aligned, size - WORD, rest, tail)
    code.op(f"@{code.compute('setp.eq.u32', tail, 0, kind='pred')} st{space}.b32", address(aligned, size - WORD), rest)
