"""Instances of compiled programs, and the devices that run them. Each layer uses only those below it.

| layer | modules | deals in |
|---|---|---|
| the user's objects | `instance`, `function`, `memory`, `store`, `arrays/`, `imports/` | Python values and arrays |
| their conversion | `values`, `arguments`, `shapes` | |
| a machine | `machine` is the interface, which `reference/` and `hosted/` implement too | raw bits |
| the machine for PTX | `ptx_machine`, `context`, `growable`, `launcher`, `mover`, `loops/`, `matmul/` | requests |
| a device | `device` is the interface; `devices` opens `cuda/` or `sim_device` | buffers and launches |

`costs/` records and estimates what a run costs, across the last two.
"""
