#include "export.h"

void EXPORT(layernorm)(int rows, int cols, const float *in, const float *gain, const float *bias, float *out) {
    for (int r = 0; r < rows; r++) {
        const float *x = in + r * cols;
        float mean = 0, variance = 0;
        for (int c = 0; c < cols; c++)
            mean += x[c];
        mean /= cols;
        for (int c = 0; c < cols; c++)
            variance += (x[c] - mean) * (x[c] - mean);
        float scale = 1 / __builtin_sqrtf(variance / cols + 1e-5f);
        for (int c = 0; c < cols; c++)
            out[r * cols + c] = (x[c] - mean) * scale * gain[c] + bias[c];
    }
}

// The nine-point Laplacian. The border of `out` is left as it is.
void EXPORT(stencil)(int h, int w, const float *in, float *out) {
    for (int y = 1; y < h - 1; y++)
        for (int x = 1; x < w - 1; x++) {
            int i = y * w + x;
            float sides = in[i - w] + in[i - 1] + in[i + 1] + in[i + w];
            float corners = in[i - w - 1] + in[i - w + 1] + in[i + w - 1] + in[i + w + 1];
            out[i] = 0.5f * sides + 0.25f * corners - 3 * in[i];
        }
}
