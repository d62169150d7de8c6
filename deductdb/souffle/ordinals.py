"""`ord`: a number for each symbol and record, the same in every run.

Symbols are numbered as they appear, first in the program and then in its input files. The order in
which rules compute further values depends on plans and threads, so those get a hash of their
content instead, which lies above every number given in order.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from hashlib import blake2b

from deductdb.souffle.translation.schema import SYMBOL, Schema
from deductdb.values.kinds import Failure, Value
from deductdb.values.nested import fold

_HASHED = 2**61


class Ordinals:
    def __init__(self, schema: Schema, symbols: Iterable[Iterable[Value]]) -> None:
        """The `symbols` come in batches, which are numbered only as far as is needed."""
        self._unread = iter(symbols)
        self._numbers: defaultdict[str, dict[Value, int]] = defaultdict(dict)
        self._values: defaultdict[str, dict[int, Value]] = defaultdict(dict)
        for kind in schema.records:
            self.add([()], kind)
        # Soufflé numbers the branches of an enumeration by name.
        with_fields = {branch.kind for branch in schema.branches.values() if branch.types}
        for name, branch in sorted(schema.branches.items()):
            if branch.kind not in with_fields:
                self.add([(name,)], branch.kind)

    def add(self, values: Iterable[Value], kind: str = SYMBOL) -> None:
        numbers = self._numbers[kind]
        sizes = iter(numbers.__len__, -1)
        deque(map(numbers.setdefault, values, sizes), maxlen=0)  # A loop at the speed of C.

    def _read_more(self, kind: str) -> bool:
        batch = next(self._unread, None) if kind == SYMBOL else None
        if batch is not None:
            self.add(batch)
        return batch is not None

    def number(self, value: Value, kind: str) -> int:
        while (number := self._numbers[kind].get(value)) is None and self._read_more(kind):
            pass
        if number is None:
            content = (
                fold(value, lambda _, parts: _hash(parts)) if isinstance(value, tuple) else value
            )
            number = _HASHED + int.from_bytes(_hash([content])) % _HASHED
            if self._values[kind].setdefault(number, value) != value:
                raise Failure("two values have the same hash, so ord cannot tell them apart")
            self._numbers[kind][value] = number
        return number

    def value(self, number: int, kind: str) -> Value:
        numbers, values = self._numbers[kind], self._values[kind]
        while number >= len(numbers) and self._read_more(kind):
            pass
        if len(values) < len(numbers):  # Few programs go from numbers back to values.
            values.update(zip(numbers.values(), numbers, strict=True))
        if number not in values:
            raise Failure(f"no {kind} has the ordinal {number} in as({number}, {kind})")
        return values[number]


def _hash(parts: Iterable[object]) -> bytes:
    return blake2b(ascii(list(parts)).encode(), digest_size=8).digest()
