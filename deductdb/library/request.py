"""What a caller asks of a session."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from deductdb.analysis.catalog import Table
from deductdb.analysis.core import CoreProgram
from deductdb.library.arguments import (
    OPTION_NAMES,
    as_parameters,
    changed,
    check_flags,
    objects_among,
)
from deductdb.library.coercion.coercer import Coercions
from deductdb.library.sources import type_of
from deductdb.options import Options
from deductdb.storage.store import Store
from deductdb.syntax.reader import parse_query
from deductdb.syntax.tree import Clause, Query
from deductdb.values.expressions import Constant
from deductdb.values.kinds import Value
from deductdb.values.names import TODAY
from deductdb.values.nested import COMPOUND_TYPES


@dataclass(slots=True)
class Request:
    """Parsed queries or the text of one, with their parameters and options."""

    queries: str | Sequence[Query]
    parameters: Mapping[str, Value]
    options: Options
    stats: bool = False
    objects: Mapping[str, object] = field(default_factory=dict)
    """The parameters that were given as dates, times, UUIDs or enums."""
    key: Hashable = None
    """Identifies parsed queries in the plan cache, where a text is its own key."""
    defaults: frozenset[str] = frozenset()
    """The parameters that this call did not give itself."""
    program: Callable[[], CoreProgram] | None = None
    """Gives a program that was derived from the queries, to be planned in their place."""
    is_saved: bool = False
    """It comes from the database, so the session's parameters do not apply to it."""
    learning: Clause | None = None
    """A weighted rule. The request is then for the grounding from which to learn its network."""
    read_afterwards: Sequence[Table] | None = None
    """All that the caller will read in this snapshot after the plan. If that is known, inference
    need not keep writers waiting."""

    def supply(self, defaults: Mapping[str, object]) -> None:
        """Adds the parameters that it lacks."""
        if new := {name: each for name, each in defaults.items() if name not in self.parameters}:
            self.parameters = {**self.parameters, **as_parameters(new)}
            self.objects = {**self.objects, **objects_among(new)}
            self.defaults = self.defaults.union(new)

    def read_clock(self, names: Sequence[str]) -> None:
        if names:
            now = datetime.now(UTC)
            self.supply({name: now.date() if name == TODAY else now for name in names})

    def parsed(self) -> Sequence[Query]:
        queries = self.queries
        return [parse_query(queries, "<query>")] if isinstance(queries, str) else queries

    def shape(self) -> Hashable:
        """What a plan depends on in the parameters: the types of most, and the values of some."""
        types: list[object] = [(name, type(value)) for name, value in self.parameters.items()]
        types += self.constants().items()
        return (
            self.defaults,
            *types,
            *[(name, type_of(each)) for name, each in self.objects.items()],
        )

    def constants(self) -> dict[str, Constant | None]:
        """Null, lists and records are compiled as constants. Any other parameter has None."""
        return {
            name: Constant(value) if value is None or type(value) in COMPOUND_TYPES else None
            for name, value in self.parameters.items()
        }

    def coerce_parameters(self, coercions: Coercions, store: Store) -> None:
        """Checks each against the columns that it is compared with, and spells it as they do."""
        self.parameters = coercions.apply(self.parameters, self.objects, store)


def request_of(
    options: Options, queries: str | Sequence[Query], keywords: Mapping[str, object], stats: bool
) -> Request:
    """A call's keywords are its parameters, but for those that change the session's `options`."""
    if stats is not False:
        check_flags(stats=stats)
    if not OPTION_NAMES.isdisjoint(keywords):
        options = changed(options, {name: keywords[name] for name in OPTION_NAMES & {*keywords}})
        keywords = {name: keywords[name] for name in keywords if name not in OPTION_NAMES}
    return Request(queries, as_parameters(keywords), options, stats, objects_among(keywords))
