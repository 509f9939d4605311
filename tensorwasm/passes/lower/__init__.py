"""Replaces what PTX has no instruction for, or what a thread cannot do: recurse, or wait for the host."""
