"""Lets dates, times, UUIDs and enums match the text that they meet, however that is spelled.

Where a parameter or a column of such a type meets plain text, the text is read as that type.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from deductdb.analysis.catalog import Column, ColumnType, Table
from deductdb.analysis.column_types import ColumnTypes
from deductdb.analysis.core import CoreProgram, Definition
from deductdb.analysis.variables import Body, map_bodies, map_expressions
from deductdb.errors import DataError
from deductdb.library.sources import Batch, type_of
from deductdb.library.unification import Meetings
from deductdb.storage import tables
from deductdb.storage.connection import Link
from deductdb.storage.spellings import SPELLED_TYPES, read_as, standard
from deductdb.storage.store import Store
from deductdb.storage.stored import StoredColumn, StoredTable
from deductdb.values.convert import to_value
from deductdb.values.expressions import Call, Constant, Expression
from deductdb.values.kinds import Value

_BY_PRIORITY: Sequence[ColumnType] = ("timestamptz", "timestamp", "date", "time", "uuid")
_NUMBERS = ("integer", "float", "number", "decimal", "boolean")


@dataclass(slots=True)
class Group:
    """Columns and parameters whose values meet."""

    columns: list[tuple[Table, Column]] = field(default_factory=list)
    given: set[ColumnType] = field(default_factory=set)
    """The types of the parameters."""
    type: ColumnType = "any"
    has_dates: bool = False

    def settle(self) -> None:
        typed = {column.type for _, column in self.columns}.intersection(_BY_PRIORITY)
        meant = {_meant(column) for _, column in self.columns} & {"date", "timestamp"}
        kinds = typed or self.given
        if not typed and (kinds == {"date"} or (meant == {"date"} and "timestamp" in kinds)):
            kinds = meant or kinds
        self.type = next((kind for kind in _BY_PRIORITY if kind in kinds), "any")
        self.has_dates = "date" in typed | meant

    def standard(self, value: Value) -> Value:
        """A date stands for its midnight only where no column holds dates."""
        if self.has_dates and isinstance(value, str) and len(value) == len("2000-01-01"):
            return value
        return standard(value, self.type)


def _meant(column: Column) -> ColumnType:
    return column.meant if isinstance(column, StoredColumn) else "any"


def adapt(
    core: CoreProgram, store: Store, parameters: Sequence[str], objects: Mapping[str, object]
) -> tuple[CoreProgram, dict[str, Group]]:
    """Also gives the group of each parameter that needs `adapted_value`."""
    stored_types = {column.type for table in core.tables.values() for column in table.columns}
    if not objects and stored_types.isdisjoint(_BY_PRIORITY):
        return core, {}
    meetings = Meetings(core)
    groups: defaultdict[Hashable, Group] = defaultdict(Group)
    for key, table in core.tables.items():
        for index, column in enumerate(table.columns):
            groups[meetings.of_column(key, index)].columns.append((table, column))
    for name, given in objects.items():
        _join(groups[meetings.of_parameter(name)], name, given)
    for group in groups.values():
        group.settle()
    respelling = _Respelling(meetings, groups)
    core = CoreProgram(
        {name: respelling.definition(each) for name, each in core.definitions.items()},
        {key: respelling.table(key, table, store) for key, table in core.tables.items()},
        core.goals,
    )
    types = ColumnTypes(core)
    goals = tuple(replace(goal, types=types.of(goal.predicate)) for goal in core.goals)
    met = {name: groups[meetings.of_parameter(name)] for name in parameters}
    needed = {name: group for name, group in met.items() if group.type != "any" or name in objects}
    return replace(core, goals=goals), needed


def _join(group: Group, name: str, given: object) -> None:
    if isinstance(given, Enum):
        return
    group.given.add(type_of(given))
    if group.columns and all(column.type in _NUMBERS for _, column in group.columns):
        table, column = group.columns[0]
        raise DataError(
            f"parameter {name} is a {type(given).__name__}, "
            f"but {table.name}.{column.name} holds numbers",
            hint="give the number that stands for it",
        )


def adapted_value(value: Value, given: object, group: Group, store: Store) -> Value:
    if not isinstance(given, Enum):
        return group.standard(value)
    stored = [(table, column) for table, column in group.columns if isinstance(table, StoredTable)]
    with store.reading() as link:
        sample = [each for pair in stored for each in tables.sample(link, *pair)]
    return _labels(type(given), sample).get(to_value(given), value)


def with_labels(link: Link, table: StoredTable, columns: Sequence[Column], batch: Batch) -> Batch:
    """Rows to write or delete, with their enums as these columns hold them."""
    data = list(batch.columns)
    for index, kind in batch.enums.items():
        labels = _labels(kind, tables.sample(link, table, columns[index]))
        data[index] = [labels.get(value, value) for value in data[index]]
    return replace(batch, columns=data)


def _labels(kind: type[Enum], sample: Sequence[Value]) -> dict[Value, Value]:
    """A column may hold the names of an enum, as SQLAlchemy's do by default, or its values."""
    values = [member.value for member in kind]
    lead = sum((each in kind.__members__) - (each in values) for each in sample)
    members = kind if lead else ()
    return {to_value(each): to_value(each.name if lead > 0 else each.value) for each in members}


@dataclass(frozen=True, slots=True)
class _Respelling:
    meetings: Meetings
    groups: defaultdict[Hashable, Group]

    def table(self, key: str, table: Table, store: Store) -> Table:
        if store.dialect != "sqlite" and isinstance(table, StoredTable):
            return table
        columns = []
        for index, column in enumerate(table.columns):
            kind = self.groups[self.meetings.of_column(key, index)].type
            plain = column.type in ("any", "text") and _meant(column) != "date"
            columns.append(read_as(column, kind) if plain and kind in SPELLED_TYPES else column)
        return replace(table, columns=tuple(columns))

    def definition(self, definition: Definition) -> Definition:
        places = range(definition.arity)
        groups = [self.groups[self.meetings.of_column(definition.name, at)] for at in places]
        facts = definition.facts
        if any(group.type != "any" for group in groups):
            respelled = (tuple(map(Group.standard, groups, row)) for row in facts)
            facts = tuple(respelled if definition.aggregates else dict.fromkeys(respelled))
        rules = tuple(
            replace(rule, head=tuple(map(self._expression, rule.head)), body=self._body(rule.body))
            for rule in definition.rules
        )
        return replace(definition, rules=rules, facts=facts)

    def _body(self, body: Body) -> Body:
        return tuple(
            map_bodies(map_expressions(each, self._expression), self._body) for each in body
        )

    def _expression(self, expression: Expression) -> Expression:
        if isinstance(expression, Constant):
            group = self.groups[self.meetings.of_constant(expression)]
            return replace(expression, value=group.standard(expression.value))
        if isinstance(expression, Call):
            return replace(expression, arguments=tuple(map(self._expression, expression.arguments)))
        return expression
