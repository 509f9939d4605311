"""Runs the commands of one .wast file. Each module is compiled to PTX for the device, or else runs hosted."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import struct
import subprocess
import sysconfig
import tempfile
import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from spec_values import matches, show, to_bits

from tensorwasm import pipeline, wasm
from tensorwasm.abi.declarations import Declarations, Import
from tensorwasm.errors import Error, InvalidModule, TensorWasmWarning, Trap, Unsupported, UsageError, printable
from tensorwasm.hosted.machine import HostedMachine
from tensorwasm.hosted.process import Engine
from tensorwasm.hosted.settings import Settings
from tensorwasm.options import Options
from tensorwasm.ptx.assembler import assemble
from tensorwasm.runtime.devices import native_arch, open_device
from tensorwasm.runtime.machine import ImportedMemory, ImportedTable, Linkage, Machine
from tensorwasm.runtime.ptx_machine import PtxMachine
from tensorwasm.wasm.validation import validate_for

Command = dict[str, Any]

LINKING = "cross-module linking"
EXECUTION_ASSERTIONS = ("assert_return", "assert_trap", "assert_exhaustion")

# What the host module "spectest" exports, besides functions that print.
_SPECTEST: dict[str, Any] = {
    "memory": ImportedMemory(1, 2),
    "shared_memory": ImportedMemory(1, 2),
    "table": ImportedTable(10, 20),
    "table64": ImportedTable(10, 20),
    "global_i32": 666,
    "global_i64": 666,
    "global_f32": int.from_bytes(struct.pack("<f", 666.6), "little"),
    "global_f64": int.from_bytes(struct.pack("<d", 666.6), "little"),
}
_IMPORT_LINE = re.compile(r'\s*\(import "spectest" "\w+" (\(.*\))\)')
_PROPOSAL = re.compile(r"the ((?:(?!the ).)+ proposal)")


@dataclass
class Tally:
    outcomes: Counter[tuple[str, str]] = field(default_factory=Counter)  # (command type, "passed" or a reason to skip)
    failures: list[str] = field(default_factory=list)

    def add(self, other: Tally) -> None:
        self.outcomes += other.outcomes
        self.failures += other.failures


class Skip(Exception):
    pass


class Failure(Exception):
    pass


@dataclass
class Instance:
    """`obstacle` is why the commands on it cannot pass."""

    machine: Machine | None = None
    exports: dict[str, int] = field(default_factory=dict)
    obstacle: Skip | Failure | None = None


def run_file(path: Path, device: str, assembles: bool, is_hosted: bool = False) -> Tally:
    tally = Tally()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", TensorWasmWarning)
        try:
            commands = json.loads(wasm_tools("json-from-wast", str(path), "--wasm-dir", folder))["commands"]
        except Failure as failure:
            return Tally(failures=[f"{path}: {failure}"])
        script = (HostedScript if is_hosted else Script)(Path(folder), device, assembles)
        for command in commands:
            try:
                script.run(command)
                tally.outcomes[command["type"], "passed"] += 1
            except Skip as reason:
                tally.outcomes[command["type"], str(reason)] += 1
            except Exception as error:  # a crash in the compiler is one failure, and the run goes on
                tally.failures.append(f"{path}:{command['line']}: {command['type']}: {_explain(error)}")
    return tally


class Script:
    def __init__(self, folder: Path, device: str, assembles: bool) -> None:
        self._folder, self._device, self._assembles = folder, device, assembles
        self._instances: dict[str | None, Instance] = {}  # by name; None is the latest
        self._registered: dict[str, Instance] = {}
        self._definitions: dict[str | None, Command] = {}

    def run(self, command: Command) -> None:
        handlers: dict[str, Callable[[Command], object]] = {
            "module": lambda command: self._start(command, command.get("name")),
            "module_definition": self._define,
            "module_instance": lambda c: self._start(self._definitions[c.get("module")], c.get("instance")),
            "register": lambda c: self._registered.update({c["as"]: self._instances[c.get("name")]}),
            "action": self._act,
            "assert_return": self._assert_return,
            "assert_trap": lambda command: _assert_trap(self._act, command),
            "assert_exhaustion": lambda command: _assert_trap(self._act, command),
            "assert_uninstantiable": lambda command: _assert_trap(self._instantiate, command),
            "assert_invalid": self._assert_rejected,
            "assert_malformed": self._assert_rejected,
        }
        if command["type"] == "assert_unlinkable":
            raise Skip(LINKING)
        if command["type"] == "assert_exception":
            raise Skip("the exceptions proposal")
        if command["type"] not in handlers:
            raise Failure("this runner does not know that command")
        handlers[command["type"]](command)

    def _define(self, command: Command) -> None:
        self._definitions[command.get("name")] = self._definitions[None] = command
        self._load(command)

    def _start(self, command: Command, name: str | None) -> None:
        self._instances[name] = self._instances[None] = failed = Instance(obstacle=Failure("its module failed"))
        try:
            self._instances[name] = self._instances[None] = self._instantiate(command)
        except Skip as reason:
            failed.obstacle = reason
            raise

    def _load(self, command: Command) -> wasm.Module:
        try:
            return wasm.load((self._folder / command["filename"]).read_bytes())
        except Unsupported as error:
            if proposal := _PROPOSAL.search(str(error)):
                raise Skip(proposal[0]) from None
            raise

    def _instantiate(self, command: Command) -> Instance:
        module = self._load(command)
        if exporters := {wanted.module for wanted in _imports(module.declarations)} - {"spectest"}:
            for name in exporters & self._registered.keys():  # the importer would have changed their state
                self._registered[name].obstacle = self._registered[name].obstacle or Skip(LINKING)
            raise Skip(LINKING)
        return Instance(self._machine(module), {export.name: export.index for export in module.declarations.exports})

    def _machine(self, module: wasm.Module) -> Machine:
        if any(function.imported for function in module.declarations.functions):
            module = wasm.load(_with_silent_prints(module.binary))
        options = Options(arch=native_arch(self._device) or "sm_80")
        built = pipeline.build(pipeline.lower(module.binary), options)
        if self._assembles:
            assemble(built.ptx, options.arch)
        machine = PtxMachine(built.ptx, built.manifest, open_device(self._device), _spectest(module.declarations))
        if module.declarations.start is not None:
            machine.call(module.declarations.start, ())
        return machine

    def _act(self, command: Command) -> list[int]:
        action = command["action"]
        instance = self._instances[action.get("module")]
        if instance.obstacle:
            raise type(instance.obstacle)(*instance.obstacle.args)
        assert instance.machine
        index = instance.exports[action["field"]]
        if action["type"] == "get":
            return [instance.machine.get_global(index)]
        return instance.machine.call(index, [to_bits(value) for value in action["args"]])

    def _assert_return(self, command: Command) -> None:
        results, expected = self._act(command), command["expected"]
        if len(results) != len(expected) or not all(map(matches, expected, results)):
            action = command["action"]
            raise Failure(
                f"{action['field']}({', '.join(map(show, action.get('args', ())))}) "
                f"gave {', '.join(map(hex, results))}, not {', '.join(map(show, expected))}"
            )

    def _assert_rejected(self, command: Command) -> None:
        with contextlib.suppress(InvalidModule):
            self._load(command)
            raise Failure(f"accepted a module that is wrong: {command['text']}")


class HostedScript(Script):
    """Every loop gets a guard, and is offloaded if it can be."""

    def _load(self, command: Command) -> wasm.Module:
        binary = wasm.read_binary((self._folder / command["filename"]).read_bytes())
        validate_for(Engine().make(), binary)
        return wasm.decode(binary)

    def _machine(self, module: wasm.Module) -> Machine:
        settings = Settings(self._device, offload="always", exact_nans=True)
        process, offloader = settings.make(module.binary, takes_arrays=True, is_interruptible=False, is_reported=False)
        if process.unhooked_reason.startswith("wasmtime refused"):
            raise Failure(process.unhooked_reason)
        prints = {i: lambda *_: () for i, function in enumerate(module.declarations.functions) if function.imported}
        machine = HostedMachine(process, offloader, replace(_spectest(module.declarations), functions=prints))
        machine.start()
        return machine

    def _act(self, command: Command) -> list[int]:
        try:
            return super()._act(command)
        except Unsupported:
            raise Skip("references that cannot cross to the host") from None


def wasm_tools(*arguments: str, stdin: bytes = b"") -> str:
    program = shutil.which("wasm-tools", path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    if not program:
        raise UsageError("wasm-tools is missing; install TensorWasm with its `dev` extra")
    done = subprocess.run([program, *arguments], input=stdin, capture_output=True, check=False)
    if done.returncode:
        raise Failure(f"wasm-tools {arguments[0]}: {' '.join(done.stderr.decode(errors='replace').split())}")
    return done.stdout.decode()


def _assert_trap(run: Callable[[Command], object], command: Command) -> None:
    kind = re.sub(r" \d+$", "", command["text"])  # the reference interpreter adds an element's index
    try:
        run(command)
    except Trap as trap:
        if trap.kind != kind:
            raise Failure(f"trapped with {trap.kind!r}, not {kind!r}") from None
    else:
        raise Failure(f"did not trap with {kind!r}")


def _imports(module: Declarations) -> list[Import]:
    spaces = (module.functions, module.memories, module.tables, module.globals)
    return [item.imported for space in spaces for item in space if item.imported]


def _spectest(module: Declarations) -> Linkage:
    def supplied(space: tuple[Any, ...]) -> dict[int, Any]:
        return {index: _SPECTEST[item.imported.name] for index, item in enumerate(space) if item.imported}

    return Linkage(supplied(module.memories), supplied(module.tables), supplied(module.globals))


def _with_silent_prints(binary: bytes) -> bytes:
    """Makes each imported function an empty one. Coming straight after the other imports, each keeps its index."""
    lines = wasm_tools("print", stdin=binary).splitlines()
    imports = {number: match[1] for number, line in enumerate(lines) if (match := _IMPORT_LINE.fullmatch(line))}
    prints = {number: item for number, item in imports.items() if item.startswith("(func")}
    end = max(imports) + 1
    head = [line for number, line in enumerate(lines[:end]) if number not in prints]
    return "\n".join([*head, *prints.values(), *lines[end:]]).encode()


def _explain(error: Exception) -> str:
    if isinstance(error, Failure):
        return printable(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    origin = "" if isinstance(error, Error) else f" ({Path(frame.filename).name}:{frame.lineno})"
    return f"{type(error).__name__}: {printable(error):.400}{origin}"
