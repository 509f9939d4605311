// Each export takes a count and one pointer. test_element_types.py says which arrays each must refuse.
#include <stdint.h>

#define EXPORT(name) __attribute__((export_name(#name))) name
#define EACH for (int i = 0; i < n; i++)

typedef struct { int id; float weight; } Record;

__attribute__((noinline)) static float *past(float *p, int i) { return p + i; }
__attribute__((noinline)) static void copy(char *to, const char *from, int n) {
    for (; n >= 4; n -= 4, to += 4, from += 4) *(uint32_t *)to = *(const uint32_t *)from >> 8 | *from << 24;
    while (n--) *to++ = *from++;
}

float EXPORT(sum_f32)(int n, float *p) { float s = 0; EACH s += p[i]; return s; }
double EXPORT(sum_f64)(int n, double *p) { double s = 0; EACH s += p[i]; return s; }
int EXPORT(sum_i32)(int n, int *p) { int s = 0; EACH s += p[i]; return s; }
int64_t EXPORT(sum_i64)(int n, int64_t *p) { int64_t s = 0; EACH s += p[i]; return s; }
void EXPORT(write_f32)(int n, float *p) { EACH p[i] = i * 0.5f; }
void EXPORT(histogram)(int n, int *p) { EACH p[i * i % 7]++; }
float EXPORT(through_call)(int n, float *p) { return *past(p, n) * 3; }

void EXPORT(reverse)(int n, float *p) { EACH { float kept = p[i]; p[i] = p[2 * n - i]; p[2 * n - i] = kept; } }
void EXPORT(copy_words)(int n, float *p) { copy((char *)p, (char *)p + 4 * n + 1, n); }
unsigned EXPORT(hash)(int n, unsigned char *p) { unsigned h = 0; EACH h = h * 31 + p[i]; return h; }
int EXPORT(exponents)(int n, double *p) { int s = 0; EACH s += ((int *)p)[2 * i + 1] >> 20; return s; }
float EXPORT(records)(int n, Record *p) { float s = 0; EACH s += p[i].id * p[i].weight; return s; }
