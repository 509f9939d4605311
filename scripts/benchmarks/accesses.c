// Loops that do little but access memory, which are the dearest to profile. scripts/profiling_cost.py times them.
#define EXPORT(name) __attribute__((export_name(#name))) name

unsigned EXPORT(chase)(int n, const unsigned *next) {
    unsigned at = 0;
    for (int i = 0; i < n; i++) at = next[at];
    return at;
}

void EXPORT(recur)(int n, unsigned *a, const unsigned *b) {
    for (int i = 1; i < n; i++) a[i] = a[i - 1] * b[i] + (a[i / 2] >> 3);
}

void EXPORT(gather)(int n, const unsigned *index, const unsigned *in, unsigned *out) {
    for (int i = 0; i < n; i++) out[i] = in[index[i]];
}

void EXPORT(scatter)(int n, const unsigned *index, const unsigned *in, unsigned *out) {
    for (int i = 0; i < n; i++) out[index[i]] = in[i];
}

void EXPORT(tally)(int n, const unsigned *index, unsigned *counts) {
    for (int i = 0; i < n; i++) counts[index[i]]++;
}
