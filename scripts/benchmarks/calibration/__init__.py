"""Simple kernels that hold the cost model to measurements: published ones, and those of the GPU at hand."""
