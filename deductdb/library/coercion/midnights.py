"""Makes a date count as its midnight where it is joined or compared with a timestamp.

Both are ISO text, in which a date is less than its own midnight and never equals it. So

    holiday(D), visit(Who, D)

becomes

    holiday(D), visit(Who, D#1), D = date_if_midnight(D#1)

Only the comparison changes. Every other use of a date or a timestamp sees it as it was.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from deductdb.analysis.catalog import Table
from deductdb.analysis.column_types import ColumnTypes, Scope, Types, only, types_of
from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.mismatches import DATES
from deductdb.analysis.rules import call, numbered
from deductdb.analysis.variables import Body, FreshNames, map_expressions, variables_of
from deductdb.syntax.tree import Assignment, Atom, Condition, Literal, Negation, Reduction
from deductdb.values.compare import COMPARISONS
from deductdb.values.expressions import Call, Constant, Expression, Parameter, Variable

_EITHER = only("date") | only("timestamp")

MeetsBoth = Callable[[Constant | Parameter], bool]
"""Whether an operand has one spelling for columns of dates and columns of timestamps."""


def with_midnights(
    core: CoreProgram, typed_tables: Mapping[str, Table], meets_both: MeetsBoth
) -> CoreProgram:
    """`typed_tables` are the program's tables, with the types of what their columns hold."""
    rewriter = _MidnightRewriter(replace(core, tables=typed_tables), meets_both)
    definitions = {
        name: replace(each, rules=tuple(map(rewriter.rule, each.rules)))
        for name, each in core.definitions.items()
    }
    return replace(core, definitions={**rewriter.helpers, **definitions})


def _has_times(types: Types) -> bool:
    return not types.members.isdisjoint(DATES - {"date"})


def _clash(first: Types, second: Types) -> bool:
    pairs = (first, second), (second, first)
    return any("date" in one.members and _has_times(other) for one, other in pairs)


def _key(expression: Expression, types: Types) -> Expression:
    """What to compare. A date stays as it is, so that an index can find it."""
    return expression if types.members == {"date"} else call("date_if_midnight", expression)


class _MidnightRewriter:
    def __init__(self, core: CoreProgram, meets_both: MeetsBoth) -> None:
        self._types = ColumnTypes(core)
        self._meets_both = meets_both
        rules = (rule for each in core.definitions.values() for rule in each.rules)
        used = (name for rule in rules for name in variables_of(*rule.body))
        self._names = FreshNames([*core.definitions, *core.tables, *used])
        self.helpers: dict[str, Definition] = {}

    def rule(self, rule: Rule) -> Rule:
        return replace(rule, body=self._body(rule.body, {}, is_negated=False))

    def _types_of(self, expression: Expression, scope: Scope) -> Types:
        if not isinstance(expression, Constant | Parameter):
            return types_of(expression, scope)
        if not self._meets_both(expression):
            return Types()
        if isinstance(expression, Parameter):
            return _EITHER
        return only("date" if len(str(expression.value)) == len("2000-01-01") else "timestamp")

    def _scope(self, body: Body, outer: Scope) -> Scope:
        """A variable that stands in both kinds of column gets its value from the date."""
        scope = dict(self._types.scope(body, outer))
        for argument, column, _ in self._types.arguments(body):
            if isinstance(argument, Variable) and _clash(scope[argument], column):
                scope[argument] = column if column.members == {"date"} else scope[argument]
        return {**scope, **outer}

    def _body(self, body: Body, outer: Scope, is_negated: bool) -> Body:
        scope = self._scope(body, outer)
        bound = set(outer)
        rewritten: list[Literal] = []
        for literal in body:
            if isinstance(literal, Atom):
                rewritten += self._atom(literal, scope, bound, is_negated)
                continue
            if isinstance(literal, Negation | Reduction):
                inner = self._body(literal.body, scope, isinstance(literal, Negation))
                literal = replace(literal, body=inner)
            own = self._scope(literal.body, scope) if isinstance(literal, Reduction) else scope
            rewritten.append(map_expressions(literal, partial(self._expression, scope=own)))
        return tuple(rewritten)

    def _atom(
        self, atom: Atom, scope: Scope, bound: set[Expression], is_negated: bool
    ) -> list[Literal]:
        """`bound` gains the variables that take their values from this atom."""
        columns = self._types.columns[atom.predicate]
        arguments = list(atom.arguments)
        keyed: set[int] = set()
        tests: list[Literal] = []
        for place, (argument, column) in enumerate(zip(atom.arguments, columns, strict=True)):
            given = self._types_of(argument, scope)
            is_source = isinstance(argument, Variable) and given.members == column.members
            if not _clash(given, column) or (is_source and argument not in bound):
                bound.add(argument)
                continue
            stem = argument.name if isinstance(argument, Variable | Parameter) else "Date"
            arguments[place] = found = Variable(self._names.name(stem))
            wanted, held = _key(argument, given), _key(found, column)
            if is_negated and held != found:
                # Otherwise the negation would read all of the relation for each row.
                keyed.add(place)
                held = found
            elif isinstance(wanted, Call) and isinstance(held, Call):
                key = Variable(self._names.name(stem))
                tests.append(Assignment(key, wanted, atom.position))
                wanted = key
            tests.append(Condition(call("=", wanted, held), atom.position))
        predicate = self._keyed(atom, keyed) if keyed else atom.predicate
        return [replace(atom, predicate=predicate, arguments=tuple(arguments)), *tests]

    def _keyed(self, atom: Atom, places: set[int]) -> str:
        """Defines the atom's relation with dates for the midnights in these columns."""
        name, arity = self._names.name(atom.predicate), len(atom.arguments)
        columns, keys = numbered("X", arity), numbered("Key", arity)
        body: Body = (
            Atom(atom.predicate, columns, position=atom.position),
            *(Assignment(keys[at], _key(columns[at], _EITHER)) for at in sorted(places)),
        )
        head = tuple(keys[at] if at in places else columns[at] for at in range(arity))
        self.helpers[name] = Definition(name, arity, (Rule(head, body, atom.position),))
        self._types.columns[name] = self._types.columns[atom.predicate]
        return name

    def _expression(self, expression: Expression, scope: Scope) -> Expression:
        if not isinstance(expression, Call):
            return expression
        arguments = [self._expression(each, scope) for each in expression.arguments]
        if (symbol := expression.function) in COMPARISONS:
            types = [self._types_of(each, scope) for each in expression.arguments]
            # As text, a date is already at most its midnight, and not after it.
            date = types[symbol in ("<", ">=")]
            is_right = symbol not in ("=", "!=") and date.members == {"date"}
            if _clash(*types) and not is_right:
                arguments = list(map(_key, arguments, types))
        return replace(expression, arguments=tuple(arguments))
