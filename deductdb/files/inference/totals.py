"""A row of totals, which would be counted as data, and would turn a column of ids into text."""

import math
import re
from collections.abc import Sequence

from deductdb.errors import DataError
from deductdb.files.options import setting
from deductdb.files.reading import FileColumn, Reading
from deductdb.files.spool import Spool

_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def refuse_totals(spool: Spool, columns: Sequence[FileColumn], readings: Sequence[Reading]) -> None:
    *chunks, lines = spool.last_batch()
    last = [chunk.rpartition("\n")[2] for chunk in chunks]
    if not _TOTAL.fullmatch(next(filter(None, last), "")):
        return
    for column, reading in zip(columns, readings, strict=True):
        if reading.type in ("integer", "float") and last[column.index]:
            numbers = (value for chunk in column.chunks() for value in reading.convert(chunk))
            total = sum(value for value in numbers if isinstance(value, int | float))
            (stated,) = reading.convert(last[column.index])
            if isinstance(stated, int | float) and math.isclose(total, 2 * stated, rel_tol=1e-4):
                raise DataError(
                    f"{column.place}{lines[-1]}: the last row is the total of column {column.name}",
                    hint=f"leave it out with {setting('footer', 1)}, "
                    f"or keep it with {setting('footer', 0)}",
                )
