"""What a module is given through WASI. It gets the standard streams, and nothing else that is not named here."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .errors import UsageError, printable

MODULES = ("wasi_snapshot_preview1", "wasi_unstable")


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
