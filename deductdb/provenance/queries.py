"""The auxiliary queries with which `why` and `why_not` examine a program."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from deductdb.analysis.core import CoreProgram, Definition, Goal, Rule
from deductdb.analysis.rules import call, fresh_predicates
from deductdb.analysis.strata import prune
from deductdb.analysis.variables import Body, map_bodies, map_expressions, substitute_body
from deductdb.execution.answer import Answer
from deductdb.syntax.tree import Condition
from deductdb.values.compare import sort_key
from deductdb.values.expressions import Call, Constant, Expression, Parameter, Variable
from deductdb.values.kinds import Row, Value

Evaluate = Callable[[CoreProgram], Sequence[Answer]]
"""Gives the answer to each goal. Every call must see the same stored rows."""

_EXAMPLES_COMPARED = 10_000


class AuxiliaryProgram:
    """A program with further predicates, which read its own and can be queried."""

    def __init__(self, core: CoreProgram) -> None:
        self._core = core
        self._names = fresh_predicates(core)
        self._definitions: dict[str, Definition] = {}
        self._rules: dict[str, list[Rule]] = {}

    def declare(
        self,
        stem: str,
        arity: int,
        aggregates: tuple[str | None, ...] | None = None,
        facts: Iterable[Row] = (),
    ) -> str:
        name = self._names.name(stem)
        # These rules only visit facts of the program, so they need no limit on work.
        self._definitions[name] = Definition(name, arity, (), tuple(facts), aggregates, True)
        self._rules[name] = []
        return name

    def add(self, name: str, rule: Rule) -> None:
        self._rules[name].append(rule)

    def define(
        self, stem: str, rule: Rule, aggregates: tuple[str | None, ...] | None = None
    ) -> str:
        name = self.declare(stem, len(rule.head), aggregates)
        self.add(name, rule)
        return name

    def ask(self, names: Sequence[str], evaluate: Evaluate) -> dict[str, Answer]:
        own = {n: replace(d, rules=tuple(self._rules[n])) for n, d in self._definitions.items()}
        goals = tuple(_goal(own[name]) for name in names)
        program = CoreProgram({**self._core.definitions, **own}, self._core.tables, goals)
        return dict(zip(names, evaluate(prune(program)) if goals else (), strict=True))


def _goal(definition: Definition) -> Goal:
    columns = tuple(f"C{index}" for index in range(definition.arity))
    return Goal(definition.name, columns, tuple("any" for _ in columns))


def with_parameters(core: CoreProgram, parameters: Mapping[str, Value]) -> CoreProgram:
    """The program with a constant for each parameter."""

    def expression(part: Expression) -> Expression:
        if isinstance(part, Call):
            return replace(part, arguments=tuple(map(expression, part.arguments)))
        return Constant(parameters[part.name]) if isinstance(part, Parameter) else part

    def body(literals: Body) -> Body:
        return tuple(map_bodies(map_expressions(each, expression), body) for each in literals)

    def definition(old: Definition) -> Definition:
        rules = (Rule(tuple(map(expression, r.head)), body(r.body), r.position) for r in old.rules)
        if window := old.window:
            limit, offset = (each and expression(each) for each in (window.limit, window.offset))
            window = replace(window, limit=limit, offset=offset)
        return replace(old, rules=tuple(rules), window=window)

    if not parameters:
        return core
    return replace(core, definitions={n: definition(d) for n, d in core.definitions.items()})


def with_values(body: Body, values: Mapping[str, Value]) -> Body:
    """The body with these values in place of variables that its atoms bind."""
    constants = {name: Constant(value) for name, value in values.items() if value is not None}
    nulls = (Condition(call("is_null", Variable(n))) for n in values if n not in constants)
    return (*substitute_body(body, constants), *nulls)


def row_order(row: Row) -> list[object]:
    return list(map(sort_key, row))


def example(rows: Iterable[Row]) -> Row:
    """One row. Unless there are very many it is the least, and so the same on every run."""
    return min(islice(rows, _EXAMPLES_COMPARED), key=row_order)
