"""Definitions as steps: one pass over their rules, or a naive or semi-naive fixpoint."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial

from deductdb.algebra.audits import plan_audits
from deductdb.algebra.lowering import lower_rule
from deductdb.algebra.pages import lower_page
from deductdb.algebra.plan import Aggregate, Audit, Define, Fixpoint, Part, Project, Union, Values
from deductdb.algebra.termination import invention
from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.rules import atoms_of, counts_duplicates
from deductdb.cost.join_order import StatisticsOf
from deductdb.options import Strategy
from deductdb.syntax.tree import Atom


def define(
    definition: Definition,
    branches: Iterable[Project | Values],
    audits: Callable[[], Sequence[Audit]] = tuple,
) -> Define:
    union = Union(tuple(branches))
    if definition.window:
        return Define(definition.name, definition.arity, union, audits, definition.window)
    source = Aggregate(union, definition.aggregates) if definition.aggregates else union
    return Define(definition.name, definition.arity, source, audits)


def audits_of(definition: Definition, statistics: StatisticsOf) -> Callable[[], Sequence[Audit]]:
    return partial(_planned_once, [], definition.rules, statistics)


def _planned_once(
    known: list[Audit], rules: Sequence[Rule], statistics: StatisticsOf
) -> Sequence[Audit]:
    """Unlike a cached closure, this can be pickled with its plan."""
    known[:] = known or plan_audits(rules, statistics)
    return known


def plan_once(
    definition: Definition, statistics: StatisticsOf, later: Collection[str] = ()
) -> Define:
    """The step for a predicate's facts, and for its rules that read none of `later`."""
    bag = counts_duplicates(definition.aggregates)
    rules = (rule for rule in definition.rules if not atoms_of(rule.body, later))
    facts = [Values(definition.facts)] if definition.facts else []
    branches = (
        lower_page(rule, definition.window, statistics)
        if definition.window
        else lower_rule(rule, statistics, bag=bag)
        for rule in rules
    )
    return define(definition, [*facts, *branches], audits_of(definition, statistics))


def plan_fixpoint(
    stratum: Sequence[Definition],
    statistics: StatisticsOf,
    strategy: Strategy,
    shortcut: Rule | None = None,
) -> Fixpoint:
    """A shortcut only saves rounds, so it runs for the new rows of its first atom alone."""
    members = {each.name for each in stratum}
    rounds = []
    for each in stratum:
        if strategy == "naive":
            branches = [lower_rule(rule, statistics) for rule in each.rules]
        else:
            branches = [
                b for rule in each.rules for b in _delta_branches(rule, members, statistics)
            ]
        if shortcut:
            branches.append(lower_rule(shortcut, statistics, first=0, parts={0: "delta"}))
        rounds.append(define(each, branches))
    seeds = tuple(plan_once(each, statistics, members) for each in stratum)
    return Fixpoint(seeds, tuple(rounds), strategy, *invention(stratum))


def _delta_branches(
    rule: Rule, members: Collection[str], statistics: StatisticsOf
) -> Iterator[Project]:
    """A branch for each recursive atom. Those before it read old rows, so no match is repeated."""
    earlier: dict[int, Part] = {}
    for index, literal in enumerate(rule.body):
        if isinstance(literal, Atom) and literal.predicate in members:
            yield lower_rule(rule, statistics, first=index, parts={**earlier, index: "delta"})
            earlier[index] = "old"
