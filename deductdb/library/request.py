"""What a caller asks of a session."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from deductdb.library.coercion import Group, adapted_value
from deductdb.library.sources import type_of
from deductdb.options import Options
from deductdb.storage.store import Store
from deductdb.syntax.reader import parse_query
from deductdb.syntax.tree import Query
from deductdb.values.kinds import Value


@dataclass(slots=True)
class Request:
    """Queries, or the text of one, with all that their run is given."""

    queries: str | Sequence[Query]
    parameters: Mapping[str, Value]
    options: Options
    stats: bool = False
    objects: Mapping[str, object] = field(default_factory=dict)
    """The parameters that were given as dates, times, UUIDs or enums."""
    key: Hashable = None
    """Stands for parsed queries, so that their plan can be kept as that of a text is."""

    def parsed(self) -> Sequence[Query]:
        queries = self.queries
        return [parse_query(queries, "<query>")] if isinstance(queries, str) else queries

    def shape(self) -> Hashable:
        """All that a plan knows of the parameters."""
        nulls = [(name, value is None) for name, value in self.parameters.items()]
        return *nulls, *[(name, type_of(each)) for name, each in self.objects.items()]

    def adapt_parameters(self, groups: Mapping[str, Group], store: Store) -> None:
        """Spells each like the columns that it meets."""
        for name, group in groups.items():
            value = adapted_value(self.parameters[name], self.objects.get(name), group, store)
            self.parameters = {**self.parameters, name: value}
