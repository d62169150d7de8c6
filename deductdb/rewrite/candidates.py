"""A `min` or `max` over candidates that are built from it, written as one predicate.

In `path(X, Z, A + B) :- best(X, Y, A), e(Y, Z, B)` with `best(X, Y, min(D)) :- path(X, Y, D)`, the
rules of `path` become those of `best`. That recurses alone then, and can be searched.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import distinct_variables, has_totals, recursions, with_definitions
from deductdb.analysis.strata import dependencies
from deductdb.syntax.tree import Atom
from deductdb.values.expressions import substitute, variable_names


def inline_candidates(core: CoreProgram) -> CoreProgram:
    if not any(each.aggregates for each in core.definitions.values()):
        return core
    changed = {}
    for members in recursions(core):
        if len(members) != 2 or has_totals(members.values()):
            continue
        for best, candidates in permutations(members.values()):
            if best.aggregates and _only_has_rules(candidates):
                rules = (each for rule in best.rules for each in _inlined(rule, candidates))
                merged = replace(best, rules=tuple(rules))
                if candidates.name not in dependencies(merged):
                    changed[best.name] = merged
    return with_definitions(core, changed)


def _only_has_rules(definition: Definition) -> bool:
    return not definition.aggregates and not definition.facts


def _inlined(rule: Rule, candidates: Definition) -> Iterator[Rule]:
    match rule.body:
        case (Atom(candidates.name, arguments),) if distinct_variables(arguments):
            for each in candidates.rules:
                values = dict(zip(variable_names(*arguments), each.head, strict=True))
                yield replace(each, head=tuple(substitute(part, values) for part in rule.head))
        case _:
            yield rule
