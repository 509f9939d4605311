"""Stops a function for the host, and carries on with it in a later launch.

Every `Suspend` of a function shares one way out, which saves each register that is live at any of them. `Resume` loads
those again and jumps to where it stopped. A frame for each place would be smaller, but large functions stop in hundreds
of places, and their frames would be a third of the code.

A function's frame lies in the context record. It has those registers, and the number of the place.
"""

from __future__ import annotations

from collections.abc import Iterator

from .. import abi
from ..ir import ops
from ..ir.core import Inst
from .code import Code, address, selects
from .control import return_words, word_classes

_PLACE, _WAY_OUT = "%stopped_at", "$suspend"
_SLOT_BYTES = {"b64": 8, "b32": 4, "pred": 4}  # widest first, so that each is aligned


def _label(place: int) -> str:
    return f"$resume{place}"


@selects(ops.Suspend)
def _suspend(code: Code, op: ops.Suspend, inst: Inst) -> None:
    place = code.allocation.suspensions[inst]
    code.move("b32", _PLACE, place)
    code.op("bra", _WAY_OUT)
    code.place(_label(place))


@selects(ops.Resume)
def _resume(code: Code, op: ops.Resume, inst: Inst) -> None:
    """A function has just one, so this also writes the way out."""
    if not (places := code.allocation.suspensions.values()):  # they have turned out to be dead code
        code.op("exit")
        return
    code.named[_PLACE] = "b32"
    slots = list(_new_frame(code))
    with code.out_of_line(_WAY_OUT):
        for kind, register, slot in slots:
            if kind == "pred":
                code.op("st.global.b32", slot, code.compute("selp.b32", 1, 0, register))
            else:
                code.op(f"st.global.{kind}", slot, register)
        return_words(code, [int(number == 0) for number, _ in enumerate(word_classes(code.function.results))])
    for kind, register, slot in slots:
        if kind == "pred":
            code.op("setp.ne.s32", register, code.compute("ld.global.b32", slot), 0)
        else:
            code.op(f"ld.global.{kind}", register, slot)
    table = code.new_label()
    code.op(f"{table}: .branchtargets", *map(_label, places))
    code.op("brx.idx", code.compute("min.u32", _PLACE, len(places) - 1), table)


def _new_frame(code: Code) -> Iterator[tuple[str, str, str]]:
    """Makes room at the end of the context record. Gives each register with its class and its address."""
    unit, context = code.unit, code.ambient(abi.CONTEXT)
    saved = code.allocation.saved
    for kind, size in _SLOT_BYTES.items():
        for register in (_PLACE, *saved[kind]) if kind == "b32" else saved[kind]:
            yield kind, register, address(context, unit.context_bytes)
            unit.context_bytes += size
    unit.context_bytes = abi.round_up(unit.context_bytes, abi.SLOT)
