"""The commands and their flags."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from .._version import __version__
from ..errors import UsageError, printable
from .help import ARGUMENTS, OVERVIEW, examples

# The fields of `Options`, as flags.
_OPTIONS: dict[str, dict[str, Any]] = {
    "arch": {"metavar": "sm_80", "help": "the target; by default sm_80, or when running on a GPU, its own"},
    "fast_math": {"action": "store_true", "help": "let floats differ from Wasm's, and long fp8 sums lose bits"},
    "unchecked": {"action": "store_true", "help": "drop the bounds checks, and with them the sandbox"},
    "serial": {"action": "store_true", "help": "keep every loop of a call on one thread"},
    "require_parallel": {"action": "store_true", "help": "refuse an export whose main work would be serial"},
    "no_maps": {"action": "store_true", "help": "compile each export only to be called, which is quicker"},
    "tf32": {"action": "store_true", "help": "run loops that multiply f32 matrices on tensor cores, in tf32"},
    "timeout": {"metavar": "SECONDS", "type": float, "help": "end a longer run with a trap"},
    "memory": {"choices": ["managed", "device"], "help": "where a GPU keeps linear memory (default: managed)"},
    "engine": {"choices": ["auto", "wmma", "mma", "wgmma"], "help": "the tensor instructions of a matmul"},
    "tile": {"metavar": "BMxBNxBK:WARPS_MxWARPS_N", "help": "the work of one block of a matmul; :STAGES may follow"},
    "max_memory": {"metavar": "SIZE", "help": "how far each memory may grow, as in 512MiB"},
    "heap_size": {"metavar": "SIZE", "help": "how far a module may grow its memory while arrays lie in it"},
    "stack_size": {"metavar": "SIZE", "help": "the C stack of each thread in a launch or map"},
    "stack_pointer": {"metavar": "GLOBAL", "help": "the name or index of the C stack pointer, if it is not found"},
}

_INPUT = "a .wasm or .wat module, or a .c, .cpp, .zig or .rs file"
_NEGATIVE_NUMBER = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **settings)
        self._negative_number_matcher = _NEGATIVE_NUMBER  # argparse's own would take -1e3 and -inf for flags

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{printable(message)} (see `{self.prog} --help`)")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The options of the compiler are gathered in `options`, with only those that were given."""
    argv = list(argv)
    description = "Compiles WebAssembly to PTX, runs it, and compares it with wasmtime."
    top = _Parser(prog="tensorwasm", description=description, epilog=OVERVIEW)
    top.add_argument("--version", action="version", version=f"tensorwasm {__version__}")
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, *notes: str) -> argparse.ArgumentParser:
        epilog = "\n\n".join([*notes, examples(name)])
        parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary, epilog=epilog)
        parser.set_defaults(command=name)
        parser.add_argument("input", metavar="IN", help=f"{_INPUT}, or - for standard input")
        _add_options(parser)
        return parser

    summary = "run a WASI program as `wasmtime run` does, with its hot loops on the GPU"
    hosted = commands.add_parser("exec", help=summary, description=summary, epilog=examples("exec"))
    _add_exec_flags(hosted, "exec")
    _add_compile_flags(command("compile", "write the PTX for a module; this needs no GPU"))
    _add_run_flags(command("run", "run an export of a module, or of PTX that compile wrote", ARGUMENTS))
    compare = command("compare", "run an export on a device and under wasmtime, and compare", ARGUMENTS)
    _add_compare_flags(compare)
    compare.add_argument("--exec", action="store_true", help="compare a whole program instead; it takes exec's flags")
    bench = command("bench", "check an export against wasmtime, then time it on a GPU or count it on sim", ARGUMENTS)
    _add_compare_flags(bench)
    bench.add_argument("--runs", metavar="N", type=_runs, default=15, help="timed runs, after a warm-up (default: 15)")
    profile = command(
        "profile", "show where the time of an export goes, loop by loop; with no GPU, as an estimate", ARGUMENTS
    )
    _add_run_flags(profile)
    _add_profile_flags(profile)
    profile.add_argument("--exec", action="store_true", help="profile a whole program instead; it takes exec's flags")
    inspect = command("inspect", "show each export's kind, what is parallel and why, registers and shared memory")
    inspect.add_argument("--json", action="store_true", help="print the report as one JSON object")
    inspect.add_argument("--schedule", action="store_true", help="print each loop's schedule and dependence graph")
    inspect.add_argument("--all-loops", action="store_true", help="list the loops of libc and other libraries too")
    summary = "list the tensor-core instructions that can be compiled for an architecture"
    features = commands.add_parser("features", help=summary, description=summary)
    features.set_defaults(command="features")
    features.add_argument("--arch", metavar="sm_80", default="sm_80", help="the architecture (default: sm_80)")
    features.add_argument("--json", action="store_true", help="print them as one JSON object")
    summary = "check what is installed and which device would be used, and say how to fix it"
    commands.add_parser("doctor", help=summary, description=summary).set_defaults(command="doctor")
    summary = "print the folder that holds tensorwasm.h and tensorwasm.rs"
    commands.add_parser("include", help=summary, description=summary).set_defaults(command="include")
    summary = "copy the samples that the examples use into a folder"
    samples = commands.add_parser("samples", help=summary, description=summary)
    samples.set_defaults(command="samples")
    samples.add_argument("folder", metavar="DIR", nargs="?", default="wat_samples", help="by default, wat_samples")

    # Only a command's own parser can take flags between its arguments.
    if argv[:1] == ["exec"]:
        request = _parse_program(hosted, argv[1:])
    elif argv[:1] == ["compare"] and (at := _place_of_exec(argv)):
        summary = "run a WASI program hosted and under plain wasmtime, and compare its output, files and exit status"
        compared = _Parser(prog="tensorwasm compare --exec", description=summary)
        _add_exec_flags(compared, "compare --exec")
        compared.add_argument("--json", action="store_true", help="print the result as one JSON object")
        request = _parse_program(compared, [*argv[1:at], *argv[at + 1 :]])
    elif argv[:1] == ["profile"] and (at := _place_of_exec(argv)):
        profiled = _Parser(prog="tensorwasm profile --exec", description="show where the time of a WASI program goes")
        _add_exec_flags(profiled, "profile --exec")
        _add_profile_flags(profiled)
        request = _parse_program(profiled, [*argv[1:at], *argv[at + 1 :]])
    elif argv and argv[0] in commands.choices:
        request = commands.choices[argv[0]].parse_intermixed_args(_with_cflags_joined(argv[1:]))
    else:
        request = top.parse_args(argv)
    request.options = {name: value for name in _OPTIONS if (value := getattr(request, name, None)) is not None}
    if request.options.get("stack_pointer", "").isdecimal():
        request.options["stack_pointer"] = int(request.stack_pointer)
    return request


def _with_cflags_joined(argv: Sequence[str]) -> list[str]:
    """argparse would take the value in `--cflags -O2` for a flag of ours."""
    joined: list[str] = []
    for word in argv:
        joined.append(f"{joined.pop()}={word}" if joined[-1:] == ["--cflags"] else word)
    return joined


def _place_of_exec(argv: Sequence[str]) -> int | None:
    return argv.index("--exec") if "--exec" in argv else None


def _parse_program(parser: argparse.ArgumentParser, argv: Sequence[str]) -> argparse.Namespace:
    """All that follows the program is its own, even a `--`, which argparse would drop."""
    takes_value = {flag for action in parser._actions if action.nargs != 0 for flag in action.option_strings}
    end = 0
    while end < len(argv) and argv[end].startswith("-") and argv[end] not in ("-", "--"):
        end += 2 if argv[end] in takes_value else 1
    end += 2 if argv[end : end + 1] == ["--"] else 1
    request = parser.parse_args(_with_cflags_joined(argv[:end]))
    request.args = list(argv[end:])
    return request


def _add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("compiler options")
    group.add_argument(
        "--cflags", metavar="FLAGS", action="append", default=[], help="more flags for the compiler of a source file"
    )
    for option, settings in _OPTIONS.items():
        group.add_argument(f"--{option.replace('_', '-')}", default=None, **settings)


def _add_exec_flags(parser: argparse.ArgumentParser, command: str) -> None:
    parser.set_defaults(command=command)
    parser.add_argument("input", metavar="APP", help=_INPUT)
    parser.add_argument("args", metavar="ARG", nargs="*", default=[], help="its arguments: all that follows APP")
    parser.add_argument("--dir", metavar="HOST[::GUEST]", action="append", default=[], help="give it this folder")
    parser.add_argument("--env", metavar="NAME[=VALUE]", action="append", default=[], help="give it this variable")
    parser.add_argument(
        "--offload",
        choices=["auto", "always", "never"],
        default="auto",
        help="which loops go to the GPU: those that should gain (the default), all that can, or none",
    )
    parser.add_argument("--report", metavar="FILE", help="write there, as JSON, what ran where and why")
    parser.add_argument("--exact-nans", action="store_true", help="make NaNs canonical on the CPU too, which is slower")
    parser.add_argument("--device", metavar="D", help="auto (the default), cuda, cuda:N, sim or wasmtime")
    parser.add_argument("--seed", metavar="N", type=_seed, default=0, help="for the thread order on sim")
    _add_options(parser)


def _add_compile_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="OUT", default="-", help="by default, standard output")
    parser.add_argument("--export", metavar="NAME", action="append", help="compile only this export; may be repeated")
    parser.add_argument(
        "--emit", choices=["ptx", "ir", "cubin", "wasm"], default="ptx", help="what to write (default: ptx)"
    )
    parser.add_argument("--dump-after", metavar="PASS", help="write the IR after this pass instead, or after each: all")


def _add_run_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("export", metavar="EXPORT", help="the function's name")
    parser.add_argument("args", metavar="ARG", nargs="*", default=[], help="its arguments")
    parser.add_argument("--grid", metavar="X[,Y[,Z]]", type=_sizes, help="launch a kernel on so many blocks")
    parser.add_argument("--block", metavar="X[,Y[,Z]]", type=_sizes, help="of so many threads")
    parser.add_argument("--map", action="store_true", help="apply it to each element of its array arguments")
    parser.add_argument(
        "--global",
        dest="globals",
        metavar="MODULE.NAME=VALUE",
        action="append",
        default=[],
        help="the value of an imported global; may be repeated",
    )
    parser.add_argument("--device", metavar="D", help="auto (the default), cuda, cuda:N, sim or wasmtime")
    parser.add_argument("--seed", metavar="N", type=_seed, default=0, help="for made arrays, and thread order on sim")
    parser.add_argument("--save", metavar="DIR", help="write the arrays and results there, as argN.npy and resultN.npy")


def _add_compare_flags(parser: argparse.ArgumentParser) -> None:
    _add_run_flags(parser)
    parser.add_argument("--rtol", metavar="R", type=float, help="relative tolerance, where floats may be inexact")
    parser.add_argument("--atol", metavar="A", type=float, help="absolute tolerance, likewise")
    parser.add_argument("--json", action="store_true", help="print the report as one JSON object")


def _add_profile_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the profile as one JSON object")
    parser.add_argument("--trace", metavar="FILE", help="write a timeline there, which Perfetto opens")


def _sizes(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d{1,20}( *, *\d{1,20}){0,2}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not X, X,Y or X,Y,Z")
    return tuple(map(int, text.split(",")))


def _runs(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,8}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 999999999")
    return int(text)


def _seed(text: str) -> int:
    if not re.fullmatch(r"\d{1,18}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of up to 18 digits")
    return int(text)
