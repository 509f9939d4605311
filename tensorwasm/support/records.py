"""Frozen dataclasses that are cheap to define, and their conversion to and from JSON-ready values.

The conversion is led by annotations. A field at its default is left out, so adding a field with a default keeps
stored files readable.
"""

from __future__ import annotations

import base64
import dataclasses
import enum
import functools
import inspect
import types
import typing
from typing import Any, ClassVar, Literal, NoReturn, TypeVar, dataclass_transform

_T = TypeVar("_T")
_R = TypeVar("_R", bound="Record")

_hints = functools.cache(typing.get_type_hints)


class _Constructor:
    """What `help` and editors show of a record, worked out only if they ask."""

    def __get__(self, instance: object, record: type[Record]) -> inspect.Signature:
        kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
        defaults = (empty if default is dataclasses.MISSING else default for default in record._defaults)
        pairs = zip(record._names, defaults, strict=True)
        return inspect.Signature([inspect.Parameter(name, kind, default=default) for name, default in pairs])


@dataclass_transform(frozen_default=True)
class Record:
    """Every subclass is a frozen dataclass, whose defaults are plain values.

    The decorator compiles six methods for each class, which for all of ours takes longer than a small module does to
    compile. Records share theirs.
    """

    __signature__ = _Constructor()
    _names: ClassVar[tuple[str, ...]] = ()
    _defaults: ClassVar[tuple[Any, ...]] = ()
    _required: ClassVar[int] = 0  # fields up to the last that has no default
    as_key: ClassVar[tuple[Any, ...]]  # of an instance: its class and its fields, which hash faster than it does

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` takes its time to write one
        fields = dataclasses.fields(dataclasses.dataclass(init=False, repr=False, eq=False)(cls))  # type: ignore[arg-type]
        cls._names = tuple(field.name for field in fields)
        cls._defaults = tuple(field.default for field in fields)
        cls._required = max((at for at, item in enumerate(cls._defaults, 1) if item is dataclasses.MISSING), default=0)

    def __init__(self, *values: Any, **named: Any) -> None:
        if named or len(values) != len(self._names):
            values = self._bind(values, named)
        fields = self.__dict__
        for position, name in enumerate(self._names):
            fields[name] = values[position]
        fields["as_key"] = (type(self), *values)

    @classmethod
    def _bind(cls, values: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        given = len(values)
        if not named and cls._required <= given < len(cls._names):
            return values + cls._defaults[given:]
        rest = tuple(map(named.pop, cls._names[given:], cls._defaults[given:]))
        if named or given > len(cls._names) or id(dataclasses.MISSING) in map(id, rest):
            raise TypeError(f"{cls.__name__} takes {cls.__signature__}")
        return values + rest

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and self.as_key == other.as_key

    def __hash__(self) -> int:
        return hash(self.as_key)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in self._names)})"

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise dataclasses.FrozenInstanceError(f"cannot change the field {name!r}")

    __delattr__ = __setattr__


def changed(record: _R, **changes: Any) -> _R:
    """Like `dataclasses.replace`, but quicker."""
    values = tuple(map(changes.pop, record._names, record.as_key[1:]))
    return type(record)(*values, **changes)  # any that are left name no field


def to_plain(value: Any) -> Any:
    if type(value) in (int, str):
        return value
    if isinstance(value, tuple):
        return list(map(to_plain, value))
    if isinstance(value, Record):
        fields = zip(value._names, value.as_key[1:], value._defaults, strict=True)
        return {name: to_plain(item) for name, item, default in fields if item != default}
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.value if isinstance(value, enum.Enum) else value


def from_plain(record: type[_T], plain: Any) -> _T:
    """Raises ValueError where `plain` does not fit the annotations."""
    return typing.cast(_T, _build(record, plain))


def _build(hint: Any, plain: Any) -> Any:
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):  # always `X | None`
        return None if plain is None else _build(members[0], plain)
    if origin is Literal and plain in members:
        return plain
    if origin is tuple and isinstance(plain, list):
        hints = [members[0]] * len(plain) if members[-1] is Ellipsis else members
        return tuple(_build(member, item) for member, item in zip(hints, plain, strict=True))
    if origin is None and dataclasses.is_dataclass(hint) and isinstance(plain, dict):
        return _build_record(hint, plain)
    if hint is bytes and isinstance(plain, str):
        return base64.b64decode(plain, validate=True)
    if origin is None and issubclass(hint, enum.Enum):
        return hint(plain)
    if type(plain) is hint:
        return plain
    raise ValueError(f"{plain!r:.40} is not a {getattr(hint, '__name__', hint)}")


def _build_record(record: Any, plain: dict[str, Any]) -> Any:
    hints = _hints(record)
    try:
        return record(**{name: _build(hints[name], item) for name, item in plain.items()})
    except KeyError as error:
        raise ValueError(f"{record.__name__} has no field {error}") from None
    except TypeError as error:
        raise ValueError(str(error)) from None
