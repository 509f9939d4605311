// Parallel loops whose speed depends on how their threads reach memory. All take the same arguments.
#include <stdint.h>

#define OF(T, U, name) __attribute__((export_name(#name))) int name(int n, int m, T *a, T *b, U *c)
#define FLOATS(name) OF(float, float, name)
#define BYTES(name) OF(uint8_t, uint8_t, name)
#define FOR(i, low, high) for (int i = (low); i < (high); i++)
#define AT(array, i, j) array[(i) * m + (j)]

// Chains

FLOATS(row_products) { FOR(i, 0, n) { float x = 0; FOR(j, 0, m) x += AT(a, i, j) * b[j]; c[i] = x; } return 0; }
OF(double, double, sums_in_place) { FOR(i, 0, n) { c[i] = 1; FOR(j, 0, m) c[i] -= AT(a, i, j) * b[j]; } return 0; }
FLOATS(standardise) {
    FOR(i, 0, n) {
        float mean = 0, spread = 0;
        FOR(j, 0, m) mean += AT(a, i, j);
        mean /= m;
        FOR(j, 0, m) spread += (AT(a, i, j) - mean) * (AT(a, i, j) - mean);
        FOR(j, 0, m) AT(c, i, j) = (AT(a, i, j) - mean) / __builtin_sqrtf(spread / m + 1e-5f);
    }
    return 0;
}
FLOATS(normalise) {
    FOR(i, 0, n) {
        float sum = 0;
        FOR(j, 0, m) sum += AT(c, i, j) = 1 / (1 + AT(a, i, j) * AT(a, i, j));
        FOR(j, 0, m) AT(c, i, j) /= sum;
    }
    return 0;
}
FLOATS(smooth_and_peak) {
    FOR(i, 0, n) {
        float level = b[i], peak = 0;
        int at = -1;
        FOR(j, 0, m) { level = 0.75f * level + AT(a, i, j); if (level > peak) peak = level, at = j; }
        c[2 * i] = level, c[2 * i + 1] = peak + at;
    }
    return 0;
}
FLOATS(gathered_sums) {
    FOR(i, 0, n) { float x = 0; FOR(j, 0, m) x += b[AT(((int *)a), i, j) & 1023]; c[i] = x; }
    return 0;
}
FLOATS(positive_rows) { int count = 0; FOR(i, 0, n) { float x = 0; FOR(j, 0, m) x += AT(a, i, j); count += x > 0; } return count; }
FLOATS(sums_until_nan) {
    FOR(i, 0, n) { float x = 0; FOR(j, 0, m) { float y = AT(a, i, j); if (y != y) break; x += y; } c[i] = x; }
    return 0;
}
FLOATS(products_until_nan) {
    FOR(i, 0, n) { float x = 0; FOR(j, 0, m) { float y = AT(a, i, j); if (y != y) break; x += y * b[j]; } c[i] = x; }
    return 0;
}
OF(int, int, first_negative) { FOR(i, 0, n) { int j = 0; while (j < m && AT(a, i, j) >= 0) j++; c[i] = j; } return 0; }
FLOATS(running_sums) { FOR(i, 0, n) { float x = 0; FOR(j, 0, m) AT(c, i, j) = x += AT(a, i, j); } return 0; }
FLOATS(column_sums) { FOR(j, 0, m) { float x = 0; FOR(i, 0, n) x += AT(a, i, j); c[j] = x; } return 0; }
FLOATS(column_updates) { FOR(i, 0, n) FOR(j, 0, m) c[j] += b[i] * AT(a, i, j); return 0; }
OF(int, int, column_counts) { FOR(i, 0, n) FOR(j, 0, m) c[j] += AT(a, i, j) > 0; return 0; }
FLOATS(column_peaks) { FOR(i, 0, n) FOR(j, 0, m) if (AT(a, i, j) > c[j]) c[j] = AT(a, i, j); return 0; }
FLOATS(chosen_rows) { FOR(i, 0, n) if (b[i] > 0) FOR(j, 0, m) c[j] += AT(a, i, j); return 0; }
FLOATS(chosen_terms) { FOR(j, 0, m) { float x = 0; FOR(i, 0, n) if (b[i] > 0) x += AT(a, i, j); c[j] = x; } return 0; }
FLOATS(column_bits) { FOR(i, 0, n) FOR(j, 0, m) c[j] = (((int *)c)[j] & 15) + AT(a, i, j); return 0; }

// Teams of other shapes

OF(int, int, sums_again) {
    FOR(t, 0, 40) {
        FOR(i, 0, n) { int x = 0; FOR(j, 0, m) x += AT(a, i, j); c[i] = x; }
        FOR(j, 0, 2000) a[j] += c[j & 3];
    }
    return 0;
}
FLOATS(transpose) { FOR(i, 0, n) FOR(j, 0, m) c[j * n + i] = AT(a, i, j); return 0; }
FLOATS(relax) {
    FOR(i, 1, n - 1) FOR(j, 1, m - 1) AT(c, i, j) = AT(a, i - 1, j) + AT(a, i + 1, j) + AT(a, i, j - 1) + AT(a, i, j + 1);
    return 0;
}
OF(int, int, best_of_rows) {
    FOR(i, 0, n) {
        int best = 0, at = 0;
        FOR(j, 0, m) if (AT(a, i, j) >> 24 > best) best = AT(a, i, j) >> 24, at = j;
        FOR(j, 0, m) AT(c, i, j) += at;
    }
    return 0;
}
#define UNROLLED _Pragma("clang loop unroll(full)")
OF(int, int, many_sums) {
    FOR(i, 0, n) {
        int sums[10] = {0};
        FOR(j, 0, m) UNROLLED FOR(k, 0, 10) sums[k] += AT(a, i, j) >> k;
        UNROLLED FOR(k, 0, 10) c[10 * i + k] = sums[k];
    }
    return 0;
}

// Tiles

BYTES(grey) { FOR(i, 0, n * m) c[i] = (77 * a[3 * i] + 150 * a[3 * i + 1] + 29 * a[3 * i + 2]) >> 8; return 0; }
BYTES(colour) { FOR(i, 0, n * m) { uint8_t x = a[i]; c[3 * i] = x, c[3 * i + 1] = x >> 1, c[3 * i + 2] = ~x; } return 0; }
BYTES(total_green) { int x = 0; FOR(i, 0, n * m) x += a[4 * i + 1]; return x; }
BYTES(add_bytes) { FOR(i, 0, n * m) c[i] = a[i] + b[i]; return 0; }
OF(int16_t, int16_t, mono) { FOR(i, 0, n * m / 2) c[i] = (a[3 * i] + a[3 * i + 1] - a[3 * i + 2]) >> 1; return 0; }
BYTES(blur) {
    FOR(i, 1, n - 1) FOR(j, 1, m - 1) {
        int x = 0;
        FOR(v, -1, 2) FOR(u, -1, 2) x += AT(a, i + v, j + u);
        AT(c, i, j) = x / 9;
    }
    return 0;
}

// Gathers

#define INTS(name) OF(int, int, name)
INTS(gather) { FOR(i, 0, n * m) c[i] += b[a[i]]; return 0; }
INTS(gather_until) { FOR(i, 0, n * m) { if (a[i] < 0) return i; c[i] += b[a[i]]; } return -1; }
INTS(gathered_total) { int x = 0; FOR(i, 0, n * m) x += c[i] = b[a[i]]; return x; }
INTS(branch_on_gathered) {
    FOR(i, 0, n) {
        int x = 0, y = 0;
        FOR(j, 0, m) x += b[AT(a, i, j)];
        if (x & 1) {
            FOR(j, 0, m) y += AT(a, i, j) ^ x;
            c[4 * i] = y;
        } else {
            FOR(k, 0, 4) ((volatile int *)c)[4 * i + k] = k;
        }
    }
    return 0;
}
FLOATS(sparse_rows) {
    int *starts = (int *)a, *columns = starts + n + 1;
    FOR(i, 0, n) { float x = 0; FOR(k, starts[i], starts[i + 1]) x += b[columns[k]]; c[i] = x; }
    return 0;
}

// Bins

OF(uint8_t, unsigned, count_bytes) { FOR(i, 0, n * m) c[a[i]]++; return 0; }
OF(uint16_t, unsigned, count_shorts) { FOR(i, 0, n * m) c[a[i] >> 2] += b[i]; return 0; }
OF(uint16_t, unsigned, count_top_bits) { FOR(i, 0, n * m) c[a[i] >> 6]++; return 0; }
OF(uint8_t, unsigned, count_each_row) {
    FOR(i, 0, n) { unsigned *own = c + 256 * i; FOR(j, 0, m) own[AT(a, i, j)]++; own[0] = own[1] * own[63]; }
    return 0;
}
OF(uint8_t, unsigned, count_and_flip) {
    FOR(i, 0, n) FOR(j, 0, m) { c[256 * i + AT(a, i, j)]++; c[256 * i + AT(b, i, j)] ^= 5; }
    return 0;
}
OF(uint8_t, uint64_t, mark_rows) { FOR(i, 0, n) FOR(j, 1, m) c[AT(a, i, j) >> 1] |= 1ull << (i & 63); return 0; }
OF(uint8_t, unsigned, count_and_sum) { int x = 0; FOR(i, 0, n * m) { c[a[i]] += 3; x += b[i]; } return x; }
