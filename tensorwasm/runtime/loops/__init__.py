"""The host's part in parallel loops: their run-time tests and their launches."""
