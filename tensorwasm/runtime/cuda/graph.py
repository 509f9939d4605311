"""A CUDA graph whose one node is a conditional WHILE, with a row of kernels as its body.

The bindings' cuGraphAddNode differs between their two series, and the newer asks for a function that only the newest
drivers have. So that one function is called through ctypes.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from ctypes import POINTER, byref, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from ..device import Launch
from .buffers import ParameterBuffer
from .context import CudaContext
from .driver import bindings, error_of, function_address
from .stream import Stream

FIRST_DRIVER = 12040  # with WHILE nodes

_ADD_NODE, _ADD_NODE_VERSION = "cuGraphAddNode", 12030
_CONDITIONAL, _WHILE, _ASSIGN_DEFAULT = 13, 1, 1  # CU_GRAPH_NODE_TYPE_*, CU_GRAPH_COND_TYPE_*, CU_GRAPH_COND_*


class _ConditionalNode(ctypes.Structure):
    """A CUgraphNodeParams that holds a CUDA_CONDITIONAL_NODE_PARAMS."""

    _fields_ = (
        ("node_type", c_int),
        ("reserved", c_int * 3),
        ("handle", c_uint64),
        ("type", c_int),
        ("size", c_uint),
        ("bodies", POINTER(c_void_p)),
        ("context", c_void_p),
        ("unused", c_uint64 * 26),
    )


class CudaGraph:
    def __init__(self, stream: Stream, kernels: Sequence[Any], launches: Sequence[Launch]) -> None:
        self._stream = stream
        context = stream.context
        graph = context.call("cuGraphCreate", 0)
        try:
            condition = int(context.call("cuGraphConditionalHandleCreate", graph, context.handle, 1, _ASSIGN_DEFAULT))
            body = _add_while_node(context, graph, condition)
            before: list[Any] = []
            for kernel, launch in zip(kernels, launches, strict=True):
                node, parameters = bindings().CUDA_KERNEL_NODE_PARAMS(), ParameterBuffer()
                node.func, node.sharedMemBytes = kernel, launch.shared_bytes
                node.gridDimX, node.gridDimY, node.gridDimZ = launch.grid
                node.blockDimX, node.blockDimY, node.blockDimZ = launch.block
                node.extra = parameters.holding(condition.to_bytes(8, "little") + launch.params[8:])
                before = [context.call("cuGraphAddKernelNode", body, before or None, len(before), node)]
            self._handle = context.call("cuGraphInstantiate", graph, 0)
            self._release = stream.release_with(
                self, functools.partial(context.call, "cuGraphExecDestroy", self._handle)
            )
        finally:
            context.call("cuGraphDestroy", graph)

    def queue(self) -> None:
        self._stream.launch_graph(self._handle)

    def free(self) -> None:
        self._release()


def _add_while_node(context: CudaContext, graph: Any, condition: int) -> int:
    """Gives its body, which is empty."""
    node = _ConditionalNode(_CONDITIONAL, handle=condition, type=_WHILE, size=1, context=int(context.handle))
    signature = ctypes.CFUNCTYPE(c_int, *[c_void_p] * 4, c_size_t, c_void_p)
    add_node = signature(function_address(_ADD_NODE, _ADD_NODE_VERSION))
    with context.current():
        status = add_node(byref(c_void_p()), int(graph), None, None, 0, byref(node))
    if status:
        raise error_of(_ADD_NODE, bindings().CUresult(status))
    return int(node.bodies[0])
