"""Plans that are kept on disk, so that a later process need not check and plan a program again.

A plan is right for any rows in its tables, and suits those of about the same number. The native
executor orders joins again where it finds them costly.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from deductdb.algebra.plan import Plan
from deductdb.analysis.catalog import Table
from deductdb.cache import key_of
from deductdb.cost.statistics import Distribution
from deductdb.library.request import Request
from deductdb.library.result import Result
from deductdb.library.session import Session
from deductdb.library.writes.transactions import interruptible
from deductdb.pickles import read_object, write_object
from deductdb.syntax.tree import Query

_SMALL_TABLE = 16


@interruptible
def ask_with_kept_plan(
    session: Session, queries: Sequence[Query], program_key: str, add_rules: Callable[[], None]
) -> list[Result]:
    """For a database of registered tables alone. `program_key` identifies the rules and queries."""
    request = Request(queries, {}, session.options)
    with session.reading():
        tables = {
            name: each for name in session.store.names() if (each := session.store.find(name))
        }
        shapes = sorted(map(_shape, tables.values()))
        settings = repr((session.options, session.executor.has_cluster))
        key = key_of("plan", program_key, settings, *shapes)
        if (plan := read_object(key)) is None:
            add_rules()
            plan = session.plan(request)
            write_object(key, _to_run(plan, tables), {Distribution: _without_values})
        return session.run(_to_run(plan, tables), request)


def _shape(table: Table) -> str:
    """Its name, its columns, and its size to within a factor of four."""
    magnitude = max(table.size, _SMALL_TABLE).bit_length() // 2
    return repr((table.name, [(each.name, each.type) for each in table.columns], magnitude))


def _to_run(plan: Plan, tables: dict[str, Table]) -> Plan:
    """With the present sizes of its tables, and without the rules that `explain` shows."""
    sized = {key: replace(each, size=tables[each.name].size) for key, each in plan.tables.items()}
    factored = plan.factored and _to_run(plan.factored, tables)
    return replace(plan, tables=sized, program=None, factored=factored)


def _without_values(column: Distribution) -> tuple[object, ...]:
    """A column's common values are the user's data, which do not belong in a cache."""
    return Distribution, (column.distinct, column.domain, column.spread)
