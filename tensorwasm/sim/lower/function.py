"""Walks a function's instructions, and wraps their code in the switch that resumes it."""

from __future__ import annotations

from ..errors import PtxError
from ..native.state import Frame, Stop, Thread
from ..parser import Body, Instruction, Label, Signature, at_line
from ..segments import Plan, branch_targets
from .builder import Builder, Context, Lowered
from .control import branch, label_name, receive_variables, return_
from .forms import rule_for
from .profiling import Logger, LoneCounter
from .steps import MNEMONICS, finish_steps
from .warpgroup import finish_fences


def lower_function(
    context: Context, signature: Signature, body: Body, plan: Plan, *, is_entry: bool, is_lone: bool, optimise: bool
) -> Lowered:
    """The plan is empty unless the simulator profiles."""
    b = Builder(context, signature, is_entry=is_entry, optimise=optimise)
    if plan.starts:
        b.recorder = LoneCounter(b) if is_lone else Logger(b)
    opening = len(b.lines)
    b.start("start")
    if not is_entry:
        receive_variables(b, signature.parameters)
    labels = {label.position: label for label in body.labels}
    loop_heads = _loop_heads(body)
    for position, instruction in enumerate(body.instructions):
        if position in labels or instruction.guard or not instruction.opcode.startswith(MNEMONICS):
            finish_steps(b)
        if position in labels:
            _start_label(b, labels[position], position in loop_heads)
        if segment := plan.starts.get(position):
            b.recorder.enter(segment)
        try:
            _lower_instruction(b, instruction)
        except PtxError as error:
            raise at_line(instruction.line, f"{error}: `{instruction}`") from None
    finish_steps(b)
    finish_fences(b)
    if len(body.instructions) in labels:
        _start_label(b, labels[len(body.instructions)], False)
    return_(b)
    b.end("unreachable")

    cases = " ".join(f"i64 {number}, label %{label}" for number, label in enumerate(b.resumes, 1))
    prologue = [
        "(ptr %thread, ptr noalias %frame) nounwind {",
        "%thread.address = ptrtoint ptr %thread to i64",
        *b.lines[:opening],
        f"%resume.at = getelementptr i8, ptr %frame, i64 {Frame.OFFSETS['resume']}",
        "%resume = load i64, ptr %resume.at",
        f"switch i64 %resume, label %start [{cases}]" if cases else "br label %start",
    ]
    b.result.text = "\n".join([*prologue, *b.lines[opening:], "}"])
    b.result.declarations = b.declarations
    b.result.instructions = len(body.instructions)
    return b.result


def _loop_heads(body: Body) -> set[int]:
    """The targets of backward branches. Every cycle has one, however tangled the control flow."""
    branches = enumerate(body.instructions)
    return {target for position, branch in branches for target in branch_targets(branch) if target <= position}


def _start_label(b: Builder, label: Label, is_loop_head: bool) -> None:
    name = label_name(label)
    b.end(f"br label %{name}")
    b.start(name)
    if is_loop_head:
        spent = b.load("%thread", Thread.OFFSETS["count"]).view("s") > b.load("%thread", Thread.OFFSETS["limit"])
        b.end(f"br {spent}, label %{name}.pause, label %{name}.body")
        b.start(f"{name}.pause")
        b.stop(Stop.PAUSE, resume=name)
        b.start(f"{name}.body")


def _lower_instruction(b: Builder, instruction: Instruction) -> None:
    b.instruction = instruction
    b.uncounted += 1
    rule, groups = rule_for(instruction.opcode)
    if instruction.guard is None or rule is branch:
        rule(b, *groups)
        return
    condition = b.read(instruction.guard, "pred")
    taken, skipped, after = map(b.new_label, ("guarded", "skipped", "after"))
    b.end(f"br {condition}, label %{taken}, label %{skipped}")
    b.start(taken)
    rule(b, *groups)
    finish_steps(b)
    b.end(f"br label %{after}")
    b.start(skipped)
    b.recorder.skip()
    b.end(f"br label %{after}")
    b.start(after)
