"""What a module is given through WASI. It gets the standard streams, and nothing else that is not named here."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import wasmtime

from .declarations import Function
from .errors import UsageError, printable

MODULES = ("wasi_snapshot_preview1", "wasi_unstable")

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


def is_function(function: Function) -> bool:
    """Whether it is an import of WASI's, with its right type. Emscripten may pass each i64 as two i32."""
    source = function.imported
    if not source or source.module not in MODULES or source.name not in PARAMETERS:
        return False
    wanted = PARAMETERS[source.name]
    letters = "".join({"i32": "i", "i64": "I"}.get(type_, "?") for type_ in function.signature.params)
    results = () if source.name == "proc_exit" else ("i32",)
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
    stdout: str
    stderr: str


def configure(given: Wasi, streams: Streams | None = None) -> wasmtime.WasiConfig:
    """For wasmtime's own WASI."""
    config = wasmtime.WasiConfig()
    config.argv, config.env = list(given.args), list(given.env.items())
    if streams:
        config.stdin_file, config.stdout_file, config.stderr_file = streams
    else:
        config.inherit_stdin()
        config.inherit_stdout()
        config.inherit_stderr()
    for folder, seen_as in given.dirs.items():
        try:
            config.preopen_dir(os.fspath(folder), seen_as)
        except (wasmtime.WasmtimeError, UnicodeError):
            raise UsageError(f"cannot open the folder {printable(folder)} for the module") from None
    return config
