"""Coercion: lets dates, times, UUIDs and enums match text, however that spells them.

Where type unification puts a parameter or a column of such a type in one class with plain text,
the text is read as that type.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cache, cached_property, partial
from itertools import islice, product

from deductdb.analysis.catalog import Column, ColumnType, Table
from deductdb.analysis.column_types import types_of_table, types_of_values
from deductdb.analysis.core import CoreProgram, Definition
from deductdb.analysis.mismatches import DATES, Alternatives, Kind, TypedComparison, kind_of
from deductdb.analysis.variables import Body, map_bodies, map_expressions
from deductdb.errors import DataError
from deductdb.immutable import entity
from deductdb.library.coercion.contents import holds_kind, holds_other_kind, is_numeral, meant
from deductdb.library.coercion.joins import reconcile_joins, with_goal_types
from deductdb.library.coercion.operands import (
    OperandCheck,
    SpellingCheck,
    date_check,
    kind_of_value,
    mismatch,
    operand_check,
    refuse_compound,
    untyped_check,
)
from deductdb.library.coercion.unification import Unification
from deductdb.library.sources import InputBatch, type_of
from deductdb.storage import tables
from deductdb.storage.connection import Connection
from deductdb.storage.postgres.schema import column_of_type
from deductdb.storage.spellings import SPELLED_TYPES, read_as, standard, standard_address
from deductdb.storage.store import Store
from deductdb.storage.stored import StoredColumn, StoredTable
from deductdb.values.convert import to_value
from deductdb.values.expressions import Call, Constant, Expression, Parameter
from deductdb.values.kinds import Value
from deductdb.values.nested import COMPOUND_TYPES, is_flat, list_of

_BY_PRIORITY: Sequence[ColumnType] = ("timestamptz", "timestamp", "date", "time", "uuid")
_NUMBERS = ("integer", "float", "number", "decimal", "boolean")
_SAMPLED_ROWS = 50


@dataclass
class TypeClass:
    """Columns and parameters whose types are unified. Fill it before asking for its type."""

    columns: list[tuple[Table, Column]] = field(default_factory=list)
    given: set[ColumnType] = field(default_factory=set)
    """The types of the parameters."""

    @cached_property
    def type(self) -> ColumnType:
        """Typed columns decide, else the parameters, helped by the types that SQLite declares."""
        typed = {column.type for _, column in self.columns}.intersection(_BY_PRIORITY)
        declared = {meant(column) for _, column in self.columns} & {"date", "timestamp"}
        kinds = typed or self.given
        if not typed and (kinds == {"date"} or (declared == {"date"} and "timestamp" in kinds)):
            kinds = declared or kinds
        return next((kind for kind in _BY_PRIORITY if kind in kinds), "any")

    @cached_property
    def has_dates(self) -> bool:
        return any("date" in (column.type, meant(column)) for _, column in self.columns)

    @cached_property
    def has_addresses(self) -> bool:
        return any(_is_address(column) for _, column in self.columns)

    @property
    def respells(self) -> bool:
        return self.type != "any" or self.has_addresses

    def standard(self, value: Value) -> Value:
        """A date stands for its midnight only where no column holds dates."""
        if self.has_addresses:
            return standard_address(value)
        if self.has_dates and isinstance(value, str) and len(value) == len("2000-01-01"):
            return value
        return standard(value, self.type)


def _is_address(column: Column) -> bool:
    return isinstance(column, StoredColumn) and column.declared == "inet"


@entity
class Coercion:
    """What each run of a plan must do to one parameter. Most parameters need nothing."""

    type_class: TypeClass = field(default_factory=TypeClass)
    checks: list[OperandCheck | SpellingCheck] = field(default_factory=list)

    def apply(self, value: Value, given: object, store: Store) -> Value:
        if not isinstance(given, Enum):
            for each in self.checks:
                each.check(value)
            return self.type_class.standard(value)
        stored = [
            (t, column) for t, column in self.type_class.columns if isinstance(t, StoredTable)
        ]
        with store.reading() as connection:
            sample = [each for pair in stored for each in tables.sample(connection, *pair)]
        return _labels(type(given), sample).get(to_value(given), value)


@entity
class Coercions:
    """What is left for each run of a plan to do."""

    parameters: dict[str, Coercion] = field(default_factory=dict)
    constants: list[tuple[OperandCheck, Value]] = field(default_factory=list)
    """Those that meet untyped columns which had no rows to check them against."""

    def apply(
        self, given: Mapping[str, Value], objects: Mapping[str, object], store: Store
    ) -> Mapping[str, Value]:
        for check, value in self.constants:
            check.check(value)
        for name, coercion in self.parameters.items():
            given = {**given, name: coercion.apply(given[name], objects.get(name), store)}
        return given


def coerce(
    core: CoreProgram,
    comparisons: Sequence[Alternatives],
    store: Store,
    parameters: Mapping[str, Value],
    objects: Mapping[str, object],
) -> tuple[CoreProgram, Coercions]:
    """Checks and respells the constants, and says what to do to parameters of the same kinds."""
    coercer = _Coercer(core, store, objects)
    coercions: defaultdict[str, Coercion] = defaultdict(Coercion)
    columns = (column for table in core.tables.values() for column in table.columns)
    if objects or any(each.type in _BY_PRIORITY or _is_address(each) for each in columns):
        core = coercer.respelled()
        for name in parameters:
            type_class = coercer.class_of(Parameter(name))
            if type_class.respells or name in objects:
                coercions[name].type_class = type_class
    for alternatives in comparisons:
        operand = alternatives[0][0].operand
        if isinstance(operand, Parameter) and operand.name not in parameters:
            continue  # Rules are also checked with no query, and so with no parameters.
        value = parameters[operand.name] if isinstance(operand, Parameter) else operand.value
        if type(value) in COMPOUND_TYPES:
            refuse_compound(alternatives, value)
            coercer.check_elements(alternatives, value)
            continue
        checks: list[OperandCheck | SpellingCheck | None]
        is_held = partial(coercer.is_held, operand)
        checks = [operand_check(alternatives, value, is_held, store.dialect)]
        if objects and coercer.class_of(operand).given & DATES:
            checks.append(date_check(alternatives, value))
        checks.append(coercer.untyped_check(alternatives, [value]))
        stored = [each for part in alternatives for each in part if each.other.stored]
        if stored and isinstance(value, str):
            first = max(stored, key=lambda each: each.orders)
            checks.append(SpellingCheck(first, partial(coercer.exact_text, operand)))
        if isinstance(value, str):
            truncated = (each for part in alternatives for each in part if each.other.truncated)
            sample = cache(partial(coercer.exact_text, operand))
            checks += (SpellingCheck(each, sample) for each in truncated)
        for check in filter(None, checks):
            if isinstance(operand, Parameter):
                coercions[operand.name].checks.append(check)
            else:
                check.check(value)
    return reconcile_joins(core, store), Coercions(dict(coercions), coercer.unsettled)


@dataclass
class _Coercer:
    core: CoreProgram
    store: Store
    objects: Mapping[str, object]
    unsettled: list[tuple[OperandCheck, Value]] = field(default_factory=list)
    _held: set[tuple[Hashable, Kind]] = field(default_factory=set)
    _suited: set[tuple[Hashable, Kind]] = field(default_factory=set)

    @cached_property
    def _unification(self) -> Unification:
        return Unification(self.core)

    @cached_property
    def _classes(self) -> defaultdict[Hashable, TypeClass]:
        classes: defaultdict[Hashable, TypeClass] = defaultdict(TypeClass)
        for key, table in self.core.tables.items():
            for index, column in enumerate(table.columns):
                classes[self._unification.of_column(key, index)].columns.append((table, column))
        for name, given in self.objects.items():
            if not isinstance(given, Enum):
                _add_object(classes[self._unification.of_operand(Parameter(name))], name, given)
        return classes

    def class_of(self, operand: Constant | Parameter) -> TypeClass:
        return self._classes[self._unification.of_operand(operand)]

    def _class_of_column(self, relation: str, index: int) -> TypeClass:
        return self._classes[self._unification.of_column(relation, index)]

    def is_held(self, operand: Constant | Parameter, kind: Kind) -> bool:
        """Whether a column that is declared for another kind holds this one too. A yes is kept."""
        key = self._unification.of_operand(operand), kind
        if key in self._held:
            return True
        suspects = [
            (table, column)
            for table, column in self.class_of(operand).columns
            if kind_of(types_of_table(replace(table, columns=(column,)))[0]) not in (None, kind)
        ]
        with self.store.reading() as connection:
            if holds_kind(connection, suspects, kind):
                self._held.add(key)
        return key in self._held

    def check_elements(self, alternatives: Alternatives, items: Value) -> None:
        """Checks the list of an `in` as the constants of an `=`, unless it mixes kinds."""
        first = alternatives[0][0]
        if first.operator != "in" or not isinstance(items, tuple) or not is_flat(items):
            return
        if kind_of(types_of_values(items)) is None:
            return
        values = [each for each in items if each is not None][:_SAMPLED_ROWS]
        checks: list[OperandCheck | SpellingCheck | None]
        is_held = partial(self.is_held, first.operand)
        checks = [operand_check(alternatives, values[0], is_held, self.store.dialect)]
        checks.append(self.untyped_check(alternatives, values))
        if (first.other.stored or first.other.truncated) and isinstance(values[0], str):
            checks.append(SpellingCheck(first, cache(partial(self.exact_text, first.operand))))
        for check, value in product(filter(None, checks), values):
            check.check(value)

    def untyped_check(
        self, alternatives: Alternatives, values: Sequence[Value]
    ) -> OperandCheck | None:
        """The check of an operand against untyped columns, unless their rows show that it suits."""
        operand, kind = alternatives[0][0].operand, kind_of_value(values[0])

        def holds_other(kind: Kind) -> bool | None:
            key = self._unification.of_operand(operand), kind
            if key in self._suited:
                return False
            with self.store.reading() as connection:
                found = holds_other_kind(connection, self.class_of(operand).columns, kind)
            # Text as a parameter is the likeliest mistake, so its rows are asked about each time.
            if found is False and not (isinstance(operand, Parameter) and kind == "text"):
                self._suited.add(key)
            return found

        check = untyped_check(alternatives, values[0], lambda kind: bool(holds_other(kind)))
        if check is None or (isinstance(operand, Parameter) and kind == "text"):
            return check
        suspects = [each for each in values if kind == "numbers" or is_numeral(each)]
        if not suspects or holds_other(kind) is False:
            return None
        if isinstance(operand, Constant):
            self.unsettled.append((check, suspects[0]))
        return check

    def exact_text(self, operand: Constant | Parameter) -> list[Value]:
        """A sample of the stored values that the operand meets, unless they are respelled."""
        type_class = self.class_of(operand)
        if type_class.respells:
            return []
        sample: list[Value] = []
        with self.store.reading() as connection:
            for table, column in type_class.columns:
                if isinstance(table, StoredTable):
                    sample += tables.sample(connection, table, column)
                elif rows := self.store.in_memory(table):
                    sample += islice(
                        filter(None, rows.columns[table.columns.index(column)]), _SAMPLED_ROWS
                    )
        return sample

    def respelled(self) -> CoreProgram:
        core = CoreProgram(
            {name: self._definition(each) for name, each in self.core.definitions.items()},
            {key: self._table(key, table) for key, table in self.core.tables.items()},
            self.core.goals,
        )
        return with_goal_types(core)

    def _table(self, key: str, table: Table) -> Table:
        in_postgres = self.store.dialect == "postgresql" and isinstance(table, StoredTable)
        columns = []
        for index, column in enumerate(table.columns):
            kind = self._class_of_column(key, index).type
            plain = column.type in ("any", "text") and meant(column) != "date"
            lacks_zone = (column.type, kind) == ("timestamp", "timestamptz")
            if in_postgres:
                column = _in_utc(column) if lacks_zone else column
            elif lacks_zone or (plain and kind in SPELLED_TYPES):
                column = read_as(column, kind)
            columns.append(column)
        return replace(table, columns=tuple(columns))

    def _definition(self, definition: Definition) -> Definition:
        classes = [self._class_of_column(definition.name, at) for at in range(definition.arity)]
        facts = definition.facts
        if any(each.respells for each in classes):
            respelled = (tuple(map(TypeClass.standard, classes, row)) for row in facts)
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
            return replace(expression, value=self.class_of(expression).standard(expression.value))
        match expression:
            case Call("in", (element, Constant(tuple(items)) as written)):
                standard = list_of(list(map(self.class_of(written).standard, items)))
                arguments = self._expression(element), replace(written, value=standard)
                return replace(expression, arguments=arguments)
        if isinstance(expression, Call):
            return replace(expression, arguments=tuple(map(self._expression, expression.arguments)))
        return expression


def _in_utc(column: Column) -> StoredColumn:
    """A `timestamp` column of PostgreSQL, read as a `timestamptz`."""
    assert isinstance(column, StoredColumn)
    zoned = column_of_type(Column(column.name, "timestamptz"))
    reading = zoned.reading.replace("{}", "({} AT TIME ZONE 'UTC')")
    return replace(column, type="timestamptz", reading=reading)


def _add_object(type_class: TypeClass, name: str, given: object) -> None:
    type_class.given.add(type_of(given))
    if type_class.columns and all(column.type in _NUMBERS for _, column in type_class.columns):
        table, column = type_class.columns[0]
        raise DataError(
            f"parameter {name} is a {type(given).__name__}, "
            f"but {table.name}.{column.name} holds numbers",
            hint="give the number that stands for it",
        )


def comparable(
    connection: Connection, table: StoredTable, column: Column, values: Sequence[Value]
) -> Sequence[Value]:
    """Values to search a column for, in its spelling. It is an error if it can hold none."""
    [types] = types_of_table(replace(table, columns=(column,)))
    is_held = cache(partial(holds_kind, connection, [(table, column)]))
    alternatives = [[TypedComparison(Constant(None), types, None, None)]]
    present = [value for value in values if value is not None]
    checks = (
        (operand_check(alternatives, value, is_held, connection.dialect), value)
        for value in present
    )
    if present and not any(check is None or check.passes(value) for check, value in checks):
        error = mismatch(present[0], alternatives[0][0])
        raise DataError(error.message, hint=error.hint)
    holds_other = cache(lambda kind: bool(holds_other_kind(connection, [(table, column)], kind)))
    untyped = (untyped_check(alternatives, value, holds_other) for value in present)
    if present and all(c and not c.passes(v) for c, v in zip(untyped, present, strict=True)):
        held, given, conversion = (
            ("numbers", "text", "int() or float()")
            if isinstance(present[0], str)
            else ("text", "numbers", "str()")
        )
        raise DataError(
            f"{types.stored} holds {held}, but the rows give it {given} such as {present[0]!r:.80}",
            hint=f"convert it with {conversion} first",
        )
    type_class = TypeClass([(table, column)])
    return list(map(type_class.standard, values)) if type_class.respells else values


def with_labels(
    connection: Connection, table: StoredTable, columns: Sequence[Column], batch: InputBatch
) -> InputBatch:
    """Rows to write or delete, with their enums as these columns hold them."""
    data = list(batch.columns)
    for index, kind in batch.enums.items():
        labels = _labels(kind, tables.sample(connection, table, columns[index]))
        data[index] = [labels.get(value, value) for value in data[index]]
    return replace(batch, columns=data)


def _labels(kind: type[Enum], sample: Sequence[Value]) -> dict[Value, Value]:
    """Maps members to their names, as SQLAlchemy stores them, or to their values.

    The sample of the column votes. On a tie, nothing is mapped.
    """
    values = [member.value for member in kind]
    lead = sum((each in kind.__members__) - (each in values) for each in sample)
    members = kind if lead else ()
    return {to_value(each): to_value(each.name if lead > 0 else each.value) for each in members}
