"""`tensorwasm run` and `tensorwasm compare`."""

from __future__ import annotations

import io
import json
import sys
from argparse import Namespace
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from .. import wasm
from ..errors import Trap, UsageError, missing_export, printable
from ..options import Options
from ..program import Program, choose_device, compile_for_export
from ..reference.compare import compare
from ..reference.report import Report
from ..reference.tolerance import check_given
from ..runtime.devices import describe_device, is_auto, resolve_device
from ..runtime.function import check_use
from ..runtime.imports.linking import link
from ..runtime.instance import Instance
from ..runtime.shapes import LaunchShape
from ..runtime.values import DTYPES, NDArray, describe_array
from .arguments import parse_arguments, parse_globals
from .files import load_saved, ptx_in, read_input, write_file
from .progress import say, show_progress

_ELEMENTS_SHOWN = 8


def run_command(request: Namespace) -> None:
    program = program_for(request)
    device, args = prepare(request, program)
    with (
        progress_of(program, f"running on {device}"),
        program.instantiate(device, request.imports, seed=request.seed) as instance,
    ):
        typed = run_and_save(request, instance, args)
    for type_, value in typed:
        print(_show_array(value) if request.map else _show_value(type_, value))
    if not request.map:
        for name, array in _arrays_among(args).items():
            print(f"{name}: {_show_array(array)}")


def run_and_save(request: Namespace, instance: Instance, args: list[Any]) -> list[tuple[str, Any]]:
    """Gives each result with its type."""
    shape, arrays = LaunchShape.if_given(request.grid, request.block, request.map), _arrays_among(args)
    function = instance.function(request.export)
    try:
        results = function.map_columns(args) if request.map else function.run(args, shape)
    except Trap:
        _save(request.save, arrays)
        raise
    typed: list[tuple[str, Any]] = list(zip(function.signature.results, results, strict=False))
    _save(request.save, arrays | {f"result{i}": _as_array(*result) for i, result in enumerate(typed)})
    return typed


def compare_command(request: Namespace) -> bool:
    check_given(rtol=request.rtol, atol=request.atol)
    program = program_for(request)
    device, args = prepare(request, program)
    report = compare_as_asked(request, program, device, args)
    save_outputs(request, args, report)
    print(json.dumps(report.to_plain()) if request.json else report)
    return report.match


def compare_as_asked(request: Namespace, program: Program, device: str, args: list[Any]) -> Report:
    """With --json, what the module prints goes to standard error, so that standard output is one object."""
    how = {name: getattr(request, name) for name in ("grid", "block", "map", "imports", "rtol", "atol", "seed")}
    with (
        progress_of(program, f"comparing {device} with wasmtime"),
        redirect_stdout(sys.stderr if request.json else sys.stdout),
    ):
        return compare(program, request.export, *args, device=device, **how)


def progress_of(program: Program, activity: str) -> AbstractContextManager[None]:
    """There is none for a module that uses the standard streams, since the line would run into its text."""
    functions = program.manifest.declarations.functions
    called = (functions[request.index].imported for request in program.manifest.requests if request.kind == "import")
    uses_streams = any(source and source.name in ("fd_read", "fd_write") for source in called)
    return nullcontext() if uses_streams else show_progress(activity)


def save_outputs(request: Namespace, args: list[Any], report: Report) -> None:
    _save(request.save, _arrays_among(args) | report.outputs)


def prepare(request: Namespace, program: Program) -> tuple[str, list[Any]]:
    """The device is announced last, so that what is wrong with the input is the only message.

    It also gives the request its `imports`.
    """
    shape = LaunchShape.if_given(request.grid, request.block, request.map)
    functions = program.manifest.exported_functions()
    if request.export not in functions:
        raise missing_export(request.export, {name: function.shown_signature for name, function in functions.items()})
    function = functions[request.export]
    hinted = function.launch is not None and bool(program.manifest.declarations.functions[function.index].launch_hint)
    check_use(request.export, function, len(request.args), launching=shape is not None or hinted)
    args = parse_arguments(request.args, function.signature, request.seed, request.map, function.parameters)
    request.imports = parse_globals(request.globals, program.manifest.declarations)
    link(program.manifest.declarations, request.imports, program.options)

    device = choose_device(request.device)
    if device.startswith("cuda") and is_auto(request.device):
        say(f"running on {describe_device(device)}")
    return device, args


def program_for(request: Namespace) -> Program:
    LaunchShape.if_given(request.grid, request.block, request.map)
    Options.of(**request.options)  # so that a wrong shape or option is refused before the input is waited for
    content = read_input(request)
    if (ptx := ptx_in(content)) is None:
        device = resolve_device(request.device)
        options = {"no_maps": not request.map} | request.options
        with show_progress("compiling"):
            return compile_for_export(wasm.load(content), request.export, device, options)
    if request.command != "run":
        raise UsageError(f"{request.command} needs the Wasm module, for wasmtime to run; this is PTX")
    return load_saved(ptx, request.options)


def _arrays_among(args: list[Any]) -> dict[str, NDArray]:
    return {f"arg{position}": arg for position, arg in enumerate(args) if isinstance(arg, np.ndarray)}


def _as_array(type_: str, value: Any) -> NDArray:
    if type_ == "v128":
        return np.frombuffer(value, np.uint32)
    return np.asarray(value, DTYPES[type_]) if type_ in DTYPES else np.asarray(_show_value(type_, value))


def _show_value(type_: str, value: Any) -> str:
    if type_ == "v128":
        return f"0x{value[::-1].hex()}"
    if type_.endswith("ref"):
        return "null" if value is None else repr(value)
    return str(DTYPES[type_].type(value))


def _show_array(array: NDArray) -> str:
    half = _ELEMENTS_SHOWN // 2
    whole = array.size <= _ELEMENTS_SHOWN
    elements = array.flat[:] if whole else [*array.flat[:half], "...", *array.flat[-half:]]
    return printable(f"{describe_array(array.dtype, array.shape)} = [{', '.join(map(str, elements))}]")


def _save(folder: str | None, arrays: Mapping[str, NDArray]) -> None:
    if folder is None:
        return
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the folder {printable(folder)}: {error.strerror}") from None
    for name, array in arrays.items():
        content = io.BytesIO()
        # The format has no name for bf16 or the 8-bit floats, so those are saved as their bits.
        np.save(content, array.view(f"u{array.itemsize}") if array.dtype.type.__module__ != "numpy" else array)
        write_file(Path(folder, f"{name}.npy"), content.getvalue())
