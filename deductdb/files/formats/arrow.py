"""Arrow's columns as those of a table, with no Python object for a row."""

from array import array
from functools import partial
from typing import Any

from deductdb.storage.coded import CodedColumn, DeferredColumn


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
    from pyarrow import types

    if not types.is_dictionary(column.type):
        column = column.dictionary_encode()
    elif any(chunk.dictionary.null_count for chunk in column.chunks) or _is_narrow(column):
        column = column.cast(column.type.value_type).dictionary_encode()
    coded = column.combine_chunks()
    objects, indices = coded.dictionary.to_pylist(), coded.indices
    if indices.null_count:
        indices = indices.fill_null(len(objects))
        objects.append(None)
    return CodedColumn(_copied([indices], "I"), objects)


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
