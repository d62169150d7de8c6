"""The groups in which rules are replaced and saved."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from deductdb.analysis.sugar.head_aggregates import Grouper, has_rank
from deductdb.analysis.variables import outer_expressions
from deductdb.syntax.show import show_clause
from deductdb.syntax.tree import Assignment, Clause, Head, Weight
from deductdb.values.expressions import Constant, Variable, variable_names

Fingerprint = frozenset[tuple[str, int]]
"""Identifies a group of rules, whatever their order and layout."""


def is_fact(clause: Clause) -> bool:
    return (
        clause.head is not None
        and not clause.body
        and not clause.weight
        and clause.head.columns is None
        and all(isinstance(argument, Constant) for argument in clause.head.arguments)
    )


def group_of(clause: Clause) -> str:
    """Rules are replaced and saved in groups: those of one predicate, or a single constraint.

    A weighted rule with no head stays in its group whatever its weight becomes.
    """
    if clause.head:
        return clause.head.predicate
    return show_clause(replace(clause, weight=Weight(None)) if clause.weight else clause)


def grouped(clauses: Iterable[Clause]) -> dict[str, list[Clause]]:
    groups = defaultdict(list)
    for clause in clauses:
        groups[group_of(clause)].append(clause)
    return dict(groups)


class Rules:
    """One group's rules, each with its text in a standard layout."""

    def __init__(self, clauses: Iterable[Clause] = ()) -> None:
        self.texts: dict[str, list[Clause]] = {}
        self.signatures: Counter[Clause] = Counter()
        """Each distinct head, reduced to its arity and aggregates. New rules must agree."""
        self.changes = 0
        self.extend(clauses)

    def extend(self, clauses: Iterable[Clause]) -> None:
        """Skips rules that are already here, since a repeated rule would double a sum."""
        entries = [(show_clause(clause), clause) for clause in clauses]
        for text, clause in [entry for entry in entries if entry[0] not in self.texts]:
            self.changes += 1
            self.texts.setdefault(text, []).append(clause)
            if clause.head:
                self.signatures[_signature(clause.head, clause)] += 1

    def remove(self, text: str) -> None:
        for clause in self.texts.pop(text, ()):
            self.changes += 1
            if clause.head:
                signature = _signature(clause.head, clause)
                self.signatures[signature] -= 1
                if not self.signatures[signature]:
                    del self.signatures[signature]

    @property
    def is_constraint(self) -> bool:
        return bool(self.texts) and not self.signatures and not next(iter(self)).weight

    def fingerprint(self) -> Fingerprint:
        return frozenset((text, len(copies)) for text, copies in self.texts.items())

    def __iter__(self) -> Iterator[Clause]:
        return chain.from_iterable(self.texts.values())


def _signature(head: Head, rule: Clause) -> Clause:
    """An ordered rule aggregates by itself, so to the others it is a plain one."""
    blank, grouper = Constant(None), Grouper(())
    plain = rule.ordering or any(map(has_rank, head.arguments))
    arguments = (
        each if not plain and grouper.aggregates(each) else blank for each in head.arguments
    )
    weight = rule.weight and Weight(None)
    signature = Clause(replace(head, arguments=tuple(arguments)), (), head.position, None, weight)
    names = variable_names(*outer_expressions(signature))
    return replace(signature, body=tuple(Assignment(Variable(name), blank) for name in names))
