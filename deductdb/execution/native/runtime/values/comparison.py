"""The order of values, and tests that may be false, true or failed."""

from deductdb.execution.native.jit.function import inlined, kernel
from deductdb.execution.native.jit.intrinsics import (
    as_float,
    compare_bytes,
    greater,
    lesser,
    on_stack,
    to_float,
    to_int,
)
from deductdb.execution.native.runtime.values.dictionary import (
    DECIMAL,
    FAILED,
    FLOAT,
    INTEGER,
    INTEGER_END,
    LIST,
    NULL,
    TEXT,
    Cell,
    Dictionary,
    dictionary_of,
    entry_of,
    fill,
    string_of,
    unpack,
)
from deductdb.execution.native.runtime.values.lists import first_difference, part_at, part_count
from deductdb.execution.native.runtime.worker import ORDER, Worker, call_python

LESS, EQUAL, GREATER = 1, 2, 4
"""The results of ordering two values. They are bits, so `<=` accepts LESS | EQUAL."""
NO, UNKNOWN, YES = 0, 1, 2
"""Three-valued logic, in which a test that failed is UNKNOWN. `and` is the minimum, `or` the
maximum."""


@inlined
def order_integers(left: int, right: int) -> int:
    return 1 << (left >= right) + (left > right)


@inlined
def order_floats(left: float, right: float) -> int:
    return 1 << (left >= right) + (left > right)


@inlined
def order_mixed(whole: int, number: float) -> int:
    """Orders an integer and a float exactly, where converting the integer would round it."""
    if number >= INTEGER_END:
        return LESS
    if whole != to_int(number):
        return order_integers(whole, to_int(number))
    return order_floats(to_float(whole), number)


@inlined
def order_strings(dictionary: Dictionary, left: int, right: int) -> int:
    """UTF-8 sorts by byte as it does by code point."""
    one = entry_of(dictionary, left)
    other = entry_of(dictionary, right)
    common = lesser(one.detail, other.detail)
    sign = compare_bytes(
        string_of(dictionary, one).address, string_of(dictionary, other).address, common
    )
    return order_integers(sign, 0) if sign else order_integers(one.detail, other.detail)


@kernel
def order_compounds(worker: Worker, left: int, right: int) -> int:
    """Two lists or two records go by the first parts that differ, in which null is least."""
    dictionary = dictionary_of(worker)
    cells = on_stack(Cell, 2)
    while True:
        place = first_difference(dictionary, left, right)
        worker.fuel -= 1 + (place >> 4)
        if place == lesser(part_count(dictionary, left), part_count(dictionary, right)):
            return order_integers(part_count(dictionary, left), part_count(dictionary, right))
        left = part_at(dictionary, left, place)
        right = part_at(dictionary, right, place)
        if not left or not right:
            return order_integers(left, right)
        unpack(dictionary, cells, left)
        unpack(dictionary, cells + 1, right)
        if cells.kind < LIST or cells.kind != (cells + 1).kind:
            return order_cells(worker, cells, cells + 1)


@kernel
def order_cells(worker: Worker, left: Cell, right: Cell) -> int:
    """Neither is null or failed."""
    if left.kind >= TEXT or right.kind >= TEXT:
        if left.kind != right.kind:
            return order_integers(left.kind, right.kind)
        if left.kind >= LIST:
            return order_compounds(worker, left.bits, right.bits)
        return order_strings(dictionary_of(worker), left.bits, right.bits)
    if left.kind == DECIMAL or right.kind == DECIMAL:
        return call_python(worker, ORDER, left.address, right.address, 0)
    if left.kind == FLOAT and right.kind == FLOAT:
        return order_floats(as_float(left.bits), as_float(right.bits))
    if left.kind == FLOAT:
        return GREATER // order_mixed(right.bits, as_float(left.bits))
    if right.kind == FLOAT:
        return order_mixed(left.bits, as_float(right.bits))
    return order_integers(left.bits, right.bits)


@kernel
def compare_cells(worker: Worker, left: Cell, right: Cell, accepted: int) -> int:
    if left.kind == INTEGER and right.kind == INTEGER:
        return YES if order_integers(left.bits, right.bits) & accepted else NO
    if left.kind == FAILED or right.kind == FAILED:
        return UNKNOWN
    if left.kind == NULL or right.kind == NULL:
        return NO
    if left.kind >= LIST and (accepted == EQUAL or accepted == LESS | GREATER):
        same = left.kind == right.kind and left.bits == right.bits
        return YES if same == (accepted == EQUAL) else NO
    return YES if order_cells(worker, left, right) & accepted else NO


@kernel
def compare_interned(worker: Worker, left: int, right: int, accepted: int) -> int:
    cells = on_stack(Cell, 2)
    unpack(dictionary_of(worker), cells, left)
    unpack(dictionary_of(worker), cells + 1, right)
    return compare_cells(worker, cells, cells + 1, accepted)


@inlined
def compare_ids(worker: Worker, left: int, right: int, accepted: int) -> int:
    if greater(left, right) > dictionary_of(worker).small or not lesser(left, right):
        return compare_interned(worker, left, right, accepted)
    return YES * (order_integers(left, right) & accepted != 0)


@kernel
def truth_of(cell: Cell) -> int:
    if cell.kind == FAILED:
        return UNKNOWN
    return YES if cell.kind != NULL and cell.bits else NO


@kernel
def store_truth(cell: Cell, truth: int) -> None:
    fill(cell, FAILED if truth == UNKNOWN else INTEGER, truth >> 1)
