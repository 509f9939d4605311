"""The stated limits. Each is above what real toolchains make; passing one is a quick, clear refusal."""

MODULE_BYTES = 64 << 20
NESTING = 100_000  # blocks within blocks
LIVE_LOCALS = 10_000_000  # summed over the basic blocks of one function: each costs as much as a few bytes of code
FUNCTION_OPS = 2_000_000  # in one function, after the inlining that fragments need
PARAMETER_BYTES = 4096  # of one entry: CUDA's limit
TABLE_ELEMENTS = 10_000_000

# Frames that recursion is sure to get. Threads get fewer, since there are so many of them.
SERIAL_CALL_DEPTH = 32_768
THREAD_CALL_DEPTH = 1_024
