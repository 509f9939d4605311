"""Plumbing that every room may use: records, the compile cache and the cycle collector."""
