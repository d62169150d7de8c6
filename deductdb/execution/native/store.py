"""The relations and parameters of one run."""

from collections.abc import Container, Iterable, Mapping, Sequence
from decimal import Decimal

from deductdb.algebra import walk
from deductdb.algebra.column_types import branch_scope
from deductdb.algebra.plan import Project, Scan
from deductdb.analysis.column_types import Scope, Types, only
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.jit.memory import Words
from deductdb.execution.native.relations import Relation, RowRelation
from deductdb.execution.native.tables import LoadedTable
from deductdb.values.expressions import Parameter
from deductdb.values.kinds import Value

_WITH_FLOATS, _WITHOUT_FLOATS = only("any"), only("integer")


class RelationStore:
    changes_in_place = False
    """Code will run again after rows have come and gone, so it may not read a sorted copy."""
    keeping_kinds: Container[str] = ()
    """The relations that hold matches on their way to arithmetic, where 1 cannot stand for 1.0."""

    def __init__(
        self,
        execution: ExecutionContext,
        tables: Mapping[str, LoadedTable],
        parameters: Mapping[str, Value],
    ) -> None:
        self.execution = execution
        self.parameters = dict(parameters)
        self.derived: dict[str, Relation] = {}
        self._tables = tables
        self._parameter_ids: dict[str, Words] = {}

    def source(self, scan: Scan) -> tuple[Relation, Sequence[str | None]]:
        """The relation that a scan reads, and the scan's name for each of its columns."""
        if scan.relation in self._tables:
            table = self._tables[scan.relation]
            return table.relation, [scan.columns[column] for column in table.columns]
        if scan.relation not in self.derived:
            self.derived[scan.relation] = RowRelation((False,) * len(scan.columns))
        return self.derived[scan.relation], scan.columns

    def held_columns(self, scan: Scan) -> Sequence[int]:
        """The place in a scan of each column of its source."""
        table = self._tables.get(scan.relation)
        return table.columns if table else range(len(scan.columns))

    def is_empty(self, name: str) -> bool:
        table = self._tables.get(name)
        return not (table.relation if table else self.derived.get(name))

    def input_rows(self, branches: Iterable[Project]) -> int:
        scans = (scan for branch in branches for scan in walk.scans(branch))
        return sum(map(len, {self.source(scan)[0] for scan in scans}))

    def scan_types(self, scan: Scan) -> Sequence[Types]:
        """Only whether each column may hold floats is known, and that is from its rows."""
        relation, names = self.source(scan)
        floats = dict(zip(names, relation.may_hold_floats, strict=True))
        return [_WITH_FLOATS if floats.get(name) else _WITHOUT_FLOATS for name in scan.columns]

    def parameter_types(self) -> Scope:
        return {
            Parameter(name): _WITH_FLOATS if isinstance(value, float | Decimal) else _WITHOUT_FLOATS
            for name, value in self.parameters.items()
        }

    def branch_types(self, branch: Project) -> Scope:
        return branch_scope(branch, self.scan_types, self.parameter_types())

    def parameter(self, name: str) -> Words:
        """The memory that holds the id of a parameter's current value."""
        if name not in self._parameter_ids:
            self._parameter_ids[name] = Words.of([self.execution.id_of(self.parameters.get(name))])
        return self._parameter_ids[name]

    def set_parameter(self, name: str, value: Value) -> None:
        self.parameters[name] = value
        self.parameter(name)[0] = self.execution.id_of(value)
