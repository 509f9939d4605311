// Time loops. Each export gives the number of steps that it has run, or a sum.
// clang --target=wasm32 -O3 -msimd128 -nostdlib -Wl,--no-entry,--strip-all time_loops.c -o time_loops.wasm
#define EXPORT(name) __attribute__((export_name(#name))) name
__attribute__((import_module("env"), import_name("report"))) void report(int step, float middle);

static inline void smooth(int n, const float *from, float *to, float weight) {
    for (int i = 1; i < n - 1; i++) to[i] = from[i] + weight * (from[i - 1] - 2 * from[i] + from[i + 1]);
}

__attribute__((noinline)) static void sweep(int n, const float *from, float *to) { smooth(n, from, to, 0.25f); }

int EXPORT(swapped)(int n, int steps, float *u, float *v) {
    for (int t = 0; t < steps; t++) {
        smooth(n, u, v, 0.2f + t * 1e-4f);
        float *old = u;
        u = v, v = old;
    }
    return steps;
}

int EXPORT(called)(int n, int steps, float *u, float *v) {
    for (int t = 0; t < steps; t++) sweep(n, u, v), sweep(n, v, u);
    return steps;
}

int EXPORT(plane)(int n, int steps, float *u, float *v) {
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                v[i * n + j] = 0.25f * (u[(i - 1) * n + j] + u[(i + 1) * n + j] + u[i * n + j - 1] + u[i * n + j + 1]) + t;
        v[0] = u[n + 1];
        float *old = u;
        u = v, v = old;
    }
    return steps;
}

// It goes on until the largest value, which a reduction finds, has fallen far enough.
int EXPORT(converge)(int n, int limit, int *u, int *v) {
    int steps = 0, largest;
    do {
        largest = -1000;
        for (int i = 0; i < n; i++) {
            int next = (u[i] & 63) + v[i] % 2 - steps;
            largest = next > largest ? next : largest;
            v[i] += 2;
        }
        steps++;
    } while (largest > 64 - limit);
    return steps;
}

int EXPORT(total)(int n, int start, const int *u, const int *v) {
    for (int i = 0; i < n; i++) start += u[i] ^ v[i];
    return start;
}

int EXPORT(reporting)(int n, int steps, float *u, float *v) {
    for (int t = 1; t <= steps; t++) {
        sweep(n, u, v), sweep(n, v, u);
        if (t % 20 == 0) report(t, u[n / 2]);
    }
    return steps;
}

int EXPORT(trapping)(int n, int steps, float *u, float *v) {
    for (volatile int t = 0;; t++) {
        sweep(n, u, v);
        if (t == steps) __builtin_trap();
        sweep(n, v, u);
    }
}

// Its sweeps get shorter after a while.
int EXPORT(shrinking)(int n, int steps, float *u, float *v) {
    for (int t = 0; t < steps; t++) sweep(n, u, v), sweep(t < steps / 2 ? n : n / 2, v, u);
    return steps;
}

// Each sweep is a wavefront.
int EXPORT(in_place)(int n, int steps, float *u, float *v) {
    for (int t = 0; t < steps; t++)
        for (int i = 1; i < n; i++)
            for (int j = 1; j < n; j++) u[i * n + j] = 0.5f * (u[(i - 1) * n + j] + u[i * n + j - 1]) + v[i * n + j] * t;
    return steps;
}

// The count of each sweep comes from memory.
int EXPORT(drifting)(int n, int steps, int *u, int *v) {
    for (int t = 0; t < steps; t++) {
        for (int i = 0; i < n; i++) u[i] += v[i] ^ t;
        n -= 1 + (u[t] & 3);
    }
    return n;
}

int EXPORT(running_sums)(int n, int steps, unsigned *u, unsigned *v) {
    for (unsigned t = 0, sum = 0; t < steps; t++)
        for (int i = 0; i < n; i++) v[i] += sum += u[i];
    return steps;
}

// Its indices repeat, so the last writer wins.
int EXPORT(scattered)(int n, int steps, int *u, int *v) {
    for (int t = 0; t < steps; t++) {
        for (int i = 0; i < n; i++) v[u[i]] = i * t;
        if (v[n - 1] == -1) break;
    }
    return steps;
}

// Its rows get fewer and shorter, so its guard tests them.
int EXPORT(eliminated)(int n, int steps, float *u, float *v) {
    for (int t = 0; t < steps; t++) {
        float pivot = u[t * n + t] + 1e4f;
        for (int i = t + 1; i < n; i++) {
            float factor = u[i * n + t] / pivot;
            for (int j = t + 1; j < n; j++) u[i * n + j] -= factor * u[t * n + j];
        }
    }
    return steps;
}

int EXPORT(products)(int n, int steps, float *u, float *v) {
    for (int t = 0; t < steps; t++) {
        for (int i = 0; i < n; i++)
            for (int j = 0; j < n; j++) {
                float sum = 0;
                for (int k = 0; k < n; k++) sum += u[i * n + k] * u[k * n + j];
                v[i * n + j] = sum;
            }
        if ((u[t] = v[t] * 1e-4f) < 0) break;
    }
    return steps;
}
