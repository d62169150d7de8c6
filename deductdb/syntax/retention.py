"""Declarations by which a predicate retains only some of the rows that its rules give."""

from deductdb.immutable import immutable


@immutable
class Subsumption:
    """A row is dropped once another row subsumes it. The fields name predicates of the program.

    `worse` and `better` copy the predicate. Each rule of `subsumed` reads both once, and gives the
    row of `worse`. The predicate in turn copies `subsumed`, which adds no row to it, but puts all
    that the test reads into its recursion or before it.
    """

    subsumed: str
    worse: str
    better: str
    extremum: tuple[int, str] | None = None
    """A column and an aggregate, if the rows that remain are those with its `min` or `max`."""


@immutable
class Retention:
    """What remains depends on the order of rows, which is by round and then ascending."""

    keys: tuple[tuple[int, ...], ...] = ()
    """Choice domains: a row is refused if an earlier one has its values in one of these."""
    limit: int | None = None
    """Its recursion stops at the end of the round in which it reaches this many rows."""
    subsumption: Subsumption | None = None
