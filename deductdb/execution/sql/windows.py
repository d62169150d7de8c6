"""A window as one SELECT, which gives its rows in order."""

from collections.abc import Sequence
from dataclasses import replace

from deductdb.algebra import walk
from deductdb.algebra.plan import Define
from deductdb.analysis.window import SortColumn, Window
from deductdb.execution.sql.fragments import Fragment, Sql, joined
from deductdb.execution.sql.ordering import SortTerm, order_by, over
from deductdb.execution.sql.sources import derived_source
from deductdb.execution.sql.temp_tables import column_names
from deductdb.execution.sql.terms import Term
from deductdb.execution.sql.translator import QueryBlock, SelectTranslator
from deductdb.values.expressions import Expression

_CANDIDATES_PER_ROW = 2
_FIRST = "deductdb_first"
_LARGEST_COUNT = 2**60


class WindowTranslator:
    def __init__(self, translator: SelectTranslator, define: Define) -> None:
        assert define.window
        self._translator, self._dialect = translator, translator.dialect
        self._define, self._window = define, define.window
        self._limit = self._count(self._window.limit)
        self._offset = self._count(self._window.offset)

    def block(self) -> QueryBlock:
        window, blocks = self._window, self._inputs()
        plain = not window.partition and not window.ranks and not window.has_hidden_keys
        if plain and len(blocks) == 1 and self._dialect.sorts_distinct_rows_by_index:
            return self._page(replace(blocks[0], distinct=True))
        if len(blocks) == 1 and _stops_early(window, blocks[0]):
            blocks = [self._candidates(blocks[0])]
        rows = self._distinct(blocks)
        if window.ranks or (window.partition and (window.limit or window.offset)):
            rows = self._numbered(rows)
        if window.partition:
            return replace(rows, order=order_by(self._dialect, _keys(rows, window.full_order)))
        return self._page(rows)

    def _count(self, count: Expression | None) -> Sql | None:
        return self._translator.constant_value(count).sql if count else None

    def _inputs(self) -> list[QueryBlock]:
        translator, arity = self._translator, self._define.arity
        blocks = [translator.branch(each, arity) for each in walk.branches(self._define)]
        return blocks or [translator.empty(arity)]

    def _subquery(self, blocks: Sequence[QueryBlock]) -> QueryBlock:
        return self._translator.union_all(blocks, self._translator.kinds(blocks))

    def _page(self, rows: QueryBlock) -> QueryBlock:
        keys = _keys(rows, self._window.order) if self._window.sorts else []
        limit = self._limit
        if limit is None and self._offset is not None:
            limit = Fragment(self._dialect.no_limit)
        elif limit is not None and keys and not self._dialect.reorders_joins:
            # For a plain number, SQLite 3.54 sorts the table rather than an index's ties.
            limit = Fragment("{0} + 0", limit)
        return replace(rows, order=order_by(self._dialect, keys), limit=limit, offset=self._offset)

    def _distinct(self, blocks: Sequence[QueryBlock]) -> QueryBlock:
        """Each row once, with its first key."""
        rows, window = self._subquery(blocks), self._window
        if not window.has_hidden_keys:
            return self._subquery([replace(rows, distinct=True)])
        row, keys = rows.outputs[: window.width], _keys(rows, window.keys)
        rows.outputs.append(over(self._dialect, Fragment("row_number()"), row, keys))
        rows = self._subquery([rows])
        rows.tests.append(Fragment("{0} = 1", rows.outputs.pop().sql))
        return rows

    def _numbered(self, rows: QueryBlock) -> QueryBlock:
        """The rows with their ranks, and of each partition only those that are wanted."""
        window = self._window
        partition = [rows.outputs[column] for column in window.partition]

        def number(function: str) -> Term:
            keys = _keys(rows, window.order if function == "row_number" else window.keys)
            return over(self._dialect, Fragment(f"{function}()"), partition, keys)

        for column, function in window.ranks:
            rows.outputs[column] = number(function)
        if not window.partition or not (window.limit or window.offset):
            return self._subquery([rows])
        rows.outputs.append(number("row_number"))
        rows = self._subquery([rows])
        place = rows.outputs.pop().sql
        if self._offset is not None:
            place = Fragment("{0} - {1}", place, self._offset)
            rows.tests.append(Fragment("{0} > 0", place))
        if self._limit is not None:
            rows.tests.append(Fragment("{0} <= {1}", place, self._limit))
        return rows

    def _candidates(self, inputs: QueryBlock) -> QueryBlock:
        """Inputs that hold all the rows of the page.

        They are the first few, in the order of an index if the window sorts. Only if those hold too
        few different rows, since others repeat or have a null key, are all the inputs read.
        """
        window, dialect, translator = self._window, self._dialect, self._translator
        counts = [self._at_most(each) for each in (window.limit, window.offset) if each]
        wanted = joined(" + ", counts, "({})" if counts[1:] else "{}")
        first = replace(inputs, limit=Fragment(f"{_CANDIDATES_PER_ROW} * {{0}}", wanted))
        if window.sorts:
            keys = _keys(inputs, window.order)
            forms = keys[0][0].sql, dialect.sortable(keys[0][0], not_null=True)
            first.tests = [*inputs.tests, *(Fragment("{0} IS NOT NULL", each) for each in forms)]
            first.order = order_by(dialect, keys, first_is_known=True)
        kinds, names = translator.kinds([inputs]), column_names(self._define.arity)
        source = derived_source(_FIRST, names, kinds)
        rows = replace(translator.read(source, range(window.width)), distinct=True)
        found = self._subquery([rows]).query([Fragment("count(*)")])
        needed = f"CASE WHEN ({{0}}) < {{1}} THEN {dialect.no_limit} ELSE 0 END"
        rest = self._subquery([replace(inputs, limit=Fragment(needed, found, wanted))])
        parts = translator.read(source, range(len(names))), rest
        both = Fragment(
            f"WITH {_FIRST} AS MATERIALIZED ({{0}})\n{{1}}",
            translator.select(first, names, kinds),
            translator.union(parts, names, kinds, bag=True),
        )
        return translator.subquery(both, names, kinds)

    def _at_most(self, count: Expression) -> Sql:
        """Keeps a count from overflowing when it is added to or doubled."""
        term = self._translator.constant_value(count)
        if isinstance(term.constant, int) and term.constant < 2**28:
            return term.sql
        capped = f"CASE WHEN {{0}} < {_LARGEST_COUNT} THEN {{0}} ELSE {_LARGEST_COUNT} END"
        return Fragment(capped, term.sql)


def _stops_early(window: Window, inputs: QueryBlock) -> bool:
    if window.partition or not window.limit or not window.keys:
        return bool(window.limit) and not window.sorts
    key = inputs.outputs[window.keys[0].column].stored
    return key is not None and key.indexed


def _keys(rows: QueryBlock, columns: Sequence[SortColumn]) -> list[SortTerm]:
    return [(rows.outputs[each.column], each.descending) for each in columns]
