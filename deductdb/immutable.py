"""Data classes that are quick to define, to construct and to pickle.

`dataclass` compiles every method when a class is defined, and for the classes of the compiler that
takes longer than a small query. Most of those methods are never called, so these wait until they
are. A `frozen` data class also takes thrice as long to construct, so here the type checker alone
keeps fields from being assigned to. Classes that users are given stay frozen data classes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, cast, dataclass_transform

_Class = TypeVar("_Class", bound=type)

_NO_METHODS = {"init": False, "repr": False, "eq": False}
_OPTION_FOR = {"__init__": "init", "__repr__": "repr"}


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def entity(cls: _Class) -> _Class:
    """As `dataclass(eq=False, slots=True)`: an object that is equal only to itself."""
    own = set(vars(cls))
    cls.__doc__ = cls.__doc__ or cls.__name__  # Or `dataclass` works out a signature.
    made: Any = dataclass(slots=True, **_NO_METHODS)(cls)
    for name in _OPTION_FOR.keys() - own:
        setattr(made, name, _DeferredMethod(made, name))
    return cast(_Class, made)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def immutable(cls: _Class) -> _Class:
    """As `dataclass(frozen=True, slots=True)`."""
    own = set(vars(cls))
    made: Any = entity(cls)
    names = [each.name for each in fields(made) if each.compare]
    key: Callable[[object], object] = attrgetter(*names) if names else type

    def equals(self: object, other: object) -> object:
        if type(other) is not type(self):
            return NotImplemented
        return self is other or key(self) == key(other)

    if "__eq__" not in own:
        made.__eq__ = equals
    if "__hash__" not in own:
        made.__hash__ = lambda self: hash(key(self))
    return cast(_Class, made)


class _DeferredMethod:
    """On first use, puts in its own place the method that `dataclass` makes for a subclass."""

    def __init__(self, cls: type, name: str) -> None:
        self._class, self._name = cls, name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        cls, name = self._class, self._name
        subclass: type = type(cls.__name__, (cls,), {"__doc__": cls.__doc__, "__slots__": ()})
        options = _NO_METHODS | {_OPTION_FOR[name]: True}
        method = vars(dataclass(**options)(subclass))[name]
        setattr(cls, name, method)
        return method.__get__(instance, owner)
