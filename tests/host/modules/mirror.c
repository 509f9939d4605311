#include <stdlib.h>

// y is the sum of each element of x and its mirror image, by way of a copy on the heap.
__attribute__((export_name("mirror"))) void mirror(int n, const float *x, float *y) {
    float *backwards = calloc(n, sizeof(float));
    for (int i = 0; i < n; i++) backwards[n - 1 - i] = x[i];
    for (int i = 0; i < n; i++) y[i] = x[i] + backwards[i];
    free(backwards);
}
