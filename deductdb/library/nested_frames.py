"""Columns of lists and records, in the nested types of Arrow and Polars."""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from types import NoneType
from typing import Any

from deductdb.errors import DataError
from deductdb.immutable import immutable
from deductdb.values.kinds import kind_name
from deductdb.values.nested import Record

_DEEPEST = 32
"""Parquet takes 100 levels, and each list is three of them."""
_HINT = "convert it with to_json, or use to_pandas"


@immutable
class NestedTypes:
    """How one library spells its types."""

    scalars: Mapping[type, Any]
    list_of: Callable[[Any], Any]
    struct_of: Callable[[dict[str, Any]], Any]


def typed_nested(
    name: str, values: Sequence[Any], types: NestedTypes, depth: int = 0
) -> tuple[list[Any], Any]:
    """The values as lists and dictionaries, and the one type that holds them all.

    A record that lacks a field of the others gets null there.
    """
    if depth > _DEEPEST:
        raise DataError(f"column {name} is nested more than {_DEEPEST} deep", hint=_HINT)
    present = [value for value in values if value is not None]
    if present and all(isinstance(value, tuple) for value in present):
        elements = [element for value in present for element in value]
        converted, inner = typed_nested(name, elements, types, depth + 1)
        rest = iter(converted)
        lists = [None if value is None else list(islice(rest, len(value))) for value in values]
        return lists, types.list_of(inner)
    if present and all(isinstance(value, Record) for value in present):
        records: list[Any] = [None if value is None else {} for value in values]
        holders: dict[str, list[int]] = {}
        for place, value in enumerate(values):
            for field in value or ():
                holders.setdefault(field, []).append(place)
        fields = {}
        for field, places in sorted(holders.items()):
            held = [values[place][field] for place in places]
            converted, fields[field] = typed_nested(name, held, types, depth + 1)
            for place, value in zip(places, converted, strict=True):
                records[place][field] = value
        return records, types.struct_of(fields)
    kinds = set(map(type, present)) or {NoneType}
    if kinds == {int, float} and all(float(value) == value for value in present):
        return [None if value is None else float(value) for value in values], types.scalars[float]
    if len(kinds) > 1 or Decimal in kinds:
        held = sorted(set(map(kind_name, present)))
        mixture = " and ".join(held) if len(held) > 1 else "numbers that no float can hold"
        raise DataError(f"no one type holds all of column {name}, which has {mixture}", hint=_HINT)
    return list(values), types.scalars[kinds.pop()]
