"""The host's part in matrix products."""
