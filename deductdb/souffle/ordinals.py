"""`ord`: a number for each symbol and record, the same in every run.

Symbols are numbered as they appear, first in the program and then in its input files. The order in
which rules compute further values depends on plans and threads, so those get a hash of their
content instead, which lies above every number given in order.
"""

from collections import defaultdict
from collections.abc import Iterable
from hashlib import blake2b

from deductdb.execution.native.symbols import NumberedSymbols
from deductdb.souffle.translation.schema import SYMBOL, Schema
from deductdb.values.kinds import Failure, Value
from deductdb.values.nested import fold

_HASHED = 2**61


class Ordinals:
    def __init__(self, schema: Schema, symbols: NumberedSymbols) -> None:
        self.symbols = symbols
        self._numbers: defaultdict[str, dict[Value, int]] = defaultdict(dict)
        self._values: defaultdict[str, dict[int, Value]] = defaultdict(dict)
        for kind in schema.records:
            self._add((), kind, 0)
        # Soufflé numbers the branches of an enumeration by name.
        with_fields = {branch.kind for branch in schema.branches.values() if branch.types}
        for name, branch in sorted(schema.branches.items()):
            if branch.kind not in with_fields:
                self._add((name,), branch.kind, len(self._numbers[branch.kind]))

    def _add(self, value: Value, kind: str, number: int) -> int:
        if self._values[kind].setdefault(number, value) != value:
            raise Failure("two values have the same hash, so ord cannot tell them apart")
        self._numbers[kind][value] = number
        return number

    def number(self, value: Value, kind: str) -> int:
        number = self._numbers[kind].get(value)
        if number is None and kind == SYMBOL and isinstance(value, str | bytes):
            number = self.symbols.number(value)
        if number is not None:
            return number
        content = fold(value, lambda _, parts: _hash(parts)) if isinstance(value, tuple) else value
        return self._add(value, kind, _HASHED + int.from_bytes(_hash([content])) % _HASHED)

    def value(self, number: int, kind: str) -> Value:
        if kind == SYMBOL and 0 <= number < self.symbols.count:
            return self.symbols.symbol(number)
        if number not in self._values[kind]:
            raise Failure(f"no {kind} has the ordinal {number} in as({number}, {kind})")
        return self._values[kind][number]


def _hash(parts: Iterable[object]) -> bytes:
    return blake2b(ascii(list(parts)).encode(), digest_size=8).digest()
