"""The parts of scripts/bench.py. docs/internals/benchmarks.md describes the method."""
