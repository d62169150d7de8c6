"""Ranges as seeds: the integers of a range become a relation, from which a search can start.

Before:

    near(X, Y) :- range(X, 0, 10), path(X, Y).

After:

    range#1(N) :- range(N, 0, 10).
    near(X, Y) :- range#1(N), N = X, range(X, 0, 10), path(X, Y).

Where an atom binds its variable, a range is only a test, which runs after the atom is read in full.
The new atom can be joined first, as a lookup in an index or as the seed of magic sets.

A range that is long, or whose bounds are parameters, is never counted through. Its seeds are the
stored values in it from which the predicate's column can come, such as the starts of edges.
"""

from collections.abc import Iterator
from dataclasses import replace

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    equality,
    fresh_predicates,
    fresh_variables,
    numbered,
    ranges_as_tests,
    with_definitions,
    with_literals,
)
from deductdb.analysis.variables import Body
from deductdb.immutable import immutable
from deductdb.rewrite.context import PassContext
from deductdb.rewrite.fold_constants import folded
from deductdb.rewrite.rule_costs import RuleCosts
from deductdb.syntax.tree import Assignment, Atom, Condition, Range
from deductdb.values.expressions import Call, Constant, Expression, Variable, variable_names

_FEW_ROWS = 100
_ROWS_PER_LOOKUP = 8
_MOST_SOURCES = 8
_ONE = Constant(1)


def seed_ranges(core: CoreProgram, context: PassContext) -> CoreProgram:
    if not context.options.magic:
        return core
    costs, names = RuleCosts(core, context), fresh_predicates(core)
    changed: dict[str, Definition] = {}

    def seeded(rule: Rule) -> Rule:
        for span in _spans(rule.body):
            if rules := _seeds(span, rule.body, core, costs):
                name, seed = names.name("range"), fresh_variables(rule).variable("N")
                changed[name] = Definition(name, 1, rules)
                context.whole.add(name)
                rule = with_literals(rule, Atom(name, (seed,)), equality(seed, span.variable))
        return rule

    for name, each in core.definitions.items():
        if (rules := tuple(map(seeded, each.rules))) != each.rules:
            changed[name] = replace(each, rules=rules)
    return with_definitions(core, changed)


@immutable
class _Span:
    variable: Variable
    start: Expression
    stop: Expression


def _spans(body: Body) -> Iterator[_Span]:
    """The ranges that were turned into tests, and whose bounds need no variable."""
    tests = [each.test for each in body if isinstance(each, Condition)]
    for test in tests:
        match test:
            case Call("=", (Variable() as value, Call("attempt", (Call("floor", (same,)),)))):
                starts, stops = _bounds(tests, "<=", value, 1), _bounds(tests, "<", value, 0)
                if same == value and starts and stops:
                    yield _Span(_original(value, body), folded(starts[0]), folded(stops[0]))


def _bounds(tests: list[Expression], symbol: str, value: Variable, side: int) -> list[Expression]:
    pairs = (each.arguments for each in tests if isinstance(each, Call) and each.function == symbol)
    others = (pair[1 - side] for pair in pairs if pair[side] == value)
    return [each for each in others if not variable_names(each)]


def _original(variable: Variable, body: Body) -> Variable:
    for literal in body:
        match literal:
            case Assignment(copy, Variable() as original) if copy == variable:
                return _original(original, body)
    return variable


def _seeds(span: _Span, body: Body, core: CoreProgram, costs: RuleCosts) -> tuple[Rule, ...]:
    atoms = [atom for atom in atoms_of(body) if span.variable in atom.arguments]
    rows = max((costs.statistics(atom.predicate).rows for atom in atoms), default=0)
    if rows <= _FEW_ROWS:
        return ()
    number = Variable("N")
    match span.start, span.stop:
        case Constant(int(start)), Constant(int(stop)) if (stop - start) * _ROWS_PER_LOOKUP <= rows:
            return (Rule((number,), (Range(number, span.start, span.stop, _ONE),)),)
    for atom in atoms:
        column = atom.predicate, atom.arguments.index(span.variable)
        if (sources := _sources(column, core)) and column not in sources:
            return tuple(_within(span, *source, core) for source in sources)
    return ()


def _sources(column: tuple[str, int], core: CoreProgram) -> list[tuple[str, int]]:
    """Columns of tables and facts that hold all the values of a column. None, if it computes."""
    columns, found = [column], []
    for name, place in columns:
        definition = core.definitions.get(name)
        if definition is None or not definition.rules:
            found.append((name, place))
            continue
        if definition.facts or definition.functions[place]:
            return []
        for rule in definition.rules:
            value = rule.head[place]
            atom = next((each for each in atoms_of(rule.body) if value in each.arguments), None)
            if atom is None:
                return []
            if (source := (atom.predicate, atom.arguments.index(value))) not in columns:
                columns.append(source)
    return found if len(found) <= _MOST_SOURCES else []


def _within(span: _Span, relation: str, place: int, core: CoreProgram) -> Rule:
    table = core.tables.get(relation)
    row = numbered("X", len(table.columns) if table else core.definitions[relation].arity)
    body = ranges_as_tests(
        (Atom(relation, row), Range(row[place], span.start, span.stop, _ONE)), ()
    )
    return Rule((row[place],), body)
