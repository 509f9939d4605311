// Loops that carry a dependence, and near misses of them. None is unrolled or vectorised, so each has one copy.
// All take the same arguments, so that a test can lay the arrays over each other as it likes.

#define OF(T, name) __attribute__((export_name(#name))) T name(int n, int m, int k, T *a, T *b, T *c, T *d)
#define INTS(name) OF(int, name)
#define FLOATS(name) OF(float, name)
#define FOR(i, low, high) for (int i = (low); i < (high); i++)
#define AT(array, i, j) array[(i) * m + (j)]
#define INLINE static inline __attribute__((always_inline))

INLINE int max(int x, int y) { return x > y ? x : y; }
INLINE int min(int x, int y) { return x < y ? x : y; }
INLINE float cubic(float x) { return (x * x * 0.25f - 0.5f) * x * 0.125f + 0.375f; }
INLINE float costly(float x) { return cubic(cubic(cubic(cubic(cubic(cubic(cubic(cubic(cubic(cubic(x)))))))))); }

// Distribution

INTS(cycle) { FOR(i, 5, n) { c[i] = d[i - 5] * a[i]; d[i] = c[i - 5] ^ b[i]; } return 0; }
INTS(swapping) { FOR(i, 0, n) { FOR(j, 0, m) c[j] = d[j] * 3 + d[j + 1]; int *old = c; c = d, d = old; } return 0; }
INTS(reordered_sharing) { FOR(i, 2, n) { int v = b[i]; c[i] = d[i - 2] + v; d[i] = v * 3; } return 0; }
INTS(reordered_scatter) { FOR(i, 2, n) { c[a[i]] = d[i - 2]; d[i] = b[i] * 3; } return 0; }
INTS(reordered) { FOR(i, 2, n) { c[i] = d[i - 2] + a[i]; d[i] = b[i] * 3; } return 0; }
INTS(reordered_until) { FOR(i, 2, n) { if (d[i - 2] == k) return i; c[i] = d[i - 2] + a[i]; d[i] = b[i]; } return 0; }
INTS(shift) { FOR(i, 0, n) c[i] = c[i + 1] + a[i]; return 0; }
INTS(shift_by) { FOR(i, 0, n) c[i] = c[i + k] + a[i]; return 0; }
INTS(shift_until) { FOR(i, 0, n) { if (b[i] == k) return i; c[i] = c[i + 1] + a[i]; } return 0; }

// Recurrences in order

FLOATS(ordered_sum) { float x = k; FOR(i, 0, n) c[i] = x += costly(a[i]); return x; }
FLOATS(ordered_until) { float x = k; FOR(i, 0, n) { if (b[i] > 2) break; c[i] = x += costly(a[i]); } return x; }
FLOATS(ordered_rows) { float x = k; FOR(i, 0, n) { float y = 0; FOR(j, 0, m) y += AT(a, i, j); x += y; } return x; }
FLOATS(ordered_steering) {
    float x = 0;
    FOR(i, 0, n) { float y = costly(costly(costly(b[i]))); if (x < 3) x += a[i] + y; else x -= c[i] + 2; }
    return x;
}
FLOATS(ordered_lookup) { float x = 0; FOR(i, 0, n) x = costly(b[i]) + a[__builtin_bit_cast(int, x) & 255]; return x; }
FLOATS(ordered_lookup_at_times) {
    float x = 0;
    FOR(i, 0, n) { float y = costly(costly(costly(b[i]))); if (y > 0.3f) x = y + a[__builtin_bit_cast(int, x) & 255]; }
    return x;
}
INTS(ordered_squares) { unsigned x = k; FOR(i, 0, n) c[i] = x = x * x + __builtin_bit_cast(int, costly(costly(a[i]))); return x; }

// Scans

#define SCAN(name, step) INTS(name) { unsigned x = k, y = 1; FOR(i, 0, n) { step; c[i] = x; } return x + y; }
SCAN(prefix_sum, x += a[i])
SCAN(prefix_max, x = max(x, a[i]))
SCAN(hash, x = x * 31 + a[i])
SCAN(generator, x = (x * 1103515245 + 12345) & 0x7fffffff)
SCAN(pair, unsigned old = x; x = y * (a[i] | 1) + x; y = old)
SCAN(segments, int v = a[i]; x = (v & 15 ? x : 0) + v)
SCAN(best_sum, x = max(x + (a[i] >> m), 0))
SCAN(nearest, x = min(x + 1, a[i] & 255))
SCAN(lehmer, x = x * 48271ull % 2147483647)
SCAN(residue, x = (x * (a[i] & 255) + 7) % m)
INTS(suffix_sum) { for (int i = n - 1; i >= 0; i--) c[i] += c[i + 1]; return 0; }
INTS(suffix_behind_a_store) { for (int i = n - 1; i >= 0; i--) { d[i] = i; c[i] += c[i + 1]; } return 0; }
INTS(suffix_now_and_then) {
    for (int i = n - 1; i >= 0; i--) { int v = c[i + 1] * 3 + i; __asm__ volatile("" : "+r"(v)); if (i % 3) c[i] = v; }
    return 0;
}
INTS(suffix_by_twos) { for (int i = n - 1; i >= 0; i--) c[i] = c[i + 2] * 3 + i; return 0; }
INTS(third_order) { FOR(i, 3, n) c[i] = c[i - 1] - 2 * c[i - 2] + c[i - 3] * a[i]; return 0; }
INTS(crossed) {
    volatile int *x = c, *y = d;
    FOR(i, 1, n) { x[i] = y[i - 1] * a[i]; y[i] = x[i - 1] + b[i]; }
    return 0;
}
INTS(filled_in) { FOR(i, 1, n) if (c[i] < 0) c[i] = c[i - 1]; return 0; }
INTS(raised) { FOR(i, 1, n) if (c[i] < c[i - 1]) c[i] = c[i - 1]; return 0; }
INTS(suffix_and_a_byte) {
    for (int i = n - 1; i >= 0; i--) { c[i] += c[i + 1]; ((volatile char *)(c + i))[2] = i; }
    return 0;
}
INTS(running_product) { unsigned x = k; FOR(i, 0, n) x *= a[i] | 1; return x; }
INTS(knapsack) { FOR(i, 0, m) { int w = a[i]; for (int j = n; j >= w; j--) c[j] ^= c[j - w] + 1; } return 0; }
SCAN(sum_of_sums, y += a[i]; x += y)
SCAN(sum_until, if (a[i] == m) break; x += a[i])
SCAN(sum_of_lookups, if (b[i] == m) break; x += a[b[i]])
SCAN(sum_of_chains, if (b[i] == m) break; for (int at = b[i] & 3; at; at = a[at]) x++)
SCAN(sum_of_previous, x += y; y = a[i])
SCAN(squares, x = x * x + a[i])
SCAN(shifted_by_itself, x = (a[i] << (x & 31)) + x)
SCAN(flipped, x = (x ^ 0x55) * 3 + a[i])
SCAN(gapped_mask, x = (x * 5 + a[i]) & 0xff0f)
SCAN(early_mask, x = (x & 255) * 5 + a[i])
SCAN(halved, x = (x >> 1) + a[i])
SCAN(chosen_by_itself, int v = a[i]; x = x > 1 << 30 ? x * 3 + v : v)
SCAN(hops, x += a[x] & 3)
SCAN(switched, switch (x) { case 0: x = a[i] & 3; break; case 1: x = b[i] >> 3 & 3; break;
                            case 2: x = (a[i] + d[i]) & 3; break; default: x = i & 3; })
SCAN(gated, int v = a[i]; if (v & 1 && ((volatile int *)d)[i] > (int)y) x += b[i]; y += v)
SCAN(sum_of_runs, FOR(j, 0, m) x += j * j ^ i)
SCAN(fed_by_squares, x += y; y = y * y + a[i])

#define MACHINE(name, step) INTS(name) { unsigned x = 0; FOR(i, 0, n) { step; c[i] = x; } return x; }
MACHINE(carries, x = (x + 0ull + (unsigned)a[i] + (unsigned)b[i]) >> 32)
MACHINE(escapes, if (x) x = 0; else if (a[i] & 1) x = 1)
MACHINE(residue_of_five, x = (x * x + (a[i] & 255)) % 5)
MACHINE(collatz, unsigned y = x ^ 1; for (x = a[i]; y != 1; x++) y = y & 1 ? 3 * y + 1 : y / 2; x &= 6)
MACHINE(residue_of_nine, x = (x * x + (a[i] & 255)) % 9)

// Updates and swaps at places that are computed

INTS(lowered) { FOR(i, 0, n) { int *at = c + (b[i] & 15); if (a[i] < *at) *at = a[i]; } return 0; }
INTS(lowered_to_another) { FOR(i, 0, n) { int *at = c + (b[i] & 15); if (a[i] < *at) *at = i; } return 0; }
INTS(lowered_by_another) { FOR(i, 0, n) { int *at = c + (b[i] & 15); if (a[i] < at[1]) *at = a[i]; } return 0; }
INTS(scatter_if_lower) { FOR(i, 0, n) { int *at = c + b[i]; d[b[i] & 7]++; if (a[i] < (int)at) *at = a[i]; } return 0; }
INTS(bits_set) { FOR(i, 0, n) if (a[i] > 0) c[i >> 5] |= 1u << (i & 31); return 0; }
#define SWAP_IF_GREATER(x, y) { int one = x, other = y; if (one > other) x = other, y = one; }
INTS(exchanged) { FOR(i, 0, n) if ((i ^ k) > i + m) SWAP_IF_GREATER(c[i], c[i ^ k]) return 0; }

// Recurrences that may forget their past

FLOATS(smoothed) { float x = k; FOR(i, 0, n) c[i] = x = x * b[i] + a[i]; return x; }
FLOATS(resonant) { FOR(i, 2, n) c[i] = a[i] + 0.5f * c[i - 1] - 0.25f * c[i - 2]; return 0; }
FLOATS(eliminated) { FOR(i, 1, n) { c[i] = 1 / (4 + a[i] - c[i - 1]); d[i] = (d[i] - d[i - 1]) * c[i]; } return 0; }
SCAN(saturated, x = min(max(x + (a[i] & 63) - 32, 0), 100))
SCAN(looked_up, x = b[(x ^ a[i]) & 15] & 15)
SCAN(looked_up_in_bytes, x = ((unsigned char *)b)[x + (a[i] & 15)] & 15)
SCAN(linked, x = *(int *)(x + (a[i] & 4)))

// Recurrences that are linear in their bits

SCAN(xorshift, x ^= x << 13; x ^= x >> 17; x ^= x << 5)
SCAN(rotated, x = (x << 5 | x >> 27) ^ a[i])
SCAN(checksum, x ^= a[i] & 255; FOR(j, 0, 8) x = x >> 1 ^ (0xedb88320 & -(x & 1)))
SCAN(checksum_by_table, x = b[(x ^ a[i]) & 255] ^ x >> 8)
INTS(wide_xorshift) {
    unsigned long long x = k, y = 0x9e3779b97f4a7c15;
    FOR(i, 0, n) { unsigned long long t = x ^ x << 23; x = y; y = t ^ y ^ t >> 17 ^ y >> 26; c[i] = x + y; }
    return x;
}

// Each stores the value from before its step, so only a stage needs what the step loads.
#define EXCLUSIVE(name, step) INTS(name) { int x = k; FOR(i, 0, n) { c[i] = x; step; } return x; }
EXCLUSIVE(sum_before, x += a[i])
EXCLUSIVE(sum_of_table, x += a[i & 7])
EXCLUSIVE(sum_of_counters, int *at = d + (a[i] & 15); x += *at; *at += 1)
EXCLUSIVE(sum_and_next, x += a[i]; d[i] = a[i + 1])
EXCLUSIVE(sum_and_next_until, if (b[i] == m) break; x += a[i]; d[i] = a[i + 1])

__attribute__((target("simd128"))) INTS(latest_vector) {
    typedef int Vector __attribute__((vector_size(16)));
    Vector x = {0};
    FOR(i, 0, n) { Vector v = ((Vector *)a)[i]; ((Vector *)c)[i] = x = b[i] & 7 ? x : v; }
    return 0;
}
#define LATEST_LANES(name, T, matches) __attribute__((target("simd128"))) INTS(name) { \
    typedef T Vector __attribute__((vector_size(16))); \
    Vector x = {0}; \
    FOR(i, 0, n) { Vector v = ((Vector *)a)[i]; x = __builtin_wasm_bitselect(v, x, matches); } \
    *(Vector *)c = x; \
    return 0; \
}
LATEST_LANES(latest_bytes, signed char, ((Vector *)b)[i] > 0)
LATEST_LANES(latest_by_itself, int, (v ^ x) > 0)
FLOATS(float_prefix) { float x = k; FOR(i, 0, n) c[i] = x += a[i]; return x; }
FLOATS(float_peak) { float x = k; FOR(i, 0, n) c[i] = x = a[i] > x ? a[i] : x; return x; }
FLOATS(float_peak_or_nan) { float x = k; FOR(i, 0, n) c[i] = x = x > a[i] ? x : a[i]; return x; }

// Compaction

INTS(keep) { int p = 0; FOR(i, 0, n) if (a[i] > k) c[p++] = a[i]; return p; }
INTS(keep_eagerly) { int p = 0; FOR(i, 0, n) { int v = a[i]; c[p] = v; p += v > k; } return p; }
INTS(spread) { int p = 0; FOR(i, 0, n) { c[p] = b[i]; p += 1 + (a[i] > k); } return p; }

// There is room for m. The slow path moves the elements to d, and may grow memory.
INTS(append) {
    int *start = c, *end = c, *limit = c + m;
    FOR(i, 0, n) {
        int v = a[i];
        if (v <= k) continue;
        if (end != limit) { *end++ = v; continue; }
        int size = end - start;
        if (size > 100 && __builtin_wasm_memory_grow(0, 1) < 0) __builtin_trap();
        d[size] = v;
        FOR(j, 0, size) d[j] = start[j] + 1;
        start = d, end = d + size + 1, limit = d + n;
    }
    return end - start;
}

// Last writers

INTS(scatter) { FOR(i, 0, n) c[a[i] & m] = b[i]; return 0; }
INTS(scatter_until) { FOR(i, 0, n) { if (b[i] == k) return i; c[a[i] & m] = b[i]; } return 0; }
INTS(scatter_bytewise) { FOR(i, 0, n) *(int *)((char *)c + (a[i] & m)) = b[i]; return 0; }
INTS(scatter_and_fill) { FOR(i, 0, n) __builtin_memset(c + (a[i] & m), i, 4 * k); return 0; }

// Argmax by index

#define BEST(name, step) INTS(name) { int p = k; FOR(i, 0, n) { step; } return p; }
BEST(best, if (a[i] > a[p]) p = i)
BEST(best_of_other, if (b[i] > a[p]) p = i)
BEST(best_but_next, if (a[i] > a[p]) p = i + 1)
BEST(best_while_storing, if (a[i] > a[p]) p = i; c[i] = b[i])
BEST(best_of_two, if (a[i] > (a[p] | b[p])) p = i)
BEST(best_of_moving, if (a[2 * i] > a[p + i]) p = i)

// Indices that go round

INTS(periodic) { FOR(i, 0, n) c[i] = a[(i + k) % m] + 1; return 0; }
INTS(periodic_unsigned) { FOR(i, 0, n) c[i] = a[(unsigned)(i + k) % m] + 1; return 0; }
INTS(periodic_by_mask) { FOR(i, 0, n) c[i] = a[(i + k) & m] + 1; return 0; }

// Recurrences that only a single team helps

FLOATS(float_dot) { float x = k; FOR(i, 0, n) x += a[i] * b[i]; return x; }
FLOATS(float_sum_in_memory) { FOR(i, 0, n) *c += a[i]; return 0; }
FLOATS(float_sum_at_times) { float x = k; FOR(i, 0, n) if (a[i] > 0) x += b[i]; return x; }
FLOATS(float_sum_of_updates) { float x = k; FOR(i, 0, n) x += c[i] -= a[i]; return x; }
FLOATS(float_sum_and_last) { float x = k; FOR(i, 0, n) { x += a[i]; if (b[i] > 0.9f) m = i, d[i] = 1; } return x + m; }
FLOATS(two_running_sums) { float x = k, y = 0; FOR(i, 0, n) x += a[i], y += x, d[i] = y, c[i] = x; return y; }
FLOATS(crossed_running_sums) {
    float x = k, y = 0;
    FOR(i, 0, n) x += a[i], y += x, c[2 * i] = x, d[2 * i] = y, d[2 * i + 1] = x + y, c[2 * i + 1] = x - y;
    return y;
}
FLOATS(wide_and_narrow_sums) {
    float x = k;
    FOR(i, 0, n) x += a[i], ((double *)d)[i] = x, c[2 * i] = x, c[2 * i + 1] = -x;
    return x;
}
FLOATS(compensated_sum) {
    float x = k, lost = 0;
    FOR(i, 0, n) { float y = a[i] - lost, z = x + y; lost = z - x - y, x = z; }
    return x;
}

// Interchange

INTS(filter) { FOR(i, 0, n) FOR(j, 0, m) c[j] += b[i] * a[i + j]; return 0; }
INTS(filter_and_note) { FOR(i, 0, n) { FOR(j, 0, m) c[j] += a[i + j]; d[i * k] += b[i]; } return 0; }
INTS(filter_by_scalar) { FOR(i, 0, n) { int w = *b; FOR(j, 0, m) c[j] += a[i + j + w]; } return 0; }
INTS(filter_and_sum) { int x = 0; FOR(i, 0, n) FOR(j, 0, m) x += c[j] += a[i + j]; return x; }
INTS(filter_and_count) { FOR(i, 0, n) { FOR(j, 0, m) c[j] += a[i + j]; *d += 1; } return 0; }
INTS(filter_by_sums) { FOR(i, 0, n) { int x = 0; FOR(j, 0, m) x += b[i + j]; FOR(j, 0, m) c[j] += x; } return 0; }
INTS(filter_triangle) { FOR(i, 0, n) FOR(j, 0, m + i) c[j] += a[i + j]; return 0; }
INTS(filter_further) {
    FOR(i, 0, n) { int end = 40; if (b[i] < 0) end = m, d[i * 128] = i; FOR(j, 0, end) c[j] += a[i + j]; }
    return 0;
}
static volatile int tally __attribute__((address_space(1)));  // a Wasm global
INTS(filter_and_tally) {
    tally = k;
    FOR(i, 0, n) { FOR(j, 0, m) c[j] += a[i + j]; *(volatile int *)d = ++tally; }
    return tally;
}
INTS(filter_and_total) {
    int x = 0;
    FOR(i, 0, n) { x += b[i]; FOR(j, 0, m) c[j] *= 3; FOR(j, 0, m) c[j] += a[i + j]; }
    return x;
}
INTS(filter_until) { FOR(i, 0, n) { if (b[i] == k) return i; FOR(j, 0, m) c[j] += a[i + j]; } return 0; }
INTS(filter_until_after) { FOR(i, 0, n) { FOR(j, 0, m) c[j] += a[i + j]; if (b[i] == k) return i; } return 0; }
INTS(filter_twice) { FOR(i, 0, n) { FOR(j, 0, m) c[j] *= b[i]; FOR(j, 0, m) c[j] += a[i + j]; } return 0; }
INTS(two_filters) { FOR(i, 0, n) { FOR(j, 0, m) c[j] += a[i + j]; FOR(j, 0, k) d[j] ^= a[i + j]; } return 0; }
INTS(filter_at_times) { FOR(i, 0, n) if (b[i] > 0) { *d += 1; FOR(j, 0, m) c[j] += a[i + j]; } return 0; }
INTS(filter_at_times_and_count) { FOR(i, 0, n) { if (b[i] > 0) FOR(j, 0, m) c[j] += a[i + j]; *d += 1; } return 0; }
INTS(filter_by_place) {
    FOR(i, 0, n) if (a + i < b) FOR(j, 0, m) c[j] += a[i + j]; else FOR(j, 0, m) d[j] ^= a[i + j];
    return 0;
}
FLOATS(product) { FOR(l, 0, k) FOR(i, 0, n) FOR(j, 0, m) AT(c, i, j) += a[i * k + l] * AT(b, l, j); return 0; }

// Wavefronts

#define TABLE(name, cell) INTS(name) { int x = 0; FOR(i, 1, n) FOR(j, 1, m - k) { cell; } return x; }
#define ABOVE(ahead) AT(c, i - 1, j + (ahead))
#define UPDATE(term) (AT(c, i, j) += ABOVE(0) * 3 + (AT(c, i, j - 1) >> 1) + (term))
TABLE(alignment, AT(c, i, j) = max(max(ABOVE(0), AT(c, i, j - 1)), ABOVE(-1) + ((a[i] ^ b[j]) & 7)))
TABLE(table_and_best, x = max(x, UPDATE(a[j])))
TABLE(slanted, UPDATE(ABOVE(k)))
TABLE(steered, UPDATE(ABOVE(b[i])))
TABLE(table_until, if ((ABOVE(0) & 1023) == b[i]) return i; UPDATE(a[j]))
TABLE(table_and_lookup, UPDATE(a[j] + b[ABOVE(0) & 0xffff]))
TABLE(table_and_marks, if (ABOVE(0) & 8) d[j * (m - j) + i] = i; UPDATE(a[j]))
TABLE(table_and_fill, UPDATE(a[j]); __builtin_memset(&AT(d, i, j), i, k))
TABLE(table_by_scalar, UPDATE(a[j + *b]))
TABLE(table_and_count, UPDATE(a[j]); *d += 1)
FLOATS(solve) { FOR(i, 0, n) { float y = b[i]; FOR(j, 0, i) y -= AT(a, i, j) * c[j]; c[i] = y * 0.125f; } return 0; }

// Index-set splitting

#define PATHS(name, cell) INTS(name) { int x = 0, p = 0; FOR(l, 0, k) FOR(i, 0, n) { cell; } return x + p; }
#define RELAX FOR(j, 0, m) AT(c, i, j) = min(AT(c, i, j), AT(c, i, l) + AT(c, l, j))
PATHS(paths, RELAX)
PATHS(paths_from, FOR(j, 0, m) AT(c, i, j) += AT(c, l, j) ^ AT(a, i, j))
PATHS(paths_steered, int at = AT(c, l, i) & 0xffff; FOR(j, 0, m) AT(c, i, j) = a[at + j] + AT(b, i, j))
PATHS(paths_and_best, RELAX; int v = b[i]; p = v > x ? i : p; x = v > x ? v : x)

// Scratch on the heap

#define SCRATCH(name, fill, use) \
    INTS(name) { FOR(i, 0, n) { FOR(j, 0, m) fill; FOR(j, 0, m) AT(c, i, j) = use + b[j]; } return 0; }
SCRATCH(scratch, d[j] = AT(a, i, j) * 3, d[j])
SCRATCH(scratch_strided, d[j * k] = AT(a, i, j) * 3, d[j * k])
SCRATCH(scratch_bytewise, *(int *)((char *)d + j * k) = AT(a, i, j) * 3, d[j])
SCRATCH(scratch_in_part, if (AT(a, i, j) > k) d[j] = AT(a, i, j), d[j])
