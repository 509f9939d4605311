"""Runs a module on the CPU under wasmtime, and offloads its hot loop nests to the GPU.

`hooking` gives each loop that may be worth it a guard, which now and then calls the host. When `policy` says so,
`outlining` copies that nest out as a module, and the ordinary compiler compiles it. It runs on a `mirror` of the
memory, so whatever goes wrong there, the CPU can carry on from where it was.
"""
