"""Typed pointers, which read and write the same memory from kernels and from Python."""

import ctypes
import weakref
from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import (
    Annotated,
    Any,
    ClassVar,
    Self,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
)

from deductdb.immutable import immutable

CACHE_LINE = 64
_ALL_MEMORY = ctypes.c_char * 2**56
"""One array type for views of every size, since ctypes is slow to make a type."""


@immutable
class Scalar:
    """How a number is stored."""

    ir: str
    ctype: Any

    @property
    def size(self) -> int:
        return ctypes.sizeof(self.ctype)


I64 = Scalar("i64", ctypes.c_int64)
U32 = Scalar("i32", ctypes.c_uint32)
U8 = Scalar("i8", ctypes.c_uint8)
F64 = Scalar("double", ctypes.c_double)
EMBEDDED = "embedded"
"""Marks a field that holds a struct itself, where the plain annotation means a pointer to one."""


class Pointer:
    """An address. It is false when null, and adding to it moves it by whole items."""

    __slots__ = ("_owner", "address")
    # Not a Python function, in which ctypes would turn a Ctrl-C into an ArgumentError.
    _as_parameter_ = property(attrgetter("address"))

    def __init__(self, address: int, owner: object = None) -> None:
        self.address = address
        self._owner = owner

    @classmethod
    def item_size(cls) -> int:
        raise NotImplementedError

    @classmethod
    def new(cls, count: int = 1) -> Self:
        """Zeroed items that live as long as the returned object."""
        block = bytearray(cls.item_size() * count + CACHE_LINE)
        start = ctypes.addressof(ctypes.c_char.from_buffer(block))
        return cls(start + -start % CACHE_LINE, block)

    def keeping(self, other: object) -> Self:
        """The same address, in an object that also keeps `other` alive."""
        return type(self)(self.address, (self._owner, other))

    def __bool__(self) -> bool:
        return self.address != 0

    def __add__(self, items: int) -> Self:
        return type(self)(self.address + items * self.item_size(), self._owner)


class ScalarArray(Pointer):
    __slots__ = ()
    item: ClassVar[Scalar]

    @classmethod
    def item_size(cls) -> int:
        return cls.item.size

    @classmethod
    def of(cls, values: list[int]) -> Self:
        block = (cls.item.ctype * len(values))()
        block[:] = values
        return cls(ctypes.addressof(block), block)

    def view(self, count: int) -> memoryview:
        """The bytes of the first items, valid only while the memory is."""
        return memoryview(_ALL_MEMORY.from_address(self.address)).cast("B")[
            : count * self.item.size
        ]

    def __getitem__(self, index: int) -> int:
        value: int = self.item.ctype.from_address(self.address + index * self.item.size).value
        return value

    def __setitem__(self, index: int, value: int) -> None:
        self.item.ctype.from_address(self.address + index * self.item.size).value = value


class Bytes(ScalarArray):
    __slots__ = ()
    item = U8

    @classmethod
    def inside(cls, data: bytes) -> Self:
        return cls(ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0, data)


class Ids(ScalarArray):
    """An array of unsigned 32-bit integers."""

    __slots__ = ()
    item = U32


class Words(ScalarArray):
    """An array of 64-bit integers."""

    __slots__ = ()
    item = I64


@immutable
class StructField:
    offset: int
    type: Any
    stored: Scalar | None
    """None for an embedded struct."""


class Struct(Pointer):
    """A pointer to a record whose fields are the annotations of the subclass."""

    __slots__ = ()
    padding: ClassVar[int] = 8
    _size: ClassVar[int]

    @classmethod
    def item_size(cls) -> int:
        return cls._size

    def __init_subclass__(cls) -> None:
        struct: Any = cls
        fields, cls._size = layout(struct)
        for name, field in fields.items():
            setattr(cls, name, _accessor(field))


def _accessor(field: StructField) -> property:
    kind, offset = field.type, field.offset
    if field.stored is None:
        return property(lambda struct: kind(struct.address + offset, struct._owner))
    at = field.stored.ctype.from_address

    def write(struct: Struct, value: Any) -> None:
        at(struct.address + offset).value = getattr(value, "address", value)

    return property(lambda struct: kind(at(struct.address + offset).value), write)


@cache
def layout(struct: Any) -> tuple[dict[str, StructField], int]:
    """The fields of a struct, and its size."""
    fields = {}
    offset = 0
    for name, hint in get_type_hints(struct, include_extras=True).items():
        if get_origin(hint) is ClassVar:
            continue
        kind, stored = hint, F64 if hint is float else I64
        if get_origin(hint) is Annotated:
            kind, stored = get_args(hint)
        if isinstance(stored, Scalar):
            offset += -offset % stored.size
            fields[name] = StructField(offset, kind, stored)
            offset += stored.size
        else:
            offset += -offset % 8
            fields[name] = StructField(offset, kind, None)
            offset += kind.item_size()
    return fields, offset + -offset % struct.padding


def as_ctypes(struct: Any) -> Any:
    """A struct of only scalars as a class of ctypes, whose fields are read with no Python call."""
    fields: dict[str, Any] = layout(struct)[0]
    members = [(name, field.stored.ctype) for name, field in fields.items()]
    return type(struct.__name__, (ctypes.Structure,), {"_fields_": members})


def live_field(struct: Struct, name: str) -> Any:
    """An object whose `value` is what a scalar field now holds. The struct must outlive it."""
    kind: Any = type(struct)
    field: Any = layout(kind)[0][name]
    return field.stored.ctype.from_address(struct.address + field.offset)


S = TypeVar("S", bound=Struct)


def freed_with(owner: object, struct: S, free: Callable[[S], None]) -> S:
    """Has the memory that a struct points to freed once its owner is gone."""
    weakref.finalize(owner, free, struct).atexit = False
    return struct
