"""The parameters of a live table's query, as JSON that keeps their types."""

import json
from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

_AS_TEXT: dict[str, tuple[type, Callable[[str], object]]] = {
    "decimal": (Decimal, Decimal),
    "timestamp": (datetime, datetime.fromisoformat),
    "date": (date, date.fromisoformat),
    "time": (time, time.fromisoformat),
    "uuid": (UUID, UUID),
}


def encode(parameters: Mapping[str, object]) -> str:
    return json.dumps({name: _tagged(parameters[name]) for name in sorted(parameters)})


def decode(text: str) -> dict[str, object]:
    return {name: _untagged(each) for name, each in json.loads(text).items()}


def _tagged(value: object) -> object:
    """What JSON has no scalar or array for becomes an object with one key, the name of its type."""
    if isinstance(value, Mapping):
        return {"record": {name: _tagged(each) for name, each in value.items()}}
    if isinstance(value, list | tuple):
        return list(map(_tagged, value))
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    tags = (tag for tag, (kind, _) in _AS_TEXT.items() if isinstance(value, kind))
    return next(({tag: str(value)} for tag in tags), value)


def _untagged(value: Any) -> object:
    if isinstance(value, list):
        return list(map(_untagged, value))
    if not isinstance(value, dict):
        return value
    [(tag, content)] = value.items()
    if tag == "record":
        return {name: _untagged(each) for name, each in content.items()}
    return bytes.fromhex(content) if tag == "bytes" else _AS_TEXT[tag][1](content)
