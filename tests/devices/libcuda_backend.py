"""The half of the stand-in driver that compiles and runs PTX. libcuda.c imports this at cuInit.

NVIDIA's assembler plays the driver's JIT, so logs and register counts are real, and the simulator plays the card.
To see that a check can fail, a test may have the card miscompile: STAND_IN_REWRITE is a JSON object of replacements
to make in all PTX.
"""

import base64
import functools
import json
import os
import pickle
import re
import sys
import traceback
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    Structure,
    addressof,
    c_char_p,
    c_int,
    c_size_t,
    c_uint,
    c_void_p,
    create_string_buffer,
    memmove,
    string_at,
)

from tensorwasm.ptx.assembler import AssemblyError, assemble
from tensorwasm.sim import SimError, Simulator, tensor_map

INVALID_VALUE = 1
LINKED = b"\x7fELF"
NEW_CONDITION, START_CONDITION, TEST_CONDITION, END_CONDITION = range(4)
INVALID_PTX, UNSUPPORTED_PTX_VERSION, NOT_FOUND, ILLEGAL_ADDRESS, UNKNOWN = 218, 222, 500, 700, 999

simulator = Simulator(seed=1)
modules, images = {}, []
conditions = {}  # by their handles


class Allocation(Structure):
    _fields_ = [(name, c_size_t) for name in ("base", "size", "managed", "resident")]


def callback(*parameters):
    """ctypes would turn an exception into a success."""

    def decorate(function):
        @functools.wraps(function)
        def guarded(*args):
            try:
                return function(*args) or 0
            except BaseException:
                with open(os.environ["STAND_IN_LOG"], "a") as log:
                    traceback.print_exc(file=log)
                return UNKNOWN

        return CFUNCTYPE(c_int, *parameters)(guarded)

    return decorate


def assemble_for_card(ptx, log, log_size, flags=()):
    """Gives the PTX and its cubin, or else the driver's error."""
    for old, new in json.loads(os.environ.get("STAND_IN_REWRITE", "{}")).items():
        ptx = ptx.replace(old, new)
    specific = "a" if re.search(r"^\.target sm_\d+a", ptx, re.MULTILINE) else ""
    try:
        return ptx, assemble(ptx, f"sm_{os.environ.get('STAND_IN_CAPABILITY', 86)}{specific}", flags=flags)
    except AssemblyError as error:
        text = str(error).partition("\n")[2].encode()[: log_size - 1] + b"\0"
        memmove(log, text, len(text))
        return UNSUPPORTED_PTX_VERSION if b"Unsupported .version" in text else INVALID_PTX


@callback(c_int, c_char_p, c_void_p, c_size_t)
def load(slot, image, log, log_size):
    if image.startswith(LINKED):
        assembled = pickle.loads(base64.b64decode(image.removeprefix(LINKED)))
    elif isinstance(assembled := assemble_for_card(image.decode(), log, log_size), int):
        return assembled
    modules[slot] = assembled[1], simulator.load(assembled[0])


@callback(c_char_p, c_int, c_void_p, c_size_t, POINTER(c_void_p))
def link(ptx, level, log, log_size, image):
    """The image is the stand-in's own kind of cubin, since the simulator needs the PTX."""
    if isinstance(assembled := assemble_for_card(ptx.decode(), log, log_size, ["-c", f"-O{min(level, 3)}"]), int):
        return assembled
    images.append(create_string_buffer(LINKED + base64.b64encode(pickle.dumps(assembled))))
    image[0] = addressof(images[-1])


@callback(c_int, c_char_p, POINTER(c_int))
def describe(slot, name, needs):
    (cubin, module), entry = modules[slot], name.decode()
    if entry not in cubin.entries:
        return NOT_FOUND
    needs[0], needs[1] = cubin.entries[entry].registers, cubin.entries[entry].shared_bytes
    needs[2] = max((offset + size for offset, size in module.parameters(entry)), default=0)


@callback(c_int, c_char_p, POINTER(c_uint), c_void_p, c_int, POINTER(Allocation), c_int)
def run(slot, name, shape, params, size, allocations, count):
    for allocation in allocations[:count]:
        simulator.adopt(allocation.base, allocation.size)
    try:
        grid, block = tuple(shape[0:3]), tuple(shape[3:6])
        modules[slot][1].launch(name.decode(), grid, block, string_at(params, size), shared=shape[6])
    except SimError as error:
        print(f"stand-in GPU: {error}", file=sys.stderr)
        return ILLEGAL_ADDRESS
    finally:
        for allocation in allocations[:count]:
            simulator.disown(allocation.base)


@callback(c_void_p, c_size_t, c_int, c_int, POINTER(c_size_t), POINTER(c_size_t), POINTER(c_uint), c_int)
def encode(into, address, element_bytes, rank, sizes, strides, box, swizzle):
    try:
        memmove(into, tensor_map(address, element_bytes, sizes[:rank], strides[: rank - 1], box[:rank], swizzle), 128)
    except SimError:
        return INVALID_VALUE


@callback(c_int, POINTER(c_size_t))
def condition(action, handle):
    if action == NEW_CONDITION:
        new = simulator.condition()
        conditions[new.handle], handle[0] = new, new.handle
    elif action == TEST_CONDITION:
        return conditions[handle[0]].is_set
    else:
        (conditions[handle[0]].start if action == START_CONDITION else conditions[handle[0]].end)()


CDLL("libcuda.so.1").stand_in_attach_more(condition, link)
CDLL("libcuda.so.1").stand_in_attach_encoder(encode)
CDLL("libcuda.so.1").stand_in_attach(load, describe, run)
