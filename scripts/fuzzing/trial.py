"""One seed's work: make its module, compare it with wasmtime, damage it, and keep whatever fails."""

from __future__ import annotations

import contextlib
import re
import signal
import traceback
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

from tensorwasm.errors import TensorWasmWarning, printable
from tensorwasm.ptx.assembler import assemble

from . import damage, differential, hosted, sources
from .case import Case

_HANG_SECONDS = 60
_DAMAGED_COPIES = 3


class Hang(Exception):
    pass


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)  # of the modules that were compiled whole
    hosted: Counter[str] = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)


def run_seed(
    seed: int, source: str | None, device: str, assembles: bool, folder: Path, all_hosted: bool, is_quick: bool
) -> Tally:
    is_hosted = all_hosted or sources.is_hosted(seed, source)
    source = source or sources.source_of(seed, is_hosted)
    try:
        if is_hosted:
            return _try_hosted(seed, source, device, assembles, folder)
        return _try_seed(seed, source, device, assembles, folder, is_quick)
    except Exception as error:  # making a module, or a form of it to damage, uses the product too
        error.add_note(f"This was the seed {seed} of the source {source}.")
        raise


def _try_hosted(seed: int, source: str, device: str, assembles: bool, folder: Path) -> Tally:
    tally = Tally(hosted=Counter(modules=1))
    case = replace(sources.generate(seed, source), hosted=True)
    try:
        with guarded():
            tally.hosted.update(hosted.check(case, device, assembles))
    except Exception as error:
        tally.failures.append(_keep(folder / f"hosted-{source}-{seed}.wat", str(case).encode(), error))
    return tally


def _try_seed(seed: int, source: str, device: str, assembles: bool, folder: Path, is_quick: bool) -> Tally:
    tally = Tally(Counter(modules=1))
    case = sources.generate(seed, source)
    try:
        with guarded():
            outcome = differential.check(case, device, verifies=not is_quick)
            if assembles:
                assemble(outcome.program.ptx, outcome.program.options.arch)
    except Exception as error:
        tally.failures.append(_keep(folder / f"{source}-{seed}.wat", str(case).encode(), error))
        return tally
    tally.counts.update(
        finished=outcome.returned > 0,
        parallel=outcome.parallel > 0,
        parallel_calls=outcome.parallel,
        multiplied=outcome.multiplied,
        launches=outcome.launches,
        proven=outcome.proven,
        edges=outcome.edges,
        cut_short=outcome.cut_short,
        calls=outcome.returned + outcome.trapped,
        traps=outcome.trapped,
    )
    if is_quick:
        return tally

    rng = Random(seed)
    form = rng.choice(list(damage.FORMS))
    for copy, content in enumerate(damage.damaged(form, case, outcome.program, rng, _DAMAGED_COPIES)):
        tally.counts["damaged"] += 1
        try:
            with guarded():
                damage.read(form, content)
        except Exception as error:
            tally.failures.append(_keep(folder / f"damaged-{source}-{seed}-{copy}.{form}", content, error))
    return tally


def symptom(case: Case, device: str, seconds: int = _HANG_SECONDS) -> str | None:
    """How the case fails, without the details that change as it shrinks."""
    try:
        with guarded(seconds):
            (hosted.check if case.hosted else differential.check)(case, device)
    except differential.Mismatch as error:
        return "a different trap" if str(error).startswith("the trap") else "a different state"
    except Exception as error:
        return f"{type(error).__name__}: {re.sub(r'[0-9]+', 'N', str(error))[:30]}"
    return None


@contextlib.contextmanager
def guarded(seconds: int = _HANG_SECONDS) -> Iterator[None]:
    """Turns a hang into an exception, and hushes the warnings that odd modules earn."""

    def give_up(*_: object) -> None:
        raise Hang(f"still running after {seconds} seconds")

    usual = signal.signal(signal.SIGALRM, give_up)
    signal.alarm(seconds)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TensorWasmWarning)
            yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, usual)


def _keep(path: Path, content: bytes, error: Exception) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.with_suffix(".txt").write_text("".join(traceback.format_exception(error)), errors="backslashreplace")
    return f"{path}: {type(error).__name__}: {printable(error):.400}"
