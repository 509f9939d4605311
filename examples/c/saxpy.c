// An ordinary C function. TensorWasm parallelises its loop.
//
// $ clang --target=wasm32 -O3 -nostdlib -Wl,--no-entry -I"$(tensorwasm include)" saxpy.c -o saxpy.wasm
// $ tensorwasm compare saxpy.wasm saxpy 1000 2.5 f32:1000 f32:1000
#include <tensorwasm.h>

void TW_EXPORT(saxpy)(int n, float a, const float *x, float *y) {
    for (int i = 0; i < n; i++)
        y[i] = a * x[i] + y[i];
}
