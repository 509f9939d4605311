"""A line on standard error that shows what a long command is doing. Only a terminal gets it."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

QUIET_SECONDS = 1.0
_WIDTH = 60
_BLANK = f"\r{'':{_WIDTH}}\r"  # spaces, since not every terminal knows escape codes

_lock = threading.Lock()
_showing = threading.Event()


@contextmanager
def show_progress(activity: str) -> Iterator[None]:
    """Counts the seconds, since no one can know how long a Wasm function will take. It leaves nothing on the screen."""
    if not sys.stderr.isatty():
        yield
        return
    done = threading.Event()
    ticker = threading.Thread(target=_tick, args=(activity, done), daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
        _erase()


def say(message: str) -> None:
    """Prints a message that the progress line cannot run into."""
    with _lock:
        _erase()
        print(f"tensorwasm: {message}", file=sys.stderr)


def _tick(activity: str, done: threading.Event) -> None:
    start = time.monotonic()
    while not done.wait(QUIET_SECONDS):
        line = f"tensorwasm: {activity}, {time.monotonic() - start:.0f} s"
        with _lock:
            _showing.set()
            print(f"\r{line:.{_WIDTH}}", end="", file=sys.stderr, flush=True)


def _erase() -> None:
    if _showing.is_set():
        _showing.clear()
        print(_BLANK, end="", file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.2f} {unit}"
