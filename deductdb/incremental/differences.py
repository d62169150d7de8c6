"""The difference between two answers, for the rare cases that are worked out in Python."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from deductdb.analysis.core import Goal
from deductdb.execution.answer import Answer, ListedAnswer
from deductdb.values.kinds import Row

NO_ROWS = ListedAnswer([])


class Difference(NamedTuple):
    added: Answer
    removed: Answer
    goal: Goal
    earlier_goal: Goal
    """That of the removed rows. A change of rules may give the columns other types."""


def difference_of(old: Iterable[Row], new: Iterable[Row]) -> tuple[Answer, Answer]:
    """The rows that were added, and those that were removed."""
    before, after = set(old), set(new)
    return _listed(after - before), _listed(before - after)


def combined(differences: Sequence[Difference]) -> Difference:
    """The net effect of successive differences."""
    if len(differences) == 1:
        return differences[0]
    added: set[Row] = set()
    removed: set[Row] = set()
    for each in differences:
        came, went = set(each.added), set(each.removed)
        added, removed = (added - went) | (came - removed), (removed - came) | (went - added)
    goals = differences[-1].goal, differences[0].earlier_goal
    return Difference(_listed(added), _listed(removed), *goals)


def _listed(rows: set[Row]) -> Answer:
    return ListedAnswer([list(rows)]) if rows else NO_ROWS
