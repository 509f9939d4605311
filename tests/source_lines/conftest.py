import functools
import re

import pytest
from fuzzing.tools import compile_c, why_no_clang

from .. import tools

# A `#line` puts code in a file of a library. There is no libc, so `printf` and its helper are made here.
SOURCE = r"""
#line 1 "/usr/include/c++/v1/algorithm"
static inline void fill(int *a, int n) { for (int i = 0; i < n; i++) a[i] = i; }
static inline int quotient(int a, int b) { return a / b; }
__attribute__((noinline)) static int printf_core(const char *s) { int h = 0; while (*s) h = h * 31 + *s++; return h; }
#line 100 "src/app.c"
#define EXPORT(name) __attribute__((export_name(#name))) name
#define GRID for (int i = 0; i < n; i++) for (int j = 0; j < n; j++)
static void scale(float *a, int n, float by) {
    for (int i = 0; i < n; i++)  // scale
        a[i] *= by;
}
void EXPORT(twice)(float *a, float *b, int n) { scale(a, n, 2), scale(b, n, 3); }
void EXPORT(fills)(int *a, int n) {
    fill(a, n);  // fill
}
float EXPORT(total)(float *a, int n) {
    float sum = 0;
    int i = 0;
    while (i < n)  // total
        sum += a[i++];  // addition
    return sum;
}
__attribute__((noinline)) static void cell(int *a, int at) { a[at] = at ^ 5; }
void EXPORT(rows)(int *a, int n) {
    for (int i = 0; i < n; i++)  // rows
        for (int j = 0; j < n; j++)  // columns
            cell(a, i * n + j);
}
void EXPORT(copy)(int *to, int *from, int n) {
    for (int i = 0; i < n; i++)  // copy
        to[i] = from[i] + 1;
}
void EXPORT(macro)(float *a, int n) { GRID a[i * n + j] = i - j; }
int EXPORT(prints)(float *a, int n, const char *text) {
    scale(a, n, 5);
    return printf_core(text);
}
int EXPORT(divide)(int a, int b) {
    return quotient(a + 1, b);  // division
}
static int cells[4096];
static volatile int zero, size = 4096;
void EXPORT(_start)(void) {
    int n = size;
    for (int i = 0; i < n; i++)  // start
        cells[i] = i * i;
    zero = cells[n - 1] / zero;  // last
}
"""


def at(mark):
    """The place of the line that ends in that comment."""
    lines = SOURCE.partition('"src/app.c"\n')[2].splitlines()
    [number] = [number for number, line in enumerate(lines, 100) if re.search(f"// {mark}$", line)]
    return f"app.c:{number}"


@functools.cache
def build(flags="-O2 -g", source=SOURCE):
    tools.require(why_no_clang())
    return compile_c(source, [*flags.split(), "-Wl,--keep-section=name"])


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "app.wasm").write_bytes(build())
    return str(path)
