from collections.abc import Container

from . import reductions
from .evolution import Evolution
from .iteration import Carried
from .reasons import Serial, StaysSerial


def find_reductions(evolution: Evolution, replayed: Container[Carried], fast_math: bool) -> list[reductions.Reduction]:
    found = reductions.find_reductions(evolution, replayed, fast_math)
    if isinstance(found, Serial):
        raise StaysSerial(found.reason)
    return found
