"""Time loops in C whose sweeps need the host's help in some way, and which a graph then repeats without it.

Something may change in a late step: an index goes wrong, a count or a pointer moves, or the loop ends early.
"""

from __future__ import annotations

from random import Random

from .c_nests import HOMES, MEMORY_BYTES, any_flags, compiled
from .case import Call, Case

_CALLS = 3
_PRELUDE = """#define FOR(i, from, to) for (int i = from; i < to; i++)
#define EACH FOR(i, 0, n)
#define ROWS FOR(y, 1, h) FOR(x, 1, w)
#define AT(array, up, left) array[(y - (up)) * w + x - (left)]
"""
# `d` has indices, which start as a permutation.
_SWEEPS = (
    "EACH b[i] = a[i] * 3 + step;",
    "EACH s += a[i] ^ b[i];",
    "{ unsigned *near = c + (steps > 0); FOR(i, 0, 200) near[i] += c[i]; }",  # its guard fails
    "FOR(i, 1, n - 1) b[i] = a[i - 1] + a[i + 1];",
    "ROWS AT(b, 0, 0) = AT(a, 1, 0) + AT(a, 0, 1) + step;",
    "EACH b[i] = s += a[i] >> 9;",
    "EACH a[i] += s = s * 1664525 + 1013904223;",
    "FOR(i, 0, n - 1) a[i] += a[i + 1] >> 1;",
    "EACH b[i] += a[d[i]];",
    "EACH { b[i] = a[d[i]]; c[i] += 1; }",
    "EACH b[d[i]] = a[i] + step;",
    "EACH b[d[i] / 2] = a[i] + step;",
    "EACH b[d[i]] = b[d[i]] * 3 + a[i];",
    "EACH c[a[i] & 63]++;",
    "{ int kept = 0; EACH if (d[i] & 4) b[kept++] = a[i]; s += kept; }",
    "{ int i = 0; while (i < n && d[i] >= 0) i++; s += i; }",
    "ROWS AT(a, 0, 0) = AT(a, 1, 0) + AT(a, 0, 1) * 3 + step;",
    "ROWS s += AT(a, 0, 0) = AT(a, 1, 1) ^ AT(a, 0, 1) >> 1;",
    "ROWS AT(c, 0, 0) = a[x] & b[y] & 1 ? AT(c, 1, 1) + 1 : AT(c, 0, 1) + AT(c, 1, 0);",
    "ROWS AT(a, 0, 0) = AT(a, 0, 1) + a[(y - 1) * w + x + (d[n / 3] < 0 ? 40 : 0)];",
    "{ int top = 0, at = 0; ROWS { int v = AT(a, 0, 0) += AT(a, 1, 0) ^ AT(a, 0, 1);"
    " if (v >> 24 > top) top = v >> 24, at = x * y; } s += at; }",
    "ROWS AT(a, 0, 0) += AT(a, 1, 0) >> 1;",
    "{ unsigned *p = a, *q = b; FOR(y, 0, h) FOR(x, 0, w) *q++ = *p++ + y; }",
    "ROWS if (x == w - 1 || y == h - 1) AT(b, 0, 0) = 7; else AT(b, 0, 0) = AT(a, -1, 0) + AT(a, 0, -1);",
    "FOR(y, 0, h) { unsigned row[8]; FOR(x, 0, 8) row[x] = a[y + x]; FOR(x, 0, w) AT(b, 0, 0) = row[d[x] & 7]; }",
    "FOR(y, 0, h) FOR(x, 0, w) { unsigned t = 0; FOR(k, 0, 9) t += a[y * 9 + k] * c[k * w + x]; AT(b, 0, 0) = t; }",
    # These drift, and some come to overlap themselves.
    "FOR(y, step + 1, h) { unsigned f = a[y * w] + c[1]; FOR(x, step / 2, w) AT(a, 0, 0) -= f * a[step * w + x]; }",
    "{ unsigned g = c[step]; ROWS AT(b, 0, 0) += g * a[(y + step) * w + x]; }",
    "{ unsigned g = c[2]; ROWS s += b[y * (w + 9 - step) + x] += g + y; }",
    "{ unsigned g = b[3]; ROWS AT(a, 0, 0) ^= g + a[(h + 12 - step) * w + x]; }",
    "{ unsigned g = c[0]; FOR(y, 0, h) FOR(x, 0, w / 3) AT(a, 0, 0) += g * AT(a, 0, step - w + w / 3); }",
    "{ unsigned g = c[0]; ROWS AT(b, 0, 0) += g + *(unsigned *)((char *)&AT(a, -step, 0) + step / 9); }",
)
_EVERY_STEP = (
    *("", "", "{ unsigned *old = a; a = b; b = old; }", "{ unsigned *old = a; a = b; b = c; c = old; }"),
    *("a[step] = s;", "if (b[7] == 7) break;", "n -= 3;", "n -= b[3] & 7;", "n += 5;"),
)
_LATE = (
    *(f"d[n / 3] = {index};" for index in ("5", "n", "-1", "100000", "b - a + 3", "c - b + n / 2")),
    *("n /= 2;", "h--;", "a++;", "b = a + 1;", "c = b;", "b += 20000;", "break;", "__builtin_trap();"),
)


def generate(rng: Random) -> Case:
    parts = [part for _ in range(rng.choice((1, 1, 2, 3))) for part in (rng.choice(_SWEEPS), _aside(rng))]
    source = f"""{_PRELUDE}__attribute__((export_name("sweeps")))
unsigned sweeps(int h, int w, int steps, unsigned *a, unsigned *b, unsigned *c, int *d) {{
int n = h * w;
unsigned s = 1;
EACH d[i] = n - 1 - i;
for (int step = 0; step < steps; step++) {{
{" ".join(parts)}
}}
return s;
}}"""
    return Case(compiled(source, any_flags(rng)), tuple(_call(rng) for _ in range(_CALLS)))


def _aside(rng: Random) -> str:
    late = f"if (step == {rng.randint(2, 20)}) {rng.choice(_LATE)}" if rng.random() < 0.6 else ""
    return f"\n{rng.choice(_EVERY_STEP)} {late}\n"


def _call(rng: Random) -> Call:
    h, w, places = rng.choice((18, 33, 66)) + rng.randrange(4), rng.choice((9, 20, 66)) + rng.randrange(4), [*HOMES[:4]]
    if rng.random() < 0.2:
        places[rng.randrange(3)] = rng.choice((*places, MEMORY_BYTES)) + rng.choice((0, 1, 4, -4 * h * w, 4 * w))
    return Call(0, (h, w, rng.choice((3, 12, 24, 24)), *(place % 2**32 for place in places)))
