"""What the generator needs of a way to multiply staged tiles, and the part that the tensor-core engines share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

from ..ir.builder import Builder, Variable
from ..ir.core import Value
from .design import Design
from .indices import Seat

NextStage = Callable[[], Value]  # ends all reads of this stage, waits for the next, and gives its pointer


class Engine(ABC):
    """Holds a warp's sums, from zero."""

    def __init__(self, b: Builder, design: Design, seat: Seat) -> None:
        self.b, self.design, self.seat = b, design, seat

    @abstractmethod
    def start(self, stage: Value) -> None:
        """The first stage has landed."""

    @abstractmethod
    def step(self, stage: Value, next_stage: NextStage) -> None:
        """Adds the product of a stage's tiles, and calls `next_stage` once."""

    @abstractmethod
    def write_strip(self, number: int, strip: Value) -> None:
        """Stores that `Design.strip` of the sums in shared memory."""


class TensorEngine(Engine):
    """Reads each slice of K while it multiplies the one before, also from one stage to the next."""

    depth: int  # of a slice

    @abstractmethod
    def read(self, stage: Value, along_k: int) -> list[Value]:
        """The warp's operands for one slice."""

    @abstractmethod
    def multiply(self, operands: list[Value]) -> None: ...

    def start(self, stage: Value) -> None:
        self._ahead = [Variable(self.b, value) for value in self.read(stage, 0)]

    def step(self, stage: Value, next_stage: NextStage) -> None:
        operands, bk = [variable.get() for variable in self._ahead], self.design.tile.bk
        for along_k in range(self.depth, bk + 1, self.depth):
            following = self.read(stage, along_k) if along_k < bk else self.read(next_stage(), 0)
            self.multiply(operands)
            operands = following
        for variable, value in zip(self._ahead, operands, strict=True):
            variable.set(value)
