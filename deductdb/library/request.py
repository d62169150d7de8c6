"""What a caller asks of a session."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from deductdb.library.coercion import Coercion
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
        """What a plan depends on in the parameters: their names and types, not their values."""
        types = [(name, type(value)) for name, value in self.parameters.items()]
        return *types, *[(name, type_of(each)) for name, each in self.objects.items()]

    def coerce_parameters(self, coercions: Mapping[str, Coercion], store: Store) -> None:
        """Checks each against the columns that it is compared with, and spells it as they do."""
        for name, coercion in coercions.items():
            value = coercion.apply(self.parameters[name], self.objects.get(name), store)
            self.parameters = {**self.parameters, name: value}
