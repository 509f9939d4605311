"""Passes over the IR. `pipeline.PASSES` has the order in which they run."""
