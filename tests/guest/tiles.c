// Kernels with tiles in shared memory, whose unrolled loops LLVM orders badly for registers.
#include "tensorwasm.h"

// A block of 32 x 32. The sum's terms are loaded last first.
__attribute__((export_name("matmul"))) void matmul(int n, const float *a, const float *b, float *c) {
    float(*left)[32] = tw_shared(0, 4096), (*right)[32] = tw_shared(1, 4096);
    int x = tw_thread_id_x(), y = tw_thread_id_y();
    int row = tw_block_id_y() * 32 + y, column = tw_block_id_x() * 32 + x;
    float sum = 0;
    for (int at = 0; at < n; at += 32) {
        left[y][x] = a[row * n + at + x];
        right[y][x] = b[(at + y) * n + column];
        tw_barrier();
        for (int i = 0; i < 32; i++) sum += left[y][i] * right[i][x];
        tw_barrier();
    }
    c[row * n + column] = sum;
}

// A block of 16 x 16. The sum is sunk into the last `if`, and its 98 loads are not.
__attribute__((export_name("filter"))) void filter(int n, const float *image, const float *weights, float *out) {
    float(*tile)[22] = tw_shared(2, 22 * 22 * 4);
    int x = tw_thread_id_x(), y = tw_thread_id_y(), top = tw_block_id_y() * 16, left = tw_block_id_x() * 16;
    for (int i = y * 16 + x; i < 22 * 22; i += 256) {
        int row = top + i / 22 - 3, column = left + i % 22 - 3;
        tile[i / 22][i % 22] = row >= 0 && row < n && column >= 0 && column < n ? image[row * n + column] : 0;
    }
    tw_barrier();
    float sum = 0;
    for (int i = 0; i < 7; i++)
        for (int j = 0; j < 7; j++) sum += weights[i * 7 + j] * tile[y + i][x + j];
    if (top + y < n && left + x < n) out[(top + y) * n + left + x] = sum;
}

// A block of 16 x 16, with 2 x 2 sums in each thread. They stay live across every check.
__attribute__((export_name("coarse_matmul"))) void coarse_matmul(int n, const float *a, const float *b, float *c) {
    float(*left)[17] = tw_shared(3, 32 * 17 * 4), (*right)[32] = tw_shared(4, 2048), sums[2][2] = {0};
    int x = tw_thread_id_x(), y = tw_thread_id_y(), row = tw_block_id_y() * 32 + y, column = tw_block_id_x() * 32 + x;
    for (int at = 0; at < n; at += 16) {
        for (int i = 0; i < 2; i++) {
            left[y + 16 * i][x] = a[(row + 16 * i) * n + at + x];
            right[y][x + 16 * i] = b[(at + y) * n + column + 16 * i];
        }
        tw_barrier();
        for (int k = 0; k < 16; k++)
            for (int i = 0; i < 2; i++)
                for (int j = 0; j < 2; j++) sums[i][j] += left[y + 16 * i][k] * right[k][x + 16 * j];
        tw_barrier();
    }
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++) c[(row + 16 * i) * n + column + 16 * j] = sums[i][j];
}
