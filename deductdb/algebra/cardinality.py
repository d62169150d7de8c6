"""Rough estimates of how many rows a relation holds, and how many a lookup finds."""

from collections.abc import Container, Iterable, Mapping

from deductdb.analysis.catalog import Table
from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.rules import atoms_of
from deductdb.syntax.tree import Atom, Range
from deductdb.values.expressions import Variable, variable_names

_GROWTH_BY_RECURSION = 10
_ROWS_OF_A_RANGE = 100
_MOST_ROWS = 1e15


class Sizes:
    def __init__(self, tables: Mapping[str, Table]) -> None:
        self._tables = tables
        self._rows: dict[str, float] = {name: table.size for name, table in tables.items()}

    def rows(self, relation: str) -> float:
        return max(self._rows.get(relation, 1), 1)

    def matches(self, atom: Atom, bound: Container[str]) -> float:
        """The rows that an atom finds for one value of each bound variable."""
        table = self._tables.get(atom.predicate)
        rows = self.rows(atom.predicate)
        free = False
        for index, argument in enumerate(atom.arguments):
            if isinstance(argument, Variable) and argument.name not in bound:
                free = True
            else:
                # People index the columns that tell rows apart.
                rows **= 0.2 if table and table.columns[index].indexed else 0.4
        return rows if free else 0

    def add(self, definitions: Iterable[Definition], recursive: bool = False) -> None:
        """Estimates a stratum from the relations that it reads."""
        found = {
            each.name: len(each.facts) + sum(map(self._given_by, each.rules))
            for each in definitions
        }
        if recursive:
            found = dict.fromkeys(found, max(found.values()) * _GROWTH_BY_RECURSION)
        self._rows.update((name, min(rows, _MOST_ROWS)) for name, rows in found.items())

    def _given_by(self, rule: Rule) -> float:
        """Joins mostly follow keys, so a rule is taken to give no more than its largest input."""
        atoms = sorted(atoms_of(rule.body), key=lambda atom: self.matches(atom, ()))
        if not atoms:
            return _ROWS_OF_A_RANGE if any(isinstance(each, Range) for each in rule.body) else 1
        rows = max(self.matches(atoms[0], ()), 1)
        for atom in atoms[1:]:
            rows *= max(self.matches(atom, variable_names(*atom.arguments)[:1]), 1)
        return min(rows, max(self.rows(atom.predicate) for atom in atoms))
