"""A nest whose run-time test would always fail is not called parallel, and its near relations still are."""

import pytest
from fuzzing.tools import compile_c, why_no_clang

import tensorwasm as tw

from .. import tools

pytestmark = pytest.mark.no_assemble
NEST = "for (int k = 0; k < n; k++) for (int i = {}; i < n; i++) {} for (int j = {}; j < n; j++) {};"
RELAX = "a[i][j] = a[i][j] < a[i][k] + a[k][j] ? a[i][j] : a[i][k] + a[k][j]"
AROUND = " + ".join(f"a[i + {down}][j + {across}]" for down in (-1, 0, 1) for across in (-1, 0, 1))
FADING = """for (int i = 0; i < n; i++) {
    for (int j = 0; j < n; j++) seen[j] /= 2;
    for (int j = 0; j < n; j++) a[i][j] = seen[a[i][j]]++; }"""
SERIAL = {
    "floyd_warshall_by_rows": ("int **a", NEST.format(0, "", 0, RELAX)),
    "fading_counts": ("int a[][n], int *seen", FADING),
    "rounds_of_one_row": ("float *a", NEST.format(0, "", 1, "a[j] = a[j - 1] * a[j] + a[n - 1]")),
}
PARALLEL = {
    "floyd_warshall": ("int a[][n]", NEST.format(0, "", 0, RELAX)),
    "seidel": ("double a[][500]", NEST.format(1, "", 1, f"a[i][j] = ({AROUND}) / 9")),
    "lu": ("float a[][n]", NEST.format("k + 1", "", "k + 1", "a[i][j] -= a[i][k] * a[k][j]")),
    "lu_by_rows": ("float **a", NEST.format("k + 1", "", "k + 1", "a[i][j] -= a[i][k] * a[k][j]")),
    "gauss_jordan": ("float a[][n]", NEST.format(0, "if (i != k)", 0, "a[i][j] -= a[k][j]")),
    "short_of_the_pivot": ("float *a", "for (int k = 0; k < n; k++) for (int j = 0; j < k; j++) a[j] -= a[k];"),
}


def compile_strictly(parameters, body, flags):
    tools.require(why_no_clang())
    binary = compile_c(f"void f(int n, {parameters}) {{\n{body} }}", [*flags.split(), "-Wl,--export=f"])
    return tw.compile(binary, require_parallel=True)


@pytest.mark.parametrize("flags", ["-O2", "-O3 -msimd128", "-O3 -msimd128 -g"])
@pytest.mark.parametrize("name", SERIAL)
def test_it_is_refused(name, flags):
    with pytest.raises(tw.Unsupported, match=r"f is (partly )?serial"):
        compile_strictly(*SERIAL[name], flags)


@pytest.mark.parametrize("name", PARALLEL)
def test_it_is_not(name):
    remarks = compile_strictly(*PARALLEL[name], "-O2 -g").remarks()
    assert [remark.parallel for remark in remarks].count(False) == 1  # the loop over k
