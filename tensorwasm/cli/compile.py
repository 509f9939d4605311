"""`tensorwasm compile`."""

from __future__ import annotations

import atexit
import gc
import sys
from argparse import Namespace

from .. import pipeline, wasm
from ..errors import UsageError
from ..options import Options
from ..program import compile_module
from .files import STANDARD_STREAM, ptx_in, read_input, refuse_to_overwrite, write_file
from .progress import show_progress

_ALL = "all"
_BINARY = {"cubin": "a cubin", "wasm": "a Wasm module"}


def compile_command(request: Namespace) -> None:
    atexit.register(gc.freeze)  # or Python spends as long on tidying up as a small module takes to compile
    options = Options.of(exports=request.export, **request.options)
    if request.emit in _BINARY and request.output == STANDARD_STREAM and sys.stdout.isatty():
        raise UsageError(f"{_BINARY[request.emit]} is not text; name a file for it with -o")
    if request.emit == "ir" and request.export and not request.dump_after:
        raise UsageError("the IR is of the whole module, so --emit ir takes no --export")
    if request.emit == "wasm" and request.export:
        raise UsageError("--emit wasm writes the whole module, so it takes no --export")
    if request.dump_after:
        _check_dump(request.dump_after, request.emit)
    content = read_input(request)
    if ptx_in(content):
        raise UsageError("this is already PTX; `tensorwasm run` takes it as it is")
    refuse_to_overwrite(request.output, request.input)
    with show_progress("compiling"):
        if request.dump_after:
            output = _dump(wasm.load(content), options, request.dump_after)
        else:
            output = _emit(content, options, request.emit)
    if request.output == STANDARD_STREAM:
        sys.stdout.buffer.write(output)
    else:
        write_file(request.output, output)


def _check_dump(wanted: str, form: str) -> None:
    if form in _BINARY:
        raise UsageError(f"--dump-after writes IR, so it takes no --emit {form}")
    if wanted not in (names := [*pipeline.pass_names(), _ALL]):
        raise UsageError(f"there is no pass {wanted!r}; --dump-after takes one of these, in order: {', '.join(names)}")


def _dump(module: wasm.Module, options: Options, wanted: str) -> bytes:
    """Stops after the pass, so the dump is there even if a later pass would refuse the module."""
    lowered, dumps = pipeline.lower_module(module), []
    for name in pipeline.stages(lowered, options):
        if wanted in (name, _ALL):
            dumps.append(f"; after {name}\n{lowered}")
        if wanted == name:
            break
    return "\n".join(dumps).encode()


def _emit(content: bytes, options: Options, form: str) -> bytes:
    if form == "wasm":
        return wasm.read_binary(content)
    module = wasm.load(content)
    if form == "ir":
        return str(pipeline.lower_module(module)).encode()
    ptx = compile_module(module, options).ptx
    if form == "cubin":
        from ..ptx.assembler import assemble

        return assemble(ptx, options.arch).image
    return ptx.encode()
