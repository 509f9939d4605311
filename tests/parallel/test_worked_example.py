"""The architecture page shows what the compiler really prints for its example."""

import re
from pathlib import Path

from fuzzing.tools import compile_c, why_no_clang

from tensorwasm.cli import main

from .. import tools

PAGE = (Path(__file__).parents[2] / "docs" / "internals" / "architecture.md").read_text(encoding="utf-8")


def block(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def without_offsets(text):
    return re.sub("@0x[0-9a-f]+", "@", text)


def test_the_schedule_is_as_shown(tmp_path, capsys):
    tools.require(why_no_clang())
    module = tmp_path / "rows.wasm"
    module.write_bytes(compile_c(block("c"), ["-Os", "-Wl,--export=row_sums"]))
    assert main(["inspect", str(module), "--schedule"]) == 0
    assert without_offsets(capsys.readouterr().out) == without_offsets(block("text"))
