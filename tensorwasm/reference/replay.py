"""Gives both sides of a comparison the same host: it runs for the device, and is replayed for wasmtime.

Whatever a host function does to its instance is a call of a method of the machine. Each is recorded, and made again on
wasmtime's machine, where it must have the same outcome. So what the host has read, such as printed bytes, is compared,
and an export that it has called is checked too.
"""

from __future__ import annotations

import collections
import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, cast

import numpy as np

from ..abi.declarations import Declarations
from ..errors import Trap, printable
from ..runtime.arrays.gpu_array import on_host
from ..runtime.machine import HostFunction, Machine
from ..runtime.values import from_bits
from .report import Mismatch, Report

_RECORDED = frozenset(("read", "write", "grow_memory", "hide", "get_global", "set_global", "call", "launch", "map"))
_MOST_KEPT_BYTES = 1 << 16  # of a read; a longer one is compared by its digest
_SHOWN_BYTES = 40


class Diverged(BaseException):
    """Ends wasmtime's run, since the host has no answer for it. The report has the mismatch."""


@dataclass
class _Step:
    method: str
    args: tuple[Any, ...]  # for a read, its size stands for the buffer
    outcome: Any = None


@dataclass
class _Call:
    function: int
    args: list[int]
    steps: list[_Step] = field(default_factory=list)
    results: Sequence[int] = ()
    error: BaseException | None = None


class Replay:
    def __init__(self, report: Report, declarations: Declarations) -> None:
        self._report = report
        self._declarations = declarations
        self._calls: collections.deque[_Call] = collections.deque()  # in the order that they began
        self._replayed = 0

    def record_on(self, device: Machine) -> Machine:
        """Gives the machine that the instance is to use."""
        recorder = _Recorder(device)
        _wrap_functions(device, functools.partial(self._record, recorder))
        return cast(Machine, recorder)

    def replay_on(self, reference: Machine) -> Machine:
        _wrap_functions(reference, self._replay)
        return reference

    def _record(
        self, recorder: _Recorder, index: int, function: HostFunction, _: Machine, args: Sequence[int]
    ) -> Sequence[int]:
        self._calls.append(call := _Call(index, list(args)))
        recorder.running.append(call)
        try:
            call.results = function(cast(Machine, recorder), args)
        except BaseException as error:
            call.error = error
            raise
        finally:
            recorder.running.pop()
        return call.results

    def _replay(self, index: int, _: HostFunction, machine: Machine, args: Sequence[int]) -> Sequence[int]:
        self._replayed += 1
        where, made = f"host call number {self._replayed}", _Call(index, list(args))
        call = self._calls.popleft() if self._calls else None
        if call is None or (call.function, call.args) != (made.function, made.args):
            self._diverge(Mismatch(where, self._shown(call), self._shown(made)))
        for step in call.steps:
            step_args = (*step.args[:2], memoryview(bytearray(step.args[2]))) if step.method == "read" else step.args
            try:
                outcome = _outcome(step.method, step_args, getattr(machine, step.method)(*step_args))
            except Exception as error:
                outcome = _failure(error)
            if outcome != step.outcome:
                self._diverge(_mismatch(f"{where}, {self._shown(call)}", step, outcome))
        if call.error:
            raise call.error
        return call.results

    def _diverge(self, mismatch: Mismatch) -> NoReturn:
        self._report.mismatches.append(mismatch)
        raise Diverged

    def conclude(self) -> None:
        if self._calls:
            where = f"host call number {self._replayed + 1}"
            self._report.mismatches.append(Mismatch(where, self._shown(self._calls[0]), self._shown(None)))

    def _shown(self, call: _Call | None) -> str:
        if call is None:
            return "no such call"
        declared = self._declarations.functions[call.function]
        assert declared.imported
        args = ", ".join(map(_shown_value, declared.signature.params, call.args))
        return printable(f"{declared.imported.module}.{declared.imported.name}({args})")


def _wrap_functions(machine: Machine, wrapper: Callable[..., Sequence[int]]) -> None:
    functions = machine.linkage.functions
    wrapped = {index: functools.partial(wrapper, index, function) for index, function in functions.items()}
    machine.linkage = replace(machine.linkage, functions=wrapped)


class _Recorder:
    """Stands in for the device's machine, and notes what is done to it while a host function runs."""

    def __init__(self, machine: Machine) -> None:
        self.running: list[_Call] = []
        self._machine = machine

    def __getattr__(self, name: str) -> Any:
        if self.running and name in _RECORDED:
            return functools.partial(self._do, name)
        return getattr(self._machine, name)

    def _do(self, method: str, *args: Any) -> Any:
        self.running[-1].steps.append(step := _Step(method, _kept(method, args)))
        try:
            result = getattr(self._machine, method)(*args)
        except Exception as error:
            step.outcome = _failure(error)
            raise
        step.outcome = _outcome(method, args, result)
        return result


def _kept(method: str, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """With copies of the buffers, which their owner may use again."""
    match method:
        case "read":
            return *args[:2], args[2].nbytes
        case "write":
            return *args[:2], bytes(args[2])
        case "map":
            return *args[:2], [np.array(on_host(column)) for column in args[2]]
    return args


def _outcome(method: str, args: tuple[Any, ...], result: Any) -> Any:
    match method:
        case "read":
            return bytes(args[2]) if args[2].nbytes <= _MOST_KEPT_BYTES else _digest(args[2])
        case "map":
            return [_digest(column) for column in result]
    return result


def _digest(content: Any) -> str:
    return f"bytes with the SHA-256 {hashlib.sha256(content).hexdigest()}"


def _failure(error: Exception) -> str:
    return f"a trap, {error.kind}" if isinstance(error, Trap) else type(error).__name__


def _mismatch(where: str, step: _Step, reference: Any) -> Mismatch:
    device = step.outcome
    if step.method != "read":
        return Mismatch(f"{where}, its {step.method.replace('_', ' ')} of {step.args[0]}", str(device), str(reference))
    address = step.args[1]
    if isinstance(device, bytes) and isinstance(reference, bytes):
        first = next(at for at, pair in enumerate(zip(device, reference, strict=True)) if pair[0] != pair[1])
        start = max(first - _SHOWN_BYTES // 2, 0)
        address += start
        device, reference = (content[start : start + _SHOWN_BYTES] for content in (device, reference))
    return Mismatch(f"{where}, what it read at {address:#x}", str(device), str(reference))


def _shown_value(type_: str, bits: int) -> str:
    """Floats have their bits too, since two NaNs look alike."""
    if type_.startswith("i"):
        return str(from_bits(type_, bits))
    return f"{from_bits(type_, bits)!s} ({bits:#x})" if type_ in ("f32", "f64") else f"{bits:#x}"
