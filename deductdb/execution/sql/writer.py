"""Writes the statements that take a plan through temporary tables, a branch at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from deductdb.algebra.plan import Aggregate, Define, Fixpoint, Plan, Project
from deductdb.analysis.window import Window
from deductdb.execution.sql.access import AccessPath
from deductdb.execution.sql.fragments import Fragment, Sql, with_tables
from deductdb.execution.sql.ordering import order_by
from deductdb.execution.sql.recursion import Recursion, RecursionLayout
from deductdb.execution.sql.sources import ScanSource, derived_source, stored_source
from deductdb.execution.sql.statements import SqlStatement, StatementBuilder
from deductdb.execution.sql.temp_tables import column_names, key_sql, table_name
from deductdb.execution.sql.terms import Kind
from deductdb.execution.sql.translator import QueryBlock, SelectTranslator
from deductdb.execution.sql.windows import WindowTranslator
from deductdb.immutable import immutable
from deductdb.storage.store import Store
from deductdb.values.aggregates import AGGREGATES, key_column

ROUND = "#round"
_ROWS_OF_PART = {"all": "+{} < {{0}}", "old": "+{} < {{0}} - 1", "delta": "{} = {{0}} - 1"}


@dataclass(slots=True)
class Prerequisites:
    """The temporary tables and indexes that a statement reads."""

    copies: dict[str, tuple[str, tuple[int, ...]]] = field(default_factory=dict)
    """By the name of a temporary table, the stored relation and the columns that it holds."""
    indexes: list[tuple[str, list[str]]] = field(default_factory=list)


@immutable
class PreparedStatement:
    statement: SqlStatement
    needs: Prerequisites
    layout: RecursionLayout | None = None


def stage_of(relation: str) -> str:
    """The staging table that holds a relation's new rows before they are counted or aggregated."""
    return table_name(relation, "stage")


class StatementWriter:
    """Writes one statement. `recursive` names the relations of its fixpoint."""

    def __init__(
        self,
        plan: Plan,
        store: Store,
        builder: StatementBuilder,
        kinds: Mapping[str, Sequence[Kind]],
        recursive: frozenset[str] = frozenset(),
    ) -> None:
        self._plan = plan
        self._store = store
        self._builder = builder
        self._kinds = kinds
        self._recursive = recursive
        self._needs = Prerequisites()
        self._rebound: dict[str, ScanSource] = {}
        self.translator = SelectTranslator(builder.dialect, self._source, builder.parameter)

    def rows(self, branch: Project, limit: int | None) -> PreparedStatement:
        block = self.translator.branch(branch, len(branch.outputs))
        query = self._select(block, self.translator.kinds([block]))
        return self._finish("{0}" if limit is None else f"{{0}} LIMIT {limit}", query)

    def insert(self, branch: Project, table: str, kinds: Sequence[Kind]) -> PreparedStatement:
        return self._insert(self.translator.branch(branch, len(kinds)), table, kinds)

    def window(self, define: Define) -> PreparedStatement:
        block = WindowTranslator(self.translator, define).block()
        return self._insert(block, table_name(define.relation), self._kinds[define.relation])

    def in_order(self, relation: str, window: Window) -> PreparedStatement:
        kinds = self._kinds[relation]
        source = derived_source(table_name(relation), column_names(len(kinds)), kinds)
        block = self.translator.read(source, range(len(kinds)))
        keys = [(block.outputs[each.column], each.descending) for each in window.full_order]
        block.order = order_by(self._builder.dialect, keys)
        return self._finish("{0}", self._select(block, kinds))

    def copy(self, relation: str, columns: Sequence[int], table: str) -> PreparedStatement:
        source = stored_source(self._plan.tables[relation], self._builder.dialect)
        block = self.translator.read(source, columns)
        return self._insert(block, table, self.translator.kinds([block]))

    def merge(self, define: Define, staged: Sequence[Kind], *, best: bool) -> PreparedStatement:
        """Moves a relation's staged rows into it. With `best`, better values replace old ones."""
        source = derived_source(stage_of(define.relation), column_names(define.arity), staged)
        block = self.translator.read(source, range(define.arity))
        conflict = "DO NOTHING"
        if isinstance(define.source, Aggregate):
            block = self.translator.aggregate([block], define.source.functions, define)
            conflict = self._upsert(define, define.source) if best else conflict
        return self._insert(
            block, table_name(define.relation), self._kinds[define.relation], conflict
        )

    def recursion(self, step: Fixpoint, table: str, most_rows: int | None) -> PreparedStatement:
        """Inserts all rows of a linear recursion, with one WITH RECURSIVE."""
        recursion = Recursion(step, self.translator, self._rebound.update)
        common = recursion.table("deductdb_recursion", "deductdb_latest")
        layout = recursion.layout
        if most_rows is None:
            source = derived_source(common.name, layout.names, layout.kinds)
            block = self.translator.read(source, range(len(layout.names)))
        else:
            block = recursion.bounded(common.name, most_rows)
        query = with_tables([common], self._select(block, layout.kinds))
        columns = ", ".join(column_names(len(layout.names)))
        statement = self._builder.finish(f"INSERT INTO {table} ({columns}) {{0}}", query)
        return PreparedStatement(statement, self._needs, layout)

    def extract(self, source: ScanSource, relation: str) -> PreparedStatement:
        kinds = self._kinds[relation]
        return self._insert(
            self.translator.read(source, range(len(kinds))), table_name(relation), kinds
        )

    def _select(self, block: QueryBlock, kinds: Sequence[Kind]) -> Sql:
        return self.translator.select(block, column_names(len(kinds))[: len(kinds)], kinds)

    def _insert(
        self, block: QueryBlock, table: str, kinds: Sequence[Kind], conflict: str = "DO NOTHING"
    ) -> PreparedStatement:
        columns = ", ".join(column_names(len(kinds)))
        # Without a WHERE, SQLite would take ON CONFLICT for the condition of a join.
        return self._finish(
            f"INSERT INTO {table} (round, {columns}) SELECT {{0}}, * FROM ({{1}}) AS derived"
            f" WHERE 1 = 1 ON CONFLICT {conflict}",
            self._builder.parameter(ROUND).sql,
            self._select(block, kinds),
        )

    def _upsert(self, define: Define, aggregate: Aggregate) -> str:
        table, dialect = table_name(define.relation), self._builder.dialect
        columns, functions = column_names(define.arity), aggregate.functions
        groups = [columns[place] for place, function in enumerate(functions) if function is None]
        tests = {}
        for place, function in enumerate(functions):
            if function and (symbol := AGGREGATES[function].better):
                old, new = f"{table}.{columns[place]}", f"excluded.{columns[place]}"
                is_text = self._kinds[define.relation][place] is Kind.TEXT
                order = ' COLLATE "C"' if is_text and dialect.name == "PostgreSQL" else ""
                tests[place] = (
                    f"({new}{order} {symbol} {old} OR {old} IS NULL AND {new} IS NOT NULL)"
                )
        changes = ["round = excluded.round"]
        for place, column in enumerate(columns):
            # An `arg_min` or `arg_max` changes with its key.
            key = place if place in tests else key_column(functions, place)
            if key is not None:
                choice = f"CASE WHEN {tests[key]} THEN excluded.{column} ELSE {table}.{column} END"
                changes.append(f"{column} = {choice}")
        target = f"({key_sql(groups)}) " if dialect.name == "PostgreSQL" else ""
        return f"{target}DO UPDATE SET {', '.join(changes)} WHERE {' OR '.join(tests.values())}"

    def _finish(self, template: str, *parts: Sql) -> PreparedStatement:
        return PreparedStatement(self._builder.finish(template, *parts), self._needs)

    def _source(self, access: AccessPath) -> ScanSource:
        relation = access.scan.relation
        if relation in self._rebound:
            return self._rebound[relation]
        if relation in self._plan.tables:
            return self._stored(access)
        table, names = table_name(relation), column_names(len(access.scan.columns))
        kinds = self._kinds.get(relation) or [Kind.NULL] * len(names)
        delta = access.scan.part == "delta"
        if delta or access.keys:
            key = ["round"] if delta else [names[place] for place in access.keys]
            self._needs.indexes.append((table, key))

        def of_this_round(alias: str) -> Sql:
            test = _ROWS_OF_PART[access.scan.part].format(f"{alias}.round")
            return Fragment(test, self._builder.parameter(ROUND).sql)

        restriction = of_this_round if relation in self._recursive else None
        return derived_source(table, names, kinds, restriction, searchable=not delta)

    def _stored(self, access: AccessPath) -> ScanSource:
        """The stored table, or a temporary copy if it is in memory or lacks a needed index."""
        scan, dialect = access.scan, self._builder.dialect
        table = self._plan.tables[scan.relation]
        rows = self._store.in_memory(table)
        lookup = access.keys and access.repeated
        if rows is None and (not lookup or access.is_served_by(table)):
            return stored_source(table, dialect)
        read = tuple(place for place, name in enumerate(scan.columns) if name is not None)
        copy = table_name(scan.relation, read)
        self._needs.copies[copy] = (scan.relation, read)
        names = dict(zip(read, column_names(len(read)), strict=False))
        if lookup:
            self._needs.indexes.append((copy, [names[place] for place in access.keys]))
        kinds = self.stored_kinds(scan.relation, read)
        source = derived_source(copy, list(names.values()), kinds)
        return ScanSource(copy, lambda place, alias: source.column(read.index(place), alias))

    def stored_kinds(self, relation: str, columns: Sequence[int]) -> list[Kind]:
        table, dialect = self._plan.tables[relation], self._builder.dialect
        if rows := self._store.in_memory(table):
            return [dialect.kind_of(rows.kinds[place]) for place in columns]
        return [dialect.column(table.columns[place], "t").kind for place in columns]
