"""The chart of docs/internals/benchmarks.md: our machine instructions over the twin's, with each case's target."""

from __future__ import annotations

from .cases import CASES
from .targets import INSTRUCTION_RATIOS, Pairs, ratio

_LEFT, _TOP, _ROW, _UNIT, _MOST = 140, 56, 20, 160, 3  # a longer bar than _MOST is cut short
_WITHIN, _OVER, _NO_TARGET = "#2b6cb0", "#dd6b20", "#a0aec0"


def svg(pairs: Pairs) -> str:
    width, bottom = _LEFT + _MOST * _UNIT + 70, _TOP + _ROW * len(pairs)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 28}" '
        'font-family="sans-serif" font-size="12" fill="#1a202c">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="22" font-size="14" font-weight="bold">'
        "Machine instructions, as a multiple of nvcc's (counted, not timed)</text>",
        '<text x="12" y="40">Shorter is better. A black tick is the target: blue meets it, orange misses it, '
        "grey has none.</text>",
    ]
    for multiple in range(_MOST + 1):
        x = _LEFT + multiple * _UNIT
        parts.append(f'<path d="M{x} {_TOP - 4}V{bottom}" stroke="#cbd5e0"/>')
        parts.append(f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{multiple}</text>')
    for row, (name, pair) in enumerate(pairs.items()):
        y, value = _TOP + row * _ROW, ratio(pair, "machine_instructions")
        target = INSTRUCTION_RATIOS.get(CASES[name].kind)
        colour = _NO_TARGET if target is None else _WITHIN if value <= target else _OVER
        parts.append(f'<text x="{_LEFT - 8}" y="{y + 11}" text-anchor="end">{name}</text>')
        parts.append(f'<rect x="{_LEFT}" y="{y}" width="{min(value, _MOST) * _UNIT:.0f}" height="14" fill="{colour}"/>')
        parts.append(f'<text x="{width - 12}" y="{y + 11}" text-anchor="end">{value:.2f}</text>')
        if target:
            parts.append(f'<path d="M{_LEFT + target * _UNIT:.0f} {y - 2}v18" stroke="black" stroke-width="2"/>')
    return "\n".join([*parts, "</svg>\n"])
