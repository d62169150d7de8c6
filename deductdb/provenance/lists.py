"""Puts patterns, `in` and `entry` back together from the literals that they were turned into."""

from deductdb.analysis.patterns import is_part
from deductdb.analysis.rules import call, without
from deductdb.analysis.variables import Body, map_bodies
from deductdb.syntax.tree import Assignment, Condition, Literal, Range
from deductdb.values.expressions import CONS, LIST, Call, Constant, Expression, Variable


def as_written(body: Body) -> Body:
    """For display only. `entry` comes back as a test of that name."""
    written = tuple(map_bodies(literal, as_written) for literal in body)
    for literal in written:
        if any(literal is each for each in written):
            written = _Gatherer(written, literal).rewritten()
    return written


def _equation(literal: Literal) -> tuple[Expression, Expression] | None:
    match literal:
        case Assignment(left, right) | Condition(Call("=" | "same", (left, right))):
            return left, right
        case Condition(Call("is_null", (right,))):
            return Constant(None), right
    return None


class _Gatherer:
    """Takes the literals that came from the same written one as `first`."""

    def __init__(self, body: Body, first: Literal) -> None:
        self._body, self._first = body, first
        self._others = [each for each in body if each.position == first.position]
        self._taken: list[Literal] = []

    def rewritten(self) -> Body:
        test = self._test()
        if test is None:
            return self._body
        whole = Condition(test, self._first.position)
        body = (whole if each is self._first else each for each in self._body)
        return without(body, *self._taken, *(each for each in self._others if each == whole))

    def _test(self) -> Expression | None:
        match self._first:
            case Condition(Call(_, (Constant(), Call("list_length", (value,))))):
                return None if is_part(value) else call("=", value, self._part(value, whole=True))
            case Range(place, _, Call("element_count", (items,))):
                return call("in", self._part(call("value_at", items, place)), self._named(items))
            case Range(place, _, Call("entry_count", (container,))):
                key = self._part(call("key_at", container, place))
            case Assignment(place, Call("place_of_key", (container, key))):
                self._take(Condition(call("<", place, call("entry_count", container))))
            case _:
                return None
        value = self._part(call("value_at", container, place))
        return call("entry", self._named(container), key, value)

    def _take(self, wanted: Literal) -> None:
        self._taken += (each for each in self._others if each == wanted)

    def _named(self, value: Expression) -> Expression:
        """The expression that a temporary variable was given."""
        for each in self._others:
            if isinstance(each, Assignment) and each.variable == value:
                self._taken.append(each)
                return each.value
        return value

    def _part(self, source: Expression, whole: bool = False) -> Expression:
        """What the pattern has where it reads `source`."""
        for each in self._others:
            match each:
                case Condition(Call(symbol, (Constant(int(count)), Call("list_length", (value,))))):
                    if value == source:
                        self._taken.append(each)
                        return self._pattern(source, count, open_ended=symbol != "=")
            if not whole and (sides := _equation(each)) and sides[1] == source:
                self._taken.append(each)
                return sides[0]
        return Variable("_")

    def _pattern(self, source: Expression, count: int, open_ended: bool) -> Expression:
        reads = (_equation(each) for each in self._others)
        plain = any(isinstance(r[1], Call) and r[1].function == "plain_at" for r in reads if r)
        function = "plain_at" if plain else "value_at"
        parts = [self._part(call(function, source, Constant(place))) for place in range(count)]
        if not open_ended:
            return call(LIST, *parts)
        for _ in range(count):
            source = call("without_first", source)
        return call(CONS, *parts, self._part(source))
