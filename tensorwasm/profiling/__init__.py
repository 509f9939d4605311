"""Says where the time of a run goes.

`exports` and `programs` each make the runs that they need, and give a list of `steps`: the device's events and the
CPU's samples, each charged to a loop. `table` sums those by source loop, and `trace` lays them out in time.
"""
