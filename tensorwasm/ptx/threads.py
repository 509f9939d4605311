"""Special registers, barriers, and the instructions that a warp runs together."""

from __future__ import annotations

from ..ir import ops
from ..ir.core import Inst, TensorWasmOp
from ..ir.types import BITS
from .code import Code, selects

_SPECIAL_REGISTERS = {
    "lane_id": "%laneid",
    "thread_id": "%tid",
    "block_id": "%ctaid",
    "block_dim": "%ntid",
    "grid_dim": "%nctaid",
}
_TEMPLATES: dict[type[TensorWasmOp], str] = {
    ops.Barrier: "barrier.sync 0",  # unlike bar.sync, it lets threads arrive at different instructions
    ops.Fence: "fence.sc.gpu",
    ops.Clock: "mov.u64 d, %globaltimer",
    ops.WarpSync: "bar.warp.sync 0xffffffff",
    ops.LanesSync: "bar.warp.sync a",
    ops.FunnelShift: "shf.r.wrap.b32 d, a, b, c",
    ops.WarpVote: "vote.sync.ballot.b32 d, a, b",
}
_SHUFFLES = {"idx": ("idx", 31), "xor": ("bfly", 31), "down": ("down", 31), "up": ("up", 0)}  # and the last lane


@selects(*_TEMPLATES)
def _from_template(code: Code, op: TensorWasmOp, inst: Inst) -> None:
    names = [*zip("d", inst.results, strict=False), *zip("abc", inst.args, strict=False)]
    code.run(_TEMPLATES[type(op)], **{name: code.one(value) for name, value in names})


@selects(ops.GridQuery)
def _grid_query(code: Code, op: ops.GridQuery, inst: Inst) -> None:
    query, dot, axis = op.name.partition(".")
    code.op("mov.u32", code.one(inst.result), _SPECIAL_REGISTERS[query] + dot + axis)


@selects(ops.WarpRead)
def _warp_read(code: Code, op: ops.WarpRead, inst: Inst) -> None:
    (mode, last), (value, lane, mask) = _SHUFFLES[op.mode], map(code.one, inst.args)
    code.op(f"shfl.sync.{mode}.b32", code.one(inst.result), value, lane, last, mask)


@selects(ops.WarpAgrees)
def _warp_agrees(code: Code, op: ops.WarpAgrees, inst: Inst) -> None:
    kind = f"b{BITS[op.type]}"
    value = code.in_register(code.one(inst.args[0]), kind)
    code.run(f"match.all.sync.{kind} t, a, 0xffffffff; setp.ne.s32 d, t, 0", d=code.one(inst.result), a=value)
