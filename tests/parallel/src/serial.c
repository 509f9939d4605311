// Loops that must stay serial, one for each reason, with near relations that need not, and some that only the run-time
// test can turn down.
#include <stdint.h>
#define EXPORT(name) __attribute__((export_name(#name))) name

float EXPORT(float_sum)(int n, const float *x) {
    float sum = 0;
    for (int i = 0; i < n; i++) sum += x[i];
    return sum;
}

void EXPORT(smooth)(int n, const float *x, float *y) {
    float level = 0;
    for (int i = 0; i < n; i++) y[i] = level = 0.9f * level + x[i];
}

void EXPORT(histogram)(int n, const uint8_t *x, const float *weights, float *totals) {
    for (int i = 0; i < n; i++) totals[x[i]] += weights[i];
}

int EXPORT(keep_positive)(int n, const int *x, int *out) {
    int kept = 0;
    for (int i = 0; i < n; i++)
        if (x[i] > 0) out[kept++] = x[i];
    return kept;
}

void EXPORT(squares)(int n, unsigned seed, unsigned *out) {
    for (int i = 0; i < n; i++) out[i] = seed = seed * seed + 1;
}

int EXPORT(chain_length)(const int *next, int at) {
    int length = 0;
    for (; at >= 0; at = next[at]) length++;
    return length;
}

__attribute__((noinline)) static int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
void EXPORT(recurse_on_each)(int n, int *x) {
    for (int i = 0; i < n; i++) x[i] = fibonacci(x[i]);
}

void EXPORT(sweep_in_place)(int h, int w, float *x) {
    for (int y = 1; y < h; y++)
        for (int i = 1; i < w; i++) x[y * w + i] = 0.5f * (x[y * w + i - 1] + x[(y - 1) * w + i]);
}

void EXPORT(relax)(int rounds, int n, float *x) {
    for (int t = 0; t < rounds; t++)
        for (int i = 1; i < n; i++) x[i] = 0.5f * (x[i - 1] + x[i + 1]);
}

float EXPORT(sum_of_matrix)(int h, int w, int pitch, const float *x) {
    float sum = 0;
    for (int y = 0; y < h; y++)
        for (int i = 0; i < w; i++) sum += x[y * pitch + i];
    return sum;
}

float EXPORT(scale_then_sum)(int n, float *x) {
    for (int i = 0; i < n; i++) x[i] *= 3;
    float sum = 0;
    for (int i = 0; i < n; i++) sum += x[i];
    return sum;
}

float EXPORT(square_then_trace)(int n, float *x) {
    for (int y = 0; y < n; y++)
        for (int i = 0; i < n; i++) x[y * n + i] *= x[y * n + i];
    float sum = 0;
    for (int i = 0; i < n; i++) sum += x[i * n + i];
    return sum;
}

void EXPORT(modes)(int n, int w, const uint8_t *x, int *counts, int *out) {
    for (int y = 0; y < n; y++) {
        int best = 0;
        for (int v = 0; v < 256; v++) counts[v] = 0;
        for (int i = 0; i < w; i++) counts[x[y * w + i]]++;
        for (int v = 1; v < 256; v++) best = counts[v] > counts[best] ? v : best;
        out[y] = best;
    }
}

void EXPORT(clear)(int n, uint8_t *x) { __builtin_memset(x, 0, n); }
void EXPORT(move)(int n, const uint8_t *from, uint8_t *to) { __builtin_memmove(to, from, n); }
int EXPORT(twice)(int x) { return 2 * x; }

void EXPORT(increment)(int n, const int *from, int *to) {
    for (int i = 0; i < n; i++) to[i] = from[i] + 1;
}
