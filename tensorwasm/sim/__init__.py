"""A PTX simulator that is as strict as the hardware. It shares nothing with the compiler that it checks.

parser -> lower -> jit      a PTX function becomes host code that can stop and resume
native                      the scheduler, the memory checks and the warp-wide instructions
segments, profile           what a launch would cost a GPU, if that is asked for
program, machine            link an entry; run a launch
"""

from .errors import Deadlock, Fault, PtxError, SimError
from .machine import LaunchStats
from .memory import Allocation
from .pipes import Pipe
from .profile import Chain, Work
from .simulator import Module, Simulator
from .tensor_maps import tensor_map

__all__ = [
    "Allocation",
    "Chain",
    "Deadlock",
    "Fault",
    "LaunchStats",
    "Module",
    "Pipe",
    "PtxError",
    "SimError",
    "Simulator",
    "Work",
    "tensor_map",
]
