"""The value dictionary, from Python's side: encodes values as ids, and decodes them.

`runtime.values.dictionary` describes the encoding. Decimals stay Python objects, in a list here.
"""

import ctypes
import json
import struct
import threading
from array import array
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from itertools import chain, repeat
from typing import Any
from weakref import WeakKeyDictionary

from deductdb.execution.native import runtime
from deductdb.execution.native.compounds import decode_compounds
from deductdb.execution.native.jit.library import load_library
from deductdb.execution.native.jit.memory import (
    Bytes,
    Ids,
    Words,
    as_ctypes,
    freed_with,
    live_field,
)
from deductdb.execution.native.runtime.values.columns import (
    encode_cells,
    expand_codes,
    import_texts,
)
from deductdb.execution.native.runtime.values.dictionary import (
    BYTES,
    DECIMAL,
    FLOAT,
    INTEGER,
    LIST,
    NULL,
    RECORD,
    TEXT,
    Cell,
    Dictionary,
    DictionaryEntry,
    free_dictionary,
    intern_float,
    intern_number,
    intern_string,
    load_cell,
)
from deductdb.execution.native.runtime.values.encoding import (
    SEPARATOR,
    IdColumn,
    decode_cells,
    encode_floats,
    encode_integers,
    encode_json,
    join_texts,
)
from deductdb.execution.native.runtime.values.lists import STRANDS, pack_parts
from deductdb.execution.native.runtime.worker import Worker
from deductdb.forking import ForkAware
from deductdb.storage.coded import CodedColumn, DeferredColumn, PackedTexts
from deductdb.storage.reader import JsonColumn
from deductdb.values.compare import canonical
from deductdb.values.kinds import Value
from deductdb.values.nested import COMPOUND_TYPES, Compound, Record, fold

_CELL = ctypes.c_int64 * 2
_TAKE_GIL = ctypes.cast(ctypes.pythonapi.PyGILState_Ensure, ctypes.c_void_p).value or 0
_DROP_GIL = ctypes.cast(ctypes.pythonapi.PyGILState_Release, ctypes.c_void_p).value or 0
_DECODED_AT_ONCE = 8192
_ENCODED_SINGLY = COMPOUND_TYPES | {bytes, Decimal}
_ENTRY_AT = as_ctypes(DictionaryEntry).from_address
_ENTRY_SIZE = DictionaryEntry.item_size()
_SEPARATOR_AS_TEXT = bytes([SEPARATOR]).decode(errors="surrogateescape")
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def column_at(ids: Ids, stride: int, count: int) -> IdColumn:
    column = IdColumn.new()
    column.ids, column.stride, column.count = ids, stride, count
    return column


class InternedColumn(Sequence[Value]):
    """Texts as their ids in a dictionary of texts alone, which may still grow."""

    def __init__(self, dictionary: "ValueDictionary", ids: "array[int]") -> None:
        self.dictionary = dictionary
        self.ids = ids

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            with self.dictionary.lock:
                return self.dictionary.stored(self.ids[index])
        ids = self.ids[index]
        return self.dictionary.decode(column_at(Ids(ids.buffer_info()[0]), 1, len(ids)))

    def __iter__(self) -> Iterator[Value]:
        starts = range(0, len(self), _DECODED_AT_ONCE)
        return chain.from_iterable(self[start : start + _DECODED_AT_ONCE] for start in starts)

    def __reduce__(self) -> tuple[type, tuple[list[Value]]]:
        return list, (self[:],)


class ValueDictionary(ForkAware):
    def __init__(self, small: int) -> None:
        """Integers from 0 to `small` - 1 are their own ids, plus one, and need no entry."""
        load_library(runtime)  # Every use of the runtime begins with a dictionary.
        self.native = freed_with(self, Dictionary.new(), free_dictionary)
        self.native.small = self._small = small
        self.native.size = small + 1
        self.native.take_gil, self.native.drop_gil = _TAKE_GIL, _DROP_GIL
        self.lock = threading.RLock()
        """Held while the dictionary is used, as adding an entry may move its memory."""
        self._decimal_lock = threading.Lock()
        """The threads of one run may call Python at once."""
        self._decimals: list[Decimal] = []
        self._decimal_ids: dict[str, int] = {}
        self._imported: WeakKeyDictionary[ValueDictionary, array[int]] = WeakKeyDictionary()
        """For the ids of other dictionaries, the ids that their texts have here, or 0."""
        self._entries = live_field(self.native.entries, "data")
        self._strings = live_field(self.native.strings, "data")
        super().__init__()

    def after_fork(self) -> None:
        """A run that held the lock is gone, and earlier answers can still be decoded."""
        self.lock = threading.RLock()
        self._decimal_lock = threading.Lock()

    def __len__(self) -> int:
        return self.native.size - self._small - 1

    @property
    def has_decimals(self) -> bool:
        return bool(self._decimals)

    def id_of(self, worker: Worker, value: Value) -> int:
        if isinstance(value, str | bytes):
            kind, data = (TEXT, value.encode()) if isinstance(value, str) else (BYTES, value)
            return intern_string(worker, kind, Bytes.inside(data), len(data))
        if isinstance(value, Decimal):
            return self._decimal_id(worker, value)
        if isinstance(value, float):
            return intern_float(worker, struct.unpack("q", struct.pack("d", value))[0])
        if isinstance(value, int):
            return (
                value + 1 if 0 <= value < self._small else intern_number(worker, INTEGER, value, 0)
            )
        return 0 if value is None else fold(value, partial(self._compound_id, worker))[0]

    def _compound_id(self, worker: Worker, value: Compound, parts: Sequence[Any]) -> list[int]:
        """The id is in a list, as are those among the parts, to tell it from an integer."""
        if len(parts) > STRANDS:
            ids = Ids.new(len(parts))
            self._encode_mixed(worker, parts, set(map(type, parts)), column_at(ids, 1, len(parts)))
        else:
            ids = Ids.of([p[0] if type(p) is list else self.id_of(worker, p) for p in parts])
        return [
            pack_parts(worker, RECORD if isinstance(value, Record) else LIST, ids, len(parts), 1)
        ]

    def _decimal_id(self, worker: Worker, value: Decimal) -> int:
        spelling = str(value)
        if spelling not in self._decimal_ids:
            plain = canonical(value)
            is_plain = isinstance(plain, Decimal) and str(plain) == spelling
            same = 0 if is_plain else self.id_of(worker, plain)
            with self._decimal_lock:
                if spelling not in self._decimal_ids:
                    self._decimals.append(value)
                    found = intern_number(worker, DECIMAL, len(self._decimals) - 1, same)
                    if not found:
                        return 0
                    self._decimal_ids[spelling] = found
        return self._decimal_ids[spelling]

    def write(self, worker: Worker, cell: Cell, value: Value) -> None:
        words = _CELL.from_address(cell.address)
        if value is None:
            words[:] = [NULL, 0]
        elif isinstance(value, int):
            words[:] = [INTEGER, value]
        elif isinstance(value, float):
            words[0] = FLOAT
            ctypes.c_double.from_address(cell.address + 8).value = value
        elif found := self.id_of(worker, value):
            load_cell(worker, cell, found)

    def read(self, cell_address: int) -> Value:
        kind, bits = _CELL.from_address(cell_address)[:]
        if kind == FLOAT:
            return ctypes.c_double.from_address(cell_address + 8).value
        if kind >= LIST:
            return self._compounds([bits])[0]
        return bits if kind == INTEGER else None if kind == NULL else self.stored(bits)

    def _compounds(self, ids: Sequence[int]) -> list[Value]:
        def scalars(ids: "array[int]") -> list[Value]:
            return self._decode(column_at(Ids(ids.buffer_info()[0]), 1, len(ids)))

        return decode_compounds(self.native, ids, scalars)

    def stored(self, value_id: int) -> str | bytes | Decimal:
        entry = _ENTRY_AT(self._entries.value + (value_id - self._small - 1) * _ENTRY_SIZE)
        kind, bits = entry.kind, int(entry.bits)
        if kind == DECIMAL:
            return self._decimals[bits]
        data = ctypes.string_at(self._strings.value + bits, entry.detail)
        return data.decode() if kind == TEXT else data

    def encode(self, worker: Worker, values: Sequence[Value] | JsonColumn, into: IdColumn) -> bool:
        """Fills in a column of ids, and says whether it has a float or a decimal."""
        if isinstance(values, JsonColumn):
            _encode_json(worker, values.text, [], into)
            return False
        if isinstance(values, InternedColumn):
            self._import(worker, values, into)
            return False
        if isinstance(values, PackedTexts):
            _encode_packed(worker, values, into)
            return False
        if isinstance(values, CodedColumn):
            return self._encode_pieces(worker, [values], into)
        if isinstance(values, DeferredColumn):
            return self._encode_pieces(worker, values.pieces(), into)
        if not isinstance(values, array):
            kinds = set(map(type, values))
            if kinds not in ({int}, {float}):
                self._encode_mixed(worker, values, kinds, into)
                return not kinds.isdisjoint((float, Decimal))
            values = array("q" if kinds == {int} else "d", values)  # type: ignore[type-var]
        floats = values.typecode == "d"
        (encode_floats if floats else encode_integers)(worker, into, Words(values.buffer_info()[0]))
        return floats

    def _encode_pieces(
        self, worker: Worker, pieces: Iterable[Sequence[Value]], into: IdColumn
    ) -> bool:
        """Coded pieces that follow one another may share their list of values."""
        floats, done = False, 0
        listed, ids = None, Ids(0)
        for piece in pieces:
            assert done + len(piece) <= into.count
            part = column_at(into.ids + done * into.stride, into.stride, len(piece))
            done += len(piece)
            if not isinstance(piece, CodedColumn):
                floats |= self.encode(worker, piece, part)
                continue
            if piece.values is not listed:
                listed, ids = piece.values, Ids.new(len(piece.values))
                floats |= self.encode(worker, listed, column_at(ids, 1, len(listed)))
            expand_codes(part, Ids(piece.codes.buffer_info()[0]), ids)
        return floats

    def _import(self, worker: Worker, column: InternedColumn, into: IdColumn) -> None:
        source = column.dictionary
        if source is self:
            expand_codes(into, Ids(column.ids.buffer_info()[0]), Ids(0))
            return
        with source.lock:
            known = self._imported.setdefault(source, array("I"))
            known.frombytes(bytes(known.itemsize * (source.native.size - len(known))))
            ids, own = Ids(column.ids.buffer_info()[0]), Ids(known.buffer_info()[0])
            import_texts(worker, source.native, ids, own, into)

    def _encode_mixed(
        self, worker: Worker, values: Sequence[Value], kinds: set[type], into: IdColumn
    ) -> None:
        """JSON is the quickest way in which Python can hand over many texts."""
        floats: list[float] = []
        items: Sequence[Any] = values if isinstance(values, list | tuple) else list(values)
        if float in kinds:
            floats = [item for item in items if type(item) is float]
            items = [type(item) is float or item for item in items]
        if not kinds.isdisjoint(_ENCODED_SINGLY):
            items = [
                [self.id_of(worker, item)] if type(item) in _ENCODED_SINGLY else item
                for item in items
            ]
        _encode_json(worker, _to_json(items).encode(), floats, into)

    def decode(self, column: IdColumn) -> list[Value]:
        with self.lock:
            return self._decode(column)

    def _decode(self, column: IdColumn) -> list[Value]:
        count = column.count
        kinds, bits = Bytes.new(count), Words.new(count)
        room = decode_cells(self.native, column, kinds, bits)
        joined = Bytes.new(room)
        if room:
            join_texts(self.native, count, kinds, bits, joined)
        order = bytes(kinds.view(count))
        by_kind = {
            kind: self._of_kind(kind, order, bits.view(count), joined.view(room))
            for kind in range(RECORD + 1)
            if kind in order
        }
        if len(by_kind) == 1:
            return by_kind.popitem()[1]
        sources: dict[int, Iterator[Value]] = {kind: iter(each) for kind, each in by_kind.items()}
        return list(map(next, map(sources.__getitem__, order)))

    def _of_kind(self, kind: int, kinds: bytes, bits: memoryview, texts: memoryview) -> list[Value]:
        if kind == NULL:
            return list(repeat(None, kinds.count(NULL)))
        if kind == TEXT:
            return [*str(texts[:-1], "utf-8", "surrogateescape").split(_SEPARATOR_AS_TEXT)]
        numbers: list[Any] = (bits.cast("d") if kind == FLOAT else bits.cast("q")).tolist()
        if kinds.count(kind) < len(kinds):
            numbers = [number for number, own in zip(numbers, kinds, strict=True) if own == kind]
        if kind >= LIST:
            return self._compounds(numbers)
        return numbers if kind <= FLOAT else list(map(self.stored, numbers))


def _encode_packed(worker: Worker, texts: PackedTexts, into: IdColumn) -> None:
    starts = column_at(Ids(texts.bounds.buffer_info()[0]), 1, len(texts.bounds) - 1)
    encode_cells(worker, Bytes.inside(texts.data), starts, 0, into)
    if texts.ends_with_null:
        into.ids[starts.count * into.stride] = 0


def _encode_json(worker: Worker, text: bytes, floats: list[float], into: IdColumn) -> None:
    numbers = array("d", floats)
    spare = Bytes.new(len(text) if b"\\" in text else 0)
    encode_json(worker, into, Bytes.inside(text), Words(numbers.buffer_info()[0]), spare)
