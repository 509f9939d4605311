"""An NVIDIA GPU, through the CUDA driver API."""
