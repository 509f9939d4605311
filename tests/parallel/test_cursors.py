"""Stores that keep to the slots of a cursor need no shadow-array test, and a scan needs few launches."""

from unittest import mock

import pytest

from tensorwasm.runtime.loops.inspectors import InspectorRunner

from .test_fusion import SCALARS, VECTORS, Call, compiled, launched

N = 6000
KEEPING = {
    "a filter": "EACH if (a[i] & 1) c[s++] = a[i];",
    "a pointer": "int *p = c; EACH if (a[i] & 1) *p++ = a[i]; s = p - c;",
    "from the end": "s = n; EACH if (a[i] & 1) c[--s] = a[i];",
    "pairs": "EACH if (a[i] & 1) c[s] = a[i], c[s + 1] = i, s += 2;",
    "runs": "EACH for (int j = a[i] & 3; j > 0; j--) ((volatile short *)c)[s++] = i;",
}
STRAYING = {
    "it stores beyond its slot": "EACH if (a[i] & 1) c[s] = a[i], c[s + 1] = i, s++;",
    "it stores where it does not move": "EACH c[s] = a[i], s += a[i] & 1;",
    "it turns back": "s = 3000; EACH if (a[i] & 1) c[s++] = a[i]; else s--;",
}


def marked(body, flags):
    """Checks a call against wasmtime. Gives the run, and whether a shadow array was marked."""
    with mock.patch.object(InspectorRunner, "_mark", autospec=True, side_effect=InspectorRunner._mark) as mark:
        run, _ = launched(compiled(body, flags), Call(N))
    return run, mark.called


@pytest.mark.parametrize("flags", [SCALARS, pytest.param(VECTORS, marks=pytest.mark.no_assemble)])
@pytest.mark.parametrize("name", KEEPING)
def test_a_cursor_s_slots_show_that_iterations_are_independent(name, flags):
    run, has_marked = marked(KEEPING[name], flags)
    assert (has_marked, run.warnings) == (False, []) and run.parallelism > 100


@pytest.mark.no_assemble
@pytest.mark.parametrize("name", STRAYING)
def test_a_store_that_strays_from_its_slot_is_tested_by_its_elements(name):
    assert marked(STRAYING[name], SCALARS)[1]


@pytest.mark.no_assemble
@pytest.mark.parametrize(("n", "levels"), [(1000, 2), (65535, 2), (65536, 3)])
def test_a_scan_has_few_levels_and_is_not_waited_for(n, levels):
    program = compiled("EACH ((char *)c)[i] = s += ((unsigned char *)b)[i];", SCALARS)
    run, _ = launched(program, Call(n))
    assert (run.stats.launches, run.stats.waits) == (levels + 3, 1)
