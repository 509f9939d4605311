"""An export as a `torch.library` custom op.

The op takes the export's parameters, less the outputs that it allocates. It returns those outputs, and then the
export's results as 0-d tensors. `torch.compile` sees only its schema and its fake implementation, which works out the
shapes and runs nothing.

A tensor that lies in linear memory is passed by address, and outputs are allocated there. So a chain of ops copies
nothing, and on a GPU it need not wait. Any other tensor is copied in and out, as for a plain call.
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ..errors import UsageError
from .arrays.arena import Arena
from .arrays.array import Array
from .arrays.foreign import dtype_of
from .operands import ANY_ELEMENT, Operand
from .shapes import LaunchShape
from .values import DTYPES, INTEGER_MODULI, NUMBER_TYPES

if TYPE_CHECKING:
    from .function import Function

_DTYPES = {name: getattr(torch, dtype.name) for name, dtype in DTYPES.items()}


class TorchOp:
    """`grid`, `block` and the shape of each of `outputs` are values, or functions of the op's arguments."""

    def __init__(
        self,
        name: str,
        function: Function,
        arena: Arena,
        operands: Sequence[Operand],
        outputs: Mapping[str, Any],
        grid: Any,
        block: Any,
    ) -> None:
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", name, re.ASCII):
            raise UsageError(f"an op's name is written as in 'my_library::add', not {name!r:.60}")
        if not set(function.signature.results) <= set(NUMBER_TYPES):
            raise UsageError(f"an op's results must be numbers, and those of {function!r} are not")
        writable = {each.name: each for each in operands if each.is_mutated and each.type != ANY_ELEMENT}
        if not isinstance(outputs, Mapping) or not outputs.keys() <= writable.keys():
            raise UsageError(
                "outputs is a dict of shapes, by the names of typed pointers that the export stores through; "
                f"here those are: {', '.join(writable) or 'none'}"
            )
        self._name = name
        self._function = function
        self._arena = arena
        self._store = arena.memory.store
        self._operands = operands
        self._inputs = [operand for operand in operands if operand.name not in outputs]
        self._outputs = {writable[name]: shape for name, shape in outputs.items()}
        self._grid, self._block = grid, block
        gpu = self._store.gpu
        self._device = torch.device("cuda", gpu.card.ordinal) if gpu else torch.device("cpu")

    def register(self) -> Any:
        mutated = [_schema_name(operand) for operand in self._inputs if operand.is_mutated]
        count = len(self._outputs) + len(self._function.signature.results)
        if not (mutated or count):
            raise UsageError(f"{self._name} would change no tensor and return nothing, so torch.compile would drop it")
        params = ", ".join(f"{_schema_type(each, at)} {_schema_name(each)}" for at, each in enumerate(self._inputs))
        returns = "Tensor" if count == 1 else f"({', '.join(['Tensor'] * count)})"
        op = torch.library.custom_op(
            self._name,
            self._run,
            mutates_args=mutated,
            schema=f"({params}) -> {returns}",
            tags=[torch.Tag.cudagraph_unsafe],  # the host takes part in each run
        )
        op.register_fake(self._fake)
        return op

    def _fake(self, *args: Any) -> Any:
        self._check_dtypes(args)
        device = next((arg.device for arg in args if isinstance(arg, torch.Tensor)), self._device)
        layouts = [(self._shape(output, args), output.type) for output in self._outputs]
        layouts += [((), type_) for type_ in self._function.signature.results]
        return _returned([torch.empty(shape, dtype=_DTYPES[type_], device=device) for shape, type_ in layouts])

    def _run(self, *args: Any) -> Any:
        self._check_dtypes(args)
        launch = None if self._grid is None else LaunchShape.of(_given(self._grid, args), _given(self._block, args))
        with self._store.lock:  # another thread has a current stream of its own
            if self._store.gpu:
                self._store.use_stream(torch.cuda.current_stream(self._device))
            values = {each: self._argument(each, arg) for each, arg in zip(self._inputs, args, strict=True)}
            # All are allocated before any is viewed, since memory cannot move to grow under a view.
            arrays = {
                output: Array.reserve(self._arena, DTYPES[output.type], self._shape(output, args))
                for output in self._outputs
            }
            tensors = [self._cleared_tensor(array) for array in arrays.values()]
            values |= arrays
            results = self._function.run([values[operand] for operand in self._operands], launch)
        for type_, result in zip(self._function.signature.results, results, strict=True):
            tensors.append(torch.tensor(result, dtype=_DTYPES[type_], device=self._device))
        return _returned(tensors)

    def _check_dtypes(self, args: Sequence[Any]) -> None:
        for operand, arg in zip(self._inputs, args, strict=True):
            if operand.is_tensor and operand.type != ANY_ELEMENT and arg.dtype != (wanted := _DTYPES[operand.type]):
                raise UsageError(f"{self._name}: {operand.name} must be of {wanted}, not {arg.dtype}")

    def _shape(self, output: Operand, args: Sequence[Any]) -> tuple[Any, ...]:
        shape = _given(self._outputs[output], args)
        sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
        if not all(isinstance(size, int | np.integer | torch.SymInt) and size >= 0 for size in sizes):
            raise UsageError(f"{self._name}: the shape of {output.name} is sizes from 0 up, not {shape!r:.60}")
        return sizes

    def _argument(self, operand: Operand, value: Any) -> Any:
        """What the export is given: a number, an array in linear memory, or a tensor that it is to copy."""
        if not operand.is_tensor:
            return value
        if value.device != self._device:
            raise UsageError(
                f"{self._name}: {operand.name} is on {value.device}, but the instance's memory is on {self._device}"
            )
        tensor = value.detach() if operand.is_mutated else value.detach().contiguous()
        memory, start = self._arena.memory, tensor.data_ptr()
        if tensor.is_contiguous() and (address := memory.address_of_bytes(start, start + tensor.nbytes)) is not None:
            return Array(address, dtype_of(tensor.dtype), tuple(tensor.shape), memory)
        return tensor if tensor.ndim else tensor.view(1)  # a 0-d array could be taken for its value

    def _cleared_tensor(self, array: Array) -> Any:
        if not array.nbytes:  # it has no address on the device to give
            return torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), device=self._device)
        return torch.from_dlpack(array.capsule_for_own_stream()).zero_()


def _schema_name(operand: Operand) -> str:
    """PyTorch writes it into Python code, and C often calls a parameter `in`."""
    return f"{operand.name}_" if keyword.iskeyword(operand.name) or operand.name == "self" else operand.name


def _schema_type(operand: Operand, position: int) -> str:
    if not operand.is_tensor:
        return "SymInt" if operand.type in INTEGER_MODULI else "float"
    return f"Tensor(a{position}!)" if operand.is_mutated else "Tensor"


def _given(setting: Any, args: Sequence[Any]) -> Any:
    return setting(*args) if callable(setting) else setting


def _returned(tensors: list[Any]) -> Any:
    return None if not tensors else tensors[0] if len(tensors) == 1 else tuple(tensors)
