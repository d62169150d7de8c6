"""List joins: turns `in` and the tests of patterns into joins, which can use indexes.

Before:

    tool(N) :- package(N, S), S in [editors, vcs].
    known(Y) :- pair([X, Y]), name(X).

After:

    list#1(editors). list#1(vcs).
    tool(N) :- package(N, S), list#1(M), S = M.

    known(Y) :- pair(V), list_length(V) = 2, Y = value_at(V, 1), name(X), X = value_at(V, 0).
    known(Y) :- pair(V), list_length(V) = 2, Y = value_at(V, 1), name(X),
        X = null, value_at(V, 0) = null.

SQL can run the first rule, and magic sets pass each of its constants on. Inside a list null equals
null, which no join finds, so that case of the second rule is a rule of its own.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import TypeGuard

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.patterns import is_part
from deductdb.analysis.rules import (
    atoms_of,
    call,
    equality,
    fresh_predicates,
    fresh_variables,
    occurrences,
    with_definitions,
    without,
)
from deductdb.analysis.variables import Body, all_expressions, binds
from deductdb.rewrite.context import PassContext
from deductdb.rewrite.rule_costs import negated_apart
from deductdb.syntax.tree import Assignment, Atom, Condition, Literal, Negation, Range, Reduction
from deductdb.values.expressions import (
    LIST,
    Call,
    Constant,
    Expression,
    Variable,
    substitute,
    variable_names,
    walk,
)
from deductdb.values.functions import LIST_FUNCTIONS, is_fallible
from deductdb.values.kinds import Row, Value

_MOST_ALTERNATIVES = 200


def list_joins(core: CoreProgram, _: PassContext) -> CoreProgram:
    lists = _ListRelations(core)
    changed = {}
    for name, each in core.definitions.items():
        if any(map(_uses_lists, each.rules)):
            rules = (part for rule in each.rules for part in _Joiner(rule, lists).rules())
            changed[name] = replace(each, rules=tuple(rules))
    return with_definitions(core, changed | {each.name: each for each in lists.made.values()})


def _uses_lists(rule: Rule) -> bool:
    parts = (part for each in all_expressions(rule.body) for part in walk(each))
    return any(isinstance(part, Call) and part.function in LIST_FUNCTIONS for part in parts)


class _ListRelations:
    def __init__(self, core: CoreProgram) -> None:
        self._names = fresh_predicates(core)
        self.made: dict[tuple[Row, ...], Definition] = {}

    def atom(self, rows: Sequence[Row], *arguments: Expression) -> Atom:
        facts = tuple(dict.fromkeys(rows))
        if facts not in self.made:
            self.made[facts] = Definition(self._names.name("list"), len(arguments), facts=facts)
        return Atom(self.made[facts].name, arguments)


class _Joiner:
    def __init__(self, rule: Rule, lists: _ListRelations) -> None:
        self._rule = rule
        self._lists = lists
        self._fresh = fresh_variables(rule)
        self._uses = occurrences(rule)

    def rules(self) -> Iterator[Rule]:
        for body in _each_written(self._rule.body, self._uses):
            for case in _null_cases(self._body(body, set()), set()):
                yield replace(self._rule, body=case)

    def _body(self, body: Body, outer: Set[str]) -> Body:
        visible = {*outer, *binds(*body)}
        for loop in [each for each in body if isinstance(each, Range)]:
            body = self._elements(loop, body)
        return tuple(part for each in body for part in self._literal(each, visible))

    def _elements(self, loop: Range, body: Body) -> Body:
        """An `in` that binds a variable to each element of a written list."""
        match loop.stop:
            case Call("element_count", (Constant(tuple(items)) as written,)):
                element = call("value_at", written, loop.variable)
            case _:
                return body
        for each in body:
            if isinstance(each, Assignment) and each.value == element:
                needs_place = self._uses[loop.variable.name] > 2
                if not items and needs_place:
                    return body
                if not items:
                    nothing = equality(Constant(0), Constant(1))
                    return *without(body, loop, each), replace(each, value=Constant(None)), nothing
                if len(set(items)) == len(items) and not needs_place:
                    atom = self._lists.atom([(item,) for item in items], each.variable)
                else:
                    atom = self._lists.atom(list(enumerate(items)), loop.variable, each.variable)
                return *without(body, loop, each), atom
        return body

    def _literal(self, literal: Literal, visible: Set[str]) -> Body:
        match literal:
            case Assignment(variable, value) if is_part(value) and not is_fallible(value):
                return (literal,) if self._uses[variable.name] > 1 else ()
            case Negation(body):
                cases = _null_cases(self._body(body, visible), visible)
                if len(cases) > 1:
                    return tuple(negated_apart(cases, visible, self._fresh))
                return (replace(literal, body=cases[0]),)
            case Reduction():
                return (replace(literal, body=_boxed(self._body(literal.body, visible))),)
            case Condition(Call("=", (key, Call("key_at", (container, place))))):
                # With the key known first, its entry need not be searched for.
                return literal, equality(place, call("place_of_key", container, key))
            case Condition(test):
                return self._test(test) or (replace(literal, test=_as_comparisons(test)),)
            case Assignment():
                return (replace(literal, value=_as_comparisons(literal.value)),)
        return (literal,)

    def _test(self, test: Expression) -> Body | None:
        match test:
            case Call("in", (value, Constant(tuple(items)))):
                rows = [(item,) for item in _of_one_type(items)]
                if len(rows) > 1:
                    # The value keeps its own kind, where the list has 1 and a table 1.0.
                    element = self._fresh.temporary()
                    return self._lists.atom(rows, element), equality(value, element)
            case Call("not", (Call("in", (value, Constant(tuple(items)))) as member,)):
                if len(items) > _MOST_ALTERNATIVES and not is_fallible(value):
                    found = self._test(member)
                    return found and (Negation(found),)
        return None


def _of_one_type(items: Sequence[Value]) -> list[Value]:
    """The values that are not null, as floats if some are, since a column in SQL has one type."""
    values: list[Value] = [item for item in dict.fromkeys(items) if item is not None]
    floats: list[Value] = [float(item) for item in values if isinstance(item, int | float)]
    return floats if floats == values and float in map(type, values) else values


def _is_written(items: Expression) -> TypeGuard[Call]:
    return isinstance(items, Call) and items.function == LIST and not is_fallible(items)


def _each_written(body: Body, uses: Mapping[str, int]) -> list[Body]:
    """A body for each way in which `X in [A, B]` binds X, if nothing else uses its temporaries."""
    assigned = {each.variable: each for each in body if isinstance(each, Assignment)}
    for loop in body:
        match loop:
            case Range(place, _, Call("element_count", (Variable() as items,))) if (
                items in assigned
            ):
                made, element = assigned[items].value, call("value_at", items, place)
                taker = next((each for each in assigned.values() if each.value == element), None)
                if taker and _is_written(made) and (uses[items.name], uses[place.name]) == (3, 2):
                    rest = without(body, loop, taker, assigned[items])
                    return [(*rest, replace(taker, value=each)) for each in made.arguments]
    return [body]


def _as_comparisons(expression: Expression) -> Expression:
    """Spells out each `in` with a short written list."""
    if not isinstance(expression, Call):
        return expression
    arguments = tuple(map(_as_comparisons, expression.arguments))
    items: Sequence[Expression] | None = None
    match expression.function, arguments:
        case "in", (_, Constant(tuple(values))) if len(values) <= _MOST_ALTERNATIVES:
            items = [Constant(value) for value in values if value is not None]
        case "in", (_, made) if _is_written(made):
            items = made.arguments
    if items is None or (not items and is_fallible(arguments[0])):
        return replace(expression, arguments=arguments)
    tests = tuple(Call("=", (arguments[0], item), expression.position) for item in items)
    return tests[0] if len(tests) == 1 else Call("or", tests, expression.position)


def _null_cases(body: Body, outer: Set[str]) -> list[Body]:
    """Bodies with no match in common, the last of which joins on every `same` that it can."""
    atoms = atoms_of(body)
    cases: list[Body] = []
    for literal in body:
        match literal:
            case Condition(Call("same", (Constant(value) as constant, part))):
                test = call("is_null", part) if value is None else call("=", part, constant)
                body = (*without(body, literal), replace(literal, test=test))
            case Condition(Call("same", (Variable(name) as variable, part))) if name not in outer:
                columns = sum(atom.arguments.count(variable) for atom in atoms)
                rest = without(body, literal)
                if columns == 1:  # A variable of two columns is a join, and so is not null.
                    nulls = (Condition(call("is_null", each)) for each in (variable, part))
                    cases.append((*rest, *nulls))
                if columns:
                    body = (*rest, equality(variable, part))
    return [*cases, _boxed(body)]


def _boxed(body: Body) -> Body:
    """`same(A, B)` across two values is `[A] = [B]`, for which a computed key can be stored."""
    assigned = {each.variable.name: each.value for each in body if isinstance(each, Assignment)}

    def boxed(literal: Literal) -> Literal:
        match literal:
            case Condition(Call("same", (left, right))):
                if not set(variable_names(substitute(left, assigned))) <= set(
                    variable_names(right)
                ):
                    return replace(literal, test=call("=", call(LIST, left), call(LIST, right)))
        return literal

    return tuple(map(boxed, body))
