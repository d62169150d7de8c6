"""Joins between columns whose values are alike but never equal as they are held.

A date is made to equal its midnight. Numbers that meet numerals in text are refused, also where
SQLite declares no type for them.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

from deductdb.analysis.catalog import Column, ColumnType, Table
from deductdb.analysis.column_types import ColumnTypes, only
from deductdb.analysis.core import CoreProgram
from deductdb.analysis.mismatches import DATES, Kind, check_mismatches
from deductdb.library.coercion.contents import (
    date_type,
    first_values,
    holds_other_kind,
    is_dated,
    is_numeral,
    is_untyped,
)
from deductdb.library.coercion.midnights import with_midnights
from deductdb.library.coercion.unification import Unification
from deductdb.storage.store import Store
from deductdb.storage.stored import StoredTable
from deductdb.values.expressions import Constant, Parameter
from deductdb.values.kinds import Value

_Place = tuple[str, int]
"""The key of a table, and the number of a column."""


def reconcile_joins(core: CoreProgram, store: Store) -> CoreProgram:
    columns = {
        (key, index): (table, column)
        for key, table in core.tables.items()
        for index, column in enumerate(table.columns)
    }
    open_to_doubt = {place for place, pair in columns.items() if _may_mislead(store, *pair)}
    if not open_to_doubt:
        return core
    unification = Unification(core)
    classes: defaultdict[Hashable, dict[_Place, tuple[Table, Column]]] = defaultdict(dict)
    for place, pair in columns.items():
        classes[unification.of_column(*place)][place] = pair
    dates: dict[_Place, ColumnType] = {}
    mixed: set[Hashable] = set()
    for name, members in classes.items():
        is_sampled = len(members) > 1 and not open_to_doubt.isdisjoint(members)
        samples = {
            place: first_values(store, table, column)
            for place, (table, column) in members.items()
            if is_sampled and column.type in ("any", "text")
        }
        if kinds := _numbers_and_numerals(store, members, samples):
            typed = replace(core, tables=_retyped(core.tables, kinds))
            check_mismatches(typed, ColumnTypes(typed))
        held = {at: date_type(column, samples.get(at, ())) for at, (_, column) in members.items()}
        dates |= {place: kind for place, kind in held.items() if kind in DATES}
        if "date" in held.values() and not (DATES - {"date"}).isdisjoint(held.values()):
            mixed.add(name)
    if "date" not in dates.values():
        return core

    def meets_both(operand: Constant | Parameter) -> bool:
        return unification.of_operand(operand) in mixed

    aligned = with_midnights(core, _retyped(core.tables, dates), meets_both)
    return core if aligned == core else with_goal_types(aligned)


def with_goal_types(core: CoreProgram) -> CoreProgram:
    """The program with the types of its answers inferred again."""
    types = ColumnTypes(core)
    goals = tuple(
        replace(goal, types=types.of(goal.predicate)[: len(goal.columns)]) for goal in core.goals
    )
    return replace(core, goals=goals)


def _may_mislead(store: Store, table: Table, column: Column) -> bool:
    """Text that a program registers is only text."""
    if column.type not in ("any", "text"):
        return is_dated(column)
    if isinstance(table, StoredTable):
        return True
    rows = store.in_memory(table)
    return rows is not None and rows.from_file


def _numbers_and_numerals(
    store: Store,
    members: Mapping[_Place, tuple[Table, Column]],
    samples: Mapping[_Place, Iterable[Value]],
) -> dict[_Place, ColumnType]:
    """Types for the untyped columns, if some tables hold numbers and others hold numerals."""
    numerals = {place for place, values in samples.items() if any(map(is_numeral, values))}
    numbers = {
        place
        for place, (_, column) in members.items()
        if only(column.type).is_numeric
        or any(isinstance(value, int | float) for value in samples.get(place, ()))
    }
    kinds: dict[_Place, ColumnType] = {}
    # Different tables may have been filled in different ways. Within one, both kinds are meant.
    is_suspect = numerals and numbers and len({key for key, _ in numerals | numbers}) > 1
    for place in numerals ^ numbers if is_suspect else ():
        if is_untyped(members[place][1]):
            with store.reading() as connection:
                sought: Kind = "numbers" if place in numerals else "text"
                if holds_other_kind(connection, [members[place]], sought):
                    kinds[place] = "text" if place in numerals else "number"
    return kinds


def _retyped(tables: Mapping[str, Table], types: Mapping[_Place, ColumnType]) -> dict[str, Table]:
    return {
        key: replace(
            table,
            columns=tuple(
                replace(column, type=types.get((key, index), column.type))
                for index, column in enumerate(table.columns)
            ),
        )
        for key, table in tables.items()
    }
