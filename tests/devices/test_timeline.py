"""The timeline of a GPU, rehearsed on the stand-in driver."""

import json

RUN = """
import json, numpy as np, tensorwasm as tw
from tests.host.test_timeline import MODULE
instance = tw.compile(MODULE, exports=["double"]).instantiate("cuda", profile=True)
x = np.ones(4096, np.int32)
instance.exports.double(x.size, x)
assert (x == 2).all() and not instance.timeline.is_estimated
print(json.dumps([event._asdict() for event in instance.timeline.events]))
"""


def test_a_gpu_measures_its_copies_kernels_and_waits(on_stand_in):
    done = on_stand_in("-c", RUN)
    assert done.returncode == 0, done.stderr
    events = json.loads(done.stdout)
    assert all(event["seconds"] > 0 for event in events)
    main = [
        event["kind"] for event in events if event["bytes"] == 4 * 4096 or event["offset"] or event["kind"] == "wait"
    ]
    assert main == ["upload", "kernel", "wait", "download"]
