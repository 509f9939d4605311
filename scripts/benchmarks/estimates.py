"""Estimated times of our code, of the twin and of the roofline, all from the cost model of docs/internals/costs.md.

Arrays lie on the device, and a run lasts until the host knows that it has ended. So each side pays for its launches
and for at least one wait, and ours for whatever else its timeline shows.
"""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from tensorwasm.abi.costs import Gpu
from tensorwasm.runtime.costs.cost_model import estimate, estimate_streaming
from tensorwasm.runtime.costs.timeline import Event
from tensorwasm.runtime.sim_device import SimDevice

from .cases import CASES, Case
from .sizes import SIMULATED, enlarged
from .tables import markdown
from .twins import Twin

CARDS = {"A100": "sm_80", "H100": "sm_90a"}
_SLACK = 0.005  # which thread wins an atomic can change a few counts


class Run(TypedDict):
    microseconds: float
    in_kernels: float  # of those, with the cost of launching them
    limit: str  # the one that accounts for the most time in kernels
    launches: int
    waits: int
    copies: int


Estimates = Mapping[str, Mapping[str, Run]]  # by card, then "ours", "twin" or "roofline"


def measure(case: Case) -> Estimates:
    return compare(enlarged(case.name, SIMULATED))


def compare(case: Case) -> Estimates:
    """At the case's own size. The two sides must agree after their first run."""
    args, device = case.arguments(), SimDevice(profile=True)
    twin = Twin(case, device, args)
    twin()
    assert device.timeline
    launches, expected = [event.launch for event in device.timeline.events if event.launch], twin.arguments()
    estimates = {}
    for card, arch in CARDS.items():
        gpu = Gpu.of(arch)
        wait = Event("wait", "", gpu.wait_seconds, None, None, 0, None)
        kernels = {
            "twin": [estimate(launch, gpu) for launch in launches],
            "roofline": [estimate_streaming(case.traffic, gpu)],
        }
        estimates[card] = {"ours": summary(_our_events(case, arch, args, expected))}
        for side, parts in kernels.items():
            events = [Event("kernel", "", part.seconds, part.limit, None, 0, None) for part in parts]
            estimates[card][side] = summary([*events, wait])
    return estimates


def _our_events(case: Case, arch: str, args: Sequence[Any], expected: Sequence[Any]) -> list[Event]:
    """Those of the second run, as on a GPU: the first may inspect addresses, and remember what it finds."""
    with case.compile(arch).instantiate("sim", profile=True) as instance:
        placed = [instance.array(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        case.function(instance)(*placed)
        case.require_agreement([arg.numpy() if hasattr(arg, "numpy") else arg for arg in placed], expected)
        case.function(instance)(*placed)
        assert instance.timeline
        return list(instance.timeline.events)


def summary(events: Sequence[Event]) -> Run:
    kinds, by_limit = Counter(event.kind for event in events), defaultdict[str, float](float)
    for event in events:
        if event.limit:
            by_limit[event.limit] += event.seconds
    return Run(
        microseconds=round(1e6 * sum(event.seconds for event in events), 2),
        in_kernels=round(1e6 * sum(by_limit.values()), 2),
        limit=max(by_limit, key=by_limit.__getitem__),
        launches=kinds["kernel"],
        waits=kinds["wait"],
        copies=kinds["upload"] + kinds["download"],
    )


def regressions(name: str, estimates: Estimates, record: Mapping[str, Any]) -> Iterator[str]:
    if name not in record["estimates"]:
        yield f"{name} has no recorded estimate"
        return
    for card in CARDS:
        before, now = (runs[card]["ours"]["microseconds"] for runs in (record["estimates"][name], estimates))
        if now > before * (1 + _SLACK):
            yield f"{name}: the estimate for the {card} rose from {before:,} to {now:,} µs"


def report(cases: Mapping[str, Estimates]) -> str:
    """The cases with tuned twins come first."""
    names = sorted(cases, key=lambda name: (not CASES[name].is_tuned, name))
    return "\n\n".join(_table(card, {name: cases[name][card] for name in names}) for card in CARDS)


def _table(card: str, cases: Mapping[str, Mapping[str, Run]]) -> str:
    rows, ratios = [], defaultdict(list)
    for name, runs in cases.items():
        ours, twin, roofline = (runs[side]["microseconds"] for side in ("ours", "twin", "roofline"))
        kind = "tuned" if CASES[name].is_tuned else "plain"
        ratios[f"the {kind} twins'" + (" with `--fast-math`" if CASES[name].fast_math else "")].append(ours / twin)
        multiples = ours / twin, runs["ours"]["in_kernels"] / runs["twin"]["in_kernels"], ours / roofline
        figures = [*map("{:,.1f}".format, (ours, twin, roofline)), *map("{:.2f}".format, multiples)]
        calls = "{launches}, {waits}, {copies}".format_map(runs["ours"])
        rows.append([name, kind, *figures, runs["ours"]["limit"], runs["twin"]["limit"], calls])
    headings = ["Case", "Twin is", "Ours", "Twin", "Roofline", "Ours / twin", "In kernels", "Ours / roofline"]
    table = markdown([*headings, "Our limit", "Twin's limit", "Our calls"], rows)
    means = [f"- {statistics.geometric_mean(of):.2f} times {whose} ({len(of)})" for whose, of in ratios.items()]
    title = f"**Estimates for the {card}**, in µs. In the geometric mean of each group of cases, our time is:"
    return "\n".join([title, "", *means, "", table])
