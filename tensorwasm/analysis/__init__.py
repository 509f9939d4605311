"""Analyses of the IR. Each gives a value, and none changes the code that it reads."""
