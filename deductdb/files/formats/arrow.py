"""Arrow's columns as those of a table, with no Python object for a row."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from deductdb.storage.coded import CodedColumn, DeferredColumn, PackedTexts, built
from deductdb.values.kinds import Value

_SLICE_ROWS = 2**15


def plain_column(column: Any) -> "tuple[DeferredColumn | array[Any], type] | None":
    """The values of a chunked array and their kind, if they need no conversion and cannot fail."""
    from pyarrow import compute, types

    kind = _value_type(column)
    if column.null_count == len(column):
        return None
    if types.is_string(kind) or types.is_large_string(kind):
        column.validate(full=True)
        return DeferredColumn(len(column), partial(coded_objects, column)), str
    if types.is_integer(kind) and not types.is_uint64(kind):
        is_dense = not column.null_count and kind == column.type
        build = partial(_numbers, column, "q") if is_dense else partial(coded_objects, column)
        return DeferredColumn(len(column), build), int
    is_float = types.is_float64(column.type) or types.is_float32(column.type)
    if is_float and not column.null_count and not compute.any(compute.is_nan(column)).as_py():
        return _numbers(column, "d"), float
    return None


def is_streamable(kind: Any) -> bool:
    """Whether `plain_pieces` takes arrays of this type."""
    from pyarrow import types

    kind = kind.value_type if types.is_dictionary(kind) else kind
    is_integer = types.is_integer(kind) and not types.is_uint64(kind)
    return bool(is_integer or types.is_string(kind) or types.is_large_string(kind))


def plain_pieces(chunks: Iterable[Any]) -> Iterator[Sequence[Value]]:
    """Arrays of integers or text, with no Python object even for a distinct text."""
    from pyarrow import chunked_array, types

    dictionary = None
    texts: Sequence[Value] = ()
    for chunk in filter(len, chunks):
        column = chunked_array([chunk])
        if types.is_integer(_value_type(column)):
            for part in _slices(column):
                plain = plain_column(part)
                yield built(plain[0]) if plain else [None] * len(part)
            continue
        chunk.validate(full=True)
        if not types.is_dictionary(chunk.type) and not chunk.null_count:
            yield _packed(chunk, ends_with_null=False)
            continue
        coded = _dictionary_encoded(column).chunk(0)
        if dictionary is None or not dictionary.equals(coded.dictionary):
            dictionary, texts = coded.dictionary, _packed(coded.dictionary, ends_with_null=True)
        for part in _slices(coded.indices):
            codes = part.fill_null(len(dictionary)) if part.null_count else part
            yield CodedColumn(_copied([codes], "I"), texts)


def _slices(column: Any) -> Iterator[Any]:
    """Copies of this size reuse one another's memory, which is much cheaper than fresh pages."""
    return (column.slice(start, _SLICE_ROWS) for start in range(0, len(column), _SLICE_ROWS))


def _packed(texts: Any, ends_with_null: bool) -> Sequence[Value]:
    if not len(texts) or texts.nbytes >= 2**31:
        return [*texts.to_pylist(), *[None] * ends_with_null]
    texts = texts.cast("string")
    _, offsets, data = texts.buffers()
    bounds = array("I")
    first, count = texts.offset * bounds.itemsize, (len(texts) + 1) * bounds.itemsize
    bounds.frombytes(memoryview(offsets).cast("B")[first : first + count])
    return PackedTexts(b"".join([data or b"", bytes(8)]), bounds, ends_with_null)


def can_be_coded(column: Any) -> bool:
    from pyarrow import types

    tests = (
        types.is_string, types.is_large_string, types.is_binary, types.is_boolean, types.is_integer,
        types.is_float32, types.is_float64, types.is_date, types.is_time, types.is_timestamp,
        types.is_decimal128,
    )  # fmt: skip
    return column.null_count < len(column) and any(test(_value_type(column)) for test in tests)


def coded_objects(column: Any) -> CodedColumn:
    """A column that `can_be_coded`, with each distinct value as the object that Arrow gives."""
    coded = _dictionary_encoded(column).combine_chunks()
    objects, indices = coded.dictionary.to_pylist(), coded.indices
    if indices.null_count:
        indices = indices.fill_null(len(objects))
        objects.append(None)
    return CodedColumn(_copied([indices], "I"), objects)


def _dictionary_encoded(column: Any) -> Any:
    """With codes of 32 bits, and no null in a dictionary."""
    from pyarrow import types

    if not types.is_dictionary(column.type):
        return column.dictionary_encode()
    if any(chunk.dictionary.null_count for chunk in column.chunks) or _is_narrow(column):
        return column.cast(column.type.value_type).dictionary_encode()
    return column


def _is_narrow(column: Any) -> bool:
    """Whether its codes are of another size than ours."""
    return bool(column.type.index_type.bit_width != 32)


def _value_type(column: Any) -> Any:
    from pyarrow import types

    return column.type.value_type if types.is_dictionary(column.type) else column.type


def _numbers(column: Any, code: str) -> "array[Any]":
    return _copied(column.cast("int64" if code == "q" else "float64").chunks, code)


def _copied(chunks: list[Any], code: str) -> "array[Any]":
    numbers = array(code)
    for chunk in filter(len, chunks):
        start, size = chunk.offset * numbers.itemsize, len(chunk) * numbers.itemsize
        numbers.frombytes(memoryview(chunk.buffers()[1]).cast("B")[start : start + size])
    return numbers
