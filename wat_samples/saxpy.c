// Plain C, with no annotation. Its loop runs across the GPU.
//
//   tensorwasm compare wat_samples/saxpy.c saxpy 100000 2.5 f32:100000 f32:100000
void saxpy(int n, float a, const float *x, float *y) {
    for (int i = 0; i < n; i++)
        y[i] = a * x[i] + y[i];
}
