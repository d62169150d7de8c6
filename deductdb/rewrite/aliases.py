"""A predicate that only copies another is replaced by it, so that its rows are not copied."""

from dataclasses import replace

from deductdb.analysis.core import CoreProgram, Definition
from deductdb.analysis.rules import copied_by, counts_duplicates, rename_predicates
from deductdb.analysis.strata import dependencies, prune
from deductdb.analysis.variables import walk_literals
from deductdb.syntax.tree import Reduction


def inline_aliases(core: CoreProgram) -> CoreProgram:
    copies = {name: _original(each) for name, each in core.definitions.items()}
    origins = _resolve({name: other for name, other in copies.items() if other})
    if not origins:
        return core
    # A table is a bag, so it stands in for its copy only where duplicates are not counted.
    aliases = _resolve({name: other for name, other in copies.items() if other in copies and other})
    definitions = {
        name: each
        if origins.keys().isdisjoint(dependencies(each))
        else rename_predicates(each, aliases if _counts_matches(each) else origins)
        for name, each in core.definitions.items()
    }
    goals = (
        replace(goal, predicate=aliases.get(goal.predicate, goal.predicate)) for goal in core.goals
    )
    return prune(CoreProgram(definitions, core.tables, tuple(goals)))


def _counts_matches(definition: Definition) -> bool:
    literals = (each for rule in definition.rules for each in walk_literals(rule.body))
    functions = (each.function for each in literals if isinstance(each, Reduction))
    return counts_duplicates((*(definition.aggregates or ()), *functions))


def _original(definition: Definition) -> str | None:
    if len(definition.rules) != 1 or definition.facts or definition.aggregates:
        return None
    return copied_by(definition.rules[0])


def _resolve(copies: dict[str, str]) -> dict[str, str]:
    """Follows each chain of copies to its end. A ring of copies ends where it closes."""
    ends: dict[str, str] = {}
    for name in copies:
        chain: dict[str, None] = {}
        while name in copies and name not in ends and name not in chain:
            chain[name] = None
            name = copies[name]
        ends.update(dict.fromkeys(chain, ends.get(name, name)))
    return ends
