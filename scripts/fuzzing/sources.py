"""From a seed to a module."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from random import Random

from . import (
    adjacent,
    affine,
    c_nests,
    carried,
    dependent,
    idioms,
    interrupted,
    loops,
    nests,
    products,
    proofs,
    smith,
    sweeps,
)
from .case import Case
from .programs import Program, Theme
from .threads import Kernel, Mapped, WithStack
from .tools import why_no_clang

Source = Callable[[Random], Case]

_ALL = "i32 i64 f32 f64 v128"


def _themed(kind: type[Program], types: str, statements: str, operators: str = "", helpers: int = 0) -> Source:
    return lambda rng: kind(Theme(types, operators, statements, helpers), rng).case()


SOURCES: dict[str, Source] = {
    "loops": loops.generate,
    "nests": nests.generate,
    "affine": affine.generate,
    "dependent": dependent.generate,
    "products": products.generate,
    "proofs": proofs.generate,
    "idioms": idioms.generate,
    "carried": carried.generate,
    "c": c_nests.generate,
    "adjacent": adjacent.generate,
    "sweeps": sweeps.generate,
    "smith": smith.generate,
    "memory": _themed(Program, _ALL, "load load load store store store bulk grow assign branch loop"),
    "simd": _themed(Program, "v128 v128 v128 v128 i32 i64", "assign assign assign assign load store branch loop"),
    "floats": _themed(
        Program, "f32 f32 f64 v128", "assign assign assign shuffle load store set_global branch loop", r"f\d\d|select"
    ),
    "control": _themed(Program, _ALL, "assign shuffle branch loop block switch multi_value leave leave"),
    "calls": _themed(Program, _ALL, "call call call grow table assign store set_global branch loop", helpers=3),
    "map": _themed(Mapped, _ALL, "assign assign load shuffle branch loop switch leave call", helpers=1),
    "stack": _themed(WithStack, _ALL, "load load store store bulk set_global call branch loop", helpers=1),
    "kernel": _themed(Kernel, _ALL, "meet meet meet load store set_global call branch loop leave", helpers=1),
}
_LATER = ("affine", "dependent", "adjacent", "sweeps", "products")
_ROUND = (*(source for source in SOURCES if source not in _LATER), "loops", "smith", "affine", "dependent", "adjacent")
TURNS = (*_ROUND * 3, "dependent", "idioms", "products", "sweeps", "sweeps")  # the last are slow

# Launches and maps are no nests, and only wasmtime can run the last two.
HOSTED_SOURCES: dict[str, Source] = {
    **{name: source for name, source in SOURCES.items() if name not in ("proofs", "map", "stack", "kernel")},
    "interrupted": interrupted.generate,
    "proposals": lambda rng: smith.generate(rng, is_hosted=True),
}
_HOSTED_ROUND = (
    *(source for source in HOSTED_SOURCES if source not in _LATER),
    *("interrupted", "nests", "c", "interrupted", "affine", "dependent", "adjacent"),
)
HOSTED_TURNS = (*_HOSTED_ROUND * 4, "products")
_HOSTED_EVERY = 4  # seeds. It shares no factor with the length of either list of turns


def why_missing(source: str) -> str | None:
    """Why this machine cannot make the source's modules, if it cannot."""
    return why_no_clang() if source in ("c", "adjacent", "sweeps") else None


def is_hosted(seed: int, source: str | None) -> bool:
    """Unless all modules are to be."""
    return source not in SOURCES if source else seed % _HOSTED_EVERY == 0


def source_of(seed: int, hosted: bool) -> str:
    """A missing source gives its seeds to the nests written in WAT, so that every other seed keeps its module."""
    turns = HOSTED_TURNS if hosted else TURNS
    source = turns[seed % len(turns)]
    return "nests" if why_missing(source) else source


def generate(seed: int, source: str) -> Case:
    rng = Random(seed)
    return replace((SOURCES | HOSTED_SOURCES)[source](rng), timed=rng.random() < 0.1, order=rng.randrange(100))
