"""Type inference: the types that each column, variable and expression may hold."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import reduce
from graphlib import TopologicalSorter
from operator import or_

from deductdb.analysis.catalog import ColumnType, PendingWarning, Table
from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.dataflow import by_column, solve
from deductdb.analysis.strata import strata
from deductdb.analysis.variables import Body, variables_of
from deductdb.immutable import immutable
from deductdb.syntax.show import show_name
from deductdb.syntax.tree import Assignment, Atom, Range, Reduction
from deductdb.values.aggregates import AGGREGATES
from deductdb.values.convert import CONVERTED_TYPES
from deductdb.values.dates import TIME_UNITS
from deductdb.values.expressions import Call, Constant, Expression, Parameter, Variable
from deductdb.values.functions import function_named
from deductdb.values.kinds import Value
from deductdb.values.names import NOW, TODAY
from deductdb.values.nested import NestedList, Record

_WHOLE: frozenset[ColumnType] = frozenset({"integer", "boolean"})
_NUMERIC: frozenset[ColumnType] = _WHOLE | {"float", "number", "decimal"}
_TEXTUAL: frozenset[ColumnType] = frozenset({"text", "uuid"})
_OF_CLASS: Mapping[type, ColumnType] = {
    int: "integer",
    float: "float",
    Decimal: "decimal",
    str: "text",
    bytes: "bytes",
    tuple: "list",
    NestedList: "list",
    Record: "record",
}
_FLOATS: frozenset[ColumnType] = frozenset({"any", "float", "number"})
_DECIMALS: frozenset[ColumnType] = frozenset({"any", "decimal"})


@immutable
class Types:
    """The types that a column or a variable may hold. With none, it can only be null."""

    members: frozenset[ColumnType] = frozenset()
    stored: str | None = None
    """A column of a table that its values come from."""
    warning: PendingWarning | None = None
    may_hold_floats: bool = False
    """If not, its sums are the same in whatever order they are added. It is kept apart from
    `members`: 1 joins 1.0, so a variable that is known to be whole may still be given a float."""
    may_hold_decimals: bool = False
    date_part: str | None = None
    """A function such as `month` that its values come from."""
    truncated: str | None = None
    """A column of a table that its values come from by way of `date_trunc`."""

    @property
    def may_hold_fractions(self) -> bool:
        """Floats or decimals. Without them, equal values are identical."""
        return self.may_hold_floats or self.may_hold_decimals

    def __or__(self, other: "Types") -> "Types":
        return Types(
            self.members | other.members,
            self.stored or other.stored,
            self.warning or other.warning,
            self.may_hold_floats or other.may_hold_floats,
            self.may_hold_decimals or other.may_hold_decimals,
            self.date_part or other.date_part,
            self.truncated or other.truncated,
        )

    def within(self, family: frozenset[ColumnType]) -> bool:
        return bool(self.members) and self.members <= family

    @property
    def is_text(self) -> bool:
        return self.within(_TEXTUAL)

    @property
    def is_numeric(self) -> bool:
        return self.within(_NUMERIC)

    def summary(self) -> ColumnType:
        if len(self.members) == 1:
            return next(iter(self.members))
        if not self.is_numeric:
            return "any"
        if self.members <= _WHOLE:
            return "integer"
        return "decimal" if self.members <= _WHOLE | {"decimal"} else "number"


def only(member: ColumnType) -> Types:
    return Types(frozenset({member}), None, None, member in _FLOATS, member in _DECIMALS)


_ANY, _INTEGER = only("any"), only("integer")
_DATES: frozenset[ColumnType] = frozenset({"date", "timestamp", "timestamptz"})
_DATE_PARTS = ("year", "month", "day", "weekday")
_CLOCK: Mapping[Expression, Types] = {
    Parameter(TODAY): only("date"),
    Parameter(NOW): only("timestamptz"),
}
_COMPUTED = {"any": _ANY | only("list"), "plain": Types(frozenset({"any", "list"}))}
"""A table's column of the type `any` holds no list, but what a function gives may be one."""


def types_of_values(values: Iterable[Value]) -> Types:
    return _union(only(_OF_CLASS[each]) for each in set(map(type, values)) if each in _OF_CLASS)


def types_of_table(table: Table) -> tuple[Types, ...]:
    return tuple(
        replace(
            only(column.type),
            stored=f"{show_name(table.name)}.{show_name(column.name)}",
            warning=column.warning,
        )
        for column in table.columns
    )


def _union(types: Iterable[Types]) -> Types:
    return reduce(or_, types, Types())


def _precision(types: Types) -> tuple[bool, int, bool, list[ColumnType]]:
    """Orders the sides of a join, so that the one which says most about its values is first."""
    members = types.members
    return "any" in members, len(members), members.isdisjoint(CONVERTED_TYPES), sorted(members)


def _joined(first: Types, second: Types) -> Types:
    """The types of a variable that stands in two columns. Either may give it its value."""
    return replace(
        min(first, second, key=_precision),
        may_hold_floats=first.may_hold_floats or second.may_hold_floats,
        may_hold_decimals=first.may_hold_decimals or second.may_hold_decimals,
    )


def _of_arithmetic(operands: list[Types], gives_float: bool) -> Types:
    if not all(each.members for each in operands):
        return Types()
    member: ColumnType = "number"
    if any(each.summary() == "decimal" for each in operands):
        member = "decimal"
    elif not gives_float and all(each.within(_WHOLE) for each in operands):
        member = "integer"
    return Types(
        frozenset({member}),
        may_hold_floats=gives_float or any(each.may_hold_floats for each in operands),
        may_hold_decimals=any(each.may_hold_decimals for each in operands),
    )


def _of_concat(operands: list[Types]) -> Types:
    if any(each.members and "list" not in each.members for each in operands):
        return only("text")
    if not all(each.members for each in operands):
        return Types()
    of_lists = any(each.summary() == "list" for each in operands)
    return only("list") if of_lists else only("list") | only("text")


def _of_date(call: Call, given: Types) -> Types:
    """Like the date that was given, but hours that are added to a date make a timestamp."""
    kinds = {each if each in _DATES else "text" for each in given.members}
    unit = call.arguments[-1]
    may_add_time = not isinstance(unit, Constant) or unit.value in TIME_UNITS
    if call.function == "date_add" and may_add_time and "date" in kinds:
        kinds = kinds - {"date"} | {"timestamp" if isinstance(unit, Constant) else "text"}
    source = given.stored if call.function == "date_trunc" else None
    return replace(_union(map(only, kinds)), truncated=source or given.truncated)


def types_of_aggregate(function: str | None, inputs: Types) -> Types:
    """With no function, the column is part of the group and keeps its types."""
    if function is None or AGGREGATES[function].result == "argument":
        return inputs
    aggregate = AGGREGATES[function]
    if aggregate.counts:
        return _INTEGER
    if aggregate.result == "list":
        return only("list")
    if aggregate.result == "middle" and not inputs.is_numeric:
        return inputs
    return _of_arithmetic([inputs], aggregate.divides) | types_of_values([aggregate.empty])


Scope = Mapping[Expression, Types]
"""The types of variables and parameters. One that is absent may hold anything."""

Columns = Mapping[str, tuple[Types, ...]]
"""The types of the columns of relations, by name."""


def types_of(expression: Expression, scope: Scope) -> Types:
    if isinstance(expression, Constant):
        return types_of_values([expression.value])
    if not isinstance(expression, Call):
        return _CLOCK.get(expression) or scope.get(expression, _ANY)
    function = function_named(expression.function)
    if function.result == "test":
        return _INTEGER
    if function.result == "branch":
        return _union(types_of(branch, scope) for branch in expression.arguments[1:])
    if function.result == "date":
        return _of_date(expression, types_of(expression.arguments[0], scope))
    if expression.function in _DATE_PARTS:
        return replace(_INTEGER, date_part=expression.function)
    if function.result == "any" or function.result == "plain":
        return _COMPUTED[function.result]
    if function.result == "joined":
        return _of_concat([types_of(argument, scope) for argument in expression.arguments])
    if function.result != "argument" and function.result != "number":
        return only(function.result)
    operands = [types_of(argument, scope) for argument in expression.arguments]
    if function.result == "argument":
        return _union(operands)
    return _of_arithmetic(operands, function.gives_float)


class ColumnTypes:
    """The types of the columns of every relation of a program."""

    def __init__(self, core: CoreProgram) -> None:
        self.columns = {key: types_of_table(table) for key, table in core.tables.items()}
        self.columns |= {name: _of_facts(each) for name, each in core.definitions.items()}
        for stratum in strata(core):
            members = ((name, core.definitions[name]) for name in stratum.names)
            rules = ((name, each.functions, rule) for name, each in members for rule in each.rules)
            solve(self.columns, rules, _of_head, by_column(or_))

    def of(self, relation: str) -> tuple[ColumnType, ...]:
        return tuple(types.summary() for types in self.columns[relation])

    def arguments(self, body: Body) -> Iterator[tuple[Expression, Types, Atom]]:
        """Each argument of an atom, with the types of its column."""
        return _arguments(body, self.columns)

    def scope(self, body: Body, outer: Scope) -> Scope:
        return _scope(body, outer, self.columns)


def _of_facts(definition: Definition) -> tuple[Types, ...]:
    return tuple(
        types_of_aggregate(function, types_of_values(row[index] for row in definition.facts))
        for index, function in enumerate(definition.functions)
    )


def _of_head(
    item: tuple[str, tuple[str | None, ...], Rule], columns: Columns
) -> Iterator[tuple[str, tuple[Types, ...]]]:
    name, functions, rule = item
    scope = _scope(rule.body, {}, columns)
    inputs = (types_of(argument, scope) for argument in rule.head)
    yield name, tuple(map(types_of_aggregate, functions, inputs))


def _arguments(body: Body, columns: Columns) -> Iterator[tuple[Expression, Types, Atom]]:
    for atom in body:
        if isinstance(atom, Atom):
            for part, types in zip(atom.arguments, columns[atom.predicate], strict=True):
                yield part, types, atom


def _scope(body: Body, outer: Scope, columns: Columns) -> Scope:
    scope = dict(outer)
    for argument, types, _ in _arguments(body, columns):
        if isinstance(argument, Variable | Parameter):
            known = scope.get(argument)
            scope[argument] = types if known is None else _joined(known, types)
            if isinstance(argument, Parameter):  # 1.0 may be given for an integer column.
                scope[argument] = replace(scope[argument], may_hold_floats=True)
    binders = {b.variable.name: b for b in body if isinstance(b, Assignment | Range | Reduction)}
    inputs = {name: [n for n in variables_of(b) if n != name] for name, b in binders.items()}
    for name in TopologicalSorter(inputs).static_order() if binders else ():
        if name in binders:
            scope[Variable(name)] = _bound_by(binders[name], scope, columns)
    return scope


def _bound_by(binder: Assignment | Range | Reduction, scope: Scope, columns: Columns) -> Types:
    if isinstance(binder, Range):
        return _INTEGER
    if isinstance(binder, Assignment):
        return types_of(binder.value, scope)
    inputs = types_of(binder.value, _scope(binder.body, scope, columns))
    return types_of_aggregate(binder.function, inputs)
