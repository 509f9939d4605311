"""The host's part in matmuls."""
