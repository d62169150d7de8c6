"""Runs the queries that ground one network, and those for a part of a rule that is too large.

A rule with several uncertain premises, such as transitivity, can have far more groundings than
there are atoms. So the atoms are found first, and such a rule's groundings are counted from a
sample of them. The solver may then ask only for those whose premises are among certain atoms.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from random import Random

from deductdb.analysis.catalog import Table
from deductdb.analysis.core import CoreProgram, Rule
from deductdb.analysis.rules import atoms_of, equality, with_literals
from deductdb.analysis.strata import prune
from deductdb.analysis.weighted.networks import ClauseRelations, NetworkRelations
from deductdb.execution.answer import Answer
from deductdb.library.sources import default_names
from deductdb.library.weighted.solver import AtomColumns
from deductdb.storage.coded import CodedColumn, picked
from deductdb.storage.memory import HeldTable, MemoryTable
from deductdb.syntax.tree import Atom
from deductdb.values.kinds import Value
from deductdb.values.names import generated

FEW_GROUNDINGS = 100_000
"""A rule that cannot have more is not counted, and a sample that has more is large enough."""
_SAMPLE_SIZES = (30, 1000)


class GroundingQueries:
    """`rows` has the relations that have been listed in full."""

    def __init__(
        self,
        network: NetworkRelations,
        program: CoreProgram,
        run: Callable[[CoreProgram], Sequence[Answer]],
    ) -> None:
        self.rows: dict[str, Answer] = {}
        self._program, self._run = program, run
        self._goals = {goal.predicate: goal for goal in program.goals}
        self._possible = {each.name: each.possible for each in network.predicates if each.arity}
        self._predicates = {relation: name for name, relation in self._possible.items()}
        self.joins = [
            clause
            for clause in network.clauses
            if len(clause.premises) > 1 and self._possible.keys() >= set(clause.premises)
        ]
        """The clauses that can be grounded in part."""

    def list_all_but(self, clauses: Iterable[ClauseRelations]) -> None:
        skipped = {name for clause in clauses for name in clause.relations}.union(self.rows)
        is_first = not self.rows
        self.rows |= self._answers([name for name in self._goals if name not in skipped], {}, [])
        if is_first and self.joins:
            # Later queries read the atoms that were found, and do not derive them again.
            held = [self._held(name, "possible", self._columns(name)) for name in self._possible]
            self._program = self._changed({}, held)

    def tables_of(self, clauses: Iterable[ClauseRelations]) -> Iterable[Table]:
        """What grounding these clauses reads."""
        goals = tuple(self._goals[name] for clause in clauses for name in clause.relations)
        return prune(replace(self._program, goals=goals)).tables.values()

    def estimates(self) -> dict[ClauseRelations, int]:
        """About how many groundings there are of each of the `joins` that may have many."""
        sizes = {name: len(self.rows[relation]) for name, relation in self._possible.items()}
        unsure = [c for c in self.joins if math.prod(sizes[p] for p in c.premises) > FEW_GROUNDINGS]
        estimates: dict[ClauseRelations, int] = {}
        for most in _SAMPLE_SIZES:
            if not unsure:
                break
            samples = {name: self._sample(name, most) for name in sizes}
            rules, shares = {}, {}
            for clause in unsure:
                name = max(clause.premises, key=sizes.__getitem__)
                shares[clause] = samples[name].size / sizes[name]
                rules[clause.bindings] = [
                    _reading(rule, {self._premises(rule, name)[0]: samples[name]})
                    for rule in self._rules(clause)
                ]
            found = self._answers(list(rules), rules, samples.values())
            estimates |= {c: round(len(found[c.bindings]) / shares[c]) for c in unsure}
            unsure = [c for c in unsure if len(found[c.bindings]) <= FEW_GROUNDINGS]
        return estimates

    def with_active(
        self, clause: ClauseRelations, fresh: AtomColumns, active: AtomColumns, spare: bool
    ) -> Mapping[str, Answer]:
        """See `deductdb.library.weighted.solver.PartialGrounding`."""
        new = {name: self._held(name, "fresh", each) for name, each in fresh.items()}
        old = {name: self._held(name, "active", each) for name, each in active.items()}

        def variants(rule: Rule) -> Iterator[Rule]:
            names = self._names(rule)
            for needed in combinations(names, len(names) - spare):
                tables = {place: old[names[place]] for place in needed}
                for place in needed:
                    if names[place] in new:
                        yield _reading(rule, {**tables, place: new[names[place]]})

        rules = [each for rule in self._rules(clause) for each in variants(rule)]
        tables = [*new.values(), *old.values()]
        return self._answers(clause.relations, {clause.bindings: rules}, tables)

    def with_repeats(self, clause: ClauseRelations) -> Mapping[str, Answer]:
        """See `deductdb.library.weighted.solver.PartialGrounding`."""
        rules = [
            with_literals(rule, *(equality(a, b) for a, b in pairs if a != b))
            for rule in self._rules(clause)
            for one, other in combinations(atoms_of(rule.body, self._predicates), 2)
            if one.predicate == other.predicate
            for pairs in [zip(one.arguments, other.arguments, strict=True)]
        ]
        return self._answers(clause.relations, {clause.bindings: rules}, [])

    def _rules(self, clause: ClauseRelations) -> Sequence[Rule]:
        return self._program.definitions[clause.bindings].rules

    def _names(self, rule: Rule) -> dict[int, str]:
        """The predicate of each premise, by its place in the body."""
        return {
            place: self._predicates[each.predicate]
            for place, each in enumerate(rule.body)
            if isinstance(each, Atom) and each.predicate in self._predicates
        }

    def _premises(self, rule: Rule, name: str) -> list[int]:
        return [place for place, own in self._names(rule).items() if own == name]

    def _columns(self, name: str) -> list[CodedColumn]:
        relation = self._possible[name]
        places = range(len(self._goals[relation].types))
        return [CodedColumn(*self.rows[relation].coded_column(place)) for place in places]

    def _sample(self, name: str, most: int) -> Table:
        whole = self._program.tables[self._possible[name]]
        assert isinstance(whole, HeldTable)
        places = sorted(Random(0).sample(range(whole.size), min(most, whole.size)))
        return self._held(name, "sample", [picked(each, places) for each in whole.rows.columns])

    def _held(self, name: str, role: str, columns: Sequence[Sequence[Value]]) -> Table:
        """Some atoms of a predicate as a table."""
        types = self._goals[self._possible[name]].types
        rows, key = MemoryTable(default_names(len(types)), columns, types), generated(name, role)
        return HeldTable(key, rows.describe(key).columns, size=rows.size, rows=rows)

    def _changed(self, rules: Mapping[str, Sequence[Rule]], tables: Iterable[Table]) -> CoreProgram:
        program, added = self._program, {table.name: table for table in tables}
        definitions = {
            name: replace(each, rules=tuple(rules[name])) if name in rules else each
            for name, each in program.definitions.items()
            if name not in added
        }
        return CoreProgram(definitions, {**program.tables, **added}, ())

    def _answers(
        self, names: Sequence[str], rules: Mapping[str, Sequence[Rule]], tables: Iterable[Table]
    ) -> dict[str, Answer]:
        """These relations, if some had other rules, which may read further tables."""
        if not names:
            return {}
        goals = tuple(self._goals[name] for name in names)
        program = prune(replace(self._changed(rules, tables), goals=goals))
        return dict(zip(names, self._run(program), strict=True))


def _reading(rule: Rule, tables: Mapping[int, Table]) -> Rule:
    """The rule, with the atoms at these places of its body reading other tables."""
    body = (
        replace(each, predicate=tables[place].name)
        if isinstance(each, Atom) and place in tables
        else each
        for place, each in enumerate(rule.body)
    )
    return replace(rule, body=tuple(body))
