"""An exported function, and the three ways to run it: call, launch and map."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ..abi.declarations import ValueType
from ..abi.manifest import CompiledFunction, Parameter, argument_text, signature_text
from ..errors import DeviceError, Exit, Unsupported, UsageError, counted, printable
from .arguments import address_bits, check_address, number_bits
from .arrays import maps
from .arrays.arena import Arena
from .arrays.array import AddressOf, Array
from .arrays.element_types import check_element_type
from .arrays.foreign import adopt
from .arrays.gpu_array import AnyArray, layout_of, on_host
from .arrays.staging import Staging
from .operands import read_operands
from .shapes import LaunchShape
from .store import Store
from .values import INTEGER_MODULI, NUMBER_TYPES, NDArray, from_bits, usual_float_bits

_PLAIN = (int, float, Array)  # arguments that need no copy
_COMMAND_ENTRY = "_start"  # for which an exit with status 0 is one more way to return


class Function:
    """`f(*args)` calls it, `f[grid, block](*args)` launches it, and `f.map(*arrays)` applies it to each element."""

    def __init__(self, arena: Arena, index: int, name: str | None = None) -> None:
        self._arena = arena
        self._store = arena.memory.store
        declared = self._store.manifest.declarations.functions[index]
        self.index = index
        self.name = declared.name if name is None else name
        self.signature = declared.signature
        self._launch_hint = declared.launch_hint

    def __repr__(self) -> str:
        compiled = (function for function in self._store.manifest.functions if function.index == self.index)
        return f"{printable(self.name)}{next((function.shown_signature for function in compiled), self.signature)}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Function) and (self._store, self.index) == (other._store, other.index)

    def __hash__(self) -> int:
        return hash((self._store, self.index))

    def __call__(self, *args: Any) -> Any:
        if self.is_kernel or (bits := self._usual_bits(args)) is None:
            return _one_or_tuple(self.run(args))
        with self._store.lock:
            results = self._call(bits)
        return _one_or_tuple(self._decode(results)) if results else None

    def _call(self, bits: list[int]) -> list[int]:
        try:
            return self._store.machine.call(self.index, bits)
        except Exit as exit_:
            if exit_.status or self.name != _COMMAND_ENTRY or self.signature.results:
                raise
            return []

    def __getitem__(self, shape: Any) -> Callable[..., None]:
        if not isinstance(shape, tuple) or len(shape) != 2:
            raise UsageError(f"a launch is written f[grid, block](...), and the grid counts blocks; not f[{shape!r}]")
        return functools.partial(self._launch, LaunchShape.of(*shape))

    def _launch(self, shape: LaunchShape, *args: Any) -> None:
        if not self.is_kernel or (bits := self._usual_bits(args)) is None:
            self.run(args, shape)
            return
        with self._store.lock:
            self._store.machine.launch(self.index, shape.grid, shape.block, bits)

    def _usual_bits(self, args: Sequence[Any]) -> list[int] | None:
        """The quick way, for plain numbers and resident arrays. All else, and every mistake, is left to `run`."""
        if len(args) != len(self._usual):
            return None
        bits = []
        for value, (type_, modulus, checked) in zip(args, self._usual):  # noqa: B905 - a keyword is slow
            kind = type(value)
            if kind is int and 0 <= value < modulus:
                bits.append(value)
            elif kind is Array and value.dtype in checked and value.is_live_in(self._store):
                bits.append(value.ptr)
            elif kind is float and (found := usual_float_bits(type_, value)) is not None:
                bits.append(found)
            else:
                return None
        return bits

    @functools.cached_property
    def _usual(self) -> list[tuple[ValueType, int, set[Any]]]:
        """For each parameter: its type, its modulus, and the dtypes of the resident arrays that it has accepted."""
        return [(type_, INTEGER_MODULI.get(type_, 0), set()) for type_ in self.signature.params]

    @functools.cached_property
    def _parameters(self) -> dict[int, Parameter]:
        return {parameter.position: parameter for parameter in self._store.parameters(self._compiled)}

    @functools.cached_property
    def is_kernel(self) -> bool:
        return self._compiled.launch is not None

    @property
    def _launches_itself(self) -> bool:
        return bool(self._launch_hint) and self.is_kernel

    @functools.cached_property
    def _compiled(self) -> CompiledFunction:
        for compiled in self._store.manifest.functions:
            if compiled.index == self.index:
                return compiled
        raise UsageError(f"{self!r} was not compiled as an export")

    def run(self, args: Sequence[Any], shape: LaunchShape | None = None) -> list[Any]:
        """A call, or a launch if there is a shape. Arrays are copied back, after a trap or a host's error too."""
        bits, originals = self._encode(args, shape)
        if len(bits) == len(args):
            with self._store.lock:
                results = self._run_for_bits(list(bits.values()), shape)
        else:
            staged = self._staged(args, shape, bits, originals)
            with self._store.lock, self._store.machine.one_run, staged as (staging, run_for_bits):
                try:
                    results = run_for_bits()
                    self._store.machine.synchronize()
                except DeviceError:
                    raise
                except Exception as error:
                    if complaint := staging.copy_out(has_trapped=True):
                        error.add_note(complaint)
                    raise
                if complaint := staging.copy_out():
                    raise UsageError(f"{self!r}: {complaint}")
        return self._decode(results)

    def _decode(self, results: list[int]) -> list[Any]:
        types = self.signature.results
        return [decode(self._arena, type_, value) for type_, value in zip(types, results, strict=False)]

    def staged(
        self, args: Sequence[Any], shape: LaunchShape | None
    ) -> contextlib.AbstractContextManager[tuple[Staging, Callable[[], list[int]]]]:
        """Checks the arguments and copies the arrays in. Gives them, and a function that runs and returns raw bits."""
        return self._staged(args, shape, *self._encode(args, shape))

    def _encode(self, args: Sequence[Any], shape: LaunchShape | None) -> tuple[dict[int, int], dict[int, AnyArray]]:
        """By position, the bits that are known now, and the arrays that must be placed first."""
        check_use(self.name, self._compiled, len(args), launching=shape is not None or self._launches_itself)
        bits: dict[int, int] = {}
        originals: dict[int, AnyArray] = {}
        for position, (type_, value) in enumerate(zip(self.signature.params, args, strict=True)):
            try:
                is_plain = isinstance(value, _PLAIN) or type_ not in NUMBER_TYPES
                array = None if is_plain else adopt(value, self._store.device)
                if array is not None and self._is_address(position, layout := layout_of(array)):
                    check_address(self._store, type_)
                    check_element_type(self._parameters.get(position), layout.dtype, layout.size)
                    originals[position] = array
                elif not isinstance(value, AddressOf):
                    bits[position] = encode(self._store, type_, value if array is None else on_host(array))
                    self._check_resident(position, value)
            except UsageError as error:
                raise self._blame(position, error) from None
        return bits, originals

    def _is_address(self, position: int, layout: NDArray) -> bool:
        """A 0-d array of an integer, which is what a reduction gives in PyTorch and JAX, may stand for its value."""
        type_ = self.signature.params[position]
        if type_ not in INTEGER_MODULI:
            return False
        if not self._store.manifest.declarations.memories or type_ != self._arena.memory.address_type:
            return layout.ndim > 0
        role = self._parameters[position].role if position in self._parameters else "either"
        if layout.ndim == 0 and role == "either" and layout.dtype.kind in "biu":
            raise UsageError(
                "a 0-d integer array could stand for its value or for its address; "
                "pass int(x) for the value, or x.reshape(1) for the address"
            )
        return layout.ndim > 0 or role != "number"

    def _check_resident(self, position: int, value: Any) -> None:
        if isinstance(value, Array) and self.signature.params[position] in INTEGER_MODULI:
            check_element_type(self._parameters.get(position), value.dtype, size := math.prod(value.shape))
            if size:
                self._usual[position][2].add(value.dtype)

    def _never_stored_to(self, args: Sequence[Any]) -> set[int]:
        """The positions of the arrays that no parameter could store to, not even one that points into them."""
        positions = {position for position, known in self._parameters.items() if not known.may_be_stored_through}
        inside = ((position, arg.argument) for position, arg in enumerate(args) if isinstance(arg, AddressOf))
        return positions - {array for position, array in inside if position not in positions}

    @contextlib.contextmanager
    def _staged(
        self, args: Sequence[Any], shape: LaunchShape | None, bits: dict[int, int], originals: dict[int, AnyArray]
    ) -> Iterator[tuple[Staging, Callable[[], list[int]]]]:
        staging = Staging(self._arena, originals, self._never_stored_to(args), self._parameters.values())
        with self._store.lock, contextlib.ExitStack() as afterwards:
            afterwards.callback(staging.release)
            staging.copy_in()
            bits |= {position: array.ptr for position, array in staging.arrays.items()}
            for position, (type_, value) in enumerate(zip(self.signature.params, args, strict=True)):
                if isinstance(value, AddressOf):
                    with self._blaming(position):
                        bits[position] = address_bits(self._store, type_, value, staging.arrays)
            yield staging, functools.partial(self._run_for_bits, [bits[i] for i in range(len(args))], shape)

    def _run_for_bits(self, bits: list[int], shape: LaunchShape | None) -> list[int]:
        if shape is None and self._launches_itself:
            shape = LaunchShape.hinted(bits[0], *self._launch_hint)
        if shape is None:
            return self._call(bits)
        self._store.machine.launch(self.index, shape.grid, shape.block, bits)
        return []

    def map(self, *args: Any) -> Any:
        """Like a NumPy ufunc. An array that is already in linear memory is not mapped over: it passes its address."""
        return _one_or_tuple([column[()] for column in self.map_columns(args)])

    def map_columns(self, args: Sequence[Any]) -> list[NDArray]:
        """The results as a list, with no 0-d array turned into a scalar."""
        check_use(self.name, self._compiled, len(args), launching=False)
        if self._compiled.map is None or not {*self.signature.params, *self.signature.results} <= {*NUMBER_TYPES}:
            reason = self._compiled.no_map_reason or "its parameters and results must be numbers"
            raise Unsupported(f"{self!r} cannot be mapped: {reason}")
        operands = []
        for position, (type_, value) in enumerate(zip(self.signature.params, args, strict=True)):
            with self._blaming(position):
                operands.append(maps.operand(self._store, type_, value))
                self._check_resident(position, value)
        return maps.apply(self._store, self._compiled, operands, shown=repr(self))

    def torch_op(
        self,
        name: str,
        signature: str | None = None,
        *,
        outputs: Mapping[str, Any] | None = None,
        grid: Any = None,
        block: Any = None,
    ) -> Any:
        """Registers it as the PyTorch custom op `name`, which is "namespace::op". Only this imports PyTorch."""
        from .pytorch import TorchOp

        is_launched = grid is not None or block is not None
        if is_launched and (grid is None or block is None):
            raise UsageError("a launch needs both a grid and a block")
        if self.is_kernel and not (is_launched or self._launches_itself):
            raise UsageError(f"{self!r} is a kernel, so its op needs a grid= and a block=")
        check_use(self.name, self._compiled, len(self.signature.params), launching=is_launched or self.is_kernel)
        operands = read_operands(signature, self.signature.params, self._parameters, self._store)
        return TorchOp(name, self, self._arena, operands, outputs or {}, grid, block).register()

    @contextlib.contextmanager
    def _blaming(self, position: int) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            raise self._blame(position, error) from None

    def _blame(self, position: int, error: UsageError) -> UsageError:
        parameters = self._parameters.values()
        shown = f"{printable(self.name)}{signature_text(self.signature, parameters)}"
        return UsageError(f"{shown}, {argument_text(position, parameters)}: {error}")


def check_use(name: str, compiled: CompiledFunction, arguments: int, launching: bool) -> None:
    """Whether it is run in a way that suits it. This needs no instance."""
    wanted = len(compiled.signature.params)
    if bool(compiled.launch) == launching and arguments == wanted:
        return
    shown = f"{printable(name)}{compiled.shown_signature}"
    if compiled.launch and not launching:
        raise UsageError(
            f"{shown} is a kernel, as it reaches a per-thread import: "
            "launch it with f[grid, block](...), or with --grid and --block"
        )
    if launching and not compiled.launch:
        raise UsageError(
            f"{shown} is not a kernel, as it reaches no per-thread import: call or map it, with no grid or block"
        )
    raise UsageError(f"{shown} takes {counted(wanted, 'argument')}, not {arguments}")


def encode(store: Store, type_: ValueType, value: Any) -> int:
    """The bits of any value, with references and addresses as this instance knows them."""
    if type_ == "externref":
        return store.handle_of(value)
    if type_ == "funcref":
        if value is not None and not (isinstance(value, Function) and value._store is store):
            raise UsageError(f"a funcref is a function of this instance or None, not {value!r:.60}")
        return 0 if value is None else value.index + 1
    return number_bits(store, type_, value)


def decode(arena: Arena, type_: ValueType, bits: int) -> Any:
    if type_ == "externref":
        return arena.memory.store.object_of(bits)
    if type_ == "funcref":
        return Function(arena, bits - 1) if bits else None
    return from_bits(type_, bits)


def _one_or_tuple(results: list[Any]) -> Any:
    return None if not results else results[0] if len(results) == 1 else tuple(results)
