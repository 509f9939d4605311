"""The recorded figures, and whether new ones are worse."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

PATH = Path(__file__).with_name("recorded.json")

# The share by which a figure may exceed its record. The two estimates move with the solver's choice among equal fits.
_SLACK = {"machine_instructions": 0.02, "memory_waits": 0.02}
_USUAL_SLACK = 0.005  # which thread wins an atomic can change a few counts; too little for one register


def read() -> dict[str, Any]:
    """Sections: "counts" and "estimates" by case, and "compile", "host" and "gpu" where they were measured."""
    return json.loads(PATH.read_bytes()) if PATH.exists() else {"counts": {}, "estimates": {}}


def write(record: Mapping[str, Any]) -> None:
    PATH.write_text(json.dumps(record, indent=1) + "\n", "utf-8")


def regressions(name: str, figures: Mapping[str, float], record: Mapping[str, Any]) -> Iterator[str]:
    if name not in record["counts"]:
        yield f"{name} has no record"
        return
    for figure, value in figures.items():
        if value > (before := record["counts"][name]["ours"][figure]) * (1 + _SLACK.get(figure, _USUAL_SLACK)):
            yield f"{name}: {figure.replace('_', ' ')} rose from {before:,} to {value:,}"
