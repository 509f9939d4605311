class Skipped(Exception):
    """A case cannot run on this machine. The message says why."""
