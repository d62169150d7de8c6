"""The fact that `why_not` is asked about, and its unification with the head of a rule."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from deductdb.analysis.core import Rule
from deductdb.analysis.rules import call
from deductdb.analysis.variables import Body, inner_bodies, substitute_body, variables_of
from deductdb.provenance.lists import as_written
from deductdb.syntax.tree import Assignment, Atom, Condition, Literal
from deductdb.values.compare import equal
from deductdb.values.expressions import (
    CONS,
    LIST,
    PACKED,
    RECORD,
    Call,
    Constant,
    Expression,
    Variable,
)
from deductdb.values.kinds import Value
from deductdb.values.names import generated, is_temporary
from deductdb.values.nested import Record, list_of


@dataclass(frozen=True, slots=True)
class Wanted:
    values: Mapping[int, Value]
    """By column."""
    tests: Body = ()
    """What else the columns must satisfy, such as a list pattern."""
    columns: Sequence[Expression] = ()
    """What stands for each column in the tests."""

    def within(self, columns: Collection[int]) -> "Wanted":
        """What it asks of these columns alone."""
        values = {at: value for at, value in self.values.items() if at in columns}
        tested = set(map(Variable, variables_of(*self.tests)))
        others = (each for at, each in enumerate(self.columns) if at not in columns)
        return replace(self, values=values) if tested.isdisjoint(others) else Wanted(values)

    def tests_of(self, arguments: Sequence[Expression]) -> Body:
        pairs = zip(self.columns, arguments, strict=False)
        return substitute_body(self.tests, {c.name: a for c, a in pairs if isinstance(c, Variable)})


def values_of(atom: Atom, binding: Mapping[str, Value]) -> dict[int, Value]:
    """The columns of an atom whose values are known."""
    values = {}
    for column, argument in enumerate(atom.arguments):
        if isinstance(argument, Constant):
            values[column] = argument.value
        elif isinstance(argument, Variable) and argument.name in binding:
            values[column] = binding[argument.name]
    return values


def asked_fact(body: Body) -> tuple[str, Wanted] | None:
    """The predicate that a query asks for and what it wants of it, if it is one written atom."""
    # The query's variables must not be taken for those of a rule.
    apart = {name: Variable(generated(name, "asked")) for name in variables_of(*body)}
    atom, *others = substitute_body(body, apart)
    if not isinstance(atom, Atom):
        return None
    nulls: dict[str, Value] = {}
    tests: list[Literal] = []
    for literal in others:
        match literal:
            case Condition(Call("is_null", (Variable(name) as it,))) if it in atom.arguments:
                nulls[name] = None
            case _ if _is_part_of(literal, atom):
                tests.append(literal)
            case _:
                return None
    columns = list(atom.arguments)
    for place, argument in enumerate(atom.arguments):
        if isinstance(argument, Variable) and argument in columns[:place]:
            columns[place] = Variable(generated(argument.name, place))
            tests.append(Condition(call("=", argument, columns[place]), atom.position))
    return atom.predicate, Wanted(values_of(atom, nulls), tuple(tests), columns)


def _is_part_of(literal: Literal, atom: Atom) -> bool:
    """Whether it was made from an argument of the atom."""
    if isinstance(literal, Atom) or inner_bodies(literal):
        return False
    return literal.position == atom.position and any(map(is_temporary, variables_of(literal)))


def unified(rule: Rule, wanted: Wanted) -> tuple[Rule, dict[str, Value]] | None:
    """The rule with the tests added, and the values that its variables must have.

    It is None if the head cannot give such a fact.
    """
    values: dict[str, Value] = {}
    for column, value in wanted.values.items():
        match rule.head[column]:
            case Variable(name):
                given = values.setdefault(name, value)
            case Constant(given):
                pass
        if not (given is value is None or equal(given, value)):
            return None
    patterns: dict[Expression, Expression] = {Variable(n): Constant(v) for n, v in values.items()}
    tests = wanted.tests_of(rule.head)
    for literal in as_written(tests):
        match literal:
            case Condition(Call("=", (Variable() as variable, pattern))):
                patterns.setdefault(variable, pattern)
    for literal in rule.body:
        if isinstance(literal, Assignment) and literal.variable in patterns:
            for name, value in _matched(literal.value, patterns[literal.variable]):
                values.setdefault(name, value)
    return replace(rule, body=(*rule.body, *tests)), values


def _matched(built: Expression, pattern: Expression) -> Iterator[tuple[str, Value]]:
    """The values that variables need, for a list or a record built of them to fit a pattern."""
    if isinstance(built, Variable) and isinstance(pattern, Constant):
        yield built.name, pattern.value
    elif isinstance(built, Call) and built.function == RECORD:
        if isinstance(pattern, Constant) and isinstance(record := pattern.value, Record):
            for name, part in zip(built.arguments[::2], built.arguments[1::2], strict=True):
                if isinstance(name, Constant) and str(name.value) in record:
                    yield from _matched(part, Constant(record[str(name.value)]))
    elif isinstance(built, Call):
        parts, wanted = _elements(built), _elements(pattern)
        for part, element in zip(parts, wanted, strict=False):
            yield from _matched(part, element)
        if built.function == CONS and isinstance(pattern, Constant) and len(wanted) >= len(parts):
            rest = [each.value for each in wanted[len(parts) :] if isinstance(each, Constant)]
            yield from _matched(built.arguments[-1], Constant(list_of(rest)))


def _elements(items: Expression) -> Sequence[Expression]:
    """Those of a list that are written out."""
    if isinstance(items, Constant) and isinstance(items.value, tuple):
        return list(map(Constant, items.value))
    if isinstance(items, Call) and items.function in (LIST, PACKED, CONS):
        return items.arguments[:-1] if items.function == CONS else items.arguments
    return ()
