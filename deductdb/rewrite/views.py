"""Unfolds predicates that only select from one relation, so that a search reads that directly."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.rules import atoms_of, distinct_variables, fresh_variables, may_fail, without
from deductdb.analysis.variables import substitute_body, variables_of
from deductdb.syntax.tree import Atom, Condition
from deductdb.values.expressions import Expression, variable_names

_MOST_COPIES = 4
_MOST_UNFOLDINGS = 8


def is_view(definition: Definition) -> bool:
    """Whether each rule of a predicate that is not recursive is one atom, and tests."""
    plain = bool(definition.rules) and not definition.facts and not definition.aggregates
    return plain and all(map(_only_selects, definition.rules))


def _only_selects(rule: Rule) -> bool:
    atoms = atoms_of(rule.body)
    rest = without(rule.body, *atoms)
    tests = all(isinstance(each, Condition) and not may_fail(each) for each in rest)
    return len(atoms) == 1 and tests and distinct_variables(rule.head)


def unfold_views(
    rule: Rule,
    views: Mapping[str, Definition],
    copies: int = _MOST_COPIES,
    unfoldings: int = _MOST_UNFOLDINGS,
) -> Iterator[Rule]:
    """Rules that together give the same set of rows, though not each as often."""
    fitting = (a for a in atoms_of(rule.body, views) if len(views[a.predicate].rules) <= copies)
    atom = next(fitting, None)
    if atom is None or not unfoldings:
        yield rule
        return
    choices = views[atom.predicate].rules
    for choice in choices:
        unfolded = _unfold(rule, atom, choice)
        yield from unfold_views(unfolded, views, copies // len(choices), unfoldings - 1)


def _unfold(rule: Rule, atom: Atom, view: Rule) -> Rule:
    fresh = fresh_variables(rule)
    names: dict[str, Expression] = {name: fresh.variable(name) for name in variables_of(*view.body)}
    names.update(zip(variable_names(*view.head), atom.arguments, strict=True))
    return replace(rule, body=(*without(rule.body, atom), *substitute_body(view.body, names)))
