"""A *step* is one request, as the host has served it, and what a later one must have in common with it.

What the host does depends only on the request's *key*, and on what its inspectors find. The key is the request's
number, and the arguments that the host has looked at: the version, the counts, and any inputs that a test has read. The
other inputs, such as a step's number or a coefficient, only pass through to the kernels, and may change.

Where a loop's guard has made the whole test, the count decides only the size of the grid. So once that count drifts,
the step is made *elastic*: its grid has threads to spare, and it serves a range of counts. A nest's teams suit the
length of its rows too, so its guard puts that into the version, roughly.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ... import abi
from ...abi.declarations import VALUE_BYTES
from ...abi.loop_launch import LoopLaunch
from ...abi.manifest import Request
from ..launcher import Launcher
from ..recording import Action, Queued, Recording

ROWS = abi.MAILBOX + abi.ROWS * abi.SLOT

_WORD = 2**64 - 1
_SPARE_BLOCKS, _SPARE_SHARE = 256, 8  # of an elastic grid: so many cost next to nothing, or one in so many
_MOST_ELASTIC = 2**31  # iterations, since the number of a spare thread must fit 32 bits too

Key = tuple[tuple[int, int, int], ...]  # 64-bit words of the context record: each an offset, a mask and a value


@dataclass(frozen=True, eq=False)
class Step:
    """Whenever the context record matches the `key`, the host would take these actions and give this reply.

    A launch has only its own arguments if the rest are the loop's inputs. If the step has a range of `rows`, its first
    argument and the reply are for each row.
    """

    key: Key
    actions: Sequence[Action]
    reply: int
    offset: int | None  # of the loop
    temporaries: Mapping[str, int]
    rows: range | None = None

    @property
    def waits(self) -> bool:
        """If the host serves it."""
        return any(isinstance(action, Queued) and action.undo for action in self.actions)

    def does_as(self, other: Step) -> bool:
        return (self.actions, self.reply, self.temporaries) == (other.actions, other.reply, other.temporaries)


class Steps:
    """Those that a call has recorded."""

    def __init__(self, requests: Sequence[Request], launcher: Launcher, memories: int) -> None:
        self._requests, self._launcher = requests, launcher
        self._lasting_ambients = {abi.CONTEXT, abi.TIMEOUT, abi.STORED_PAGES, abi.WINDOWS}
        self._lasting_ambients |= {name(n) for name in (abi.memory_base, abi.memory_size) for n in range(memories)}
        self._closed_form_inputs: dict[int, set[int]] = {}  # by the request's number
        self._known: dict[Key, Step] = {}
        self._latest_rows: dict[Key, int] = {}  # by a key without them

    def __len__(self) -> int:
        return len(self._known)

    def clear(self) -> None:
        self._known.clear()
        self._latest_rows.clear()

    def find(self, key: Key) -> Step | None:
        rest, rows = _split(key)
        elastic = self._known.get(rest)
        return elastic if elastic and elastic.rows and rows in elastic.rows else self._known.get(key)

    def add(self, key: Key, request: Request, args: Sequence[int], recording: Recording, reply: int) -> Step | None:
        """Gives the step that stands for what was recorded, if the device can repeat that."""
        launch = request.loop_launch
        temporaries = dict(self._launcher.temporaries) if launch and launch.stages else {}
        actions = [_general(each, request, args) if isinstance(each, Queued) else each for each in recording.actions]
        launches = (action for action in actions if isinstance(action, Queued))
        if not recording.is_whole or not all(self._can_repeat(each, temporaries) for each in launches):
            return None
        step, known = Step(key, actions, reply, request.offset or None, temporaries), self.find(key)
        if known and (known.rows or known.does_as(step)):
            return known
        if launch and reply and is_tested_by_guard(request, args):
            step = self._elastic(step, launch) or step
        self._known[step.key] = step
        return step

    def _elastic(self, step: Step, launch: LoopLaunch) -> Step | None:
        """If the last count was near. The levels of a multigrid are not, and are better off with a grid each."""
        (key, rows), (queued,) = _split(step.key), step.actions
        assert isinstance(queued, Queued)
        latest, self._latest_rows[key] = self._latest_rows.get(key, 0), rows
        if not (known := self._known.get(key)) and not _drifts(latest, rows):
            return None
        blocks, (count, lanes) = queued.grid[0], queued.args
        spare = max(rows // _SPARE_SHARE, min(rows * _SPARE_BLOCKS // blocks, 3 * rows))
        is_far = known and known.rows and not known.rows.start - spare <= rows < known.rows.stop + spare
        if is_far or count > _MOST_ELASTIC:
            return None
        if not launch.batch:  # or else its threads stride, and there may be no room for more
            blocks = -(-blocks * (rows + spare) // rows)
        queued = replace(queued, grid=(blocks, 1, 1), args=[count // rows, lanes])
        return replace(step, key=key, actions=[queued], reply=1, rows=range(max(rows - spare, 1), rows + spare + 1))

    def _can_repeat(self, launch: Queued, temporaries: Mapping[str, int]) -> bool:
        """It must use no buffer that may be gone next time. A matmul's kernel must have no way to trap."""
        given = self._lasting_ambients.union(launch.ambients, temporaries)
        ambients = launch.entry.ambients
        return given.issuperset(ambients) and not (launch.is_foreign and abi.CONTEXT in ambients)

    def key(self, number: int, args: Sequence[int], fallback: int) -> Key:
        """A fallback that comes before the request is part of it, since the user has been told of that one."""
        request = self._requests[number - 1]
        words = [(abi.REQUEST, _WORD, number | fallback << 32)]
        for place in self._deciding_arguments(number, args):
            mask = 256 ** VALUE_BYTES[request.params[place]] - 1
            for shift in range(0, mask.bit_length(), 64):
                offset = abi.MAILBOX + place * abi.SLOT + shift // 8
                words.append((offset, mask >> shift & _WORD, args[place] >> shift & _WORD))
        return tuple(words)

    def _deciding_arguments(self, number: int, args: Sequence[int]) -> Sequence[int]:
        request = self._requests[number - 1]
        launch, places = request.loop_launch, range(len(args))
        if is_tested_by_guard(request, args):
            return range(abi.FIRST_INPUT)
        if not launch or launch.matmul:
            return places
        if number not in self._closed_form_inputs:  # their inputs are numbered as the arguments are
            forms = filter(None, (launch.closed_form, launch.gather.closed_form if launch.gather else None))
            self._closed_form_inputs[number] = {place for form in forms for place in form.program.used_inputs}
        read = self._closed_form_inputs[number]
        inspector = launch.inspector if self._launcher.has_launched(request.entries[abi.INSPECT_FIRST]) else None
        tests = [test for test in (inspector, launch.wavefront) if test]
        return [
            place
            for place in places
            if place < abi.FIRST_INPUT or place in read or any(place - abi.FIRST_INPUT not in t.ignored for t in tests)
        ]


def is_tested_by_guard(request: Request, args: Sequence[int]) -> bool:
    return request.loop_launch is not None and args[0] != abi.INSPECT_FIRST


def are_near(key: Key, other: Key) -> bool:
    """Whether one elastic step would serve both. The first must be of a loop."""
    rest, rows = _split(key)
    return key[0] == other[0] and _split(other)[0] == rest and _drifts(_split(other)[1], rows)


def _drifts(latest: int, rows: int) -> bool:
    return 0 < abs(rows - latest) < rows // 4


def _split(key: Key) -> tuple[Key, int]:
    """The rest of it, and its rows."""
    return tuple(word for word in key if word[0] != ROWS), next(value for offset, _, value in key if offset == ROWS)


def _general(launch: Queued, request: Request, args: Sequence[int]) -> Queued:
    """Without the loop's inputs."""
    if not any(launch.entry is own for own in request.entries):
        return replace(launch, is_foreign=True)
    assert launch.args[abi.OWN_ARGUMENTS :] in ([], list(args[abi.FIRST_INPUT :]))
    return replace(launch, args=launch.args[: abi.OWN_ARGUMENTS])
