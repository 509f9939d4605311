"""What a module is given through WASI. It gets the standard streams, and nothing else that is not named here."""

from __future__ import annotations

import os
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import wasmtime

from ..errors import UsageError, printable
from .declarations import Function, Signature, ValueType

MODULES = PREVIEW_1, UNSTABLE = ("wasi_snapshot_preview1", "wasi_unstable")
# The older one lays out the arguments of these in another way, or numbers them so. The rest are the same in both.
OTHERWISE_IN_UNSTABLE = ("fd_filestat_get", "fd_seek", "path_filestat_get", "poll_oneoff")

SUBSCRIPTION = struct.Struct("<QB7xI4xQQH6x")  # user data, kind, clock or descriptor, time, precision, flags
CLOCK_EVENT, READ_EVENT = range(2)
REALTIME, MONOTONIC = range(2)
IS_ABSOLUTE = 1

# The parameters of each function: "i" is an i32, and "I" an i64. All but `proc_exit` give an error number.
PARAMETERS = {
    **dict.fromkeys(["fd_close", "fd_datasync", "fd_sync", "proc_exit", "proc_raise"], "i"),
    **dict.fromkeys(["args_get", "args_sizes_get", "environ_get", "environ_sizes_get", "clock_res_get"], "ii"),
    **dict.fromkeys(["fd_fdstat_get", "fd_fdstat_set_flags", "fd_filestat_get", "fd_prestat_get"], "ii"),
    **dict.fromkeys(["fd_renumber", "fd_tell", "random_get", "sock_shutdown"], "ii"),
    **dict.fromkeys(["fd_prestat_dir_name", "sock_accept"], "iii"),
    **dict.fromkeys(["path_create_directory", "path_remove_directory", "path_unlink_file"], "iii"),
    **dict.fromkeys(["fd_read", "fd_write", "poll_oneoff"], "iiii"),
    **dict.fromkeys(["path_filestat_get", "path_symlink", "sock_send"], "iiiii"),
    **dict.fromkeys(["path_readlink", "path_rename", "sock_recv"], "iiiiii"),
    **dict.fromkeys(["fd_pread", "fd_pwrite", "fd_readdir"], "iiiIi"),
    **dict.fromkeys(["fd_allocate", "fd_fdstat_set_rights"], "iII"),
    **dict.fromkeys(["fd_advise", "fd_filestat_set_times"], "iIIi"),
    "clock_time_get": "iIi",
    "fd_filestat_set_size": "iI",
    "fd_seek": "iIii",
    "path_filestat_set_times": "iiiiIIi",
    "path_link": "iiiiiii",
    "path_open": "iiiiiIIii",
    "sched_yield": "",
}
_TYPES: dict[str, ValueType] = {"i": "i32", "I": "i64"}


def signature(name: str) -> Signature:
    return Signature(tuple(_TYPES[letter] for letter in PARAMETERS[name]), () if name == "proc_exit" else ("i32",))


def whole_arguments(name: str, args: Sequence[int]) -> Sequence[int]:
    """Joins each i64 that has come as its two halves."""
    if len(args) == len(PARAMETERS[name]):
        return args
    halves = iter(args)
    return [next(halves) if letter == "i" else next(halves) | next(halves) << 32 for letter in PARAMETERS[name]]


def is_function(function: Function) -> bool:
    """Whether it is an import of WASI's, with its right type. Emscripten may pass each i64 as two i32."""
    source = function.imported
    if not source or source.module not in MODULES or source.name not in PARAMETERS:
        return False
    wanted = PARAMETERS[source.name]
    letters = "".join({"i32": "i", "i64": "I"}.get(type_, "?") for type_ in function.signature.params)
    results = signature(source.name).results
    return letters in (wanted, wanted.replace("I", "ii")) and function.signature.results == results


@dataclass(frozen=True)
class Wasi:
    """`args` start with the program's name. `dirs` maps each folder of the host to the path that the module sees."""

    args: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    dirs: Mapping[str | os.PathLike[str], str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.args, str) or not isinstance(self.args, Sequence):
            raise UsageError(f"WASI's args are a list of strings, not {self.args!r:.60}")
        if not isinstance(self.env, Mapping) or not isinstance(self.dirs, Mapping):
            raise UsageError('WASI\'s env and dirs are dicts, as in env={"NAME": "value"} and dirs={".": "."}')
        for text in (*self.args, *self.env, *self.env.values(), *self.dirs.values()):
            if not isinstance(text, str) or "\0" in text or any("\ud800" <= char <= "\udfff" for char in text):
                raise UsageError(f"WASI takes strings of UTF-8 text with no null character, not {text!a:.60}")
        for folder in self.dirs:
            if not isinstance(folder, str | os.PathLike) or not os.path.isdir(folder):
                raise UsageError(f"there is no folder {printable(folder)} to give to the module")


class Streams(NamedTuple):
    """Files to take the place of the standard streams."""

    stdin: str
    stdout: str | None = None  # as for the next, the process's own
    stderr: str | None = None


def define(linker: wasmtime.Linker, store: wasmtime.Store) -> None:
    """wasmtime's own WASI, under its older name too. The linker lets later definitions replace these."""
    linker.allow_shadowing = True
    linker.define_wasi()
    for name in PARAMETERS.keys() - OTHERWISE_IN_UNSTABLE:
        linker.define(store, UNSTABLE, name, linker.get(store, PREVIEW_1, name))


def configure(given: Wasi, streams: Streams | None = None) -> wasmtime.WasiConfig:
    """For wasmtime's own WASI."""
    config = wasmtime.WasiConfig()
    config.argv, config.env = list(given.args), list(given.env.items())
    for name, path in zip(Streams._fields, streams or [None] * 3, strict=True):
        if path:
            setattr(config, f"{name}_file", path)
        else:
            getattr(config, f"inherit_{name}")()
    for folder, seen_as in given.dirs.items():
        try:
            config.preopen_dir(os.fspath(folder), seen_as)
        except (wasmtime.WasmtimeError, UnicodeError):
            raise UsageError(f"cannot open the folder {printable(folder)} for the module") from None
    return config
