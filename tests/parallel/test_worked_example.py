"""The architecture page shows what the compiler really prints for its example."""

import re
import shlex
from pathlib import Path

from tensorwasm.cli import main

PAGE = (Path(__file__).parents[2] / "docs" / "internals" / "architecture.md").read_text(encoding="utf-8")


def block(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def without_offsets(text):
    return re.sub("@0x[0-9a-f]+", "@", text)


def test_the_schedule_is_as_shown(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("rows.c").write_text(block("c"))
    assert main(shlex.split(re.search("`tensorwasm (inspect rows.c .*?)`", PAGE)[1])) == 0
    assert without_offsets(capsys.readouterr().out) == without_offsets(block("text"))
